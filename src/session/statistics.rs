//! What a session holds, and where its time went.

use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};
use std::time::Instant;

use super::Session;
use crate::memory::{Block, PerSegment, Segment};
use crate::os::lock;

/// A part of a module's way from bytes to running code.
#[derive(Clone, Copy, Debug)]
pub enum Phase {
    /// Parsing and checking IR, objects and archives.
    Read,
    /// LLVM's IR passes.
    Optimize,
    /// IR to an object.
    GenerateCode,
    /// Allocating, relocating and registering unwind tables.
    Link,
    /// Running constructors.
    Construct,
}

impl Phase {
    /// In their order.
    pub const ALL: [Phase; 5] = [Phase::Read, Phase::Optimize, Phase::GenerateCode, Phase::Link, Phase::Construct];

    /// For people.
    pub fn activity(self) -> &'static str {
        ["reading", "optimizing", "generating code", "linking", "constructing"][self as usize]
    }
}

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

#[derive(Default)]
pub(super) struct Clocks {
    nanoseconds: [AtomicU64; Phase::ALL.len()],
    latest: AtomicU8,
}

impl Clocks {
    pub fn time<T>(&self, phase: Phase, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        self.latest.store(phase as u8, Ordering::Relaxed);
        let result = work();
        self.nanoseconds[phase as usize].fetch_add(start.elapsed().as_nanos() as u64, Ordering::Relaxed);
        result
    }
}

impl Session {
    /// The phase that some thread began last.
    pub fn latest_phase(&self) -> Phase {
        Phase::ALL[usize::from(self.clocks.latest.load(Ordering::Relaxed))]
    }

    /// The current value of a figure.
    pub fn statistic(&self, statistic: Statistic) -> u64 {
        let state = self.read();
        match statistic {
            Statistic::Modules => state.totals.modules,
            Statistic::Symbols => state.symbols.len() as u64 - state.totals.process_symbols,
            Statistic::BaselineModules => lock(&self.baseline).compiled,
            Statistic::Fallbacks => lock(&self.baseline).fallbacks,
            Statistic::CacheHits => self.cache.as_ref().map_or(0, |cache| cache.hits_and_misses().0),
            Statistic::CacheMisses => self.cache.as_ref().map_or(0, |cache| cache.hits_and_misses().1),
            Statistic::Bytes(segment) => state.totals.bytes[segment],
            Statistic::Nanoseconds(phase) => self.clocks.nanoseconds[phase as usize].load(Ordering::Relaxed),
        }
    }
}
