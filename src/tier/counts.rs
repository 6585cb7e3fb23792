//! The counters of a tiered module.

use super::module::{SplitIr, StubbedModule};
use crate::compile::split::{COUNTER_WORDS, COUNTERS, Loop};
use crate::error::Result;
use crate::session::{Extension, Session};

/// The counters at one moment.
pub struct Counts<'a> {
    /// One for each function, and then for each loop.
    sites: Vec<u64>,
    /// When each next tells the host.
    pub due: Vec<u64>,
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
    pub fn set_continuation(&self, extension: &Extension, index: u32, address: u64) -> Result<()> {
        let counter = self.address + 8 * COUNTER_WORDS * self.site_of_loop(index) as u64;
        // SAFETY: those are the counter's words, and the extension keeps them mapped.
        unsafe { extension.process().write_pointers(&[(counter + 16, address), (counter + 8, 0)]) }
    }

    fn site_of_loop(&self, index: u32) -> usize {
        self.sites.len() - self.loops.len() + index as usize
    }
}

impl StubbedModule {
    pub fn read_counts<'a>(&self, session: &Session, ir: &'a SplitIr, function_count: usize) -> Result<Counts<'a>> {
        let extension = self.extend(session)?;
        let loops = &ir.first.loops[..];
        let address = extension.address_in_module(COUNTERS)?;
        let size = (function_count + loops.len()) as u64 * COUNTER_WORDS * 8;
        let mut sites = Vec::new();
        let mut due = Vec::new();
        let mut receive = |bytes: &[u8]| {
            for site in bytes.as_chunks().0.chunks_exact(COUNTER_WORDS as usize) {
                sites.push(u64::from_ne_bytes(site[0]));
                due.push(u64::from_ne_bytes(site[1]));
            }
        };
        // SAFETY: that is the table, and the extension keeps it mapped.
        unsafe { extension.process().read_memory(address..address + size, &mut receive) }?;
        Ok(Counts { sites, due, loops, address })
    }
}
