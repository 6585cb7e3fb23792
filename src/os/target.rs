//! This machine, as compilers and linkers know it.

use std::ffi::CStr;
use std::path::{Path, PathBuf};

use super::Arch;

/// What LLVM calls it.
pub const TRIPLE: &CStr = Arch::HOST.triple();

/// How LLVM lays out its data, as the newest version spells that.
pub const DATA_LAYOUT: &CStr = Arch::HOST.data_layout();

/// Whether a triple has this CPU, and either Linux with ordinary pointers or no system in particular.
pub fn runs_here(triple: &str) -> bool {
    Arch::of_triple(triple) == Some(Arch::HOST)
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
