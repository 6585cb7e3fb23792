//! The least DWARF that lets a debugger or a profiler show source lines: version 4, with one compile unit.
//!
//! `.debug_line` holds a program for a little machine whose registers are an address, a file and a line. Each row that it
//! emits says that the code from there on belongs to that line, and each function is one *sequence* of rows.
//! `.debug_info` lists the functions, in a layout that `.debug_abbrev` describes, and `.debug_ranges` their addresses.

use foldhash::fast::FixedState;
use gimli::constants::*;
use indexmap::IndexSet;
use object::elf::{self, SectionFlags};

use super::target::Architecture;
use super::{Result, refuse};
use crate::ir::{Origin, SourceFile};
use crate::link::builder::{ObjectBuilder, Place, SymbolId};

const VERSION: u16 = 4;
const ADDRESS_SIZE: u8 = 8;

/// One byte can add to the line, from `LINE_BASE` on, advance the address and emit a row. Such opcodes follow the
/// standard ones, each of which takes this many operands.
const OPERAND_COUNTS: [u8; 12] = [0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1];
const OPCODE_BASE: u8 = OPERAND_COUNTS.len() as u8 + 1;
const LINE_BASE: i8 = -3;
const LINE_RANGE: u8 = 8;

/// The kinds of entry, by their codes in `.debug_abbrev`.
const UNIT: u8 = 1;
const FUNCTION: u8 = 2;
const MANGLED_FUNCTION: u8 = 3;

const UNIT_FIELDS: [(DwAt, DwForm); 7] = [
    (DW_AT_producer, DW_FORM_string),
    (DW_AT_language, DW_FORM_data2),
    (DW_AT_name, DW_FORM_string),
    (DW_AT_comp_dir, DW_FORM_string),
    (DW_AT_low_pc, DW_FORM_addr),
    (DW_AT_ranges, DW_FORM_sec_offset),
    (DW_AT_stmt_list, DW_FORM_sec_offset),
];
/// Only a function with a mangled name has the last.
const FUNCTION_FIELDS: [(DwAt, DwForm); 7] = [
    (DW_AT_low_pc, DW_FORM_addr),
    (DW_AT_high_pc, DW_FORM_udata),
    (DW_AT_decl_file, DW_FORM_udata),
    (DW_AT_decl_line, DW_FORM_udata),
    (DW_AT_external, DW_FORM_flag),
    (DW_AT_name, DW_FORM_string),
    (DW_AT_linkage_name, DW_FORM_string),
];

/// Those of the functions of one object so far.
#[derive(Default)]
pub struct LineTable {
    /// The first gives the unit its name and its directory.
    files: IndexSet<SourceFile, FixedState>,
    program: Writer,
    functions: Writer,
    ranges: Writer,
    /// With no types, it only tells a debugger how names are mangled.
    language: Option<DwLang>,
}

impl LineTable {
    /// Adds a function that has its code. `rows` are offsets in that, each with the instruction of the IR that follows.
    pub fn add(
        &mut self,
        object: &mut ObjectBuilder,
        symbol: SymbolId,
        name: &[u8],
        origin: &Origin,
        rows: &[(u32, u32)],
    ) {
        let (Place::In(section, start), size @ 1..) = (object[symbol].place, object[symbol].size) else { return };
        let code = object.section_symbol(section);
        let files = Vec::from_iter(origin.files.iter().map(|file| self.files.insert_full(file.clone()).0 as u64 + 1));
        self.ranges.address(code, start).address(code, start + size);

        let language =
            [(b"_Z", DW_LANG_C_plus_plus), (b"_R", DW_LANG_Rust)].into_iter().find(|it| name.starts_with(it.0));
        self.language = self.language.or(language.map(|it| it.1));
        let entry = self.functions.bytes(&[if language.is_some() { MANGLED_FUNCTION } else { FUNCTION }]);
        entry.address(code, start).unsigned(size).unsigned(files[0]).unsigned(origin.line.into());
        entry.bytes(&[(object[symbol].binding != elf::STB_LOCAL).into()]);
        entry.string(if origin.name.is_empty() { name } else { &origin.name });
        if language.is_some() {
            entry.string(name);
        }

        self.program.bytes(&[0, 1 + ADDRESS_SIZE, DW_LNE_set_address.0]).address(code, start);
        let opening_line = if origin.scope_line == 0 { origin.line } else { origin.scope_line };
        let mut last = Row { offset: 0, file: files[0], line: opening_line };
        self.program.row(Row { offset: 0, file: 1, line: 1 }, last);
        let mut end_of_prologue = rows.first().map(|row| row.0);
        for &(offset, instruction) in rows.iter().filter(|row| u64::from(row.0) < size) {
            let Some(source) = origin.line_of(instruction) else { continue };
            let mut row = Row { offset, file: files[source.file as usize], line: source.line };
            // That is where a debugger stops in a function.
            if let Some(offset) = end_of_prologue.take() {
                row.offset = offset;
                self.program.bytes(&[DW_LNS_set_prologue_end.0]);
            } else if (row.file, row.line) == (last.file, last.line) {
                continue;
            }
            self.program.row(std::mem::replace(&mut last, row), row);
        }
        self.program.bytes(&[DW_LNS_advance_pc.0]).unsigned(size - u64::from(last.offset));
        self.program.bytes(&[0, 1, DW_LNE_end_sequence.0]);
    }

    /// Writes the sections, if any function was added.
    pub fn finish(mut self, object: &mut ObjectBuilder) -> Result<()> {
        let cpu = Architecture(object.arch);
        let Some(SourceFile { directory, name }) = self.files.first() else { return Ok(()) };
        let abbreviations = abbreviations().write(object, cpu, ".debug_abbrev")?;
        let ranges = self.ranges.bytes(&[0; 2 * ADDRESS_SIZE as usize]).write(object, cpu, ".debug_ranges")?;
        let mut lines = Writer::default();
        lines.bytes(&VERSION.to_le_bytes()).append(&self.header().with_length()).append(&self.program);
        let lines = lines.with_length().write(object, cpu, ".debug_line")?;

        let mut unit = Writer::default();
        unit.bytes(&VERSION.to_le_bytes()).offset(abbreviations).bytes(&[ADDRESS_SIZE, UNIT]).string(b"Jitney");
        unit.bytes(&self.language.unwrap_or(DW_LANG_C99).0.to_le_bytes()).string(file_name(name)).string(directory);
        unit.bytes(&[0; ADDRESS_SIZE as usize]).offset(ranges).offset(lines).append(&self.functions).bytes(&[0]);
        unit.with_length().write(object, cpu, ".debug_info").map(drop)
    }

    /// Of the line program, after its length. Directory 0 is the unit's, and an empty name ends each list.
    fn header(&self) -> Writer {
        let (mut header, mut files) = (Writer::default(), Writer::default());
        let (instruction_size, operations, is_statement) = (1, 1, 1);
        header.bytes(&[instruction_size, operations, is_statement, LINE_BASE as u8, LINE_RANGE, OPCODE_BASE]);
        header.bytes(&OPERAND_COUNTS);
        let mut directories = IndexSet::<&[u8], FixedState>::default();
        for SourceFile { directory, name } in &self.files {
            let directory = until_zero(directory);
            let index =
                if directory.is_empty() && !directories.is_empty() { 0 } else { directories.insert_full(directory).0 };
            let (time, size) = (0, 0);
            files.string(file_name(name)).unsigned(index as u64).bytes(&[time, size]);
        }
        directories.iter().skip(1).for_each(|directory| _ = header.string(directory));
        header.bytes(&[0]).append(&files).bytes(&[0]);
        header
    }
}

fn abbreviations() -> Writer {
    let mut table = Writer::default();
    for (code, tag, children, fields) in [
        (UNIT, DW_TAG_compile_unit, DW_CHILDREN_yes, &UNIT_FIELDS[..]),
        (FUNCTION, DW_TAG_subprogram, DW_CHILDREN_no, &FUNCTION_FIELDS[..FUNCTION_FIELDS.len() - 1]),
        (MANGLED_FUNCTION, DW_TAG_subprogram, DW_CHILDREN_no, &FUNCTION_FIELDS[..]),
    ] {
        table.bytes(&[code]).unsigned(tag.0.into()).bytes(&[children.0]);
        fields.iter().for_each(|(name, form)| _ = table.unsigned(name.0.into()).unsigned(form.0.into()));
        table.bytes(&[0, 0]);
    }
    table.bytes(&[0]);
    table
}

/// DWARF's strings cannot hold a zero byte, though LLVM's can.
fn until_zero(text: &[u8]) -> &[u8] {
    &text[..memchr::memchr(0, text).unwrap_or(text.len())]
}

fn file_name(name: &[u8]) -> &[u8] {
    if until_zero(name).is_empty() { b"<unknown>" } else { name }
}

#[derive(Clone, Copy)]
struct Row {
    offset: u32,
    file: u64,
    line: u32,
}

/// Part of a section.
#[derive(Default)]
struct Writer {
    bytes: Vec<u8>,
    /// The flag says that it is of an address, and not of a 32-bit offset.
    relocations: Vec<(usize, bool, SymbolId, u64)>,
}

impl Writer {
    fn bytes(&mut self, bytes: &[u8]) -> &mut Writer {
        self.bytes.extend_from_slice(bytes);
        self
    }

    fn string(&mut self, text: &[u8]) -> &mut Writer {
        self.bytes(until_zero(text)).bytes(&[0])
    }

    /// In LEB128: seven bits to a byte, whose top bit says that more follow.
    fn unsigned(&mut self, mut number: u64) -> &mut Writer {
        while number >= 0x80 {
            self.bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.bytes(&[number as u8])
    }

    fn signed(&mut self, mut number: i64) -> &mut Writer {
        while !(-0x40..0x40).contains(&number) {
            self.bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.bytes(&[number as u8 & 0x7f])
    }

    fn address(&mut self, section: SymbolId, offset: u64) -> &mut Writer {
        self.relocations.push((self.bytes.len(), true, section, offset));
        self.bytes(&[0; ADDRESS_SIZE as usize])
    }

    /// Of a place in another section of debug information.
    fn offset(&mut self, (section, offset): (SymbolId, u64)) -> &mut Writer {
        self.relocations.push((self.bytes.len(), false, section, offset));
        self.bytes(&[0; 4])
    }

    fn row(&mut self, last: Row, row: Row) {
        let (mut lines, mut distance) =
            (i64::from(row.line) - i64::from(last.line), u64::from(row.offset - last.offset));
        if row.file != last.file {
            self.bytes(&[DW_LNS_set_file.0]).unsigned(row.file);
        }
        if !(0..LINE_RANGE.into()).contains(&(lines - i64::from(LINE_BASE))) {
            self.bytes(&[DW_LNS_advance_line.0]).signed(std::mem::take(&mut lines));
        }
        if distance >= ((u8::MAX - OPCODE_BASE) / LINE_RANGE).into() {
            self.bytes(&[DW_LNS_advance_pc.0]).unsigned(std::mem::take(&mut distance));
        }
        self.bytes(&[OPCODE_BASE + (lines as i8 - LINE_BASE) as u8 + LINE_RANGE * distance as u8]);
    }

    fn append(&mut self, more: &Writer) -> &mut Writer {
        let start = self.bytes.len();
        self.relocations
            .extend(more.relocations.iter().map(|&(at, kind, symbol, addend)| (start + at, kind, symbol, addend)));
        self.bytes(&more.bytes)
    }

    fn with_length(&self) -> Writer {
        let mut whole = Writer::default();
        whole.bytes(&(self.bytes.len() as u32).to_le_bytes()).append(self);
        whole
    }

    /// Gives its place.
    fn write(&self, object: &mut ObjectBuilder, cpu: Architecture, name: &str) -> Result<(SymbolId, u64)> {
        let Some(section) = object.section(name.as_bytes(), elf::SHT_PROGBITS, SectionFlags(0)) else {
            return refuse(format_args!("a section named {name}"));
        };
        let start = object[section].append(&self.bytes, 1);
        for &(at, is_address, symbol, addend) in &self.relocations {
            let kind = if is_address { cpu.absolute } else { cpu.absolute_32 };
            object[section].relocate(start + at as u64, kind, symbol, addend as i64);
        }
        Ok((object.section_symbol(section), start))
    }
}

#[cfg(test)]
mod tests {
    use gimli::{DebugLine, DebugLineOffset, LittleEndian};

    use super::*;
    use crate::ir::SourceLine;

    #[test]
    fn another_reader_finds_every_row() {
        let (mut random, mut object, mut table) =
            (fastrand::Rng::with_seed(1), ObjectBuilder::default(), LineTable::default());
        let (mut rows, mut lines, mut offset, mut line) = (Vec::new(), Vec::new(), 0, 1u32 << 31);
        for instruction in 0..5000 {
            let [step, leap] = [(); 2].map(|()| 1 << random.u32(1..20));
            offset += random.u32(1..=step);
            line = if random.bool() { line + random.u32(1..=leap) } else { line - random.u32(1..=leap) };
            rows.push((offset, instruction));
            lines.push(SourceLine { instruction, file: random.u32(0..3), line });
        }
        let file = |directory: &str, name: &str| SourceFile {
            directory: directory.as_bytes().into(),
            name: name.as_bytes().into(),
        };
        let files = vec![file("", "a"), file("/b", ""), file("\0", "c\0d")];
        let (symbol, text) =
            (object.symbol(b"f"), object.section(b".text", elf::SHT_PROGBITS, elf::SHF_ALLOC).unwrap());
        (object[symbol].place, object[symbol].size) = (Place::In(text, 0), u64::from(offset) + 1);
        let origin = Origin { name: [].into(), line: 7, scope_line: 0, files, lines };
        table.add(&mut object, symbol, b"f", &origin, &rows);
        assert!(table.finish(&mut object).is_ok());

        let section = object.section(b".debug_line", elf::SHT_PROGBITS, SectionFlags(0)).unwrap();
        let program = DebugLine::new(&object[section].bytes, LittleEndian).program(DebugLineOffset(0), 8, None, None);
        let (mut reader, mut found) = (program.unwrap().rows(), Vec::new());
        while let Some((header, row)) = reader.next_row().unwrap().filter(|(_, row)| !row.end_sequence()) {
            assert_eq!(header.file_names().len(), 3);
            found.push((row.address() as u32, row.file_index() as u32 - 1, row.line().unwrap().get() as u32));
        }
        let expected = rows.iter().zip(&origin.lines).map(|(row, source)| (row.0, source.file, source.line));
        assert_eq!(found, Vec::from_iter([(0, 0, 7)].into_iter().chain(expected)));
    }
}
