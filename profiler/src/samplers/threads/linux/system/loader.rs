//! Lends an unwinder the unwind tables of the program, its libraries and the vdso, where the
//! dynamic loader has mapped them.
//!
//! `dlclose` could unmap a table while it is read. But glibc unmaps only under the lock that
//! `dl_iterate_phdr` holds during its callbacks, and musl never does. So the tables are used only
//! inside such a callback, and are listed again whenever the loader's counters have changed.

use std::ffi::{c_int, c_void};
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};

use framehop::{ExplicitModuleSectionInfo, Module, UnwinderNative};
use libc::dl_phdr_info;

use crate::base::fork;

/// The start of an `.eh_frame_hdr` of version 1 whose pointer to `.eh_frame` is a 32-bit offset
/// from that pointer's own place. All linkers write this.
const USUAL_HEADER: [u8; 2] = [1, 0x1b];

pub type Unwinder<'a> = UnwinderNative<&'a [u8]>;

#[derive(Default)]
pub struct Tables {
    /// Its slices are valid only inside `with`.
    unwinder: Unwinder<'static>,
    /// How many objects had been loaded and unloaded when the tables were listed.
    counters: Option<(u64, u64)>,
}

impl Tables {
    /// Runs `action` while no library can be unloaded. It holds up `dlopen`, so it must be brief.
    pub fn with<T>(&mut self, mut action: impl FnMut(&Unwinder<'_>) -> T) -> Option<T> {
        // A forked child would inherit the loader's lock in a held state.
        let _no_fork = fork::postpone();
        let mut result = None;
        visit_objects(&mut |first| {
            let counters = Some((first.dlpi_adds, first.dlpi_subs));
            if self.counters != counters {
                self.unwinder = Unwinder::new();
                // The loader's lock is recursive.
                visit_objects(&mut |object| {
                    module(object).into_iter().for_each(|it| self.unwinder.add_module(it));
                    ControlFlow::Continue(())
                });
                self.counters = counters;
            }
            result = Some(action(&self.unwinder));
            ControlFlow::Break(())
        });
        result
    }
}

type Visitor<'a> = &'a mut dyn FnMut(&dl_phdr_info) -> ControlFlow<()>;

fn visit_objects(mut visit: Visitor<'_>) {
    unsafe extern "C" fn call(object: *mut dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid object, and the pointer that it was given below.
        let (object, visit) = unsafe { (&*object, &mut *visit.cast::<Visitor<'_>>()) };
        // A panic that reached the loader would abort the host.
        let flow = catch_unwind(AssertUnwindSafe(|| visit(object)));
        c_int::from(!matches!(flow, Ok(ControlFlow::Continue(()))))
    }
    // SAFETY: `visit` lives through the call, and `call` does not unwind.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visit).cast()) };
}

/// Describes a loaded object to the unwinder. Addresses are those of its file, unless said.
fn module(object: &dl_phdr_info) -> Option<Module<&'static [u8]>> {
    let base = object.dlpi_addr;
    if object.dlpi_phdr.is_null() {
        return None;
    }
    // SAFETY: the loader gives the place and number of the object's program headers.
    let headers = unsafe { std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
    let segments = |flag: u32| {
        let is_wanted = move |it: &&libc::Elf64_Phdr| it.p_flags & flag != 0;
        let loaded = headers.iter().filter(|it| it.p_type == libc::PT_LOAD).filter(is_wanted);
        loaded.map(|it| it.p_vaddr..it.p_vaddr + it.p_filesz)
    };
    // Memory does not say where a table ends, so each reaches to the end of its segment.
    let rest_of_segment = |start: u64| {
        let end = segments(libc::PF_R).find(|segment| segment.contains(&start))?.end;
        let (first, len) = (base.wrapping_add(start) as *const u8, (end - start) as usize);
        // SAFETY: the range is within a readable segment, and nothing writes to unwind tables.
        // `Tables::with` lets the slice be read only while the object is loaded.
        Some((start..end, unsafe { std::slice::from_raw_parts(first, len) }))
    };
    let index = headers.iter().find(|it| it.p_type == libc::PT_GNU_EH_FRAME)?;
    let (index_range, index) = rest_of_segment(index.p_vaddr)?;
    let offset = index.starts_with(&USUAL_HEADER).then(|| index.get(4..8))??;
    let offset = i32::from_ne_bytes(offset.try_into().ok()?);
    let (frames_range, frames) =
        rest_of_segment((index_range.start + 4).checked_add_signed(offset.into())?)?;
    let code = segments(libc::PF_X).reduce(|first, last| first.start..last.end)?;
    let code_in_memory = base.wrapping_add(code.start)..base.wrapping_add(code.end);
    let sections = ExplicitModuleSectionInfo {
        text_svma: Some(code),
        eh_frame_svma: Some(frames_range),
        eh_frame: Some(frames),
        eh_frame_hdr_svma: Some(index_range),
        eh_frame_hdr: Some(index),
        ..Default::default()
    };
    Some(Module::new(String::new(), code_in_memory, base, sections))
}
