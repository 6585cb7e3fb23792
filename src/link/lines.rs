//! Reads the source line of each address from an object's DWARF.

use std::rc::Rc;

use gimli::{
    AttributeValue, Dwarf, DwarfSections, EndianSlice, FileEntry, LineProgramHeader, LittleEndian, Operation, Unit,
};
use object::LittleEndian as LE;
use object::read::elf::{Rela as _, SectionHeader, Sym};

use super::cpu::{self, Formula, Relocation};
use super::elf::Elf;
use super::{Addresses, Location, Object};
use crate::error::Escaped;
use crate::memory::PerSegment;

/// Where the code of a source line begins.
#[allow(missing_docs)]
pub struct Line {
    pub address: u64,
    pub number: u32,
    pub file: Rc<[u8]>,
}

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

impl Object {
    /// Its lines, by address. What is missing, compressed or damaged in the debug information is left out.
    pub fn lines(&self, addresses: &Addresses) -> Vec<Line> {
        let mut lines = Vec::new();
        self.visit_units(addresses, &mut |dwarf, unit| _ = read_unit(dwarf, unit, &mut lines));
        lines.sort_by_cached_key(|line| line.address);
        lines
    }

    /// For messages: `FILE:LINE` of a place in its code, or of the variable there.
    #[cold]
    pub fn source_line(&self, location: Location) -> Option<String> {
        // Any addresses will do that keep the segments apart.
        let addresses = Addresses::from(PerSegment::from_fn(|segment| (segment as u64 + 1) << 48));
        let address = addresses.of(location);
        let definitions = self.definitions(&addresses).ok()?;
        let holder = definitions.iter().find(|it| it.addresses.contains(&address))?;
        let (start, mut found) = (holder.addresses.start, None);
        if !holder.is_function {
            self.visit_units(&addresses, &mut |dwarf, unit| {
                found = found.take().or_else(|| find_variable(dwarf, unit, start))
            });
            return found;
        }
        let lines = self.lines(&addresses);
        let line = lines[..lines.partition_point(|line| line.address <= address)].last()?;
        // Of several rows at a function's start, the first is that of its heading.
        let line = lines.iter().find(|it| it.address == address && address == start).unwrap_or(line);
        holder.addresses.contains(&line.address).then(|| format!("{}:{}", Escaped(&line.file), line.number))
    }

    fn visit_units(&self, addresses: &Addresses, visit: &mut dyn for<'a> FnMut(&Dwarf<Bytes<'a>>, &Unit<Bytes<'a>>)) {
        let Ok(file) = Elf::open(&self.bytes) else { return };
        let load = |id: gimli::SectionId| self.relocated(&file, id.name(), addresses).unwrap_or_default();
        let Ok(sections) = DwarfSections::load(|id| Ok::<_, std::convert::Infallible>(load(id)));
        let dwarf = sections.borrow(|bytes| EndianSlice::new(bytes, LittleEndian));
        let mut headers = dwarf.units();
        while let Ok(Some(header)) = headers.next() {
            dwarf.unit(header).iter().for_each(|unit| visit(&dwarf, unit));
        }
    }

    /// A copy of a debug section with its relocations applied.
    fn relocated(&self, file: &Elf, name: &str, addresses: &Addresses) -> Option<Vec<u8>> {
        let (index, section) = file.sections.section_by_name(LE, name.as_bytes())?;
        let mut bytes = section.data(LE, file.bytes).ok()?.to_vec();
        let tables = file.sections.iter().filter(|table| table.sh_info(LE) as usize == index.0);
        for rela in tables.filter_map(|table| table.rela(LE, file.bytes).ok()?).flat_map(|(entries, _)| entries) {
            let Some(Relocation { formula: Formula::Absolute, field }) =
                cpu::describe(file.arch, rela.r_type(LE, false))
            else {
                continue;
            };
            let index = rela.r_sym(LE, false) as usize;
            let symbol = file.symbols.symbols().get(index)?;
            // A symbol that is not in memory is in another debug section, and stands for its offset there.
            let base = self.rest_of_section(file, index, symbol, addresses).map_or(symbol.st_value(LE), |it| it.start);
            let place = bytes.get_mut(rela.r_offset(LE) as usize..)?.get_mut(..field.size())?;
            place.copy_from_slice(&base.wrapping_add_signed(rela.r_addend(LE)).to_le_bytes()[..field.size()]);
        }
        Some(bytes)
    }
}

fn read_unit(dwarf: &Dwarf<Bytes>, unit: &Unit<Bytes>, lines: &mut Vec<Line>) -> Option<()> {
    let mut rows = unit.line_program.clone()?.rows();
    let mut paths = hashbrown::HashMap::new();
    while let Some((header, row)) = rows.next_row().ok()? {
        let Some((number, entry)) = row.line().zip(row.file(header)).filter(|_| !row.end_sequence()) else { continue };
        let path = || Rc::from(path_of(dwarf, unit, header, entry));
        let file = Rc::clone(paths.entry(row.file_index()).or_insert_with(path));
        lines.push(Line { address: row.address(), number: number.get() as u32, file });
    }
    Some(())
}

/// `FILE:LINE` of the variable that begins at an address.
fn find_variable(dwarf: &Dwarf<Bytes>, unit: &Unit<Bytes>, start: u64) -> Option<String> {
    let address_in =
        |location: AttributeValue<Bytes>| match location.exprloc_value()?.operations(unit.encoding()).next() {
            Ok(Some(Operation::Address { address })) => Some(address),
            Ok(Some(Operation::AddressIndex { index })) => dwarf.address(unit, index).ok(),
            _ => None,
        };
    let mut entries = unit.entries();
    let variable = loop {
        let entry = entries.next_dfs().ok()??;
        if entry.attr_value(gimli::DW_AT_location).and_then(address_in) == Some(start) {
            break entry;
        }
    };
    // A definition leaves out what is the same as in its declaration.
    let declaration = match variable.attr_value(gimli::DW_AT_specification) {
        Some(AttributeValue::UnitRef(offset)) => unit.entry(offset).ok(),
        _ => None,
    };
    let value = |name| variable.attr_value(name).or_else(|| declaration.as_ref()?.attr_value(name));
    let AttributeValue::FileIndex(index) = value(gimli::DW_AT_decl_file)? else { return None };
    let header = unit.line_program.as_ref()?.header();
    let path = path_of(dwarf, unit, header, header.file(index)?);
    Some(format!("{}:{}", Escaped(&path), value(gimli::DW_AT_decl_line)?.udata_value()?))
}

fn path_of(
    dwarf: &Dwarf<Bytes>,
    unit: &Unit<Bytes>,
    header: &LineProgramHeader<Bytes>,
    file: &FileEntry<Bytes>,
) -> Vec<u8> {
    let text = |value| dwarf.attr_string(unit, value).ok();
    let parts = [unit.comp_dir, file.directory(header).and_then(text), text(file.path_name())];
    let parts: Vec<&[u8]> = parts.iter().flatten().map(EndianSlice::slice).collect();
    parts[parts.iter().rposition(|part| part.starts_with(b"/")).unwrap_or(0)..].join(&b'/')
}
