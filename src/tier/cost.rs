//! When optimizing pays.
//!
//! Nobody knows how long code will go on running. The classic answer is to wait until the time that it has lost equals the
//! price of compiling it: whenever it then stops, it has paid at most twice what foresight would. A spare core makes
//! compiling much cheaper than the program's own time, though not free, and Jitney is that much more *eager*.
//!
//! Times are in nanoseconds, and are estimated from counts of instructions, so that running code reads no clock.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

/// For an instruction of version 1 to run.
const RUNNING: f64 = 0.25;
/// For the optimizer to start, and for it to read an instruction of a module.
const STARTING: f64 = 30e6;
const READING: f64 = 2e3;
const EAGERNESS: f64 = 16.0;
/// Once there is to be a piece, a function goes along that has earned this share of its price.
const GOING_ALONG: f64 = 1.0 / 8.0;
const PATIENCE: std::ops::RangeInclusive<u64> = 20_000_000..=1_000_000_000;

pub static HAS_SPARE_CORE: LazyLock<bool> =
    LazyLock::new(|| std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1));

/// A function that is still in version 1, in instructions.
#[derive(Clone, Copy)]
pub struct Candidate {
    pub function: u32,
    pub size: u32,
    /// What it has run since the optimizer last had it.
    pub work: u64,
}

/// What a module's pieces cost and gain.
#[derive(Clone, Copy)]
pub struct Prices {
    /// Of any piece.
    overhead: f64,
    /// To compile an instruction.
    compiling: f64,
    /// What running one earns toward that.
    earning: f64,
}

/// How long a module has to run in version 1 before its first piece. It doubles when a piece comes too late to be used, so that a
/// host whose modules are all short-lived soon has none optimized.
pub struct Patience(AtomicU64);

pub fn time_of(work: u64) -> u64 {
    (work as f64 * RUNNING) as u64
}

impl Prices {
    /// Without `runs_passes`, only LLVM's code generator works, which is quicker and saves less.
    pub fn new(module_size: u64, runs_passes: bool) -> Prices {
        let (compiling, saved_share) = if runs_passes { (40e3, 0.5) } else { (25e3, 0.2) };
        Prices { overhead: STARTING + READING * module_size as f64, compiling, earning: RUNNING * saved_share }
    }

    /// For a spare core.
    pub fn eager(self) -> Prices {
        Prices { earning: self.earning * EAGERNESS, ..self }
    }

    /// For a piece that also has so many instructions which earn nothing.
    pub fn burdened(self, size: u64) -> Prices {
        Prices { overhead: self.overhead + self.compiling * size as f64, ..self }
    }

    /// The functions for a piece, in the order of their indices. There are none until the best of them have paid for it.
    /// It costs at most twice what has been earned, so that the hottest do not wait long for the rest.
    pub fn choose(self, candidates: &[Candidate]) -> Vec<u32> {
        let price = |it: &Candidate| self.compiling * f64::from(it.size.max(1));
        let earned = |it: &Candidate| self.earning * it.work as f64;
        if candidates.iter().map(|it| (earned(it) - price(it)).max(0.0)).sum::<f64>() < self.overhead {
            return Vec::new();
        }
        let mut worthy = Vec::from_iter(candidates.iter().filter(|it| earned(it) >= GOING_ALONG * price(it)));
        worthy.sort_by(|a, b| (earned(b) / price(b)).total_cmp(&(earned(a) / price(a))));
        let mut funds = 2.0 * worthy.iter().copied().map(earned).sum::<f64>();
        let affordable = worthy.into_iter().take_while(|it| {
            funds -= price(it);
            funds >= 0.0
        });
        let mut chosen = Vec::from_iter(affordable.map(|it| it.function));
        chosen.sort_unstable();
        chosen
    }
}

impl Default for Patience {
    fn default() -> Patience {
        Patience(AtomicU64::new(*PATIENCE.start()))
    }
}

impl Patience {
    pub fn is_exceeded_by(&self, work: u64) -> bool {
        time_of(work) >= self.0.load(Ordering::Relaxed)
    }

    /// Takes the time that a module's first piece took to make, and what the module has run meanwhile.
    pub fn learn(&self, elapsed: u64, work: u64) {
        let now = self.0.load(Ordering::Relaxed);
        let next = if time_of(work) < elapsed / 8 { 2 * now } else { now / 2 };
        self.0.store(next.clamp(*PATIENCE.start(), *PATIENCE.end()), Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ran_for(function: u32, size: u32, milliseconds: f64) -> Candidate {
        Candidate { function, size, work: (milliseconds * 1e6 / RUNNING) as u64 }
    }

    #[test]
    fn with_no_spare_core_a_function_waits_until_it_has_lost_its_price() {
        let prices = Prices::new(0, true);
        assert_eq!(prices.choose(&[ran_for(0, 1000, 130.0)]), []);
        assert_eq!(prices.choose(&[ran_for(0, 1000, 150.0)]), [0]);
        assert_eq!(prices.eager().choose(&[ran_for(0, 1000, 10.0)]), [0]);
        assert_eq!(prices.burdened(1000).choose(&[ran_for(0, 1000, 150.0)]), []);
        assert_eq!(Prices::new(1 << 20, true).choose(&[ran_for(0, 1000, 150.0)]), []);
    }

    #[test]
    fn the_warm_go_along_with_the_hot_as_far_as_the_funds_reach_and_the_cold_never() {
        let prices = Prices::new(0, true);
        let (warm, cold) = (ran_for(1, 100, 2.0), ran_for(0, 100, 0.5));
        assert_eq!(prices.choose(&[cold, warm]), []);
        assert_eq!(prices.choose(&[cold, warm, ran_for(2, 10, 100.0)]), [1, 2]);
        let large = ran_for(3, 100_000, 1500.0);
        assert_eq!(prices.choose(&[large, warm, ran_for(2, 10, 100.0)]), [1, 2]);
    }

    #[test]
    fn patience_grows_with_wasted_pieces_and_shrinks_with_used_ones() {
        let (patience, work) = (Patience::default(), ran_for(0, 1, 30.0).work);
        assert!(patience.is_exceeded_by(work));
        patience.learn(50_000_000, 0);
        assert!(!patience.is_exceeded_by(work));
        patience.learn(50_000_000, work);
        assert!(patience.is_exceeded_by(work));
    }
}
