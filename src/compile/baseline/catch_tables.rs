//! The table that tells a personality routine what a function catches, and where.
//!
//! It has three parts. *Call sites* map stretches of code to a landing pad and a first action. *Actions* are linked
//! lists of selectors: positive for a type that is caught, negative for a list of the types that may pass, and zero for
//! a cleanup. *Types* are indexed backwards from their end, and the lists follow them.

use std::ops::Range;

use indexmap::IndexSet;
use object::elf;

use super::{Result, refuse};
use crate::link::builder::{ObjectBuilder, SectionId, SymbolId};

/// What one function catches. A type is a pointer to it, or `None` for every type.
#[derive(Clone, Default)]
pub struct Catches {
    /// A pointer to the personality routine, if the function has landing pads.
    pub personality: Option<SymbolId>,
    types: IndexSet<Option<SymbolId>, foldhash::fast::FixedState>,
    actions: Vec<u8>,
    lists: Vec<u8>,
}

/// A call that has a landing pad. Offsets count from the function's start.
#[derive(Clone)]
pub struct CallSite {
    pub code: Range<u32>,
    pub pad: u32,
    pub action: u32,
}

impl Catches {
    /// The selector for catching a type.
    pub fn selector(&mut self, caught: Option<SymbolId>) -> i64 {
        self.types.insert_full(caught).0 as i64 + 1
    }

    /// The selector for an exception that is of none of these types.
    pub fn filter(&mut self, allowed: &[Option<SymbolId>]) -> i64 {
        let selector = -1 - self.lists.len() as i64;
        for &allowed in allowed {
            let index = self.selector(allowed);
            unsigned(&mut self.lists, index as u64);
        }
        self.lists.push(0);
        selector
    }

    /// The first action of a pad with these selectors.
    pub fn action(&mut self, selectors: &[i64]) -> u32 {
        if let [] | [0] = selectors {
            return 0;
        }
        let first = self.actions.len() as u32 + 1;
        for (position, &selector) in selectors.iter().enumerate() {
            signed(&mut self.actions, selector);
            // The distance from this byte to the next action.
            self.actions.push(u8::from(position + 1 < selectors.len()));
        }
        first
    }

    /// Writes the table of a function of `size` bytes, and returns where it is. `relative` makes a 32-bit distance.
    pub fn write(
        &self,
        object: &mut ObjectBuilder,
        sites: &[CallSite],
        size: u32,
        relative: elf::RelocationType,
    ) -> Result<(SectionId, u64)> {
        // A call that is in no site ends the program, so the gaps get sites too.
        let (mut table, mut covered) = (Vec::new(), 0);
        let mut add = |code: Range<u32>, pad, action| {
            let fields = [code.start, code.end - code.start, pad, action];
            fields.iter().filter(|_| !code.is_empty()).for_each(|&field| unsigned(&mut table, field.into()));
        };
        for CallSite { code, pad, action } in sites {
            add(std::mem::replace(&mut covered, code.end)..code.start, 0, 0);
            add(code.clone(), *pad, *action);
        }
        add(covered..size, 0, 0);

        let mut body = vec![gimli::DW_EH_PE_uleb128.0];
        unsigned(&mut body, table.len() as u64);
        body.extend(table.iter().chain(&self.actions).chain(std::iter::repeat_n(&0, 4 * self.types.len())));
        let mut header = vec![gimli::DW_EH_PE_omit.0, INDIRECT_RELATIVE];
        unsigned(&mut header, body.len() as u64);

        let Some(id) = object.section(b".gcc_except_table", elf::SHT_PROGBITS, elf::SHF_ALLOC) else {
            return refuse("a section named .gcc_except_table");
        };
        let (start, _) = (object[id].append(&header, 4), object[id].append(&body, 1));
        let types_end = object[id].append(&self.lists, 1);
        for (pointer, index) in self.types.iter().zip(1..) {
            pointer.inspect(|&pointer| object[id].relocate(types_end - 4 * index, relative, pointer, 0));
        }
        Ok((id, start))
    }
}

/// DWARF's codes for a 32-bit distance to something, and to a pointer to it.
pub const RELATIVE: u8 = gimli::DW_EH_PE_pcrel.0 | gimli::DW_EH_PE_sdata4.0;
pub const INDIRECT_RELATIVE: u8 = RELATIVE | gimli::DW_EH_PE_indirect.0;

pub fn unsigned(bytes: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
}

fn signed(bytes: &mut Vec<u8>, mut value: i64) {
    while !(-0x40..0x40).contains(&value) {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8 & 0x7f);
}
