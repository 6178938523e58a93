//! A build in which `tracing` has no DEBUG events.

use spanscope_format::{ChunkReader, Notice, Record};

#[test]
#[ignore = "needs --features tracing/max_level_info"]
fn a_build_without_debug_events_is_told_which_feature_to_remove() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.spanscope");
    spanscope::builder().output(&path).init().finish();

    let mut reader = ChunkReader::open(std::fs::File::open(path).unwrap()).unwrap();
    let mut chunk = reader.next_chunk().unwrap().unwrap();
    assert!(chunk.any(|record| record == Some(Record::Notice(Notice::CompiledOut))));
    assert!(Notice::CompiledOut.advice().contains("release_max_level_"));
}
