//! Makes a function's body at its first call: once, while the other threads that call it wait.
//!
//! They wait in the session, because the thread that makes the body may in turn be waiting for their constructors.

use std::ffi::CString;
use std::io::Write;
use std::ops::Range;
use std::sync::{Arc, MutexGuard};

use super::Event;
use super::module::{Body, Origin, State, StubbedModule};
use crate::compile::counters::TABLE;
use crate::error::{Error, Named, Result, error};
use crate::os::{ThreadId, finally, holding};
use crate::session::Session;

impl StubbedModule {
    /// Where the call is to go, or zero.
    pub fn first_call(self: &Arc<Self>, function: u32) -> u64 {
        if function as usize >= self.state().functions.len() {
            return 0;
        }
        let target = self.tiers.with_session(|session| {
            let target = self.body_of(session, function as usize)?;
            if let Origin::Foreign(_) = self.origin {
                self.count_foreign_call(session)?;
            }
            Ok(target)
        });
        target.unwrap_or_else(|failure| self.fail_call(function, failure))
    }

    fn body_of(&self, session: &Session, function: usize) -> Result<u64> {
        let mut state = self.wait_for_other_thread(session, function)?;
        let batch = match (&self.origin, state.functions[function].body) {
            (_, body) if !body.is_unmade() => return Ok(state.functions[function].target),
            // The host compiles all of a module at once.
            (Origin::Foreign(_), Body::Missing) => 0..state.functions.len(),
            (Origin::Foreign(_), _) => return Err(error!(InUse, "it is called in order to produce it")),
            // Linking a body may run constructors, and one of those may call it. That call links it once more.
            _ => function..function + 1,
        };
        for claimed in state.functions[batch.clone()].iter_mut().filter(|it| it.body.is_unmade()) {
            claimed.body = Body::Compiling(ThreadId::current());
        }
        drop(state);
        let make = || match &self.origin {
            Origin::Foreign(foreign) => self.link_foreign_bodies(session, foreign),
            Origin::Forward(forward) => self.link_forward(session, forward),
            _ => self.link_body(session, function as u32),
        };
        finally(make, || self.release(session, batch))?;
        match self.state().functions[function].target {
            0 => Err(error!(InvalidObject, "the object does not define it as a function")),
            target => Ok(target),
        }
    }

    /// Returns when no other thread is making the body, or if waiting for that would deadlock.
    fn wait_for_other_thread(&self, session: &Session, function: usize) -> Result<MutexGuard<'_, State>> {
        loop {
            let state = self.state();
            let Body::Compiling(worker) = state.functions[function].body else { return Ok(state) };
            if worker.is_left_behind() {
                return Err(error!(InUse, "another thread was compiling it when the process forked"));
            }
            let Some(sleep) = session.wait_for_thread(worker) else { return Ok(state) };
            drop(state);
            sleep.wait();
        }
    }

    /// Leaves those of the functions that this thread claimed and did not make to the next call.
    fn release(&self, session: &Session, batch: Range<usize>) {
        for function in &mut self.state().functions[batch] {
            if function.body == Body::Compiling(ThreadId::current()) {
                function.body = Body::Missing;
            }
        }
        session.wake_waiters();
    }

    fn link_body(&self, session: &Session, function: u32) -> Result<()> {
        let mut first = match &self.origin {
            Origin::Lazy(lazy) => session.driver().compile_lazy_function(lazy, function, self.compile_options())?,
            _ => session.driver().compile_function(self.split()?, function, self.compile_options())?,
        };
        self.tiered.iter().filter_map(|it| it.header.as_deref()).try_for_each(|&header| first.attach(header))?;
        holding(self.extend(session)?, |extension| {
            extension.link(first.object, &[])?;
            let table = first.counted.and_then(|counted| Some((counted, extension.address_of(TABLE)?)));
            let bodies = self.bodies_in(extension);
            let mut state = self.state();
            if state.functions[function as usize].body.is_unmade() {
                let code = state.codes.add(extension.keep(), 1, Vec::new(), None);
                table
                    .into_iter()
                    .for_each(|(counted, address)| state.counters.add(counted.into(), Some((code, address))));
                self.switch(&mut state, extension, &bodies, Body::First, Some(code))?;
                self.tiers.record(Event::FirstCall);
            }
            Ok(())
        })
    }

    /// Where the host wants a call to go that has no body to go to, or zero.
    fn fail_call(&self, function: u32, failure: Error) -> u64 {
        let name = self.name_of(function);
        let failure = failure.within(format_args!("the first call of {}", Named(name)));
        match self.tiers.hooks().lazy_failure {
            Some(handler) => handler(&CString::new(name).unwrap_or_default(), failure),
            None => {
                // The trap that follows would say nothing of its cause.
                std::io::stderr().write_all(format!("jitney: {failure}\n").as_bytes()).ok();
                0
            }
        }
    }
}
