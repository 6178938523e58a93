//! `cacheable-call`: request after request makes an expensive read with the same few arguments.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use spanscope_format::{Nanos, Protocol};

use super::Call;
use crate::aggregate::{PathId, Summary};
use crate::calls::words::has_word;
use crate::model::{Effect, Frame, ProcessId};
use crate::report::{Confidence, Rule};
use crate::rules::candidate::Candidate;
use crate::rules::{COSTLY_CALL, Observed};
use crate::text::{count, counted, duration, percent};

/// With more distinct arguments than this, a call is no longer watched.
const MAX_DISTINCT: usize = 1_000;
const MIN_REQUESTS: u64 = 30;
const MIN_HIT_RATE: f64 = 0.8;
/// More writes than this, per read, would keep a cache empty.
const MAX_WRITES: f64 = 0.05;
/// Such a call asks how things are now.
const LIVE_WORDS: &[&str] =
    &["current", "health", "healthz", "now", "ping", "poll", "ready", "status", "time"];

/// Such a call is about whoever a header names.
const PERSONAL_WORDS: &[&str] =
    &["account", "basket", "cart", "inbox", "me", "mine", "my", "profile", "self", "whoami"];

/// By a hash of the arguments, the size of the last answer.
type Answers = HashMap<u64, (Option<u32>, Option<u32>)>;

#[derive(Default)]
struct Reads {
    /// Each process hashes under its own key, and would have its own cache.
    answers: HashMap<ProcessId, Answers>,
    hits: u64,
    critical: Nanos,
    saving: Nanos,
}

/// `None` for a call with too many distinct arguments.
#[derive(Default)]
pub(super) struct CacheableCall(HashMap<PathId, Option<Reads>>);

impl CacheableCall {
    pub fn observe(&mut self, Call { id, path, span, shape }: Call<'_>, seen: &Observed<'_>) {
        let polls = shape.may_dequeue && span.is_single() || span.facts.rows == Some(0);
        if polls || shape.is_guard || !seen.is_plain_read(id) {
            return;
        }
        let watched = self.0.entry(path).or_insert_with(|| Some(Reads::default()));
        let Some(reads) = watched else { return };
        // An answer of another size has changed, and a cache would have had to load it.
        let (arguments, answer) =
            (FixedState::default().hash_one(span.arguments()), (span.facts.rows, span.facts.bytes));
        let answers = reads.answers.entry(span.process).or_default();
        let is_hit = answers.insert(arguments, answer) == Some(answer);
        let has_too_many = answers.len() > MAX_DISTINCT;
        if is_hit {
            reads.hits += 1;
            reads.critical += seen.timings[id].critical;
            reads.saving += seen.timings[id].at_stake();
        }
        watched.take_if(|_| has_too_many);
    }

    pub fn candidates(&self, summary: &Summary<'_>) -> Vec<Candidate> {
        let mut writes = HashMap::<String, u64>::default();
        for (id, path) in summary.paths.iter().filter(|(id, _)| {
            summary.frame(*id).call().is_some_and(|call| call.effect == Effect::Write)
        }) {
            resources(summary.frame(id))
                .into_iter()
                .take(1)
                .for_each(|name| *writes.entry(name).or_default() += path.count());
        }
        self.0
            .iter()
            .filter_map(|(anchor, reads)| reads.as_ref()?.candidate(*anchor, &writes, summary))
            .collect()
    }
}

/// What a call reads or writes: its tables, its URL up to the first id, or its service.
fn resources(frame: &Frame) -> Vec<String> {
    let before = |text: &str, end| vec![text.split(end).next().unwrap_or_default().to_owned()];
    match frame.call().map(|call| call.protocol) {
        Some(Protocol::Sql) => crate::calls::sql::tables(&frame.name),
        Some(Protocol::Http) => before(frame.name.rsplit(' ').next().unwrap_or_default(), "/{"),
        _ => before(&frame.name, "/"),
    }
}

impl Reads {
    fn candidate(
        &self,
        anchor: PathId,
        writes: &HashMap<String, u64>,
        summary: &Summary<'_>,
    ) -> Option<Candidate> {
        let (path, frame) = (&summary.paths[anchor], summary.frame(anchor));
        let (hit_rate, each) =
            (self.hits as f64 / path.count() as f64, path.durations.total() / path.count());
        if path.requests.count < MIN_REQUESTS || hit_rate < MIN_HIT_RATE || each < COSTLY_CALL {
            return None;
        }
        let protocol = frame.call()?.protocol;
        let live_words = if protocol == Protocol::Sql { &["current", "now"] } else { LIVE_WORDS };

        let written: u64 = resources(frame).iter().filter_map(|name| writes.get(name)).sum();
        let (confidence, reason) = if written as f64 > path.count() as f64 * MAX_WRITES {
            (Confidence::Low, "what it reads is also written often")
        } else if has_word(&frame.name, live_words) {
            (Confidence::Low, "its answer seems to depend on the time")
        } else if protocol == Protocol::Http
            && !frame.name.contains('{')
            && has_word(&frame.name, PERSONAL_WORDS)
        {
            (Confidence::Low, "its answer seems to depend on who asks")
        } else if matches!(protocol, Protocol::Rpc | Protocol::Other) {
            (Confidence::Low, "the span's fields repeat, but may not be all arguments")
        } else {
            (
                Confidence::Medium,
                "the arguments repeat, but a load test may use fewer than real traffic",
            )
        };
        Some(Candidate {
is_significant: self.saving.share_of(summary.endpoint(anchor).critical) >= summary.thresholds.data_share.0,
            claims: vec![(anchor, self.critical)],
            saving: Some(self.saving),
            hit_rate: Some(hit_rate),
            evidence: format!(
                "{} calls of {} each have only {} of arguments. A cache would answer {} of them.",
                count(path.count()),
                duration(each.as_millis()),
                counted(self.answers.values().map(Answers::len).max()? as u64, "set"),
                percent(hit_rate)
            ),
            fix: "If the answer may be a little old, and does not depend on who asks (a header, a session), keep it in the process, by its arguments."
                .to_owned(),
            ..Candidate::of_path(Rule::CacheableCall, anchor, confidence, reason, summary)
        })
    }
}
