//! Shows a session's code to gdb and perf.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

use super::SessionOptions;
use crate::error::{Escaped, Result, error};
use crate::executor::Executor;
use crate::link::Object;
use crate::memory::{Block, Pages};
use crate::os;

pub struct Tools {
    uses_gdb: bool,
    perf_map: Option<File>,
}

impl Tools {
    pub fn new(options: &SessionOptions, executor: &dyn Executor) -> Result<Tools> {
        let process =
            if options.executor.is_none() { Some(std::process::id() as i32) } else { executor.process().id() };
        let open = || {
            open_perf_map(
                process.ok_or_else(|| error!(Unsupported, "a perf map needs an executor that the session starts"))?,
            )
        };
        Ok(Tools { uses_gdb: options.uses_gdb, perf_map: options.writes_perf_map.then(open).transpose()? })
    }

    /// gdb cannot set a breakpoint in a shared page, and perf consults its map only for anonymous ones.
    pub fn pages(&self) -> Pages {
        if self.uses_gdb || self.perf_map.is_some() { Pages::Private } else { Pages::Any }
    }

    /// Called once a module is in place, before any of it runs.
    pub fn announce(&self, executor: &dyn Executor, object: &Object, block: &Block) -> Result<()> {
        if self.uses_gdb {
            executor.show_debugger(block, object.with_addresses(&block.starts())?)?;
        }
        if let Some(mut map) = self.perf_map.as_ref() {
            let line = |(name, code): (&[u8], std::ops::Range<u64>)| {
                format!("{:x} {:x} {}\n", code.start, code.end - code.start, Escaped(name))
            };
            let lines: String = object.functions(&block.starts())?.into_iter().map(line).collect();
            // One write, so that threads and sessions do not mix their lines. A full disk must not stop the program.
            map.write_all(lines.as_bytes()).ok();
        }
        Ok(())
    }
}

/// perf fixes the path. Anyone can write to its folder, so a file that someone else put there is refused.
fn open_perf_map(process: i32) -> Result<File> {
    let path = format!("/tmp/perf-{process}.map");
    let open = || {
        let file = File::options()
            .append(true)
            .create(true)
            .mode(0o600)
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
            .open(&path)?;
        let status = file.metadata()?;
        let is_ours = status.is_file() && status.nlink() == 1 && status.uid() == os::user_id();
        is_ours.then_some(file).ok_or_else(|| std::io::Error::other("it is not a plain file of this user's"))
    };
    open().map_err(|cause| error!(Io, "cannot open {path}: {cause}"))
}
