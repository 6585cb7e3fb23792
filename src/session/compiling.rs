//! The session's use of the compile driver.

use std::sync::Arc;

use super::{Compilation, LibraryId, Materialization, Materializer, ModuleId, ModuleOptions, Session};
use crate::compile::{CompileOptions, Driver, Job, Source};
use crate::error::{Result, error};
use crate::os::lock;

impl Materializer for Job {
    fn materialize(self: Box<Self>, session: &Session, materialization: Materialization) {
        let object = session.driver.run(*self).and_then(|bytes| session.read_object(|| Ok(bytes.into())));
        session.deliver(materialization, object);
    }
}

impl Session {
    /// What compiles its IR.
    pub fn driver(&self) -> &Driver {
        &self.driver
    }

    /// Compiles IR whole, to an object that can be saved.
    pub fn compile(&self, source: Source, options: &ModuleOptions) -> Result<Vec<u8>> {
        let compile_options = self.compile_options(self.main_library, &options.compile);
        self.driver.compile(source, compile_options).map_err(|failure| options.blame(failure))
    }

    /// Adds IR as any module. Until it is removed, the IR that is added to the library can inline its functions.
    pub fn add_inlinable(&self, library: LibraryId, bytes: &[u8], options: &ModuleOptions) -> Result<ModuleId> {
        if options.is_private || options.compile.is_swappable {
            return Err(options.blame(error!(InvalidArgument, "what others inline cannot be private or swappable")));
        }
        let mut compile = self.compile_options(library, &options.compile);
        let (bodies, module) =
            self.driver.read_inline_library(bytes, &mut compile).map_err(|failure| options.blame(failure))?;
        let module = self.add_ir_with(library, Source::Module(module), Compilation::OnDemand, options, compile)?;
        lock(&self.inline_libraries).push((library, module, Arc::new(bodies)));
        Ok(module)
    }

    pub(super) fn compile_options(&self, library: LibraryId, own: &CompileOptions) -> CompileOptions {
        let mut options = own.or(&self.defaults);
        options.names_functions = self.read().listeners.iter().any(|listener| listener.needs_names());
        let mut libraries = lock(&self.inline_libraries);
        libraries.retain(|(_, module, _)| self.has_module(*module));
        options.inline_libraries = libraries.iter().filter(|it| it.0 == library).map(|it| it.2.clone()).collect();
        options
    }
}
