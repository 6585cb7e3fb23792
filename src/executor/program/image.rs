//! A program's modules, described as the one loaded object that a linked program is.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::ops::Range;
use std::sync::{LazyLock, Mutex, MutexGuard};

use hashbrown::HashMap;
use libc::Elf64_Phdr;

use crate::executor::wire::{Decode, Encode};
use crate::memory::{PerSegment, Segment};
use crate::os::{self, lock};

/// A global function or variable of a program.
#[allow(missing_docs)]
pub struct ProgramSymbol {
    pub name: CString,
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
    /// It is one version of the code of a function that is exported as a stub.
    Body = 2,
}

impl Encode for ProgramSymbol {
    fn encode(&self, output: &mut Vec<u8>) {
        (&self.name, &self.addresses, self.is_function, self.role as u8).encode(output);
    }
}

impl Decode<'_> for ProgramSymbol {
    fn decode(input: &mut &[u8]) -> Option<Self> {
        let (name, addresses, is_function, role): (_, _, _, u8) = Decode::decode(input)?;
        let role = [Role::Export, Role::Copy, Role::Body].into_iter().find(|&it| it as u8 == role)?;
        Some(ProgramSymbol { name, addresses, is_function, role })
    }
}

#[derive(Clone, Copy)]
pub struct Export {
    pub address: u64,
    pub is_function: bool,
    pub role: Role,
}

#[derive(Default)]
pub struct Image {
    /// The end and the kind of each segment, by its start.
    segments: BTreeMap<u64, (u64, Segment)>,
    /// For those segments, once they were asked for. A caller may keep them, so they are never freed.
    headers: Option<&'static [Elf64_Phdr]>,
    changes: u64,
    /// The names are never freed either.
    symbols: Vec<(Range<u64>, &'static CStr)>,
    /// How many of them were there when they were last sorted by address.
    sorted: usize,
    exports: HashMap<&'static [u8], Export>,
}

/// Nothing that holds it calls the loader or the program.
pub fn image() -> MutexGuard<'static, Image> {
    static IMAGE: LazyLock<Mutex<Image>> = LazyLock::new(Mutex::default);
    lock(&IMAGE)
}

impl Image {
    pub fn add_block(&mut self, segments: &PerSegment<Range<u64>>) {
        for kind in Segment::ALL.into_iter().filter(|&kind| !segments[kind].is_empty()) {
            self.segments.insert(segments[kind].start, (segments[kind].end, kind));
        }
        (self.headers, self.changes) = (None, self.changes + 1);
    }

    pub fn remove_block(&mut self, code: &Range<u64>, data: &Range<u64>) {
        [code, data].into_iter().filter(|it| !it.is_empty()).for_each(|it| _ = self.segments.remove(&it.start));
        self.symbols.retain(|(addresses, _)| !code.contains(&addresses.start) && !data.contains(&addresses.start));
        (self.headers, self.changes, self.sorted) = (None, self.changes + 1, 0);
    }

    pub fn add_symbols(&mut self, symbols: Vec<ProgramSymbol>) {
        self.exports.reserve(symbols.len());
        for ProgramSymbol { name, addresses, is_function, role } in symbols {
            let name = &*Box::leak(name.into_boxed_c_str());
            if role != Role::Body {
                self.exports.insert(name.to_bytes(), Export { address: addresses.start, is_function, role });
            }
            self.symbols.push((addresses, name));
        }
    }

    pub fn export(&self, name: &[u8]) -> Option<Export> {
        self.exports.get(name).copied()
    }

    pub fn contains(&self, address: u64) -> bool {
        self.segments.range(..=address).next_back().is_some_and(|(_, &(end, _))| address < end)
    }

    /// The start of its lowest page.
    pub fn base(&self) -> u64 {
        self.segments.keys().next().map_or(0, |start| start - start % os::page_size())
    }

    /// The start and the name of the symbol around an address.
    pub fn symbol_at(&mut self, address: u64) -> Option<(u64, &'static CStr)> {
        if std::mem::replace(&mut self.sorted, self.symbols.len()) != self.symbols.len() {
            self.symbols.sort_by_key(|(addresses, _)| (addresses.start, addresses.end));
        }
        let (addresses, name) = self.symbols[..self.symbols.partition_point(|it| it.0.start <= address)].last()?;
        (addresses.contains(&address) || addresses.start == address).then_some((addresses.start, name))
    }

    /// Its program headers for a load address of zero, and a number that grows whenever they change.
    pub fn headers(&mut self) -> (&'static [Elf64_Phdr], u64) {
        (self.headers.get_or_insert_with(|| headers_of(&self.segments, os::page_size()).leak()), self.changes)
    }
}

/// Segments of a kind are joined unless a whole page lies between them, since collectors take only so many.
fn headers_of(segments: &BTreeMap<u64, (u64, Segment)>, page_size: u64) -> Vec<Elf64_Phdr> {
    let mut joined: Vec<(Range<u64>, Segment)> = Vec::new();
    for (&start, &(end, kind)) in segments {
        match joined.last_mut() {
            Some((last, its)) if *its == kind && start / page_size <= last.end.div_ceil(page_size) => last.end = end,
            _ => joined.push((start..end, kind)),
        }
    }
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
    joined.into_iter().map(header).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joins_segments_only_across_pages_that_they_touch() {
        use Segment::*;
        let segments = [(100, 150, Data), (180, 210, Data), (399, 400, Data), (500, 510, Data), (520, 530, Code)];
        let headers = headers_of(&segments.map(|(start, end, kind)| (start, (end, kind))).into(), 100);
        let found = Vec::from_iter(headers.iter().map(|it| (it.p_vaddr, it.p_memsz, it.p_flags)));
        assert_eq!(found, [(100, 300, 6), (500, 10, 6), (520, 10, 5)]);
    }
}
