//! What a program gets without asking: the process's symbols, and the libraries that compiler drivers add.

use std::ffi::CStr;
use std::sync::OnceLock;

use crate::os::{self, Library};

/// Each is loaded when a name is first missing from all before it, and never unloaded.
static DEFAULT_LIBRARIES: [(&CStr, OnceLock<Option<Library>>); 4] = [
    (c"libm.so.6", OnceLock::new()),
    (c"libgcc_s.so.1", OnceLock::new()),
    (c"libstdc++.so.6", OnceLock::new()),
    (c"libatomic.so.1", OnceLock::new()),
];

pub(super) fn find(name: &CStr) -> Option<u64> {
    os::find_global_symbol(name).or_else(|| {
        let mut libraries = DEFAULT_LIBRARIES.iter();
        libraries.find_map(|(path, library)| library.get_or_init(|| Library::open(path).ok()).as_ref()?.find(name))
    })
}
