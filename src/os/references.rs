//! The slots through which a loaded library reaches symbols, as its dynamic relocations list them.

use std::ffi::{CStr, c_char, c_void};
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use libc::{Elf64_Phdr, Elf64_Rela, Elf64_Sym};

use super::{Library, page_size};

/// A word of a library that holds a symbol's address.
pub struct Reference<'a> {
    /// The symbol's.
    pub name: &'a CStr,
    /// Whether the library takes it for code, if it says.
    pub is_function: Option<bool>,
    slot: u64,
    addend: i64,
    /// The loader made the slot read-only after filling it.
    is_protected: bool,
}

// Tags of the dynamic section.
const PLT_RELOCATIONS_SIZE: u64 = 2;
const STRINGS: u64 = 5;
const SYMBOLS: u64 = 6;
const RELOCATIONS: u64 = 7;
const RELOCATIONS_SIZE: u64 = 8;
const PLT_RELOCATIONS: u64 = 23;
const RELATIVE_COUNT: u64 = 0x6fff_fff9;

/// The relocations that store an address: `R_X86_64_64`, `GLOB_DAT` and `JUMP_SLOT`.
#[cfg(target_arch = "x86_64")]
const ADDRESS_RELOCATIONS: [u32; 3] = [1, 6, 7];

impl Library {
    /// Those in its data. Relocations of code, which few libraries have, are left out.
    pub fn references(&self) -> impl Iterator<Item = Reference<'_>> {
        let (base, headers) = (self.base(), self.headers());
        let range_of = move |it: &Elf64_Phdr| base + it.p_vaddr..base + it.p_vaddr + it.p_memsz;
        let find = |kind| headers.iter().find(|it| it.p_type == kind).map_or(0..0, range_of);
        let relro = find(libc::PT_GNU_RELRO);
        let protected = page_of(relro.start)..page_of(relro.end);
        let is_data = move |slot| {
            headers
                .iter()
                .any(|it| it.p_type == libc::PT_LOAD && it.p_flags & libc::PF_W != 0 && range_of(it).contains(&slot))
        };
        // SAFETY: the library is loaded, and its dynamic section is pairs of a tag and a value.
        let entries: &[[u64; 2]] = unsafe { items_in(find(libc::PT_DYNAMIC)) };
        let value = |tag| entries.iter().take_while(|it| it[0] != 0).find(|it| it[0] == tag).map_or(0, |it| it[1]);
        // The loader adds the base to these only where it can write them.
        let address = |tag| if value(tag) < base { base + value(tag) } else { value(tag) };
        // SAFETY: the loader has read the same table.
        let table = |tag, size| unsafe { items_in::<Elf64_Rela>(address(tag)..address(tag) + value(size)) };
        let (symbols, strings) = (address(SYMBOLS) as *const Elf64_Sym, address(STRINGS) as *const c_char);

        let symbolic = table(RELOCATIONS, RELOCATIONS_SIZE).iter().skip(value(RELATIVE_COUNT) as usize);
        symbolic.chain(table(PLT_RELOCATIONS, PLT_RELOCATIONS_SIZE)).filter_map(move |relocation| {
            let (slot, index) = (base + relocation.r_offset, (relocation.r_info >> 32) as usize);
            let is_slot = ADDRESS_RELOCATIONS.contains(&(relocation.r_info as u32)) && slot % 8 == 0 && is_data(slot);
            // SAFETY: the loader has read the same symbol, and its name.
            let symbol = is_slot.then(|| unsafe { &*symbols.add(index) })?;
            let is_function = match object::elf::SymbolType(symbol.st_info & 0xf) {
                object::elf::STT_NOTYPE => None,
                kind => Some(matches!(kind, object::elf::STT_FUNC | object::elf::STT_GNU_IFUNC)),
            };
            // SAFETY: as above.
            let name = unsafe { CStr::from_ptr(strings.add(symbol.st_name as usize)) };
            // A symbol of any other visibility is the library's own for good.
            let has_default_visibility = symbol.st_other & 3 == 0;
            let (addend, is_protected) = (relocation.r_addend, protected.contains(&slot));
            has_default_visibility.then_some(Reference { name, is_function, slot, addend, is_protected })
        })
    }
}

impl Reference<'_> {
    /// Makes it refer to another definition.
    ///
    /// # Safety
    /// The library may use that in place of the one it has, and no other thread is binding it.
    pub unsafe fn bind(&self, definition: u64) -> io::Result<()> {
        let protect = |protection| {
            // SAFETY: the page is the library's, and ends as the loader left it.
            let fails = self.is_protected
                && unsafe { libc::mprotect(page_of(self.slot) as *mut c_void, page_size() as usize, protection) } != 0;
            if fails { Err(io::Error::last_os_error()) } else { Ok(()) }
        };
        protect(libc::PROT_READ | libc::PROT_WRITE)?;
        // SAFETY: it is an aligned word that is writable now.
        let slot = unsafe { AtomicU64::from_ptr(self.slot as *mut u64) };
        slot.store(definition.wrapping_add_signed(self.addend), Ordering::Release);
        protect(libc::PROT_READ)
    }
}

/// # Safety
/// The range is empty, or holds such items for the lifetime.
unsafe fn items_in<'a, T>(range: Range<u64>) -> &'a [T] {
    let count = (range.end - range.start) as usize / size_of::<T>();
    // SAFETY: the caller's promise.
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(range.start as *const T, count) } }
}

fn page_of(address: u64) -> u64 {
    address - address % page_size()
}
