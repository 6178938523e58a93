//! What happens on the host's threads: a span is timed in the table of open spans, and becomes one
//! record when it closes.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::SystemTime;

use spanscope_format::{ArgHasher, Backend, Driver, Field, Nanos, SpanId, StackId, is_own_code};
use tracing::dispatcher::WeakDispatch;
use tracing::span::{Attributes, Id, Record};
use tracing::{Dispatch, Event, Metadata};

use tracing_subscriber::registry::{LookupSpan, Registry};

use crate::admission::{self, Admission, LONG_LIVED, Newcomer, Parent, Pressure};
use crate::buffer::{Buffers, Outcome, Owner, TimedCall, Wake};
use crate::control::Control;
use crate::fields::{FieldPolicy, FieldReader, FieldTexts};
use crate::filter::SpanSelection;
use crate::open_spans::{OpenSpan, OpenSpans};
use crate::runtimes::Runtimes;
use crate::sqlx::{self, StatementReader};
use crate::stacks::{self, Stacks};
use crate::thread;

/// The ways to find the span that something happened in.
pub(crate) struct Lineage<F> {
    /// Quick to get, but it may be a span that only another layer wanted.
    pub nearest: Option<Id>,
    pub nearest_wanted: F,
}

/// Where a new span or call stands.
struct Place {
    parent: Option<SpanId>,
    admission: Admission,
    in_request: bool,
    /// The parent's call site, unless that is a request's.
    inner_site: Option<&'static Metadata<'static>>,
    request_shape: u16,
    /// Its parent has had several children before it.
    is_late: bool,
}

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
    open: OpenSpans,
    fields: FieldPolicy,
    sample: f64,
    clock: quanta::Clock,
    first_tick: u64,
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
        let clock = quanta::Clock::new();
        Self {
            path,
            spans,
            control: Control::default(),
            buffers: Buffers::new(max_backlog),
            runtimes: Runtimes::default(),
            stacks: Stacks::new(),
            hasher: ArgHasher::default(),
            open: OpenSpans::new(),
            fields,
            sample,
            origin: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().into(),
            first_tick: clock.raw(),
            clock,
            dispatch: OnceLock::new(),
        }
    }

    #[inline]
    pub fn now(&self) -> Nanos {
        Nanos(self.clock.delta_as_nanos(self.first_tick, self.clock.raw()))
    }

    /// Uses the recorder of this thread's subscriber, if it has one.
    pub fn with_current<T>(action: impl Fn(&Self, &Dispatch) -> T) -> Option<T> {
        tracing::dispatcher::get_default(|dispatch| {
            Some(action(dispatch.downcast_ref()?, dispatch))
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
        let site = attributes.metadata();
        let mut texts = FieldTexts::default();
        let mut reader = FieldReader::new(&self.fields, &self.hasher, site.fields(), &mut texts);
        attributes.record(&mut reader);
        let newcomer =
            if reader.looks_like_server() { Newcomer::ServerSpan } else { Newcomer::Span };

        let (created, creator, minted) = (self.now(), thread::driver(), thread::mint_span_id());
        let place = self.place(newcomer, creator, created, &lineage);
        let (args, serves) = (reader.args, newcomer == Newcomer::ServerSpan);
        let is_call = reader.looks_like_call();
        let has_room = self.open.insert(OpenSpan {
            key: id.into_u64(),
            id: minted,
            parent: place.parent,
            site,
            created,
            creator,
            stays: Default::default(),
            args,
            serves,
            children: 0,
            request_shape: if serves {
                stacks::shape(0, texts.route()) as u16
            } else {
                place.request_shape
            },
            admission: place.admission,
            in_request: place.in_request,
            failed: false,
            has_gaps: false,
            is_announced: false,
        });
        if !has_room {
            self.update_parent(&lineage, |parent| parent.has_gaps = true);
            self.wake(self.buffers.count_left_out(Admission::Dropped));
        } else if place.admission == Admission::Recorded && !texts.fields.is_empty() {
            let stack = is_call.then(|| self.sample_stack(&place, &texts, created)).flatten();
            self.wake(self.buffers.push_fields(Owner::Span(minted), stack, &texts));
        }
    }

    /// Values that come late are results more often than arguments, so they are not hashed.
    pub fn record_fields(&self, id: &Id, values: &Record<'_>) {
        let Some((span, site)) = self.recorded(id, |span| (span.id, span.site)) else { return };
        let mut texts = FieldTexts::default();
        values.record(&mut FieldReader::new(&self.fields, &self.hasher, site.fields(), &mut texts));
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
        let (driver, thread, now) = (thread::driver(), thread::number(), self.now());
        self.open.update(id, |span| {
            span.stays.enter(driver, thread, now);
            span.is_announced = false;
        });
        self.runtimes.discover(now);
    }

    #[inline]
    pub fn exit(&self, id: &Id) {
        let (now, driver) = (self.now(), thread::driver());
        self.open.update(id, |span| {
            span.stays.exit(driver, now);
            span.is_announced = false;
        });
    }

    #[inline]
    pub fn close(&self, id: &Id) {
        let wake = self.open.remove(id, |span| match span.admission {
            _ if !self.control.is_recording() => Wake::InItsTime,
            Admission::Recorded => {
                self.buffers.push_span(span.site, |site| span.record(site, false, || self.now()))
            }
            left_out => self.buffers.count_left_out(left_out),
        });
        self.wake(wake.unwrap_or(Wake::InItsTime));
    }

    pub fn fail(&self, lineage: Lineage<impl Fn() -> Option<Id>>) {
        self.update_parent(&lineage, |span| span.failed = true);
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
                    is_on_callers_stack.then(|| self.sample_stack(&place, texts, end)).flatten();
                self.buffers.push_fields(Owner::Call(call), stack, texts)
            }
            left_out => self.buffers.count_left_out(left_out),
        });
    }

    /// A span of the user's says where a call is, unless it only stands for the whole request.
    fn sample_stack(&self, place: &Place, texts: &FieldTexts, now: Nanos) -> Option<StackId> {
        let site = place.inner_site.map_or(0, |site| std::ptr::from_ref(site).addr() as u64);
        // The same statement may be run once from one function, and then in a loop from another.
        let kind = stacks::shape(
            site ^ u64::from(place.request_shape) << 1 ^ u64::from(place.is_late),
            &texts.text,
        );
        self.stacks.sample(kind, now, || {
            !place.inner_site.and_then(Metadata::file).is_some_and(is_own_code)
        })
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
                (span.admission, span.has_gaps) = (Admission::Recorded, true);
            }
            let _ = match span.admission {
                Admission::Recorded if is_last || age >= min_age && !span.is_announced => {
                    span.is_announced = true;
                    self.buffers.push_span(span.site, |site| span.record(site, true, || now))
                }
                Admission::Recorded => return,
                left_out if is_last => self.buffers.count_left_out(left_out),
                _ => return,
            };
        });
    }

    #[inline]
    fn place(
        &self,
        newcomer: Newcomer,
        creator: Driver,
        now: Nanos,
        lineage: &Lineage<impl Fn() -> Option<Id>>,
    ) -> Place {
        let admit =
            |parent| admission::admit(newcomer, parent, self.buffers.pressure(), self.sample);
        let serves = newcomer == Newcomer::ServerSpan;
        let under_parent = self.update_parent(lineage, |parent| {
            let (in_request, age) = (parent.in_request, now - parent.created);
            let admission = admit(Some(Parent { admission: parent.admission, in_request, age }));
            parent.stays.note_child(creator);
            if admission != Admission::Recorded && !parent.has_gaps {
                (parent.has_gaps, parent.is_announced) = (true, false);
            }
            parent.children = parent.children.saturating_add(1);
            let (request_shape, is_late) = (parent.request_shape, parent.children > 4);
            let inner_site = (!parent.serves).then_some(parent.site);
            let is_orphan = admission == Admission::Recorded && parent.admission != admission;
            let parent = (!is_orphan).then_some(parent.id);
            Place {
                parent,
                admission,
                in_request: in_request || serves,
                inner_site,
                request_shape,
                is_late,
            }
        });
        under_parent.unwrap_or_else(|| {
            // A wanted ancestor that is not in the table found no room there.
            let is_root =
                lineage.nearest.is_none() || serves || (lineage.nearest_wanted)().is_none();
            let admission = if is_root { admit(None) } else { Admission::Dropped };
            Place {
                parent: None,
                admission,
                in_request: serves || !is_root,
                inner_site: None,
                request_shape: 0,
                is_late: false,
            }
        })
    }

    #[inline]
    fn update_parent<T>(
        &self,
        lineage: &Lineage<impl Fn() -> Option<Id>>,
        change: impl Fn(&mut OpenSpan) -> T,
    ) -> Option<T> {
        // With one place that calls it, `change` is inlined.
        let (mut id, mut is_last_try) = (lineage.nearest.clone()?, false);
        loop {
            match self.open.update(&id, &change) {
                None if !is_last_try => (id, is_last_try) = ((lineage.nearest_wanted)()?, true),
                found => return found,
            }
        }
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
