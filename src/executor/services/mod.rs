//! The wrapper functions that an executor offers, under LLVM's names.
//!
//! An executor runs whatever it is sent, so the addresses in a call are taken on trust: that is "the controller's
//! word" in the `SAFETY` comments. Sizes and counts are checked.

mod access;
mod libraries;
mod memory;
mod modules;
mod registration;

use std::sync::Arc;

pub use self::memory::{add_memory_manager, protection_bits, protection_of};
use super::Bootstrap;
use super::wire::{Decode, names};
use crate::error::Result;

/// The address of a wrapper function that decodes the closure's parameter and encodes its value.
macro_rules! wrapper {
    ($body:expr) => {{
        unsafe extern "C" fn wrapper(arguments: *const u8, size: usize) -> $crate::executor::wire::WrapperResult {
            let body = $body;
            // SAFETY: the convention for wrapper functions.
            unsafe { $crate::executor::wire::answer(arguments, size, body) }
        }
        wrapper as *const () as u64
    }};
}
use wrapper;

/// The first argument of a service's functions: its address, as the bootstrap table announced it.
struct Instance<'a, S>(&'a S);

impl<'a, S> Decode<'a> for Instance<'a, S> {
    fn decode(input: &mut &'a [u8]) -> Option<Self> {
        let service = Some(u64::decode(input)? as *const S).filter(|service| service.is_aligned())?;
        // SAFETY: the controller's word.
        unsafe { service.as_ref() }.map(Instance)
    }
}

/// Adds everything that `jitney-executor` offers: all of it or nothing. A memory manager that is there already stays.
pub fn add_default_services(bootstrap: &mut Bootstrap) -> Result<()> {
    let mut extended = bootstrap.clone();
    if extended.address(names::MEMORY_MANAGER).is_err() {
        add_memory_manager(&mut extended, Arc::default())?;
    }
    let services = [memory::add_shared_memory, libraries::add, access::add, registration::add, modules::add];
    services.into_iter().try_for_each(|add| add(&mut extended))?;
    *bootstrap = extended;
    Ok(())
}
