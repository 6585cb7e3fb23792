//! How much a session takes on. Each default is far above what compilers make, and is there to refuse nonsense quickly.

use crate::error::{Result, error};

/// Something that is limited.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[cfg_attr(feature = "programs", derive(clap::ValueEnum))]
pub enum Limit {
    /// The size of an input, or of an object that is made from it
    ModuleBytes,
    /// The sections of an object
    Sections,
    /// The symbols of an object
    Symbols,
    /// The alignment of a section or a common symbol
    Alignment,
    /// Brackets in text IR, and linker scripts that name each other
    Nesting,
    /// The live code and data of all modules
    SessionBytes,
}

impl Limit {
    /// In their order.
    pub const ALL: [Limit; 6] =
        [Limit::ModuleBytes, Limit::Sections, Limit::Symbols, Limit::Alignment, Limit::Nesting, Limit::SessionBytes];
}

/// A value for each [`Limit`].
#[derive(Clone, Copy, PartialEq)]
pub struct Limits([u64; Limit::ALL.len()]);

impl Default for Limits {
    fn default() -> Self {
        Limits([4 << 30, 1 << 24, 1 << 26, 1 << 30, 256, 1 << 40])
    }
}

impl Limits {
    /// The most that is allowed.
    pub fn get(&self, limit: Limit) -> u64 {
        self.0[limit as usize]
    }

    /// Changes that.
    pub fn set(&mut self, limit: Limit, most: u64) {
        self.0[limit as usize] = most;
    }

    /// Fails if an amount is more.
    #[inline]
    pub fn check(&self, limit: Limit, amount: u64) -> Result<()> {
        let what = Self::DESCRIPTIONS[limit as usize];
        let most = self.get(limit);
        if amount > most {
            Err(error!(OverLimit, "{what} is {amount}, which is over the limit of {most}"))
        } else {
            Ok(())
        }
    }

    const DESCRIPTIONS: [&str; 6] = [
        "the module's size in bytes",
        "the number of sections",
        "the number of symbols",
        "an alignment",
        "the depth of nesting",
        "the session's memory in bytes, with this module,",
    ];
}
