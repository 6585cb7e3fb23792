//! Looking up names and linking modules: drives a [`Walk`] and does the work that it asks for.

use std::ffi::{CStr, CString};
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::mpsc::sync_channel;

use super::generator::GeneratorRequest;
use super::group::ConstructorOrder;
use super::search::{Found, SearchOrder};
use super::state::{LibraryId, ModuleId, UnitId};
use super::waiting::InboxId;
use super::walk::{Continuation, LookupName, Query, QueryResult, Step, Walk};
use super::{Locked, Session};
use crate::error::{Code, Error, Result, catch, error};
use crate::os::lock;

slotmap::new_key_type! {
    /// Names a lookup that is waiting for a generator.
    pub struct LookupId;
}

/// A walk while its generator has the question.
pub struct Parked {
    walk: Box<Walk>,
    /// The generator suspended the lookup, and has returned.
    is_left: bool,
    /// It suspended the lookup, but this came before it returned.
    early_answer: Option<Result<()>>,
}

/// `Break` has the outcome, unless that goes to the walk's continuation. `Continue` points into a parked walk.
type Progress = ControlFlow<Option<Result<QueryResult>>, *const GeneratorRequest>;

/// Why a walk takes no further step for now.
enum Halt<'a> {
    Done(QueryResult),
    Ask,
    /// It must be in its inbox before the lock is released.
    Block(Locked<'a>, InboxId),
}

impl Session {
    /// The address of a name in a library or its link order. What it needs is compiled, linked and constructed.
    pub fn lookup(&self, library: LibraryId, name: &CStr) -> Result<u64> {
        self.lookup_from(&SearchOrder::Library(library), name)
    }

    /// The same for a name that a module defines, private or not.
    pub fn lookup_in_module(&self, module: ModuleId, name: &CStr) -> Result<u64> {
        self.lookup_from(&SearchOrder::Module(module), name)
    }

    /// The same from any origin.
    #[inline]
    pub fn lookup_from(&self, origin: &SearchOrder, name: &CStr) -> Result<u64> {
        self.ready_address(origin, name).map_or_else(|| self.lookup_unready(origin, name), Ok)
    }

    /// What a lookup would give, if it would have nothing to do.
    #[inline]
    pub fn ready_address(&self, origin: &SearchOrder, name: &CStr) -> Option<u64> {
        match self.read().search(origin, name.to_bytes(), |_| false)? {
            Found::Defined(entry) => entry.ready_address(),
            _ => None,
        }
    }

    #[inline(never)]
    fn lookup_unready(&self, origin: &SearchOrder, name: &CStr) -> Result<u64> {
        let answers = self.pursue(Query::new(origin.clone(), vec![LookupName::required(name.into())]))?;
        answers.iter().flatten().map(|symbol| symbol.location.offset).next().ok_or_else(lost)
    }

    /// The address of every name, or an error and nothing linked.
    pub fn lookup_many(&self, library: LibraryId, names: Vec<CString>) -> Result<Vec<u64>> {
        self.pursue(Query::new(SearchOrder::Library(library), names.into_iter().map(LookupName::required).collect()))
            .map(addresses)
    }

    /// The same, without waiting for another thread.
    pub fn lookup_many_then(
        &self,
        library: LibraryId,
        names: Vec<CString>,
        then: impl FnOnce(Result<Vec<u64>>) + Send + Sync + 'static,
    ) {
        let goal = Query::new(SearchOrder::Library(library), names.into_iter().map(LookupName::required).collect());
        self.lookup_then(goal, Box::new(|outcome| then(outcome.map(addresses))));
    }

    /// Whether a lookup would find a name without asking a generator.
    pub fn has_symbol(&self, library: LibraryId, name: &CStr) -> bool {
        self.read().search(&SearchOrder::Library(library), name.to_bytes(), |_| true).is_some()
    }

    /// Starts a lookup that never waits for a promise or a suspended generator. Whichever thread ends the last such
    /// wait goes on with it, and calls `continuation`.
    pub fn lookup_then(&self, goal: Query, continuation: Continuation) {
        self.drive(self.proceed(Walk::new(goal, Some(continuation))));
    }

    /// Links a module now, after whatever it needs.
    pub fn link_module(&self, module: ModuleId) -> Result<()> {
        self.pursue(Query { modules: vec![module], ..Query::new(SearchOrder::Module(module), Vec::new()) }).map(drop)
    }

    /// Links modules as a system linker would: their constructors run in the order that they were added. Returns the
    /// addresses of `entries`, which are names in the main library that join the link.
    pub fn link_program(&self, modules: Vec<ModuleId>, entries: Vec<CString>) -> Result<Vec<u64>> {
        let goal = Query::new(
            SearchOrder::Library(self.main_library),
            entries.into_iter().map(LookupName::required).collect(),
        );
        self.pursue(Query { modules, order: ConstructorOrder::AsAdded, ..goal }).map(addresses)
    }

    /// Gives the answer of a generator that suspended a lookup, and goes on with that lookup on this thread.
    pub fn continue_lookup(&self, ticket: LookupId, answer: Result<()>) {
        match lock(&self.parked).get_mut(ticket) {
            Some(parked) if !parked.is_left => return parked.early_answer = Some(answer),
            _ => {}
        }
        self.drive(self.resume(ticket, answer));
    }

    /// The causes for which units have failed since the last call. Only a session that does not retry keeps them.
    pub fn take_failures(&self) -> Vec<Error> {
        std::mem::take(&mut self.write().failures)
    }

    /// Unlocks, and goes on with the lookups that were waiting without a thread and need wait no more.
    #[inline]
    pub(super) fn release(&self, mut state: Locked) {
        let runnable = std::mem::take(&mut state.waiting.runnable);
        drop(state);
        runnable.into_iter().for_each(|walk| drop(self.drive(self.proceed(walk))));
    }

    /// Fails the lookups that are still waiting for a generator or a source, and says whether there was any.
    pub(super) fn abandon_lookups(&self) -> bool {
        let mut abandoned = Vec::from_iter(std::mem::take(&mut *lock(&self.parked)).into_iter().map(|(_, it)| it.walk));
        abandoned.extend(self.write().waiting.inboxes.values_mut().filter_map(|inbox| inbox.walk.take()));
        let had_any = !abandoned.is_empty();
        for continuation in abandoned.into_iter().filter_map(|walk| walk.continuation) {
            continuation(Err(error!(InvalidArgument, "the session ended during the lookup")));
        }
        had_any
    }

    pub(super) fn pursue(&self, goal: Query) -> Result<QueryResult> {
        self.require_headroom(0)?;
        self.drive(self.proceed(Walk::new(goal, None))).unwrap_or_else(|| Err(lost()))
    }

    /// A generator may leave by `longjmp`. So while one runs, the session holds the walk, and neither this frame nor
    /// its callers hold anything with a destructor. An abandoned walk is freed with the session.
    fn drive(&self, mut progress: Progress) -> Option<Result<QueryResult>> {
        loop {
            let question = match progress {
                Break(outcome) => return outcome,
                // SAFETY: the question is in the parked walk, which stays there until its generator has returned.
                Continue(question) => unsafe { &*question },
            };
            let answer = catch(|| question.generator.generate(self, question));
            progress = match answer {
                Ok(()) if question.suspension.get().is_some() => self.leave(question.ticket),
                answer => self.resume(question.ticket, answer),
            };
        }
    }

    /// Runs a walk to its end, or until it has to be put aside. A panic ends it like any failure, since this may be
    /// another caller's walk.
    fn proceed(&self, mut walk: Box<Walk>) -> Progress {
        match catch(|| self.take_steps(&mut walk)) {
            Ok(Halt::Done(answers)) => self.finish(walk, Ok(answers)),
            Ok(Halt::Ask) => self.park(walk),
            Ok(Halt::Block(mut state, inbox)) => {
                state.waiting.inboxes[inbox].walk = Some(walk);
                Break(None)
            }
            Err(failure) => self.finish(walk, Err(failure)),
        }
    }

    fn take_steps(&self, walk: &mut Walk) -> Result<Halt<'_>> {
        loop {
            let mut state = self.write();
            let step = match walk.advance(&mut state)? {
                Step::Block(inbox) => return Ok(Halt::Block(state, inbox)),
                Step::Materialize(source, materialization) if let Some(dispatcher) = state.dispatcher.clone() => {
                    let errand = state.add_errand(source, materialization);
                    drop(state);
                    self.dispatch(&*dispatcher, errand);
                    continue;
                }
                step => step,
            };
            drop(state);
            match step {
                Step::Materialize(source, materialization) => self.materialize(source, materialization),
                Step::Help(errand) => errand.run(self),
                Step::Wait(sleep) => sleep.wait(),
                Step::Pull { archive, index } => walk.pulled.extend(self.pull_member(archive, index)?),
                Step::Ask | Step::Block(_) => return Ok(Halt::Ask),
                Step::Link(group) => return self.link_group(group).map(Halt::Done),
            }
        }
    }

    fn finish(&self, mut walk: Box<Walk>, outcome: Result<QueryResult>) -> Progress {
        walk.inbox.map(|inbox| self.write().waiting.inboxes.remove(inbox));
        if outcome.is_err() {
            self.return_members(&walk.pulled);
        }
        match walk.continuation.take() {
            Some(continuation) => continuation(outcome),
            None => return Break(Some(outcome)),
        }
        Break(None)
    }

    fn park(&self, walk: Box<Walk>) -> Progress {
        let mut parked = lock(&self.parked);
        let ticket = parked.insert(Parked { walk, is_left: false, early_answer: None });
        let Some(question) = parked[ticket].walk.question() else { return Break(Some(Err(lost()))) };
        question.ticket = ticket;
        Continue(question)
    }

    /// Leaves a suspended walk to whoever answers. A caller that wants the outcome waits for it here.
    fn leave(&self, ticket: LookupId) -> Progress {
        let mut all = lock(&self.parked);
        let Some(parked) = all.get_mut(ticket) else { return Break(Some(Err(lost()))) };
        if let Some(answer) = parked.early_answer.take() {
            drop(all);
            return self.resume(ticket, answer);
        }
        parked.is_left = true;
        if parked.walk.continuation.is_some() {
            return Break(None);
        }
        let (sender, receiver) = sync_channel(1);
        parked.walk.continuation = Some(Box::new(move |outcome| drop(sender.send(outcome))));
        drop(all);
        Break(receiver.recv().ok())
    }

    fn resume(&self, ticket: LookupId, answer: Result<()>) -> Progress {
        let Some(Parked { mut walk, .. }) = lock(&self.parked).remove(ticket) else { return Break(Some(Err(lost()))) };
        let (Err(failure), Some(question)) = (answer, walk.question()) else {
            let was_postponed = walk.question().is_some_and(|question| question.suspension.get() == Some(&true));
            walk.close_question(was_postponed);
            return self.proceed(walk);
        };
        // Two threads can ask one generator for one name at once. The loser's duplicate is no failure.
        let lost_a_race = failure.code() == Code::DuplicateSymbol
            && question.names().any(|name| self.defines(question.library, name));
        // Nor is it one if the generator's library was removed meanwhile.
        if lost_a_race || self.read().library(question.library).is_err() {
            walk.close_question(lost_a_race);
            return self.proceed(walk);
        }
        let failure = match question.asker {
            Some(unit) => self.write().condemn(unit, failure),
            None => failure,
        };
        self.finish(walk, Err(failure))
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
}

fn addresses(answers: QueryResult) -> Vec<u64> {
    answers.iter().flatten().map(|symbol| symbol.location.offset).collect()
}

fn lost() -> Error {
    error!(Internal, "a lookup was lost")
}
