//! The pieces that a system linker takes from the C runtime's own objects, or makes itself.
//!
//! Functions such as `atexit` are not in the shared C library at all. Each program and library links its own copy,
//! which passes its `__dso_handle` along, so that unloading can undo the registration. Here that copy is a thunk.
//!
//! An indirect function (IFUNC) is chosen by a resolver when the program starts. Its symbol stands for a stub that
//! jumps through a slot, so that it has one address everywhere, and a generated constructor fills the slot.

use super::layout::Layout;
use super::thread_locals::write_words;
use super::{Cpu, Initializer, Location, Placement, STUB_SIZE, THUNK_SIZE};
use crate::error::Result;
use crate::executor::Helpers;
use crate::memory::{PerSegment, Segment};

/// A function that keeps something on a module's behalf.
struct Registrar {
    name: &'static [u8],
    target: fn(&Helpers) -> u64,
    /// The positions of the target's arguments that get the owner.
    owner_arguments: &'static [usize],
}

static REGISTRARS: [Registrar; 7] = [
    // The owner stands in for the object as well, since a null one would mean an array's destructor.
    Registrar { name: b"atexit", target: |it| it.at_exit, owner_arguments: &[1, 2] },
    Registrar { name: b"__cxa_atexit", target: |it| it.at_exit, owner_arguments: &[2] },
    Registrar { name: b"at_quick_exit", target: |it| it.at_quick_exit, owner_arguments: &[1] },
    Registrar { name: b"pthread_atfork", target: |it| it.at_fork, owner_arguments: &[3] },
    Registrar { name: b"__cxa_thread_atexit", target: |it| it.at_thread_exit, owner_arguments: &[2] },
    Registrar { name: b"__cxa_thread_atexit_impl", target: |it| it.at_thread_exit, owner_arguments: &[2] },
    Registrar { name: b"__tls_get_addr", target: |it| it.thread_address, owner_arguments: &[] },
];

/// What one object needs generated, and where it goes.
#[derive(Default)]
pub struct Runtime {
    dso_handles: Vec<Location>,
    thunks: Vec<(&'static Registrar, Location)>,
    indirect_functions: Vec<IndirectFunction>,
}

struct IndirectFunction {
    resolver: Location,
    slot: Location,
    stub: Location,
    constructor: Location,
}

fn append_thunk(layout: &mut Layout) -> Result<Location> {
    layout.append(Segment::Code, THUNK_SIZE, STUB_SIZE)
}

impl Runtime {
    /// Makes room for an undefined symbol, if it is one that is generated.
    pub fn provide(&mut self, name: &[u8], layout: &mut Layout) -> Result<Option<Location>> {
        if name == b"__dso_handle" {
            let handle = layout.append(Segment::ReadOnly, 8, 8)?;
            self.dso_handles.push(handle);
            return Ok(Some(handle));
        }
        let Some(registrar) = REGISTRARS.iter().find(|registrar| registrar.name == name) else { return Ok(None) };
        let thunk = append_thunk(layout)?;
        self.thunks.push((registrar, thunk));
        Ok(Some(thunk))
    }

    /// Makes room for an indirect function, and returns what its symbol stands for.
    pub fn add_indirect_function(
        &mut self,
        resolver: Location,
        cpu: &dyn Cpu,
        layout: &mut Layout,
    ) -> Result<Location> {
        let stub = append_thunk(layout)?;
        let constructor = layout.append(Segment::Code, cpu.slot_filler_size(), STUB_SIZE)?;
        self.indirect_functions.push(IndirectFunction {
            resolver,
            slot: layout.append(Segment::Data, 8, 8)?,
            stub,
            constructor,
        });
        Ok(stub)
    }

    pub fn registers_callbacks(&self) -> bool {
        !self.thunks.is_empty()
    }

    pub fn has_indirect_functions(&self) -> bool {
        !self.indirect_functions.is_empty()
    }

    /// Writes it all, and returns the constructors that it needs.
    pub fn emit(&self, cpu: &dyn Cpu, placement: &Placement, buffers: &mut PerSegment<&mut [u8]>) -> Vec<Initializer> {
        let PerSegment([read_only, code, _]) = buffers;
        let address = |location| placement.addresses.of(location);
        let helpers = &placement.helpers;
        for &handle in &self.dso_handles {
            write_words(read_only, handle, &[address(handle)]);
        }
        for (Registrar { target, owner_arguments, .. }, thunk) in &self.thunks {
            cpu.write_owner_thunk(&mut code[thunk.offset as usize..], owner_arguments, helpers.owner, target(helpers));
        }
        let emit = |&IndirectFunction { resolver, slot, stub, constructor }: &IndirectFunction| {
            cpu.write_slot_stub(&mut code[stub.offset as usize..], address(slot));
            let filler = &mut code[constructor.offset as usize..];
            cpu.write_slot_filler(filler, address(resolver), helpers.resolver_arguments, address(slot));
            Initializer { priority: None, function: address(constructor) }
        };
        self.indirect_functions.iter().map(emit).collect()
    }
}
