//! Copies of what should be defined elsewhere, for use if it is not: LLVM's `available_externally` definitions.
//!
//! ELF has no such binding, so Jitney's compilers write each as a weak definition in a section with one of these names.
//! To another linker that is what it is. Here it is offered to nobody, and serves its own object only when the search for
//! its name has found nothing, not even in the process.
//!
//! The object has to carry them: only the link shows whether they exist elsewhere, and it must stay fit for the cache.

use super::object::Meaning;
use super::{Import, Location, Object, Reach};
use crate::error::Result;

/// The section of such functions.
pub const AVAILABLE_CODE: &[u8] = b".text.jitney.available";
/// The section of such constants.
pub const AVAILABLE_DATA: &[u8] = b".rodata.jitney.available";

impl Object {
    /// Makes a copy's name a weak import. That alone would pull no archive member, so an unused one goes with it.
    pub(super) fn import_available(&mut self, name: &[u8], copy: Location) -> Result<Meaning> {
        let import =
            Import { is_weak: false, is_used: false, has_own_copy: false, is_thread_local: false, reach: Reach::Any };
        self.imports.push(name, import)?;
        let index = self.imports.push(name, Import { is_weak: true, ..import })?;
        self.available.push((index, copy));
        Ok(Meaning::Import(index))
    }

    /// The copy that stands in for an import which was not found.
    pub(super) fn available_copy(&self, import: u32) -> Option<Location> {
        let position = self.available.binary_search_by_key(&import, |&(index, _)| index).ok()?;
        Some(self.available[position].1)
    }
}
