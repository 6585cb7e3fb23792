//! The bits of an instruction that a relocation fills.
//!
//! No instruction has room for an address, so code builds one in steps, each with a relocation of its own. `adrp` gives
//! the *page*, of 4 KiB whatever the system's pages are, and an `add` or a load supplies the offset in it. The large code
//! model uses a `movz` and three `movk`, with sixteen bits each.

/// One kind of those. A *scale* is the logarithm of the size of a load or store, which counts in that unit.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Immediate {
    /// `b` and `bl`: 128 MiB either way.
    Branch,
    /// `b.cond`, `cbz` and the load of a literal: 1 MiB.
    ShortBranch,
    /// `tbz`: 32 KiB.
    TestBranch,
    /// `adr`: 1 MiB.
    Address,
    /// `adrp`: 4 GiB. The value is a distance from the instruction, and this is how many pages away it ends.
    Page,
    /// Where in its page such a distance ends.
    PageOffset { scale: u8 },
    /// Twelve bits of `add`, a load or a store, which hold the whole value.
    Offset { scale: u8 },
    /// The same for only its low twelve bits.
    Low { scale: u8 },
    /// The next twelve, in an `add` that shifts them. Nothing may be left above.
    High,
    /// `movk`: the sixteen bits of a group, counted from the lowest.
    Keep { group: u8 },
    /// `movz`: the same, and nothing may be left above.
    Unsigned { group: u8 },
    /// Likewise, but it becomes `movn` if the value is negative.
    Signed { group: u8 },
}

impl Immediate {
    /// Whether it puts no limit on an address.
    pub fn is_full_width(self) -> bool {
        use Immediate::*;
        matches!(self, PageOffset { .. } | Low { .. } | Keep { .. } | Unsigned { group: 2.. } | Signed { group: 2.. })
    }

    /// Whether another step of its sequence takes the detour, if a thread-local has no fixed offset.
    pub fn leaves_detour_to_another(self) -> bool {
        use Immediate::*;
        matches!(self, Page | Low { .. } | Keep { group: 1.. } | Unsigned { group: 1.. } | Signed { group: 1.. })
    }

    /// The instruction at `place` with `value` in it, if that fits.
    pub fn encode(self, instruction: u32, value: i64, place: u64) -> Option<u32> {
        let with = |instruction: u32, bits: i64, width: u32, shift: u32| {
            let mask = ((1 << width) - 1) << shift;
            instruction & !mask | (bits as u32) << shift & mask
        };
        let signed = |value: i64, width: u32| matches!(value >> (width - 1), 0 | -1).then_some(value);
        let unsigned = |value: i64, width: u32| ((value as u64).unbounded_shr(width) == 0).then_some(value);
        let scaled = |value: i64, scale: u8| (value.trailing_zeros() >= scale.into()).then_some(value >> scale);
        let branch = |width, shift| Some(with(instruction, signed(scaled(value, 2)?, width)?, width, shift));
        let address = |value| signed(value, 21).map(|value| with(with(instruction, value, 2, 29), value >> 2, 19, 5));
        let offset = |value, scale| Some(with(instruction, unsigned(scaled(value, scale)?, 12)?, 12, 10));
        let target = place.wrapping_add_signed(value);
        match self {
            Immediate::Branch => branch(26, 0),
            Immediate::ShortBranch => branch(19, 5),
            Immediate::TestBranch => branch(14, 5),
            Immediate::Address => address(value),
            Immediate::Page => address((target & !0xfff).wrapping_sub(place & !0xfff) as i64 >> 12),
            Immediate::PageOffset { scale } => offset(target as i64 & 0xfff, scale),
            Immediate::Offset { scale } => offset(value, scale),
            Immediate::Low { scale } => offset(value & 0xfff, scale),
            Immediate::High => offset(value >> 12, 0),
            Immediate::Keep { group } => Some(with(instruction, value >> (16 * group), 16, 5)),
            Immediate::Unsigned { group } => {
                Some(with(instruction, unsigned(value, 16 * (u32::from(group) + 1))? >> (16 * group), 16, 5))
            }
            Immediate::Signed { group } => {
                const MOVN: i64 = 0;
                const MOVZ: i64 = 2;
                let (opcode, bits) = if value < 0 { (MOVN, !value) } else { (MOVZ, value) };
                Immediate::Unsigned { group }.encode(with(instruction, opcode, 2, 29), bits, place)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Immediate::*;

    #[test]
    fn each_reach_ends_where_the_architecture_says() {
        const PLACE: u64 = 1 << 40;
        for (immediate, reach, step) in
            [(Branch, 128 << 20, 4), (ShortBranch, 1 << 20, 4), (TestBranch, 32 << 10, 4), (Address, 1 << 20, 1)]
                .into_iter()
                .chain([(Page, 4 << 30, 1), (Signed { group: 1 }, 1 << 32, 1)])
        {
            let fits = [-reach - step, -reach, reach - step, reach].map(|it| immediate.encode(0, it, PLACE).is_some());
            assert_eq!(fits, [false, true, true, false], "{immediate:?}");
        }
        for (immediate, last) in [(High, 0xff_ffff), (Offset { scale: 0 }, 0xfff), (Unsigned { group: 0 }, 0xffff)] {
            let fits = [-1, 0, last, last + 1].map(|it| immediate.encode(0, it, PLACE).is_some());
            assert_eq!(fits, [false, true, true, false], "{immediate:?}");
        }
    }

    #[test]
    fn a_page_counts_from_the_page_of_the_instruction() {
        assert_eq!(Page.encode(0x9000_0000, 4, 0x1ff8), Some(0x9000_0000));
        assert_eq!(Page.encode(0x9000_0000, 8, 0x1ff8), Some(0xb000_0000));
        assert_eq!(PageOffset { scale: 3 }.encode(0, 0x18, 0x1ff8), Some(2 << 10));
        assert_eq!(PageOffset { scale: 3 }.encode(0, 0x14, 0x1ff8), None, "misaligned");
    }
}
