//! One pass backwards that drops what is unused, and finds out where and how often each variable is wanted.
//!
//! Most variables are used a few instructions after they are defined, with no call or join between. Those are *local*,
//! and only their last use matters. Any other is *global*, and leaves a *span* in each block that mentions it, from which
//! `ranges.rs` works out all the places where it lives.

use crate::compile::baseline::flow::Flow;
use crate::compile::baseline::lir::{Class, Effect, Function, Inst, Operand, Register, Var, Variable, run};

/// A variable that lives for more instructions than this competes for a home.
const LONGEST_LOCAL: u32 = 16;

/// The register that would save a move.
#[derive(Clone, Copy, Default)]
pub enum Hint {
    #[default]
    None,
    Register(Register),
    /// That of a global variable.
    Like(Var),
}

#[derive(Clone, Copy, Default)]
pub struct Life {
    /// The position of its last use, or zero if it has none.
    pub last_use: u32,
    /// The frequencies of its uses and definitions, added up, and those of its definitions alone.
    pub weight: f32,
    pub definition_weight: f32,
    /// Its first in [`Liveness::spans`], or zero.
    pub spans: u32,
    /// The last use in the block that the pass saw it in last, unless a definition has come since. Then zero.
    open_until: u32,
    open_in: u32,
    /// The position of the assignment that the pass saw last, or zero.
    next_assignment: u32,
    pub hint: Hint,
    /// It saturates.
    pub uses: u8,
    pub class: Class,
    pub is_global: bool,
}

/// A stretch of one block from a definition, or from the block's start, to the last use that follows.
#[derive(Clone, Copy, Default)]
pub struct Span {
    pub block: u32,
    /// Zero if the value comes from before the block.
    pub definition: u32,
    /// Zero if there is none.
    pub last_use: u32,
    pub next: u32,
}

#[derive(Default)]
pub struct Liveness {
    pub lives: Vec<Life>,
    pub spans: Vec<Span>,
    pub globals: Vec<Var>,
    /// The positions of assignments from variables, each with its frequency.
    pub assignments: Vec<(u32, f32)>,
    /// The same for calls, the last first. One that can unwind to a landing pad has no frequency.
    pub calls: Vec<(u32, Option<f32>)>,
    /// By position, the registers that something has a claim to after that instruction.
    pub busy: Vec<u64>,
}

/// Where the pass is.
#[derive(Clone, Copy)]
struct Point {
    block: u32,
    block_end: u32,
    frequency: f32,
    position: u32,
}

impl Liveness {
    /// `clobbers` gives the registers that an instruction overwrites besides its result.
    #[inline]
    pub fn analyse(&mut self, function: &mut Function, flow: &Flow, clobbers: impl Fn(&Inst) -> u64) {
        self.reset(function);
        // Where the next call or join is, and the registers that instructions further on are yet to receive.
        let (mut boundary, mut incoming, mut is_condition_needed) = (u32::MAX, 0, false);
        for (index, block) in flow.blocks.iter().enumerate().rev() {
            for position in block.positions.clone().rev() {
                let at =
                    Point { block: index as u32, block_end: block.positions.end, frequency: block.frequency, position };
                self.busy[position as usize] |= incoming;
                let result = function.insts[position as usize].result();
                if let Some(to) = result
                    && !self.is_needed(function, to, at)
                {
                    function.insts[position as usize] = Inst::Nothing;
                    continue;
                }
                let inst = &mut function.insts[position as usize];
                if let Some(to) = result {
                    self.define(to, function.variables[to as usize], at, boundary);
                }
                match *inst {
                    Inst::Compare { .. } | Inst::Machine { effect: Effect::Condition, .. } => {
                        if !std::mem::take(&mut is_condition_needed) && result.is_none() {
                            *inst = Inst::Nothing;
                        }
                    }
                    Inst::Flag { .. } | Inst::Branch { .. } => is_condition_needed = true,
                    Inst::Select { to, if_false, .. } => {
                        is_condition_needed = true;
                        self.share_hint(to, if_false);
                    }
                    Inst::Binary { to, left: from, .. } | Inst::Copy { to, from } => self.share_hint(to, from),
                    Inst::Machine { to: Some(to), first, count: 1.., .. } => {
                        let source = function.operands[first as usize];
                        let bank = |var: Var| function.variables[var as usize].class.bank();
                        if matches!(source, Operand::Var(var) if bank(var) == bank(to)) {
                            self.share_hint(to, source);
                        }
                    }
                    Inst::Assign { to, from: Operand::Var(from) } => {
                        self.assignments.push((position, at.frequency));
                        self.lives[from as usize].hint = Hint::Like(to);
                    }
                    Inst::Incoming { to, register } => {
                        self.lives[to as usize].hint = Hint::Register(register);
                        incoming |= 1 << register;
                    }
                    Inst::IncomingVector { register, .. } => incoming |= 1 << register,
                    Inst::Label(label) if function.references[label as usize] > 0 => {
                        (boundary, incoming) = (position, 0)
                    }
                    Inst::Call { first, count, .. }
                    | Inst::Return { first, count }
                    | Inst::Inline { first, count, .. } => {
                        for argument in &function.arguments[run(first, count)] {
                            self.hint(argument.value, Hint::Register(argument.register));
                        }
                        if let Inst::Call { unwind, .. } = *inst {
                            self.calls.push((position, unwind.is_none().then_some(at.frequency)));
                            boundary = position;
                        }
                        incoming = 0;
                    }
                    _ => {}
                }
                // No operand may have its home there either.
                if let clobbered @ 1.. = clobbers(inst) {
                    self.busy[position as usize - 1..=position as usize].iter_mut().for_each(|it| *it |= clobbered);
                }
                inst.for_each_use(&mut function.arguments, &mut function.operands, |&mut var| {
                    self.read(var, position, at)
                });
            }
        }
        for index in 0..self.globals.len() {
            self.close(self.globals[index]);
        }
    }

    fn reset(&mut self, function: &Function) {
        self.lives.clear();
        self.lives.resize(function.variables.len(), Life::default());
        self.spans.clear();
        self.spans.push(Span::default());
        self.globals.clear();
        self.assignments.clear();
        self.calls.clear();
        self.busy.clear();
        self.busy.resize(function.insts.len(), 0);
    }

    /// Of the instruction that sets a variable.
    #[inline(always)]
    fn is_needed(&mut self, function: &mut Function, to: Var, at: Point) -> bool {
        let life = &self.lives[to as usize];
        match function.insts[at.position as usize] {
            // After a `longjmp`, any assignment may have been the last.
            Inst::Assign { .. } if function.can_return_twice => true,
            Inst::Assign { .. } => life.open_until != 0 || !(1..at.block_end).contains(&life.next_assignment),
            ref inst if life.last_use == 0 => inst.has_effect(),
            Inst::Copy { from: Operand::Var(from), .. } => !self.forward(function, to, from, at),
            _ => true,
        }
    }

    /// Lets the users of a copy read the original, if that stays as it is for long enough. This is what makes the loads
    /// of a promoted `alloca` free.
    #[inline]
    fn forward(&mut self, function: &mut Function, copy: Var, original: Var, at: Point) -> bool {
        let (Life { last_use, uses, .. }, next) =
            (self.lives[copy as usize], self.lives[original as usize].next_assignment);
        let first_use = if uses == 1 { last_use } else { at.position + 1 };
        let Function { insts, arguments, operands, can_return_twice, .. } = function;
        if last_use >= at.block_end
            || (1..last_use).contains(&next)
            || last_use - first_use > LONGEST_LOCAL
            || *can_return_twice
        {
            return false;
        }
        for inst in &mut insts[first_use as usize..=last_use as usize] {
            inst.for_each_use(arguments, operands, |var| *var = if *var == copy { original } else { *var });
        }
        self.read(original, last_use, at);
        let life = &mut self.lives[original as usize];
        life.uses = life.uses.saturating_add(uses - 1);
        true
    }

    #[inline(always)]
    fn read(&mut self, var: Var, position: u32, at: Point) {
        if self.lives[var as usize].open_until >= at.block_end {
            self.close(var);
        }
        let life = &mut self.lives[var as usize];
        (life.open_until, life.open_in) = (life.open_until.max(position), at.block);
        (life.last_use, life.uses) = (life.last_use.max(position), life.uses.saturating_add(1));
        life.weight += at.frequency;
    }

    #[inline(always)]
    fn define(&mut self, var: Var, Variable { class, definition, .. }: Variable, at: Point, boundary: u32) {
        let life = &mut self.lives[var as usize];
        life.class = class;
        if definition != 0 && life.last_use <= boundary.min(at.position + LONGEST_LOCAL) {
            return;
        }
        if !std::mem::replace(&mut life.is_global, true) {
            self.globals.push(var);
        }
        (life.weight, life.definition_weight) = (life.weight + at.frequency, life.definition_weight + at.frequency);
        life.next_assignment = at.position;
        if life.open_until >= at.block_end {
            self.close(var);
        }
        self.add_span(var, at.block, at.position);
    }

    /// Ends the span of a block that uses a variable without defining it first.
    fn close(&mut self, var: Var) {
        if let Life { open_until: 1.., open_in, .. } = self.lives[var as usize] {
            self.add_span(var, open_in, 0);
        }
    }

    #[inline]
    fn add_span(&mut self, var: Var, block: u32, definition: u32) {
        let life = &mut self.lives[var as usize];
        let next = std::mem::replace(&mut life.spans, self.spans.len() as u32);
        self.spans.push(Span { block, definition, last_use: std::mem::take(&mut life.open_until), next });
    }

    /// For an operand that an instruction would best overwrite with its result.
    #[inline]
    fn share_hint(&mut self, result: Var, operand: Operand) {
        let life = &self.lives[result as usize];
        self.hint(operand, if life.is_global { Hint::Like(result) } else { life.hint });
    }

    /// Only a last use gains from it.
    #[inline]
    fn hint(&mut self, operand: Operand, hint: Hint) {
        if let Operand::Var(var) = operand
            && self.lives[var as usize].last_use == 0
        {
            self.lives[var as usize].hint = hint;
        }
    }
}
