//! One object from both compilers, for a module of which the baseline compiler refuses only some definitions.
//!
//! 1. The baseline compiler goes on from its first refusal, only to mark all the functions and variables that it refuses.
//! 2. The back end adds to those what must be in one object with them, such as a table of a function's labels, and copies
//!    them into a module of their own. LLVM compiles that.
//! 3. The baseline compiler compiles the rest, and absorbs LLVM's object into its own. Names that were external only to
//!    join the two are local again.
//!
//! The module is not changed, so LLVM can still take all of it if any step finds that it must.

use crate::compile::IrModule;
use crate::compile::baseline::{self, Left, Part, Refusal};
use crate::compile::counters::FirstVersion;
use crate::error::Result;
use crate::ir::ReadOptions;
use crate::timing::{Phase, Timers};

/// Gives the object, unless all of the module is LLVM's. `compile` gets LLVM's part, in the module's context.
pub(super) fn compile_in_parts(
    module: &IrModule,
    refusal: &Refusal,
    reading: ReadOptions,
    options: baseline::Options,
    timers: &Timers,
    compile: impl FnOnce(IrModule) -> Result<Vec<u8>>,
) -> Result<Option<FirstVersion>> {
    let divide = || {
        let mut marks = module.read(reading, |reader| baseline::survey(reader.ok()?, options, refusal))?;
        // Of a tiered module, LLVM's part is optimized.
        module.copy_part(&mut marks, options.counting.is_some()).map(|part| (part, marks))
    };
    let divided = if refusal.is_of_a_definition() { timers.time(Phase::GenerateCode, divide) } else { None };
    let Some((part, marks)) = divided else { return Ok(None) };
    let left = Left { marks, object: compile(part)? };
    let options = baseline::Options { part: Part::Rest(&left), ..options };
    Ok(timers.time(Phase::GenerateCode, || {
        module.read(reading, |reader| baseline::compile_counting(reader.ok()?, options).ok())
    }))
}
