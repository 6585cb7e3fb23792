//! How LLVM passes vectors.
//!
//! The ABI knows those of 8 and of 16 bytes. LLVM splits a longer one, gives one of three elements a fourth, and lets the
//! integers of a shorter one grow until they fill 8 bytes. Other shapes are left to it.

use smallvec::SmallVec;

use crate::compile::baseline::aarch64::Lowering;
use crate::compile::baseline::lir::Operand;
use crate::compile::baseline::lower::vectors::Vector;
use crate::compile::baseline::lower::{Passed, Scalar};

/// The shape of each of the registers that a vector is passed in.
#[derive(Clone, Copy)]
pub struct Part {
    pub element: Scalar,
    /// In bytes.
    pub size: u8,
}

impl Part {
    /// `fp128` goes where a vector would.
    pub const QUADRUPLE: Part = Part { element: Scalar::Integer(64), size: 16 };

    pub fn of(element: Scalar, count: usize) -> Option<Part> {
        let part = |element: Scalar, count: usize| Part {
            element,
            size: (count * usize::from(element.bits() / 8)).clamp(8, 16) as u8,
        };
        let (bits, is_usual) = (usize::from(element.bits()), matches!(element.bits(), 8 | 16 | 32 | 64));
        match (element, count) {
            (_, 1) => (is_usual && !element.is_short_float()).then(|| part(element, 1)),
            (_, 3) => matches!(bits, 16 | 32).then(|| part(element, 4)),
            _ if !count.is_power_of_two() => None,
            (Scalar::Integer(..=64), _) if !is_usual || count * bits < 64 => {
                let wider = bits.next_power_of_two().max(8).max(64 / count);
                (count * wider <= 128).then(|| part(Scalar::Integer(wider as u8), count))
            }
            _ => is_usual.then(|| part(element, count)),
        }
    }

    /// Of elements.
    pub fn capacity(self) -> usize {
        usize::from(self.size / (self.element.bits() / 8))
    }
}

impl Lowering<'_> {
    pub(super) fn receive_part(&mut self, part: Part, register: Operand, scalars: &mut [Passed]) {
        self.fill_in(&Vector::new(part.element, part.capacity(), SmallVec::from_elem(register, 1)), scalars);
    }

    pub(super) fn load_part(&mut self, part: Part, place: Operand, scalars: &mut [Passed]) {
        let vector = self.load_vector(part.element, part.capacity(), place);
        self.fill_in(&vector, scalars);
    }
}
