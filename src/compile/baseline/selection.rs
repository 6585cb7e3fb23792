//! The one pass in which a CPU's code chooses instructions, the allocator gives out registers, and both are written.

use super::allocate::{Allocator, Cpu};
use super::flow::Flow;
use super::lir::{Function, Inst, indices};
use super::order::{Exit, Fragment};

/// What a CPU does in that pass.
pub trait Select {
    type Assembler: Cpu;
    /// Of a branch.
    type Condition;

    fn registers(&mut self) -> &mut Allocator<Self::Assembler>;
    /// How many bytes and fixups there are so far.
    fn progress(&self) -> (u32, u32);
    /// With `is_marked`, it has to say that an indirect jump may lead here.
    fn begin_block(&mut self, is_marked: bool);
    /// Notes that the code for an instruction of the IR begins.
    fn mark(&mut self, instruction: u32);
    /// Gives how the block ends, which unless the instruction says otherwise is `onward`.
    fn instruction(
        &mut self,
        function: &Function,
        flow: &Flow,
        inst: &Inst,
        position: u32,
        onward: Exit<Self::Condition>,
    ) -> Exit<Self::Condition>;
    /// Whether the last instruction is left for its user to write, and so still needs the registers of its operands.
    fn has_folded(&self) -> bool;
}

/// Writes a fragment for each block. `marked` is by block, or empty. Gives the registers that the function has to preserve.
#[inline]
pub fn write_blocks<S: Select>(
    selector: &mut S,
    function: &Function,
    flow: &Flow,
    marked: &[bool],
    fragments: &mut Vec<Fragment<S::Condition>>,
) -> u64 {
    let mut marks = &function.marks[..];
    fragments.clear();
    for (block, index) in flow.blocks.iter().zip(0..) {
        let (first_byte, first_fixup) = selector.progress();
        selector.begin_block(marked.get(index as usize) == Some(&true));
        selector.registers().begin_block();
        let has_next = index + 1 < flow.blocks.len() as u32 && !block.positions.is_empty();
        let mut exit = if has_next { Exit::Jump(index + 1) } else { Exit::None };
        for (inst, position) in function.insts[indices(&block.positions)].iter().zip(block.positions.start..) {
            while let [(start, instruction), rest @ ..] = marks
                && *start <= position
            {
                selector.mark(*instruction);
                marks = rest;
            }
            if !matches!(inst, Inst::Nothing) {
                selector.registers().begin(position, inst.result());
                exit = selector.instruction(function, flow, inst, position, exit);
                if !selector.has_folded() {
                    selector.registers().end();
                }
            }
        }
        let (bytes, fixups) = selector.progress();
        fragments.push(Fragment { bytes: first_byte..bytes, fixups: first_fixup..fixups, exit });
    }
    selector.registers().end_function(flow)
}
