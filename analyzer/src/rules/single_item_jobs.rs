//! `n-plus-one` across jobs: a worker takes one item, handles it, and takes the next, so that no
//! single job holds the loop.
//!
//! A load test also runs short roots back to back, so that alone proves nothing. The job must be
//! seen to take an item from a queue, or to be named as handling one.

use std::collections::BTreeMap;

use spanscope_format::{Nanos, Runner};

use super::candidate::Candidate;
use super::{Observed, TRIP};
use crate::aggregate::{PathId, Summary};
use crate::calls::sql::batched_statements;
use crate::calls::words::has_word;
use crate::model::{Effect, ProcessId, Request, Role};
use crate::report::{Confidence, Rule};
use crate::text::{count, mean};

/// The pace is judged from this many jobs of an endpoint.
const MAX_JOBS: usize = 10_000;
/// A job with more calls than this does real work of its own.
const MAX_CALLS: usize = 12;
const ITEM_WORDS: &[&str] = &["entry", "event", "item", "message", "record", "row"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Job {
    process: ProcessId,
    runner: Runner,
    start: Nanos,
    end: Nanos,
    /// How much later it may have been, by a coarse clock.
    play: Nanos,
}

#[derive(Default)]
struct Jobs {
    /// Those that write, and only a row at a time.
    single: Vec<Job>,
    dequeuing: usize,
    seen: usize,
}

#[derive(Default)]
pub(super) struct SingleItemJobs(BTreeMap<PathId, Jobs>);

impl SingleItemJobs {
    pub fn observe(&mut self, seen: &Observed<'_>) {
        let root = &seen.request[Request::ROOT];
        if matches!(seen.frames[root.frame].role, Role::Server | Role::StandIn) {
            return;
        }
        let jobs = self.0.entry(seen.paths[Request::ROOT]).or_default();
        if jobs.seen == MAX_JOBS {
            return;
        }
        jobs.seen += 1;
        let calls =
            || seen.request.ids().filter_map(|id| Some((&seen.request[id], seen.call(id)?)));
        let is_single = calls().all(|(call, shape)| {
            call.is_single() || !shape.is_bulk && call.facts.rows.is_none() && call.facts.batch <= 1
        });
        if is_single
            && calls().count() <= MAX_CALLS
            && calls().any(|(_, shape)| shape.effect == Effect::Write)
        {
            jobs.single.push(Job {
                process: root.process,
                runner: root.runner,
                start: root.start,
                end: root.end,
                play: root.resolution.play(),
            });
            jobs.dequeuing += usize::from(calls().any(|(_, shape)| shape.may_dequeue));
        }
    }

    pub fn candidates(&self, summary: &Summary<'_>) -> Vec<Candidate> {
        self.0.iter().filter_map(|(endpoint, jobs)| jobs.candidate(*endpoint, summary)).collect()
    }
}

impl Jobs {
    /// The items per second of one worker, if most jobs follow another at once.
    fn pace(&self) -> Option<f64> {
        let mut jobs = self.single.clone();
        jobs.sort_unstable();
        // A task per job says nothing of who the worker is.
        if jobs.chunk_by(|a, b| (a.process, a.runner) == (b.process, b.runner)).count() * 2
            > jobs.len()
        {
            jobs.iter_mut().for_each(|job| job.runner = Runner::default());
            jobs.sort_unstable();
        }
        let periods = jobs.windows(2).filter_map(|pair| {
            let [job, next] = [pair[0], pair[1]];
            let follows = (job.process, job.runner) == (next.process, next.runner)
                && next.start + next.play >= job.end
                && next.start - job.end - job.play <= job.end - job.start;
            follows.then_some(next.start - job.start)
        });
        let (followers, time) =
            periods.fold((0, Nanos::ZERO), |(count, sum), period| (count + 1, sum + period));
        (followers * 2 > self.seen && time > Nanos::ZERO).then(|| followers as f64 / time.as_secs())
    }

    fn candidate(&self, endpoint: PathId, summary: &Summary<'_>) -> Option<Candidate> {
        let pace =
            self.pace().filter(|_| self.single.len() >= 2 * summary.thresholds.loop_calls.0)?;
        let (root, frame) = (&summary.paths[endpoint], summary.frame(endpoint));
        let (confidence, reason) = if self.dequeuing * 2 > self.single.len() {
            (Confidence::High, "each job takes one item from a queue")
        } else if frame.role == Role::Consumer || has_word(&frame.name, ITEM_WORDS) {
            (Confidence::Medium, "each job writes single rows, but no queue is seen")
        } else {
            (Confidence::Low, "the jobs may be the requests of a load test")
        };
        let mut calls = summary.outermost_calls(endpoint);
        calls.retain(|id| summary.paths[*id].requests.count * 2 > root.count());
        let anchor = *calls.iter().max_by_key(|id| summary.paths[**id].critical)?;
        let mut trips = BTreeMap::<PathId, Nanos>::new();
        for path in
            calls.iter().map(|id| &summary.paths[*id]).filter(|path| path.is_timed_by_driver)
        {
            *trips.entry(path.parent?).or_default() += TRIP * path.count();
        }
        let mut candidate = Candidate {
            subjects: calls.iter().map(|id| summary.frame(*id).name.clone()).collect(),
            claims: calls.iter().map(|id| (*id, summary.paths[*id].critical)).collect(),
            own_claims: trips
                .into_iter()
                .map(|(id, most)| (id, most.min(summary.paths[id].unexplained)))
                .collect(),
            requests: root.count(),
            calls: calls.iter().map(|id| summary.paths[*id].count()).sum(),
            saving_is_upper_bound: true,
            items_per_second: Some(pace),
            fix: "Take many items at a time, and make each call once for all of them.".to_owned(),
            rewritten_sql: batched_statements(calls.iter().map(|id| summary.frame(*id))),
            example: root.requests.slowest.clone(),
            ..Candidate::new(Rule::NPlusOne, anchor, confidence, reason)
        };
        candidate.saving = Some(candidate.time() - candidate.time() / root.count());
        candidate.is_significant = candidate.reaches(summary.thresholds.loop_share, summary);
        let (jobs, each) =
            (count(root.count()), mean(candidate.calls as f64 / root.count() as f64));
        candidate.evidence = format!(
            "{jobs} jobs of one item each, back to back, with {each} calls a job. A worker handles {} items a second.",
            mean(pace)
        );
        Some(candidate)
    }
}

#[cfg(test)]
mod tests {
    use crate::report::Rule::NPlusOne;
    use crate::test_trace::*;

    const TAKE: &str = "SELECT * FROM outbox WHERE due < now() ORDER BY id LIMIT 1";
    const DONE: &str = "DELETE FROM outbox WHERE id = $1";

    fn jobs(name: &str, step: u64, read: Node) -> crate::Report {
        report(every(step, 0, 50, |_, at| {
            span(name, at, at + 4)
                .with([read.clone().during(at, at + 2), sql(DONE, at + 2, at + 4)])
        }))
    }

    #[test]
    fn a_worker_that_takes_one_row_per_job_is_found_with_its_pace() {
        let report = jobs("deliver", 5, sql(TAKE, 0, 0));
        let finding = &report.findings[0];
        assert_eq!((finding.rule, finding.share, finding.calls_per_request), (NPlusOne, 1.0, 2.0));
        assert_eq!(
            (finding.items_per_second.map(f64::round), finding.saving_ms),
            (Some(200.0), Some(3.92))
        );
        assert!(finding.evidence.contains("200 items a second"));
        assert_eq!(finding.rewritten_sql, ["DELETE FROM outbox WHERE id IN (?, ?)"]);
    }

    #[test]
    fn an_idle_worker_a_batching_worker_and_a_load_test_are_not() {
        let page = sql("SELECT * FROM outbox ORDER BY id LIMIT 500", 0, 0).rows(500);
        let lookup = sql("SELECT * FROM outbox WHERE id = $1 LIMIT 1", 0, 0);
        for report in [
            jobs("deliver", 500, sql(TAKE, 0, 0)),
            jobs("deliver", 5, page),
            jobs("handler", 5, lookup),
        ] {
            assert_eq!(found(NPlusOne, &report), []);
        }
    }
}
