//! Code for x86-64.
//!
//! `blocks.rs` goes through a function once, with `select.rs` choosing the instructions and `encode.rs` writing them.
//! Then `frame.rs` adds the prologue and `layout.rs` puts the blocks in order.

mod abi;
pub mod assembly;
mod blocks;
mod compare;
mod counters;
mod encode;
mod features;
mod frame;
pub mod intrinsics;
mod layout;
mod machine;
mod memory;
mod registers;
mod select;
mod sequences;
mod statements;
#[cfg(test)]
mod tests;
mod unwind;
mod vectors;
mod x87;

use object::elf;

pub use self::abi::Entry;
pub use self::features::{Features, Target};
use self::frame::Frame;
use self::layout::{Draft, Layout};
use self::select::Selector;
use super::code::Code;
use super::flow::Flow;
use super::lir::{Findings, Function, LARGEST_FRAME};
use super::lower;
use super::target::Description;
use super::{Result, refuse};

pub static DESCRIPTION: Description = Description {
    absolute: elf::R_X86_64_64,
    absolute_32: elf::R_X86_64_32,
    relative: elf::R_X86_64_PC32,
    unwind_section: elf::SHT_X86_64_UNWIND,
    return_column: unwind::RETURN_ADDRESS,
    rules_on_entry: &unwind::ON_ENTRY,
    routines: counters::routines,
    has_indexed_offsets: true,
    most_interleaved: 1,
    has_extended: true,
    quadruple_suffix: "f128",
    rounds_to_brain_once: false,
    aligns_arguments: false,
    return_address: abi::RETURN_ADDRESS,
    va_list_size: abi::VA_LIST_SIZE,
    widest_vector: |features| vectors::widest(features.x86_64),
    convention: abi::convention,
    intrinsic: intrinsics::Intrinsic::named,
    cycle_counter: Some(b"x86.rdtsc"),
    fixed_register: assembly::fixed_register,
    is_blank: assembly::is_blank,
};

/// A builder, with what this CPU adds to it.
pub type Lowering<'b> = lower::Lowering<'b, Features>;

pub fn allows_feature(feature: &[u8]) -> bool {
    let changes_code = [&b"+retpoline"[..], b"+lvi", b"+harden", b"+seses", b"+soft-float", b"+reserve"];
    !matches!(feature, b"-sse" | b"-sse2" | b"-x87" | b"-cmov")
        && !changes_code.iter().any(|it| feature.starts_with(it))
}

#[derive(Default)]
pub struct Generator {
    flow: Flow,
    selector: Selector,
    layout: Layout,
    draft: Draft,
}

impl Generator {
    pub fn compile(&mut self, function: &mut Function) -> Result<&Code> {
        let Generator { flow, selector, layout, draft } = self;
        vectors::tighten_loops(function);
        flow.analyse(function);
        let preserved = selector.function(function, flow, &mut layout.order.fragments);
        let (body, locals) = (&selector.registers.code, selector.registers.frame.size);
        // Copies and jumps cannot then take it past the reach of a distance.
        if body.bytes.len() as u64 + 128 * flow.blocks.len() as u64 + 32 * function.literals.len() as u64
            > LARGEST_FRAME
        {
            return refuse("a function of gigabytes");
        }
        draft.assembler.begin(function);
        counters::open(draft, function);
        draft.code.findings = Findings::of(function, flow, |var| counters::locate(&selector.registers, var));
        draft.frame = Frame::open(&mut draft.assembler, function, locals, preserved, selector.moves_stack)?;
        layout.join(body, function, flow, draft);
        Ok(&draft.code)
    }
}
