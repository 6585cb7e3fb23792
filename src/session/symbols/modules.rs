//! Modules: what the host adds and removes.

use std::sync::Arc;

use slotmap::SlotMap;
use smallvec::SmallVec;

use super::{Definition, LibraryId, Scope, removed};
use crate::compile::{CompileOptions, Digest, SymbolTypes};
use crate::error::{Named, Quoted, Result};
use crate::link::{Archive, Symbol, SymbolState};
use crate::session::ModuleOptions;
use crate::session::input::Spared;
use crate::session::redefinition::Unlisted;
use crate::session::unit::{Unit, UnitId};

slotmap::new_key_type! {
    /// Names a module of one session. It is never reused.
    pub struct ModuleId;
}

#[derive(Default)]
pub struct Modules {
    all: SlotMap<ModuleId, Box<Module>>,
    /// Those that are more than absolute symbols.
    count: u64,
}

pub struct Module {
    pub library: LibraryId,
    pub name: Option<Box<[u8]>>,
    pub serial: u64,
    /// Among its library's modules.
    pub(super) position: u32,
    pub is_private: bool,
    /// See [`crate::session::Session::release`].
    pub is_released: bool,
    pub digest: Option<Digest>,
    /// See [`ModuleOptions::ir`].
    pub ir: Option<Arc<[u8]>>,
    pub types: Option<Arc<SymbolTypes>>,
    pub contents: Contents,
    pub units: SmallVec<[UnitId; 1]>,
    pub spared: Option<Box<Spared>>,
    pub unlisted: Option<Box<Unlisted>>,
}

pub enum Contents {
    Code,
    AbsoluteSymbols,
    Archive(Box<Members>),
    /// Its units are the symbols that the generator with this serial number has found so far.
    SharedLibrary {
        generator: u64,
        /// The executor's.
        handle: u64,
    },
    /// The modules that a linker script lists.
    Script(Box<[ModuleId]>),
}

/// An archive, and which of its members have become units.
pub struct Members {
    pub archive: Arc<Archive>,
    pub is_pulled: Vec<bool>,
    /// For those that are IR.
    pub options: CompileOptions,
}

impl Module {
    /// A public module with no name.
    pub fn new(library: LibraryId, contents: Contents) -> Box<Module> {
        let units = SmallVec::new();
        Box::new(Module {
            library,
            name: None,
            serial: 0,
            position: 0,
            is_private: false,
            is_released: false,
            digest: None,
            ir: None,
            types: None,
            contents,
            units,
            spared: None,
            unlisted: None,
        })
    }

    pub fn with_options(library: LibraryId, contents: Contents, options: &ModuleOptions) -> Box<Module> {
        let mut module = Module::new(library, contents);
        module.name = options.name.clone();
        module.is_private = options.is_private;
        module.digest = options.digest;
        module.ir = options.ir.clone();
        module.types = options.types.clone();
        module.unlisted = options.unlisted.as_ref().map(Unlisted::new);
        module
    }

    pub fn members(&self) -> Option<&Members> {
        match &self.contents {
            Contents::Archive(members) => Some(members),
            _ => None,
        }
    }

    pub fn scope(&self, id: ModuleId) -> Scope {
        if self.is_private { Scope::Private(id) } else { Scope::Library(self.library) }
    }

    /// Those of other modules that stand in for its own.
    pub fn spared_definitions(&self) -> &[Definition] {
        self.spared.as_ref().map_or(&[], |spared| &spared.definitions)
    }

    /// Whether it offers one of its units' symbols to others, be that through a REPL's stub.
    pub fn exports(&self, name: &[u8], symbol: &Symbol) -> bool {
        symbol.state != SymbolState::Internal || self.unlisted.as_ref().is_some_and(|unlisted| unlisted.has(name))
    }

    pub(super) fn set_pulled(&mut self, member: Option<u32>, is_pulled: bool) {
        if let (Some(member), Contents::Archive(members)) = (member, &mut self.contents) {
            members.is_pulled[member as usize] = is_pulled;
        }
    }

    /// The name of the archive's member that a unit is.
    fn member_name(&self, unit: &Unit) -> Option<&[u8]> {
        Some(self.members()?.archive.member(unit.member?).0)
    }

    fn is_counted(&self) -> bool {
        !matches!(self.contents, Contents::AbsoluteSymbols)
    }
}

impl Modules {
    pub(super) fn insert(&mut self, module: Box<Module>) -> ModuleId {
        self.count += u64::from(module.is_counted());
        self.all.insert(module)
    }

    pub(super) fn remove(&mut self, id: ModuleId) -> Option<Box<Module>> {
        let module = self.all.remove(id)?;
        self.count -= u64::from(module.is_counted());
        Some(module)
    }

    pub fn get_mut(&mut self, id: ModuleId) -> Option<&mut Module> {
        self.all.get_mut(id).map(Box::as_mut)
    }

    pub fn require_mut(&mut self, id: ModuleId) -> Result<&mut Module> {
        self.get_mut(id).ok_or_else(|| removed("module"))
    }

    pub fn get(&self, id: ModuleId) -> Option<&Module> {
        self.all.get(id).map(Box::as_ref)
    }

    pub fn require(&self, id: ModuleId) -> Result<&Module> {
        self.get(id).ok_or_else(|| removed("module"))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Module> {
        self.all.values().map(Box::as_ref)
    }

    /// The modules that are more than absolute symbols.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The modules, followed by those that the linker scripts among them list.
    pub fn with_parts(&self, modules: &[ModuleId]) -> Result<SmallVec<[ModuleId; 1]>> {
        let mut all = SmallVec::from_slice(modules);
        let mut expanded = 0;
        while let Some(&module) = all.get(expanded) {
            if let Contents::Script(parts) = &self.require(module)?.contents {
                all.extend(parts.iter().copied().filter(|&part| self.all.contains_key(part)));
            }
            expanded += 1;
        }
        Ok(all)
    }

    /// Names a unit for a listener.
    pub fn name_of(&self, unit: &Unit) -> Option<Vec<u8>> {
        let module = self.get(unit.module)?;
        match module.member_name(unit) {
            Some(member) => Some([module.name.as_deref().unwrap_or_default(), b"(", member, b")"].concat()),
            None => module.name.as_deref().map(Vec::from),
        }
    }

    /// Names a unit for a message.
    #[cold]
    pub fn describe(&self, unit: &Unit) -> String {
        let Some(module) = self.get(unit.module) else {
            return "a removed module that is still in use".to_owned();
        };
        let first_export = unit.symbols.iter().find(|(name, symbol)| module.exports(name, symbol));
        let described = match (&module.name, &module.contents, first_export) {
            (_, Contents::AbsoluteSymbols, _) => "the host or a generator".to_owned(),
            (Some(name), ..) => format!("module {}", Quoted(name)),
            (None, Contents::Code, Some((symbol, _))) => format!("the unnamed module that defines {}", Named(symbol)),
            (None, ..) => format!("unnamed module #{}", module.serial),
        };
        match module.member_name(unit) {
            Some(member) => format!("member {} of {described}", Quoted(member)),
            None => described,
        }
    }
}

impl std::ops::Index<ModuleId> for Modules {
    type Output = Module;

    fn index(&self, id: ModuleId) -> &Module {
        &self.all[id]
    }
}
