//! Rewrites an instruction whose 32-bit field cannot hold what it needs.
//!
//! gcc assumes that the system linker will copy outside variables into the program, and refers to them relative to
//! `%rip`. A running process cannot move its variables, and one module may use `stdout` in the program and `stdin` in
//! libc, which are far apart. With `-fno-pic` it assumes that every address has 32 bits. It also assumes that
//! thread-locals are at a fixed offset from the thread pointer.
//!
//! Such an instruction is replaced with a jump to a *detour*, which puts the full value in a borrowed register and
//! runs a copy of the instruction that uses it. Instructions have no fixed length, so finding one takes a decoder.

use std::ops::Range;

use iced_x86::{Code, Decoder, DecoderOptions, Encoder, Instruction, MemoryOperand, Mnemonic, OpKind, Register};

use super::detour_frame;
use crate::link::cpu::{Detour, Wanted};

/// One field, and the room for its detour.
struct Site<'a> {
    code: &'a mut [u8],
    /// Where that code will run.
    address: u64,
    section_address: u64,
    /// Its offset in the section.
    field: usize,
    wanted: Wanted,
}

/// A detour that was written.
struct WrittenDetour {
    /// Where the instruction is in its section.
    instruction: Range<usize>,
    /// Where its copy is in the detour.
    copy: Range<usize>,
    rules: Vec<u8>,
}

/// See [`crate::link::Cpu::take_detours`]. Each room comes after all sections, and after the rooms before it.
pub fn take_all(code: &mut [u8], start: u64, detours: &[Detour]) -> Vec<Vec<u8>> {
    // Of the last instruction that was rewritten: its section, where it ends there, and where its copy is.
    let mut last = (0..0, 0, 0..0);
    let take_one = |Detour { section, offset, wanted, room, .. }: &Detour| {
        let (earlier, code) = code[..room.end].split_at_mut(room.start);
        let address = start + room.start as u64;
        let site =
            Site { code, address, section_address: start + section.start as u64, field: *offset, wanted: *wanted };
        let decoded = if last.0 == *section { last.1 } else { 0 };
        if *offset < decoded {
            // The instruction's second field is far too, so its copy takes a detour in turn.
            let Range { start: copy_start, end: copy_end }: Range<usize> = last.2;
            let site = Site { section_address: start, field: copy_end.saturating_sub(decoded - offset), ..site };
            return Some(take(earlier, copy_start, site)?.rules);
        }
        let WrittenDetour { instruction, copy, rules } = take(&mut earlier[section.clone()], decoded, site)?;
        last = (section.clone(), instruction.end, room.start + copy.start..room.start + copy.end);
        Some(rules)
    };
    detours.iter().map_while(take_one).collect()
}

/// `search_from` is the start of an instruction at or before the field. Returns `None` if the instruction is not
/// understood, in which case it is not changed.
fn take(section: &mut [u8], search_from: usize, detour: Site) -> Option<WrittenDetour> {
    let (instruction, bytes, is_displacement) = find(section, search_from, &detour)?;
    let mnemonic = instruction.mnemonic();
    let is_relative = is_displacement && instruction.memory_base() == Register::RIP;
    let is_call = mnemonic == Mnemonic::Call;
    let register = free_register(&instruction, is_call)?;
    let mut code = Assembler { bytes: Vec::new(), address: detour.address, register, stack_depth: 0 };
    let number = code.number();

    // A call may overwrite its register. Elsewhere it is saved, past the red zone and any word that is to be left.
    if !is_call {
        let skipped = if matches!(mnemonic, Mnemonic::Push | Mnemonic::Jmp) { 136 } else { 128 };
        code.move_stack(-skipped);
        code.put(&[0x50 + number]); // push %register
        code.stack_depth = skipped + 8;
    }
    let (addend, is_operand_value) = match detour.wanted {
        Wanted::Address(address) => {
            // A relative displacement counts from the end of the instruction.
            let correction = if is_relative { bytes.end - detour.field } else { 0 };
            code.put(&[code.rex(), 0xb8 + number]); // movabs $address, %register
            code.put(&address.wrapping_add(correction as u64).to_le_bytes());
            (0, !is_displacement)
        }
        Wanted::ThreadOffset { pair, addend } => {
            code.call_descriptor(distance(detour.address, pair)?)?;
            (addend, is_relative || !is_displacement)
        }
    };
    if !is_relative {
        code.add_address(&instruction, is_displacement, i32::try_from(addend).ok()?)?;
    }
    let copy_start = code.bytes.len();
    if is_operand_value { code.copy_with_value(instruction) } else { code.copy_with_address(instruction) }?;
    let copy = copy_start..code.bytes.len();
    let address = |offset: usize| detour.section_address + offset as u64;
    if mnemonic == Mnemonic::Jmp {
        code.put(&[0x8f, 0x44, 0x24, 8]); // pop 8(%rsp): the target, past the red zone
        code.put(&[0x58 + number, 0xc2, 128, 0]); // pop %register; ret $128
    } else if !is_call {
        code.put(&[0x58 + number]); // pop %register
        code.move_stack(128);
        code.put(&[0xe9]); // jmp back
        code.put(&distance(detour.address + code.bytes.len() as u64 + 4, address(bytes.end))?.to_le_bytes());
    }
    detour.code.get_mut(..code.bytes.len())?.copy_from_slice(&code.bytes);

    // A call stays a call and ends where it did, so that its return address is still in the function.
    let jump = [&[if is_call { 0xe8 } else { 0xe9 }], &distance(address(bytes.end), detour.address)?.to_le_bytes()[..]]
        .concat();
    let (padding, site) = section[bytes.clone()].split_at_mut(bytes.len() - jump.len());
    padding.fill(0x90);
    site.copy_from_slice(&jump);
    let (depth, saved) = if is_call { (8, None) } else { (0, Some((register, code.stack_depth))) };
    let rules = detour_frame::rules(&code.bytes, address(bytes.end), depth, saved);
    Some(WrittenDetour { instruction: bytes, copy, rules })
}

fn distance(from: u64, to: u64) -> Option<i32> {
    i32::try_from(to.wrapping_sub(from) as i64).ok()
}

/// Decodes from a known boundary up to the instruction with a 32-bit field there, and says if that is its displacement.
fn find(section: &[u8], from: usize, detour: &Site) -> Option<(Instruction, Range<usize>, bool)> {
    let start = detour.section_address;
    let field = detour.field;
    let mut decoder = Decoder::with_ip(64, section.get(from..)?, start + from as u64, DecoderOptions::NONE);
    let mut previous = None;
    let mut instruction = decoder.decode();
    while instruction.next_ip() <= start + field as u64 && decoder.can_decode() {
        previous = Some(std::mem::replace(&mut instruction, decoder.decode()));
    }
    // What follows a prefix that the decoder does not know, such as APX's, may look like another instruction.
    if instruction.is_invalid() || previous.is_some_and(|it| it.is_invalid()) {
        return None;
    }
    let bytes = (instruction.ip() - start) as usize..(instruction.next_ip() - start) as usize;
    let offsets = decoder.get_constant_offsets(&instruction);
    let wanted = (field.checked_sub(bytes.start)?, 4);
    let is_displacement = (offsets.displacement_offset(), offsets.displacement_size()) == wanted;
    let is_immediate = (offsets.immediate_offset(), offsets.immediate_size()) == wanted;
    (is_displacement || is_immediate).then_some((instruction, bytes, is_displacement))
}

/// A register that the instruction does not use. None with such a field uses the first three implicitly, and none
/// that names all of those uses the last.
fn free_register(instruction: &Instruction, is_call: bool) -> Option<Register> {
    let operands = (0..instruction.op_count()).map(|operand| instruction.op_register(operand).full_register());
    let mut used: Vec<_> = operands.collect();
    if used.contains(&Register::RSP) || instruction.mnemonic() == Mnemonic::Pop || instruction.is_vsib() {
        return None;
    }
    used.extend([instruction.memory_base(), instruction.memory_index()].map(Register::full_register));
    let candidates =
        if is_call { &[Register::R11][..] } else { &[Register::RSI, Register::RDI, Register::RBP, Register::RBX] };
    candidates.iter().copied().find(|register| !used.contains(register))
}

/// Builds a detour around one borrowed register. Nothing here changes the flags but the copied instruction.
struct Assembler {
    bytes: Vec<u8>,
    address: u64,
    register: Register,
    /// How far the stack pointer is below where the instruction expects it.
    stack_depth: i32,
}

impl Assembler {
    fn number(&self) -> u8 {
        self.register.number() as u8 & 7
    }

    /// The prefix for a 64-bit operation with the register in the last place.
    fn rex(&self) -> u8 {
        0x48 | u8::from(self.register.number() >= 8)
    }

    fn put(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    fn encode(&mut self, instruction: &Instruction) -> Option<()> {
        let mut encoder = Encoder::new(64);
        encoder.encode(instruction, self.address + self.bytes.len() as u64).ok()?;
        self.put(&encoder.take_buffer());
        Some(())
    }

    fn move_stack(&mut self, by: i32) {
        self.put(&[0x48, 0x8d, 0xa4, 0x24]); // lea by(%rsp), %rsp
        self.put(&by.to_le_bytes());
    }

    /// Gets a thread-local's offset into the register. `pair` is counted from the start of the detour.
    fn call_descriptor(&mut self, pair: i32) -> Option<()> {
        self.put(&[0x50, 0x9f, 0x0f, 0x90, 0xc0, 0x50]); // push %rax; lahf; seto %al; push %rax
        self.put(&[0x48, 0x8d, 0x05]); // lea pair(%rip), %rax
        self.put(&pair.checked_sub(self.bytes.len() as i32 + 4)?.to_le_bytes());
        self.put(&[0xff, 0x10]); // call *(%rax)
        self.put(&[self.rex(), 0x89, 0xc0 | self.number()]); // mov %rax, %register
        self.put(&[0x58, 0x04, 0x7f, 0x9e, 0x58]); // pop %rax; add $127, %al; sahf; pop %rax
        Some(())
    }

    /// Adds the addend to the register, and the base and index too if the field is part of an address.
    fn add_address(&mut self, instruction: &Instruction, is_address: bool, addend: i32) -> Option<()> {
        let (base, index) =
            if is_address { (instruction.memory_base(), instruction.memory_index()) } else { Default::default() };
        let addend = i64::from(addend) + if base == Register::RSP { self.stack_depth.into() } else { 0 };
        let sums = [(base, self.register, 1, addend), (self.register, index, instruction.memory_index_scale(), 0)];
        for (base, index, scale, displacement) in sums {
            if (base != Register::None && index != Register::None) || displacement != 0 {
                let sum = MemoryOperand::with_base_index_scale_displ_size(base, index, scale, displacement, 1);
                self.encode(&Instruction::with2(Code::Lea_r64_m, self.register, sum).ok()?)?;
            }
        }
        Some(())
    }

    /// Runs the instruction with the register in place of its last operand.
    fn copy_with_value(&mut self, mut instruction: Instruction) -> Option<()> {
        let (wide, narrow) = match instruction.mnemonic() {
            Mnemonic::Push => return self.push(&Instruction::with1(Code::Push_r64, self.register).ok()?),
            Mnemonic::Imul if instruction.op0_register().is_gpr64() && instruction.memory_base() != Register::RSP => {
                let product = instruction.op0_register();
                instruction.set_code(Code::Imul_r64_rm64);
                instruction.set_op0_register(self.register);
                self.encode(&instruction)?;
                return self.encode(&Instruction::with2(Code::Mov_r64_rm64, product, self.register).ok()?);
            }
            Mnemonic::Mov => (Code::Mov_rm64_r64, Code::Mov_rm32_r32),
            Mnemonic::Add => (Code::Add_rm64_r64, Code::Add_rm32_r32),
            Mnemonic::Sub => (Code::Sub_rm64_r64, Code::Sub_rm32_r32),
            Mnemonic::Cmp => (Code::Cmp_rm64_r64, Code::Cmp_rm32_r32),
            Mnemonic::And => (Code::And_rm64_r64, Code::And_rm32_r32),
            Mnemonic::Or => (Code::Or_rm64_r64, Code::Or_rm32_r32),
            Mnemonic::Xor => (Code::Xor_rm64_r64, Code::Xor_rm32_r32),
            Mnemonic::Test => (Code::Test_rm64_r64, Code::Test_rm32_r32),
            _ => return None,
        };
        let size = if instruction.op0_kind() == OpKind::Register {
            // Writing the low half of a register is how compilers load a whole pointer.
            if wide == Code::Mov_rm64_r64 {
                instruction.set_op0_register(instruction.op0_register().full_register());
            }
            instruction.op0_register().size()
        } else {
            if instruction.memory_base() == Register::RSP {
                let displacement = instruction.memory_displacement64().wrapping_add_signed(self.stack_depth.into());
                instruction.set_memory_displacement64(displacement);
                instruction.set_memory_displ_size(1);
            }
            instruction.memory_size().size()
        };
        instruction.set_code(if size == 8 { wide } else { narrow });
        instruction.set_op1_kind(OpKind::Register);
        instruction.set_op1_register(if size == 8 { self.register } else { self.register.full_register32() });
        self.encode(&instruction)
    }

    fn push(&mut self, instruction: &Instruction) -> Option<()> {
        self.encode(instruction)?;
        self.put(&[0x8f, 0x84, 0x24, 136, 0, 0, 0]); // pop 136(%rsp): the place that was left for it
        Some(())
    }

    /// Runs the instruction with the register as the address of its memory operand.
    fn copy_with_address(&mut self, mut instruction: Instruction) -> Option<()> {
        instruction.set_memory_base(self.register);
        instruction.set_memory_index(Register::None);
        instruction.set_memory_index_scale(1);
        instruction.set_memory_displacement64(0);
        instruction.set_memory_displ_size(1);
        match instruction.code() {
            Code::Call_rm64 => instruction.set_code(Code::Jmp_rm64),
            Code::Jmp_rm64 => instruction.set_code(Code::Push_rm64),
            Code::Push_rm64 => return self.push(&instruction),
            _ if matches!(instruction.mnemonic(), Mnemonic::Call | Mnemonic::Jmp | Mnemonic::Push) => return None,
            _ => {}
        }
        self.encode(&instruction)
    }
}
