//! Compiles a function at its first call.

use std::ffi::CStr;
use std::ops::Range;
use std::sync::{Arc, MutexGuard};

use super::Event;
use super::unit::{Body, State, Unit};

use crate::error::{Error, Quoted, Result, error};
use crate::os::{ThreadId, finally, holding};
use crate::session::{Annex, Session};

impl Unit {
    /// Where the call is to go, or zero.
    pub fn first_call(self: &Arc<Self>, function: u32) -> u64 {
        if let Some(foreign) = &self.foreign {
            return self.answer_foreign_call(foreign, function);
        }
        let Some(ir) = self.ir.as_ref().filter(|_| (function as usize) < self.state().functions.len()) else {
            return 0;
        };
        let outcome = self.tiers.with_session(|session| {
            let mut state = self.await_body(session, function)?;
            match &mut state.functions[function as usize] {
                // Linking the body may run constructors, and one of those may call it. That call links it once more.
                it if it.body.is_unmade() => it.body = Body::Compiling(ThreadId::current()),
                it => return Ok(it.target),
            }
            drop(state);
            let make = || {
                let object = session.driver().compile_function(&ir.first, function, self.compile_options())?;
                holding(self.open_annex(session)?, |annex| self.link_first_body(annex, object, function))
            };
            finally(make, || self.end_claim(session, function as usize..function as usize + 1))
        });
        outcome.unwrap_or_else(|failure| self.fail_call(ir.first.entries.c_name(function), failure))
    }

    /// Waits while another thread is making a function's body, unless that would deadlock. The waiting is the
    /// session's, since that thread may in turn be waiting for this one's constructors.
    pub fn await_body(&self, session: &Session, function: u32) -> Result<MutexGuard<'_, State>> {
        loop {
            let state = self.state();
            let sleep = match state.functions.get(function as usize).map(|it| it.body) {
                Some(Body::Compiling(maker)) if maker.is_left_behind() => {
                    return Err(error!(InUse, "another thread was compiling it when the process forked"));
                }
                Some(Body::Compiling(maker)) => session.follow(maker),
                _ => None,
            };
            let Some(sleep) = sleep else { return Ok(state) };
            drop(state);
            sleep.wait();
        }
    }

    /// Leaves those of the functions that this thread claimed and did not make to the next call.
    pub fn end_claim(&self, session: &Session, functions: Range<usize>) {
        let (mut state, this_thread) = (self.state(), Body::Compiling(ThreadId::current()));
        state.functions[functions]
            .iter_mut()
            .filter(|it| it.body == this_thread)
            .for_each(|it| it.body = Body::Missing);
        drop(state);
        session.wake_followers();
    }

    /// Where the host wants a call to go that has no body to go to, or zero.
    pub fn fail_call(&self, name: &CStr, failure: Error) -> u64 {
        let failure = failure.within(format_args!("the first call of {}", Quoted(name.to_bytes())));
        self.tiers.hooks().lazy_failure.map_or(0, |handler| handler(name, failure))
    }

    fn link_first_body(&self, annex: &Annex, object: Vec<u8>, function: u32) -> Result<u64> {
        annex.link(object, std::iter::empty())?;
        let (bodies, mut state) = (self.bodies_in(annex), self.state());
        if state.functions[function as usize].body.is_unmade() {
            let code = state.codes.add(annex.keep(), 1, Vec::new());
            self.switch(&mut state, annex, &bodies, Body::First, Some(code))?;
            self.tiers.record(Event::FirstCall);
        }
        let target = state.functions[function as usize].target;
        drop(state);
        Ok(target)
    }
}
