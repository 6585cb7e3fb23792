//! A module whose functions can be compiled one by one. The work is C++, and `src/llvm/split/split.h` explains it.

use std::ffi::c_void;

use super::interface::{Callback, NamedEntry, PieceSelection, SplitRef};
use super::{IrModule, backend};
use crate::compile::split::{Entry, Loop, Selection, SplitOptions, Upcall};
use crate::error::{Result, error};
use crate::link::SymbolList;

const NONE: u32 = u32::MAX;

/// A module that has been split, and that nothing changes any more.
pub struct Split {
    raw: SplitRef,
    module: IrModule,
    /// The functions, and then their aliases.
    pub entries: SymbolList<Entry>,
    /// Each comes after the loop around it.
    pub loops: Vec<Loop>,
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
        let mut split = Split { raw, module, entries: SymbolList::default(), loops: Vec::new() };
        let (mut named, mut found) = <(NamedEntry, Loop)>::default();
        // SAFETY: the split is live, and holds the names.
        unsafe {
            while (backend().split_entry)(raw, split.entries.len(), &mut named) {
                split.entries.push(named.name.get(), named.entry)?;
            }
            while (backend().split_loop)(raw, split.loops.len() as u32, &mut found) {
                split.loops.push(found);
            }
        }
        Ok(split)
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

    /// A piece, in the module's context.
    pub fn copy(&self, selection: Selection) -> IrModule {
        let (functions, continued_loop, may_inline): (&[u32], _, &dyn Fn(u32) -> bool) = match &selection {
            Selection::FirstVersion(function) => (std::slice::from_ref(function), NONE, &|_| false),
            Selection::Functions(functions, may_inline) => (functions, NONE, may_inline),
            Selection::Continuation(index, may_inline) => (&[], *index, may_inline),
        };
        let is_first_version = matches!(selection, Selection::FirstVersion(_));
        let may_copy = |entry: &Entry| entry.is_copyable || is_first_version;
        let is_function = |&index: &u32| self.entries[index].function == index && may_copy(&self.entries[index]);
        assert!(functions.iter().all(is_function));
        assert!(continued_loop == NONE || self.loops[continued_loop as usize].can_be_continued);
        let mut may_inline = may_inline;
        let selection = PieceSelection {
            functions: functions.as_ptr(),
            function_count: functions.len(),
            continued_loop,
            is_first_version,
            may_inline: Callback::new(&mut may_inline),
        };
        // SAFETY: the indices were checked, the module is locked, and the copy is new.
        unsafe { self.module.sibling(|| (backend().copy_piece)(self.raw, &selection)) }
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

    /// Whether some function can have only one version, since the address of one of its labels may be kept.
    pub fn lets_labels_out(&self) -> bool {
        // SAFETY: the module is live and locked.
        self.with_raw(|module| unsafe { (backend().lets_labels_out)(module) })
    }

    /// Inserts a call that tells the host something.
    ///
    /// # Safety
    /// `before` is a live `LLVMValueRef`.
    pub unsafe fn insert_upcall(&self, before: *mut c_void, upcall: &Upcall, message: u64) -> Result<()> {
        // SAFETY: the caller's promise.
        let is_inserted = self.with_raw(|it| unsafe { (backend().insert_upcall)(it, before, upcall, message) });
        is_inserted.then_some(()).ok_or_else(|| {
            error!(InvalidArgument, "the value is no instruction of this module, or is a phi or a landing pad")
        })
    }
}
