//! One round of the sampler: it unwinds what the signal handler has copied, finds new threads, and
//! looks at as many threads as its budget allows.

use spanscope_format::{Activity, Nanos};

use super::seats::{self, MAX_THREADS};
use super::task::{self, Task};
use super::watch::{Moment, Pace, Tools, Watch};
use super::{running, system};
use crate::base::clock::Clock;
use crate::samplers::profile::Profile;

/// The most looks in a round at lively threads, for each core, and at parked threads.
const LIVELY_PER_CORE: usize = 4;
const PARKED: usize = 4;
/// How often new threads, and new signal handlers of the host's, are looked for.
const SEARCH_INTERVAL: Nanos = Nanos::millis(50);
/// How often it is checked whether the threads that are not lively have run.
const CHECK_INTERVAL: Nanos = Nanos::millis(250);

pub(super) struct Rounds<'a> {
    tools: Tools<'a>,
    interval: Nanos,
    may_keep_files: bool,
    lively_budget: usize,
    /// By the index of the thread's seat.
    watches: Vec<Option<Watch>>,
    last_round: Nanos,
    next_search: Nanos,
    next_check: Nanos,
}

impl<'a> Rounds<'a> {
    pub fn new(
        profile: &'a Profile,
        clock: &'a Clock,
        interval: Nanos,
        may_keep_files: bool,
    ) -> Self {
        let now = clock.now();
        let mut rounds = Self {
            tools: Tools::new(profile, clock),
            interval,
            may_keep_files,
            lively_budget: LIVELY_PER_CORE * system::allowed_cores().len().max(1),
            watches: Vec::new(),
            last_round: now,
            next_search: now,
            next_check: now,
        };
        seats::seat_all(&task::list());
        rounds.follow_seats(now);
        rounds.watches.iter_mut().flatten().for_each(Watch::skip_past);
        rounds
    }

    /// Runs a round, and gives the time that all threads have waited for a core so far.
    pub fn run(&mut self, is_last: bool) -> Nanos {
        let now = self.tools.clock.now();
        let elapsed = now - std::mem::replace(&mut self.last_round, now);
        let is_search_due = now >= self.next_search;
        if is_search_due {
            self.next_search = now + SEARCH_INTERVAL;
            running::check_safety();
        }
        self.tools.has_signal = running::keep_signal(self.interval);
        self.follow_seats(now);
        self.look_at_threads(now, elapsed);
        self.unwind_snapshots();
        if is_search_due {
            self.search_for_threads();
        }
        if is_last {
            self.watches.drain(..).flatten().for_each(|watch| watch.settle(&mut self.tools));
        }
        self.tools.waited
    }

    fn unwind_snapshots(&mut self) {
        let Tools { profile, clock, reader, .. } = &mut self.tools;
        running::drain(|snapshot, stack| {
            let at = clock.now() - snapshot.taken.elapsed().into();
            let (moment, weight) =
                (Moment { at, span: snapshot.span }, self.interval * snapshot.intervals);
            let addresses = reader.addresses(snapshot.registers, stack);
            profile.add(moment.sample(Activity::Running, weight), addresses, None);
        });
    }

    /// Seats the threads that have entered no span.
    fn search_for_threads(&self) {
        let known = self.watches.iter().flatten().count();
        if known < MAX_THREADS && task::count() != Some(known) {
            seats::seat_all(&task::list());
        }
    }

    /// Begins and ends watches, as seats have been taken and left.
    fn follow_seats(&mut self, now: Nanos) {
        let seats = seats::all();
        self.watches.resize_with(seats.len(), || None);
        for (seat, watch) in seats.iter().zip(&mut self.watches) {
            let thread = seat.thread();
            if thread != watch.as_ref().map(Watch::thread) {
                let new =
                    thread.map(|it| Watch::new(seat, Task::new(it, self.may_keep_files), now));
                if let Some(ended) = std::mem::replace(watch, new) {
                    ended.settle(&mut self.tools);
                }
            }
        }
    }

    fn look_at_threads(&mut self, now: Nanos, elapsed: Nanos) {
        let is_check_due = now >= self.next_check;
        if is_check_due {
            self.next_check = now + CHECK_INTERVAL;
        }
        let (mut lively, mut parked) = (Vec::new(), Vec::new());
        for watch in self.watches.iter_mut().flatten() {
            if is_check_due {
                watch.check(now);
            }
            match watch.pace(now) {
                Pace::Lively => lively.push(watch),
                Pace::Parked => parked.push(watch),
                Pace::Idle => {}
            }
        }
        for (mut group, budget) in [(lively, self.lively_budget), (parked, PARKED)] {
            // Each thread of a group has the same chance, and stands for those that are left out.
            let (count, chosen) = (group.len(), group.len().min(budget));
            let weight = elapsed * count as u64 / chosen as u64;
            for _ in 0..chosen {
                group.swap_remove(fastrand::usize(..group.len())).look(&mut self.tools, weight);
            }
        }
    }
}
