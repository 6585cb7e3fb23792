//! Blocks, phis and the instructions that end blocks.
//!
//! Blocks are translated in reverse post-order, so a value comes before its uses. A phi is a variable that each edge into its
//! block assigns. Where an edge leaves a block that has others, those assignments get a label of their own.
//!
//! A branch on a constant has one edge, and a block that no edge enters is skipped. That is more than a saving: after
//! `if (__builtin_constant_p(x))` a program may call a function that exists nowhere.

use smallvec::SmallVec;

use super::lifetimes::Lifetimes;
use super::locals::{Locals, Role};
use super::shapes::Shape;
use super::{NO_LANES, Translator};
use crate::compile::baseline::lir::Operand::{self, Constant};
use crate::compile::baseline::lir::{Binary, Domain, Inst, Label, Relation, Unwind, Var};
use crate::compile::baseline::lower::{POINTER, Value};
use crate::compile::baseline::{Result, refuse};
use crate::compile::counters::Probed;
use crate::ir::{self, Body, GlobalId, Opcode, Operation, TypeKind};
use crate::link::builder::SymbolId;

/// The blocks of a function. Each has the label of its position.
#[derive(Default)]
pub struct Flow {
    blocks: Vec<BlockInfo>,
    /// Of those that can be reached.
    post_order: Vec<u32>,
    /// For each edge into a phi, sorted: the blocks it leaves and enters, the phi, and its value.
    assignments: Vec<(u32, u32, u32, ir::Value)>,
    /// The labelled edges of the current block that are yet to be written, each with its target.
    edges: Vec<(Label, u32)>,
    pub locals: Locals,
    pub lifetimes: Lifetimes,
    pub current: u32,
    /// Of the current block so far.
    pub indirect_calls: u16,
    next: Option<u32>,
    has_dead_edges: bool,
}

#[derive(Clone, Default)]
struct BlockInfo {
    is_reachable: bool,
    /// The search for blocks is done with all that follow it.
    is_left: bool,
    /// Its first instruction that is not a phi.
    start: u32,
    /// The variables of its phis.
    phis: std::ops::Range<Var>,
    /// The label of the edge to it from some block.
    edge: Option<(u32, Label)>,
    /// If it is a landing pad: its first action, once that is known.
    action: Option<u32>,
    /// Where it jumps, if that is all it does and it begins no loop.
    onward: Option<u32>,
    begins_loop: bool,
    is_indirect_target: bool,
    /// More than one edge leads to it, dead ones included.
    is_join: bool,
    /// What its probe is to count, if it gets one: itself, or the edge from another.
    probe: Option<(u32, Probed)>,
    entered_from: Sources,
    /// It has been translated, or skipped.
    is_passed: bool,
}

/// The blocks whose edges have entered a block so far.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
enum Sources {
    #[default]
    None,
    One(u32),
    Several,
}

/// A value of a switch, and where it leads.
type Case = (u64, Label);

impl Translator<'_, '_> {
    pub(super) fn blocks(&mut self, function: GlobalId) -> Result<()> {
        let body = self.body;
        self.flow.discover(body);
        self.find_promotable();
        self.share_room()?;
        for index in 0..body.block_count() {
            self.builder.label();
            if self.flow.blocks[index as usize].is_reachable {
                self.prepare_phis(index)?;
            }
        }
        self.flow.assignments.sort_unstable_by_key(|&(from, to, phi, _)| (from, to, phi));
        // A phi lists a block once for each edge from it.
        self.flow.assignments.dedup_by_key(|&mut (from, _, phi, _)| (from, phi));

        while let Some(index) = self.flow.post_order.pop() {
            (self.flow.current, self.flow.next) = (index, self.flow.post_order.last().copied());
            let block = &mut self.flow.blocks[index as usize];
            block.is_passed = true;
            let probe = block.probe;
            match block.entered_from {
                Sources::None if index != 0 => continue,
                Sources::One(source) if self.flow.has_dead_edges => self.fold_phis(source, index)?,
                _ => {}
            }
            self.builder.place(index);
            if self.flow.blocks[index as usize].begins_loop {
                self.count_iterations(index)?;
            } else if let Some((block, what)) = probe {
                self.probe(block, what)?;
            }
            self.flow.indirect_calls = 0;
            self.flow.locals.begin_block();
            let last = body.block(index).end - 1;
            for position in self.flow.blocks[index as usize].start..last {
                let it = body.operation(position);
                self.mark(position);
                self.values[position as usize] = match it.opcode {
                    Opcode::Load if self.is_promoted(it.operands[0]) => self.load_promoted(it, position)?,
                    Opcode::Store if self.is_promoted(it.operands[1]) => self.store_promoted(it).map(|()| 0)?,
                    Opcode::Alloca if self.is_promoted(ir::Value::local(position)) => self.promote(it)?,
                    Opcode::Load => self.load(it)?,
                    Opcode::Store => self.store(it).map(|()| 0)?,
                    Opcode::Call => self.call(function, position, None)?,
                    Opcode::Alloca => match self.flow.lifetimes.slot_of(position) {
                        Some(slot) => self.room_in(slot, it)?,
                        None => self.alloca(it, index == 0)?,
                    },
                    Opcode::LandingPad => continue,
                    Opcode::GetElementPtr | Opcode::Add
                        if self.flow.locals.roles[position as usize] == Role::FeedsPhi
                            && self.module.types.lanes(it.ty).is_none() =>
                    {
                        let lanes = self.operation(it)?;
                        self.builder.make_opaque(self.lane(lanes, 0).low);
                        lanes
                    }
                    _ => self.operation(it)?,
                };
            }
            self.mark(last);
            self.terminator(function, last)?;
            self.write_edges()?;
        }
        Ok(())
    }

    #[inline(always)]
    fn mark(&mut self, instruction: u32) {
        let function = &mut self.builder.function;
        if function.wants_marks && self.body.location(instruction).is_some() {
            function.marks.push((function.insts.len() as u32, instruction));
        }
    }

    /// A landing pad counts as a phi, which the edges from invokes assign.
    fn prepare_phis(&mut self, index: u32) -> Result<()> {
        let (first_var, mut position) = (self.builder.function.variables.len() as Var, self.body.block(index).start);
        while let it @ Operation {
            instruction: ir::Instruction { opcode: Opcode::Phi | Opcode::LandingPad, .. }, ..
        } = self.body.operation(position)
        {
            let shape = self.shape_of_type(it.ty)?;
            self.values[position as usize] = self.variables(shape);
            if it.opcode == Opcode::LandingPad {
                break;
            }
            for (from, &value) in it.blocks().iter().zip(it.values()) {
                self.flow.assignments.push((from.index(), index, position, value));
                if value.is_local() {
                    self.flow.locals.roles[value.index() as usize] = Role::FeedsPhi;
                }
            }
            position += 1;
        }
        let block = &mut self.flow.blocks[index as usize];
        (block.start, block.phis) = (position, first_var..self.builder.function.variables.len() as Var);
        Ok(())
    }

    /// The phis of a block with one live edge are constants if that gives them constants, as after `false && x`.
    fn fold_phis(&mut self, source: u32, index: u32) -> Result<()> {
        let first = self.body.operation(self.body.block(index).start);
        let is_to_come = |from: &ir::Value| {
            let block = &self.flow.blocks[from.index() as usize];
            from.index() == index || (block.is_reachable && !block.is_passed)
        };
        if first.opcode != Opcode::Phi || first.blocks().iter().any(is_to_come) {
            return Ok(());
        }
        for position in self.flow.assignments_of(source, index) {
            let (.., phi, value) = self.flow.assignments[position];
            if self.is_known_integer(value)? {
                self.values[phi as usize] = self.value(value)?;
            }
        }
        Ok(())
    }

    fn is_known_integer(&mut self, value: ir::Value) -> Result<bool> {
        if !value.is_local() {
            return Ok(self.module.number(value).is_some());
        }
        let lanes = self.values[value.index() as usize];
        Ok(lanes != NO_LANES && self.shape(value)?.length == 1 && self.lane(lanes, 0).as_constant().is_some())
    }

    fn terminator(&mut self, function: GlobalId, position: u32) -> Result<()> {
        let terminator = self.body.operation(position);
        let successors = terminator.blocks();
        let successor = |index: usize| successors[index].index();
        if matches!(terminator.opcode, Opcode::Switch | Opcode::IndirectBr) && self.has_probes() {
            successors.iter().map(|it| it.index()).for_each(|it| self.flow.plan_probe(it, (it, Probed::Block)));
        }
        match terminator.opcode {
            Opcode::Ret => self.ret(function, terminator)?,
            Opcode::Unreachable => self.builder.push(Inst::Trap),
            Opcode::Br if successors.len() == 1 => self.take_edge(successor(0))?,
            Opcode::Br => {
                let (condition, [if_true, if_false]) =
                    (self.scalar(terminator.operands[0])?.low, [0, 1].map(successor));
                if let Constant(holds) = condition {
                    self.flow.has_dead_edges = true;
                    self.probe(self.flow.current, Probed::edge(holds != 0))?;
                    return self.take_edge(if holds != 0 { if_true } else { if_false });
                }
                // The edge that follows here keeps the registers, so it should be one that has assignments.
                let falls_if_true = match (self.flow.has_phis(if_true), self.flow.has_phis(if_false)) {
                    (true, false) => true,
                    (false, true) => false,
                    _ => self.flow.next == Some(if_true),
                };
                let (falling, jumping) = if falls_if_true { (if_true, if_false) } else { (if_false, if_true) };
                let lacks_probe = self.has_probes() && !self.flow.probe_either(if_true, if_false);
                let target = self.edge(jumping)?;
                self.builder.branch(condition, !falls_if_true, target);
                if lacks_probe {
                    self.probe(self.flow.current, Probed::edge(falls_if_true))?;
                }
                self.take_edge(falling)?;
            }
            Opcode::Switch => self.switch(terminator)?,
            Opcode::IndirectBr => {
                let address = self.scalar(terminator.operands[0])?.low;
                self.builder.push(Inst::JumpTo(address));
                successors.iter().try_for_each(|target| self.expose(function, target.index()))?;
            }
            Opcode::Invoke => {
                let pad = successor(1);
                let unwind = Unwind { action: self.action_of(function, pad)?, pad: self.edge(pad)? };
                self.builder.refer(unwind.pad);
                self.values[position as usize] = self.call(function, position, Some(unwind))?;
                self.take_edge(successor(0))?;
            }
            // As in `src/llvm/legalize.cpp`.
            Opcode::Resume
                if !matches!(self.shape(terminator.operands[0])?, Shape { is_aggregate: true, length: 1.., .. }) =>
            {
                self.builder.push(Inst::Trap);
            }
            Opcode::Resume => {
                let exception = self.scalar(terminator.operands[0])?;
                self.builder.call_runtime("_Unwind_Resume", &[(POINTER, exception)], POINTER);
                self.builder.push(Inst::Trap);
            }
            _ => return refuse(format_args!("the instruction {}", terminator.opcode.keyword())),
        }
        Ok(())
    }

    /// Where to jump for the edge from this block to another.
    fn edge(&mut self, target: u32) -> Result<Label> {
        let target = self.past_empty_block(target);
        self.flow.count_edge(target)?;
        let Flow { blocks, edges, current, .. } = &mut *self.flow;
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

    /// A block that only jumps on is then never entered. Unoptimized IR has many.
    #[inline]
    fn past_empty_block(&self, block: u32) -> u32 {
        match self.flow.blocks[block as usize].onward {
            Some(next) if !self.flow.has_phis(next) && !self.builder.function.wants_marks => next,
            _ => block,
        }
    }

    fn write_edges(&mut self) -> Result<()> {
        while let Some((label, target)) = self.flow.edges.pop() {
            self.builder.place(label);
            let pad = self.flow.blocks[target as usize].start;
            if self.body.operation(pad).opcode != Opcode::LandingPad {
                self.take_edge(target)?;
                continue;
            }
            let (caught, lanes) = (self.builder.land(), self.values[pad as usize]);
            self.assign_phis(target)?;
            caught.into_iter().zip(0..).for_each(|(from, lane)| self.assign(self.lane(lanes, lane).low, from));
            self.builder.jump(target);
        }
        Ok(())
    }

    #[inline]
    fn take_edge(&mut self, target: u32) -> Result<()> {
        let target = self.past_empty_block(target);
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
            let (variables, shape) = (self.values[phi as usize], self.shape(value)?);
            let ((to, length), from) = (self.targets(variables, shape), self.sources(variables, value)?);
            for lane in 0..length {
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

    /// Makes a block's address lead to the edge from this `indirectbr`.
    fn expose(&mut self, function: GlobalId, target: u32) -> Result<()> {
        let (label_count, label) = (self.builder.function.references.len(), self.edge(target)?);
        let block = &mut self.flow.blocks[target as usize];
        if !std::mem::replace(&mut block.is_indirect_target, true) {
            let (symbol, label) = (
                self.globals.block(&mut self.builder.object, self.module, function, target)?,
                self.builder.refer(label),
            );
            self.builder.function.label_symbols.push((symbol, label));
        } else if label as usize == label_count {
            return refuse("a phi after several indirectbr instructions");
        }
        Ok(())
    }

    fn switch(&mut self, switch: Operation) -> Result<()> {
        if self.is_wide(self.type_of(switch.operands[0])) {
            for (&case, target) in switch.values()[1..].iter().zip(&switch.blocks()[1..]) {
                let (label, holds) = (self.edge(target.index())?, self.is_wide_case(switch.operands[0], case)?);
                self.builder.branch(holds, true, label);
            }
            return self.take_edge(switch.blocks()[0].index());
        }
        let (module, value, bits) =
            (self.module, self.scalar(switch.operands[0])?, self.shape(switch.operands[0])?.scalar.bits());
        let (default, targets) = (switch.blocks()[0].index(), switch.blocks()[1..].iter().map(|target| target.index()));
        let mut listed = switch.values()[1..].iter().filter_map(|&case| module.number(case)).zip(targets);
        if let Some(number) = value.as_constant() {
            self.flow.has_dead_edges = true;
            return self.take_edge(listed.find(|case| case.0 == number).map_or(default, |case| case.1));
        }
        let (default, mut cases) = (self.edge(default)?, Vec::with_capacity(switch.operands.len() / 2));
        for (number, target) in listed {
            let label = self.edge(target)?;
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
                let is_beyond =
                    self.builder.compare(Relation::GREATER, Domain::Unsigned, true, index, Constant(greatest - least));
                self.builder.branch_with_chance(is_beyond, true, (256 / cases.len()) as u8, default);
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

    fn action_of(&mut self, function: GlobalId, index: u32) -> Result<u32> {
        const MOST_NULLS: u64 = 64;
        let (module, BlockInfo { start, action, .. }) = (self.module, self.flow.blocks[index as usize].clone());
        let pad = self.body.operation(start);
        if let Some(action) = action {
            return Ok(action);
        } else if pad.opcode != Opcode::LandingPad || self.shape_of_type(pad.ty)?.length != 2 {
            return refuse("exception handling that is not Itanium's");
        }
        self.use_personality(function)?;
        let mut selectors = Vec::new();
        for &clause in pad.operands {
            selectors.push(match *module.types.kind(module.constant_type(clause)) {
                TypeKind::Array(length @ ..=MOST_NULLS, _) if module.is_zero(clause) => {
                    self.builder.function.catches.filter(&vec![None; length as usize])
                }
                TypeKind::Array(length, _) if length != module.members(clause).len() as u64 => {
                    return self.refuse_constant(clause);
                }
                TypeKind::Array(..) => {
                    let allowed = module.members(clause).iter().map(|&allowed| self.pointer_to(allowed));
                    let allowed = allowed.collect::<Result<Vec<_>>>()?;
                    self.builder.function.catches.filter(&allowed)
                }
                _ => self.selector_of(clause)?,
            });
        }
        selectors.extend((pad.variant != 0).then_some(0));
        Ok(*self.flow.blocks[index as usize].action.insert(self.builder.function.catches.action(&selectors)))
    }

    /// Whether its frames are shown to its personality even if it has no landing pad. The usual ones do nothing then.
    pub(super) fn always_needs_personality(&self, function: GlobalId) -> bool {
        let Some(personality) = self.module[function].personality else { return false };
        let name = self.module.global_at(personality).map_or(&[][..], |id| &self.module[id].name);
        !matches!(
            name,
            b"__gxx_personality_v0"
                | b"__gcc_personality_v0"
                | b"__gnat_eh_personality"
                | b"__objc_personality_v0"
                | b"rust_eh_personality"
        )
    }

    pub(super) fn use_personality(&mut self, function: GlobalId) -> Result<()> {
        if let Some(personality) = self.module[function].personality {
            self.builder.function.catches.personality = self.pointer_to(personality)?;
        }
        Ok(())
    }

    pub(super) fn selector_of(&mut self, caught: ir::Value) -> Result<i64> {
        self.pointer_to(caught).map(|pointer| self.builder.function.catches.selector(pointer))
    }

    fn pointer_to(&mut self, constant: ir::Value) -> Result<Option<SymbolId>> {
        self.addressed_symbol(constant)?
            .map(|symbol| self.globals.pointer_to(&mut self.builder.object, symbol))
            .transpose()
    }
}

impl Flow {
    fn has_phis(&self, index: u32) -> bool {
        !self.blocks[index as usize].phis.is_empty()
    }

    /// Has a successor of the current block count its edge, if that is the only way there. The rarer one would be best.
    fn probe_either(&mut self, if_true: u32, if_false: u32) -> bool {
        let mut edges = [(if_true, Probed::IfTrue), (if_false, Probed::IfFalse)];
        if self.blocks[self.current as usize].begins_loop {
            edges.reverse();
        }
        let found = edges.into_iter().find(|&(target, _)| !self.blocks[target as usize].is_join);
        found.inspect(|&(target, what)| self.plan_probe(target, (self.current, what))).is_some()
    }

    fn plan_probe(&mut self, block: u32, counted: (u32, Probed)) {
        let block = &mut self.blocks[block as usize];
        (block.probe, block.onward) = (Some(counted), None);
    }

    /// The blocks that an `indirectbr` has listed.
    pub fn indirect_targets(&self) -> Vec<u32> {
        self.blocks.iter().zip(0..).filter(|(block, _)| block.is_indirect_target).map(|(_, index)| index).collect()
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

    /// What a phi gets along an edge, if the value is a phi of the block that the edge enters.
    pub fn incoming(&self, from: u32, to: u32, value: ir::Value) -> Option<ir::Value> {
        let position = self.assignments.binary_search_by_key(&(from, to, value.index()), |it| (it.0, it.1, it.2));
        position.ok().filter(|_| value.is_local()).map(|position| self.assignments[position].3)
    }

    /// Depth first, with a stack of its own. The last successor is entered first, so that the first one follows its block.
    fn discover(&mut self, body: &Body) {
        self.blocks.clear();
        self.blocks.resize(body.block_count() as usize, BlockInfo::default());
        self.assignments.clear();
        self.has_dead_edges = false;
        self.blocks[0].is_reachable = true;
        let mut stack = SmallVec::<[_; 32]>::from_iter([(0, body.terminator(0).blocks())]);
        while let Some((index, remaining)) = stack.last_mut() {
            match remaining.split_off_last().map(|last| last.index()) {
                Some(next) if std::mem::replace(&mut self.blocks[next as usize].is_reachable, true) => {
                    // It closes a loop unless the search has left that block.
                    let block = &mut self.blocks[next as usize];
                    block.is_join = true;
                    block.begins_loop |= !block.is_left;
                    block.onward = block.onward.filter(|_| block.is_left);
                }
                Some(next) => {
                    let (terminator, is_empty) = (body.terminator(next), body.block(next).len() == 1);
                    if let (true, Opcode::Br, [onward]) = (is_empty, terminator.opcode, terminator.operands) {
                        self.blocks[next as usize].onward = Some(onward.index());
                    }
                    stack.push((next, terminator.blocks()));
                }
                None => {
                    self.blocks[*index as usize].is_left = true;
                    self.post_order.push(*index);
                    stack.pop();
                }
            }
        }
    }
}
