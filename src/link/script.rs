//! The linker scripts that stand in for libraries, such as glibc's `libc.so` and `libm.a`. They only list other files.

use crate::error::{Quoted, Result, error};

/// A file that a script names.
#[derive(PartialEq, Eq, Debug)]
pub enum ScriptInput<'a> {
    /// A path, or a name to search for.
    File(&'a [u8]),
    /// What follows `-l`.
    Library(&'a [u8]),
}

/// Whether text begins as a linker script does: with a command in capitals and its opening bracket.
pub fn is_script(text: &[u8]) -> bool {
    let is_command = |word: &[u8]| word.iter().all(|&byte| byte.is_ascii_uppercase() || byte == b'_');
    let mut tokens = Tokens(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text));
    // A semicolon begins a comment of IR.
    !tokens.0.trim_ascii_start().starts_with(b";")
        && tokens.next().is_some_and(is_command)
        && matches!(tokens.next(), Some(b"(" | b"{"))
}

/// The files that a script lists, in order.
pub fn read_script(text: &[u8]) -> Result<Vec<ScriptInput<'_>>> {
    let mut tokens = Tokens(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text));
    let mut inputs = Vec::new();
    while let Some(command) = tokens.next() {
        let lists_inputs = match command {
            b"INPUT" | b"GROUP" => true,
            b"OUTPUT_FORMAT" | b"OUTPUT_ARCH" | b"TARGET" => false,
            _ => return Err(error!(Unsupported, "the linker script command {} is not supported", Quoted(command))),
        };
        let mut depth = 0;
        loop {
            match tokens.next() {
                Some(b"(") => depth += 1,
                Some(b")") if depth == 1 => break,
                Some(b")") if depth > 1 => depth -= 1,
                Some(word) if depth > 0 => {
                    let input = word.strip_prefix(b"-l").map_or(ScriptInput::File(word), ScriptInput::Library);
                    inputs.extend((lists_inputs && word != b"AS_NEEDED").then_some(input));
                }
                _ => return Err(error!(InvalidObject, "the linker script's {} lacks a bracket", Quoted(command))),
            }
        }
    }
    Ok(inputs)
}

/// Words, quoted names and brackets. Commas and semicolons only separate.
struct Tokens<'a>(&'a [u8]);

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let separates = |byte: &u8| byte.is_ascii_whitespace() || b",;".contains(byte);
        loop {
            let (length, skipped) = match self.0 {
                [] => return None,
                [b'/', b'*', rest @ ..] => {
                    self.0 = &rest[memchr::memmem::find(rest, b"*/")? + 2..];
                    continue;
                }
                [first, rest @ ..] if separates(first) => {
                    self.0 = rest;
                    continue;
                }
                [b'"', rest @ ..] => {
                    self.0 = rest;
                    (memchr::memchr(b'"', rest)?, 1)
                }
                [b'(' | b')' | b'{', ..] => (1, 0),
                text => (text.iter().position(|it| separates(it) || b"(){".contains(it)).unwrap_or(text.len()), 0),
            };
            let (token, rest) = self.0.split_at(length);
            self.0 = &rest[skipped..];
            return Some(token);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::ScriptInput::{File, Library};
    use super::*;

    #[test]
    fn inputs_come_in_order() {
        let script = b"/* a ( comment */ OUTPUT_FORMAT(elf64)\r\nGROUP ( a.so,\"b c.a\" AS_NEEDED ( -lm ) );INPUT(d)";
        assert!(is_script(script));
        assert_eq!(read_script(script).unwrap(), [File(b"a.so"), File(b"b c.a"), Library(b"m"), File(b"d")]);
    }

    #[test]
    fn other_text_is_refused() {
        assert!(!is_script(b"; NOTE (a comment)") && !is_script(b"define void @f()") && !is_script(b"/* open"));
        for script in ["GROUP(a", "GROUP a)", "INPUT(a) SECTIONS {}", "INPUT(a))", "INPUT(\"a)"] {
            assert!(read_script(script.as_bytes()).is_err(), "{script}");
        }
    }
}
