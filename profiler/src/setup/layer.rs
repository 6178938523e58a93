//! The profiler as a layer in a subscriber that the host builds.
//!
//! A layer cannot answer `Span::current()` or choose a span's parent: the Registry does both, from
//! its stack of entered spans. So this one keeps the spans that only the profiler wants off that
//! stack, and hides the stack while one of them is made.

use std::any::TypeId;
use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering};

use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::Interest;
use tracing::{Dispatch, Event, Metadata, Subscriber};
use tracing_subscriber::filter::{Filtered, LevelFilter};
use tracing_subscriber::layer::{Context, Filter, Identity, Layer};
use tracing_subscriber::registry::{LookupSpan, Registry};

use super::teardown;
use crate::adapters;
use crate::spans::entered::{Entered, RecorderId};
use crate::spans::open_span::Audience;
use crate::spans::recorder::Recorder;
use crate::spans::sites::{HostInterest, Site};
use crate::spans::{lifecycle, visits};

/// The curtain hides the Registry's stack. It is an id that no span has, so while it is entered,
/// the Registry finds no current span.
const CURTAIN: Id = Id::from_non_zero_u64(std::num::NonZeroU64::MAX);

thread_local! {
    static IS_CURTAIN_DRAWN: Cell<bool> = const { Cell::new(false) };
    /// Set while the subscriber is asked what it would want without this layer.
    static POLL: Cell<Option<Poll>> = const { Cell::new(None) };
}

/// What was learnt while the subscriber was asked about one call site.
#[derive(Clone, Copy, Default)]
struct Poll {
    is_wanted_by_later_filter: bool,
}

/// The profiler's layer. Without a recorder it does nothing, but it must still be there: an
/// `Option` that is `None` counts as a layer without a filter, and so would enable spans that the
/// other layers' filters have refused.
pub(crate) struct ProfilerLayer<S> {
    recorder: Option<Arc<Recorder>>,
    /// Tells tracing-subscriber what the profiler wants, and that this restricts no other layer.
    wishes: Filtered<Identity, Wishes, S>,
    registry: AtomicPtr<Registry>,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> ProfilerLayer<S> {
    pub fn new(recorder: Option<Arc<Recorder>>) -> Self {
        let wishes = Identity::new().with_filter(Wishes(recorder.clone()));
        Self { recorder, wishes, registry: AtomicPtr::default() }
    }

    #[allow(unsafe_code)]
    #[inline]
    fn registry(&self) -> Option<&Registry> {
        // SAFETY: it points into the subscriber that owns this layer. A `Dispatch` never moves its
        // subscriber, and calls a layer only while the whole of it is alive.
        unsafe { self.registry.load(Ordering::Acquire).as_ref() }
    }

    /// What the subscriber would say of a call site without this layer.
    #[inline]
    fn host_interest(&self, recorder: &Recorder, site: &Site) -> HostInterest {
        site.host_interest().unwrap_or_else(|| {
            let interest = Self::poll_host(recorder, site).unwrap_or(HostInterest::Always);
            site.set_host_interest(Some(interest));
            interest
        })
    }

    /// Asks the whole subscriber about a call site, while this layer pretends to want nothing.
    #[cold]
    fn poll_host(recorder: &Recorder, site: &Site) -> Option<HostInterest> {
        let dispatch = recorder.dispatch()?;
        POLL.set(Some(Poll::default()));
        let interest = dispatch.register_callsite(site.source);
        if POLL.take()?.is_wanted_by_later_filter {
            return Some(HostInterest::Sometimes);
        }
        // A filter that goes by span names relies on the global level to keep finer spans off, and
        // the profiler has raised that level. A later layer that wants everything would show itself
        // by changing the answer, or by raising the level further.
        let (earlier, interest) = (dispatch.downcast_ref::<S>()?, HostInterest::from(&interest));
        let is_beyond_level = HostInterest::from(&earlier.register_callsite(site.source))
            == interest
            && earlier.max_level_hint().is_some_and(|limit| *site.source.level() > limit)
            && Some(LevelFilter::current()) <= recorder.selection.max_level();
        Some(if is_beyond_level { HostInterest::Never } else { interest })
    }

    fn audience(&self, recorder: &Recorder, site: &Site) -> Audience {
        match self.host_interest(recorder, site) {
            HostInterest::Never => Audience::ProfilerOnly,
            HostInterest::Sometimes | HostInterest::Always => Audience::Host,
        }
    }

    /// Makes the next span a root in the Registry. As a child, it would keep the host's span open
    /// for longer than it is without the profiler.
    fn draw_curtain(&self) {
        if let Some(registry) = self.registry() {
            registry.enter(&CURTAIN);
            IS_CURTAIN_DRAWN.set(true);
        }
    }

    /// Undoes `draw_curtain`. Every callback does this, and not only `on_new_span`, because the new
    /// span's fields are evaluated first, and may log or panic.
    #[inline]
    fn lift_curtain(&self) {
        if IS_CURTAIN_DRAWN.replace(false) {
            self.registry().into_iter().for_each(|registry| registry.exit(&CURTAIN));
        }
    }

    /// The recorder, for a callback. This also lifts the curtain.
    #[inline]
    fn recorder(&self) -> Option<&Recorder> {
        let recorder = self.recorder.as_deref()?;
        self.lift_curtain();
        Some(recorder)
    }
}

fn is_in_host_span(recorder: &Recorder) -> bool {
    Entered::with(|entered| entered.has_host_span(RecorderId::of(recorder)))
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for ProfilerLayer<S> {
    fn on_register_dispatch(&self, dispatch: &Dispatch) {
        let Some(recorder) = &self.recorder else { return };
        recorder.attach(dispatch);
        if let Some(registry) = dispatch.downcast_ref::<Registry>() {
            self.registry.store(std::ptr::from_ref(registry).cast_mut(), Ordering::Release);
        }
    }

    fn on_layer(&mut self, subscriber: &mut S) {
        if self.recorder.is_some() {
            self.wishes.on_layer(subscriber);
        }
    }

    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        let Some(recorder) = &self.recorder else { return Interest::always() };
        self.wishes.register_callsite(metadata);
        if POLL.get().is_some() {
            // The Registry sums up what the filters have said so far, and starts afresh.
            let so_far = self.registry().map(|registry| registry.register_callsite(metadata));
            POLL.set(Some(Poll {
                is_wanted_by_later_filter: !so_far.is_some_and(|it| it.is_never()),
            }));
        } else {
            // A filter may have been reloaded.
            recorder.site(metadata).set_host_interest(None);
        }
        Interest::always()
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        self.wishes.max_level_hint()
    }

    #[inline]
    fn enabled(&self, metadata: &Metadata<'_>, context: Context<'_, S>) -> bool {
        let Some(recorder) = self.recorder() else { return true };
        let Some(site) = recorder.sites.find(metadata) else { return true };
        if metadata.is_span() && !teardown::can_make_spans() {
            return false;
        }
        if self.audience(recorder, site) == Audience::Host {
            return true;
        }
        if !site.is_wanted || !recorder.accepts_work() {
            return false;
        }
        if metadata.is_span() && is_in_host_span(recorder) {
            // A global filter could still refuse the span, and leave the curtain drawn.
            if !context.enabled(metadata) {
                return false;
            }
            self.draw_curtain();
        }
        true
    }

    #[inline]
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, _: Context<'_, S>) {
        let Some(recorder) = self.recorder() else { return };
        teardown::note_new_span();
        let site = recorder.site(attributes.metadata());
        lifecycle::open(recorder, attributes, id, site, self.audience(recorder, site));
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, _: Context<'_, S>) {
        self.recorder()
            .into_iter()
            .for_each(|recorder| lifecycle::record_fields(recorder, id, values));
    }

    fn on_follows_from(&self, id: &Id, cause: &Id, _: Context<'_, S>) {
        self.recorder().into_iter().for_each(|recorder| lifecycle::follows(recorder, id, cause));
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        self.recorder().into_iter().for_each(|recorder| adapters::on_event(recorder, event));
    }

    #[inline]
    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        let Some(recorder) = self.recorder() else { return };
        teardown::note_entry();
        let audience = visits::enter(recorder, id, || {
            let site = context.metadata(id).map(|source| recorder.site(source));
            site.map_or(Audience::Host, |site| self.audience(recorder, site))
        });
        // Takes the profiler's span off the Registry's stack again. Where the host has no span it
        // stays current, which keeps spawned work and SQLite's statements in their request.
        if audience == Audience::ProfilerOnly && is_in_host_span(recorder) {
            self.registry().into_iter().for_each(|registry| registry.exit(id));
        }
    }

    #[inline]
    fn on_exit(&self, id: &Id, _: Context<'_, S>) {
        self.recorder().and_then(|recorder| visits::exit(recorder, id));
    }

    #[inline]
    fn on_close(&self, id: Id, _: Context<'_, S>) {
        self.recorder().and_then(|recorder| lifecycle::close(recorder, &id));
    }

    #[allow(unsafe_code)]
    unsafe fn downcast_raw(&self, id: TypeId) -> Option<*const ()> {
        if id == TypeId::of::<Arc<Recorder>>() {
            return self.recorder.as_ref().map(|recorder| std::ptr::from_ref(recorder).cast());
        }
        // SAFETY: `wishes` returns a pointer into itself, of the type that `id` names, and it lives
        // and stays in place for as long as `self` does. This is how tracing-subscriber learns that
        // the layer has a filter of its own.
        unsafe { self.wishes.downcast_raw(id) }
    }
}

/// The profiler's selection, as a per-layer filter.
struct Wishes(Option<Arc<Recorder>>);

impl<S> Filter<S> for Wishes {
    fn enabled(&self, _: &Metadata<'_>, _: &Context<'_, S>) -> bool {
        true
    }

    /// This never answers `always`. An `enabled!` probe that no event follows leaves its verdict
    /// behind, and the next `always` call site inherits it, which loses the host's log lines
    /// (tracing#2519).
    fn callsite_enabled(&self, metadata: &'static Metadata<'static>) -> Interest {
        let is_wanted = POLL.get().is_none()
            && self.0.as_ref().is_some_and(|recorder| recorder.selection.includes(metadata));
        if is_wanted { Interest::sometimes() } else { Interest::never() }
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        self.0.as_ref().map_or(Some(LevelFilter::OFF), |recorder| recorder.selection.max_level())
    }
}
