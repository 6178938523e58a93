//! Safe wrappers around what the thread sampler needs of the kernel and the C library.

#![allow(unsafe_code)]

pub(super) mod loader;
pub(super) mod signal;

use std::ffi::CStr;
use std::mem::zeroed;

use spanscope_format::Nanos;

/// The kernel's id of a thread.
pub(super) type Tid = libc::pid_t;

/// What an unwinder needs to know of a thread's registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Registers {
    pub instruction: u64,
    pub stack: u64,
    /// The frame pointer. The kernel does not reveal that of a blocked thread.
    pub frame: Option<u64>,
    /// The link register of aarch64, and otherwise 0.
    pub link: u64,
}

pub(super) fn this_thread() -> Tid {
    // SAFETY: the call has no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as Tid }
}

/// The address of this thread's control block. glibc and musl put that just above the stack of
/// every thread but the first.
pub(super) fn stack_ceiling() -> u64 {
    // SAFETY: the call has no arguments, cannot fail, and may be made in a signal handler.
    unsafe { libc::pthread_self() as u64 }
}

/// The id of a thread's CPU clock, as the kernel's `make_thread_cpuclock` forms it.
/// `pthread_getcpuclockid` would need a handle, which is not safe to use once the thread has ended.
fn cpu_clock(thread: Tid) -> libc::clockid_t {
    const PER_THREAD_SCHEDULER_CLOCK: libc::clockid_t = 6;
    (!thread << 3) | PER_THREAD_SCHEDULER_CLOCK
}

/// The CPU time of a thread of this process, up to this instant. `None` if it has ended.
pub(super) fn thread_cpu_time(thread: Tid) -> Option<Nanos> {
    read_clock(cpu_clock(thread))
}

pub(super) fn process_cpu_time() -> Option<Nanos> {
    read_clock(libc::CLOCK_PROCESS_CPUTIME_ID)
}

/// The time between two ticks of the kernel, which is the resolution of its coarse clocks.
pub(super) fn tick() -> Nanos {
    let mut time = libc::timespec::default();
    // SAFETY: the pointer is to a value that lives through the call.
    unsafe { libc::clock_getres(libc::CLOCK_MONOTONIC_COARSE, &mut time) };
    Nanos(time.tv_nsec as u64)
}

fn read_clock(clock: libc::clockid_t) -> Option<Nanos> {
    let mut time = libc::timespec::default();
    // SAFETY: the pointer is to a value that lives through the call.
    let is_read = unsafe { libc::clock_gettime(clock, &mut time) } == 0;
    is_read.then(|| Nanos(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64))
}

/// Copies a stack from the address `from` upwards, and gives the number of bytes. The kernel does
/// the reading, so memory that is unmapped or protected ends the copy and cannot cause a fault.
pub(super) fn copy_stack(from: u64, ceiling: u64, copy: &mut [u8]) -> usize {
    let len = if from < ceiling { copy.len().min((ceiling - from) as usize) } else { copy.len() };
    let local = libc::iovec { iov_base: copy.as_mut_ptr().cast(), iov_len: len };
    let remote = libc::iovec { iov_base: from as *mut _, iov_len: len };
    // SAFETY: the kernel writes at most `len` bytes to `copy`, and checks the other address itself.
    let copied = unsafe { libc::process_vm_readv(this_thread(), &local, 1, &remote, 1, 0) };
    copied.max(0) as usize
}

/// Gives this thread an empty table of file descriptors of its own, and says whether that worked.
/// What it opens from then on takes none of the host's numbers, and reaches none of its children.
pub(super) fn leave_descriptor_table() -> bool {
    // SAFETY: only this thread's copies are closed. It is the sampler's, which has just started,
    // owns no descriptor and passes none to other threads.
    unsafe { libc::syscall(libc::SYS_close_range, 0, u32::MAX, libc::CLOSE_RANGE_UNSHARE) == 0 }
}

/// The numbers of the cores on which the process's first thread may run.
pub(super) fn allowed_cores() -> Vec<usize> {
    // SAFETY: a set is plain integers, it lives through the calls, and each index is within it.
    unsafe {
        let mut set: libc::cpu_set_t = zeroed();
        libc::sched_getaffinity(libc::getpid(), size_of_val(&set), &mut set);
        (0..8 * size_of_val(&set)).filter(|core| libc::CPU_ISSET(*core, &set)).collect()
    }
}

/// The kernel's major and minor version.
pub(super) fn kernel_version() -> Option<(u32, u32)> {
    // SAFETY: the names are arrays of zeros, which `uname` fills with terminated strings.
    let release = unsafe {
        let mut names: libc::utsname = zeroed();
        libc::uname(&mut names);
        CStr::from_ptr(names.release.as_ptr()).to_string_lossy().into_owned()
    };
    let mut numbers = release.split(|it: char| !it.is_ascii_digit()).map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}
