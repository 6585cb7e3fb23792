//! A host's runtime as bitcode, which later modules inline.
//!
//! It is kept split into functions, like a lazy module. An importer then copies only what it calls, where linking the
//! bitcode or reading it lazily would visit every symbol.

use super::{Digest, Driver, Source, digest_of};
use crate::compile::{CompileOptions, Inlinable, IrModule};
use crate::error::Result;
use crate::timing::Phase;

/// What goes in [`CompileOptions::inline_libraries`].
pub struct InlineLibrary {
    /// Stands for it in the cache's keys.
    pub(in crate::compile) digest: Digest,
    bodies: Inlinable,
}

impl Driver {
    /// Reads a runtime. Also gives its module, which has to be added for the calls that are not inlined.
    ///
    /// The transform has to come before the bodies are copied, and not again, so it is taken out of the options.
    pub fn read_inline_library(&self, bytes: &[u8], options: &mut CompileOptions) -> Result<(InlineLibrary, IrModule)> {
        // What calls it is LLVM's by default, and then most of it is never needed.
        if options.compiler.is_none() {
            options.forgo_tiers();
        }
        let module = self.read(Source::Bytes(bytes), options)?;
        if let Some(transform) = options.transform.take() {
            transform(&module)?;
        }
        if let Some(is_allowed) = options.fuses {
            module.set_fusion(is_allowed);
        }
        let digest = digest_of(&module.bitcode());
        let bodies = Inlinable::new(&module, u128::from_be_bytes(digest))?;
        Ok((InlineLibrary { digest, bodies }, module))
    }

    /// Gives a module the bodies that it calls.
    pub(super) fn import_inlinable(&self, module: IrModule, options: &CompileOptions) -> Result<IrModule> {
        if options.inline_libraries.is_empty() {
            return Ok(module);
        }
        let module = module.expendable()?;
        // A later library may call an earlier one.
        for library in options.inline_libraries.iter().rev() {
            self.timers.time(Phase::Optimize, || library.bodies.import_into(&module))?;
        }
        Ok(module)
    }
}
