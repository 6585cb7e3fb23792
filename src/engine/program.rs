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
    session.executor().run_main(session.lookup(library, c"main")?, arguments)
}
