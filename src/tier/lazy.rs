//! Compiles a function at its first call.

use std::ffi::CStr;
use std::sync::{Arc, PoisonError};

use super::Event;
use super::unit::{Body, Ir, Unit};
use crate::compile::split::Selection;
use crate::compile::{Backend, Settings};
use crate::error::{Error, Quoted, Result};
use crate::os::{ThreadId, background};
use crate::session::{IrSource, Session};

impl Unit {
    /// Where the call is to go, or zero.
    pub fn first_call(self: &Arc<Self>, function: u32) -> u64 {
        if let Some(foreign) = &self.foreign {
            return self.answer_foreign_call(foreign, function);
        }
        let Some(ir) = self.ir.as_ref().filter(|_| (function as usize) < self.state().functions.len()) else {
            return 0;
        };
        let this_thread = Body::Compiling(ThreadId::current());
        // Linking the body may run constructors, and one of those may call it. That call links it once more.
        let is_anothers = |body| matches!(body, Body::Compiling(_)) && body != this_thread;
        let waited =
            self.compiled.wait_while(self.state(), |state| is_anothers(state.functions[function as usize].body));
        let mut state = waited.unwrap_or_else(PoisonError::into_inner);
        match &mut state.functions[function as usize] {
            it if matches!(it.body, Body::Missing | Body::Compiling(_)) => it.body = this_thread,
            it => return it.target,
        }
        drop(state);

        let outcome = self.tiers.session().and_then(|session| self.make_first_body(&session, ir, function));
        outcome.unwrap_or_else(|failure| {
            let mut state = self.state();
            if state.functions[function as usize].body == this_thread {
                state.functions[function as usize].body = Body::Missing;
            }
            drop(state);
            self.compiled.notify_all();
            self.fail_call(ir.first.entries.c_name(function), failure)
        })
    }

    /// Where the host wants a call to go that has no body to go to, or zero.
    pub fn fail_call(&self, name: &CStr, failure: Error) -> u64 {
        let failure = failure.within(format_args!("the first call of {}", Quoted(name.to_bytes())));
        self.tiers.hooks().lazy_failure.map_or(0, |handler| handler(name, failure))
    }

    fn make_first_body(&self, session: &Session, ir: &Ir, function: u32) -> Result<u64> {
        // By now `exit` may have destroyed statics that LLVM's code generator needs.
        let object = if self.settings.backend == Backend::Llvm && !background::is_exiting() {
            let piece = ir.first.copy(Selection::Functions(&[function], &|_| false)).private_copy()?;
            session.optimize(&piece, self.settings.level, self.controls())?;
            ir.first.seal(&piece, Some(&|_| false));
            session.emit(&piece, self.settings.level, self.controls())?
        } else {
            let module = ir.first.copy(Selection::FirstVersion(function));
            ir.first.seal(&module, None);
            let settings = Settings { backend: Backend::Baseline, ..self.settings };
            IrSource { module, settings, controls: self.controls().clone(), is_shared: false }.compile(session)?
        };
        let annex = self.open_annex(session)?;
        annex.link(object, std::iter::empty())?;
        let (bodies, mut state) = (self.bodies_in(&annex), self.state());
        if matches!(state.functions[function as usize].body, Body::Compiling(_)) {
            let code = state.codes.add(annex.keep(), 1, Vec::new());
            self.switch(&mut state, &annex, &bodies, Body::First, Some(code))?;
            self.tiers.record(Event::FirstCall);
        }
        let target = state.functions[function as usize].target;
        drop(state);
        Ok(target)
    }
}
