//! Modules whose code comes in several parts, at different times.
//!
//! A *family* has a *root* with the module's variables and constructors, a unit of *stubs* that are its functions'
//! addresses, and any number of *annexes* with more bodies for those. They reach each other's symbols directly, so also
//! those that are in no table, and also after the module is removed: its destructors may still need an annex.
//!
//! An annex counts as removed from the start. It lingers for as long as the root is bound to it.

use std::any::Any;
use std::ffi::CStr;
use std::sync::Arc;

use hashbrown::HashMap;

use super::bonds::Bond;
use super::materialization::Materializer;
use super::removal::Units;
use super::state::{Contents, LibraryId, ModuleId, State, UnitId};
use super::symbol_table::Definition;
use super::unit::{Stage, Unit};
use super::{ModuleOptions, Query, SearchOrder, Session};
use crate::compile::split::{BODY_PREFIX, STUB_PREFIX};
use crate::error::{Quoted, Result, error};
use crate::executor::Process;
use crate::link::{Object, Offer, Strength, SymbolList};

/// What the layer above keeps for as long as a family's code may run.
pub type Keepsake = Arc<dyn Any + Send + Sync>;

/// A family before it is in the session. The symbols that no other module may see are [`Offer::Internal`].
pub struct NewFamily {
    /// `None` if there are only stubs.
    pub root: Option<(SymbolList, Box<dyn Materializer>)>,
    /// Its imports are names of the root, after [`BODY_PREFIX`].
    pub stubs: (Object, SymbolList),
    /// What [`Session::keepsake_of`] gives.
    pub keepsake: Keepsake,
}

/// Names a family until its memory is freed.
#[derive(Clone, Copy)]
pub struct FamilyId(UnitId);

/// Names an annex that was kept.
#[derive(Clone, Copy)]
pub struct AnnexId(UnitId);

pub(super) struct Family {
    pub root: UnitId,
    pub stubs: UnitId,
    /// Those of the stubs begin with [`STUB_PREFIX`].
    names: HashMap<Box<[u8]>, Definition>,
    keepsake: Keepsake,
}

/// A unit's place in a family.
pub(super) struct Kinship {
    pub family: Arc<Family>,
    pub is_annex: bool,
    /// While an annex is being linked: its own symbols, and after [`BODY_PREFIX`] those that it calls in others.
    names: HashMap<Box<[u8]>, Definition>,
}

/// What a family makes of an import.
pub(super) enum Route<'a> {
    To(Definition),
    /// To whichever definition of this name has won, and if there is none to the family's.
    Contested(&'a CStr, Definition),
    /// The same for an `available_externally` function. The family's is in no table, and yields to an archive's too.
    Available(&'a CStr, Definition),
}

/// An annex in the making. It keeps its family's memory from being freed.
pub struct Annex<'a> {
    session: &'a Session,
    unit: UnitId,
}

impl Session {
    /// Adds a family as one module. `announce` is told its names before anything can use it.
    pub fn add_family(
        &self,
        library: LibraryId,
        options: &ModuleOptions,
        NewFamily { root, stubs: (object, stub_symbols), keepsake }: NewFamily,
        announce: impl FnOnce(ModuleId, FamilyId),
    ) -> Result<ModuleId> {
        let mut state = self.write();
        let module = state.insert_module(library, options.name.clone(), options.is_private, Contents::Code)?;
        state.modules[module].digest = options.digest;
        let root = root.map(|(symbols, source)| state.insert_unit(module, None, symbols, Stage::Source(source)));
        let inserted = root.transpose().and_then(|root| {
            let stubs = state.insert_unit(module, None, stub_symbols, Stage::Compiled(Box::new(object)));
            stubs
                .map(|stubs| (root.unwrap_or(stubs), stubs))
                .inspect_err(|_| drop(root.map(|it| state.discard_unit(it))))
        });
        let (root, stubs) = inserted.inspect_err(|_| drop(state.take_module(module)))?;
        let names = state.names_of(root, b"").chain(state.names_of(stubs, STUB_PREFIX)).collect();
        let family = Arc::new(Family { root, stubs, names, keepsake });
        for unit in [root, stubs] {
            let kinship = Kinship { family: family.clone(), is_annex: false, names: HashMap::new() };
            state.units[unit].kinship = Some(Box::new(kinship));
        }
        announce(module, FamilyId(root));
        Ok(module)
    }

    /// That of a module's family, if it is one.
    pub fn keepsake_of(&self, module: ModuleId) -> Result<Option<Keepsake>> {
        let state = self.read();
        let kinship = state.module(module)?.units.first().and_then(|&unit| state.units[unit].kinship.as_ref());
        Ok(kinship.map(|kinship| kinship.family.keepsake.clone()))
    }

    /// Begins an annex of a family that is linked. It is freed when dropped, unless it is kept.
    pub fn open_annex(&self, FamilyId(root): FamilyId) -> Result<Annex<'_>> {
        let mut state = self.write();
        let serial = state.next_serial();
        let found = state.units.get(root).and_then(|unit| Some((unit, unit.kinship.as_ref()?.family.clone())));
        let (parent, family) = (found.filter(|(_, family)| state.units.contains_key(family.stubs)))
            .ok_or_else(|| error!(InvalidArgument, "the module was removed"))?;
        let (Unit { module, library, scope, .. }, stubs) = (&**parent, family.stubs);
        let unit = Unit::new(*module, None, *library, *scope, serial, SymbolList::default(), Stage::Ready);
        let kinship = Some(Box::new(Kinship { family, is_annex: true, names: HashMap::new() }));
        let unit = state.units.insert(Box::new(Unit { kinship, ..unit }));
        state.bind(unit, root, Bond::Shared);
        state.bind(unit, stubs, Bond::Shared);
        Ok(Annex { session: self, unit })
    }

    /// Frees annexes, unless they have gone with their family.
    pub fn free_annexes(&self, annexes: &[AnnexId]) {
        let mut state = self.write();
        for &AnnexId(annex) in annexes {
            if let Some(root) = state.units.get(annex).and_then(|unit| unit.kinship.as_ref()).map(|it| it.family.root) {
                state.units[annex].dependants.remove(&root);
                state.units[root].needs.retain(|needed| *needed != annex);
            }
        }
        self.sweep(state, Units::new(), annexes.iter().map(|annex| annex.0).collect());
    }
}

impl Annex<'_> {
    /// Links an object as its content, after whatever that needs. It may call the bodies that other annexes have.
    pub fn link<'a>(&self, bytes: Vec<u8>, callees: impl Iterator<Item = (&'a [u8], AnnexId)>) -> Result<()> {
        let (object, mut symbols) = self.session.read_object(|| Ok(bytes.into()))?;
        (0..symbols.len()).for_each(|index| symbols[index].offer = Offer::Internal);
        let mut state = self.session.write();
        let unit = &mut state.units[self.unit];
        (unit.symbols, unit.stage) = (symbols, Stage::Compiled(Box::new(object)));
        let (module, mut names) = (unit.module, state.names_of(self.unit, b"").collect::<HashMap<_, _>>());
        let mut others = HashMap::new();
        for (name, AnnexId(other)) in callees {
            let bodies: &HashMap<_, _> = others.entry(other).or_insert_with(|| state.names_of(other, b"").collect());
            names.extend(bodies.get(name).map(|&body| ([BODY_PREFIX, name].concat().into(), body)));
        }
        state.units[self.unit].kinship.iter_mut().for_each(|kinship| kinship.names = std::mem::take(&mut names));
        drop(state);
        self.session
            .pursue(Query { annex: Some(self.unit), ..Query::new(SearchOrder::Module(module), Vec::new()) })
            .map(drop)
    }

    /// Shows the name and address of each function that it defines. `visit` must not use the session.
    pub fn for_each_function(&self, mut visit: impl FnMut(&[u8], u64)) {
        let state = self.session.read();
        let unit = &state.units[self.unit];
        let functions = (0..unit.symbols.len()).filter(|&index| unit.symbols[index].is_function);
        functions.for_each(|index| visit(unit.symbols.name(index), unit.address_of(index)));
    }

    /// Where its family's memory is.
    pub fn process(&self) -> &dyn Process {
        self.session.executor.process()
    }

    /// The address of a name of the root, or after [`STUB_PREFIX`] of the stubs.
    pub fn family_address(&self, name: &[u8]) -> Result<u64> {
        let state = self.session.read();
        let definition = state.units[self.unit].kinship.as_ref().and_then(|kinship| kinship.family.names.get(name));
        let address =
            |it: &Definition| state.units[it.unit].handle().map(|_| state.units[it.unit].address_of(it.index));
        definition.and_then(address).ok_or_else(|| error!(Internal, "{} is not linked", Quoted(name)))
    }

    /// Makes it stay until it is freed, or its family is.
    pub fn keep(&self) -> AnnexId {
        let mut state = self.session.write();
        if let Some(root) = state.units[self.unit].kinship.as_ref().map(|kinship| kinship.family.root) {
            state.bind(root, self.unit, Bond::Borrowed);
        }
        AnnexId(self.unit)
    }
}

impl Drop for Annex<'_> {
    fn drop(&mut self) {
        let mut state = self.session.write();
        let unit = &mut state.units[self.unit];
        unit.kinship.iter_mut().for_each(|kinship| kinship.names = HashMap::new());
        unit.stage = Stage::Retired;
        // The family may have been removed meanwhile.
        let changed = unit.needs.iter().copied().chain([self.unit]).collect();
        self.session.sweep(state, Units::new(), changed);
    }
}

impl State {
    fn names_of(&self, unit: UnitId, prefix: &[u8]) -> impl Iterator<Item = (Box<[u8]>, Definition)> {
        let symbols = self.units[unit].symbols.iter().zip(0..);
        symbols.map(move |((name, _), index)| ([prefix, name].concat().into(), Definition { unit, index }))
    }

    /// `None` for an import that is looked for as usual.
    pub(super) fn route(&self, kinship: &Kinship, name: &[u8]) -> Option<Route<'_>> {
        let of_family = |name| kinship.family.names.get(name).copied();
        let own = kinship.names.get(name).copied();
        let definition = match name.strip_prefix(BODY_PREFIX) {
            Some(body) => return own.or_else(|| of_family(body)).map(Route::To),
            None if kinship.is_annex || name.starts_with(STUB_PREFIX) => own.or_else(|| of_family(name))?,
            None => return None,
        };
        let symbols = &self.units.get(definition.unit)?.symbols;
        let symbol = &symbols[definition.index];
        let own_name = || symbols.c_name(definition.index);
        Some(match symbol.strength {
            Strength::Strong => Route::To(definition),
            _ if own.is_some() || symbol.offer != Offer::Internal => Route::Contested(own_name(), definition),
            _ if name.starts_with(STUB_PREFIX) => Route::Available(own_name(), definition),
            _ => Route::To(definition),
        })
    }

    /// Whether a unit's constructors may be running below the call that wants this annex, so that it cannot wait.
    pub(super) fn is_starting_with_root_of(&self, annex: UnitId, unit: UnitId) -> bool {
        let starter =
            |unit: UnitId| if let Stage::Starting(thread) = self.units[unit].stage { Some(thread) } else { None };
        let root = self.units[annex].kinship.as_ref().and_then(|kinship| starter(kinship.family.root));
        root.is_some() && root == starter(unit)
    }
}

impl Unit {
    /// The root, if this is an annex.
    pub(super) fn parent(&self) -> Option<UnitId> {
        self.kinship.as_ref().filter(|kinship| kinship.is_annex).map(|kinship| kinship.family.root)
    }
}
