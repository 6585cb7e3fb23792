//! Drives a [`Walk`], and does the work that it asks for.
//!
//! A generator may leave by `longjmp`. So while one runs, the session holds the walk, and no frame here holds anything
//! with a destructor. An abandoned walk is freed with the session.

use std::ffi::CStr;

use super::generator_calls::{Detached, Turn};
use super::waiting::InboxId;
use super::walk::{Step, Walk};
use super::{Continuation, LookupId, LookupName, Query, QueryResult, dispatch};
use crate::error::{Code, Error, Result, catch, error};
use crate::session::unit::UnitId;
use crate::session::{GeneratorRequest, Locked, SearchOrder, Session, input, loading};

/// How far a walk has come on this thread.
enum Progress {
    Done(Result<QueryResult>),
    /// Its outcome goes, or has gone, to its continuation.
    HandedOver,
    /// This points into a walk that is parked until the generator has returned.
    Generate(*const GeneratorRequest),
}

/// Why a walk takes no further step for now.
enum Halt<'a> {
    Done(QueryResult),
    Generate,
    /// It must be in its inbox before the lock is released.
    Block(Locked<'a>, InboxId),
}

/// Runs a lookup to its end.
pub fn run(session: &Session, query: Query) -> Result<QueryResult> {
    session.headroom.require(0)?;
    drive(session, proceed(session, Walk::new(query, None))).unwrap_or_else(|| Err(lost()))
}

#[inline(never)]
pub fn run_for_name(session: &Session, order: &SearchOrder, name: &CStr) -> Result<u64> {
    match run(session, Query::new(order.clone(), [LookupName::required(name)]))?[..] {
        [Some(symbol)] => Ok(symbol.location.offset),
        _ => Err(lost()),
    }
}

/// Runs a lookup for as long as it need not wait.
pub fn start(session: &Session, query: Query, continuation: Continuation) {
    drive(session, proceed(session, Walk::new(query, Some(continuation))));
}

/// Goes on with a lookup that its generator suspended, after those that were waiting for their turn with it.
pub fn answer(session: &Session, lookup: LookupId, answer: Result<()>) {
    let calls = &session.generator_calls;
    let Some(generator) = calls.answer(lookup, answer) else { return };
    while let Some(walk) = calls.next_in_line(generator) {
        drive(session, proceed(session, walk));
    }
    if let Some((walk, answer)) = calls.take_answered(lookup) {
        drive(session, resume(session, walk, answer));
    }
}

/// Unlocks, and goes on with the lookups that were waiting without a thread and need wait no more.
#[inline]
pub fn unlock_and_resume(session: &Session, mut state: Locked) {
    if !state.waiting.has_runnable() {
        return;
    }
    let runnable = state.waiting.take_runnable();
    drop(state);
    resume_all(session, runnable);
}

#[inline(never)]
fn resume_all(session: &Session, walks: Vec<Walk>) {
    for walk in walks {
        drive(session, proceed(session, walk));
    }
}

/// Fails the lookups that are still waiting for a generator or a materializer, and says whether there was any.
pub fn abandon_all(session: &Session) -> bool {
    let mut abandoned = session.generator_calls.take_all();
    abandoned.extend(session.write().waiting.take_blocked());
    let had_any = !abandoned.is_empty();
    for continuation in abandoned.into_iter().filter_map(|walk| walk.continuation) {
        continuation(Err(error!(InvalidArgument, "the session ended during the lookup")));
    }
    had_any
}

/// Calls generators for as long as the walk wants that.
fn drive(session: &Session, mut progress: Progress) -> Option<Result<QueryResult>> {
    loop {
        let request = match progress {
            Progress::Done(outcome) => return Some(outcome),
            Progress::HandedOver => return None,
            // SAFETY: the request is in the parked walk, which stays there until its generator has returned.
            Progress::Generate(request) => unsafe { &*request },
        };
        let answer = catch(|| request.generator.generate(session, request));
        progress = end_call(session, request.lookup, answer);
    }
}

#[inline(never)]
fn end_call(session: &Session, lookup: LookupId, answer: Result<()>) -> Progress {
    match session.generator_calls.end(lookup, answer) {
        Some(Turn::Now((walk, answer))) => resume(session, walk, answer),
        Some(Turn::Later(detached)) => wait(detached),
        None => Progress::Done(Err(lost())),
    }
}

/// Runs a walk to its end, or until it has to be put aside. A panic ends it like any failure, since this may be
/// another caller's walk.
fn proceed(session: &Session, mut walk: Walk) -> Progress {
    match catch(|| take_steps(session, &mut walk)) {
        Ok(Halt::Done(answers)) => finish(session, &mut walk, Ok(answers)),
        Ok(Halt::Generate) => match session.generator_calls.begin(walk) {
            Some(Turn::Now(request)) => Progress::Generate(request),
            Some(Turn::Later(detached)) => wait(detached),
            None => Progress::Done(Err(lost())),
        },
        Ok(Halt::Block(mut state, inbox)) => {
            state.waiting.block(inbox, walk);
            Progress::HandedOver
        }
        Err(failure) => finish(session, &mut walk, Err(failure)),
    }
}

fn take_steps<'a>(session: &'a Session, walk: &mut Walk) -> Result<Halt<'a>> {
    loop {
        let mut state = session.write();
        match walk.advance(&mut state)? {
            Step::Claim => {
                let group = walk.claim(&mut state)?;
                drop(state);
                return loading::load(session, group).map(Halt::Done);
            }
            Step::Materialize(materializer, materialization) => {
                dispatch::materialize(session, state, materializer, materialization);
            }
            Step::Pull { archive, index } => {
                drop(state);
                walk.pulled.extend(input::pull_member(session, archive, index)?);
            }
            Step::Help(task) => {
                drop(state);
                task.run(session);
            }
            Step::Wait(sleep) => {
                drop(state);
                sleep.wait();
            }
            Step::Generate => return Ok(Halt::Generate),
            Step::Block(inbox) => return Ok(Halt::Block(state, inbox)),
        }
    }
}

fn wait(detached: Detached) -> Progress {
    match detached.wait() {
        Some(outcome) => Progress::Done(outcome),
        None => Progress::HandedOver,
    }
}

/// Goes on after a generator's answer.
fn resume(session: &Session, mut walk: Walk, answer: Result<()>) -> Progress {
    let (Err(failure), Some(request)) = (answer, walk.request()) else {
        walk.close_request();
        return proceed(session, walk);
    };
    // Two threads can ask one generator for one name at once. The loser's duplicate is no failure.
    if failure.code() == Code::DuplicateSymbol && request.names().any(|name| session.defines(request.library, name)) {
        walk.cancel_request();
        return proceed(session, walk);
    }
    // Nor is it one if the generator's library was removed meanwhile.
    if session.read().symbols.libraries.get(request.library).is_none() {
        walk.close_request();
        return proceed(session, walk);
    }
    let failure = match request.importer {
        Some(unit) => session.write().fail_link(unit, failure),
        None => failure,
    };
    finish(session, &mut walk, Err(failure))
}

fn finish(session: &Session, walk: &mut Walk, outcome: Result<QueryResult>) -> Progress {
    if let Some(inbox) = walk.inbox {
        session.write().waiting.close_inbox(inbox);
    }
    if outcome.is_err() {
        return_members(session, &walk.pulled);
    }
    match walk.continuation.take() {
        Some(continuation) => {
            continuation(outcome);
            Progress::HandedOver
        }
        None => Progress::Done(outcome),
    }
}

/// After a failed lookup, the members that it pulled must not stand in the way of the host's own definitions.
fn return_members(session: &Session, pulled: &[UnitId]) {
    let mut dropped_after_unlocking = Vec::new();
    let state = &mut *session.write();
    for &id in pulled.iter().rev() {
        let Some(unit) = state.units.get(id) else { continue };
        if unit.block.is_none() && unit.state().worker().is_none() && !unit.state().is_removed() {
            dropped_after_unlocking.push(state.symbols.discard_unit(&mut state.units, id));
        }
    }
}

#[cold]
fn lost() -> Error {
    error!(Internal, "a lookup was lost")
}
