//! Chooses and loads the process's one back end, when IR is first needed.
//!
//! An install keeps its back ends in `lib/jitney/`, as `llvm-MAJOR.so`. The file `backends` there has a line for each, the
//! preferred one first: its major, and the shared LLVM that it was built for. The static library has one linked in, and
//! looks no further.
//!
//! A back end is loaded into a scope of its own, so that nothing else binds to its LLVM or to the libraries which that
//! needs. That does not protect it in turn: the loader searches the global scope first, where a host may export an
//! LLVM of its own. Half of our LLVM would then use the host's variables, such as the list of targets. In such a process
//! the back end's scope is put first. Elsewhere it is not, since that also hides whatever a host has replaced on purpose.

use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Once, OnceLock};

use super::interface::{TABLE_SYMBOL, Table, VERSION};
use crate::error::{Error, Quoted, Result, error};
use crate::executor::program;
use crate::os::{self, Headroom, Library, background};

/// The variable in which a user names the back end, by its major or its path.
pub const CHOICE: &str = "JITNEY_LLVM_BACKEND";

/// Every copy of LLVM has these, even one that exports no C API. The last two exclude each other.
const LLVM_SYMBOLS: [&CStr; 4] = [
    c"LLVMContextCreate",
    c"_ZN4llvm11LLVMContextC1Ev",
    c"_ZN4llvm23EnableABIBreakingChecksE",
    c"_ZN4llvm24DisableABIBreakingChecksE",
];

static BACKEND: OnceLock<&'static Table> = OnceLock::new();
static HAS_INSTALL: AtomicBool = AtomicBool::new(true);

unsafe extern "C" {
    /// The start of the table that is linked in, or the zero in `unlinked.c`.
    safe static jitney_llvm_backend: u32;
}

/// The back end, which stays for good. A failure is not remembered, since it may be for want of memory or descriptors.
pub fn load() -> Result<&'static Table> {
    load_preferring(None)
}

/// The same in a helper process, which must have its host's LLVM.
pub fn load_major(major: u32) -> Result<&'static Table> {
    load_preferring(Some(major))
}

/// The back end for the LLVM that has this function. It loads none for another. The error completes "left to LLVM for".
pub fn load_for(function: u64) -> Result<&'static Table> {
    let file = os::library_at(function).unwrap_or_default();
    let hosts = Library::loaded(&file).and_then(|library| library.find(LLVM_SYMBOLS[0]));
    let Some(major) = hosts.and_then(os::library_at).and_then(|path| major_of(&path)) else {
        return Err(error!(WrongTarget, "the statically linked LLVM in {}", Quoted(file.to_bytes())));
    };
    let may_suit = |it: &Candidate| it.major.is_none_or(|its| its == major) && it.path.exists();
    if !candidates().is_ok_and(|candidates| candidates.iter().any(may_suit)) {
        return Err(error!(NoLlvm, "LLVM {major}, which has no back end; build Jitney with {major} in JITNEY_LLVM"));
    }
    let table = load_major(major).map_err(|cause| error!(NoLlvm, "LLVM {major}, whose back end failed: {cause}"))?;
    if hosts != Some(table.create_context as usize as u64) {
        let ours = table.llvm_major;
        return Err(error!(WrongTarget, "LLVM {major}, since Jitney already uses another LLVM, of version {ours}"));
    }
    Ok(table)
}

/// The major of the back end that is loaded or would be, if any is installed with its LLVM. This loads nothing.
///
/// Code that is compiled before LLVM is loaded must agree with that very LLVM, as on the alignment of an `i128`.
pub fn expected_major() -> Option<u32> {
    static EXPECTED: OnceLock<Option<u32>> = OnceLock::new();
    const ANY: u32 = u32::MAX;
    if BACKEND.get().is_some() || jitney_llvm_backend == VERSION {
        return load().ok().map(|table| table.llvm_major);
    }
    if let Some(&expected) = EXPECTED.get() {
        return expected;
    }
    let has_list = |folder: PathBuf| std::fs::metadata(folder.join("backends")).is_ok_and(|list| list.len() > 1);
    // A failure may be for want of descriptors, and then says nothing for later.
    let expected = match candidates() {
        Ok(candidates) => match candidates.iter().position(Candidate::has_llvm) {
            Some(1..) | None if is_short_of_descriptors() => return Some(ANY),
            found => found.map(|index| candidates[index].major.unwrap_or(ANY)),
        },
        Err(_) if os::trusted_variable(CHOICE).is_some_and(|choice| !choice.is_empty()) => Some(ANY),
        Err(_) if backend_folder().is_some_and(has_list) => return Some(ANY),
        Err(_) => None,
    };
    *EXPECTED.get_or_init(|| expected)
}

fn load_preferring(major: Option<u32>) -> Result<&'static Table> {
    if let Some(table) = BACKEND.get() {
        return Ok(table);
    }
    // No lock is held meanwhile: the loader has its own, which a caller in a library's constructor holds already.
    let table = if jitney_llvm_backend == VERSION {
        // SAFETY: a table begins with its version.
        unsafe { &*(&raw const jitney_llvm_backend).cast::<Table>() }
    } else {
        program::load_for_jitney(|| load_first(major))?
    };
    Ok(BACKEND.get_or_init(|| table))
}

/// The back end, for code that has something of LLVM's in hand, and so knows that [`load`] has succeeded.
#[inline]
pub fn backend() -> &'static Table {
    BACKEND.get().expect("the back end is loaded before any module is made")
}

/// Loads the back end and runs `work`, which uses it, where neither `fork` nor `exit` waits for that.
pub fn in_background<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    static PREPARED: Once = Once::new();
    if background::may_lack_llvm() {
        return Err(error!(InUse, "another thread was using LLVM when the process forked"));
    }
    // `exit` must wait for the loading too, or it would destroy LLVM's statics while they are being constructed.
    let load_and_work = || {
        background::run_between_forks(|| load().map(|table| PREPARED.call_once(|| prepare_for_exit(table))))?;
        (!background::is_exiting()).then(work).ok_or_else(exiting)?
    };
    background::run_in_llvm(load_and_work).ok_or_else(exiting)?
}

fn exiting() -> Error {
    error!(InUse, "the process is exiting")
}

fn prepare_for_exit(table: &Table) {
    let table = std::ptr::from_ref(table) as u64;
    let in_backends_scope = || Library::loaded(&os::library_at(table)?)?.find(LLVM_SYMBOLS[0]);
    // A static LLVM may export nothing.
    let in_llvm = in_backends_scope().unwrap_or(table);
    if let Some(library) = os::library_at(in_llvm).and_then(|path| Library::loaded(&path)) {
        background::stay_ahead_of(&library);
    }
    let code = os::addresses_of_library_at(in_llvm);
    // A thread must not be frozen with an allocator's lock held.
    if os::find_global_symbol(c"malloc").is_none_or(|malloc| !code.contains(&malloc)) {
        os::freeze::allow_within(code);
    }
}

/// The version of the back end's LLVM, such as "22.1.8".
pub fn llvm_version() -> Result<&'static CStr> {
    // SAFETY: it is a constant C string.
    Ok(unsafe { CStr::from_ptr(load()?.llvm_version) })
}

/// The shared LLVMs that the process has, each with its major. One that is in the global scope comes first.
pub fn loaded_llvms() -> Vec<(u32, CString)> {
    let global = os::find_global_symbol(LLVM_SYMBOLS[0]).and_then(os::library_at);
    let mut found: Vec<_> = os::loaded_libraries().into_iter().filter_map(|it| Some((major_of(&it)?, it))).collect();
    found.sort_by_cached_key(|(_, path)| Some(path) != global.as_ref());
    found
}

/// From the path of a shared LLVM, such as `libLLVM-14.so.1` or `libLLVM.so.22.1`.
pub fn major_of(path: &CStr) -> Option<u32> {
    let name = std::str::from_utf8(path.to_bytes().rsplit(|&byte| byte == b'/').next()?).ok()?;
    let version = ["libLLVM-", "libLLVM.so.", "libLLVMCore.so."].iter().find_map(|it| name.strip_prefix(it))?;
    version.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok()
}

fn load_first(preferred: Option<u32>) -> Result<&'static Table> {
    let mut candidates = candidates()?;
    candidates.sort_by_cached_key(|it| it.major != preferred);
    let mut failure = error!(NoLlvm, "this needs LLVM, and no back end could be loaded:");
    for Candidate { path, major, .. } in candidates {
        // The choice is for good, so a passing shortage must not make it.
        let cause = match open(&path, major).or_else(|_| open(&path, major)) {
            Ok(table) => return Ok(table),
            Err(cause) if is_short_of_resources() => return Err(error!(OutOfMemory, "LLVM cannot be loaded: {cause}")),
            Err(cause) => cause,
        };
        failure = failure.followed_by(format_args!("  {}: {cause}", Quoted(path.as_os_str().as_bytes())));
        if let Some(major) = major {
            failure = failure.followed_by(advice(major, path.exists()));
        }
    }
    Err(failure)
}

/// Of the descriptor and the address space that loading an LLVM takes.
fn is_short_of_resources() -> bool {
    const ROOM: u64 = 384 << 20;
    is_short_of_descriptors() || Headroom::of_process().require(ROOM).is_err()
}

fn is_short_of_descriptors() -> bool {
    std::fs::File::open("/").is_err_and(|cause| matches!(cause.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)))
}

fn advice(major: u32, is_installed: bool) -> String {
    if is_installed {
        format!("    install LLVM {major}'s shared library, such as the package libllvm{major}")
    } else {
        format!("    build Jitney with {major} in JITNEY_LLVM")
    }
}

/// The `jitney` program of the install that the back ends come from, if it is there.
pub fn installed_program() -> Option<PathBuf> {
    let folder = backend_folder()?;
    let program = folder.parent()?.with_file_name("bin").join("jitney");
    (jitney_llvm_backend != VERSION && folder.is_dir() && program.is_file()).then_some(program)
}

/// Says that this Jitney is a part of someone's program, whose neighbours in the file system are strangers. Its install is then the
/// one that has the back end which the user names, if any.
pub fn leave_install() {
    HAS_INSTALL.store(false, Ordering::Relaxed);
}

fn backend_folder() -> Option<PathBuf> {
    if !HAS_INSTALL.load(Ordering::Relaxed) {
        let backend =
            std::fs::canonicalize(os::trusted_variable(CHOICE).filter(|it| it.as_bytes().contains(&b'/'))?).ok()?;
        return backend.parent().filter(|folder| folder.ends_with("lib/jitney")).map(Into::into);
    }
    let own = os::own_file().unwrap_or_default();
    let folder = own.path.parent().unwrap_or(Path::new("/"));
    Some(if own.is_program { folder.with_file_name("lib").join("jitney") } else { folder.join("jitney") })
}

/// A back end to try.
struct Candidate {
    path: PathBuf,
    /// One that the user names by its path may have any.
    major: Option<u32>,
    /// Where its shared LLVM was when it was built.
    llvm: Option<PathBuf>,
}

impl Candidate {
    fn has_llvm(&self) -> bool {
        let is_elsewhere = |name: &OsStr| CString::new(name.as_bytes()).is_ok_and(|name| Library::exists(&name));
        self.llvm.as_ref().is_none_or(|llvm| llvm.exists() || llvm.file_name().is_some_and(is_elsewhere))
    }
}

/// In the order that they are tried.
fn candidates() -> Result<Vec<Candidate>> {
    let choice = os::trusted_variable(CHOICE).filter(|choice| !choice.is_empty());
    if let Some(path) = choice.as_ref().filter(|choice| choice.as_bytes().contains(&b'/')) {
        return Ok(vec![Candidate { path: path.into(), major: None, llvm: None }]);
    }
    let folder = backend_folder().ok_or_else(|| {
        error!(
            NoLlvm,
            "this needs LLVM; set {CHOICE} to the path of an installed back end, such as P/lib/jitney/llvm-22.so"
        )
    })?;
    let numbered =
        |major: u32, llvm| Candidate { path: folder.join(format!("llvm-{major}.so")), major: Some(major), llvm };
    if let Some(choice) = choice {
        return match choice.to_str().and_then(|text| text.parse().ok()) {
            Some(major) => Ok(vec![numbered(major, None)]),
            None => Err(error!(
                NoLlvm,
                "{CHOICE} is {}, but must be a major version of LLVM or the path of a back end",
                Quoted(choice.as_bytes())
            )),
        };
    }
    let list = folder.join("backends");
    let text = std::fs::read_to_string(&list).map_err(|cause| no_list(&list, &cause))?;
    let parse = |line: &str| {
        let (major, llvm) =
            line.trim().split_once(' ').map_or((line.trim(), None), |(major, llvm)| (major, Some(llvm.into())));
        Some(numbered(major.parse().ok()?, llvm))
    };
    let mut candidates = Vec::from_iter(text.lines().filter_map(parse));
    if candidates.is_empty() {
        return Err(error!(NoLlvm, "this needs LLVM, and this Jitney was built without LLVM (JITNEY_LLVM=OFF)"));
    }
    // With the back end for the host's own LLVM, the host's modules work, and no second LLVM is loaded.
    let loaded = loaded_llvms();
    let rank =
        |it: &Candidate| loaded.iter().position(|(its, _)| Some(*its) == it.major).map_or(u64::MAX, |it| it as u64);
    candidates.sort_by_cached_key(rank);
    Ok(candidates)
}

fn no_list(path: &Path, cause: &std::io::Error) -> Error {
    let path = Quoted(path.as_os_str().as_bytes());
    error!(NoLlvm, "this needs LLVM, and the list of back ends, {path}, cannot be read: {cause}").followed_by(format_args!(
        "  this Jitney was built without LLVM or has been parted from lib/jitney; {CHOICE} can give a back end's path"
    ))
}

fn open(path: &Path, major: Option<u32>) -> Result<&'static Table, String> {
    let path = CString::new(path.to_owned().into_os_string().into_vec()).map_err(|cause| cause.to_string())?;
    let library = if exports_other_llvm(major) { Library::open_self_first(&path) } else { Library::open(&path) }?;
    let table = library.find(TABLE_SYMBOL).ok_or("it is no back end")? as *const Table;
    // SAFETY: every table begins with its version.
    let version = unsafe { table.cast::<u32>().read() };
    if version != VERSION {
        return Err(format!("it has version {version} of the interface, and this Jitney needs version {VERSION}"));
    }
    std::mem::forget(library);
    // SAFETY: it is a table of this version, in a library that is never closed.
    Ok(unsafe { &*table })
}

/// Whether the global scope has a static LLVM, or a shared one of another major. The wheel's back ends would bind even to
/// that, since they ask for no version of a symbol.
fn exports_other_llvm(major: Option<u32>) -> bool {
    let mut definers = LLVM_SYMBOLS.into_iter().filter_map(os::find_global_symbol).filter_map(os::library_at);
    definers.any(|path| major_of(&path).is_none_or(|its| major.is_some_and(|ours| ours != its)))
}

#[cfg(test)]
mod tests {
    use super::major_of;

    #[test]
    fn a_shared_llvm_is_known_by_its_name() {
        assert_eq!(major_of(c"/usr/lib/libLLVM-14.so.1"), Some(14));
        assert_eq!(major_of(c"/opt/llvm-9/lib/libLLVM.so.22.1"), Some(22));
        assert_eq!(major_of(c"libLLVMCore.so.18.1"), Some(18));
        assert_eq!(major_of(c"/libLLVM-15/libz.so.1"), None);
        assert_eq!(major_of(c""), None);
    }
}
