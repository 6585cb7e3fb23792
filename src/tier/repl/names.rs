//! The history of one name in a REPL's library.

use std::collections::VecDeque;

use super::stub::Stub;
use crate::compile::Shape;
use crate::error::{Result, error};
use crate::session::{LibraryId, ModuleId, Session, SymbolId};

#[derive(Default)]
pub struct Name {
    /// The oldest first.
    definitions: VecDeque<Definition>,
    /// One for each signature that it has been defined or called with.
    stubs: Vec<Stub>,
    /// Definitions from beyond the reach of undo. Old callers still get the last of each signature, and a home has or may
    /// get back the value of the last variable.
    kept: Vec<Definition>,
}

pub struct Definition {
    pub input: ModuleId,
    pub shape: Shape,
    /// The input's own function or variable.
    pub own: SymbolId,
    /// What its users are bound to.
    pub target: Target,
    /// What the variable's home held before.
    pub overwritten: Vec<u8>,
    /// The one before it is beyond the reach of undo.
    pub is_cut_off: bool,
}

/// A stub, a home or a definition itself.
#[derive(Clone, Copy)]
pub struct Target {
    pub module: ModuleId,
    pub symbol: SymbolId,
}

impl Definition {
    /// Whether its initial value, which may point into its input, is copied to an earlier variable.
    pub fn fills_home(&self) -> bool {
        matches!(self.shape, Shape::Variable { .. }) && self.target.symbol != self.own
    }
}

impl Name {
    pub fn current(&self) -> Option<&Definition> {
        self.definitions.back()
    }

    pub fn stub(&self, shape: &Shape) -> Option<&Stub> {
        self.stubs.iter().find(|stub| stub.shape == *shape)
    }

    pub fn add_stub(&mut self, stub: Stub) {
        self.stubs.push(stub);
    }

    /// Makes a definition, which is linked, the current one. It is remembered even if that fails.
    pub fn push(&mut self, session: &Session, library: LibraryId, name: &[u8], mut new: Definition) -> Result<()> {
        let copied = match new.shape {
            Shape::Variable { size, .. } if new.fills_home() => copy_home(session, &mut new, size),
            _ => Ok(()),
        };
        let shape = new.shape.clone();
        self.definitions.push_back(new);
        copied?;
        self.aim_stub(session, &shape)?;
        self.list(session, library, name)
    }

    /// Forgets the definition of an input that has been removed, if it has one.
    pub fn take_back(&mut self, session: &Session, library: LibraryId, name: &[u8], input: ModuleId) -> Result<()> {
        let position = self.definitions.iter().rposition(|it| it.input == input);
        let removed = position.and_then(|position| self.definitions.remove(position));
        if let Some(removed) = removed.or_else(|| self.kept.extract_if(.., |it| it.input == input).next()) {
            self.aim_stub(session, &removed.shape)?;
            let mut later = self.definitions.iter_mut().skip(position.unwrap_or(0));
            match later.find(|it| it.target.symbol == removed.target.symbol) {
                _ if removed.overwritten.is_empty() => {}
                Some(next) => next.overwritten = removed.overwritten,
                None => restore_home(session, &removed)?,
            }
        }
        self.list(session, library, name)
    }

    /// Moves to `forgotten` what neither undo nor an old caller can get to any more. With each goes whether its home keeps
    /// its value for good.
    pub fn trim(&mut self, undo_depth: usize, forgotten: &mut Vec<(Definition, bool)>) {
        while self.definitions.len() > undo_depth.saturating_add(1)
            && let Some(oldest) = self.definitions.pop_front()
        {
            self.definitions[0].is_cut_off = true;
            for earlier in self.kept.extract_if(.., |it| it.shape == oldest.shape || it.fills_home()) {
                let is_final = earlier.fills_home() && earlier.target.symbol != oldest.target.symbol;
                forgotten.push((earlier, is_final));
            }
            let is_last =
                self.stub(&oldest.shape).is_some() && self.definitions.iter().all(|it| it.shape != oldest.shape);
            if is_last || oldest.fills_home() { self.kept.push(oldest) } else { forgotten.push((oldest, false)) }
        }
    }

    pub fn has_lost_what_came_before(&self, input: ModuleId) -> bool {
        self.definitions.front().is_some_and(|oldest| oldest.input == input && oldest.is_cut_off)
    }

    /// The modules of the stubs that lead to no definition.
    pub fn undefined_stubs(&self) -> Vec<ModuleId> {
        self.stubs.iter().filter(|stub| self.latest(&stub.shape).is_none()).map(|stub| stub.target.module).collect()
    }

    /// Says whether nothing is left of the name.
    pub fn forget_stubs(&mut self, modules: &[ModuleId]) -> bool {
        self.stubs.retain(|stub| !modules.contains(&stub.target.module));
        self.stubs.is_empty() && self.definitions.is_empty() && self.kept.is_empty()
    }

    fn latest(&self, shape: &Shape) -> Option<&Definition> {
        self.definitions.iter().rev().chain(&self.kept).find(|it| it.shape == *shape)
    }

    fn aim_stub(&self, session: &Session, shape: &Shape) -> Result<()> {
        let Some(stub) = self.stub(shape) else { return Ok(()) };
        stub.aim(session, self.latest(shape).and_then(|it| session.address_of(it.own)))
    }

    fn list(&self, session: &Session, library: LibraryId, name: &[u8]) -> Result<()> {
        session.list(library, name, self.current().map(|it| it.target.symbol))
    }
}

/// Gives a variable's home the initial value of a new definition, which keeps what was there.
fn copy_home(session: &Session, new: &mut Definition, size: u64) -> Result<()> {
    let addresses = session.address_of(new.own).zip(session.address_of(new.target.symbol));
    let (own, home) = addresses.ok_or_else(|| error!(Internal, "a variable is not linked"))?;
    let (process, mut value) = (session.executor().process(), Vec::new());
    // SAFETY: both are writable variables of this size, and the new one's module is bound to the home.
    unsafe {
        process.read_memory(own..own + size, &mut |bytes| value.extend(bytes))?;
        process.read_memory(home..home + size, &mut |bytes| new.overwritten.extend(bytes))?;
        process.write_memory(home, &value)
    }
}

fn restore_home(session: &Session, removed: &Definition) -> Result<()> {
    let Some(home) = session.address_of(removed.target.symbol) else { return Ok(()) };
    // SAFETY: those bytes were read from this writable variable, which is still there.
    unsafe { session.executor().process().write_memory(home, &removed.overwritten) }
}
