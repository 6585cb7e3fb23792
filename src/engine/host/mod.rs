//! What a host gives its kernels: an allocator, a work queue, and somewhere to report errors.

mod accounting;
mod execution;
mod queue;
mod served;

use std::ffi::CStr;
use std::sync::Arc;

pub use self::accounting::Figures;
use self::accounting::Heap;
pub use self::execution::{Diagnostic, Execution, Job};
use self::queue::Queue;
use crate::error::Result;
use crate::session::{AddressIndex, LibraryId};
use crate::tier::{Runtime, Task, Work};

/// What serves `malloc` and `new`.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
#[cfg_attr(feature = "programs", derive(clap::ValueEnum))]
pub enum AllocatorKind {
    /// The process's own
    #[default]
    Malloc,
    /// Fails past a capacity
    FixedSize,
    /// Reports counts and the peak
    Profiled,
    /// Reports what was never freed
    LeakCheck,
}

/// Is told of each error that a kernel reports, on the kernel's thread.
pub type ErrorHandler = dyn Fn(&Diagnostic) + Send + Sync;

/// Makes the host's part of an execution, given its function's name: a pointer, and what disposes of it.
pub type DataMaker = dyn Fn(&CStr) -> Result<(usize, Box<dyn FnOnce()>)> + Send + Sync;

/// How a host context behaves.
#[allow(missing_docs)]
#[derive(Clone)]
pub struct HostOptions {
    pub allocator: AllocatorKind,
    /// The live bytes that the fixed-size allocator allows.
    pub capacity: u64,
    /// With none, a task runs when it is awaited. If this is set, the queue takes the session's own tasks too.
    pub threads: Option<u32>,
    pub error_handler: Option<Arc<ErrorHandler>>,
    pub data_maker: Option<Arc<DataMaker>>,
}

impl Default for HostOptions {
    fn default() -> Self {
        let allocator = AllocatorKind::default();
        HostOptions { allocator, capacity: 1 << 30, threads: None, error_handler: None, data_maker: None }
    }
}

/// Serves the modules of one library.
pub struct HostContext {
    options: HostOptions,
    queue: Arc<Queue>,
    heap: Option<Arc<Heap>>,
    /// For the makers of leaks.
    index: Option<Arc<AddressIndex>>,
}

/// A block that has not been freed.
pub struct Leak {
    /// In bytes.
    pub size: u64,
    /// The function that allocated it, if that is JIT code which is still there.
    pub function: Option<Vec<u8>>,
}

impl HostContext {
    /// The allocator serves those of the library's modules that are linked from now on, for as long as they last.
    pub fn new(runtime: &Runtime, library: LibraryId, options: HostOptions) -> Result<HostContext> {
        runtime.require_in_process("a host context")?;
        let capacity = if options.allocator == AllocatorKind::FixedSize { options.capacity } else { u64::MAX };
        let heap = (options.allocator != AllocatorKind::Malloc).then(|| Arc::new(Heap::new(capacity)));
        heap.iter().try_for_each(|heap| served::serve(runtime, library, heap))?;
        let index = (options.allocator == AllocatorKind::LeakCheck).then(Arc::<AddressIndex>::default);
        if let Some(index) = &index {
            runtime.add_listener(index.clone());
        }
        let queue = Queue::new(options.threads.unwrap_or(0));
        if let Some(threads) = options.threads {
            if threads == 0 {
                runtime.use_no_thread();
            }
            let queue = queue.clone();
            // Nothing awaits a compilation, so with no thread it has to run at once.
            let submit =
                Arc::new(move |work: Work| if threads == 0 { work() } else { _ = queue.submit(queue::NO_GROUP, work) });
            runtime.dispatch_with(Some(submit.clone()));
            runtime
                .change_hooks(|hooks| hooks.queue.replace(Arc::new(move |task: Task| submit(Box::new(|| task.run())))));
        }
        Ok(HostContext { options, queue, heap, index })
    }

    /// What the allocator has counted. The process's own counts nothing.
    pub fn figures(&self) -> Figures {
        self.heap.as_ref().map(|heap| heap.figures()).unwrap_or_default()
    }

    /// Every live block, the oldest first.
    pub fn leaks(&self) -> Vec<Leak> {
        // A return address may be the first of the next function.
        let maker = |caller: u64| self.index.as_ref()?.describe(caller - 1).ok()?.symbol;
        let function = |caller| {
            let name = maker(caller)?.into_bytes();
            Some(name.strip_suffix(crate::compile::split::LOOP_SUFFIX).map(Vec::from).unwrap_or(name))
        };
        let blocks = self.heap.as_ref().map(|heap| heap.live_blocks()).unwrap_or_default();
        blocks.into_iter().map(|block| Leak { size: block.size, function: function(block.caller) }).collect()
    }

    /// Says that a block is about to be freed or moved by other than JIT code. Any address will do.
    pub fn notice_free(&self, address: u64) {
        if let Some(heap) = self.heap.as_ref() {
            heap.forget(address);
        }
    }
}
