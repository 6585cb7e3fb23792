//! Decides what to optimize, and installs the result.
//!
//! One hot counter brings in every function that is nearly as hot, so that they can be inlined into each other and call
//! each other directly. A loop gets a continuation if a new body would not help it: its function was entered only once,
//! or has a new body already and the loop is still running in the old one.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::{Arc, MutexGuard};

use super::old_code::CodeId;
use super::unit::{Body, Function, Ir, State, Unit};
use super::{Event, Revision, RevisionHook, Runtime};
use crate::compile::split::{COUNTER_WORDS, COUNTERS, Loop, Selection};
use crate::compile::{Backend, IrModule};
use crate::error::{Result, error};
use crate::os::Forks;
use crate::os::background::run_between_forks;
use crate::session::{Annex, ModuleId, Session};

/// A function is optimized along with others from this fraction of a threshold on.
const NEARLY_HOT: u64 = 8;

/// What has been asked of a unit since its task last looked.
#[derive(Default)]
pub struct Requests {
    /// The version that is to be reoptimized whole.
    whole: Option<u64>,
    has_hot_function: bool,
    hot_loops: BTreeSet<u32>,
    /// The loops that have a continuation, or for which that failed.
    tried_loops: BTreeSet<u32>,
    /// While there is a task: [`Forks::as_child`] of the process that has it.
    task: Option<u32>,
}

/// The counters at one moment.
pub struct Counts<'a> {
    /// One for each function, and then for each loop.
    sites: Vec<u64>,
    loops: &'a [Loop],
    address: u64,
}

impl Counts<'_> {
    pub fn calls(&self, function: u32) -> u64 {
        self.sites[function as usize]
    }

    pub fn iterations(&self, function: u32) -> u64 {
        let start_of = |function| self.site_of_loop(self.loops.partition_point(|it| it.function < function) as u32);
        self.sites[start_of(function)..start_of(function + 1)].iter().fold(0, |sum, &count| sum.saturating_add(count))
    }

    fn site_of_loop(&self, index: u32) -> usize {
        self.sites.len() - self.loops.len() + index as usize
    }
}

impl Runtime {
    /// Requests that all of a tiered module be reoptimized, if it still has that version.
    pub fn reoptimize(&self, module: ModuleId, version: u64) -> Result<()> {
        let unit = self.unit_of(module).ok().filter(|unit| unit.settings.backend == Backend::Tiered);
        let unit = unit.ok_or_else(|| error!(InvalidArgument, "the module is not tiered"))?;
        self.link_module(module)?;
        unit.request_whole(version);
        Ok(())
    }
}

impl Unit {
    pub fn request_whole(self: &Arc<Self>, version: u64) {
        let mut state = self.state();
        if version == state.version {
            state.requests.whole = Some(version);
            self.schedule(state);
        }
    }

    /// Takes the number of a counter.
    pub fn notice_hot(self: &Arc<Self>, site: usize) {
        let (Some(ir), mut state) = (&self.ir, self.state()) else { return };
        let hot_loop =
            site.checked_sub(state.functions.len()).and_then(|it| Some((it as u32, ir.first.loops.get(it)?)));
        let Some(&function) = state.functions.get(hot_loop.map_or(site, |(_, it)| it.function as usize)) else {
            return;
        };
        let requests = &mut state.requests;
        let hot_loop = hot_loop.filter(|(index, _)| requests.loop_to_continue(&ir.first.loops, *index).is_some());
        requests.hot_loops.extend(hot_loop.map(|(index, _)| index));
        requests.has_hot_function |= function.awaits_optimizer();
        if hot_loop.is_some() || function.awaits_optimizer() {
            self.schedule(state);
        }
    }

    /// A unit has one task at a time.
    fn schedule(self: &Arc<Self>, mut state: MutexGuard<State>) {
        let process = Some(Forks::current().as_child);
        if std::mem::replace(&mut state.requests.task, process) != process {
            drop(state);
            self.tiers.submit(Arc::downgrade(self));
        }
    }

    pub fn serve_requests(&self, session: &Session) {
        while let Some(job) = run_between_forks(|| self.next_job(session)) {
            let outcome = job.and_then(|job| job.run());
            if let Err(failure) = outcome
                && !self.tiers.is_cancelled()
                && self.place().is_ok_and(|(_, module, _)| session.has_module(module))
                && let Some(report) = self.tiers.hooks().reporter
            {
                report(failure.within(format_args!("the reoptimization of version {}", self.version())));
            }
        }
    }

    /// Ends the task if there is nothing to do.
    fn next_job<'a>(&'a self, session: &'a Session) -> Option<Result<Job<'a>>> {
        let is_live = self.place().is_ok_and(|(_, module, _)| session.has_module(module)) && !self.tiers.is_cancelled();
        let mut state = self.state();
        let (version, requests) = (state.version, &mut state.requests);
        let (is_whole, has_hot_function) =
            (requests.whole.take() == Some(version), std::mem::take(&mut requests.has_hot_function));
        let hot_loops = std::mem::take(&mut requests.hot_loops);
        if !(is_live && (is_whole || has_hot_function || !hot_loops.is_empty())) {
            requests.task = None;
            return None;
        }
        let functions = state.functions.clone();
        drop(state);
        Some(self.ir().and_then(|ir| {
            let counts = self.read_counts(session, ir, functions.len())?;
            Ok(Job { unit: self, session, ir, version, is_whole, hot_loops, functions, counts })
        }))
    }

    fn read_counts<'a>(&self, session: &Session, ir: &'a Ir, function_count: usize) -> Result<Counts<'a>> {
        let (annex, loops, mut sites) = (self.open_annex(session)?, &ir.first.loops[..], Vec::new());
        let (address, size) =
            (annex.family_address(COUNTERS)?, (function_count + loops.len()) as u64 * COUNTER_WORDS * 8);
        let mut receive = |bytes: &[u8]| {
            sites.extend(bytes.as_chunks().0.iter().step_by(COUNTER_WORDS as usize).map(|&it| u64::from_ne_bytes(it)))
        };
        // SAFETY: that is the table, and the annex keeps it mapped.
        unsafe { annex.process().read_memory(address..address + size, &mut receive) }?;
        Ok(Counts { sites, loops, address })
    }
}

impl Function {
    fn awaits_optimizer(&self) -> bool {
        self.body == Body::First && !self.has_failed
    }
}

impl Requests {
    /// Of a loop and those around it, the outermost that could have a continuation and has none.
    fn loop_to_continue(&self, loops: &[Loop], index: u32) -> Option<u32> {
        let nest = std::iter::successors(Some(index), |&it| {
            Some(loops[it as usize].parent).filter(|&it| (it as usize) < loops.len())
        });
        nest.filter(|it| loops[*it as usize].can_be_continued && !self.tried_loops.contains(it)).last()
    }
}

/// One round of a task.
struct Job<'a> {
    unit: &'a Unit,
    session: &'a Session,
    ir: &'a Ir,
    version: u64,
    is_whole: bool,
    hot_loops: BTreeSet<u32>,
    /// As they were at the start. Only this task replaces code that is called directly.
    functions: Vec<Function>,
    counts: Counts<'a>,
}

impl Job<'_> {
    fn run(&self) -> Result<()> {
        let (hook, loops) = (self.unit.tiers.hooks().reoptimizer, &self.ir.first.loops);
        let is_entered_once = |function: u32| self.counts.calls(function) <= 1;
        let is_stuck =
            |function: u32| is_entered_once(function) || self.functions[function as usize].body != Body::First;
        let mut stuck: Vec<u32> =
            self.hot_loops.iter().copied().filter(|&it| is_stuck(loops[it as usize].function)).collect();
        stuck.dedup_by_key(|it| loops[*it as usize].function);

        let options = self.unit.tiers.options;
        let is_hot = |&function: &u32| {
            let has_many_calls = self.counts.calls(function) >= options.call_threshold.div_ceil(NEARLY_HOT);
            let has_many_iterations =
                self.counts.iterations(function) >= options.iteration_threshold.div_ceil(NEARLY_HOT);
            let is_worth_a_body = hook.is_some() || !is_entered_once(function);
            self.functions[function as usize].awaits_optimizer()
                && (has_many_calls || (has_many_iterations && is_worth_a_body))
        };
        let hot: Vec<u32> = (0..self.functions.len() as u32).filter(is_hot).collect();
        let outcome = match hook {
            _ if hot.is_empty() && !self.is_whole => Ok(()),
            None if !self.is_whole => self.optimize_hot(&hot),
            hook => self.optimize_whole(hook.as_deref()),
        };
        run_between_forks(|| {
            let mut state = self.unit.state();
            hot.iter().for_each(|&function| state.functions[function as usize].has_failed = outcome.is_err());
            // Whether their loops go on in the old bodies is yet to be seen.
            state.requests.hot_loops.retain(|&it| hot.binary_search(&loops[it as usize].function).is_err());
        });
        stuck.into_iter().try_for_each(|index| self.continue_loop(index)).and(outcome)
    }

    /// Cold code is not worth the inliner's time, and if it is lazy may not even link.
    fn may_inline(&self, function: u32) -> bool {
        self.counts.calls(function) > 0
    }

    fn copy(&self, copy: impl FnOnce() -> IrModule) -> Result<IrModule> {
        run_between_forks(|| copy().private_copy())
    }

    fn optimize_hot(&self, hot: &[u32]) -> Result<()> {
        let piece = self.copy(|| self.ir.first.copy(Selection::Functions(hot, &|it| self.may_inline(it))))?;
        self.compile(&piece, true, true, |annex, callees| self.install(annex, callees))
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
            let (teller, unit) = (self.ir.teller, Some((self.unit, &self.counts)));
            hook(&Revision { session: self.session, ir: &piece, teller, version: self.version, unit })?;
            self.session.verify(&piece, self.unit.settings)?;
        }
        self.compile(&piece, hook.is_none(), false, |annex, callees| self.install(annex, callees))
    }

    fn install(&self, annex: &Annex, callees: Vec<CodeId>) -> Result<()> {
        let (mut bodies, mut state) = (self.unit.bodies_in(annex), self.unit.state());
        bodies.retain(|&(function, _)| state.functions[function as usize].body != Body::Replaced);
        if bodies.is_empty() {
            return Ok(());
        }
        state.version += 1;
        let version = state.version;
        let code = state.codes.add(annex.keep(), version, callees);
        self.unit.switch(&mut state, annex, &bodies, Body::Optimized, Some(code))?;
        self.unit.tiers.record(Event::Reoptimization);
        Ok(())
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
            let (name, mut continuation) = ([self.ir.first.entries.name(function), b".loop"].concat(), 0);
            annex.for_each_function(|own, address| continuation = if own == name { address } else { continuation });
            let counter = self.counts.address + 8 * COUNTER_WORDS * self.counts.site_of_loop(index) as u64;
            let mut state = self.unit.state();
            let code = state.codes.add(annex.keep(), self.version, callees);
            state.codes.hold(code);
            state.requests.hot_loops.retain(|&it| loops[it as usize].function != function);
            self.unit.tiers.record(Event::LoopReplacement);
            // SAFETY: those are the counter's words, and the annex keeps them mapped.
            unsafe { annex.process().write_pointers(&[(counter + 16, continuation), (counter + 8, 0)]) }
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
        let object = piece.interruptibly(&|| unit.tiers.is_cancelled(), || {
            if runs_passes {
                session.optimize(piece, unit.settings.level)?;
            }
            self.ir.first.seal(piece, &is_in_reach);
            session.emit(piece, unit.settings.level)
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
