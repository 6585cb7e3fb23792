//! What a controller and an executor both know, and how each shows that without giving it away.

use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::error::{Quoted, Result, error};

/// Random bytes that make a proof good for one connection.
pub(super) type Nonce = [u8; 32];

/// Whose proof it is, so that neither side's can be sent back to it.
#[derive(Clone, Copy)]
pub(super) enum Role {
    Controller,
    Executor,
}

/// The key that a shared secret gives.
#[derive(Clone)]
pub struct Secret([u8; blake3::KEY_LEN]);

impl Secret {
    /// Whoever sees a proof can try guesses against it, so a short secret is refused.
    pub fn new(bytes: &[u8]) -> Result<Secret> {
        const SHORTEST: usize = 16;
        if bytes.len() < SHORTEST {
            return Err(error!(
                InvalidArgument,
                "a secret needs {SHORTEST} bytes or more, and this has {}",
                bytes.len()
            ));
        }
        Ok(Secret(blake3::derive_key("Jitney executor admission 1", bytes)))
    }

    /// The content of a file or a pipe that other users have no access to, without the newline that may end it.
    pub fn read(path: &Path) -> Result<Secret> {
        const LONGEST: usize = 4096;
        let name = Quoted(path.as_os_str().as_bytes());
        let unreadable = |cause| error!(Io, "cannot read the secret in {name}: {cause}");
        let file = File::open(path).map_err(unreadable)?;
        let mut bytes = Vec::new();
        if file.metadata().map_err(unreadable)?.mode() & 0o077 != 0 {
            return Err(error!(Io, "other users have access to the secret in {name}; use chmod go-rwx"));
        }
        if file.take(LONGEST as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)? > LONGEST {
            return Err(error!(InvalidArgument, "the secret in {name} has more than {LONGEST} bytes"));
        }
        Secret::new(bytes.strip_suffix(b"\n").unwrap_or(&bytes)).map_err(|failure| failure.within(name))
    }

    /// A hash compares in constant time.
    pub(super) fn proof(&self, role: Role, executors: &Nonce, controllers: &Nonce) -> blake3::Hash {
        blake3::Hasher::new_keyed(&self.0).update(&[role as u8]).update(executors).update(controllers).finalize()
    }
}
