//! A module whose functions can be compiled one by one. The work is C++, and `src/llvm/split/split.h` explains it.

use std::ffi::c_void;
use std::marker::PhantomData;

use hashbrown::HashMap;

use super::interface::{Bytes, Callback, Description, LoopEntry, MulAdd, NamedEntry, PieceSelection, SplitRef};
use super::{IrModule, backend};
use crate::compile::split::{Describe, Entry, Role, Selection, SplitOptions};
use crate::error::{Result, error};
use crate::link::SymbolList;

/// A module that has been split, and that nothing changes any more.
pub struct Split {
    raw: SplitRef,
    module: IrModule,
    /// The functions, and then their aliases.
    pub entries: SymbolList<Entry>,
}

// SAFETY: it never changes, and its IR is read only under the module's lock.
unsafe impl Send for Split {}
// SAFETY: as above.
unsafe impl Sync for Split {}

impl Split {
    /// Takes a valid module that nothing else will use.
    pub fn new(module: IrModule, options: &SplitOptions) -> Result<Split> {
        // SAFETY: the module is live and locked.
        let raw = module.with_raw(|module| unsafe { (backend().split)(module, options) });
        let mut split = Split { raw, module, entries: SymbolList::default() };
        let mut named = NamedEntry::default();
        // SAFETY: the split is live, and holds the names.
        unsafe {
            while (backend().split_entry)(raw, split.entries.len(), &mut named) {
                split.entries.push(named.name.get(), named.entry)?;
            }
        }
        Ok(split)
    }

    /// Those of the entries, by name.
    pub fn indices(&self) -> HashMap<&[u8], u32> {
        self.entries.iter().zip(0..).map(|((name, _), index)| (name, index)).collect()
    }

    /// The module with the first version of every body. It must not be changed.
    pub fn whole(&self) -> IrModule {
        self.module.clone()
    }

    /// A copy without the bodies that can be compiled later.
    pub fn without_bodies(&self) -> IrModule {
        // SAFETY: the module is locked, and the copy is new.
        unsafe { self.module.sibling(|| (backend().copy_without_bodies)(self.raw)) }
    }

    /// A piece, in the module's context. It fails only for a loop that can have no continuation.
    pub fn copy(&self, selection: Selection) -> Result<IrModule> {
        let (functions, continued, describe): (&[u32], _, Describe) = match &selection {
            Selection::FirstVersion(function) => (std::slice::from_ref(function), None, &|_| (Role::Opaque, &[])),
            Selection::Functions(functions, describe) => (functions, None, *describe),
            Selection::Continuation(function, continuation, describe) => {
                (&[], Some((function, continuation)), *describe)
            }
        };
        let is_function = |&index: &u32| self.entries[index].function == index;
        assert!(functions.iter().chain(continued.map(|(function, _)| function)).all(is_function));
        let entry = continued.map(|(&function, it)| {
            assert!(it.block < it.block_count);
            let (fragments, fragment_count) = (it.fragments.as_ptr(), it.fragments.len());
            LoopEntry {
                function,
                block: it.block,
                block_count: it.block_count,
                value_count: it.value_count,
                fragments,
                fragment_count,
            }
        });
        if let Some(entry) = &entry {
            // SAFETY: the indices were checked, and the module is locked.
            let obstacle = self.module.with_raw(|_| unsafe { (backend().find_obstacle)(self.raw, entry) });
            if !obstacle.get().is_empty() {
                return Err(error!(Unsupported, "{}", String::from_utf8_lossy(obstacle.get())));
            }
        }
        let mut describe = |function| {
            let (role, counts) = describe(function);
            Description { role, counts: counts.as_ptr(), count_count: counts.len(), lifetime: PhantomData }
        };
        let selection = PieceSelection {
            functions: functions.as_ptr(),
            function_count: functions.len(),
            continued_loop: entry.as_ref(),
            is_first_version: matches!(selection, Selection::FirstVersion(_)),
            describe: Callback::new(&mut describe),
        };
        // SAFETY: the indices were checked, the module is locked, and the copy is new.
        Ok(unsafe { self.module.sibling(|| (backend().copy_piece)(self.raw, &selection)) })
    }

    /// Sends a piece's calls through stubs. With a predicate they go, where that is allowed, straight to its own bodies
    /// and to the others that are accepted.
    pub fn seal(&self, piece: &IrModule, mut is_in_reach: Option<&dyn Fn(u32) -> bool>) {
        let is_in_reach = is_in_reach.as_mut().map(Callback::new);
        // SAFETY: both are live, and the piece is locked.
        piece.with_raw(|piece| unsafe { (backend().seal_piece)(self.raw, piece, is_in_reach.as_ref()) });
    }

    /// Makes a valid module into a piece of this swappable one.
    pub fn adapt(&self, replacement: &IrModule) -> Result<()> {
        // SAFETY: both are live, and the replacement is locked.
        let outcome = replacement.with_raw(|piece| unsafe { (backend().adapt_piece)(self.raw, piece) });
        replacement.context().check(outcome).map_err(|message| error!(InvalidArgument, "{message}"))
    }
}

impl Drop for Split {
    fn drop(&mut self) {
        // SAFETY: it is ours.
        unsafe { (backend().dispose_split)(self.raw) };
    }
}

impl IrModule {
    /// Names every definition, so that copies which are split later agree.
    pub fn name_definitions(&self) {
        // SAFETY: the module is live and locked.
        self.with_raw(|module| unsafe { (backend().name_definitions)(module) });
    }

    /// Leaves the passes no choice of how to round; see `src/llvm/rounding.cpp`. `muladd` gets a function's name.
    pub fn fix_rounding(&self, keeps_maths: bool, muladd: &dyn Fn(&[u8]) -> MulAdd) {
        let mut ask = |name: Bytes| muladd(name.get());
        // SAFETY: the module is live and locked.
        self.with_raw(|module| unsafe { (backend().fix_rounding)(module, keeps_maths, &Callback::new(&mut ask)) });
    }

    /// Inserts a request to replace a version.
    ///
    /// # Safety
    /// `before` is a live `LLVMValueRef`.
    pub unsafe fn insert_request(&self, before: *mut c_void, version: u64) -> Result<()> {
        // SAFETY: the caller's promise.
        let is_inserted = self.with_raw(|it| unsafe { (backend().insert_request)(it, before, version) });
        is_inserted.then_some(()).ok_or_else(|| {
            error!(InvalidArgument, "the value is no instruction of this module, or is a phi or a landing pad")
        })
    }
}
