//! How LLVM passes vectors.
//!
//! The ABI knows those of 8 and of 16 bytes. LLVM splits a longer one, rounds an odd length up to a power of two, and lets
//! small integers grow until they fill 8 bytes. Whatever does not become registers in one such step is passed element by
//! element.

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

    /// `None` if it is passed element by element.
    pub fn of(element: Scalar, count: usize) -> Option<Part> {
        let size = |element: Scalar| count.next_power_of_two() * usize::from(element.bits() / 8);
        let exact = |element| matches!(size(element), 8 | 16).then(|| Part { element, size: size(element) as u8 });
        let is_usual = matches!(element.bits(), 8 | 16 | 32 | 64);
        match element {
            _ if !count.is_power_of_two() => exact(element).filter(|_| is_usual),
            Scalar::Integer(bits) if count > 1 && (!is_usual || size(element) < 8) => {
                [8, 16, 32, 64].into_iter().filter(|&wider| wider > bits).map(Scalar::Integer).find_map(exact)
            }
            _ => is_usual.then(|| Part { element, size: size(element).clamp(8, 16) as u8 }),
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
