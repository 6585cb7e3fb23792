//! Encodes x86-64 instructions.
//!
//! The compiler needs a few forms at a few nanoseconds each, where a general encoder would build and check a description
//! of every instruction.
//!
//! Nearly all have one form: an optional prefix, a REX byte if a register is high or the operation wide, the opcode,
//! and a ModRM byte that names one register, or extends the opcode, and one register or place in memory.
//! AVX folds the prefix, REX and the opcode's escape bytes into a VEX prefix, which has room for one more register.

use foldhash::fast::FixedState;
use indexmap::IndexSet;
use object::elf::{self, RelocationType};

use super::Features;
use crate::compile::baseline::lir::{Class, Function, Register, Unwind};
use crate::link::builder::SymbolId;

pub const RAX: Register = 0;
pub const RCX: Register = 1;
pub const RDX: Register = 2;
pub const RBX: Register = 3;
pub const RSP: Register = 4;
pub const RBP: Register = 5;
pub const RSI: Register = 6;
pub const RDI: Register = 7;
pub const R8: Register = 8;
pub const R9: Register = 9;
pub const R10: Register = 10;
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
    /// An offset among the constants that follow the function.
    Pool(u32),
}

pub fn frame(offset: i32) -> Place {
    Place::Memory(RBP, None, offset)
}

/// An instruction without its operands.
#[derive(Clone, Copy)]
pub struct Opcode {
    /// Zero for none.
    prefix: u8,
    /// One byte, perhaps after the escape 0x0f, 0x0f38 or 0x0f3a.
    code: u32,
    wide: bool,
    /// Its registers are bytes, which some can be only with a REX byte.
    on_bytes: bool,
}

pub const fn op(code: u32, wide: bool) -> Opcode {
    Opcode { prefix: 0, code, wide, on_bytes: false }
}

/// The scalar form of an SSE instruction, for a `double` or a `float`.
pub fn sse(code: u32, is_double: bool) -> Opcode {
    op(code, false).with_prefix(if is_double { 0xf2 } else { 0xf3 })
}

/// The form for 1, 2, 4 or 8 bytes, from the opcode for the larger ones.
pub fn sized(code: u32, size: u8) -> Opcode {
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

pub const LOAD: u32 = 0x8b;
pub const STORE: u32 = 0x89;
pub const PUSH: u8 = 0x50;
pub const POP: u8 = 0x58;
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
#[derive(Clone, Copy, Default, PartialEq, Eq)]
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

/// What is left to do at a place in the code when it is known where everything lies.
#[derive(Clone, Copy)]
pub enum Fixup {
    Relocation(RelocationType, SymbolId, i64),
    /// The distance to this offset in the pool, or to the jump tables, from the field's end.
    Pool(i32),
    Tables,
    /// The end of a call that has a landing pad.
    Invoke(Unwind),
    /// The start of the code for an instruction of the IR.
    Mark(u32),
    /// The distance to the rare path of the site at this offset in the table.
    Due(u32),
}

#[derive(Clone, Default)]
pub struct Assembler {
    pub bytes: Vec<u8>,
    /// By offset.
    pub fixups: Vec<(u32, Fixup)>,
    pub features: Features,
    /// An instruction is yet to look at the condition.
    pub keeps_flags: bool,
    /// The pool has the function's literals, and then these in 16 bytes each.
    pub constants: IndexSet<u64, FixedState>,
    literal_count: u32,
}

/// An instruction in the making. Each part is written whole and counted only as far as it is wanted, which takes no branch.
struct Parts<'a> {
    buffer: &'a mut [u8; 20],
    length: usize,
}

impl Parts<'_> {
    #[inline(always)]
    fn put(&mut self, part: u32, size: u8) {
        self.buffer[self.length & 15..][..4].copy_from_slice(&part.to_le_bytes());
        self.length += usize::from(size);
    }

    #[inline(always)]
    fn operands(&mut self, register: Register, place: Place) {
        let mode = |mode: u32, last: Register| mode << 6 | u32::from(register & 7) << 3 | u32::from(last & 7);
        match place {
            Place::Register(other) => self.put(mode(3, other), 1),
            Place::Memory(base, index, displacement) => {
                // With no displacement, %rbp and %r13 would mean something else. So would %rsp and %r12 with no SIB.
                let (form, bytes) = match i8::try_from(displacement) {
                    Ok(0) if base & 7 != RBP => (0, 0),
                    Ok(_) => (1, 1),
                    Err(_) => (2, 4),
                };
                let (needs_sib, (index, scale)) = (index.is_some() || base & 7 == RSP, index.unwrap_or((RSP, 0)));
                self.put(mode(form, if needs_sib { RSP } else { base }), 1);
                self.put((scale << 6 | (index & 7) << 3 | base & 7).into(), needs_sib.into());
                self.put(displacement as u32, bytes);
            }
            Place::Symbol(..) | Place::Pool(_) => {
                self.put(mode(0, RBP), 1);
                self.put(0, 4);
            }
        }
    }
}

/// The fourth bits of the registers, as REX has them.
#[inline(always)]
fn high_bits(register: Register, place: Place) -> u8 {
    let (base, index) = match place {
        Place::Register(base) => (base, 0),
        Place::Memory(base, index, _) => (base, index.map_or(0, |(index, _)| index)),
        Place::Symbol(..) | Place::Pool(_) => (0, 0),
    };
    (register & 8) >> 1 | (index & 8) >> 2 | (base & 8) >> 3
}

impl Assembler {
    pub fn begin(&mut self, function: &Function) {
        self.bytes.clear();
        self.fixups.clear();
        self.constants.clear();
        self.keeps_flags = false;
        (self.features, self.literal_count) = (function.features.x86_64, function.literals.len() as u32);
    }

    #[inline]
    pub fn here(&self) -> u32 {
        self.bytes.len() as u32
    }

    #[inline]
    pub fn put(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    pub fn note(&mut self, fixup: Fixup) {
        self.fixups.push((self.here(), fixup));
    }

    pub fn literal(index: u32) -> Place {
        Place::Pool(32 * index)
    }

    /// It has eight zero bytes after it, and is aligned to 16.
    pub fn constant(&mut self, number: u64) -> Place {
        Place::Pool(32 * self.literal_count + 16 * self.constants.insert_full(number).0 as u32)
    }

    /// `register` may instead be the opcode's extension.
    #[inline(always)]
    pub fn emit(&mut self, opcode: Opcode, register: Register, place: Place) {
        self.emit_with(opcode, register, place, 0, 0);
    }

    /// The same with an immediate of `size` bytes.
    pub fn emit_with(&mut self, opcode: Opcode, register: Register, place: Place, immediate: i32, size: u8) {
        self.assemble(place, size, |parts| {
            let (rex, escapes) =
                (u8::from(opcode.wide) << 3 | high_bits(register, place), opcode.code.max(1).ilog2() / 8);
            let needs_rex = opcode.on_bytes && (register >= 4 || matches!(place, Place::Register(4..)));
            parts.put(opcode.prefix.into(), (opcode.prefix != 0).into());
            parts.put(0x40 | u32::from(rex), (rex != 0 || needs_rex).into());
            parts.put(opcode.code.swap_bytes() >> (24 - 8 * escapes), escapes as u8 + 1);
            parts.operands(register, place);
            parts.put(immediate as u32, size);
        });
    }

    /// With a VEX prefix. `source` is its own register, or 0 if the instruction has none. `is_long` makes it 256 bits.
    pub fn emit_vex(
        &mut self,
        opcode: Opcode,
        is_long: bool,
        register: Register,
        source: Register,
        place: Place,
        immediate: Option<u8>,
    ) {
        let size = immediate.is_some().into();
        self.assemble(place, size, |parts| {
            let prefix = [0x66, 0xf3, 0xf2].iter().position(|&it| it == opcode.prefix).map_or(0, |it| it as u32 + 1);
            let map = match opcode.code >> 8 {
                0x0f => 1,
                0x0f38 => 2,
                _ => 3,
            };
            // The registers' bits are stored inverted.
            let (high, last) = (
                u32::from(high_bits(register, place) ^ 7),
                u32::from(!source & 15) << 3 | u32::from(is_long) << 2 | prefix,
            );
            if map == 1 && high & 3 == 3 && !opcode.wide {
                parts.put(0xc5 | ((high & 4) << 5 | last) << 8, 2);
            } else {
                parts.put(0xc4 | (high << 5 | map) << 8 | (u32::from(opcode.wide) << 7 | last) << 16, 3);
            }
            parts.put(opcode.code, 1);
            parts.operands(register, place);
            parts.put(immediate.unwrap_or(0).into(), size);
        });
    }

    #[inline(always)]
    fn assemble(&mut self, place: Place, immediate_size: u8, write: impl FnOnce(&mut Parts)) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(&[0; 20]);
        let Some(buffer) = self.bytes.last_chunk_mut() else { return };
        let mut parts = Parts { buffer, length: 0 };
        write(&mut parts);
        let (end, after) = (start + parts.length, i32::from(immediate_size));
        self.bytes.truncate(end);
        let fixup = match place {
            Place::Symbol(symbol, offset, kind) => {
                Fixup::Relocation(kind, symbol, i64::from(offset) - 4 - i64::from(after))
            }
            Place::Pool(offset) => Fixup::Pool(offset as i32 - after),
            _ => return,
        };
        self.fixups.push((end as u32 - 4 - after as u32, fixup));
    }

    /// An SSE instruction, in its VEX form if the CPU has that: mixing the two is slow. Without it, `source` must be
    /// `register`, or 0 for an instruction that has none.
    pub fn emit_sse(&mut self, opcode: Opcode, register: Register, source: Register, place: Place) {
        if self.features.has(Features::AVX) {
            self.emit_vex(opcode, false, register, source, place, None);
        } else {
            self.emit(opcode, register, place);
        }
    }

    #[inline]
    pub fn arithmetic(&mut self, operation: Arithmetic, wide: bool, register: Register, place: Place) {
        self.emit(op((operation as u32) << 3 | 3, wide), register, place);
    }

    /// On 1, 2, 4 or 8 bytes.
    #[inline]
    pub fn arithmetic_immediate(&mut self, operation: Arithmetic, size: u8, place: Place, immediate: i32) {
        let is_short = size > 1 && i8::try_from(immediate).is_ok();
        let (code, bytes) = if is_short { (0x83, 1) } else { (0x81, size.min(4)) };
        self.emit_with(sized(code, size), operation as u8, place, immediate, bytes);
    }

    pub fn store_immediate(&mut self, size: u8, place: Place, immediate: i32) {
        self.emit_with(sized(0xc7, size), 0, place, immediate, size.min(4));
    }

    /// Into a register of either bank, with zeros above.
    #[inline]
    pub fn load(&mut self, size: u8, to: Register, place: Place) {
        let opcode = match size {
            _ if to >= XMM0 => return self.move_vector(0x0f10, size, to, place),
            1 => op(0x0fb6, false).on_bytes(),
            2 => op(0x0fb7, false),
            _ => op(LOAD, size >= 8),
        };
        self.emit(opcode, to, place);
    }

    #[inline]
    pub fn store(&mut self, size: u8, place: Place, from: Register) {
        if from >= XMM0 {
            self.move_vector(0x0f11, size, from, place)
        } else {
            self.emit(sized(STORE, size), from, place)
        }
    }

    /// `movss`, `movsd` or `movups`, or from a register `movaps`.
    fn move_vector(&mut self, code: u32, size: u8, register: Register, place: Place) {
        match size {
            32 => self.emit_vex(op(code, false), true, register, 0, place, None),
            16 => self.emit_sse(op(code, false), register, 0, place),
            _ => self.emit_sse(sse(code, size == 8), register, 0, place),
        }
    }

    /// Between any two registers.
    #[inline]
    pub fn copy_register(&mut self, to: Register, from: Register, class: Class) {
        let movq = |code| op(code, true).with_prefix(0x66);
        match (to >= XMM0, from >= XMM0) {
            (false, false) => {
                self.put(&[0x48 | (to & 8) >> 1 | from >> 3, LOAD as u8, 0xc0 | (to & 7) << 3 | from & 7])
            }
            (true, true) => self.move_vector(0x0f28, class.size().max(16), to, Place::Register(from)),
            (true, false) => self.emit_sse(movq(0x0f6e), to, 0, Place::Register(from)),
            (false, true) => self.emit_sse(movq(0x0f7e), from, 0, Place::Register(to)),
        }
    }

    pub fn load_number(&mut self, to: Register, number: u64) {
        match (u32::try_from(number), i32::try_from(number as i64)) {
            (Ok(0), _) if !self.keeps_flags => self.arithmetic(Arithmetic::Xor, false, to, Place::Register(to)),
            (Ok(number), _) => {
                self.in_opcode(0xb8, to); // mov
                self.put(&number.to_le_bytes());
            }
            (_, Ok(number)) => self.store_immediate(8, Place::Register(to), number),
            _ => {
                self.put(&[0x48 | to >> 3, 0xb8 | to & 7]); // movabs
                self.put(&number.to_le_bytes());
            }
        }
    }

    /// An instruction whose one byte holds its register.
    pub fn in_opcode(&mut self, code: u8, register: Register) {
        if register >= R8 {
            self.bytes.push(0x41);
        }
        self.bytes.push(code | register & 7);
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
        self.fixups.push((self.here() - 4, Fixup::Relocation(elf::R_X86_64_PLT32, symbol, -4)));
    }
}
