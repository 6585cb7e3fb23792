//! Materialization responsibilities: the session's materializations, in the host's hands.

use std::sync::Mutex;

use jitney::link::{Symbol, SymbolState};
use jitney::os::lock;
use jitney::session::{LibraryId, Materialization};

use crate::dylib::Dylib;
use crate::error::{guard, with_failed_symbols};
use crate::host::{self, LLVMErrorRef};
use crate::jit::Jit;
use crate::pool::{Entry, Name};
use crate::symbols::{self, Flagged, Flags, SymbolMapPair};
use crate::unit::Unit;
use crate::{Out, take_all};

pub struct Responsibility {
    pub jit: &'static Jit,
    pub materialization: Materialization,
    initializer: Option<Name>,
    /// The names that the host has been shown, which it does not hold itself.
    shown: Mutex<Vec<Name>>,
    /// What the symbols need.
    needs: Mutex<Vec<(LibraryId, Name)>>,
}

#[repr(C)]
struct Names(*const Name, usize);

#[repr(C)]
struct Dependence(&'static Dylib, Names);

impl Responsibility {
    pub fn new(jit: &'static Jit, materialization: Materialization, initializer: Option<Name>) -> Box<Responsibility> {
        Box::new(Responsibility { jit, materialization, initializer, shown: Mutex::default(), needs: Mutex::default() })
    }

    /// An array from `malloc` with an element for each symbol that `element` accepts.
    fn show<T>(&self, count: Out<usize>, element: impl Fn(*const Entry, &Symbol) -> Option<T>) -> *mut T {
        let symbols = self.materialization.symbols(&self.jit.session);
        let mut shown = lock(&self.shown);
        let show = |index| {
            shown.push(self.jit.pool.intern(symbols.c_name(index)));
            element(shown.last()?.entry(), &symbols[index])
        };
        let elements: Vec<T> = (0..symbols.len()).filter_map(show).collect();
        // SAFETY: the elements are plain data, and are copied only if there is room.
        unsafe {
            let array = libc::calloc(elements.len().max(1), size_of::<T>()).cast::<T>();
            let count = count.write(if array.is_null() { 0 } else { elements.len() });
            array.copy_from_nonoverlapping(elements.as_ptr(), *count);
            array
        }
    }

    /// The session tracks units, so it does not matter which of the symbols has the need.
    ///
    /// # Safety
    /// The API's contract for an array of dependences.
    unsafe fn add_needs(&self, dependences: *const Dependence, count: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            for Dependence(dylib, Names(names, count)) in take_all(dependences, count) {
                lock(&self.needs).extend(take_all(names, count).into_iter().map(|name| (dylib.id, name)));
            }
        }
    }

    fn complete(&self) -> LLVMErrorRef {
        let needs = std::mem::take(&mut *lock(&self.needs));
        let session = &self.jit.session;
        let needs = needs.iter().map(|(library, name)| (*library, name.bytes()));
        let blame =
            |failure| with_failed_symbols(failure, self.materialization.symbols(session).iter().map(|(name, _)| name));
        guard(|| self.materialization.complete(session, needs).map_err(blame))
    }
}

/// Symbols that the host has neither made nor failed would keep their lookups waiting for ever.
#[unsafe(no_mangle)]
extern "C" fn LLVMOrcDisposeMaterializationResponsibility(responsibility: Option<Box<Responsibility>>) {
    if let Some(responsibility) = responsibility {
        LLVMOrcMaterializationResponsibilityFailMaterialization(&responsibility);
    }
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcMaterializationResponsibilityFailMaterialization(it: &Responsibility) {
    it.materialization.fail(&it.jit.session);
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcMaterializationResponsibilityGetTargetDylib(it: &Responsibility) -> Option<&Dylib> {
    it.jit.dylib(it.materialization.library)
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcMaterializationResponsibilityGetExecutionSession(it: &Responsibility) -> &Jit {
    it.jit
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcMaterializationResponsibilityGetInitializerSymbol(it: &Responsibility) -> Option<&Entry> {
    it.initializer.as_ref().map(Name::entry)
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcMaterializationResponsibilityGetSymbols(
    it: &Responsibility,
    count: Out<usize>,
) -> *mut Flagged<*const Entry> {
    it.show(count, |name, symbol| Some(Flagged { name, flags: Flags::of(symbol) }))
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcMaterializationResponsibilityGetRequestedSymbols(
    it: &Responsibility,
    count: Out<usize>,
) -> *mut *const Entry {
    it.show(count, |name, symbol| (symbol.state == SymbolState::Requested).then_some(name))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn LLVMOrcDisposeCSymbolFlagsMap(array: *mut Flagged<*const Entry>) {
    // SAFETY: the API's contract.
    unsafe { libc::free(array.cast()) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn LLVMOrcDisposeSymbols(array: *mut *const Entry) {
    // SAFETY: the API's contract.
    unsafe { libc::free(array.cast()) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn LLVMOrcMaterializationResponsibilityNotifyResolved(
    it: &Responsibility,
    symbols: *const SymbolMapPair,
    count: usize,
) -> LLVMErrorRef {
    // SAFETY: the API's contract.
    let symbols = unsafe { take_all(symbols, count) };
    guard(|| {
        it.materialization.resolve(&it.jit.session, symbols.iter().map(|symbol| (symbol.name.bytes(), symbol.address)))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn LLVMOrcMaterializationResponsibilityDefineMaterializing(
    it: &Responsibility,
    symbols: *const Flagged,
    count: usize,
) -> LLVMErrorRef {
    // SAFETY: the API's contract.
    let symbols = unsafe { take_all(symbols, count) };
    guard(|| it.materialization.declare(&it.jit.session, &symbols::list_flagged(&symbols)?))
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcMaterializationResponsibilityReplace(it: &Responsibility, unit: Box<Unit>) -> LLVMErrorRef {
    guard(|| {
        let session = &it.jit.session;
        let symbols = unit.symbols.clone()?;
        let materialization = it.materialization.split(session, symbols.iter().map(|(name, _)| name))?;
        materialization.resolve(session, symbols.iter().map(|(name, symbol)| (name, symbol.location.offset)))?;
        materialization.replace(session, unit.source(it.jit, materialization.library));
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn LLVMOrcMaterializationResponsibilityDelegate(
    it: &mut Responsibility,
    names: *const Name,
    count: usize,
    out: Out<Box<Responsibility>>,
) -> LLVMErrorRef {
    // SAFETY: the API's contract.
    let names = unsafe { take_all(names, count) };
    guard(|| {
        let materialization = it.materialization.split(&it.jit.session, names.iter().map(Name::bytes))?;
        let initializer = it.initializer.take_if(|own| names.iter().any(|name| name.bytes() == own.bytes()));
        out.write(Responsibility::new(it.jit, materialization, initializer));
        Ok(())
    })
}

#[repr(C)]
struct Group(Names, *const Dependence, usize);

#[unsafe(no_mangle)]
unsafe extern "C" fn LLVMOrcMaterializationResponsibilityNotifyEmitted(
    it: &Responsibility,
    groups: std::mem::MaybeUninit<*const Group>,
    count: std::mem::MaybeUninit<usize>,
) -> LLVMErrorRef {
    // Before LLVM 19 there are no groups, and the two functions below give the dependences.
    if host::major() >= 19 {
        // SAFETY: the API's contract.
        unsafe {
            for Group(Names(names, name_count), dependences, count) in
                take_all(groups.assume_init(), count.assume_init())
            {
                take_all(names, name_count);
                it.add_needs(dependences, count);
            }
        }
    }
    it.complete()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn LLVMOrcMaterializationResponsibilityAddDependencies(
    it: &Responsibility,
    _name: Name,
    dependences: *const Dependence,
    count: usize,
) {
    // SAFETY: the API's contract.
    unsafe { it.add_needs(dependences, count) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn LLVMOrcMaterializationResponsibilityAddDependenciesForAll(
    it: &Responsibility,
    dependences: *const Dependence,
    count: usize,
) {
    // SAFETY: the API's contract.
    unsafe { it.add_needs(dependences, count) };
}
