//! The `jitney` program.

use std::ffi::c_int;
use std::thread::LocalKey;

use clap::Parser;

use super::{FAILURE, ThreadReserve, compile, exec, reading, run};
use crate::compile::{Helper, rewrite, serve_as_optimizer};
use crate::executor::program;

/// Jitney runs LLVM IR and object files without linking them into a program first.
#[derive(Parser)]
#[command(name = "jitney", version)]
enum Command {
    /// Link files in memory and run their `main`, or other functions
    #[command(after_help = run::EXAMPLES)]
    Run(Box<run::Run>),

    /// Run a program with Jitney in place of its LLVM JIT
    #[command(after_help = exec::EXAMPLES)]
    Exec(Box<exec::Exec>),

    /// Compile IR to an ELF object that records the CPU features it needs
    #[command(after_help = compile::EXAMPLES)]
    Compile(Box<compile::Compile>),

    /// For the library: turn IR on standard input into verified bitcode, with this major version of LLVM
    #[command(hide = true)]
    Rewrite { llvm: u32 },

    /// For the library: optimize the hot code that it sends, with this major version of LLVM
    #[command(hide = true)]
    Optimize { llvm: u32 },

    /// For tests: print IR on standard input as Jitney has read it
    #[command(hide = true)]
    Print {
        #[arg(long)]
        through_llvm: bool,
    },
}

/// Runs it, and gives the exit status.
pub fn main(reserve: &'static LocalKey<ThreadReserve>) -> c_int {
    program::prepare();
    let mut is_helper = false;
    let outcome = match Command::try_parse() {
        Ok(Command::Run(run)) => run.run(reserve).inspect(|_| program::side::leave_to_program()),
        Ok(Command::Exec(exec)) => exec.run(),
        Ok(Command::Compile(compile)) => {
            program::settle_allocator();
            is_helper = compile.as_helper;
            compile.run().map(|()| 0)
        }
        Ok(Command::Rewrite { llvm }) => {
            is_helper = true;
            rewrite::serve(llvm).map(|()| 0)
        }
        Ok(Command::Optimize { llvm }) => {
            program::settle_allocator();
            serve_as_optimizer(llvm).map(|()| 0)
        }
        Ok(Command::Print { through_llvm }) => reading::print(through_llvm).map(|()| 0),
        Err(usage) if usage.print().is_err() || usage.use_stderr() => return FAILURE,
        Err(_help_or_version) => return 0,
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("jitney: {error}");
        Helper::status_for(error.code()).filter(|_| is_helper).unwrap_or(FAILURE)
    })
}
