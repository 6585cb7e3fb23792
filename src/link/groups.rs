//! COMDAT groups: sections of which a program is to have one copy, however many objects bring one.
//!
//! Every module keeps its copy, so that its layout depends on no other and any copy can be the one that is used.
//!
//! A losing copy of an inline function is harmless. But its constructors and table entries must not count twice. So a
//! group that has such sections imports a weak symbol of its own, and has lost if another module's is chosen. That
//! symbol is the group's *signature*, or else one that is made up from its name.

use object::LittleEndian as LE;
use object::elf;
use object::read::SectionIndex;
use object::read::elf::SectionHeader;

use super::elf::damaged;
use super::layout::{Loaded, Role};
use super::object::Meaning;
use super::read::{Reader, import_own_copy};
use super::{Import, Location, Reach, Strength, Symbol};
use crate::error::Result;

impl Reader<'_> {
    /// Finds the sections that count only if their group wins.
    pub fn read_groups(&mut self) -> Result<()> {
        let counts = |section: &Loaded| {
            section.is_comdat && matches!(section.role, Role::Routines | Role::Fragment { .. } | Role::Named)
        };
        if !self.object.layout.sections.iter().any(counts) {
            return Ok(());
        }
        for group in self.file.sections.iter() {
            let Some((_, members)) = group.group(LE, self.file.bytes).map_err(damaged)? else { continue };
            let sections = &self.object.layout.sections;
            let positions = members.iter().filter_map(|member| self.sections.get(member.get(LE) as usize));
            let positions: Vec<_> = positions.filter(|&position| counts(&sections[position])).collect();
            let Some(&first) = positions.first() else { continue };
            let import = self.import_signature(group.sh_info(LE) as usize, sections[first].location())?;
            self.object.copies.extend(positions.into_iter().map(|position| (position, import)));
        }
        Ok(())
    }

    /// The import that a group competes by. `location` is in the group.
    fn import_signature(&mut self, index: usize, location: Location) -> Result<u32> {
        let file = &self.file;
        let imports = &mut self.object.imports;
        let referent =
            self.object.referents.get_mut(index).ok_or_else(|| damaged("a group's symbol does not exist"))?;
        if let Meaning::Replaceable = referent.meaning {
            import_own_copy(file, index, referent, imports, Reach::Any)?;
        }
        if let Meaning::Import(import) = referent.meaning
            && imports[import].has_own_copy
        {
            return Ok(import);
        }
        let signature = &file.symbols.symbols()[index];
        let name = match file.section_of(index, signature)?.filter(|_| signature.st_type() == elf::STT_SECTION) {
            Some(section) => file.section_name(file.sections.section(SectionIndex(section)).map_err(damaged)?)?,
            None => file.symbol_name(signature)?,
        };
        let name = [b".group.", name].concat();
        let symbol = Symbol {
            location,
            strength: Strength::Weak,
            is_interchangeable: true,
            is_hidden: true,
            ..Symbol::absolute(0)
        };
        self.exports.push(&name, symbol)?;
        let import =
            Import { is_weak: false, is_used: true, has_own_copy: true, is_thread_local: false, reach: Reach::Any };
        imports.push(&name, import)
    }
}
