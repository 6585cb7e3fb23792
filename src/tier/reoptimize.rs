//! Decides what to optimize, and installs the result.
//!
//! One hot counter brings in every function that is nearly as hot, so that they can be inlined into each other and call
//! each other directly. A loop gets a continuation if a new body would not help it: its function was entered only once,
//! or has a new body already and the loop is still running in the old one.
//!
//! The loop calls its continuation from the old frame. No frame is rewritten, so that needs nothing of the compiler or
//! the CPU.

use std::cell::RefCell;

use super::counts::Counts;
use super::module::{Body, Function, SplitIr, StubbedModule};
use super::old_code::CodeId;
use super::requests::Batch;
use super::{Event, Revision, RevisionHook};
use crate::compile::split::{LOOP_SUFFIX, Selection};
use crate::compile::{IrModule, OptimizationLevel, PieceOptions, Split};
use crate::error::Result;
use crate::os::background::{admitting_forks, run_between_forks};
use crate::session::{Extension, Session};

/// A function is optimized along with others from this fraction of a threshold on.
const NEARLY_HOT: u64 = 8;

/// Serves one batch of requests.
pub struct Round<'a> {
    pub module: &'a StubbedModule,
    pub session: &'a Session,
    pub ir: &'a SplitIr,
    pub batch: Batch,
    pub counts: Counts<'a>,
}

/// What a piece is, which decides how it is compiled.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Piece {
    /// Some functions or a loop. It calls the bodies that are optimized already without their stubs.
    Hot,
    Whole,
    /// A hook has optimized it.
    WholeFromHook,
}

impl Round<'_> {
    pub fn run(&self) -> Result<()> {
        let hook = self.module.tiers.hooks().reoptimizer;
        let loops = &self.ir.first.loops;
        let all = 0..self.batch.functions.len() as u32;
        let hot: Vec<u32> = all.filter(|&function| self.is_hot(function, hook.is_some())).collect();
        let outcome = if self.batch.is_whole || (hook.is_some() && !hot.is_empty()) {
            self.optimize_whole(hook.as_deref())
        } else {
            self.optimize_hot(&hot)
        };
        run_between_forks(|| {
            let mut state = self.module.state();
            for &function in &hot {
                state.functions[function as usize].is_left_alone = outcome.is_err() || hook.is_none();
            }
            // Whether their loops go on in the old bodies is yet to be seen.
            state.requests.hot_loops.retain(|&it| hot.binary_search(&loops[it as usize].function).is_err());
        });
        let mut stuck: Vec<u32> = self.batch.hot_loops.iter().copied().filter(|&it| self.is_stuck(it)).collect();
        stuck.dedup_by_key(|it| loops[*it as usize].function);
        for hot_loop in stuck {
            self.continue_loop(hot_loop)?;
        }
        outcome
    }

    fn function(&self, index: u32) -> Function {
        self.batch.functions[index as usize]
    }

    /// A hook hears of every hot function, even of one that a new body would not help.
    fn is_hot(&self, function: u32, has_hook: bool) -> bool {
        if !self.function(function).awaits_optimizer() {
            return false;
        }
        let options = self.module.tiers.options;
        let calls = self.counts.calls(function);
        let has_hot_loops = self.counts.iterations(function) >= options.iteration_threshold.div_ceil(NEARLY_HOT);
        // Each call that moves to a continuation leaves its frame, so a chain of jumps must not come back to the old body.
        let is_called_again = calls > 1 || self.ir.first.entries[function].jumps_after_loops;
        calls >= options.call_threshold.div_ceil(NEARLY_HOT) || (has_hot_loops && (has_hook || is_called_again))
    }

    fn is_stuck(&self, hot_loop: u32) -> bool {
        let function = self.ir.first.loops[hot_loop as usize].function;
        self.counts.calls(function) <= 1 || self.function(function).body != Body::First
    }

    /// Cold code is not worth the inliner's time, and if it is lazy may not even link.
    fn may_inline(&self, function: u32) -> bool {
        self.counts.calls(function) > 0
    }

    fn optimize_hot(&self, hot: &[u32]) -> Result<()> {
        let hot: Vec<u32> = hot.iter().copied().filter(|&it| !self.ir.first.entries[it].is_optnone).collect();
        if hot.is_empty() || self.module.compile_options().level() == OptimizationLevel::O0 {
            return Ok(());
        }
        let ir = copy(&self.ir.first, Selection::Functions(&hot, &|it| self.may_inline(it)))?;
        self.compile(&ir, Piece::Hot, |extension, callees| self.module.install(extension, callees))
    }

    fn optimize_whole(&self, hook: Option<&RevisionHook>) -> Result<()> {
        let split = self.ir.original.as_ref().unwrap_or(&self.ir.first);
        let mut wanted = Vec::new();
        for ((name, entry), index) in split.entries.iter().zip(0..) {
            let is_current =
                self.module.functions.get(name).is_some_and(|&it| self.function(it).body != Body::Replaced);
            if entry.function == index && entry.is_copyable && is_current {
                wanted.push(index);
            }
        }
        let ir = copy(split, Selection::Functions(&wanted, &|_| false))?;
        let mut piece = Piece::Whole;
        if let Some(hook) = hook {
            let upcall = self.ir.upcall;
            let version = self.batch.version;
            let running = Some((self.module, &self.counts));
            admitting_forks(|| hook(&Revision { session: self.session, ir: &ir, upcall, version, running }))?;
            self.session.driver().verify(&ir, self.module.compile_options())?;
            piece = Piece::WholeFromHook;
        }
        self.compile(&ir, piece, |extension, callees| self.module.install(extension, callees))
    }

    /// A continuation stays for as long as its module, since the first version may always enter it.
    fn continue_loop(&self, hot: u32) -> Result<()> {
        let loops = &self.ir.first.loops;
        let chosen = run_between_forks(|| {
            let requests = &mut self.module.state().requests;
            let index = requests.loop_to_continue(loops, hot)?;
            requests.tried_loops.insert(index);
            Some(index)
        });
        let Some(index) = chosen else { return Ok(()) };
        let function = loops[index as usize].function;
        let ir = copy(&self.ir.first, Selection::Continuation(index, &|it| self.may_inline(it)))?;
        self.compile(&ir, Piece::Hot, |extension, callees| {
            let name = [self.ir.first.entries.name(function), LOOP_SUFFIX].concat();
            let mut continuation = 0;
            extension.for_each_function(|own_name, address| {
                if own_name == name {
                    continuation = address;
                }
            });
            let mut state = self.module.state();
            let code = state.codes.add(extension.keep(), self.batch.version, callees);
            state.codes.hold(code);
            state.requests.hot_loops.retain(|&it| loops[it as usize].function != function);
            self.module.tiers.record(Event::LoopReplacement);
            self.counts.set_continuation(extension, index, continuation)
        })
    }

    /// Compiles and links a piece, and hands it to `install` with the code that it calls directly.
    fn compile(
        &self,
        ir: &IrModule,
        piece: Piece,
        install: impl FnOnce(&Extension, Vec<CodeId>) -> Result<()>,
    ) -> Result<()> {
        let Round { module, session, .. } = self;
        let split = &self.ir.first;
        let callees = RefCell::new(Vec::new());
        let may_call_directly = |function: u32| match self.function(function) {
            Function { body: Body::Optimized, code: Some(code), .. } if piece == Piece::Hot => {
                callees.borrow_mut().push((function, code));
                true
            }
            _ => false,
        };
        let options = PieceOptions {
            runs_passes: piece != Piece::WholeFromHook,
            may_call_directly: &may_call_directly,
            is_cancelled: &|| module.tiers.is_cancelled(),
        };
        let object =
            run_between_forks(|| session.driver().compile_piece(split, ir, module.compile_options(), options))?;
        let callees: Vec<(u32, CodeId)> = callees.into_inner();
        run_between_forks(|| {
            if !module.is_live(session) {
                return Ok(());
            }
            let extension = module.extend(session)?;
            let state = module.state();
            let named: Vec<_> = callees
                .iter()
                .map(|&(function, code)| (split.entries.name(function), state.codes.extension(code)))
                .collect();
            drop(state);
            extension.link(object, &named)?;
            install(&extension, callees.iter().map(|&(_, code)| code).collect())
        })
    }
}

/// A piece in a context of its own, so that it can be compiled beside other work.
fn copy(split: &Split, selection: Selection) -> Result<IrModule> {
    run_between_forks(|| split.copy(selection).private_copy())
}
