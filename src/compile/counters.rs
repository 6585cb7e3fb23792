//! What version 1 of a tiered module counts with, as the baseline compiler and `tier/` agree on it.
//!
//! Each object of it has a *table* in writable data: a [`Header`], and a *site* for each function and each loop. A site
//! counts down. At zero it is *due*: it is granted another threshold's worth, or more if it has run for long, and rings the
//! session's doorbell. So a site has run `granted - left` times. The table also has *probes*, which only count up, for the
//! optimizer. Threads may lose each other's counts, which only moves a request or blurs a profile a little.
//!
//! An object knows nothing of a session until its header is filled in. Without that it counts, and never rings.

use std::mem::offset_of;

use object::LittleEndian as LE;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, SectionHeader};

pub use super::llvm::interface::{Count, Fragment, FragmentSource, Meaning, MulAdd, Probed};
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
    /// In instructions of the baseline compiler's.
    pub size: u32,
    /// A guess at how many of those a call runs outside its loops.
    pub work: u32,
    /// `None` if no pass is ever to look at a profile.
    pub probes: Option<Box<[Probe]>>,
}

/// Counts how often control passes one place. There are just enough to work out all the edges from them and the sites.
#[derive(Clone, Copy)]
pub struct Probe {
    /// Of its 32 bits in the table, or of its [`Bucket`]s.
    pub offset: u32,
    /// A position among the function's blocks.
    pub block: u32,
    /// See [`Count::call`].
    pub call: u16,
    #[allow(missing_docs)]
    pub what: Probed,
}

/// An indirect call has a few, and the bits of a callee's address choose one. Callees that share it count as the last.
#[repr(C)]
pub struct Bucket {
    #[allow(missing_docs)]
    pub callee: u64,
    #[allow(missing_docs)]
    pub calls: u32,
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
    /// For each of those, a guess at how many instructions an iteration runs outside inner loops.
    pub work: Vec<u32>,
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
    /// The most that a site is granted at once for having run long. Every thread that finds it due grants it more, so
    /// without a limit a few dozen of them could put its next ring off for good.
    pub const LONGEST_BACK_OFF: u64 = 1 << 20;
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

impl Bucket {
    /// The bytes that those of one call take. They are aligned to that.
    pub const ROOM: u32 = 4 * size_of::<Bucket>() as u32;
}

impl CountedFunction {
    /// The instructions that a call stands for, or an iteration of one of its loops.
    pub fn work_of(&self, loop_index: Option<u32>) -> u64 {
        let of_loop = |index: u32| self.loops.as_ref()?.work.get(index as usize).copied();
        loop_index.map_or(Some(self.work), of_loop).unwrap_or(0).max(1).into()
    }

    /// What a copy of its table says of its blocks, its edges and those of its callees that `identify` knows by address.
    pub fn counts(&self, table: &[u8], identify: impl Fn(u64) -> Option<u32>) -> Vec<Count> {
        let Some(probes) = self.probes.as_ref().filter(|_| Site::read(table, self.site).count() > 0) else {
            return Vec::new();
        };
        let sites = [(self.site, 0)].into_iter().chain(self.loops.iter().flat_map(|it| it.sites.iter().copied()));
        let of_site = |(site, block)| {
            let count = Site::read(table, site).count();
            Count { count, block, callee: 0, call: 0, what: Probed::Block }
        };
        let mut counts = Vec::from_iter(sites.map(of_site));
        let read = |at: usize| table.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |&it| u32::from_le_bytes(it));
        for &Probe { offset, block, call, what } in probes {
            if what != Probed::Callee {
                counts.push(Count { count: read(offset as usize).into(), block, callee: 0, call, what });
                continue;
            }
            for bucket in (offset as usize..).take(Bucket::ROOM as usize).step_by(size_of::<Bucket>()) {
                let count = read(bucket + offset_of!(Bucket, calls)).into();
                let callee = identify(word_at(table, bucket + offset_of!(Bucket, callee)));
                counts.extend(callee.map(|callee| Count { count, block, callee, call, what }));
            }
        }
        counts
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
    fn counts_come_from_sites_probes_and_the_callees_that_are_known() {
        let probe = |offset, what| Probe { offset, block: 2, call: 0, what };
        let function = CountedFunction {
            site: 0,
            traits: Traits { is_optnone: false, may_recur: false, muladd: MulAdd::Apart },
            loops: None,
            size: 1,
            work: 1,
            probes: Some([probe(24, Probed::IfFalse), probe(64, Probed::Callee)].into()),
        };
        let words: [u64; 16] = [1, 10, 0, 4, 0, 0, 0, 0, 0x100, 3, 0, 0, 0x220, 6, 0, 0];
        let table = words.map(u64::to_le_bytes);
        let counts = function.counts(table.as_flattened(), |address| (address == 0x220).then_some(7));
        let counts = Vec::from_iter(counts.iter().map(|it| (it.what, it.block, it.callee, it.count)));
        assert_eq!(counts, [(Probed::Block, 0, 0, 9), (Probed::IfFalse, 2, 0, 4), (Probed::Callee, 2, 7, 6)]);
        assert!(function.counts(&[0; 128], |_| Some(0)).is_empty());
    }

    #[test]
    fn a_site_counts_on_below_zero_and_never_less_than_nothing() {
        let count = |left: i64, granted| Site { left: left.cast_unsigned(), granted, continuation: 0 }.count();
        assert_eq!([count(0, 0), count(1999, 2000), count(-5, 2000), count(2000, 0)], [0, 1, 2005, 0]);
    }
}
