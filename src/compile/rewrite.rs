//! Has LLVM read, in another process, IR that Jitney's own reader could not. The answer is verified bitcode.

use std::io::{Read, Write};
use std::process::Command;
use std::time::Duration;

use super::{Helper, IrModule, helper, llvm};
use crate::error::{Code, Result, error};
use crate::ir::{ReadOptions, Reader};
use crate::limits::Limits;
use crate::os::{self, Budget};

/// The host's side. The other process is the `jitney` program of this install, and uses the LLVM of some major.
pub(super) fn ask(ir: &[u8], major: u32, limits: &Limits) -> Result<Vec<u8>> {
    // Valid IR takes a small part of this, and a reader that is lost may never end.
    let size = ir.len() as u64;
    let mut budget = Budget { time: Duration::from_secs(10 + (size >> 18)), bytes: (768 << 20) + 256 * size };
    let command = match llvm::installed_program() {
        Some(program) => {
            let mut command = Command::new(program);
            command.args(["rewrite", &major.to_string()]);
            command
        }
        // A static host, or a library that has been parted from the program, has only itself to copy.
        None => {
            llvm::host_target()?;
            budget.bytes = budget.bytes.saturating_add(os::private_bytes());
            os::forked_filter(|ir| {
                answer(ir).map_err(|it| (Helper::status_for(it.code()).unwrap_or(1), it.to_string()))
            })
        }
    };
    helper::run(command, ir, budget, None, limits).map_err(|failure| match failure.code() {
        Code::CompileFailed | Code::TimedOut => error!(InvalidIr, "LLVM cannot read the IR: {failure}"),
        _ => failure,
    })
}

/// The other side, which has the IR as its standard input and answers on its standard output.
pub fn serve(llvm_major: u32) -> Result<()> {
    llvm::load_major(llvm_major)?;
    let (mut ir, mut output) = (Vec::new(), std::io::stdout());
    std::io::stdin().read_to_end(&mut ir).map_err(|cause| error!(Io, "cannot read standard input: {cause}"))?;
    let written = output.write_all(&answer(&ir)?).and_then(|()| output.flush());
    written.map_err(|cause| error!(Io, "cannot write standard output: {cause}"))
}

/// Here, and only here, LLVM reads bytes that have not been vetted.
fn answer(ir: &[u8]) -> Result<Vec<u8>> {
    let module = IrModule::parse(ir)?;
    module.verify()?;
    let bitcode = module.bitcode();
    let options = ReadOptions { is_checked: false, is_vetted: true, ..ReadOptions::default() };
    match Reader::from_bytes(bitcode.as_slice().into(), options).and_then(|mut reader| reader.read_everything()) {
        // LLVM drops debug information that it finds damaged, but its verifier misses some, which would crash the host.
        Err(failure) if failure.code() == Code::InvalidIr => {
            module.strip_debug_info();
            Ok(module.bitcode())
        }
        _ => Ok(bitcode),
    }
}
