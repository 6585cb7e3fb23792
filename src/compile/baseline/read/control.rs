//! Blocks, phis and the instructions that end blocks.
//!
//! Blocks are read in reverse post-order, so a value comes before its uses. A phi is a variable that each edge into its
//! block assigns. Where an edge leaves a block that has others, those assignments get a label of their own.
//!
//! A branch on a constant has one edge, and a block that no edge enters is skipped. That is more than a saving: after
//! `if (__builtin_constant_p(x))` a program may call a function that exists nowhere.

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::llvm::{self, Block, kind, opcode, type_kind};
use super::types::Shape;
use super::{Reader, clear};
use crate::compile::baseline::lir::Operand::{self, Constant};
use crate::compile::baseline::lir::{Binary, Inst, Label, Relation, Unwind, Var};
use crate::compile::baseline::lower::{POINTER, Value};
use crate::compile::baseline::{Result, refuse};
use crate::link::builder::SymbolId;

/// The blocks of a function that can be reached. Each has the label of its index, which is the order of discovery.
#[derive(Default)]
pub struct Flow {
    indices: HashMap<Block, u32>,
    blocks: Vec<BlockInfo>,
    post_order: Vec<u32>,
    /// For each edge into a phi, sorted: the blocks it leaves and enters, the phi, and its value.
    assignments: Vec<(u32, u32, llvm::Value, llvm::Value)>,
    /// The labelled edges of the current block that are yet to be written, each with its target.
    edges: Vec<(Label, u32)>,
    current: u32,
    next: Option<u32>,
    has_dead_edges: bool,
}

struct BlockInfo {
    block: Block,
    /// Its first instruction that is not a phi.
    body: llvm::Value,
    /// The variables of its phis.
    phis: std::ops::Range<Var>,
    /// The label of the edge to it from some block.
    edge: Option<(u32, Label)>,
    /// If it is a landing pad: its first action, once that is known.
    action: Option<u32>,
    is_indirect_target: bool,
    entered_from: Sources,
    /// It has been read, or skipped.
    is_passed: bool,
}

/// The blocks whose edges have entered a block so far.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Sources {
    None,
    One(u32),
    Several,
}

/// A value of a switch, and where it leads.
type Case = (u64, Label);

impl Reader {
    pub(super) fn read_blocks(&mut self, function: llvm::Value) -> Result<()> {
        self.flow.discover(function.entry());
        for _ in 0..self.flow.blocks.len() {
            self.builder.label();
        }
        (0..self.flow.blocks.len() as u32).try_for_each(|index| self.prepare_phis(index))?;
        self.flow.assignments.sort_by_key(|&(from, to, ..)| (from, to));
        // A phi lists a block once for each edge from it.
        self.flow.assignments.dedup_by_key(|&mut (from, _, phi, _)| (from, phi));

        while let Some(index) = self.flow.post_order.pop() {
            (self.flow.current, self.flow.next) = (index, self.flow.post_order.last().copied());
            let block = &mut self.flow.blocks[index as usize];
            block.is_passed = true;
            match block.entered_from {
                Sources::None if index != 0 => continue,
                Sources::One(source) if self.flow.has_dead_edges => self.fold_phis(source, index)?,
                _ => {}
            }
            self.builder.place(index);
            let mut instruction = self.flow.blocks[index as usize].body;
            while let Some(next) = instruction.next() {
                match instruction.opcode() {
                    opcode::LANDING_PAD => {}
                    opcode::ALLOCA => self.read_alloca(instruction, index == 0)?,
                    opcode::STORE => self.read_store(instruction)?,
                    code => {
                        let lanes = self.operation(instruction, code)?;
                        self.values.insert(instruction, lanes);
                    }
                }
                instruction = next;
            }
            self.read_terminator(function, instruction)?;
            self.write_edges()?;
        }
        Ok(())
    }

    /// A landing pad counts as a phi, which the edges from invokes assign.
    fn prepare_phis(&mut self, index: u32) -> Result<()> {
        let first_var = self.builder.function.lives.len() as Var;
        let mut instruction = self.flow.blocks[index as usize].body;
        while let code @ (opcode::PHI | opcode::LANDING_PAD) = instruction.opcode() {
            let shape = self.shape(instruction)?;
            let lanes = self.each_lane(shape.length, |this, lane| {
                let (is_pair, low) =
                    (this.types.lane(shape, lane).scalar.bits() > 64, Operand::Var(this.builder.phi()));
                if is_pair { Value { low, high: Operand::Var(this.builder.phi()) } } else { low.into() }
            });
            self.values.insert(instruction, lanes);
            let (opcode::PHI, Some(next)) = (code, instruction.next()) else { break };
            for edge in 0..instruction.incoming_count() {
                let from = self.flow.indices.get(&instruction.incoming_block(edge));
                self.flow.assignments.extend(from.map(|&from| (from, index, instruction, instruction.operand(edge))));
            }
            instruction = next;
        }
        let block = &mut self.flow.blocks[index as usize];
        (block.body, block.phis) = (instruction, first_var..self.builder.function.lives.len() as Var);
        Ok(())
    }

    /// The phis of a block with one live edge are constants if that gives them constants, as after `false && x`.
    fn fold_phis(&mut self, source: u32, index: u32) -> Result<()> {
        let Flow { blocks, indices, .. } = &self.flow;
        let Some(first) = blocks[index as usize].block.first().filter(|first| first.opcode() == opcode::PHI) else {
            return Ok(());
        };
        let is_to_come = |from: &u32| *from == index || !blocks[*from as usize].is_passed;
        if (0..first.incoming_count()).filter_map(|edge| indices.get(&first.incoming_block(edge))).any(is_to_come) {
            return Ok(());
        }
        for position in self.flow.assignments_of(source, index) {
            let (.., phi, value) = self.flow.assignments[position];
            if value.kind() == kind::INTEGER || self.is_known_integer(value)? {
                let lanes = self.value(value)?;
                self.values.insert(phi, lanes);
            }
        }
        Ok(())
    }

    /// Of an instruction that has been read.
    fn is_known_integer(&mut self, value: llvm::Value) -> Result<bool> {
        let Some(&lanes) = self.values.get(&value) else { return Ok(false) };
        Ok(self.shape(value)?.length == 1 && self.lane(lanes, 0).as_constant().is_some())
    }

    fn read_terminator(&mut self, function: llvm::Value, terminator: llvm::Value) -> Result<()> {
        let successor = |this: &Reader, index| this.flow.indices[&terminator.successor(index)];
        match terminator.opcode() {
            opcode::RET => self.read_return(function, terminator)?,
            opcode::UNREACHABLE => self.builder.push(Inst::Trap),
            opcode::BR if terminator.successor_count() == 1 => self.take_edge(successor(self, 0))?,
            opcode::BR => {
                let (condition, [if_true, if_false]) =
                    (self.scalar(terminator, 0)?.low, [0, 1].map(|it| successor(self, it)));
                if let Constant(holds) = condition {
                    self.flow.has_dead_edges = true;
                    return self.take_edge(if holds != 0 { if_true } else { if_false });
                }
                // The edge that follows here keeps the registers, so it should be one that has assignments.
                let falls_if_true = match (self.flow.has_phis(if_true), self.flow.has_phis(if_false)) {
                    (true, false) => true,
                    (false, true) => false,
                    _ => self.flow.next == Some(if_true),
                };
                let (falling, jumping) = if falls_if_true { (if_true, if_false) } else { (if_false, if_true) };
                let target = self.edge(jumping)?;
                self.builder.branch(condition, !falls_if_true, target);
                self.take_edge(falling)?;
            }
            opcode::SWITCH => self.read_switch(terminator)?,
            opcode::INDIRECT_BR => {
                let address = self.scalar(terminator, 0)?.low;
                self.builder.push(Inst::JumpTo(address));
                (0..terminator.successor_count()).try_for_each(|index| self.expose(successor(self, index)))?;
            }
            opcode::INVOKE => {
                let pad = successor(self, 1);
                let unwind = Unwind { action: self.action_of(function, pad)?, pad: self.edge(pad)? };
                self.builder.refer(unwind.pad);
                let result = self.read_call(terminator, Some(unwind))?;
                self.values.insert(terminator, result);
                self.take_edge(successor(self, 0))?;
            }
            // As in `legalize.cpp`.
            opcode::RESUME
                if !matches!(self.shape(terminator.operand(0))?, Shape { is_aggregate: true, length: 1.., .. }) =>
            {
                self.builder.push(Inst::Trap);
            }
            opcode::RESUME => {
                let exception = self.scalar(terminator, 0)?;
                self.builder.call_runtime("_Unwind_Resume", &[(POINTER, exception)], POINTER);
                self.builder.push(Inst::Trap);
            }
            _ => return refuse(format_args!("the instruction {}", terminator.describe())),
        }
        Ok(())
    }

    /// Where to jump for the edge from this block to another.
    fn edge(&mut self, target: u32) -> Result<Label> {
        self.flow.count_edge(target)?;
        let Flow { blocks, edges, current, .. } = &mut self.flow;
        let block = &mut blocks[target as usize];
        Ok(match block.edge {
            _ if block.phis.is_empty() => target,
            Some((from, label)) if from == *current => label,
            _ => {
                let label = self.builder.label();
                edges.push((label, target));
                block.edge.insert((*current, label)).1
            }
        })
    }

    fn write_edges(&mut self) -> Result<()> {
        while let Some((label, target)) = self.flow.edges.pop() {
            self.builder.place(label);
            let pad = self.flow.blocks[target as usize].body;
            if pad.opcode() != opcode::LANDING_PAD {
                self.take_edge(target)?;
                continue;
            }
            let (caught, lanes) = (self.builder.land(), self.value(pad)?);
            self.assign_phis(target)?;
            caught.into_iter().zip(0..).for_each(|(from, lane)| self.assign(self.lane(lanes, lane).low, from));
            self.builder.jump(target);
        }
        Ok(())
    }

    #[inline]
    fn take_edge(&mut self, target: u32) -> Result<()> {
        self.flow.count_edge(target)?;
        if self.flow.has_phis(target) {
            self.assign_phis(target)?;
        }
        self.builder.jump(target);
        Ok(())
    }

    /// All at once: a phi that gets another's value gets the old one.
    fn assign_phis(&mut self, target: u32) -> Result<()> {
        let phis = self.flow.blocks[target as usize].phis.clone();
        let mut all = SmallVec::<[(Operand, Operand); 8]>::new();
        for position in self.flow.assignments_of(self.flow.current, target) {
            let (.., phi, value) = self.flow.assignments[position];
            let (to, from) = (self.value(phi)?, self.value(value)?);
            for lane in 0..self.shape(phi)?.length {
                let (to, from) = (self.lane(to, lane), self.lane(from, lane));
                for (to, from) in [(to.low, from.low), (to.high, from.high)].into_iter().filter(|(to, from)| to != from)
                {
                    let is_overwritten = matches!(from, Operand::Var(var) if phis.contains(&var));
                    all.push((to, if is_overwritten { self.builder.copy(from) } else { from }));
                }
            }
        }
        all.into_iter().for_each(|(to, from)| self.assign(to, from));
        Ok(())
    }

    fn assign(&mut self, to: Operand, from: Operand) {
        if let Operand::Var(to) = to {
            self.builder.push(Inst::Assign { to, from });
        }
    }

    /// Makes a block's address lead to the edge from this `indirectbr`.
    fn expose(&mut self, target: u32) -> Result<()> {
        let (label_count, label) = (self.builder.function.references.len(), self.edge(target)?);
        let block = &mut self.flow.blocks[target as usize];
        if !std::mem::replace(&mut block.is_indirect_target, true) {
            let (symbol, label) = (self.builder.globals.block(block.block), self.builder.refer(label));
            self.builder.function.label_symbols.push((symbol, label));
        } else if label as usize == label_count {
            return refuse("a phi after several indirectbr instructions");
        }
        Ok(())
    }

    fn read_switch(&mut self, switch: llvm::Value) -> Result<()> {
        let (value, bits) = (self.scalar(switch, 0)?, self.shape(switch.operand(0))?.scalar.bits());
        let successor = |this: &Reader, index| this.flow.indices[&switch.successor(index)];
        if let Some(number) = value.as_constant() {
            let chosen = (1..switch.successor_count()).find(|index| switch.case_value(index - 1).bits() == number);
            self.flow.has_dead_edges = true;
            return self.take_edge(successor(self, chosen.unwrap_or(0)));
        }
        let edge = |this: &mut Reader, index| this.edge(successor(this, index));
        let (default, mut cases) = (edge(self, 0)?, Vec::with_capacity(switch.successor_count() as usize));
        for index in 1..switch.successor_count() {
            let (number, label) = (switch.case_value(index - 1).bits(), edge(self, index)?);
            if bits <= 64 {
                cases.push((number as u64, label));
            } else {
                self.branch_if(Relation::EQUAL, bits, value, number, label);
            }
        }
        cases.sort_unstable();
        self.dispatch(value, bits, &cases, default);
        Ok(())
    }

    fn branch_if(&mut self, relation: Relation, bits: u8, value: Value, number: u128, target: Label) {
        let holds = self.builder.compare_integers(relation, false, bits, value, Value::constant(number, bits));
        self.builder.branch(holds, true, target);
    }

    /// Halves the cases until they are few, or dense enough for a table.
    fn dispatch(&mut self, value: Value, bits: u8, cases: &[Case], default: Label) {
        const FEWEST_IN_TABLE: usize = 5;
        const MOST_ENTRIES_FOR_EACH: u64 = 8;
        match *cases {
            _ if cases.len() < FEWEST_IN_TABLE => {
                cases
                    .iter()
                    .for_each(|&(number, label)| self.branch_if(Relation::EQUAL, bits, value, number.into(), label));
                self.builder.jump(default);
            }
            [(least, _), .., (greatest, _)] if greatest - least < MOST_ENTRIES_FOR_EACH * cases.len() as u64 => {
                let index = self.builder.binary(Binary::Subtract, true, value.low, Constant(least));
                self.branch_if(Relation::GREATER, 64, index.into(), (greatest - least).into(), default);
                let first = self.builder.function.table_targets.len();
                self.builder.function.table_targets.resize(first + (greatest - least) as usize + 1, default);
                for &(number, label) in cases {
                    self.builder.function.table_targets[first + (number - least) as usize] = self.builder.refer(label);
                }
                self.builder.push(Inst::Table { index, first: first as u32, count: (greatest - least) as u32 + 1 });
            }
            _ => {
                let ((lower, upper), label) = (cases.split_at(cases.len() / 2), self.builder.label());
                self.branch_if(Relation::AT_LEAST, bits, value, upper[0].0.into(), label);
                self.dispatch(value, bits, lower, default);
                self.builder.place(label);
                self.dispatch(value, bits, upper, default);
            }
        }
    }

    fn action_of(&mut self, function: llvm::Value, index: u32) -> Result<u32> {
        let BlockInfo { body: pad, action, ref phis, .. } = self.flow.blocks[index as usize];
        if let Some(action) = action {
            return Ok(action);
        } else if phis.is_empty() || pad.opcode() != opcode::LANDING_PAD || self.shape(pad)?.length != 2 {
            return refuse("exception handling that is not Itanium's");
        }
        self.use_personality(function)?;
        let mut selectors = Vec::new();
        for clause in (0..pad.operand_count()).map(|index| pad.operand(index)) {
            selectors.push(if clause.its_type().kind() == type_kind::ARRAY {
                let allowed = (0..clause.its_type().array_length()).filter_map(|index| clause.constant_element(index));
                let allowed = allowed.map(|allowed| self.pointer_to(allowed)).collect::<Result<Vec<_>>>()?;
                self.builder.function.catches.filter(&allowed)
            } else {
                self.selector_of(clause)?
            });
        }
        selectors.extend(pad.is_cleanup().holds().then_some(0));
        Ok(*self.flow.blocks[index as usize].action.insert(self.builder.function.catches.action(&selectors)))
    }

    pub(super) fn use_personality(&mut self, function: llvm::Value) -> Result<()> {
        self.builder.function.catches.personality = self.pointer_to(function.personality())?;
        Ok(())
    }

    pub(super) fn selector_of(&mut self, caught: llvm::Value) -> Result<i64> {
        self.pointer_to(caught).map(|pointer| self.builder.function.catches.selector(pointer))
    }

    fn pointer_to(&mut self, constant: llvm::Value) -> Result<Option<SymbolId>> {
        self.addressed_symbol(constant)?.map(|symbol| self.builder.globals.pointer_to(symbol)).transpose()
    }
}

impl Flow {
    fn has_phis(&self, index: u32) -> bool {
        !self.blocks[index as usize].phis.is_empty()
    }

    /// Positions in [`Flow::assignments`].
    fn assignments_of(&self, from: u32, to: u32) -> std::ops::Range<usize> {
        let start = self.assignments.partition_point(|it| (it.0, it.1) < (from, to));
        start..start + self.assignments[start..].iter().take_while(|it| (it.0, it.1) == (from, to)).count()
    }

    /// Notes an edge from the current block.
    #[inline]
    fn count_edge(&mut self, target: u32) -> Result<()> {
        let block = &mut self.blocks[target as usize];
        block.entered_from = match block.entered_from {
            Sources::None if block.is_passed => {
                return refuse("a loop with several ways in, of which the first is dead");
            }
            Sources::None => Sources::One(self.current),
            Sources::One(source) if source == self.current => return Ok(()),
            _ => Sources::Several,
        };
        Ok(())
    }

    /// Depth first, with a stack of its own. The last successor is entered first, so that the first one follows its block.
    fn discover(&mut self, entry: Block) {
        clear(&mut self.indices);
        self.blocks.clear();
        self.assignments.clear();
        self.has_dead_edges = false;
        let mut stack = SmallVec::<[_; 32]>::from_iter(self.enter(entry));
        while let Some((index, terminator, remaining)) = stack.last_mut() {
            match remaining.checked_sub(1) {
                Some(last) => {
                    *remaining = last;
                    let entered = self.enter(terminator.successor(last));
                    stack.extend(entered);
                }
                None => {
                    self.post_order.push(*index);
                    stack.pop();
                }
            }
        }
    }

    fn enter(&mut self, block: Block) -> Option<(u32, llvm::Value, u32)> {
        let (index, body) = (*self.indices.try_insert(block, self.blocks.len() as u32).ok()?, block.first()?);
        self.blocks.push(BlockInfo {
            block,
            body,
            phis: 0..0,
            edge: None,
            action: None,
            is_indirect_target: false,
            entered_from: Sources::None,
            is_passed: false,
        });
        let terminator = block.terminator();
        Some((index, terminator, terminator.successor_count()))
    }
}
