//! The three kinds of memory that a module needs.

use std::ops::{Index, IndexMut};

use crate::os::Protection;

/// A kind of memory, in address order. Read-only data comes first so that the bytes in front of the first
/// function are readable: callers built with UBSan read eight of them.
#[allow(missing_docs)]
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Segment {
    ReadOnly,
    Code,
    Data,
}

impl Segment {
    /// Every segment, in address order.
    pub const ALL: [Segment; 3] = [Segment::ReadOnly, Segment::Code, Segment::Data];

    /// What running code may do with it.
    pub fn protection(self) -> Protection {
        match self {
            Segment::ReadOnly => Protection::READ,
            Segment::Code => Protection::READ_EXECUTE,
            Segment::Data => Protection::READ_WRITE,
        }
    }
}

/// One value for each [`Segment`].
#[derive(Clone, Copy, Default, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct PerSegment<T>(pub [T; 3]);

impl<T> PerSegment<T> {
    /// Computes the values in address order.
    pub fn from_fn(value: impl FnMut(Segment) -> T) -> Self {
        PerSegment(Segment::ALL.map(value))
    }
}

impl<T> Index<Segment> for PerSegment<T> {
    type Output = T;

    fn index(&self, segment: Segment) -> &T {
        &self.0[segment as usize]
    }
}

impl<T> IndexMut<Segment> for PerSegment<T> {
    fn index_mut(&mut self, segment: Segment) -> &mut T {
        &mut self.0[segment as usize]
    }
}

/// What one segment of a module needs.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// Its bytes in all, at most [`Shape::MAX_SIZE`].
    pub size: u64,
    /// The leading bytes that have content. The rest stay zero, and cost nothing until touched.
    pub filled: u64,
    /// A power of two, at most [`Shape::MAX_SIZE`].
    pub align: u64,
}

impl Shape {
    /// More than any address space holds, and small enough that sums of sizes cannot overflow.
    pub const MAX_SIZE: u64 = 1 << 56;
}

impl Default for Shape {
    fn default() -> Shape {
        Shape { size: 0, filled: 0, align: 1 }
    }
}

/// The next multiple of a power of two, without the division that `next_multiple_of` takes.
#[inline]
pub fn align_up(value: u64, align: u64) -> u64 {
    debug_assert!(align.is_power_of_two());
    (value + (align - 1)) & !(align - 1)
}
