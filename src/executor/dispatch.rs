//! Calls from JIT code back to its host.

use std::ffi::CStr;
use std::sync::{Arc, Mutex};

use hashbrown::HashMap;

use super::Bootstrap;
use super::wire::{WrapperResult, names};
use crate::error::{Result, error};
use crate::os::{holding, lock};

/// Answers the calls that carry one tag.
pub type Handler = Arc<dyn Fn(&[u8]) -> WrapperResult + Send + Sync>;

/// A host's handlers, by tag.
#[derive(Default)]
pub struct Handlers(Mutex<HashMap<u64, Handler>>);

impl Handlers {
    /// Adds, replaces or removes the handler for a tag.
    pub fn set(&self, tag: u64, handler: Option<Handler>) {
        let mut handlers = lock(&self.0);
        let _dropped_after_unlocking = match handler {
            Some(handler) => handlers.insert(tag, handler),
            None => handlers.remove(&tag),
        };
        drop(handlers);
    }

    /// Removes every handler, and says whether there was any.
    pub fn clear(&self) -> bool {
        let removed = std::mem::take(&mut *lock(&self.0));
        !removed.is_empty()
    }

    /// Runs the handler for a tag.
    pub fn call(&self, tag: u64, arguments: &[u8]) -> WrapperResult {
        let handler = lock(&self.0).get(&tag).cloned();
        let missing = || WrapperResult::failure(format_args!("no handler has the tag {tag:#x}"));
        handler.map_or_else(missing, |handler| holding(handler, |handler| handler(arguments)))
    }
}

/// The context argument of the dispatch function: whatever gets a call to the handlers.
pub struct Dispatcher(Box<Route>);

type Route = dyn Fn(u64, &[u8]) -> WrapperResult + Send + Sync;

impl Dispatcher {
    /// Boxed, because JIT code holds its address.
    pub fn new(route: impl Fn(u64, &[u8]) -> WrapperResult + Send + Sync + 'static) -> Box<Dispatcher> {
        Box::new(Dispatcher(Box::new(route)))
    }

    /// What the dispatch function does.
    pub fn call(&self, tag: u64, arguments: &[u8]) -> WrapperResult {
        (self.0)(tag, arguments)
    }

    /// Adds the dispatch function, and this as its context.
    pub fn announce(&self, bootstrap: &mut Bootstrap) -> Result<()> {
        unsafe extern "C" fn dispatch(
            context: &Dispatcher,
            tag: u64,
            arguments: *const u8,
            size: usize,
        ) -> WrapperResult {
            // SAFETY: JIT code passes its arguments with their size.
            context.call(tag, if size == 0 { &[] } else { unsafe { std::slice::from_raw_parts(arguments, size) } })
        }
        let context = std::ptr::from_ref(self) as u64;
        let function = dispatch as *const () as u64;
        (bootstrap.add_symbols(&[(names::DISPATCH_CONTEXT, context), (names::DISPATCH_FUNCTION, function)]))
            .map_err(|_| error!(InvalidArgument, "the dispatch symbols are the server's to add"))
    }
}

/// The dispatch function and its context, under the names that LLVM's runtime gives them in JIT code.
pub fn find_dispatch_symbol(bootstrap: &Bootstrap, name: &CStr) -> Option<u64> {
    match name.to_bytes() {
        b"__orc_rt_jit_dispatch" => bootstrap.address(names::DISPATCH_FUNCTION).ok(),
        b"__orc_rt_jit_dispatch_ctx" => bootstrap.address(names::DISPATCH_CONTEXT).ok(),
        _ => None,
    }
}
