//! Encodes AArch64 instructions.
//!
//! Each is one word. Nearly all have the result's register at bit 0, and their sources at bits 5 and 16. Bit 31 makes an
//! integer instruction work on 64 bits, and bit 22 makes a float one work on a `double`. So an *opcode* here is the word
//! with all of those clear. Register 31 is the stack pointer in addresses and in sums with an immediate or an extension,
//! and elsewhere reads as zero.

use object::elf::{self, RelocationType};

use super::access::Unpaired;
use super::frame::Slots;
use super::immediates::{bitmask, small_float, twelve_bits};
use crate::compile::baseline::lir::{Function, Label, Register, Unwind};
use crate::link::builder::SymbolId;

/// These two are never handed out, and a linker's veneer may overwrite them. What the allocator writes uses only the second.
pub const IP0: Register = 16;
pub const IP1: Register = 17;
pub const FP: Register = 29;
pub const LR: Register = 30;
pub const SP: Register = 31;
pub const ZR: Register = 31;
pub const V0: Register = 32;
/// It is never handed out either.
pub const V31: Register = V0 + 31;

pub const ADD: u32 = 0x0b00_0000;
pub const ADDS: u32 = 0x2b00_0000;
pub const SUB: u32 = 0x4b00_0000;
pub const SUBS: u32 = 0x6b00_0000;
pub const AND: u32 = 0x0a00_0000;
pub const ORR: u32 = 0x2a00_0000;
pub const ORN: u32 = 0x2a20_0000;
pub const EOR: u32 = 0x4a00_0000;
pub const ANDS: u32 = 0x6a00_0000;
pub const UDIV: u32 = 0x1ac0_0800;
pub const SDIV: u32 = 0x1ac0_0c00;
/// A [`Shift`] at bit 10 makes it any other.
pub const LSLV: u32 = 0x1ac0_2000;
pub const MADD: u32 = 0x1b00_0000;
pub const MSUB: u32 = 0x1b00_8000;
pub const SMULH: u32 = 0x9b40_7c00;
pub const UMULH: u32 = 0x9bc0_7c00;
pub const RBIT: u32 = 0x5ac0_0000;
pub const REV_W: u32 = 0x5ac0_0800;
pub const REV_X: u32 = 0xdac0_0c00;
pub const CLZ: u32 = 0x5ac0_1000;
pub const CSEL: u32 = 0x1a80_0000;
pub const CSINC: u32 = 0x1a80_0400;
pub const SBFM: u32 = 0x1300_0000;
pub const UBFM: u32 = 0x5300_0000;
const EXTR: u32 = 0x1380_0000;
const MOVN: u32 = 0x1280_0000;
const MOVZ: u32 = 0x5280_0000;
const MOVK: u32 = 0x7280_0000;
pub const ADR: u32 = 0x1000_0000;
const ADRP: u32 = 0x9000_0000;

pub const FMUL: u32 = 0x1e20_0800;
pub const FDIV: u32 = 0x1e20_1800;
pub const FADD: u32 = 0x1e20_2800;
pub const FSUB: u32 = 0x1e20_3800;
pub const FCMP: u32 = 0x1e20_2000;
pub const FCMP_ZERO: u32 = 0x1e20_2008;
pub const FCCMP: u32 = 0x1e20_0400;
pub const FCSEL: u32 = 0x1e20_0c00;
pub const FABS: u32 = 0x1e20_c000;
pub const FNEG: u32 = 0x1e21_4000;
pub const FSQRT: u32 = 0x1e21_c000;
pub const FCVT_TO_DOUBLE: u32 = 0x1e22_c000;
pub const FCVT_FROM_DOUBLE: u32 = 0x1e62_4000;
pub const SCVTF: u32 = 0x9e22_0000;
pub const FCVTZS: u32 = 0x9e38_0000;
const FMOV_OUT: u32 = 0x9e66_0000;
const FMOV_IN: u32 = 0x9e67_0000;
const FMOV_IMMEDIATE: u32 = 0x1e20_1000;
const MOVI_BYTES: u32 = 0x4f00_e400;
pub const AND_VECTOR: u32 = 0x4e20_1c00;
pub const ORR_VECTOR: u32 = 0x4ea0_1c00;
pub const EOR_VECTOR: u32 = 0x6e20_1c00;
pub const CNT: u32 = 0x0e20_5800;
pub const ADDV_BYTES: u32 = 0x0e31_b800;
const LDR_LITERAL: u32 = 0x9c00_0000;

pub const B: u32 = 0x1400_0000;
pub const BL: u32 = 0x9400_0000;
pub const BR: u32 = 0xd61f_0000;
pub const BLR: u32 = 0xd63f_0000;
pub const RET: u32 = 0xd65f_03c0;
pub const TRAP: u32 = 0xd420_0020;
pub const BREAKPOINT: u32 = 0xd43e_0000;
pub const SVC: u32 = 0xd400_0001;
pub const MRS_THREAD: u32 = 0xd53b_d040;
pub const DMB_ISH: u32 = 0xd503_3bbf;
pub const DMB_ISHLD: u32 = 0xd503_39bf;
/// These five do nothing on a CPU that lacks them.
pub const BTI_C: u32 = 0xd503_245f;
pub const BTI_J: u32 = 0xd503_249f;
pub const PACIASP: u32 = 0xd503_233f;
pub const AUTIASP: u32 = 0xd503_23bf;
pub const XPACLRI: u32 = 0xd503_20ff;

/// The opcode on 64 bits, if it is `wide`.
#[inline]
pub const fn sized(opcode: u32, wide: bool) -> u32 {
    opcode | (wide as u32) << 31
}

/// The opcode on a `double`, if it is `wide`.
#[inline]
pub const fn float(opcode: u32, wide: bool) -> u32 {
    opcode | (wide as u32) << 22
}

/// A register's number in an instruction.
#[inline]
pub const fn field(register: Register) -> u32 {
    register as u32 & 31
}

#[derive(Clone, Copy)]
pub enum Shift {
    Left,
    Right,
    SignedRight,
    RotateRight,
}

/// How a register is read before it is shifted left and added.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extension {
    Byte = 0,
    Half = 1,
    Word = 2,
    None = 3,
    SignedWord = 6,
}

/// A condition code. Its lowest bit negates it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Condition(pub u8);

impl Condition {
    pub const EQ: Condition = Condition(0);
    pub const NE: Condition = Condition(1);
    pub const HS: Condition = Condition(2);
    pub const LO: Condition = Condition(3);
    pub const MI: Condition = Condition(4);
    pub const VC: Condition = Condition(7);
    pub const HI: Condition = Condition(8);
    pub const LS: Condition = Condition(9);
    pub const GE: Condition = Condition(10);
    pub const LT: Condition = Condition(11);
    pub const GT: Condition = Condition(12);
    pub const LE: Condition = Condition(13);

    pub fn negated_if(self, is_negated: bool) -> Condition {
        Condition(self.0 ^ u8::from(is_negated))
    }

    /// Puts it in the opcode of a select or of a conditional comparison.
    pub fn within(self, opcode: u32) -> u32 {
        opcode | u32::from(self.0) << 12
    }
}

/// A conditional branch, without its distance.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Test(pub u32);

impl Test {
    /// `b.cond`
    pub fn flags(condition: Condition) -> Test {
        Test(0x5400_0000 | u32::from(condition.0))
    }

    /// `cbz`
    pub fn zero(register: Register, wide: bool) -> Test {
        Test(sized(0x3400_0000, wide) | field(register))
    }

    /// `tbz`
    pub fn clear(register: Register, bit: u32) -> Test {
        Test(sized(0x3600_0000, bit >= 32) | (bit & 31) << 19 | field(register))
    }

    pub fn negated_if(self, is_negated: bool) -> Test {
        Test(self.0 ^ u32::from(is_negated) << if self.0 >> 24 == 0x54 { 0 } else { 24 })
    }

    /// In bytes, either way.
    pub fn reach(self) -> u32 {
        2 << distance_field(self.0).1
    }
}

/// The position and the width of a distance in words, in a branch or in a load of a literal.
fn distance_field(instruction: u32) -> (u32, u32) {
    match instruction >> 25 & 0x3f {
        0b00_1010 | 0b00_1011 => (0, 26),
        0b01_1011 => (5, 14),
        _ => (5, 19),
    }
}

/// What is left to do at a place in the code when it is known where everything lies.
#[derive(Clone, Copy)]
pub enum Fixup {
    Relocation(RelocationType, SymbolId, i64),
    /// A branch to a block.
    Jump(u32),
    /// A load of one of the function's literals.
    Literal(u32),
    /// An entry of a jump table, with its position there.
    Entry(Label, u32),
    /// The end of a call that has a landing pad.
    Invoke(Unwind),
    /// The start of the code for an instruction of the IR.
    Mark(u32),
    /// A branch to the rare path of the site at this offset in the table.
    Due(u32),
}

#[derive(Default)]
pub struct Assembler {
    pub bytes: Vec<u8>,
    /// By offset.
    pub fixups: Vec<(u32, Fixup)>,
    pub slots: Slots,
    /// What follows the function may be beyond the 1 MiB that a conditional branch or a load reaches.
    pub is_long: bool,
    /// It is to be cleared wherever a jump may lead.
    pub unpaired: Option<Unpaired>,
    /// The function's.
    literals: Vec<[u8; 16]>,
}

impl Assembler {
    pub fn begin(&mut self, function: &Function) {
        /// In instructions of the low-level IR. Each would have to take 32 of the CPU's.
        const LONGEST_SHORT: usize = 8192;
        self.bytes.clear();
        self.fixups.clear();
        self.unpaired = None;
        self.is_long = function.insts.len() + function.table_targets.len() > LONGEST_SHORT;
        self.literals.clear();
        self.literals.extend(function.literals.iter().filter_map(|literal| literal.first_chunk().copied()));
    }

    #[inline]
    pub fn here(&self) -> u32 {
        self.bytes.len() as u32
    }

    #[inline]
    pub fn put(&mut self, instruction: u32) {
        self.bytes.extend_from_slice(&instruction.to_le_bytes());
    }

    /// For what is written next.
    #[inline]
    pub fn note(&mut self, fixup: Fixup) {
        self.fixups.push((self.here(), fixup));
    }

    /// An instruction with three registers. One that it does not have is given as zero.
    #[inline]
    pub fn emit(&mut self, opcode: u32, to: Register, left: Register, right: Register) {
        self.put(opcode | field(to) | field(left) << 5 | field(right) << 16);
    }

    /// One with a fourth, as `madd` has its addend.
    pub fn emit_with(&mut self, opcode: u32, to: Register, [left, right]: [Register; 2], addend: Register) {
        self.emit(opcode | field(addend) << 10, to, left, right);
    }

    /// A sum or logic, whose second source is shifted first.
    pub fn shifted(&mut self, opcode: u32, to: Register, left: Register, (right, shift, count): (Register, Shift, u8)) {
        self.emit(opcode | (shift as u32) << 22 | u32::from(count) << 10, to, left, right);
    }

    /// A sum whose second source is extended and shifted by up to 4.
    pub fn extended(
        &mut self,
        opcode: u32,
        to: Register,
        left: Register,
        (right, how, count): (Register, Extension, u8),
    ) {
        self.emit(opcode | 1 << 21 | (how as u32) << 13 | u32::from(count) << 10, to, left, right);
    }

    /// A sum with what [`twelve_bits`] has given.
    #[inline]
    pub fn sum_with(&mut self, opcode: u32, to: Register, from: Register, immediate: u32) {
        self.emit(opcode & 0xe000_0000 | 0x1100_0000 | immediate << 10, to, from, 0);
    }

    /// Logic with what [`bitmask`] has given.
    #[inline]
    pub fn logic_with(&mut self, opcode: u32, to: Register, from: Register, immediate: u32) {
        self.emit(opcode & 0xe000_0000 | 0x1200_0000 | immediate << 10, to, from, 0);
    }

    /// Takes the bits up to `last`, and rotates them right.
    pub fn bitfield(&mut self, opcode: u32, wide: bool, to: Register, from: Register, rotation: u8, last: u8) {
        self.emit(float(sized(opcode, wide), wide) | u32::from(rotation) << 16 | u32::from(last) << 10, to, from, 0);
    }

    /// By less than the width.
    pub fn shift_by(&mut self, shift: Shift, wide: bool, to: Register, from: Register, count: u8) {
        let last = if wide { 63 } else { 31 };
        match shift {
            Shift::Left => self.bitfield(UBFM, wide, to, from, count.wrapping_neg() & last, last - count),
            Shift::Right => self.bitfield(UBFM, wide, to, from, count, last),
            Shift::SignedRight => self.bitfield(SBFM, wide, to, from, count, last),
            Shift::RotateRight => self.emit(float(sized(EXTR, wide), wide) | u32::from(count) << 10, to, from, from),
        }
    }

    /// Between any two but the stack pointer.
    #[inline]
    pub fn copy_register(&mut self, to: Register, from: Register) {
        match (to >= V0, from >= V0) {
            (false, false) => self.emit(sized(ORR, true), to, ZR, from),
            (false, true) => self.emit(FMOV_OUT, to, from, 0),
            (true, false) => self.emit(FMOV_IN, to, from, 0),
            (true, true) => self.emit(ORR_VECTOR, to, from, from),
        }
    }

    /// Sets all 16 bits at a time to zeros or ones, whichever there are more of, and then the others.
    pub fn load_number(&mut self, to: Register, number: u64) {
        let wide = number >> 32 != 0;
        let parts = (0..if wide { 4 } else { 2 }).map(|index| (index, u32::from((number >> (16 * index)) as u16)));
        let others = |filler| parts.clone().filter(move |it| it.1 != filler);
        let (opcode, filler) = if others(0xffff).count() < others(0).count() { (MOVN, 0xffff) } else { (MOVZ, 0) };
        if others(filler).count() > 1
            && let Some(mask) = bitmask(number, wide)
        {
            return self.logic_with(sized(ORR, wide), to, ZR, mask);
        }
        let mut rest = others(filler);
        let (index, first) = rest.next().unwrap_or((0, filler));
        self.put(sized(opcode, wide) | index << 21 | (first ^ filler) << 5 | field(to));
        rest.for_each(|(index, part)| self.put(sized(MOVK, wide) | index << 21 | part << 5 | field(to)));
    }

    /// Into a vector register, with zeros above.
    pub fn load_float(&mut self, to: Register, number: u64) {
        match small_float(number) {
            _ if number == 0 => self.repeat_byte(to, 0),
            Some((wide, immediate)) => self.put(float(FMOV_IMMEDIATE, wide) | immediate << 13 | field(to)),
            None => {
                self.load_number(IP1, number);
                self.copy_register(to, IP1);
            }
        }
    }

    fn repeat_byte(&mut self, to: Register, byte: u8) {
        self.put(MOVI_BYTES | u32::from(byte >> 5) << 16 | u32::from(byte & 31) << 5 | field(to));
    }

    /// Literals follow their function, or in a long one are jumped over where they are used.
    pub fn load_literal(&mut self, to: Register, index: u32) {
        let bytes = self.literals[index as usize];
        if to < V0 {
            self.load_number(to, u128::from_le_bytes(bytes) as u64);
        } else if bytes == [bytes[0]; 16] {
            self.repeat_byte(to, bytes[0]);
        } else if self.is_long {
            self.put(LDR_LITERAL | 2 << 5 | field(to));
            self.put(B | 5);
            self.bytes.extend(bytes);
        } else {
            self.note(Fixup::Literal(index));
            self.put(LDR_LITERAL | field(to));
        }
    }

    /// On 64 bits, and either may be the stack pointer. A large number goes through [`IP1`], which `from` must not be.
    #[inline]
    pub fn add_number(&mut self, to: Register, from: Register, number: i64) {
        let (opcode, magnitude) = (sized(if number < 0 { SUB } else { ADD }, true), number.unsigned_abs());
        if let Some(immediate) = twelve_bits(magnitude) {
            self.sum_with(opcode, to, from, immediate);
        } else if let Some(high) = twelve_bits(magnitude & !0xfff) {
            self.sum_with(opcode, IP1, from, high);
            self.sum_with(opcode, to, IP1, magnitude as u32 & 0xfff);
        } else {
            self.load_number(IP1, magnitude);
            self.extended(opcode, to, from, (IP1, Extension::None, 0));
        }
    }

    /// The 4 KiB page of a symbol, or of its entry in a table.
    pub fn page(&mut self, to: Register, kind: RelocationType, symbol: SymbolId, offset: i32) {
        self.note(Fixup::Relocation(kind, symbol, offset.into()));
        self.put(ADRP | field(to));
    }

    /// Adds the rest of a symbol's address to its page.
    pub fn add_within_page(&mut self, register: Register, kind: RelocationType, symbol: SymbolId, offset: i32) {
        self.note(Fixup::Relocation(kind, symbol, offset.into()));
        self.sum_with(sized(ADD, true), register, register, 0);
    }

    /// Of a symbol within 4 GiB.
    pub fn load_symbol(&mut self, to: Register, symbol: SymbolId, offset: i32) {
        self.page(to, elf::R_AARCH64_ADR_PREL_PG_HI21, symbol, offset);
        self.add_within_page(to, elf::R_AARCH64_ADD_ABS_LO12_NC, symbol, offset);
    }

    /// [`B`] or [`BL`].
    pub fn branch_to_symbol(&mut self, opcode: u32, symbol: SymbolId) {
        let kind = if opcode == BL { elf::R_AARCH64_CALL26 } else { elf::R_AARCH64_JUMP26 };
        self.note(Fixup::Relocation(kind, symbol, 0));
        self.put(opcode);
    }

    /// Gives the instruction at an offset its distance to another. Fails if it does not reach.
    #[must_use]
    pub fn aim(&mut self, at: u32, target: u32) -> bool {
        let Some(bytes) = self.bytes[at as usize..].first_chunk_mut() else { return false };
        let (instruction, words) = (u32::from_le_bytes(*bytes), target.wrapping_sub(at).cast_signed() >> 2);
        let (position, width) = distance_field(instruction);
        *bytes = (instruction | (words.cast_unsigned() & ((1 << width) - 1)) << position).to_le_bytes();
        matches!(words >> (width - 1), 0 | -1)
    }

    /// A branch to an offset that is a few instructions back.
    pub fn repeat_if(&mut self, test: Test, start: u32) {
        self.put(test.0);
        assert!(self.aim(self.here() - 4, start));
    }

    /// A branch over a few instructions.
    pub fn skip_if(&mut self, test: Test, write: impl FnOnce(&mut Assembler)) {
        let start = self.here();
        self.put(test.0);
        write(self);
        self.unpaired = None;
        assert!(self.aim(start, self.here()));
    }
}
