//! What version 1 of a tiered module counts with, as the baseline compiler and `tier/` agree on it.
//!
//! Each object of it has a *table* in writable data: a [`Header`], and a *site* for each function and each loop. A site
//! counts down. At zero it is *due*: it is granted another threshold's worth, and rings the session's doorbell. So a site
//! has run `granted - left` times. Threads may lose each other's counts, which only moves a request a little.
//!
//! An object knows nothing of a session until its header is filled in. Without that it counts, and never rings.

use std::mem::offset_of;

use object::LittleEndian as LE;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, SectionHeader};

pub use super::llvm::interface::{Fragment, FragmentSource, Meaning, MulAdd};
use crate::error::{Result, error};
use crate::link::SymbolList;

/// The symbol and the section of a table.
pub const TABLE: &[u8] = b"jitney.counters";
pub(super) const TABLE_SECTION: &[u8] = b".data.jitney.counters";
/// `void request(uint64_t version)`, which a hook's requests call.
pub const REQUEST: &[u8] = b"jitney.request";

/// The start of a table. Its addresses are the executor's.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Header {
    /// The module's byte in the doorbell, or zero for none.
    pub flag: u64,
    /// See `executor/doorbell.rs`.
    pub doorbell: u64,
    /// With no flag, code calls `notify(context, unit)` instead, unless that is zero too.
    pub notify: u64,
    #[allow(missing_docs)]
    pub context: u64,
    /// What `tier/` knows the module by.
    pub unit: u64,
    /// At most [`Header::NEVER`].
    pub call_threshold: u64,
    /// Likewise.
    pub iteration_threshold: u64,
    /// The latest version that code has asked to be replaced.
    pub requested: u64,
    /// The latest such request that has been seen. Code does not ring for it again.
    pub served: u64,
}

/// The words of a site.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Site {
    /// Signed, since it goes on below zero once there is a continuation.
    pub left: u64,
    /// It changes whenever the site is due.
    pub granted: u64,
    /// Zero, [`Site::MUTED`], or the address that a loop is to go on at.
    pub continuation: u64,
}

/// What is known of the sites of one object.
#[derive(Default)]
pub struct Counted {
    /// By the names that the module's objects know them by.
    pub functions: SymbolList<CountedFunction>,
    /// Of the table, in bytes.
    pub size: u32,
}

/// A function that counts its calls.
pub struct CountedFunction {
    /// Its offset in the table.
    pub site: u32,
    /// What its versions must have in common, and what may keep it from having more.
    pub traits: Traits,
    /// `None` if it has none.
    pub loops: Option<Box<Loops>>,
}

/// What the optimizer's plans depend on.
#[derive(Clone, Copy)]
pub struct Traits {
    /// It forbids optimization.
    pub is_optnone: bool,
    /// It has loops, and may be entered again before it returns: by recursion, or by a `tail` call that is a jump.
    pub may_recur: bool,
    /// How it rounds.
    pub muladd: MulAdd,
}

/// The loops of a function, and where its values are at their heads.
#[derive(Default)]
pub struct Loops {
    /// The offset of each one's site, and the position of its head among the blocks. An outer loop comes before an inner one.
    pub sites: Vec<(u32, u32)>,
    /// See [`super::llvm::interface::LoopEntry`].
    pub block_count: u32,
    /// Likewise.
    pub value_count: u32,
    /// Here a [`FragmentSource::NearSite`] is from the start of the table.
    pub fragments: Vec<Fragment>,
    /// Why none of them can move to a continuation.
    pub obstacle: Option<Box<str>>,
}

/// An object of version 1.
pub struct FirstVersion {
    /// Its ELF bytes.
    pub object: Vec<u8>,
    /// There is none if LLVM has compiled all of it.
    pub counted: Option<Counted>,
    /// What it defines only for the module's other objects, beyond what its IR says.
    pub exposed: SymbolList,
}

impl Header {
    /// A threshold that is never reached, and that many threads can add without overflow.
    pub const NEVER: u64 = 1 << 52;

    /// That of an object which is in no session.
    pub const DETACHED: Header = Header {
        flag: 0,
        doorbell: 0,
        notify: 0,
        context: 0,
        unit: 0,
        call_threshold: Header::NEVER,
        iteration_threshold: Header::NEVER,
        requested: 0,
        served: 0,
    };

    pub(super) fn to_bytes(self) -> Vec<u8> {
        let Header { flag, doorbell, notify, context, unit, call_threshold, iteration_threshold, requested, served } =
            self;
        let words = [flag, doorbell, notify, context, unit, call_threshold, iteration_threshold, requested, served];
        words.map(u64::to_le_bytes).as_flattened().to_vec()
    }
}

impl Site {
    /// As a continuation: nothing more can be done for the site, so it is not to ring.
    pub const MUTED: u64 = 1;
    /// A function that is its own stub has its slot this far from its site.
    pub const SLOT: u32 = size_of::<Site>() as u32;

    /// From a copy of its table.
    pub fn read(table: &[u8], site: u32) -> Site {
        let word = |offset| word_at(table, site as usize + offset);
        Site {
            left: word(offset_of!(Site, left)),
            granted: word(offset_of!(Site, granted)),
            continuation: word(offset_of!(Site, continuation)),
        }
    }

    /// How often it has run.
    pub fn count(self) -> u64 {
        self.granted.wrapping_sub(self.left).cast_signed().max(0).cast_unsigned()
    }
}

/// Of a copy of a table. It is zero past the end.
pub fn word_at(table: &[u8], offset: usize) -> u64 {
    table.get(offset..).and_then(<[u8]>::first_chunk).map_or(0, |&bytes| u64::from_le_bytes(bytes))
}

impl FirstVersion {
    /// One that does not count.
    pub fn plain(object: Vec<u8>) -> FirstVersion {
        FirstVersion { object, counted: None, exposed: SymbolList::default() }
    }

    /// Fills in the header, if it has one.
    pub fn attach(&mut self, header: Header) -> Result<()> {
        if self.counted.is_none() {
            return Ok(());
        }
        let find = |object: &[u8]| {
            let sections = FileHeader64::<LE>::parse(object).and_then(|file| file.sections(LE, object)).ok()?;
            sections.section_by_name(LE, TABLE_SECTION).map(|(_, section)| section.sh_offset(LE) as usize)
        };
        let place = find(&self.object).and_then(|start| self.object.get_mut(start..start + size_of::<Header>()));
        place.ok_or_else(|| error!(Internal, "an object lacks its counters"))?.copy_from_slice(&header.to_bytes());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_lies_in_the_table_as_its_fields_do() {
        let table = Header { unit: 5, iteration_threshold: 7, served: 9, ..Header::DETACHED }.to_bytes();
        assert_eq!(table.len(), size_of::<Header>());
        let offsets = [offset_of!(Header, unit), offset_of!(Header, iteration_threshold), offset_of!(Header, served)];
        assert_eq!(offsets.map(|offset| word_at(&table, offset)), [5, 7, 9]);
    }

    #[test]
    fn a_site_counts_on_below_zero_and_never_less_than_nothing() {
        let count = |left: i64, granted| Site { left: left.cast_unsigned(), granted, continuation: 0 }.count();
        assert_eq!([count(0, 0), count(1999, 2000), count(-5, 2000), count(2000, 0)], [0, 1, 2005, 0]);
    }
}
