//! Whoever wants to know where code is: gdb, perf, the address index and the host.

use std::ops::Range;
use std::sync::Arc;

use super::state::UnitId;
use super::{Digest, LibraryId, ModuleId, Session};
use crate::error::Result;
use crate::link::{Addresses, Object};
use crate::memory::{PerSegment, Segment};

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
    /// Whether it holds the stubs that stand for a module's functions.
    pub has_stubs: bool,
    pub object: &'a Object,
    pub addresses: &'a Addresses,
    pub segments: PerSegment<Range<u64>>,
}

impl Loaded<'_> {
    /// The start of its block, by which [`Listener::unloaded`] names it.
    pub fn block_start(&self) -> u64 {
        self.segments[Segment::ReadOnly].start
    }
}

pub type Listeners = Vec<Arc<dyn Listener>>;

impl Session {
    /// Adds a listener for what is linked from now on. It stays until the session ends.
    pub fn add_listener(&self, listener: Arc<dyn Listener>) {
        self.write().listeners.push(listener);
    }
}
