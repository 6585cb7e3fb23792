//! The destructors that modules are owed.
//!
//! A program ends in two stages: what was registered with `atexit` or `__cxa_atexit` runs, newest first, and then
//! `.fini_array`, backwards. A module ends the same way, when it is removed or when the process exits.
//!
//! The C library's own list will not do: stopping one module scans every entry, and an entry cannot change owner.
//! It has to when it destroys a weak variable, such as a static local of an inline function. Whichever module
//! first runs that function registers the destructor, but all modules share the variable.

use std::collections::{BTreeMap, BinaryHeap};
use std::ffi::c_int;
use std::sync::{Mutex, Once};

use super::{Finalizer, Helpers, Inheritance, Stop, cpu, program, thread_locals};
use crate::os::lock;

/// Ordered so that the greatest runs first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Destructor {
    stage: Stage,
    serial: u64,
    function: u64,
    object: u64,
    handle: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    /// Withdraws what the C library holds for the module.
    Unregister,
    FiniArray,
    AtExit,
    /// For one thread's copy of a thread-local. It runs when that thread ends, if that comes first.
    ThreadExit,
}

struct Registry {
    by_handle: BTreeMap<u64, Vec<Destructor>>,
    /// The handle that each destructor with a turn in the C library is now under, by its serial number.
    turns: BTreeMap<u64, u64>,
    registered: u64,
}

/// One for the process, because `exit` is.
static REGISTRY: Mutex<Registry> =
    Mutex::new(Registry { by_handle: BTreeMap::new(), turns: BTreeMap::new(), registered: 0 });

unsafe extern "C" {
    fn __cxa_atexit(function: extern "C" fn(u64), argument: u64, owner: u64) -> c_int;
    fn __cxa_at_quick_exit(function: u64, owner: u64) -> c_int;
    fn __register_atfork(prepare: u64, parent: u64, child: u64, owner: u64) -> c_int;
    fn __cxa_thread_atexit_impl(function: extern "C" fn(u64), argument: u64, in_library: *const ()) -> c_int;
    fn __cxa_finalize(owner: u64);
}

/// What the module with this handle calls in place of the C library's functions.
pub(super) fn helpers(handle: u64) -> Helpers {
    extern "C" fn at_exit(function: u64, object: u64, handle: u64) -> c_int {
        let serial = register(Stage::AtExit, function, object, handle);
        // SAFETY: the function takes a plain number, and a program's process never unloads it.
        if program::has_begun() { unsafe { __cxa_atexit(run_at_exit, serial, 0) } } else { 0 }
    }
    extern "C" fn at_quick_exit(function: u64, handle: u64) -> c_int {
        register(Stage::Unregister, __cxa_finalize as *const () as u64, handle, handle);
        // SAFETY: the module's own call, with an owner that is finalized before its code goes.
        unsafe { __cxa_at_quick_exit(function, handle) }
    }
    extern "C" fn at_fork(prepare: u64, parent: u64, child: u64, handle: u64) -> c_int {
        register(Stage::Unregister, __cxa_finalize as *const () as u64, handle, handle);
        // SAFETY: as above.
        unsafe { __register_atfork(prepare, parent, child, handle) }
    }
    extern "C" fn at_thread_exit(function: u64, object: u64, handle: u64) -> c_int {
        let serial = register(Stage::ThreadExit, function, object, handle);
        // SAFETY: the function takes a plain number, and is in the library that is named.
        unsafe { __cxa_thread_atexit_impl(run_in_turn, serial, run_in_turn as *const ()) }
    }
    let (thread_address, thread_offset) = thread_locals::entry_points();
    Helpers {
        at_thread_exit: at_thread_exit as *const () as u64,
        thread_address,
        thread_offset,
        resolver_arguments: cpu::resolver_arguments(),
        at_exit: at_exit as *const () as u64,
        at_quick_exit: at_quick_exit as *const () as u64,
        at_fork: at_fork as *const () as u64,
        owner: handle,
    }
}

/// A program's destructors take turns with those of its libraries, which may use each other's objects.
extern "C" fn run_at_exit(serial: u64) {
    crate::os::background::before_exit();
    run_in_turn(serial);
}

/// Runs a destructor whose turn the C library says has come, unless stopping its module has done so.
extern "C" fn run_in_turn(serial: u64) {
    let take = |registry: &mut Registry| {
        let owed = registry.by_handle.get_mut(&registry.turns.remove(&serial)?)?;
        Some(owed.remove(owed.iter().rposition(|destructor| destructor.serial == serial)?))
    };
    let destructor = take(&mut lock(&REGISTRY));
    if let Some(destructor) = destructor {
        destructor.run();
    }
}

pub(super) fn register_finalizer(finalizer: Finalizer) {
    register(Stage::FiniArray, finalizer.function, 0, finalizer.handle);
}

/// Returns the destructor's serial number.
fn register(stage: Stage, function: u64, object: u64, handle: u64) -> u64 {
    extern "C" fn stop_everything() {
        crate::os::background::before_exit();
        // Other threads are still running, so their thread-locals stay.
        for owed in lock(&REGISTRY).by_handle.values_mut() {
            owed.retain(|it| it.stage != Stage::ThreadExit);
        }
        stop_where(|_| true);
    }
    static EXIT_HOOK: Once = Once::new();
    // SAFETY: the hook is a plain function. If Jitney is unloaded first, the C library runs it then.
    EXIT_HOOK.call_once(|| _ = program::as_jitney(|| unsafe { libc::atexit(stop_everything) }));
    let mut registry = lock(&REGISTRY);
    registry.registered += 1;
    let serial = registry.registered;
    registry.add(Destructor { stage, serial, function, object, handle });
    serial
}

impl Registry {
    fn add(&mut self, destructor: Destructor) {
        if destructor.stage == Stage::ThreadExit || (destructor.stage == Stage::AtExit && program::has_begun()) {
            self.turns.insert(destructor.serial, destructor.handle);
        }
        self.by_handle.entry(destructor.handle).or_default().push(destructor);
    }
}

/// Stops every module whose handle is accepted.
pub(super) fn stop_where(accepts: impl Fn(u64) -> bool) {
    let modules = lock(&REGISTRY).by_handle.keys().copied().filter(|&handle| accepts(handle)).collect();
    stop(&Stop { modules, ..Stop::default() });
}

/// Runs the modules' destructors, including those that a destructor registers.
pub(super) fn stop(request: &Stop) -> Vec<Inheritance> {
    let mut due = BinaryHeap::new();
    let mut spared = Vec::new();
    let mut gathered_at = None;
    loop {
        let mut registry = lock(&REGISTRY);
        if gathered_at.replace(registry.registered) != Some(registry.registered) {
            due.extend(request.modules.iter().filter_map(|handle| registry.by_handle.remove(handle)).flatten());
        }
        let Some(destructor) = due.pop() else {
            let bequeath = |(heir, destructor): (u64, Destructor)| {
                let from = destructor.handle;
                registry.add(Destructor { handle: heir, ..destructor });
                Inheritance { from, heir }
            };
            return spared.into_iter().map(bequeath).collect();
        };
        registry.turns.remove(&destructor.serial);
        drop(registry);
        match heir_of(&destructor, request) {
            Some(heir) => spared.push((heir, destructor)),
            None => destructor.run(),
        }
    }
}

/// The module that a destructor must wait for, if its object may still be in use.
fn heir_of(destructor: &Destructor, request: &Stop) -> Option<u64> {
    match (destructor.stage, destructor.object) {
        (Stage::Unregister | Stage::FiniArray, _) => None,
        // Compilers name no object when they register an array's destructor, so it might be a shared one.
        // Nor can a thread-local be told from its address.
        (Stage::AtExit, 0) | (Stage::ThreadExit, _) => request.heir_of(destructor.handle),
        (Stage::AtExit, object) => {
            let after = request.shared.partition_point(|(variable, _)| variable.start <= object);
            let (variable, holder) = request.shared.get(after.checked_sub(1)?)?;
            variable.contains(&object).then_some(*holder)
        }
    }
}

impl Destructor {
    fn run(self) {
        // SAFETY: a loaded module gave this function for this purpose. One without a parameter ignores the argument.
        let function = unsafe { std::mem::transmute::<u64, Option<extern "C" fn(u64)>>(self.function) };
        if let Some(function) = function {
            program::as_program(|| function(self.object));
        }
    }
}
