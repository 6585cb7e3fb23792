//! A program's modules, described as the one loaded object that a linked program is.

use std::alloc::{Layout, handle_alloc_error};
use std::collections::BTreeMap;
use std::ffi::c_char;
use std::ops::{Deref, DerefMut, Range};
use std::sync::{LazyLock, Mutex, MutexGuard};

use dlmalloc::Dlmalloc;
use hashbrown::HashMap;
use libc::Elf64_Phdr;

use super::side::{self, Side};
use crate::executor::is_allocation_function;
use crate::executor::wire::{Bytes, Decode, Encode};
use crate::memory::{PerSegment, Segment};
use crate::os::{self, BlockedSignals, lock};

/// Functions and variables of a program. Every program pays for listing them, so they share two allocations.
#[derive(Default)]
pub struct ProgramSymbols {
    /// Each is followed by a zero byte.
    names: Vec<u8>,
    symbols: Vec<ProgramSymbol>,
}

/// One of them.
#[allow(missing_docs)]
pub struct ProgramSymbol {
    pub addresses: Range<u64>,
    pub is_function: bool,
    pub role: Role,
}

/// What a [`ProgramSymbol`] is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The name means this, to the shared libraries too.
    Export = 0,
    /// The name means this, but a library's copy of it is as good, as with an inline function.
    Copy = 1,
    /// It is code in a module with stubs, and goes by its name only if that is exported.
    Body = 2,
    /// The name means a thread-local, and the address is what stands for that.
    ThreadLocal = 3,
}

impl ProgramSymbols {
    /// The name has no zero byte.
    #[inline]
    pub fn push(&mut self, name: &[u8], symbol: ProgramSymbol) {
        self.names.extend_from_slice(name);
        self.names.push(0);
        self.symbols.push(symbol);
    }
}

impl Encode for ProgramSymbols {
    fn encode(&self, output: &mut Vec<u8>) {
        (Bytes(&self.names), &self.symbols).encode(output);
    }
}

impl Decode<'_> for ProgramSymbols {
    fn decode(input: &mut &[u8]) -> Option<Self> {
        Decode::decode(input).map(|(Bytes(names), symbols)| ProgramSymbols { names: names.into(), symbols })
    }
}

impl Encode for ProgramSymbol {
    fn encode(&self, output: &mut Vec<u8>) {
        (&self.addresses, self.is_function, self.role as u8).encode(output);
    }
}

impl Decode<'_> for ProgramSymbol {
    fn decode(input: &mut &[u8]) -> Option<Self> {
        let (addresses, is_function, role): (_, _, u8) = Decode::decode(input)?;
        let role =
            [Role::Export, Role::Copy, Role::Body, Role::ThreadLocal].into_iter().find(|&it| it as u8 == role)?;
        Some(ProgramSymbol { addresses, is_function, role })
    }
}

/// A name that is followed by a zero byte, and never freed.
type Name = &'static [u8];

#[derive(Clone, Copy)]
pub struct Export {
    pub address: u64,
    pub is_function: bool,
    pub is_thread_local: bool,
    /// Whether the libraries' slots for its name are to hold it. Those for allocation functions hold the stand-ins.
    pub binds_libraries: bool,
}

#[derive(Default)]
pub struct Image {
    /// The end and the kind of each segment, by its start.
    segments: BTreeMap<u64, (u64, Segment)>,
    /// For those segments, once they were asked for. A caller may keep them, so they are never freed.
    headers: Option<&'static [Elf64_Phdr]>,
    /// For the headers, which a profiler's signal handler asks for while its thread is inside `malloc`.
    heap: Option<Dlmalloc>,
    changes: u64,
    /// Those that are not in the two indexes yet. Most programs never need these.
    unindexed: Vec<(&'static [u8], Vec<ProgramSymbol>)>,
    exports: HashMap<Name, Export>,
    /// The end and the name of each symbol, by its start.
    places: BTreeMap<u64, (u64, Name)>,
}

/// The image, locked.
pub struct Locked {
    // Dropped in this order.
    image: MutexGuard<'static, Image>,
    _signals: Option<BlockedSignals>,
}

/// Nothing that holds it calls the loader or the program. A signal handler takes it only on the program's side.
pub fn image() -> Locked {
    static IMAGE: LazyLock<Mutex<Image>> = LazyLock::new(Mutex::default);
    let signals = (side::current() == Side::Program).then(BlockedSignals::new);
    Locked { image: lock(&IMAGE), _signals: signals }
}

impl Deref for Locked {
    type Target = Image;

    fn deref(&self) -> &Image {
        &self.image
    }
}

impl DerefMut for Locked {
    fn deref_mut(&mut self) -> &mut Image {
        &mut self.image
    }
}

impl Image {
    pub fn add_block(&mut self, segments: &PerSegment<Range<u64>>) {
        for kind in Segment::ALL.into_iter().filter(|&kind| !segments[kind].is_empty()) {
            self.segments.insert(segments[kind].start, (segments[kind].end, kind));
        }
        self.headers = None;
        self.changes += 1;
    }

    pub fn remove_block(&mut self, code: &Range<u64>, data: &Range<u64>) {
        for it in [code, data].into_iter().filter(|it| !it.is_empty()) {
            self.segments.remove(&it.start);
        }
        self.index();
        for it in [code, data] {
            self.places.extract_if(it.clone(), |_, _| true).for_each(drop);
        }
        self.headers = None;
        self.changes += 1;
    }

    /// Returns the GNU hash of each name that may bind a library.
    pub fn add_symbols(&mut self, ProgramSymbols { names, symbols }: ProgramSymbols) -> Vec<u32> {
        let names = &*names.leak();
        let mut hashes = Vec::with_capacity(symbols.len());
        for (name, symbol) in split(names).zip(&symbols).filter(|(_, symbol)| symbol.role != Role::Body) {
            if is_allocation_function(name) {
                self.exports.insert(name, Export::of(name, symbol));
            } else if symbol.role == Role::Export {
                hashes.push(object::elf::gnu_hash(name));
            }
        }
        self.unindexed.push((names, symbols));
        hashes
    }

    fn index(&mut self) {
        for (names, symbols) in self.unindexed.drain(..) {
            for (name, symbol) in split(names).zip(symbols) {
                if symbol.role != Role::Body {
                    self.exports.insert(name, Export::of(name, &symbol));
                }
                if symbol.role == Role::ThreadLocal {
                    continue;
                }
                // Of aliases the longest counts, and an export before a body.
                let place = self.places.entry(symbol.addresses.start).or_insert((symbol.addresses.end, name));
                if (symbol.addresses.end, symbol.role != Role::Body) > (place.0, false) {
                    *place = (symbol.addresses.end, name);
                }
            }
        }
    }

    pub fn export(&mut self, name: &[u8]) -> Option<Export> {
        if !self.unindexed.is_empty() && !is_allocation_function(name) {
            self.index();
        }
        self.exports.get(name).copied()
    }

    pub fn contains(&self, address: u64) -> bool {
        self.segments.range(..=address).next_back().is_some_and(|(_, &(end, _))| address < end)
    }

    /// The start of its lowest page.
    pub fn base(&self) -> u64 {
        self.segments.keys().next().map_or(0, |start| start - start % os::page_size())
    }

    /// The start and the name of the exported symbol around an address.
    pub fn symbol_at(&mut self, address: u64) -> Option<(u64, *const c_char)> {
        self.index();
        let (&start, &(end, name)) = self.places.range(..=address).next_back()?;
        ((address < end || address == start) && self.exports.contains_key(name))
            .then_some((start, name.as_ptr().cast()))
    }

    /// Its program headers for a load address of zero, and a number that grows whenever they change.
    pub fn headers(&mut self) -> (&'static [Elf64_Phdr], u64) {
        let headers = headers_of(&self.segments, os::page_size());
        let make = || {
            let heap = self.heap.get_or_insert_with(Dlmalloc::new);
            let count = headers.clone().count();
            // SAFETY: the block has room for them all, and is never freed.
            unsafe {
                let start = heap.malloc(count * size_of::<Elf64_Phdr>(), align_of::<Elf64_Phdr>()).cast::<Elf64_Phdr>();
                if start.is_null() {
                    handle_alloc_error(Layout::new::<Elf64_Phdr>());
                }
                for (index, header) in headers.enumerate() {
                    start.add(index).write(header);
                }
                std::slice::from_raw_parts(start, count)
            }
        };
        (self.headers.get_or_insert_with(make), self.changes)
    }
}

impl Export {
    fn of(name: &[u8], symbol: &ProgramSymbol) -> Export {
        let binds_libraries = symbol.role == Role::Export && !is_allocation_function(name);
        let is_thread_local = symbol.role == Role::ThreadLocal;
        Export { address: symbol.addresses.start, is_function: symbol.is_function, is_thread_local, binds_libraries }
    }
}

fn split(names: &'static [u8]) -> impl Iterator<Item = Name> {
    memchr::memchr_iter(0, names).scan(0, |start, end| Some(&names[std::mem::replace(start, end + 1)..end]))
}

/// Segments of a kind are joined unless a whole page lies between them, since collectors take only so many.
fn headers_of(segments: &BTreeMap<u64, (u64, Segment)>, page_size: u64) -> impl Iterator<Item = Elf64_Phdr> + Clone {
    let mut rest = segments.iter().map(|(&start, &(end, kind))| (start..end, kind)).peekable();
    let joined = std::iter::from_fn(move || {
        let (mut range, kind) = rest.next()?;
        while let Some((next, _)) =
            rest.next_if(|(next, its)| *its == kind && next.start / page_size <= range.end.div_ceil(page_size))
        {
            range.end = next.end;
        }
        Some((range, kind))
    });
    let header = |(Range { start, end }, kind)| Elf64_Phdr {
        p_type: libc::PT_LOAD,
        p_flags: match kind {
            Segment::ReadOnly => libc::PF_R,
            Segment::Code => libc::PF_R | libc::PF_X,
            Segment::Data => libc::PF_R | libc::PF_W,
        },
        p_offset: 0,
        p_vaddr: start,
        p_paddr: start,
        p_filesz: end - start,
        p_memsz: end - start,
        p_align: 1,
    };
    joined.map(header)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joins_segments_only_across_pages_that_they_touch() {
        use Segment::*;
        let segments = [(100, 150, Data), (180, 210, Data), (399, 400, Data), (500, 510, Data), (520, 530, Code)];
        let segments = segments.map(|(start, end, kind)| (start, (end, kind))).into();
        let found = Vec::from_iter(headers_of(&segments, 100).map(|it| (it.p_vaddr, it.p_memsz, it.p_flags)));
        assert_eq!(found, [(100, 300, 6), (500, 10, 6), (520, 10, 5)]);
    }
}
