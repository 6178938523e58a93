//! The report's tables, for the endpoints that were asked for.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::hash::Hash;

use foldhash::{HashMap, HashSet};
use spanscope_format::Nanos;

use super::Process;
use super::distribution::Distribution;
use super::estimates::Estimates;
use super::{Path, PathId, Paths, Presence};
use crate::config::Thresholds;
use crate::model::{self, FrameId, Frames, ProcessId};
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
    /// What `--endpoint` asks for, and whether an endpoint has exactly that name.
    wanted: Option<(&'a str, bool)>,
    totals: HashMap<Group, Nanos>,
    whole_run_totals: HashMap<Group, Nanos>,
    /// When each process served the endpoints that were asked for.
    selected: Presence,
    /// The same for all endpoints, whichever were asked for.
    pub presence: Presence,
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
        endpoints
            .sort_by_key(|id| (paths[*id].group, Reverse(paths[*id].whole_run.critical), name(id)));
        let presence_of = |endpoints: &[PathId]| {
            let mut presence = Presence::default();
            endpoints.iter().for_each(|id| presence.merge(&paths[*id].presence));
            presence
        };
        let presence = presence_of(&endpoints);
        let is_exact = |wanted| endpoints.iter().any(|id| name(id) == wanted);
        let filter = options.endpoint.as_deref().map(|wanted| (wanted, is_exact(wanted)));
        if let Some((wanted, _)) = filter.filter(|_| !endpoints.is_empty()) {
            let known = endpoints.iter().take(8).map(|id| name(id).to_owned()).collect();
            endpoints.retain(|id| passes(filter, name(id)));
            if endpoints.is_empty() {
                return Err(Error::NoSuchEndpoint {
                    wanted: crate::text::printable(wanted),
                    known,
                });
            }
        }
        let [mut totals, mut whole_run_totals]: [HashMap<Group, Nanos>; 2] = Default::default();
        for path in endpoints.iter().map(|id| &paths[*id]) {
            *totals.entry(path.group).or_default() += path.critical;
            *whole_run_totals.entry(path.group).or_default() += path.whole_run.critical;
        }
        Ok(Self {
            selected: presence_of(&endpoints),
            presence,
            whole_run_totals,
            wanted: filter,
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

    /// Whether the report is about an endpoint of this name.
    pub fn is_asked_for(&self, endpoint: &str) -> bool {
        passes(self.wanted, endpoint)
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

    /// The sampled caller of a path, or the innermost span at or above it, that is in the user's
    /// own code.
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

    /// What its capture says of a process, if it has one.
    pub fn process(&self, id: ProcessId) -> Option<&'a Process> {
        self.processes.binary_search_by_key(&id, |it| it.id).ok().map(|at| &self.processes[at])
    }

    /// The share of a time that is estimated for the whole run. Shares in the report are these.
    pub fn whole_run_share(&self, time: Nanos, group: Group) -> f64 {
        time.share_of(self.whole_run_totals.get(&group).copied().unwrap_or_default())
    }

    /// The share of a recorded time in all that was recorded.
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

    pub fn first_start(&self) -> Nanos {
        self.selected.start()
    }

    pub fn duration(&self) -> Nanos {
        self.selected.duration(self.selected.processes())
    }

    /// The rate of something, over the time in which the processes that have it were at work.
    pub fn per_second(&self, count: f64, seen: &Presence) -> f64 {
        self.selected.per_second(count, seen.processes())
    }

    pub fn endpoints(&self) -> Vec<Endpoint> {
        let rows = self.endpoints.iter().map(|&id| {
            let (path, frame) = (&self.paths[id], self.frame(id));
            Endpoint {
                name: frame.name.clone(),
                service: frame.service.clone(),
                group: path.group,
                count: path.count(),
                per_second: self.per_second(path.whole_run.count, &path.presence),
                errors: path.errors,
                calls_per_request: path.calls.mean(path.whole_run.count),
                share: self.whole_run_share(path.whole_run.critical, path.group),
                latency: path.durations.latency(),
                tail: super::bands::tail(self, id),
            }
        });
        by_share(rows.collect(), |row| row.share)
    }

    pub fn statements(&self) -> Vec<Statement> {
        let merged = self.merge_by(|frame| frame.is_sql().then_some(&frame.name));
        let rows = merged.into_iter().map(|((text, group), sum)| {
            let count = sum.durations.count();
            let requests: f64 =
                sum.endpoints.iter().map(|id| self.paths[*id].whole_run.count).sum();
            Statement {
                text: text.clone(),
                group,
                count,
                per_second: self.per_second(sum.whole_run.count, &sum.presence),
                calls_per_request: sum.whole_run.count / requests,
                mean_rows: sum.mean(sum.rows),
                share: self.whole_run_share(sum.whole_run.critical, group),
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
            share: self.whole_run_share(sum.whole_run.critical, group),
            self_share: self.whole_run_share(sum.whole_run.own, group),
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
            let is_outermost =
                self.paths.upwards(id).all(|above| place_of_path[above.index()] != Some(place));
            let critical = if is_outermost { path.whole_run.critical } else { Nanos::ZERO };
            sum.whole_run += Estimates { critical, ..path.whole_run };
            sum.presence.merge(&path.presence);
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
                whole_run_count: path.whole_run.count,
                share: self.whole_run_share(path.whole_run.critical, path.group),
                self_share: self.whole_run_share(path.whole_run.own, path.group),
                critical_ns: path.whole_run.critical.0,
                self_ns: path.whole_run.own.0,
                self_busy_ns: path.whole_run.own_busy.0,
                finding: marks.get(&id).copied(),
            });
            let first = stack.len();
            stack.extend(&path.children);
            stack[first..].sort_by_key(|id| {
                (self.paths[*id].whole_run.critical, Reverse(&self.frame(*id).name))
            });
        }
        nodes
    }
}

#[derive(Default)]
struct Merged {
    durations: Distribution,
    whole_run: Estimates,
    presence: Presence,
    own: Nanos,
    rows: Option<u64>,
    bytes: Option<u64>,
    errors: u64,
    endpoints: BTreeSet<PathId>,
}

impl Merged {
    fn mean(&self, total: Option<u64>) -> Option<f64> {
        Some(total? as f64 / self.durations.count() as f64)
    }
}

fn passes(wanted: Option<(&str, bool)>, name: &str) -> bool {
    wanted.is_none_or(
        |(wanted, is_exact)| if is_exact { name == wanted } else { name.contains(wanted) },
    )
}

fn by_share<T>(mut rows: Vec<T>, share: impl Fn(&T) -> f64) -> Vec<T> {
    rows.sort_by(|a, b| share(b).total_cmp(&share(a)));
    rows
}
