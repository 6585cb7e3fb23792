//! The slots through which a loaded library reaches symbols, as its dynamic relocations list them.

use std::ffi::{CStr, c_char, c_void};
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};

use hashbrown::HashSet;
use libc::{Elf64_Phdr, Elf64_Rela, Elf64_Sym};
use object::elf::gnu_hash;

use super::cpu::ADDRESS_RELOCATIONS;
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
const GNU_HASH: u64 = 0x6fff_fef5;
const RELATIVE_COUNT: u64 = 0x6fff_fff9;

/// A loaded library's dynamic section.
#[derive(Clone, Copy)]
struct Dynamic<'a> {
    base: u64,
    /// Pairs of a tag and a value.
    entries: &'a [[u64; 2]],
    symbols: *const Elf64_Sym,
    strings: *const c_char,
}

impl<'a> Dynamic<'a> {
    fn of(base: u64, headers: &'a [Elf64_Phdr]) -> Dynamic<'a> {
        let header = headers.iter().find(|it| it.p_type == libc::PT_DYNAMIC);
        // SAFETY: the section stays for as long as the headers.
        let entries = header.map_or(&[][..], |it| unsafe { items_in(base + it.p_vaddr, it.p_memsz) });
        let bare = Dynamic { base, entries, symbols: std::ptr::null(), strings: std::ptr::null() };
        Dynamic { symbols: bare.address(SYMBOLS) as _, strings: bare.address(STRINGS) as _, ..bare }
    }

    /// Zero if there is none.
    fn value(self, tag: u64) -> u64 {
        self.entries.iter().take_while(|it| it[0] != 0).find(|it| it[0] == tag).map_or(0, |it| it[1])
    }

    /// The loader has added the base only where it can write the section.
    fn address(self, tag: u64) -> u64 {
        let value = self.value(tag);
        if value < self.base { self.base + value } else { value }
    }

    /// # Safety
    /// The library has that many symbols.
    unsafe fn symbol(self, index: usize) -> (&'a Elf64_Sym, &'a CStr) {
        // SAFETY: the caller's promise.
        unsafe {
            let symbol = &*self.symbols.add(index);
            (symbol, CStr::from_ptr(self.strings.add(symbol.st_name as usize)))
        }
    }
}

impl Library {
    /// Whether it may have a reference to a name with one of these GNU hashes. This reads far less than a pass over
    /// libstdc++'s references does.
    pub fn may_refer_to(&self, hashes: &[u32]) -> bool {
        let dynamic = Dynamic::of(self.base(), self.headers());
        if dynamic.value(GNU_HASH) == 0 {
            return true;
        }
        // The table has a header, a filter of 64-bit words, buckets, and a hash for each symbol but the first few,
        // which are the undefined ones. A hash's lowest bit ends its bucket's chain.
        // SAFETY: the loader searches the same table in the same way.
        unsafe {
            let table = dynamic.address(GNU_HASH) as *const u32;
            let [bucket_count, first_hashed, filter_size] = [0, 1, 2].map(|index| *table.add(index) as usize);
            let buckets = table.add(4 + 2 * filter_size);
            let may_define = |hash: u32| {
                let first = *buckets.add(hash as usize % bucket_count) as usize;
                let mut chain = (first..).map(|index| *buckets.add(bucket_count + index - first_hashed));
                first != 0
                    && chain.find(|its| its | 1 == hash | 1 || its & 1 == 1).is_some_and(|its| its | 1 == hash | 1)
            };
            let undefined: HashSet<u32> =
                (1..first_hashed).map(|it| gnu_hash(dynamic.symbol(it).1.to_bytes())).collect();
            hashes.iter().any(|&hash| undefined.contains(&hash) || (bucket_count > 0 && may_define(hash)))
        }
    }

    /// Its references, as far as they are in its data. Relocations of code, which few libraries have, are left out.
    pub fn references(&self) -> impl Iterator<Item = Reference<'_>> {
        let base = self.base();
        let headers = self.headers();
        let range_of = move |it: &Elf64_Phdr| base + it.p_vaddr..base + it.p_vaddr + it.p_memsz;
        let relro = headers.iter().find(|it| it.p_type == libc::PT_GNU_RELRO).map_or(0..0, range_of);
        let protected = page_of(relro.start)..page_of(relro.end);
        let is_data = move |slot| {
            headers
                .iter()
                .any(|it| it.p_type == libc::PT_LOAD && it.p_flags & libc::PF_W != 0 && range_of(it).contains(&slot))
        };
        let dynamic = Dynamic::of(base, headers);
        // SAFETY: the loader has read the same table.
        let table = |tag, size| unsafe { items_in::<Elf64_Rela>(dynamic.address(tag), dynamic.value(size)) };

        let symbolic = table(RELOCATIONS, RELOCATIONS_SIZE).iter().skip(dynamic.value(RELATIVE_COUNT) as usize);
        symbolic.chain(table(PLT_RELOCATIONS, PLT_RELOCATIONS_SIZE)).filter_map(move |relocation| {
            let slot = base + relocation.r_offset;
            let index = (relocation.r_info >> 32) as usize;
            let is_slot =
                ADDRESS_RELOCATIONS.contains(&(relocation.r_info as u32)) && slot.is_multiple_of(8) && is_data(slot);
            // SAFETY: the loader has read the same symbol.
            let (symbol, name) = is_slot.then(|| unsafe { dynamic.symbol(index) })?;
            let is_function = match object::elf::SymbolType(symbol.st_info & 0xf) {
                object::elf::STT_NOTYPE => None,
                kind => Some(matches!(kind, object::elf::STT_FUNC | object::elf::STT_GNU_IFUNC)),
            };
            // A symbol of any other visibility is the library's own for good.
            let has_default_visibility = symbol.st_other & 3 == 0;
            let addend = relocation.r_addend;
            let is_protected = protected.contains(&slot);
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
/// The size is zero, or that many bytes hold such items for the lifetime.
unsafe fn items_in<'a, T>(start: u64, size: u64) -> &'a [T] {
    let count = size as usize / size_of::<T>();
    // SAFETY: the caller's promise.
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start as *const T, count) } }
}

fn page_of(address: u64) -> u64 {
    address - address % page_size()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_check_misses_no_reference() {
        for path in [c"libc.so.6", c"libstdc++.so.6"] {
            let library = Library::open(path).unwrap();
            let names: Vec<&[u8]> = library.references().map(|it| it.name.to_bytes()).collect();
            assert!(names.contains(&&b"stderr"[..]) && names.contains(&&b"malloc"[..]));
            assert!(names.iter().all(|&name| library.may_refer_to(&[gnu_hash(name)])));
            assert!(!library.may_refer_to(&[&b"main"[..], b"mallocs", b""].map(gnu_hash)));
        }
    }
}
