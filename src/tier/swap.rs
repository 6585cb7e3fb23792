//! Bodies and addresses that the host supplies.

use std::sync::Arc;

use super::Runtime;
use super::unit::{Body, Unit};
use crate::compile::Source;
use crate::error::{Quoted, Result, error};
use crate::os::holding;
use crate::session::ModuleId;

impl Runtime {
    /// Sends the calls of a redirectable symbol, or of a swappable module's function, to an address.
    pub fn redirect(&self, module: ModuleId, name: &[u8], target: u64) -> Result<()> {
        let unit = self.swappable(module)?;
        let missing = || unit.options.blame(error!(SymbolNotFound, "no function {} can be redirected", Quoted(name)));
        let function = *unit.functions.get(name).ok_or_else(missing)?;
        self.link_module(module)?;
        let annex = unit.open_annex(self)?;
        unit.switch(&mut unit.state(), &annex, &[(function, target)], Body::Replaced, None)
    }

    /// Replaces a swappable module's functions with those of the same names in some IR.
    pub fn replace(&self, module: ModuleId, source: Source) -> Result<()> {
        let unit = self.swappable(module)?;
        let compile = || self.driver().compile_replacement(&unit.ir()?.first, source, unit.compile_options());
        let object = compile().map_err(|failure| unit.options.blame(failure.within("the replacement")))?;
        self.link_module(module)?;
        holding(unit.open_annex(self)?, |annex| {
            annex.link(object, std::iter::empty())?;
            let bodies = unit.bodies_in(annex);
            if bodies.is_empty() {
                return Err(unit
                    .options
                    .blame(error!(InvalidArgument, "the replacement defines none of the functions")));
            }
            let mut state = unit.state();
            state.version += 1;
            let version = state.version;
            let code = state.codes.add(annex.keep(), version, Vec::new());
            unit.switch(&mut state, annex, &bodies, Body::Replaced, Some(code))
        })
    }

    fn swappable(&self, module: ModuleId) -> Result<Arc<Unit>> {
        let unit = self.unit_of(module).ok().filter(|unit| unit.compile_options().is_swappable);
        unit.ok_or_else(|| error!(InvalidArgument, "the module was not added as swappable"))
    }
}
