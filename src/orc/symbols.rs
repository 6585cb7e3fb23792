//! The API's plain structures, and their meaning as the session's symbols.

use jitney::error::Result;
use jitney::link::{Strength, Symbol, SymbolList};

use crate::pool::Name;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Flags {
    generic: u8,
    /// They mean nothing on this CPU.
    target: u8,
}

const EXPORTED: u8 = 1;
const WEAK: u8 = 2;
const CALLABLE: u8 = 4;
const SIDE_EFFECTS_ONLY: u8 = 8;

/// `N` is a [`Name`] where the reference changes hands.
#[repr(C)]
pub struct Flagged<N = Name> {
    pub name: N,
    pub flags: Flags,
}

#[repr(C)]
pub struct SymbolMapPair {
    pub name: Name,
    pub address: u64,
    pub flags: Flags,
}

#[repr(C)]
pub struct LookupSetElement {
    pub name: Name,
    pub is_weak: u32,
}

impl Flags {
    pub fn of(symbol: &Symbol) -> Flags {
        let bit = |is_set: bool, bit: u8| if is_set { bit } else { 0 };
        let generic = bit(!symbol.is_hidden, EXPORTED)
            | bit(symbol.strength != Strength::Strong, WEAK)
            | bit(symbol.is_function, CALLABLE)
            | bit(symbol.has_no_address, SIDE_EFFECTS_ONLY);
        Flags { generic, target: 0 }
    }

    pub fn symbol_at(self, address: u64) -> Symbol {
        let has = |bit| self.generic & bit != 0;
        Symbol {
            strength: if has(WEAK) { Strength::Weak } else { Strength::Strong },
            is_hidden: !has(EXPORTED),
            is_function: has(CALLABLE),
            has_no_address: has(SIDE_EFFECTS_ONLY),
            ..Symbol::absolute(address)
        }
    }
}

/// ORC keeps symbols in maps, so a name that is given twice counts once, with its last value.
pub fn list<'a>(symbols: impl DoubleEndedIterator<Item = (&'a Name, Symbol)>) -> Result<SymbolList> {
    let mut list = SymbolList::default();
    let mut seen = hashbrown::HashSet::new();
    let unique: Vec<_> = symbols.rev().filter(|(name, _)| seen.insert(name.bytes())).collect();
    unique.into_iter().rev().try_for_each(|(name, symbol)| list.push(name.bytes(), symbol).map(drop))?;
    Ok(list)
}

pub fn list_flagged(symbols: &[Flagged]) -> Result<SymbolList> {
    list(symbols.iter().map(|symbol| (&symbol.name, symbol.flags.symbol_at(0))))
}
