//! The memory manager, and its variant whose pages the controller writes itself.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::sync::{Arc, Mutex};

use super::{Instance, wrapper};
use crate::error::{Result, error};
use crate::executor::bootstrap::{Bootstrap, Service};
use crate::executor::wire::{Bytes, Status, call_wrapper, decode, names};
use crate::memory::{Action, ActionPair, Content, MemoryManager, SegmentRequest};
use crate::os::{self, Protection, SharedName, lock};

type WireSegment<'a> = (u8, u64, u64, Bytes<'a>);
type WireCall<'a> = (u64, Bytes<'a>);
type WireActions<'a> = Vec<(WireCall<'a>, WireCall<'a>)>;

/// Reads the bits for read (1), write (2) and execute (4).
pub fn protection_of(bits: u32) -> Result<Protection> {
    if bits > 7 {
        return Err(error!(InvalidArgument, "the protection {bits} has unknown bits"));
    }
    Ok(Protection { read: bits & 1 != 0, write: bits & 2 != 0, execute: bits & 4 != 0 })
}

/// The reverse of [`protection_of`].
pub fn protection_bits(protection: Protection) -> u8 {
    u8::from(protection.read) | u8::from(protection.write) << 1 | u8::from(protection.execute) << 2
}

fn segment(bits: u8, address: u64, size: u64, content: Content) -> Result<SegmentRequest> {
    Ok(SegmentRequest { address, size, protection: protection_of(bits.into())?, content })
}

/// An action is a wrapper function that returns an error value.
fn action((function, arguments): WireCall) -> Option<Action> {
    let arguments = arguments.0.to_vec();
    (function != 0).then(|| -> Action {
        Box::new(move || {
            // SAFETY: the controller's word.
            let result = unsafe { call_wrapper(function, &arguments) };
            let status = decode::<Status>(result.bytes()?);
            status.ok_or_else(|| error!(CallFailed, "the action at {function:#x} returned no status"))?.0
        })
    })
}

fn action_pairs(actions: WireActions) -> Vec<ActionPair> {
    actions
        .into_iter()
        .map(|(finalize, dealloc)| ActionPair { finalize: action(finalize), dealloc: action(dealloc) })
        .collect()
}

impl Service for MemoryManager {
    fn shut_down(&self) -> Result<()> {
        self.shutdown()
    }
}

/// Announces a memory manager.
pub fn add_memory_manager(bootstrap: &mut Bootstrap, manager: Arc<MemoryManager>) -> Result<()> {
    type Manager<'a> = Instance<'a, MemoryManager>;
    fn initialize((manager, segments, actions): (Manager, Vec<WireSegment>, WireActions)) -> Result<u64> {
        let segments =
            segments.into_iter().map(|(bits, at, size, bytes)| segment(bits, at, size, Content::Bytes(bytes.0)));
        manager.0.initialize(&segments.collect::<Result<Vec<_>>>()?, action_pairs(actions))
    }
    let deinitialize = wrapper!(|(manager, keys): (Manager, Vec<u64>)| Status(manager.0.deinitialize(&keys)));
    let functions = [
        (names::RESERVE, wrapper!(|(manager, size): (Manager, u64)| manager.0.reserve(size))),
        (names::INITIALIZE, wrapper!(initialize)),
        ("__llvm_orc_SimpleExecutorMemoryManager_deinitialize_wrapper", deinitialize),
        (names::RELEASE, wrapper!(|(manager, bases): (Manager, Vec<u64>)| Status(manager.0.release(&bases)))),
    ];
    bootstrap.add_service(names::MEMORY_MANAGER, manager, &functions)
}

#[derive(Default)]
struct SharedMemory {
    manager: MemoryManager,
    /// By reservation. A name goes as soon as the controller must have opened it, so that a crash leaves none behind.
    names: Mutex<BTreeMap<u64, SharedName>>,
}

type Mapper<'a> = Instance<'a, SharedMemory>;

impl SharedMemory {
    fn reserve((Instance(mapper), size): (Mapper, u64)) -> Result<(u64, CString)> {
        let pages = size.checked_next_multiple_of(os::page_size()).unwrap_or(size);
        let (name, mapping) = SharedName::create(pages)
            .map_err(|cause| error!(OutOfMemory, "cannot map {size} bytes of shared memory: {cause}"))?;
        let reserved = (mapper.manager.adopt(mapping), name.as_c_str().into());
        lock(&mapper.names).insert(reserved.0, name);
        Ok(reserved)
    }

    fn initialize(
        (Instance(mapper), base, segments, actions): (Mapper, u64, Vec<(u8, u64, u64)>, WireActions),
    ) -> Result<u64> {
        lock(&mapper.names).remove(&base);
        let segments = segments.into_iter().map(|(bits, address, size)| segment(bits, address, size, Content::InPlace));
        mapper.manager.initialize(&segments.collect::<Result<Vec<_>>>()?, action_pairs(actions))
    }

    fn release((Instance(mapper), bases): (Mapper, Vec<u64>)) -> Status {
        for base in bases.iter() {
            drop(lock(&mapper.names).remove(base));
        }
        Status(mapper.manager.release(&bases))
    }
}

impl Service for SharedMemory {
    fn shut_down(&self) -> Result<()> {
        lock(&self.names).clear();
        self.manager.shutdown()
    }
}

pub fn add_shared_memory(bootstrap: &mut Bootstrap) -> Result<()> {
    let deinitialize = wrapper!(|(mapper, keys): (Mapper, Vec<u64>)| Status(mapper.0.manager.deinitialize(&keys)));
    let functions = [
        ("__llvm_orc_ExecutorSharedMemoryMapperService_Reserve", wrapper!(SharedMemory::reserve)),
        ("__llvm_orc_ExecutorSharedMemoryMapperService_Initialize", wrapper!(SharedMemory::initialize)),
        ("__llvm_orc_ExecutorSharedMemoryMapperService_Deinitialize", deinitialize),
        ("__llvm_orc_ExecutorSharedMemoryMapperService_Release", wrapper!(SharedMemory::release)),
    ];
    let instance = "__llvm_orc_ExecutorSharedMemoryMapperService_Instance";
    bootstrap.add_service(instance, Arc::<SharedMemory>::default(), &functions)
}
