//! Bodies and addresses that the host supplies.

use std::sync::Arc;

use super::Runtime;
use super::module::{Body, NewModule, Origin, Stub, StubbedModule, Stubs};
use super::stubs::{StubWriter, Target};
use crate::compile::Source;
use crate::error::{Quoted, Result, error};
use crate::link::{Symbol, SymbolList};
use crate::os::holding;
use crate::session::{LibraryId, ModuleId, ModuleOptions};

impl Runtime {
    /// Defines a name as a stub that jumps to an address, as a module of its own.
    pub fn define_redirectable(&self, library: LibraryId, name: &[u8], target: u64) -> Result<ModuleId> {
        let mut writer = StubWriter::new(self.arch(), None)?;
        let offset = writer.add(Target::Address(target), 1);
        let export = Some(Symbol { is_function: true, ..Symbol::absolute(0) });
        let mut stubs = SymbolList::default();
        stubs.push(name, Stub { function: 0, offset, export })?;
        let mut options = ModuleOptions::default();
        options.compile.is_swappable = true;
        let id = self.tiers.new_module_id();
        let (stubs, bodies) = (Some(Stubs { writer, names: stubs }), vec![Body::Replaced]);
        let new =
            NewModule { id, options, origin: Origin::Host, base: None, stubs, bodies, tiered: None, counted: None };
        new.insert(&self.tiers, self, library)
    }

    /// Sends the calls of a redirectable symbol, or of a swappable module's function, to an address.
    pub fn redirect(&self, id: ModuleId, name: &[u8], target: u64) -> Result<()> {
        let module = self.swappable(id)?;
        let Some(&function) = module.functions().get(name) else {
            return Err(module.blame(error!(SymbolNotFound, "no function {} can be redirected", Quoted(name))));
        };
        self.link_module(id)?;
        let extension = module.extend(self)?;
        module.switch(&mut module.state(), &extension, &[(function, target)], Body::Replaced, None)
    }

    /// Replaces a swappable module's functions with those of the same names in some IR.
    pub fn replace(&self, id: ModuleId, source: Source) -> Result<()> {
        let module = self.swappable(id)?;
        let compile = || self.driver().compile_replacement(module.split()?, source, module.compile_options());
        let object = compile().map_err(|failure| module.blame(failure.within("the replacement")))?;
        self.link_module(id)?;
        holding(module.extend(self)?, |extension| {
            extension.link(object, &[])?;
            let bodies = module.bodies_in(extension);
            if bodies.is_empty() {
                let failure = error!(InvalidArgument, "the replacement defines none of the functions");
                return Err(module.blame(failure));
            }
            let state = &mut *module.state();
            state.version += 1;
            let code = state.codes.add(extension.keep(), state.version, Vec::new(), None);
            module.switch(state, extension, &bodies, Body::Replaced, Some(code))
        })
    }

    fn swappable(&self, id: ModuleId) -> Result<Arc<StubbedModule>> {
        match self.stubbed(id) {
            Ok(module) if module.compile_options().is_swappable => Ok(module),
            _ => Err(error!(InvalidArgument, "the module was not added as swappable")),
        }
    }
}
