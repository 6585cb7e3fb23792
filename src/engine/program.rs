//! Runs files as a program.

use std::ffi::CString;
use std::path::PathBuf;

use crate::error::Result;
use crate::session::{ModuleOptions, Session};

/// Links the files as a system linker would and returns the value of their `main`.
///
/// Archives give only the members that are needed; every other file is linked whole. Destructors run when the
/// session ends or the process exits.
pub fn run_program(session: &Session, files: &[PathBuf], arguments: &[CString]) -> Result<i32> {
    // A program that calls `exit` takes its executor with it, which is no failure of Jitney's.
    let exit_code = || session.executor().process().exit_status()?.code();
    link_and_run(session, files, arguments).or_else(|failure| exit_code().ok_or(failure))
}

fn link_and_run(session: &Session, files: &[PathBuf], arguments: &[CString]) -> Result<i32> {
    let library = session.main_library();
    let mut program = Vec::new();
    for file in files {
        let module = session.add_file(library, file, &ModuleOptions::default())?;
        if !session.is_archive(module)? {
            program.push(module);
        }
    }
    // If there is no `main`, not even in an archive, say so before any constructor runs.
    if !session.defines(library, c"main") {
        session.lookup(library, c"main")?;
    }
    session.link_program(program)?;
    let main = session.lookup(library, c"main")?;
    // SAFETY: running these files is what the caller asks for.
    unsafe { session.executor().process().run_main(main, arguments) }
}
