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
use crate::InputProblem;
use crate::analysis::Analysis;
use crate::model::{Clocked, FrameId, Role, Span, Wait};
use crate::timeline::{Assembler, Linked, Orphans, Sink, State};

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
        let Some(Some(Record::Progress(progress))) = chunk.next() else {
            capture.losses.unreadable_chunks += 1;
            continue;
        };
        // Captures that were joined with `cat` reuse each other's ids.
        if capture.progress.as_ref().is_some_and(|known| known.origin != progress.origin) {
            capture.finish(0, analysis);
            capture = Capture::new(name, analysis);
        }
        if capture.read_chunk(progress, chunk, analysis).is_none() {
            capture.losses.unreadable_chunks += 1;
        }
    }
    capture.finish(reader.skipped_bytes(), analysis);
    Ok(())
}

struct Capture {
    name: String,
    process: u16,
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
        let origin = progress.origin;
        let reached = self.progress.as_ref().map_or(Nanos::ZERO, |known| known.until);
        if progress.since > reached {
            self.losses.lost.push(origin + reached..origin + progress.since);
        }
        analysis.set_origin(origin);
        self.pending.advance(progress.since);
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
                    SpanDecoder::new(block).try_for_each(|span| self.add_span(span?, origin))?;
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
                Record::Imported(imported) => analysis.import(&self.name, imported),
                Record::Words(words) => analysis.import_words(words),
                Record::Caller(caller) => analysis.frames().add_caller(self.process, &caller),
                Record::Notice(Notice::DebugBuild) => {
                    let (notes, advice) =
                        (&mut analysis.input().notes, Notice::DebugBuild.advice());
                    if !notes.iter().any(|note| note == advice) {
                        notes.push(advice.to_owned());
                    }
                }
                Record::Notice(notice) => self.losses.notices.push(notice),
                Record::End(ending) => self.losses.ending = Some(ending),
                Record::Follows { .. } | Record::Sampling(_) => {}
            }
        }
        self.mark_crowding();
        if self.assembler.is_due() {
            self.settle(self.older_spans, analysis);
            self.assembler.sweep(analysis);
        }
        Some(())
    }

    fn add_span(&mut self, record: SpanRecord, origin: Nanos) -> Option<()> {
        let span = Span {
            frame: *self.sites.get(&record.site)?,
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
            driver: record.driver,
            args: record.args,
            failed: record.flags.failed,
            has_gaps: record.flags.has_gaps,
            ..Span::default()
        };
        self.pending.note(&record, span.frame);
        let SpanFlags { running, suspended, .. } = record.flags;
        let state =
            if record.flags.open { State::Open { running, suspended } } else { State::Closed };
        let parent = record.parent.map(|parent| parent.0);
        self.assembler.push(Linked::new(Some(record.id.0), parent, span, state));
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
            start: origin + call.start,
            end: origin + call.start + call.duration,
            clocked: Clocked::ByDriver { crowded: false },
            driver: call.driver,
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
        span.add_details(&call.details, self.process);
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
    fn settle(&mut self, whole: usize, analysis: &mut Analysis) {
        for (at, linked) in self.assembler.waiting.iter_mut().enumerate() {
            let Linked { id, span, state, .. } = linked;
            let settles = *state == State::Closed && at < whole;
            let id = id.map(SpanId).filter(|_| !self.fields.is_empty());
            if let Some((label, details)) = id.and_then(|id| self.fields.get(&id)) {
                span.frame = self.labels.frame(span.frame, *label, analysis);
                id.into_iter().for_each(|id| self.pending.rename(id.0, span.frame));
                if settles {
                    span.add_details(details, self.process);
                    span.failed = self.labels.has_failed(*label, span.failed);
                    id.and_then(|id| self.fields.remove(&id));
                }
            }
            if settles {
                *state = State::Settled;
            }
            span.has_gaps |= self.losses.touch(span) && !analysis.frames()[span.frame].is_call();
        }
    }

    fn finish(mut self, skipped_bytes: u64, analysis: &mut Analysis) {
        let progress = self.progress.clone().unwrap_or_default();
        for Linked { id, span, state, .. } in &mut self.assembler.waiting {
            let State::Open { running, .. } = *state else { continue };
            if running {
                let since_recorded = progress.origin + progress.until - span.end;
                (span.end, span.busy) = (span.end + since_recorded, span.busy + since_recorded);
            }
            if let Some((label, details)) = id.and_then(|id| self.fields.get(&SpanId(id))) {
                span.frame = self.labels.frame(span.frame, *label, analysis);
                span.add_details(details, self.process);
            }
        }
        self.settle(usize::MAX, analysis);
        self.pending.advance(progress.until);
        let unfinished = self.pending.finish(progress.origin, progress.until);
        let leftovers = self.assembler.finish(analysis);
        analysis.end_process(unfinished);

        let losses =
            Losses { skipped_bytes, unfinished_spans: leftovers.unfinished, ..self.losses };
        for warning in losses.warnings(&progress, analysis.were_stopped()) {
            analysis.warn(&self.name, warning);
        }
        let input = analysis.input();
        input.spans += self.records - leftovers.repeats;
        input.dropped_spans += progress.dropped;
        input.sampled_out_spans += progress.sampled_out;
        input.complete &= losses.is_complete();
    }
}
