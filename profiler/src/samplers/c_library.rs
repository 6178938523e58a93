//! Names addresses in the C library by its exported symbols alone. Where its debug information is
//! installed, unpacking that would cost the host tens of megabytes.

/// If an address lies in the shared C library, the function there, or else `[libc]`.
#[cfg(unix)]
#[allow(unsafe_code)]
pub(crate) fn name_of(address: usize) -> Option<String> {
    use std::ffi::CStr;

    let describe = |address: usize| {
        // SAFETY: `Dl_info` is all pointers, which may be null. `dladdr` only compares the address.
        unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            (libc::dladdr(std::ptr::without_provenance(address), &mut info) != 0).then_some(info)
        }
    };
    // `dladdr` takes the dynamic loader's lock.
    let _no_fork = crate::base::fork::postpone();
    let base = |function: *const ()| Some(describe(function.addr())?.dli_fbase);
    let (found, library) = (describe(address)?, base(libc::getpid as *const ())?);
    if found.dli_fbase != library || base(name_of as *const ())? == library {
        return None;
    }
    // SAFETY: the name is a C string in the C library, which is never unloaded.
    let name = (!found.dli_sname.is_null()).then(|| unsafe { CStr::from_ptr(found.dli_sname) });
    Some(name.map_or("[libc]".into(), CStr::to_string_lossy).into_owned())
}

#[cfg(not(unix))]
pub(crate) fn name_of(_: usize) -> Option<String> {
    None
}
