//! The IR that a tiered module's later versions are made from, for a module that came in LLVM's memory.
//!
//! Writing bitcode takes several times as long as making version 1, and most modules never get hot. So a module whose
//! context is ours stays as it is, until it is hot or removed. But LLVM's form is twenty times as large as bitcode, so
//! once such modules add up to [`MOST_BYTES`], a thread writes them all.

use std::mem::take;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use super::Tiers;
use super::module::StubbedModule;
use crate::compile::{Original, llvm};
use crate::error::Result;
use crate::os::{background, bystanders, lock};

const MOST_BYTES: usize = 16 << 20;

/// Roughly what an empty context takes, and what LLVM's form takes for each byte of version 1.
const CONTEXT_BYTES: usize = 20 << 10;
const EXPANSION: usize = 20;

/// The modules whose originals are still in LLVM's memory.
#[derive(Default)]
pub struct Unwritten {
    backlog: Mutex<Backlog<StubbedModule>>,
    has_thread: AtomicBool,
}

struct Backlog<T> {
    /// Each with its size. Some may be gone.
    modules: Vec<(Weak<T>, usize)>,
    bytes: usize,
}

impl<T> Default for Backlog<T> {
    fn default() -> Self {
        Backlog { modules: Vec::new(), bytes: 0 }
    }
}

impl<T> Backlog<T> {
    /// Gives the modules that are now to be written, if any.
    fn add(&mut self, module: Weak<T>, bytes: usize) -> Option<Vec<(Weak<T>, usize)>> {
        self.modules.push((module, bytes));
        self.bytes += bytes;
        if self.bytes < MOST_BYTES {
            return None;
        }
        self.modules.retain(|(module, _)| module.strong_count() > 0);
        self.bytes = self.modules.iter().map(|(_, bytes)| bytes).sum();
        // With more left than that, the next count would come too soon.
        (self.bytes > MOST_BYTES / 2).then(|| take(self).modules)
    }
}

impl Tiers {
    /// Takes note of such a module. It must be in the session, since a host gets back one that could not be added.
    pub(super) fn write_original_later(self: &Arc<Self>, id: u64, object_size: usize) {
        let Some(module) = self.module(id) else { return };
        let bytes = CONTEXT_BYTES + EXPANSION * object_size;
        let Some(batch) = lock(&self.unwritten.backlog).add(Arc::downgrade(&module), bytes) else { return };
        let (tiers, its_batch) = (self.clone(), batch.clone());
        let work = move || {
            tiers.run_as_task(|_| tiers.write_originals(&its_batch));
            tiers.unwritten.has_thread.store(false, Ordering::Relaxed);
        };
        // A host that adds modules faster than the thread writes them has to help.
        if self.unwritten.has_thread.swap(true, Ordering::Relaxed) || bystanders::spawn(work).is_err() {
            self.write_originals(&batch);
        }
    }

    fn write_originals(&self, batch: &[(Weak<StubbedModule>, usize)]) {
        for module in batch.iter().take_while(|_| !self.is_cancelled()).filter_map(|(module, _)| module.upgrade()) {
            // One that is not written only stays large.
            module.original().ok();
        }
    }
}

impl StubbedModule {
    /// The text or bitcode of a tiered module.
    pub fn original(&self) -> Result<Arc<[u8]>> {
        let kept = &self.tiered()?.original;
        let original = match &*lock(kept) {
            Original::Bytes(bytes) => return Ok(bytes.clone()),
            original @ Original::Module(_) => original.clone(),
        };
        // The lock is not held meanwhile, since the process may fork. `original` is the last to hold LLVM's module.
        llvm::in_background(move || {
            let bytes = original.bytes();
            background::run_between_forks(|| *lock(kept) = Original::Bytes(bytes.clone()));
            drop(original);
            Ok(bytes)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_modules_that_stay_are_written_and_each_once() {
        let mut backlog = Backlog::default();
        let size = MOST_BYTES / 8;
        for _ in 0..100 {
            assert!(backlog.add(Arc::downgrade(&Arc::new(0)), size).is_none());
            assert!(backlog.modules.len() < 8);
        }
        let staying = Vec::from_iter((0..100).map(Arc::new));
        let batches = staying.iter().filter_map(|module| backlog.add(Arc::downgrade(module), size));
        let written = Vec::from_iter(batches.flatten().filter_map(|(module, _)| module.upgrade()));
        assert!(written.len() > 92 && written == staying[..written.len()]);
    }
}
