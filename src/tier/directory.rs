//! Finds a session's modules by the numbers that their code knows them by. The session owns them.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use super::module::StubbedModule;
use crate::compile::CompileOptions;
use crate::executor::Doorbell;

/// Those that share a flag of the doorbell are neighbours.
#[derive(Default)]
pub struct Directory {
    modules: BTreeMap<(u64, u64), Weak<StubbedModule>>,
    /// The most that there have been since memory was last given back.
    peak: usize,
    /// Those of the last module. Most have the same, and share them.
    pub last_options: Weak<CompileOptions>,
}

fn key(id: u64) -> (u64, u64) {
    (id % Doorbell::FLAG_COUNT as u64, id)
}

impl Directory {
    pub fn insert(&mut self, id: u64, module: Weak<StubbedModule>) {
        self.modules.insert(key(id), module);
        self.peak = self.peak.max(self.modules.len());
    }

    /// Says whether so many have gone that their memory is worth giving back. A host in a steady state never gets there.
    pub fn remove(&mut self, id: u64) -> bool {
        const FEWEST: usize = 1024;
        self.modules.remove(&key(id));
        let left = self.modules.len();
        let has_shrunk = self.peak - left >= left.max(FEWEST);
        if has_shrunk {
            self.peak = left;
        }
        has_shrunk
    }

    pub fn get(&self, id: u64) -> Option<Arc<StubbedModule>> {
        self.modules.get(&key(id))?.upgrade()
    }

    pub fn with_flag(&self, flag: u64) -> impl Iterator<Item = Arc<StubbedModule>> {
        self.modules.range((flag, 0)..(flag + 1, 0)).filter_map(|(_, module)| module.upgrade())
    }
}
