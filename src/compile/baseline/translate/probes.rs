//! Makes version 1 record a profile. `src/llvm/split/profile.cpp` reads it.
//!
//! What enters a block leaves it, and the sites already count entries and loops. So a branch needs a probe on only one of
//! its two edges. A switch has one at each target. Probes take no register and no room in the frame.

use super::Translator;
use crate::compile::baseline::Result;
use crate::compile::baseline::lir::{Inst, Operand};
use crate::compile::counters::{Bucket, Probe, Probed};

impl Probed {
    /// The edge that a branch takes if its condition is this.
    pub fn edge(holds: bool) -> Probed {
        if holds { Probed::IfTrue } else { Probed::IfFalse }
    }
}

impl Translator<'_, '_> {
    /// Whether the current function gets any.
    #[inline]
    pub(super) fn has_probes(&self) -> bool {
        self.builder.function.counted.is_some() && self.globals.table.as_ref().is_some_and(|table| table.has_probes())
    }

    /// Counts here, for a block or for one of its edges.
    pub(super) fn probe(&mut self, block: u32, what: Probed) -> Result<()> {
        if let Some(offset) = self.add_probe(size_of::<u32>() as u32, Probe { offset: 0, block, call: 0, what })? {
            self.builder.push(Inst::Probe(offset));
        }
        Ok(())
    }

    /// Comes before each call that is indirect in the IR.
    pub(super) fn probe_callee(&mut self, callee: Operand) -> Result<()> {
        let probe = Probe { offset: 0, block: self.flow.current, call: self.flow.indirect_calls, what: Probed::Callee };
        self.flow.indirect_calls = probe.call.saturating_add(1);
        if let Operand::Var(_) = callee
            && let Some(offset) = self.add_probe(Bucket::ROOM, probe)?
        {
            self.builder.push(Inst::ProbeCallee(offset));
        }
        Ok(())
    }

    fn add_probe(&mut self, size: u32, probe: Probe) -> Result<Option<u32>> {
        let (true, Some(table)) = (self.has_probes(), &mut self.globals.table) else { return Ok(None) };
        let offset = table.reserve(&mut self.builder.object, size, size)?;
        table.probes.push(Probe { offset, ..probe });
        Ok(Some(offset))
    }
}
