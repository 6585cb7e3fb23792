//! Runs files as a program.

use std::ffi::CString;
use std::path::PathBuf;

use crate::error::{Result, error};
use crate::session::{ModuleOptions, Session};

/// Links the files as a system linker would and returns the value of their `main`.
///
/// Archives give only the members that are needed; every other file is linked whole. Destructors run when the
/// session ends or the process exits.
pub fn run_program(session: &Session, files: &[PathBuf], arguments: &[CString]) -> Result<i32> {
    let outcome = link_and_run(session, files, arguments);
    let process = session.executor().process();
    if process.id().is_some() {
        session.wind_down();
    }
    // A program that calls `exit`, even from a destructor, takes its executor with it. That is no failure of Jitney's.
    match process.exit_status() {
        Some(status) => status.code().ok_or_else(|| error!(Disconnected, "the executor was killed by {status}")),
        None => outcome,
    }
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
