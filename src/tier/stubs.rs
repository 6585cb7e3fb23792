//! Stubs: functions at stable addresses that jump through a pointer.
//!
//! Each pointer, a *slot*, is the first word of a record in writable data. One that has no target yet leads to the
//! executor's re-entry function. That saves the caller's arguments, asks the function in the record's second word where
//! to go, and goes there. The stubs are an ordinary object, so they are placed and removed like any other code.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use object::elf;

use crate::error::{Result, error};
use crate::executor::{Reentry, reentry_function};
use crate::link::builder::{ObjectBuilder, OutputSymbol, Place, SectionId};
use crate::link::{Cpu, Host, Strength, SymbolList};

/// An object of stubs, under construction. Its records follow each other.
pub(super) struct StubWriter {
    pub object: ObjectBuilder,
    code: SectionId,
    data: SectionId,
}

impl StubWriter {
    pub fn new() -> Result<StubWriter> {
        let mut object = ObjectBuilder::default();
        let code = object.section(b".text", elf::SHT_PROGBITS, elf::SHF_ALLOC | elf::SHF_EXECINSTR);
        let data = object.section(b".data", elf::SHT_PROGBITS, elf::SHF_ALLOC | elf::SHF_WRITE);
        let (code, data) = code.zip(data).ok_or_else(|| error!(Internal, "an empty object has no room"))?;
        Ok(StubWriter { object, code, data })
    }

    /// Returns the stub's offset. Its slot gets the address of `import`, if there is one.
    pub fn add<const N: usize>(&mut self, record: [u64; N], import: Option<&[u8]>, align: u32) -> u64 {
        let StubWriter { object, code, data } = self;
        let (records, record) =
            (object.section_symbol(*data), object[*data].append(record.map(u64::to_ne_bytes).as_flattened(), 8));
        if let Some(import) = import.map(|name| object.symbol(name)) {
            object[*data].relocate(record, Host::POINTER_RELOCATION, import, 0);
        }
        let stub = object[*code].reserve(0, Host::STUB_SIZE.max(align.into()));
        Host::write_record_stub(&mut object[*code], (records, record));
        object[*code].reserve(0, Host::STUB_SIZE);
        stub
    }

    pub fn name_stub(&mut self, name: &[u8], stub: u64) -> &mut OutputSymbol {
        let id = self.object.symbol(name);
        let symbol = &mut self.object[id];
        (symbol.place, symbol.size, symbol.kind) = (Place::In(self.code, stub), Host::STUB_SIZE, elf::STT_FUNC);
        symbol
    }

    pub fn name_records(&mut self, name: &[u8]) {
        let id = self.object.symbol(name);
        self.object[id].place = Place::In(self.data, 0);
    }
}

/// Says where the stub with an index is to go. `Ok` holds for good, and `Err` for this call only.
pub type Resolver = dyn Fn(usize) -> Result<u64, u64> + Send + Sync;

/// What a set of stubs in this process calls until each is resolved. It must outlive those calls.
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

    /// An object that defines each symbol as a stub.
    pub fn object(self: &Arc<Self>, symbols: &SymbolList) -> Result<Vec<u8>> {
        let mut writer = StubWriter::new()?;
        for ((name, symbol), index) in symbols.iter().zip(0..) {
            let record = [reentry_function(), resolve as Reentry as usize as u64, Arc::as_ptr(self) as u64, index];
            let stub = writer.add(record, None, 1);
            let output = writer.name_stub(name, stub);
            output.binding = if symbol.strength == Strength::Strong { elf::STB_GLOBAL } else { elf::STB_WEAK };
            output.visibility = if symbol.is_hidden { elf::STV_HIDDEN } else { elf::STV_DEFAULT };
        }
        Ok(writer.object.finish())
    }
}

unsafe extern "C" fn resolve(record: u64) -> u64 {
    // SAFETY: a stub passes its own record, whose owner keeps the stubs alive.
    let (record, LazyStubs(resolver)) = unsafe { (&*(record as *const Record), &*(*(record as *const Record)).stubs) };
    resolver(record.index).inspect(|&target| record.target.store(target, Ordering::Release)).unwrap_or_else(|once| once)
}
