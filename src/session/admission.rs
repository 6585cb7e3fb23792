//! Refuses work that is over a limit, or for which the process has no memory left.

use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use super::Session;
use crate::error::{Quoted, Result, error};
use crate::limits::{Limit, Limits};

/// Bytes that count against the session's limit while they are being linked.
pub(super) struct Booking<'a>(&'a AtomicU64, u64);

impl Drop for Booking<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Ordering::SeqCst);
    }
}

impl Session {
    /// What it was made with.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// The content of a file, unless that is too large for a module.
    pub fn read_file(&self, path: &Path) -> Result<Vec<u8>> {
        let name = Quoted(path.as_os_str().as_bytes());
        let file = File::open(path).map_err(|cause| error!(Io, "cannot read {name}: {cause}"))?;
        let size = file.metadata().map_or(0, |status| status.len());
        self.read_stream(file, size, name)
    }

    /// The same for anything that can be read, and has at least `size` bytes.
    pub fn read_stream(&self, stream: impl Read, size: u64, name: impl std::fmt::Display) -> Result<Vec<u8>> {
        let check = |size| self.limits.check(Limit::ModuleBytes, size).map_err(|failure| failure.within(&name));
        check(size)?;
        let (mut bytes, mut stream) = (Vec::new(), stream.take(self.limits.get(Limit::ModuleBytes).saturating_add(1)));
        (bytes.try_reserve_exact(size as usize).map_err(Into::into))
            .and_then(|()| stream.read_to_end(&mut bytes))
            .map_err(|cause| error!(Io, "cannot read {name}: {cause}"))?;
        check(bytes.len() as u64).map(|()| bytes)
    }

    /// Checks the size of an input, whose reading may take `factor` times as much memory.
    pub(super) fn admit(&self, input: &[u8], factor: u64) -> Result<()> {
        self.limits.check(Limit::ModuleBytes, input.len() as u64)?;
        self.require_headroom(factor * input.len() as u64)
    }

    /// A small allocation that fails ends the process. So where one can fail, work begins only with room to spare.
    #[inline]
    pub(super) fn require_headroom(&self, bytes: u64) -> Result<()> {
        self.headroom.require(bytes)
    }

    pub(super) fn book(&self, bytes: u64) -> Result<Booking<'_>> {
        let (booked, booking) = (self.booked.fetch_add(bytes, Ordering::SeqCst), Booking(&self.booked, bytes));
        let total = self.read().totals.all_bytes().saturating_add(booked).saturating_add(bytes);
        self.limits.check(Limit::SessionBytes, total).map(|()| booking)
    }
}
