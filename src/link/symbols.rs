//! What a module offers to others.

use std::ffi::CStr;
use std::ops::Range;

use crate::error::{Result, error};
use crate::executor::is_allocation_function;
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
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Debug)]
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

/// Where a module is in the executor.
#[derive(Clone, Default)]
pub struct Addresses {
    /// The start of each segment.
    pub starts: PerSegment<u64>,
    /// The sections that went elsewhere to join others of their name, in order.
    pub(super) moves: Vec<Move>,
}

#[derive(Clone)]
pub(super) struct Move {
    pub from: Location,
    pub size: u64,
    /// Its place in the group's common block, and the address of that place.
    pub to: (Location, u64),
}

impl From<PerSegment<u64>> for Addresses {
    fn from(starts: PerSegment<u64>) -> Addresses {
        Addresses { starts, moves: Vec::new() }
    }
}

impl Addresses {
    /// The address of a place in the module.
    #[inline]
    pub fn of(&self, location: Location) -> u64 {
        match self.move_of(location) {
            Some(moved) => moved.to.1 + (location.offset - moved.from.offset),
            None => location.address(&self.starts),
        }
    }

    /// Makes the symbols of moved sections absolute, so that the starts alone give every address.
    pub fn settle(&self, symbols: &mut SymbolList) {
        for (_, symbol) in symbols.items.iter_mut().filter(|(_, symbol)| self.move_of(symbol.location).is_some()) {
            symbol.location = Location { segment: None, offset: self.of(symbol.location) };
        }
    }

    #[inline]
    pub(super) fn move_of(&self, location: Location) -> Option<&Move> {
        let moved = self.moves.get(self.moves.partition_point(|it| it.from <= location).checked_sub(1)?)?;
        (moved.from.segment == location.segment && location.offset - moved.from.offset <= moved.size).then_some(moved)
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
    /// For a common symbol, the logarithm of its alignment.
    pub alignment_bits: u8,
    /// All definitions of its name are equivalent, as those of a C++ inline function are.
    pub is_interchangeable: bool,
    /// Other libraries cannot see it.
    pub is_hidden: bool,
    /// Its address is what the executor knows a thread-local variable by.
    pub is_thread_local: bool,
    /// It is known to be code.
    pub is_function: bool,
    /// Looking it up has an effect, but gives nothing.
    pub has_no_address: bool,
    /// What has become of it while it was yet to be made.
    pub state: SymbolState,
}

/// What has become of a symbol that was declared.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum SymbolState {
    /// Nothing yet.
    Declared,
    /// A lookup needs it.
    Requested,
    /// Its unit no longer offers it.
    Withdrawn,
    /// It is only for the other parts of its module, and in no table.
    Internal,
}

impl Symbol {
    /// A strong definition at a fixed address.
    pub fn absolute(address: u64) -> Symbol {
        let location = Location { segment: None, offset: address };
        Symbol {
            location,
            size: 0,
            strength: Strength::Strong,
            alignment_bits: 0,
            is_interchangeable: false,
            is_hidden: false,
            is_thread_local: false,
            is_function: false,
            has_no_address: false,
            state: SymbolState::Declared,
        }
    }

    /// Whether it is an allocation function that gives way to the process's, even in its own module.
    #[inline]
    pub fn is_preemptible(&self, name: &[u8]) -> bool {
        is_allocation_function(name) && self.is_function && (!self.is_hidden || self.strength == Strength::Weak)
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
        let Ok(end) = u32::try_from(self.names.len() + name.len()) else {
            return Err(error!(Unsupported, "a module's symbol names take more than 4 GiB"));
        };
        // Many lists stay at one item, and then need not be shrunk.
        if self.items.capacity() == 0 {
            self.items = Vec::with_capacity(1);
        }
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

    /// The index of the first item that is not accepted, if all that are come first.
    pub fn partition_point(&self, accepts: impl Fn(&T) -> bool) -> u32 {
        self.items.partition_point(|(_, item)| accepts(item)) as u32
    }

    /// Each name with its item.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &T)> {
        self.items.iter().map(|(name, item)| (&self.names[name.start as usize..name.end as usize], item))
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
