//! Reads what `/proc/self/task` says of this process's threads.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};

use spanscope_format::Nanos;
use syscalls::Sysno;

use super::system::{Registers, Tid, signal};

const FOLDER: &str = "/proc/self/task";
/// Files beyond this number are opened anew for each reading, to stay within any limit on them.
const MAX_KEPT_FILES: i32 = 192;

/// The number of threads, which is much cheaper than their list.
pub(super) fn count() -> Option<usize> {
    // As for any folder, the count of links is that of its subfolders plus two.
    Some((std::fs::metadata(FOLDER).ok()?.nlink() as usize).saturating_sub(2))
}

pub(super) fn list() -> Vec<Tid> {
    let entries = std::fs::read_dir(FOLDER).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// From a thread's `stat`.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct State {
    /// It is on a core, or waits for one.
    pub is_runnable: bool,
    pub blocks_signal: bool,
    pub has_signal_pending: bool,
    /// It is one of the profiler's threads, which have its name and block all signals.
    pub is_profilers: bool,
}

/// From the `syscall` file of a thread that sleeps in the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Sleep {
    /// `None` for a page fault, or a call that is too new to have a name here.
    pub call: Option<Sysno>,
    /// The call can take a pending signal or fail over it, even one that the thread blocks.
    pub is_open_to_signals: bool,
    pub registers: Registers,
}

/// The files of one thread. Reading one again costs a fraction of opening it.
pub(super) struct Task {
    pub thread: Tid,
    may_keep_files: bool,
    kept: [Option<File>; 3],
}

impl Task {
    pub fn new(thread: Tid, may_keep_files: bool) -> Self {
        Self { thread, may_keep_files, kept: Default::default() }
    }

    pub fn state(&mut self) -> Option<State> {
        self.read(0, "stat", parse_state)
    }

    /// `None` if the thread is runnable, or the process may not read the file.
    pub fn sleep(&mut self) -> Option<Sleep> {
        self.read(1, "syscall", parse_sleep)
    }

    /// The sum of the thread's waits for a core. A wait counts only once it has ended.
    pub fn waited(&mut self) -> Option<Nanos> {
        self.read(2, "schedstat", |text| text.split(' ').nth(1)?.parse().ok().map(Nanos))
    }

    pub fn close_files(&mut self) {
        self.kept = Default::default();
    }

    fn read<T>(&mut self, place: usize, name: &str, parse: fn(&str) -> Option<T>) -> Option<T> {
        let open = || File::open(format!("{FOLDER}/{}/{name}", self.thread)).ok();
        let file = self.kept[place].take().or_else(open)?;
        let mut bytes = [0; 1_024];
        let len = file.read_at(&mut bytes, 0).ok()?;
        if self.may_keep_files && file.as_raw_fd() < MAX_KEPT_FILES {
            self.kept[place] = Some(file);
        }
        parse(&String::from_utf8_lossy(&bytes[..len]))
    }
}

fn parse_state(text: &str) -> Option<State> {
    // The name is in brackets, and may hold anything. The state is the first field after it, and
    // the pending and the blocked signals are the 29th and the 30th.
    let (name, fields) = text.split_once('(')?.1.rsplit_once(')')?;
    let mut fields = fields.split_ascii_whitespace();
    let is_runnable = fields.next()? == "R";
    let has_signal = |mask: &str| Some(mask.parse::<u64>().ok()? & signal::MASK_BIT != 0);
    let has_signal_pending = has_signal(fields.nth(27)?)?;
    let blocks_signal = has_signal(fields.next()?)?;
    let is_profilers = blocks_signal && name.starts_with("spanscope");
    Some(State { is_runnable, blocks_signal, has_signal_pending, is_profilers })
}

/// The line has the call's number, its six arguments if there is a call, and two registers.
fn parse_sleep(text: &str) -> Option<Sleep> {
    let number = |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok();
    let mut words = text.split_ascii_whitespace();
    let call = words.next()?.parse().ok().and_then(Sysno::new);
    let (instruction, stack) = (number(words.next_back()?)?, number(words.next_back()?)?);
    let mut has_mask = |argument| words.nth(argument).and_then(number) != Some(0);
    let is_open_to_signals = match call {
        Some(Sysno::rt_sigtimedwait | Sysno::rt_sigsuspend) => true,
        // io_uring runs the work that the kernel has put off, timers included, inside its wait.
        Some(Sysno::io_uring_enter) => true,
        Some(Sysno::ppoll) => has_mask(3),
        Some(Sysno::epoll_pwait | Sysno::epoll_pwait2) => has_mask(4),
        Some(Sysno::pselect6) => has_mask(5),
        _ => false,
    };
    let registers = Registers { instruction, stack, frame: None, link: 0 };
    (instruction != 0).then_some(Sleep { call, is_open_to_signals, registers })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_threads_name_may_hold_brackets_and_blanks() {
        let text = format!("7 (a) R (b) S {}0 {} 0 0", "1 ".repeat(27), signal::MASK_BIT);
        let state = parse_state(&text).unwrap();
        assert!(state.blocks_signal && !state.has_signal_pending);
        assert!(!state.is_runnable && !state.is_profilers);
    }

    #[test]
    fn a_sleep_has_a_call_unless_it_is_a_page_fault() {
        let poll = |mask| format!("{} 0x1 0x1 0x1 {mask} 0x8 0x0 0x70 0x40\n", Sysno::ppoll.id());
        let sleep = parse_sleep(&poll("0x0")).unwrap();
        assert_eq!((sleep.call, sleep.is_open_to_signals), (Some(Sysno::ppoll), false));
        assert_eq!((sleep.registers.stack, sleep.registers.instruction), (0x70, 0x40));
        assert!(parse_sleep(&poll("0x7f00")).unwrap().is_open_to_signals);
        assert_eq!(parse_sleep("-1 0x70 0x40\n").unwrap().call, None);
        assert_eq!(parse_sleep("running\n"), None);
    }
}
