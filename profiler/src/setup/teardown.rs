//! Tells when a thread is being torn down, and tracing's thread-locals may be gone.
//!
//! Destructors run in reverse order of first use. So each sentinel is first used along with the
//! thread-local that it stands for, and goes when that does.

use std::cell::Cell;

struct Sentinel;

impl Drop for Sentinel {
    fn drop(&mut self) {
        HAS_BEGUN.set(true);
    }
}

thread_local! {
    static HAS_BEGUN: Cell<bool> = const { Cell::new(false) };
    static NEW_SPANS: Sentinel = const { Sentinel };
    static ENTRIES: Sentinel = const { Sentinel };
    static EVENTS: Sentinel = const { Sentinel };
}

/// False once the Registry's thread-locals may be gone. A new span, or its entry, would then abort
/// the process.
#[inline]
pub(crate) fn can_make_spans() -> bool {
    !HAS_BEGUN.get()
}

#[inline]
pub(crate) fn note_new_span() {
    let _ = NEW_SPANS.try_with(|_| ());
}

#[inline]
pub(crate) fn note_entry() {
    let _ = ENTRIES.try_with(|_| ());
}

/// False once the `fmt` layer's thread-local may be gone. An event would then abort the process
/// (tracing#3239).
pub(crate) fn can_format_events() -> bool {
    EVENTS.try_with(|_| ()).is_ok()
}
