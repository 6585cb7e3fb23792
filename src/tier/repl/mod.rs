//! A REPL's library, in which an *input*, a module of IR, may define a name again.
//!
//! An input is compiled so that it reaches even its own functions and variables by name (`compile/review.rs`), and is
//! otherwise an ordinary module, tiered or not. What a name leads to depends on its *shape*:
//!
//! | A definition of | Is reached through | So a later one |
//! |---|---|---|
//! | A function | A redirectable stub, of which the name has one for each signature | of that signature gets the old callers |
//! | A plain variable | Its *home*, the first in a row of definitions that have one layout | of that layout is copied there |
//! | Anything else | Itself | is only for the inputs that follow |
//!
//! `names.rs` keeps each name's last few definitions, and `admission.rs` adds an input's. Removing an input takes them
//! out again, which is both undo and the way back from a failure. An input that no name remembers is old code, and is
//! removed once the host's callers have quiesced and no other module is bound to it.

mod admission;
mod names;
mod stub;

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};

use hashbrown::HashMap;
use parking_lot::ReentrantMutex;

use self::names::{Definition, Name};
pub use self::stub::Forward;
use super::{Runtime, Tiers};
use crate::compile::{Declaration, Shape};
use crate::error::{Named, Result, error};
use crate::os::{finally, holding, lock};
use crate::session::{Dependency, LibraryId, ModuleId, Redefiner, Removed, Session, SymbolId};

pub struct Repl {
    tiers: Arc<Tiers>,
    library: LibraryId,
    /// How many earlier definitions a name keeps.
    undo_depth: usize,
    /// Held while an input comes or goes. Its constructors and destructors may add others meanwhile.
    turn: ReentrantMutex<()>,
    /// Never held while the host's code may run.
    records: Mutex<Records>,
}

#[derive(Default)]
struct Records {
    names: HashMap<Box<[u8]>, Name>,
    inputs: HashMap<ModuleId, Input>,
    /// The inputs that are not old, by their serial numbers.
    order: BTreeMap<u64, ModuleId>,
    last_serial: u64,
    /// With their epochs, in order.
    old: VecDeque<(u64, ModuleId)>,
}

#[derive(Default)]
struct Input {
    serial: u64,
    /// Those of the library's that it defines or refers to.
    names: Vec<Box<[u8]>>,
    /// How many of its definitions their names remember.
    remembered: usize,
    /// The inputs whose variables it is bound to.
    needs: Vec<ModuleId>,
}

impl Runtime {
    /// Makes a library a REPL's, in which each name can go back `undo_depth` definitions.
    pub fn allow_redefinition(&self, library: LibraryId, undo_depth: usize) -> Result<()> {
        if self.executor().upcalls().is_none() {
            return Err(error!(Unsupported, "redefinition does not work with LLVM's executor"));
        }
        self.tiers.listen(self)?;
        let (turn, records) = Default::default();
        let repl = Arc::new(Repl { tiers: self.tiers.clone(), library, undo_depth, turn, records });
        self.set_redefiner(library, repl.clone())?;
        let mut repls = lock(&self.tiers.repls);
        repls.retain(|other| other.strong_count() > 0);
        repls.push(Arc::downgrade(&repl));
        Ok(())
    }

    /// Removes the last input of a REPL's library.
    pub fn undo(&self, library: LibraryId) -> Result<Removed> {
        let repl = self.tiers.repls().into_iter().find(|repl| repl.library == library);
        let repl = repl.ok_or_else(|| error!(InvalidArgument, "the library does not allow redefinition"))?;
        holding(repl.turn.lock(), |_| self.remove_modules(&[repl.last_undoable()?]))
    }
}

impl Tiers {
    pub(super) fn repls(&self) -> Vec<Arc<Repl>> {
        lock(&self.repls).iter().filter_map(|repl| repl.upgrade()).collect()
    }
}

impl Redefiner for Repl {
    fn admit(self: Arc<Self>, session: &Session, module: ModuleId, declarations: Vec<Declaration>) -> Result<()> {
        holding(self.turn.lock(), |_| {
            let is_admitted = std::cell::Cell::new(false);
            let admit = || admission::run(&self, session, module, declarations).map(|()| is_admitted.set(true));
            // A constructor may leave by `longjmp`.
            finally(admit, || {
                if !is_admitted.get() {
                    _ = session.remove_modules(&[module]);
                }
            })
        })
    }

    fn meaning(&self, declaration: &Declaration) -> Option<SymbolId> {
        self.known_target(declaration).map(|target| target.symbol)
    }

    fn forget(&self, session: &Session, module: ModuleId) {
        // Most are stubs, which this removes itself.
        if !self.records().inputs.contains_key(&module) {
            return;
        }
        holding(self.turn.lock(), |_| {
            let mut records = self.records();
            let Some(input) = records.inputs.remove(&module) else { return };
            records.order.remove(&input.serial);
            for name in &input.names {
                // Only a lost executor fails this, and then there is no code left to mislead.
                _ = records.names.get_mut(name).map(|it| it.take_back(session, self.library, name, module));
            }
            for needed in input.needs {
                if records.inputs.get(&needed).is_some_and(|it| !records.order.contains_key(&it.serial)) {
                    records.old.push_back((self.tiers.callers.begin_epoch(), needed));
                }
            }
            drop(records);
            input.names.iter().for_each(|name| self.drop_idle_stubs(session, name));
        });
    }
}

impl Repl {
    fn records(&self) -> MutexGuard<'_, Records> {
        lock(&self.records)
    }

    fn last_undoable(&self) -> Result<ModuleId> {
        let records = self.records();
        let (_, &last) =
            records.order.last_key_value().ok_or_else(|| error!(InvalidArgument, "there is nothing to undo"))?;
        let is_lost = |name: &[u8]| records.names.get(name).is_some_and(|it| it.has_lost_what_came_before(last));
        match records.inputs[&last].names.iter().find(|name| is_lost(name)) {
            None => Ok(last),
            Some(name) => Err(error!(
                InvalidArgument,
                "cannot undo: the earlier definition of {} is gone, since the library keeps only {}",
                Named(name),
                self.undo_depth
            )),
        }
    }

    /// What the name means now, if an input has defined it.
    fn current_shape(&self, name: &[u8]) -> Option<Shape> {
        Some(self.records().names.get(name)?.current()?.shape.clone())
    }

    /// Forgets the definitions that an input has pushed beyond the reach of undo.
    fn trim(&self, session: &Session, module: ModuleId) {
        let Records { names, inputs, order, old, .. } = &mut *self.records();
        let mut forgotten = Vec::new();
        for name in inputs.get(&module).into_iter().flat_map(|input| &input.names) {
            names.get_mut(name).into_iter().for_each(|name| name.trim(self.undo_depth, &mut forgotten));
        }
        for (Definition { input: id, own, target: home, .. }, is_final) in forgotten {
            if is_final && let [Some(heir), Some(input)] = inputs.get_disjoint_mut([&home.module, &id]) {
                // The input's memory then goes with the home, and holds on to what it needs until then.
                session.hold(home.module, own, Dependency::Borrowed);
                heir.needs.extend(&input.needs);
            }
            let Some(input) = inputs.get_mut(&id) else { continue };
            input.remembered -= 1;
            if input.remembered == 0 {
                order.remove(&input.serial);
                old.push_back((self.tiers.callers.begin_epoch(), id));
            }
        }
    }

    /// Removes the inputs that became old up to an epoch.
    pub(super) fn free_old_code(&self, session: &Session, last_epoch: u64) {
        // Whoever has the turn may be waiting for this thread. The next redefinition brings another chance.
        let Some(turn) = self.turn.try_lock() else { return };
        holding(turn, |_| {
            let next = || self.records().old.pop_front_if(|(epoch, _)| *epoch <= last_epoch);
            while let Some((_, module)) = next() {
                // One whose variables are in use becomes old again when a user goes.
                if !session.has_ordinary_name(module) {
                    _ = session.remove_remaining(&[module]);
                }
            }
        });
    }

    /// Removes those that lead nowhere and that no module is bound to.
    fn drop_idle_stubs(&self, session: &Session, name: &[u8]) {
        let mut idle = self.records().names.get(name).map_or_else(Vec::new, Name::undefined_stubs);
        idle.retain(|&stub| session.remove_remaining(&[stub]).is_ok());
        let names = &mut self.records().names;
        if names.get_mut(name).is_some_and(|it| it.forget_stubs(&idle)) {
            names.remove(name);
        }
    }
}
