//! What all other modules stand on: the clock, locks, per-thread state, and the care that a guest
//! in another program must take over forks and signals. Nothing here knows of spans' lives.

pub(crate) mod brief_lock;
pub(crate) mod clock;
pub(crate) mod fork;
pub(crate) mod identity;
pub(crate) mod signals;
pub(crate) mod thread;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Prints a line for the user. `eprintln!` would panic if standard error were closed.
pub(crate) fn warn(message: impl std::fmt::Display) {
    let _ = signals::write_to_standard_error(format!("spanscope: {message}\n").as_bytes());
}

/// Locks a mutex even if it is poisoned, so that one panic does not cause another in the host.
/// For a mutex that a forked child may need, use [`fork::lock`].
#[inline]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
