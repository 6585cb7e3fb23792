//! Memory that another process can open by name.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};

use super::{Mapping, stream};

/// The name of a shared-memory object, removed on drop. Mappings of the object outlive it.
pub struct SharedName(CString);

impl SharedName {
    /// Makes and maps an object that only this user can open.
    pub fn create(size: u64) -> io::Result<(SharedName, Mapping)> {
        static CREATED: AtomicU64 = AtomicU64::new(0);
        super::mapping::check_file_size_limit(size)?;
        loop {
            let name =
                CString::new(format!("/jitney_{}_{}", std::process::id(), CREATED.fetch_add(1, Ordering::Relaxed)))?;
            // SAFETY: the name is a C string.
            match stream::owned(unsafe {
                libc::shm_open(name.as_ptr(), libc::O_RDWR | libc::O_CREAT | libc::O_EXCL, 0o600)
            }) {
                Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {}
                opened => {
                    let file = File::from(opened?);
                    let name = SharedName(name);
                    file.set_len(size)?;
                    return Ok((name, Mapping::of_file(&file, size)?));
                }
            }
        }
    }

    /// What to pass to `shm_open`.
    pub fn as_c_str(&self) -> &CStr {
        &self.0
    }
}

impl Drop for SharedName {
    fn drop(&mut self) {
        // SAFETY: the name is a C string.
        unsafe { libc::shm_unlink(self.0.as_ptr()) };
    }
}
