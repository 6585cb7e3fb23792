//! Pointer arithmetic, gathered into the addresses that loads and stores have.

use super::Builder;
use crate::compile::baseline::lir::Operand::{self, Constant};
use crate::compile::baseline::lir::{Address, Binary, Inst};

impl Builder {
    /// A pointer as an address, with its computation folded in. That may then go unused.
    #[inline(always)]
    pub fn address(&self, pointer: Operand) -> Address {
        match self.definition(pointer) {
            // From another block it must keep no more variables alive than the pointer would.
            (&Inst::Address { address, .. }, position)
                if position > self.block_start
                    || address.index.is_none()
                    || matches!(address.base, Operand::Frame(_)) =>
            {
                address
            }
            _ => Address { base: pointer, index: None, displacement: 0 },
        }
    }

    #[inline]
    pub fn offset(&mut self, pointer: Operand, bytes: i64) -> Operand {
        // Small enough that the linker's and the frame's own offsets can still be added.
        let sum = |earlier: i32| i32::try_from(bytes.checked_add(earlier.into())?).ok();
        let is_small = bytes.unsigned_abs() < 1 << 23;
        let folded = match pointer {
            _ if bytes == 0 => return pointer,
            Operand::Var(_) => {
                let address = self.address(pointer);
                sum(address.displacement).map(|displacement| {
                    self.define(|to| Inst::Address { to, address: Address { displacement, ..address } })
                })
            }
            Constant(number) => Some(Constant(number.wrapping_add_signed(bytes))),
            Operand::Frame(offset) if is_small => sum(offset).map(Operand::Frame),
            Operand::Outgoing(offset) if is_small => sum(offset).map(Operand::Outgoing),
            Operand::Symbol(symbol, offset) => {
                sum(offset).filter(|sum| sum.unsigned_abs() < 1 << 23).map(|sum| Operand::Symbol(symbol, sum))
            }
            _ => None,
        };
        folded.unwrap_or_else(|| self.binary(Binary::Add, true, pointer, Constant(bytes as u64)))
    }

    /// `pointer + index * scale`
    pub fn index(&mut self, mut pointer: Operand, mut index: Operand, mut scale: u64) -> Operand {
        if let Inst::Binary { operation: Binary::Add, wide: true, left, right: Constant(number), .. } =
            *self.recent_definition(index)
        {
            (pointer, index) = (self.offset(pointer, number.wrapping_mul(scale) as i64), left);
        }
        if let Inst::Binary { operation: Binary::ShiftLeft, wide: true, left, right: Constant(count @ ..4), .. } =
            *self.recent_definition(index)
            && matches!(scale.saturating_mul(1 << count), 1 | 2 | 4 | 8)
        {
            (index, scale) = (left, scale << count);
        }
        let shift = scale.trailing_zeros().min(3) as u8;
        let index = match self.multiply(true, index, Constant(scale >> shift)) {
            Constant(count) => return self.offset(pointer, (count << shift) as i64),
            Operand::Var(index) => index,
            other => {
                let copy = self.copy(other);
                return self.index(pointer, copy, 1 << shift);
            }
        };
        // Where a displacement takes an instruction, one from an earlier block stays there. This block may be a loop.
        let is_free = |address: &Address| {
            address.displacement == 0
                || self.function.architecture.has_indexed_offsets
                || !matches!(self.recent_definition(pointer), Inst::Nothing)
        };
        let address = Some(self.address(pointer)).filter(|address| address.index.is_none() && is_free(address));
        let (base, displacement) = address.map_or((pointer, 0), |address| (address.base, address.displacement));
        self.define(|to| Inst::Address { to, address: Address { base, index: Some((index, shift)), displacement } })
    }
}
