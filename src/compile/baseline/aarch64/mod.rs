//! Code for AArch64.
//!
//! `blocks.rs` goes through a function once, with `select.rs` choosing the instructions and `encode.rs` writing them.
//! Then `frame.rs` adds the prologue and `layout.rs` puts the blocks in order.

mod abi;
mod access;
mod atomics;
mod blocks;
mod compare;
mod counters;
mod encode;
mod features;
mod frame;
mod immediates;
mod layout;
mod loops;
mod machine;
mod memory;
mod registers;
mod select;
mod sequences;
#[cfg(test)]
mod tests;
mod vectors;

use object::elf;

pub use self::abi::Entry;
pub use self::features::{Features, Target, allows_feature};
use self::frame::Frame;
use self::layout::{Draft, Layout};
use self::select::Selector;
use super::Result;
use super::code::Code;
use super::flow::Flow;
use super::lir::{Class, Findings, Function};
use super::lower;
use super::target::Description;

pub static DESCRIPTION: Description = Description {
    absolute: elf::R_AARCH64_ABS64,
    absolute_32: elf::R_AARCH64_ABS32,
    relative: elf::R_AARCH64_PREL32,
    unwind_section: elf::SHT_PROGBITS,
    return_column: encode::LR,
    rules_on_entry: &frame::RULES_ON_ENTRY,
    routines: counters::routines,
    has_indexed_offsets: false,
    most_interleaved: 4,
    has_extended: false,
    quadruple_suffix: "l",
    rounds_to_brain_once: true,
    aligns_arguments: true,
    return_address: abi::RETURN_ADDRESS,
    va_list_size: abi::VA_LIST_SIZE,
    widest_vector: |_| Class::Vector,
    convention: abi::convention,
    intrinsic: |_| None,
    cycle_counter: None,
    fixed_register: sequences::fixed_register,
    is_blank: |template| sequences::statements(template).next().is_none(),
};

/// A builder, with what this CPU adds to it.
pub type Lowering<'b> = lower::Lowering<'b, Features>;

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
        loops::hoist_constants(function);
        flow.analyse(function);
        let preserved = selector.function(function, flow, &mut layout.order.fragments);
        let registers = &selector.registers;
        let frame = Frame::new(function, registers.code.slots, registers.frame.size, preserved)?;

        draft.begin(function);
        draft.code.findings = Findings::of(function, flow, |var| counters::locate(registers, &frame, var));
        counters::open(draft, function);
        frame.open(draft);
        counters::count_call(draft, function);
        layout.join(&registers.code, function, flow, &frame, draft)?;
        Ok(&draft.code)
    }
}
