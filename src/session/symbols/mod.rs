//! What is defined: libraries, their modules, and which definition each name has.

mod generator;
mod libraries;
mod modules;
mod preemption;
mod search;
mod table;

use std::ffi::{CStr, CString};
use std::sync::Arc;

pub use self::generator::{DispatchGenerator, Generator, GeneratorRequest, SharedLibraryGenerator, SourceGenerator};
pub use self::libraries::{Libraries, LibraryId};
pub use self::modules::{Contents, Members, Module, ModuleId, Modules};
pub use self::search::{Found, Probe, SearchOrder};
pub use self::table::{Definition, Entry, Scope, SymbolTable};
use super::unit::{Unit, UnitId, UnitState, Units};
use super::{Policies, Session};
use crate::compile::places::source_line;
use crate::error::{Error, Named, Result, error};
use crate::executor::SymbolSource;
use crate::link::{Strength, Symbol, SymbolList, SymbolState};

/// A module is in a library, and a unit in a module and in the table. These methods keep that consistent.
pub struct Symbols {
    pub libraries: Libraries,
    pub modules: Modules,
    pub table: SymbolTable,
    /// Whether any definition has been weak. Until then, no module can be spared a copy.
    pub has_had_copies: bool,
    policies: Policies,
    /// How many of the table's names were found in the process.
    process_symbols: u64,
    last_serial: u64,
}

impl Symbols {
    pub fn new(policies: Policies) -> Symbols {
        Symbols {
            libraries: Libraries::new(),
            modules: Modules::default(),
            table: SymbolTable::default(),
            has_had_copies: false,
            policies,
            process_symbols: 0,
            last_serial: 0,
        }
    }

    /// A number greater than all before it.
    pub fn next_serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
    }

    /// The defined names, apart from those found in the process by default.
    pub fn count(&self) -> u64 {
        self.table.len() as u64 - self.process_symbols
    }

    /// Adds a module that has no units yet.
    pub fn insert_module(&mut self, mut module: Box<Module>) -> Result<ModuleId> {
        module.serial = self.next_serial();
        let is_public_archive = module.members().is_some() && !module.is_private;
        let library = self.libraries.require_mut(module.library)?;
        module.position = library.modules().len() as u32;
        let id = self.modules.insert(module);
        library.add_module(id, is_public_archive);
        Ok(id)
    }

    /// Adds a module with one unit, or if that has a duplicate symbol nothing.
    pub fn insert_with_unit(
        &mut self,
        units: &mut Units,
        module: Box<Module>,
        symbols: SymbolList,
        state: UnitState,
    ) -> Result<(ModuleId, UnitId)> {
        let module = self.insert_module(module)?;
        match self.insert_unit(units, module, None, symbols, state) {
            Ok(unit) => Ok((module, unit)),
            Err(failure) => {
                self.remove_module(module);
                Err(failure)
            }
        }
    }

    /// Forgets a module, but not its units.
    pub fn remove_module(&mut self, id: ModuleId) -> Option<Box<Module>> {
        let module = self.modules.remove(id)?;
        if let Some(library) = self.libraries.get_mut(module.library)
            && let Some(moved) = library.remove_module(&module)
            && let Some(moved) = self.modules.get_mut(moved)
        {
            moved.position = module.position;
        }
        Some(module)
    }

    /// Adds a unit to a module and defines its symbols: all of them, or none and no unit.
    pub fn insert_unit(
        &mut self,
        units: &mut Units,
        module: ModuleId,
        member: Option<u32>,
        mut symbols: SymbolList,
        state: UnitState,
    ) -> Result<UnitId> {
        let serial = self.next_serial();
        let owner = self.modules.require_mut(module)?;
        if let Some(unlisted) = &owner.unlisted {
            unlisted.withhold(&mut symbols);
        }
        let mut unit = Unit::new(module, owner.library, owner.scope(module), serial, symbols, state);
        unit.member = member;
        let unit = units.insert(unit);
        owner.units.push(unit);
        owner.set_pulled(member, true);
        if let Err(duplicate) = self.define(units, unit, 0) {
            self.discard_unit(units, unit);
            return Err(duplicate);
        }
        Ok(unit)
    }

    /// Undoes [`Symbols::insert_unit`] for a unit that was never linked.
    pub fn discard_unit(&mut self, units: &mut Units, unit: UnitId) -> Option<Box<Unit>> {
        for index in 0..units[unit].symbols.len() {
            self.table.withdraw(units, Definition { unit, index });
        }
        let module = self.modules.get_mut(units[unit].module)?;
        module.set_pulled(units[unit].member, false);
        let position = module.units.iter().rposition(|&other| other == unit)?;
        module.units.remove(position);
        units.remove(unit)
    }

    /// Enters a unit's symbols in the table, from index `first` on.
    pub fn define(&mut self, units: &Units, unit: UnitId, first: u32) -> Result<()> {
        let symbols = &units[unit].symbols;
        self.table.reserve((symbols.len() - first) as usize);
        let is_bound = |holder: UnitId| match units[holder].state() {
            UnitState::Declared(_) => false,
            state => state.is_bound() || (self.policies.binds_weak_symbols_early && holder != unit),
        };
        for index in first..symbols.len() {
            let new = Definition { unit, index };
            self.has_had_copies |= symbols[index].strength == Strength::Weak;
            while symbols[index].state != SymbolState::Internal
                && let Err(earlier) = self.table.define(units, new, is_bound)
            {
                if !self.policies.later_definitions_win {
                    return Err(self.duplicate(units, new, earlier));
                }
                self.table.withdraw(units, earlier);
            }
        }
        Ok(())
    }

    /// The unit of a symbol that another was said to need.
    pub fn definer(&self, units: &Units, library: LibraryId, name: &[u8]) -> Result<UnitId> {
        match self.table.winner(Scope::Library(library), name) {
            Some(Definition { unit, .. }) if !matches!(units[unit].state(), UnitState::Failed(_)) => Ok(unit),
            _ => Err(error!(CompileFailed, "symbol {} is needed, but has failed or is gone", Named(name))),
        }
    }

    #[cold]
    pub fn duplicate(&self, units: &Units, new: Definition, earlier: Definition) -> Error {
        let name = Named(new.name(units));
        let describe = |definition: Definition| {
            let unit = &units[definition.unit];
            let in_object = unit.state().object().and_then(|it| it.source_line(definition.symbol(units).location));
            let line = in_object.or_else(|| source_line(self.modules.get(unit.module)?.ir.as_ref()?, name.0, None));
            self.modules.describe(unit) + &line.map_or_else(String::new, |line| format!(" at {line}"))
        };
        let (first, second) = (describe(earlier), describe(new));
        let how = match earlier.symbol(units).strength {
            Strength::Strong => "already defined by",
            Strength::Common | Strength::Weak => "already bound to a weaker definition in",
        };
        error!(DuplicateSymbol, "duplicate symbol {name}: {how} {first}, and defined again by {second}").about(name.0)
    }
}

impl Session {
    /// Makes an empty library. Its name must be new.
    pub fn create_library(&self, name: &[u8]) -> Result<LibraryId> {
        self.write().symbols.libraries.create(name)
    }

    /// The library of a name.
    pub fn find_library(&self, name: &[u8]) -> Option<LibraryId> {
        self.read().symbols.libraries.find(name)
    }

    /// Sets the libraries that are searched after this one. What is already linked stays as it is.
    pub fn set_link_order(&self, library: LibraryId, mut order: Vec<LibraryId>) -> Result<()> {
        order.retain(|&other| other != library);
        self.write().symbols.libraries.require_mut(library)?.link_order = order;
        Ok(())
    }

    /// Adds a generator after the library's earlier ones.
    pub fn add_generator(&self, library: LibraryId, generator: impl Generator + 'static) -> Result<()> {
        let generator = Arc::new(generator);
        let symbols = &mut self.write().symbols;
        let serial = symbols.next_serial();
        symbols.libraries.require_mut(library)?.generators.push((serial, generator));
        Ok(())
    }

    /// Has the allocation functions of a private module, and not the process's, preempt those of a library's modules.
    pub fn preempt_with(&self, library: LibraryId, allocator: Option<ModuleId>) -> Result<()> {
        self.write().symbols.libraries.require_mut(library)?.allocator = allocator;
        Ok(())
    }

    /// Defines symbols at fixed addresses, as a module of their own.
    pub fn define(&self, library: LibraryId, symbols: SymbolList) -> Result<ModuleId> {
        let count = symbols.len();
        let module = Module::new(library, Contents::AbsoluteSymbols);
        let state = &mut *self.write();
        let (module, _) = state.symbols.insert_with_unit(&mut state.units, module, symbols, UnitState::Ready)?;
        if library == state.symbols.libraries.process() {
            state.symbols.process_symbols += u64::from(count);
        }
        Ok(module)
    }

    /// Whether the library itself has a definition now. Nothing is pulled, generated or compiled.
    pub fn defines(&self, library: LibraryId, name: &CStr) -> bool {
        self.read().symbols.table.find(Scope::Library(library), name.to_bytes()).is_some()
    }

    /// Whether a lookup would find a name without asking a generator.
    pub fn has_symbol(&self, library: LibraryId, name: &CStr) -> bool {
        let state = self.read();
        state.symbols.search_without_generators(&state.units, library, name).is_some()
    }

    /// Those of the names that the executor has, as absolute symbols.
    pub fn find_symbols<'a>(&self, source: SymbolSource, names: impl Iterator<Item = &'a CStr>) -> Result<SymbolList> {
        let names: Vec<CString> = names.map(Into::into).collect();
        let addresses = self.executor.find_symbols(source, &names)?;
        generator::absolute_symbols(names.iter().map(CString::as_c_str), addresses)
    }

    /// Whether a module is still in the session.
    pub fn has_module(&self, module: ModuleId) -> bool {
        self.read().symbols.modules.get(module).is_some()
    }

    /// What a system linker would take whole of a module: itself or the objects that it lists, but no library.
    pub fn objects_of(&self, module: ModuleId) -> Result<Vec<ModuleId>> {
        let modules = &self.read().symbols.modules;
        let is_object = |&part: &ModuleId| matches!(modules[part].contents, Contents::Code);
        Ok(modules.with_parts(&[module])?.into_iter().filter(is_object).collect())
    }

    /// What a module defines. Of an archive, only the names in its index are known.
    pub fn module_symbols(&self, module: ModuleId) -> Result<SymbolList> {
        let state = self.read();
        let module = state.symbols.modules.require(module)?;
        let mut symbols = SymbolList::default();
        match &module.contents {
            Contents::Archive(members) => {
                let mut names: Vec<&[u8]> = members.archive.names().collect();
                names.sort_unstable();
                for name in names {
                    symbols.push(name, Symbol::absolute(0))?;
                }
            }
            Contents::SharedLibrary { .. } => {}
            _ => {
                for (name, symbol) in module.units.iter().flat_map(|&unit| state.units[unit].symbols.iter()) {
                    if module.exports(name, symbol) {
                        symbols.push(name, *symbol)?;
                    }
                }
                for spared in module.spared_definitions() {
                    symbols.push(spared.name(&state.units), *spared.symbol(&state.units))?;
                }
            }
        }
        Ok(symbols)
    }
}

/// Whether a table has so much spare room that it is worth giving back.
fn is_sparse(len: usize, capacity: usize) -> bool {
    const WORTH_RETURNING: usize = 1024;
    capacity > WORTH_RETURNING.max(8 * len)
}

#[cold]
fn removed(what: &str) -> Error {
    error!(InvalidArgument, "the {what} was removed")
}
