//! A store in a folder that processes share.
//!
//! Readers take no lock, since an entry appears by `rename` and is never changed. Writers take turns with a lock on a
//! file that holds the total size, so the folder is listed only when something has to go.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::Store;
use crate::error::{Quoted, Result, error};
use crate::os::{self, background::wait_until, bystanders};

const EXTENSION: &str = "entry";
const TOTAL: &str = "jitney-total";
const PARTIAL: &str = "jitney-partial";

/// A writer that has been stopped must not hold up the others.
const PATIENCE: Duration = Duration::from_secs(1);

/// Entries in files, of which those that were used longest ago go first.
pub struct Folder {
    path: PathBuf,
    capacity: u64,
}

impl Folder {
    /// The capacity in bytes, unless the host gives one.
    pub const DEFAULT_CAPACITY: u64 = 1 << 30;

    /// Makes the folder if it can. Fails only if what is there is no folder, or not to be trusted.
    pub fn open(path: &Path, capacity: u64) -> Result<Folder> {
        let refuse = |why: &str| error!(Io, "the cache folder {} {why}", Quoted(path.as_os_str().as_bytes()));
        let path = std::path::absolute(path).map_err(|cause| refuse(&format!("has no path: {cause}")))?;
        DirBuilder::new().recursive(true).mode(0o700).create(&path).ok();
        match fs::metadata(&path) {
            Ok(status) if !status.is_dir() => Err(refuse("is not a folder")),
            Ok(status) if !is_trusted(&status) => Err(refuse(
                "can be written to by other users, who could then have their code run; use chmod go-w, or another",
            )),
            _ => Ok(Folder { path, capacity }),
        }
    }

    fn entry(&self, name: &str) -> PathBuf {
        self.path.join(name).with_extension(EXTENSION)
    }

    fn lock_and_write(&self, name: &str, entry: &[u8]) {
        let size = entry.len() as u64;
        if on_disk(size) > self.capacity || size.max(8) > os::file_size_limit() {
            return;
        }
        let Ok(total_file) = open(File::options().read(true).write(true).create(true), &self.path.join(TOTAL)) else {
            return;
        };
        let is_locked = wait_until(PATIENCE, || !matches!(total_file.try_lock(), Err(fs::TryLockError::WouldBlock)));
        if is_locked && self.write(name, entry, &total_file).is_err() {
            fs::remove_file(self.path.join(PARTIAL)).ok();
        }
        // Closing is not enough if another thread has forked meanwhile.
        total_file.unlock().ok();
    }

    fn write(&self, name: &str, entry: &[u8], total_file: &File) -> io::Result<()> {
        let (mut recorded, size) = ([0; 8], on_disk(entry.len() as u64));
        let earlier = total_file.read_exact_at(&mut recorded, 0).ok().map(|()| u64::from_le_bytes(recorded));
        let total = match earlier.and_then(|earlier| earlier.checked_add(size)) {
            Some(total) if total <= self.capacity => total,
            _ => self.make_room(size)? + size,
        };
        // Counted first, so that a crash leaves the total too high.
        total_file.write_all_at(&total.to_le_bytes(), 0)?;
        let partial = self.path.join(PARTIAL);
        fs::remove_file(&partial).ok();
        File::options().write(true).create_new(true).mode(0o644).open(&partial)?.write_all(entry)?;
        fs::rename(partial, self.entry(name))
    }

    /// Returns the size of what stays. If anything has to go, a quarter is freed, so that listing is rare.
    fn make_room(&self, needed: u64) -> io::Result<u64> {
        let describe = |file: fs::DirEntry| {
            let (path, status) = (file.path(), file.metadata().ok()?);
            let is_entry =
                path.extension()? == EXTENSION && blake3::Hash::from_hex(path.file_stem()?.as_bytes()).is_ok();
            is_entry.then_some((status.modified().ok()?, on_disk(status.len()), path))
        };
        let mut entries: Vec<_> = fs::read_dir(&self.path)?.flatten().filter_map(describe).collect();
        let mut total = entries.iter().fold(0u64, |total, (_, size, _)| total.saturating_add(*size));
        if total > self.capacity - needed {
            entries.sort_unstable();
            for (_, size, path) in entries {
                if total > (self.capacity - needed).min(self.capacity / 4 * 3) {
                    fs::remove_file(path)?;
                    total -= size;
                }
            }
        }
        Ok(total)
    }
}

impl Store for Folder {
    fn get(&self, name: &str) -> Option<Vec<u8>> {
        let mut file = open(File::options().read(true), &self.entry(name)).ok()?;
        let mut entry = Vec::new();
        let size = file.metadata().ok()?.len();
        entry.try_reserve_exact(usize::try_from(size).ok().filter(|_| size <= self.capacity)?).ok()?;
        file.read_to_end(&mut entry).ok()?;
        file.set_modified(SystemTime::now()).ok();
        Some(entry)
    }

    fn put(&self, name: &str, entry: &[u8]) {
        // A program that knows nothing of this thread may be counting on the next descriptor, or closing them all.
        if !bystanders::is_one() || os::with_own_descriptors(|_| self.lock_and_write(name, entry)).is_none() {
            self.lock_and_write(name, entry);
        }
    }
}

/// Each file is checked as well, since whoever can write to a folder above ours could exchange it.
fn open(options: &mut fs::OpenOptions, path: &Path) -> io::Result<File> {
    let file = options.mode(0o644).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)?;
    let status = file.metadata()?;
    (status.is_file() && is_trusted(&status)).then_some(file).ok_or_else(|| io::ErrorKind::PermissionDenied.into())
}

fn is_trusted(status: &Metadata) -> bool {
    [os::user_id(), 0].contains(&status.uid()) && status.mode() & 0o022 == 0
}

fn on_disk(size: u64) -> u64 {
    size.checked_next_multiple_of(4096).unwrap_or(u64::MAX)
}
