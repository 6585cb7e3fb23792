//! Runtimes: bitcode that a library's later modules inline.

use std::sync::Arc;

use super::{Compilation, Digest, Ir, LibraryId, ModuleId, ModuleOptions, Session, digest_of};
use crate::compile::Inlinable;
use crate::error::{Result, error};
use crate::os::lock;

#[derive(Clone)]
pub(super) struct Runtime {
    library: LibraryId,
    module: ModuleId,
    pub digest: Digest,
    pub bodies: Arc<Inlinable>,
}

impl Session {
    /// Adds IR as any module. Until it is removed, the IR that is added to the library can inline its functions.
    pub fn add_inlinable(&self, library: LibraryId, bytes: &[u8], options: &ModuleOptions) -> Result<ModuleId> {
        let digest = digest_of(bytes);
        let read = || {
            if options.is_private || options.settings.is_swappable {
                return Err(error!(InvalidArgument, "what others inline cannot be private or swappable"));
            }
            let module = self.valid_module(Ir::Bytes(bytes), self.settings_of(options))?;
            Inlinable::new(&module, u128::from_be_bytes(digest)).map(|bodies| (module, Arc::new(bodies)))
        };
        let (module, bodies) = read().map_err(|failure| options.blame(failure))?;
        let module = self.add_ir(library, Ir::Module(module), Compilation::OnDemand, options)?;
        lock(&self.runtimes).push(Runtime { library, module, digest, bodies });
        Ok(module)
    }

    /// Also forgets those that were removed.
    pub(super) fn runtimes_of(&self, library: LibraryId) -> Vec<Runtime> {
        let mut runtimes = lock(&self.runtimes);
        runtimes.retain(|runtime| self.has_module(runtime.module));
        runtimes.iter().filter(|runtime| runtime.library == library).cloned().collect()
    }
}
