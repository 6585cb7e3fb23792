//! The process's unwinder. Its kind is found by trying it, since the loader may have chosen any.

use std::ops::Range;
use std::sync::OnceLock;

unsafe extern "C" {
    pub fn __register_frame(table: u64);
    pub fn __deregister_frame(table: u64);
    fn _Unwind_Find_FDE(pc: u64, bases: &mut [u64; 3]) -> u64;
}

/// How an unwinder keeps what is registered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// libgcc up to 12: a list of tables, which it searches under a mutex.
    List,
    /// Later ones: a tree of each table's range of code, which they search with no lock.
    Tree,
    /// LLVM's libunwind, whose `__register_frame` takes one FDE.
    Entries,
}

impl Kind {
    pub fn of_process() -> Kind {
        static KIND: OnceLock<Kind> = OnceLock::new();
        static NEVER_CODE: [u8; 2] = [0; 2];
        *KIND.get_or_init(|| {
            let start = NEVER_CODE.as_ptr() as u64;
            if !takes_whole_tables(start) {
                Kind::Entries
            } else if super::bucket::answers_beyond_its_range(start) {
                Kind::List
            } else {
                Kind::Tree
            }
        })
    }
}

/// Whether registering one FDE registers the next too. The two bytes at `start` are not code.
fn takes_whole_tables(start: u64) -> bool {
    #[repr(C)]
    struct Pair(Records, DummyTable);
    let pair = Pair(DummyTable::new(start..start + 1).records, DummyTable::new(start + 1..start + 2));
    let first = &raw const pair as u64 + std::mem::offset_of!(Records, fde_length) as u64;
    // SAFETY: the table is well formed, and outlives its registration.
    unsafe {
        __register_frame(first);
        let is_found = find_fde(start + 1) == pair.1.fde();
        __deregister_frame(first);
        is_found
    }
}

/// The FDE that the unwinder would use for an address, or zero.
pub fn find_fde(pc: u64) -> u64 {
    // SAFETY: any address may be asked about.
    unsafe { _Unwind_Find_FDE(pc, &mut [0; 3]) }
}

/// An unwind table with one FDE, which has no rules.
#[repr(C)]
pub struct DummyTable {
    records: Records,
    terminator: u32,
}

#[repr(C)]
struct Records {
    cie: [u32; 4],
    fde_length: u32,
    distance_to_cie: u32,
    code_start: u64,
    code_size: u64,
}

impl DummyTable {
    pub fn new(code: Range<u64>) -> DummyTable {
        // Length, CIE marker, then version 1, no augmentation and alignment factors of 1, then padding.
        let cie = [12, 0, u32::from_ne_bytes([1, 0, 1, 1]), 0];
        let code_start = code.start;
        let code_size = code.end - code.start;
        DummyTable {
            records: Records { cie, fde_length: 20, distance_to_cie: 20, code_start, code_size },
            terminator: 0,
        }
    }

    /// Registers one for code that no thread is in, for the length of a call.
    pub fn while_registered<T>(code: Range<u64>, ask: impl FnOnce(&DummyTable) -> T) -> T {
        let table = DummyTable::new(code);
        // SAFETY: the table is well formed, and outlives its registration.
        unsafe {
            __register_frame(table.address());
            let answer = ask(&table);
            __deregister_frame(table.address());
            answer
        }
    }

    pub fn address(&self) -> u64 {
        &raw const *self as u64
    }

    pub fn fde(&self) -> u64 {
        &raw const self.records.fde_length as u64
    }
}
