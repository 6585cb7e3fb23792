//! The dynamic loader.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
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

    /// Like [`Library::open`], but it and the libraries that come with it prefer each other to the global scope.
    pub fn open_self_first(path: &CStr) -> Result<Library, String> {
        // A sanitizer's `dlopen` ends the process at this flag, for fear of two allocators, so the loader's own is used.
        let loader = Library::open(c"libdl.so.2")?;
        let dlopen = loader.find(c"dlopen").ok_or("libdl.so.2 has no dlopen")?;
        // SAFETY: that is the function's type. The rest is as in `open_in`.
        Library::from_handle(unsafe {
            let dlopen = std::mem::transmute::<u64, unsafe extern "C" fn(*const c_char, c_int) -> *mut c_void>(dlopen);
            dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL | libc::RTLD_DEEPBIND)
        })
    }

    /// A library that is loaded already.
    pub fn loaded(path: &CStr) -> Option<Library> {
        Library::open_in(path, libc::RTLD_NOLOAD).ok()
    }

    /// Whether the loader can find a library, which it does not load.
    pub fn exists(name: &CStr) -> bool {
        // SAFETY: `name` is a C string, and no constructor runs.
        let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        // One that is found, but is not loaded, gives neither a handle nor an error.
        NonNull::new(handle).map(Library).is_some() || take_error().is_none()
    }

    fn open_in(path: &CStr, scope: i32) -> Result<Library, String> {
        // SAFETY: `path` is a C string. Running the library's constructors is what the caller asks for.
        Library::from_handle(unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW | scope) })
    }

    fn from_handle(handle: *mut c_void) -> Result<Library, String> {
        NonNull::new(handle).map(Library).ok_or_else(|| take_error().unwrap_or_else(|| "dlopen failed".to_owned()))
    }

    /// The address of a symbol in this library or in one it depends on.
    pub fn find(&self, name: &CStr) -> Option<u64> {
        find(self.0.as_ptr(), name)
    }

    /// Where the loader found it.
    pub fn path(&self) -> &CStr {
        // SAFETY: it is a C string for as long as the library is loaded.
        unsafe { CStr::from_ptr(self.link_map().path) }
    }

    /// What the loader has added to the addresses in its file.
    pub(super) fn base(&self) -> u64 {
        self.link_map().base
    }

    /// Its program headers.
    pub(super) fn headers(&self) -> &[libc::Elf64_Phdr] {
        let path = self.link_map().path;
        let mut headers = &[][..];
        visit_loaded(|library| {
            if library.dlpi_name == path {
                // SAFETY: they stay for as long as the library is loaded.
                headers = unsafe { std::slice::from_raw_parts(library.dlpi_phdr, library.dlpi_phnum.into()) };
            }
        });
        headers
    }

    /// The loader's number for its thread-locals, if it has any.
    pub fn thread_block_number(&self) -> Option<u64> {
        let mut number = 0u64;
        // SAFETY: the handle is open, and the request stores a `size_t`.
        unsafe { libc::dlinfo(self.0.as_ptr(), libc::RTLD_DI_TLS_MODID, (&raw mut number).cast()) };
        (number != 0).then_some(number)
    }

    /// In glibc a handle is this. `dlinfo` would say the same, but clear the thread's `dlerror`.
    fn link_map(&self) -> &LinkMap {
        // SAFETY: it stays for as long as the library is loaded.
        unsafe { self.0.cast().as_ref() }
    }
}

/// The start of `struct link_map`, from `<link.h>`.
#[repr(C)]
struct LinkMap {
    base: u64,
    path: *const c_char,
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

/// The dynamic symbol that begins at an address.
pub fn find_name(address: u64) -> Option<CString> {
    // SAFETY: `dladdr` takes any address, and its name is null or a C string of a loaded library.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        let is_exact = libc::dladdr(address as *const c_void, &mut found) != 0 && found.dli_saddr as u64 == address;
        (is_exact && !found.dli_sname.is_null()).then(|| CStr::from_ptr(found.dli_sname).into())
    }
}

fn find(handle: *mut c_void, name: &CStr) -> Option<u64> {
    let bytes = name.to_bytes();
    // SAFETY: the handle is open and the names are C strings.
    let address = unsafe {
        match memchr::memchr(b'@', bytes) {
            None => libc::dlsym(handle, name.as_ptr()),
            // An assembler's `.symver` asks for a version as `name@version`.
            Some(at) => libc::dlvsym(handle, CString::new(&bytes[..at]).ok()?.as_ptr(), name[at + 1..].as_ptr()),
        }
    };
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

/// The paths of the loaded libraries.
pub fn loaded_libraries() -> Vec<CString> {
    let mut paths = Vec::new();
    // SAFETY: the loader gives a C string.
    visit_loaded(|library| paths.push(unsafe { CStr::from_ptr(library.dlpi_name) }.into()));
    paths
}

/// The path of the library that an address is in. The program's is empty.
pub fn library_at(address: u64) -> Option<CString> {
    let mut path = None;
    visit_loaded(|library| {
        // SAFETY: the loader gives that many headers, and a C string.
        let (headers, name) = unsafe {
            (
                std::slice::from_raw_parts(library.dlpi_phdr, library.dlpi_phnum.into()),
                CStr::from_ptr(library.dlpi_name),
            )
        };
        let offset = address.wrapping_sub(library.dlpi_addr);
        if headers.iter().any(|it| it.p_type == libc::PT_LOAD && offset.wrapping_sub(it.p_vaddr) < it.p_memsz) {
            path = Some(name.into());
        }
    });
    path
}

/// All the addresses of the library, or the program, that has this one.
pub fn addresses_of_library_at(address: u64) -> Range<u64> {
    let mut found = 0..0;
    visit_loaded(|library| {
        // SAFETY: the loader gives that many headers.
        let headers = unsafe { std::slice::from_raw_parts(library.dlpi_phdr, library.dlpi_phnum.into()) };
        let segments = headers.iter().filter(|it| it.p_type == libc::PT_LOAD);
        let start = segments.clone().map(|it| it.p_vaddr).min().unwrap_or(0);
        let end = segments.map(|it| it.p_vaddr + it.p_memsz).max().unwrap_or(0);
        let addresses = library.dlpi_addr + start..library.dlpi_addr + end;
        if addresses.contains(&address) {
            found = addresses;
        }
    });
    found
}

/// The file that Jitney's code is in.
#[derive(Default)]
pub struct OwnFile {
    /// Absolute, and past any symbolic links.
    pub path: PathBuf,
    /// If not, it is a shared library.
    pub is_program: bool,
}

/// Finds it, even if the working folder has changed since it was loaded by a relative path.
pub fn own_file() -> Option<OwnFile> {
    let name = library_at(own_file as *const () as u64)?;
    if name.is_empty() {
        // The process's own link is gone once its main thread has ended.
        let path = std::env::current_exe().or_else(|_| std::fs::read_link("/proc/thread-self/exe")).ok()?;
        return Some(OwnFile { path, is_program: true });
    }
    let mut path = PathBuf::from(OsStr::from_bytes(name.to_bytes()));
    if path.is_relative() {
        let library = Library::loaded(&name)?;
        let mut origin = vec![0u8; 2 * libc::PATH_MAX as usize];
        // SAFETY: the handle is open, and there is room for the working folder and a path within it.
        unsafe { libc::dlinfo(library.0.as_ptr(), libc::RTLD_DI_ORIGIN, origin.as_mut_ptr().cast()) };
        let origin = CStr::from_bytes_until_nul(&origin).ok()?;
        path = Path::new(OsStr::from_bytes(origin.to_bytes())).join(path.file_name()?);
    }
    Some(OwnFile { path: path.canonicalize().unwrap_or(path), is_program: false })
}

/// How many libraries have ever been loaded.
pub fn load_count() -> u64 {
    let mut count = 0;
    visit_loaded(|library| count = library.dlpi_adds);
    count
}

/// Where the dynamic loader itself is.
pub fn loader_addresses() -> Range<u64> {
    // SAFETY: no preconditions.
    addresses_of_library_at(unsafe { libc::getauxval(libc::AT_BASE) })
}

fn visit_loaded(mut visit: impl FnMut(&libc::dl_phdr_info)) {
    type Visit<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info);
    extern "C" fn pass_on(library: *mut libc::dl_phdr_info, _size: usize, visit: *mut c_void) -> i32 {
        // SAFETY: the loader describes a loaded library, and passes the closure from below.
        unsafe { (*visit.cast::<Visit>())(&*library) };
        0
    }
    let mut visit: Visit = &mut visit;
    // SAFETY: the closure outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(pass_on), (&raw mut visit).cast()) };
}
