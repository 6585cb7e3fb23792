//! Libraries: namespaces of symbols, each with a link order and generators.

use std::sync::Arc;

use hashbrown::HashMap;
use slotmap::SlotMap;

use super::{Contents, Generator, Module, ModuleId, is_sparse, removed};
use crate::error::{Quoted, Result, error};
use crate::session::Redefiner;

slotmap::new_key_type! {
    /// Names a library of one session. It is never reused.
    pub struct LibraryId;
}

pub struct Libraries {
    all: SlotMap<LibraryId, Library>,
    names: HashMap<Box<[u8]>, LibraryId>,
    process: LibraryId,
    /// See [`crate::session::Policies::confines_extensions`].
    for_extensions: Option<LibraryId>,
}

/// Oldest first, each with a serial number.
pub type Generators = Vec<(u64, Arc<dyn Generator>)>;

#[derive(Default)]
pub struct Library {
    pub name: Box<[u8]>,
    /// Searched after this one. Their own link orders are not.
    pub link_order: Vec<LibraryId>,
    pub generators: Generators,
    /// A private module whose allocation functions preempt those of its modules.
    pub allocator: Option<ModuleId>,
    /// Present if it is a REPL's.
    pub redefiner: Option<Arc<dyn Redefiner>>,
    /// In no order.
    modules: Vec<ModuleId>,
    /// Its public archives, oldest first.
    archives: Vec<ModuleId>,
}

impl Libraries {
    pub(super) fn new() -> Libraries {
        let mut all = SlotMap::default();
        let process = all.insert(Library::default());
        Libraries { all, names: HashMap::new(), process, for_extensions: None }
    }

    /// The nameless, permanent library that remembers what was found in the process. It is searched last, so that a
    /// host's later definition of `strlen` is no duplicate.
    pub fn process(&self) -> LibraryId {
        self.process
    }

    /// Makes a second nameless one, which extensions search, and objects that lack one of the compiler's routines.
    pub fn create_for_extensions(&mut self) -> LibraryId {
        *self.for_extensions.insert(self.all.insert(Library::default()))
    }

    pub fn for_extensions(&self) -> Option<LibraryId> {
        self.for_extensions
    }

    pub fn create(&mut self, name: &[u8]) -> Result<LibraryId> {
        if self.names.contains_key(name) {
            return Err(error!(InvalidArgument, "a library named {} already exists", Quoted(name)));
        }
        let id = self.all.insert(Library { name: name.into(), ..Library::default() });
        self.names.insert(name.into(), id);
        Ok(id)
    }

    /// Forgets a library, but not its modules. Link orders that still name it pass over it.
    pub fn remove(&mut self, id: LibraryId) -> Option<Library> {
        let library = self.all.remove(id)?;
        self.names.remove(&library.name);
        Some(library)
    }

    pub fn find(&self, name: &[u8]) -> Option<LibraryId> {
        self.names.get(name).copied()
    }

    #[inline]
    pub fn get(&self, id: LibraryId) -> Option<&Library> {
        self.all.get(id)
    }

    pub fn get_mut(&mut self, id: LibraryId) -> Option<&mut Library> {
        self.all.get_mut(id)
    }

    pub fn require(&self, id: LibraryId) -> Result<&Library> {
        self.get(id).ok_or_else(|| removed("library"))
    }

    pub fn require_mut(&mut self, id: LibraryId) -> Result<&mut Library> {
        self.get_mut(id).ok_or_else(|| removed("library"))
    }

    /// Takes the generators of each library that has any, the newest library's first.
    pub fn take_generators(&mut self) -> Vec<Generators> {
        let mut taken: Vec<_> = self.all.values_mut().map(|library| std::mem::take(&mut library.generators)).collect();
        taken.retain(|generators| !generators.is_empty());
        taken.reverse();
        taken
    }
}

impl Library {
    pub fn modules(&self) -> &[ModuleId] {
        &self.modules
    }

    pub(super) fn archives(&self) -> &[ModuleId] {
        &self.archives
    }

    pub(super) fn add_module(&mut self, id: ModuleId, is_public_archive: bool) {
        self.modules.push(id);
        if is_public_archive {
            self.archives.push(id);
        }
    }

    /// Returns the module that takes its position, if any.
    pub(super) fn remove_module(&mut self, module: &Module) -> Option<ModuleId> {
        let id = self.modules.swap_remove(module.position as usize);
        if is_sparse(self.modules.len(), self.modules.capacity()) {
            self.modules.shrink_to(2 * self.modules.len());
        }
        match module.contents {
            Contents::Archive(_) => self.archives.retain(|&archive| archive != id),
            Contents::SharedLibrary { generator, .. } => self.generators.retain(|(serial, _)| *serial != generator),
            _ => {}
        }
        self.modules.get(module.position as usize).copied()
    }
}
