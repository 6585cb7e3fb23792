//! A unit: symbols that are compiled, linked and freed together.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::bonds::{Bond, Sharing};
use super::family::Kinship;
use super::materialization::Materializer;
use super::state::{LibraryId, ModuleId, UnitId};
use crate::error::{Error, error};
use crate::link::{Object, SymbolList};
use crate::memory::{Block, PerSegment};
use crate::os::ThreadId;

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
    pub stage: Stage,
    /// Its memory, from when it is linked.
    pub block: Option<Block>,
    /// The executor may hold destructors for it.
    pub has_destructors: bool,
    /// The units that it is bound to.
    pub needs: SmallVec<[UnitId; 2]>,
    /// The units that are bound to it.
    pub dependants: BTreeMap<UnitId, Bond>,
    /// Present once it uses or offers a shared weak definition.
    pub sharing: Option<Box<Sharing>>,
    pub kinship: Option<Box<Kinship>>,
}

/// The namespace that a unit's symbols are defined in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Scope {
    Library(LibraryId),
    Private(ModuleId),
}

/// A unit's life, from top to bottom. A stage that names a thread ends only when that thread ends it, so the thread
/// holds a guard that fails the unit if the work is [cut short](cut_short).
pub enum Stage {
    Source(Box<dyn Materializer>),
    Compiling(ThreadId),
    /// Its source has returned, and will keep the promise later.
    Promised,
    /// It has addresses in place of an object, and is ready when these symbols are.
    Resolved(Box<[(LibraryId, Box<[u8]>)]>),
    /// It can only be removed. A failed link is not this: it goes back to `Compiled`.
    Failed(Error),
    Compiled(Box<Object>),
    Linking(ThreadId),
    /// Linked, but its group's constructors are still running.
    Starting(ThreadId),
    Ready,
    /// Removed, and destructors are running.
    Stopping,
    /// Removed, but its memory is still needed.
    Retired,
}

/// Why a unit has failed whose worker never came back to it.
#[cold]
pub fn cut_short(work: &str) -> Error {
    match std::thread::panicking() {
        true => error!(Internal, "a bug in Jitney has cut the {work} short"),
        false => error!(Host, "the {work} was left by longjmp"),
    }
}

impl Stage {
    /// The object, while it waits to be linked.
    pub fn object(&self) -> Option<&Object> {
        match self {
            Stage::Compiled(object) => Some(object),
            _ => None,
        }
    }

    /// The thread that is working on the unit.
    pub fn worker(&self) -> Option<ThreadId> {
        match *self {
            Stage::Compiling(thread) | Stage::Linking(thread) | Stage::Starting(thread) => Some(thread),
            _ => None,
        }
    }

    /// Whether its symbols can be handed out.
    pub fn is_usable(&self) -> bool {
        matches!(self, Stage::Ready) || self.is_removed()
    }

    /// Whether a source has its promise.
    pub fn is_promised(&self) -> bool {
        matches!(self, Stage::Compiling(_) | Stage::Promised)
    }

    pub fn is_removed(&self) -> bool {
        matches!(self, Stage::Stopping | Stage::Retired)
    }

    /// Whether addresses have been promised for its symbols, so that none of them can be replaced any more.
    pub fn is_bound(&self) -> bool {
        matches!(self, Stage::Resolved(_) | Stage::Linking(_) | Stage::Starting(_)) || self.is_usable()
    }
}

impl Unit {
    pub fn new(
        module: ModuleId,
        member: Option<u32>,
        library: LibraryId,
        scope: Scope,
        serial: u64,
        symbols: SymbolList,
        stage: Stage,
    ) -> Unit {
        let (needs, dependants) = Default::default();
        Unit {
            module,
            member,
            library,
            scope,
            serial,
            symbols,
            stage,
            block: None,
            has_destructors: false,
            needs,
            dependants,
            sharing: None,
            kinship: None,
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
