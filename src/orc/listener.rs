//! LLVM's own event listeners, such as those for gdb and perf.

use std::sync::{Arc, Mutex, Weak};

use hashbrown::HashSet;
use jitney::compile::DebugInfo;
use jitney::compile::llvm::backend;
use jitney::compile::llvm::interface::Bytes;
use jitney::error::Result;
use jitney::os::lock;
use jitney::session::{Listener, Loaded, Session};

use crate::Opaque;
use crate::host::{LLVMCreateGDBRegistrationListener, LLVMErrorRef};
use crate::jit::Jit;
use crate::layer::ObjectLayer;

struct EventListener {
    listener: Opaque,
    layer: Weak<ObjectLayer>,
    notified: Mutex<HashSet<u64>>,
}

impl Listener for EventListener {
    fn loaded(&self, _: &Session, loaded: &Loaded) -> Result<()> {
        let is_its_layer =
            |layer: &Arc<ObjectLayer>| layer.jit.layers.of(loaded.module).is_some_and(|it| Arc::ptr_eq(&it, layer));
        if self.layer.upgrade().as_ref().is_some_and(is_its_layer) {
            let key = loaded.block_start();
            let placed = loaded.object.with_addresses(loaded.addresses)?;
            lock(&self.notified).insert(key);
            let object = Bytes::new(loaded.object.bytes());
            let placed = Bytes::new(&placed);
            // SAFETY: the listener outlives its layer.
            unsafe { (backend().notify_loaded)(self.listener.0, key, object, placed) };
        }
        Ok(())
    }

    fn unloaded(&self, key: u64) {
        if lock(&self.notified).remove(&key) {
            // SAFETY: the listener outlives its layer.
            unsafe { (backend().notify_freeing)(self.listener.0, key) };
        }
    }

    /// It may be the one for gdb.
    fn needs_private_pages(&self) -> bool {
        true
    }
}

impl ObjectLayer {
    /// Any listener but gdb's is a profiler's.
    pub fn wanted_debug_info(&self) -> DebugInfo {
        let listeners = lock(&self.listeners);
        if listeners.is_empty() {
            return DebugInfo::Ignored;
        }
        // SAFETY: no preconditions. It always gives the same listener.
        let gdb = unsafe { LLVMCreateGDBRegistrationListener() };
        if listeners.contains(&(gdb as usize)) { DebugInfo::Full } else { DebugInfo::Lines }
    }
}

/// LLVM gives null for a listener that it was built without.
#[unsafe(no_mangle)]
extern "C" fn LLVMOrcRTDyldObjectLinkingLayerRegisterJITEventListener(layer: &ObjectLayer, listener: Opaque) {
    // LLVM's listeners refuse to hear of an object twice.
    if !listener.0.is_null() && lock(&layer.listeners).insert(listener.0 as usize) {
        let listener = EventListener { listener, layer: Arc::downgrade(&layer.share()), notified: Mutex::default() };
        layer.jit.layers.note_callbacks();
        layer.jit.session.add_listener(Arc::new(listener));
    }
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcLLJITEnableDebugSupport(jit: &Jit) -> LLVMErrorRef {
    // SAFETY: it gives a listener that lasts for good.
    let listener = Opaque(unsafe { LLVMCreateGDBRegistrationListener() });
    if let Some(layer) = jit.layers.main.get() {
        LLVMOrcRTDyldObjectLinkingLayerRegisterJITEventListener(layer, listener);
    }
    std::ptr::null_mut()
}
