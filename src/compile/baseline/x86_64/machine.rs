//! The instructions that [`Inst::Machine`](crate::compile::baseline::lir::Inst::Machine) stands for.
//!
//! Its opcode is an [`Encoding`], which says all that is needed to write it. So tables can list any number of instructions,
//! and this file knows only their few forms. Intel's manual calls the operands *reg* and *r/m*, from the ModRM byte, and
//! *vvvv*, from the VEX prefix. Without that prefix there is no vvvv, and reg is both the first source and the result.

use super::encode::{Condition, Opcode, Place, XMM0, op};
use super::select::Selector;
use super::{Features, Lowering};
use crate::compile::baseline::lir::{Address, Class, Effect, Operand, Register, Var};
use crate::compile::baseline::lower::ZERO;

/// Where an instruction's operands go, in their order. An *address* is three operands: see [`Builder::emit_at`].
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Form {
    /// reg from r/m.
    Unary,
    /// reg from vvvv and r/m.
    Binary,
    /// The same, if the two may change places.
    Commutative,
    /// vvvv from the register r/m. reg extends the opcode.
    Shift,
    /// The register r/m from reg.
    Extract,
    /// reg from vvvv, r/m and a register that the last byte names. Without VEX that one is %xmm0.
    Blend,
    /// reg from reg, vvvv and r/m.
    Accumulate,
    /// The same for an addend and two factors. The opcode is that of the order 231, and may become that of 132 or 213.
    Fused,
    /// The condition from reg and r/m.
    Test,
    /// reg from an address and vvvv.
    MaskedLoad,
    /// No result, from an address, vvvv and reg.
    MaskedStore,
    /// reg from an address whose index is a vector, vvvv and reg.
    Gather,
    /// No result, from an address. reg extends the opcode.
    Memory,
    /// No result, from a place in the frame. It gets the upper half of the 512-bit register that the extension names.
    UpperHalf,
}

const FORMS: [Form; 14] = {
    use Form::*;
    [
        Unary,
        Binary,
        Commutative,
        Shift,
        Extract,
        Blend,
        Accumulate,
        Fused,
        Test,
        MaskedLoad,
        MaskedStore,
        Gather,
        Memory,
        UpperHalf,
    ]
};

/// An instruction without its operands. It gets a VEX prefix if the CPU has AVX.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Encoding(pub u32);

/// Each field of an [`Encoding`] is a position and a width.
type Field = (u32, u32);
const CODE: Field = (0, 8);
const ESCAPE: Field = (8, 2);
const PREFIX: Field = (10, 2);
const FORM: Field = (12, 4);
/// The opcode's extension, or the condition that a test stands for.
const EXTENSION: Field = (16, 4);
/// The logarithm of the bytes that r/m has in memory.
const SIZE: Field = (20, 3);
const HAS_FIXED_SIZE: Field = (23, 1);
const IS_WIDE: Field = (24, 1);
const IS_LONG: Field = (25, 1);
const HAS_IMMEDIATE: Field = (26, 1);
const READS_INTEGER: Field = (27, 1);
const IS_ON_INTEGERS: Field = (28, 1);
const IS_LEGACY: Field = (29, 1);

const PREFIXES: [u8; 4] = [0, 0x66, 0xf3, 0xf2];
const ESCAPES: [u32; 3] = [0x0f, 0x0f38, 0x0f3a];
const NOT_IN_MEMORY: u32 = 7;

impl Encoding {
    /// `bytes` are the prefix, the escape and the opcode, as in `0x660f3800`. r/m is a whole vector.
    pub const fn new(bytes: u32, form: Form) -> Encoding {
        let (escape, rest) = match bytes >> 8 & 0xff {
            0x0f => (0, bytes >> 16),
            0x38 => (1, bytes >> 24),
            _ => (2, bytes >> 24),
        };
        let prefix = match rest {
            0 => 0,
            0x66 => 1,
            0xf3 => 2,
            _ => 3,
        };
        let encoding = Encoding(bytes & 0xff).set(ESCAPE, escape).set(PREFIX, prefix).set(FORM, form as u32);
        // Every instruction after 0x0f3a ends in a byte.
        encoding.set(SIZE, 4).set(HAS_IMMEDIATE, (escape == 2 || matches!(form, Form::Shift)) as u32)
    }

    /// With REX.W or VEX.W.
    pub const fn wide(self) -> Encoding {
        self.set(IS_WIDE, 1)
    }

    /// On 256 bits.
    pub const fn long(self) -> Encoding {
        self.set(IS_LONG, 1)
    }

    pub const fn with_immediate(self) -> Encoding {
        self.set(HAS_IMMEDIATE, 1)
    }

    /// For [`Form::Shift`] and [`Form::Memory`]. For [`Form::Test`] it is the code of a [`Condition`].
    pub const fn extended(self, extension: u8) -> Encoding {
        self.set(EXTENSION, extension as u32)
    }

    /// r/m has so many bytes, and twice as many if the instruction is long.
    pub const fn part(self, size: u8) -> Encoding {
        self.set(SIZE, size.ilog2())
    }

    /// r/m has so many bytes at either length.
    pub const fn fixed(self, size: u8) -> Encoding {
        self.part(size).set(HAS_FIXED_SIZE, 1)
    }

    /// r/m cannot be in memory.
    pub const fn in_register(self) -> Encoding {
        self.set(SIZE, NOT_IN_MEMORY)
    }

    /// The source r/m is an integer of so many bytes.
    pub const fn integer(self, size: u8) -> Encoding {
        self.fixed(size).set(READS_INTEGER, 1)
    }

    /// All sources are integers, and r/m has so many bytes. It gets a VEX prefix even without AVX.
    pub const fn on_integers(self, size: u8) -> Encoding {
        self.integer(size).set(IS_ON_INTEGERS, 1)
    }

    /// It never gets a VEX prefix.
    pub const fn legacy(self) -> Encoding {
        self.set(IS_LEGACY, 1)
    }

    pub fn form(self) -> Form {
        FORMS[self.get(FORM) as usize]
    }

    const fn set(self, (position, width): Field, value: u32) -> Encoding {
        Encoding(self.0 & !(((1 << width) - 1) << position) | value << position)
    }

    fn get(self, (position, width): Field) -> u32 {
        self.0 >> position & ((1 << width) - 1)
    }

    fn is(self, flag: Field) -> bool {
        self.get(flag) != 0
    }

    fn opcode(self) -> Opcode {
        let code = ESCAPES[self.get(ESCAPE) as usize] << 8 | self.get(CODE);
        let opcode = op(code, self.is(IS_WIDE)).with_prefix(PREFIXES[self.get(PREFIX) as usize]);
        if self.is(IS_ON_INTEGERS) && self.memory_size() == Some(1) { opcode.on_bytes() } else { opcode }
    }

    fn memory_size(self) -> Option<u8> {
        let is_doubled = self.is(IS_LONG) && !self.is(HAS_FIXED_SIZE);
        (self.get(SIZE) != NOT_IN_MEMORY).then(|| 1 << (self.get(SIZE) + u32::from(is_doubled)))
    }

    /// Of the sources but r/m.
    fn class(self) -> Class {
        match (self.is(IS_ON_INTEGERS), self.is(IS_LONG)) {
            (true, _) => Class::Integer,
            (_, true) => Class::WideVector,
            _ => Class::Vector,
        }
    }

    fn has_vex(self, features: Features) -> bool {
        !self.is(IS_LEGACY) && (features.has(Features::AVX) || self.is(IS_ON_INTEGERS))
    }
}

impl Lowering<'_> {
    /// Adds an instruction that has no effect but its result.
    pub fn emit(&mut self, encoding: Encoding, class: Class, operands: &[Operand], immediate: u8) -> Operand {
        self.machine(encoding.0, immediate, Effect::None, Some(class), operands)
    }

    /// Adds one of [`Form::Test`], and gives a boolean.
    pub fn emit_test(&mut self, encoding: Encoding, operands: [Operand; 2], immediate: u8) -> Operand {
        self.machine(encoding.0, immediate, Effect::Condition, None, &operands);
        self.condition_as_boolean()
    }

    /// Adds one whose operands begin with an address. It stays if it has no result.
    pub fn emit_at(&mut self, encoding: Encoding, class: Option<Class>, address: Address, rest: &[Operand]) -> Operand {
        let (index, scale) = address.index.map_or((ZERO, 0), |(index, scale)| (Operand::Var(index), scale));
        let mut operands = [address.base, index, Operand::Constant(address.displacement as u64), ZERO, ZERO];
        operands[3..][..rest.len()].copy_from_slice(rest);
        let effect = if class.is_some() { Effect::None } else { Effect::Other };
        self.machine(encoding.0, scale, effect, class, &operands[..3 + rest.len()])
    }
}

/// reg, vvvv or else 0, and r/m.
type Fields = (Register, Register, Place);

impl Selector {
    pub(super) fn machine(&mut self, opcode: u32, mut immediate: u8, to: Option<Var>, operands: &[Operand]) {
        let (mut encoding, result) = (Encoding(opcode), to.map_or(Class::Integer, |to| self.registers.class_of(to)));
        let (class, extension) = (encoding.class(), encoding.get(EXTENSION) as u8);
        let has_vex = encoding.has_vex(self.registers.code.features);
        let fields = match (encoding.form(), operands) {
            (Form::Unary, &[from]) => {
                let place = self.source(encoding, from);
                (self.registers.result(result), 0, place)
            }
            (Form::Commutative, &[left, right]) if self.is_better_in_memory(left, right, has_vex) => {
                self.two_sources(encoding, result, right, left)
            }
            (Form::Binary | Form::Commutative, &[left, right]) => self.two_sources(encoding, result, left, right),
            (Form::Shift, &[from]) if has_vex => {
                let source = self.registers.read(from, class);
                (extension, self.registers.result(result), Place::Register(source))
            }
            (Form::Shift, &[from]) => {
                let register = self.registers.take(from, class);
                (extension, register, Place::Register(register))
            }
            (Form::Extract, &[from]) => {
                (self.registers.read(from, class), 0, Place::Register(self.registers.result(result)))
            }
            (Form::Blend, &[left, right, mask]) => {
                if has_vex {
                    (encoding, immediate) = (encoding.with_immediate(), self.registers.read(mask, class) << 4);
                } else {
                    self.registers.claim(XMM0);
                    self.registers.read_into(XMM0, mask, class);
                }
                self.two_sources(encoding, result, left, right)
            }
            (Form::Accumulate, &[kept, left, right]) => self.three_sources(encoding, [kept, left, right]),
            (Form::Fused, &[addend, left, right]) => {
                let (order, operands) = self.fused_order(addend, left, right);
                encoding = Encoding(opcode - order);
                self.three_sources(encoding, operands)
            }
            (Form::Test, &[left, right]) => {
                self.condition = Condition(extension);
                let place = self.source(encoding, right);
                (self.registers.read(left, class), 0, place)
            }
            (Form::UpperHalf, &[Operand::Frame(slot), ..]) => {
                return self.registers.code.move_upper_half(extension, slot, true);
            }
            (_, &[base, index, Operand::Constant(displacement), ref rest @ ..]) => {
                let index = if let Operand::Var(index) = index { Some((index, immediate)) } else { None };
                self.memory_fields(encoding, result, Address { base, index, displacement: displacement as i32 }, rest)
            }
            _ => unreachable!("each form has its number of operands"),
        };
        self.write(encoding, fields, immediate);
        let register = match (encoding.form(), fields) {
            (Form::Shift, (_, register, _)) | (Form::Extract, (.., Place::Register(register))) => register,
            (_, (register, ..)) => register,
        };
        to.inspect(|&to| self.registers.define(to, register));
    }

    /// Whether the instruction can read a variable of `size` bytes from memory at any alignment. If it says so, it must
    /// get that operand from [`Selector::place`].
    pub(super) fn machine_folds(&self, opcode: u32, operands: &[Operand], loaded: Var, size: u8) -> bool {
        let encoding = Encoding(opcode);
        let candidates = match encoding.form() {
            Form::Unary | Form::Commutative | Form::Fused => operands,
            Form::Binary | Form::Test => &operands[1..],
            // Without VEX it claims a register first.
            Form::Blend if self.has(Features::AVX) => &operands[1..2],
            Form::Accumulate => &operands[2..],
            _ => return false,
        };
        let allows = |read: u8| read <= size && (read < 16 || encoding.has_vex(self.registers.code.features));
        encoding.memory_size().is_some_and(allows) && candidates.contains(&Operand::Var(loaded))
    }

    fn write(&mut self, encoding: Encoding, (register, source, place): Fields, immediate: u8) {
        let (code, immediate) = (&mut self.registers.code, encoding.is(HAS_IMMEDIATE).then_some(immediate));
        if encoding.has_vex(code.features) {
            code.emit_vex(encoding.opcode(), encoding.is(IS_LONG), register, source, place, immediate);
        } else {
            let size = immediate.is_some().into();
            code.emit_with(encoding.opcode(), register, place, immediate.unwrap_or(0).into(), size);
        }
    }

    /// For r/m.
    fn source(&mut self, encoding: Encoding, operand: Operand) -> Place {
        let class = if encoding.is(READS_INTEGER) { Class::Integer } else { encoding.class() };
        match encoding.memory_size() {
            Some(size) => self.place(operand, class, size),
            None => Place::Register(self.registers.read(operand, class)),
        }
    }

    /// Of two operands that may change places.
    fn is_better_in_memory(&self, operand: Operand, other: Operand, has_vex: bool) -> bool {
        let registers = &self.registers;
        let is_at_hand = |it| registers.is_in_register(it, Class::Vector);
        !self.is_folded(other)
            && (self.is_folded(operand)
                || (is_at_hand(other) && !is_at_hand(operand))
                || (!has_vex && registers.can_overwrite(other) && !registers.can_overwrite(operand)))
    }

    fn two_sources(&mut self, encoding: Encoding, result: Class, left: Operand, right: Operand) -> Fields {
        let place = self.source(encoding, right);
        if encoding.has_vex(self.registers.code.features) {
            let source = self.registers.read(left, encoding.class());
            (self.registers.result(result), source, place)
        } else {
            (self.registers.take(left, encoding.class()), 0, place)
        }
    }

    fn three_sources(&mut self, encoding: Encoding, [kept, left, right]: [Operand; 3]) -> Fields {
        let (place, source) = (self.source(encoding, right), self.registers.read(left, encoding.class()));
        (self.registers.take(kept, encoding.class()), source, place)
    }

    /// Chooses the order that overwrites a spent operand and leaves one in memory. Gives its distance from that of 231.
    fn fused_order(&self, addend: Operand, left: Operand, right: Operand) -> (u32, [Operand; 3]) {
        let (left, right) = if self.is_better_in_memory(left, right, false) { (right, left) } else { (left, right) };
        let registers = &self.registers;
        let is_in_memory = self.is_folded(addend) || !registers.is_in_register(addend, Class::Vector);
        match (registers.can_overwrite(addend), registers.can_overwrite(left)) {
            _ if is_in_memory && !self.is_folded(right) => (0x10, [left, right, addend]),
            (false, true) => (0x20, [left, addend, right]),
            _ => (0, [addend, left, right]),
        }
    }

    fn memory_fields(&mut self, encoding: Encoding, result: Class, address: Address, rest: &[Operand]) -> Fields {
        let (registers, class) = (&mut self.registers, encoding.class());
        match (encoding.form(), rest, address.index) {
            // It clears its mask as it goes, and its three vectors must be in different registers.
            (Form::Gather, &[mask, kept], Some((index, scale))) => {
                let base = registers.read(address.base, Class::Integer);
                let (indices, pending) = (registers.read(Operand::Var(index), class), registers.temporary(class));
                registers.read_into(pending, mask, class);
                let register = registers.temporary(class);
                registers.read_into(register, kept, class);
                (register, pending, Place::Memory(base, Some((indices, scale)), address.displacement))
            }
            (Form::MaskedLoad, &[mask], _) => {
                let (place, mask) = (registers.address(address), registers.read(mask, class));
                (registers.result(result), mask, place)
            }
            (Form::MaskedStore, &[mask, value], _) => {
                (registers.read(value, class), registers.read(mask, class), registers.address(address))
            }
            _ => (encoding.get(EXTENSION) as u8, 0, registers.address(address)),
        }
    }
}
