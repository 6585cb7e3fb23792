//! Runs files as a program.

use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use crate::error::{Escaped, Result, error};
use crate::link::Definition;
use crate::memory::Segment;
use crate::session::{Listener, Loaded, ModuleOptions, Session, find_library};

/// What a system linker would be given.
pub struct Program {
    /// Archives give only the members that are needed; objects and IR are linked whole.
    pub files: Vec<PathBuf>,
    /// Names as for `-l`.
    pub libraries: Vec<PathBuf>,
    /// Folders as for `-L`.
    pub library_folders: Vec<PathBuf>,
}

/// Links a program as a system linker would, and returns the value of its `main` for the session's arguments.
///
/// Destructors run when the session ends or the process exits.
pub fn run_program(session: &Session, program: Program) -> Result<i32> {
    let outcome = link_and_run(session, program);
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

fn link_and_run(session: &Session, Program { mut files, libraries, library_folders }: Program) -> Result<i32> {
    for name in libraries {
        files.push(find_library(name.as_os_str().as_bytes(), &library_folders)?);
    }
    let (options, mut objects) = (ModuleOptions { library_folders, ..ModuleOptions::default() }, Vec::new());
    for file in files {
        objects.extend(session.objects_of(session.add_file(session.main_library(), &file, &options)?)?);
    }
    let main = session.link_program(objects, vec![c"main".into()])?[0];
    // SAFETY: running these files is what the caller asks for.
    unsafe { session.executor().process().run_main(main, session.arguments()) }
}

/// Lists on standard error where each object that is linked from now on goes, and each of its symbols.
pub fn print_link_map(session: &Session) {
    struct LinkMap;
    impl Listener for LinkMap {
        fn loaded(&self, _: &Session, loaded: &Loaded) -> Result<()> {
            let line = |at: &std::ops::Range<u64>, indent, name| {
                format!("{:#014x} {:8} {indent}{}\n", at.start, at.end - at.start, Escaped(name))
            };
            let mut text = line(&loaded.segments[Segment::Code], "", loaded.name.as_deref().unwrap_or_default());
            let definitions = loaded.object.definitions(loaded.addresses)?;
            text.extend(definitions.iter().map(|Definition { name, addresses, .. }| line(addresses, "  ", name)));
            std::io::stderr().write_all(text.as_bytes()).ok();
            Ok(())
        }
    }
    session.add_listener(Arc::new(LinkMap));
}
