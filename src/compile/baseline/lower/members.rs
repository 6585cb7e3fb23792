//! Aggregates in memory. The elements of a vector of odd integers lie bit against bit, and all else has its own bytes.

use super::{Builder, Passed, Words};
use crate::compile::baseline::lir::Operand;

/// How many scalars from this one on share their bytes, and how many bytes those are.
fn packed_run(first: Passed) -> Option<(usize, u64)> {
    let (count, bits) = (first.lanes, first.scalar.bits());
    (count > 0 && !matches!(bits, 8 | 16 | 32 | 64))
        .then(|| (count.into(), (u64::from(count) * u64::from(bits)).div_ceil(8)))
}

impl Builder {
    /// Fills in their values.
    pub fn load_members(&mut self, mut members: &mut [Passed], pointer: Operand) {
        while let Some(&first) = members.first() {
            let place = self.offset(pointer, first.offset.into());
            let Some((count, size)) = packed_run(first) else {
                members[0].value = self.load(first.scalar, place);
                members = &mut members[1..];
                continue;
            };
            let words = self.load_words(place, size);
            for (member, index) in members[..count].iter_mut().zip(0..) {
                member.value = self.unpack(&words, index * u64::from(first.scalar.bits()), first.scalar);
            }
            members = &mut members[count..];
        }
    }

    pub fn store_members(&mut self, mut members: &[Passed], pointer: Operand) {
        while let Some(&first) = members.first() {
            let place = self.offset(pointer, first.offset.into());
            let Some((count, size)) = packed_run(first) else {
                self.store(first.scalar, place, first.value);
                members = &members[1..];
                continue;
            };
            let mut words = Words::new();
            for (member, index) in members[..count].iter().zip(0..) {
                self.pack(&mut words, index * u64::from(first.scalar.bits()), first.scalar, member.value);
            }
            self.store_words(place, size, &words);
            members = &members[count..];
        }
    }
}
