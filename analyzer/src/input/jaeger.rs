//! Reads Jaeger JSON: the query API's `{"data": [trace, …]}`, a bare trace, a list of traces, or
//! several of these in a row. One trace is in memory at a time.

use std::borrow::Cow;
use std::fmt;
use std::hash::BuildHasher;
use std::io::BufRead;
use std::num::NonZeroU64;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::quality::FixedState;
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use spanscope_format::{ArgHasher, Backend, Field, Label, Nanos, Redactor, redact_name};

use crate::InputProblem;
use crate::analysis::Analysis;
use crate::model::{FrameId, Span};
use crate::text::{counted, printable};
use crate::timeline::{Assembler, Linked, Orphans, Sink, State};

pub(super) fn read(
    name: &str,
    source: impl BufRead,
    analysis: &mut Analysis,
) -> Result<(), InputProblem> {
    analysis.set_origin(None);
    let hasher = analysis.hasher();
    let mut importer = Importer {
        assembler: analysis.assembler(Orphans::Roots),
        redactor: Redactor::new(hasher.clone()),
        hasher,
        frames: HashMap::default(),
        traces: 0,
        spans: 0,
        untimed: 0,
        analysis,
    };
    let mut json = serde_json::Deserializer::from_reader(source);
    loop {
        let problem = |error: serde_json::Error| match error.is_io() {
            true => InputProblem::Io(error.into()),
            false => InputProblem::Json(error),
        };
        Traces(&mut importer).deserialize(&mut json).map_err(problem)?;
        match json.end() {
            Ok(()) => return importer.finish(name),
            Err(error) if error.is_io() => return Err(problem(error)),
            Err(_) => {}
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JaegerSpan {
    #[serde(rename = "traceID", default)]
    trace_id: String,
    #[serde(rename = "spanID")]
    span_id: String,
    #[serde(rename = "parentSpanID")]
    parent_span_id: Option<String>,
    operation_name: Option<String>,
    references: Option<Vec<Reference>>,
    start_time: Option<Micros>,
    duration: Option<Micros>,
    tags: Option<Vec<Tag>>,
    #[serde(rename = "processID")]
    process_id: Option<String>,
    process: Option<Process>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reference {
    ref_type: Option<String>,
    #[serde(rename = "traceID")]
    trace_id: Option<String>,
    #[serde(rename = "spanID")]
    span_id: String,
}

/// Tools that rewrite JSON turn large numbers into floats or strings.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Micros(f64);

impl TryFrom<Value> for Micros {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let number = value.as_f64().or_else(|| value.as_str()?.parse().ok());
        number.map(Self).ok_or("expected a number of microseconds")
    }
}

impl Micros {
    fn nanos(&self) -> Option<Nanos> {
        (self.0 >= 0.0).then(|| Nanos::micros(self.0 as u64) + Nanos((self.0.fract() * 1e3) as u64))
    }
}

#[derive(Deserialize)]
struct Tag {
    key: String,
    #[serde(default)]
    value: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Process {
    service_name: Option<String>,
}

#[derive(Default)]
struct Trace {
    id: String,
    spans: Option<Vec<JaegerSpan>>,
    processes: HashMap<String, Process>,
}

/// Imports each trace in a JSON value as it goes by.
struct Traces<'a, 'b>(&'a mut Importer<'b>);

impl<'de> DeserializeSeed<'de> for Traces<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Traces<'_, '_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a trace or a list of traces")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        while list.next_element_seed(Traces(self.0))?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        let mut trace = Trace::default();
        while let Some(key) = object.next_key::<String>()? {
            match key.as_str() {
                "data" => object.next_value_seed(Traces(self.0))?,
                "traceID" => trace.id = object.next_value()?,
                "spans" => trace.spans = object.next_value()?,
                "processes" => {
                    trace.processes = object.next_value::<Option<_>>()?.unwrap_or_default()
                }
                _ => drop(object.next_value::<IgnoredAny>()?),
            }
        }
        self.0.import(&trace);
        Ok(())
    }
}

struct Importer<'a> {
    analysis: &'a mut Analysis,
    assembler: Assembler,
    hasher: ArgHasher,
    redactor: Redactor,
    frames: HashMap<(FrameId, Label), FrameId>,
    traces: u64,
    spans: u64,
    untimed: u64,
}

impl Importer<'_> {
    fn import(&mut self, trace: &Trace) {
        let Some(spans) = &trace.spans else { return };
        let own_id = spans.first().map(|span| &span.trace_id).filter(|id| !id.is_empty());
        let trace_id = own_id.unwrap_or(&trace.id);
        let note = Arc::new(format!("trace {}", printable(trace_id)));
        self.traces += 1;
        for span in spans {
            let process = span.process_id.as_ref().and_then(|id| trace.processes.get(id));
            let service =
                process.or(span.process.as_ref()).and_then(|it| it.service_name.as_deref());
            let Some(mut converted) = self.convert(span, service) else {
                self.untimed += 1;
                continue;
            };
            converted.note = Some(note.clone());
            let (parent, is_detached) = parent_of(span);
            let id = |span_id: &str| numbered(trace_id, span_id);
            let linked =
                Linked::new(Some(id(&span.span_id)), parent.map(id), converted, State::Settled);
            self.assembler.push(Linked { is_detached, ..linked });
            self.spans += 1;
        }
        if self.assembler.is_due() {
            self.assembler.sweep(self.analysis);
        }
    }

    fn convert(&mut self, span: &JaegerSpan, service: Option<&str>) -> Option<Span> {
        let start = span.start_time.as_ref()?.nanos()?;
        let end = start + span.duration.as_ref()?.nanos()?;
        let mut converted = Span { start, end, ..Span::default() };
        let (mut fields, mut file, mut line) = (Vec::new(), None, None);
        for Tag { key, value } in span.tags.iter().flatten() {
            let text =
                || value.as_str().map_or_else(|| Cow::Owned(value.to_string()), Cow::Borrowed);
            match (key.as_str(), Field::named(key)) {
                _ if value.is_null() => {}
                (_, Some(field)) => fields.push((field, text())),
                ("code.file.path" | "code.filepath", _) => file = value.as_str(),
                ("code.line.number" | "code.lineno", _) => line = text().parse().ok(),
                _ if Field::is_ambient(key) || value.is_boolean() || value == "" => {}
                _ => converted.args.push(self.hasher.text(&text())),
            }
        }
        let fields = fields.iter().map(|(field, text)| (*field, &**text));
        let (label, details) = self.redactor.redact(fields, Backend::Unknown);
        converted.add_details(&details, 0);
        let frames = self.analysis.frames();
        let plain = frames.plain(
            &redact_name(span.operation_name.as_deref().unwrap_or_default()),
            service,
            file,
            line,
        );
        let frame = self.frames.entry((plain, label));
        converted.frame = *frame.or_insert_with_key(|(_, label)| frames.labelled(plain, label));
        Some(converted)
    }

    fn finish(self, name: &str) -> Result<(), InputProblem> {
        if self.traces == 0 {
            return Err(InputProblem::NoTraces);
        }
        self.analysis.set_origin(Some(self.assembler.first_start()));
        let leftovers = self.assembler.finish(self.analysis);
        self.analysis.input().spans += self.spans - leftovers.repeats;
        for (count, fate) in [
            (self.untimed, "left out for lack of a start or a duration"),
            (leftovers.repeats, "left out as duplicates"),
            (leftovers.cyclic, "left out because their parents form a cycle"),
            (leftovers.orphans, "taken as roots because their parent is missing"),
        ] {
            if count > 0 {
                self.analysis.warn(name, format!("{} {fate}.", counted(count, "span")));
            }
        }
        Ok(())
    }
}

/// The parent's id, and whether the span only follows from it.
fn parent_of(span: &JaegerSpan) -> (Option<&str>, bool) {
    let is_in_trace = |reference: &&Reference| {
        span.trace_id.is_empty()
            || reference.trace_id.as_ref().is_none_or(|id| *id == span.trace_id)
    };
    let follows = |reference: &&Reference| reference.ref_type.as_deref() == Some("FOLLOWS_FROM");
    let nearest = span.references.iter().flatten().filter(is_in_trace).min_by_key(follows);
    let parent = nearest.map(|it| it.span_id.as_str()).or(span.parent_span_id.as_deref());
    (
        parent.filter(|id| id.bytes().any(|digit| digit != b'0')),
        nearest.as_ref().is_some_and(follows),
    )
}

fn numbered(trace_id: &str, span_id: &str) -> NonZeroU64 {
    NonZeroU64::new(FixedState::default().hash_one((trace_id, span_id))).unwrap_or(NonZeroU64::MIN)
}
