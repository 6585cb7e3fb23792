//! Stubs: functions at stable addresses that jump through a pointer.
//!
//! Each pointer is the first word of a record in writable data, and at first leads to an entry that calls the
//! executor's re-entry function with that record. That saves the caller's arguments, asks where to go, and goes there.
//! The stubs are an ordinary object, so they are placed, removed and shown to debuggers like any other code.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use object::elf;

use crate::error::{Result, error};
use crate::executor::{Reentry, reentry_function};
use crate::link::builder::{ObjectBuilder, Place};
use crate::link::{Cpu, Host, Strength, SymbolList};

/// Says where the stub with an index is to go. `Ok` holds for good, and `Err` for this call only.
pub type Resolver = dyn Fn(usize) -> Result<u64, u64> + Send + Sync;

/// What a set of stubs calls until each is resolved. It must outlive those calls.
pub struct LazyStubs(Box<Resolver>);

#[repr(C)]
struct Record {
    target: AtomicU64,
    reentry: Reentry,
    stubs: *const LazyStubs,
    index: usize,
}

impl LazyStubs {
    /// Shared, because code holds its address.
    pub fn new(resolver: Box<Resolver>) -> Arc<LazyStubs> {
        Arc::new(LazyStubs(resolver))
    }

    /// An object for this process that defines each symbol as a stub.
    pub fn object(self: &Arc<Self>, symbols: &SymbolList) -> Result<Vec<u8>> {
        let mut builder = ObjectBuilder::default();
        let code = builder.section(b".text", elf::SHT_PROGBITS, elf::SHF_ALLOC | elf::SHF_EXECINSTR);
        let data = builder.section(b".data", elf::SHT_PROGBITS, elf::SHF_ALLOC | elf::SHF_WRITE);
        let (code, data) = code.zip(data).ok_or_else(|| error!(Internal, "an empty object has no room"))?;
        let (code_start, data_start) = (builder.section_symbol(code), builder.section_symbol(data));
        for ((name, symbol), index) in symbols.iter().zip(0..) {
            let words = [0, resolve as Reentry as usize as u64, Arc::as_ptr(self) as u64, index];
            let record = builder[data].append(words.map(u64::to_ne_bytes).as_flattened(), 8);
            let stub = builder[code].reserve(0, Host::STUB_SIZE);
            let entry = Host::write_lazy_stub(&mut builder[code], (data_start, record), reentry_function());
            builder[data].relocate(record, Host::POINTER_RELOCATION, code_start, entry as i64);

            let (id, size) = (builder.symbol(name), builder[code].size() - stub);
            let output = &mut builder[id];
            (output.place, output.size, output.kind) = (Place::In(code, stub), size, elf::STT_FUNC);
            output.binding = if symbol.strength == Strength::Strong { elf::STB_GLOBAL } else { elf::STB_WEAK };
            output.visibility = if symbol.is_hidden { elf::STV_HIDDEN } else { elf::STV_DEFAULT };
        }
        Ok(builder.finish())
    }
}

unsafe extern "C" fn resolve(record: u64) -> u64 {
    // SAFETY: a stub passes its own record, whose owner keeps the stubs alive.
    let (record, LazyStubs(resolver)) = unsafe { (&*(record as *const Record), &*(*(record as *const Record)).stubs) };
    resolver(record.index).inspect(|&target| record.target.store(target, Ordering::Release)).unwrap_or_else(|once| once)
}
