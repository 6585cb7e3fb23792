//! The counters of a tiered unit.

use super::unit::{Ir, Unit};
use crate::compile::split::{COUNTER_WORDS, COUNTERS, Loop};
use crate::error::Result;
use crate::session::{Annex, Session};

/// The counters at one moment.
pub struct Counts<'a> {
    /// One for each function, and then for each loop.
    sites: Vec<u64>,
    loops: &'a [Loop],
    address: u64,
}

impl Counts<'_> {
    pub fn calls(&self, function: u32) -> u64 {
        self.sites[function as usize]
    }

    pub fn iterations(&self, function: u32) -> u64 {
        let start_of = |function| self.site_of_loop(self.loops.partition_point(|it| it.function < function) as u32);
        self.sites[start_of(function)..start_of(function + 1)].iter().fold(0, |sum, &count| sum.saturating_add(count))
    }

    /// Makes a loop leave for an address at its next iteration, or if a thread races with this, soon after.
    pub fn set_continuation(&self, annex: &Annex, index: u32, address: u64) -> Result<()> {
        let counter = self.address + 8 * COUNTER_WORDS * self.site_of_loop(index) as u64;
        // SAFETY: those are the counter's words, and the annex keeps them mapped.
        unsafe { annex.process().write_pointers(&[(counter + 16, address), (counter + 8, 0)]) }
    }

    fn site_of_loop(&self, index: u32) -> usize {
        self.sites.len() - self.loops.len() + index as usize
    }
}

impl Unit {
    pub fn read_counts<'a>(&self, session: &Session, ir: &'a Ir, function_count: usize) -> Result<Counts<'a>> {
        let (annex, loops, mut sites) = (self.open_annex(session)?, &ir.first.loops[..], Vec::new());
        let (address, size) =
            (annex.family_address(COUNTERS)?, (function_count + loops.len()) as u64 * COUNTER_WORDS * 8);
        let mut receive = |bytes: &[u8]| {
            sites.extend(bytes.as_chunks().0.iter().step_by(COUNTER_WORDS as usize).map(|&it| u64::from_ne_bytes(it)))
        };
        // SAFETY: that is the table, and the annex keeps it mapped.
        unsafe { annex.process().read_memory(address..address + size, &mut receive) }?;
        Ok(Counts { sites, loops, address })
    }
}
