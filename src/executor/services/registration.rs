//! The actions with which LLVM's controllers tell the unwinder and the debugger about code.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use super::wrapper;
use crate::error::{Result, error};
use crate::executor::unwind::{Table, register_foreign};
use crate::executor::wire::{Status, names};
use crate::executor::{Bootstrap, debugger};
use crate::os::lock;

/// By address. libgcc aborts if it is asked to forget a table that it does not know.
static TABLES: Mutex<BTreeMap<u64, Table>> = Mutex::new(BTreeMap::new());

fn register(table: Range<u64>) -> Result<()> {
    let mut tables = lock(&TABLES);
    if table.is_empty() || tables.contains_key(&table.start) {
        return Err(error!(InvalidArgument, "the unwind table at {:#x} is empty or registered already", table.start));
    }
    // SAFETY: the controller's word.
    tables.insert(table.start, unsafe { register_foreign(table.clone()) }?);
    Ok(())
}

fn deregister(table: Range<u64>) -> Result<()> {
    let registered = lock(&TABLES).remove(&table.start);
    registered.map(drop).ok_or_else(|| error!(InvalidArgument, "no unwind table is registered at {:#x}", table.start))
}

fn register_debug_object((object, should_notify): (Range<u64>, bool)) -> Status {
    debugger::register_for_good(object, should_notify);
    Status(Ok(()))
}

pub fn add(bootstrap: &mut Bootstrap) -> Result<()> {
    bootstrap.add_symbols(&[
        (names::REGISTER_UNWIND_TABLE, wrapper!(|table| Status(register(table)))),
        (names::DEREGISTER_UNWIND_TABLE, wrapper!(|table| Status(deregister(table)))),
        ("llvm_orc_registerJITLoaderGDBAllocAction", wrapper!(register_debug_object)),
    ])
}
