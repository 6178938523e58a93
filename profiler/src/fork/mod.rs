//! Lets a forked child record to a capture of its own.
//!
//! Most children go on to `exec`, so the fork itself only makes the inherited state safe to touch.
//! The child's recording begins with its first span or call.

#![cfg_attr(not(unix), allow(dead_code))]

mod gate;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

pub(crate) use self::gate::{lock, postpone};
use crate::output::Target;
use crate::recorder::Recorder;
use crate::{recordings, stacks, warn, writer};

/// It lies in memory that the process shares with all its descendants.
static HAS_UNRECORDED_CHILD: OnceLock<&AtomicBool> = OnceLock::new();

/// Whether some forked process had work to record, and could not.
pub(crate) fn has_unrecorded_child() -> bool {
    HAS_UNRECORDED_CHILD.get().is_some_and(|flag| flag.load(Relaxed))
}

/// To be called once.
#[cfg(unix)]
#[allow(unsafe_code)]
pub(crate) fn install_handlers() {
    let (access, sharing) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANON);
    // SAFETY: a new mapping is aligned and full of zeros, and this one is never unmapped. The
    // handlers take no arguments, live as long as the process and do not unwind.
    unsafe {
        let page = libc::mmap(std::ptr::null_mut(), 1, access, sharing, -1, 0);
        if page != libc::MAP_FAILED {
            HAS_UNRECORDED_CHILD.get_or_init(|| AtomicBool::from_ptr(page.cast()));
        }
        libc::pthread_atfork(Some(gate::close), Some(gate::open_in_parent), Some(enter_child));
    }
}

#[cfg(not(unix))]
pub(crate) fn install_handlers() {}

/// Runs in the child before `fork` returns. It allocates nothing and waits for nothing.
#[allow(unsafe_code)]
extern "C" fn enter_child() {
    gate::open_in_child();
    stacks::note_fork();
    recordings::inherit(|recorder| {
        recorder.control.note_fork();
        // SAFETY: this is the only thread, and it is inside `fork`.
        unsafe {
            recorder.open.release_after_fork();
            recorder.buffers.release_after_fork();
        }
    });
}

impl Recorder {
    /// Whether a new span or call is to be recorded. In a forked child, the first to ask begins the
    /// child's recording, so the caller must hold none of the recorder's locks.
    #[inline]
    pub fn accepts_work(&self) -> bool {
        self.control.is_recording() || self.control.is_inherited() && self.resume()
    }

    #[cold]
    fn resume(&self) -> bool {
        // Threads that come second wait here, and lose no span.
        recordings::with_exclusive(self, |recorder, target| {
            if recorder.control.is_inherited() {
                begin_again(recorder, target);
            }
        });
        self.control.is_recording()
    }
}

fn begin_again(recorder: Arc<Recorder>, target: &Target) {
    // What was open or waiting at the fork is in the parent's capture.
    recorder.open.clear();
    recorder.buffers.clear();
    recorder.stacks.clear();
    recorder.clock.restart();
    let started = target.create_for_child().and_then(|output| {
        recorder.control.restart();
        writer::spawn(recorder.clone(), output)
    });
    if let Err(error) = started {
        recorder.control.stop();
        HAS_UNRECORDED_CHILD.get().into_iter().for_each(|flag| flag.store(true, Relaxed));
        let (process, path) = (std::process::id(), target.path.display());
        warn(format_args!("cannot record the forked process {process} to {path}: {error}"));
    }
}
