//! What a build with `--cfg tokio_unstable` adds.
#![cfg(tokio_unstable)]

use std::time::Duration;

use spanscope_format::{ChunkReader, Record};
use tracing::{Instrument, info_span};

#[test]
fn local_and_blocking_queues_are_sampled() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.spanscope");
    let profiler = spanscope::builder().output(&path).init();
    let runtime =
        tokio::runtime::Builder::new_current_thread().max_blocking_threads(1).build().unwrap();
    let nap = || std::thread::sleep(Duration::from_millis(30));
    let work = async {
        let blocking: Vec<_> = (0..8).map(|_| tokio::task::spawn_blocking(nap)).collect();
        let local: Vec<_> = (0..8).map(|_| tokio::spawn(async move { nap() })).collect();
        for task in blocking.into_iter().chain(local) {
            task.await.unwrap();
        }
    };
    runtime.block_on(work.instrument(info_span!("job")));
    profiler.finish();

    let mut reader = ChunkReader::open(std::fs::File::open(path).unwrap()).unwrap();
    let mut with_depth = std::collections::BTreeSet::new();
    while let Some(chunk) = reader.next_chunk().unwrap() {
        with_depth.extend(chunk.filter_map(|record| match record? {
            Record::Gauge(sample) if sample.value > 0 => Some(sample.name),
            _ => None,
        }));
    }
    assert_eq!(
        Vec::from_iter(with_depth),
        ["tokio runtime 1, blocking pool", "tokio runtime 1, local queues"]
    );
}
