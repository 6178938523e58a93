//! Reads spanscope's own captures.

mod labels;
mod losses;
mod unfinished;

use std::io::Read;

use foldhash::HashMap;
use spanscope_format::{
    Call, Chunk, ChunkReader, Details, LabelIndex, Nanos, Notice, Progress, Protocol, Record,
    SiteId, SpanDecoder, SpanFields, SpanFlags, SpanId, SpanRecord,
};

use self::labels::{LabelId, Labels};
use self::losses::Losses;
use self::unfinished::Pending;
use super::copies::{Fingerprint, SEEN_BEFORE};
use crate::InputProblem;
use crate::analysis::Analysis;
use crate::model::Unfinished;
use crate::model::{Clocked, Facts, FrameId, ProcessId, Role, Span, Wait, Weight};
use crate::timeline::{Assembler, Linked, Orphans, Sampling, Sink, State};

/// Statements that follow one another this closely, on average, may have queued for a connection.
const CROWDED_INTERVAL: Nanos = Nanos::micros(350);

/// sqlx counts its ping as a part of getting a connection, so a wait must be longer than this, and
/// twice the shortest.
const MIN_POOL_WAIT: Nanos = Nanos::micros(500);

pub(super) fn read(
    name: &str,
    source: impl Read,
    analysis: &mut Analysis,
) -> Result<(), InputProblem> {
    let mut reader = ChunkReader::open(source)?;
    let mut capture = Capture::new(name, analysis);
    while let Some(mut chunk) = reader.next_chunk()? {
        let fingerprint = Fingerprint::of(&chunk);
        let Some(Some(Record::Progress(progress))) = chunk.next() else {
            capture.losses.unreadable_chunks += 1;
            continue;
        };
        // Captures that were joined with `cat` reuse each other's ids.
        let begins_anew = capture.fingerprint == Some(fingerprint)
            || capture.progress.as_ref().is_some_and(|known| known.origin != progress.origin);
        if begins_anew {
            capture.finish(0, analysis);
            capture = Capture::new(name, analysis);
        }
        if capture.fingerprint.is_none() {
            capture.fingerprint = Some(fingerprint);
            capture.read_before = analysis.copies().read_so_far(fingerprint);
        }
        if capture.read_before.as_ref().is_some_and(|read| progress.until <= read.until) {
            capture.progress = Some(progress);
        } else if capture.read_chunk(progress, chunk, analysis).is_none() {
            capture.losses.unreadable_chunks += 1;
        }
    }
    capture.finish(reader.skipped_bytes(), analysis);
    Ok(())
}

struct Capture {
    name: String,
    process: ProcessId,
    fingerprint: Option<Fingerprint>,
    /// How far a copy of it has been read already.
    read_before: Option<Progress>,
    /// The chance with which a request was recorded, if the capture says.
    sampling: Option<f64>,
    assembler: Assembler,
    progress: Option<Progress>,
    sites: HashMap<SiteId, FrameId>,
    labels: Labels,
    /// Fields that wait for their span to close.
    fields: HashMap<SpanId, (LabelId, Details)>,
    /// Waiting spans before this index came from the last chunk but one, or earlier.
    older_spans: usize,
    driver_frame: FrameId,
    pending: Pending,
    shortest_pool_wait: Nanos,
    records: u64,
    losses: Losses,
}

impl Capture {
    fn new(name: &str, analysis: &mut Analysis) -> Self {
        Self {
            name: name.to_owned(),
            process: analysis.begin_process(name),
            fingerprint: None,
            read_before: None,
            sampling: None,
            assembler: analysis.assembler(Orphans::Unfinished),
            progress: None,
            sites: HashMap::default(),
            labels: Labels::default(),
            fields: HashMap::default(),
            older_spans: 0,
            driver_frame: analysis.frames().plain("statement", None, None, None),
            pending: Pending::default(),
            shortest_pool_wait: Nanos::MAX,
            records: 0,
            losses: Losses::default(),
        }
    }

    /// Gives `None` at the first record that makes no sense.
    fn read_chunk(
        &mut self,
        progress: Progress,
        chunk: Chunk<'_>,
        analysis: &mut Analysis,
    ) -> Option<()> {
        let (origin, now) = (progress.origin, progress.origin + progress.until);
        let reached = self.progress.as_ref().map_or(Nanos::ZERO, |known| known.until);
        if progress.since > reached {
            self.losses.lost.push(origin + reached..origin + progress.since);
        }
        analysis.set_origin(origin);
        self.progress = Some(progress);
        self.losses.notices.clear();
        self.labels.trim(self.fields.values_mut().map(|(label, _)| label));
        self.older_spans = self.assembler.waiting.len();

        let mut labels = Vec::new();
        for record in chunk {
            let label = |index: LabelIndex| labels.get(index.0 as usize).copied();
            match record? {
                Record::Progress(_) => return None,
                Record::Site(site) => {
                    let make = || analysis.frames().plain(site.name, None, site.file, site.line);
                    self.sites.entry(site.id).or_insert_with(make);
                }
                Record::Label(defined) => labels.push(self.labels.intern(defined.into_owned())),
                Record::Spans(block) => {
                    SpanDecoder::new(block)
                        .try_for_each(|span| self.add_span(span?, origin, now))?;
                }
                Record::Fields(fields) => self.add_fields(label(fields.label)?, fields),
                Record::Call(call) => self.add_call(label(call.label)?, call, origin, analysis),
                Record::Runtime(sample) => {
                    analysis.sampled(sample.at, |it| it.add_runtime_sample(&sample, origin))
                }
                Record::Gauge(sample) => {
                    analysis.sampled(sample.at, |it| it.add_gauge_sample(&sample, origin))
                }
                Record::Process(sample) => analysis.sampled(sample.at, |it| it.add_sample(sample)),
                Record::Words(words) => analysis.import_words(words),
                Record::Imported(imported) => analysis.import(&self.name, self.process, imported),
                Record::Caller(caller) => analysis.frames().add_caller(self.process.0, &caller),
                Record::Notice(Notice::DebugBuild) => {
                    let (notes, advice) =
                        (&mut analysis.input().notes, Notice::DebugBuild.advice());
                    if !notes.iter().any(|note| note == advice) {
                        notes.push(advice.to_owned());
                    }
                }
                Record::Notice(notice) => self.losses.notices.push(notice),
                Record::End(ending) => self.losses.ending = Some(ending),
                Record::Sampling(chance) => self.sampling = Some(chance),
                Record::Follows { .. } => {}
            }
        }
        self.mark_crowding();
        self.assembler.sampling = Sampling(self.weight());
        if self.assembler.is_due() {
            self.settle(self.older_spans, now, analysis);
            self.assembler.sweep(analysis);
            self.pending.forget_before(origin + reached);
        }
        Some(())
    }

    /// That of a request which was picked by chance. The first captures do not give the chance, and
    /// there the part of the spans that was recorded stands in for it.
    fn weight(&self) -> Weight {
        let left_out = self.progress.as_ref().map_or(0, |progress| progress.sampled_out);
        let recorded = self.records as f64 / (self.records as f64 + left_out as f64);
        Weight::of_chance(self.sampling.unwrap_or(recorded))
    }

    fn add_span(&mut self, record: SpanRecord, origin: Nanos, now: Nanos) -> Option<()> {
        let span = Span {
            frame: *self.sites.get(&record.site)?,
            process: self.process,
            start: origin + record.start,
            end: origin + record.end,
            busy: record.busy,
            queued: if record.flags.queued { record.start - record.created } else { Nanos::ZERO },
            longest_entry: record.longest_entry,
            entries: record.entries,
            unpolled: record.unpolled,
            held_across_await: record.flags.held_across_await,
            clocked: match record.entries {
                0 => Clocked::NeverEntered,
                _ if record.flags.held_across_await => Clocked::Imported,
                _ => Clocked::Entered,
            },
            runner: record.driver,
            facts: Facts { args: record.args, failed: record.flags.failed, ..Facts::default() },
            has_gaps: record.flags.has_gaps,
            ..Span::default()
        };
        let SpanFlags { running, suspended, .. } = record.flags;
        let state =
            if record.flags.open { State::Open { running, suspended } } else { State::Closed };
        let parent = record.parent.map(|parent| parent.0);
        let linked = Linked::new(Some(record.id.0), parent, span, state);
        self.pending.note(record.id.0, &linked, suspended, now);
        self.assembler.push(linked);
        self.records += 1;
        Some(())
    }

    fn add_fields(&mut self, label: LabelId, fields: SpanFields) {
        if let Some((known, details)) = self.fields.get_mut(&fields.span) {
            *known = self.labels.merge(*known, label);
            details.merge(fields.details);
        } else {
            self.fields.insert(fields.span, (label, fields.details));
        }
    }

    fn add_call(&mut self, label: LabelId, call: Call, origin: Nanos, analysis: &mut Analysis) {
        let mut span = Span {
            frame: self.labels.frame(self.driver_frame, label, analysis),
            process: self.process,
            start: origin + call.start,
            end: origin + call.start + call.duration,
            clocked: Clocked::ByDriver { crowded: false },
            runner: call.driver,
            ..Span::default()
        };
        self.records += 1;
        match analysis.frames()[span.frame].role {
            Role::Wait(kind) => {
                span.clocked = Clocked::Imported;
                if kind == Wait::Pool {
                    self.shortest_pool_wait = self.shortest_pool_wait.min(call.duration);
                    if call.duration < MIN_POOL_WAIT.max(self.shortest_pool_wait * 2) {
                        return;
                    }
                }
            }
            Role::Call(shape) if shape.protocol == Protocol::Sql => {
                self.losses.has_quick_statements |= call.duration < Nanos::millis(1_000)
            }
            _ => {}
        }
        span.add_details(&call.details);
        let parent = call.parent.map(|parent| parent.0);
        self.assembler.push(Linked::new(None, parent, span, State::Closed));
    }

    fn mark_crowding(&mut self) {
        let latest = &mut self.assembler.waiting[self.older_spans..];

        let (mut first, mut last, mut total, mut count) = (Nanos::MAX, Nanos::ZERO, Nanos::ZERO, 0);
        for span in
            latest.iter().map(|linked| &linked.span).filter(|span| span.is_timed_by_driver())
        {
            (first, last) = (first.min(span.start), last.max(span.end));
            (total, count) = (total + span.duration(), count + 1);
        }
        if count > 4 && last - first <= (total * 2).max(CROWDED_INTERVAL * count) {
            let statements = latest.iter_mut().filter(|linked| linked.span.is_timed_by_driver());
            statements.for_each(|linked| linked.span.clocked = Clocked::ByDriver { crowded: true });
        }
    }

    /// Gives waiting spans their fields. Threads are collected one after another, so a child can be
    /// one chunk later than its parent, and only the first `whole` spans have all of theirs.
    fn settle(&mut self, whole: usize, now: Nanos, analysis: &mut Analysis) {
        for (at, linked) in self.assembler.waiting.iter_mut().enumerate() {
            let settles = linked.state == State::Closed
                && at < whole
                && !self.pending.is_in_doubt(linked, now);
            let Linked { id, span, .. } = linked;
            let id = id.map(SpanId).filter(|_| !self.fields.is_empty());
            if let Some((label, details)) = id.and_then(|id| self.fields.get(&id)) {
                span.frame = self.labels.frame(span.frame, *label, analysis);
                if settles {
                    span.add_details(details);
                    span.facts.failed = self.labels.has_failed(*label, span.facts.failed);
                    id.and_then(|id| self.fields.remove(&id));
                }
            }
            span.has_gaps |= self.losses.touch(span) && !analysis.frames()[span.frame].is_call();
            if settles {
                linked.state = State::Settled;
                self.pending.learn_from(linked, analysis.frames());
            }
        }
    }

    /// Gives the spans that are open or in doubt their fields, and their state at the `end`.
    fn settle_the_rest(&mut self, end: Nanos, analysis: &mut Analysis) -> Unfinished {
        for Linked { id, span, state, .. } in &mut self.assembler.waiting {
            if matches!(state, State::Open { running: true, .. }) {
                let since_recorded = end - span.end;
                (span.end, span.busy) = (span.end + since_recorded, span.busy + since_recorded);
            }
            if let Some((_, details)) = id.and_then(|id| self.fields.get(&SpanId(id))) {
                span.add_details(details);
            }
            if *state == State::Closed {
                *state = State::Settled;
            }
        }
        self.pending.finish(&mut self.assembler.waiting, analysis.frames(), end)
    }

    fn finish(mut self, skipped_bytes: u64, analysis: &mut Analysis) {
        let progress = self.progress.clone().unwrap_or_default();
        if let Some(read) = &self.read_before {
            analysis.warn(&self.name, SEEN_BEFORE.to_owned());
            if progress.until <= read.until {
                return analysis.end_process(Unfinished::default());
            }
        }
        self.fingerprint.into_iter().for_each(|it| analysis.copies().note(it, progress.clone()));
        let end = progress.origin + progress.until;
        self.settle(usize::MAX, end, analysis);
        let unfinished = self.settle_the_rest(end, analysis);
        let leftovers = self.assembler.finish(analysis);
        analysis.end_process(unfinished);

        let losses =
            Losses { skipped_bytes, unfinished_spans: leftovers.unfinished, ..self.losses };
        for warning in losses.warnings(&progress, analysis.were_stopped()) {
            analysis.warn(&self.name, warning);
        }
        let input = analysis.input();
        input.spans += self.records - leftovers.repeats;
        let counted = self.read_before.unwrap_or_default();
        input.dropped_spans += progress.dropped.saturating_sub(counted.dropped);
        input.sampled_out_spans += progress.sampled_out.saturating_sub(counted.sampled_out);
        input.complete &= losses.is_complete();
    }
}
