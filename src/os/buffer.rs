//! Input bytes that are ours to keep.

use std::any::Any;
use std::io;
use std::ops::Deref;

use super::Mapping;

const HUGE_PAGE: usize = 2 << 20;

/// Immutable bytes.
pub struct Buffer(Storage);

enum Storage {
    Heap(Vec<u8>),
    Mapped(Mapping, usize),
    /// With the address and length of its bytes, which are read too often to ask for each time.
    Foreign(Box<dyn Any + Send + Sync>, usize, usize),
}

impl Buffer {
    /// Keeps something that holds bytes, with no copy.
    ///
    /// # Safety
    /// Its bytes neither move nor change while it lives.
    pub unsafe fn holding(holder: impl AsRef<[u8]> + Any + Send + Sync) -> Buffer {
        let holder = Box::new(holder);
        let bytes = (*holder).as_ref();
        let address = bytes.as_ptr() as usize;
        let size = bytes.len();
        Buffer(Storage::Foreign(holder, address, size))
    }

    /// What [`Buffer::holding`] was given, if it is of this type.
    pub fn into_holder<T: Any>(self) -> Option<T> {
        match self.0 {
            Storage::Foreign(holder, ..) => holder.downcast().ok().map(|holder| *holder),
            Storage::Heap(_) | Storage::Mapped(..) => None,
        }
    }

    /// Copying a large input is mostly page faults, so it gets huge pages where the system has them.
    pub fn copy_of(bytes: &[u8]) -> io::Result<Buffer> {
        if bytes.len() < HUGE_PAGE / 2 {
            let mut copy = Vec::new();
            copy.try_reserve_exact(bytes.len())?;
            copy.extend_from_slice(bytes);
            return Ok(copy.into());
        }
        let mapping = Mapping::anywhere(bytes.len().next_multiple_of(HUGE_PAGE) as u64, HUGE_PAGE as u64)?;
        mapping.prefer_huge_pages();
        // SAFETY: the mapping is new, writable and at least this long.
        let copy = unsafe { std::slice::from_raw_parts_mut(mapping.range().start as *mut _, bytes.len()) };
        super::prefault(copy);
        copy.write_copy_of_slice(bytes);
        Ok(Buffer(Storage::Mapped(mapping, bytes.len())))
    }
}

impl From<Vec<u8>> for Buffer {
    fn from(bytes: Vec<u8>) -> Buffer {
        Buffer(Storage::Heap(bytes))
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.0 {
            Storage::Heap(bytes) => bytes,
            // SAFETY: the promise that came with the holder.
            Storage::Foreign(_, address, size) => unsafe { std::slice::from_raw_parts(*address as _, *size) },
            // SAFETY: that many bytes were written, and nothing else has the mapping.
            Storage::Mapped(mapping, size) => unsafe { std::slice::from_raw_parts(mapping.range().start as _, *size) },
        }
    }
}
