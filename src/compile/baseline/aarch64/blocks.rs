//! Tells the instructions of a function's blocks apart, and writes what ends those and its calls.

use object::elf;

use super::access::{Access, Base, Place};
use super::counters;
use super::encode::{
    ADD, ADR, Assembler, BL, BLR, BR, BREAKPOINT, BTI_J, DMB_ISH, DMB_ISHLD, Extension, Fixup, IP0, IP1, MRS_THREAD,
    SP, SUB, TRAP, Test, field, sized,
};
use super::frame::{Slots, descend};
use super::layout::Exit;
use super::select::Selector;
use crate::compile::baseline::allocate::{Allocator, each};
use crate::compile::baseline::flow::Flow;
use crate::compile::baseline::lir::Class::Integer;
use crate::compile::baseline::lir::{Argument, Function, Inst, Label, Operand, Ordering, Var, run};
use crate::compile::baseline::order::Fragment;
use crate::compile::baseline::selection::{Select, write_blocks};
use crate::link::builder::SymbolId;

impl Selector {
    /// Gives the registers that the function has to preserve.
    pub fn function(&mut self, function: &mut Function, flow: &Flow, fragments: &mut Vec<Fragment<Test>>) -> u64 {
        self.registers.code.begin(function);
        self.registers.code.slots = Slots::of(function);
        self.registers.begin_function(function, flow);
        (self.has_lse, self.buckets) = (function.features.aarch64.has_lse, None);
        let marked = if function.marks_branch_targets { indirect_targets(function, flow) } else { Vec::new() };
        write_blocks(self, function, flow, &marked, fragments)
    }
}

impl Select for Selector {
    type Assembler = Assembler;
    type Condition = Test;

    #[inline(always)]
    fn registers(&mut self) -> &mut Allocator<Assembler> {
        &mut self.registers
    }

    #[inline]
    fn progress(&self) -> (u32, u32) {
        (self.registers.code.here(), self.registers.code.fixups.len() as u32)
    }

    #[inline]
    fn begin_block(&mut self, is_marked: bool) {
        self.registers.code.unpaired = None;
        if is_marked {
            self.registers.code.put(BTI_J);
        }
    }

    #[inline]
    fn mark(&mut self, instruction: u32) {
        self.registers.code.note(Fixup::Mark(instruction));
    }

    #[inline(always)]
    fn has_folded(&self) -> bool {
        self.folded.is_some()
    }

    #[inline(always)]
    fn instruction(&mut self, function: &Function, flow: &Flow, inst: &Inst, position: u32, onward: Exit) -> Exit {
        let (registers, rest) = (&mut self.registers, &function.insts[position as usize + 1..]);
        match *inst {
            Inst::Nothing => {}
            // The halves of a pair have no order, so a volatile access stays apart from the next.
            Inst::Keep(_) => registers.code.unpaired = None,
            Inst::Label(_) => registers.forget_registers(),
            Inst::Incoming { to, register } => registers.define(to, register),
            Inst::Copy { to, from } => {
                let register = registers.take(from, registers.class_of(to));
                registers.define(to, register);
            }
            Inst::Assign { to, from } => {
                let class = registers.class_of(to);
                registers.assign(to, from, |registers, slot| {
                    registers.store(registers.code.slots.place(slot, class), class.size(), from)
                });
            }
            Inst::Binary { operation, wide, to, left, right } => {
                if !self.defers_binary(operation, wide, to, [left, right], rest, position) {
                    self.binary(operation, wide, to, left, right);
                }
            }
            Inst::Unary { operation, wide, to, from } => {
                if !self.defers_extension(operation, wide, to, from, rest, position) {
                    self.unary(operation, wide, to, from);
                }
            }
            Inst::Compare { relation, domain, wide, left, right } => {
                let next = rest.iter().find(|inst| !matches!(inst, Inst::Nothing));
                self.compare(relation, domain, wide, [left, right], matches!(next, Some(Inst::Branch { .. })));
            }
            Inst::Flag { to } => self.flag(to),
            Inst::Select { to, if_true, if_false } => self.select(to, if_true, if_false),
            Inst::Branch { when, target, .. } => {
                let Exit::Jump(next) = onward else { return Exit::Jump(flow.block_of(target)) };
                return Exit::Branch(self.test.negated_if(!when), flow.block_of(target), next);
            }
            Inst::Jump(target) => return Exit::Jump(flow.block_of(target)),
            Inst::Table { index, first, count } => {
                self.jump_table(index, &function.table_targets[run(first, count)]);
                return Exit::Dispatch;
            }
            Inst::JumpTo(target) => {
                let register = registers.read(target, Integer);
                registers.code.emit(BR, 0, register, 0);
                return Exit::Dispatch;
            }
            Inst::Address { to, address } => {
                let (place, register) = (self.address(address), self.registers.result(Integer));
                self.registers.code.load_address(register, place);
                self.registers.define(to, register);
            }
            Inst::FarAddress { to, symbol } => {
                let register = registers.result(Integer);
                registers.code.load_far_symbol(register, symbol);
                registers.define(to, register);
            }
            Inst::ThreadAddress { to, symbol } => self.thread_address(to, symbol),
            Inst::Load { to, size, class, address } => self.load(to, size, class, address, rest, position),
            Inst::Store { from, size, address } => {
                let place = self.address(address);
                self.registers.store(place, size, from);
            }
            Inst::Exchange { to, size, ordering, pointer, value } => {
                self.update(false, to, size, ordering, [pointer, value])
            }
            Inst::FetchAdd { to, size, ordering, pointer, value } => {
                self.update(true, to, size, ordering, [pointer, value])
            }
            Inst::CompareExchange { to, size, ordering, pointer, expected, value } => {
                self.compare_exchange(to, size, ordering, [pointer, expected, value]);
            }
            Inst::Fence(ordering) => {
                registers.code.put(if ordering == Ordering::Acquire { DMB_ISHLD } else { DMB_ISH })
            }
            Inst::Allocate { to, size } => self.allocate(function, to, size),
            Inst::SaveStack { to } => {
                let register = registers.result(Integer);
                registers.code.add_number(register, SP, 0);
                registers.define(to, register);
            }
            Inst::RestoreStack(saved) => {
                let register = registers.read(saved, Integer);
                registers.code.add_number(SP, register, 0);
            }
            Inst::Call { callee, first, count, is_tail, unwind } => {
                let tail_call = self.call(function, callee, &function.arguments[run(first, count)], is_tail);
                unwind.inspect(|&unwind| self.registers.code.note(Fixup::Invoke(unwind)));
                // `longjmp` comes back by an indirect jump.
                if function.can_return_twice && function.marks_branch_targets {
                    self.registers.code.put(BTI_J);
                }
                self.registers.after_call();
                return tail_call.unwrap_or(onward);
            }
            Inst::Return { first, count } => {
                registers.place_arguments(function.arguments[run(first, count)].iter().copied());
                return Exit::Return;
            }
            Inst::Count(site) => {
                function.table.into_iter().for_each(|it| counters::count(&mut registers.code, it, site))
            }
            Inst::Probe(probe) => {
                function.table.into_iter().for_each(|it| counters::probe(&mut registers.code, it, probe))
            }
            Inst::ProbeCallee(buckets) => self.buckets = Some(buckets),
            Inst::Trap => {
                registers.code.put(TRAP);
                return Exit::None;
            }
            Inst::Breakpoint => registers.code.put(BREAKPOINT),
            Inst::Native { .. } => unreachable!("it is only for the x87"),
            Inst::Machine { opcode, immediate, to, first, count, .. } => {
                self.machine(opcode, immediate, to, &function.operands[run(first, count)]);
            }
            Inst::Inline { code: (start, length), first, count, clobbers } => {
                each(clobbers).for_each(|register| registers.claim_like_call(register));
                registers.place_arguments(function.arguments[run(first, count)].iter().copied());
                registers.code.bytes.extend_from_slice(&function.inline_code[run(start, length)]);
            }
        }
        onward
    }
}

impl Selector {
    /// A tail call is left for the layout to write, after the epilogue.
    fn call(&mut self, function: &Function, callee: Operand, arguments: &[Argument], is_tail: bool) -> Option<Exit> {
        let (symbol, slot) = match callee {
            Operand::Symbol(symbol, 0) => (Some(symbol), None),
            Operand::Symbol(table, slot) if function.table == Some(table) => (None, Some((table, slot))),
            _ => (None, None),
        };
        let pointer = (symbol.is_none() && slot.is_none()).then_some(Argument::scalar(IP0, callee));
        self.registers.before_call();
        self.registers.place_arguments(arguments.iter().copied().chain(pointer));
        let code = &mut self.registers.code;
        if let Some((table, slot)) = slot {
            counters::load_slot(code, IP0, table, slot);
        } else if let (Some(table), Some(_)) = (function.table, pointer)
            && let Some(buckets) = self.buckets.take()
        {
            counters::probe_callee(code, table, buckets);
        }
        match symbol {
            _ if is_tail => return Some(Exit::TailCall(symbol)),
            Some(symbol) => code.branch_to_symbol(BL, symbol),
            None => code.emit(BLR, 0, IP0, 0),
        }
        None
    }

    /// A TLS descriptor's function takes the descriptor in x0, gives an offset there, and changes no other register.
    fn thread_address(&mut self, to: Var, symbol: SymbolId) {
        self.registers.claim(0);
        let code = &mut self.registers.code;
        code.page(0, elf::R_AARCH64_TLSDESC_ADR_PAGE21, symbol, 0);
        code.access_within_page((Access::Load, 8), IP1, 0, (elf::R_AARCH64_TLSDESC_LD64_LO12, symbol, 0));
        code.add_within_page(0, elf::R_AARCH64_TLSDESC_ADD_LO12, symbol, 0);
        code.note(Fixup::Relocation(elf::R_AARCH64_TLSDESC_CALL, symbol, 0));
        code.emit(BLR, 0, IP1, 0);
        code.emit(MRS_THREAD, IP1, 0, 0);
        code.emit(sized(ADD, true), 0, 0, IP1);
        self.registers.define(to, 0);
    }

    /// The table follows at once, where it is in reach however long the function is.
    fn jump_table(&mut self, index: Operand, targets: &[Label]) {
        const WORDS_TO_TABLE: u32 = 4;
        let (index, code) = (self.registers.read(index, Integer), &mut self.registers.code);
        code.put(ADR | WORDS_TO_TABLE << 5 | field(IP1));
        let entry = Place { base: Base::Register(IP1), index: Some((index, Extension::None, 2)), offset: 0 };
        code.access(Access::LoadSignedWide, 4, IP0, entry);
        code.emit(sized(ADD, true), IP1, IP1, IP0);
        code.emit(BR, 0, IP1, 0);
        for (&label, position) in targets.iter().zip(0..) {
            code.note(Fixup::Entry(label, position));
            code.put(0);
        }
    }

    /// The new room takes the place of the calls' arguments, which move down.
    fn allocate(&mut self, function: &Function, to: Var, size: Operand) {
        let (size, register) = (self.registers.read(size, Integer), self.registers.result(Integer));
        let code = &mut self.registers.code;
        code.extended(sized(SUB, true), IP1, SP, (size, Extension::None, 0));
        descend(code, function.outgoing_align);
        code.add_number(register, SP, function.outgoing_size.next_multiple_of(16).into());
        self.registers.define(to, register);
    }
}

/// By block. Those of jump tables count too, since no jump here is exempt from the check.
fn indirect_targets(function: &Function, flow: &Flow) -> Vec<bool> {
    let mut are_targets = flow.indirect_targets(function);
    function.table_targets.iter().for_each(|&label| are_targets[flow.block_of(label) as usize] = true);
    are_targets
}
