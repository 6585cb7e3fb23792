//! The stand-ins for the dynamic loader's functions. On the program's side they answer as if it had been linked with
//! `-rdynamic`, and on Jitney's they only pass the call on.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;

use libc::{Dl_info, dl_phdr_info};

use super::image::image;
use super::next::{self, Next};
use super::side::{self, Side};
use super::{NAME, libraries};
use crate::executor::{is_allocation_function, thread_locals};
use crate::os::SavedErrno;

type Visitor = unsafe extern "C-unwind" fn(*mut dl_phdr_info, usize, *mut c_void) -> c_int;

// SAFETY: these are their types.
static DL_ITERATE_PHDR: Next<unsafe extern "C-unwind" fn(Visitor, *mut c_void) -> c_int> =
    unsafe { Next::new(c"dl_iterate_phdr") };
// SAFETY: as above.
static DLADDR: Next<unsafe extern "C" fn(u64, *mut Dl_info) -> c_int> = unsafe { Next::new(c"dladdr") };
// SAFETY: as above.
static DLERROR: Next<extern "C" fn() -> *mut c_char> = unsafe { Next::new(c"dlerror") };

/// What `dlopen` gives for a null path.
static PROGRAM_HANDLE: OnceLock<usize> = OnceLock::new();

/// Finds what is needed later, when a search would clear the program's `dlerror`.
pub(super) fn prepare() {
    let _ = (DL_ITERATE_PHDR.get(), DLADDR.get(), DLERROR.get());
    // SAFETY: it loads nothing.
    PROGRAM_HANDLE.get_or_init(|| unsafe { libc::dlopen(std::ptr::null(), libc::RTLD_LAZY) } as usize);
}

fn is_programs_call() -> bool {
    super::has_begun() && side::current() == Side::Program
}

/// What becomes of a call of `dlsym`.
#[repr(C)]
pub struct Answer {
    address: u64,
    /// If set, the call is to jump there instead, since the loader's answer depends on the return address.
    loaders: Option<next::Dlsym>,
}

/// Decides on a call of `dlsym` that will return to `caller`.
///
/// # Safety
/// As for the C library's.
pub unsafe extern "C" fn answer_dlsym(handle: *mut c_void, name: *const c_char, caller: u64) -> Answer {
    let pass_on = Answer { address: 0, loaders: Some(next::dlsym()) };
    let found = |address| Answer { address, loaders: None };
    if !is_programs_call() {
        return pass_on;
    }
    // SAFETY: the caller's promise.
    let name = unsafe { CStr::from_ptr(name) };
    let is_next = handle == libc::RTLD_NEXT && image().contains(caller);
    let is_global = handle == libc::RTLD_DEFAULT || Some(&(handle as usize)) == PROGRAM_HANDLE.get();
    // Any call clears the last error. That frees the program's blocks, so it is done on the program's side.
    next::find(c"dlsym");
    let address = {
        let _errno = SavedErrno::new();
        side::on(Side::Jitney, || {
            // This is how a program gets into a library that it has opened.
            libraries::bind_new_libraries();
            let export = image().export(name.to_bytes()).filter(|_| is_global);
            match export {
                // The program too knows these by their stand-ins.
                _ if is_global && is_allocation_function(name.to_bytes()) => None,
                // SAFETY: a program's modules stay.
                Some(export) if export.is_thread_local => Some(unsafe { thread_locals::address_of(export.address) }),
                Some(export) => Some(export.address),
                None if is_global || is_next => libraries::find(name),
                None => None,
            }
        })
    };
    match address {
        Some(address) => found(address),
        None if is_next && is_allocation_function(name.to_bytes()) => found(next::find(name) as u64),
        // To the program, the other stand-ins are the C library's functions.
        // SAFETY: the name is a C string.
        None if is_next => found(unsafe { next::dlsym()(libc::RTLD_DEFAULT, name.as_ptr()) } as u64),
        None => pass_on,
    }
}

/// What a program's modules get for `dlvsym`, which has no stand-in because it is how the loader's `dlsym` is found.
pub(in crate::executor) fn substitute(name: &CStr) -> Option<u64> {
    /// Calling from here makes `RTLD_NEXT` mean what comes after the first object.
    unsafe extern "C" fn dlvsym(handle: *mut c_void, name: *const c_char, version: *const c_char) -> *mut c_void {
        // SAFETY: the module's own call.
        std::hint::black_box(unsafe { libc::dlvsym(handle, name, version) })
    }
    (super::has_begun() && name == c"dlvsym").then_some(dlvsym as *const () as u64)
}

/// # Safety
/// As for the C library's.
pub unsafe extern "C" fn dladdr(address: u64, info: *mut Dl_info) -> c_int {
    let describe = |name: &CString| {
        let mut image = Some(image()).filter(|image| image.contains(address))?;
        let symbol = image.symbol_at(address);
        Some(Dl_info {
            dli_fname: name.as_ptr(),
            dli_fbase: image.base() as *mut c_void,
            dli_sname: symbol.map_or(std::ptr::null(), |(_, name)| name),
            dli_saddr: symbol.map_or(0, |(start, _)| start) as *mut c_void,
        })
    };
    // SAFETY: the caller's promise.
    unsafe {
        let Some(found) = NAME.get().filter(|_| is_programs_call()).and_then(describe) else {
            return DLADDR.get()(address, info);
        };
        info.write(found);
    }
    1
}

/// The program comes first, and then what the loader has.
///
/// # Safety
/// As for the C library's.
pub unsafe extern "C-unwind" fn dl_iterate_phdr(visitor: Visitor, data: *mut c_void) -> c_int {
    struct Visit {
        visitor: Visitor,
        data: *mut c_void,
        /// The program's, until it has been visited.
        headers: &'static [libc::Elf64_Phdr],
        changes: u64,
    }
    unsafe extern "C-unwind" fn visit(object: *mut dl_phdr_info, _size: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the loader describes an object, and passes the `Visit` from below.
        unsafe {
            let Visit { visitor, data, headers, changes } = &mut *visit.cast::<Visit>();
            // Callers keep what they have learnt for as long as this count stays the same.
            let object = dl_phdr_info { dlpi_adds: (*object).dlpi_adds + *changes, ..*object };
            let program = std::mem::take(headers).chunks(u16::MAX.into()).map(|headers| dl_phdr_info {
                dlpi_addr: 0,
                dlpi_name: c"".as_ptr(),
                dlpi_phdr: headers.as_ptr(),
                dlpi_phnum: headers.len() as u16,
                dlpi_tls_modid: 0,
                dlpi_tls_data: null_mut(),
                ..object
            });
            let mut outcomes = program.chain([object]).map(|mut it| visitor(&mut it, size_of_val(&it), *data));
            outcomes.find(|&outcome| outcome != 0).unwrap_or(0)
        }
    }
    // SAFETY: the caller's promise, and the `Visit` outlives the call.
    unsafe {
        if !is_programs_call() {
            return DL_ITERATE_PHDR.get()(visitor, data);
        }
        let (headers, changes) = image().headers();
        let mut its = Visit { visitor, data, headers, changes };
        DL_ITERATE_PHDR.get()(visit, (&raw mut its).cast())
    }
}

/// The loader keeps one error for a thread, and frees its text at the next call. That may be Jitney's, in a lazy first
/// call, so the program gets copies. An error that is set aside leaves a placeholder with the loader, so that the
/// program's next call of `dlopen` or any of its kin still clears it.
#[derive(Default)]
struct Errors {
    /// What the placeholder stands for.
    unseen: Option<CString>,
    /// What the program was last given.
    seen: Option<CString>,
}

/// Does nothing on a thread that is ending, or that is in the midst of such a call.
fn with_errors<T>(work: impl FnOnce(&mut Errors) -> T) -> Option<T> {
    thread_local!(static ERRORS: RefCell<Errors> = RefCell::default());
    // Its first use registers a destructor, which allocates.
    side::on(Side::Jitney, || ERRORS.try_with(|_| ())).ok()?;
    ERRORS.try_with(|errors| Some(work(&mut *errors.try_borrow_mut().ok()?))).ok()?
}

fn take_loaders_error() -> Option<CString> {
    let text = DLERROR.get()();
    if text.is_null() {
        return None;
    }
    // SAFETY: it is a C string until the next call.
    let copy = unsafe { CStr::from_ptr(text) }.to_owned();
    // The second call frees the text, on the side that allocated it.
    DLERROR.get()();
    Some(copy)
}

impl Errors {
    /// No library has this name, so the loader's error ends with it.
    const PLACEHOLDER: &CStr = c"an error that Jitney has set aside";

    fn take(&mut self) -> Option<CString> {
        let text = take_loaders_error()?;
        let unseen = self.unseen.take();
        if text.to_bytes().ends_with(Errors::PLACEHOLDER.to_bytes()) { unseen } else { Some(text) }
    }
}

/// Keeps the program's error from the calls that `work` makes.
#[inline]
pub(super) fn keeping_error<T>(work: impl FnOnce() -> T) -> T {
    let error = super::has_begun().then(|| with_errors(Errors::take)).flatten().flatten();
    let outcome = work();
    if error.is_some() {
        with_errors(|errors| errors.unseen = error);
        next::find(Errors::PLACEHOLDER);
    }
    outcome
}

/// The stand-in.
pub extern "C" fn dlerror() -> *mut c_char {
    let show = |errors: &mut Errors| {
        errors.seen = errors.take();
        errors.seen.as_ref().map_or(null_mut(), |text| text.as_ptr().cast_mut())
    };
    is_programs_call().then(|| with_errors(show)).flatten().unwrap_or_else(|| DLERROR.get()())
}
