//! A remote executor that has only LLVM's services.
//!
//! Each module gets pages of its own, wherever the executor likes. Its `atexit` list is the C library's, which
//! `__cxa_finalize` runs for one owner. The only call that passes an argument by value passes an `int`, so the owner
//! is a small number instead of an address; the C library only compares it.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::ops::Range;
use std::sync::Mutex;

use hashbrown::HashMap;

use super::{Peer, segments_of, stage};
use crate::error::{Result, error};
use crate::executor::services::protection_bits;
use crate::executor::wire::{Bytes, Status, encode, names};
use crate::executor::{DumpedFunction, Executor, Finalizer, Helpers, Inheritance, Process, Stop, SymbolSource, Writer};
use crate::memory::{Backing, Block, Heap, Pages, PerSegment, Segment, Shape, Window};
use crate::os::{Forks, lock};

pub struct StockExecutor {
    heap: Heap<Manager>,
    /// The library handle of the process itself.
    process: u64,
    helpers: Helpers,
    cxa_finalize: u64,
    state: Mutex<State>,
}

struct Manager {
    peer: Peer,
    instance: u64,
    /// The base of the reservation around each aligned start.
    bases: Mutex<HashMap<u64, u64>>,
}

#[derive(Default)]
struct State {
    /// By handle.
    modules: BTreeMap<u64, Destructors>,
    /// By the handle of the heir.
    inherited: HashMap<u64, Vec<Destructors>>,
    /// Counts owners, constructors and finalizers, and so orders them.
    counter: u64,
}

#[derive(Default)]
struct Destructors {
    owner: Option<i32>,
    code: Range<u64>,
    /// When its last constructor ran.
    constructed: Option<u64>,
    finalizers: Vec<(u64, u64)>,
}

impl StockExecutor {
    pub fn new(peer: Peer) -> Result<StockExecutor> {
        let process = open(&peer, c"")?;
        let wanted =
            [c"__cxa_atexit", c"__cxa_at_quick_exit", c"__register_atfork", c"__cxa_finalize"].map(CString::from);
        let [Some(at_exit), Some(at_quick_exit), Some(at_fork), Some(cxa_finalize)] =
            resolve(&peer, process, &wanted)?[..]
        else {
            return Err(error!(Unsupported, "the executor's C library lacks one of {wanted:?}"));
        };
        let helpers = Helpers { at_exit, at_quick_exit, at_fork, ..Helpers::default() };
        let manager =
            Manager { instance: peer.bootstrap.address(names::MEMORY_MANAGER)?, peer, bases: Mutex::default() };
        Ok(StockExecutor { heap: Heap::new(manager), process, helpers, cxa_finalize, state: Mutex::default() })
    }

    fn peer(&self) -> &Peer {
        &self.heap.backing().peer
    }
}

fn open(peer: &Peer, path: &CStr) -> Result<u64> {
    let opened: Result<u64> =
        peer.call(names::OPEN, (peer.bootstrap.address(names::LIBRARIES)?, CString::from(path), 0u64))?;
    opened.map_err(|failure| error!(Io, "{failure}"))
}

fn resolve(peer: &Peer, library: u64, names: &[CString]) -> Result<Vec<Option<u64>>> {
    let optional: Vec<_> = names.iter().map(|name| (name, false)).collect();
    let found = peer.call::<Result<Vec<Option<(u64, u8, u8)>>>>(names::RESOLVE, (library, optional))??;
    Ok(found.into_iter().map(|definition| Some(definition?.0).filter(|&address| address != 0)).collect())
}

impl Backing for Manager {
    fn page_size(&self) -> u64 {
        self.peer.page_size
    }

    fn forks(&self) -> Forks {
        Forks::default()
    }

    fn map_slab(&self, _area_size: u64, _window: Window) -> Result<u64> {
        Err(error!(Unsupported, "LLVM's executor cannot write to pages that are in use"))
    }

    fn map_pages(&self, size: u64, align: u64, _window: Window) -> Result<u64> {
        let reply = self.peer.call(names::RESERVE, (self.instance, size + align - self.peer.page_size))?;
        let base = self.peer.mapped(reply, self.peer.page_size)?;
        lock(&self.bases).insert(base.next_multiple_of(align), base);
        Ok(base.next_multiple_of(align))
    }

    fn unmap(&self, start: u64) {
        let base = lock(&self.bases).remove(&start);
        // It can fail only if the executor is gone, and its memory with it.
        self.peer.call::<Status>(names::RELEASE, (self.instance, base.as_slice())).ok();
    }

    fn discard(&self, _pages: Range<u64>) {}
}

impl Executor for StockExecutor {
    fn process(&self) -> &dyn Process {
        self.peer()
    }

    fn allocate(&self, shapes: &PerSegment<Shape>, window: Window, pages: Pages) -> Result<Block> {
        self.heap.allocate(shapes, window, pages)
    }

    unsafe fn load(
        &self,
        block: &Block,
        shapes: &PerSegment<Shape>,
        unwind_table: Range<u64>,
        write: Writer,
    ) -> Result<()> {
        let (Manager { peer, instance, .. }, buffers) = (self.heap.backing(), stage(shapes, write)?);
        let segments =
            Segment::ALL.into_iter().zip(segments_of(block, &buffers)).filter(|(_, (range, _))| !range.is_empty());
        let describe = |(segment, (range, content)): (Segment, (Range<u64>, _))| {
            (protection_bits(segment.protection()), range.start, range.end - range.start, content)
        };
        let table = encode(&unwind_table);
        let action = |name| peer.bootstrap.address(name).map(|function| (function, Bytes(&table)));
        let registration = (action(names::REGISTER_UNWIND_TABLE)?, action(names::DEREGISTER_UNWIND_TABLE)?);
        let actions = (!unwind_table.is_empty()).then_some(registration);
        let request = (instance, segments.map(describe).collect::<Vec<_>>(), actions.as_slice());
        peer.call::<Result<u64>>(names::INITIALIZE, request)?.map(drop)
    }

    fn show_debugger(&self, _code_start: u64, _object: Vec<u8>) -> Result<()> {
        Err(error!(Unsupported, "debugging needs Jitney's own executor"))
    }

    unsafe fn append_to_jitdump(&self, _folder: &CStr, _functions: &[DumpedFunction]) -> Result<()> {
        Err(error!(Unsupported, "a jitdump needs Jitney's own executor"))
    }

    fn fix_thread_block(&self, _content: &[u8], _shape: Shape) -> Option<i64> {
        None
    }

    fn free(&self, block: Block) {
        lock(&self.state).modules.remove(&block.start());
        self.heap.free(block);
    }

    fn helpers(&self, block: &Block) -> Helpers {
        let mut state = lock(&self.state);
        state.counter += 1;
        // Never zero, which would mean every owner.
        let owner = (state.counter % i32::MAX as u64) as i32 + 1;
        let code = block.segments()[Segment::Code].clone();
        state.modules.insert(block.start(), Destructors { owner: Some(owner), code, ..Destructors::default() });
        Helpers { owner: owner as u64, ..self.helpers }
    }

    fn start(&self, constructors: &[u64], finalizers: &[Finalizer], arguments: &[CString]) -> Result<()> {
        {
            let State { modules, counter, .. } = &mut *lock(&self.state);
            for Finalizer { handle, function } in finalizers {
                *counter += 1;
                modules.entry(*handle).or_default().finalizers.push((*counter, *function));
            }
            for function in constructors {
                *counter += 1;
                let module = modules.range_mut(..=*function).next_back().filter(|(_, it)| it.code.contains(function));
                if let Some((_, module)) = module {
                    module.constructed = Some(*counter);
                }
            }
        }
        constructors
            .iter()
            .try_for_each(|function| self.peer().call::<i64>(names::RUN_AS_MAIN, (function, arguments)).map(drop))
    }

    /// Single destructors cannot be spared here, so the heir of a module inherits all of them.
    fn stop(&self, request: &Stop) -> Result<Vec<Inheritance>> {
        let mut due = Vec::new();
        let mut inheritances = Vec::new();
        for &from in &request.modules {
            let State { modules, inherited, .. } = &mut *lock(&self.state);
            // The owner stays listed, because a lingering module may register more.
            let own = modules.get_mut(&from).map(|it| Destructors {
                finalizers: std::mem::take(&mut it.finalizers),
                code: 0..0,
                ..*it
            });
            let owed = own.into_iter().chain(inherited.remove(&from).unwrap_or_default());
            match request.heir_of(from) {
                None => due.extend(owed),
                Some(heir) => {
                    inherited.entry(heir).or_default().extend(owed);
                    inheritances.push(Inheritance { from, heir });
                }
            }
        }
        // A module with no constructor registered its destructors later than any constructor did.
        let mut owners: Vec<_> =
            due.iter().filter_map(|it| Some((it.constructed.unwrap_or(u64::MAX), it.owner?))).collect();
        let mut finalizers: Vec<(u64, u64)> = due.into_iter().flat_map(|module| module.finalizers).collect();
        owners.sort_unstable();
        finalizers.sort_unstable();
        for (_, owner) in owners.into_iter().rev() {
            self.peer().call::<i32>(names::RUN_AS_INT, (self.cxa_finalize, owner))?;
        }
        for (_, function) in finalizers.into_iter().rev() {
            self.peer().call::<i32>(names::RUN_AS_VOID, function)?;
        }
        Ok(inheritances)
    }

    fn open_library(&self, path: &CStr) -> Result<u64> {
        open(self.peer(), path)
    }

    fn find_symbols(&self, source: SymbolSource, names: &[CString]) -> Result<Vec<Option<u64>>> {
        resolve(self.peer(), source.library().unwrap_or(self.process), names)
    }
}
