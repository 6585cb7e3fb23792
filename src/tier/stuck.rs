//! The hot functions that have stayed in version 1, and why.

use std::ffi::{CStr, CString};
use std::fmt::{self, Display};
use std::sync::Arc;

use indexmap::IndexSet;

use super::module::StubbedModule;
use super::{Runtime, Tiers};
use crate::error::Error;
use crate::executor::has_room_to_optimize;
use crate::os::lock;

/// A host may add and remove such modules for ever.
const MOST_KEPT: usize = 1000;

/// Why hot code is not optimized.
pub enum Obstacle<'a> {
    Optnone,
    /// The optimizer has had it, and given it no new body.
    OneCopy,
    Failure(&'a Error),
    /// The cause says what holds the loop.
    Loop(&'a Error),
    Memory,
}

/// A function's name, and the reason.
pub type Stuck = (Arc<CStr>, Arc<CStr>);

/// Nothing is ever taken off, so the strings stay for as long as the session.
#[derive(Default)]
pub struct Log {
    entries: IndexSet<Stuck>,
    has_optnone: bool,
}

/// A runtime's log, for what may outlive it.
pub struct StuckFunctions(Arc<Tiers>);

impl Display for Obstacle<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let first_line = |failure: &Error| failure.cause().lines().next().unwrap_or_default().to_owned();
        match self {
            Obstacle::Optnone => write!(formatter, "it is marked optnone"),
            Obstacle::OneCopy => write!(formatter, "it can have only one version"),
            Obstacle::Failure(failure) => write!(formatter, "optimizing it failed: {}", first_line(failure)),
            Obstacle::Loop(cause) => write!(formatter, "its running loop cannot move: {}", first_line(cause)),
            Obstacle::Memory => write!(formatter, "the process is too near its limit of memory"),
        }
    }
}

impl StubbedModule {
    /// Enters a function in the log.
    pub fn note_stuck(&self, function: u32, obstacle: Obstacle) {
        let text = |bytes: &[u8]| Arc::from(CString::new(bytes).unwrap_or_default());
        let entry = (text(self.name_of(function)), text(obstacle.to_string().as_bytes()));
        let mut log = lock(&self.tiers.stuck);
        if log.entries.len() < MOST_KEPT {
            log.entries.insert(entry);
        }
        let is_first_optnone = matches!(obstacle, Obstacle::Optnone) && !std::mem::replace(&mut log.has_optnone, true);
        drop(log);
        if is_first_optnone && let Some(advise) = self.tiers.options.on_optnone {
            advise(self.name_of(function));
        }
    }
}

impl Runtime {
    /// Its log.
    pub fn stuck_functions(&self) -> StuckFunctions {
        StuckFunctions(self.tiers.clone())
    }
}

impl StuckFunctions {
    /// How many entries there are by now.
    pub fn count(&self) -> usize {
        // The watcher could not even allocate an entry for those.
        if !has_room_to_optimize() {
            self.0.note_unanswered();
        }
        lock(&self.0.stuck).entries.len()
    }

    /// In the order that they were found.
    pub fn get(&self, index: usize) -> Option<Stuck> {
        lock(&self.0.stuck).entries.get_index(index).cloned()
    }
}
