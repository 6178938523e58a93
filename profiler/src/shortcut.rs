//! Spares a layer with a filter of its own the Registry's lookups.

use std::any::TypeId;

use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::Interest;
use tracing::{Dispatch, Event, Metadata, Subscriber};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::layer::{Context, Layer};

/// Entries, exits and closes go to `direct`, where `filtered` would look each up in the Registry
/// first. `direct` hears of new spans too, and can refuse them for the whole subscriber.
pub(crate) struct Shortcut<F, D> {
    pub filtered: F,
    pub direct: D,
}

impl<S: Subscriber, F: Layer<S>, D: Layer<S>> Layer<S> for Shortcut<F, D> {
    fn on_register_dispatch(&self, dispatch: &Dispatch) {
        self.filtered.on_register_dispatch(dispatch);
    }

    fn on_layer(&mut self, subscriber: &mut S) {
        self.filtered.on_layer(subscriber);
    }

    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        self.filtered.register_callsite(metadata)
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        self.filtered.max_level_hint()
    }

    #[inline]
    fn enabled(&self, metadata: &Metadata<'_>, context: Context<'_, S>) -> bool {
        self.direct.enabled(metadata, context.clone()) && self.filtered.enabled(metadata, context)
    }

    #[inline]
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        self.direct.on_new_span(attributes, id, context.clone());
        self.filtered.on_new_span(attributes, id, context);
    }

    fn event_enabled(&self, event: &Event<'_>, context: Context<'_, S>) -> bool {
        self.filtered.event_enabled(event, context)
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        self.filtered.on_event(event, context);
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        self.filtered.on_record(id, values, context);
    }

    fn on_follows_from(&self, id: &Id, cause: &Id, context: Context<'_, S>) {
        self.filtered.on_follows_from(id, cause, context);
    }

    #[inline]
    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        self.direct.on_enter(id, context);
    }

    #[inline]
    fn on_exit(&self, id: &Id, context: Context<'_, S>) {
        self.direct.on_exit(id, context);
    }

    #[inline]
    fn on_close(&self, id: Id, context: Context<'_, S>) {
        self.direct.on_close(id, context);
    }

    /// This is how tracing-subscriber learns that the layer's filter is not a global one.
    #[allow(unsafe_code)]
    unsafe fn downcast_raw(&self, id: TypeId) -> Option<*const ()> {
        // SAFETY: `filtered` returns a pointer into itself, of the type that `id` names, and it
        // lives and stays in place for as long as `self` does.
        unsafe { self.filtered.downcast_raw(id) }
    }
}
