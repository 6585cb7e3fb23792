//! Prints the lines of standard input that match a regular expression, which it compiles to machine code:
//!
//! ```text
//! cargo run --release --example grep 'fn [a-z_]+\((&self|self)' < src/lib.rs
//! ```
//!
//! The expression may have `|`, `*`, `+`, `?`, brackets, `.`, classes and backslashes. It becomes an automaton whose states are sets
//! of its characters, as Glushkov described. Each state then becomes a block of IR that reads a byte and jumps to the next.

use std::error::Error;
use std::fmt::Write as _;
use std::io::{Read, Write};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Some of the expression's characters and classes, a bit for each.
type Positions = u128;

const MOST_STATES: usize = 10_000;

/// How the matches of a part of the expression begin and end.
#[derive(Clone, Copy)]
struct Part {
    first: Positions,
    last: Positions,
    may_be_empty: bool,
}

struct Automaton<'a> {
    unread: &'a [u8],
    /// For each byte, the positions that accept it.
    accepting: [Positions; 256],
    /// For each position, those that may come next.
    following: Vec<Positions>,
}

impl Automaton<'_> {
    fn eat(&mut self, byte: u8) -> bool {
        self.unread.first() == Some(&byte) && self.next().is_ok()
    }

    fn next(&mut self) -> Result<u8> {
        Ok(*self.unread.split_off_first().ok_or("the expression ends too soon")?)
    }

    fn alternatives(&mut self) -> Result<Part> {
        let mut all = self.sequence()?;
        while self.eat(b'|') {
            let Part { first, last, may_be_empty } = self.sequence()?;
            all =
                Part { first: all.first | first, last: all.last | last, may_be_empty: all.may_be_empty | may_be_empty };
        }
        Ok(all)
    }

    fn sequence(&mut self) -> Result<Part> {
        let mut all = Part { first: 0, last: 0, may_be_empty: true };
        while !matches!(self.unread, [] | [b'|' | b')', ..]) {
            let next = self.repetition()?;
            self.connect(all.last, next.first);
            all.first |= if all.may_be_empty { next.first } else { 0 };
            all.last = next.last | if next.may_be_empty { all.last } else { 0 };
            all.may_be_empty &= next.may_be_empty;
        }
        Ok(all)
    }

    fn repetition(&mut self) -> Result<Part> {
        let mut part = self.atom()?;
        while let [operator @ (b'*' | b'+' | b'?'), rest @ ..] = self.unread {
            self.unread = rest;
            part.may_be_empty |= *operator != b'+';
            if *operator != b'?' {
                self.connect(part.last, part.first);
            }
        }
        Ok(part)
    }

    fn atom(&mut self) -> Result<Part> {
        let bytes = match self.next()? {
            b'(' => {
                let inner = self.alternatives()?;
                return if self.eat(b')') { Ok(inner) } else { Err("a bracket is not closed".into()) };
            }
            b'[' => self.class()?,
            b'.' => Vec::from_iter(0..=255),
            b'\\' => vec![self.next()?],
            byte if b"*+?^${".contains(&byte) => return Err(format!("unexpected '{}'", byte as char).into()),
            byte => vec![byte],
        };
        let position = Positions::checked_shl(1, self.following.len() as u32).ok_or("the expression is too long")?;
        self.following.push(0);
        for byte in bytes.into_iter().filter(|&byte| byte != b'\n') {
            self.accepting[usize::from(byte)] |= position;
        }
        Ok(Part { first: position, last: position, may_be_empty: false })
    }

    fn class(&mut self) -> Result<Vec<u8>> {
        let is_negated = self.eat(b'^');
        let mut members = Vec::new();
        while !self.eat(b']') {
            let low = self.next()?;
            members.extend(low..=if self.eat(b'-') { self.next()? } else { low });
        }
        Ok((0..=255).filter(|byte| members.contains(byte) != is_negated).collect())
    }

    fn connect(&mut self, from: Positions, to: Positions) {
        for (position, following) in self.following.iter_mut().enumerate() {
            *following |= if from >> position & 1 == 1 { to } else { 0 };
        }
    }

    fn after(&self, state: Positions) -> Positions {
        let positions = (0..self.following.len()).filter(|position| state >> position & 1 == 1);
        positions.fold(0, |all, position| all | self.following[position])
    }
}

/// Writes `search`, which goes through a text and calls `print_line` for each line that matches.
fn translate(expression: &str) -> Result<String> {
    let mut automaton = Automaton { unread: expression.as_bytes(), accepting: [0; 256], following: Vec::new() };
    let whole = automaton.alternatives()?;
    if !automaton.unread.is_empty() {
        return Err("a bracket is not opened".into());
    }
    let mut ir = String::from(
        "declare i64 @print_line(ptr, i64)
        define void @search(ptr %search, ptr %text, i64 %size) {
          %cursor = alloca i64
          store i64 0, ptr %cursor
          br label %state0
        done:
          ret void
        matched:
          %end = load i64, ptr %cursor
          %next_line = call i64 @print_line(ptr %search, i64 %end)
          store i64 %next_line, ptr %cursor
          br label %state0\n",
    );
    let mut states: Vec<Positions> = vec![0];
    let mut n = 0;
    while let Some(&state) = states.get(n) {
        // A match may begin anywhere.
        let candidates = whole.first | automaton.after(state);
        let targets = automaton.accepting.map(|accepting| match candidates & accepting {
            next if whole.may_be_empty || next & whole.last != 0 => "matched".to_owned(),
            next => format!("state{}", number_of(next, &mut states)),
        });
        // The bytes that the expression does not name all go where this one does.
        let default = &targets[255];
        writeln!(
            ir,
            "state{n}:
              %at{n} = load i64, ptr %cursor
              %more{n} = icmp ult i64 %at{n}, %size
              br i1 %more{n}, label %read{n}, label %done
            read{n}:
              %address{n} = getelementptr i8, ptr %text, i64 %at{n}
              %byte{n} = load i8, ptr %address{n}
              %after{n} = add i64 %at{n}, 1
              store i64 %after{n}, ptr %cursor
              switch i8 %byte{n}, label %{default} ["
        )?;
        for (byte, target) in targets.iter().enumerate().filter(|(_, target)| *target != default) {
            writeln!(ir, "i8 {}, label %{target}", byte as i8)?;
        }
        ir += "]\n";
        n += 1;
        if states.len() > MOST_STATES {
            return Err("the expression has too many states".into());
        }
    }
    Ok(ir + "}")
}

fn number_of(state: Positions, states: &mut Vec<Positions>) -> usize {
    states.iter().position(|&known| known == state).unwrap_or_else(|| {
        states.push(state);
        states.len() - 1
    })
}

struct Search<'a> {
    text: &'a [u8],
    output: Vec<u8>,
}

/// Takes the line in which a match has ended, and gives the offset of the next.
unsafe extern "C" fn print_line(search: *mut Search, end_of_match: usize) -> usize {
    // SAFETY: the generated code passes on what `main` gave it.
    let Search { text, output } = unsafe { &mut *search };
    let (before, after) = text.split_at(end_of_match - 1);
    let start = before.iter().rposition(|&byte| byte == b'\n').map_or(0, |newline| newline + 1);
    let end = before.len() + after.iter().position(|&byte| byte == b'\n').unwrap_or(after.len());
    output.extend(&text[start..end]);
    output.push(b'\n');
    end + 1
}

fn main() -> Result<()> {
    let ir = translate(&std::env::args().nth(1).ok_or("usage: grep EXPRESSION < FILE")?)?;
    let mut text = Vec::new();
    std::io::stdin().read_to_end(&mut text)?;

    let session = jitney::Session::new()?;
    session.define("print_line", print_line as unsafe extern "C" fn(_, _) -> usize)?;
    let module = session.add(&ir)?;
    let function = module.function::<unsafe extern "C" fn(*mut _, *const u8, usize)>("search")?;

    let mut search = Search { text: &text, output: Vec::new() };
    // SAFETY: the code reads only within the text, and declares `print_line` as it is.
    unsafe { function.call(&raw mut search, text.as_ptr(), text.len()) };
    Ok(std::io::stdout().write_all(&search.output)?)
}
