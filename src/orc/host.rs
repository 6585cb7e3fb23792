//! The host's LLVM. This library links none, so that it can be put into a process that has any, or none at all.
//!
//! Errors, messages and buffers are made with the host's own functions, so that the host can read the error even when
//! there is no back end for its LLVM.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::{Mutex, OnceLock};

use jitney::compile::llvm::{self, loaded_llvms};
use jitney::engine::lljit;
use jitney::error::{Result, error};
use jitney::os::{self, Library, lock};
use jitney::statistics;

pub type LLVMErrorRef = *mut c_void;

/// The host's LLVM, if `jitney exec` has said which that is.
static ATTACHED: OnceLock<Library> = OnceLock::new();

/// For `src/preload/`: whether this library serves the LLVM that has a function. The answer for an LLVM never changes.
#[unsafe(no_mangle)]
extern "C" fn jitney_attach(function: u64) -> bool {
    static ANSWERS: Mutex<BTreeMap<CString, bool>> = Mutex::new(BTreeMap::new());
    let path = os::library_at(function).unwrap_or_default();
    if let Some(&answer) = lock(&ANSWERS).get(&path) {
        return answer;
    }
    let (backend, library) = (llvm::load_for(function), Library::loaded(&path));
    *lock(&ANSWERS).entry(path).or_insert_with(|| match backend {
        Ok(_) => library.map(|library| ATTACHED.get_or_init(|| library)).is_some(),
        Err(reason) => {
            statistics::left_to_llvm(&reason.to_string());
            false
        }
    })
}

/// For `src/preload/lljit.c`.
#[unsafe(no_mangle)]
unsafe extern "C" fn jitney_configure_lljit(function: u64, builder: *mut c_void) {
    if jitney_attach(function) {
        // SAFETY: the builder is of the back end's LLVM, and the table is the one that the back end was built for.
        unsafe { (llvm::backend().configure_lljit)((&raw const lljit::CALLS).cast(), builder) };
    }
}

/// The address of a function of the host's LLVM. A host that hides its LLVM gets that of the back end.
fn find(name: &CStr) -> Option<u64> {
    if let Some(llvm) = ATTACHED.get() {
        return llvm.find(name);
    }
    let find_shared = || Library::loaded(&loaded_llvms().first()?.1)?.find(name);
    os::find_global_symbol(name).or_else(find_shared).or_else(|| llvm::load().ok().and_then(|_| find_shared()))
}

/// Declares functions of LLVM's C API that are the same in every version. Each is looked up at its first call.
macro_rules! functions {
    ($(fn $name:ident($($argument:ident: $kind:ty),*) -> $result:ty;)*) => {$(
        pub unsafe fn $name($($argument: $kind),*) -> $result {
            type Function = unsafe extern "C" fn($($kind),*) -> $result;
            static ADDRESS: OnceLock<u64> = OnceLock::new();
            let address = ADDRESS.get_or_init(|| {
                let name = CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes());
                name.ok().and_then(find).expect("a host of ORC's C API has an LLVM")
            });
            // SAFETY: that is the function's type, and the caller promises what LLVM's header asks for.
            unsafe { std::mem::transmute::<u64, Function>(*address)($($argument),*) }
        }
    )*};
}

functions! {
    fn LLVMContextCreate() -> *mut c_void;
    fn LLVMCreateGDBRegistrationListener() -> *mut c_void;
    fn LLVMCreateMessage(text: *const c_char) -> *mut c_char;
    fn LLVMDisposeMessage(text: *mut c_char) -> ();
    fn LLVMGetDefaultTargetTriple() -> *mut c_char;
    fn LLVMGetTargetMachineCPU(machine: *mut c_void) -> *mut c_char;
    fn LLVMGetTargetMachineFeatureString(machine: *mut c_void) -> *mut c_char;
    fn LLVMCreateStringError(text: *const c_char) -> LLVMErrorRef;
    fn LLVMGetErrorMessage(error: LLVMErrorRef) -> *mut c_char;
    fn LLVMDisposeErrorMessage(text: *mut c_char) -> ();
    fn LLVMCreateMemoryBufferWithMemoryRangeCopy(start: *const c_char, size: usize, name: *const c_char) -> *mut c_void;
    fn LLVMGetBufferStart(buffer: *mut c_void) -> *const c_char;
    fn LLVMGetBufferSize(buffer: *mut c_void) -> usize;
    fn LLVMDisposeMemoryBuffer(buffer: *mut c_void) -> ();
}

/// # Safety
/// It is a message of LLVM's, which the caller gives up.
pub unsafe fn take_message(text: *mut c_char) -> CString {
    // SAFETY: the caller's promise.
    unsafe {
        let copy = CString::from(CStr::from_ptr(text));
        LLVMDisposeMessage(text);
        copy
    }
}

/// How the host's LLVM spells this machine, such as `x86_64-redhat-linux-gnu`.
pub fn triple() -> &'static CStr {
    static TRIPLE: OnceLock<CString> = OnceLock::new();
    TRIPLE.get_or_init(|| {
        // SAFETY: it gives a message, which is ours to dispose of.
        let theirs = unsafe { take_message(LLVMGetDefaultTargetTriple()) };
        // A cross compiler's default is another machine.
        if os::runs_here(&theirs.to_string_lossy()) { theirs } else { os::TRIPLE.into() }
    })
}

/// The major version of the API that the host was compiled for, or zero if nothing tells.
pub fn major() -> u32 {
    if check().is_ok() { llvm::backend().llvm_major } else { loaded_llvms().first().map_or(0, |&(major, _)| major) }
}

/// Loads the back end. Fails unless that has the host's copy of LLVM, whose objects it could otherwise not use.
pub fn check() -> Result<()> {
    static HAS_PASSED: OnceLock<()> = OnceLock::new();
    if HAS_PASSED.get().is_some() {
        return Ok(());
    }
    let hosts = find(c"LLVMContextCreate");
    let backend = llvm::load()?;
    if hosts == Some(backend.create_context as usize as u64) {
        HAS_PASSED.get_or_init(|| ());
        return Ok(());
    }
    let ours = backend.llvm_major;
    let path = hosts.and_then(os::library_at);
    Err(match loaded_llvms().into_iter().find(|(_, its_path)| Some(its_path) == path.as_ref()) {
        Some((theirs, path)) => error!(
            WrongTarget,
            "this process has LLVM {theirs} ({}), but Jitney's back end uses another, of version {ours}; \
             build Jitney with {theirs} in JITNEY_LLVM, or with that LLVM's llvm-config in JITNEY_LLVM_CONFIG",
            path.to_string_lossy()
        ),
        None => error!(WrongTarget, "libjitney-orc needs a host that uses LLVM as a shared library"),
    })
}
