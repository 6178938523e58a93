//! Lets a forked child record to a capture of its own.
//!
//! Most children go on to `exec`, so the fork itself only makes the inherited state safe to touch.
//! The child's recording begins with its first span or call.

#![cfg_attr(not(unix), allow(dead_code))]

use std::sync::Arc;

use super::recordings;
use crate::base::{fork, warn};
use crate::samplers::{symbols, threads};
use crate::spans::recorder::Recorder;
use crate::writer;
use crate::writer::output::Target;

/// Asks the C library to call the profiler around each fork. Call it once.
#[cfg(unix)]
#[allow(unsafe_code)]
pub(crate) fn install_handlers() {
    fork::share_flag_with_children();
    // SAFETY: the handlers take no arguments, live as long as the process and do not unwind.
    unsafe {
        libc::pthread_atfork(Some(fork::close), Some(fork::open_in_parent), Some(enter_child))
    };
}

#[cfg(not(unix))]
pub(crate) fn install_handlers() {}

/// Runs in the child before `fork` returns. It allocates nothing and waits for nothing.
#[allow(unsafe_code)]
extern "C" fn enter_child() {
    fork::open_in_child();
    symbols::note_fork();
    // SAFETY: this is the only thread, and it is inside `fork`.
    unsafe { threads::note_fork() };
    recordings::inherit(|recorder| {
        recorder.control.note_fork();
        // SAFETY: this is the only thread, and it is inside `fork`.
        unsafe {
            recorder.open.release_after_fork();
            recorder.buffers.release_after_fork();
        }
    });
}

/// Begins a forked child's recording, unless another of its threads has just done so.
pub(crate) fn begin_in_child(recorder: &Recorder) {
    // Threads that come second wait here, and so lose no span.
    recordings::with_exclusive(recorder, |recorder, target| {
        if recorder.control.is_inherited() {
            begin_again(recorder, target);
        }
    });
}

/// Empties the inherited recorder, and gives it a capture and a writer of its own.
fn begin_again(recorder: Arc<Recorder>, target: &Target) {
    // What was open or waiting at the fork is in the parent's capture.
    recorder.open.clear();
    recorder.buffers.clear();
    recorder.awaits.clear();
    recorder.stacks.clear();
    recorder.profile.clear();
    recorder.clock.restart();
    let started = target.create_for_child().and_then(|output| {
        recorder.control.restart();
        writer::spawn(recorder.clone(), output)
    });
    if let Err(error) = started {
        recorder.control.stop();
        fork::report_unrecorded_child();
        let (process, path) = (std::process::id(), target.path.display());
        warn(format_args!("cannot record the forked process {process} to {path}: {error}"));
    }
}
