//! Everything that the session's lock protects.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use slotmap::{SlotMap, new_key_type};
use smallvec::SmallVec;

use super::listener::Listeners;
use super::statistics::Totals;
use super::symbol_table::{Definition, SymbolTable};
use super::unit::{Scope, Stage, Unit};
use super::waiting::Waiting;
use super::{Generator, Policies};
use crate::compile::CompileOptions;
use crate::error::{Error, Quoted, Result, error};
use crate::link::{Archive, Offer, Strength, SymbolList};

new_key_type! {
    /// Names a library of one session. It is never reused.
    pub struct LibraryId;
    /// Names a module of one session. It is never reused.
    pub struct ModuleId;
    pub struct UnitId;
}

/// Boxed, so that removed units leave only a small slot behind.
pub type Units = SlotMap<UnitId, Box<Unit>>;

#[derive(Default)]
pub struct State {
    pub libraries: SlotMap<LibraryId, Library>,
    pub library_names: HashMap<Box<[u8]>, LibraryId>,
    /// The nameless, permanent library that remembers what was found in the process.
    pub process_library: LibraryId,
    pub modules: SlotMap<ModuleId, Box<Module>>,
    /// By module, those that were transferred to it.
    pub possessions: HashMap<ModuleId, HashSet<ModuleId>>,
    /// The other way round.
    pub owners: HashMap<ModuleId, ModuleId>,
    pub units: Units,
    pub symbols: SymbolTable,
    pub waiting: Waiting,
    /// Counts the promises that were split.
    pub splits: u64,
    pub failures: Vec<Error>,
    pub policies: Policies,
    pub dispatcher: Option<Arc<super::Dispatcher>>,
    pub listeners: Listeners,
    pub totals: Totals,
    last_serial: u64,
}

#[derive(Default)]
pub struct Library {
    pub name: Box<[u8]>,
    /// Searched after this one. Their own link orders are not.
    pub link_order: Vec<LibraryId>,
    pub modules: HashSet<ModuleId>,
    /// Its public archives, oldest first.
    pub archives: Vec<ModuleId>,
    /// Oldest first, each with a serial number.
    pub generators: Vec<(u64, Arc<dyn Generator>)>,
    /// A private module whose allocation functions preempt those of its modules.
    pub allocator: Option<ModuleId>,
}

/// What the host adds and removes.
pub struct Module {
    pub library: LibraryId,
    pub name: Option<Box<[u8]>>,
    pub serial: u64,
    pub is_private: bool,
    pub digest: Option<super::Digest>,
    pub contents: Contents,
    pub units: SmallVec<[UnitId; 1]>,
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
    pub options: CompileOptions,
}

impl Module {
    pub fn members(&self) -> Option<&Members> {
        match &self.contents {
            Contents::Archive(members) => Some(members),
            _ => None,
        }
    }

    pub fn scope(&self, id: ModuleId) -> Scope {
        if self.is_private { Scope::Private(id) } else { Scope::Library(self.library) }
    }
}

impl State {
    pub fn new(policies: Policies) -> State {
        let mut state = State { policies, ..State::default() };
        state.process_library = state.libraries.insert(Library::default());
        state
    }

    /// A number greater than all before it.
    pub fn next_serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
    }

    pub fn library(&self, id: LibraryId) -> Result<&Library> {
        self.libraries.get(id).ok_or_else(|| removed("library"))
    }

    pub fn library_mut(&mut self, id: LibraryId) -> Result<&mut Library> {
        self.libraries.get_mut(id).ok_or_else(|| removed("library"))
    }

    pub fn module(&self, id: ModuleId) -> Result<&Module> {
        self.modules.get(id).map(Box::as_ref).ok_or_else(|| removed("module"))
    }

    /// The modules, followed by those that the linker scripts among them list.
    pub fn with_parts(&self, modules: &[ModuleId]) -> Result<SmallVec<[ModuleId; 1]>> {
        let (mut all, mut expanded) = (SmallVec::from_slice(modules), 0);
        while let Some(&module) = all.get(expanded) {
            if let Contents::Script(parts) = &self.module(module)?.contents {
                all.extend(parts.iter().copied().filter(|&part| self.modules.contains_key(part)));
            }
            expanded += 1;
        }
        Ok(all)
    }

    pub fn create_library(&mut self, name: &[u8]) -> Result<LibraryId> {
        if self.library_names.contains_key(name) {
            return Err(error!(InvalidArgument, "a library named {} already exists", Quoted(name)));
        }
        let id = self.libraries.insert(Library { name: name.into(), ..Library::default() });
        self.library_names.insert(name.into(), id);
        Ok(id)
    }

    /// Adds a module that has no units yet.
    pub fn insert_module(
        &mut self,
        library: LibraryId,
        name: Option<Box<[u8]>>,
        is_private: bool,
        contents: Contents,
    ) -> Result<ModuleId> {
        let serial = self.next_serial();
        let its_library = self.libraries.get_mut(library).ok_or_else(|| removed("library"))?;
        let is_public_archive = matches!(contents, Contents::Archive(_)) && !is_private;
        self.totals.modules += u64::from(!matches!(contents, Contents::AbsoluteSymbols));
        let module = Module { library, name, serial, is_private, digest: None, contents, units: SmallVec::new() };
        let id = self.modules.insert(Box::new(module));
        its_library.modules.insert(id);
        its_library.archives.extend(is_public_archive.then_some(id));
        Ok(id)
    }

    /// Forgets a module, but not its units.
    pub fn take_module(&mut self, id: ModuleId) -> Option<Box<Module>> {
        let module = self.modules.remove(id)?;
        if !self.owners.is_empty() || !self.possessions.is_empty() {
            self.possessions.remove(&id);
            self.disown(id);
        }
        self.totals.modules -= u64::from(!matches!(module.contents, Contents::AbsoluteSymbols));
        if let Some(library) = self.libraries.get_mut(module.library) {
            library.modules.remove(&id);
            if is_sparse(library.modules.len(), library.modules.capacity()) {
                library.modules.shrink_to(2 * library.modules.len());
            }
            match module.contents {
                Contents::Archive(_) => library.archives.retain(|&archive| archive != id),
                Contents::SharedLibrary { generator, .. } => {
                    library.generators.retain(|(serial, _)| *serial != generator)
                }
                _ => {}
            }
        }
        Some(module)
    }

    /// Undoes a module's transfer.
    pub fn disown(&mut self, module: ModuleId) {
        self.owners.remove(&module).and_then(|owner| self.possessions.get_mut(&owner)).map(|all| all.remove(&module));
    }

    /// Adds a unit to a module and defines its symbols: all of them, or none and no unit.
    pub fn insert_unit(
        &mut self,
        module: ModuleId,
        member: Option<u32>,
        symbols: SymbolList,
        stage: Stage,
    ) -> Result<UnitId> {
        let serial = self.next_serial();
        let owner = self.modules.get_mut(module).ok_or_else(|| removed("module"))?;
        let (library, scope) = (owner.library, owner.scope(module));
        let unit = self.units.insert(Box::new(Unit::new(module, member, library, scope, serial, symbols, stage)));
        owner.units.push(unit);
        self.set_pulled(unit, true);
        self.define_symbols(unit, 0).inspect_err(|_| drop(self.discard_unit(unit)))?;
        Ok(unit)
    }

    /// Enters a unit's symbols in the table, from index `first` on.
    pub fn define_symbols(&mut self, unit: UnitId, first: u32) -> Result<()> {
        let count = self.units[unit].symbols.len();
        self.symbols.reserve((count - first) as usize);
        // Without retries, a unit's definitions stand from when its source is called.
        let stands_early = |holder| !self.policies.retries_after_failure && holder != unit;
        let is_bound = |holder: UnitId| match &self.units[holder].stage {
            Stage::Source(_) => false,
            stage => stage.is_bound() || stands_early(holder),
        };
        for index in (first..count).filter(|&index| self.units[unit].symbols[index].offer != Offer::Internal) {
            let definition = Definition { unit, index };
            self.symbols
                .define(&self.units, definition, is_bound)
                .map_err(|earlier| self.duplicate(definition, earlier))?;
        }
        Ok(())
    }

    /// Undoes [`State::insert_unit`] for a unit that was never linked.
    pub fn discard_unit(&mut self, unit: UnitId) -> Option<Box<Unit>> {
        for index in 0..self.units[unit].symbols.len() {
            self.symbols.withdraw(&self.units, Definition { unit, index });
        }
        self.set_pulled(unit, false);
        let units = &mut self.modules.get_mut(self.units[unit].module)?.units;
        units.remove(units.iter().rposition(|&other| other == unit)?);
        self.units.remove(unit)
    }

    fn set_pulled(&mut self, unit: UnitId, is_pulled: bool) {
        let Unit { module, member, .. } = *self.units[unit];
        if let (Some(member), Contents::Archive(members)) = (member, &mut self.modules[module].contents) {
            members.is_pulled[member as usize] = is_pulled;
        }
    }

    #[cold]
    fn duplicate(&self, new: Definition, earlier: Definition) -> Error {
        let name = Quoted(self.units[new.unit].symbols.name(new.index));
        let (first, second) = (self.describe(earlier.unit), self.describe(new.unit));
        let how = match self.units[earlier.unit].symbols[earlier.index].strength {
            Strength::Strong => "already defined by",
            Strength::Common | Strength::Weak => "already bound to a weaker definition in",
        };
        error!(DuplicateSymbol, "duplicate symbol {name}: {how} {first}, and defined again by {second}").about(name.0)
    }

    /// Names a unit for a listener.
    pub fn name_of(&self, unit: &Unit) -> Option<Vec<u8>> {
        let module = self.modules.get(unit.module)?;
        match unit.member.zip(module.members()).map(|(index, members)| members.archive.member(index).0) {
            Some(member) => Some([module.name.as_deref().unwrap_or_default(), b"(", member, b")"].concat()),
            None => module.name.as_deref().map(Vec::from),
        }
    }

    /// Names a unit for a message.
    #[cold]
    pub fn describe(&self, unit: UnitId) -> String {
        let unit = &self.units[unit];
        let Some(module) = self.modules.get(unit.module) else {
            return "a removed module that is still in use".to_owned();
        };
        let described =
            match (&module.name, &module.contents, unit.symbols.iter().find(|(_, it)| it.offer != Offer::Internal)) {
                (_, Contents::AbsoluteSymbols, _) => "the host or a generator".to_owned(),
                (Some(name), ..) => format!("module {}", Quoted(name)),
                (None, Contents::Code, Some((symbol, _))) => {
                    format!("the unnamed module that defines {}", Quoted(symbol))
                }
                (None, ..) => format!("unnamed module #{}", module.serial),
            };
        match (unit.member, module.members()) {
            (Some(member), Some(members)) => {
                format!("member {} of {described}", Quoted(members.archive.member(member).0))
            }
            _ => described,
        }
    }
}

/// Whether a table has so much spare room that it is worth giving back.
pub fn is_sparse(len: usize, capacity: usize) -> bool {
    const WORTH_RETURNING: usize = 1024;
    capacity > WORTH_RETURNING.max(8 * len)
}

#[cold]
fn removed(what: &str) -> Error {
    error!(InvalidArgument, "the {what} was removed")
}
