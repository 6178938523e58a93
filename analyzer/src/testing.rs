//! Records a block of code in a test, and gives its [`Report`].
//!
//! ```
//! use spanscope_analyzer::{report::Rule, testing};
//!
//! # fn list_orders() {}
//! let (_orders, report) = testing::record(list_orders);
//! assert!(!report.has(Rule::NPlusOne) && report.statement_count() <= 3);
//! ```
//!
//! Drivers report from threads of their own, so the first use installs a global subscriber. Tests
//! that have one already add [`layer`] to it. Each block has a span, and its report has only what
//! happens in that span, so tests can run in parallel. Give a spawned task `.in_current_span()`.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use spanscope::Handle;
use spanscope_format::file_header;
use tracing::{Instrument, Span, Subscriber};
use tracing_subscriber::layer::{Layer, SubscriberExt};
use tracing_subscriber::registry::{LookupSpan, Registry};

use crate::analysis::{Analysis, Options};
use crate::report::Report;

/// How long a driver's thread may take to report a block's last statement.
const PATIENCE: Duration = Duration::from_millis(200);

/// The one recording that all tests of a process share, and its file.
static RECORDING: OnceLock<(Handle, Mutex<File>)> = OnceLock::new();

/// Runs `block`, and gives its result and its report.
///
/// # Panics
///
/// If the subscriber lacks [`layer`], or the temporary capture cannot be written.
pub fn record<T>(block: impl FnOnce() -> T) -> (T, Report) {
    let recorded = Block::begin();
    let result = recorded.span.in_scope(block);
    (result, recorded.end())
}

/// The same as [`record`], for a future.
pub async fn record_async<T>(block: impl Future<Output = T>) -> (T, Report) {
    let recorded = Block::begin();
    let result = block.instrument(recorded.span.clone()).await;
    (result, recorded.end())
}

/// The layer for tests that install a global subscriber of their own. That subscriber must have no
/// global filter.
pub fn layer<S>() -> impl Layer<S> + Send + Sync
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    let mut layer = None;
    RECORDING.get_or_init(|| {
        // The folder is removed at once while the file stays open, so nothing is left behind.
        let folder = tempfile::tempdir().expect("a temporary folder can be made");
        let (built, handle) =
            spanscope::builder().output(folder.path()).name_by("spanscope.block").build();
        let file = handle.path().and_then(|path| File::open(path).ok());
        layer = Some(built);
        (handle, Mutex::new(file.expect("a temporary capture can be written")))
    });
    layer
}

/// A block of code that is being recorded.
struct Block {
    span: Span,
    name: String,
    /// The length of the capture when it began. Chunks stand alone, so earlier ones are skipped.
    start: u64,
}

impl Block {
    fn begin() -> Self {
        static INSTALLED: std::sync::Once = std::sync::Once::new();
        static BLOCKS: AtomicU64 = AtomicU64::new(1);
        INSTALLED.call_once(|| {
            if RECORDING.get().is_none() {
                let _ = tracing::subscriber::set_global_default(Registry::default().with(layer()));
            }
        });
        let number = BLOCKS.fetch_add(1, Relaxed);
        let start = with_file(|file| file.seek(SeekFrom::End(0)));
        let span = tracing::error_span!(parent: None, "recorded block", spanscope.block = number);
        Self { span, name: format!("recorded block {number}"), start }
    }

    fn end(self) -> Report {
        let (id, since) = (self.span.id(), Instant::now());
        drop(self.span);
        // SQLite's thread holds the span until it has reported.
        let is_open = |dispatch: &tracing::Dispatch| {
            dispatch
                .downcast_ref::<Registry>()
                .zip(id.as_ref())
                .is_some_and(|(spans, id)| spans.span(id).is_some())
        };
        while tracing::dispatcher::get_default(is_open) && since.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_micros(200));
        }
        RECORDING.wait().0.flush();
        let mut capture = file_header();
        with_file(|file| {
            file.seek(SeekFrom::Start(self.start.max(capture.len() as u64)))
                .and_then(|_| file.read_to_end(&mut capture))
        });

        let mut analysis = Analysis::new(Options { root: Some(self.name), ..Options::default() });
        let mut report = analysis
            .read("the capture", capture.as_slice())
            .and_then(|()| analysis.finish())
            .expect("the capture can be read");
        assert!(
            report.input.requests > 0 && report.input.dropped_spans == 0,
            "the block was not recorded. If the tests install a subscriber, add \
             `spanscope_analyzer::testing::layer()` to it."
        );
        // These figures would describe the file that all tests share, and not this block.
        report.input.spans = report.tree.iter().map(|node| node.count).sum();
        (report.input.complete, report.input.warnings) = (true, Vec::new());
        report
    }
}

fn with_file<T>(action: impl FnOnce(&mut File) -> std::io::Result<T>) -> T {
    let mut file = RECORDING.wait().1.lock().unwrap_or_else(PoisonError::into_inner);
    action(&mut file).expect("the capture can be read")
}
