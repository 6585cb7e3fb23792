//! Modules that go when another does.

use hashbrown::HashSet;

use crate::error::{Result, error};
use crate::session::{IdMap, ModuleId};

/// A forest of modules.
#[derive(Default)]
pub struct Ownership {
    owners: IdMap<ModuleId, ModuleId>,
    /// The other way round.
    owned: IdMap<ModuleId, HashSet<ModuleId>>,
}

impl Ownership {
    pub(super) fn transfer(&mut self, module: ModuleId, owner: ModuleId) -> Result<()> {
        let mut ancestors = std::iter::successors(Some(owner), |owner| self.owners.get(owner).copied());
        if ancestors.any(|ancestor| ancestor == module) {
            return Err(error!(InvalidArgument, "a module cannot be transferred to itself, or to one that it owns"));
        }
        self.disown(module);
        self.owners.insert(module, owner);
        self.owned.entry(owner).or_default().insert(module);
        Ok(())
    }

    pub(super) fn owner_of(&self, module: ModuleId) -> Option<ModuleId> {
        self.owners.get(&module).copied()
    }

    pub(super) fn owned_by(&self, owner: ModuleId) -> impl Iterator<Item = ModuleId> {
        self.owned.get(&owner).into_iter().flatten().copied()
    }

    /// For a module that is removed.
    pub(super) fn forget(&mut self, module: ModuleId) {
        if !self.owners.is_empty() || !self.owned.is_empty() {
            self.owned.remove(&module);
            self.disown(module);
        }
    }

    fn disown(&mut self, module: ModuleId) {
        if let Some(owner) = self.owners.remove(&module)
            && let Some(owned) = self.owned.get_mut(&owner)
        {
            owned.remove(&module);
        }
    }
}
