//! Runs random programs under fmt, Bunyan and OpenTelemetry layers, and prints all that those see.
//!
//! Usage: `example random WAY FILTER SEED`. The way `plain` has no profiler in it.

use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail};
use fastrand::Rng;
use opentelemetry::trace::{SpanId, TraceContextExt, TraceId, TracerProvider};
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{IdGenerator, SdkTracerProvider, SpanData, SpanExporter};
use tokio::task::JoinHandle;
use tracing::field::Empty;
use tracing::{Instrument, Level, Span};
use tracing_bunyan_formatter::{BunyanFormattingLayer, JsonStorageLayer};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, Registry, fmt, registry};

const PROGRAMS: usize = 40;
const MAX_DEPTH: u32 = 4;

pub async fn run() -> Result<()> {
    let argument = |at| std::env::args().nth(at).context("usage: random WAY FILTER SEED");
    let (way, directives, seed) = (argument(2)?, argument(3)?, argument(4)?.parse()?);
    let filter = || EnvFilter::new(&directives);
    match way.as_str() {
        "plain-global" => registry().with(layers()).with(filter()).init(),
        "init-with" => spanscope::init_with(filter(), layers()),
        "plain-per-layer" => registry().with(layers().with_filter(filter())).init(),
        "layer" => registry().with(layers().with_filter(filter())).with(spanscope::layer()).init(),
        "plain-init" => fmt::init(),
        "init" => spanscope::init(),
        _ => bail!("no such way"),
    }
    let shared = Shared {
        random: Rng::with_seed(seed),
        kept: Vec::new(),
        tasks: Vec::new(),
        is_layer: way.contains("layer"),
    };
    let program = Program(Arc::new(Mutex::new(shared)));
    // Tasks on one thread take their turns in the same order in every run.
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    let all = move || (0..PROGRAMS).for_each(|_| runtime.block_on(program.whole()));
    Ok(tokio::task::spawn_blocking(all).await?)
}

fn layers() -> impl tracing_subscriber::Layer<Registry> + Send + Sync {
    let provider = SdkTracerProvider::builder()
        .with_id_generator(Counter::default())
        .with_simple_exporter(Printer)
        .build();
    let telemetry = tracing_opentelemetry::layer()
        .with_tracked_inactivity(false)
        .with_threads(false)
        .with_tracer(provider.tracer("random"));
    telemetry
        .and_then(fmt::layer().without_time().with_span_events(FmtSpan::FULL))
        .and_then(fmt::layer().json().without_time())
        .and_then(JsonStorageLayer)
        .and_then(BunyanFormattingLayer::new("random".into(), std::io::stdout))
}

#[derive(Debug, Default)]
struct Counter(AtomicU64);

impl IdGenerator for Counter {
    fn new_trace_id(&self) -> TraceId {
        u128::from(self.0.fetch_add(1, Relaxed) + 1).into()
    }

    fn new_span_id(&self) -> SpanId {
        (self.0.fetch_add(1, Relaxed) + 1).into()
    }
}

#[derive(Debug)]
struct Printer;

impl SpanExporter for Printer {
    async fn export(&self, spans: Vec<SpanData>) -> OTelSdkResult {
        for span in spans {
            let SpanData { name, span_context, parent_span_id, attributes, links, status, .. } =
                span;
            let events = Vec::from_iter(span.events.iter().map(|it| &it.attributes));
            let rest = (span_context, parent_span_id, attributes, links, status, events);
            println!("exported {name} {rest:?}");
        }
        Ok(())
    }
}

struct Shared {
    random: Rng,
    /// Handles that the program holds on to, which keeps their spans open.
    kept: Vec<Span>,
    tasks: Vec<JoinHandle<()>>,
    is_layer: bool,
}

#[derive(Clone)]
struct Program(Arc<Mutex<Shared>>);

/// Calls a macro of `tracing` with one of the five levels, each from a call site of its own.
macro_rules! at_level {
    ($number:expr, $make:ident!([$($before:tt)*] $($after:tt)*)) => {
        match $number {
            0 => tracing::$make!($($before)* Level::ERROR, $($after)*),
            1 => tracing::$make!($($before)* Level::WARN, $($after)*),
            2 => tracing::$make!($($before)* Level::INFO, $($after)*),
            3 => tracing::$make!($($before)* Level::DEBUG, $($after)*),
            _ => tracing::$make!($($before)* Level::TRACE, $($after)*),
        }
    };
}

impl Program {
    fn shared<T>(&self, action: impl FnOnce(&mut Shared) -> T) -> T {
        action(&mut self.0.lock().unwrap())
    }

    fn pick(&self, count: usize) -> usize {
        self.shared(|it| it.random.usize(..count))
    }

    /// The current span, or one that was kept.
    fn some_span(&self) -> Span {
        let at = self.pick(self.shared(|it| it.kept.len()) * 2 + 1);
        self.shared(|it| it.kept.get(at).cloned()).unwrap_or_else(Span::current)
    }

    async fn whole(&self) {
        self.clone().block(0).await;
        while let Some(task) = self.shared(|it| it.tasks.pop()) {
            task.await.unwrap();
        }
        drop(self.shared(|it| std::mem::take(&mut it.kept)));
    }

    fn block(self, depth: u32) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        Box::pin(async move {
            for _ in 0..2 + self.pick(5) {
                let inner = || self.clone().block(depth + 1);
                let spawn = |task: JoinHandle<()>| self.shared(|it| it.tasks.push(task));
                match if depth < MAX_DEPTH { self.pick(12) } else { 11 } {
                    0..3 => inner().instrument(self.span()).await,
                    3 => inner().instrument(self.some_span()).await,
                    4 => spawn(tokio::spawn(inner().in_current_span())),
                    5 => spawn(tokio::spawn(inner().instrument(self.span()))),
                    6 => tokio::task::yield_now().await,
                    _ => self.step(),
                }
            }
        })
    }

    fn span(&self) -> Span {
        let (level, number) = (self.pick(5), self.pick(1_000));
        // The Registry links a span to a parent that is named, whatever a layer does. The manual
        // says so, and `init_with` has no such limit. ERROR spans pass every filter that is tried.
        let level_with_parent = if self.shared(|it| it.is_layer) { 0 } else { level };
        let span = match self.pick(6) {
            0 => at_level!(level, span!([parent: None,] "root", number, late = Empty)),
            1 | 2 => {
                let parent = self.some_span();
                at_level!(
                    level_with_parent,
                    span!([parent: &parent,] "child", number, late = Empty)
                )
            }
            3 => at_level!(level, span!([target: "other",] "marked", number, late = Empty)),
            _ => at_level!(level, span!([] "nested", number, late = Empty)),
        };
        if self.pick(3) == 0 {
            self.shared(|it| it.kept.push(span.clone()));
        }
        span
    }

    fn step(&self) {
        let (level, number) = (self.pick(5), self.pick(1_000));
        match self.pick(13) {
            0 | 1 => at_level!(level, event!([] number, "happened")),
            2 => {
                let parent = self.some_span();
                at_level!(level, event!([parent: &parent,] number, "happened in"));
            }
            3 => _ = self.some_span().record("late", number),
            4 => self.some_span().set_attribute("attribute", number as i64),
            5 => {
                let context = self.some_span().context();
                let ids = context.span().span_context().clone();
                println!("traceparent {} {}", ids.trace_id(), ids.span_id());
            }
            6 => {
                // tracing-opentelemetry deadlocks on a span that follows from itself.
                let cause = self.some_span();
                self.span().follows_from(cause);
            }
            7 => {
                let remote = self.some_span().context();
                _ = self.span().set_parent(remote);
            }
            8 => self.span().in_scope(|| self.step()),
            9 => {
                let span = Span::current();
                std::thread::scope(|scope| _ = scope.spawn(|| span.in_scope(|| self.step())));
            }
            10 => {
                let (first, second) = (self.span().entered(), self.span().entered());
                drop(first);
                self.step();
                drop(second);
            }
            // An event must follow, or the program loses lines with no profiler (tracing#2519).
            11 if tracing::enabled!(Level::DEBUG) => {
                println!("debug is on");
                tracing::debug!(number, "asked first");
            }
            _ => drop(self.shared(|it| it.kept.pop())),
        }
    }
}
