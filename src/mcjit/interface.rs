//! What the back end's `ExecutionEngine` and this library call each other with. `src/llvm/mcjit/interface.h` is the same in C++.
//!
//! The engine's lock is held for every call, in both directions. The host's functions may call back.

use std::ffi::{CString, c_void};

use jitney::compile::llvm::interface::{Bytes, ModuleRef};
use jitney::compile::{CompileOptions, CompilerKind, Optimizer};
use jitney::engine::Settings;
use jitney::error::{Result, catch, error};
use jitney::memory::{PerSegment, Segment};
use jitney::{os, statistics};

use crate::engine::Engine;
use crate::leases;

#[repr(C)]
pub struct Calls {
    /// Gives null for an engine that is to be LLVM's own.
    create: extern "C" fn(&Machine, &Host) -> Option<Box<Engine>>,
    left_to_llvm: extern "C" fn(reason: Bytes),
    /// With `is_stored`, the object goes to [`Host::store`] as well.
    add_module: unsafe extern "C" fn(&Engine, ModuleRef, verifies: bool, is_stored: bool),
    /// The module is the one that it was compiled from, or null. Returns whether it was taken.
    add_object: extern "C" fn(&Engine, ModuleRef, object: Bytes) -> bool,
    defines: extern "C" fn(&Engine, name: Bytes) -> bool,
    link: extern "C" fn(&Engine),
    /// Gives zero unless it is linked. A module may be given, for a name that is local to it.
    find: extern "C" fn(&Engine, ModuleRef, name: Bytes) -> u64,
    /// Comes before the memory manager is let go.
    dispose: extern "C" fn(Box<Engine>),
    /// Comes after.
    collect: extern "C" fn(),
}

/// The host's target machine.
#[repr(C)]
struct Machine<'a> {
    triple: Bytes<'a>,
    cpu: Bytes<'a>,
    features: Bytes<'a>,
    level: u8,
    /// Whether any product may be fused with a sum.
    fuses: bool,
}

/// The `ExecutionEngine`, as an engine sees it. The functions take its `context`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Host {
    pub context: Context,
    /// If not, `reserve`, `allocate` and `finalize` are never called.
    pub has_memory_manager: bool,
    pub fail: extern "C" fn(Context, message: Bytes),
    pub store: extern "C" fn(Context, ModuleRef, object: Bytes),
    /// Gives the address, which is zero if the host has none. Returns false if it has added a definition instead, or if
    /// the name is one that no IR mentions and the host does not know.
    pub resolve: extern "C" fn(Context, name: Bytes, address: &mut u64) -> bool,
    pub reserve: extern "C" fn(Context, &PerSegment<Extent>),
    pub allocate: extern "C" fn(Context, SegmentNumber, Extent) -> u64,
    pub finalize: extern "C" fn(Context),
    pub has_listeners: extern "C" fn(Context) -> bool,
    /// `placed` is a copy of the object that has the address of each section. `frames` is the unwind table in memory.
    pub loaded: extern "C" fn(Context, key: u64, object: Bytes, placed: Bytes, frames: Bytes),
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Context(*mut c_void);

/// A [`Segment`] as its position.
#[repr(transparent)]
pub struct SegmentNumber(u8);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Extent {
    pub size: u64,
    pub align: u64,
}

impl From<Segment> for SegmentNumber {
    fn from(segment: Segment) -> SegmentNumber {
        SegmentNumber(segment as u8)
    }
}

pub static CALLS: Calls = Calls { create, left_to_llvm, add_module, add_object, defines, link, find, dispose, collect };

impl Machine<'_> {
    /// The error is the reason to leave the engine to LLVM.
    fn options(&self) -> Result<CompileOptions> {
        let triple = String::from_utf8_lossy(self.triple.get());
        if !os::runs_here(&triple) {
            return Err(error!(WrongTarget, "the target {triple}"));
        }
        let cpu = [self.cpu, self.features].map(c_string);
        let mut options = CompileOptions::like_machine(u32::from(self.level).try_into()?, Some(cpu));
        options.fuses = self.fuses.then_some(true);
        match Settings::of_process()?.compiler {
            Some(CompilerKind::Llvm) => return Err(error!(Unsupported, "the choice of LLVM as the compiler")),
            chosen => options.compiler = chosen.or(options.compiler),
        }
        if options.compiler() == CompilerKind::Tiered && !Optimizer::has_helper() {
            return Err(error!(Unsupported, "want of a helper process, without which nothing would be optimized"));
        }
        Ok(options)
    }
}

/// ELF has no name with a zero in it, so such a one becomes the empty name, which nothing has either.
fn c_string(text: Bytes) -> CString {
    CString::new(text.get()).unwrap_or_default()
}

extern "C" fn create(machine: &Machine, host: &Host) -> Option<Box<Engine>> {
    let engine = catch(|| Engine::new(machine.options()?, *host));
    engine.inspect_err(|failure| statistics::left_to_llvm(failure.cause())).ok().map(Box::new)
}

extern "C" fn left_to_llvm(reason: Bytes) {
    statistics::left_to_llvm(&String::from_utf8_lossy(reason.get()));
}

unsafe extern "C" fn add_module(engine: &Engine, module: ModuleRef, verifies: bool, is_stored: bool) {
    // SAFETY: the `ExecutionEngine` owns the module, and is the back end's.
    engine.attempt(|| unsafe { engine.add_module(module, verifies, is_stored) });
}

extern "C" fn add_object(engine: &Engine, module: ModuleRef, object: Bytes) -> bool {
    engine.attempt(|| engine.add_object(module, object.get()))
}

extern "C" fn defines(engine: &Engine, name: Bytes) -> bool {
    engine.defines(&c_string(name))
}

extern "C" fn link(engine: &Engine) {
    engine.attempt(|| engine.link());
}

extern "C" fn find(engine: &Engine, module: ModuleRef, name: Bytes) -> u64 {
    engine.find(module, &c_string(name)).unwrap_or(0)
}

extern "C" fn dispose(engine: Box<Engine>) {
    _ = catch(|| engine.dispose());
}

extern "C" fn collect() {
    _ = catch(leases::collect);
}
