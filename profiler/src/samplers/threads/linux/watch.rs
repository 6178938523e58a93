//! Looks at one thread from outside, without a signal.
//!
//! A look that finds the thread asleep inside a span is a sample of blocked time. The kernel also
//! counts exactly how long the thread has waited for a core, but not in which span. So that time is
//! owed until a look finds the thread waiting, and goes to the span that it is in then. Looks come
//! at random moments, so each span gets its fair part. The running time of a thread that has no
//! timer is shared out in the same way.

use spanscope_format::{Activity, Nanos, SpanId, StackSample};

use super::running::{self, MAX_COPY_BYTES};
use super::seats::{self, Seat};
use super::system::{self, Tid};
use super::task::{Sleep, State, Task};
use super::unwind::StackReader;
use crate::base::clock::Clock;
use crate::samplers::profile::Profile;

/// A thread that has not run for this long is quiet, and is looked at less.
const QUIET_AFTER: Nanos = Nanos::millis(100);
/// After this long, a look is too old to be given time: its span may have been written long since.
const STALE_AFTER: Nanos = Nanos::millis(100);
/// When this much is owed, it goes to the thread's present span, whatever the thread is doing.
const MAX_DEBT: Nanos = Nanos::millis(50);

/// What all looks share.
pub(super) struct Tools<'a> {
    pub profile: &'a Profile,
    pub clock: &'a Clock,
    pub reader: StackReader,
    /// The sum of all threads' waits for a core.
    pub waited: Nanos,
    /// Whether threads may be given timers.
    pub has_signal: bool,
    copy: Vec<u8>,
}

impl<'a> Tools<'a> {
    pub fn new(profile: &'a Profile, clock: &'a Clock) -> Self {
        let (reader, copy) = (StackReader::default(), vec![0; MAX_COPY_BYTES]);
        Self { profile, clock, reader, waited: Nanos::ZERO, has_signal: false, copy }
    }

    /// Adds a sample that has no stack.
    fn add(&mut self, moment: Moment, activity: Activity, weight: Nanos) {
        if activity == Activity::WaitingForCore {
            self.waited += weight;
        }
        if weight > Nanos::ZERO {
            self.profile.add(moment.sample(activity, weight), Vec::new(), None);
        }
    }
}

/// When a thread was looked at, and the span that it was in.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub at: Nanos,
    pub span: Option<SpanId>,
}

impl Moment {
    pub fn sample(self, activity: Activity, weight: Nanos) -> StackSample {
        StackSample { span: self.span, at: self.at, weight, activity, stack: None }
    }
}

/// How much attention a thread needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pace {
    /// It has run lately.
    Lively,
    /// It has been blocked inside one span for a while.
    Parked,
    /// It is quiet and outside all spans, or it is one of the profiler's.
    Idle,
}

/// What the sampler remembers of one thread.
pub(super) struct Watch {
    seat: &'static Seat,
    task: Task,
    is_profilers: bool,
    /// The kernel's counters at the last look.
    ran: Nanos,
    waited: Nanos,
    /// The time that has not been given to a span yet.
    running_debt: Nanos,
    waiting_debt: Nanos,
    /// The last look, if it found the thread waiting for a core, and the time that it stood for.
    last_wait: Option<(Moment, Nanos)>,
    /// When the thread was last known to be active, and in which span.
    active: Moment,
    was_idle: bool,
    /// Its stack when its CPU time was this. It cannot change until the thread runs again.
    known_stack: Option<(Nanos, Vec<usize>)>,
}

impl Watch {
    pub fn new(seat: &'static Seat, task: Task, now: Nanos) -> Self {
        Self {
            seat,
            task,
            is_profilers: false,
            ran: Nanos::ZERO,
            waited: Nanos::ZERO,
            running_debt: Nanos::ZERO,
            waiting_debt: Nanos::ZERO,
            last_wait: None,
            active: Moment { at: now, span: None },
            was_idle: false,
            known_stack: None,
        }
    }

    /// Leaves out what the thread has done so far, which was before the sampling began.
    pub fn skip_past(&mut self) {
        self.ran = system::thread_cpu_time(self.thread()).unwrap_or_default();
        self.waited = self.task.waited().unwrap_or_default();
    }

    pub fn thread(&self) -> Tid {
        self.task.thread
    }

    /// This makes no system call, except to close the files of a thread that has fallen idle.
    pub fn pace(&mut self, now: Nanos) -> Pace {
        let span = self.seat.span();
        if span != self.active.span || self.seat.shuns_signal() && self.seat.has_timer() {
            self.active = Moment { at: now, span };
        }
        let is_quiet = now - self.active.at > QUIET_AFTER && self.last_wait.is_none();
        if self.is_profilers || is_quiet && span.is_none() {
            self.was_idle = true;
            self.task.close_files();
            Pace::Idle
        } else if is_quiet {
            Pace::Parked
        } else {
            Pace::Lively
        }
    }

    /// Finds out, with one cheap call, whether the thread has run or has ended.
    pub fn check(&mut self, now: Nanos) {
        match system::thread_cpu_time(self.thread()) {
            Some(ran) if ran != self.ran => self.active.at = now,
            Some(_) => {}
            None => seats::vacate(self.thread()),
        }
    }

    /// Samples the thread. `weight` is the time that this look stands for.
    pub fn look(&mut self, tools: &mut Tools<'_>, weight: Nanos) -> Option<()> {
        let Some(ran) = system::thread_cpu_time(self.thread()) else {
            seats::vacate(self.thread());
            return None;
        };
        let moment = Moment { span: self.seat.span(), at: tools.clock.now() };
        let state = self.task.state()?;
        self.is_profilers = state.is_profilers;
        if self.is_profilers {
            return None;
        }
        let newly_run = ran - std::mem::replace(&mut self.ran, ran);
        let has_run = newly_run > Nanos::ZERO;
        let is_off_core = || system::thread_cpu_time(self.task.thread) == Some(ran);
        let is_waiting = state.is_runnable && is_off_core();
        let needs_call = !state.is_runnable && (has_run || moment.span.is_some());
        let sleep = needs_call.then(|| self.task.sleep()).flatten();
        if !state.is_runnable && moment.span.is_some() {
            self.sample_blocked(tools, moment.sample(Activity::Blocked, weight), sleep);
        }
        if has_run || state.is_runnable {
            self.active.at = moment.at;
            self.share_waiting(tools, moment, is_waiting.then_some(weight));
            if !self.seat.has_timer() {
                self.running_debt += newly_run;
            }
            if state.is_runnable || self.running_debt > MAX_DEBT {
                tools.add(moment, Activity::Running, std::mem::take(&mut self.running_debt));
            }
        }
        if has_run || self.seat.has_timer() {
            self.adjust_timer(tools, &state, sleep);
        }
        Some(())
    }

    fn sample_blocked(&mut self, tools: &mut Tools<'_>, sample: StackSample, sleep: Option<Sleep>) {
        self.known_stack.take_if(|(ran, _)| *ran != self.ran);
        if let (None, Some(Sleep { registers, .. })) = (&self.known_stack, sleep) {
            let len = system::copy_stack(registers.stack, self.seat.ceiling(), &mut tools.copy);
            // If the thread has run meanwhile, the copy may be of anything.
            if system::thread_cpu_time(self.thread()) == Some(self.ran) {
                let addresses = tools.reader.addresses(registers, &tools.copy[..len]);
                self.known_stack = Some((self.ran, addresses));
            }
        }
        let addresses = sleep.and(self.known_stack.as_ref()).map(|(_, known)| known.clone());
        let call = sleep.and_then(|sleep| sleep.call).map(|call| call.name());
        tools.profile.add(sample, addresses.unwrap_or_default(), call);
    }

    /// `waiting` is the look's weight, if it found the thread waiting for a core.
    fn share_waiting(&mut self, tools: &mut Tools<'_>, moment: Moment, waiting: Option<Nanos>) {
        let Some(waited) = self.task.waited() else {
            // This kernel does not count waits, so the looks themselves are the estimate.
            return tools.add(moment, Activity::WaitingForCore, waiting.unwrap_or_default());
        };
        self.waiting_debt += waited - std::mem::replace(&mut self.waited, waited);
        let earlier = std::mem::replace(&mut self.last_wait, waiting.map(|it| (moment, it)));
        // A wait is counted when it ends, so most of what is new belongs to the look before.
        let earlier = earlier.filter(|(then, weight)| moment.at - then.at < STALE_AFTER + *weight);
        let payee = if std::mem::take(&mut self.was_idle) {
            // It waited to wake up, outside any span, while nobody looked.
            Some(Moment { span: None, ..moment })
        } else {
            let is_due = waiting.is_some() || self.waiting_debt > MAX_DEBT;
            earlier.map(|(then, _)| then).or(is_due.then_some(moment))
        };
        if let Some(payee) = payee {
            tools.add(payee, Activity::WaitingForCore, std::mem::take(&mut self.waiting_debt));
        }
    }

    /// A thread has a timer only while it would take the signal at once. A signal that stayed
    /// pending could come out of the host's `sigwait` or `signalfd`, or end its `ppoll`.
    fn adjust_timer(&self, tools: &Tools<'_>, state: &State, sleep: Option<Sleep>) {
        if sleep.is_some_and(|sleep| sleep.is_open_to_signals) {
            self.seat.shun_signal();
        }
        let is_wanted = tools.has_signal && !state.blocks_signal && !self.seat.shuns_signal();
        let had_timer = self.seat.has_timer();
        if is_wanted != had_timer {
            seats::set_timer(self.thread(), is_wanted);
        }
        if had_timer && state.blocks_signal && state.has_signal_pending {
            running::give_up_signal();
        }
    }

    /// Gives out what is owed, when the thread or the recording has ended.
    pub fn settle(self, tools: &mut Tools<'_>) {
        tools.add(self.active, Activity::Running, self.running_debt);
        // The length of the last wait can no longer be read, so its look is the estimate.
        let (moment, last) = self.last_wait.unwrap_or((self.active, Nanos::ZERO));
        tools.add(moment, Activity::WaitingForCore, self.waiting_debt + last);
    }
}
