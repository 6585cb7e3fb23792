//! Shows a session's code to gdb and perf.

use std::ffi::CString;
use std::fs::File;
use std::io::Write;
use std::sync::Arc;

use super::{Listener, Loaded, Session, SessionOptions};
use crate::error::{Escaped, Result, error};
use crate::executor::wire::Bytes;
use crate::link::{Definition, Line};
use crate::memory::Segment;
use crate::os;

impl Session {
    pub(super) fn add_tools(&self, options: &SessionOptions) -> Result<()> {
        if options.uses_gdb {
            self.add_listener(Arc::new(Gdb));
        }
        if options.writes_perf_map {
            let process =
                options.executor.as_ref().map_or(Some(std::process::id() as i32), |_| self.executor.process().id());
            let process =
                process.ok_or_else(|| error!(Unsupported, "a perf map needs an executor that the session starts"))?;
            // perf fixes the path.
            let path = format!("/tmp/perf-{process}.map");
            let file = os::open_own_file(path.as_ref()).map_err(|cause| error!(Io, "cannot open {path}: {cause}"))?;
            self.add_listener(Arc::new(PerfMap(file)));
        }
        if let Some(folder) = &options.jitdump_folder {
            // SAFETY: there is no code to read.
            unsafe { self.executor.append_to_jitdump(folder, &[]) }?;
            self.add_listener(Arc::new(Jitdump(folder.clone())));
        }
        Ok(())
    }
}

struct Gdb;

impl Listener for Gdb {
    fn loaded(&self, session: &Session, loaded: &Loaded) -> Result<()> {
        session
            .executor
            .show_debugger(loaded.segments[Segment::Code].start, loaded.object.with_addresses(loaded.addresses)?)
    }

    fn needs_debug_information(&self) -> bool {
        true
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

struct PerfMap(File);

impl Listener for PerfMap {
    fn loaded(&self, _: &Session, loaded: &Loaded) -> Result<()> {
        let line = |Definition { name, addresses: code, .. }| {
            format!("{:x} {:x} {}\n", code.start, code.end - code.start, Escaped(name))
        };
        // One write, so that threads and sessions do not mix their lines. A full disk must not stop the program.
        (&self.0).write_all(functions(loaded)?.map(line).collect::<String>().as_bytes()).ok();
        Ok(())
    }

    /// perf consults its map only for anonymous pages.
    fn needs_private_pages(&self) -> bool {
        true
    }
}

struct Jitdump(CString);

impl Listener for Jitdump {
    fn needs_debug_information(&self) -> bool {
        true
    }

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
