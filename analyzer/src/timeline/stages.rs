//! Finds the limit of a pipeline: stages that run side by side, joined by channels.
//!
//! The last stage always finishes last, so the critical path would blame its wait for input. Each
//! other stage is therefore taken to end when its own work would be done, and the path goes through
//! the one that works longest.
//!
//! ```text
//! read     ████████████████████          the limit
//! write        █    █    █    █    █     taken as █████
//! ```

use spanscope_format::Nanos;

use super::trips::{gap_before, trip};
use crate::model::{NodeId, Request, Stage};

/// A stage does the same thing at least this often.
const MIN_TURNS: usize = 3;

pub(crate) fn mark_stages(request: &mut Request) {
    for parent in request.ids() {
        if request.children(parent).len() < 2 {
            continue;
        }
        let is_long_lived = |id: &NodeId| request[*id].duration() * 2 > request[parent].duration();
        let stages =
            request.children(parent).filter(is_long_lived).filter(|id| repeats(request, *id));
        let stages: Vec<(NodeId, Nanos)> = stages.map(|id| (id, work(request, id))).collect();
        let Some(&(limit, _)) = stages.iter().max_by_key(|(_, work)| *work) else { continue };
        // A slice has no last turn to go by, so a stage that idles beside the limit is enough.
        let idles = |&(id, work): &(NodeId, Nanos)| {
            request[id].goes_on
                && request[id].frame != request[limit].frame
                && work * 5 < request[id].duration() * 4
        };
        if !stages.iter().any(idles) && !is_pipeline(request, &stages) {
            continue;
        }
        for (id, work) in stages {
            // Workers of one stage share its load, so the last of them decides.
            let stage = match request[id].frame == request[limit].frame {
                true => Stage::Limit,
                false => Stage::Waiting {
                    end: (request[id].start + work).min(request[limit].end - Nanos(1)),
                },
            };
            request.set_stage(id, stage);
        }
    }
}

fn repeats(request: &Request, id: NodeId) -> bool {
    let children = request.children(id);
    let recurs = |model: NodeId| {
        let alike = children.clone().filter(|other| request[*other].frame == request[model].frame);
        alike.take(MIN_TURNS).count() == MIN_TURNS
    };
    children.len() >= MIN_TURNS && recurs(children.start + children.len() / 2)
}

fn work(request: &Request, stage: NodeId) -> Nanos {
    let children = request.children(stage);
    let trips = children.clone().map(|id| trip(&request[id]).min(gap_before(request, stage, id)));
    let own = request.own_busy(stage).max(trips.sum());
    (request.covered_by(children) + own).min(request[stage].duration())
}

/// In a pipeline, the last stage takes its last turn only after another has delivered. Branches
/// that merely run in parallel do not wait like that.
fn is_pipeline(request: &Request, stages: &[(NodeId, Nanos)]) -> bool {
    let Some(&(last, _)) = stages.iter().max_by_key(|(id, _)| request[*id].end) else {
        return false;
    };
    let last_turn = |stage: NodeId| &request[request.children(stage).end - 1];
    stages.iter().any(|&(other, _)| {
        // A reader's last turn finds nothing, and may overlap the writer's.
        let last_delivery = &request[request.children(other).end - 2];
        request[other].frame != request[last].frame
            && last_turn(other).start < last_turn(last).start
            && last_delivery.end <= last_turn(last).latest_start()
    })
}
