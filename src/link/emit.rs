//! Copies each section to its place and relocates it there, while it is still in the cache.

use std::num::NonZeroU32;

use object::LittleEndian as LE;
use object::read::elf::{Rela as _, Sym};

use super::cpu::{Detour, Formula, Relocation, Wanted};
use super::elf::{Elf, Rela};
use super::layout::Loaded;
use super::object::{Meaning, Referent, describe_relocation, referent_index};
use super::thread_locals::write_words;
use super::{Cpu, Host, Location, Object};
use crate::error::{Error, Result, error};
use crate::executor::Registrars;
use crate::memory::{PerSegment, Segment};

/// The addresses that an object is linked against.
pub struct Placement<'a> {
    /// Where each of its segments will run.
    pub starts: PerSegment<u64>,
    /// One for each of [`Object::imports`].
    pub imports: &'a [u64],
    /// What `atexit` and its like lead to.
    pub registrars: Registrars,
}

/// A constructor or a finalizer. Constructors run by rising priority, and finalizers by falling.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug)]
pub struct Initializer {
    /// `None`, which is the least, for the resolving of indirect functions.
    pub priority: Option<u32>,
    pub function: u64,
}

/// What a module wants called, in the order of its tables.
#[allow(missing_docs)]
#[derive(Default)]
pub struct Routines {
    pub constructors: Vec<Initializer>,
    pub finalizers: Vec<Initializer>,
}

impl Object {
    /// Writes the linked module. Each buffer is zeroed and as long as the filled part of its segment.
    pub fn emit(&self, placement: &Placement, mut buffers: PerSegment<&mut [u8]>) -> Result<Routines> {
        let emitter = Emitter { object: self, placement, got: self.tables.got.address(&placement.starts) };
        if placement.registrars.thread_offset == 0 && self.uses_thread_locals() {
            return Err(error!(Unsupported, "thread-local variables need Jitney's own executor"));
        }
        let mut far = Vec::new();
        for section in self.layout.sections.iter().filter(|section| !section.content.is_empty()) {
            let output = &mut buffers[section.segment][section.offset as usize..][..section.content.len()];
            output.copy_from_slice(&self.bytes[section.content.clone()]);
            for rela in section.relocations(&self.bytes) {
                if !emitter.relocate(section, output, rela)? {
                    far.push((section, rela));
                }
            }
        }
        emitter.take_detours(far, buffers[Segment::Code])?;
        emitter.write_tables(&mut buffers);
        self.layout.thread_block.emit(placement, buffers[Segment::ReadOnly]);
        let mut routines = self.routines(buffers[Segment::ReadOnly]);
        routines.constructors.extend(self.runtime.emit(placement, &mut buffers));
        Ok(routines)
    }

    fn routines(&self, read_only: &[u8]) -> Routines {
        let mut routines = Routines::default();
        for table in &self.layout.routine_tables {
            let list = if table.is_constructors { &mut routines.constructors } else { &mut routines.finalizers };
            let first = list.len();
            let (entries, _) = read_only[table.offsets.start as usize..table.offsets.end as usize].as_chunks();
            // Zero and all ones mark the ends of the old tables.
            let functions = entries.iter().map(|&entry| u64::from_le_bytes(entry)).filter(|&f| f != 0 && f != u64::MAX);
            list.extend(functions.map(|function| Initializer { priority: Some(table.priority), function }));
            if table.is_reversed {
                list[first..].reverse();
            }
        }
        routines
    }
}

/// Indexes freely: reading the object checked every offset and symbol of every relocation.
struct Emitter<'a> {
    object: &'a Object,
    placement: &'a Placement<'a>,
    got: u64,
}

impl Emitter<'_> {
    fn address_of(&self, referent: &Referent) -> u64 {
        match referent.meaning {
            Meaning::Own(location) => location.address(&self.placement.starts),
            Meaning::Import(index) => self.placement.imports[index as usize],
            Meaning::Got => self.got,
            Meaning::Replaceable | Meaning::Absent => 0,
        }
    }

    fn slot(&self, number: Option<NonZeroU32>) -> Option<Location> {
        Some(nth(self.object.tables.got, number?, size_of::<u64>() as u64))
    }

    fn stub(&self, number: Option<NonZeroU32>) -> Option<Location> {
        Some(nth(self.object.tables.stubs, number?, Host::STUB_SIZE))
    }

    /// Returns false if the relocation is left for a detour.
    fn relocate(&self, section: &Loaded, output: &mut [u8], rela: &Rela) -> Result<bool> {
        let Some(relocation @ Relocation { formula, field }) = Host::describe(rela.r_type(LE, false)) else {
            return Ok(true);
        };
        let starts = &self.placement.starts;
        let (symbol, offset) = (referent_index(rela, formula), rela.r_offset(LE));
        let referent = &self.object.referents[symbol];
        let (s, a, got) = (self.address_of(referent), rela.r_addend(LE), self.got);
        let p = starts[section.segment] + section.offset + offset;
        let distance = |to: u64, from: u64| (to.wrapping_sub(from) as i64).wrapping_add(a);
        let slot = || self.slot(referent.slot).map_or(0, |slot| slot.address(starts));
        let value = match formula {
            Formula::None => return Ok(true),
            Formula::Absolute => distance(s, 0),
            Formula::Relative => distance(s, p),
            Formula::Branch if field.holds(distance(s, p)) => distance(s, p),
            Formula::Branch => distance(self.stub(referent.stub).map_or(s, |stub| stub.address(starts)), p),
            Formula::RelaxableSlotRelative if Host::relax_got_load(output, offset as usize, a, distance(s, p)) => {
                return Ok(true);
            }
            Formula::SlotRelative
            | Formula::RelaxableSlotRelative
            | Formula::PairRelative
            | Formula::BlockPairRelative => distance(slot(), p),
            Formula::SlotOffset => distance(slot(), got),
            Formula::FromGot => distance(s, got),
            Formula::GotRelative => distance(got, p),
            Formula::BlockOffset => distance(self.object.layout.thread_block.offset_of(symbol).unwrap_or_default(), 0),
            Formula::ThreadOffset => 0,
            Formula::Size => distance(Elf::open(&self.object.bytes)?.symbols.symbols()[symbol].st_size(LE), 0),
        };
        if !field.holds(value) || formula == Formula::ThreadOffset {
            return if referent.detour_size(section, relocation) > 0 {
                Ok(false)
            } else {
                Err(self.out_of_range(section, rela))
            };
        }
        let (place, bytes) = (&mut output[offset as usize..], value.to_le_bytes());
        match field.size() {
            // By far the commonest. With its length a constant, the copy is one store.
            4 => place[..4].copy_from_slice(&bytes[..4]),
            size => place[..size].copy_from_slice(&bytes[..size]),
        }
        Ok(true)
    }

    /// Comes after the other relocations, because a detour copies its instruction, which may have one of those too.
    fn take_detours(&self, mut far: Vec<(&Loaded, &Rela)>, code: &mut [u8]) -> Result<()> {
        let (first, start) = (self.object.tables.detours.offset, self.placement.starts[Segment::Code]);
        let (sections, detours) = code.split_at_mut(first as usize);
        far.sort_unstable_by_key(|(section, rela)| (section.index, rela.r_offset(LE)));
        let (mut decoded, mut used) = ((0, 0), 0);
        for (section, rela) in far {
            let Some(relocation) = Host::describe(rela.r_type(LE, false)) else { continue };
            let (referent, addend) = (&self.object.referents[rela.r_sym(LE, false) as usize], rela.r_addend(LE));
            let wanted = match self.slot(referent.slot).filter(|_| referent.is_thread_local) {
                Some(pair) => Wanted::ThreadOffset { pair: pair.address(&self.placement.starts), addend },
                None => Wanted::Address(self.address_of(referent).wrapping_add_signed(addend)),
            };
            let size = referent.detour_size(section, relocation);
            let (code, address) = (&mut detours[used as usize..][..size as usize], start + first + used);
            used += size;
            let (section_address, field) = (start + section.offset, rela.r_offset(LE) as usize);
            let output = &mut sections[section.offset as usize..][..section.content.len()];
            let search_from = if decoded.0 == section.index { decoded.1 } else { 0 };
            let instruction =
                Host::take_detour(output, search_from, Detour { code, address, section_address, field, wanted });
            decoded = (section.index, instruction.ok_or_else(|| self.out_of_range(section, rela))?.end);
        }
        Ok(())
    }

    #[cold]
    fn out_of_range(&self, section: &Loaded, rela: &Rela) -> Error {
        let target = self.address_of(&self.object.referents[rela.r_sym(LE, false) as usize]);
        let place = self.placement.starts[section.segment] + section.offset + rela.r_offset(LE);
        Elf::open(&self.object.bytes).map_or_else(std::convert::identity, |file| {
            let relocation = describe_relocation(&file, rela);
            let advice = "compile the module with -fPIC, or with -mcmodel=large if it is over 2 GiB";
            error!(RelocationOutOfRange, "{relocation} is out of range: {place:#x} cannot reach {target:#x}; {advice}")
                .within(file.describe_place(section.index as usize, rela.r_offset(LE)))
        })
    }

    fn write_tables(&self, buffers: &mut PerSegment<&mut [u8]>) {
        let PerSegment([read_only, code, _]) = buffers;
        for referent in &self.object.referents {
            if let Some(slot) = self.slot(referent.slot) {
                let pair = [self.placement.registrars.thread_offset, self.address_of(referent)];
                write_words(read_only, slot, if referent.is_thread_local { &pair } else { &pair[1..] });
            }
            if let Some(stub) = self.stub(referent.stub) {
                Host::write_stub(&mut code[stub.offset as usize..], self.address_of(referent));
            }
        }
    }
}

fn nth(table: Location, number: NonZeroU32, entry_size: u64) -> Location {
    Location { offset: table.offset + u64::from(number.get() - 1) * entry_size, ..table }
}
