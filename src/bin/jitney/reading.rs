//! Two commands that only read IR. Neither is in the help: one is for the library, and the other for its tests.

use std::io::{Read, Write};

use jitney::compile::{IrModule, llvm, rewrite};
use jitney::error::{Result, error};
use jitney::ir::{ReadOptions, Reader};

/// Has LLVM read what the library's own reader could not.
pub fn rewrite(llvm_major: u32) -> Result<()> {
    llvm::load_major(llvm_major)?;
    write_output(&rewrite::answer(&standard_input()?)?)
}

/// Shows what Jitney's reader and checker make of some IR, or of the module that LLVM makes of it.
pub fn print(through_llvm: bool) -> Result<()> {
    let (ir, options) = (standard_input()?, ReadOptions { is_vetted: true, ..ReadOptions::default() });
    let text = if through_llvm {
        IrModule::parse(&ir)?.read(options, |reader| reader?.print())
    } else {
        Reader::from_bytes(ir.into(), options)?.print()
    };
    write_output(text?.as_bytes())
}

fn standard_input() -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes).map_err(|cause| error!(Io, "cannot read standard input: {cause}"))?;
    Ok(bytes)
}

fn write_output(bytes: &[u8]) -> Result<()> {
    let mut output = std::io::stdout();
    let written = output.write_all(bytes).and_then(|()| output.flush());
    written.map_err(|cause| error!(Io, "cannot write standard output: {cause}"))
}
