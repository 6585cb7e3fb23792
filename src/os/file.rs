//! Files that need more care than `std::fs` takes.

use std::fs::File;
use std::io::{self, Write};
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

/// Writes to such a file, unless that would pass the limit on its size, which ends the process.
pub fn append(mut file: &File, bytes: &[u8]) -> io::Result<()> {
    let fits = file.metadata()?.len().saturating_add(bytes.len() as u64) <= super::file_size_limit();
    if fits { file.write_all(bytes) } else { Err(io::ErrorKind::FileTooLarge.into()) }
}

/// An empty file with no name in each of the usual folders that has room for one.
pub fn temporary_files() -> impl Iterator<Item = io::Result<File>> {
    let open = |folder| File::options().read(true).write(true).mode(0o600).custom_flags(libc::O_TMPFILE).open(folder);
    ["/dev/shm", "/tmp", "/var/tmp"].into_iter().map(open)
}

/// Writes a plain file whole or not at all. Anything else, such as a link or a device, is written to in place.
pub fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    if path.symlink_metadata().is_ok_and(|status| !status.is_file()) {
        return std::fs::write(path, bytes);
    }
    let partial = path.with_file_name(format!(".jitney-{}-{}", super::thread_number(), super::now()));
    let mut file = File::create_new(&partial)?;
    (file.write_all(bytes).and_then(|()| std::fs::rename(&partial, path)))
        .inspect_err(|_| drop(std::fs::remove_file(&partial)))
}
