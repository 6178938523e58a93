//! Who entered a span and for how long, and from that, when it started and ended. A stay is the sum
//! of one runner's entries, where a runner is a task or a thread.
//!
//! ```text
//! request task   ##------##---#            the span ends here, at its runner's last exit,
//! spawned task        #-----------##----#  and not here, where it closes
//! ```

use spanscope_format::{Nanos, Runner};

/// An entry that follows an exit within this time is the drop of a future that has just finished.
const PROMPT: Nanos = Nanos::micros(50);

/// Dropping a future takes less than this.
const LONGEST_DROP: Nanos = Nanos::millis(1);

/// The circumstances of one entry.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Arrival {
    pub runner: Runner,
    pub now: Nanos,
    /// How far the call stack has grown since the enclosing span was entered. This tells a future's
    /// drop from its polls: every poll comes through the same functions, and the drop through
    /// others.
    pub reach: u32,
}

/// The entries of one runner. The fields that each entry or exit touches come first, so that they
/// share a cache line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub(crate) struct Stay {
    pub runner: Runner,
    /// The last entry if it has not been left, and otherwise the last exit.
    pub last: Nanos,
    pub busy: Nanos,
    pub longest: Nanos,
    /// The exit before the last entry.
    earlier_exit: Nanos,
    reach: u32,
    pub entries: u32,
    /// How deeply the span is entered now. Nested entries count as one in `entries` and `busy`.
    pub depth: u16,
    /// The last entry came at once after the one before, as when a finished future is dropped.
    pub is_prompt: bool,
    /// The last entry came from another place than the one before, and was brief.
    is_like_drop: bool,
    /// Another runner has entered the span too.
    has_company: bool,
    /// This runner has created a span or call inside the span.
    had_children: bool,
    pub first_entry: Nanos,
}

impl Stay {
    /// Stands for a span that nobody has entered.
    pub fn vacant(creator: Runner, created: Nanos, now: Nanos) -> Self {
        Self { runner: creator, first_entry: created, last: now, ..Self::default() }
    }

    #[inline(always)]
    fn enter(&mut self, Arrival { runner, now, reach }: Arrival) {
        if self.entries == 0 {
            (self.runner, self.first_entry) = (runner, now);
        }
        if self.depth == 0 {
            self.is_prompt = self.entries > 0 && now - self.last < PROMPT;
            self.is_like_drop = self.entries > 0 && reach != self.reach;
            (self.earlier_exit, self.reach) = (self.last, reach);
            self.entries = self.entries.saturating_add(1);
            self.last = now;
        }
        self.depth = self.depth.saturating_add(1);
    }

    #[inline(always)]
    fn exit(&mut self, now: Nanos) {
        if self.depth == 1 {
            self.count_until(now);
            self.depth = 0;
        } else {
            self.depth = self.depth.saturating_sub(1);
        }
    }

    #[inline(always)]
    fn count_until(&mut self, now: Nanos) {
        if let Some(length) = now.0.checked_sub(self.last.0) {
            self.busy.0 = self.busy.0.wrapping_add(length);
            self.longest.0 = self.longest.0.max(length);
            self.is_like_drop &= length < LONGEST_DROP.0;
            self.last = now;
        }
    }

    /// The time since the last poll, if the last entry was the drop of a future that had lain idle.
    #[inline(always)]
    pub fn unpolled(&self) -> Nanos {
        if self.is_like_drop && !self.is_prompt {
            self.last - self.earlier_exit
        } else {
            Nanos::ZERO
        }
    }

    /// One stay that covers this one and a later one.
    fn joined_with(self, other: Self) -> Self {
        let later = if other.last > self.last { other } else { self };
        Self {
            first_entry: self.first_entry,
            depth: self.depth.max(other.depth),
            entries: self.entries.saturating_add(other.entries),
            busy: (self.busy + other.busy).min(later.last - self.first_entry),
            longest: self.longest.max(other.longest),
            ..later
        }
    }
}

/// The stays of one span. The first runner to enter a span usually does its work. A second one is
/// timed too, because only the span's whole life shows whether that one took the work over or
/// merely borrowed the span.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct Stays {
    first: Stay,
    second: Option<Box<Second>>,
}

/// The second runner of a span. Threads are not told apart here: all but the first count as one.
#[derive(Debug, Default)]
struct Second {
    stay: Stay,
    /// Both runners were in the span at the same time.
    overlapped: bool,
}

/// The kind of an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Entry {
    /// The span's only runner entered it, and was not in it already.
    Plain,
    Other,
}

impl Stays {
    /// The stays of a new span. This is a constant because a derived `Default` would be built on
    /// the stack and then copied, which stalls the processor.
    pub const NONE: Self = Self {
        first: Stay {
            runner: Runner::thread(0),
            last: Nanos::ZERO,
            busy: Nanos::ZERO,
            longest: Nanos::ZERO,
            earlier_exit: Nanos::ZERO,
            reach: 0,
            entries: 0,
            depth: 0,
            is_prompt: false,
            is_like_drop: false,
            has_company: false,
            had_children: false,
            first_entry: Nanos::ZERO,
        },
        second: None,
    };

    #[inline(always)]
    pub fn enter(&mut self, arrival: Arrival) -> Entry {
        let (first, runner) = (&mut self.first, arrival.runner);
        if first.depth == 0 && !first.has_company && (first.runner == runner || first.entries == 0)
        {
            first.enter(arrival);
            return Entry::Plain;
        }
        self.enter_again(arrival);
        Entry::Other
    }

    #[cold]
    fn enter_again(&mut self, arrival: Arrival) {
        let (first, runner) = (&mut self.first, arrival.runner);
        if first.runner == runner {
            self.second.iter_mut().for_each(|second| second.overlapped |= second.stay.depth > 0);
            return first.enter(arrival);
        }
        first.has_company = true;
        let second = self.second.get_or_insert_default();
        if second.stay.entries == 0 || second.stay.runner == as_second(runner) {
            second.overlapped |= first.depth > 0;
            second.stay.enter(Arrival { runner: as_second(runner), ..arrival });
        }
    }

    /// Notes an exit. `runner` is called only if more than one has entered the span.
    #[inline(always)]
    pub fn exit(&mut self, runner: impl FnOnce() -> Runner, now: Nanos) {
        if self.first.has_company {
            self.exit_in_company(runner, now);
        } else {
            self.first.exit(now);
        }
    }

    #[cold]
    fn exit_in_company(&mut self, runner: impl FnOnce() -> Runner, now: Nanos) {
        let runner = runner();
        if self.first.runner == runner {
            self.first.exit(now);
        } else if let Some(second) = &mut self.second
            && second.stay.runner == as_second(runner)
        {
            second.stay.exit(now);
        }
    }

    #[inline]
    pub fn note_child(&mut self, creator: Runner) {
        self.first.had_children |= self.first.entries > 0 && self.first.runner == creator;
    }

    pub fn is_entered(&self) -> bool {
        self.first.depth > 0 || self.second.as_ref().is_some_and(|second| second.stay.depth > 0)
    }

    /// The latest entry or exit.
    pub fn last_change(&self) -> Nanos {
        self.second.iter().map(|second| second.stay.last).fold(self.first.last, Nanos::max)
    }

    /// Whether the span waited for another task or thread to pick it up.
    #[inline]
    pub fn was_queued(&self, creator: Runner) -> bool {
        self.first.entries > 0 && self.first.runner != creator
    }

    /// What [`Self::resolve`] gives, if one runner has entered the span and left it.
    #[inline]
    pub fn plain(&self) -> Option<&Stay> {
        let first = &self.first;
        (!first.has_company && first.entries > 0 && first.depth == 0).then_some(first)
    }

    /// The entries that make up the span's time, if it was entered. One that is still going on
    /// counts until `now`.
    pub fn resolve(&self, creator: Runner, now: Nanos) -> Option<Stay> {
        let settled = |mut stay: Stay| {
            if stay.depth > 0 {
                stay.count_until(now);
            }
            stay
        };
        let first = (self.first.entries > 0).then(|| settled(self.first))?;
        Some(match &self.second {
            Some(second) if second.shares_the_work(&self.first, creator) => {
                first.joined_with(settled(second.stay))
            }
            _ => first,
        })
    }
}

impl Second {
    /// Whether the second runner's time is part of the span's.
    fn shares_the_work(&self, first: &Stay, creator: Runner) -> bool {
        if self.stay.runner.is_task() {
            // The task took the span over if the first runner only entered it once, as a server
            // does to call its service before it spawns the future. Had the future been polled
            // there, its drop would have been a second entry.
            first.entries == 1 && !first.had_children
        } else if first.runner.is_task() {
            // A thread that enters a task's span is a helper, such as SQLite's, and the task waits
            // for it.
            false
        } else {
            // A thread pool was handed the span, or an executor without task ids moves its future.
            first.runner != creator || !self.overlapped && self.stay.entries > 1
        }
    }
}

/// How a second runner is known: a task by its id, and every thread as the same one.
#[inline]
fn as_second(runner: Runner) -> Runner {
    if runner.is_task() { runner } else { Runner::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TASK: Runner = Runner::task(1);
    const OTHER_TASK: Runner = Runner::task(2);
    const THREAD: Runner = Runner::thread(1);
    const WORKER: Runner = Runner::thread(2);
    const OTHER_WORKER: Runner = Runner::thread(3);

    /// Plays `(runner, enter, exit)` in time order, and gives `(start, end, busy)`.
    fn timing(creator: Runner, had_child: bool, visits: &[(Runner, u64, u64)]) -> (u64, u64, u64) {
        let mut steps: Vec<_> = visits
            .iter()
            .flat_map(|&(runner, enter, exit)| [(enter, true, runner), (exit, false, runner)])
            .collect();
        steps.sort();
        let mut stays = Stays::NONE;
        for (at, enters, runner) in steps {
            if enters {
                stays.enter(Arrival { runner, now: Nanos(at), reach: 0 });
            } else {
                stays.exit(|| runner, Nanos(at));
            }
            if had_child {
                stays.note_child(creator);
            }
        }
        let stay = stays.resolve(creator, Nanos(1_000)).unwrap();
        (stay.first_entry.0, stay.last.0, stay.busy.0)
    }

    #[test]
    fn a_future_lasts_from_its_first_poll_to_its_last() {
        assert_eq!(timing(TASK, false, &[(TASK, 10, 12), (TASK, 50, 53)]), (10, 53, 5));
    }

    #[test]
    fn an_entry_within_an_entry_counts_once() {
        assert_eq!(timing(THREAD, false, &[(THREAD, 0, 10), (THREAD, 2, 5)]), (0, 10, 10));
    }

    #[test]
    fn a_spawned_task_does_not_stretch_its_request() {
        let visits = [(TASK, 0, 2), (OTHER_TASK, 3, 4), (TASK, 9, 10), (OTHER_TASK, 80, 90)];
        assert_eq!(timing(TASK, false, &visits), (0, 10, 3));
        let after_sync_work = [(THREAD, 0, 10), (TASK, 20, 21), (TASK, 80, 90)];
        assert_eq!(timing(THREAD, true, &after_sync_work), (0, 10, 10));
    }

    #[test]
    fn a_helper_thread_neither_stretches_nor_doubles() {
        let visits = [(TASK, 0, 2), (WORKER, 1, 12), (TASK, 9, 10)];
        assert_eq!(timing(TASK, false, &visits), (0, 10, 3));
        assert_eq!(timing(THREAD, false, &[(THREAD, 0, 10), (WORKER, 5, 50)]), (0, 10, 10));
        assert_eq!(timing(THREAD, false, &[(THREAD, 0, 10), (WORKER, 20, 50)]), (0, 10, 10));
    }

    #[test]
    fn a_span_that_is_entered_once_and_then_spawned_belongs_to_the_new_task() {
        let visits = [(TASK, 0, 1), (OTHER_TASK, 5, 7), (OTHER_TASK, 40, 41)];
        assert_eq!(timing(TASK, false, &visits), (0, 41, 4));
    }

    #[test]
    fn threads_that_were_handed_a_span_share_it() {
        let visits = [(WORKER, 0, 10), (OTHER_WORKER, 2, 30)];
        assert_eq!(timing(THREAD, false, &visits), (0, 30, 30));
    }

    #[test]
    fn a_future_that_moves_between_plain_threads_is_followed() {
        let visits = [(WORKER, 0, 1), (OTHER_WORKER, 20, 22), (OTHER_WORKER, 23, 24)];
        assert_eq!(timing(WORKER, false, &visits), (0, 24, 4));
    }
}
