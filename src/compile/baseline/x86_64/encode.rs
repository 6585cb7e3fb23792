//! Encodes x86-64 instructions. It assumes nothing beyond SSE2.
//!
//! The compiler needs a few forms at a few nanoseconds each, where a general encoder would build and check a description
//! of every instruction.
//!
//! Nearly all have one form: an optional prefix, a REX byte if a register is high or the operation wide, the opcode,
//! and a ModRM byte that names one register, or extends the opcode, and one register or place in memory.

use object::elf::{self, RelocationType};

use crate::compile::baseline::lir::{Label, Operand, Register};
use crate::compile::baseline::registers::Moves;
use crate::link::builder::SymbolId;

pub const RAX: Register = 0;
pub const RCX: Register = 1;
pub const RDX: Register = 2;
pub const RSP: Register = 4;
pub const RBP: Register = 5;
pub const RSI: Register = 6;
pub const RDI: Register = 7;
pub const R8: Register = 8;
pub const R9: Register = 9;
pub const R10: Register = 10;
/// Never allocated, so any sequence may use it.
pub const R11: Register = 11;
pub const XMM0: Register = 16;

/// The operand that may be in memory.
#[derive(Clone, Copy)]
pub enum Place {
    Register(Register),
    /// A base, an index with the logarithm of its scale, and a displacement.
    Memory(Register, Option<(Register, u8)>, i32),
    /// Relative to the instruction.
    Symbol(SymbolId, i32, RelocationType),
}

pub fn frame(offset: i32) -> Place {
    Place::Memory(RBP, None, offset)
}

/// An instruction without its operands.
#[derive(Clone, Copy)]
pub struct Opcode {
    /// Zero for none.
    prefix: u8,
    /// One byte, or 0x0f and a second.
    code: u16,
    wide: bool,
    /// Its registers are bytes, which some can be only with a REX byte.
    on_bytes: bool,
}

pub const fn op(code: u16, wide: bool) -> Opcode {
    Opcode { prefix: 0, code, wide, on_bytes: false }
}

/// The scalar form of an SSE instruction, for a `double` or a `float`.
pub fn sse(code: u16, is_double: bool) -> Opcode {
    op(code, false).with_prefix(if is_double { 0xf2 } else { 0xf3 })
}

/// The form for 1, 2, 4 or 8 bytes, from the opcode for the larger ones.
pub fn sized(code: u16, size: u8) -> Opcode {
    match size {
        1 => op(code - 1, false).on_bytes(),
        2 => op(code, false).with_prefix(0x66),
        _ => op(code, size == 8),
    }
}

impl Opcode {
    pub const fn with_prefix(self, prefix: u8) -> Opcode {
        Opcode { prefix, ..self }
    }

    pub const fn on_bytes(self) -> Opcode {
        Opcode { on_bytes: true, ..self }
    }

    pub const fn wide(self) -> Opcode {
        Opcode { wide: true, ..self }
    }
}

pub const LOAD: u16 = 0x8b;
pub const STORE: u16 = 0x89;
pub const LEA: Opcode = op(0x8d, true);

/// The arithmetic group, by the number that extends its opcode.
#[derive(Clone, Copy)]
pub enum Arithmetic {
    Add = 0,
    Or = 1,
    And = 4,
    Subtract = 5,
    Xor = 6,
    Compare = 7,
}

/// A condition code. Its lowest bit negates it.
#[derive(Clone, Copy, Default)]
pub struct Condition(pub u8);

impl Condition {
    pub const BELOW: Condition = Condition(0x2);
    pub const EQUAL: Condition = Condition(0x4);
    pub const NOT_ABOVE: Condition = Condition(0x6);
    pub const PARITY: Condition = Condition(0xa);
    pub const LESS: Condition = Condition(0xc);
    pub const NOT_GREATER: Condition = Condition(0xe);

    pub fn negated_if(self, is_negated: bool) -> Condition {
        Condition(self.0 ^ u8::from(is_negated))
    }
}

/// One function's code.
#[derive(Default)]
pub struct Assembler {
    pub bytes: Vec<u8>,
    pub relocations: Vec<(u32, RelocationType, SymbolId, i64)>,
    /// Zero until each is placed. The prologue comes first, so none is there.
    pub labels: Vec<u32>,
    /// Where a distance to a label goes, and where it counts from.
    distances: Vec<(u32, Label, u32)>,
}

impl Assembler {
    pub fn begin(&mut self, label_count: usize) {
        self.bytes.clear();
        self.relocations.clear();
        self.labels.clear();
        self.labels.resize(label_count, 0);
    }

    pub fn finish(&mut self) {
        for (at, label, from) in self.distances.drain(..) {
            self.bytes[at as usize..][..4]
                .copy_from_slice(&self.labels[label as usize].wrapping_sub(from).to_le_bytes());
        }
    }

    #[inline]
    pub fn here(&self) -> u32 {
        self.bytes.len() as u32
    }

    #[inline]
    pub fn put(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// `register` may instead be the opcode's extension.
    #[inline(always)]
    pub fn emit(&mut self, opcode: Opcode, register: Register, place: Place) {
        match (opcode, place) {
            (Opcode { prefix: 0, code: ..=0xff, wide, on_bytes: false }, Place::Memory(RBP, None, offset)) => {
                self.emit_in_frame(opcode.code as u8, wide, register, offset);
            }
            _ => self.emit_with(opcode, register, place, 0, 0),
        }
    }

    /// The form of every other instruction in unoptimized code.
    fn emit_in_frame(&mut self, code: u8, wide: bool, register: Register, offset: i32) {
        let (rex, is_near) = (u8::from(wide) << 3 | (register & 8) >> 1, i8::try_from(offset).is_ok());
        let mode = if is_near { 0x40 } else { 0x80 } | (register & 7) << 3 | RBP;
        let mut word = u64::from(code) | u64::from(mode) << 8 | u64::from(offset as u32) << 16;
        let mut end = self.bytes.len() + if is_near { 3 } else { 6 };
        if rex != 0 {
            (word, end) = (word << 8 | u64::from(0x40 | rex), end + 1);
        }
        self.bytes.extend_from_slice(&word.to_le_bytes());
        self.bytes.truncate(end);
    }

    /// The same with an immediate of `size` bytes.
    pub fn emit_with(&mut self, opcode: Opcode, register: Register, place: Place, immediate: i32, size: u8) {
        let (start, mut length) = (self.bytes.len(), 0);
        self.bytes.extend_from_slice(&[0; 20]);
        let buffer = &mut self.bytes[start..][..20];
        // Each part is written whole and counted only as far as it is wanted, which takes no branch.
        let mut put = |part: u32, size: u8| {
            buffer[length & 15..][..4].copy_from_slice(&part.to_le_bytes());
            length += usize::from(size);
        };
        let (base, index) = match place {
            Place::Register(base) => (base, 0),
            Place::Memory(base, index, _) => (base, index.map_or(0, |(index, _)| index)),
            Place::Symbol(..) => (0, 0),
        };
        let rex = u8::from(opcode.wide) << 3 | (register & 8) >> 1 | (index & 8) >> 2 | (base & 8) >> 3;
        put(opcode.prefix.into(), (opcode.prefix != 0).into());
        put(0x40 | u32::from(rex), (rex != 0 || opcode.on_bytes).into());
        put(0x0f, (opcode.code > 0xff).into());
        put(opcode.code.into(), 1);
        let mode = |mode: u32, last: Register| mode << 6 | u32::from(register & 7) << 3 | u32::from(last & 7);
        match place {
            Place::Register(_) => put(mode(3, base), 1),
            Place::Memory(_, index, displacement) => {
                // With no displacement, %rbp and %r13 would mean something else. So would %rsp and %r12 with no SIB.
                let (form, bytes) = match i8::try_from(displacement) {
                    Ok(0) if base & 7 != RBP => (0, 0),
                    Ok(_) => (1, 1),
                    Err(_) => (2, 4),
                };
                let (needs_sib, (index, scale)) = (index.is_some() || base & 7 == RSP, index.unwrap_or((RSP, 0)));
                put(mode(form, if needs_sib { RSP } else { base }), 1);
                put((scale << 6 | (index & 7) << 3 | base & 7).into(), needs_sib.into());
                put(displacement as u32, bytes);
            }
            Place::Symbol(..) => {
                put(mode(0, RBP), 1);
                put(0, 4);
            }
        }
        put(immediate as u32, size);
        self.bytes.truncate(start + length);
        if let Place::Symbol(symbol, offset, kind) = place {
            self.relocations.push((
                self.here() - 4 - u32::from(size),
                kind,
                symbol,
                i64::from(offset) - 4 - i64::from(size),
            ));
        }
    }

    #[inline]
    pub fn arithmetic(&mut self, operation: Arithmetic, wide: bool, register: Register, place: Place) {
        self.emit(op((operation as u16) << 3 | 3, wide), register, place);
    }

    #[inline]
    pub fn arithmetic_immediate(&mut self, operation: Arithmetic, wide: bool, place: Place, immediate: i32) {
        let (code, size) = if i8::try_from(immediate).is_ok() { (0x83, 1) } else { (0x81, 4) };
        self.emit_with(op(code, wide), operation as u8, place, immediate, size);
    }

    pub fn store_immediate(&mut self, size: u8, place: Place, immediate: i32) {
        self.emit_with(sized(0xc7, size), 0, place, immediate, size.min(4));
    }

    /// Of either class. Integers are zero-extended.
    #[inline]
    pub fn load(&mut self, size: u8, to: Register, place: Place) {
        let opcode = match size {
            _ if to >= XMM0 => sse(0x0f10, size == 8),
            1 => op(0x0fb6, false).on_bytes(),
            2 => op(0x0fb7, false),
            _ => op(LOAD, size == 8),
        };
        self.emit(opcode, to, place);
    }

    #[inline]
    pub fn store(&mut self, size: u8, place: Place, from: Register) {
        self.emit(if from >= XMM0 { sse(0x0f11, size == 8) } else { sized(STORE, size) }, from, place);
    }

    /// With no condition, always.
    pub fn jump(&mut self, condition: Option<Condition>, target: Label) {
        let placed = self.labels[target as usize];
        match (i8::try_from(i64::from(placed) - i64::from(self.here()) - 2).ok().filter(|_| placed != 0), condition) {
            (Some(distance), _) => return self.put(&[condition.map_or(0xeb, |it| 0x70 | it.0), distance as u8]),
            (None, Some(Condition(code))) => self.put(&[0x0f, 0x80 | code]),
            (None, None) => self.put(&[0xe9]),
        }
        self.distance(target, self.here() + 4);
    }

    /// Four bytes with the distance to a label.
    pub fn distance(&mut self, target: Label, from: u32) {
        self.distances.push((self.here(), target, from));
        self.put(&[0; 4]);
    }

    /// A jump over a few bytes that `skipped` writes.
    pub fn skip_if(&mut self, condition: Condition, skipped: impl FnOnce(&mut Self)) {
        self.put(&[0x70 | condition.0, 0]);
        let start = self.bytes.len();
        skipped(self);
        self.bytes[start - 1] = (self.bytes.len() - start) as u8;
    }

    /// A `call` or `jmp` by its opcode.
    pub fn branch_to_symbol(&mut self, code: u8, symbol: SymbolId) {
        self.put(&[code, 0, 0, 0, 0]);
        self.relocations.push((self.here() - 4, elf::R_X86_64_PLT32, symbol, -4));
    }
}

impl Moves for Assembler {
    const ALLOCATABLE: [u64; 2] = [0b111_1100_0111, 0x7fff << XMM0];
    const SPARE: Register = XMM0 + 15;

    fn copy(&mut self, to: Register, from: Register) {
        match (to >= XMM0, from >= XMM0) {
            (false, false) => self.emit(op(LOAD, true), to, Place::Register(from)),
            (true, true) => self.emit(op(0x0f28, false), to, Place::Register(from)), // movaps
            (true, false) => self.emit(op(0x0f6e, true).with_prefix(0x66), to, Place::Register(from)), // movq
            (false, true) => self.emit(op(0x0f7e, true).with_prefix(0x66), from, Place::Register(to)), // movq
        }
    }

    fn spill(&mut self, slot: i32, from: Register) {
        self.store(8, frame(slot), from);
    }

    fn reload(&mut self, to: Register, slot: i32) {
        self.load(8, to, frame(slot));
    }

    fn reload_vector(&mut self, to: Register, slot: i32) {
        self.emit(op(0x0f10, false), to, frame(slot)); // movups
    }

    fn materialize(&mut self, to: Register, operand: Operand) {
        match operand {
            Operand::Constant(0) if to >= XMM0 => self.emit(op(0x0f57, false), to, Place::Register(to)), // xorps
            _ if to >= XMM0 => {
                self.materialize(R11, operand);
                self.copy(to, R11);
            }
            Operand::Constant(number) => match (u32::try_from(number), i32::try_from(number as i64)) {
                (Ok(number), _) => {
                    self.put(&[0x41, 0xb8 | to & 7][usize::from(to < R8)..]); // mov
                    self.put(&number.to_le_bytes());
                }
                (_, Ok(number)) => self.store_immediate(8, Place::Register(to), number),
                _ => {
                    self.put(&[0x48 | to >> 3, 0xb8 | to & 7]); // movabs
                    self.put(&number.to_le_bytes());
                }
            },
            Operand::Frame(offset) => self.emit(LEA, to, frame(offset)),
            Operand::Outgoing(offset) => self.emit(LEA, to, Place::Memory(RSP, None, offset)),
            Operand::Symbol(symbol, offset) => self.emit(LEA, to, Place::Symbol(symbol, offset, elf::R_X86_64_PC32)),
            Operand::Var(_) => unreachable!("the allocator moves variables"),
        }
    }
}
