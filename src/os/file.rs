//! Files in folders that others can write to.

use std::fs::File;
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

/// Opens a file to append to, which is made if need be. One that someone else put there is refused.
pub fn open_own_file(path: &Path) -> io::Result<File> {
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let file = File::options().read(true).append(true).create(true).mode(0o600).custom_flags(flags).open(path)?;
    let status = file.metadata()?;
    let is_ours = status.is_file() && status.nlink() == 1 && status.uid() == super::user_id();
    is_ours.then_some(file).ok_or_else(|| io::Error::other("it is not a plain file of this user's"))
}

/// An empty file with no name in each of the usual folders that has room for one.
pub fn temporary_files() -> impl Iterator<Item = io::Result<File>> {
    let open = |folder| File::options().read(true).write(true).mode(0o600).custom_flags(libc::O_TMPFILE).open(folder);
    ["/dev/shm", "/tmp", "/var/tmp"].into_iter().map(open)
}
