//! Text as tokens, one at a time, and errors that point into it.

use std::borrow::Cow;
use std::fmt::Display;

use memchr::{memchr, memchr2, memchr3, memmem, memrchr, memrchr3};

use crate::error::{Code, Error, Escaped, Result};

/// What [`Lexer::text`] is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Token {
    /// A keyword or a type.
    Word,
    /// An integer or a float, as it is spelled.
    Number,
    /// In quotes, which are not part of it. It may have escapes.
    String,
    /// After `%`.
    Local,
    /// After `@`.
    Global,
    /// Before `:`.
    Label,
    /// After `!`. It is empty if a brace or a string follows.
    Metadata,
    /// After `#`: an attribute group's number, or the kind of a debug record.
    Hash,
    /// After `$`.
    Comdat,
    /// Any other byte, such as a comma. A string with no end is its quote.
    Mark(u8),
    End,
}

/// The name of a local, a global, a block or a type. `%1` and `%"1"` differ.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Name<'a> {
    Numbered(u32),
    Named(Cow<'a, [u8]>),
}

/// The current token.
#[derive(Clone)]
pub struct Lexer<'a> {
    source: &'a [u8],
    pub token: Token,
    pub text: &'a [u8],
    is_quoted: bool,
    /// Where it begins and ends in the source.
    pub start: usize,
    end: usize,
}

/// So many bytes are checked for at once.
const WINDOW: usize = 48;

const IN_NAME: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0u8);
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'$' | b'.' | b'_' | b'-');
        byte += 1;
    }
    table
};

#[inline(always)]
pub fn is_in_name(byte: u8) -> bool {
    IN_NAME[usize::from(byte)]
}

impl<'a> Lexer<'a> {
    /// At the first token from some offset on.
    pub fn at(source: &'a [u8], offset: usize) -> Lexer<'a> {
        let mut lexer = Lexer { source, token: Token::End, text: &[], is_quoted: false, start: offset, end: offset };
        lexer.advance();
        lexer
    }

    /// Another lexer for the same source.
    pub fn moved_to(&self, offset: usize) -> Lexer<'a> {
        Lexer::at(self.source, offset)
    }

    pub fn source_size(&self) -> usize {
        self.source.len()
    }

    /// Takes the common tokens itself: a comma, and a short word, number or name after at most a space.
    pub fn advance(&mut self) {
        let Some(window) = self.source.get(self.end..).and_then(<[u8]>::first_chunk::<WINDOW>) else {
            return self.advance_slowly();
        };
        let skipped = match window {
            [b' ', ..] => 1,
            [b'\n', b' ', b' ', ..] => 3,
            _ => 0,
        };
        let (token, first) = match window[skipped] {
            b'a'..=b'z' => (Token::Word, skipped),
            b'%' => (Token::Local, skipped + 1),
            b'@' => (Token::Global, skipped + 1),
            b'0'..=b'9' => (Token::Number, skipped),
            mark @ (b',' | b'=' | b'(' | b')') => {
                (self.token, self.start) = (Token::Mark(mark), self.end + skipped);
                self.end = self.start + 1;
                return;
            }
            _ => return self.advance_slowly(),
        };
        let mut end = first;
        while end < WINDOW - 1 && is_in_name(window[end]) {
            end += 1;
        }
        if !matches!(window[end], b' ' | b',' | b'\n' | b'(' | b')') {
            return self.advance_slowly();
        }
        (self.token, self.text, self.is_quoted) = (token, &window[first..end], false);
        (self.start, self.end) = (self.end + skipped, self.end + end);
    }

    #[inline(never)]
    fn advance_slowly(&mut self) {
        let (source, mut at) = (self.source, self.end);
        let first = loop {
            match source.get(at) {
                Some(b' ' | b'\n' | b'\r' | b'\t' | 0) => at += 1,
                Some(&first @ (b';' | b'/')) => match end_of_comment(source, at) {
                    Some(end) => at = end,
                    None => break first,
                },
                Some(&first) => break first,
                None => {
                    return (self.token, self.text, self.start, self.end) =
                        (Token::End, &[], source.len(), source.len());
                }
            }
        };
        (self.start, self.is_quoted) = (at, false);
        self.token = match first {
            b'%' => self.name(at + 1, Token::Local),
            b'@' => self.name(at + 1, Token::Global),
            b'!' => self.run(at + 1, Token::Metadata),
            b'#' => self.run(at + 1, Token::Hash),
            b'$' if source.get(at + 1) == Some(&b'"') => self.name(at + 1, Token::Comdat),
            _ if is_in_name(first) || first == b'"' || first == b'+' => self.word(at, first),
            _ => {
                self.end = at + 1;
                Token::Mark(first)
            }
        };
    }

    #[inline(always)]
    fn end_of_run(&self, mut at: usize) -> usize {
        while self.source.get(at).is_some_and(|&byte| is_in_name(byte)) {
            at += 1;
        }
        at
    }

    #[inline(always)]
    fn run(&mut self, start: usize, token: Token) -> Token {
        self.end = self.end_of_run(start);
        // Only a name of metadata has escapes outside quotes.
        while token == Token::Metadata && self.source.get(self.end) == Some(&b'\\') {
            self.end = self.end_of_run(self.end + 1);
        }
        self.text = &self.source[start..self.end];
        token
    }

    #[inline(always)]
    fn name(&mut self, start: usize, token: Token) -> Token {
        if self.source.get(start) != Some(&b'"') {
            return self.run(start, token);
        }
        let rest = &self.source[start + 1..];
        let length = memchr(b'"', rest);
        (self.text, self.is_quoted) = (&rest[..length.unwrap_or(0)], true);
        self.end = length.map_or(self.source.len(), |length| start + length + 2);
        if length.is_some() { token } else { Token::Mark(b'"') }
    }

    /// Or a number, a string or a label.
    #[inline(always)]
    fn word(&mut self, start: usize, first: u8) -> Token {
        let token = match first {
            b'"' => self.name(start, Token::String),
            b'0'..=b'9' | b'-' | b'+' => {
                self.end = self.end_of_run(start + 1);
                // The sign of an exponent.
                if self.source.get(self.end) == Some(&b'+') {
                    self.end = self.end_of_run(self.end + 1);
                }
                self.text = &self.source[start..self.end];
                Token::Number
            }
            _ => self.run(start, Token::Word),
        };
        if self.source.get(self.end) == Some(&b':') {
            self.end += 1;
            Token::Label
        } else if first == b'$' {
            self.text = &self.text[1..];
            Token::Comdat
        } else {
            token
        }
    }

    /// The token's text with its escapes undone: `\\`, and a backslash with two hexadecimal digits.
    pub fn unescaped(&self) -> Cow<'a, [u8]> {
        if !self.text.contains(&b'\\') {
            return self.text.into();
        }
        let (mut bytes, mut rest) = (Vec::with_capacity(self.text.len()), self.text);
        let digit = |byte: &u8| char::from(*byte).to_digit(16);
        while let Some(&first) = rest.first() {
            let (byte, length) = match rest {
                [b'\\', b'\\', ..] => (b'\\', 2),
                [b'\\', high, low, ..] => {
                    digit(high).zip(digit(low)).map_or((first, 1), |(high, low)| ((high << 4 | low) as u8, 3))
                }
                _ => (first, 1),
            };
            bytes.push(byte);
            rest = &rest[length..];
        }
        bytes.into()
    }

    /// The token as a name.
    #[inline]
    pub fn as_name(&self) -> Name<'a> {
        match decimal(self.text).map(u32::try_from) {
            Some(Ok(number)) if !self.is_quoted => Name::Numbered(number),
            _ if self.is_quoted => Name::Named(self.unescaped()),
            _ => Name::Named(self.text.into()),
        }
    }

    #[inline]
    pub fn is(&self, mark: u8) -> bool {
        self.token == Token::Mark(mark)
    }

    /// The token if it is a word, and otherwise nothing.
    #[inline]
    pub fn keyword(&self) -> &'a [u8] {
        if self.token == Token::Word { self.text } else { b"" }
    }

    /// Passes over a mark if it is there.
    #[inline]
    pub fn eat(&mut self, mark: u8) -> bool {
        let is_there = self.is(mark);
        if is_there {
            self.advance();
        }
        is_there
    }

    /// The source from the token on.
    #[inline(always)]
    pub fn rest(&self) -> &'a [u8] {
        &self.source[self.start..]
    }

    /// Goes to the first token of what is left of that.
    #[inline(always)]
    pub fn resume(&mut self, rest: &[u8]) {
        self.end = self.source.len() - rest.len();
        self.advance();
    }

    #[inline]
    pub fn eat_word(&mut self, word: &str) -> bool {
        let is_there = self.keyword() == word.as_bytes();
        if is_there {
            self.advance();
        }
        is_there
    }

    /// Passes over one of some words, and gives its position among them.
    #[inline]
    pub fn eat_one_of<'w>(&mut self, words: impl IntoIterator<Item = &'w str>) -> Option<usize> {
        let word = Some(self.keyword()).filter(|word| !word.is_empty())?;
        let position = words.into_iter().position(|it| it.as_bytes() == word)?;
        self.advance();
        Some(position)
    }

    #[inline]
    pub fn expect(&mut self, mark: u8) -> Result<()> {
        if self.eat(mark) { Ok(()) } else { self.expected(format_args!("'{}'", char::from(mark))) }
    }

    #[inline]
    pub fn expect_word(&mut self, word: &str) -> Result<()> {
        if self.eat_word(word) { Ok(()) } else { self.expected(format_args!("'{word}'")) }
    }

    /// Takes an unsigned number.
    #[inline]
    pub fn count(&mut self) -> Result<u64> {
        let Some(number) = decimal(self.text).filter(|_| self.token == Token::Number) else {
            return self.expected("a number");
        };
        self.advance();
        Ok(number)
    }

    /// Takes a string.
    pub fn string(&mut self) -> Result<Cow<'a, [u8]>> {
        if self.token != Token::String {
            return self.expected("a string");
        }
        let string = self.unescaped();
        self.advance();
        Ok(string)
    }

    /// Passes over all from an opening bracket to the one that closes it, far faster than tokens could be made.
    pub fn skip_brackets(&mut self, open: u8, close: u8) -> Result<()> {
        if !self.is(open) {
            return self.expected(format_args!("'{}'", char::from(open)));
        }
        let (source, mut at, mut depth, mut next_mark) = (self.source, self.end, 1usize, 0);
        while depth > 0 {
            if next_mark < at {
                let Some(distance) = source.get(at..).and_then(|rest| memchr3(open, close, b'"', rest)) else {
                    return self.fail(format_args!("this '{}' is never closed", char::from(open)));
                };
                next_mark = at + distance;
            }
            // That or a slash may be in a comment. Most comments hold neither, and so need not be looked for.
            let found = memchr(b'/', &source[at..next_mark]).map_or(next_mark, |distance| at + distance);
            let last = memrchr3(b';', b'\n', b'\r', &source[at..found]).map(|distance| at + distance);
            at = match (last.filter(|&last| source[last] == b';'), source[found]) {
                (Some(comment), _) => end_of_comment(source, comment).unwrap_or(found + 1),
                (_, b'/') => end_of_comment(source, found).unwrap_or(found + 1),
                (_, b'"') => memchr(b'"', &source[found + 1..]).map_or(source.len(), |length| found + length + 2),
                (_, bracket) => {
                    depth = if bracket == open { depth + 1 } else { depth - 1 };
                    found + 1
                }
            };
        }
        self.end = at;
        self.advance();
        Ok(())
    }

    /// Passes over parentheses if they are there.
    #[inline]
    pub fn skip_arguments(&mut self) -> Result<()> {
        if self.is(b'(') { self.skip_brackets(b'(', b')') } else { Ok(()) }
    }

    #[cold]
    pub fn expected<T>(&self, what: impl Display) -> Result<T> {
        self.fail(format_args!("expected {what}"))
    }

    /// Fails at the current token.
    #[cold]
    pub fn fail<T>(&self, message: impl Display) -> Result<T> {
        Err(Error::new(Code::InvalidIr, message))
    }

    /// Adds a place to an error: the line and the column, and the line itself with a mark under that column.
    #[cold]
    pub fn locate(&self, error: Error) -> Error {
        const MOST_SHOWN: usize = 120;
        let (before, after) = self.source.split_at(self.start.min(self.source.len()));
        let line = memchr::memchr_iter(b'\n', before).count() + 1;
        let head = &before[memrchr(b'\n', before).map_or(0, |end| end + 1)..];
        let head = head.strip_prefix(super::BYTE_ORDER_MARK).unwrap_or(head);
        let (column, tail) = (head.len() + 1, &after[..memchr2(b'\n', b'\r', after).unwrap_or(after.len())]);
        if error.code() == Code::Unsupported {
            return error.within(format_args!("line {line}"));
        }
        let shown = |text: &[u8]| {
            Escaped(&Vec::from_iter(text.iter().map(|&it| if it == b'\t' { b' ' } else { it }))).to_string()
        };
        let (head, tail) =
            (shown(&head[head.len().saturating_sub(MOST_SHOWN)..]), shown(&tail[..tail.len().min(MOST_SHOWN)]));
        let placed = Error::new(error.code(), format_args!("{error} at line {line}, column {column}"));
        placed.showing(format_args!("{head}{tail}")).showing(format_args!("{:1$}^", "", head.chars().count()))
    }
}

#[inline]
fn end_of_comment(source: &[u8], at: usize) -> Option<usize> {
    match &source[at..] {
        [b';', rest @ ..] => Some(at + 1 + memchr2(b'\n', b'\r', rest).unwrap_or(rest.len())),
        [b'/', b'*', rest @ ..] => Some(at + 2 + memmem::find(rest, b"*/").map_or(rest.len(), |length| length + 2)),
        _ => None,
    }
}

/// The value of some digits, if they are digits and it fits.
#[inline]
pub fn decimal(digits: &[u8]) -> Option<u64> {
    let add = |number: u64, digit: &u8| {
        let digit = Some(digit.wrapping_sub(b'0')).filter(|&digit| digit < 10)?;
        number.checked_mul(10)?.checked_add(digit.into())
    };
    if digits.is_empty() { None } else { digits.iter().try_fold(0, add) }
}

impl Name<'_> {
    pub fn into_owned(self) -> Name<'static> {
        match self {
            Name::Numbered(number) => Name::Numbered(number),
            Name::Named(name) => Name::Named(name.into_owned().into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_way_to_a_token_agrees_with_the_slow_one() {
        let pieces =
            [" ", "\n  ", "%", "a", "7", ",", "(", ")", ":", "+", "\"", "x.y", "@", ";", "Z", &"w".repeat(WINDOW - 4)];
        let mut random = fastrand::Rng::with_seed(1);
        let source: String = (0..20_000).map(|_| pieces[random.usize(..pieces.len())]).collect();
        for offset in 0..source.len() {
            let mut quick = Lexer { end: offset, ..Lexer::at(source.as_bytes(), 0) };
            let mut slow = quick.clone();
            quick.advance();
            slow.advance_slowly();
            assert!((quick.token, quick.start, quick.end, quick.text) == (slow.token, slow.start, slow.end, slow.text));
        }
    }

    #[test]
    fn brackets_in_strings_and_comments_do_not_count() {
        for inside in ["{}", "\"}\"", "; }\n", "; \" /* \r", "/* \n } ; */", "a / b", "\";\" {}", "; a\n{ ; b } \n}"] {
            let source = format!("{{ {inside} }} next }}");
            let mut lexer = Lexer::at(source.as_bytes(), 0);
            lexer.skip_brackets(b'{', b'}').unwrap();
            assert_eq!(lexer.text, b"next", "{inside}");
        }
    }
}
