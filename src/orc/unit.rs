//! Materialization units: symbols and their source, before they are in a dylib.

use std::ffi::CString;
use std::sync::{Arc, Mutex};

use jitney::error::Result;
use jitney::link::SymbolList;
use jitney::os::lock;
use jitney::session::{LibraryId, Materialization, Materializer, OnDiscard, Session};

use crate::dylib::Dylib;
use crate::error::guard;
use crate::host::LLVMErrorRef;
use crate::jit::Jit;
use crate::pool::{Entry, Name};
use crate::responsibility::Responsibility;
use crate::symbols::{self, Flagged, SymbolMapPair};
use crate::{Opaque, Text, take_all};

pub struct Unit {
    name: Vec<u8>,
    pub symbols: Result<SymbolList>,
    /// It has no JIT yet.
    materializer: Arc<dyn UnitMaterializer>,
}

/// What a unit does when it is needed.
pub trait UnitMaterializer: Send + Sync {
    fn materialize(&self, jit: &'static Jit, materialization: Materialization);

    fn discard(&self, _dylib: &Dylib, _name: &Name) {}
}

impl Unit {
    pub fn new(name: &[u8], symbols: Result<SymbolList>, materializer: impl UnitMaterializer + 'static) -> Box<Unit> {
        Box::new(Unit { name: name.into(), symbols, materializer: Arc::new(materializer) })
    }

    pub fn source(&self, jit: &'static Jit, library: LibraryId) -> Box<dyn Materializer> {
        Box::new(UnitSource { jit, library, materializer: self.materializer.clone() })
    }
}

struct UnitSource {
    jit: &'static Jit,
    library: LibraryId,
    materializer: Arc<dyn UnitMaterializer>,
}

impl Materializer for UnitSource {
    fn materialize(self: Box<Self>, _: &Session, materialization: Materialization) {
        self.materializer.materialize(self.jit, materialization);
    }

    fn on_discard(&self) -> Option<OnDiscard> {
        let jit = self.jit;
        let library = self.library;
        let materializer = self.materializer.clone();
        Some(Arc::new(move |name| {
            let name = jit.pool.intern(&CString::new(name).unwrap_or_default());
            if let Some(dylib) = jit.dylib(library) {
                materializer.discard(dylib, &name);
            }
        }))
    }
}

/// The symbols have their addresses from the start.
struct Absolute;

impl UnitMaterializer for Absolute {
    fn materialize(&self, jit: &'static Jit, materialization: Materialization) {
        // It fails only if they were removed meanwhile.
        _ = materialization.complete(&jit.session, std::iter::empty());
    }
}

struct Custom {
    context: Opaque,
    materialize: extern "C" fn(Opaque, Box<Responsibility>),
    discard: Option<extern "C" fn(Opaque, &Dylib, &Entry)>,
    destroy: Option<extern "C" fn(Opaque)>,
    initializer: Option<CString>,
    /// The context has gone to `materialize`, which therefore waits for a discard and ends them.
    is_spent: Mutex<bool>,
}

impl UnitMaterializer for Custom {
    fn materialize(&self, jit: &'static Jit, materialization: Materialization) {
        *lock(&self.is_spent) = true;
        let initializer = self.initializer.as_ref().map(|name| jit.pool.intern(name));
        (self.materialize)(self.context, Responsibility::new(jit, materialization, initializer));
    }

    fn discard(&self, dylib: &Dylib, name: &Name) {
        let is_spent = lock(&self.is_spent);
        if !*is_spent && let Some(discard) = self.discard {
            discard(self.context, dylib, name.entry());
        }
    }
}

impl Drop for Custom {
    fn drop(&mut self) {
        // ORC takes a null context for one that is spent.
        let has_context = !self.context.0.is_null() && !*lock(&self.is_spent);
        if has_context && let Some(destroy) = self.destroy {
            destroy(self.context);
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn LLVMOrcCreateCustomMaterializationUnit(
    name: Text,
    context: Opaque,
    symbols: *const Flagged,
    count: usize,
    initializer: Option<Name>,
    materialize: extern "C" fn(Opaque, Box<Responsibility>),
    discard: Option<extern "C" fn(Opaque, &Dylib, &Entry)>,
    destroy: Option<extern "C" fn(Opaque)>,
) -> Box<Unit> {
    // SAFETY: the API's contract.
    let symbols = symbols::list_flagged(&unsafe { take_all(symbols, count) });
    let initializer = initializer.map(|name| name.text().into());
    let custom = Custom { context, materialize, discard, destroy, initializer, is_spent: false.into() };
    Unit::new(name.get().to_bytes(), symbols, custom)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn LLVMOrcAbsoluteSymbols(symbols: *const SymbolMapPair, count: usize) -> Box<Unit> {
    // SAFETY: the API's contract.
    let symbols = unsafe { take_all(symbols, count) };
    let symbols = symbols::list(symbols.iter().map(|it| (&it.name, it.flags.symbol_at(it.address))));
    Unit::new(b"<Absolute Symbols>", symbols, Absolute)
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcDisposeMaterializationUnit(_unit: Option<Box<Unit>>) {}

#[unsafe(no_mangle)]
unsafe extern "C" fn LLVMOrcJITDylibDefine(dylib: &Dylib, handle: *mut Unit) -> LLVMErrorRef {
    // SAFETY: the API's contract: the unit changes hands on success.
    guard(|| unsafe {
        let unit = &*handle;
        let symbols = unit.symbols.clone()?;
        if !symbols.is_empty() {
            dylib.default_tracker.add(&unit.name, symbols, &mut Some(unit.source(dylib.jit, dylib.id)))?;
        }
        drop(Box::from_raw(handle));
        Ok(())
    })
}
