//! Everything that the session's lock protects, and the few changes that touch several of its parts.

use super::Policies;
use super::lifetime::Ownership;
use super::listeners::Listeners;
use super::loading::MemoryUse;
use super::lookup::Waiting;
use super::symbols::Symbols;
use super::unit::{UnitId, UnitState, Units};
use crate::error::{Error, error};
use crate::os::ThreadId;

pub struct State {
    pub symbols: Symbols,
    pub units: Units,
    pub waiting: Waiting,
    pub listeners: Listeners,
    pub memory: MemoryUse,
    pub ownership: Ownership,
    pub policies: Policies,
    /// See [`Policies::reports_causes_separately`].
    pub failures: Vec<Error>,
    /// How often symbols have moved from one unit to another. A lookup that saw the units before must begin again.
    pub split_count: u64,
}

impl State {
    pub fn new(policies: Policies) -> State {
        State {
            symbols: Symbols::new(policies),
            units: Units::default(),
            waiting: Waiting::default(),
            listeners: Listeners::default(),
            memory: MemoryUse::default(),
            ownership: Ownership::default(),
            policies,
            failures: Vec::new(),
            split_count: 0,
        }
    }

    /// Moves a unit on, publishes its addresses if they are now usable, and wakes the lookups that wait for it.
    pub fn advance(&mut self, unit: UnitId, next: UnitState) {
        let is_usable = next.is_usable();
        self.units[unit].enter(next);
        if is_usable {
            self.symbols.table.publish(&self.units, unit);
        }
        self.waiting.wake(unit);
    }

    /// Fails a unit, if this thread is still working on it.
    pub fn fail_claimed(&mut self, unit: UnitId, failure: &Error) {
        if self.units.get(unit).is_some_and(|it| it.state().worker() == Some(ThreadId::current())) {
            let failure = failure.clone().within(self.describe(unit));
            self.advance(unit, UnitState::Failed(failure));
        }
    }

    /// For a compiled unit that cannot be linked. Returns the lookup's error.
    pub fn fail_link(&mut self, unit: UnitId, cause: Error) -> Error {
        let failure = self.report_cause(unit, cause);
        let is_compiled = self.units.get(unit).is_some_and(|it| it.state().object().is_some());
        if is_compiled && !self.policies.retries_failed_links {
            self.advance(unit, UnitState::Failed(failure.clone()));
        }
        failure
    }

    /// Returns what the lookups that need a failed unit are told.
    pub fn report_cause(&mut self, unit: UnitId, cause: Error) -> Error {
        if !self.policies.reports_causes_separately {
            return cause;
        }
        self.failures.push(cause);
        if self.units.contains_key(unit) {
            error!(CompileFailed, "{} has failed", self.describe(unit))
        } else {
            error!(CompileFailed, "a module has failed")
        }
    }

    /// Names a unit for a message.
    pub fn describe(&self, unit: UnitId) -> String {
        self.symbols.modules.describe(&self.units[unit])
    }
}
