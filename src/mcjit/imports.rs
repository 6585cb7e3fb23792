//! Asks the host for the names that an engine's objects lack.
//!
//! MCJIT hands out addresses before it binds anything, and tries a missing name again whenever it is finalized. The
//! session links in one step, so a function that is missing gets a stub, which is redirected once the host has it.

use std::ffi::{CStr, CString};

use jitney::compile::llvm::interface::Bytes;
use jitney::error::{Escaped, Result, error};
use jitney::executor::SymbolSource;
use jitney::link::{Symbol, SymbolList};
use jitney::session::{Generator, GeneratorRequest, ModuleId, Session};

use crate::engine::{Engine, with_linking};
use crate::interface::Resolution;

/// Serves the engine that is linking. Optimized code never asks, since it gets what version 1 got.
pub struct Imports;

/// A function that was missing when its callers were linked.
pub struct Unbound {
    name: CString,
    stub: ModuleId,
}

impl Generator for Imports {
    fn generate(&self, _: &Session, request: &GeneratorRequest) -> Result<()> {
        with_linking(|engine| answer(engine, request)).unwrap_or(Ok(()))
    }
}

fn answer(engine: &Engine, request: &GeneratorRequest) -> Result<()> {
    let mut symbols = SymbolList::default();
    for wanted in &request.wanted {
        let (name, runtime) = (&*wanted.name, engine.runtime);
        let is_in_process = || runtime.find_symbols(SymbolSource::Process, [name].into_iter()).map(|it| !it.is_empty());
        let (resolution, address) = resolve(engine, name);
        match resolution {
            Resolution::Found => {}
            Resolution::Added => continue,
            // The baseline compiler calls functions of the runtime libraries that LLVM's code would not, and no host
            // expects.
            Resolution::Unknown if is_in_process()? => continue,
            _ if wanted.is_weak => {}
            Resolution::MissingFunction => {
                let stub = runtime.define_redirectable(request.library, name.to_bytes(), 0)?;
                engine.postpone(Unbound { name: name.into(), stub });
                continue;
            }
            // As in MCJIT, the rest of the module can still be used.
            Resolution::MissingVariable | Resolution::Unknown => report_missing(engine, name),
        }
        symbols.push(name.to_bytes(), Symbol::absolute(address))?;
    }
    request.answer(engine.runtime, symbols)
}

fn resolve(&Engine { runtime, host, library, .. }: &Engine, name: &CStr) -> (Resolution, u64) {
    // The host may have added it for the sake of an earlier name.
    if runtime.defines(library, name) {
        return (Resolution::Added, 0);
    }
    let mut address = 0;
    ((host.resolve)(host.context, Bytes::new(name.to_bytes()), &mut address), address)
}

fn report_missing(engine: &Engine, name: &CStr) {
    engine.report(&error!(SymbolNotFound, "Symbol not found: {}", Escaped(name.to_bytes())));
}

impl Unbound {
    /// If the function is still missing, that is reported, and it waits for the next time.
    pub fn bind(self, engine: &Engine) -> Result<()> {
        let address = match resolve(engine, &self.name) {
            (Resolution::Found, address) => Some(address),
            (Resolution::Added, _) => engine.link().map(|()| engine.find(std::ptr::null_mut(), &self.name))?,
            _ => None,
        };
        let Some(address) = address else {
            report_missing(engine, &self.name);
            engine.postpone(self);
            return Ok(());
        };
        engine.runtime.redirect(self.stub, self.name.to_bytes(), address)
    }
}
