//! Turns the addresses of stack samples into function names. It has a thread of its own, because
//! reading debug information can take seconds, and the writer must not wait for that.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use spanscope_format::{Caller, StackId, is_own_code};

use crate::base::identity::program_name;
use crate::base::signals::spawn_thread;

/// Debug information is dropped from memory after this long without work.
const IDLE: Duration = Duration::from_secs(2);
/// How long the end of a recording waits for the names that are outstanding.
const LAST_WAIT: Duration = Duration::from_secs(3);

/// How many of our threads hold the `backtrace` crate's lock, or are about to.
static READERS: AtomicU32 = AtomicU32::new(0);
/// The process was forked while that lock was held, so it can never be taken here.
static IS_LOCK_LOST: AtomicBool = AtomicBool::new(false);

pub(crate) fn note_fork() {
    IS_LOCK_LOST.fetch_or(READERS.load(SeqCst) > 0, SeqCst);
}

/// Runs an action that takes the `backtrace` crate's lock. It can last seconds, which is too long
/// to postpone a fork for. So a child that is forked meanwhile goes without the names of callers.
fn with_debug_information(action: impl FnOnce()) {
    READERS.fetch_add(1, SeqCst);
    action();
    READERS.fetch_sub(1, SeqCst);
}

type Stack = (StackId, Vec<usize>);

/// The writer's connection to the symbol thread, which starts when the first stack comes.
#[derive(Default)]
pub(crate) struct Symbols {
    thread: Option<(Sender<Stack>, Receiver<Option<Caller>>)>,
    awaited: usize,
}

impl Symbols {
    /// Hands over new stacks, and gives the callers that have been found since the last time. With
    /// `is_last`, it waits for the rest.
    pub fn exchange(&mut self, stacks: Vec<Stack>, is_last: bool) -> Vec<Caller> {
        if self.thread.is_none() && !stacks.is_empty() && !IS_LOCK_LOST.load(SeqCst) {
            let ((send_stack, stacks), (send_caller, callers)) = (channel(), channel());
            let thread = spawn_thread("spanscope-symbols", move || serve(&stacks, &send_caller));
            self.thread = thread.ok().map(|()| (send_stack, callers));
        }
        let Some((sender, callers)) = &self.thread else { return Vec::new() };
        self.awaited += stacks.into_iter().filter_map(|stack| sender.send(stack).ok()).count();
        let deadline = Instant::now() + if is_last { LAST_WAIT } else { Duration::ZERO };
        let next =
            |_| callers.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok();
        let answers: Vec<_> = (0..self.awaited).map_while(next).collect();
        self.awaited -= answers.len();
        answers.into_iter().flatten().collect()
    }
}

/// The symbol thread's loop: it answers each stack with its innermost function of the user's.
fn serve(stacks: &Receiver<Stack>, callers: &Sender<Option<Caller>>) {
    let own_crate = program_name().unwrap_or_default().replace('-', "_");
    let mut known = HashMap::default();
    loop {
        match stacks.recv_timeout(IDLE) {
            Ok((stack, addresses)) => {
                let resolve = |address| {
                    known
                        .entry(address)
                        .or_insert_with(|| own_function(address, &own_crate))
                        .clone()
                };
                let _ = callers.send(
                    addresses
                        .into_iter()
                        .find_map(resolve)
                        .map(|caller| Caller { stack, ..caller }),
                );
            }
            Err(RecvTimeoutError::Timeout) => with_debug_information(backtrace::clear_symbol_cache),
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

/// The innermost of the functions at an address, inlined ones included, that is the user's.
fn own_function(address: usize, own_crate: &str) -> Option<Caller> {
    let mut found = None;
    let consider = |symbol: &backtrace::Symbol| {
        let function = symbol.name().map(|name| format!("{name:#}")).unwrap_or_default();
        let in_crate = |name| function.trim_start_matches('<').split("::").next() == Some(name);
        let is_own = match symbol.filename() {
            Some(file) => {
                file.extension().is_some_and(|it| it == "rs")
                    && is_own_code(&file.to_string_lossy())
                    && !file.starts_with(env!("CARGO_MANIFEST_DIR"))
            }
            None => in_crate(own_crate),
        };
        if is_own && found.is_none() {
            // Debug information has absolute paths, where spans have them from the project's root.
            let here = std::env::current_dir().unwrap_or_default();
            let file = symbol
                .filename()
                .map(|file| file.strip_prefix(&here).unwrap_or(file).display().to_string());
            let named = function.split("::").filter(|part| !part.starts_with('{'));
            let function = named.collect::<Vec<_>>().join("::");
            found = Some(Caller { stack: StackId(0), function, file, line: symbol.lineno() });
        }
    };
    let address = std::ptr::without_provenance_mut(address);
    with_debug_information(|| backtrace::resolve(address, consider));
    found
}
