//! The recordings of this process. They are finished when it exits, so that the host has no guard
//! to hold, and inherited when it forks.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Once, Weak};

use super::fork;
use crate::base::fork::lock;
use crate::spans::recorder::Recorder;
use crate::writer::output::Target;

static RECORDINGS: Mutex<Vec<(Weak<Recorder>, Target)>> = Mutex::new(Vec::new());
/// The process that the recordings belong to.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// Adds a recording. The first one installs the handlers for exit and fork.
#[allow(unsafe_code)]
pub(crate) fn register(recorder: &Arc<Recorder>, target: Target) {
    static HANDLERS: Once = Once::new();
    HANDLERS.call_once(|| {
        OWNER.store(std::process::id(), Relaxed);
        // SAFETY: the handler takes no arguments, lives as long as the process and does not unwind.
        unsafe { libc::atexit(finish_all) };
        fork::install_handlers();
    });
    let mut recordings = lock(&RECORDINGS);
    recordings.retain(|(recorder, _)| recorder.strong_count() > 0);
    recordings.push((Arc::downgrade(recorder), target));
}

/// Gives `action` what was registered for this recorder. One thread at a time gets in.
pub(crate) fn with_exclusive(recorder: &Recorder, action: impl FnOnce(Arc<Recorder>, &Target)) {
    let recordings = lock(&RECORDINGS);
    let found = recordings.iter().find(|(known, _)| std::ptr::eq(known.as_ptr(), recorder));
    if let Some((recorder, target)) = found
        && let Some(recorder) = recorder.upgrade()
    {
        action(recorder, target);
    }
}

/// Makes a child that has just been forked the owner, and visits its recorders.
pub(crate) fn inherit(visit: impl Fn(&Recorder)) {
    // The lock is free, unless the fork gave up waiting for it. Then the child records nothing.
    if let Ok(recordings) = RECORDINGS.try_lock() {
        OWNER.store(std::process::id(), Relaxed);
        recordings.iter().filter_map(|(recorder, _)| recorder.upgrade()).for_each(|it| visit(&it));
    }
}

extern "C" fn finish_all() {
    // A child of `vfork` or `clone` inherits this handler without having run those of `fork`.
    if OWNER.load(Relaxed) == std::process::id() {
        let recorders = Vec::from_iter(lock(&RECORDINGS).iter().filter_map(|it| it.0.upgrade()));
        recorders.iter().for_each(|recorder| recorder.control.finish());
    }
}
