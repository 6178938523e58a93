//! `contention` as stack samples show it: requests wait for a lock or a semaphore.

use spanscope_format::Nanos;

use crate::calls::stacks::Obstacle;
use crate::rules::words::{Diagnosis, Wording, Words, sentence_of};
use crate::rules::{Candidate, Context, Detector, Rule};
use crate::text::duration;

#[derive(Default)]
pub(super) struct LockWait;

impl Detector for LockWait {
    fn candidates(&self, context: &Context<'_>) -> Vec<Candidate> {
        let summary = context.summary;
        let candidates = context.sampled_waits(Obstacle::Lock).into_iter().map(|spots| {
            let per_request = spots.time / summary.endpoint(spots.main.path).count();
            let diagnosis = Locked { doing: sentence_of(spots.main), per_request };
            let candidate = Candidate {
                saving: Some(spots.time),
                saving_is_upper_bound: true,
                ..Candidate::of_spots(Rule::Contention, &spots, diagnosis, summary)
            };
            candidate.significant_from(context.thresholds.wait_share, context)
        });
        candidates.collect()
    }
}

struct Locked {
    doing: String,
    per_request: Nanos,
}

impl Diagnosis for Locked {
    fn words(&self, wording: &Wording) -> Words {
        let time = duration(self.per_request.as_millis());
        let evidence =
            format!("{} for {time} a {}, while others hold it.", self.doing, wording.noun);
        let fix = "Hold it for less time, and not across a call or a sleep. Or split it by key, or \
                   give a semaphore more permits.";
        Words::new(evidence, fix)
    }
}
