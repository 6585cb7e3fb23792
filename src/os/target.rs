//! This machine, as compilers and linkers know it.

use std::ffi::CStr;
use std::path::{Path, PathBuf};

/// What LLVM calls it.
#[cfg(target_arch = "x86_64")]
pub const TRIPLE: &CStr = c"x86_64-pc-linux-gnu";

/// How LLVM lays out its data, as the newest version spells that.
#[cfg(target_arch = "x86_64")]
pub const DATA_LAYOUT: &CStr = c"e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128";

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
    let mut folders = paths_in("LIBRARY_PATH");
    // A gcc that is installed apart from the system keeps its runtimes under its own prefix.
    if let Some(prefix) = compiler_prefix().filter(|prefix| prefix != Path::new("/usr")) {
        let own = gcc_folders(&prefix);
        if !own.is_empty() {
            folders.extend(own.into_iter().chain([prefix.join("lib64"), prefix.join("lib")]));
        }
    }
    folders.extend(gcc_folders(Path::new("/usr")));
    for folder in [&format!("lib/{}-linux-gnu", std::env::consts::ARCH), "lib64", "lib"] {
        folders.extend(["/usr/local", "/usr", "/"].map(|prefix| Path::new(prefix).join(folder)));
    }
    folders
}

fn paths_in(variable: &str) -> Vec<PathBuf> {
    super::trusted_variable(variable).iter().flat_map(std::env::split_paths).collect()
}

/// Where the first C compiler on the `PATH` is installed.
fn compiler_prefix() -> Option<PathBuf> {
    let mut programs = paths_in("PATH").into_iter().flat_map(|folder| [folder.join("gcc"), folder.join("cc")]);
    let program = programs.find_map(|program| program.canonicalize().ok())?;
    Some(program.parent()?.parent()?.into())
}

/// Each `lib/gcc/TRIPLE/VERSION` for this machine under a prefix, the newest first.
fn gcc_folders(prefix: &Path) -> Vec<PathBuf> {
    let children = |folder: PathBuf| std::fs::read_dir(folder).into_iter().flatten().flatten();
    let targets = ["lib/gcc", "lib64/gcc"].into_iter().flat_map(|folder| children(prefix.join(folder)));
    let ours = targets.filter(|target| target.file_name().to_str().is_some_and(runs_here));
    let mut versions: Vec<PathBuf> = ours.flat_map(|target| children(target.path())).map(|it| it.path()).collect();
    let major = |folder: &PathBuf| folder.file_name()?.to_str()?.split('.').next()?.parse::<u32>().ok();
    versions.sort_by_key(|folder| std::cmp::Reverse(major(folder)));
    versions
}
