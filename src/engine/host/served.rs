//! The `malloc` family and `new`, as JIT code gets them. Each records the block and calls the process's own function.
//!
//! A request past the capacity is passed on as one that can never be met. So it fails in that function's own way: with
//! null and `ENOMEM`, or by the new-handler and `std::bad_alloc`.

use std::ffi::{CStr, c_char};
use std::sync::Arc;

use object::elf;

use super::accounting::Heap;
use crate::error::{Result, error};
use crate::executor::{ALLOCATION_FUNCTIONS, Form, SymbolSource, WithCaller, pass_caller};
use crate::link::builder::{ObjectBuilder, Place};
use crate::link::{STUB_SIZE, Symbol, SymbolList, THUNK_SIZE, cpu_of};
use crate::os::Arch;
use crate::session::{Generator, GeneratorRequest, LibraryId, ModuleOptions, Session};

const IMPOSSIBLE_SIZE: u64 = 1 << 62;

/// What a function does.
#[derive(Clone, Copy)]
enum Kind {
    Allocation(Form),
    /// It copies a string, with the limit on the length in the second argument, or none.
    Duplicate(bool),
}

fn functions() -> impl Iterator<Item = (&'static CStr, Kind)> {
    let allocations = ALLOCATION_FUNCTIONS.iter().map(|&(name, form)| (name, Kind::Allocation(form)));
    allocations.chain([(c"strdup", Kind::Duplicate(false)), (c"strndup", Kind::Duplicate(true))])
}

/// What one thunk passes to [`pass_caller`].
#[repr(C)]
struct Served {
    function: WithCaller<Served>,
    heap: Arc<Heap>,
    kind: Kind,
    own: unsafe extern "C-unwind" fn(u64, u64, u64) -> u64,
}

unsafe extern "C-unwind" fn call(first: u64, second: u64, third: u64, served: &Served, caller: u64) -> u64 {
    let (Served { heap, kind, own, .. }, mut arguments) = (served, [first, second, third]);
    // SAFETY: JIT code has called a function of this form, so the arguments are as that function needs them.
    unsafe {
        let ends_block = matches!(kind, Kind::Allocation(Form::Reallocate(..) | Form::Free));
        let replaced = if ends_block { heap.forget(first) } else { None };
        let (size, size_arguments) = match *kind {
            Kind::Allocation(Form::Free | Form::Measure) => return own(first, second, third),
            Kind::Allocation(Form::Allocate(from, to) | Form::Reallocate(from, to)) => {
                (arguments[from..=to].iter().fold(1, |size, &factor| factor.saturating_mul(size)), from..to + 1)
            }
            Kind::Allocation(Form::PosixMemalign) => (third, 2..3),
            Kind::Duplicate(false) => (libc::strlen(first as *const c_char) as u64 + 1, 0..0),
            Kind::Duplicate(true) => (libc::strnlen(first as *const c_char, second as usize) as u64 + 1, 0..0),
        };
        let reservation = heap.reserve(size);
        match reservation {
            None if size_arguments.is_empty() => return libc::malloc(IMPOSSIBLE_SIZE as usize) as u64,
            None => arguments[size_arguments].fill(IMPOSSIBLE_SIZE),
            Some(_) => {}
        }
        let result = own(arguments[0], arguments[1], arguments[2]);
        let address = match kind {
            Kind::Allocation(Form::PosixMemalign) if result as i32 == 0 => *(first as *const u64),
            Kind::Allocation(Form::PosixMemalign) => 0,
            _ => result,
        };
        match (reservation, replaced) {
            (Some(reservation), _) if address != 0 => reservation.record(address, caller),
            (_, Some(block)) if size != 0 => heap.restore(first, block),
            _ => {}
        }
        result
    }
}

/// Supplies the thunks for the names that nothing in the library defines.
struct Thunks {
    addresses: SymbolList<u64>,
    _records: Vec<Served>,
}

impl Generator for Thunks {
    fn generate(&self, session: &Session, request: &GeneratorRequest) -> Result<()> {
        let mut symbols = SymbolList::default();
        for (name, &address) in
            self.addresses.iter().filter(|(name, _)| request.names().any(|it| it.to_bytes() == *name))
        {
            symbols.push(name, Symbol { is_function: true, ..Symbol::absolute(address) })?;
        }
        request.answer(session, symbols)
    }
}

/// Has a library's modules call these functions.
pub fn serve(session: &Session, library: LibraryId, heap: &Arc<Heap>) -> Result<()> {
    let mut names = SymbolList::<u64>::default();
    let mut records = Vec::new();
    for (name, kind) in functions() {
        for (name, symbol) in session.find_symbols(SymbolSource::Process, [name].into_iter())?.iter() {
            // SAFETY: each of them takes at most three words, and gives one or nothing.
            let own = unsafe {
                std::mem::transmute::<u64, unsafe extern "C-unwind" fn(u64, u64, u64) -> u64>(symbol.location.offset)
            };
            records.push(Served { function: call, heap: heap.clone(), kind, own });
            names.push(name, 0)?;
        }
    }
    let mut object = ObjectBuilder::default();
    let code = object.section(b".text", elf::SHT_PROGBITS, elf::SHF_ALLOC | elf::SHF_EXECINSTR);
    let code = code.ok_or_else(|| error!(Internal, "an empty object has no room"))?;
    for ((name, _), record) in names.iter().zip(&records) {
        let offset = object[code].reserve(THUNK_SIZE, STUB_SIZE);
        let symbol = object.symbol(name);
        let record = std::ptr::from_ref(record) as u64;
        let target = pass_caller as *const () as u64;
        cpu_of(Arch::HOST).write_owner_thunk(&mut object[code].bytes[offset as usize..], &[3], record, target);
        (object[symbol].place, object[symbol].size) = (Place::In(code, offset), THUNK_SIZE);
        object[symbol].kind = elf::STT_FUNC;
    }
    let options = ModuleOptions { name: Some(b"allocator".as_slice().into()), is_private: true, ..Default::default() };
    let module = session.add(library, &object.finish(), &options)?;
    for index in 0..names.len() {
        names[index] = session.lookup_in_module(module, names.c_name(index))?;
    }
    session.preempt_with(library, Some(module))?;
    session.add_generator(library, Thunks { addresses: names, _records: records })
}
