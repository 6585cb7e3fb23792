//! Reads a module of LLVM's into Jitney's own IR.

use super::interface::SweepRef;
use super::{IrModule, backend};
use crate::error::Result;
use crate::ir::{ReadOptions, Reader, Sweeper};

/// A walk over a module that stays locked for as long as this lives.
struct Sweep(SweepRef);

// SAFETY: it is not tied to a thread, and whoever has it works under the module's lock.
unsafe impl Send for Sweep {}

impl Sweeper for Sweep {
    fn sweep(&mut self, function: Option<u32>) -> (&[u32], &[u32]) {
        // SAFETY: the module is locked, the reader asks only for functions that have bodies, and the words last until
        // the next call, which needs `self` again.
        unsafe {
            let swept = (backend().sweep)(self.0, function.unwrap_or(u32::MAX));
            (
                std::slice::from_raw_parts(swept.definitions, swept.definition_count),
                std::slice::from_raw_parts(swept.code, swept.code_count),
            )
        }
    }

    fn sweep_origin(&mut self) -> &[u32] {
        self.sweep(Some(u32::MAX - 1)).1
    }
}

impl Drop for Sweep {
    fn drop(&mut self) {
        // SAFETY: it is ours.
        unsafe { (backend().end_sweep)(self.0) };
    }
}

impl IrModule {
    /// A copy of the definitions that are marked, by their indices in a reader of it. It marks those too that must go
    /// along. There is none if that is all of them. Small callees can come along for the inliner.
    pub fn copy_part(&self, marks: &mut [bool], shows_callees: bool) -> Option<IrModule> {
        // SAFETY: the module is live and locked, and the copy is in its context.
        self.with_raw(|module| unsafe {
            let part = (backend().copy_part)(module, marks.as_mut_ptr(), marks.len(), shows_callees);
            (!part.is_null()).then(|| self.sibling(|| part))
        })
    }

    /// Gives `work` a reader of the module, which is locked meanwhile and need not be valid.
    pub fn read<T>(&self, options: ReadOptions, work: impl FnOnce(Result<&mut Reader>) -> T) -> T {
        self.with_raw(|module| {
            // SAFETY: the module is live, and stays locked until the sweep is dropped.
            let sweep = Sweep(unsafe { (backend().begin_sweep)(module) });
            match Reader::from_sweeper(Box::new(sweep), options) {
                Ok(mut reader) => work(Ok(&mut reader)),
                Err(failure) => work(Err(failure)),
            }
        })
    }
}
