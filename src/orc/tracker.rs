//! Resource trackers.

use std::sync::Mutex;

use jitney::error::{Error, Result, error};
use jitney::link::SymbolList;
use jitney::os::lock;
use jitney::session::{LibraryId, Materializer, ModuleId};

use crate::dylib::Dylib;
use crate::error::guard;
use crate::host::LLVMErrorRef;
use crate::jit::Jit;

pub struct Tracker {
    pub jit: &'static Jit,
    library: LibraryId,
    /// Its dylib owns it, and it can be used again after a removal.
    is_default: bool,
    /// `None` once it is removed or transferred. Clearing the dylib may have removed some of them.
    modules: Mutex<Option<Vec<ModuleId>>>,
}

impl Tracker {
    pub fn new(jit: &'static Jit, library: LibraryId, is_default: bool) -> Tracker {
        Tracker { jit, library, is_default, modules: Mutex::new(Some(Vec::new())) }
    }

    /// Adds symbols that a materializer will make. That is taken only on success.
    pub fn add(&self, name: &[u8], symbols: SymbolList, source: &mut Option<Box<dyn Materializer>>) -> Result<()> {
        if lock(&self.modules).is_none() {
            return Err(defunct());
        }
        let name = (!name.is_empty()).then(|| name.into());
        self.keep(&[self.jit.session.add_discardable(self.library, name, symbols, source)?])
    }

    /// Defines strong symbols that have their addresses.
    pub fn define(&self, symbols: SymbolList) -> Result<()> {
        if symbols.is_empty() { Ok(()) } else { self.keep(&[self.jit.session.define(self.library, symbols)?]) }
    }

    fn keep(&self, modules: &[ModuleId]) -> Result<()> {
        if let Some(kept) = &mut *lock(&self.modules) {
            kept.extend_from_slice(modules);
            return Ok(());
        }
        self.remove_modules(modules.to_vec())?;
        Err(defunct())
    }

    fn take(&self) -> Vec<ModuleId> {
        std::mem::replace(&mut *lock(&self.modules), self.is_default.then(Vec::new)).unwrap_or_default()
    }

    pub fn remove(&self) -> Result<()> {
        self.remove_modules(self.take())
    }

    fn remove_modules(&self, modules: Vec<ModuleId>) -> Result<()> {
        self.jit.session.remove_remaining(&modules)?;
        self.jit.layers.forget(&modules);
        Ok(())
    }
}

fn defunct() -> Error {
    error!(InvalidArgument, "the resource tracker became defunct, since it was removed or transferred")
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcJITDylibCreateResourceTracker(dylib: &Dylib) -> Box<Tracker> {
    Box::new(Tracker::new(dylib.jit, dylib.id, false))
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcJITDylibGetDefaultResourceTracker(dylib: &Dylib) -> &Tracker {
    &dylib.default_tracker
}

/// The header asks hosts to release a default tracker, but ORC does not count that reference. So both ways work here.
#[unsafe(no_mangle)]
unsafe extern "C" fn LLVMOrcReleaseResourceTracker(handle: *mut Tracker) {
    // SAFETY: the API's contract.
    if unsafe { handle.as_ref() }.is_none_or(|tracker| tracker.is_default) {
        return;
    }
    // SAFETY: a tracker that is not a default one has this one reference.
    let tracker = unsafe { Box::from_raw(handle) };
    let modules = tracker.take();
    if !modules.is_empty()
        && let Some(dylib) = tracker.jit.dylib(tracker.library)
    {
        _ = dylib.default_tracker.keep(&modules);
    }
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcResourceTrackerTransferTo(source: &Tracker, destination: &Tracker) {
    if !std::ptr::eq(source, destination) {
        destination.keep(&source.take()).unwrap_or_else(|failure| source.jit.report(&failure));
    }
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcResourceTrackerRemove(tracker: &Tracker) -> LLVMErrorRef {
    guard(|| tracker.remove())
}
