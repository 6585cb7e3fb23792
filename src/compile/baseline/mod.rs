//! The baseline compiler: LLVM IR to an ELF object in a small part of LLVM's time, with code like that of `-O0`.
//!
//! A function goes through three short passes, in buffers that stay in the cache:
//!
//! 1. `read/` walks LLVM's IR once. With `lower/` it writes a low-level IR (`lir.rs`) whose values all fit a register:
//!    wide integers become pairs, and vectors and aggregates their elements. Compares are fused with branches there,
//!    and address arithmetic with loads and stores.
//! 2. `liveness.rs` goes backwards over that, drops what is unused, and finds where each value dies.
//! 3. `x86_64/` selects and encodes instructions, asking `registers.rs` for registers as it goes.
//!
//! Nothing is guessed. Whatever is not known here, be it an instruction or an attribute, is a [`Refusal`].

mod catch_tables;
mod lir;
mod liveness;
mod lower;
mod read;
mod registers;
#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
mod target;

use std::fmt::Display;

use self::read::Reader;
use self::read::llvm::Module;
use super::{IrModule, Refusal};

type Result<T> = std::result::Result<T, Box<Refusal>>;

#[cold]
fn refuse<T>(construct: impl Display) -> Result<T> {
    Err(Box::new(Refusal { construct: construct.to_string(), place: None }))
}

/// Compiles a valid module, which it leaves unchanged. It writes no debug information, so it refuses a module that has
/// some if that `is_debugged`.
pub fn compile(module: &IrModule, is_debugged: bool) -> Result<Vec<u8>> {
    module.with_raw(|module| {
        // SAFETY: the module is live and locked, and nothing that is read from it outlasts this call.
        let module = unsafe { Module::new(module.cast()) };
        let (mut reader, mut generator) = (Reader::new(module, is_debugged)?, target::Generator::default());
        for function in module.functions().filter(|function| function.has_body()) {
            let mut compile = || {
                let symbol = reader.read_function(function)?;
                liveness::analyse(&mut reader.builder.function);
                generator.generate(&reader.builder.function, symbol, &mut reader.builder.globals.object)
            };
            compile().map_err(|refusal| refusal.within(function.name()))?;
        }
        reader.finish()
    })
}
