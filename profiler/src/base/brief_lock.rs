//! For the hot path, where a lock is held for nanoseconds and seldom wanted twice.

/// Unlocking it is a plain store, where a `Mutex` takes a second atomic operation.
pub(crate) type BriefLock<T> = spin::mutex::SpinMutex<T, spin::relax::Yield>;

/// Visits each, with its index. With more threads than cores, a lock that is held stays so until its
/// thread runs again, so the writer waits for all of those at once, and not for each in turn.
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
        // Yielding would put the writer behind all those threads.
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

/// An array whose length the compiler knows, made without passing through the stack.
pub(crate) fn boxed_array<T: Default, const N: usize>() -> Box<[T; N]> {
    let items: Box<[T]> = std::iter::repeat_with(T::default).take(N).collect();
    items.try_into().unwrap_or_else(|_| unreachable!("it has N items"))
}
