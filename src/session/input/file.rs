//! Adding files, including those that only make sense as files: shared libraries and linker scripts.

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::add_bytes;
use crate::compile::InputKind;
use crate::error::{Quoted, Result, error};
use crate::limits::Limit;
use crate::link::{ScriptInput, read_script};
use crate::os;
use crate::session::symbols::{Contents, Module, SharedLibraryGenerator};
use crate::session::{LibraryId, ModuleId, ModuleOptions, Session};

/// How deep into a chain of scripts a message names them.
const MOST_BLAMED: u64 = 8;

/// `depth` counts the linker scripts that led to the file.
pub fn add(
    session: &Session,
    library: LibraryId,
    path: &Path,
    bytes: &[u8],
    options: &ModuleOptions,
    depth: u64,
) -> Result<ModuleId> {
    let name = options.name.clone().or(Some(path.as_os_str().as_bytes().into()));
    let options = &ModuleOptions { name, ..options.clone() };
    let added = match InputKind::of(bytes) {
        Ok(InputKind::SharedLibrary | InputKind::Script) if options.is_private => {
            Err(error!(InvalidArgument, "a shared library or a linker script cannot be private"))
        }
        Ok(InputKind::SharedLibrary) => add_shared_library(session, library, path, options),
        Ok(InputKind::Script) => add_script(session, library, bytes, path.parent().unwrap_or(path), options, depth),
        _ => return add_bytes(session, library, bytes, path.parent(), options),
    };
    added.map_err(|failure| if depth > MOST_BLAMED { failure } else { options.blame(failure) })
}

fn add_shared_library(session: &Session, library: LibraryId, path: &Path, options: &ModuleOptions) -> Result<ModuleId> {
    session.loader.admit_constructors("a shared library's constructors")?;
    // The loader would search for a bare name, and an executor may be in another folder.
    let path = std::path::absolute(path).map_err(|cause| error!(Io, "{cause}"))?;
    let handle = session.executor.open_library(&CString::new(path.as_os_str().as_bytes()).unwrap_or_default())?;
    let symbols = &mut session.write().symbols;
    let serial = symbols.next_serial();
    let contents = Contents::SharedLibrary { generator: serial, handle };
    let module = symbols.insert_module(Module::with_options(library, contents, options))?;
    let generator = Arc::new(SharedLibraryGenerator { handle, module });
    symbols.libraries.require_mut(library)?.generators.push((serial, generator));
    Ok(module)
}

fn add_script(
    session: &Session,
    library: LibraryId,
    text: &[u8],
    folder: &Path,
    options: &ModuleOptions,
    depth: u64,
) -> Result<ModuleId> {
    session.limits.check(Limit::Nesting, depth + 1).map_err(|it| it.within("linker scripts that name each other"))?;
    let inputs = read_script(text)?;
    let folders = [&[folder.into(), ".".into()], &options.library_folders[..]].concat();
    let part_options = ModuleOptions { name: None, ..options.clone() };
    let mut parts = Vec::new();
    let add_all = || {
        for input in inputs {
            let path = match input {
                ScriptInput::File(name) => find_library(&[b":", name].concat(), &folders)?,
                ScriptInput::Library(name) => find_library(name, &folders)?,
            };
            parts.push(add(session, library, &path, &session.read_file(&path)?, &part_options, depth + 1)?);
        }
        let module = Module::with_options(library, Contents::Script(parts.as_slice().into()), options);
        session.write().symbols.insert_module(module)
    };
    let added = add_all();
    if added.is_err() {
        // The error to report is the first.
        _ = session.remove_modules(&parts);
    }
    added
}

/// What a system linker takes for `-l` with this name: the first shared library or archive in `folders`, and then in
/// the system's. A name that begins with a colon is that of a file.
pub fn find_library(name: &[u8], folders: &[PathBuf]) -> Result<PathBuf> {
    let files = match name.strip_prefix(b":") {
        Some(file) => vec![file.to_vec()],
        None => [&b".so"[..], b".a"].map(|suffix| [b"lib", name, suffix].concat()).into(),
    };
    let find_in = |folder: &PathBuf| files.iter().map(|it| folder.join(OsStr::from_bytes(it))).find(|it| it.is_file());
    folders.iter().find_map(find_in).or_else(|| os::library_folders().iter().find_map(find_in)).ok_or_else(|| {
        let files: Vec<_> = files.iter().map(|file| Quoted(file).to_string()).collect();
        error!(Io, "cannot find {} in the library folders", files.join(" or "))
    })
}
