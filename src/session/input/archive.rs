//! Archives, whose members become units when a lookup needs them.

use std::cell::Cell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use super::{NewUnit, copy};
use crate::compile::{CompileOptions, InputKind, is_bitcode};
use crate::error::{Quoted, Result, error};
use crate::limits::Limit;
use crate::link::{Archive, SymbolList};
use crate::session::state::State;
use crate::session::symbols::{Contents, Members, Module};
use crate::session::unit::UnitId;
use crate::session::{LibraryId, ModuleId, ModuleOptions, Session};
use crate::timing::Phase;

/// `folder` is where a thin archive's members are.
pub fn read(session: &Session, bytes: &[u8], folder: Option<&Path>) -> Result<Archive> {
    let total = Cell::new(0);
    let read_member = |name: &[u8]| {
        let Some(folder) = folder else {
            return Err(error!(InvalidArgument, "a thin archive refers to other files, so it must be added as a file"));
        };
        let member = session.read_file(&folder.join(OsStr::from_bytes(name)))?;
        total.update(|total| total + member.len() as u64);
        session.limits.check(Limit::ModuleBytes, total.get())?;
        Ok(member)
    };
    // Archives may hold anything beside objects, such as a compiler's metadata.
    let symbols_of = |member: &[u8]| match InputKind::of(member) {
        Ok(InputKind::Object) => session.symbols_of_object(member),
        Ok(InputKind::Ir) if is_bitcode(member) => session.driver().list_symbols(member),
        _ => Ok(SymbolList::default()),
    };
    session.timers.time(Phase::Read, || Archive::read(copy(bytes)?, read_member, symbols_of))
}

pub fn add(session: &Session, library: LibraryId, archive: Archive, options: &ModuleOptions) -> Result<ModuleId> {
    let members = Members {
        is_pulled: vec![false; archive.member_count() as usize],
        archive: Arc::new(archive),
        options: options.compile.choice_of_compiler_with(CompileOptions::default()),
    };
    let module = Module::with_options(library, Contents::Archive(Box::new(members)), options);
    session.write().symbols.insert_module(module)
}

/// Makes a member a unit, unless another thread has done so or removed the archive.
pub fn pull_member(session: &Session, id: ModuleId, index: u32) -> Result<Option<UnitId>> {
    let state = session.read();
    let Some((module, members)) = unpulled(&state, id, index) else { return Ok(None) };
    let archive = members.archive.clone();
    let library = module.library;
    let options = ModuleOptions { name: module.name.clone(), compile: members.options.clone(), ..Default::default() };
    drop(state);

    let (name, bytes) = archive.member(index);
    let unit = InputKind::of(bytes)
        .and_then(|kind| NewUnit::read(session, library, kind, bytes, &options.compile))
        .map_err(|failure| options.blame(failure.within(format_args!("member {}", Quoted(name)))))?;

    let state = &mut *session.write();
    if unpulled(state, id, index).is_none() {
        return Ok(None);
    }
    state.symbols.insert_unit(&mut state.units, id, Some(index), unit.symbols, unit.state).map(Some)
}

fn unpulled(state: &State, id: ModuleId, index: u32) -> Option<(&Module, &Members)> {
    let module = state.symbols.modules.get(id)?;
    let members = module.members()?;
    (!members.is_pulled[index as usize]).then_some((module, members))
}
