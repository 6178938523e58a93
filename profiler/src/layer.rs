//! Connects `tracing` to the [`Recorder`].

use std::any::TypeId;
use std::sync::Arc;

use spanscope_format::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::Interest;
use tracing::{Dispatch, Event, Metadata, Subscriber};
use tracing_subscriber::filter::{Filtered, LevelFilter};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use crate::filter::ProfilerFilter;
use crate::recorder::{Lineage, Recorder};
use crate::{sqlx, thread};

/// A layer with a filter of its own, which takes two liberties that [`Filtered`] does not allow.
///
/// Entries, exits and closes go straight to the recorder, whose table knows its own spans, where
/// `Filtered` would look each up in the Registry first. And it refuses spans for the whole
/// subscriber while a thread is torn down, when the Registry would abort the process.
pub(crate) struct ProfilerLayer<S> {
    filtered: Filtered<Intake, ProfilerFilter, S>,
    recorder: Arc<Recorder>,
}

impl<S> ProfilerLayer<S> {
    pub fn new(recorder: Arc<Recorder>) -> Self {
        let filtered = Filtered::new(Intake(recorder.clone()), ProfilerFilter(recorder.clone()));
        Self { filtered, recorder }
    }
}

impl<S> Layer<S> for ProfilerLayer<S>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    fn on_register_dispatch(&self, dispatch: &Dispatch) {
        self.recorder.attach(dispatch);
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

    fn enabled(&self, metadata: &Metadata<'_>, context: Context<'_, S>) -> bool {
        (!metadata.is_span() || thread::can_make_spans())
            && self.filtered.enabled(metadata, context)
    }

    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        self.filtered.on_new_span(attributes, id, context);
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        self.filtered.on_event(event, context);
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, _: Context<'_, S>) {
        self.recorder.record_fields(id, values);
    }

    fn on_follows_from(&self, id: &Id, cause: &Id, _: Context<'_, S>) {
        self.recorder.follows(id, cause);
    }

    fn on_enter(&self, id: &Id, _: Context<'_, S>) {
        // Arms the sentinel on a thread that only enters spans made elsewhere.
        thread::can_make_spans();
        self.recorder.enter(id);
    }

    fn on_exit(&self, id: &Id, _: Context<'_, S>) {
        self.recorder.exit(id);
    }

    fn on_close(&self, id: Id, _: Context<'_, S>) {
        self.recorder.close(&id);
    }

    /// This is how tracing-subscriber learns that the layer's filter is not a global one, and how
    /// [`Recorder::with_current`] finds the recorder.
    #[allow(unsafe_code)]
    unsafe fn downcast_raw(&self, id: TypeId) -> Option<*const ()> {
        if id == TypeId::of::<Recorder>() {
            return Some(Arc::as_ptr(&self.recorder).cast());
        }
        // SAFETY: `Filtered` returns a pointer into itself, of the type that `id` names, and it
        // lives and stays in place for as long as `self` does.
        unsafe { self.filtered.downcast_raw(id) }
    }
}

/// Receives the spans and events that passed the filter.
struct Intake(Arc<Recorder>);

impl<S> Layer<S> for Intake
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let lineage = Lineage {
            nearest: nearest(attributes.parent(), attributes.is_contextual(), &context),
            nearest_wanted: || Some(context.span(id)?.parent()?.id()),
        };
        self.0.open(attributes, id, lineage);
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let lineage = Lineage {
            nearest: nearest(event.parent(), event.is_contextual(), &context),
            nearest_wanted: || Some(context.event_span(event)?.id()),
        };
        if event.metadata().target() == sqlx::TARGET {
            self.0.statement(event, lineage);
        } else if event.metadata().target() == sqlx::POOL_TARGET {
            sqlx::pool_wait(event)
                .into_iter()
                .for_each(|time| self.0.wait(Field::Pool, "sqlx", time, &lineage));
        } else if *event.metadata().level() == tracing::Level::ERROR {
            self.0.fail(lineage);
        }
    }
}

#[inline]
fn nearest<S: Subscriber>(
    explicit: Option<&Id>,
    is_contextual: bool,
    context: &Context<'_, S>,
) -> Option<Id> {
    if is_contextual { context.current_span().id().cloned() } else { explicit.cloned() }
}
