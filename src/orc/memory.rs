//! Memory from MCJIT-style callbacks. A module asks for one section of each kind, however many its object has.

use std::ffi::{CStr, c_char, c_uint};
use std::ops::Range;
use std::sync::Arc;

use jitney::error::{Result, error};
use jitney::executor::HostMemory;
use jitney::memory::{PerSegment, Segment, Shape};

use crate::Opaque;
use crate::jit::Jit;
use crate::layer::ObjectLayer;

type AllocateCode = extern "C" fn(Opaque, usize, c_uint, c_uint, *const c_char) -> *mut u8;
type AllocateData = extern "C" fn(Opaque, usize, c_uint, c_uint, *const c_char, i32) -> *mut u8;
type Finalize = extern "C" fn(Opaque, &mut *mut c_char) -> i32;

pub struct Callbacks {
    context: Opaque,
    create: extern "C" fn(Opaque) -> Opaque,
    terminate: extern "C" fn(Opaque),
    allocate_code: AllocateCode,
    allocate_data: AllocateData,
    finalize: Finalize,
    destroy: extern "C" fn(Opaque),
}

impl Drop for Callbacks {
    fn drop(&mut self) {
        (self.terminate)(self.context);
    }
}

struct Allocation {
    /// It terminates only after its last allocation.
    layer: Arc<ObjectLayer>,
    context: Opaque,
    segments: PerSegment<Range<u64>>,
}

fn allocate(layer: Arc<ObjectLayer>, shapes: &PerSegment<Shape>) -> Option<Result<Box<dyn HostMemory>>> {
    let callbacks = layer.memory.as_ref()?;
    let context = (callbacks.create)(callbacks.context);
    let mut allocation = Allocation { layer: layer.clone(), context, segments: PerSegment::default() };
    for (segment, id) in Segment::ALL.into_iter().zip(0..) {
        // A block is known by its read-only part, so that is never empty.
        let size = shapes[segment].size.max((segment == Segment::ReadOnly).into());
        let align = c_uint::try_from(shapes[segment].align.max(16)).unwrap_or(0);
        let start = match segment {
            _ if size == 0 => continue,
            Segment::Code => (callbacks.allocate_code)(context, size as usize, align, id, c".text".as_ptr()),
            Segment::ReadOnly => (callbacks.allocate_data)(context, size as usize, align, id, c".rodata".as_ptr(), 1),
            Segment::Data => (callbacks.allocate_data)(context, size as usize, align, id, c".data".as_ptr(), 0),
        } as u64;
        if start == 0 || !start.is_multiple_of(shapes[segment].align) {
            return Some(Err(error!(OutOfMemory, "the host's allocator gave no {size} bytes aligned to {align}")));
        }
        allocation.segments[segment] = start..start + size;
    }
    Some(Ok(Box::new(allocation)))
}

// SAFETY: the API's contract.
unsafe impl HostMemory for Allocation {
    fn segments(&self) -> PerSegment<Range<u64>> {
        self.segments.clone()
    }

    fn finalize(&self) -> Result<()> {
        let mut message = std::ptr::null_mut();
        if self.layer.memory.as_ref().is_none_or(|callbacks| (callbacks.finalize)(self.context, &mut message) == 0) {
            return Ok(());
        }
        // SAFETY: the message is null, or a C string from `malloc` that is now ours.
        unsafe {
            let text = if message.is_null() { c"the host could not finalize memory" } else { CStr::from_ptr(message) };
            let failure = error!(Host, "{}", text.to_string_lossy());
            libc::free(message.cast());
            Err(failure)
        }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if let Some(callbacks) = self.layer.memory.as_ref() {
            (callbacks.destroy)(self.context);
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcCreateRTDyldObjectLinkingLayerWithMCJITMemoryManagerLikeCallbacks(
    jit: &'static Jit,
    context: Opaque,
    create: extern "C" fn(Opaque) -> Opaque,
    terminate: extern "C" fn(Opaque),
    allocate_code: AllocateCode,
    allocate_data: AllocateData,
    finalize: Finalize,
    destroy: extern "C" fn(Opaque),
) -> *const ObjectLayer {
    jit.layers.note_callbacks();
    jit.session.set_allocator(Box::new(|module, shapes| allocate(jit.layers.of(module)?, shapes)));
    let callbacks = Callbacks { context, create, terminate, allocate_code, allocate_data, finalize, destroy };
    Arc::into_raw(ObjectLayer::new(jit, Some(callbacks)))
}
