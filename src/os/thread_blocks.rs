//! The thread-local storage that the C library keeps for the program and its shared libraries.

use std::ffi::c_void;
use std::ops::Range;

use super::page_size;

/// One library's thread-locals.
pub struct ThreadBlock {
    /// The C library's number for it.
    pub library: u64,
    /// Where the calling thread's copy is.
    pub addresses: Range<u64>,
    /// Of every thread's copy.
    pub align: u64,
    /// It is at one offset from every thread's pointer.
    pub is_static: bool,
    /// What new threads get a copy of.
    image: Range<u64>,
    /// The pages that the loader made read-only after relocating them.
    protected: Range<u64>,
}

/// The blocks that the calling thread has.
pub fn library_thread_blocks() -> Vec<ThreadBlock> {
    extern "C" fn visit(library: *mut libc::dl_phdr_info, _size: usize, blocks: *mut c_void) -> i32 {
        // SAFETY: the loader describes a loaded library, and passes the vector from below.
        unsafe { (*blocks.cast::<Vec<ThreadBlock>>()).extend(ThreadBlock::of(&*library)) };
        0
    }
    let mut blocks = Vec::new();
    // SAFETY: the vector outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut blocks).cast()) };
    blocks
}

/// The start of this thread's block for a library from [`library_thread_blocks`].
pub fn library_thread_block(library: u64) -> u64 {
    unsafe extern "C" {
        fn __tls_get_addr(library_and_offset: &[u64; 2]) -> u64;
    }
    // SAFETY: the number is a loaded library's, since `dlsym` keeps what it has found a symbol in loaded.
    unsafe { __tls_get_addr(&[library, 0]) }
}

impl ThreadBlock {
    /// # Safety
    /// The library is loaded.
    unsafe fn of(library: &libc::dl_phdr_info) -> Option<ThreadBlock> {
        const FLAGS: u64 = 30;
        const STATIC_TLS: u64 = 0x10;
        let start = Some(library.dlpi_tls_data as u64).filter(|&start| start != 0)?;
        // SAFETY: the caller's promise.
        let headers = unsafe { std::slice::from_raw_parts(library.dlpi_phdr, library.dlpi_phnum.into()) };
        let find = |kind| headers.iter().find(|it| it.p_type == kind).map(|it| (library.dlpi_addr + it.p_vaddr, it));
        let (image, header) = find(libc::PT_TLS)?;
        // SAFETY: the caller's promise. The dynamic section is pairs of a tag and a value.
        let entries = find(libc::PT_DYNAMIC).map_or(&[][..], |(address, dynamic)| unsafe {
            std::slice::from_raw_parts(address as *const [u64; 2], dynamic.p_memsz as usize / 16)
        });
        // SAFETY: no preconditions.
        let is_program = library.dlpi_phdr as u64 == unsafe { libc::getauxval(libc::AT_PHDR) };
        let protected =
            find(libc::PT_GNU_RELRO).map_or(0..0, |(start, it)| page_of(start)..page_of(start + it.p_memsz));
        Some(ThreadBlock {
            library: library.dlpi_tls_modid as u64,
            addresses: start..start + header.p_memsz,
            align: header.p_align,
            is_static: is_program || entries.iter().any(|&[tag, flags]| tag == FLAGS && flags & STATIC_TLS != 0),
            image: image..image + header.p_filesz,
            protected,
        })
    }

    /// Changes what new threads find at an offset, if the image goes that far.
    ///
    /// # Safety
    /// The library is still loaded, those bytes are the caller's, and no thread is being made.
    pub unsafe fn write_image(&self, offset: u64, bytes: &[u8]) -> Option<()> {
        let start = self.image.start + offset;
        let end = Some(start + bytes.len() as u64).filter(|&end| end <= self.image.end)?;
        let pages = page_of(start).max(self.protected.start)..end.min(self.protected.end);
        // SAFETY: the caller's promise. The pages end as the loader left them.
        unsafe {
            let protect = |protection| {
                pages.is_empty() || libc::mprotect(pages.start as _, (pages.end - pages.start) as _, protection) == 0
            };
            protect(libc::PROT_READ | libc::PROT_WRITE).then(|| {
                std::ptr::copy_nonoverlapping(bytes.as_ptr(), start as *mut u8, bytes.len());
                protect(libc::PROT_READ);
            })
        }
    }
}

fn page_of(address: u64) -> u64 {
    address / page_size() * page_size()
}
