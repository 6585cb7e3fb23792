//! An object's memory and its later versions, which may outlast its tracker.
//!
//! ORC gives all modules the first one's copy of an inline function, and frees that with the first one's tracker. So where
//! Jitney links, an object keeps alive those whose weak definitions it is bound to. Objects that keep each other
//! alive go with the JIT.

use std::sync::{Arc, Mutex, OnceLock, Weak};

use super::Jit;
use crate::memory::Block;
use crate::os::lock;
use crate::session::ModuleId;

pub struct Placed {
    pub jit: Arc<Jit>,
    /// If Jitney links it.
    pub block: Option<Block>,
    /// If it is linked and tiered.
    pub module: OnceLock<ModuleId>,
    /// The addresses of its weak definitions.
    offered: Vec<u64>,
    needs: Mutex<Vec<Arc<Placed>>>,
}

impl Placed {
    pub fn new(jit: &Arc<Jit>, block: Option<Block>, offered: Vec<u64>) -> Arc<Placed> {
        let placed =
            Arc::new(Placed { jit: jit.clone(), block, module: OnceLock::new(), offered, needs: Mutex::default() });
        lock(&jit.shared).extend(placed.offered.iter().map(|&address| (address, Arc::downgrade(&placed))));
        placed
    }

    /// Holds on to whatever has a weak definition at one of the addresses of its imports.
    pub fn keep_definers(&self, imports: &[u64]) {
        let shared = lock(&self.jit.shared);
        let mut needs = Vec::from_iter(imports.iter().filter_map(|address| shared.get(address)?.upgrade()));
        drop(shared);
        needs.retain(|other| !std::ptr::eq(&**other, self));
        needs.sort_unstable_by_key(Arc::as_ptr);
        needs.dedup_by_key(|other| Arc::as_ptr(other));
        *lock(&self.needs) = needs;
    }

    fn take_needs(&self) -> Vec<Arc<Placed>> {
        std::mem::take(&mut lock(&self.needs))
    }
}

impl Jit {
    /// Frees the objects that only keep each other alive.
    pub(super) fn break_cycles(&self) {
        let definers = Vec::from_iter(lock(&self.shared).values().filter_map(Weak::upgrade));
        definers.iter().for_each(|definer| drop(definer.take_needs()));
    }
}

impl Drop for Placed {
    fn drop(&mut self) {
        let runtime = &self.jit.runtime;
        let mut shared = lock(&self.jit.shared);
        self.offered.iter().for_each(|address| _ = shared.remove(address));
        drop(shared);
        self.module.take().into_iter().for_each(|module| _ = runtime.disown(module));
        self.block.take().into_iter().for_each(|block| runtime.executor().free(block));
        // A chain may be too long for recursion.
        let mut needs = self.take_needs();
        while let Some(needed) = needs.pop() {
            needs.extend(Arc::into_inner(needed).map(|last| last.take_needs()).unwrap_or_default());
        }
    }
}
