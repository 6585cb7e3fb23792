//! What a program gets without asking: the process's symbols, and the libraries that compiler drivers add.

use std::ffi::CStr;
use std::sync::OnceLock;

use super::{cpu, program};
use crate::os::{self, Library};

/// Each is loaded when a name is first missing from all before it, and never unloaded.
static DEFAULT_LIBRARIES: [(&CStr, OnceLock<Library>); 5] = [
    (c"libm.so.6", OnceLock::new()),
    (c"libgcc_s.so.1", OnceLock::new()),
    (c"libstdc++.so.6", OnceLock::new()),
    (c"libatomic.so.1", OnceLock::new()),
    (c"libmvec.so.1", OnceLock::new()),
];

pub(super) fn find(name: &CStr) -> Option<u64> {
    cpu::find_static_helper(name)
        .or_else(|| program::loader::substitute(name))
        .or_else(|| os::find_global_symbol(name))
        .or_else(|| find_file_function(name))
        .or_else(|| {
            let mut libraries = DEFAULT_LIBRARIES.iter();
            libraries.find_map(|(path, library)| {
                // A failure is not remembered, since it may be for want of memory or descriptors.
                let open = || Library::open(path).ok().map(|opened| library.get_or_init(|| opened));
                library.get().or_else(open)?.find(name)
            })
        })
}

/// Looks in those of the default libraries that a module has needed.
pub(super) fn find_loaded(name: &CStr) -> Option<u64> {
    DEFAULT_LIBRARIES.iter().find_map(|(_, library)| library.get()?.find(name))
}

/// Whether this is the C or C++ library's own definition of a name.
pub(super) fn is_runtimes(name: &CStr, address: u64) -> bool {
    let is_from = |runtime| Library::loaded(runtime).is_some_and(|runtime| runtime.find(name) == Some(address));
    // Before glibc 2.34, threads and the loader have libraries of their own.
    [c"libc.so.6", c"libstdc++.so.6", c"libpthread.so.0", c"libdl.so.2"].into_iter().any(is_from)
}

/// A library's symbols include those of the runtimes that it needs. But a program can replace those, as with its own
/// `malloc`, and has a copy of the variables that it uses, such as `stdout`. Everyone must use the program's.
pub(super) fn find_in(library: &Library, name: &CStr) -> Option<u64> {
    let found = library.find(name)?;
    let replacement = program::loader::substitute(name).or_else(|| os::find_global_symbol(name));
    Some(replacement.filter(|&global| global != found && is_runtimes(name, found)).unwrap_or(found))
}

/// Before glibc 2.33, `stat` and its kin are only in `libc_nonshared.a`, of which Jitney has a copy.
fn find_file_function(name: &CStr) -> Option<u64> {
    let function = match name.to_bytes() {
        b"stat" | b"stat64" => libc::stat64 as *const (),
        b"lstat" | b"lstat64" => libc::lstat64 as *const (),
        b"fstat" | b"fstat64" => libc::fstat64 as *const (),
        b"fstatat" | b"fstatat64" => libc::fstatat64 as *const (),
        b"mknod" => libc::mknod as *const (),
        b"mknodat" => libc::mknodat as *const (),
        _ => return None,
    };
    Some(function as u64)
}
