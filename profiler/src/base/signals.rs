//! Keeps the profiler out of the host's signals: its threads take none, and its writes raise none.

use std::io;
use std::sync::{Arc, Barrier};

use super::fork;

/// Starts one of the profiler's own threads. All of them must be started here.
///
/// The system gives a process's signal to any thread that does not block it. A host that blocks
/// SIGTERM in order to `sigwait` for it would be killed through a thread of ours, so ours block
/// every signal from their first instruction on.
pub(crate) fn spawn_thread(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    // A thread that is starting holds a lock of the standard library's, which a forked child would
    // need for any thread of its own.
    let _no_fork = fork::postpone();
    let started = Arc::new(Barrier::new(2));
    let has_started = started.clone();
    let run = move || {
        has_started.wait();
        work();
    };
    system::with_all_blocked(|| std::thread::Builder::new().name(name.into()).spawn(run))?;
    started.wait();
    Ok(())
}

pub(crate) use system::{write_quietly, write_to_standard_error};

#[cfg(unix)]
#[allow(unsafe_code)]
mod system {
    use std::fs::File;
    use std::io::{self, Write};
    use std::mem::{ManuallyDrop, zeroed};
    use std::os::fd::FromRawFd;

    use libc::{c_int, sigset_t};

    /// These report a fault of the thread itself, and blocking them is undefined.
    const FAULTS: [c_int; 6] =
        [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP, libc::SIGSYS];

    /// Runs `action` with all signals blocked but faults. A thread that it starts inherits the
    /// mask.
    pub fn with_all_blocked<T>(action: impl FnOnce() -> T) -> T {
        let mut all = set_of(&[]);
        // SAFETY: the pointer is to a set that lives through the calls.
        unsafe {
            libc::sigfillset(&mut all);
            for fault in FAULTS {
                libc::sigdelset(&mut all, fault);
            }
        }
        with_blocked(&all, action)
    }

    /// A write past `ulimit -f`, or to a pipe that nobody reads, raises a fatal signal besides
    /// failing. This one only fails.
    pub fn write_quietly(mut file: &File, bytes: &[u8]) -> io::Result<()> {
        with_blocked(&set_of(&[libc::SIGXFSZ, libc::SIGPIPE]), || {
            file.write_all(bytes).inspect_err(|error| match error.raw_os_error() {
                Some(libc::EFBIG) => discard(libc::SIGXFSZ),
                Some(libc::EPIPE) => discard(libc::SIGPIPE),
                _ => {}
            })
        })
    }

    /// Writes without the lock of `io::stderr`, which a forked child could inherit in a held state.
    pub fn write_to_standard_error(bytes: &[u8]) -> io::Result<()> {
        // SAFETY: the descriptor is only borrowed, as the file is never dropped.
        let file = ManuallyDrop::new(unsafe { File::from_raw_fd(libc::STDERR_FILENO) });
        write_quietly(&file, bytes)
    }

    fn with_blocked<T>(signals: &sigset_t, action: impl FnOnce() -> T) -> T {
        let mut before = set_of(&[]);
        // SAFETY: both pointers are to sets that live through the call.
        unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, signals, &mut before) };
        let result = action();
        // SAFETY: as above, and the last pointer may be null.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut()) };
        result
    }

    /// Takes a blocked signal that this thread has just raised, so that it is never delivered.
    fn discard(signal: c_int) {
        let mut pending = set_of(&[]);
        // SAFETY: all pointers are to values that live through the calls.
        unsafe {
            if libc::sigpending(&mut pending) == 0 && libc::sigismember(&pending, signal) == 1 {
                libc::sigwait(&set_of(&[signal]), &mut 0);
            }
        }
    }

    fn set_of(signals: &[c_int]) -> sigset_t {
        // SAFETY: a set is plain integers, and `sigemptyset` gives them their meaning.
        unsafe {
            let mut set = zeroed();
            libc::sigemptyset(&mut set);
            for signal in signals {
                libc::sigaddset(&mut set, *signal);
            }
            set
        }
    }
}

#[cfg(not(unix))]
mod system {
    use std::fs::File;
    use std::io::{self, Write};

    pub fn with_all_blocked<T>(action: impl FnOnce() -> T) -> T {
        action()
    }

    pub fn write_quietly(mut file: &File, bytes: &[u8]) -> io::Result<()> {
        file.write_all(bytes)
    }

    pub fn write_to_standard_error(bytes: &[u8]) -> io::Result<()> {
        io::stderr().write_all(bytes)
    }
}
