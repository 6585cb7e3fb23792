//! What the back end's `ExecutionEngine` and this library call each other with. `src/llvm/mcjit/interface.h` is the
//! same in C++.
//!
//! The engine's lock is held for every call, in both directions. The host's functions may call back.

use std::ffi::{CString, c_void};

use jitney::compile::llvm::interface::{Bytes, ModuleRef};
use jitney::compile::{CompileOptions, CompilerKind};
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
    /// Unless it `is_final`, a function that is missing is no error yet.
    link: extern "C" fn(&Engine, is_final: bool),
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
    /// It is MCJIT's default.
    has_large_model: bool,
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
    pub resolve: extern "C" fn(Context, name: Bytes, address: &mut u64) -> Resolution,
    pub reserve: extern "C" fn(Context, &PerSegment<Extent>),
    pub allocate: extern "C" fn(Context, SegmentNumber, Extent) -> u64,
    pub finalize: extern "C" fn(Context),
    pub has_listeners: extern "C" fn(Context) -> bool,
    /// `placed` is a copy of the object that has the address of each section. `frames` is the unwind table in memory.
    pub loaded: extern "C" fn(Context, key: u64, object: Bytes, placed: Bytes, frames: Bytes),
}

/// What the host knows of a name.
#[repr(u8)]
#[allow(dead_code, reason = "C++ makes them")]
pub enum Resolution {
    /// It has given the address.
    Found,
    /// It has added a module or an object that defines it.
    Added,
    MissingFunction,
    MissingVariable,
    /// It is missing, and no IR that is being linked declares it.
    Unknown,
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
    fn options(&self, host: &Host) -> Result<CompileOptions> {
        let triple = String::from_utf8_lossy(self.triple.get());
        if !os::runs_here(&triple) {
            return Err(error!(WrongTarget, "the target {triple}"));
        }
        // Whoever asks for both lays the code out by rules of their own, as for copying it elsewhere. Ours cannot be
        // moved.
        if host.has_memory_manager && !self.has_large_model {
            return Err(error!(
                Unsupported,
                "a memory manager with the small code model, whose host may move the code"
            ));
        }
        let cpu = [self.cpu, self.features].map(c_string);
        let mut options = CompileOptions::like_machine(u32::from(self.level).try_into()?, Some(cpu));
        options.fuses = self.fuses.then_some(true);
        options.compiler = Settings::of_process()?.compiler.or(options.compiler);
        if options.compiler() == CompilerKind::Tiered && !crate::runtime()?.can_optimize() {
            options.compiler = Some(CompilerKind::Llvm);
        }
        Ok(options)
    }
}

/// ELF has no name with a zero in it, so such a one becomes the empty name, which nothing has either.
fn c_string(text: Bytes) -> CString {
    CString::new(text.get()).unwrap_or_default()
}

extern "C" fn create(machine: &Machine, host: &Host) -> Option<Box<Engine>> {
    let engine = catch(|| Engine::new(machine.options(host)?, *host));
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

extern "C" fn link(engine: &Engine, is_final: bool) {
    engine.attempt(|| if is_final { engine.finalize() } else { engine.link() });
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
