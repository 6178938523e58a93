//! A spin lock for the path of a span, where a lock is held for nanoseconds and two threads seldom
//! want the same one. The table of open spans and the buffers are arrays of these.

/// It is cheaper than a `Mutex`: unlocking is a plain store, not a second atomic operation.
pub(crate) type BriefLock<T> = spin::mutex::SpinMutex<T, spin::relax::Yield>;

/// Visits the content of each lock, with its index. A lock whose holder was preempted stays held
/// until that thread runs again. So held locks are put off and retried together, which costs one
/// wait and not one for each.
pub(crate) fn visit_all<'a, T: 'a>(
    locks: impl Iterator<Item = &'a BriefLock<T>>,
    mut visit: impl FnMut(usize, &mut T),
) {
    let mut is_held = |(at, lock): &(usize, &BriefLock<T>)| {
        lock.try_lock().map(|mut content| visit(*at, &mut content)).is_none()
    };
    let mut held = Vec::from_iter(locks.enumerate().filter(&mut is_held));
    loop {
        held.retain(&mut is_held);
        if held.is_empty() {
            return;
        }
        // Sleep and do not yield: yielding would queue the writer behind every busy thread.
        std::thread::sleep(std::time::Duration::from_micros(100));
    }
}

/// Frees a lock that was held at a fork, by a thread that the child does not have. Its content may
/// be half written, so that is replaced without being dropped. A free lock is only read, and its
/// page stays shared with the parent.
///
/// # Safety
///
/// The process must have one thread, which must not hold the lock.
#[allow(unsafe_code)]
pub(crate) unsafe fn release_after_fork<T: Default>(lock: &BriefLock<T>) {
    if lock.is_locked() {
        // SAFETY: the holder is gone, so nothing refers to the content.
        unsafe { lock.force_unlock() };
        std::mem::forget(std::mem::take(&mut *lock.lock()));
    }
}

/// Makes a large array directly on the heap. Its fixed length spares the bounds checks.
pub(crate) fn boxed_array<T: Default, const N: usize>() -> Box<[T; N]> {
    let items: Box<[T]> = std::iter::repeat_with(T::default).take(N).collect();
    items.try_into().unwrap_or_else(|_| unreachable!("it has N items"))
}
