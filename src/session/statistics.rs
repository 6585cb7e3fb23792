//! What a session holds, and where its time went.

use std::sync::atomic::{AtomicU64, Ordering};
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

    pub fn subtract(&mut self, block: &Block) {
        self.bytes = PerSegment::from_fn(|segment| self.bytes[segment] - block.size(segment));
    }
}

#[derive(Default)]
pub(super) struct Clocks([AtomicU64; Phase::Construct as usize + 1]);

impl Clocks {
    pub fn time<T>(&self, phase: Phase, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        self.0[phase as usize].fetch_add(start.elapsed().as_nanos() as u64, Ordering::Relaxed);
        result
    }
}

impl Session {
    /// The current value of a figure.
    pub fn statistic(&self, statistic: Statistic) -> u64 {
        let state = self.read();
        match statistic {
            Statistic::Modules => state.totals.modules,
            Statistic::Symbols => state.symbols.len() as u64 - state.totals.process_symbols,
            Statistic::BaselineModules => lock(&self.baseline).compiled,
            Statistic::Fallbacks => lock(&self.baseline).fallbacks,
            Statistic::Bytes(segment) => state.totals.bytes[segment],
            Statistic::Nanoseconds(phase) => self.clocks.0[phase as usize].load(Ordering::Relaxed),
        }
    }
}
