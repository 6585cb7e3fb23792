//! The packing allocator alone, for hosts that have their own linker.

use std::ffi::c_void;
use std::sync::Arc;

use super::arguments::{array, give, output, required, required_mut, take_back};
use super::error::{guard, jitney_error};
use crate::error::error;
use crate::memory::{Block, Heap, LocalBacking, Pages, PerSegment, Segment, Shape, Window};

/// Packs small blocks of code and data into shared pages of this process. It is thread-safe and needs no session.
pub struct jitney_heap(Arc<Heap<LocalBacking>>);

/// The memory of one module: three parts that are near each other. One thread at a time may use it.
pub struct jitney_block {
    heap: Arc<Heap<LocalBacking>>,
    block: Block,
    is_initialized: bool,
}

/// Indexes the parts of a block: constants.
pub const JITNEY_PART_READ_ONLY: u32 = 0;
/// Indexes the parts of a block: code.
pub const JITNEY_PART_CODE: u32 = 1;
/// Indexes the parts of a block: variables.
pub const JITNEY_PART_DATA: u32 = 2;
/// The number of elements in an array with one for each part.
pub const JITNEY_PART_COUNT: u32 = 3;

const _: () = assert!(
    JITNEY_PART_READ_ONLY == Segment::ReadOnly as u32
        && JITNEY_PART_CODE == Segment::Code as u32
        && JITNEY_PART_DATA == Segment::Data as u32
        && JITNEY_PART_COUNT as usize == Segment::ALL.len()
);

/// Makes an empty heap. The caller frees it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_heap_new(out: *mut *mut jitney_heap) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        unsafe { output(out, "out") }?.write(give(jitney_heap(Arc::new(Heap::new(LocalBacking::default())))));
        Ok(())
    })
}

/// Frees the handle. The heap goes with its last block. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_heap_free(heap: *mut jitney_heap) {
    // SAFETY: the API's contract.
    drop(unsafe { take_back(heap) });
}

/// Finds room for a block, given a size and a power-of-two alignment for each part. The caller frees the block.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_heap_allocate(
    heap: *mut jitney_heap,
    sizes: *const u64,
    alignments: *const u64,
    out: *mut *mut jitney_block,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe {
        let heap = required(heap, "heap")?.0.clone();
        let out = output(out, "out")?;
        let sizes: &PerSegment<u64> = required(sizes.cast(), "sizes")?;
        let alignments: &PerSegment<u64> = required(alignments.cast(), "alignments")?;
        let shapes = PerSegment::from_fn(|part| Shape { size: sizes[part], filled: 0, align: alignments[part] });
        if let Some(bad) =
            shapes.0.iter().find(|it| !it.align.is_power_of_two() || it.size.max(it.align) > Shape::MAX_SIZE)
        {
            return Err(error!(
                InvalidArgument,
                "a part cannot have the size {} and the alignment {}", bad.size, bad.align
            ));
        }
        out.write(give(jitney_block {
            block: heap.allocate(&shapes, Window::ANYWHERE, Pages::Any)?,
            heap,
            is_initialized: false,
        }));
        Ok(())
    })
}

/// Where a part will run. 0 for NULL or an unknown part.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_block_address(block: *const jitney_block, part: u32) -> u64 {
    // SAFETY: the API's contract.
    unsafe { block.as_ref() }.and_then(|it| it.block.starts().0.get(part as usize).copied()).unwrap_or(0)
}

/// Gives each part its content, followed by zeros, and makes the block ready to run. This can be done once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_block_initialize(
    block: *mut jitney_block,
    contents: *const *const c_void,
    content_sizes: *const usize,
) -> *mut jitney_error {
    // SAFETY: the API's contract. The block is checked to be unused and to hold the content.
    guard(|| unsafe {
        let jitney_block { heap, block, is_initialized } = required_mut(block, "block")?;
        let contents: &PerSegment<*const u8> = required(contents.cast(), "contents")?;
        let sizes: &PerSegment<usize> = required(content_sizes.cast(), "content_sizes")?;
        let [read_only, code, data] = Segment::ALL.map(|part| array(contents[part], sizes[part], "contents[i]"));
        let contents = PerSegment([read_only?, code?, data?]);
        if Segment::ALL.into_iter().any(|part| sizes[part] as u64 > block.size(part)) {
            return Err(error!(InvalidArgument, "a part has more content than size"));
        } else if std::mem::replace(is_initialized, true) {
            return Err(error!(InUse, "the block is initialized already"));
        }
        heap.backing().copy_in(block.segments(), contents)
    })
}

/// Frees a block, whose code no thread may still be running. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_block_free(block: *mut jitney_block) {
    // SAFETY: the API's contract.
    if let Some(handle) = unsafe { take_back(block) } {
        handle.heap.free(handle.block);
    }
}
