//! Whoever wants to know where code is: gdb, perf, the address index and the host.
//!
//! They are all listeners alike, so with none, linking does nothing for them.
//!
//! To add an event, give [`Listener`] a method that does nothing by default and [`Listeners`] one that calls it on each.
//! Call that where the event happens, on a clone and with no lock held. `capi/listener.rs` passes events to C hosts.

mod address_index;
mod tools;

use std::ops::Range;
use std::sync::Arc;

pub use self::address_index::{AddressIndex, AddressInfo};
use super::state::State;
use super::unit::UnitId;
use super::{LibraryId, ModuleId, Session, SessionOptions};
use crate::compile::Digest;
use crate::error::{Result, error};
use crate::link::{Addresses, Object};
use crate::memory::{Block, Pages, PerSegment, Segment};

/// Is told of each object that is loaded and unloaded, with no lock held.
pub trait Listener: Send + Sync {
    /// The object is in place, and none of it has run. A failure is one of the lookup that loaded it.
    fn loaded(&self, session: &Session, loaded: &Loaded) -> Result<()>;

    /// The same for all the objects that one lookup has linked, after each was announced by itself.
    fn group_loaded(&self, _session: &Session, _group: &[Loaded]) -> Result<()> {
        Ok(())
    }

    /// A block is about to be freed. It may be one that this listener was never told of.
    fn unloaded(&self, _block_start: u64) {}

    /// Whether every function should have a symbol, and IR a [`Loaded::digest`].
    fn needs_names(&self) -> bool {
        false
    }

    /// Whether it works only on anonymous pages that hold one module.
    fn needs_private_pages(&self) -> bool {
        false
    }
}

/// An object in the executor.
#[allow(missing_docs)]
pub struct Loaded<'a> {
    pub library: LibraryId,
    pub module: ModuleId,
    pub(super) unit: UnitId,
    /// The module's, followed for an archive by the member's in brackets.
    pub name: Option<Vec<u8>>,
    /// Of the IR that it was compiled from.
    pub digest: Option<Digest>,
    /// Whether it holds the stubs of an extensible module.
    pub has_stubs: bool,
    pub object: &'a Object,
    pub addresses: &'a Addresses,
    pub segments: PerSegment<Range<u64>>,
}

impl<'a> Loaded<'a> {
    /// `None` unless the unit has its block.
    pub(super) fn of(state: &State, id: UnitId, object: &'a Object, addresses: &'a Addresses) -> Option<Self> {
        let unit = &state.units[id];
        let modules = &state.symbols.modules;
        Some(Loaded {
            library: unit.library,
            module: unit.module,
            unit: id,
            name: modules.name_of(unit),
            digest: modules.get(unit.module).and_then(|module| module.digest),
            has_stubs: unit.part.as_ref().is_some_and(|part| part.stubs() == id),
            object,
            addresses,
            segments: unit.block.as_ref()?.segments().clone(),
        })
    }

    /// The start of its block, by which [`Listener::unloaded`] names it.
    pub fn block_start(&self) -> u64 {
        self.segments[Segment::ReadOnly].start
    }
}

/// A session's listeners, oldest first.
#[derive(Clone, Default)]
pub struct Listeners(Option<Arc<[Arc<dyn Listener>]>>);

impl Listeners {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn need_names(&self) -> bool {
        self.iter().any(|listener| listener.needs_names())
    }

    pub fn need_private_pages(&self) -> bool {
        self.iter().any(|listener| listener.needs_private_pages())
    }

    pub fn announce_loaded(&self, session: &Session, group: &[Loaded]) -> Result<()> {
        for loaded in group {
            for listener in self.iter() {
                listener.loaded(session, loaded)?;
            }
        }
        for listener in self.iter() {
            listener.group_loaded(session, group)?;
        }
        Ok(())
    }

    pub fn announce_unloaded(&self, block_start: u64) {
        for listener in self.iter() {
            listener.unloaded(block_start);
        }
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Arc<dyn Listener>> {
        self.0.as_deref().unwrap_or_default().iter()
    }
}

impl Session {
    /// Adds a listener for what is linked from now on. It stays until the session ends.
    pub fn add_listener(&self, listener: Arc<dyn Listener>) {
        let listeners = &mut self.write().listeners;
        listeners.0 = Some(listeners.iter().cloned().chain([listener]).collect());
    }

    /// The pages that its listeners need.
    pub fn pages(&self) -> Pages {
        if self.read().listeners.need_private_pages() { Pages::Private } else { Pages::Any }
    }

    /// Tells the listeners of an object that the caller has linked in this session's executor. It is of no module.
    pub fn announce_outsider(&self, object: &Object, addresses: &Addresses, block: &Block) -> Result<()> {
        let (library, module, unit, name, digest, has_stubs) = Default::default();
        let segments = block.segments().clone();
        let loaded = Loaded { library, module, unit, name, digest, has_stubs, object, addresses, segments };
        let listeners = self.read().listeners.clone();
        listeners.announce_loaded(self, &[loaded])
    }

    /// What is at an address.
    pub fn describe_address(&self, address: u64) -> Result<AddressInfo> {
        match &self.address_index {
            Some(index) => index.describe(address),
            None => Err(error!(InvalidArgument, "the session's address index is off")),
        }
    }
}

/// Adds the listeners that a session's options ask for.
pub fn add_built_in(session: &Session, options: &SessionOptions) -> Result<()> {
    if options.uses_gdb {
        session.add_listener(Arc::new(tools::Gdb));
    }
    if options.writes_perf_map {
        session.add_listener(Arc::new(tools::PerfMap::new(session)?));
    }
    if let Some(folder) = &options.jitdump_folder {
        session.add_listener(Arc::new(tools::Jitdump::new(session, folder)?));
    }
    if let Some(index) = &session.address_index {
        session.add_listener(index.clone());
    }
    Ok(())
}
