//! Memory for code: whole pages from the [`MemoryManager`], and small blocks packed by the [`Heap`].

mod free_space;
mod heap;
mod local;
mod manager;
mod segment;
mod window;

pub use heap::{Backing, Block, Heap, Pages};
pub use local::LocalBacking;
pub use manager::{Action, ActionPair, Content, MemoryManager, SegmentRequest};
pub use segment::{PerSegment, Segment, Shape, align_up};
pub use window::Window;
