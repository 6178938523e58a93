//! What happens on the host's threads: a span is timed in the table of open spans, and becomes one
//! record when it closes.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::SystemTime;

use spanscope_format::{ArgHasher, Args, Backend, Field, Nanos};
use tracing::dispatcher::WeakDispatch;
use tracing::span::{Attributes, Id, Record};
use tracing::{Dispatch, Event};
use tracing_subscriber::registry::{LookupSpan, Registry};

use crate::admission::{Admission, LONG_LIVED, Newcomer, Pressure};
use crate::batch::{Outcome, Owner, TimedCall};
use crate::buffer::{Buffers, Wake};
use crate::clock::Clock;
use crate::control::Control;
use crate::entered::Entered;
use crate::fields::{FieldPolicy, FieldReader, Looks};
use crate::filter::SpanSelection;
use crate::layer::Intake;
use crate::open_span::OpenSpan;
use crate::placement::Lineage;
use crate::runtimes::Runtimes;
use crate::sites::Sites;
use crate::span_table::SpanTable;
use crate::sqlx::{self, StatementReader};
use crate::stacks::{self, Stacks};
use crate::stays::{Entry, Stays};
use crate::texts::FieldTexts;
use crate::thread;

pub(crate) struct Recorder {
    pub path: PathBuf,
    pub spans: SpanSelection,
    pub control: Control,
    pub buffers: Buffers,
    pub runtimes: Runtimes,
    pub stacks: Stacks,
    pub hasher: ArgHasher,
    /// The start of the recording, since the Unix epoch.
    pub origin: Nanos,
    pub open: SpanTable,
    pub sites: Sites,
    pub sample: f64,
    clock: Clock,
    dispatch: OnceLock<WeakDispatch>,
}

impl Recorder {
    pub fn new(
        path: PathBuf,
        spans: SpanSelection,
        fields: FieldPolicy,
        sample: f64,
        max_backlog: usize,
    ) -> Self {
        let clock = Clock::start();
        Self {
            path,
            spans,
            control: Control::default(),
            buffers: Buffers::new(max_backlog),
            runtimes: Runtimes::default(),
            stacks: Stacks::new(),
            hasher: ArgHasher::default(),
            open: SpanTable::new(),
            sites: Sites::new(fields),
            sample,
            origin: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().into(),
            clock,
            dispatch: OnceLock::new(),
        }
    }

    #[inline(always)]
    pub fn now(&self) -> Nanos {
        self.clock.now()
    }

    /// Uses the recorder of this thread's subscriber, if it has one.
    pub fn with_current<T>(action: impl Fn(&Self, &Dispatch) -> T) -> Option<T> {
        tracing::dispatcher::get_default(|dispatch| {
            Some(action(&dispatch.downcast_ref::<Intake>()?.0, dispatch))
        })
    }

    /// Where something that is no span or event happens.
    pub fn lineage(&self, dispatch: &Dispatch) -> Lineage<impl Fn() -> Option<Id>> {
        let nearest = dispatch.current_span().id().cloned();
        let from = nearest.clone();
        let nearest_wanted = move || {
            let span = dispatch.downcast_ref::<Registry>()?.span(from.as_ref()?)?;
            span.scope().map(|span| span.id()).find(|id| self.open.update(id, |_| ()).is_some())
        };
        Lineage { nearest, nearest_wanted }
    }

    pub fn attach(&self, dispatch: &Dispatch) {
        self.dispatch.get_or_init(|| dispatch.downgrade());
    }

    /// The subscriber that the layer is a part of.
    pub fn dispatch(&self) -> Option<Dispatch> {
        self.dispatch.get()?.upgrade()
    }

    #[inline]
    pub fn open(
        &self,
        attributes: &Attributes<'_>,
        id: &Id,
        lineage: Lineage<impl Fn() -> Option<Id>>,
    ) {
        let source = attributes.metadata();
        let (site, mut texts) = (self.sites.get(source), FieldTexts::default());
        let mut args = Args::default();
        let mut reader = FieldReader {
            uses: &site.fields,
            hasher: &self.hasher,
            texts: &mut texts,
            args: &mut args,
        };
        attributes.record(&mut reader);
        let looks = if texts.fields.is_empty() { Looks::Plain } else { Looks::of(&texts) };
        let serves = looks == Looks::Server;
        let newcomer = if serves { Newcomer::ServerSpan } else { Newcomer::Span };

        let (created, creator, minted) = (self.now(), thread::driver(), thread::mint_span_id());
        let place = self.place(newcomer, creator, created, &lineage);
        let request_shape = if serves { stacks::route_shape(&texts) } else { place.request_shape };
        let has_room = self.open.insert(id, || OpenSpan {
            stays: Stays::NONE,
            id: minted,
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
            parent: place.parent,
            creator,
            args,
            source,
            announced_change: Nanos::MAX,
        });
        if !has_room {
            self.update_parent(&lineage, OpenSpan::mark_gaps);
            self.wake(self.buffers.count_left_out(Admission::Dropped));
        } else if place.admission == Admission::Recorded && !texts.fields.is_empty() {
            let is_call = looks == Looks::Call;
            let stack = is_call.then(|| self.stacks.sample(&place, &texts, created)).flatten();
            self.wake(self.buffers.push_fields(Owner::Span(minted), stack, &texts));
        }
    }

    /// Values that come late are results more often than arguments, so their hashes are not kept.
    pub fn record_fields(&self, id: &Id, values: &Record<'_>) {
        let Some((span, source)) = self.recorded(id, |span| (span.id, span.source)) else { return };
        let mut texts = FieldTexts::default();
        let (uses, args) = (&self.sites.get(source).fields, &mut Args::default());
        values.record(&mut FieldReader { uses, hasher: &self.hasher, texts: &mut texts, args });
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

    #[inline]
    pub fn enter(&self, id: &Id) {
        let (driver, thread) = (thread::driver(), thread::number());
        let entered = self.open.update(id, |span| {
            let now = self.now();
            (span.stays.enter(driver, thread, now), now)
        });
        match entered {
            Some((Entry::Plain, _)) => Entered::of(self).push(id),
            _ => Entered::of(self).forget(),
        }
        if let Some((_, now)) = entered {
            self.runtimes.discover(now);
        }
    }

    #[inline]
    pub fn exit(&self, id: &Id) {
        Entered::of(self).pop(id);
        self.open.update(id, |span| span.stays.exit(thread::driver, self.now()));
    }

    #[inline]
    pub fn close(&self, id: &Id) {
        let wake = self.open.remove(id, |span| match span.admission {
            _ if !self.control.is_recording() => Wake::InItsTime,
            Admission::Recorded => self.buffers.push_span(|| span.record(false, || self.now())),
            left_out => self.buffers.count_left_out(left_out),
        });
        self.wake(wake.unwrap_or(Wake::InItsTime));
    }

    pub fn fail(&self, lineage: Lineage<impl Fn() -> Option<Id>>) {
        self.update_parent(&lineage, OpenSpan::mark_failed);
    }

    pub fn statement(&self, event: &Event<'_>, lineage: Lineage<impl Fn() -> Option<Id>>) {
        let now = self.now();
        let mut texts = FieldTexts::default();
        let mut reader = StatementReader::new(&mut texts);
        event.record(&mut reader);
        let Some(elapsed) = reader.elapsed else { return };
        let backend = sqlx::backend(thread::driver().is_task());
        let outcome = Outcome {
            rows: Some(reader.rows()),
            backend,
            is_slow: Some(reader.is_slow),
            ..Outcome::default()
        };
        self.timed(now, elapsed, Some(outcome), &texts, &lineage);
        self.runtimes.discover(now);
    }

    /// A wait that has just ended.
    pub fn wait(
        &self,
        kind: Field,
        name: &str,
        time: Nanos,
        lineage: &Lineage<impl Fn() -> Option<Id>>,
    ) {
        let mut texts = FieldTexts::default();
        texts.push(kind, name);
        self.timed(self.now(), time, None, &texts, lineage);
    }

    /// A call that has just ended, or without an outcome a wait.
    pub fn timed(
        &self,
        end: Nanos,
        duration: Nanos,
        outcome: Option<Outcome>,
        texts: &FieldTexts,
        lineage: &Lineage<impl Fn() -> Option<Id>>,
    ) {
        let driver = thread::driver();
        let place = self.place(Newcomer::Call, driver, end, lineage);
        let (parent, start) = (place.parent, end - duration);
        let call = TimedCall { parent, driver, start, duration: end - start, outcome };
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
            let lives_on = age >= LONG_LIVED && !span.in_request && pressure == Pressure::None;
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
        let is_recorded = |span: &OpenSpan| span.admission == Admission::Recorded;
        let found = self.open.update(id, |span| is_recorded(span).then(|| read(span)))?;
        found.filter(|_| self.control.is_recording())
    }

    #[inline]
    fn wake(&self, wake: Wake) {
        if wake == Wake::Now {
            self.control.wake_writer();
        }
    }
}
