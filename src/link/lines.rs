//! Reads the source line of each address from an object's DWARF.

use std::rc::Rc;

use gimli::{Dwarf, DwarfSections, EndianSlice, LittleEndian, Unit};
use object::LittleEndian as LE;
use object::read::elf::{Rela as _, SectionHeader, Sym};

use super::cpu::{Formula, Relocation};
use super::elf::Elf;
use super::{Addresses, Cpu, Host, Location, Object};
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
        let Ok(file) = Elf::open(&self.bytes) else { return lines };
        let load = |id: gimli::SectionId| self.relocated(&file, id.name(), addresses).unwrap_or_default();
        let Ok(sections) = DwarfSections::load(|id| Ok::<_, std::convert::Infallible>(load(id)));
        let dwarf = sections.borrow(|bytes| EndianSlice::new(bytes, LittleEndian));
        let mut headers = dwarf.units();
        while let Ok(Some(header)) = headers.next() {
            dwarf.unit(header).ok().and_then(|unit| read_unit(&dwarf, &unit, &mut lines));
        }
        lines.sort_by_cached_key(|line| line.address);
        lines
    }

    /// For messages: `FILE:LINE` of a place in its code.
    #[cold]
    pub fn source_line(&self, location: Location) -> Option<String> {
        // Any addresses will do that keep the segments apart.
        let addresses = Addresses::from(PerSegment::from_fn(|segment| (segment as u64 + 1) << 48));
        let address = addresses.of(location);
        let functions = self.definitions(&addresses).ok()?;
        let function = functions.iter().find(|it| it.is_function && it.addresses.contains(&address))?;
        let lines = self.lines(&addresses);
        let line = lines[..lines.partition_point(|line| line.address <= address)].last()?;
        // Of several rows at a function's start, the first is that of its heading.
        let line = lines.iter().find(|it| it.address == address && address == function.addresses.start).unwrap_or(line);
        function.addresses.contains(&line.address).then(|| format!("{}:{}", Escaped(&line.file), line.number))
    }

    /// A copy of a debug section with its relocations applied.
    fn relocated(&self, file: &Elf, name: &str, addresses: &Addresses) -> Option<Vec<u8>> {
        let (index, section) = file.sections.section_by_name(LE, name.as_bytes())?;
        let mut bytes = section.data(LE, file.bytes).ok()?.to_vec();
        let tables = file.sections.iter().filter(|table| table.sh_info(LE) as usize == index.0);
        for rela in tables.filter_map(|table| table.rela(LE, file.bytes).ok()?).flat_map(|(entries, _)| entries) {
            let Some(Relocation { formula: Formula::Absolute, field }) = Host::describe(rela.r_type(LE, false)) else {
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
        let path = || {
            let text = |value| dwarf.attr_string(unit, value).ok();
            let parts = [unit.comp_dir, entry.directory(header).and_then(text), text(entry.path_name())];
            let parts: Vec<&[u8]> = parts.iter().flatten().map(EndianSlice::slice).collect();
            Rc::from(parts[parts.iter().rposition(|part| part.starts_with(b"/")).unwrap_or(0)..].join(&b'/'))
        };
        let file = Rc::clone(paths.entry(row.file_index()).or_insert_with(path));
        lines.push(Line { address: row.address(), number: number.get() as u32, file });
    }
    Some(())
}
