//! Tells inputs apart by their content.

use super::text::is_source_code;
use crate::error::{Result, error};
use crate::ir::is_bitcode;
use crate::link::{is_program, is_script};

/// What some bytes are.
#[allow(missing_docs)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum InputKind {
    Object,
    Archive,
    SharedLibrary,
    Script,
    /// Text or bitcode.
    Ir,
}

impl InputKind {
    /// Fails with advice for what is none of these.
    pub fn of(bytes: &[u8]) -> Result<InputKind> {
        let foreign = |format: &str| {
            let host = crate::os::TRIPLE.to_string_lossy();
            Err(error!(
                WrongTarget,
                "this is a {format} file, but only ELF objects run on Linux; compile with --target={host}"
            ))
        };
        let mistaken = |what: &str, advice: &str| Err(error!(InvalidObject, "the input is {what}; {advice}"));
        match bytes {
            [] => mistaken("empty", "check the step that should have made it"),
            [0x7f, b'E', b'L', b'F', ..] if is_program(bytes) => {
                mistaken("an executable", "compile with -c for an object")
            }
            [0x7f, b'E', b'L', b'F', 2, 1, _, _, _, _, _, _, _, _, _, _, 3, 0, ..] => Ok(InputKind::SharedLibrary),
            [0x7f, b'E', b'L', b'F', ..] | [0x7f] | [0x7f, b'E'] | [0x7f, b'E', b'L'] => Ok(InputKind::Object),
            [b'!', b'<', ..] => Ok(InputKind::Archive),
            _ if is_bitcode(bytes) => Ok(InputKind::Ir),
            [0xce | 0xcf, 0xfa, 0xed, 0xfe, ..] | [0xca, 0xfe, 0xba, 0xbe, ..] => foreign("Mach-O"),
            [0x64, 0x86 | 0xaa, ..] | [0x4c, 0x01, ..] | [b'M', b'Z', ..] => foreign("COFF"),
            [0, b'a', b's', b'm', ..] => foreign("WebAssembly"),
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => mistaken("UTF-16 text", "save it as UTF-8"),
            [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] | [0xfd, b'7', b'z', ..] | [b'P', b'K', 3, 4, ..] => {
                mistaken("compressed", "unpack it first")
            }
            // C hosts often count the zero that ends a string.
            [text @ .., _] if text[..text.len().min(256)].contains(&0) => {
                Err(error!(InvalidObject, "the input is not LLVM IR, an ELF object or an archive"))
            }
            _ if is_script(bytes) => Ok(InputKind::Script),
            _ if is_source_code(bytes) => mistaken("source code", "compile it first, as with `clang -c -emit-llvm`"),
            _ => Ok(InputKind::Ir),
        }
    }
}

/// Whether an input would be taken for text IR or bitcode.
pub fn is_ir(bytes: &[u8]) -> bool {
    matches!(InputKind::of(bytes), Ok(InputKind::Ir))
}
