//! Attributes and calling conventions.

use super::Parser;
use super::lexer::{Token, decimal};
use crate::error::Result;
use crate::ir::attributes::{self, AttributeSet, Form};
use crate::ir::{Attribute, Slot, invalid, unknown};

const CONVENTIONS: [(&str, u16); 21] = [
    ("ccc", 0),
    ("fastcc", 8),
    ("coldcc", 9),
    ("ghccc", 10),
    ("anyregcc", 13),
    ("preserve_mostcc", 14),
    ("preserve_allcc", 15),
    ("swiftcc", 16),
    ("cxx_fast_tlscc", 17),
    ("tailcc", 18),
    ("cfguard_checkcc", 19),
    ("swifttailcc", 20),
    ("preserve_nonecc", 21),
    ("x86_stdcallcc", 64),
    ("x86_fastcallcc", 65),
    ("x86_thiscallcc", 70),
    ("x86_64_sysvcc", 78),
    ("win64cc", 79),
    ("x86_vectorcallcc", 80),
    ("x86_intrcc", 83),
    ("x86_regcallcc", 92),
];

/// An attribute group that is mentioned: its number, and where.
pub type GroupUse = (u32, usize);

impl Parser<'_, '_> {
    #[inline]
    pub fn convention(&mut self) -> Result<u16> {
        let number = match self.lexer.keyword() {
            b"cc" => {
                self.lexer.advance();
                decimal(self.lexer.text)
            }
            [b'c', b'c', digits @ ..] if digits != b"c" => decimal(digits),
            word @ [.., b'c', b'c'] => CONVENTIONS.iter().find(|it| it.0.as_bytes() == word).map(|it| it.1.into()),
            _ => return Ok(0),
        };
        let Some(number @ ..1024) = number else {
            return unknown!("the calling convention {}", self.lexer.text.escape_ascii());
        };
        self.lexer.advance();
        Ok(number as u16)
    }

    /// Reads those of a parameter or a result into the list that is being made.
    #[inline]
    pub fn slot_attributes(&mut self, slot: Slot) -> Result<()> {
        while matches!(self.lexer.token, Token::Word | Token::String) && self.attribute()? {}
        let set = self.module.attributes.intern_set(&mut self.known.members);
        self.known.slots.extend(set.map(|set| (slot, set)));
        Ok(())
    }

    /// Reads those of a function or a call into the set that is being made, and gives the groups among them.
    #[inline]
    pub fn whole_attributes(&mut self) -> Result<smallvec::SmallVec<[GroupUse; 1]>> {
        let mut groups = smallvec::SmallVec::new();
        loop {
            match self.lexer.token {
                Token::Hash => {
                    let Some(Ok(number)) = decimal(self.lexer.text).map(u32::try_from) else { return Ok(groups) };
                    groups.push((number, self.lexer.start));
                    self.lexer.advance();
                }
                Token::Word | Token::String => {
                    if !self.attribute()? {
                        return Ok(groups);
                    }
                }
                _ => return Ok(groups),
            }
        }
    }

    /// Ends the set that is being made. As in LLVM, a group that is never defined is empty.
    #[inline]
    pub fn with_groups(&mut self, groups: &[GroupUse]) -> Result<Option<AttributeSet>> {
        let mut sets = groups.iter().filter_map(|(number, _)| self.known.groups.get(number).copied().flatten());
        if self.known.members.is_empty() && groups.len() <= 1 {
            return Ok(sets.next());
        }
        // A few bytes of text can stand for a long group, again and again.
        let most = (1 << 20) + 16 * self.lexer.source_size();
        for members in sets.map(|set| self.module.attributes.members(set)) {
            self.known.merged_bytes += members.iter().map(Attribute::size).sum::<usize>();
            if self.known.merged_bytes > most {
                return unknown!("attribute groups that are merged into far more than the text");
            }
            self.known.members.extend_from_slice(members);
        }
        Ok(self.module.attributes.intern_set(&mut self.known.members))
    }

    /// `attributes #0 = { ... }`, after its keyword.
    pub fn read_group(&mut self) -> Result<()> {
        let (Token::Hash, Some(Ok(number))) = (self.lexer.token, decimal(self.lexer.text).map(u32::try_from)) else {
            return self.lexer.expected("the number of an attribute group");
        };
        self.lexer.advance();
        self.lexer.expect(b'=')?;
        self.lexer.expect(b'{')?;
        while !self.lexer.eat(b'}') {
            if !self.attribute()? {
                return self.lexer.expected("an attribute");
            }
        }
        // A second definition adds to the first.
        let set = self.with_groups(&[(number, 0)])?;
        self.known.groups.insert(number, set);
        Ok(())
    }

    /// Says whether there was one.
    fn attribute(&mut self) -> Result<bool> {
        const MOST_IN_SET: usize = 4096;
        if self.known.members.len() > MOST_IN_SET {
            return unknown!("over {MOST_IN_SET} attributes in one place");
        } else if self.lexer.token == Token::String {
            let key = self.lexer.string()?.into();
            let value = if self.lexer.eat(b'=') { self.lexer.string()?.into() } else { Box::default() };
            self.known.members.push(Attribute::Text(key, value));
            return Ok(true);
        }
        let Some((name, form)) = attributes::named(self.lexer.keyword()) else { return Ok(false) };
        self.lexer.advance();
        let attribute = match form {
            Form::Dropped => return self.lexer.skip_arguments().map(|()| true),
            Form::Flag => self.lexer.skip_arguments().map(|()| Attribute::Flag(name))?,
            // `align 8`, `align(8)`, and in a group `align=8`.
            Form::Number => {
                let is_enclosed = !self.lexer.eat(b'=') && self.lexer.eat(b'(');
                let number = self.lexer.count()?;
                if is_enclosed {
                    self.lexer.expect(b')')?;
                }
                if !number.is_power_of_two() {
                    return invalid!("an alignment must be a power of two");
                }
                Attribute::Number(name, number)
            }
            Form::Type => {
                self.lexer.expect(b'(')?;
                let ty = self.ty()?;
                self.lexer.expect(b')').map(|()| Attribute::Type(name, ty))?
            }
        };
        self.known.members.push(attribute);
        Ok(true)
    }
}
