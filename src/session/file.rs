//! Adding files, including those that only make sense as files: shared libraries and linker scripts.

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::generator::SharedLibraryGenerator;
use super::state::{Contents, LibraryId, ModuleId};
use super::{ModuleOptions, Session};
use crate::compile::InputKind;
use crate::error::{Quoted, Result, error};
use crate::limits::Limit;
use crate::link::{ScriptInput, read_script};
use crate::os;

/// How deep into a chain of scripts a message names them.
const MOST_BLAMED: u64 = 8;

impl Session {
    /// Adds a file. The module is named after it, unless the options name it.
    pub fn add_file(&self, library: LibraryId, path: &Path, options: &ModuleOptions) -> Result<ModuleId> {
        self.add_content(library, path, &self.read_file(path)?, options)
    }

    /// The same for a file that has been read.
    pub fn add_content(
        &self,
        library: LibraryId,
        path: &Path,
        bytes: &[u8],
        options: &ModuleOptions,
    ) -> Result<ModuleId> {
        self.add_nested_file(library, path, bytes, options, 0)
    }

    fn add_nested_file(
        &self,
        library: LibraryId,
        path: &Path,
        bytes: &[u8],
        options: &ModuleOptions,
        depth: u64,
    ) -> Result<ModuleId> {
        let name = options.name.clone().or(Some(path.as_os_str().as_bytes().into()));
        let options = &ModuleOptions { name, ..options.clone() };
        match InputKind::of(bytes) {
            Ok(InputKind::SharedLibrary | InputKind::Script) if options.is_private => {
                Err(error!(InvalidArgument, "a shared library or a linker script cannot be private"))
            }
            Ok(InputKind::SharedLibrary) => self.add_shared_library(library, path, options),
            Ok(InputKind::Script) => self.add_script(library, bytes, path.parent().unwrap_or(path), options, depth),
            _ => return self.add_from(library, bytes, path.parent(), options),
        }
        .map_err(|failure| if depth > MOST_BLAMED { failure } else { options.blame(failure) })
    }

    fn add_shared_library(&self, library: LibraryId, path: &Path, options: &ModuleOptions) -> Result<ModuleId> {
        // The loader would search for a bare name, and an executor may be in another folder.
        let path = std::path::absolute(path).map_err(|cause| error!(Io, "{cause}"))?;
        let handle = self.executor.open_library(&CString::new(path.as_os_str().as_bytes()).unwrap_or_default())?;
        let mut state = self.write();
        let generator = state.next_serial();
        let module =
            state.insert_module(library, options.name.clone(), false, Contents::SharedLibrary { generator, handle })?;
        state.library_mut(library)?.generators.push((generator, Arc::new(SharedLibraryGenerator { handle, module })));
        Ok(module)
    }

    fn add_script(
        &self,
        library: LibraryId,
        text: &[u8],
        folder: &Path,
        options: &ModuleOptions,
        depth: u64,
    ) -> Result<ModuleId> {
        self.limits.check(Limit::Nesting, depth + 1).map_err(|it| it.within("linker scripts that name each other"))?;
        let folders = [&[folder.into(), ".".into()], &options.library_folders[..]].concat();
        let (mut parts, part_options) = (Vec::new(), ModuleOptions { name: None, ..options.clone() });
        let add_parts = read_script(text)?.into_iter().try_for_each(|input| {
            let path = match input {
                ScriptInput::File(name) => find_library(&[b":", name].concat(), &folders)?,
                ScriptInput::Library(name) => find_library(name, &folders)?,
            };
            self.add_nested_file(library, &path, &self.read_file(&path)?, &part_options, depth + 1)
                .map(|part| parts.push(part))
        });
        let contents = Contents::Script(parts.as_slice().into());
        (add_parts.and_then(|()| self.write().insert_module(library, options.name.clone(), false, contents)))
            .inspect_err(|_| drop(self.remove_modules(&parts)))
    }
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
