//! Who entered a span and for how long, and from that, when it started and ended.
//!
//! ```text
//! request task   ██──────██───█            the span ends here, at its driver's last exit,
//! spawned task        █───────────██────█  and not here, where it closes
//! ```

use spanscope_format::{Driver, Nanos};

const PROMPT: Nanos = Nanos::micros(50);

/// The entries of one driver.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Stay {
    pub driver: Driver,
    pub thread: u32,
    /// Entries within entries count once.
    pub depth: u16,
    pub entries: u32,
    /// The last entry came at once after the one before, as when a finished future is dropped.
    pub is_prompt: bool,
    pub first_entry: Nanos,
    pub last_entry: Nanos,
    pub last_exit: Nanos,
    pub busy: Nanos,
    pub longest: Nanos,
}

impl Stay {
    #[inline]
    fn enter(&mut self, driver: Driver, thread: u32, now: Nanos) {
        if self.entries == 0 {
            (self.driver, self.first_entry) = (driver, now);
        }
        if self.depth == 0 {
            self.is_prompt = self.entries > 0 && now - self.last_exit < PROMPT;
            self.entries = self.entries.saturating_add(1);
            (self.thread, self.last_entry) = (thread, now);
        }
        self.depth = self.depth.saturating_add(1);
    }

    #[inline]
    fn exit(&mut self, now: Nanos) {
        if self.depth == 1 {
            self.count_until(now);
        }
        self.depth = self.depth.saturating_sub(1);
    }

    #[inline]
    fn count_until(&mut self, now: Nanos) {
        let length = now - self.last_entry;
        self.busy += length;
        self.longest = self.longest.max(length);
        self.last_exit = now.max(self.last_entry);
    }

    fn joined_with(self, other: Self) -> Self {
        let last = if other.last_exit > self.last_exit { other } else { self };
        Self {
            first_entry: self.first_entry,
            depth: self.depth.max(other.depth),
            entries: self.entries.saturating_add(other.entries),
            busy: (self.busy + other.busy).min(last.last_exit - self.first_entry),
            longest: self.longest.max(other.longest),
            ..last
        }
    }
}

/// The first to enter a span usually drives it. The second is watched too, because only the span's
/// whole life shows whether it took over or merely borrowed the span.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(crate) struct Stays {
    has_second: bool,
    overlapped: bool,
    first_had_children: bool,
    first: Stay,
    /// The next task, or all other threads together.
    second: Stay,
}

impl Stays {
    #[inline]
    pub fn enter(&mut self, driver: Driver, thread: u32, now: Nanos) {
        if self.first.entries == 0 || self.first.driver == driver {
            self.overlapped |= self.has_second && self.second.depth > 0;
            self.first.enter(driver, thread, now);
        } else if !self.has_second || self.second.driver == as_second(driver) {
            self.has_second = true;
            self.overlapped |= self.first.depth > 0;
            self.second.enter(as_second(driver), thread, now);
        }
    }

    #[inline]
    pub fn exit(&mut self, driver: Driver, now: Nanos) {
        if self.first.driver == driver {
            self.first.exit(now);
        } else if self.second.driver == as_second(driver) {
            self.second.exit(now);
        }
    }

    #[inline]
    pub fn note_child(&mut self, creator: Driver) {
        self.first_had_children |= self.first.entries > 0 && self.first.driver == creator;
    }

    /// Whether the span waited for another task or thread to pick it up.
    #[inline]
    pub fn was_queued(&self, creator: Driver) -> bool {
        self.first.entries > 0 && self.first.driver != creator
    }

    /// What [`Self::resolve`] gives, if one driver has entered the span and left it.
    #[inline]
    pub fn plain(&self) -> Option<&Stay> {
        (!self.has_second && self.first.entries > 0 && self.first.depth == 0).then_some(&self.first)
    }

    /// The entries that make up the span's time, if it was entered. One that is still going on
    /// counts until `now`.
    #[inline]
    pub fn resolve(&self, creator: Driver, now: impl Fn() -> Nanos) -> Option<Stay> {
        let settled = |mut stay: Stay| {
            if stay.depth > 0 {
                stay.count_until(now());
            }
            stay
        };
        let first = (self.first.entries > 0).then(|| settled(self.first))?;
        let is_shared = self.has_second && self.second_shares_the_work(creator);
        Some(if is_shared { first.joined_with(settled(self.second)) } else { first })
    }

    fn second_shares_the_work(&self, creator: Driver) -> bool {
        let (first, second) = (&self.first, &self.second);
        if second.driver.is_task() {
            // A server enters the span once to call its service, and spawns the future. A future
            // that was polled here would have been entered again when it was dropped.
            first.entries == 1 && !self.first_had_children
        } else if first.driver.is_task() {
            // A helper thread, such as SQLite's.
            false
        } else {
            // A thread pool was handed the span, or an executor without task ids moves its future.
            first.driver != creator || !self.overlapped && second.entries > 1
        }
    }
}

#[inline]
fn as_second(driver: Driver) -> Driver {
    if driver.is_task() { driver } else { Driver::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TASK: Driver = Driver::task(1);
    const OTHER_TASK: Driver = Driver::task(2);
    const THREAD: Driver = Driver::thread(1);
    const WORKER: Driver = Driver::thread(2);
    const OTHER_WORKER: Driver = Driver::thread(3);

    /// Plays `(driver, enter, exit)` in time order, and gives `(start, end, busy)`.
    fn timing(creator: Driver, had_child: bool, visits: &[(Driver, u64, u64)]) -> (u64, u64, u64) {
        let mut steps: Vec<_> = visits
            .iter()
            .flat_map(|&(driver, enter, exit)| [(enter, true, driver), (exit, false, driver)])
            .collect();
        steps.sort();
        let mut stays = Stays::default();
        for (at, enters, driver) in steps {
            if enters {
                stays.enter(driver, 1, Nanos(at))
            } else {
                stays.exit(driver, Nanos(at))
            }
            if had_child {
                stays.note_child(creator);
            }
        }
        let stay = stays.resolve(creator, || Nanos(1_000)).unwrap();
        (stay.first_entry.0, stay.last_exit.0, stay.busy.0)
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
