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
        let mut options = ModuleOptions { recipe: self.recipe_of(options).into_owned(), ..options.clone() };
        // It must come before the copy, and not again.
        let transform = options.recipe.transform.replace(Arc::new(|_| Ok(())));
        let read = || {
            if options.is_private || options.settings.is_swappable {
                return Err(error!(InvalidArgument, "what others inline cannot be private or swappable"));
            }
            let module = self.valid_module(Ir::Bytes(bytes), self.settings_of(&options))?;
            transform.map(|transform| transform(&module)).transpose()?;
            options.recipe.controls.fuses.inspect(|&is_allowed| module.set_fusion(is_allowed));
            let digest = digest_of(&module.bitcode());
            Inlinable::new(&module, u128::from_be_bytes(digest)).map(|bodies| (module, digest, Arc::new(bodies)))
        };
        let (module, digest, bodies) = read().map_err(|failure| options.blame(failure))?;
        let module = self.add_ir(library, Ir::Module(module), Compilation::OnDemand, &options)?;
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
