//! Rewrites an instruction that cannot be given what it needs.
//!
//! Code that is built with `-fno-pic` takes every variable and function to be within the 4 GiB of an `adrp`, and the exec
//! models take thread-locals to be at a fixed offset from the thread pointer. Each such instruction only computes a
//! register. So it becomes a branch to a *detour*, which computes that register in another way and branches back.
//!
//! To the unwinder a detour is a function that its instruction has called. The link register is in use all the while,
//! so the return address has a column of its own.

use gimli::{AArch64, DW_CFA_advance_loc, DW_CFA_def_cfa, DW_CFA_def_cfa_offset, DW_CFA_offset_extended_sf};
use gimli::{DW_CFA_same_value, DW_CFA_val_expression, DW_OP_const8u};

use super::Immediate;
use super::instructions::*;
use crate::link::cpu::{Detour, Field, Formula, Relocation, Wanted};

pub const RETURN_COLUMN: u8 = AArch64::PC.0 as u8;
/// The most that the unwind rules of a detour take.
pub const RULES_SIZE: u64 = 28;

const ADDRESS_SIZE: u64 = 16;
const THREAD_OFFSET_SIZE: u64 = 64;

/// Zero if it cannot take one.
pub fn size(Relocation { formula, field }: Relocation) -> u64 {
    use Immediate::*;
    match (formula, field) {
        (Formula::Relative, Field::AArch64(Page | Address)) => ADDRESS_SIZE,
        (Formula::ThreadSlotRelative, Field::AArch64(PageOffset { .. } | ShortBranch))
        | (
            Formula::ThreadOffset,
            Field::AArch64(High | Offset { scale: 0 } | Keep { group: 0 } | Signed { group: 0 }),
        ) => THREAD_OFFSET_SIZE,
        _ => 0,
    }
}

/// Returns the unwind rules, or `None` if the instruction is not understood. The segment `code` will run at `start`.
pub fn take(code: &mut [u8], start: u64, detour: &Detour) -> Option<Vec<u8>> {
    let Field::AArch64(immediate) = detour.field else { return None };
    let site = detour.section.start + detour.offset;
    let instruction = u32::from_le_bytes(*code[site..].first_chunk()?);
    let (site_address, address) = (start + site as u64, start + detour.room.start as u64);
    let resume = site_address + 4;
    let result = Some(instruction & 31).filter(|&register| register != SP)?;

    let mut rules = vec![DW_CFA_val_expression.0, RETURN_COLUMN, 9, DW_OP_const8u.0];
    rules.extend(resume.to_le_bytes());
    rules.extend([DW_CFA_def_cfa.0, AArch64::SP.0 as u8, 0]);
    let (mut body, literal) = match detour.wanted {
        Wanted::Address(target) => {
            (vec![load_literal(result, 8)], if immediate == Immediate::Page { target & !0xfff } else { target })
        }
        Wanted::ThreadOffset { pair, addend } => {
            let body = add_thread_offset(result, base_of(instruction, immediate)?, address, pair)?;
            let link = AArch64::X30.0 as u8;
            let minus_eight = 0x78;
            let advance = |instructions: usize| DW_CFA_advance_loc.0 | (4 * instructions) as u8;
            rules.extend([advance(1), DW_CFA_def_cfa_offset.0, 16, DW_CFA_offset_extended_sf.0, link, minus_eight]);
            rules.extend([advance(body.len() - 1), DW_CFA_def_cfa_offset.0, 0, DW_CFA_same_value.0, link]);
            // The instruction that follows `High` adds the rest.
            (body, if immediate == Immediate::High { addend & !0xfff } else { addend } as u64)
        }
    };
    body.push(jump(address + 4 * body.len() as u64, resume)?);
    write(&mut code[detour.room.clone()], &body, &[literal]);
    write(&mut code[site..], &[jump(site_address, address)?], &[]);
    Some(rules)
}

/// The register that an instruction adds a thread-local's offset to, if it is an `add`.
fn base_of(instruction: u32, immediate: Immediate) -> Option<Option<Register>> {
    let (is_add, base) = (instruction >> 23 == 0x122, instruction >> 5 & 31);
    match immediate {
        Immediate::High | Immediate::Offset { .. } => (is_add && base != SP).then_some(Some(base)),
        _ => Some(None),
    }
}

/// Code at `address` that calls the descriptor at `pair`, which changes only x0 and the link register. It adds `base`, and
/// a literal that comes one instruction after its end.
fn add_thread_offset(result: Register, base: Option<Register>, address: u64, pair: u64) -> Option<Vec<u32>> {
    let saved_at = |register| [0, LINK].iter().position(|&it| it == register).map(|index| 8 * index as u32);
    let fill = |immediate: Immediate, instruction, place: u64| {
        immediate.encode(instruction, pair.wrapping_sub(place) as i64, place)
    };
    let [page, offset] = super::instructions::address(0);
    let add_base = match base.map(|base| (base, saved_at(base))) {
        Some((_, Some(saved))) => [load(LINK, SP, saved), add(0, 0, LINK)],
        Some((base, None)) => [NOP, add(0, 0, base)],
        None => [NOP, NOP],
    };
    Some(vec![
        push_with_link(0),
        fill(Immediate::Page, page, address + 4)?,
        fill(Immediate::PageOffset { scale: 0 }, offset, address + 8)?,
        load(LINK, 0, 0),
        call(LINK),
        add_base[0],
        add_base[1],
        load_literal(LINK, 20),
        add(0, 0, LINK),
        saved_at(result).map_or(copy(result, 0), |saved| store(0, SP, saved)),
        pop_with_link(0),
    ])
}
