//! Address space and page protection.
//!
//! This uses `libc` directly. It needs fixed addresses, overlays and partial protection, which `memmap2` does not offer.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::FileExt;

use super::file::temporary_files;

/// What may be done with a page.
#[allow(missing_docs)]
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Protection {
    pub read: bool,
    pub write: bool,
    pub execute: bool,
}

#[allow(missing_docs)]
impl Protection {
    pub const READ: Protection = Protection { read: true, write: false, execute: false };
    pub const READ_WRITE: Protection = Protection { write: true, ..Protection::READ };
    pub const READ_EXECUTE: Protection = Protection { execute: true, ..Protection::READ };

    fn bits(self) -> c_int {
        let bit = |wanted, bit| if wanted { bit } else { 0 };
        bit(self.read, libc::PROT_READ) | bit(self.write, libc::PROT_WRITE) | bit(self.execute, libc::PROT_EXEC)
    }
}

/// The size of a page in this process.
pub fn page_size() -> u64 {
    // SAFETY: no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}

/// A range of address space, unmapped on drop.
///
/// It lends out no references, which is what makes changing its pages safe. Methods take whole pages inside it.
pub struct Mapping(Range<u64>);

const PRIVATE: c_int = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;

impl Mapping {
    /// Private, writable, zeroed pages wherever the kernel likes. `align` is a power of two.
    pub fn anywhere(size: u64, align: u64) -> io::Result<Mapping> {
        let slack = align.saturating_sub(page_size());
        let padded = size.checked_add(slack).ok_or(io::ErrorKind::OutOfMemory)?;
        // SAFETY: without MAP_FIXED nothing is replaced.
        let mapped = unsafe { map(0, padded, Protection::READ_WRITE, PRIVATE, None) }?;
        let start = mapped.next_multiple_of(align);
        drop((Mapping(mapped..start), Mapping(start + size..mapped + padded)));
        Ok(Mapping(start..start + size))
    }

    /// The same at exactly `start`, or `None` if that place is taken or forbidden.
    pub fn at(start: u64, size: u64) -> Option<Mapping> {
        // SAFETY: MAP_FIXED_NOREPLACE replaces nothing; an old kernel takes it as a hint, which the filter catches.
        let mapped = unsafe { map(start, size, Protection::READ_WRITE, PRIVATE | libc::MAP_FIXED_NOREPLACE, None) };
        mapped.ok().map(|mapped| Mapping(mapped..mapped + size)).filter(|mapping| mapping.0.start == start)
    }

    /// A shared, writable view of the start of a file.
    pub fn of_file(file: &File, size: u64) -> io::Result<Mapping> {
        // SAFETY: without MAP_FIXED nothing is replaced.
        let start = unsafe { map(0, size, Protection::READ_WRITE, libc::MAP_SHARED, Some((file, 0))) }?;
        Ok(Mapping(start..start + size))
    }

    /// A private, executable view of the start of a file.
    pub fn as_code(file: &File, size: u64) -> io::Result<Mapping> {
        // SAFETY: without MAP_FIXED nothing is replaced.
        let start = unsafe { map(0, size, Protection::READ_EXECUTE, libc::MAP_PRIVATE, Some((file, 0))) }?;
        Ok(Mapping(start..start + size))
    }

    /// The addresses it covers.
    pub fn range(&self) -> Range<u64> {
        self.0.clone()
    }

    /// Replaces some pages with a shared view of a file.
    pub fn overlay(&self, pages: Range<u64>, protection: Protection, file: &File, offset: u64) -> io::Result<()> {
        let size = self.checked(&pages)?.1 as u64;
        // SAFETY: the pages replaced are this mapping's own.
        unsafe { map(pages.start, size, protection, libc::MAP_SHARED | libc::MAP_FIXED, Some((file, offset))) }?;
        Ok(())
    }

    /// Changes the protection of some pages.
    pub fn protect(&self, pages: Range<u64>, protection: Protection) -> io::Result<()> {
        let (start, size) = self.checked(&pages)?;
        // SAFETY: the pages are this mapping's own.
        status(unsafe { libc::mprotect(start, size, protection.bits()) })
    }

    /// Makes writable pages executable instead. A process under `PR_SET_MDWE` may not do that, but it may map a file
    /// as code, so there the pages are replaced with a private view of a copy.
    pub fn make_executable(&self, pages: Range<u64>, protection: Protection) -> io::Result<()> {
        match self.protect(pages.clone(), protection) {
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied && !protection.write => {}
            outcome => return outcome,
        }
        let (start, size) = self.checked(&pages)?;
        check_file_size_limit(size as u64)?;
        // SAFETY: the pages are this mapping's own, and still readable.
        let replace_with = |file: File| unsafe {
            file.write_all_at(std::slice::from_raw_parts(start.cast(), size), 0)?;
            // A refusal could leave a hole where the pages were, so it is found out elsewhere.
            Mapping::as_code(&file, size as u64)?;
            map(pages.start, size as u64, protection, libc::MAP_PRIVATE | libc::MAP_FIXED, Some((&file, 0))).map(drop)
        };
        (memory_file(0).and_then(replace_with))
            .or_else(|cause| temporary_files().find_map(|file| file.and_then(replace_with).ok()).ok_or(cause))
    }

    /// Replaces some pages, whatever they were, with private, writable zeros.
    pub fn replace_with_zeros(&self, pages: Range<u64>) -> io::Result<()> {
        let size = self.checked(&pages)?.1 as u64;
        // SAFETY: the pages replaced are this mapping's own.
        unsafe { map(pages.start, size, Protection::READ_WRITE, PRIVATE | libc::MAP_FIXED, None) }.map(drop)
    }

    /// Gives private pages back to the system. They then read as they were first mapped.
    pub fn discard_private(&self, pages: Range<u64>) -> io::Result<()> {
        self.advise(pages, libc::MADV_DONTNEED)
    }

    /// Gives a file's pages back to the system. They then read as zero in every view.
    pub fn discard_shared(&self, pages: Range<u64>) -> io::Result<()> {
        self.advise(pages, libc::MADV_REMOVE)
    }

    /// Asks for transparent huge pages. Only a hint.
    pub fn prefer_huge_pages(&self) {
        let _ = self.advise(self.range(), libc::MADV_HUGEPAGE);
    }

    fn advise(&self, pages: Range<u64>, advice: c_int) -> io::Result<()> {
        let (start, size) = self.checked(&pages)?;
        // SAFETY: the pages are this mapping's own.
        status(unsafe { libc::madvise(start, size, advice) })
    }

    fn checked(&self, pages: &Range<u64>) -> io::Result<(*mut c_void, usize)> {
        if self.0.start <= pages.start && pages.start <= pages.end && pages.end <= self.0.end {
            Ok((pages.start as *mut c_void, (pages.end - pages.start) as usize))
        } else {
            Err(io::ErrorKind::InvalidInput.into())
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if !self.0.is_empty() {
            // SAFETY: the range is this mapping's own.
            unsafe { libc::munmap(self.0.start as *mut c_void, (self.0.end - self.0.start) as usize) };
        }
    }
}

/// # Safety
/// With `MAP_FIXED`, the range must be the caller's to replace.
unsafe fn map(at: u64, size: u64, protection: Protection, flags: c_int, file: Option<(&File, u64)>) -> io::Result<u64> {
    let (descriptor, offset) = file.map_or((-1, 0), |(file, offset)| (file.as_raw_fd(), offset as libc::off_t));
    // SAFETY: the caller's promise.
    match unsafe { libc::mmap(at as *mut c_void, size as usize, protection.bits(), flags, descriptor, offset) } {
        libc::MAP_FAILED => Err(io::Error::last_os_error()),
        start => Ok(start as u64),
    }
}

fn status(returned: c_int) -> io::Result<()> {
    if returned < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Growing a file past the process's limit raises SIGXFSZ, even if the file is only memory.
pub(super) fn check_file_size_limit(size: u64) -> io::Result<()> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is writable.
    status(unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) })?;
    if size > limit.rlim_cur { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(()) }
}

/// An anonymous file of zeros.
pub fn memory_file(size: u64) -> io::Result<File> {
    check_file_size_limit(size)?;
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::memfd_create(c"jitney".as_ptr(), libc::MFD_CLOEXEC) };
    status(descriptor)?;
    // SAFETY: the descriptor is new, so nothing else owns it.
    let file = unsafe { File::from_raw_fd(descriptor) };
    file.set_len(size)?;
    Ok(file)
}

/// Faults a large buffer in with one call, which costs far less than a fault for each page. Only a hint.
pub fn prefault(buffer: &mut [MaybeUninit<u8>]) {
    const WORTH_A_SYSTEM_CALL: usize = 64 << 10;
    if buffer.len() >= WORTH_A_SYSTEM_CALL {
        let skipped = buffer.as_ptr().align_offset(page_size() as usize);
        let pages = &mut buffer[skipped..];
        // SAFETY: the buffer is writable, and populating it changes no byte.
        unsafe { libc::madvise(pages.as_mut_ptr().cast(), pages.len(), libc::MADV_POPULATE_WRITE) };
    }
}
