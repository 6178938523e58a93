//! The subscriber that `init` and `init_with` install while recording.
//!
//! It wraps the very subscriber that the host has without recording, and passes on only what that
//! one would have been told. A span that only the profiler wants is never entered in the Registry,
//! is nobody's parent there and reaches none of the host's layers. It still gets its id from the
//! Registry, as a placeholder, because tracing-opentelemetry looks up the id of any span that it is
//! handed, and panics on an unknown one.

use std::any::TypeId;
use std::sync::Arc;

use tracing::callsite::{DefaultCallsite, Identifier};
use tracing::field::FieldSet;
use tracing::metadata::Kind;
use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::Interest;
use tracing::{Dispatch, Event, Level, Metadata, Subscriber};
use tracing_core::span::Current;
use tracing_subscriber::filter::{Filtered, LevelFilter};
use tracing_subscriber::layer::{Context, Filter, Layer, Layered, SubscriberExt};
use tracing_subscriber::registry::{LookupSpan, Registry};

use super::teardown;
use crate::adapters;
use crate::spans::open_span::Audience;
use crate::spans::recorder::Recorder;
use crate::spans::sites::{HostInterest, Site};
use crate::spans::{lifecycle, loans, placement, visits};

static PLACEHOLDER_SITE: DefaultCallsite = DefaultCallsite::new(&PLACEHOLDER);
/// What the Registry knows of a span that only the profiler has.
static PLACEHOLDER: Metadata<'static> = Metadata::new(
    "profiled",
    "spanscope",
    Level::TRACE,
    None,
    None,
    None,
    FieldSet::new(&[], Identifier(&PLACEHOLDER_SITE)),
    Kind::SPAN,
);

fn is_placeholder(metadata: &Metadata<'_>) -> bool {
    std::ptr::eq(metadata, &PLACEHOLDER)
}

fn registered_audience(metadata: Option<&Metadata<'_>>) -> Audience {
    if metadata.is_some_and(is_placeholder) { Audience::ProfilerOnly } else { Audience::Host }
}

/// The host's layers, with its global filter among them, and the profiler beside them.
pub(crate) struct Profiled<L> {
    host: Layered<Gate<L>, Registry>,
    recorder: Arc<Recorder>,
}

impl<L: Layer<Registry>> Profiled<L> {
    pub fn new(layers: L, recorder: Arc<Recorder>) -> Self {
        let gate = Gate { layers: layers.with_filter(NoPlaceholders), recorder: recorder.clone() };
        Self { host: Registry::default().with(gate), recorder }
    }

    fn audience(&self, id: &Id) -> Audience {
        registered_audience(self.host.span(id).map(|span| span.metadata()))
    }

    /// Whether the host wants a span or event that `enabled` has let through. If the profiler
    /// wanted it, `enabled` did not ask the host, so the host is asked now.
    #[inline]
    fn host_wants(&self, site: &Site) -> bool {
        match site.host_interest().filter(|_| site.is_wanted) {
            Some(HostInterest::Never) => false,
            Some(HostInterest::Sometimes) => self.host.enabled(site.source),
            Some(HostInterest::Always) | None => true,
        }
    }

    fn new_host_span(&self, attributes: &Attributes<'_>) -> Id {
        match attributes.parent().map(|parent| self.audience(parent)) {
            // Without recording that parent is disabled, which makes its child a root.
            Some(Audience::ProfilerOnly) => self
                .host
                .new_span(&Attributes::new_root(attributes.metadata(), attributes.values())),
            _ => self.host.new_span(attributes),
        }
    }

    fn new_placeholder(&self) -> Id {
        // This is how the Registry learns that the span is hidden from the gate's layers.
        self.host.enabled(&PLACEHOLDER);
        let values = PLACEHOLDER.fields().value_set(&[]);
        self.host.new_span(&Attributes::new_root(&PLACEHOLDER, &values))
    }
}

impl<L: Layer<Registry>> Subscriber for Profiled<L> {
    fn on_register_dispatch(&self, dispatch: &Dispatch) {
        self.host.on_register_dispatch(dispatch);
    }

    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        let mut interest = self.host.register_callsite(metadata);
        // The profiler raises the global level, which is all that keeps some call sites off.
        if self.host.max_level_hint().is_some_and(|limit| *metadata.level() > limit) {
            interest = Interest::never();
        }
        if !self.recorder.selection.includes(metadata) {
            return interest;
        }
        self.recorder.site(metadata).set_host_interest(Some(HostInterest::from(&interest)));
        Interest::sometimes()
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.host.max_level_hint()?.max(self.recorder.selection.max_level()?))
    }

    #[inline]
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        let site = self.recorder.sites.find(metadata).filter(|site| site.is_wanted);
        match site.and_then(Site::host_interest) {
            None => self.host.enabled(metadata),
            Some(_) if metadata.is_span() && !teardown::can_make_spans() => false,
            Some(host) => self.recorder.accepts_work() || host != HostInterest::Never,
        }
    }

    #[inline]
    fn new_span(&self, attributes: &Attributes<'_>) -> Id {
        teardown::note_new_span();
        let site = self.recorder.site(attributes.metadata());
        let (id, audience) = if self.host_wants(site) {
            (self.new_host_span(attributes), Audience::Host)
        } else {
            (self.new_placeholder(), Audience::ProfilerOnly)
        };
        lifecycle::open(&self.recorder, attributes, &id, site, audience);
        id
    }

    fn record(&self, id: &Id, values: &Record<'_>) {
        if self.audience(id) == Audience::Host {
            self.host.record(id, values);
        }
        lifecycle::record_fields(&self.recorder, id, values);
    }

    fn record_follows_from(&self, id: &Id, cause: &Id) {
        if [id, cause].iter().all(|id| self.audience(id) == Audience::Host) {
            self.host.record_follows_from(id, cause);
        }
        lifecycle::follows(&self.recorder, id, cause);
    }

    fn event(&self, event: &Event<'_>) {
        let site = self.recorder.sites.find(event.metadata());
        if site.is_none_or(|site| self.host_wants(site)) && self.host.event_enabled(event) {
            self.host.event(event);
        }
        adapters::on_event(&self.recorder, event);
    }

    #[inline]
    fn enter(&self, id: &Id) {
        if visits::enter(&self.recorder, id, || self.audience(id)) == Audience::Host {
            teardown::note_entry();
            self.host.enter(id);
        }
    }

    #[inline]
    fn exit(&self, id: &Id) {
        if visits::exit(&self.recorder, id).unwrap_or_else(|| self.audience(id)) == Audience::Host {
            self.host.exit(id);
        }
    }

    #[inline]
    fn clone_span(&self, id: &Id) -> Id {
        self.host.clone_span(id)
    }

    #[inline]
    fn try_close(&self, id: Id) -> bool {
        self.host.try_close(id)
    }

    /// The host's own current span. Only where it has none is one of the profiler's handed out,
    /// which keeps spawned work and SQLite's statements in their request.
    fn current_span(&self) -> Current {
        let current = self.host.current_span();
        if let Some(id) = current.id() {
            loans::lend(&self.recorder, id);
            return current;
        }
        placement::current_span(&self.recorder)
            .map_or(current, |(id, source)| Current::new(id, source))
    }

    #[allow(unsafe_code)]
    unsafe fn downcast_raw(&self, id: TypeId) -> Option<*const ()> {
        if id == TypeId::of::<Arc<Recorder>>() {
            return Some(std::ptr::from_ref(&self.recorder).cast());
        }
        // SAFETY: `host` returns a pointer into itself, of the type that `id` names, and it lives
        // and stays in place for as long as `self` does.
        unsafe { self.host.downcast_raw(id) }
    }
}

struct NoPlaceholders;

impl Filter<Registry> for NoPlaceholders {
    fn enabled(&self, metadata: &Metadata<'_>, _: &Context<'_, Registry>) -> bool {
        !is_placeholder(metadata)
    }
}

/// Keeps placeholders from the host's layers. Everything else goes to them directly, past the
/// filter, which would cost a lookup in the Registry and hide their own answers.
struct Gate<L> {
    layers: Filtered<L, NoPlaceholders, Registry>,
    recorder: Arc<Recorder>,
}

impl<L: Layer<Registry>> Layer<Registry> for Gate<L> {
    fn on_register_dispatch(&self, dispatch: &Dispatch) {
        self.layers.on_register_dispatch(dispatch);
    }

    fn on_layer(&mut self, registry: &mut Registry) {
        self.layers.on_layer(registry);
    }

    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        self.layers.inner().register_callsite(metadata)
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        self.layers.inner().max_level_hint()
    }

    #[inline]
    fn enabled(&self, metadata: &Metadata<'_>, context: Context<'_, Registry>) -> bool {
        if is_placeholder(metadata) {
            self.layers.enabled(metadata, context)
        } else {
            self.layers.inner().enabled(metadata, context)
        }
    }

    #[inline]
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, Registry>) {
        if is_placeholder(attributes.metadata()) {
            self.layers.on_new_span(attributes, id, context);
        } else {
            self.layers.inner().on_new_span(attributes, id, context);
        }
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, Registry>) {
        self.layers.inner().on_record(id, values, context);
    }

    fn on_follows_from(&self, id: &Id, cause: &Id, context: Context<'_, Registry>) {
        self.layers.inner().on_follows_from(id, cause, context);
    }

    fn event_enabled(&self, event: &Event<'_>, context: Context<'_, Registry>) -> bool {
        self.layers.inner().event_enabled(event, context)
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, Registry>) {
        // The explicit parent may be a placeholder, and an event cannot be rebuilt without it. So
        // the event goes through the filter, behind which the layers cannot find placeholders.
        if event.parent().is_some() {
            self.layers.on_event(event, context);
        } else {
            self.layers.inner().on_event(event, context);
        }
    }

    #[inline]
    fn on_enter(&self, id: &Id, context: Context<'_, Registry>) {
        self.layers.inner().on_enter(id, context);
    }

    #[inline]
    fn on_exit(&self, id: &Id, context: Context<'_, Registry>) {
        self.layers.inner().on_exit(id, context);
    }

    #[inline]
    fn on_close(&self, id: Id, context: Context<'_, Registry>) {
        let known = lifecycle::close(&self.recorder, &id);
        if known.unwrap_or_else(|| registered_audience(context.metadata(&id))) == Audience::Host {
            self.layers.inner().on_close(id, context);
        }
    }

    #[allow(unsafe_code)]
    unsafe fn downcast_raw(&self, id: TypeId) -> Option<*const ()> {
        // SAFETY: the layers return a pointer into themselves, of the type that `id` names, and
        // they live and stay in place for as long as `self` does.
        unsafe { self.layers.inner().downcast_raw(id) }
    }
}
