//! What a module offers to others.

use std::ffi::CStr;
use std::ops::Range;

use crate::error::{Result, error};
use crate::memory::{PerSegment, Segment};

/// How a definition competes with others of its name. The least wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Strength {
    /// There may be only one.
    Strong,
    /// A tentative definition of C; the largest wins.
    Common,
    /// The first wins.
    Weak,
}

/// A place in a module that may not have its addresses yet.
#[derive(Clone, Copy, Default, Debug)]
pub struct Location {
    /// `None` if the offset is an absolute address.
    pub segment: Option<Segment>,
    /// From the start of the segment.
    pub offset: u64,
}

impl Location {
    /// A place in a segment.
    pub fn new(segment: Segment, offset: u64) -> Location {
        Location { segment: Some(segment), offset }
    }

    /// Its address, once the segments start at `starts`.
    pub fn address(self, starts: &PerSegment<u64>) -> u64 {
        self.segment.map_or(0, |segment| starts[segment]).wrapping_add(self.offset)
    }
}

/// A definition with external linkage.
#[derive(Clone, Copy, Debug)]
pub struct Symbol {
    /// Known once the module is compiled.
    pub location: Location,
    /// In bytes; zero if unknown.
    pub size: u64,
    /// How it competes.
    pub strength: Strength,
    /// All definitions of its name are equivalent, as those of a C++ inline function are.
    pub is_interchangeable: bool,
    /// Other libraries cannot see it.
    pub is_hidden: bool,
    /// Its location is that of a record which describes a thread-local variable.
    pub is_thread_local: bool,
    /// It is known to be code.
    pub is_function: bool,
}

impl Symbol {
    /// A strong definition at a fixed address.
    pub fn absolute(address: u64) -> Symbol {
        let location = Location { segment: None, offset: address };
        Symbol {
            location,
            size: 0,
            strength: Strength::Strong,
            is_interchangeable: false,
            is_hidden: false,
            is_thread_local: false,
            is_function: false,
        }
    }
}

/// Named things, with all the names in one allocation.
#[derive(Clone, Debug)]
pub struct SymbolList<T = Symbol> {
    /// Each is followed by a zero byte.
    names: Vec<u8>,
    items: Vec<(Range<u32>, T)>,
}

impl<T> Default for SymbolList<T> {
    fn default() -> Self {
        SymbolList { names: Vec::new(), items: Vec::new() }
    }
}

impl<T> SymbolList<T> {
    /// Appends an item and returns its index. The name has no zero byte.
    pub fn push(&mut self, name: &[u8], item: T) -> Result<u32> {
        let end = (u32::try_from(self.names.len() + name.len()).ok())
            .ok_or_else(|| error!(Unsupported, "a module's symbol names take more than 4 GiB"))?;
        self.items.push((self.names.len() as u32..end, item));
        self.names.reserve(name.len() + 1);
        self.names.extend_from_slice(name);
        self.names.push(0);
        Ok(self.len() - 1)
    }

    /// Gives back spare capacity, before the list is kept for long.
    pub fn shrink_to_fit(&mut self) {
        self.names.shrink_to_fit();
        self.items.shrink_to_fit();
    }

    /// The number of items. Each has a byte in `names`, so it fits.
    pub fn len(&self) -> u32 {
        self.items.len() as u32
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// The name of an item.
    pub fn name(&self, index: u32) -> &[u8] {
        let name = &self.items[index as usize].0;
        &self.names[name.start as usize..name.end as usize]
    }

    /// The same as a C string.
    pub fn c_name(&self, index: u32) -> &CStr {
        CStr::from_bytes_until_nul(&self.names[self.items[index as usize].0.start as usize..]).unwrap_or_default()
    }

    /// Each name with its item.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &T)> {
        (0..self.len()).map(|index| (self.name(index), &self[index]))
    }
}

impl<T> std::ops::Index<u32> for SymbolList<T> {
    type Output = T;

    fn index(&self, index: u32) -> &T {
        &self.items[index as usize].1
    }
}

impl<T> std::ops::IndexMut<u32> for SymbolList<T> {
    fn index_mut(&mut self, index: u32) -> &mut T {
        &mut self.items[index as usize].1
    }
}
