//! Runs the profiled program to its end, and outlives the signals that stop it.
//!
//! The program gets each signal once, as it would without us. It stays in our process group, so the
//! terminal and job control work as ever, and a signal to the group reaches it by itself. Only one
//! that was sent to us alone is passed on.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};
use std::time::Duration;

use rustix::process::{Pid, Signal, getpgid, getpgrp, kill_process};

use super::signals::{self, Inherited};
use super::witness::Witness;

const PASSED_ON: [Signal; 8] = [
    Signal::HUP,
    Signal::INT,
    Signal::QUIT,
    Signal::TERM,
    Signal::USR1,
    Signal::USR2,
    Signal::ALARM,
    Signal::WINCH,
];
/// `timeout` and systemd signal us first, and everyone a moment later. That counts as one signal.
const SAME_SIGNAL_WITHIN: Duration = Duration::from_millis(50);
/// A signal is held for as long as the recorder may take to write what it has.
const LAST_WRITE: Duration = Duration::from_millis(250);

pub struct Supervisor(Inherited);

impl Supervisor {
    /// From now on, a write of ours past `ulimit -f` fails and does not kill.
    pub fn new() -> Self {
        let inherited = Inherited::take_over();
        signals::block(&[Signal::XFSZ]);
        Self(inherited)
    }

    /// Gives the exit status as a shell would. The process must have no other thread.
    pub fn run(self, command: &mut Command) -> io::Result<u8> {
        let watched = [&PASSED_ON[..], &[Signal::CHILD]].concat();
        signals::block(&watched);
        let mut witness = Witness::start()?;
        self.0.hand_to(command);
        let mut child = command.spawn()?;
        let status = loop {
            if let Some(status) = child.try_wait()? {
                break status;
            }
            let signal = signals::wait(&watched);
            if signal != Signal::CHILD {
                pass_on(signal, &child, &mut witness);
            }
        };
        drop(witness);
        // What came until now was meant for the program. From here on, Ctrl-C stops the analysis.
        watched.iter().for_each(|signal| _ = signals::take(*signal));
        signals::unblock(&watched);
        Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
    }
}

/// Deals with a signal, and with all that come along with it. One that was left pending through
/// the hold would swallow the next of its kind.
fn pass_on(first: Signal, child: &Child, witness: &mut Witness) {
    std::thread::sleep(SAME_SIGNAL_WITHIN);
    let others = PASSED_ON.into_iter().filter(|other| *other != first && signals::take(*other));
    let mut owed = Vec::from_iter(std::iter::once(first).chain(others));
    owed.retain(|signal| !has_reached(child, *signal, witness));
    if !owed.is_empty() {
        std::thread::sleep(LAST_WRITE - SAME_SIGNAL_WITHIN);
    }
    for signal in owed {
        // A program that has become another user refuses it, and must still be waited for.
        let _ = kill_process(Pid::from_child(child), signal);
    }
}

/// Whether a signal that we have just taken has gone to the child as well.
fn has_reached(child: &Child, signal: Signal, witness: &mut Witness) -> bool {
    if !witness.take(signal) {
        return false;
    }
    // The witness cannot count, so repeats that came meanwhile are settled on both sides.
    while signals::take(signal) {
        witness.take(signal);
    }
    getpgid(Some(Pid::from_child(child))).is_ok_and(|group| group == getpgrp())
}
