//! What a session holds, and where its time went.

use super::Session;
use crate::memory::{Block, PerSegment, Segment};
use crate::timing::Phase;

/// One figure about a session.
#[derive(Clone, Copy, Debug)]
pub enum Statistic {
    /// Live modules of IR, objects or archives.
    Modules,
    /// Defined names, apart from those found in the process by default.
    Symbols,
    /// Live bytes in the executor.
    Bytes(Segment),
    /// Time spent so far, summed over threads.
    Nanoseconds(Phase),
    /// Modules that the baseline compiler has compiled.
    BaselineModules,
    /// Modules that it has left to LLVM.
    Fallbacks,
    /// Modules whose object came from the cache.
    CacheHits,
    /// Modules that were looked for there in vain.
    CacheMisses,
}

#[derive(Default)]
pub(super) struct Totals {
    pub modules: u64,
    pub process_symbols: u64,
    bytes: PerSegment<u64>,
}

impl Totals {
    pub fn add(&mut self, block: &Block) {
        self.bytes = PerSegment::from_fn(|segment| self.bytes[segment] + block.size(segment));
    }

    pub fn all_bytes(&self) -> u64 {
        Segment::ALL.map(|segment| self.bytes[segment]).iter().sum()
    }

    pub fn subtract(&mut self, block: &Block) {
        self.bytes = PerSegment::from_fn(|segment| self.bytes[segment] - block.size(segment));
    }
}

impl Session {
    /// The phase that some thread began last.
    pub fn latest_phase(&self) -> Phase {
        self.timers.latest_phase()
    }

    /// The current value of a figure.
    pub fn statistic(&self, statistic: Statistic) -> u64 {
        let state = self.read();
        match statistic {
            Statistic::Modules => state.totals.modules,
            Statistic::Symbols => state.symbols.len() as u64 - state.totals.process_symbols,
            Statistic::BaselineModules => self.driver.baseline_counts().compiled(),
            Statistic::Fallbacks => self.driver.baseline_counts().fallbacks(),
            Statistic::CacheHits => self.driver.cache_hits_and_misses().0,
            Statistic::CacheMisses => self.driver.cache_hits_and_misses().1,
            Statistic::Bytes(segment) => state.totals.bytes[segment],
            Statistic::Nanoseconds(phase) => self.timers.nanoseconds(phase),
        }
    }
}
