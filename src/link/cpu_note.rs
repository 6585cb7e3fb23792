//! The note in which a saved object lists the CPU features that it needs. `docs/engine.md` has the format.

use std::ffi::CStr;

use object::LittleEndian as LE;
use object::elf;
use object::read::elf::SectionHeader;

use super::Editor;
use super::elf::{Elf, Section};
use crate::error::Result;
use crate::os::{Arch, require_cpu_features};

const SECTION_NAME: &[u8] = b".note.jitney";
const OWNER: &[u8] = b"Jitney";
const NEEDED_FEATURES: u32 = 1;

/// Fails if a section of notes lists a feature that this CPU lacks. It says nothing about another kind of CPU.
pub(super) fn check(file: &Elf, section: &Section) -> Result<()> {
    if file.arch != Arch::HOST {
        return Ok(());
    }
    let Ok(Some(mut notes)) = section.notes(LE, file.bytes) else { return Ok(()) };
    while let Ok(Some(note)) = notes.next() {
        if note.name() == OWNER && note.n_type(LE).0 == NEEDED_FEATURES {
            require_cpu_features(note.desc().split(|&byte| byte == 0).filter(|name| !name.is_empty()))?;
        }
    }
    Ok(())
}

/// Adds the note to an object.
pub fn with_cpu_note(object: Vec<u8>, features: &[&CStr]) -> Result<Vec<u8>> {
    let list: Vec<u8> = features.iter().flat_map(|name| name.to_bytes_with_nul()).copied().collect();
    let sizes = [OWNER.len() as u32 + 1, list.len() as u32, NEEDED_FEATURES].map(u32::to_le_bytes);
    let mut note = [sizes.as_flattened(), OWNER, b"\0\0", &list].concat();
    note.resize(note.len().next_multiple_of(4), 0);
    let mut editor = Editor::new(object)?;
    editor.add_section(SECTION_NAME, elf::SHT_NOTE, elf::SectionFlags(0), &[&note])?;
    Ok(editor.finish())
}
