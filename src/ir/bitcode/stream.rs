//! The bitstream, which is the container of bitcode.
//!
//! It is a tree of *blocks*, whose leaves are *records*: a code and a list of numbers. Nothing is aligned to bytes. A
//! number has a fixed width, or is *variable*: chunks whose top bit says whether another follows. A record is written
//! plainly, in variable numbers, or through an *abbreviation* that says how each field is written. A block begins with its
//! length, so one that is not wanted costs nothing, and reading can begin at any block.

use std::sync::Arc;

use crate::error::{Error, Result, error};
use crate::ir::unknown;

const END_BLOCK: u64 = 0;
const ENTER_BLOCK: u64 = 1;
const DEFINE_ABBREVIATION: u64 = 2;
const PLAIN_RECORD: u64 = 3;

/// In place of a block's kind.
const FILE: u64 = u64::MAX;

/// The widest field.
const WIDEST: u64 = 32;

#[cold]
pub fn damaged(what: impl std::fmt::Display) -> Error {
    error!(InvalidIr, "the bitcode is damaged: {what}")
}

/// How one field is written: as a literal, which takes no bits, or in one chunk or more. One form serves for all, so that
/// reading a field need not ask which it is.
#[derive(Clone, Copy, Default)]
struct Encoding {
    literal: u64,
    /// Of a chunk: the bits that are its value, and the one, if any, which says that another follows.
    mask: u32,
    more: u32,
    width: u8,
}

impl Encoding {
    const fn fixed(width: u8) -> Encoding {
        Encoding { literal: 0, mask: ((1u64 << width) - 1) as u32, more: 0, width }
    }

    const fn variable(width: u8) -> Encoding {
        Encoding { more: 1 << (width - 1), width, ..Encoding::fixed(width - 1) }
    }
}

/// What follows an abbreviation's single fields.
#[derive(Clone, Copy)]
enum Rest {
    Nothing,
    Array(Encoding),
    /// An array of letters, digits, dots and underscores, in six bits each.
    Characters,
    Blob,
}

struct Abbreviation {
    code: Encoding,
    fields: Box<[Encoding]>,
    rest: Rest,
}

/// The abbreviations that every block of some kind begins with.
#[derive(Default)]
pub struct BlockInfo(Vec<(u64, Arc<Abbreviation>)>);

/// A position in a file.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    bytes: &'a [u8],
    /// In bits. Past the end, all bits read as zero, so it is enough to check this once for each record.
    pub position: u64,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8], position: u64) -> Cursor<'a> {
        Cursor { bytes, position }
    }

    /// At least 57 bits.
    #[inline(always)]
    fn peek(&self) -> u64 {
        let start = (self.position / 8) as usize;
        let word = match self.bytes.get(start..start.wrapping_add(8)).and_then(|word| word.try_into().ok()) {
            Some(word) => u64::from_le_bytes(word),
            None => self.last_word(),
        };
        word >> (self.position % 8)
    }

    #[cold]
    fn last_word(self) -> u64 {
        crate::ir::little_endian(self.bytes.get((self.position / 8) as usize..).unwrap_or_default()) as u64
    }

    #[inline(always)]
    pub fn fixed(&mut self, width: u8) -> u64 {
        let number = self.peek() & ((1 << width) - 1);
        self.position += u64::from(width);
        number
    }

    #[inline(always)]
    pub fn variable(&mut self, width: u8) -> u64 {
        self.field(&Encoding::variable(width))
    }

    /// Bits past the 64th are dropped.
    #[inline(always)]
    fn field(&mut self, encoding: &Encoding) -> u64 {
        let mut chunk = self.peek() as u32;
        let (mut number, mut shift) = (encoding.literal | u64::from(chunk & encoding.mask), 0u32);
        self.position += u64::from(encoding.width);
        while chunk & encoding.more != 0 {
            chunk = self.peek() as u32;
            self.position += u64::from(encoding.width);
            shift = shift.saturating_add(u32::from(encoding.width) - 1);
            number |= u64::from(chunk & encoding.mask).unbounded_shl(shift);
        }
        number
    }

    fn align(&mut self) {
        self.position = self.position.next_multiple_of(32);
    }
}

/// What comes next in a block.
pub enum Entry {
    /// With its code. Its fields are in [`Block::fields`].
    Record(u64),
    /// It has been skipped, and can be entered.
    Block(Place),
    End,
}

/// Where a block is.
#[derive(Clone, Copy)]
pub struct Place {
    pub kind: u64,
    width: u8,
    start: u64,
    end: u64,
}

impl Place {
    /// Counted from the start of the file.
    pub fn first_word(&self) -> u64 {
        self.start / 32
    }
}

/// A block that is being read.
pub struct Block<'a> {
    pub cursor: Cursor<'a>,
    end: u64,
    is_file: bool,
    /// Of the number that each entry begins with.
    width: u8,
    abbreviations: Vec<Arc<Abbreviation>>,
    /// Of the last record.
    pub fields: Vec<u64>,
    pub blob: &'a [u8],
}

impl<'a> Block<'a> {
    /// The file itself, after its magic number.
    pub fn top(bytes: &'a [u8]) -> Block<'a> {
        let place = Place { kind: FILE, width: 2, start: 32, end: 8 * bytes.len() as u64 };
        Block::enter(bytes, place, &BlockInfo::default())
    }

    pub fn enter(bytes: &'a [u8], Place { kind, width, start, end }: Place, info: &BlockInfo) -> Block<'a> {
        let abbreviations = info.0.iter().filter(|it| it.0 == kind).map(|it| it.1.clone()).collect();
        Block {
            cursor: Cursor::new(bytes, start),
            end,
            is_file: kind == FILE,
            width,
            abbreviations,
            fields: Vec::with_capacity(32),
            blob: &[],
        }
    }

    pub fn bits_left(&self) -> u64 {
        self.end.saturating_sub(self.cursor.position)
    }

    #[inline(never)]
    pub fn next(&mut self) -> Result<Entry> {
        self.next_inline()
    }

    /// For the one loop that reads nearly all records.
    #[inline(always)]
    pub fn next_inline(&mut self) -> Result<Entry> {
        loop {
            // A copy stays in registers while the fields are stored.
            let mut cursor = self.cursor;
            let entry = match cursor.fixed(self.width) {
                END_BLOCK => self.end_at(cursor)?,
                ENTER_BLOCK => Entry::Block(skip_block(&mut cursor)?),
                DEFINE_ABBREVIATION => {
                    self.cursor = cursor;
                    self.define_abbreviation()?;
                    continue;
                }
                PLAIN_RECORD => {
                    let code = cursor.variable(6);
                    self.fields.clear();
                    let count = self.length(&mut cursor)?;
                    for _ in 0..count {
                        self.fields.push(cursor.variable(6));
                    }
                    Entry::Record(code)
                }
                number => Entry::Record(self.abbreviated_record(&mut cursor, number)?),
            };
            self.cursor = cursor;
            return if cursor.position <= self.end { Ok(entry) } else { Err(damaged("a block ends too soon")) };
        }
    }

    /// The code of the next record. Blocks are passed over.
    pub fn next_record(&mut self) -> Result<Option<u64>> {
        loop {
            match self.next()? {
                Entry::Record(code) => return Ok(Some(code)),
                Entry::Block(_) => {}
                Entry::End => return Ok(None),
            }
        }
    }

    /// Reads this block as the one that has the abbreviations for others.
    pub fn into_info(mut self) -> Result<BlockInfo> {
        const SET_KIND: u64 = 1;
        const MOST: usize = 256;
        let (mut info, mut kind) = (BlockInfo::default(), u64::MAX);
        loop {
            let code = self.next_record()?;
            info.0.extend(self.abbreviations.drain(..).map(|abbreviation| (kind, abbreviation)));
            match (code, self.fields.first()) {
                _ if info.0.len() > MOST => return Err(damaged("there are too many abbreviations")),
                (Some(SET_KIND), Some(&next)) => kind = next,
                (Some(_), _) => {}
                (None, _) => return Ok(info),
            }
        }
    }

    /// Only the file itself can have padding after its end.
    fn end_at(&self, cursor: Cursor) -> Result<Entry> {
        let is_whole = self.is_file || cursor.position.next_multiple_of(32) == self.end;
        if is_whole { Ok(Entry::End) } else { Err(damaged("a block is not as long as it says")) }
    }

    /// A count of things that take at least a bit each.
    #[inline(always)]
    fn length(&self, cursor: &mut Cursor) -> Result<usize> {
        let length = cursor.variable(6);
        let fits = length <= self.end.saturating_sub(cursor.position);
        if fits { Ok(length as usize) } else { Err(damaged("a record is longer than its block")) }
    }

    #[inline(always)]
    fn abbreviated_record(&mut self, cursor: &mut Cursor<'a>, number: u64) -> Result<u64> {
        let abbreviation = self.abbreviations.get(number as usize - 4);
        let abbreviation = abbreviation.ok_or_else(|| damaged("an abbreviation is not defined"))?;
        let code = cursor.field(&abbreviation.code);
        self.fields.clear();
        for encoding in &abbreviation.fields {
            self.fields.push(cursor.field(encoding));
        }
        match abbreviation.rest {
            Rest::Nothing => {}
            Rest::Array(encoding) => {
                for _ in 0..self.length(cursor)? {
                    self.fields.push(cursor.field(&encoding));
                }
            }
            Rest::Characters => {
                const CHARACTERS: &[u8; 64] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";
                for _ in 0..self.length(cursor)? {
                    self.fields.push(CHARACTERS[cursor.fixed(6) as usize % 64].into());
                }
            }
            Rest::Blob => {
                let size = self.length(cursor)?;
                cursor.align();
                let rest = cursor.bytes.get((cursor.position / 8) as usize..).unwrap_or_default();
                self.blob = rest.get(..size).unwrap_or_default();
                cursor.position += 8 * size as u64;
                cursor.align();
            }
        }
        Ok(code)
    }

    #[inline(never)]
    fn define_abbreviation(&mut self) -> Result<()> {
        const MOST_FIELDS: u64 = 64;
        let (cursor, malformed) = (&mut self.cursor, || damaged("an abbreviation is malformed"));
        let count = cursor.variable(5);
        let (mut fields, mut is_array, mut rest) = (Vec::new(), false, Rest::Nothing);
        for remaining in (0..count.min(MOST_FIELDS + 1)).rev() {
            if cursor.fixed(1) == 1 {
                fields.push(Encoding { literal: cursor.variable(8), ..Encoding::default() });
                continue;
            }
            match cursor.fixed(3) {
                kind @ (1 | 2) => fields.push(match (kind, cursor.variable(5)) {
                    (_, 0) => Encoding::default(),
                    (1, width @ 1..=WIDEST) => Encoding::fixed(width as u8),
                    (2, width @ 2..=WIDEST) => Encoding::variable(width as u8),
                    _ => return Err(malformed()),
                }),
                3 if remaining == 1 => is_array = true,
                4 if is_array => (is_array, rest) = (false, Rest::Characters),
                4 => return unknown!("a record with a single character"),
                5 if remaining == 0 && !is_array => rest = Rest::Blob,
                _ => return Err(malformed()),
            }
        }
        let rest = match fields.pop_if(|_| is_array) {
            Some(Encoding { width: 0, .. }) => return Err(malformed()),
            Some(element) => Rest::Array(element),
            None => rest,
        };
        let (&code, fields) = fields.split_first().filter(|_| count <= MOST_FIELDS).ok_or_else(malformed)?;
        self.abbreviations.push(Arc::new(Abbreviation { code, fields: fields.into(), rest }));
        Ok(())
    }
}

fn skip_block(cursor: &mut Cursor) -> Result<Place> {
    let (kind, width) = (cursor.variable(8), cursor.variable(4));
    cursor.align();
    let words = cursor.fixed(32);
    let start = cursor.position;
    cursor.position += 32 * words;
    if (2..=WIDEST).contains(&width) {
        Ok(Place { kind, width: width as u8, start, end: cursor.position })
    } else {
        Err(damaged("a block's header is malformed"))
    }
}

/// A record's fields, to be taken one by one.
pub struct Fields<'a>(pub &'a [u64]);

impl<'a> Fields<'a> {
    #[inline]
    pub fn next(&mut self) -> Result<u64> {
        self.0.split_off_first().copied().ok_or_else(|| damaged("a record is too short"))
    }

    /// For one that older versions do not write.
    #[inline]
    pub fn next_or_zero(&mut self) -> u64 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    pub fn take(&mut self, count: u64) -> Result<&'a [u64]> {
        self.0.split_off(..count as usize).ok_or_else(|| damaged("a record is too short"))
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Passes over the two ends of a range of integers.
    pub fn skip_range(&mut self, bits: u64) -> Result<()> {
        let count = if bits > 64 { self.next().map(|words| (words & 0xffff_ffff) + (words >> 32))? } else { 2 };
        self.take(count).map(drop)
    }
}

/// Text is written with a field for each byte.
pub fn text_of(fields: &[u64]) -> Box<[u8]> {
    fields.iter().map(|&field| field as u8).collect()
}

/// A signed number has its sign in the lowest bit. There is no negative zero, so that means the least number.
#[inline]
pub fn signed(field: u64) -> i64 {
    match field {
        1 => i64::MIN,
        _ if field & 1 == 0 => (field >> 1) as i64,
        _ => -((field >> 1) as i64),
    }
}

/// An entry of a table that a field names.
#[inline]
pub fn entry<'t, T>(table: &'t [T], index: u64, what: &str) -> Result<&'t T> {
    table.get(index as usize).ok_or_else(|| damaged(format_args!("there is no {what} {index}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_across_bytes_and_past_the_end() {
        // 5 in three bits, and then 100 in chunks of four: 0b1100, 0b1100, 0b0001.
        let bytes = (0b0001_1100_1100u16 << 3 | 0b101).to_le_bytes();
        let mut cursor = Cursor::new(&bytes, 0);
        assert_eq!((cursor.fixed(3), cursor.variable(4), cursor.position), (5, 100, 15));
        assert_eq!((cursor.fixed(32), cursor.variable(6)), (0, 0));
        assert_eq!(Cursor::new(&[0xff; 40], 0).variable(6), u64::MAX);
    }
}
