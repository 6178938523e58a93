//! Which findings are fixed, new and remaining.

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::{Baseline, Cause, Standing, identity};
use crate::report::Rule;

/// A loop that is in fewer requests than this may have been missed by the other run.
const MIN_FREQUENCY: f64 = 0.1;

/// The findings of two runs.
#[derive(Clone, Debug, Default, Serialize)]
#[allow(missing_docs)]
pub struct Findings {
    pub new: Vec<Cause>,
    pub fixed: Vec<Cause>,
    pub remaining: Vec<Cause>,
}

/// These are told by counting calls, so they do not come and go with timing. One loop can pass from
/// one of them to another.
pub(super) fn is_loop(rule: Rule) -> bool {
    use Rule::*;
    matches!(rule, NPlusOne | CappedConcurrency | FanOut | RepeatedCall | ShardScatter)
}

type Key = (Rule, String, String);

fn keys(cause: &Cause) -> impl Iterator<Item = Key> {
    let rule = if is_loop(cause.rule) { Rule::NPlusOne } else { cause.rule };
    // A backlog's endpoint is its process, whose file has another name in each run, and endpoints
    // share a hot key.
    let endpoint = if matches!(rule, Rule::Backlog | Rule::HotKey) {
        String::new()
    } else {
        identity(&cause.endpoint)
    };
    cause.subjects.iter().map(move |subject| (rule, endpoint.clone(), identity(subject)))
}

/// The causes of one run, by their subjects.
pub(super) struct Known<'a>(HashMap<Key, Vec<&'a Cause>>);

impl<'a> Known<'a> {
    pub fn new(run: &'a Baseline) -> Self {
        let mut known = HashMap::<_, Vec<_>>::default();
        for cause in &run.causes {
            keys(cause).for_each(|key| known.entry(key).or_default().push(cause));
        }
        Self(known)
    }

    pub fn alike<'b>(&'b self, cause: &'b Cause) -> impl Iterator<Item = &'a Cause> + use<'a, 'b> {
        keys(cause).flat_map(|key| self.under(&key, cause))
    }

    fn under<'b>(
        &'b self,
        key: &Key,
        cause: &'b Cause,
    ) -> impl Iterator<Item = &'a Cause> + use<'a, 'b> {
        let is_of_service = |it: &&Cause| {
            it.service.as_ref().zip(cause.service.as_ref()).is_none_or(|(a, b)| a == b)
        };
        self.0.get(key).into_iter().flatten().copied().filter(is_of_service)
    }

    /// A loop that has gained a call is another loop.
    pub fn has(&self, cause: &Cause) -> bool {
        let mut known = keys(cause).map(|key| self.under(&key, cause).next().is_some());
        if is_loop(cause.rule) { known.all(|it| it) } else { known.any(|it| it) }
    }
}

impl Findings {
    pub(super) fn new(before: &Baseline, after: &Baseline) -> Self {
        let (earlier, later) = (Known::new(before), Known::new(after));
        let mut findings = Self::default();
        for cause in &after.causes {
            let is_usual_loop = is_loop(cause.rule)
                && cause.standing == Standing::Small
                && cause.frequency >= MIN_FREQUENCY;
            match (earlier.has(cause), cause.standing == Standing::Shown) {
                (false, is_shown) if is_shown || is_usual_loop => findings.new.push(cause.clone()),
                (true, true) => findings.remaining.push(cause.clone()),
                _ => {}
            }
        }
        // One that has only slipped under its threshold is not fixed.
        let stays = |cause: &Cause| {
            later
                .alike(cause)
                .any(|it| it.standing == Standing::Shown || it.share * 2.0 > cause.share)
        };
        let endpoints: HashSet<String> =
            after.endpoints.iter().map(|it| identity(&it.name)).collect();
        let was_run = |cause: &Cause| {
            cause.rule == Rule::Backlog || endpoints.contains(&identity(&cause.endpoint))
        };
        findings.fixed = before
            .causes
            .iter()
            .filter(|it| it.standing == Standing::Shown && !stays(it) && was_run(it))
            .cloned()
            .collect();
        for list in [&mut findings.new, &mut findings.fixed, &mut findings.remaining] {
            list.sort_by(|a, b| b.share.total_cmp(&a.share));
        }
        findings
    }
}
