//! What a session holds, and where its time went.

use super::Session;
use crate::memory::Segment;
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
    /// Modules that it has left to LLVM, wholly or in part.
    Fallbacks,
    /// Modules whose object came from the cache.
    CacheHits,
    /// Modules that were looked for there in vain.
    CacheMisses,
}

impl Session {
    /// The phase that some thread began last.
    pub fn latest_phase(&self) -> Phase {
        self.timers.latest_phase()
    }

    /// The current value of a figure.
    pub fn statistic(&self, statistic: Statistic) -> u64 {
        match statistic {
            Statistic::Modules => self.read().symbols.modules.count(),
            Statistic::Symbols => self.read().symbols.count(),
            Statistic::Bytes(segment) => self.read().memory.loaded(segment),
            Statistic::Nanoseconds(phase) => self.timers.nanoseconds(phase),
            Statistic::BaselineModules => self.driver().baseline_counts().compiled(),
            Statistic::Fallbacks => self.driver().baseline_counts().fallbacks(),
            Statistic::CacheHits => self.driver().cache_hits_and_misses().0,
            Statistic::CacheMisses => self.driver().cache_hits_and_misses().1,
        }
    }
}
