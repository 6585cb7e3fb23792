//! The address of a REPL's function: a redirectable stub that looks its name up if it is called with no definition.

use std::ffi::CString;
use std::sync::{Arc, Weak};

use super::Repl;
use super::names::Target;
use crate::compile::Shape;
use crate::error::{Code, Named, Result, error};
use crate::link::SymbolList;
use crate::session::{ModuleOptions, Session};
use crate::tier::STUB_SUFFIX;
use crate::tier::module::{self, Body, NewModule, Origin, StubbedModule, Stubs};
use crate::tier::stubs::StubWriter;
use crate::tier::upcalls::first_call_target;

pub struct Stub {
    pub shape: Shape,
    pub target: Target,
    module: Arc<StubbedModule>,
}

/// What such a stub's first call needs.
pub struct Forward {
    repl: Weak<Repl>,
    shape: Shape,
}

impl Stub {
    /// Adds and links one.
    pub fn new(repl: &Arc<Repl>, session: &Session, name: &[u8], shape: &Shape) -> Result<Stub> {
        let (id, mut writer) =
            (repl.tiers.new_module_id(), StubWriter::new(session.arch(), session.executor().upcalls())?);
        let mut names = SymbolList::default();
        names
            .push(name, module::Stub { function: 0, offset: writer.add(first_call_target(id, 0), 1), export: None })?;
        let options = ModuleOptions {
            name: Some([name, STUB_SUFFIX].concat().into()),
            unlisted: Some(Arc::new([name.into()].into())),
            ..ModuleOptions::default()
        };
        let origin = Origin::Forward(Box::new(Forward { repl: Arc::downgrade(repl), shape: shape.clone() }));
        let (stubs, bodies) = (Some(Stubs { writer, names }), vec![Body::Missing]);
        let new = NewModule { id, options, origin, base: None, stubs, bodies, tiered: None, counted: None };
        let module = new.insert(&repl.tiers, session, repl.library)?;
        session.link_module(module).inspect_err(|_| _ = session.remove_modules(&[module]))?;
        let found = session.unlisted_symbols(module)?.remove(name).zip(repl.tiers.module(id));
        let (symbol, stubbed) = found.ok_or_else(|| error!(Internal, "a stub is lost"))?;
        Ok(Stub { shape: shape.clone(), target: Target { module, symbol }, module: stubbed })
    }

    /// Sends its calls to an address, or has the next one look the name up.
    pub fn aim(&self, session: &Session, address: Option<u64>) -> Result<()> {
        let reenter = || session.executor().upcalls().map_or(0, |upcalls| upcalls.reenter);
        let (target, body) = address.map_or_else(|| (reenter(), Body::Missing), |address| (address, Body::Replaced));
        let extension = self.module.extend(session)?;
        self.module.switch(&mut self.module.state(), &extension, &[(0, target)], body, None)
    }
}

impl StubbedModule {
    /// Finds what no input has defined with the stub's signature: an object or the host may have since.
    pub(in crate::tier) fn link_forward(&self, session: &Session, forward: &Forward) -> Result<()> {
        let (name, called) = (self.name_of(0), &forward.shape);
        if let Some(defined) = forward.repl.upgrade().and_then(|repl| repl.current_shape(name))
            && !called.accepts(&defined)
        {
            return Err(error!(UndefinedSymbol, "{} is called as {called}, but is {defined}", Named(name)).about(name));
        }
        let place = self.place().ok_or_else(|| error!(Internal, "a module is not in its session"))?;
        let address = match session.link_late(place.module, &CString::new(name).unwrap_or_default()) {
            Err(failure) if failure.code() == Code::SymbolNotFound => {
                Err(failure.restated(Code::UndefinedSymbol, format_args!("{} is not defined yet", Named(name))))
            }
            outcome => outcome,
        }?;
        let extension = self.extend(session)?;
        let state = &mut *self.state();
        if state.functions[0].body.is_unmade() {
            self.switch(state, &extension, &[(0, address)], Body::Replaced, None)?;
        }
        Ok(())
    }
}
