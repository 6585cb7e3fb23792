//! Counts the modules that the baseline compiler took, and why it left the others to LLVM.

use std::ffi::{CStr, CString};
use std::sync::Mutex;

use indexmap::IndexMap;

use crate::os::lock;
use crate::statistics::{self, Figure};

/// A reason can quote the input, so without a limit the list could grow for ever.
const MOST_REASONS: usize = 256;

/// What became of the modules that the baseline compiler was given.
#[derive(Default)]
pub struct BaselineCounts(Mutex<Counts>);

#[derive(Default)]
struct Counts {
    compiled: u64,
    /// How many it refused for each construct. An entry is never removed, since hosts hold its text.
    fallbacks: IndexMap<CString, u64>,
}

impl BaselineCounts {
    /// How many it compiled.
    pub fn compiled(&self) -> u64 {
        lock(&self.0).compiled
    }

    /// How many it left to LLVM.
    pub fn fallbacks(&self) -> u64 {
        lock(&self.0).fallbacks.values().sum()
    }

    /// One of the constructs that sent modules to LLVM, in the order that they were met, and how many it sent.
    pub fn fallback_reason(&self, index: usize) -> Option<(&CStr, u64)> {
        let counts = lock(&self.0);
        let (reason, &count) = counts.fallbacks.get_index(index)?;
        // SAFETY: the text is on the heap, and stays there for as long as `self`.
        Some((unsafe { CStr::from_ptr(reason.as_ptr()) }, count))
    }

    pub(super) fn add_compiled(&self) {
        statistics::add(Figure::Baseline, 1);
        lock(&self.0).compiled += 1;
    }

    pub(super) fn add_fallback(&self, construct: &str) {
        statistics::refused(construct);
        let fallbacks = &mut lock(&self.0).fallbacks;
        let reason = match CString::new(construct) {
            Ok(reason) if fallbacks.len() < MOST_REASONS || fallbacks.contains_key(&reason) => reason,
            _ => c"other constructs".into(),
        };
        *fallbacks.entry(reason).or_default() += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reasons_past_the_limit_are_counted_together() {
        let counts = BaselineCounts::default();
        for number in 0..MOST_REASONS + 2 {
            counts.add_fallback(&format!("construct {number}"));
        }
        counts.add_fallback("construct 0");
        assert_eq!(counts.fallbacks(), MOST_REASONS as u64 + 3);
        assert_eq!(counts.fallback_reason(0), Some((c"construct 0", 2)));
        assert_eq!(counts.fallback_reason(MOST_REASONS), Some((c"other constructs", 2)));
        assert_eq!(counts.fallback_reason(MOST_REASONS + 1), None);
    }
}
