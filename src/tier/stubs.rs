//! Stubs: functions at stable addresses that jump through a pointer.
//!
//! Each pointer, a *slot*, is the first word of a record in writable data. A *lazy* stub's slot at first leads to the
//! executor's re-entry function. That saves the caller's arguments, makes an upcall with the rest of the record, and
//! goes where the answer says. The stubs are an ordinary object, so they are placed and removed like any other code.

use std::sync::Arc;

use object::elf;

use crate::error::{Result, error};
use crate::executor::wire::WrapperResult;
use crate::executor::{UPCALL_TAG, Upcalls};
use crate::link::builder::{ObjectBuilder, OutputSymbol, Place, SectionId};
use crate::link::{Cpu, STUB_SIZE, cpu_of};
use crate::os::Arch;
use crate::session::Session;

/// Where a stub leads at first.
#[derive(Clone, Copy)]
pub enum Target<'a> {
    Address(u64),
    /// A symbol, which the object imports.
    Symbol(&'a [u8]),
    /// Wherever the answer to an upcall says.
    Lazy {
        receiver: u64,
        message: Message,
    },
}

/// What a lazy stub sends.
#[derive(Clone, Copy)]
pub enum Message {
    Word(u64),
    AddressOfSlot,
}

/// The slot, the executor's resolver, its context, the receiver and the message.
const LAZY_RECORD_WORDS: usize = 5;

/// An object of stubs, under construction. Its records follow each other, and have one size.
pub struct StubWriter {
    object: ObjectBuilder,
    cpu: &'static dyn Cpu,
    code: SectionId,
    data: SectionId,
    upcalls: Option<Upcalls>,
}

impl StubWriter {
    /// Only with `upcalls` can stubs be lazy.
    pub fn new(arch: Arch, upcalls: Option<Upcalls>) -> Result<StubWriter> {
        let mut object = ObjectBuilder::new(arch);
        // gdb's `step` goes on through a section of this name, to the function behind it.
        let code = object.section(b".plt", elf::SHT_PROGBITS, elf::SHF_ALLOC | elf::SHF_EXECINSTR);
        let data = object.section(b".data", elf::SHT_PROGBITS, elf::SHF_ALLOC | elf::SHF_WRITE);
        let (code, data) = code.zip(data).ok_or_else(|| error!(Internal, "an empty object has no room"))?;
        Ok(StubWriter { object, cpu: cpu_of(arch), code, data, upcalls })
    }

    /// The bytes from one slot to the next.
    pub fn record_size(&self) -> u64 {
        if self.upcalls.is_some() { 8 * LAZY_RECORD_WORDS as u64 } else { 8 }
    }

    /// Returns the stub's offset.
    pub fn add(&mut self, target: Target, align: u32) -> u64 {
        let mut words = [0; LAZY_RECORD_WORDS];
        match (target, self.upcalls) {
            (Target::Address(address), _) => words[0] = address,
            (Target::Lazy { receiver, message }, Some(upcalls)) => {
                let message = if let Message::Word(word) = message { word } else { 0 };
                words = [upcalls.reenter, upcalls.resolve, upcalls.context, receiver, message];
            }
            _ => {}
        }
        let size = self.record_size() as usize;
        let StubWriter { object, cpu, code, data, .. } = self;
        let records = object.section_symbol(*data);
        let record = object[*data].append(&words.map(u64::to_ne_bytes).as_flattened()[..size], 8);
        match target {
            Target::Symbol(name) => {
                let import = object.symbol(name);
                object[*data].relocate(record, cpu.pointer_relocation(), import, 0);
            }
            Target::Lazy { message: Message::AddressOfSlot, .. } => {
                let last_word = record + size as u64 - 8;
                object[*data].relocate(last_word, cpu.pointer_relocation(), records, record as i64);
            }
            _ => {}
        }
        let stub = object[*code].reserve(0, STUB_SIZE.max(align.into()));
        cpu.write_record_stub(&mut object[*code], (records, record));
        object[*code].reserve(0, STUB_SIZE);
        stub
    }

    /// Makes the stubs wait for whatever defines a name, though none leads there.
    pub fn import(&mut self, name: &[u8]) {
        self.object.symbol(name);
    }

    pub fn name_stub(&mut self, name: &[u8], stub: u64) -> &mut OutputSymbol {
        let id = self.object.symbol(name);
        let symbol = &mut self.object[id];
        symbol.place = Place::In(self.code, stub);
        symbol.size = STUB_SIZE;
        symbol.kind = elf::STT_FUNC;
        symbol
    }

    pub fn name_records(&mut self, name: &[u8]) {
        let id = self.object.symbol(name);
        self.object[id].place = Place::In(self.data, 0);
    }

    pub fn finish(self) -> Vec<u8> {
        self.object.finish()
    }
}

/// Has `answer` take a session's upcalls, each a receiver and a message. A lazy stub traps if the answer is zero.
pub fn answer_upcalls(session: &Session, answer: impl Fn(u64, u64) -> u64 + Send + Sync + 'static) -> Result<()> {
    let handler = move |bytes: &[u8]| {
        let word = match bytes.as_chunks() {
            (&[receiver, message], []) => answer(u64::from_le_bytes(receiver), u64::from_le_bytes(message)),
            _ => 0,
        };
        WrapperResult::new(&word.to_le_bytes())
    };
    session.executor().process().set_handler(UPCALL_TAG, Some(Arc::new(handler)))
}
