//! The report's tables, for the endpoints that were asked for.

use std::cmp::Reverse;
use std::hash::Hash;

use foldhash::{HashMap, HashSet};
use spanscope_format::Nanos;

use super::distribution::Distribution;
use super::{Path, PathId, Paths};
use crate::config::Thresholds;
use crate::host::Process;
use crate::model::{self, FrameId, Frames};
use crate::report::{Endpoint, Frame, Group, Location, Rule, Statement, TreeNode};
use crate::{Error, Options};

pub(crate) struct Summary<'a> {
    pub paths: &'a Paths,
    pub thresholds: &'a Thresholds,
    pub frames: &'a Frames,
    pub processes: &'a [Process],
    /// The largest first.
    pub endpoints: Vec<PathId>,
    is_selected: HashSet<PathId>,
    /// The frames whose guard was seen to be held across an await.
    pub misused: HashSet<FrameId>,
    totals: HashMap<Group, Nanos>,
    pub first_start: Nanos,
    last_end: Nanos,
    /// The duration with all endpoints, whichever were asked for.
    pub whole_run: Nanos,
}

impl<'a> Summary<'a> {
    pub fn new(
        paths: &'a Paths,
        frames: &'a Frames,
        processes: &'a [Process],
        options: &'a Options,
    ) -> Result<Self, Error> {
        let name = |id: &PathId| &*frames[paths[*id].frame].name;
        let roots = paths.iter().filter(|(_, path)| path.parent.is_none());
        let mut endpoints: Vec<PathId> = roots.map(|(id, _)| id).collect();
        endpoints.sort_by_key(|id| (paths[*id].group, Reverse(paths[*id].critical), name(id)));
        let period = |endpoints: &[PathId]| {
            let chosen = || endpoints.iter().map(|id| &paths[*id]);
            let first_start = chosen().map(|path| path.first_start).min().unwrap_or_default();
            (first_start, chosen().map(|path| path.last_end).max().unwrap_or_default())
        };
        let (run_start, run_end) = period(&endpoints);
        if let Some(wanted) = options.endpoint.as_deref().filter(|_| !endpoints.is_empty()) {
            let known = endpoints.iter().take(8).map(|id| name(id).to_owned()).collect();
            let is_exact = endpoints.iter().any(|id| name(id) == wanted);
            endpoints
                .retain(|id| if is_exact { name(id) == wanted } else { name(id).contains(wanted) });
            if endpoints.is_empty() {
                return Err(Error::NoSuchEndpoint {
                    wanted: crate::text::printable(wanted),
                    known,
                });
            }
        }
        let mut totals = HashMap::<Group, Nanos>::default();
        for path in endpoints.iter().map(|id| &paths[*id]) {
            *totals.entry(path.group).or_default() += path.critical;
        }
        let (first_start, last_end) = period(&endpoints);
        Ok(Self {
            first_start,
            last_end,
            whole_run: run_end - run_start,
            is_selected: endpoints.iter().copied().collect(),
            misused: paths
                .iter()
                .filter(|it| it.1.held_across_await)
                .map(|it| it.1.frame)
                .collect(),
            thresholds: &options.config.thresholds,
            paths,
            frames,
            processes,
            endpoints,
            totals,
        })
    }

    pub fn includes(&self, id: PathId) -> bool {
        self.is_selected.contains(&self.paths[id].endpoint)
    }

    /// Whether a finding may rest on a path. Not every misuse of a guard is noticed, so once one is,
    /// all spans from that place in the code are in doubt, with what is inside them.
    pub fn is_trusted(&self, id: PathId) -> bool {
        self.misused.is_empty()
            || self.paths.upwards(id).all(|id| !self.misused.contains(&self.paths[id].frame))
    }

    pub fn selected_paths(&self) -> impl Iterator<Item = (PathId, &'a Path)> {
        self.paths.iter().filter(|(id, _)| self.includes(*id))
    }

    pub fn frame(&self, id: PathId) -> &'a model::Frame {
        &self.frames[self.paths[id].frame]
    }

    /// The sampled caller of a path, or the innermost span at or above it, that is in the user's own code.
    pub fn location(&self, id: PathId) -> Option<&'a Location> {
        let own = |id| {
            self.paths[id]
                .stacks
                .iter()
                .rev()
                .find_map(|stack| self.frames.caller(*stack))
                .or(self.frame(id).location.as_ref())
        };
        self.paths.upwards(id).find_map(own)
    }

    /// The root of a path's tree.
    pub fn endpoint(&self, id: PathId) -> &'a Path {
        &self.paths[self.paths[id].endpoint]
    }

    /// "request" or "job".
    pub fn noun(&self, id: PathId) -> &'static str {
        self.paths[id].group.noun()
    }

    /// The calls at or below a path that are behind no other.
    pub fn outermost_calls(&self, top: PathId) -> Vec<PathId> {
        let (mut calls, mut next) = (Vec::new(), vec![top]);
        while let Some(id) = next.pop() {
            if self.frame(id).is_call() {
                calls.push(id)
            } else {
                next.extend(self.paths[id].children.iter().rev())
            }
        }
        calls
    }

    pub fn share(&self, time: Nanos, group: Group) -> f64 {
        time.share_of(self.totals.get(&group).copied().unwrap_or_default())
    }

    /// Of requests and jobs together.
    pub fn total_time(&self) -> Nanos {
        self.totals.values().copied().sum()
    }

    pub fn requests(&self) -> u64 {
        self.endpoints.iter().map(|id| self.paths[*id].count()).sum()
    }

    pub fn duration(&self) -> Nanos {
        self.last_end - self.first_start
    }

    pub fn per_second(&self, count: u64) -> f64 {
        if self.duration() == Nanos::ZERO { 0.0 } else { count as f64 / self.duration().as_secs() }
    }

    pub fn endpoints(&self) -> Vec<Endpoint> {
        let rows = self.endpoints.iter().map(|&id| {
            let (path, frame) = (&self.paths[id], self.frame(id));
            Endpoint {
                name: frame.name.clone(),
                service: frame.service.clone(),
                group: path.group,
                count: path.count(),
                per_second: self.per_second(path.count()),
                errors: path.errors,
                calls_per_request: path.calls.mean(path.count()),
                share: self.share(path.critical, path.group),
                latency: path.durations.latency(),
                tail: super::tail::tail(self, id),
            }
        });
        by_share(rows.collect(), |row| row.share)
    }

    pub fn statements(&self) -> Vec<Statement> {
        let merged = self.merge_by(|frame| frame.is_sql().then_some(&frame.name));
        let rows = merged.into_iter().map(|((text, group), sum)| {
            let count = sum.durations.count();
            let requests: u64 = sum.endpoints.iter().map(|id| self.paths[*id].count()).sum();
            Statement {
                text: text.clone(),
                group,
                count,
                per_second: self.per_second(count),
                calls_per_request: count as f64 / requests as f64,
                mean_rows: sum.mean(sum.rows),
                share: self.share(sum.critical, group),
                latency: sum.durations.latency(),
            }
        });
        by_share(rows.collect(), |row| row.share)
    }

    pub fn frames(&self) -> Vec<Frame> {
        let merged = self.merge_by(|frame| Some((&frame.name, &frame.service)));
        let rows = merged.into_iter().map(|(((name, service), group), sum)| Frame {
            name: name.clone(),
            service: service.clone(),
            group,
            count: sum.durations.count(),
            share: self.share(sum.critical, group),
            self_share: self.share(sum.own, group),
            errors: sum.errors,
            mean_rows: sum.mean(sum.rows),
            mean_bytes: sum.mean(sum.bytes),
            self_ms: sum.own.as_millis(),
            latency: sum.durations.latency(),
        });
        by_share(rows.collect(), |row| row.share)
    }

    /// Sums the paths whose frames have the same key, in the order of their keys.
    fn merge_by<K: Copy + Ord + Hash>(
        &self,
        key_of: impl Fn(&'a model::Frame) -> Option<K>,
    ) -> Vec<((K, Group), Merged)> {
        let mut merged: Vec<((K, Group), Merged)> = Vec::new();
        let mut places = HashMap::default();
        let mut place_of_path = vec![None; self.paths.iter().len()];
        for (id, path) in self.selected_paths() {
            let Some(key) = key_of(self.frame(id)).map(|key| (key, path.group)) else { continue };
            let place = *places.entry(key).or_insert_with(|| {
                merged.push((key, Merged::default()));
                merged.len() - 1
            });
            let sum = &mut merged[place].1;
            // The time of a recursion is already in its outermost frame.
            if self.paths.upwards(id).all(|above| place_of_path[above.index()] != Some(place)) {
                sum.critical += path.critical;
            }
            place_of_path[id.index()] = Some(place);
            sum.own += path.own;
            sum.durations.merge(&path.durations);
            sum.rows = path.rows.map(|rows| rows + sum.rows.unwrap_or(0)).or(sum.rows);
            sum.bytes = path.bytes.map(|bytes| bytes + sum.bytes.unwrap_or(0)).or(sum.bytes);
            sum.errors += path.errors;
            sum.endpoints.insert(path.endpoint);
        }
        merged.sort_by_key(|(key, _)| *key);
        merged
    }

    pub fn tree(&self, marks: &HashMap<PathId, Rule>) -> Vec<TreeNode> {
        let mut nodes = Vec::new();
        let mut stack: Vec<PathId> = self.endpoints.iter().rev().copied().collect();
        while let Some(id) = stack.pop() {
            let (path, frame) = (&self.paths[id], self.frame(id));
            nodes.push(TreeNode {
                depth: path.depth as usize,
                name: frame.name.clone(),
                service: frame.service.clone(),
                kind: frame.kind(),
                group: path.group,
                count: path.count(),
                share: self.share(path.critical, path.group),
                self_share: self.share(path.own, path.group),
                critical_ns: path.critical.0,
                self_ns: path.own.0,
                self_busy_ns: path.own_busy.0,
                finding: marks.get(&id).copied(),
            });
            let first = stack.len();
            stack.extend(&path.children);
            stack[first..]
                .sort_by_key(|id| (self.paths[*id].critical, Reverse(&self.frame(*id).name)));
        }
        nodes
    }
}

#[derive(Default)]
struct Merged {
    durations: Distribution,
    critical: Nanos,
    own: Nanos,
    rows: Option<u64>,
    bytes: Option<u64>,
    errors: u64,
    endpoints: HashSet<PathId>,
}

impl Merged {
    fn mean(&self, total: Option<u64>) -> Option<f64> {
        Some(total? as f64 / self.durations.count() as f64)
    }
}

fn by_share<T>(mut rows: Vec<T>, share: impl Fn(&T) -> f64) -> Vec<T> {
    rows.sort_by(|a, b| share(b).total_cmp(&share(a)));
    rows
}
