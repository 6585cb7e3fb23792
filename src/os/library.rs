//! The dynamic loader.

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;

/// A loaded shared library, closed on drop.
pub struct Library(NonNull<c_void>);

// SAFETY: the loader's handles belong to the process, and its functions are thread-safe.
unsafe impl Send for Library {}
// SAFETY: as above.
unsafe impl Sync for Library {}

impl Library {
    /// Loads a library without adding it to the global scope. The error is the loader's message.
    pub fn open(path: &CStr) -> Result<Library, String> {
        Library::open_in(path, libc::RTLD_LOCAL)
    }

    /// Loads a library and adds it to the global scope.
    pub fn open_globally(path: &CStr) -> Result<Library, String> {
        Library::open_in(path, libc::RTLD_GLOBAL)
    }

    fn open_in(path: &CStr, scope: i32) -> Result<Library, String> {
        // SAFETY: `path` is a C string. Running the library's constructors is what the caller asks for.
        let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW | scope) };
        NonNull::new(handle).map(Library).ok_or_else(|| take_error().unwrap_or_else(|| "dlopen failed".to_owned()))
    }

    /// The address of a symbol in this library or in one it depends on.
    pub fn find(&self, name: &CStr) -> Option<u64> {
        find(self.0.as_ptr(), name)
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: the handle came from `dlopen` and is closed once.
        unsafe { libc::dlclose(self.0.as_ptr()) };
    }
}

/// The address of a symbol in the program or in a library of its global scope.
pub fn find_global_symbol(name: &CStr) -> Option<u64> {
    find(libc::RTLD_DEFAULT, name)
}

fn find(handle: *mut c_void, name: &CStr) -> Option<u64> {
    // SAFETY: the handle is open and `name` is a C string.
    let address = unsafe { libc::dlsym(handle, name.as_ptr()) };
    if address.is_null() {
        // The host's next `dlerror` must not report our miss.
        take_error();
        return None;
    }
    Some(address as u64)
}

fn take_error() -> Option<String> {
    // SAFETY: `dlerror` returns null or a C string that lasts until this thread's next call to the loader.
    unsafe { NonNull::new(libc::dlerror()).map(|text| CStr::from_ptr(text.as_ptr()).to_string_lossy().into_owned()) }
}

/// This thread's blocks of thread-locals, each with the number of its library.
pub fn library_thread_blocks() -> Vec<(u64, std::ops::Range<u64>)> {
    extern "C" fn visit(library: *mut libc::dl_phdr_info, _size: usize, blocks: *mut c_void) -> i32 {
        // SAFETY: the loader describes a loaded library, and passes the vector from below.
        unsafe {
            let (library, blocks) = (&*library, &mut *blocks.cast::<Vec<(u64, std::ops::Range<u64>)>>());
            let start = library.dlpi_tls_data as u64;
            if start != 0 {
                let headers = std::slice::from_raw_parts(library.dlpi_phdr, library.dlpi_phnum.into());
                let block = headers.iter().find(|header| header.p_type == libc::PT_TLS);
                blocks.extend(block.map(|header| (library.dlpi_tls_modid as u64, start..start + header.p_memsz)));
            }
        }
        0
    }
    let mut blocks = Vec::new();
    // SAFETY: the vector outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut blocks).cast()) };
    blocks
}

/// The start of this thread's block for a library from [`library_thread_blocks`].
pub fn library_thread_block(library: u64) -> u64 {
    unsafe extern "C" {
        fn __tls_get_addr(library_and_offset: &[u64; 2]) -> u64;
    }
    // SAFETY: the number is a loaded library's, since `dlsym` keeps what it has found a symbol in loaded.
    unsafe { __tls_get_addr(&[library, 0]) }
}
