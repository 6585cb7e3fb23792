//! Asks the optimizer for the pieces that a plan calls for, and installs them.
//!
//! A loop calls its continuation from the old frame. No frame is rewritten, and no thread is stopped.

use super::counts::{Profile, SiteId};
use super::module::{Body, Function, Origin, StubbedModule};
use super::plan::Plan;
use super::stuck::Obstacle;
use super::{Revision, RevisionHook};
use crate::compile::counters::{Count, MulAdd};
use crate::compile::request::{Continuation, PieceRequest, RequestedFunction};
use crate::compile::split::Role;
use crate::error::{Code, Result, error};
use crate::os::finally;
use crate::session::Session;

/// Makes one piece, from the module as it was at the start. Only its task replaces code that is called directly.
pub struct Round<'a> {
    module: &'a StubbedModule,
    session: &'a Session,
    version: u64,
    /// These are all by function.
    functions: Vec<Function>,
    profiles: Vec<Profile>,
    counts: Vec<Vec<Count>>,
    are_absorbed: Vec<bool>,
}

impl<'a> Round<'a> {
    pub fn new(module: &'a StubbedModule, session: &'a Session) -> Result<Round<'a>> {
        let extension = module.extend(session)?;
        let state = &mut *module.state();
        module.read_counters(state, &extension, |_| false)?;
        Ok(Round {
            module,
            session,
            version: state.version,
            functions: state.functions.clone(),
            profiles: state.counters.profiles.clone(),
            counts: module.read_probes(state, &extension)?,
            are_absorbed: (0..state.functions.len() as u32).map(|it| state.turn(it).is_absorbed).collect(),
        })
    }

    /// Gives new bodies to the plan's functions, or if `is_whole` to all.
    pub fn optimize(&self, plan: &Plan, is_whole: bool) -> Result<()> {
        let hook = self.module.tiers.hooks().reoptimizer;
        let outcome = if is_whole || (hook.is_some() && !plan.hot.is_empty()) {
            self.optimize_whole(hook.as_deref())
        } else {
            self.optimize_hot(plan)
        };
        // Whether their loops go on in the old bodies is yet to be seen.
        self.module.end_turns(self.session, &plan.hot);
        if hook.is_none() || outcome.is_err() {
            self.settle(&plan.hot, &outcome);
        }
        outcome
    }

    /// Deals with the functions that have had their turn and got no body. The first time, they are taken for absorbed.
    fn settle(&self, functions: &[u32], outcome: &Result<()>) {
        let is_wanted = self.module.compile_options().optimizes() && self.module.is_live(self.session);
        let state = &mut *self.module.state();
        for &index in functions {
            let function = &mut state.functions[index as usize];
            let lacks_body = function.body == Body::First;
            let is_absorbed = lacks_body && is_wanted && outcome.is_ok() && !self.are_absorbed[index as usize];
            if let Some(turn) = state.requests.turns.get_mut(index as usize) {
                turn.is_absorbed = is_absorbed;
            }
            function.is_left_alone = !is_absorbed;
            if is_wanted && lacks_body && !is_absorbed && !self.profiles[index as usize].is_optnone() {
                self.module.note_stuck(index, outcome.as_ref().map_or_else(Obstacle::Failure, |()| Obstacle::OneCopy));
            }
        }
    }

    fn function(&self, index: u32) -> Function {
        self.functions[index as usize]
    }

    fn request(&self, role: impl Fn(u32) -> Role) -> PieceRequest {
        let describe = |(profile, index): (&Profile, u32)| RequestedFunction {
            name: self.module.name_of(index).into(),
            role: role(index),
            counts: self.counts[index as usize].clone(),
            is_in_reach: self.function(index).body == Body::Optimized,
            muladd: profile.traits.map_or(MulAdd::Either, |it| it.muladd),
        };
        PieceRequest {
            functions: self.profiles.iter().zip(0..).map(describe).collect(),
            inlines_others: self.may_inline_cold_code(),
            continuation: None,
        }
    }

    /// Without passes nothing is inlined. In a lazy module, what has not run may not even link.
    fn may_inline_cold_code(&self) -> bool {
        self.runs_passes() && matches!(self.module.origin, Origin::Whole(_))
    }

    fn runs_passes(&self) -> bool {
        self.module.compile_options().runs_passes()
    }

    /// Of a function that the piece is not to define.
    fn role_of_callee(&self, index: u32) -> Role {
        let has_run = self.profiles[index as usize].calls > 0 || self.function(index).body == Body::Optimized;
        match self.function(index).body {
            Body::First if self.are_absorbed[index as usize] => Role::Absorbed,
            _ if (has_run && self.runs_passes()) || self.may_inline_cold_code() => Role::Inlinable,
            _ => Role::Opaque,
        }
    }

    fn optimize_hot(&self, plan: &Plan) -> Result<()> {
        if plan.hot.is_empty() || !self.module.compile_options().optimizes() {
            return Ok(());
        }
        let role = |index: u32| match plan.hot.binary_search(&index) {
            Ok(_) if self.are_absorbed[index as usize] || plan.moves_loop_of(index) => Role::Root,
            Ok(_) => Role::Hot,
            Err(_) if plan.renewed_size > 0 && self.function(index).body == Body::Optimized => Role::Root,
            Err(_) => self.role_of_callee(index),
        };
        self.module.state().requests.renewed_size += plan.renewed_size;
        let object = self.module.make_piece(self.session, self.request(role))?;
        self.module.add_piece(self.session, object, None)
    }

    fn optimize_whole(&self, hook: Option<&RevisionHook>) -> Result<()> {
        let Round { module, session, .. } = self;
        let mut request =
            self.request(|it| if self.function(it).body == Body::Replaced { Role::Opaque } else { Role::Root });
        request.inlines_others = false;
        request.functions.iter_mut().for_each(|it| it.is_in_reach = false);
        let object = match hook {
            None => module.make_piece(session, request)?,
            Some(hook) => module.make_revised_piece(session, request, |ir| {
                let running = Some((*module, &self.profiles[..]));
                hook(&Revision { session, ir, unit: module.id, version: self.version, running })
            })?,
        };
        module.add_piece(session, object, None)
    }

    pub fn continue_loop(&self, site: SiteId) -> Result<()> {
        let state = self.module.state();
        if state.requests.tried_loops.contains(&site) {
            return Ok(());
        }
        let Some((loops, index)) = state.counters.loops(site).zip(site.loop_index) else { return Ok(()) };
        let continuation = match &loops.obstacle {
            None => Ok(Continuation::new(site.function, loops, index)),
            Some(obstacle) => Err(error!(Unsupported, "{obstacle}")),
        };
        drop(state);
        let make = |it| {
            self.module.make_piece(
                self.session,
                PieceRequest { continuation: Some(it), ..self.request(|it| self.role_of_callee(it)) },
            )
        };
        // Only then has it been tried: a child that is forked meanwhile has to try for itself.
        let note_tried = || _ = self.module.state().requests.tried_loops.insert(site);
        match finally(|| continuation.and_then(make), note_tried) {
            Ok(object) => self.module.add_piece(self.session, object, Some(site))?,
            // That is no failure: the loop only stays where it is.
            Err(obstacle) if obstacle.code() == Code::Unsupported => {
                self.module.note_stuck(site.function, Obstacle::Loop(&obstacle));
            }
            Err(failure) => {
                if self.module.is_live(self.session) {
                    self.module.note_stuck(site.function, Obstacle::Failure(&failure));
                }
                return Err(failure);
            }
        }
        // The loops around it have gone along.
        self.module.end_turns(self.session, &[site.function]);
        Ok(())
    }
}
