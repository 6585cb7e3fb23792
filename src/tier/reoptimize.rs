//! Decides what to optimize, and installs the result.
//!
//! One hot counter brings in every function that is nearly as hot, so that they can be inlined into each other and call
//! each other directly. A loop gets a continuation if a new body would not help it: its function was entered only once,
//! or has a new body already and the loop is still running in the old one.

use std::cell::RefCell;
use std::collections::BTreeSet;

use super::counts::Counts;
use super::old_code::CodeId;
use super::unit::{Body, Function, Ir, Unit};
use super::{Event, Revision, RevisionHook};
use crate::compile::split::{LOOP_SUFFIX, Selection};
use crate::compile::{IrModule, OptimizationLevel, PieceOptions};
use crate::error::Result;
use crate::os::background::run_between_forks;
use crate::session::{Annex, Session};

/// A function is optimized along with others from this fraction of a threshold on.
const NEARLY_HOT: u64 = 8;

/// One round of a task.
pub struct Job<'a> {
    pub unit: &'a Unit,
    pub session: &'a Session,
    pub ir: &'a Ir,
    pub version: u64,
    pub is_whole: bool,
    pub hot_loops: BTreeSet<u32>,
    /// As they were at the start. Only this task replaces code that is called directly.
    pub functions: Vec<Function>,
    pub counts: Counts<'a>,
}

impl Job<'_> {
    pub fn run(&self) -> Result<()> {
        let (hook, loops) = (self.unit.tiers.hooks().reoptimizer, &self.ir.first.loops);
        let hot: Vec<u32> = (0..self.functions.len() as u32).filter(|&it| self.is_hot(it, hook.is_some())).collect();
        let outcome = match &hook {
            _ if hot.is_empty() && !self.is_whole => Ok(()),
            None if !self.is_whole => self.optimize_hot(&hot),
            hook => self.optimize_whole(hook.as_deref()),
        };
        run_between_forks(|| {
            let mut state = self.unit.state();
            hot.iter().for_each(|&it| state.functions[it as usize].is_left_alone = outcome.is_err() || hook.is_none());
            // Whether their loops go on in the old bodies is yet to be seen.
            state.requests.hot_loops.retain(|&it| hot.binary_search(&loops[it as usize].function).is_err());
        });
        let mut stuck: Vec<u32> = self.hot_loops.iter().copied().filter(|&it| self.is_stuck(it)).collect();
        stuck.dedup_by_key(|it| loops[*it as usize].function);
        stuck.into_iter().try_for_each(|index| self.continue_loop(index)).and(outcome)
    }

    /// A hook hears of every hot function, even of one that a new body would not help.
    fn is_hot(&self, function: u32, has_hook: bool) -> bool {
        let (options, calls) = (self.unit.tiers.options, self.counts.calls(function));
        let has_hot_loops = self.counts.iterations(function) >= options.iteration_threshold.div_ceil(NEARLY_HOT);
        // Each call that moves to a continuation leaves its frame, so a chain of jumps must not come back to the old body.
        let is_called_again = calls > 1 || self.ir.first.entries[function].jumps_after_loops;
        self.functions[function as usize].awaits_optimizer()
            && (calls >= options.call_threshold.div_ceil(NEARLY_HOT)
                || (has_hot_loops && (has_hook || is_called_again)))
    }

    fn is_stuck(&self, hot_loop: u32) -> bool {
        let function = self.ir.first.loops[hot_loop as usize].function;
        self.counts.calls(function) <= 1 || self.functions[function as usize].body != Body::First
    }

    /// Cold code is not worth the inliner's time, and if it is lazy may not even link.
    fn may_inline(&self, function: u32) -> bool {
        self.counts.calls(function) > 0
    }

    fn copy(&self, copy: impl FnOnce() -> IrModule) -> Result<IrModule> {
        run_between_forks(|| copy().private_copy())
    }

    fn optimize_hot(&self, hot: &[u32]) -> Result<()> {
        let hot: Vec<u32> = hot.iter().copied().filter(|&it| !self.ir.first.entries[it].is_optnone).collect();
        if hot.is_empty() || self.unit.compile_options().level() == OptimizationLevel::O0 {
            return Ok(());
        }
        let piece = self.copy(|| self.ir.first.copy(Selection::Functions(&hot, &|it| self.may_inline(it))))?;
        self.compile(&piece, true, true, |annex, callees| self.unit.install(annex, callees))
    }

    fn optimize_whole(&self, hook: Option<&RevisionHook>) -> Result<()> {
        let split = self.ir.original.as_ref().unwrap_or(&self.ir.first);
        let is_current =
            |name| self.unit.functions.get(name).is_some_and(|&it| self.functions[it as usize].body != Body::Replaced);
        let entries = split.entries.iter().zip(0..);
        let wanted =
            entries.filter(|((name, entry), index)| entry.function == *index && entry.is_copyable && is_current(*name));
        let piece = self
            .copy(|| split.copy(Selection::Functions(&Vec::from_iter(wanted.map(|(_, index)| index)), &|_| false)))?;
        if let Some(hook) = hook {
            let (upcall, unit) = (self.ir.upcall, Some((self.unit, &self.counts)));
            hook(&Revision { session: self.session, ir: &piece, upcall, version: self.version, unit })?;
            self.session.driver().verify(&piece, self.unit.compile_options())?;
        }
        self.compile(&piece, hook.is_none(), false, |annex, callees| self.unit.install(annex, callees))
    }

    /// A continuation stays for as long as its module, since the first version may always enter it.
    fn continue_loop(&self, hot: u32) -> Result<()> {
        let loops = &self.ir.first.loops;
        let chosen = run_between_forks(|| {
            let requests = &mut self.unit.state().requests;
            requests.loop_to_continue(loops, hot).inspect(|&index| _ = requests.tried_loops.insert(index))
        });
        let Some(index) = chosen else { return Ok(()) };
        let function = loops[index as usize].function;
        let piece = self.copy(|| self.ir.first.copy(Selection::Continuation(index, &|it| self.may_inline(it))))?;
        self.compile(&piece, true, true, |annex, callees| {
            let (name, mut continuation) = ([self.ir.first.entries.name(function), LOOP_SUFFIX].concat(), 0);
            annex.for_each_function(|own, address| continuation = if own == name { address } else { continuation });
            let mut state = self.unit.state();
            let code = state.codes.add(annex.keep(), self.version, callees);
            state.codes.hold(code);
            state.requests.hot_loops.retain(|&it| loops[it as usize].function != function);
            self.unit.tiers.record(Event::LoopReplacement);
            self.counts.set_continuation(annex, index, continuation)
        })
    }

    /// Links a piece and hands it to `install`, with the code that it calls directly.
    fn compile(
        &self,
        piece: &IrModule,
        runs_passes: bool,
        calls_directly: bool,
        install: impl FnOnce(&Annex, Vec<CodeId>) -> Result<()>,
    ) -> Result<()> {
        let (Job { unit, session, .. }, callees) = (self, RefCell::new(Vec::new()));
        let is_in_reach = |function: u32| {
            let Function { body, code, .. } = self.functions[function as usize];
            let code = code.filter(|_| calls_directly && body == Body::Optimized);
            code.inspect(|&code| callees.borrow_mut().push((function, code))).is_some()
        };
        let is_cancelled = || unit.tiers.is_cancelled();
        let options = PieceOptions { runs_passes, may_call_directly: &is_in_reach, is_cancelled: &is_cancelled };
        let object = run_between_forks(|| {
            session.driver().compile_piece(&self.ir.first, piece, unit.compile_options(), options)
        })?;
        run_between_forks(|| {
            if unit.tiers.is_cancelled() || !session.has_module(unit.place()?.1) {
                return Ok(());
            }
            let (annex, callees, state) = (unit.open_annex(session)?, callees.take(), unit.state());
            let named =
                |&(function, code): &(u32, CodeId)| (self.ir.first.entries.name(function), state.codes.annex(code));
            let named: Vec<_> = callees.iter().map(named).collect();
            drop(state);
            annex.link(object, named.into_iter())?;
            install(&annex, callees.into_iter().map(|(_, code)| code).collect())
        })
    }
}
