//! This machine, as compilers and linkers know it.

use std::ffi::CStr;
use std::path::PathBuf;

/// What LLVM calls it.
#[cfg(target_arch = "x86_64")]
pub const TRIPLE: &CStr = c"x86_64-pc-linux-gnu";

/// What ELF calls it.
#[cfg(target_arch = "x86_64")]
pub const ELF_MACHINE: u16 = libc::EM_X86_64;

/// Whether a triple has this CPU, and either Linux with ordinary pointers or no system in particular.
pub fn runs_here(triple: &str) -> bool {
    let mut parts = triple.split('-');
    let is_linux = triple.contains("-linux") && !triple.ends_with("32");
    parts.next() == Some(std::env::consts::ARCH)
        && (is_linux || parts.all(|part| ["unknown", "pc", "none", "elf", ""].contains(&part)))
}

/// Where a compiler driver has the linker look for libraries: `LIBRARY_PATH`, gcc's own folders, then the system's.
pub fn library_folders() -> Vec<PathBuf> {
    let cpu = std::env::consts::ARCH;
    let children = |folder: PathBuf| std::fs::read_dir(folder).into_iter().flatten().flatten();
    let targets = children("/usr/lib/gcc".into()).filter(|it| it.file_name().to_str().is_some_and(runs_here));
    let mut versions: Vec<PathBuf> = targets.flat_map(|target| children(target.path())).map(|it| it.path()).collect();
    let major = |folder: &PathBuf| folder.file_name()?.to_str()?.split('.').next()?.parse::<u32>().ok();
    versions.sort_by_key(|folder| std::cmp::Reverse(major(folder)));
    let system = [format!("lib/{cpu}-linux-gnu"), "lib64".into(), "lib".into()]
        .map(|folder| ["/usr/local", "/usr", ""].map(|prefix| format!("{prefix}/{folder}").into()));
    let chosen = std::env::var_os("LIBRARY_PATH");
    chosen.iter().flat_map(std::env::split_paths).chain(versions).chain(system.into_iter().flatten()).collect()
}
