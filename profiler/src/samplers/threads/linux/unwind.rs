//! Turns a copy of a stack into the addresses of its frames. Nothing else leaves the copy.

use framehop::{CacheNative, FrameAddress, UnwindRegsNative};

use super::system::Registers;
use super::system::loader::{Tables, Unwinder};

const MAX_FRAMES: usize = 256;
/// Stands for a frame pointer that is unknown. A step that needs it fails, where a zero would be
/// taken for the end of the stack.
const NO_FRAME: u64 = 1;
/// How far up the stack, and how many times, an unknown frame pointer is looked for.
const SEARCH_BYTES: u64 = 32 << 10;
const MAX_GUESSES: usize = 32;

#[derive(Default)]
pub(super) struct StackReader {
    tables: Tables,
    cache: CacheNative,
}

impl StackReader {
    /// Gives the addresses as [`Profile::add`](crate::samplers::profile::Profile::add) wants them.
    /// `copy` begins at the stack pointer.
    pub fn addresses(&mut self, registers: Registers, copy: &[u8]) -> Vec<usize> {
        let stack = StackCopy { start: registers.stack, bytes: copy };
        let found = self.tables.with(|unwinder| {
            let mut walker = Walker { unwinder, cache: &mut self.cache, stack };
            // A blocked thread's address is that after its system call.
            let is_blocked = registers.frame.is_none();
            let first = registers.instruction.saturating_sub(u64::from(is_blocked));
            let mut walk = walker.walk(FrameAddress::InstructionPointer(first), registers);
            if is_blocked && !walk.is_whole {
                walk.addresses.extend(walker.guess_rest(walk.last_stack));
            }
            walk.addresses
        });
        found.unwrap_or_default()
    }
}

#[derive(Clone, Copy)]
struct StackCopy<'a> {
    start: u64,
    bytes: &'a [u8],
}

impl StackCopy<'_> {
    fn word(self, address: u64) -> Option<u64> {
        let rest = self.bytes.get(address.checked_sub(self.start)? as usize..)?;
        rest.first_chunk().copied().map(u64::from_ne_bytes)
    }
}

struct Walk {
    addresses: Vec<usize>,
    /// It reached the thread's first function, or the most frames that are kept.
    is_whole: bool,
    /// The stack pointer in the last frame.
    last_stack: u64,
}

struct Walker<'a, 'tables> {
    unwinder: &'a Unwinder<'tables>,
    cache: &'a mut CacheNative,
    stack: StackCopy<'a>,
}

impl Walker<'_, '_> {
    fn walk(&mut self, mut address: FrameAddress, registers: Registers) -> Walk {
        let mut walk = Walk { addresses: Vec::new(), is_whole: false, last_stack: 0 };
        let mut registers = arch::registers(registers);
        loop {
            walk.addresses.push(address.address_for_lookup() as usize);
            walk.last_stack = registers.sp();
            arch::replace_null_frame(&mut registers);
            let mut has_read = false;
            let mut read = |at: u64| {
                has_read = true;
                // In a function's last instructions, the tables still point to registers that have
                // been popped. They lie below the copy, and losing one seldom ends the walk.
                let is_popped = at < self.stack.start && !address.is_return_address();
                self.stack.word(at).or(is_popped.then_some(NO_FRAME)).ok_or(())
            };
            match self.unwinder.unwind_frame(address, &mut registers, self.cache, &mut read) {
                Ok(Some(_)) if walk.addresses.len() == MAX_FRAMES => walk.is_whole = true,
                // What lies in no code is a user's value, and must not be kept.
                Ok(Some(next)) if self.unwinder.is_address_in_module(next.address()) => {
                    address = next;
                    continue;
                }
                // The tables mark the first function. A zero on the stack proves nothing.
                Ok(None) => walk.is_whole = !has_read,
                _ => {}
            }
            return walk;
        }
    }

    /// Continues a walk that stopped for want of the frame pointer. That points to a pair of the
    /// caller's frame pointer and the return address. So this tries each pair above `from` that may
    /// be one, and takes the first that leads to the thread's first function, or else the furthest.
    fn guess_rest(&mut self, from: u64) -> Vec<usize> {
        let (stack, unwinder) = (self.stack, self.unwinder);
        let pairs = (from..from.saturating_add(SEARCH_BYTES)).step_by(8).filter_map(|at| {
            let (frame, instruction) = (stack.word(at)?, arch::code(stack.word(at + 8)?));
            let is_plausible = at % 16 == 0 && unwinder.is_address_in_module(instruction);
            let caller = Registers { instruction, stack: at + 16, frame: Some(frame), link: 0 };
            Some((FrameAddress::from_return_address(instruction).filter(|_| is_plausible)?, caller))
        });
        let mut furthest = Vec::new();
        for (address, registers) in pairs.take(MAX_GUESSES) {
            let walk = self.walk(address, registers);
            // A stray pointer to the first function is whole too, but has no frames after it.
            if walk.is_whole && walk.addresses.len() > 2 {
                return walk.addresses;
            } else if walk.addresses.len() > furthest.len().max(2) {
                furthest = walk.addresses;
            }
        }
        furthest
    }
}

#[cfg(target_arch = "x86_64")]
mod arch {
    use super::{NO_FRAME, Registers, UnwindRegsNative};

    pub fn registers(from: Registers) -> UnwindRegsNative {
        UnwindRegsNative::new(from.instruction, from.stack, from.frame.unwrap_or(NO_FRAME))
    }

    pub fn replace_null_frame(registers: &mut UnwindRegsNative) {
        registers.set_bp(registers.bp().max(NO_FRAME));
    }

    pub fn code(return_address: u64) -> u64 {
        return_address
    }
}

#[cfg(target_arch = "aarch64")]
mod arch {
    use framehop::aarch64::PtrAuthMask;

    use super::{NO_FRAME, Registers, UnwindRegsNative};

    /// Addresses have 48 bits. The rest of a return address may hold a signature.
    const MASK: PtrAuthMask = PtrAuthMask(u64::MAX >> 16);

    pub fn registers(from: Registers) -> UnwindRegsNative {
        let (link, frame) = (from.link.max(NO_FRAME), from.frame.unwrap_or(NO_FRAME));
        UnwindRegsNative::new_with_ptr_auth_mask(MASK, link, from.stack, frame)
    }

    pub fn replace_null_frame(registers: &mut UnwindRegsNative) {
        registers.set_fp(registers.fp().max(NO_FRAME));
    }

    pub fn code(return_address: u64) -> u64 {
        MASK.strip_ptr_auth(return_address)
    }
}
