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

use std::ops::{Deref, DerefMut};

use object::elf::{self, RelocationType};

pub use self::abi::Entry;
pub use self::counters::Routines;
pub use self::features::{Features, Target};
use self::frame::Frame;
pub use self::layout::Code;
use self::layout::Layout;
use self::select::Selector;
use self::unwind::UnwindTable;
use super::flow::Flow;
use super::lir::{Destination, Findings, Function, LARGEST_FRAME};
use super::lower::Builder;
use super::target::Description;
use super::{Result, refuse};
use crate::compile::counters::Site;
use crate::link::builder::{ObjectBuilder, Place, SectionId};

const ABSOLUTE: RelocationType = elf::R_X86_64_64;
const RELATIVE: RelocationType = elf::R_X86_64_PC32;

pub static DESCRIPTION: Description = Description {
    absolute: ABSOLUTE,
    absolute_32: elf::R_X86_64_32,
    relative: RELATIVE,
    return_address: abi::RETURN_ADDRESS,
    va_list_size: abi::VA_LIST_SIZE,
    widest_vector: vectors::widest,
    convention: abi::convention,
    allows_feature,
    intrinsic: intrinsics::Intrinsic::named,
    cycle_counter: b"x86.rdtsc",
    fixed_register: assembly::fixed_register,
    is_blank: assembly::is_blank,
};

/// A builder, with what this CPU adds to it.
pub struct Lowering<'b>(pub &'b mut Builder);

impl Deref for Lowering<'_> {
    type Target = Builder;

    fn deref(&self) -> &Builder {
        self.0
    }
}

impl DerefMut for Lowering<'_> {
    fn deref_mut(&mut self) -> &mut Builder {
        self.0
    }
}

fn allows_feature(feature: &[u8]) -> bool {
    let changes_code = [&b"+retpoline"[..], b"+lvi", b"+harden", b"+seses", b"+soft-float", b"+reserve"];
    !matches!(feature, b"-sse" | b"-sse2" | b"-x87" | b"-cmov")
        && !changes_code.iter().any(|it| feature.starts_with(it))
}

#[derive(Default)]
pub struct Generator {
    flow: Flow,
    selector: Selector,
    layout: Layout,
    code: Code,
}

impl Generator {
    pub fn compile(&mut self, function: &mut Function) -> Result<&Code> {
        let Generator { flow, selector, layout, code } = self;
        vectors::tighten_loops(function);
        flow.analyse(function);
        let preserved = selector.function(function, flow, &mut layout.fragments);
        let (body, locals) = (&selector.registers.code, selector.registers.frame.size);
        // Copies and jumps cannot then take it past the reach of a distance.
        if body.bytes.len() as u64 + 128 * flow.blocks.len() as u64 + 32 * function.literals.len() as u64
            > LARGEST_FRAME
        {
            return refuse("a function of gigabytes");
        }
        code.assembler.begin(function);
        counters::open(code, function);
        code.findings = function.counted.map(|_| {
            let (work_of_call, work_of_iterations) = flow.estimate_work(function);
            let whereabouts = counters::locate(function, &selector.registers);
            Findings { size: function.insts.len() as u32, work_of_call, work_of_iterations, whereabouts }
        });
        code.frame = Frame::open(&mut code.assembler, function, locals, preserved, selector.moves_stack)?;
        layout.join(body, function, flow, code);
        Ok(code)
    }
}

/// Puts functions in one object.
#[derive(Default)]
pub struct CodeWriter {
    unwind_table: UnwindTable,
    /// That of its counters, if it has any.
    pub table: Option<SectionId>,
    /// Of each function that counts, with its position.
    pub findings: Vec<(u32, Findings)>,
}

impl CodeWriter {
    /// Adds the routines that its sites call.
    pub fn add_routines(&mut self, routines: &Routines, section: SectionId, object: &mut ObjectBuilder) -> Result<()> {
        for (symbol, code) in routines.generate(object) {
            self.write(&Function::default(), &code, Destination { symbol, section, align: 0 }, object)?;
        }
        Ok(())
    }

    pub fn write(
        &mut self,
        function: &Function,
        code: &Code,
        destination: Destination,
        object: &mut ObjectBuilder,
    ) -> Result<()> {
        let Destination { symbol, section, align } = destination;
        let start = object[section].append(&code.assembler.bytes, align.max(code.align));
        for &(offset, kind, symbol, addend) in &code.relocations {
            object[section].relocate(start + u64::from(offset), kind, symbol, addend);
        }
        (object[symbol].place, object[symbol].size) = (Place::In(section, start), code.size.into());
        for &(symbol, offset) in &code.labels {
            object[symbol].place = Place::In(section, start + u64::from(offset));
        }
        if let Some((counted, table)) = function.counted.zip(self.table) {
            if counted.is_own_stub {
                let (slot, text) = (counted.site + Site::SLOT, object.section_symbol(section));
                object[table].relocate(slot.into(), ABSOLUTE, text, (start + u64::from(code.body)) as i64);
            }
            self.findings.extend(code.findings.clone().map(|findings| (counted.position, findings)));
        }
        let catches = function.catches.personality.map(|personality| {
            function.catches.write(object, &code.call_sites, code.size, RELATIVE).map(|table| (personality, table))
        });
        self.unwind_table.add(object, code, (section, start), catches.transpose()?)
    }
}
