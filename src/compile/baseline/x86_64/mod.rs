//! Code for x86-64: a function's frame, its control flow and its calls.
//!
//! ```text
//! parameters | return address | saved %rbp | allocas | spill slots | dynamic allocas | arguments of calls
//!                                          ^ %rbp                                                        ^ %rsp
//! ```
//!
//! Only registers that calls overwrite are used, so there are none to save but %rbp.

mod abi;
mod encode;
mod features;
mod select;
mod unwind;
mod x87;

use object::elf::{self, RelocationType};

pub use self::abi::{CallStyle, Convention, Entry, Passed, Passing, RETURN_ADDRESS, Tail, VA_LIST_SIZE};
use self::encode::{Arithmetic, Assembler, Condition, LEA, LOAD, Place, R10, R11, RAX, RSP, frame, op};
pub use self::features::{Features, Target};
use self::unwind::UnwindTable;
use super::catch_tables::CallSite;
use super::lir::{Argument, Class, Destination, Function, Inst, LARGEST_FRAME, Operand, Unwind, run};
use super::registers::{Allocator, Moves};
use super::{Result, refuse};
use crate::link::builder::{self, ObjectBuilder};

/// The relocations for a pointer, and for a 32-bit distance.
pub const ABSOLUTE: RelocationType = elf::R_X86_64_64;
pub const RELATIVE: RelocationType = elf::R_X86_64_PC32;

/// The stack may grow by less than this without being touched, so that it cannot step over a guard page.
const PROBE_INTERVAL: i32 = 4096;

/// Whether a function may be compiled with one of its `target-features`, such as `+avx2` or `-sse2`.
pub fn allows_feature(feature: &[u8]) -> bool {
    let changes_code = [&b"+retpoline"[..], b"+lvi", b"+harden", b"+seses", b"+soft-float", b"+reserve"];
    !matches!(feature, b"-sse" | b"-sse2" | b"-x87" | b"-cmov")
        && !changes_code.iter().any(|it| feature.starts_with(it))
}

#[derive(Default)]
pub struct Generator {
    registers: Allocator<Assembler>,
    condition: Condition,
    /// The end of each call that has a landing pad.
    invokes: Vec<(u32, Unwind)>,
    /// The code that runs after the frame is gone.
    epilogues: Vec<std::ops::Range<u32>>,
    unwind_table: UnwindTable,
}

impl Generator {
    /// Forgets the object that it has been adding to.
    pub fn end_object(&mut self) {
        self.unwind_table = UnwindTable::default();
    }

    pub fn generate(
        &mut self,
        function: &Function,
        destination: Destination,
        object: &mut ObjectBuilder,
    ) -> Result<()> {
        self.registers.begin_function(&function.lives, function.frame_size, !function.can_return_twice);
        self.registers.code.begin(function.references.len());
        self.epilogues.clear();
        // push %rbp; mov %rsp, %rbp; sub $size, %rsp
        self.registers.code.put(&[0x55, 0x48, 0x89, 0xe5, 0x48, 0x81, 0xec, 0, 0, 0, 0]);
        let body = self.registers.code.here();
        if function.outgoing_align > 16 {
            self.align_stack(function);
        }
        for (inst, position) in function.insts.iter().zip(0..).filter(|(inst, _)| !matches!(inst, Inst::Nothing)) {
            self.registers.now = position;
            self.instruction(function, inst);
            inst.for_each_operand(&function.arguments, |operand| self.registers.release(operand));
            self.registers.end();
        }
        self.finish_frame(function, body)?;
        self.write(function, destination, object)
    }

    /// Patches the prologue. For a large frame it takes a loop at the function's end.
    fn finish_frame(&mut self, function: &Function, body: u32) -> Result<()> {
        let size = (self.registers.frame_size + u64::from(function.outgoing_size)).next_multiple_of(16);
        let code = &mut self.registers.code;
        if size > 2 * LARGEST_FRAME - 16 || code.bytes.len() as u64 > LARGEST_FRAME {
            return refuse("a function or a frame of gigabytes");
        }
        let (size, here) = (size as i32, code.here());
        let adjustment = &mut code.bytes[body as usize - 7..body as usize];
        if size < PROBE_INTERVAL {
            adjustment[3..].copy_from_slice(&size.to_le_bytes());
        } else {
            adjustment.copy_from_slice(&[&[0x66, 0x90, 0xe9], &(here - body).to_le_bytes()[..]].concat()); // nop; jmp
            code.emit(LEA, R11, frame(-size));
            descend(code);
            code.put(&[0xe9]); // jmp
            code.put(&body.wrapping_sub(code.here() + 4).to_le_bytes());
        }
        code.finish();
        Ok(())
    }

    fn write(&mut self, function: &Function, destination: Destination, object: &mut ObjectBuilder) -> Result<()> {
        let (code, Destination { symbol, section, align }) = (&self.registers.code, destination);
        let start = object[section].append(&code.bytes, align.max(16));
        for &(offset, kind, symbol, addend) in &code.relocations {
            object[section].relocate(start + u64::from(offset), kind, symbol, addend);
        }
        (object[symbol].place, object[symbol].size) = (builder::Place::In(section, start), code.here().into());
        for &(symbol, label) in &function.label_symbols {
            object[symbol].place = builder::Place::In(section, start + u64::from(code.labels[label as usize]));
        }
        // The unwinder looks up the byte before a return address.
        let site =
            |(end, Unwind { pad, action })| CallSite { code: end - 1..end, pad: code.labels[pad as usize], action };
        let sites: Vec<_> = self.invokes.drain(..).map(site).collect();
        let catches = function.catches.personality.map(|personality| {
            function.catches.write(object, &sites, code.here(), RELATIVE).map(|table| (personality, table))
        });
        self.unwind_table.add(object, (section, start), code.here(), &self.epilogues, catches.transpose()?)
    }

    #[inline]
    fn instruction(&mut self, function: &Function, inst: &Inst) {
        let registers = &mut self.registers;
        match *inst {
            Inst::Nothing | Inst::Keep(_) => {}
            Inst::Label(label) => {
                registers.code.labels[label as usize] = registers.code.here();
                if function.references[label as usize] > 0 {
                    registers.forget_registers();
                }
            }
            Inst::Incoming { to, register } => registers.define(to, register),
            Inst::IncomingVector { register, slot } => registers.code.emit(op(0x0f11, false), register, frame(slot)), // movups
            Inst::Copy { to, from } => {
                let class = registers.register_of(from).map_or(Class::Integer, Allocator::<Assembler>::class_of);
                let register = registers.take(from, class);
                registers.define(to, register);
            }
            Inst::Assign { to, from } => registers.assign(to, from),
            Inst::Binary { operation, wide, to, left, right } => registers.binary(operation, wide, to, left, right),
            Inst::Unary { operation, wide, to, from } => registers.unary(operation, wide, to, from),
            Inst::Compare { relation, domain, wide, left, right } => {
                self.condition = registers.compare(relation, domain, wide, left, right);
            }
            Inst::Flag { to } => registers.flag(to, self.condition),
            Inst::Select { to, if_true, if_false } => {
                let cmov = op(0x0f40 | u16::from(self.condition.0), true);
                let register = registers.in_place(cmov, Class::Integer, if_false, if_true);
                registers.define(to, register);
            }
            Inst::Branch { when, target } => registers.code.jump(Some(self.condition.negated_if(!when)), target),
            Inst::Jump(target) => registers.code.jump(None, target),
            Inst::Table { index, first, count } => self.jump_table(index, &function.table_targets[run(first, count)]),
            Inst::JumpTo(target) => {
                let place = registers.place(target, Class::Integer);
                registers.code.emit(op(0xff, false), 4, place);
            }
            Inst::Address { to, address } => registers.load_address(to, address),
            Inst::FarAddress { to, symbol } => {
                let register = registers.temporary(Class::Integer);
                registers.code.emit(op(LOAD, true), register, Place::Symbol(symbol, 0, elf::R_X86_64_REX_GOTPCRELX));
                registers.define(to, register);
            }
            // A TLS descriptor's function changes no register but %rax.
            Inst::ThreadAddress { to, symbol } => {
                registers.claim(RAX);
                let code = &mut registers.code;
                code.emit(LEA, RAX, Place::Symbol(symbol, 0, elf::R_X86_64_GOTPC32_TLSDESC));
                code.relocations.push((code.here(), elf::R_X86_64_TLSDESC_CALL, symbol, 0));
                code.put(&[0xff, 0x10, 0x64, 0x48, 0x03, 0x04, 0x25, 0, 0, 0, 0]); // call *(%rax); add %fs:0, %rax
                registers.define(to, RAX);
            }
            Inst::Load { to, size, class, address } => registers.load(to, size, class, address),
            Inst::Store { from, size, address } => {
                let place = registers.address(address);
                registers.store_to(place, size, from);
            }
            Inst::Exchange { to, size, pointer, value } => registers.exchange(0x87, to, size, pointer, value),
            Inst::FetchAdd { to, size, pointer, value } => registers.exchange(0x0fc1, to, size, pointer, value),
            Inst::CompareExchange { to, size, pointer, expected, value } => {
                registers.compare_exchange(to, size, pointer, expected, value);
            }
            Inst::Fence => registers.code.put(&[0x0f, 0xae, 0xf0]), // mfence
            Inst::Allocate { to, size } => {
                let register = self.allocate(function, size);
                self.registers.define(to, register);
            }
            Inst::SaveStack { to } => {
                let register = registers.temporary(Class::Integer);
                registers.code.copy(register, RSP);
                registers.define(to, register);
            }
            Inst::RestoreStack(saved) => registers.read_into(RSP, saved),
            Inst::Call { callee, first, count, is_tail, unwind } => {
                self.call(callee, &function.arguments[run(first, count)], is_tail);
                self.invokes.extend(unwind.map(|unwind| (self.registers.code.here(), unwind)));
            }
            Inst::Return { first, count } => {
                registers.place_arguments(function.arguments[run(first, count)].iter().copied());
                self.leave(|code| code.put(&[0xc3])); // ret
            }
            Inst::Trap => registers.code.put(&[0x0f, 0x0b]), // ud2
            Inst::Breakpoint => registers.code.put(&[0xcc]), // int3
            Inst::Native { code, slot: None } => registers.code.put(&code),
            Inst::Native { code: [code, extension], slot: Some(slot) } => {
                registers.code.emit(op(code.into(), false), extension, frame(slot));
            }
        }
    }

    fn call(&mut self, callee: Operand, arguments: &[Argument], is_tail: bool) {
        let symbol = if let Operand::Symbol(symbol, 0) = callee { Some(symbol) } else { None };
        let pointer = symbol.is_none().then_some(Argument { register: R10, value: callee, is_vector: false });
        self.registers.save_survivors();
        self.registers.place_arguments(arguments.iter().copied().chain(pointer));
        let transfer = |code: &mut Assembler| match symbol {
            Some(symbol) => code.branch_to_symbol(if is_tail { 0xe9 } else { 0xe8 }, symbol),
            None => code.emit(op(0xff, false), if is_tail { 4 } else { 2 }, Place::Register(R10)),
        };
        if is_tail {
            self.leave(transfer)
        } else {
            transfer(&mut self.registers.code)
        }
        self.registers.forget_registers();
    }

    fn leave(&mut self, transfer: impl FnOnce(&mut Assembler)) {
        let code = &mut self.registers.code;
        code.put(&[0xc9]); // leave
        let start = code.here();
        transfer(code);
        self.epilogues.push(start..code.here());
    }

    /// The table follows the jump, and holds distances from its own start.
    fn jump_table(&mut self, index: Operand, targets: &[u32]) {
        let (index, code) = (self.registers.take(index, Class::Integer), &mut self.registers.code);
        code.put(&[0x4c, 0x8d, 0x1d, 0, 0, 0, 0]); // lea table(%rip), %r11
        let after_lea = code.here();
        code.emit(op(0x63, true), index, Place::Memory(R11, Some((index, 2)), 0)); // movslq
        code.arithmetic(Arithmetic::Add, true, R11, Place::Register(index));
        code.emit(op(0xff, false), 4, Place::Register(R11)); // jmp
        code.put(&[0x0f, 0x0b]); // ud2: keeps the CPU from decoding the table
        let table = code.here();
        code.bytes[after_lea as usize - 4] = (table - after_lea) as u8;
        targets.iter().for_each(|&target| code.distance(target, table));
    }

    /// The new room takes the place of the calls' arguments, which move down.
    fn allocate(&mut self, function: &Function, size: Operand) -> u8 {
        let (register, code) = (self.registers.take(size, Class::Integer), &mut self.registers.code);
        let arguments = function.outgoing_size.next_multiple_of(16) as i32;
        code.emit(LEA, R11, Place::Memory(RSP, None, function.outgoing_size as i32 - arguments));
        code.arithmetic(Arithmetic::Subtract, true, R11, Place::Register(register));
        code.arithmetic_immediate(Arithmetic::And, true, Place::Register(R11), -(function.outgoing_align as i32));
        descend(code);
        code.emit(LEA, register, Place::Memory(RSP, None, arguments));
        register
    }

    /// For a `byval` argument that is aligned to more than 16 bytes.
    fn align_stack(&mut self, function: &Function) {
        let code = &mut self.registers.code;
        code.copy(R11, RSP);
        code.arithmetic_immediate(Arithmetic::And, true, Place::Register(R11), -(function.outgoing_align as i32));
        descend(code);
    }
}

/// Lowers %rsp to %r11, and touches each page on the way.
fn descend(code: &mut Assembler) {
    let start = code.here();
    code.arithmetic_immediate(Arithmetic::Compare, true, Place::Memory(RSP, None, 0), 0);
    code.arithmetic_immediate(Arithmetic::Subtract, true, Place::Register(RSP), PROBE_INTERVAL);
    code.arithmetic(Arithmetic::Compare, true, RSP, Place::Register(R11));
    code.put(&[0x77, start.wrapping_sub(code.here() + 2) as u8]); // ja start
    code.copy(RSP, R11);
    code.arithmetic_immediate(Arithmetic::Compare, true, Place::Memory(RSP, None, 0), 0);
}
