//! Comments in text IR that say which errors a run must give: `; expected-error {{part of the message}}`.
//!
//! One is for its own line, or with `@+N` or `@-N` for a line nearby, or with `@*` for any place.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::error::{Code, Error, Escaped, Quoted, Result, error};

const MARK: &str = "expected-error";

#[derive(Default)]
pub struct Expectations(Vec<Expectation>);

struct Expectation {
    file: PathBuf,
    own_line: u32,
    /// `None` for any line of any file.
    line: Option<u32>,
    text: String,
    is_met: bool,
}

impl Expectations {
    pub fn read(&mut self, file: &Path, text: &str) -> Result<()> {
        for (line, own_line) in text.lines().zip(1u32..) {
            for rest in comment_of(line).split(MARK).skip(1) {
                let malformed = || {
                    let place = format!("{}:{own_line}", Escaped(file.as_os_str().as_bytes()));
                    error!(InvalidArgument, "{place}: write {MARK}, perhaps @+N, @-N or @*, and then {{{{text}}}}")
                };
                let (line, text) = parse(rest, own_line).ok_or_else(malformed)?;
                self.0.push(Expectation { file: file.into(), own_line, line, text: text.to_owned(), is_met: false });
            }
        }
        Ok(())
    }

    /// Uses up an expectation of an error at a line, if there is one. The nearest fit goes first.
    pub fn meet(&mut self, file: &Path, line: u32, message: &str) -> bool {
        let is_there = |it: &Expectation| {
            it.line == Some(line)
                && (it.file == *super::STANDARD_INPUT || it.file.ends_with(file) || file.ends_with(&it.file))
        };
        let open = self.0.iter_mut().filter(|it| !it.is_met && message.contains(&it.text));
        let best = open.filter(|it| it.line.is_none() || is_there(it)).min_by_key(|it| it.line.is_none());
        best.map(|it| it.is_met = true).is_some()
    }

    /// Whether each of the errors in a failure to compile or link was expected.
    pub fn meet_failure(&mut self, failure: &Error) -> bool {
        let mut message = failure.to_string();
        // Jitney's error and LLVM's first are the same one, and a comment may quote either.
        if let Some((ours, llvms)) = message.split_once("LLVM says: ") {
            message = format!("{} {llvms}", ours.lines().next().unwrap_or_default());
        }
        // The lines between are what the verifier quotes, and suggestions.
        let begins_error = |line: &&str| match failure.code() {
            Code::InvalidIr => line.starts_with(char::is_uppercase),
            _ => line.contains("symbol '"),
        };
        let errors = message.lines().take(1).chain(message.lines().skip(1).filter(begins_error));
        errors.filter(|error| !self.meet_part(error)).count() == 0
    }

    /// Only the parser gives a line; other errors meet all that they fit.
    fn meet_part(&mut self, message: &str) -> bool {
        let line = message.rsplit_once(" at line ").and_then(|(_, rest)| rest.split(',').next()?.parse().ok());
        let is_there = |it: &Expectation| {
            let is_in_file = message.contains(&Quoted(it.file.as_os_str().as_bytes()).to_string());
            line.is_none() || it.line.is_none() || (it.line == line && is_in_file)
        };
        self.0.iter_mut().filter(|it| message.contains(&it.text) && is_there(it)).map(|it| it.is_met = true).count() > 0
    }

    /// A message for each that was not met.
    pub fn unmet(&self) -> impl Iterator<Item = String> {
        self.0.iter().filter(|it| !it.is_met).map(|Expectation { file, own_line, text, .. }| {
            let file = Escaped(file.as_os_str().as_bytes());
            let text = Quoted(text.as_bytes());
            format!("{file}:{own_line}: the expected error {text} did not come")
        })
    }
}

/// A string of LLVM's has no quotation mark within it.
fn comment_of(line: &str) -> &str {
    let mut is_in_string = false;
    let start = line.find(|character| {
        is_in_string ^= character == '"';
        character == ';' && !is_in_string
    });
    start.map_or("", |start| &line[start..])
}

fn parse(rest: &str, own_line: u32) -> Option<(Option<u32>, &str)> {
    let (place, rest) = rest.split_once("{{")?;
    let line = match place.trim() {
        "" => Some(own_line),
        "@*" => None,
        place => {
            let distance = place.strip_prefix('@').filter(|it| it.starts_with(['+', '-']))?;
            Some(own_line.checked_add_signed(distance.parse().ok()?)?)
        }
    };
    Some((line, rest.rsplit_once("}}")?.0))
}
