//! Finds a session's modules by the numbers that their code knows them by. The session owns them.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use super::module::StubbedModule;
use crate::executor::Doorbell;

/// Those that share a flag of the doorbell are neighbours.
#[derive(Default)]
pub struct Directory(BTreeMap<(u64, u64), Weak<StubbedModule>>);

fn key(id: u64) -> (u64, u64) {
    (id % Doorbell::FLAG_COUNT as u64, id)
}

impl Directory {
    pub fn insert(&mut self, id: u64, module: Weak<StubbedModule>) {
        self.0.insert(key(id), module);
    }

    pub fn remove(&mut self, &id: &u64) {
        self.0.remove(&key(id));
    }

    pub fn get(&self, id: u64) -> Option<Arc<StubbedModule>> {
        self.0.get(&key(id))?.upgrade()
    }

    pub fn with_flag(&self, flag: u64) -> impl Iterator<Item = Arc<StubbedModule>> {
        self.0.range((flag, 0)..(flag + 1, 0)).filter_map(|(_, module)| module.upgrade())
    }
}
