//! A span's parent is the Registry's, in whatever order spans are entered and left.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;

use spanscope_format::{ChunkReader, Record, SpanDecoder};
use tracing::{Dispatch, Span, dispatcher, info_span};
use tracing_subscriber::layer::Identity;
use tracing_subscriber::prelude::*;

/// One of several subscribers that take turns on a thread.
struct Recording {
    dispatch: Dispatch,
    profiler: spanscope::Handle,
    spans: Vec<Span>,
    entered: Vec<usize>,
    /// For each span, the index of the one that was current when it was made.
    parents: Vec<Option<usize>>,
}

impl Recording {
    fn new(folder: &Path) -> Self {
        let (layer, profiler) = spanscope::builder().output(folder).build();
        let dispatch = tracing_subscriber::registry().with(Identity::new()).with(layer).into();
        Self { dispatch, profiler, spans: Vec::new(), entered: Vec::new(), parents: Vec::new() }
    }

    fn step(&mut self, random: &mut fastrand::Rng, is_orderly: bool) {
        let mut pick = |count| if is_orderly { count - 1 } else { random.usize(..count) };
        let (to_enter, to_exit) = (pick(self.spans.len().max(1)), pick(self.entered.len().max(1)));
        match random.u8(..5) {
            0 | 1 => {
                self.make(Span::current());
                if is_orderly {
                    self.enter(self.spans.len() - 1);
                }
            }
            2 if !self.entered.is_empty() => {
                let span = &self.spans[self.entered.remove(to_exit)];
                self.dispatch.exit(&span.id().unwrap());
            }
            4 if !is_orderly => {
                // Only the other layer wants it.
                let parent = Span::current();
                tracing::trace_span!("unwanted").in_scope(|| self.make(parent));
            }
            3 if !is_orderly && !self.spans.is_empty() => self.enter(to_enter),
            _ => {}
        }
    }

    fn make(&mut self, parent: Span) {
        self.parents.push(self.spans.iter().position(|span| span.id() == parent.id()));
        self.spans.push(info_span!("span"));
    }

    fn enter(&mut self, at: usize) {
        self.entered.push(at);
        self.dispatch.enter(&self.spans[at].id().unwrap());
    }

    fn recorded_parents(&self) -> Vec<Option<usize>> {
        self.profiler.finish();
        let mut reader =
            ChunkReader::open(File::open(self.profiler.path().unwrap()).unwrap()).unwrap();
        let mut parents = HashMap::new();
        while let Some(chunk) = reader.next_chunk().unwrap() {
            for record in chunk {
                if let Record::Spans(block) = record.unwrap() {
                    parents.extend(SpanDecoder::new(block).flatten().map(|it| (it.id, it.parent)));
                }
            }
        }
        // One thread mints ids in rising order.
        let mut ids = Vec::from_iter(parents.keys().copied());
        ids.sort_by_key(|id| id.0);
        ids.iter().map(|id| ids.iter().position(|other| Some(*other) == parents[id])).collect()
    }
}

#[test]
fn parents_agree_with_the_registry() {
    for seed in 0..8 {
        let (mut random, folder) = (fastrand::Rng::with_seed(seed), tempfile::tempdir().unwrap());
        let mut recordings = [Recording::new(folder.path()), Recording::new(folder.path())];
        for _ in 0..20 {
            let (recording, is_orderly) = (&mut recordings[random.usize(..2)], random.bool());
            dispatcher::with_default(&recording.dispatch.clone(), || {
                (0..random.usize(..200)).for_each(|_| recording.step(&mut random, is_orderly));
            });
        }
        for mut recording in recordings {
            assert_eq!(recording.recorded_parents(), recording.parents, "seed {seed}");
            dispatcher::with_default(&recording.dispatch.clone(), || recording.spans.clear());
        }
    }
}
