//! The table through which the C++ half calls this one. `include/jitney_orc_calls.hpp` is the same in C++.
//!
//! Hosts compile that header, so after a release a change to a layout or a meaning here needs a new [`VERSION`], and the old
//! table has to stay.

use std::ffi::{CString, c_void};
use std::sync::Arc;

use super::unit::{Unit, Use};
use super::{Jit, Llvm, Target};
use crate::compile::llvm::interface::{Bytes, MachineRef, ModuleRef};
use crate::compile::llvm::{IrContext, IrModule, TargetMachine, backend};
use crate::error::{Result, catch, error};
use crate::os;
use crate::statistics::{self, Figure};
use crate::tier::CodeGenerator;

/// Of [`CALLS`].
pub const VERSION: u32 = 1;

/// A call that fails has entered its reason in the statistics, and LLVM is to do the work instead.
#[repr(C)]
pub struct Calls {
    create: unsafe extern "C" fn(&Machine) -> Option<Box<Handle>>,
    destroy: extern "C" fn(Box<Handle>),
    left_to_llvm: extern "C" fn(reason: Bytes),
    count_module: extern "C" fn(nanoseconds: u64, is_cached: bool),
    /// With a back end it takes the module, and otherwise the bitcode.
    compile: unsafe extern "C" fn(&Handle, ModuleRef, bitcode: Bytes, object: Sink),
    /// Whether an object from a cache is version 1 of another Jitney's, which nothing here would optimize.
    is_stale: extern "C" fn(&Handle, object: Bytes) -> bool,
    lay_out: extern "C" fn(&Handle, object: Bytes, Context, Visit) -> Option<Box<Unit>>,
    link: unsafe extern "C" fn(&mut Unit, imports: *const u64, count: usize, failure: Sink),
    hand_over: extern "C" fn(&Handle, object: Bytes, anchor: Bytes, new_object: Sink) -> Option<Box<Unit>>,
    adopt: unsafe extern "C" fn(&mut Unit, anchor: u64),
    free: extern "C" fn(Box<Unit>),
}

/// See [`Calls`].
pub static CALLS: Calls =
    Calls { create, destroy, left_to_llvm, count_module, compile, is_stale, lay_out, link, hand_over, adopt, free };

/// Units share its JIT, since ORC may drop one late.
struct Handle(Arc<Jit>);

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Context(*mut c_void);

// SAFETY: the one context that other threads get is the code generator's, which is made for that.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

/// Takes a copy of some bytes.
#[derive(Clone, Copy)]
#[repr(C)]
struct Sink {
    context: Context,
    take: extern "C" fn(Context, Bytes),
}

type Visit = extern "C" fn(Context, Use, name: Bytes, address: u64);

/// Compiles some functions of a module. The result is an object, or with `false` a message.
type Generate = extern "C" fn(Context, bitcode: Bytes, functions: *const Bytes, count: usize, result: Sink) -> bool;

/// The host's target machine.
#[repr(C)]
struct Machine<'a> {
    triple: Bytes<'a>,
    cpu: Bytes<'a>,
    features: Bytes<'a>,
    llvm_major: u32,
    level: u8,
    fuses: bool,
    /// A back end gives up a copy of the machine.
    copy: MachineRef,
    /// A host that has none gives these instead. They last until `destroy` has returned.
    generate: Option<Generate>,
    context: Context,
}

impl Sink {
    fn give(self, bytes: &[u8]) {
        (self.take)(self.context, Bytes::new(bytes));
    }
}

fn attempt<T>(work: impl FnOnce() -> Result<T>) -> Option<T> {
    catch(work).inspect_err(|failure| statistics::left_to_llvm(failure.cause())).ok()
}

fn code_generator(generate: Generate, context: Context) -> Box<CodeGenerator> {
    extern "C" fn keep(Context(result): Context, bytes: Bytes) {
        // SAFETY: it is the vector below.
        unsafe { *result.cast::<Vec<u8>>() = bytes.get().to_vec() };
    }
    Box::new(move |bitcode, functions| {
        let (functions, mut result) = (Vec::from_iter(functions.iter().map(|name| Bytes::new(name))), Vec::<u8>::new());
        let sink = Sink { context: Context((&raw mut result).cast()), take: keep };
        if generate(context, Bytes::new(bitcode), functions.as_ptr(), functions.len(), sink) {
            return Ok(result);
        }
        Err(error!(CompileFailed, "{}", String::from_utf8_lossy(&result)))
    })
}

unsafe extern "C" fn create(machine: &Machine) -> Option<Box<Handle>> {
    // SAFETY: the back end has given it up.
    let copy = (!machine.copy.is_null()).then(|| unsafe { TargetMachine::from_raw(machine.copy) });
    attempt(|| {
        let triple = String::from_utf8_lossy(machine.triple.get());
        if !os::runs_here(&triple) {
            return Err(error!(WrongTarget, "the target {triple}"));
        }
        let cpu = [machine.cpu, machine.features].map(|text| CString::new(text.get()).unwrap_or_default());
        let level = u32::from(machine.level).try_into()?;
        let target = Target { cpu, level, fuses: machine.fuses };
        let llvm = match copy {
            Some(copy) => Llvm::shared(copy, target),
            None => Llvm::private(machine.llvm_major, target),
        };
        let generator = machine.generate.map(|generate| code_generator(generate, machine.context));
        Ok(Box::new(Handle(Arc::new(Jit::new(llvm, level, generator)?))))
    })
}

extern "C" fn destroy(handle: Box<Handle>) {
    let Handle(jit) = *handle;
    attempt(|| {
        jit.break_cycles();
        jit.runtime.close();
        drop(jit);
        Ok(())
    });
}

extern "C" fn left_to_llvm(reason: Bytes) {
    statistics::left_to_llvm(&String::from_utf8_lossy(reason.get()));
}

extern "C" fn count_module(nanoseconds: u64, is_cached: bool) {
    statistics::add(Figure::Modules, 1);
    statistics::add(Figure::CompileNanoseconds, nanoseconds);
    if is_cached {
        statistics::add(Figure::Cached, 1);
    }
}

unsafe extern "C" fn compile(Handle(jit): &Handle, raw: ModuleRef, bitcode: Bytes, sink: Sink) {
    let object = attempt(|| match &jit.llvm {
        Llvm::Shared(machine) => {
            // SAFETY: the module is the back end's, and ORC holds the lock of its context. No reference to it is kept.
            let module = unsafe {
                IrModule::unchecked(raw, IrContext::new((backend().describe_module)(raw).context, false), false)
            };
            jit.compile_module(machine, &module)
        }
        Llvm::Private { major, options } => {
            jit.runtime.driver().store_unchanged(bitcode.get(), *major, jit.compiler, options)
        }
    });
    object.inspect(|object| sink.give(object));
}

extern "C" fn is_stale(Handle(jit): &Handle, object: Bytes) -> bool {
    jit.runtime.driver().is_of_another_maker(object.get())
}

extern "C" fn lay_out(Handle(jit): &Handle, object: Bytes, context: Context, visit: Visit) -> Option<Box<Unit>> {
    let visit = |its_use, name: &[u8], address| visit(context, its_use, Bytes::new(name), address);
    attempt(|| Unit::lay_out(jit, object.get(), visit))?.map(Box::new)
}

unsafe extern "C" fn link(unit: &mut Unit, imports: *const u64, count: usize, failure: Sink) {
    // SAFETY: it is an array of that many.
    let imports = if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(imports, count) } };
    catch(|| unit.link(imports)).unwrap_or_else(|cause| failure.give(cause.to_string().as_bytes()));
}

extern "C" fn hand_over(Handle(jit): &Handle, object: Bytes, anchor: Bytes, sink: Sink) -> Option<Box<Unit>> {
    let (unit, object) = attempt(|| Unit::hand_over(jit, object.get(), anchor.get()))??;
    sink.give(&object);
    Some(Box::new(unit))
}

unsafe extern "C" fn adopt(unit: &mut Unit, anchor: u64) {
    // SAFETY: the layer calls this when the anchor is ready, and frees the unit before the object's memory goes.
    attempt(|| unsafe { unit.adopt(anchor) });
}

extern "C" fn free(unit: Box<Unit>) {
    attempt(|| {
        drop(unit);
        Ok(())
    });
}
