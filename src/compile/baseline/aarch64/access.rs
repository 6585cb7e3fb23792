//! Encodes loads and stores at any address.
//!
//! An instruction has a base and one of three things: an index that is scaled by the access's size or not at all, up to 4095
//! times that size, or any offset from -256 to 255. The rest is added up in the scratch registers first.
//!
//! Two loads or two stores of vectors become one, if they follow each other and so do their places.

use std::ops::Range;

use object::elf::{self, RelocationType};

use super::encode::{ADD, Assembler, Extension, Fixup, IP0, IP1, V0, field, sized};
use crate::compile::baseline::lir::Register;
use crate::link::builder::SymbolId;

pub const STP: u32 = 0xa900_0000;
pub const LDP: u32 = 0xa940_0000;
/// These two move their base: the first before the access, and the second after it.
pub const STP_PUSH: u32 = 0xa980_0000;
pub const LDP_POP: u32 = 0xa8c0_0000;

const STP_VECTORS: u32 = 0xad00_0000;
const SCALED_OFFSET: u32 = 1 << 24;

/// A register, how it is read, and the logarithm of its scale.
pub type Index = (Register, Extension, u8);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Base {
    Register(Register),
    Symbol(SymbolId, i32),
}

#[derive(Clone, Copy)]
pub struct Place {
    pub base: Base,
    pub index: Option<Index>,
    pub offset: i64,
}

#[inline]
pub fn at(base: Register, offset: impl Into<i64>) -> Place {
    Place { base: Base::Register(base), index: None, offset: offset.into() }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Store,
    /// With zeros above.
    Load,
    /// Extends the sign to 64 bits, or to 32.
    LoadSignedWide,
    LoadSigned,
}

/// An access to a vector, with the offsets of its code.
pub struct Unpaired {
    code: Range<u32>,
    access: Access,
    register: Register,
    place: Place,
}

/// For 1, 2, 4, 8 or 16 bytes.
#[inline]
fn opcode(access: Access, size: u8, register: Register) -> u32 {
    let (scale, is_vector) = (size.ilog2(), u32::from(register >= V0));
    0x3800_0000 | (scale & 3) << 30 | is_vector << 26 | (access as u32 | scale >> 2 << 1) << 22
}

impl Assembler {
    /// A place with no symbol and no index leaves [`IP0`] alone.
    #[inline]
    pub fn access(&mut self, access: Access, size: u8, register: Register, place: Place) {
        if size == 16 && self.completes_pair(access, register, place) {
            return;
        }
        let start = self.here();
        self.access_alone(access, size, register, place);
        if size == 16 {
            self.unpaired = Some(Unpaired { code: start..self.here(), access, register, place });
        }
    }

    /// If it can, it writes the last access again, together with this one.
    fn completes_pair(&mut self, access: Access, register: Register, place: Place) -> bool {
        let (Some(last), Base::Register(mut base)) = (self.unpaired.take(), place.base) else { return false };
        let are_neighbours = (last.access, last.place.base, last.place.index) == (access, place.base, place.index)
            && last.place.offset.abs_diff(place.offset) == 16
            && (access == Access::Store || last.register != register);
        let mut offset = last.place.offset.min(place.offset);
        let fits = offset % 16 == 0 && (-1024..1024).contains(&offset);
        if last.code.end != self.here() || !are_neighbours || !(fits || place.index.is_some()) {
            return false;
        }
        let [low, high] = if offset == place.offset { [register, last.register] } else { [last.register, register] };
        self.bytes.truncate(last.code.start as usize);
        if place.index.is_some() {
            let added = if fits { 0 } else { offset };
            self.load_address(IP0, Place { offset: added, ..place });
            (base, offset) = (IP0, offset - added);
        }
        self.emit(
            STP_VECTORS | (access as u32) << 22 | ((offset / 16) as u32 & 0x7f) << 15 | field(high) << 10,
            low,
            base,
            0,
        );
        // These are marks for the line table.
        let end = self.here();
        self.fixups.iter_mut().rev().take_while(|it| it.0 > last.code.start).for_each(|it| it.0 = end);
        true
    }

    #[inline]
    fn access_alone(&mut self, access: Access, size: u8, register: Register, Place { base, index, offset }: Place) {
        let (opcode, scale, mut base) = (opcode(access, size, register), size.ilog2(), self.base_register(base));
        match index {
            Some((index, how, count)) if offset == 0 && (count == 0 || u32::from(count) == scale) => {
                let form = 0x20_0800 | (how as u32) << 13 | u32::from(count != 0) << 12;
                return self.emit(opcode | form, register, base, index);
            }
            Some(index) => self.extended(sized(ADD, true), IP0, std::mem::replace(&mut base, IP0), index),
            None => {}
        }
        let is_aligned = offset.trailing_zeros() >= scale;
        if is_aligned && (0..0x1000 << scale).contains(&offset) {
            self.emit(opcode | SCALED_OFFSET | (offset as u32) >> scale << 10, register, base, 0);
        } else if (-256..256).contains(&offset) {
            self.emit(opcode | (offset as u32 & 0x1ff) << 12, register, base, 0);
        } else {
            let rest = if is_aligned { offset & 0xfff } else { 0 };
            self.add_number(IP1, base, offset - rest);
            self.emit(opcode | SCALED_OFFSET | (rest as u32) >> scale << 10, register, IP1, 0);
        }
    }

    #[inline]
    pub fn load(&mut self, size: u8, to: Register, place: Place) {
        self.access(Access::Load, size, to, place);
    }

    #[inline]
    pub fn store(&mut self, size: u8, from: Register, place: Place) {
        self.access(Access::Store, size, from, place);
    }

    /// At an aligned symbol, whose page is in a register. The relocation must be that for the size.
    pub fn access_within_page(
        &mut self,
        (access, size): (Access, u8),
        register: Register,
        page: Register,
        (kind, symbol, offset): (RelocationType, SymbolId, i32),
    ) {
        self.note(Fixup::Relocation(kind, symbol, offset.into()));
        self.access(access, size, register, at(page, 0));
    }

    /// The address of a symbol that may be anywhere, from the global offset table.
    pub fn load_far_symbol(&mut self, to: Register, symbol: SymbolId) {
        self.page(to, elf::R_AARCH64_ADR_GOT_PAGE, symbol, 0);
        self.access_within_page((Access::Load, 8), to, to, (elf::R_AARCH64_LD64_GOT_LO12_NC, symbol, 0));
    }

    /// Of two integer registers, at a multiple of 8 from -512 to 504.
    pub fn pair(&mut self, opcode: u32, [first, second]: [Register; 2], base: Register, offset: i32) {
        self.emit(opcode | ((offset / 8).cast_unsigned() & 0x7f) << 15 | field(second) << 10, first, base, 0);
    }

    pub fn load_address(&mut self, to: Register, Place { base, index, offset }: Place) {
        let mut base = self.base_register(base);
        if let Some(index) = index {
            self.extended(sized(ADD, true), to, std::mem::replace(&mut base, to), index);
        }
        if offset != 0 || base != to {
            self.add_number(to, base, offset);
        }
    }

    #[inline]
    fn base_register(&mut self, base: Base) -> Register {
        match base {
            Base::Register(register) => register,
            Base::Symbol(symbol, offset) => {
                self.load_symbol(IP0, symbol, offset);
                IP0
            }
        }
    }
}
