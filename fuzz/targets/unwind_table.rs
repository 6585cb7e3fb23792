//! A table that Jitney accepts must not harm the unwinder, which searches all tables for every frame.

#![no_main]

use jitney::link::builder::{ObjectBuilder, Place};
use object::elf;

unsafe extern "C" {
    fn _Unwind_Find_FDE(address: u64, bases: &mut [u64; 3]) -> u64;
}

/// A `ret` and padding, with the table. Each word that reads `CODE` becomes the distance to that code.
fn object_with(table: &[u8], is_large: bool) -> Option<Vec<u8>> {
    let mut object = ObjectBuilder::default();
    let code = object.section(b".text", elf::SHT_PROGBITS, elf::SHF_ALLOC | elf::SHF_EXECINSTR)?;
    object[code].append(&vec![0xc3; if is_large { 300_000 } else { 4096 }], 16);
    let function = object.symbol(b"f");
    object[function].place = Place::In(code, 0);
    let frames = object.section(b".eh_frame", elf::SHT_PROGBITS, elf::SHF_ALLOC)?;
    object[frames].append(table, 8);
    for (offset, _) in table.windows(4).enumerate().filter(|(_, word)| word == b"CODE") {
        object[frames].relocate(offset as u64, elf::R_X86_64_PC32, function, 0);
    }
    Some(object.finish())
}

libfuzzer_sys::fuzz_target!(|table: &[u8]| {
    // Large modules are registered in another way.
    let Some(object) = object_with(table, table.len().is_multiple_of(8)) else { return };
    jitney_fuzz::link(&object, c"f", |function| {
        for address in [1, function, function + 9, function + 4095] {
            // SAFETY: any address may be asked for.
            unsafe { _Unwind_Find_FDE(address, &mut [0; 3]) };
        }
    });
});
