//! Shows a session's code to gdb and perf.

use std::ffi::{CStr, CString};
use std::fs::File;

use super::{Listener, Loaded};
use crate::error::{Demangled, Result, error};
use crate::executor::wire::Bytes;
use crate::link::{Definition, Line};
use crate::memory::Segment;
use crate::os;
use crate::session::Session;

pub struct Gdb;

impl Listener for Gdb {
    fn loaded(&self, session: &Session, loaded: &Loaded) -> Result<()> {
        let object = loaded.object.with_addresses(loaded.addresses)?;
        session.executor.show_debugger(loaded.segments[Segment::Code].start, object)
    }

    /// gdb cannot set a breakpoint in a shared page.
    fn needs_private_pages(&self) -> bool {
        true
    }
}

fn functions<'a>(loaded: &'a Loaded) -> Result<impl Iterator<Item = Definition<'a>>> {
    let definitions = loaded.object.definitions(loaded.addresses)?;
    Ok(definitions.into_iter().filter(|definition| definition.is_function && !definition.addresses.is_empty()))
}

pub struct PerfMap {
    /// The process that runs the code, unless it is this one.
    executor: Option<i32>,
}

impl PerfMap {
    pub fn new(session: &Session) -> Result<PerfMap> {
        let mut map = PerfMap { executor: None };
        if !session.is_in_process() {
            let unknown = || error!(Unsupported, "a perf map needs an executor that the session starts");
            map.executor = Some(session.executor.process().id().ok_or_else(unknown)?);
        }
        map.open()?;
        Ok(map)
    }

    /// perf fixes the path. It is opened each time, since after `fork` it is another.
    fn open(&self) -> Result<File> {
        let path = format!("/tmp/perf-{}.map", self.executor.unwrap_or(std::process::id() as i32));
        os::open_own_file(path.as_ref()).map_err(|cause| error!(Io, "cannot open {path}: {cause}"))
    }
}

impl Listener for PerfMap {
    fn loaded(&self, _: &Session, loaded: &Loaded) -> Result<()> {
        let line = |Definition { name, addresses: code, .. }| {
            format!("{:x} {:x} {}\n", code.start, code.end - code.start, Demangled(name))
        };
        let lines: String = functions(loaded)?.map(line).collect();
        // One write, so that threads and sessions do not mix their lines. A full disk must not stop the program.
        if let Ok(map) = self.open() {
            _ = os::append(&map, lines.as_bytes());
        }
        Ok(())
    }

    /// perf consults its map only for anonymous pages.
    fn needs_private_pages(&self) -> bool {
        true
    }
}

pub struct Jitdump(CString);

impl Jitdump {
    /// Makes the file now, so that a folder that will not do is reported at once.
    pub fn new(session: &Session, folder: &CStr) -> Result<Jitdump> {
        // SAFETY: there is no code to read.
        unsafe { session.executor.append_to_jitdump(folder, &[]) }?;
        Ok(Jitdump(folder.into()))
    }
}

impl Listener for Jitdump {
    fn loaded(&self, session: &Session, loaded: &Loaded) -> Result<()> {
        let lines = loaded.object.lines(loaded.addresses);
        let position = |address| lines.partition_point(|line| line.address < address);
        let mut dumped = Vec::new();
        for Definition { name, addresses: code, .. } in functions(loaded)? {
            let own = &lines[position(code.start)..position(code.end)];
            // perf ends the last line where its entry is, so one more entry marks the function's end.
            let entries = own.iter().map(|line| (line.address, line)).chain(own.last().map(|last| (code.end, last)));
            let entries = entries.map(|(address, Line { number, file, .. })| (address, *number, Bytes(file))).collect();
            dumped.push((Bytes(name), code, entries));
        }
        // SAFETY: each function lies in one of the object's sections.
        unsafe { session.executor.append_to_jitdump(&self.0, &dumped) }
    }
}
