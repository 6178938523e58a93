//! Predicts a saving by playing a request again with some spans made shorter.
//!
//! A span starts as long after its finished siblings as it did before, and a parent ends as long
//! after its last child. So time saved in one branch counts only until another becomes the longest.

use std::collections::BinaryHeap;

use foldhash::HashMap;
use spanscope_format::Nanos;

use crate::model::{NodeId, Request, are_serial};

/// How much sooner the request ends if each of these spans loses this much of its own time.
pub(crate) fn saving(request: &Request, cuts: &[(NodeId, Nanos)]) -> Nanos {
    let mut gains = HashMap::<NodeId, Nanos>::default();
    cuts.iter().for_each(|(id, cut)| *gains.entry(*id).or_default() += *cut);
    // Children have higher ids, so each span is reached after all of its children.
    let mut changed: BinaryHeap<NodeId> = gains.keys().copied().collect();
    while let Some(id) = changed.pop() {
        let gain = gains[&id] + gain_from_children(request, id, &gains);
        gains.insert(id, gain.min(request[id].duration()));
        if let Some(parent) = request.parent(id).filter(|parent| !gains.contains_key(parent)) {
            gains.insert(parent, Nanos::ZERO);
            changed.push(parent);
        }
    }
    gains.get(&Request::ROOT).copied().unwrap_or_default()
}

/// How much sooner the last of a span's children ends, given what each of them gains.
fn gain_from_children(request: &Request, parent: NodeId, gains: &HashMap<NodeId, Nanos>) -> Nanos {
    let children = request.children(parent);
    let mut by_end: Vec<NodeId> = children.clone().collect();
    by_end.sort_by_key(|&child| request[child].end);
    let mut unfinished = by_end.into_iter().peekable();
    let mut new_ends = Vec::with_capacity(children.len());
    // The latest end among the siblings finished so far, as it was and as it will be.
    let (mut was, mut will_be) = (Nanos::ZERO, Nanos::ZERO);
    for child in children.clone() {
        let precedes =
            |&other: &NodeId| other < child && are_serial(&request[other], &request[child]);
        while let Some(finished) = unfinished.next_if(precedes) {
            was = was.max(request.needed_until(finished));
            will_be = will_be.max(new_ends[finished - children.start]);
        }
        let own_gain = gains.get(&child).copied().unwrap_or_default();
        new_ends.push(request.needed_until(child) - (was - will_be) - own_gain);
    }
    let last_end = children.map(|child| request.needed_until(child)).max().unwrap_or_default();
    last_end - new_ends.into_iter().max().unwrap_or_default()
}
