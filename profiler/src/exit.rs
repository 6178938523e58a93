//! Finishes every recording when the process exits, so that the host has no guard to hold.

use std::sync::{Arc, Mutex, OnceLock, Weak};

use crate::lock;
use crate::recorder::Recorder;

static RECORDERS: Mutex<Vec<Weak<Recorder>>> = Mutex::new(Vec::new());
static PROCESS: OnceLock<u32> = OnceLock::new();

#[allow(unsafe_code)]
pub(crate) fn finish_at_exit(recorder: &Arc<Recorder>) {
    PROCESS.get_or_init(|| {
        // SAFETY: `finish_all` takes no arguments, lives as long as the process and does not unwind.
        unsafe { libc::atexit(finish_all) };
        std::process::id()
    });
    let mut recorders = lock(&RECORDERS);
    recorders.retain(|recorder| recorder.strong_count() > 0);
    recorders.push(Arc::downgrade(recorder));
}

extern "C" fn finish_all() {
    // A forked child inherits this handler, but not the writer thread.
    if PROCESS.get() == Some(&std::process::id()) {
        let recorders = std::mem::take(&mut *lock(&RECORDERS));
        recorders.iter().filter_map(Weak::upgrade).for_each(|recorder| recorder.control.finish());
    }
}
