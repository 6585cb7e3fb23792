//! One module's functions, and which body each has now.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use hashbrown::HashMap;

use super::foreign::Foreign;
use super::old_code::{CodeId, Codes};
use super::requests::Requests;
use super::{Event, Tiers};
use crate::compile::split::{STUB_PREFIX, Upcall};
use crate::compile::{CompileOptions, Split};
use crate::error::{Result, error};
use crate::os::{ThreadId, lock};
use crate::session::{Annex, FamilyId, LibraryId, ModuleId, ModuleOptions, Session};

/// The start of the stubs' records.
pub const RECORDS: &[u8] = b"jitney.records";

pub struct Unit {
    pub tiers: Arc<Tiers>,
    pub id: u64,
    pub options: ModuleOptions,

    /// A redirectable symbol has neither.
    pub ir: Option<Ir>,
    pub foreign: Option<Arc<Foreign>>,
    /// By name, also that of an alias.
    pub functions: HashMap<Box<[u8]>, u32>,
    /// The bytes from one slot to the next.
    pub record_size: u64,
    /// Known from when the session has it.
    pub place: OnceLock<(LibraryId, ModuleId, FamilyId)>,
    pub state: Mutex<State>,
}

pub struct Ir {
    /// What version 1 is made of. Functions and loops have its indices.
    pub first: Split,
    /// What later versions are made of, if a profiler hook has changed `first`.
    pub original: Option<Split>,
    pub upcall: Upcall,
}

pub struct State {
    pub version: u64,
    pub functions: Vec<Function>,
    pub codes: Codes,
    pub requests: Requests,
    /// Those that came through an unresolved stub of a foreign module.
    pub counted_calls: u64,
}

#[derive(Clone, Copy)]
pub struct Function {
    pub body: Body,
    /// What was last put in its slot, and the annex that this is in.
    pub target: u64,
    pub code: Option<CodeId>,
    /// The optimizer has failed on it or can do nothing for it, and is not to be asked again for its being hot.
    pub is_left_alone: bool,
}

impl Function {
    pub fn awaits_optimizer(&self) -> bool {
        self.body == Body::First && !self.is_left_alone
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Body {
    Missing,
    Compiling(ThreadId),
    First,
    Optimized,
    /// The host's, so the IR no longer says what it does.
    Replaced,
}

impl Body {
    pub fn is_unmade(self) -> bool {
        matches!(self, Body::Missing | Body::Compiling(_))
    }
}

impl State {
    pub fn new(bodies: impl Iterator<Item = Body>) -> Mutex<State> {
        let functions = bodies.map(|body| Function { body, target: 0, code: None, is_left_alone: false }).collect();
        Mutex::new(State {
            version: 1,
            functions,
            codes: Codes::default(),
            requests: Requests::default(),
            counted_calls: 0,
        })
    }
}

impl Unit {
    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn version(&self) -> u64 {
        self.state().version
    }

    pub fn ir(&self) -> Result<&Ir> {
        self.ir.as_ref().ok_or_else(|| error!(InvalidArgument, "Jitney has no IR of the module"))
    }

    pub fn compile_options(&self) -> &CompileOptions {
        &self.options.compile
    }

    pub fn place(&self) -> Result<(LibraryId, ModuleId, FamilyId)> {
        self.place.get().copied().ok_or_else(|| error!(Internal, "a unit is not in its session"))
    }

    pub fn open_annex<'a>(&self, session: &'a Session) -> Result<Annex<'a>> {
        session.open_annex(self.place()?.2)
    }

    /// The functions that an annex has bodies for, with their addresses.
    pub fn bodies_in(&self, annex: &Annex) -> Vec<(u32, u64)> {
        let mut bodies = Vec::new();
        annex.for_each_function(|name, address| bodies.extend(self.functions.get(name).map(|&index| (index, address))));
        bodies
    }

    /// Puts addresses in slots. They are in `code`, or if that is `None` in nothing of this unit's.
    pub fn switch(
        &self,
        state: &mut State,
        annex: &Annex,
        targets: &[(u32, u64)],
        body: Body,
        code: Option<CodeId>,
    ) -> Result<()> {
        self.write_slots(annex, targets).map(|()| self.record(state, targets, body, code))
    }

    /// Makes an optimized annex the next version. It calls into `callees` directly.
    pub fn install(&self, annex: &Annex, callees: Vec<CodeId>) -> Result<()> {
        let (mut bodies, mut state) = (self.bodies_in(annex), self.state());
        bodies.retain(|&(function, _)| state.functions[function as usize].body != Body::Replaced);
        if bodies.is_empty() {
            return Ok(());
        }
        state.version += 1;
        let version = state.version;
        let code = state.codes.add(annex.keep(), version, callees);
        self.switch(&mut state, annex, &bodies, Body::Optimized, Some(code))?;
        self.tiers.record(Event::Reoptimization);
        Ok(())
    }

    /// The first half of [`Unit::switch`].
    pub fn write_slots(&self, annex: &Annex, targets: &[(u32, u64)]) -> Result<()> {
        let records = annex.family_address(&[STUB_PREFIX, RECORDS].concat())?;
        let slot = |&(function, target): &(u32, u64)| (records + u64::from(function) * self.record_size, target);
        // SAFETY: those are slots, and the annex keeps them mapped.
        unsafe { annex.process().write_pointers(&Vec::from_iter(targets.iter().map(slot))) }
    }

    /// The second half.
    pub fn record(&self, state: &mut State, targets: &[(u32, u64)], body: Body, code: Option<CodeId>) {
        for &(index, target) in targets {
            code.inspect(|&code| state.codes.hold(code));
            let earlier = std::mem::replace(
                &mut state.functions[index as usize],
                Function { body, target, code, is_left_alone: false },
            );
            earlier.code.inspect(|&code| self.let_go(&mut state.codes, code));
        }
    }
}

impl Drop for Unit {
    fn drop(&mut self) {
        lock(&self.tiers.units).remove(&self.id);
        self.tiers.callers.forget(self.id);
    }
}
