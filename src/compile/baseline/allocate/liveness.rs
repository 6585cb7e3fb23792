//! One pass backwards that drops what is unused, and finds out where and how often each variable is wanted.
//!
//! Most variables are used a few instructions after they are defined, with no call or join between. Those are *local*,
//! and only their last use matters. Any other is *global*, and leaves a *span* in each block that mentions it, from which
//! `ranges.rs` works out all the places where it lives.

use crate::compile::baseline::flow::Flow;
use crate::compile::baseline::lir::{Address, Argument, Class, Effect, Function, Inst, Operand, Register, Var, run};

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
    pub has_several_uses: bool,
    pub class: Class,
    pub is_global: bool,
    is_assigned: bool,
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

/// The state of the pass.
struct Scan<'a> {
    lives: &'a mut [Life],
    spans: &'a mut Vec<Span>,
    globals: &'a mut Vec<Var>,
    block: u32,
    block_end: u32,
    frequency: f32,
    position: u32,
    /// The position of the next call or join.
    boundary: u32,
    is_condition_needed: bool,
}

impl Liveness {
    /// `clobbers` gives the registers that an instruction overwrites besides its result.
    #[inline(never)]
    pub fn analyse(&mut self, function: &mut Function, flow: &Flow, clobbers: impl Fn(&Inst) -> u64) {
        self.reset(function);
        let Liveness { lives, spans, globals, assignments, calls, busy } = self;
        let Function { insts, arguments, operands, references, can_return_twice, .. } = function;
        let (insts, boundary, is_condition_needed) = (&mut insts[..], u32::MAX, false);
        let mut scan = Scan {
            lives,
            spans,
            globals,
            block: 0,
            block_end: 0,
            frequency: 0.0,
            position: 0,
            boundary,
            is_condition_needed,
        };
        for (index, block) in flow.blocks.iter().enumerate().rev() {
            (scan.block, scan.block_end, scan.frequency) = (index as u32, block.positions.end, block.frequency);
            for position in (block.positions.start as usize..block.positions.end as usize).rev() {
                scan.position = position as u32;
                let inst = &insts[position];
                if !scan.is_needed(inst, references, *can_return_twice) {
                    insts[position] = Inst::Nothing;
                    continue;
                }
                match *inst {
                    Inst::Label(_) => scan.boundary = scan.position,
                    Inst::Assign { to, from: Operand::Var(from) } => {
                        assignments.push((scan.position, scan.frequency));
                        scan.lives[from as usize].hint = Hint::Like(to);
                        scan.read_variable(from);
                    }
                    Inst::Incoming { to, register } => {
                        scan.lives[to as usize].hint = Hint::Register(register);
                        reserve(busy, &insts[..position], register);
                    }

                    Inst::Call { callee, first, count, unwind, .. } => {
                        calls.push((scan.position, unwind.is_none().then_some(scan.frequency)));
                        scan.boundary = scan.position;
                        scan.pass(&arguments[run(first, count)]);
                        scan.read(callee);
                    }
                    Inst::Return { first, count } => scan.pass(&arguments[run(first, count)]),
                    Inst::Inline { first, count, .. } => {
                        scan.pass(&arguments[run(first, count)]);
                        clobber(busy, position, clobbers(inst));
                    }
                    Inst::Binary { to, left, right, .. } => {
                        scan.overwrite(to, left);
                        scan.read(right);
                        clobber(busy, position, clobbers(inst));
                    }
                    Inst::Machine { to, first, count, .. } => match (to, &operands[run(first, count)]) {
                        (Some(to), &[first, ref rest @ ..]) => {
                            scan.overwrite(to, first);
                            rest.iter().for_each(|&operand| scan.read(operand));
                        }
                        (_, all) => all.iter().for_each(|&operand| scan.read(operand)),
                    },
                    Inst::ThreadAddress { .. } => clobber(busy, position, clobbers(inst)),
                    Inst::Copy { to, from } => scan.overwrite(to, from),
                    Inst::Select { to, if_true, if_false } => {
                        scan.is_condition_needed = true;
                        scan.overwrite(to, if_false);
                        scan.read(if_true);
                    }
                    Inst::Flag { .. } | Inst::Branch { .. } => scan.is_condition_needed = true,
                    Inst::Address { address, .. } | Inst::Load { address, .. } => scan.read_address(address),
                    Inst::Store { from, address, .. } => {
                        scan.read(from);
                        scan.read_address(address);
                    }
                    Inst::Unary { from: only, .. }
                    | Inst::Table { index: only, .. }
                    | Inst::JumpTo(only)
                    | Inst::Keep(only)
                    | Inst::Allocate { size: only, .. }
                    | Inst::RestoreStack(only) => scan.read(only),
                    Inst::Compare { left, right, .. }
                    | Inst::Exchange { pointer: left, value: right, .. }
                    | Inst::FetchAdd { pointer: left, value: right, .. } => {
                        scan.read(left);
                        scan.read(right);
                    }
                    Inst::CompareExchange { pointer, expected, value, .. } => {
                        [pointer, expected, value].into_iter().for_each(|operand| scan.read(operand));
                    }
                    Inst::Nothing
                    | Inst::Assign { .. }
                    | Inst::Jump(_)
                    | Inst::FarAddress { .. }
                    | Inst::SaveStack { .. }
                    | Inst::Fence(_)
                    | Inst::Trap
                    | Inst::Count(_)
                    | Inst::Probe(_)
                    | Inst::ProbeCallee(_)
                    | Inst::Breakpoint
                    | Inst::Native { .. } => {}
                }
            }
        }
        (0..scan.globals.len()).for_each(|index| scan.close(scan.globals[index]));
    }

    fn reset(&mut self, function: &Function) {
        self.lives.clear();
        let lives = function.variables.iter().map(|it| Life {
            class: it.class,
            is_assigned: it.definition == 0,
            ..Life::default()
        });
        self.lives.extend(lives);
        self.spans.clear();
        self.spans.push(Span::default());
        self.globals.clear();
        self.assignments.clear();
        self.calls.clear();
        self.busy.clear();
        self.busy.resize(function.insts.len(), 0);
    }
}

/// Keeps a register from being a home between the call, or the entry, that fills it and the instruction that names it.
fn reserve(busy: &mut [u64], before: &[Inst], register: Register) {
    for (inst, busy) in before.iter().zip(busy).rev() {
        *busy |= 1 << register;
        if matches!(inst, Inst::Call { .. } | Inst::Inline { .. } | Inst::Label(_)) {
            break;
        }
    }
}

/// No operand of the instruction may have its home there either.
#[inline]
fn clobber(busy: &mut [u64], position: usize, registers: u64) {
    if registers != 0 {
        busy[position - 1..=position].iter_mut().for_each(|busy| *busy |= registers);
    }
}

impl Scan<'_> {
    /// If it is, this also deals with its result.
    #[inline(always)]
    fn is_needed(&mut self, inst: &Inst, references: &[u32], can_return_twice: bool) -> bool {
        let (result, has_effect) = match *inst {
            Inst::Label(label) => return references[label as usize] > 0,
            Inst::Compare { .. } => return std::mem::take(&mut self.is_condition_needed),
            // After a `longjmp`, any assignment may have been the last.
            Inst::Assign { to, .. } => {
                let life = &self.lives[to as usize];
                if life.open_until == 0 && (1..self.block_end).contains(&life.next_assignment) && !can_return_twice {
                    return false;
                }
                (to, true)
            }
            Inst::Machine { effect, to, .. } => {
                let has_effect = effect == Effect::Other
                    || (effect == Effect::Condition && std::mem::take(&mut self.is_condition_needed));
                let Some(to) = to else { return has_effect };
                (to, has_effect)
            }
            Inst::Exchange { to, .. }
            | Inst::FetchAdd { to, .. }
            | Inst::CompareExchange { to, .. }
            | Inst::Allocate { to, .. } => (to, true),
            _ => match inst.result() {
                Some(to) => (to, false),
                None => return true,
            },
        };
        let life = &self.lives[result as usize];
        if life.last_use == 0 && !has_effect {
            return false;
        } else if life.is_assigned || life.last_use > self.boundary.min(self.position + LONGEST_LOCAL) {
            self.define_global(result);
        }
        true
    }

    #[inline]
    fn define_global(&mut self, var: Var) {
        if self.lives[var as usize].open_until >= self.block_end {
            self.close(var);
        }
        let life = &mut self.lives[var as usize];
        if !std::mem::replace(&mut life.is_global, true) {
            self.globals.push(var);
        }
        life.weight += self.frequency;
        life.definition_weight += self.frequency;
        life.next_assignment = self.position;
        add_span(self.spans, life, self.block, self.position);
    }

    #[inline(always)]
    fn read(&mut self, operand: Operand) {
        if let Operand::Var(var) = operand {
            self.read_variable(var);
        }
    }

    #[inline(always)]
    fn read_address(&mut self, address: Address) {
        self.read(address.base);
        address.index.inspect(|&(index, _)| self.read_variable(index));
    }

    #[inline(always)]
    fn read_variable(&mut self, var: Var) {
        let life = &mut self.lives[var as usize];
        life.weight += self.frequency;
        life.has_several_uses = life.last_use != 0;
        if life.open_until >= self.block_end {
            add_span(self.spans, life, life.open_in, 0);
        }
        if life.open_until == 0 {
            (life.open_until, life.open_in, life.last_use) =
                (self.position, self.block, life.last_use.max(self.position));
        }
    }

    /// Ends the span of a block that uses a variable without defining it first.
    fn close(&mut self, var: Var) {
        let life = &mut self.lives[var as usize];
        if life.open_until != 0 {
            add_span(self.spans, life, life.open_in, 0);
        }
    }

    /// Reads an operand that an instruction would best overwrite with its result.
    #[inline(always)]
    fn overwrite(&mut self, result: Var, operand: Operand) {
        let Life { is_global, hint, class, .. } = self.lives[result as usize];
        if let Operand::Var(var) = operand {
            if self.lives[var as usize].class.bank() == class.bank() {
                self.hint(var, if is_global { Hint::Like(result) } else { hint });
            }
            self.read_variable(var);
        }
    }

    #[inline]
    fn pass(&mut self, arguments: &[Argument]) {
        for argument in arguments {
            if let Operand::Var(var) = argument.value {
                self.hint(var, Hint::Register(argument.register));
                self.read_variable(var);
            }
        }
    }

    /// Only a last use gains from it.
    #[inline(always)]
    fn hint(&mut self, var: Var, hint: Hint) {
        let life = &mut self.lives[var as usize];
        if life.last_use == 0 {
            life.hint = hint;
        }
    }
}

#[inline]
fn add_span(spans: &mut Vec<Span>, life: &mut Life, block: u32, definition: u32) {
    let next = std::mem::replace(&mut life.spans, spans.len() as u32);
    spans.push(Span { block, definition, last_use: std::mem::take(&mut life.open_until), next });
}
