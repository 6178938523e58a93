//! Reads spans in version 2 of Zipkin's JSON.

use spanscope_format::{Nanos, SpanKind};

use super::convert::{Converter, Raw, id};
use super::unit::Unit;

pub(super) fn convert(span: &Unit<'_>, converter: &mut Converter) {
    let [start, duration] =
        [&span.timestamp, &span.duration].map(|time| time.to_time(Nanos::micros(1)));
    converter.add(Raw {
        trace: id(&span.trace_id),
        id: id(&span.id),
        parent: id(&span.parent_id),
        name: span.name.as_str(),
        service: span.local_endpoint.as_ref().and_then(|it| it.service_name.as_str()),
        kind: span.kind.as_str().and_then(SpanKind::parse),
        start,
        end: start.zip(duration).map(|(start, duration)| start + duration),
        tags: &span.tags.0,
        ..Raw::default()
    });
}
