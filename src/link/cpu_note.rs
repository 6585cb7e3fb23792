//! The note in which a saved object lists the CPU features that it needs. `docs/engine.md` has the format.

use std::ffi::CStr;
use std::mem::offset_of;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader};

use super::elf::{Elf, Section, damaged};
use crate::error::Result;
use crate::os::require_cpu_features;

const SECTION_NAME: &[u8] = b".note.jitney\0";
const OWNER: &[u8] = b"Jitney";
const NEEDED_FEATURES: u32 = 1;

/// Fails if a section of notes lists a feature that this CPU lacks.
pub(super) fn check(file: &Elf, section: &Section) -> Result<()> {
    let Ok(Some(mut notes)) = section.notes(LE, file.bytes) else { return Ok(()) };
    while let Ok(Some(note)) = notes.next() {
        if note.name() == OWNER && note.n_type(LE).0 == NEEDED_FEATURES {
            require_cpu_features(note.desc().split(|&byte| byte == 0).filter(|name| !name.is_empty()))?;
        }
    }
    Ok(())
}

/// Adds the note to an object. Its section names and headers are written again at the end, with one more of each.
pub fn with_cpu_note(mut object: Vec<u8>, features: &[&CStr]) -> Result<Vec<u8>> {
    let file = Elf::open(&object)?;
    let names_index = FileHeader64::<LE>::parse(&*object).and_then(|it| it.shstrndx(LE, &*object)).map_err(damaged)?;
    let mut headers: Vec<Section> = file.sections.iter().copied().collect();
    let names_header = headers.get_mut(names_index as usize).ok_or_else(|| damaged("it has no section names"))?;
    let names = [names_header.data(LE, &*object).map_err(damaged)?, SECTION_NAME].concat();

    let list: Vec<u8> = features.iter().flat_map(|name| name.to_bytes_with_nul()).copied().collect();
    let sizes = [OWNER.len() as u32 + 1, list.len() as u32, NEEDED_FEATURES].map(u32::to_le_bytes);
    let mut note = [sizes.as_flattened(), OWNER, b"\0\0", &list].concat();
    note.resize(note.len().next_multiple_of(4), 0);

    let mut append = |bytes: &[u8]| {
        let start = object.len().next_multiple_of(8);
        object.resize(start, 0);
        object.extend_from_slice(bytes);
        start as u64
    };
    names_header.sh_offset.set(LE, append(&names));
    names_header.sh_size.set(LE, names.len() as u64);
    let mut own = *names_header;
    own.sh_name.set(LE, (names.len() - SECTION_NAME.len()) as u32);
    own.sh_type.set(LE, elf::SHT_NOTE);
    own.sh_offset.set(LE, append(&note));
    own.sh_size.set(LE, note.len() as u64);
    own.sh_addralign.set(LE, 4);
    headers.push(own);
    // A count that does not fit the file's header is in the first section's.
    let count = u16::try_from(headers.len()).ok().filter(|&count| count < elf::SHN_LORESERVE).unwrap_or(0);
    let large_count = if count == 0 { headers.len() as u64 } else { 0 };
    headers[0].sh_size.set(LE, large_count);
    let table = append(object::pod::bytes_of_slice(&headers));
    object[offset_of!(FileHeader64<LE>, e_shoff)..][..8].copy_from_slice(&table.to_le_bytes());
    object[offset_of!(FileHeader64<LE>, e_shnum)..][..2].copy_from_slice(&count.to_le_bytes());
    Ok(object)
}
