//! Jitney's own service, which gives a remote session what a local one has: packed modules, placement, destructors.
//!
//! The controller runs the heap's allocator, so it knows a module's addresses without asking, and sends it in one call.

use std::ffi::CString;
use std::ops::Range;
use std::sync::Arc;

use super::{Instance, wrapper};
use crate::error::{Result, error};
use crate::executor::bootstrap::{Bootstrap, Service};
use crate::executor::dispatch::Dispatcher;
use crate::executor::wire::{Bytes, Status, names};
use crate::executor::{DumpedFunction, Executor, Finalizer, LocalExecutor, Stop, SymbolSource, Upcalls, destructors};
use crate::executor::{program, upcall};
use crate::memory::{Backing, PerSegment, Segment, Shape, Window};
use crate::os;

/// A segment's addresses and the content of its filled part.
type WireSegment<'a> = (Range<u64>, Bytes<'a>);

type Local<'a> = Instance<'a, LocalExecutor>;

impl Service for LocalExecutor {
    /// Runs the destructors that are still owed. The code stays mapped, since its threads may still be running.
    fn shut_down(&self) -> Result<()> {
        self.watcher.stop();
        destructors::stop_where(|handle| self.backing().contains(handle));
        Ok(())
    }
}

fn whole_pages(size: u64) -> Result<u64> {
    let is_possible = size.is_multiple_of(os::page_size()) && size <= 8 * Shape::MAX_SIZE;
    is_possible.then_some(size).ok_or_else(|| error!(InvalidArgument, "cannot map {size} bytes"))
}

fn map_slab((local, area_size, Range { start, end }): (Local, u64, Range<u64>)) -> Result<u64> {
    local.0.backing().map_slab(whole_pages(area_size)?, Window { start, end })
}

fn map_pages((local, size, align, Range { start, end }): (Local, u64, u64, Range<u64>)) -> Result<u64> {
    if !align.is_power_of_two() {
        return Err(error!(InvalidArgument, "impossible alignment {align}"));
    }
    local.0.backing().map_pages(whole_pages(size)?, align, Window { start, end })
}

fn load((local, segments, unwind_table, is_packed): (Local, Vec<WireSegment>, Range<u64>, bool)) -> Result<()> {
    let fits = |(range, content): &WireSegment| content.0.len() as u64 <= range.end - range.start;
    let segments = segments.try_into().ok().map(PerSegment).filter(|segments| segments.0.iter().all(fits));
    let segments =
        segments.ok_or_else(|| error!(InvalidArgument, "a module needs three segments that hold their content"))?;
    let ranges = PerSegment::from_fn(|segment| segments[segment].0.clone());
    // SAFETY: the controller's word.
    unsafe {
        local.0.backing().copy_in(&ranges, PerSegment::from_fn(|segment| segments[segment].1.0))?;
        program::add_block(&ranges);
        local.0.unwinder.add(unwind_table, ranges[Segment::Code].clone(), is_packed)
    }
}

fn show_debugger((local, code_start, object): (Local, u64, Bytes)) {
    // It cannot fail in the process itself.
    local.0.show_debugger(code_start, object.0.to_vec()).ok();
}

fn append_to_jitdump((local, folder, functions): (Local, CString, Vec<DumpedFunction>)) -> Status {
    // SAFETY: the controller's word.
    Status(unsafe { local.0.append_to_jitdump(&folder, &functions) })
}

fn fix_thread_block((local, Bytes(content), size, align): (Local, Bytes, u64, u64)) -> Option<i64> {
    local.0.fix_thread_block(content, Shape { size, align, filled: content.len() as u64 })
}

type Finalizers = Vec<(u64, u64)>;

fn start((local, constructors, finalizers, arguments): (Local, Vec<u64>, Finalizers, Vec<CString>)) -> Status {
    let finalizers: Vec<_> = finalizers.into_iter().map(|(handle, function)| Finalizer { handle, function }).collect();
    Status(local.0.start(&constructors, &finalizers, &arguments))
}

type Heirs = Vec<(u64, u64)>;
type Shared = Vec<(Range<u64>, u64)>;

fn stop((local, modules, heirs, shared): (Local, Vec<u64>, Heirs, Shared)) -> Result<Vec<(u64, u64)>> {
    Ok(local.0.stop(&Stop { modules, heirs, shared })?.into_iter().map(|it| (it.from, it.heir)).collect())
}

fn find_symbols((local, library, names): (Local, Option<u64>, Vec<CString>)) -> Result<Vec<Option<u64>>> {
    local.0.find_symbols(library.map_or(SymbolSource::Process, SymbolSource::Library), &names)
}

fn watch((local, context): (Local, u64)) -> u64 {
    // SAFETY: the controller's word, and the server never frees its dispatcher.
    let dispatcher = unsafe { &*(context as *const Dispatcher) };
    local.0.watcher.start(move || upcall::tell_of_doorbell(dispatcher))
}

fn begin_program((_, name, ignored, blocked): (Local, CString, u64, u64)) {
    program::begin(&name, Some(os::Signals { ignored, blocked }));
}

pub fn add(bootstrap: &mut Bootstrap) -> Result<()> {
    let helpers = destructors::helpers(0);
    let upcalls = Upcalls::new(0);
    let functions = [
        (names::AT_EXIT, helpers.at_exit),
        (names::AT_QUICK_EXIT, helpers.at_quick_exit),
        (names::AT_FORK, helpers.at_fork),
        (names::AT_THREAD_EXIT, helpers.at_thread_exit),
        (names::THREAD_ADDRESS, helpers.thread_address),
        (names::THREAD_OFFSET, helpers.thread_offset),
        (names::REENTER, upcalls.reenter),
        (names::RESOLVE_STUB, upcalls.resolve),
        (names::NOTIFY, upcalls.notify),
        (names::WATCH, wrapper!(watch)),
        (names::MAP_SLAB, wrapper!(map_slab)),
        (names::MAP_PAGES, wrapper!(map_pages)),
        (names::UNMAP, wrapper!(|(local, start): (Local, u64)| local.0.unmap(start))),
        (names::DISCARD, wrapper!(|(local, pages): (Local, Range<u64>)| local.0.backing().discard(pages))),
        (names::LOAD, wrapper!(|request| Status(load(request)))),
        (names::UNLOAD, wrapper!(|(local, code, data): (Local, _, _)| local.0.unload(code, data))),
        (names::SHOW_DEBUGGER, wrapper!(show_debugger)),
        (names::APPEND_TO_JITDUMP, wrapper!(append_to_jitdump)),
        (names::FIX_THREAD_BLOCK, wrapper!(fix_thread_block)),
        (names::START, wrapper!(start)),
        (names::STOP, wrapper!(stop)),
        (names::BEGIN_PROGRAM, wrapper!(begin_program)),
        (names::ADD_PROGRAM_SYMBOLS, wrapper!(|(local, all): (Local, _)| Status(local.0.add_program_symbols(all)))),
        (names::OPEN_LIBRARY, wrapper!(|(local, path): (Local, CString)| local.0.open_library(&path))),
        (names::FIND_SYMBOLS, wrapper!(find_symbols)),
    ];
    if helpers.resolver_arguments != 0 {
        bootstrap.add_symbols(&[(names::RESOLVER_ARGUMENTS, helpers.resolver_arguments)])?;
    }
    bootstrap.add_service(names::MODULES, Arc::new(LocalExecutor::new(true, None)?), &functions)
}
