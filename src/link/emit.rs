//! Copies each section to its place and relocates it there, while it is still in the cache.

use std::ops::Range;

use std::num::NonZeroU32;

use hashbrown::hash_map::{Entry, HashMap};
use object::LittleEndian as LE;
use object::read::elf::{Rela as _, Sym};

use super::cpu::{Detour, Formula, Relocation, STUB_SIZE, Wanted, cpu_of};
use super::elf::{Elf, Rela};
use super::layout::{Loaded, Role};
use super::object::{Meaning, Referent, describe_relocation, referent_index};
use super::thread_locals::write_words;
use super::unwind::{DetourFrames, downgrade_cies};
use super::{Addresses, Cpu, Location, Object, islands};
use crate::error::{Error, Result, error};
use crate::executor::{Helpers, fixed_offset, fixed_variable};
use crate::memory::{PerSegment, Segment};

/// The addresses that an object is linked against.
pub struct Placement<'a> {
    /// Where it will run.
    pub addresses: &'a Addresses,
    /// One for each of [`Object::imports`].
    pub imports: &'a [u64],
    /// What `atexit` and its like lead to.
    pub helpers: Helpers,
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
        let emitter = Emitter::new(self, placement);
        if placement.helpers.thread_offset == 0 && self.uses_thread_locals {
            return Err(error!(Unsupported, "thread-local variables need Jitney's own executor"));
        }
        let mut far = Vec::new();
        for section in self.layout.sections.iter().filter(|section| !section.content.is_empty()) {
            if placement.addresses.move_of(section.location()).is_none() {
                emitter.copy(section, &mut buffers[section.segment][section.offset as usize..], &mut far)?;
            }
        }
        if !far.is_empty() {
            emitter.take_detours(far, &mut buffers)?;
        }
        emitter.write_tables(&mut buffers);
        if self.must_be_low {
            self.make_caught_types_indirect(buffers[Segment::ReadOnly]);
        }
        self.layout.thread_block.emit(placement.addresses, buffers[Segment::ReadOnly]);
        let mut routines = self.routines(buffers[Segment::ReadOnly]);
        self.frame_fragments(placement.addresses, buffers[Segment::Code], &mut routines);
        routines.constructors.extend(self.runtime.emit(emitter.cpu, placement, &mut buffers));
        Ok(routines)
    }

    /// Writes the sections that were moved, given the buffers of the group's common block.
    pub fn emit_moved(&self, placement: &Placement, buffers: &mut PerSegment<&mut [u8]>) -> Result<()> {
        let emitter = Emitter::new(self, placement);
        for section in self.layout.sections.iter().filter(|section| section.role == Role::Named) {
            if let Some(Location { segment: Some(segment), offset }) =
                placement.addresses.move_of(section.location()).map(|moved| moved.to.0)
            {
                emitter.copy(section, &mut buffers[segment][offset as usize..], &mut Vec::new())?;
            }
        }
        Ok(())
    }

    /// Tells the personality routine what [`Loaded::describe`] did. `.eh_frame` points to each function's catch table,
    /// which begins with an encoding, the base of its landing pads unless that is omitted, and the encoding of its types.
    fn make_caught_types_indirect(&self, read_only: &mut [u8]) {
        use gimli::{DW_EH_PE_indirect, DW_EH_PE_sdata4, DW_EH_PE_udata4, DwEhPe};
        let size_of_base = |encoding: DwEhPe| match encoding {
            _ if encoding.is_absent() => 0,
            _ if [DW_EH_PE_udata4, DW_EH_PE_sdata4].contains(&encoding.format()) => 4,
            _ => 8,
        };
        let with_role = |role| self.layout.sections.iter().filter(move |section| section.role == role);
        let tables: Vec<_> = with_role(Role::CatchTables).filter(|it| it.segment == Segment::ReadOnly).collect();
        for rela in with_role(Role::UnwindTable).flat_map(|section| section.relocations(&self.bytes)) {
            let meaning = self.referents.get(rela.r_sym(LE, false) as usize).map(|referent| referent.meaning);
            let Some(Meaning::Own(Location { segment: Some(Segment::ReadOnly), offset })) = meaning else { continue };
            let start = offset.wrapping_add_signed(rela.r_addend(LE));
            let table = tables.get(tables.partition_point(|table| table.offset + table.size <= start));
            if table.is_some_and(|table| table.offset <= start)
                && let [base, rest @ ..] = &mut read_only[start as usize..]
                && let Some(types) = rest.get_mut(size_of_base(DwEhPe(*base)))
                && *types == DW_EH_PE_udata4.0
            {
                *types |= DW_EH_PE_indirect.0;
            }
        }
    }

    /// They run just after `.preinit_array`, and after `.fini_array`.
    fn frame_fragments(&self, addresses: &Addresses, code: &mut [u8], routines: &mut Routines) {
        let (opening, closing) = cpu_of(self.arch).fragment_frame();
        for section in self.layout.sections.iter().filter(|section| !section.has_lost) {
            let Role::Fragment { is_constructor } = section.role else { continue };
            let start = section.offset as usize - opening.len();
            let end = (section.offset + section.size) as usize;
            code[start..][..opening.len()].copy_from_slice(opening);
            code[end..][..closing.len()].copy_from_slice(closing);
            let list = if is_constructor { &mut routines.constructors } else { &mut routines.finalizers };
            list.push(Initializer { priority: Some(1), function: addresses.starts[Segment::Code] + start as u64 });
        }
    }

    fn routines(&self, read_only: &[u8]) -> Routines {
        let mut routines = Routines::default();
        for table in &self.layout.routine_tables {
            let Loaded { offset, size, has_lost: false, .. } = self.layout.sections[table.section] else { continue };
            let list = if table.is_constructors { &mut routines.constructors } else { &mut routines.finalizers };
            let first = list.len();
            let (entries, _) = read_only[offset as usize..][..size as usize].as_chunks();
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
    cpu: &'static dyn Cpu,
    placement: &'a Placement<'a>,
    got: u64,
}

impl<'a> Emitter<'a> {
    fn new(object: &'a Object, placement: &'a Placement) -> Self {
        Emitter { object, cpu: cpu_of(object.arch), placement, got: placement.addresses.of(object.tables.got) }
    }

    /// Copies and relocates a section. What is left for a detour goes to `far`.
    fn copy(&self, section: &'a Loaded, output: &mut [u8], far: &mut Vec<(&'a Loaded, &'a Rela)>) -> Result<()> {
        let output = &mut output[..section.content.len()];
        let start = self.placement.addresses.of(section.location());
        output.copy_from_slice(&self.object.bytes[section.content.clone()]);
        for rela in section.relocations(&self.object.bytes) {
            if !self.relocate(section, start, output, rela)? {
                far.push((section, rela));
            }
        }
        if section.role == Role::UnwindTable {
            downgrade_cies(output);
        }
        Ok(())
    }

    fn address_of(&self, referent: &Referent) -> u64 {
        match referent.meaning {
            Meaning::Own(location) => self.placement.addresses.of(location),
            Meaning::Import(index) => match self.placement.imports[index as usize] {
                // Code may take the address of a weak thread-local that nothing defines.
                0 if referent.is_thread_local => fixed_variable(0),
                0 => self.object.available_copy(index).map_or(0, |copy| self.placement.addresses.of(copy)),
                address => address,
            },
            Meaning::Got => self.got,
            Meaning::Replaceable | Meaning::Absent => 0,
        }
    }

    fn slot(&self, number: Option<NonZeroU32>) -> Option<Location> {
        Some(nth(self.object.tables.got, number?, size_of::<u64>() as u64))
    }

    fn stub(&self, number: Option<NonZeroU32>) -> Option<Location> {
        Some(nth(self.object.tables.stubs, number?, STUB_SIZE))
    }

    /// Returns false if the relocation is left for a detour or a veneer.
    fn relocate(&self, section: &Loaded, start: u64, output: &mut [u8], rela: &Rela) -> Result<bool> {
        let Some(relocation @ Relocation { formula, field }) = section.describe(rela) else {
            return Ok(true);
        };
        let starts = &self.placement.addresses.starts;
        let symbol = referent_index(rela, formula);
        let offset = rela.r_offset(LE);
        let referent = &self.object.referents[symbol];
        let s = self.address_of(referent);
        let a = rela.r_addend(LE);
        let got = self.got;
        let p = start + offset;
        let distance = |to: u64, from: u64| (to.wrapping_sub(from) as i64).wrapping_add(a);
        let slot = || self.slot(referent.slot).map_or(0, |slot| slot.address(starts));
        let stub = || self.stub(referent.stub).map_or(s, |stub| stub.address(starts));
        let leave_for_detour = || match referent.detour_size(section, relocation) {
            0 => Err(self.out_of_range(section, rela)),
            _ => Ok(false),
        };
        let value = match formula {
            Formula::None => return Ok(true),
            Formula::Absolute => distance(s, 0),
            Formula::Relative => distance(s, p),
            Formula::Branch if field.write(&mut output[offset as usize..], distance(s, p), p) => return Ok(true),
            Formula::Branch if section.segment == Segment::Code && !self.object.layout.islands.is_empty() => {
                return Ok(false);
            }
            Formula::Branch if a != 0 && field.adds_to_symbol() => return Err(self.out_of_range(section, rela)),
            Formula::Branch => distance(stub(), p),
            Formula::StubAbsolute => distance(stub(), 0),
            Formula::SlotAbsolute => distance(slot(), 0),
            Formula::RelaxableSlotRelative if self.cpu.relax_got_load(output, offset as usize, a, distance(s, p)) => {
                return Ok(true);
            }
            Formula::SlotRelative
            | Formula::RelaxableSlotRelative
            | Formula::PairRelative
            | Formula::BlockPairRelative => distance(slot(), p),
            Formula::SlotOffset => distance(slot(), got),
            Formula::SlotFromGotPage => distance(slot(), got & !0xfff),
            Formula::FromGot => distance(s, got),
            Formula::GotRelative => distance(got, p),
            Formula::BlockOffset => distance(self.object.layout.thread_block.offset_of(symbol).unwrap_or_default(), 0),
            Formula::ThreadOffset | Formula::ThreadSlotRelative => match fixed_offset(s) {
                Some(offset) if formula == Formula::ThreadOffset => offset.wrapping_add(a),
                Some(_) => distance(slot() + 2 * size_of::<u64>() as u64, p),
                None if field.leaves_detour_to_another() => a,
                None => return leave_for_detour(),
            },
            Formula::Size => distance(Elf::open(&self.object.bytes)?.symbols.symbols()[symbol].st_size(LE), 0),
        };
        match field.write(&mut output[offset as usize..], value, p) {
            true => Ok(true),
            // The other steps to a fixed offset have taken it to fit.
            false if formula.is_thread_local() => Err(self.out_of_range(section, rela)),
            false => leave_for_detour(),
        }
    }

    /// Comes after the other relocations, because a detour copies its instruction, which may have one of those too.
    fn take_detours(&self, mut far: Vec<(&Loaded, &Rela)>, buffers: &mut PerSegment<&mut [u8]>) -> Result<()> {
        let (PerSegment([read_only, code, _]), starts) = (buffers, &self.placement.addresses.starts);
        let (Object { layout, tables, .. }, start) = (self.object, starts[Segment::Code]);
        let after_code = tables.detours.offset..tables.detours.offset + tables.detours_size;
        let islands = if layout.islands.is_empty() { std::slice::from_ref(&after_code) } else { &layout.islands };
        let mut free = Vec::from_iter(islands.iter().map(|island| island.start.next_multiple_of(STUB_SIZE)));
        let mut veneers = HashMap::new();
        let (mut detours, mut causes) = (Vec::new(), Vec::new());
        far.sort_unstable_by_key(|(section, rela)| (section.index, rela.r_offset(LE)));
        for (section, rela) in far {
            let Some(relocation @ Relocation { formula, field }) = section.describe(rela) else { continue };
            let referent = &self.object.referents[rela.r_sym(LE, false) as usize];
            let (offset, addend) = (rela.r_offset(LE), rela.r_addend(LE));
            let target = self.address_of(referent).wrapping_add_signed(addend);
            let place = section.offset + offset;
            let island = islands::nearest(islands, place);
            let mut take_room = |size: u64| {
                free[island] += size;
                let room = (free[island] - size) as usize..free[island] as usize;
                (free[island] <= islands[island].end).then_some(room).ok_or_else(|| self.out_of_range(section, rela))
            };
            if formula == Formula::Branch {
                let veneer = match veneers.entry((island, target)) {
                    Entry::Occupied(known) => *known.get(),
                    Entry::Vacant(new) => *new.insert(take_room(STUB_SIZE)?.start),
                };
                self.cpu.write_stub(&mut code[veneer..], target);
                if !field.write(&mut code[place as usize..], veneer as i64 - place as i64, start + place) {
                    return Err(self.out_of_range(section, rela));
                }
                continue;
            }
            let wanted = match self.slot(referent.slot).filter(|_| referent.is_thread_local) {
                Some(pair) => Wanted::ThreadOffset { pair: self.placement.addresses.of(pair), addend },
                None => Wanted::Address(target),
            };
            let room = take_room(referent.detour_size(section, relocation))?;
            let bytes = section.offset as usize..section.offset as usize + section.content.len();
            detours.push(Detour { section: bytes, offset: offset as usize, field, wanted, room });
            causes.push((section, rela));
        }

        let mut rules = self.cpu.take_detours(code, start, &detours).into_iter();
        let Range { start: first, end } = tables.detour_frames;
        let room = &mut read_only[first as usize..end as usize];
        let mut frames = DetourFrames::new(room, starts[Segment::ReadOnly] + first, self.cpu);
        for (Detour { room, .. }, (section, rela)) in detours.iter().zip(causes) {
            let added = rules.next().and_then(|it| frames.add(start + room.start as u64..start + room.end as u64, &it));
            added.ok_or_else(|| self.out_of_range(section, rela))?;
        }
        Ok(())
    }

    #[cold]
    fn out_of_range(&self, section: &Loaded, rela: &Rela) -> Error {
        let target = self.address_of(&self.object.referents[rela.r_sym(LE, false) as usize]);
        let place = self.placement.addresses.of(section.location()) + rela.r_offset(LE);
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
                let address = self.address_of(referent);
                let words = [self.placement.helpers.thread_offset, address, fixed_offset(address).unwrap_or(0) as u64];
                write_words(read_only, slot, if referent.is_thread_local { &words } else { &words[1..2] });
            }
            if let Some(stub) = self.stub(referent.stub) {
                self.cpu.write_stub(&mut code[stub.offset as usize..], self.address_of(referent));
            }
        }
    }
}

fn nth(table: Location, number: NonZeroU32, entry_size: u64) -> Location {
    Location { offset: table.offset + u64::from(number.get() - 1) * entry_size, ..table }
}
