//! Connects `tracing` to the [`Recorder`].

use std::sync::Arc;

use spanscope_format::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Dispatch, Event, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use crate::entered::Entered;
use crate::filter::ProfilerFilter;
use crate::placement::Lineage;
use crate::recorder::Recorder;
use crate::shortcut::Shortcut;
use crate::{sqlx, teardown};

pub(crate) fn profiler<S>(recorder: Arc<Recorder>) -> impl Layer<S> + Send + Sync
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    let filtered = Intake(recorder.clone()).with_filter(ProfilerFilter(recorder.clone()));
    Shortcut { filtered, direct: Timing(recorder) }
}

/// Hears of all spans, wanted or not. The recorder's table knows its own.
struct Timing(Arc<Recorder>);

impl<S: Subscriber> Layer<S> for Timing {
    #[inline]
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        !metadata.is_span() || teardown::can_make_spans()
    }

    #[inline]
    fn on_new_span(&self, _: &Attributes<'_>, _: &Id, _: Context<'_, S>) {
        teardown::note_new_span();
    }

    #[inline]
    fn on_enter(&self, id: &Id, _: Context<'_, S>) {
        teardown::note_entry();
        self.0.enter(id);
    }

    #[inline]
    fn on_exit(&self, id: &Id, _: Context<'_, S>) {
        self.0.exit(id);
    }

    #[inline]
    fn on_close(&self, id: Id, _: Context<'_, S>) {
        self.0.close(&id);
    }
}

/// Receives the spans and events that passed the filter.
pub(crate) struct Intake(pub Arc<Recorder>);

impl<S> Layer<S> for Intake
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    fn on_register_dispatch(&self, dispatch: &Dispatch) {
        self.0.attach(dispatch);
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, _: Context<'_, S>) {
        self.0.record_fields(id, values);
    }

    fn on_follows_from(&self, id: &Id, cause: &Id, _: Context<'_, S>) {
        self.0.follows(id, cause);
    }

    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let lineage = Lineage {
            nearest: self.nearest(attributes.parent(), attributes.is_contextual(), &context),
            nearest_wanted: || Some(context.span(id)?.parent()?.id()),
        };
        self.0.open(attributes, id, lineage);
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let lineage = Lineage {
            nearest: self.nearest(event.parent(), event.is_contextual(), &context),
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

impl Intake {
    #[inline]
    fn nearest<S: Subscriber>(
        &self,
        explicit: Option<&Id>,
        is_contextual: bool,
        context: &Context<'_, S>,
    ) -> Option<Id> {
        if !is_contextual {
            return explicit.cloned();
        }
        Entered::of(&*self.0).current().or_else(|| context.current_span().id().cloned())
    }
}
