//! `jitney print`, which is not in the help, since it is for the tests of the readers.

use std::io::{Read, Write};

use crate::compile::IrModule;
use crate::error::{Result, error};
use crate::ir::{ReadOptions, Reader};

/// Shows what Jitney's reader and checker make of some IR, or of the module that LLVM makes of it.
pub fn print(through_llvm: bool) -> Result<()> {
    let (mut ir, mut output) = (Vec::new(), std::io::stdout());
    std::io::stdin().read_to_end(&mut ir).map_err(|cause| error!(Io, "cannot read standard input: {cause}"))?;
    let options = ReadOptions { is_vetted: true, ..ReadOptions::default() };
    let text = if through_llvm {
        IrModule::parse(&ir)?.read(options, |reader| reader?.print())
    } else {
        Reader::from_bytes(ir.into(), options)?.print()
    };
    let written = output.write_all(text?.as_bytes()).and_then(|()| output.flush());
    written.map_err(|cause| error!(Io, "cannot write standard output: {cause}"))
}
