//! Object layers. All of ORC's linkers are Jitney's one; a layer only says whose memory and listeners an object gets.

use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use hashbrown::{HashMap, HashSet};
use jitney::error::{Result, error};
use jitney::link::Object;
use jitney::os::{Buffer, lock};
use jitney::session::{Materialization, Materializer, ModuleId, Session};

use crate::Opaque;
use crate::buffer::MemoryBuffer;
use crate::dylib::Dylib;
use crate::error::{guard, take};
use crate::host::LLVMErrorRef;
use crate::jit::Jit;
use crate::memory::Callbacks;
use crate::responsibility::Responsibility;
use crate::tracker::Tracker;

type Transform = extern "C" fn(Opaque, &mut ManuallyDrop<Option<MemoryBuffer>>) -> LLVMErrorRef;

/// Always in an `Arc`.
pub struct ObjectLayer {
    pub jit: &'static Jit,
    pub memory: Option<Callbacks>,
    /// The addresses of its event listeners.
    pub listeners: Mutex<HashSet<usize>>,
}

/// The layers of one JIT.
#[derive(Default)]
pub struct Layers {
    pub main: OnceLock<Arc<ObjectLayer>>,
    /// For the few modules that went through another.
    others: Mutex<HashMap<ModuleId, Arc<ObjectLayer>>>,
    transform: Mutex<Option<(Transform, Opaque)>>,
    has_callbacks: AtomicBool,
}

impl Layers {
    /// Says that one of them has a listener, or memory from the host.
    pub fn note_callbacks(&self) {
        self.has_callbacks.store(true, Ordering::Relaxed);
    }

    /// Whether the host gets to see objects, or the memory that they are linked in.
    pub fn show_code(&self) -> bool {
        self.has_callbacks.load(Ordering::Relaxed) || lock(&self.transform).is_some()
    }

    pub fn of(&self, module: ModuleId) -> Option<Arc<ObjectLayer>> {
        lock(&self.others).get(&module).or(self.main.get()).cloned()
    }

    pub fn forget(&self, modules: &[ModuleId]) {
        let mut others = lock(&self.others);
        let _dropped_after_unlocking: Vec<_> = modules.iter().filter_map(|module| others.remove(module)).collect();
        drop(others);
    }
}

impl ObjectLayer {
    pub fn new(jit: &'static Jit, memory: Option<Callbacks>) -> Arc<ObjectLayer> {
        Arc::new(ObjectLayer { jit, memory, listeners: Mutex::default() })
    }

    pub fn share(&self) -> Arc<ObjectLayer> {
        // SAFETY: every layer is in an `Arc`.
        Arc::clone(&ManuallyDrop::new(unsafe { Arc::from_raw(self) }))
    }

    pub fn add(&self, tracker: &Tracker, buffer: MemoryBuffer) -> Result<()> {
        add_object(tracker, Some(self.share()), buffer)
    }

    fn claim(&self, module: ModuleId) {
        if !self.jit.layers.main.get().is_some_and(|main| std::ptr::eq(&**main, self)) {
            lock(&self.jit.layers.others).insert(module, self.share());
        }
    }
}

/// With no layer, it goes through the transform to the main one.
struct ObjectSource {
    jit: &'static Jit,
    layer: Option<Arc<ObjectLayer>>,
    object: Option<Box<Object>>,
}

fn add_object(tracker: &Tracker, layer: Option<Arc<ObjectLayer>>, buffer: MemoryBuffer) -> Result<()> {
    let jit = tracker.jit;
    let name = buffer.name().to_vec();
    let (object, symbols) = jit.session.read_object(|| Ok(buffer.into()))?;
    tracker.add(&name, symbols, &mut Some(Box::new(ObjectSource { jit, layer, object: Some(object) })))
}

impl Materializer for ObjectSource {
    fn take_object(&mut self) -> Option<Box<Object>> {
        self.object.take_if(|_| self.layer.is_none() && !self.jit.transforms_objects())
    }

    fn materialize(self: Box<Self>, session: &Session, materialization: Materialization) {
        match (self.layer, self.object) {
            (Some(layer), Some(object)) => {
                layer.claim(materialization.module);
                materialization.deliver_as_declared(session, object);
            }
            (_, object) => {
                self.jit.transform_and_deliver(materialization, object.and_then(|it| it.into_bytes().into_holder()))
            }
        }
    }
}

impl Jit {
    pub fn transforms_objects(&self) -> bool {
        lock(&self.layers.transform).is_some()
    }

    pub fn transform_and_deliver(&self, materialization: Materialization, buffer: Option<MemoryBuffer>) {
        // After a failure the buffer is the transform's to dispose of.
        let mut buffer = ManuallyDrop::new(buffer);
        let transform = *lock(&self.layers.transform);
        // SAFETY: the API's contract.
        let outcome = transform.map_or(Ok(()), |(transform, context)| unsafe { take(transform(context, &mut buffer)) });
        let buffer = outcome.and_then(|()| buffer.take().ok_or_else(|| error!(Host, "the transform left no object")));
        self.deliver(materialization, buffer.map(Buffer::from));
    }

    pub fn deliver(&self, materialization: Materialization, bytes: Result<Buffer>) {
        materialization.deliver(&self.session, self.session.read_object(|| bytes));
        self.report_failures();
    }
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcCreateRTDyldObjectLinkingLayerWithSectionMemoryManager(jit: &'static Jit) -> *const ObjectLayer {
    Arc::into_raw(ObjectLayer::new(jit, None))
}

/// A module's segments are always within reach of each other.
#[unsafe(no_mangle)]
extern "C" fn LLVMOrcCreateRTDyldObjectLinkingLayerWithSectionMemoryManagerReserveAlloc(
    jit: &'static Jit,
    _reserves: i32,
) -> *const ObjectLayer {
    Arc::into_raw(ObjectLayer::new(jit, None))
}

/// This one is PostgreSQL's, for AArch64. It is written in C++, and would take our session for one of LLVM's.
#[cfg(target_arch = "aarch64")]
#[unsafe(no_mangle)]
extern "C" fn LLVMOrcCreateRTDyldObjectLinkingLayerWithSafeSectionMemoryManager(
    jit: &'static Jit,
) -> *const ObjectLayer {
    Arc::into_raw(ObjectLayer::new(jit, None))
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcCreateObjectLinkingLayerWithInProcessMemoryManager(
    out: crate::Out<*const ObjectLayer>,
    jit: &'static Jit,
) -> LLVMErrorRef {
    out.write(Arc::into_raw(ObjectLayer::new(jit, None)));
    std::ptr::null_mut()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn LLVMOrcDisposeObjectLayer(layer: *const ObjectLayer) {
    // SAFETY: the API's contract.
    drop((!layer.is_null()).then(|| unsafe { Arc::from_raw(layer) }));
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcLLJITGetObjLinkingLayer(jit: &Jit) -> Option<&ObjectLayer> {
    jit.layers.main.get().map(Arc::as_ref)
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcLLJITGetObjTransformLayer(jit: &Jit) -> &Jit {
    jit
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcObjectTransformLayerSetTransform(jit: &Jit, transform: Transform, context: Opaque) {
    *lock(&jit.layers.transform) = Some((transform, context));
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcLLJITAddObjectFile(_jit: &Jit, dylib: &Dylib, buffer: MemoryBuffer) -> LLVMErrorRef {
    guard(|| add_object(&dylib.default_tracker, None, buffer))
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcLLJITAddObjectFileWithRT(_jit: &Jit, tracker: &Tracker, buffer: MemoryBuffer) -> LLVMErrorRef {
    guard(|| add_object(tracker, None, buffer))
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcObjectLayerAddObjectFile(
    layer: &ObjectLayer,
    dylib: &Dylib,
    buffer: MemoryBuffer,
) -> LLVMErrorRef {
    guard(|| layer.add(&dylib.default_tracker, buffer))
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcObjectLayerAddObjectFileWithRT(
    layer: &ObjectLayer,
    tracker: &Tracker,
    buffer: MemoryBuffer,
) -> LLVMErrorRef {
    guard(|| layer.add(tracker, buffer))
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcObjectLayerEmit(layer: &ObjectLayer, responsibility: Box<Responsibility>, buffer: MemoryBuffer) {
    layer.claim(responsibility.materialization.module);
    layer.jit.deliver(responsibility.materialization, Ok(buffer.into()));
}
