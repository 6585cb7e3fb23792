//! Modules that get more code after they are linked.
//!
//! An extensible module has a *base* unit with its variables and constructors, a unit of *stubs* that are its
//! functions' addresses, and any number of *extensions*. The base may be its own stubs. What goes in those, and when, is the caller's business.
//!
//! The parts find each other's symbols without the symbol table. So static names need no mangling, and it still works
//! after the module is removed, when its destructors may need one more extension.
//!
//! The host never removes an extension, so it counts as removed as soon as it is linked. Like any removed unit, it
//! stays for as long as a live one is bound to it, and [`Extension::keep`] binds the base to it.

use std::any::Any;
use std::ffi::CStr;
use std::sync::{Arc, OnceLock};

use hashbrown::HashMap;

use super::lifetime::{self, Dependency};
use super::state::State;
use super::symbols::{Contents, Definition, Module};
use super::unit::{Unit, UnitId, UnitList, UnitState, Units};
use super::{LibraryId, Materialization, Materializer, ModuleId, ModuleOptions, Query, SearchOrder, Session, lookup};
use crate::error::{Quoted, Result, error};
use crate::executor::Process;
use crate::link::{Object, Strength, SymbolList, SymbolState};

/// The caller's own, kept for as long as the module's code may run.
pub type UserData = Arc<dyn Any + Send + Sync>;

/// Is called once a base is linked and before any of it runs, with no lock held. It may extend the module.
pub type OnLinked = Box<dyn FnOnce(&Session) -> Result<()> + Send + Sync>;

/// Such a module before it is in the session. The symbols that no other module may see are
/// [`SymbolState::Internal`].
pub struct ExtensibleModule {
    /// `None` if there are only stubs.
    pub base: Option<(SymbolList, Box<dyn Materializer>)>,
    /// Its imports are the base's bodies. `None` if the base's functions are their own stubs.
    pub stubs: Option<(Box<Object>, SymbolList)>,
    /// How the parts refer to each other.
    pub prefixes: &'static Prefixes,
    #[allow(missing_docs)]
    pub on_linked: Option<OnLinked>,
    /// What [`Session::user_data`] gives.
    pub user_data: UserData,
}

/// A function has a stub and a body of the same name. A reference says which it means by what it puts before the name.
#[allow(missing_docs)]
#[derive(Clone, Copy)]
pub struct Prefixes {
    pub stub: &'static [u8],
    pub body: &'static [u8],
}

/// Names an extensible module until its memory is freed, which may be after it is removed.
#[derive(Clone, Copy)]
pub struct BaseId(UnitId);

/// Names an extension that was kept.
#[derive(Clone, Copy)]
pub struct ExtensionId(UnitId);

/// An extension in the making. It keeps its module's memory from being freed.
pub struct Extension<'a> {
    session: &'a Session,
    unit: UnitId,
    shared: Arc<Shared>,
}

type Names = HashMap<Box<[u8]>, Definition>;

/// `None` is for a weak reference that nothing had defined.
type Bindings = HashMap<Box<[u8]>, Option<Definition>>;

/// What all the parts of a module have in common.
struct Shared {
    base: UnitId,
    stubs: UnitId,
    prefixes: &'static Prefixes,
    /// The base's, and with their prefix those of a unit of stubs. Most modules never need them.
    names: OnceLock<Box<Names>>,
    user_data: UserData,
}

/// A unit's place in an extensible module.
pub struct Part {
    shared: Arc<Shared>,
    is_extension: bool,
    /// While an extension is being linked: its own symbols, and with their prefix the bodies that it calls in others.
    names: Names,
    /// Of a base: what the parts have got for the names that are not the module's. Many modules have none.
    bindings: Option<Box<Bindings>>,
    /// Of a base, until it is linked.
    pub on_linked: Option<OnLinked>,
}

/// What a part's import means.
pub enum Route<'a> {
    To(Definition),
    /// To whichever definition of this name has won, and if there is none to the module's.
    Contested(&'a CStr, Definition),
    /// The same for an `available_externally` function. The module's is in no table, and yields to an archive's too.
    Available(&'a CStr, Definition),
    /// To whatever has this name, since the module has not.
    Elsewhere(&'a CStr),
}

impl Session {
    /// Adds an extensible module. `announce` is told its names before anything can use it.
    pub fn add_extensible(
        &self,
        library: LibraryId,
        options: &ModuleOptions,
        new: ExtensibleModule,
        announce: impl FnOnce(ModuleId, BaseId),
    ) -> Result<ModuleId> {
        let ExtensibleModule { base, stubs, prefixes, on_linked, user_data } = new;
        let state = &mut *self.write();
        let module = state.symbols.insert_module(Module::with_options(library, Contents::Code, options))?;
        let (base, stubs) = match insert_parts(state, module, base, stubs) {
            Ok(parts) => parts,
            Err(failure) => {
                state.symbols.remove_module(module);
                return Err(failure);
            }
        };
        let shared = Arc::new(Shared { base, stubs, prefixes, names: OnceLock::new(), user_data });
        state.units[stubs].part = Some(Part::new(&shared, false));
        state.units[base].part.get_or_insert_with(|| Part::new(&shared, false)).on_linked = on_linked;
        announce(module, BaseId(base));
        Ok(module)
    }

    /// What a module was added with, if it is extensible.
    pub fn user_data(&self, module: ModuleId) -> Result<Option<UserData>> {
        let state = self.read();
        let Some(&first) = state.symbols.modules.require(module)?.units.first() else { return Ok(None) };
        Ok(state.units[first].part.as_ref().map(|part| part.shared.user_data.clone()))
    }

    /// Begins an extension of a module that is linked. It is freed when dropped, unless it is kept.
    pub fn extend(&self, BaseId(base): BaseId) -> Result<Extension<'_>> {
        let state = &mut *self.write();
        let shared = match state.units.get(base).and_then(|unit| unit.part.as_ref()) {
            Some(part) if state.units.contains_key(part.shared.stubs) => part.shared.clone(),
            _ => return Err(error!(InvalidArgument, "the module was removed")),
        };
        let mut unit = state.units[base].sibling(state.symbols.next_serial(), UnitState::Pending);
        unit.part = Some(Part::new(&shared, true));
        let unit = state.units.insert(unit);
        lifetime::bind(&mut state.units, unit, base, Dependency::Memory);
        lifetime::bind(&mut state.units, unit, shared.stubs, Dependency::Memory);
        Ok(Extension { session: self, unit, shared })
    }

    /// Frees extensions, unless they have gone with their module.
    pub fn free_extensions(&self, extensions: &[ExtensionId]) {
        let mut state = self.write();
        for &ExtensionId(extension) in extensions {
            if let Some(base) = state.units.get(extension).and_then(|unit| unit.extended_base()) {
                lifetime::unbind_from(&mut state.units, base, extension);
            }
        }
        lifetime::collect(self, state, UnitList::new(), extensions.iter().map(|extension| extension.0).collect());
    }
}

impl Materialization {
    /// Like [`Session::add_extensible`], for a unit that is declared already. The base's functions are their own stubs.
    pub fn deliver_extensible(
        self,
        session: &Session,
        new: ExtensibleModule,
        announce: impl FnOnce(BaseId),
    ) -> Result<()> {
        let ExtensibleModule { base: Some((symbols, materializer)), stubs: None, prefixes, on_linked, user_data } = new
        else {
            return Err(error!(Internal, "a module with stubs apart is delivered"));
        };
        let shared =
            Arc::new(Shared { base: self.unit, stubs: self.unit, prefixes, names: OnceLock::new(), user_data });
        let mut state = self.lock(session)?;
        let unit = &mut state.units[self.unit];
        for (name, symbol) in symbols.iter().filter(|(_, symbol)| symbol.state == SymbolState::Internal) {
            unit.symbols.push(name, *symbol)?;
        }
        unit.part.insert(Part::new(&shared, false)).on_linked = on_linked;
        announce(BaseId(self.unit));
        drop(state);
        materializer.materialize(session, self);
        Ok(())
    }
}

impl Extension<'_> {
    /// Links an object as its content, after whatever that needs. It may call bodies in other extensions.
    pub fn link(&self, bytes: Vec<u8>, callees: &[(&[u8], ExtensionId)]) -> Result<()> {
        let (object, mut symbols) = self.session.read_object(|| Ok(bytes.into()))?;
        for index in 0..symbols.len() {
            symbols[index].state = SymbolState::Internal;
        }
        let mut state = self.session.write();
        state.units[self.unit].symbols = symbols;
        let mut names: Names = names_of(&state.units, self.unit, b"").collect();
        let mut others: HashMap<UnitId, Names> = HashMap::new();
        for &(name, ExtensionId(other)) in callees {
            let bodies = others.entry(other).or_insert_with(|| names_of(&state.units, other, b"").collect());
            if let Some(&body) = bodies.get(name) {
                names.insert([self.shared.prefixes.body, name].concat().into(), body);
            }
        }
        let unit = &mut state.units[self.unit];
        unit.enter(UnitState::Compiled(object));
        if let Some(part) = &mut unit.part {
            part.names = names;
        }
        let mut query = Query::new(SearchOrder::Module(unit.module), []);
        query.extension = Some(self.unit);
        drop(state);
        lookup::run(self.session, query)?;
        Ok(())
    }

    /// Shows the name and address of each function that it defines. `visit` must not use the session.
    pub fn for_each_function(&self, mut visit: impl FnMut(&[u8], u64)) {
        let state = self.session.read();
        let unit = &state.units[self.unit];
        for index in (0..unit.symbols.len()).filter(|&index| unit.symbols[index].is_function) {
            visit(unit.symbols.name(index), unit.address_of(index));
        }
    }

    /// The address of a symbol of its own.
    pub fn address_of(&self, name: &[u8]) -> Option<u64> {
        let unit = &self.session.read().units[self.unit];
        (0..unit.symbols.len()).find(|&index| unit.symbols.name(index) == name).map(|index| unit.address_of(index))
    }

    /// Where its module's memory is.
    pub fn process(&self) -> &dyn Process {
        self.session.executor.process()
    }

    /// The address of a name of the base, or with its prefix of the stubs.
    pub fn address_in_module(&self, name: &[u8]) -> Result<u64> {
        let units = &self.session.read().units;
        match self.shared.find(units, name) {
            Some(Definition { unit, index }) if units[unit].block.is_some() || units[unit].state().is_usable() => {
                Ok(units[unit].address_of(index))
            }
            _ => Err(error!(Internal, "{} is not linked", Quoted(name))),
        }
    }

    /// Makes it stay until it is freed, or its module is.
    pub fn keep(&self) -> ExtensionId {
        lifetime::bind(&mut self.session.write().units, self.shared.base, self.unit, Dependency::Borrowed);
        ExtensionId(self.unit)
    }
}

impl Drop for Extension<'_> {
    fn drop(&mut self) {
        let mut state = self.session.write();
        let unit = &mut state.units[self.unit];
        if let Some(part) = &mut unit.part {
            part.names = Names::new();
        }
        unit.enter(UnitState::Removed);
        // The module may have been removed meanwhile.
        let changed = unit.dependencies.needs().iter().copied().chain([self.unit]).collect();
        lifetime::collect(self.session, state, UnitList::new(), changed);
    }
}

impl Shared {
    /// A function that has no stub apart from it is its own.
    fn find(&self, units: &Units, name: &[u8]) -> Option<Definition> {
        let names = self.names.get_or_init(|| {
            let stubs = Some(self.stubs).filter(|&stubs| stubs != self.base);
            let of_stubs = stubs.into_iter().flat_map(|stubs| names_of(units, stubs, self.prefixes.stub));
            names_of(units, self.base, b"").chain(of_stubs).collect::<Names>().into()
        });
        names.get(name).or_else(|| names.get(name.strip_prefix(self.prefixes.stub)?)).copied()
    }
}

impl Part {
    fn new(shared: &Arc<Shared>, is_extension: bool) -> Box<Part> {
        Box::new(Part { shared: shared.clone(), is_extension, names: Names::new(), bindings: None, on_linked: None })
    }

    pub fn base(&self) -> UnitId {
        self.shared.base
    }

    pub fn stubs(&self) -> UnitId {
        self.shared.stubs
    }

    /// What an extension gets for a name that an earlier part has imported, whatever has been defined since.
    pub fn earlier_binding(&self, units: &Units, name: &CStr, is_weak: bool) -> Option<Option<Definition>> {
        let base = units.get(self.base()).filter(|_| self.is_extension)?;
        let binding = *base.part.as_ref()?.bindings.as_ref()?.get(name.to_bytes())?;
        // The part may have been freed, and then the definer removed.
        let is_offered = |it: Definition| {
            let definer = units.get(it.unit);
            definer
                .is_some_and(|unit| !unit.state().is_removed() || unit.symbols[it.index].strength != Strength::Strong)
        };
        binding.map_or(is_weak, is_offered).then_some(binding)
    }

    /// `None` for an import that is looked for as usual.
    pub fn route<'a>(&self, units: &'a Units, c_name: &'a CStr) -> Option<Route<'a>> {
        let (prefixes, name) = (self.shared.prefixes, c_name.to_bytes());
        let own = self.names.get(name).copied();
        if let Some(body) = name.strip_prefix(prefixes.body) {
            return own.or_else(|| self.shared.find(units, body)).map(Route::To);
        }
        let is_stub = name.starts_with(prefixes.stub);
        if !is_stub && !self.is_extension {
            return None;
        }
        let Some(definition) = own.or_else(|| self.shared.find(units, name)) else {
            return is_stub.then(|| Route::Elsewhere(&c_name[prefixes.stub.len()..]));
        };
        let symbols = &units.get(definition.unit)?.symbols;
        let symbol = &symbols[definition.index];
        Some(if symbol.strength == Strength::Strong {
            Route::To(definition)
        } else if own.is_some() || symbol.state != SymbolState::Internal {
            Route::Contested(symbols.c_name(definition.index), definition)
        } else if is_stub {
            Route::Available(symbols.c_name(definition.index), definition)
        } else {
            Route::To(definition)
        })
    }
}

impl Unit {
    /// The base, if this is an extension.
    pub fn extended_base(&self) -> Option<UnitId> {
        self.part.as_ref().filter(|part| part.is_extension).map(|part| part.base())
    }
}

/// Notes what a unit's imports have got, if it is a part, so that later code of its module gets the same.
pub fn remember_bindings(units: &mut Units, id: UnitId, object: &Object, definitions: &[Option<Definition>]) {
    let Some((base, stub)) = units[id].part.as_ref().map(|it| (it.base(), it.shared.prefixes.stub)) else { return };
    for ((name, import), &definition) in object.imports().iter().zip(definitions) {
        let is_foreign = |it: Definition| units[it.unit].part.as_ref().is_none_or(|part| part.base() != base);
        if definition.map_or(import.is_weak, is_foreign)
            && let Some(part) = &mut units[base].part
        {
            part.bindings.get_or_insert_default().insert(name.strip_prefix(stub).unwrap_or(name).into(), definition);
        }
    }
}

/// Returns the base and the stubs. One stands for both if there is no other.
fn insert_parts(
    State { symbols, units, .. }: &mut State,
    module: ModuleId,
    base: Option<(SymbolList, Box<dyn Materializer>)>,
    stubs: Option<(Box<Object>, SymbolList)>,
) -> Result<(UnitId, UnitId)> {
    let base = match base {
        Some((list, materializer)) => {
            Some(symbols.insert_unit(units, module, None, list, UnitState::Declared(materializer))?)
        }
        None => None,
    };
    let Some((object, stub_symbols)) = stubs else {
        return base.map(|base| (base, base)).ok_or_else(|| error!(Internal, "a module has neither a base nor stubs"));
    };
    match symbols.insert_unit(units, module, None, stub_symbols, UnitState::Compiled(object)) {
        Ok(stubs) => Ok((base.unwrap_or(stubs), stubs)),
        Err(failure) => {
            if let Some(base) = base {
                symbols.discard_unit(units, base);
            }
            Err(failure)
        }
    }
}

fn names_of(units: &Units, unit: UnitId, prefix: &[u8]) -> impl Iterator<Item = (Box<[u8]>, Definition)> {
    let symbols = units.get(unit).into_iter().flat_map(|it| it.symbols.iter().zip(0..));
    symbols.map(move |((name, _), index)| ([prefix, name].concat().into(), Definition { unit, index }))
}
