//! Asks the host for the names that an engine's objects lack.

use std::ffi::CStr;

use jitney::compile::llvm::interface::Bytes;
use jitney::error::{Escaped, Result, error};
use jitney::executor::SymbolSource;
use jitney::link::{Symbol, SymbolList};
use jitney::session::{Generator, GeneratorRequest, Session};

use crate::engine::{Engine, with_linking};

/// Serves the engine that is linking. Optimized code never asks, since it gets what version 1 got.
pub struct Imports;

impl Generator for Imports {
    fn generate(&self, _: &Session, request: &GeneratorRequest) -> Result<()> {
        with_linking(|engine| answer(engine, request)).unwrap_or(Ok(()))
    }
}

fn answer(engine: &Engine, request: &GeneratorRequest) -> Result<()> {
    let mut symbols = SymbolList::default();
    for wanted in &request.wanted {
        let Some(address) = resolve(engine, &wanted.name)? else { continue };
        // As in MCJIT, the rest of the module can still be used.
        if address == 0 && !wanted.is_weak {
            engine.report(&error!(SymbolNotFound, "Symbol not found: {}", Escaped(wanted.name.to_bytes())));
        }
        symbols.push(wanted.name.to_bytes(), Symbol::absolute(address))?;
    }
    request.answer(engine.session, symbols)
}

/// `None` if the session will find it by itself.
fn resolve(&Engine { session, host, library, .. }: &Engine, name: &CStr) -> Result<Option<u64>> {
    // The host may have added it for the sake of an earlier name.
    if session.defines(library, name) {
        return Ok(None);
    }
    let mut address = 0;
    if (host.resolve)(host.context, Bytes::new(name.to_bytes()), &mut address) {
        return Ok(Some(address));
    }
    // The baseline compiler calls functions of the runtime libraries that LLVM's code would not, and no host expects.
    let is_found =
        session.defines(library, name) || !session.find_symbols(SymbolSource::Process, [name].into_iter())?.is_empty();
    Ok((!is_found).then_some(0))
}
