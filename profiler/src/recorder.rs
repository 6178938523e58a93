//! What happens on the host's threads: a span is timed in the table of open spans, and becomes one
//! record when it closes.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use spanscope_format::{ArgHasher, Args, Backend, Field, Nanos};
use tracing::dispatcher::WeakDispatch;
use tracing::span::{Attributes, Id, Record};
use tracing::{Dispatch, Event, Level};

use crate::admission::{Admission, Newcomer, Pressure, is_admitted_late};
use crate::batch::{Outcome, Owner, TimedCall};
use crate::buffer::{Buffers, Wake};
use crate::clock::Clock;
use crate::control::Control;
use crate::entered::{self, Entered};
use crate::fields::{FieldPolicy, FieldReader, FieldUse, Looks};
use crate::filter::Selection;
use crate::open_span::{Audience, OpenSpan};
use crate::placement::{Nearest, Place};
use crate::runtimes::Runtimes;
use crate::sites::{Site, Sites, Source};
use crate::span_table::{Link, SpanTable};
use crate::sqlx::{self, StatementReader};
use crate::stacks::{self, Stacks};
use crate::stays::Stays;
use crate::texts::FieldTexts;
use crate::thread;

pub(crate) struct Recorder {
    pub path: PathBuf,
    pub service: String,
    pub selection: Selection,
    pub control: Control,
    pub buffers: Buffers,
    pub runtimes: Runtimes,
    pub stacks: Stacks,
    pub hasher: ArgHasher,
    pub open: SpanTable,
    pub sites: Sites,
    pub sample: f64,
    pub clock: Clock,
    dispatch: OnceLock<WeakDispatch>,
}

impl Recorder {
    pub fn new(
        path: PathBuf,
        service: String,
        selection: Selection,
        fields: FieldPolicy,
        sample: f64,
        max_backlog: usize,
    ) -> Self {
        let clock = Clock::start();
        Self {
            path,
            service,
            selection,
            control: Control::default(),
            buffers: Buffers::new(max_backlog),
            runtimes: Runtimes::default(),
            stacks: Stacks::new(),
            hasher: ArgHasher::default(),
            open: SpanTable::new(),
            sites: Sites::new(fields),
            sample,
            clock,
            dispatch: OnceLock::new(),
        }
    }

    #[inline(always)]
    pub fn now(&self) -> Nanos {
        self.clock.now()
    }

    /// Uses the recorder of this thread's subscriber, if it has one.
    pub fn with_current<T>(action: impl Fn(&Self) -> T) -> Option<T> {
        tracing::dispatcher::get_default(|dispatch| {
            dispatch.downcast_ref::<Arc<Self>>().map(|recorder| action(recorder))
        })
    }

    #[inline]
    pub fn site(&self, source: Source) -> &Site {
        self.sites.get(source, &self.selection)
    }

    /// The innermost span that this thread is in.
    pub fn current_span(&self) -> Option<(Id, Source)> {
        let (owner, runner) = (entered::Owner::of(self), thread::runner());
        let key = Entered::with(|entered| Some(entered.current(owner, runner)?.key))?;
        // Its guard may have moved to another thread, and ended there.
        let source =
            self.open.update(key, |span| span.stays.is_entered().then_some(span.source))??;
        Some((Id::from_u64(key), source))
    }

    pub fn attach(&self, dispatch: &Dispatch) {
        self.dispatch.get_or_init(|| dispatch.downgrade());
    }

    /// The subscriber that the layer is a part of.
    pub fn dispatch(&self) -> Option<Dispatch> {
        self.dispatch.get()?.upgrade()
    }

    #[inline]
    pub fn open(&self, attributes: &Attributes<'_>, id: &Id, site: &Site, audience: Audience) {
        let is_timed = site.is_wanted && self.accepts_work();
        let nearest = self.nearest(attributes.parent(), attributes.is_contextual());
        let (mut texts, mut args) = (FieldTexts::default(), Args::default());
        if is_timed {
            let (uses, args) = (self.field_uses(site, nearest), Some((&mut args, &self.hasher)));
            attributes.record(&mut FieldReader { uses, texts: &mut texts, args });
        }
        let looks = if texts.fields.is_empty() { Looks::Plain } else { Looks::of(&texts) };
        let serves = looks == Looks::Server;
        let newcomer = if serves { Newcomer::ServerSpan } else { Newcomer::Span };

        let (created, creator, minted) = (self.now(), thread::runner(), thread::mint_span_id());
        let place = match nearest {
            _ if is_timed => self.place(newcomer, creator, created, nearest),
            // Left out of the table, it passes the loss on to its children.
            Nearest::Lost => return,
            _ => self.place_untimed(nearest),
        };
        let request_shape = if serves { stacks::route_shape(&texts) } else { place.request_shape };
        let has_room = self.open.insert(id.into_u64(), || OpenSpan {
            stays: Stays::NONE,
            id: minted,
            loan: None,
            audience,
            is_timed,
            holds: 0,
            created,
            site: site.id,
            request_shape,
            children: 0,
            admission: place.admission,
            in_request: place.in_request,
            serves,
            is_own_code: site.is_own_code,
            failed: false,
            has_gaps: false,
            held_across_await: false,
            parent: place.parent,
            held: place.held,
            creator,
            args,
            source: site.source,
            announced_change: Nanos::MAX,
        });
        if !has_room {
            self.turn_away(&place);
        } else if place.admission == Admission::Recorded && !texts.fields.is_empty() {
            let is_call = looks == Looks::Call;
            let stack = is_call.then(|| self.stacks.sample(&place, &texts, created)).flatten();
            self.wake(self.buffers.push_fields(Owner::Span(minted), stack, &texts));
        }
    }

    #[inline]
    fn field_uses<'a>(&self, site: &'a Site, nearest: Nearest) -> &'a [FieldUse] {
        let is_inside_work = || {
            let parent = nearest.link().and_then(|it| self.open.update_linked(it, |it| it.source));
            parent.is_some_and(|source| !self.site(source).fields.has_address)
        };
        site.fields
            .inside_work
            .as_deref()
            .filter(|_| is_inside_work())
            .unwrap_or(&site.fields.usual)
    }

    /// Counts a span that the table has no room for.
    #[cold]
    fn turn_away(&self, place: &Place) {
        place.held.and_then(|parent| self.open.update_linked(parent, OpenSpan::mark_gaps));
        self.release(place.held);
        self.wake(self.buffers.count_left_out(Admission::Dropped));
    }

    /// Values that come late are results more often than arguments, so they are not hashed.
    pub fn record_fields(&self, id: &Id, values: &Record<'_>) {
        let Some((span, source)) = self.recorded(id, |span| (span.id, span.source)) else { return };
        let mut texts = FieldTexts::default();
        let uses = &self.site(source).fields.usual;
        values.record(&mut FieldReader { uses, texts: &mut texts, args: None });
        if !texts.fields.is_empty() && self.buffers.pressure() != Pressure::Full {
            self.wake(self.buffers.push_fields(Owner::Span(span), None, &texts));
        }
    }

    pub fn follows(&self, id: &Id, cause: &Id) {
        let minted = |id| self.recorded(id, |span| span.id);
        if let Some((span, cause)) = minted(id).zip(minted(cause))
            && self.buffers.pressure() != Pressure::Full
        {
            self.wake(self.buffers.push_follows(span, cause));
        }
    }

    /// Says who had the span, if it was in the table.
    #[inline]
    pub fn close(&self, id: &Id) -> Option<Audience> {
        let (audience, finished) = self.open.close(id.into_u64(), |span, is_finished| {
            (span.audience, is_finished.then(|| (self.finish(span), span.held)))
        })?;
        if let Some((wake, held)) = finished {
            self.wake(wake);
            self.release(held);
        }
        Some(audience)
    }

    /// Ends a hold on a span, and records the ancestors that were waiting only for that.
    #[inline]
    pub fn release(&self, mut held: Option<Link>) {
        while let Some(finished) = held.and_then(|link| self.open.release(link)) {
            self.wake(self.finish(&finished));
            held = finished.held;
        }
    }

    #[inline(always)]
    fn finish(&self, span: &OpenSpan) -> Wake {
        match span.admission {
            _ if !span.is_timed || !self.control.is_recording() => Wake::InItsTime,
            Admission::Recorded => self.buffers.push_span(|| span.record(false, || self.now())),
            _ => self.finish_left_out(span),
        }
    }

    /// A job can become long-lived and end between two of the writer's visits.
    fn finish_left_out(&self, span: &OpenSpan) -> Wake {
        let age = span.stays.last_change() - span.created;
        if !is_admitted_late(age, span.in_request, || self.buffers.pressure()) {
            return self.buffers.count_left_out(span.admission);
        }
        let mut record = span.record(false, || self.now());
        record.flags.has_gaps = true;
        self.buffers.push_span(|| record)
    }

    /// Takes sqlx's statements and waits, and the errors that anyone logs.
    pub fn event(&self, event: &Event<'_>) {
        let nearest = || self.nearest(event.parent(), event.is_contextual());
        match event.metadata().target() {
            _ if !self.control.is_recording() => {}
            sqlx::TARGET => self.statement(event, nearest()),
            sqlx::POOL_TARGET => {
                if let Some(time) = sqlx::pool_wait(event) {
                    self.wait(Field::Pool, "sqlx", time, nearest());
                }
            }
            _ if *event.metadata().level() == Level::ERROR => {
                nearest().link().and_then(|it| self.open.update_linked(it, OpenSpan::mark_failed));
            }
            _ => {}
        }
    }

    fn statement(&self, event: &Event<'_>, nearest: Nearest) {
        let now = self.now();
        let mut texts = FieldTexts::default();
        let mut reader = StatementReader::new(&mut texts);
        event.record(&mut reader);
        let Some(elapsed) = reader.elapsed else { return };
        let backend = sqlx::backend(thread::runner().is_task());
        let outcome = Outcome {
            rows: Some(reader.rows()),
            backend,
            is_slow: Some(reader.is_slow),
            ..Outcome::default()
        };
        self.timed(now, elapsed, Some(outcome), &texts, nearest);
        self.runtimes.discover(now);
    }

    /// A wait that has just ended.
    pub fn wait(&self, kind: Field, name: &str, time: Nanos, nearest: Nearest) {
        let mut texts = FieldTexts::default();
        texts.push(kind, name);
        self.timed(self.now(), time, None, &texts, nearest);
    }

    /// A call that has just ended, or without an outcome a wait.
    pub fn timed(
        &self,
        end: Nanos,
        duration: Nanos,
        outcome: Option<Outcome>,
        texts: &FieldTexts,
        nearest: Nearest,
    ) {
        let runner = thread::runner();
        let place = self.place(Newcomer::Call, runner, end, nearest);
        let (parent, start) = (place.parent, end - duration);
        let call = TimedCall { parent, runner, start, duration: end - start, outcome };
        self.wake(match place.admission {
            // A wait means nothing without the span that waited.
            Admission::Recorded if outcome.is_none() && parent.is_none() => Wake::InItsTime,
            Admission::Recorded => {
                // sqlx runs SQLite's statements on a thread of their own.
                let is_on_callers_stack =
                    outcome.is_some_and(|it| it.is_slow.is_none() || it.backend != Backend::Sqlite);
                let stack =
                    is_on_callers_stack.then(|| self.stacks.sample(&place, texts, end)).flatten();
                self.buffers.push_fields(Owner::Call(call), stack, texts)
            }
            left_out => self.buffers.count_left_out(left_out),
        });
    }

    /// Records the present state of the spans that have been open for `min_age` and have changed,
    /// so that a process that is killed leaves its long spans behind. At the end, it takes all.
    pub fn announce_open_spans(&self, min_age: Nanos, is_last: bool) {
        let now = self.now();
        let pressure = self.buffers.pressure();
        self.open.for_each(|span| {
            let age = now - span.created;
            // A left-out span that lives on is a job or a loop, whose later children are wanted.
            let lives_on = is_admitted_late(age, span.in_request, || pressure);
            if span.admission != Admission::Recorded && lives_on {
                span.admission = Admission::Recorded;
                span.mark_gaps();
            }
            let _ = match span.admission {
                Admission::Recorded if is_last || age >= min_age && !span.is_announced() => {
                    span.announced_change = span.stays.last_change();
                    self.buffers.push_span(|| span.record(true, || now))
                }
                Admission::Recorded => return,
                left_out if is_last => self.buffers.count_left_out(left_out),
                _ => return,
            };
        });
    }

    fn recorded<T>(&self, id: &Id, read: impl FnOnce(&OpenSpan) -> T) -> Option<T> {
        let is_recorded = |span: &OpenSpan| span.is_timed && span.admission == Admission::Recorded;
        let found =
            self.open.update(id.into_u64(), |span| is_recorded(span).then(|| read(span)))?;
        found.filter(|_| self.control.is_recording())
    }

    #[inline]
    fn wake(&self, wake: Wake) {
        if wake == Wake::Now {
            self.control.wake_writer();
        }
    }
}
