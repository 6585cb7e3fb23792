//! A unit: symbols that are compiled, linked and freed together.

mod state;

use slotmap::SlotMap;
use smallvec::SmallVec;

pub use self::state::{UnitState, cut_short};
use super::extension::Part;
use super::lifetime::Dependencies;
use super::symbols::Scope;
use super::{LibraryId, Materializer, ModuleId};
use crate::link::{Object, SymbolList};
use crate::memory::{Block, PerSegment};
use crate::os::ThreadId;

slotmap::new_key_type! {
    pub struct UnitId;
}

/// Boxed, so that removed units leave only a small slot behind.
pub type Units = SlotMap<UnitId, Box<Unit>>;

/// Most such lists have one or two.
pub type UnitList = SmallVec<[UnitId; 2]>;

pub struct Unit {
    pub module: ModuleId,
    /// Its index, if the module is an archive.
    pub member: Option<u32>,
    /// Where its references are searched for, after its own scope.
    pub library: LibraryId,
    pub scope: Scope,
    /// Orders units by when they were added.
    pub serial: u64,
    pub symbols: SymbolList,
    /// Changed only by [`Unit::enter`].
    state: UnitState,
    /// Its memory, from when it is linked.
    pub block: Option<Block>,
    /// The executor may hold destructors for it.
    pub has_destructors: bool,
    pub dependencies: Dependencies,
    /// Present if its module is extensible.
    pub part: Option<Box<Part>>,
}

impl Unit {
    pub fn new(
        module: ModuleId,
        library: LibraryId,
        scope: Scope,
        serial: u64,
        symbols: SymbolList,
        state: UnitState,
    ) -> Box<Unit> {
        Box::new(Unit {
            module,
            member: None,
            library,
            scope,
            serial,
            symbols,
            state,
            block: None,
            has_destructors: false,
            dependencies: Dependencies::default(),
            part: None,
        })
    }

    /// A unit with no symbols, which searches for its references as this one does.
    pub fn sibling(&self, serial: u64, state: UnitState) -> Box<Unit> {
        Unit::new(self.module, self.library, self.scope, serial, SymbolList::default(), state)
    }

    #[inline]
    pub fn state(&self) -> &UnitState {
        &self.state
    }

    /// Makes a transition, and returns the state before it. Nobody is woken; see `State::advance` for that.
    #[inline]
    pub fn enter(&mut self, next: UnitState) -> UnitState {
        assert!(self.state.may_become(&next), "a unit that is {} cannot become {}", self.state.name(), next.name());
        std::mem::replace(&mut self.state, next)
    }

    /// Takes its materializer for this thread to call, unless another thread has.
    pub fn begin_materializing(&mut self) -> Option<Box<dyn Materializer>> {
        if matches!(self.state, UnitState::Declared(_))
            && let UnitState::Declared(materializer) = self.enter(UnitState::Materializing(ThreadId::current()))
        {
            return Some(materializer);
        }
        None
    }

    /// Makes it compiled at once, if its materializer has the object to hand.
    pub fn take_ready_object(&mut self) {
        if let UnitState::Declared(materializer) = &mut self.state
            && let Some(object) = materializer.take_object()
        {
            self.enter(UnitState::Compiled(object));
        }
    }

    /// Takes its object for this thread to link, if it has one.
    pub fn begin_linking(&mut self) -> Option<Box<Object>> {
        if matches!(self.state, UnitState::Compiled(_))
            && let UnitState::Compiled(object) = self.enter(UnitState::Linking(ThreadId::current()))
        {
            return Some(object);
        }
        None
    }

    /// The object that waits to be linked, and the symbols that are in it.
    pub fn object_mut(&mut self) -> Option<(&mut Object, &mut SymbolList)> {
        match &mut self.state {
            UnitState::Compiled(object) => Some((object, &mut self.symbols)),
            _ => None,
        }
    }

    /// The address of one of its symbols, once it is linked.
    pub fn address_of(&self, index: u32) -> u64 {
        let starts = self.block.as_ref().map_or_else(PerSegment::default, Block::starts);
        self.symbols[index].location.address(&starts)
    }

    /// How the executor knows it.
    pub fn handle(&self) -> Option<u64> {
        self.block.as_ref().map(Block::start)
    }
}
