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
//! Nothing is guessed. Whatever is not known here is a [`Refusal`], be it an instruction or something that
//! `read/treatment.rs` does not list.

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
use self::read::llvm::{Module, kind};
use super::{BaselineOptions as Options, IrModule, Refusal};

type Result<T> = std::result::Result<T, Box<Refusal>>;

#[cold]
fn refuse<T>(construct: impl Display) -> Result<T> {
    Err(Box::new(Refusal { construct: construct.to_string(), place: None }))
}

/// Compiles a valid module, which it leaves unchanged.
pub fn compile(module: &IrModule, options: Options) -> Result<Vec<u8>> {
    module.with_raw(|module| {
        // SAFETY: the module is live and locked, and nothing that is read from it outlasts this call.
        let module = unsafe { Module::new(module.cast()) };
        let (mut reader, mut generator) = (Reader::new(module, options)?, target::Generator::default());
        let mut compile = |reader: &mut Reader, function| {
            let destination = reader.read_function(function)?;
            liveness::analyse(&mut reader.builder.function);
            generator.generate(&reader.builder.function, destination, &mut reader.builder.globals.object)
        };
        // What must be inlined goes with its calls, so if those are dead it may name what does not exist.
        for function in module.functions().filter(|function| function.has_body() && !function.must_be_inlined()) {
            compile(&mut reader, function).map_err(|refusal| refusal.within(function.name()))?;
        }
        reader.read_data()?;
        while let Some(global) = reader.builder.globals.wanted.pop() {
            let is_function = global.kind() == kind::FUNCTION;
            if is_function { compile(&mut reader, global) } else { reader.read_variable(global) }
                .map_err(|refusal| refusal.within(global.name()))?;
        }
        reader.finish()
    })
}
