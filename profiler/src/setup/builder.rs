//! The profiler's settings, the start of a recording from them, and the handle that controls it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tracing::Subscriber;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::Layer;
use tracing_subscriber::registry::{LookupSpan, Registry};

use super::layer::ProfilerLayer;
use super::{fork, install, recordings};
use crate::adapters::sqlx;
use crate::base::{identity, warn};
use crate::spans::fields::FieldPolicy;
use crate::spans::recorder::{Hooks, Recorder, Settings};
use crate::spans::selection::Selection;
use crate::writer;
use crate::writer::output::Target;

/// The profiler's settings.
///
/// ```no_run
/// let profiler = spanscope::builder().output("sync.spanscope").name_by("job.kind").init();
/// // … the work …
/// profiler.finish();
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing happens until `init`, `init_with` or `build`"]
pub struct Builder {
    output: Option<PathBuf>,
    service: Option<String>,
    spans: Option<Targets>,
    fields: FieldPolicy,
    sample: f64,
    samples_stacks: bool,
    max_file_bytes: u64,
    max_buffer_bytes: usize,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            output: None,
            service: None,
            spans: None,
            fields: FieldPolicy::default(),
            sample: 1.0,
            samples_stacks: true,
            max_file_bytes: 4 << 30,
            max_buffer_bytes: 16 << 20,
        }
    }
}

impl Builder {
    /// Records to this file, or to a new file in this folder, unless `SPANSCOPE_OUT` names another.
    pub fn output(mut self, path: impl Into<PathBuf>) -> Self {
        self.output = Some(path.into());
        self
    }

    /// Names the service in the capture. The default is `OTEL_SERVICE_NAME`, or else the
    /// executable's name.
    pub fn service(mut self, name: impl Into<String>) -> Self {
        self.service = Some(name.into());
        self
    }

    /// Records only this fraction of requests, each one whole.
    pub fn sample(mut self, fraction: f64) -> Self {
        self.sample = fraction;
        self
    }

    /// Turns the sampling of stacks off or on. It is on unless `SPANSCOPE_STACKS` is `off`.
    pub fn stacks(mut self, is_on: bool) -> Self {
        self.samples_stacks = is_on;
        self
    }

    /// Records the spans that `targets` enables. The default is DEBUG and above, without those of
    /// h2, hyper, tokio and tower. SQL statements are recorded either way.
    pub fn span_filter(mut self, targets: Targets) -> Self {
        self.spans = Some(targets);
        self
    }

    /// Stores this field's value in clear. Findings show it for their example request.
    pub fn keep_field(mut self, name: impl Into<String>) -> Self {
        self.fields.kept.push(name.into());
        self
    }

    /// Adds this field's value, in clear, to its span's name, so that `job` with `kind = "email"`
    /// becomes the endpoint `job email`.
    pub fn name_by(mut self, name: impl Into<String>) -> Self {
        self.fields.naming.push(name.into());
        self
    }

    /// Stops recording when the file reaches this size. The default is 4 GiB.
    pub fn max_file_bytes(mut self, bytes: u64) -> Self {
        self.max_file_bytes = bytes;
        self
    }

    /// Bounds the memory for records that wait for the disk. From half of it on, new requests are
    /// counted and not recorded. The default is 16 MiB.
    pub fn max_buffer_bytes(mut self, bytes: usize) -> Self {
        self.max_buffer_bytes = bytes;
        self
    }

    /// Does what [`init`](super::init) does, with these settings.
    pub fn init(self) -> Handle {
        self.init_with(install::log_filter(), install::log_layer())
    }

    /// Does what [`init_with`](super::init_with) does, with these settings.
    pub fn init_with<F, L>(self, filter: F, layers: L) -> Handle
    where
        F: Layer<Registry> + Send + Sync,
        L: Layer<Registry> + Send + Sync,
    {
        let handle = Handle(self.start());
        if install::set_global(filter, layers, handle.0.clone()).is_err() {
            warn(
                "another tracing subscriber is already installed, so nothing is recorded. Put \
                 `spanscope::init()` or `spanscope::init_with(filter, layers)` in its place.",
            );
            handle.finish();
        }
        handle
    }

    /// Makes what [`layer`](super::layer()) makes, with these settings.
    pub fn build<S>(self) -> (impl Layer<S> + Send + Sync, Handle)
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        let mut recorder = self.start();
        // `fmt().finish()` makes a subscriber that cannot take a layer with a filter of its own,
        // and tracing-subscriber would panic.
        if std::any::type_name::<S>().contains("tracing_subscriber::fmt::Subscriber")
            && let Some(unusable) = recorder.take()
        {
            warn(
                "nothing is recorded, because `fmt().finish()` filters for all layers. \
                 Use `spanscope::init_with(filter, fmt::layer())`.",
            );
            unusable.control.finish();
        }
        (ProfilerLayer::new(recorder.clone()), Handle(recorder))
    }

    /// Starts recording, if an output is named and can be written.
    fn start(self) -> Option<Arc<Recorder>> {
        let from_environment = std::env::var_os("SPANSCOPE_OUT").filter(|path| !path.is_empty());
        let path = from_environment.map(PathBuf::from).or(self.output)?;
        let target = Target::new(path.clone(), self.max_file_bytes);
        let started = target.create().and_then(|output| {
            let recorder = Arc::new(Recorder::new(Settings {
                path: output.path.clone(),
                service: identity::service(self.service),
                selection: Selection { spans: self.spans, driver_events: sqlx::TARGETS },
                fields: self.fields,
                sample: self.sample,
                samples_stacks: self.samples_stacks,
                max_buffer_bytes: self.max_buffer_bytes,
                hooks: Hooks {
                    is_driver_thread: sqlx::is_sqlite_thread,
                    begin_in_child: fork::begin_in_child,
                },
            }));
            writer::spawn(recorder.clone(), output)?;
            recordings::register(&recorder, target);
            Ok(recorder)
        });
        let path = path.display();
        started.inspect_err(|error| warn(format_args!("cannot record to {path}: {error}"))).ok()
    }
}

/// Controls a recording. Dropping it changes nothing.
#[derive(Clone)]
pub struct Handle(Option<Arc<Recorder>>);

impl Handle {
    /// Whether spans are being recorded.
    pub fn is_recording(&self) -> bool {
        self.0.as_ref().is_some_and(|recorder| recorder.control.is_recording())
    }

    /// The file that is recorded to.
    pub fn path(&self) -> Option<&Path> {
        Some(&self.0.as_ref()?.path)
    }

    /// Waits until everything so far is in the file, or for five seconds if the disk is stuck.
    pub fn flush(&self) {
        self.0.iter().for_each(|recorder| recorder.control.flush());
    }

    /// Flushes, closes the file and stops recording, as happens by itself at exit.
    pub fn finish(&self) {
        self.0.iter().for_each(|recorder| recorder.control.finish());
    }
}

impl std::fmt::Debug for Handle {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Handle").field("is_recording", &self.is_recording()).finish()
    }
}
