//! Rules about what calls ask of a database or a cache.

mod cache_stampede;
mod cacheable_call;
mod hot_key;
mod large_result;
mod offset_paging;
mod shard_scatter;
#[cfg(test)]
mod tests;
mod trend;

use spanscope_format::{ArgHash, Protocol};

use super::Observed;
use super::candidate::Candidate;
use crate::aggregate::{PathId, Summary};
use crate::model::{CallShape, NodeId, Span};
use crate::report::Finding;

/// One call of a request.
#[derive(Clone, Copy)]
struct Call<'a> {
    id: NodeId,
    path: PathId,
    span: &'a Span,
    shape: CallShape,
}

impl Call<'_> {
    /// The hash of the key that a single cache command names.
    fn key(&self) -> Option<ArgHash> {
        let has_one = self.shape.protocol == Protocol::Cache
            && self.shape.has_key
            && self.span.facts.batch <= 1;
        self.span.facts.args.hashes().first().copied().filter(|_| has_one)
    }
}

#[derive(Default)]
pub(super) struct DataRules {
    cache_stampede: cache_stampede::CacheStampede,
    cacheable_call: cacheable_call::CacheableCall,
    hot_key: hot_key::HotKey,
    large_result: large_result::LargeResult,
    offset_paging: offset_paging::OffsetPaging,
    shard_scatter: shard_scatter::ShardScatter,
}

impl DataRules {
    pub fn observe(&mut self, seen: &Observed<'_>) {
        let (mut pages, mut shards, mut uses_cache) = (Vec::new(), Vec::new(), false);
        for call in calls(seen) {
            self.large_result.observe(call, seen);
            if call.shape.protocol == Protocol::Cache {
                self.hot_key.observe(call, seen.request.weight());
                uses_cache |= call.shape.has_key;
            } else {
                self.cacheable_call.observe(call, seen);
            }
            pages.extend(call.shape.has_offset.then_some(call));
            shards.extend(call.span.shard.map(|_| call));
        }
        by_path(&mut pages).for_each(|pages| self.offset_paging.observe(pages, seen));
        by_path(&mut shards).for_each(|shards| self.shard_scatter.observe(shards, seen));
        if uses_cache {
            self.cache_stampede.observe(calls(seen).collect(), seen);
        }
    }

    pub fn candidates(&self, summary: &Summary<'_>) -> Vec<Candidate> {
        let mut candidates = self.cache_stampede.candidates(summary);
        candidates.extend(self.cacheable_call.candidates(summary));
        candidates.extend(self.large_result.candidates(summary));
        candidates.extend(self.offset_paging.candidates(summary));
        candidates.extend(self.shard_scatter.candidates(summary));
        candidates
    }

    /// The findings that have no share.
    pub fn observations(&self, summary: &Summary<'_>) -> Vec<Finding> {
        self.hot_key.findings(summary)
    }
}

/// Those that succeeded.
fn calls<'a>(seen: &Observed<'a>) -> impl Iterator<Item = Call<'a>> {
    let call = |id| {
        Some(Call { id, shape: seen.call(id)?, path: seen.paths[id], span: &seen.request[id] })
    };
    seen.request.ids().filter_map(call).filter(|call| !call.span.facts.failed)
}

fn by_path<'a, 'b>(calls: &'b mut [Call<'a>]) -> impl Iterator<Item = &'b [Call<'a>]> {
    calls.sort_by_key(|call| call.path);
    calls.chunk_by(|a, b| a.path == b.path)
}
