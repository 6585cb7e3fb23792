//! LLVM's intrinsics for x86 instructions. `table.rs` lists them, and this file knows the few ways to write one.

pub(super) mod table;

use smallvec::SmallVec;

use self::table::{FEATURES, ROWS, Row};
use super::encode::{Assembler, Condition, Place, RAX, RCX, RDI, RDX, XMM0, op, sized};
use super::machine::{Encoding, Form};
use super::statements::assemble;
use super::{Features, Lowering};
use crate::compile::baseline::lir::Operand::{self, Constant};
use crate::compile::baseline::lir::{Address, Binary, Class, Domain, Inst, Register, Relation};
use crate::compile::baseline::lower::{Overflowing, Scalar, ZERO};

/// How an intrinsic's arguments become an instruction's operands. An immediate is always the last argument.
#[derive(Clone, Copy)]
pub enum Way {
    /// In their order.
    Direct(Encoding),
    Reversed(Encoding),
    /// The one argument also gives the elements that the instruction leaves alone.
    Merge(Encoding),
    /// The count of a shift is an integer, which has to go into a vector.
    Counted(Encoding),
    /// Only AVX has predicates from 8 up.
    Predicate(Encoding),
    /// The bytes of its encodings without AVX, and with it.
    Blend(u32, u32),
    /// The second argument goes in as two bytes, since an encoding has only one prefix.
    ByBytes(Encoding),
    /// The first argument is an address.
    AtPointer(Encoding),
    Gather(Encoding),
    /// The low-level IR has these three: a comparison of the first elements, a load, and a sum with a carry.
    Compare(Relation),
    Load,
    Carry(Binary),
    /// The rest take fixed registers. This one has the last byte of its opcode, and the flag that is its result, if any.
    Strings(u8, Option<Condition>),
    MaskMove,
    /// Inline assembly knows it by its mnemonic. It takes %ecx, and gives %edx:%eax and %ecx.
    Statement,
    /// It clears all of each vector register, or the upper half.
    Clear(bool),
    /// With its opcode's extension.
    Random(u8),
}

/// The type of a parameter or a result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Of an element, and the size in bytes.
    Vector(Scalar, u8),
    Integer(u8),
    Immediate(u8),
    Pointer,
}

impl Kind {
    pub fn class(self) -> Class {
        match self {
            Kind::Vector(_, 32) => Class::WideVector,
            Kind::Vector(..) => Class::Vector,
            _ => Class::Integer,
        }
    }
}

/// A row of the table at one of its lengths.
#[derive(Clone, Copy)]
pub struct Intrinsic {
    pub(super) row: &'static Row,
    pub(super) is_long: bool,
}

impl Intrinsic {
    pub fn named(name: &[u8]) -> Option<Intrinsic> {
        let name = name.strip_prefix(b"x86.").filter(|name| !name.is_empty())?;
        let find = |row: &'static Row| Some((row, row.names.iter().position(|it| it.as_bytes() == name)?));
        ROWS.iter().find_map(find).map(|(row, position)| Intrinsic { row, is_long: position == 1 })
    }

    /// What the CPU must have.
    pub fn features(self) -> Features {
        let name = self.row.names[usize::from(self.is_long)];
        FEATURES.iter().find(|it| name.starts_with(it.0)).map_or(Features::NONE, |it| it.1)
    }

    pub fn results(self) -> impl Iterator<Item = Kind> {
        self.row.signature.bytes().take_while(|&letter| letter != b':').map(move |letter| self.kind(letter))
    }

    pub fn parameters(self) -> impl Iterator<Item = Kind> {
        self.row.signature.bytes().skip_while(|&letter| letter != b':').skip(1).map(move |letter| self.kind(letter))
    }

    fn kind(self, letter: u8) -> Kind {
        let element = match letter.to_ascii_lowercase() {
            b'p' => return Kind::Pointer,
            b'#' => return Kind::Immediate(8),
            b'%' => return Kind::Immediate(32),
            b'1'..=b'8' => return Kind::Integer(8 * (letter - b'0')),
            b'b' => Scalar::Integer(8),
            b'w' => Scalar::Integer(16),
            b'd' => Scalar::Integer(32),
            b'q' => Scalar::Integer(64),
            b's' => Scalar::Float,
            _ => Scalar::Double,
        };
        Kind::Vector(element, if self.is_long && letter.is_ascii_lowercase() { 32 } else { 16 })
    }
}

impl Lowering<'_> {
    pub fn cpu_intrinsic(&mut self, intrinsic: Intrinsic, arguments: &[Operand]) -> Option<[Operand; 2]> {
        let (operands, immediate) = match (intrinsic.parameters().last(), arguments) {
            (Some(Kind::Immediate(_)), &[ref rest @ .., Constant(number)]) => (rest, Some(u8::try_from(number).ok()?)),
            _ => (arguments, None),
        };
        let (result, has_avx) = (intrinsic.results().next(), self.function.features.x86_64.has(Features::AVX));
        let sized = |encoding: Encoding| if intrinsic.is_long { encoding.long() } else { encoding };
        let (class, byte) = (result.map_or(Class::Integer, Kind::class), immediate.unwrap_or(0));
        let emit = |this: &mut Self, encoding, operands: &[Operand]| this.emit(sized(encoding), class, operands, byte);
        let only = match (intrinsic.row.way, operands) {
            (Way::Direct(encoding), &[left, right]) if encoding.form() == Form::Test => {
                self.emit_test(sized(encoding), [left, right], 0)
            }
            (Way::Direct(encoding), _) => emit(self, encoding, operands),
            (Way::Reversed(encoding), &[left, right]) => emit(self, encoding, &[right, left]),
            (Way::Merge(encoding), &[only]) => emit(self, encoding, &[only, only]),
            (Way::Counted(encoding), &[vector, count @ Constant(_)]) => emit(self, encoding, &[vector, count]),
            (Way::Counted(encoding), &[vector, count]) => {
                let count = self.emit(Encoding::new(0x660f6e, Form::Unary).integer(4), Class::Vector, &[count], 0); // movd
                emit(self, encoding, &[vector, count])
            }
            (Way::Predicate(encoding), _) if byte < if has_avx { 32 } else { 8 } => {
                emit(self, encoding.with_immediate(), operands)
            }
            (Way::Blend(legacy, vex), _) => {
                emit(self, Encoding::new(if has_avx { vex } else { legacy }, Form::Blend), operands)
            }
            (Way::ByBytes(encoding), &[sum, word]) => {
                let high = self.binary(Binary::ShiftRight, false, word, Constant(8));
                [word, high].into_iter().fold(sum, |sum, byte| emit(self, encoding, &[sum, byte]))
            }
            (Way::AtPointer(encoding), &[pointer, ref rest @ ..]) => {
                self.emit_at(sized(encoding), result.map(Kind::class), self.address(pointer), rest)
            }
            (Way::Gather(encoding), &[kept, base, indices, mask]) if matches!(byte, 1 | 2 | 4 | 8) => {
                let index_class = intrinsic.parameters().nth(2)?.class();
                let Operand::Var(index) = self.in_variable(indices, index_class) else { return None };
                let address = Address { base, index: Some((index, byte.ilog2() as u8)), displacement: 0 };
                self.emit_at(sized(encoding), Some(class), address, &[mask, kept])
            }
            (Way::Compare(relation), &[left, right]) => {
                let is_double = intrinsic.parameters().next() == Some(Kind::Vector(Scalar::Double, 16));
                let [left, right] = [left, right].map(|it| self.in_variable(it, Class::Vector));
                self.compare(relation, Domain::Float, is_double, left, right)
            }
            (Way::Load, &[pointer]) => self.load_piece(pointer, 0, class.size(), class),
            (Way::Carry(operation), &[carry, left, right]) => {
                let Some(Kind::Integer(bits)) = intrinsic.results().nth(1) else { return None };
                let how = Overflowing { operation, is_signed: false };
                let carry = self.compare(Relation::DIFFERENT, Domain::Unsigned, false, carry, ZERO);
                let (partial, first) = self.with_overflow(how, bits, left.into(), right.into());
                let (total, second) = self.with_overflow(how, bits, partial, carry.into());
                return Some([self.binary(Binary::Or, false, first, second), total.low]);
            }
            _ => return self.in_fixed_registers(intrinsic, operands, immediate),
        };
        Some([only, ZERO])
    }

    fn in_variable(&mut self, from: Operand, class: Class) -> Operand {
        if let Operand::Var(_) = from { from } else { self.define_as(class, 64, |to| Inst::Copy { to, from }) }
    }

    fn in_fixed_registers(
        &mut self,
        intrinsic: Intrinsic,
        operands: &[Operand],
        immediate: Option<u8>,
    ) -> Option<[Operand; 2]> {
        const FIRST: Register = XMM0 + 1;
        const SECOND: Register = XMM0 + 2;
        let (mut code, result) = (Assembler::default(), intrinsic.results().next());
        let has_avx = self.function.features.x86_64.has(Features::AVX);
        let mut on_vectors = |bytes: u32| {
            let (opcode, place) = (op(bytes, false).with_prefix(0x66), Place::Register(SECOND));
            if has_avx {
                code.emit_vex(opcode, false, FIRST, 0, place, immediate);
            } else {
                code.emit_with(opcode, FIRST, place, immediate.unwrap_or(0).into(), immediate.is_some().into());
            }
        };
        let set = |code: &mut Assembler, Condition(condition)| code.put(&[0x0f, 0x90 | condition, 0xc0 | RCX]); // setcc %cl
        let mut run = |code: &[u8], registers: &[Register], clobbers: u64| {
            let classes = intrinsic.parameters().map(Kind::class);
            let values = operands.iter().zip(classes).map(|(&operand, class)| self.in_variable(operand, class));
            let arguments = SmallVec::<[_; 4]>::from_iter(registers.iter().copied().zip(values));
            self.in_registers(code, &arguments, clobbers);
        };
        Some(match intrinsic.row.way {
            Way::Strings(last, flag) => {
                on_vectors(0x0f3a00 | u32::from(last));
                flag.inspect(|&flag| set(&mut code, flag));
                let registers: &[_] = if operands.len() == 4 { &[FIRST, RAX, SECOND, RDX] } else { &[FIRST, SECOND] };
                run(&code.bytes, registers, 1 << RCX | 1 << XMM0);
                if let Some(Kind::Vector(..)) = result {
                    return Some([self.incoming_as(Class::Vector, XMM0), ZERO]);
                }
                let number = self.result_in(RCX);
                [self.mask(number, 8), ZERO]
            }
            Way::MaskMove => {
                on_vectors(0x0ff7);
                run(&code.bytes, &[FIRST, SECOND, RDI], 0);
                [ZERO; 2]
            }
            Way::Statement if result.is_none() => {
                run(&assemble(intrinsic.row.mnemonic, false)?, &[], 0);
                [ZERO; 2]
            }
            Way::Statement => {
                run(&assemble(intrinsic.row.mnemonic, false)?, &[RCX], 1 << RAX | 1 << RCX | 1 << RDX);
                let [low, high, more] = [RAX, RDX, RCX].map(|register| self.result_in(register));
                let high = self.binary(Binary::ShiftLeft, true, high, Constant(32));
                [self.binary(Binary::Or, true, low, high), self.mask(more, 32)]
            }
            Way::Clear(is_whole) => {
                run(&[0xc5, 0xf8 | u8::from(is_whole) << 2, 0x77], &[], 0xffff << XMM0);
                [ZERO; 2]
            }
            Way::Random(extension) => {
                let Some(Kind::Integer(bits)) = result else { return None };
                code.emit(sized(0x0fc7, bits / 8), extension, Place::Register(RAX));
                set(&mut code, Condition::BELOW);
                run(&code.bytes, &[], 1 << RAX | 1 << RCX);
                let [number, is_valid] = [RAX, RCX].map(|register| self.result_in(register));
                [self.mask(number, bits), self.mask(is_valid, 8)]
            }
            _ => return None,
        })
    }
}
