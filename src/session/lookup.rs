//! Looking up names and linking modules: drives a [`Walk`] and does the work that it asks for.

use std::ffi::{CStr, CString};
use std::ops::ControlFlow;

use hashbrown::HashMap;

use super::Session;
use super::group::ConstructorOrder;
use super::search::{Found, Origin};
use super::state::{LibraryId, ModuleId, State, UnitId};
use super::symbol_table::Definition;
use super::unit::{Source, Stage};
use super::walk::{Goal, Question, Step, Walk};
use crate::error::{Code, Result, error};
use crate::link::{Strength, SymbolList};
use crate::os::lock;

slotmap::new_key_type! {
    /// Names a parked walk.
    pub struct Ticket;
}

impl Session {
    /// The address of a name in a library or its link order. What it needs is compiled, linked and constructed.
    pub fn lookup(&self, library: LibraryId, name: &CStr) -> Result<u64> {
        self.lookup_one(Origin::Library(library), name)
    }

    /// The same for a name that a module defines, private or not.
    pub fn lookup_in_module(&self, module: ModuleId, name: &CStr) -> Result<u64> {
        self.lookup_one(Origin::Module(module), name)
    }

    /// The address of every name, or an error and nothing linked.
    pub fn lookup_many(&self, library: LibraryId, names: Vec<CString>) -> Result<Vec<u64>> {
        self.pursue(Goal::names(Origin::Library(library), names))
    }

    /// Links a module now, after whatever it needs.
    pub fn link_module(&self, module: ModuleId) -> Result<()> {
        self.pursue(Goal { modules: vec![module], ..Goal::names(Origin::Module(module), Vec::new()) }).map(drop)
    }

    /// Links modules as a system linker would: their constructors run in the order that they were added. Returns the
    /// addresses of `entries`, which are names in the main library that join the link.
    pub fn link_program(&self, modules: Vec<ModuleId>, entries: Vec<CString>) -> Result<Vec<u64>> {
        self.pursue(Goal {
            modules,
            order: ConstructorOrder::AsAdded,
            ..Goal::names(Origin::Library(self.main_library), entries)
        })
    }

    #[inline]
    fn lookup_one(&self, origin: Origin, name: &CStr) -> Result<u64> {
        if let Some(Found::Defined(entry)) = self.read().search(origin, name.to_bytes(), |_| false)
            && let Some(address) = entry.ready_address()
        {
            return Ok(address);
        }
        self.lookup_unready(origin, name)
    }

    #[inline(never)]
    fn lookup_unready(&self, origin: Origin, name: &CStr) -> Result<u64> {
        let addresses = self.pursue(Goal::names(origin, vec![name.to_owned()]))?;
        addresses.first().copied().ok_or_else(|| error!(Internal, "a lookup gave no answer"))
    }

    /// A generator may leave by `longjmp`. So while one runs, the session holds the walk, and neither this frame nor
    /// its callers hold anything with a destructor. An abandoned walk is freed with the session.
    fn pursue(&self, goal: Goal) -> Result<Vec<u64>> {
        let mut progress = self.proceed(Box::new(Walk::new(goal)));
        loop {
            let (ticket, question) = match progress {
                ControlFlow::Break(outcome) => return outcome,
                ControlFlow::Continue(parked) => parked,
            };
            // SAFETY: the question is in the parked walk, which only the holder of the ticket touches.
            let Question { generator, library, names, .. } = unsafe { &*question };
            let answer = generator.generate(self, *library, names);
            progress = self.resume(ticket, answer);
        }
    }

    /// Runs a walk to its end, or parks it at its next question.
    fn proceed(&self, mut walk: Box<Walk>) -> ControlFlow<Result<Vec<u64>>, (Ticket, *const Question)> {
        let outcome = loop {
            let step = walk.advance(&mut self.write());
            match step {
                Ok(Step::Compile(unit, source)) => self.compile(unit, source),
                Ok(Step::Wait(sleep)) => sleep.wait(),
                Ok(Step::Pull { archive, index }) => match self.pull_member(archive, index) {
                    Ok(unit) => walk.pulled.extend(unit),
                    Err(failure) => break Err(failure),
                },
                Ok(Step::Ask) => {
                    if let Some(question) = walk.question().map(std::ptr::from_ref) {
                        return ControlFlow::Continue((lock(&self.parked).insert(walk), question));
                    }
                }
                Ok(Step::Link(group)) => break self.link_group(group),
                Err(failure) => break Err(failure),
            }
        };
        ControlFlow::Break(outcome.inspect_err(|_| self.return_members(&walk.pulled)))
    }

    fn resume(&self, ticket: Ticket, answer: Result<()>) -> ControlFlow<Result<Vec<u64>>, (Ticket, *const Question)> {
        let Some(mut walk) = lock(&self.parked).remove(ticket) else {
            return ControlFlow::Break(Err(error!(Internal, "a parked lookup was lost")));
        };
        // Two threads can ask one generator for one name at once. The loser's duplicate is no failure.
        let lost_a_race = answer.as_ref().is_err_and(|failure| failure.code() == Code::DuplicateSymbol)
            && walk.question().is_some_and(|it| it.names.iter().any(|name| self.defines(it.library, name)));
        // Nor is it one if the generator's library was removed meanwhile.
        let is_moot = walk.question().is_some_and(|it| self.read().library(it.library).is_err());
        walk.close_question(lost_a_race);
        match answer {
            Err(failure) if !lost_a_race && !is_moot => {
                self.return_members(&walk.pulled);
                ControlFlow::Break(Err(failure))
            }
            _ => self.proceed(walk),
        }
    }

    /// After a failed lookup, the members that it pulled must not stand in the way of the host's own definitions.
    fn return_members(&self, pulled: &[UnitId]) {
        let mut state = self.write();
        let mut discarded = Vec::new();
        for &id in pulled.iter().rev() {
            if state
                .units
                .get(id)
                .is_some_and(|unit| unit.block.is_none() && unit.stage.worker().is_none() && !unit.stage.is_removed())
            {
                discarded.push(state.discard_unit(id));
            }
        }
        drop(state);
    }

    /// Ends a unit's `Compiling` stage. A failure stays with the unit, for the walk to find.
    fn compile(&self, unit: UnitId, source: Box<dyn Source>) {
        let compiled = source.materialize(self).and_then(|bytes| self.read_object(|| Ok(bytes.into())));
        let mut state = self.write();
        let compiled = compiled.map_err(|failure| failure.within(state.describe(unit)));
        let stage = compiled.and_then(|(object, symbols)| {
            state.reconcile_symbols(unit, &symbols)?;
            Ok(Stage::Compiled(Box::new(object)))
        });
        state.set_stage(unit, stage.unwrap_or_else(Stage::Failed));
    }
}

impl State {
    /// Gives a unit's symbols their locations. Code generation can add symbols of its own, and could omit one.
    fn reconcile_symbols(&mut self, unit: UnitId, compiled: &SymbolList) -> Result<()> {
        let mut unclaimed: HashMap<&[u8], _> = compiled.iter().collect();
        let promised = self.units[unit].symbols.len();
        for index in 0..promised {
            let symbols = &mut self.units[unit].symbols;
            match unclaimed.remove(symbols.name(index)) {
                Some(actual) => {
                    let symbol = &mut symbols[index];
                    (symbol.location, symbol.is_thread_local) = (actual.location, actual.is_thread_local);
                    // A common symbol's size is its rank in the table.
                    if symbol.strength != Strength::Common {
                        symbol.size = actual.size;
                    }
                }
                None => self.symbols.withdraw(&self.units, Definition { unit, index }),
            }
        }
        for (name, symbol) in compiled.iter().filter(|(name, _)| unclaimed.contains_key(name)) {
            self.units[unit].symbols.push(name, *symbol)?;
        }
        self.define_symbols(unit, promised)
    }
}
