//! A checked view of an ELF file's tables.

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64};
use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader, SectionTable, Sym, SymbolTable};
use object::read::{SectionIndex, SymbolIndex};

use crate::error::{Error, Named, Quoted, Result, error};
use crate::os::Arch;

pub type Section = elf::SectionHeader64<LE>;
pub type RawSymbol = elf::Sym64<LE>;
pub type Rela = elf::Rela64<LE>;

pub struct Elf<'a> {
    pub bytes: &'a [u8],
    pub arch: Arch,
    pub section_table_offset: usize,
    pub sections: SectionTable<'a, FileHeader64<LE>>,
    pub symbols: SymbolTable<'a, FileHeader64<LE>>,
}

#[cold]
pub fn damaged(cause: impl std::fmt::Display) -> Error {
    error!(InvalidObject, "truncated or damaged object file: {cause}")
}

impl<'a> Elf<'a> {
    /// Opens a relocatable object for any CPU that Jitney knows.
    pub fn open(bytes: &'a [u8]) -> Result<Elf<'a>> {
        Elf::open_for(bytes, None)
    }

    /// The same, but only for `wanted` if that is given.
    pub fn open_for(bytes: &'a [u8], wanted: Option<Arch>) -> Result<Elf<'a>> {
        let host = wanted.unwrap_or(Arch::HOST);
        if let [_, _, _, _, 1, ..] | [_, _, _, _, _, 2, ..] = bytes {
            return Err(error!(WrongTarget, "a 32-bit or big-endian ELF file cannot run on {host}"));
        }
        let header = FileHeader64::<LE>::parse(bytes).map_err(damaged)?;
        let machine = header.e_machine(LE);
        let arch = Arch::of_elf_machine(machine).filter(|&arch| wanted.is_none_or(|wanted| arch == wanted));
        let arch = arch.ok_or_else(|| error!(WrongTarget, "an object for {machine:?} cannot run on {host}"))?;
        if header.e_type(LE) != elf::ET_REL {
            return Err(error!(
                InvalidObject,
                "this is an executable or a shared library; compile with -c for an object"
            ));
        }
        let sections = header.sections(LE, bytes).map_err(damaged)?;
        let symbols = sections.symbols(LE, bytes, elf::SHT_SYMTAB).map_err(damaged)?;
        Ok(Elf { bytes, arch, section_table_offset: header.e_shoff(LE) as usize, sections, symbols })
    }

    pub fn section_name(&self, section: &Section) -> Result<&'a [u8]> {
        self.sections.section_name(LE, section).map_err(damaged)
    }

    pub fn symbol_name(&self, symbol: &RawSymbol) -> Result<&'a [u8]> {
        self.symbols.symbol_name(LE, symbol).map_err(damaged)
    }

    /// The index of the section that holds a symbol, if one does.
    pub fn section_of(&self, index: usize, symbol: &RawSymbol) -> Result<Option<usize>> {
        Ok(self.symbols.symbol_section(LE, symbol, SymbolIndex(index)).map_err(damaged)?.map(|section| section.0))
    }

    /// For messages: "section '.text'".
    #[cold]
    pub fn describe_section(&self, index: usize) -> String {
        let name = self.sections.section(SectionIndex(index)).ok().and_then(|section| self.section_name(section).ok());
        format!("section {}", Quoted(name.unwrap_or_default()))
    }

    /// For messages: "symbol 'f'", or the section that a nameless symbol stands for.
    #[cold]
    pub fn describe_symbol(&self, index: usize) -> String {
        match self.symbols.symbols().get(index) {
            Some(symbol) if symbol.st_type() == elf::STT_SECTION => {
                self.describe_section(self.section_of(index, symbol).ok().flatten().unwrap_or_default())
            }
            symbol => {
                let name = symbol.and_then(|symbol| self.symbol_name(symbol).ok());
                format!("symbol {}", Named(name.unwrap_or_default()))
            }
        }
    }

    /// The name of the function or variable around an offset.
    #[cold]
    pub fn holder_of(&self, section: usize, offset: u64) -> Option<&'a [u8]> {
        let holder = self.symbols.iter().enumerate().find(|&(index, symbol)| {
            self.section_of(index, symbol).is_ok_and(|its_section| its_section == Some(section))
                && offset.checked_sub(symbol.st_value(LE)).is_some_and(|inside| inside < symbol.st_size(LE))
        });
        self.symbol_name(holder?.1).ok()
    }

    /// For messages: that function or variable, and its section.
    #[cold]
    pub fn describe_place(&self, section: usize, offset: u64) -> String {
        let place = format!("{} at offset {offset:#x}", self.describe_section(section));
        match self.holder_of(section, offset) {
            Some(name) => format!("{} ({place})", Named(name)),
            None => place,
        }
    }
}

/// For messages: whether an object's first `budget` symbols have a local function or variable of some name.
#[cold]
pub fn has_local(object: &[u8], name: &[u8], budget: usize) -> bool {
    let is_local =
        |it: &&RawSymbol| it.is_local() && matches!(it.st_type(), elf::STT_FUNC | elf::STT_OBJECT | elf::STT_TLS);
    Elf::open(object).is_ok_and(|file| {
        file.symbols.iter().take(budget).filter(is_local).any(|it| file.symbol_name(it).is_ok_and(|it| it == name))
    })
}

/// The size of a section in memory and its alignment.
pub fn extent(section: &Section) -> (u64, u64) {
    (section.sh_size(LE), section.sh_addralign(LE))
}

/// Whether a file is an executable. One that is position-independent differs from a shared library only by a flag.
pub fn is_program(bytes: &[u8]) -> bool {
    let Ok(header) = FileHeader64::<LE>::parse(bytes) else { return false };
    let is_marked =
        |entry: &elf::Dyn64<LE>| entry.d_tag(LE) == elf::DT_FLAGS_1 && entry.d_val(LE) & elf::DF_1_PIE.0 != 0;
    let entries = || header.program_headers(LE, bytes).ok()?.iter().find_map(|it| it.dynamic(LE, bytes).ok()?);
    header.e_type(LE) == elf::ET_EXEC
        || (header.e_type(LE) == elf::ET_DYN && entries().is_some_and(|entries| entries.iter().any(is_marked)))
}
