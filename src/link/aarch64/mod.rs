//! AArch64, as Arm's ELF ABI defines it.
//!
//! A call reaches 128 MiB either way, and goes through a stub if that is too little. Data is reached within 4 GiB, by
//! two instructions (`immediate.rs`). Position-independent code, which is the compilers' default, loads the address of
//! all outside data from the GOT. For other references to outside data, the module is placed in reach if it can be, and
//! `detour.rs` rewrites the instruction if not.

mod detour;
mod immediate;
mod instructions;

use object::elf::{self, RelocationType};

pub use self::immediate::Immediate;
use self::instructions::*;
use super::builder::{OutputSection, SymbolId};
use super::cpu::{Cpu, Detour, Field, Formula, Relocation};

/// How to apply a relocation type, or `None` if it is not supported.
pub fn describe(kind: RelocationType) -> Option<Relocation> {
    use Field::AArch64 as In;
    use Formula::{Absolute, BlockOffset, BlockPairRelative, FromGot, PairRelative, Relative};
    use Formula::{SlotFromGotPage, SlotOffset, SlotRelative, ThreadOffset, ThreadSlotRelative};
    use Immediate::{Address, High, Keep, Low, Offset, Page, PageOffset, ShortBranch, Signed, TestBranch, Unsigned};
    let (formula, field) = match kind {
        elf::R_AARCH64_NONE | elf::R_AARCH64_TLSDESC_CALL => (Formula::None, Field::Either(0)),
        elf::R_AARCH64_ABS64 => (Absolute, Field::Either(8)),
        elf::R_AARCH64_ABS32 => (Absolute, Field::Either(4)),
        elf::R_AARCH64_ABS16 => (Absolute, Field::Either(2)),
        elf::R_AARCH64_PREL64 => (Relative, Field::Signed(8)),
        elf::R_AARCH64_PREL32 => (Relative, Field::Signed(4)),
        elf::R_AARCH64_PREL16 => (Relative, Field::Signed(2)),
        elf::R_AARCH64_PLT32 => (Formula::Branch, Field::Signed(4)),
        elf::R_AARCH64_GOTPCREL32 => (SlotRelative, Field::Signed(4)),
        elf::R_AARCH64_GOTREL64 => (FromGot, Field::Signed(8)),
        elf::R_AARCH64_GOTREL32 => (FromGot, Field::Signed(4)),
        elf::R_AARCH64_CALL26 | elf::R_AARCH64_JUMP26 => (Formula::Branch, In(Immediate::Branch)),
        elf::R_AARCH64_CONDBR19 => (Formula::Branch, In(ShortBranch)),
        elf::R_AARCH64_TSTBR14 => (Formula::Branch, In(TestBranch)),
        elf::R_AARCH64_LD_PREL_LO19 => (Relative, In(ShortBranch)),
        elf::R_AARCH64_ADR_PREL_LO21 => (Relative, In(Address)),
        elf::R_AARCH64_ADR_PREL_PG_HI21 | elf::R_AARCH64_ADR_PREL_PG_HI21_NC => (Relative, In(Page)),
        elf::R_AARCH64_ADD_ABS_LO12_NC | elf::R_AARCH64_LDST8_ABS_LO12_NC => (Relative, In(PageOffset { scale: 0 })),
        elf::R_AARCH64_LDST16_ABS_LO12_NC => (Relative, In(PageOffset { scale: 1 })),
        elf::R_AARCH64_LDST32_ABS_LO12_NC => (Relative, In(PageOffset { scale: 2 })),
        elf::R_AARCH64_LDST64_ABS_LO12_NC => (Relative, In(PageOffset { scale: 3 })),
        elf::R_AARCH64_LDST128_ABS_LO12_NC => (Relative, In(PageOffset { scale: 4 })),
        elf::R_AARCH64_MOVW_UABS_G0 => (Absolute, In(Unsigned { group: 0 })),
        elf::R_AARCH64_MOVW_UABS_G0_NC => (Absolute, In(Keep { group: 0 })),
        elf::R_AARCH64_MOVW_UABS_G1 => (Absolute, In(Unsigned { group: 1 })),
        elf::R_AARCH64_MOVW_UABS_G1_NC => (Absolute, In(Keep { group: 1 })),
        elf::R_AARCH64_MOVW_UABS_G2 => (Absolute, In(Unsigned { group: 2 })),
        elf::R_AARCH64_MOVW_UABS_G2_NC => (Absolute, In(Keep { group: 2 })),
        elf::R_AARCH64_MOVW_UABS_G3 => (Absolute, In(Unsigned { group: 3 })),
        elf::R_AARCH64_MOVW_SABS_G0 => (Absolute, In(Signed { group: 0 })),
        elf::R_AARCH64_MOVW_SABS_G1 => (Absolute, In(Signed { group: 1 })),
        elf::R_AARCH64_MOVW_SABS_G2 => (Absolute, In(Signed { group: 2 })),
        elf::R_AARCH64_MOVW_PREL_G0 => (Relative, In(Signed { group: 0 })),
        elf::R_AARCH64_MOVW_PREL_G0_NC => (Relative, In(Keep { group: 0 })),
        elf::R_AARCH64_MOVW_PREL_G1 => (Relative, In(Signed { group: 1 })),
        elf::R_AARCH64_MOVW_PREL_G1_NC => (Relative, In(Keep { group: 1 })),
        elf::R_AARCH64_MOVW_PREL_G2 => (Relative, In(Signed { group: 2 })),
        elf::R_AARCH64_MOVW_PREL_G2_NC => (Relative, In(Keep { group: 2 })),
        elf::R_AARCH64_MOVW_PREL_G3 => (Relative, In(Signed { group: 3 })),
        elf::R_AARCH64_ADR_GOT_PAGE => (SlotRelative, In(Page)),
        elf::R_AARCH64_LD64_GOT_LO12_NC => (SlotRelative, In(PageOffset { scale: 3 })),
        elf::R_AARCH64_GOT_LD_PREL19 => (SlotRelative, In(ShortBranch)),
        elf::R_AARCH64_LD64_GOTOFF_LO15 => (SlotOffset, In(Offset { scale: 3 })),
        elf::R_AARCH64_LD64_GOTPAGE_LO15 => (SlotFromGotPage, In(Offset { scale: 3 })),
        elf::R_AARCH64_TLSDESC_ADR_PAGE21 | elf::R_AARCH64_TLSGD_ADR_PAGE21 => (PairRelative, In(Page)),
        elf::R_AARCH64_TLSDESC_ADD_LO12 | elf::R_AARCH64_TLSGD_ADD_LO12_NC => {
            (PairRelative, In(PageOffset { scale: 0 }))
        }
        elf::R_AARCH64_TLSDESC_LD64_LO12 => (PairRelative, In(PageOffset { scale: 3 })),
        elf::R_AARCH64_TLSDESC_ADR_PREL21 | elf::R_AARCH64_TLSGD_ADR_PREL21 => (PairRelative, In(Address)),
        elf::R_AARCH64_TLSDESC_LD_PREL19 => (PairRelative, In(ShortBranch)),
        elf::R_AARCH64_TLSLD_ADR_PAGE21 => (BlockPairRelative, In(Page)),
        elf::R_AARCH64_TLSLD_ADD_LO12_NC => (BlockPairRelative, In(PageOffset { scale: 0 })),
        elf::R_AARCH64_TLSLD_ADD_DTPREL_HI12 => (BlockOffset, In(High)),
        elf::R_AARCH64_TLSLD_ADD_DTPREL_LO12 => (BlockOffset, In(Offset { scale: 0 })),
        elf::R_AARCH64_TLSLD_ADD_DTPREL_LO12_NC => (BlockOffset, In(Low { scale: 0 })),
        elf::R_AARCH64_TLSIE_ADR_GOTTPREL_PAGE21 => (ThreadSlotRelative, In(Page)),
        elf::R_AARCH64_TLSIE_LD64_GOTTPREL_LO12_NC => (ThreadSlotRelative, In(PageOffset { scale: 3 })),
        elf::R_AARCH64_TLSIE_LD_GOTTPREL_PREL19 => (ThreadSlotRelative, In(ShortBranch)),
        elf::R_AARCH64_TLSLE_ADD_TPREL_HI12 => (ThreadOffset, In(High)),
        elf::R_AARCH64_TLSLE_ADD_TPREL_LO12 => (ThreadOffset, In(Offset { scale: 0 })),
        elf::R_AARCH64_TLSLE_ADD_TPREL_LO12_NC | elf::R_AARCH64_TLSLE_LDST8_TPREL_LO12_NC => {
            (ThreadOffset, In(Low { scale: 0 }))
        }
        elf::R_AARCH64_TLSLE_LDST16_TPREL_LO12_NC => (ThreadOffset, In(Low { scale: 1 })),
        elf::R_AARCH64_TLSLE_LDST32_TPREL_LO12_NC => (ThreadOffset, In(Low { scale: 2 })),
        elf::R_AARCH64_TLSLE_LDST64_TPREL_LO12_NC => (ThreadOffset, In(Low { scale: 3 })),
        elf::R_AARCH64_TLSLE_LDST128_TPREL_LO12_NC => (ThreadOffset, In(Low { scale: 4 })),
        elf::R_AARCH64_TLSLE_MOVW_TPREL_G0 => (ThreadOffset, In(Signed { group: 0 })),
        elf::R_AARCH64_TLSLE_MOVW_TPREL_G0_NC => (ThreadOffset, In(Keep { group: 0 })),
        elf::R_AARCH64_TLSLE_MOVW_TPREL_G1 => (ThreadOffset, In(Signed { group: 1 })),
        elf::R_AARCH64_TLSLE_MOVW_TPREL_G1_NC => (ThreadOffset, In(Keep { group: 1 })),
        elf::R_AARCH64_TLSLE_MOVW_TPREL_G2 => (ThreadOffset, In(Signed { group: 2 })),
        _ => return None,
    };
    Some(Relocation { formula, field })
}

/// See the module's documentation.
pub struct AArch64;

impl Cpu for AArch64 {
    fn pointer_relocation(&self) -> RelocationType {
        elf::R_AARCH64_ABS64
    }

    fn fragment_frame(&self) -> (&'static [u8], &'static [u8]) {
        const OPENING: [u8; 4] = push_with_link(29).to_le_bytes();
        const CLOSING: [[u8; 4]; 2] = [pop_with_link(29).to_le_bytes(), RET.to_le_bytes()];
        (&OPENING, CLOSING.as_flattened())
    }

    fn branch_reach(&self) -> Option<u64> {
        Some(128 << 20)
    }

    fn return_column(&self) -> u8 {
        detour::RETURN_COLUMN
    }

    fn detour_size(&self, relocation: Relocation) -> u64 {
        detour::size(relocation)
    }

    fn detour_rules_size(&self, _detour_size: u64) -> u64 {
        detour::RULES_SIZE
    }

    fn take_detours(&self, code: &mut [u8], start: u64, detours: &[Detour]) -> Vec<Vec<u8>> {
        detours.iter().map_while(|it| detour::take(code, start, it)).collect()
    }

    fn write_stub(&self, stub: &mut [u8], target: u64) {
        write(stub, &[load_literal(X16, 8), jump_to(X16)], &[target]);
    }

    fn write_owner_thunk(&self, thunk: &mut [u8], arguments: &[usize], owner: u64, target: u64) {
        let pass = |index: usize, distance| arguments.get(index).map_or(NOP, |&it| load_literal(it as u32, distance));
        write(thunk, &[pass(0, 16), pass(1, 12), load_literal(X16, 16), jump_to(X16)], &[owner, target]);
    }

    fn write_slot_stub(&self, thunk: &mut [u8], slot: u64) {
        write(thunk, &[load_literal(X16, 16), load_acquiring(X17, X16), jump_to(X17), NOP], &[slot]);
    }

    fn write_record_stub(&self, code: &mut OutputSection, (base, offset): (SymbolId, u64)) {
        let [page, page_offset] = address(X16);
        let stub = [page, page_offset, load_acquiring(X17, X16), jump_to(X17)];
        let start = code.append(stub.map(u32::to_le_bytes).as_flattened(), 4);
        code.relocate(start, elf::R_AARCH64_ADR_PREL_PG_HI21, base, offset as i64);
        code.relocate(start + 4, elf::R_AARCH64_ADD_ABS_LO12_NC, base, offset as i64);
    }

    fn resolvers_take_arguments(&self) -> bool {
        true
    }

    fn slot_filler_size(&self) -> u64 {
        64
    }

    fn write_slot_filler(&self, filler: &mut [u8], resolver: u64, arguments: u64, slot: u64) {
        let instructions = [
            push_with_link(29),
            load_literal(0, 36), // arguments
            skip_if_zero(0),
            load_pair(0, 1, 0),
            load_literal(X16, 32), // resolver
            call(X16),
            load_literal(X16, 32), // slot
            store(0, X16, 0),
            pop_with_link(29),
            RET,
        ];
        write(filler, &instructions, &[arguments, resolver, slot]);
    }
}
