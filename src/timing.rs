//! Where a session's time goes.

use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};
use std::time::Instant;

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

/// The time spent in each phase, summed over threads.
#[derive(Default)]
pub struct Timers {
    nanoseconds: [AtomicU64; Phase::ALL.len()],
    latest: AtomicU8,
}

impl Timers {
    /// Adds the time of some work to a phase.
    #[inline]
    pub fn time<T>(&self, phase: Phase, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        self.latest.store(phase as u8, Ordering::Relaxed);
        let result = work();
        self.nanoseconds[phase as usize].fetch_add(start.elapsed().as_nanos() as u64, Ordering::Relaxed);
        result
    }

    /// The totals, which start again from zero.
    pub fn take(&self) -> [u64; Phase::ALL.len()] {
        self.nanoseconds.each_ref().map(|total| total.swap(0, Ordering::Relaxed))
    }

    /// Adds the totals of other timers.
    pub fn add(&self, nanoseconds: [u64; Phase::ALL.len()]) {
        for (total, more) in self.nanoseconds.iter().zip(nanoseconds) {
            total.fetch_add(more, Ordering::Relaxed);
        }
    }

    /// The total of a phase so far.
    pub fn nanoseconds(&self, phase: Phase) -> u64 {
        self.nanoseconds[phase as usize].load(Ordering::Relaxed)
    }

    /// The phase that some thread began last.
    pub fn latest_phase(&self) -> Phase {
        Phase::ALL[usize::from(self.latest.load(Ordering::Relaxed))]
    }
}
