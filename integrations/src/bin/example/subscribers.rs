//! The usual shapes of a subscriber, each as it was (`before`) and with the profiler.

use anyhow::{Result, bail};
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use tracing::{Instrument, debug, info, info_span};
use tracing_bunyan_formatter::{BunyanFormattingLayer, JsonStorageLayer};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, fmt, registry, reload};

#[derive(Debug)]
struct Printer;

impl SpanExporter for Printer {
    async fn export(&self, spans: Vec<SpanData>) -> OTelSdkResult {
        spans
            .iter()
            .for_each(|span| println!("exported {} with {} events", span.name, span.events.len()));
        Ok(())
    }
}

pub async fn run(shape: &str) -> Result<()> {
    let is_before = std::env::args().any(|argument| argument == "before");
    let (filter, logs) = (EnvFilter::new("info"), fmt::layer().without_time());
    let mut turn_down: Box<dyn Fn()> = Box::new(|| {});
    match shape {
        "global-filter" => {
            let provider = SdkTracerProvider::builder().with_simple_exporter(Printer).build();
            let tracer = provider.tracer("example");
            let bunyan = BunyanFormattingLayer::new("example".into(), std::io::stdout);
            if is_before {
                let telemetry = tracing_opentelemetry::layer().with_tracer(tracer);
                registry().with(filter).with(telemetry).with(JsonStorageLayer).with(bunyan).init();
            } else {
                let telemetry = tracing_opentelemetry::layer().with_tracer(tracer);
                spanscope::init_with(filter, telemetry.and_then(JsonStorageLayer).and_then(bunyan));
            }
        }
        "fmt-builder" if is_before => fmt().without_time().with_env_filter(filter).json().init(),
        "fmt-builder" => spanscope::init_with(filter, logs.json().boxed()),
        "per-layer" if is_before => registry().with(logs.with_filter(filter)).init(),
        "per-layer" => registry().with(logs.with_filter(filter)).with(spanscope::layer()).init(),
        "reloadable" => {
            let (filter, handle) = reload::Layer::new(filter);
            turn_down = Box::new(move || {
                handle.reload("warn,example=debug").expect("the subscriber lives")
            });
            if is_before {
                registry().with(filter).with(fmt::layer().without_time()).init()
            } else {
                spanscope::init_with(filter, logs)
            }
        }
        _ => bail!("no such shape"),
    }
    let pool = sqlx::PgPool::connect(&crate::url("POSTGRES_URL")?).await?;
    for number in 0..4 {
        let request = async {
            sqlx::query("SELECT 1 AS pet").execute(&pool).await?;
            info!(number, "served");
            debug!("in detail");
            anyhow::Ok(())
        };
        request.instrument(info_span!("request", number)).await?;
        if number == 1 {
            turn_down();
        }
    }
    Ok(())
}
