//! IR: contexts, modules and the transform layer. A module is compiled when it is first needed, just as it is.

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use jitney::compile::llvm::{IrContext, IrModule};
use jitney::compile::{CompilerKind, Prepared};
use jitney::engine::Settings;
use jitney::error::{Result, error};
use jitney::os::lock;
use jitney::session::{Materialization, Materializer, Session};
use jitney::statistics;

use crate::Opaque;
use crate::buffer::MemoryBuffer;
use crate::dylib::Dylib;
use crate::error::{guard, take};
use crate::host::{self, LLVMContextCreate, LLVMErrorRef};
use crate::jit::Jit;
use crate::responsibility::Responsibility;
use crate::tracker::Tracker;

pub type Transform =
    extern "C" fn(Opaque, &mut ManuallyDrop<Option<Box<IrModule>>>, &mut Responsibility) -> LLVMErrorRef;

/// The host's own reference to a context.
struct SharedContext(Arc<IrContext>);

struct IrSource(&'static Jit, Box<IrModule>);

impl Materializer for IrSource {
    fn materialize(self: Box<Self>, _: &Session, materialization: Materialization) {
        LLVMOrcIRTransformLayerEmit(self.0, Responsibility::new(self.0, materialization, None), self.1);
    }
}

fn add_module(tracker: &Tracker, module: Box<IrModule>) -> Result<()> {
    module.require_data_layout(&tracker.jit.machine.data_layout)?;
    tracker.add(&module.name(), module.symbols()?, &mut Some(Box::new(IrSource(tracker.jit, module))))
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcLLJITAddLLVMIRModule(_jit: &Jit, dylib: &Dylib, module: Box<IrModule>) -> LLVMErrorRef {
    guard(|| add_module(&dylib.default_tracker, module))
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcLLJITAddLLVMIRModuleWithRT(_jit: &Jit, tracker: &Tracker, module: Box<IrModule>) -> LLVMErrorRef {
    guard(|| add_module(tracker, module))
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcIRTransformLayerEmit(jit: &Jit, mut responsibility: Box<Responsibility>, module: Box<IrModule>) {
    // After a failure the module is the transform's to dispose of.
    let mut module = ManuallyDrop::new(Some(module));
    let transform = *lock(&jit.ir_transform);
    // SAFETY: the API's contract.
    let outcome =
        transform.map_or(Ok(()), |(it, context)| unsafe { take(it(context, &mut module, &mut responsibility)) });
    let materialization = responsibility.materialization;
    let prepared = outcome.and_then(|()| {
        let module = module.take().ok_or_else(|| error!(Host, "the transform left no module"))?;
        jit.session.driver().leave_out_copies(&module, &materialization.discarded(&jit.session));
        Ok((statistics::compiling(|| jit.prepare(&module))?, jit.transforms_objects().then(|| module.name())))
    });
    match prepared {
        Ok((Prepared::Job(job), _)) => {
            jit.session.deliver_tiered(materialization, &job);
            jit.report_failures();
        }
        Ok((Prepared::Object(bytes), Some(name))) => {
            let buffer = MemoryBuffer::copy_of(&bytes, &[&name[..], b"-jitted-objectbuffer"].concat());
            jit.transform_and_deliver(materialization, buffer);
        }
        Ok((Prepared::Object(bytes), None)) => jit.deliver(materialization, Ok(bytes.into())),
        Err(failure) => jit.deliver(materialization, Err(failure)),
    }
}

impl Jit {
    fn prepare(&self, module: &IrModule) -> Result<Prepared> {
        let machine = &self.machine.compiler;
        let compiler = match Settings::of_process()?.compiler.unwrap_or(CompilerKind::Tiered) {
            CompilerKind::Tiered if !machine.optimizes() => CompilerKind::Baseline,
            // A host that sees the code may copy it or store it, and its callbacks are for its own threads.
            CompilerKind::Tiered if self.layers.show_code() || !self.session.can_optimize() => CompilerKind::Llvm,
            compiler => compiler,
        };
        let debug_info = self.layers.main.get().map(|layer| layer.wanted_debug_info()).unwrap_or_default();
        self.session.driver().prepare_unchanged(machine, module, compiler, debug_info)
    }
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcLLJITGetIRTransformLayer(jit: &Jit) -> &Jit {
    jit
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcIRTransformLayerSetTransform(jit: &Jit, transform: Transform, context: Opaque) {
    *lock(&jit.ir_transform) = Some((transform, context));
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcCreateNewThreadSafeContext() -> Box<SharedContext> {
    // SAFETY: the context is new.
    unsafe { LLVMOrcCreateNewThreadSafeContextFromLLVMContext(LLVMContextCreate()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn LLVMOrcCreateNewThreadSafeContextFromLLVMContext(context: *mut c_void) -> Box<SharedContext> {
    // SAFETY: the API's contract. Without the right back end it cannot be freed, and no JIT can be made to use it.
    Box::new(SharedContext(unsafe { IrContext::new(context, host::check().is_ok()) }))
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcThreadSafeContextGetContext(context: &SharedContext) -> *mut c_void {
    context.0.raw()
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcDisposeThreadSafeContext(_context: Option<Box<SharedContext>>) {}

#[unsafe(no_mangle)]
unsafe extern "C" fn LLVMOrcCreateNewThreadSafeModule(module: *mut c_void, context: &SharedContext) -> Box<IrModule> {
    // SAFETY: as for its context.
    Box::new(unsafe { IrModule::unchecked(module, context.0.clone(), host::check().is_ok()) })
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcDisposeThreadSafeModule(_module: Option<Box<IrModule>>) {}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcThreadSafeModuleWithModuleDo(
    module: &IrModule,
    work: extern "C" fn(Opaque, *mut c_void) -> LLVMErrorRef,
    context: Opaque,
) -> LLVMErrorRef {
    module.with_raw(|module| work(context, module))
}
