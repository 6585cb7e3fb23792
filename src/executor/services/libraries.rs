//! Opening shared libraries and finding their symbols, as LLVM's controllers expect.

use std::ffi::CString;
use std::sync::{Arc, Mutex};

use super::wrapper;
use crate::error::{Result, error};
use crate::executor::wire::names;
use crate::executor::{Bootstrap, host_symbols};
use crate::os::{Library, lock};

/// The process's, because `resolve` takes no instance. They stay loaded.
static LIBRARIES: Mutex<Vec<Arc<Library>>> = Mutex::new(Vec::new());
/// The handle of the process itself. Those of the libraries follow.
const PROCESS: u64 = 1;

/// An address, its flags, and flags for the target.
type Definition = (u64, u8, u8);
const EXPORTED: u8 = 0x10;

fn open((_instance, path, mode): (u64, CString, u64)) -> Result<u64> {
    if mode != 0 {
        return Err(error!(InvalidArgument, "a library cannot be opened with the mode {mode}"));
    } else if path.is_empty() {
        return Ok(PROCESS);
    }
    let library = Library::open_globally(&path).map_err(|cause| error!(Io, "{cause}"))?;
    let mut libraries = lock(&LIBRARIES);
    libraries.push(Arc::new(library));
    Ok(PROCESS + libraries.len() as u64)
}

fn resolve((handle, names): (u64, Vec<(CString, bool)>)) -> Result<Vec<Option<Definition>>> {
    let library = handle.checked_sub(PROCESS + 1).and_then(|index| lock(&LIBRARIES).get(index as usize).cloned());
    if library.is_none() && handle != PROCESS {
        return Err(error!(InvalidArgument, "no library has the handle {handle:#x}"));
    }
    let define = |(name, is_required): (CString, bool)| match library
        .as_ref()
        .map_or_else(|| host_symbols::find(&name), |library| library.find(&name))
    {
        Some(address) => Some((address, EXPORTED, 0)),
        None => (!is_required).then_some((0, EXPORTED, 0)),
    };
    Ok(names.into_iter().map(define).collect())
}

pub fn add(bootstrap: &mut Bootstrap) -> Result<()> {
    let instance = &raw const LIBRARIES as u64;
    bootstrap.add_symbols(&[
        (names::LIBRARIES, instance),
        (names::OPEN, wrapper!(open)),
        (names::RESOLVE, wrapper!(resolve)),
    ])
}
