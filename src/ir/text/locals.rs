//! The names of one function's arguments, blocks and results.

use hashbrown::HashMap;

use super::lexer::Name;
use crate::error::Result;
use crate::ir::{Value, invalid};

#[derive(Default)]
pub struct Locals<'a> {
    /// Those that are numbered in sequence from 0, as compilers do it.
    sequence: Vec<Value>,
    /// The others. Numbers may skip.
    others: HashMap<Name<'a>, Value>,
    next_number: u32,
}

impl<'a> Locals<'a> {
    #[inline]
    pub fn find(&self, name: &Name<'a>) -> Option<Value> {
        match *name {
            Name::Numbered(number) if (number as usize) < self.sequence.len() => self.in_sequence(number),
            Name::Numbered(number) if number >= self.next_number => None,
            _ => self.others.get(name).copied(),
        }
    }

    /// One of those that compilers number. It is what nearly every operand is.
    #[inline(always)]
    pub fn in_sequence(&self, number: u32) -> Option<Value> {
        self.sequence.get(number as usize).copied()
    }

    /// All of them.
    pub fn into_named(self) -> impl Iterator<Item = (Name<'a>, Value)> {
        (0..).map(Name::Numbered).zip(self.sequence).chain(self.others)
    }

    /// Like [`Locals::define`], and quicker for the next in sequence.
    #[inline(always)]
    pub fn define_numbered(&mut self, number: u32, value: Value) -> Result<()> {
        if number != self.next_number || number as usize != self.sequence.len() {
            return self.define(Some(Name::Numbered(number)), value);
        }
        self.sequence.push(value);
        self.next_number += 1;
        Ok(())
    }

    /// What has no name gets the next number.
    pub fn define(&mut self, name: Option<Name<'a>>, value: Value) -> Result<()> {
        let name = name.filter(|name| !matches!(name, Name::Named(text) if text.is_empty()));
        let name = name.unwrap_or(Name::Numbered(self.next_number));
        if let Name::Numbered(number) = name {
            if number < self.next_number {
                return invalid!("this must be numbered %{} or higher", self.next_number);
            }
            self.next_number = number.saturating_add(1);
            if number as usize == self.sequence.len() {
                self.sequence.push(value);
                return Ok(());
            }
        }
        if self.others.insert(name, value).is_none() { Ok(()) } else { invalid!("this name is defined twice") }
    }
}
