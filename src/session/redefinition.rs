//! What the session does for a library in which a name can be defined again. `tier/repl/` decides what each name means.
//!
//! The definitions of such a library's IR are *unlisted*: they are in no table, and so conflict with nothing. The
//! library's [`Redefiner`] then *lists* one symbol under each name, for lookups and for other modules. It also *pins* a
//! new module's references to the symbols that they mean now, which holds for the module's later versions too.
//!
//! An inline function is pinned like the rest of the module whose copy has won. Once that means something else by a name
//! than a new module does, the copy is *outdated* for the new one, which then keeps its own as an unlisted symbol.

use std::ffi::CStr;
use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use super::extension::OnLinked;
use super::lifetime::{self, Dependency};
use super::state::State;
use super::symbols::{Definition, Found, Scope};
use super::{LibraryId, ModuleId, SearchOrder, Session};
use crate::compile::split::STUB_PREFIX;
use crate::compile::{Declaration, is_shared_code};
use crate::error::{Named, Result, error};
use crate::ir::Module;
use crate::link::{Strength, SymbolList, SymbolState};

/// Gives meaning to the names of a library. It is called with no lock held.
pub trait Redefiner: Send + Sync {
    /// Links a module that has just been added, and has it take over its names. If that fails, it removes the module.
    fn admit(self: Arc<Self>, session: &Session, module: ModuleId, declarations: Vec<Declaration>) -> Result<()>;

    /// What a module that has this declaration would be pinned to, unless that is yet to be made.
    fn meaning(&self, declaration: &Declaration) -> Option<SymbolId>;

    /// Is told of a module with unlisted symbols that has been removed.
    fn forget(&self, session: &Session, module: ModuleId);
}

/// Names one symbol of one module.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SymbolId(Definition);

/// What only a module with unlisted symbols has.
#[derive(Default)]
pub struct Unlisted {
    names: Arc<HashSet<Box<[u8]>>>,
    pins: HashMap<Box<[u8]>, Definition>,
    pub on_linked: Option<OnLinked>,
    /// Its link is expected to fail, and nobody will read the message.
    pub is_on_trial: bool,
}

impl Unlisted {
    pub fn new(names: &Arc<HashSet<Box<[u8]>>>) -> Box<Unlisted> {
        Box::new(Unlisted { names: names.clone(), ..Unlisted::default() })
    }

    pub fn has(&self, name: &[u8]) -> bool {
        self.names.contains(name)
    }

    /// Keeps a new unit's symbols out of the table. They are weak only for the compilers' sake.
    pub fn withhold(&self, symbols: &mut SymbolList) {
        for index in 0..symbols.len() {
            if self.has(symbols.name(index)) {
                (symbols[index].state, symbols[index].strength) = (SymbolState::Internal, Strength::Strong);
            }
        }
    }

    /// What an import is pinned to.
    pub fn pin_of(&self, name: &[u8]) -> Option<Definition> {
        self.pins.get(name.strip_prefix(STUB_PREFIX).unwrap_or(name)).copied()
    }
}

impl Session {
    /// From now on, the public IR that is added to the library goes to `redefiner`.
    pub fn set_redefiner(&self, library: LibraryId, redefiner: Arc<dyn Redefiner>) -> Result<()> {
        let mut state = self.write();
        let library = state.symbols.libraries.require_mut(library)?;
        if library.redefiner.is_some() {
            return Err(error!(InvalidArgument, "the library allows redefinition already"));
        }
        library.redefiner = Some(redefiner);
        Ok(())
    }

    /// The names of a module's inline functions and their like whose winners are outdated for it.
    pub(super) fn outdated_copies(
        &self,
        library: LibraryId,
        redefiner: &dyn Redefiner,
        module: &Module,
        declared: &[Declaration],
    ) -> HashSet<Box<[u8]>> {
        let mut shared = module.globals().iter().filter(|&&id| is_shared_code(module, id)).peekable();
        if shared.peek().is_none() {
            return HashSet::new();
        }
        let meanings = HashMap::<_, _>::from_iter(declared.iter().map(|it| (&*it.name, redefiner.meaning(it))));
        let State { symbols, units, .. } = &*self.read();
        let has_changed =
            |&pin: &Definition| meanings.get(pin.name(units)).is_some_and(|&now| now != Some(SymbolId(pin)));
        let mut verdicts = HashMap::new();
        let mut is_outdated = |name| {
            let Some(Definition { unit, .. }) = symbols.table.winner(Scope::Library(library), name) else {
                return false;
            };
            // Its stubs may be a unit apart.
            let first = symbols.modules.get(units[unit].module).and_then(|it| it.units.first()).unwrap_or(&unit);
            *verdicts.entry(unit).or_insert_with(|| units[*first].dependencies.pins().iter().any(has_changed))
        };
        shared.map(|&id| module[id].symbol_name()).filter(|&name| is_outdated(name)).map(Box::from).collect()
    }

    /// By name. Of a function that has a stub apart from it, the stub.
    pub fn unlisted_symbols(&self, module: ModuleId) -> Result<HashMap<Box<[u8]>, SymbolId>> {
        let state = self.read();
        let module = state.symbols.modules.require(module)?;
        let mut symbols = HashMap::new();
        for &unit in &module.units {
            for ((name, _), index) in state.units[unit].symbols.iter().zip(0..) {
                if module.unlisted.as_ref().is_some_and(|unlisted| unlisted.has(name)) {
                    symbols.insert(name.into(), SymbolId(Definition { unit, index }));
                }
            }
        }
        Ok(symbols)
    }

    /// There is none before it is linked, or once it is removed.
    pub fn address_of(&self, symbol: SymbolId) -> Option<u64> {
        let state = self.read();
        let Definition { unit, index } = live(&state, symbol)?;
        state.units[unit].block.is_some().then(|| state.units[unit].address_of(index))
    }

    /// Whether a name means a definition of the module's that is neither unlisted nor interchangeable.
    pub fn has_ordinary_name(&self, module: ModuleId) -> bool {
        let State { symbols, units, .. } = &*self.read();
        let its_units = symbols.modules.get(module).into_iter().flat_map(|module| &module.units);
        let mut all =
            its_units.flat_map(|&unit| (0..units[unit].symbols.len()).map(move |index| Definition { unit, index }));
        all.any(|it| {
            let symbol = it.symbol(units);
            symbol.state != SymbolState::Internal && !symbol.is_interchangeable && symbols.table.is_winner(units, it)
        })
    }

    /// Fails if its name belongs to an ordinary module.
    pub fn check_listable(&self, symbol: SymbolId) -> Result<()> {
        let state = self.read();
        let Some(new) = live(&state, symbol) else { return Ok(()) };
        match state.symbols.table.winner(state.units[new.unit].scope, new.name(&state.units)) {
            Some(holder) if !is_listed(&state, holder) && !can_be_overridden(&state, holder) => {
                Err(state.symbols.duplicate(&state.units, new, holder))
            }
            _ => Ok(()),
        }
    }

    /// Makes a name mean a symbol of that name, or nothing. What is bound to the one that it meant stays bound.
    pub fn list(&self, library: LibraryId, name: &[u8], symbol: Option<SymbolId>) -> Result<()> {
        let state = &mut *self.write();
        let old = state.symbols.table.winner(Scope::Library(library), name).filter(|&old| is_listed(state, old));
        let new = symbol.and_then(|symbol| live(state, symbol));
        let State { symbols, units, .. } = state;
        match (old, new) {
            (Some(old), Some(new)) => symbols.table.replace(units, old, new),
            (Some(old), None) => symbols.table.withdraw(units, old),
            (None, Some(new)) => {
                let outcome = symbols.table.define(units, new, |holder| units[holder].state().is_bound());
                outcome.map_err(|holder| symbols.duplicate(units, new, holder))?;
            }
            (None, None) => {}
        }
        Ok(())
    }

    /// Has all the code of a module that is not linked yet mean `symbol` by that name. Its module must then stay.
    pub fn pin(&self, id: ModuleId, symbol: SymbolId) -> Result<()> {
        let state = &mut *self.write();
        let definition = live(state, symbol).ok_or_else(|| error!(InvalidArgument, "a definition was removed"))?;
        let module = state.symbols.modules.require_mut(id)?;
        if let (Some(unlisted), Some(&first)) = (&mut module.unlisted, module.units.first()) {
            unlisted.pins.insert(definition.name(&state.units).into(), definition);
            lifetime::bind(&mut state.units, first, definition.unit, Dependency::Strong);
            state.units[first].dependencies.add_pin(definition);
        }
        Ok(())
    }

    /// Binds a module to that of a symbol, if both are still there.
    pub fn hold(&self, id: ModuleId, symbol: SymbolId, dependency: Dependency) {
        let state = &mut *self.write();
        let first = state.symbols.modules.get(id).and_then(|module| module.units.first().copied());
        if let Some((first, definition)) = first.zip(live(state, symbol)) {
            lifetime::bind(&mut state.units, first, definition.unit, dependency);
        }
    }

    /// Whether the library's table has a name. No archive or generator is asked.
    pub fn is_defined_in(&self, library: LibraryId, name: &[u8]) -> bool {
        self.read().symbols.table.find(Scope::Library(library), name).is_some()
    }

    /// Has `hook` called once a module with unlisted symbols is linked, before its constructors.
    pub fn when_linked(&self, module: ModuleId, hook: OnLinked) -> Result<()> {
        self.change_unlisted(module, |unlisted| unlisted.on_linked = Some(hook))
    }

    /// Like [`Session::link_module`] for such a module, but spends no time on explaining what is undefined.
    pub fn try_linking(&self, module: ModuleId) -> Result<()> {
        self.change_unlisted(module, |unlisted| unlisted.is_on_trial = true)?;
        let outcome = self.link_module(module);
        self.change_unlisted(module, |unlisted| unlisted.is_on_trial = false).and(outcome)
    }

    /// The address that a module's reference to a name would get if it were linked now. The module is bound to that.
    pub fn link_late(&self, module: ModuleId, name: &CStr) -> Result<u64> {
        let order_of = |state: &State| {
            let unit = state.symbols.modules.require(module)?.units.first().copied();
            let unit = unit.ok_or_else(|| error!(Internal, "a module has no unit"))?;
            Ok::<_, crate::error::Error>((unit, SearchOrder::reference(&state.units[unit], false)))
        };
        let (_, order) = order_of(&self.read())?;
        self.lookup_from(&order, name)?;
        let state = &mut *self.write();
        let (unit, order) = order_of(state)?;
        let found = match state.symbols.search(&state.units, &order, name.to_bytes(), &|_| true) {
            Some(Found::Defined(entry)) => Some(entry.winner()).filter(|it| state.units[it.unit].state().is_bound()),
            _ => None,
        };
        let found = found.ok_or_else(|| error!(UndefinedSymbol, "symbol {} was removed", Named(name.to_bytes())))?;
        lifetime::bind_to_symbol(state, unit, found, false);
        Ok(state.units[found.unit].address_of(found.index))
    }

    fn change_unlisted(&self, module: ModuleId, change: impl FnOnce(&mut Unlisted)) -> Result<()> {
        let mut state = self.write();
        state.symbols.modules.require_mut(module)?.unlisted.as_deref_mut().map(change);
        Ok(())
    }
}

fn live(state: &State, SymbolId(definition): SymbolId) -> Option<Definition> {
    state.units.get(definition.unit).is_some_and(|unit| !unit.state().is_removed()).then_some(definition)
}

/// For a definition that is in the table.
fn is_listed(state: &State, definition: Definition) -> bool {
    definition.symbol(&state.units).state == SymbolState::Internal
}

fn can_be_overridden(state: &State, definition: Definition) -> bool {
    definition.symbol(&state.units).strength != Strength::Strong && !state.units[definition.unit].state().is_bound()
}
