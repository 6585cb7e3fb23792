//! Tells the instructions of a function's blocks apart, and writes what ends those and its calls.

use object::elf;

use super::abi::UPPER_HALVES;
use super::encode::{Arithmetic, Assembler, Condition, Fixup, LEA, LOAD, Place, R10, RAX, RSP, frame, op};
use super::frame::{BRANCH_TARGET, descend};
use super::layout::Exit;
use super::select::Selector;
use super::{Features, counters};
use crate::compile::baseline::allocate::{Allocator, Cpu, each};
use crate::compile::baseline::flow::Flow;
use crate::compile::baseline::lir::{Argument, Class, Effect, Function, Inst, Operand, Ordering, Var, run};
use crate::compile::baseline::order::Fragment;
use crate::compile::baseline::selection::{Select, write_blocks};

const CLEAR_UPPER_HALVES: [u8; 3] = [0xc5, 0xf8, 0x77]; // vzeroupper

impl Selector {
    /// Gives the registers that the function has to preserve.
    pub fn function(&mut self, function: &mut Function, flow: &Flow, fragments: &mut Vec<Fragment<Condition>>) -> u64 {
        self.registers.code.begin(function);
        self.registers.begin_function(function, flow);
        (self.moves_stack, self.buckets) = (false, None);
        self.uses_upper_halves = function.features.x86_64.has(Features::AVX)
            && function.variables.iter().any(|it| it.class == Class::WideVector);
        let marked = if function.marks_branch_targets { flow.indirect_targets(function) } else { Vec::new() };
        write_blocks(self, function, flow, &marked, fragments)
    }
}

impl Select for Selector {
    type Assembler = Assembler;
    type Condition = Condition;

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
        if is_marked {
            self.registers.code.put(&BRANCH_TARGET);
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
        let registers = &mut self.registers;
        match *inst {
            Inst::Nothing | Inst::Keep(_) => {}
            Inst::Label(_) => registers.forget_registers(),
            Inst::Incoming { to, register } => registers.define(to, register),
            Inst::Copy { to, from } => {
                let register = registers.take(from, registers.class_of(to));
                registers.define(to, register);
            }
            Inst::Assign { to, from } => {
                let size = registers.class_of(to).size();
                registers.code.keeps_flags = false;
                registers.assign(to, from, |registers, slot| registers.store(frame(slot), size, from));
            }
            Inst::Binary { operation, wide, to, left, right } => self.binary(operation, wide, to, left, right),
            Inst::Unary { operation, wide, to, from } => self.unary(operation, wide, to, from),
            Inst::Compare { relation, domain, wide, left, right } => {
                self.condition = self.compare(relation, domain, wide, left, right)
            }
            Inst::Flag { to } => self.flag(to),
            Inst::Select { to, if_true, if_false } => self.select(to, if_true, if_false),
            Inst::Branch { when, target, .. } => {
                let Exit::Jump(next) = onward else { return Exit::Jump(flow.block_of(target)) };
                return Exit::Branch(self.condition.negated_if(!when), flow.block_of(target), next);
            }
            Inst::Jump(target) => return Exit::Jump(flow.block_of(target)),
            Inst::Table { index, first, .. } => {
                self.jump_table(index, first, function.marks_branch_targets);
                return Exit::Dispatch;
            }
            Inst::JumpTo(target) => {
                let place = self.place(target, Class::Integer, 8);
                self.registers.code.emit(op(0xff, false), 4, place);
                return Exit::Dispatch;
            }
            Inst::Address { to, address } => {
                let (place, register) = (registers.address(address), registers.result(Class::Integer));
                registers.code.emit(LEA, register, place);
                registers.define(to, register);
            }
            Inst::FarAddress { to, symbol } => {
                let register = registers.result(Class::Integer);
                registers.code.emit(op(LOAD, true), register, Place::Symbol(symbol, 0, elf::R_X86_64_REX_GOTPCRELX));
                registers.define(to, register);
            }
            // A TLS descriptor's function changes no register but %rax.
            Inst::ThreadAddress { to, symbol } => {
                registers.claim(RAX);
                let code = &mut registers.code;
                code.emit(LEA, RAX, Place::Symbol(symbol, 0, elf::R_X86_64_GOTPC32_TLSDESC));
                code.note(Fixup::Relocation(elf::R_X86_64_TLSDESC_CALL, symbol, 0));
                code.put(&[0xff, 0x10, 0x64, 0x48, 0x03, 0x04, 0x25, 0, 0, 0, 0]); // call *(%rax); add %fs:0, %rax
                registers.define(to, RAX);
            }
            Inst::Load { to, size, class, address } => self.load(function, position, to, size, class, address),
            Inst::Store { from, size, address } => {
                let place = registers.address(address);
                registers.store(place, size, from);
            }
            Inst::Exchange { to, size, pointer, value, .. } => registers.exchange(0x87, to, size, pointer, value),
            Inst::FetchAdd { to, size, pointer, value, .. } => registers.exchange(0x0fc1, to, size, pointer, value),
            Inst::CompareExchange { to, size, pointer, expected, value, .. } => {
                registers.compare_exchange(to, size, pointer, expected, value);
            }
            Inst::Fence(Ordering::SequentiallyConsistent) => registers.code.put(&[0x0f, 0xae, 0xf0]), // mfence
            Inst::Fence(_) => {}
            Inst::Allocate { to, size } => self.allocate(function, to, size),
            Inst::SaveStack { to } => {
                let register = registers.result(Class::Integer);
                registers.code.copy_register(register, RSP, Class::Integer);
                registers.define(to, register);
            }
            Inst::RestoreStack(saved) => {
                registers.read_into(RSP, saved, Class::Integer);
                self.moves_stack = true;
            }
            Inst::Call { callee, first, count, is_tail, unwind } => {
                let tail_call = self.call(function, callee, &function.arguments[run(first, count)], is_tail);
                unwind.inspect(|&unwind| self.registers.code.note(Fixup::Invoke(unwind)));
                self.registers.after_call();
                return tail_call.unwrap_or(onward);
            }
            Inst::Return { first, count } => {
                self.pass(function.arguments[run(first, count)].iter().copied());
                return Exit::Return;
            }
            Inst::Count(site) => {
                let distance = function.table.map(|table| counters::count(&mut registers.code, table, site));
                registers.code.fixups.extend(distance.map(|distance| (distance, Fixup::Due(site))));
            }
            Inst::Probe(probe) => {
                function.table.into_iter().for_each(|it| counters::probe(&mut registers.code, it, probe))
            }
            Inst::ProbeCallee(buckets) => self.buckets = Some(buckets),
            Inst::Trap => {
                registers.code.put(&[0x0f, 0x0b]); // ud2
                return Exit::None;
            }
            Inst::Breakpoint => registers.code.put(&[0xcc]), // int3
            Inst::Native { code, slot: None } => registers.code.put(&code),
            Inst::Native { code: [code, extension], slot: Some(slot) } => {
                registers.code.emit(op(code.into(), false), extension, frame(slot));
            }
            Inst::Machine { opcode, immediate, effect, to, first, count } => {
                self.machine(opcode, immediate, to, &function.operands[run(first, count)]);
                self.registers.code.keeps_flags = effect == Effect::Condition;
            }
            Inst::Inline { code: (start, length), first, count, clobbers } => {
                each(clobbers).chain(Assembler::SPARES).for_each(|register| registers.claim(register));
                registers.place_arguments(function.arguments[run(first, count)].iter().copied());
                registers.code.put(&function.inline_code[run(start, length)]);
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
            Operand::Symbol(table, slot) if function.table == Some(table) => {
                (None, Some(Place::Symbol(table, slot, elf::R_X86_64_PC32)))
            }
            _ => (None, None),
        };
        let pointer = (symbol.is_none() && slot.is_none()).then_some(Argument::scalar(R10, callee));
        self.registers.before_call();
        self.pass(arguments.iter().copied().chain(pointer));
        if let (Some(table), Some(_)) = (function.table, pointer)
            && let Some(buckets) = self.buckets.take()
        {
            counters::probe_callee(&mut self.registers.code, table, buckets);
        }
        match symbol {
            _ if is_tail => return Some(Exit::TailCall(symbol)),
            Some(symbol) => self.registers.code.branch_to_symbol(0xe8, symbol),
            None => self.registers.code.emit(op(0xff, false), 2, slot.unwrap_or(Place::Register(R10))),
        }
        None
    }

    /// Code without AVX is slow for as long as the upper half of any vector register is in use.
    fn pass(&mut self, mut arguments: impl Iterator<Item = Argument> + Clone) {
        self.registers.code.keeps_flags = false;
        self.registers.place_arguments(arguments.clone().filter(|it| it.register < UPPER_HALVES));
        if !self.uses_upper_halves {
            return;
        }
        for Argument { register, value, .. } in arguments.clone() {
            if let (UPPER_HALVES.., Operand::Frame(slot)) = (register, value) {
                self.registers.code.move_upper_half(register - UPPER_HALVES, slot, false);
            }
        }
        if !arguments.any(|it| it.class == Class::WideVector) {
            self.registers.code.put(&CLEAR_UPPER_HALVES);
        }
    }

    /// Its entries are not marked as targets, so a CPU that checks has to be told not to.
    fn jump_table(&mut self, index: Operand, first: u32, is_checked: bool) {
        let (index, tables) = (self.registers.take(index, Class::Integer), self.registers.temporary(Class::Integer));
        let code = &mut self.registers.code;
        code.put(&[0x48 | (tables & 8) >> 1, 0x8d, (tables & 7) << 3 | 5]); // lea tables(%rip)
        code.note(Fixup::Tables);
        code.put(&[0; 4]);
        code.emit(op(0x63, true), index, Place::Memory(tables, Some((index, 2)), 4 * first as i32)); // movslq
        code.arithmetic(Arithmetic::Add, true, index, Place::Register(tables));
        code.emit(op(0xff, false).with_prefix(if is_checked { 0x3e } else { 0 }), 4, Place::Register(index)); // notrack jmp
    }

    /// The new room takes the place of the calls' arguments, which move down.
    fn allocate(&mut self, function: &Function, to: Var, size: Operand) {
        let (size, target) = (self.registers.read(size, Class::Integer), self.registers.temporary(Class::Integer));
        let (register, code) = (self.registers.result(Class::Integer), &mut self.registers.code);
        code.copy_register(target, RSP, Class::Integer);
        code.arithmetic(Arithmetic::Subtract, true, target, Place::Register(size));
        descend(code, target, function.outgoing_align);
        code.emit(LEA, register, Place::Memory(RSP, None, function.outgoing_size.next_multiple_of(16) as i32));
        self.registers.define(to, register);
        self.moves_stack = true;
    }
}
