//! Tells inputs apart by their content.

use crate::error::{Result, error};
use crate::link::is_script;

pub enum Kind {
    Object,
    Archive,
    SharedLibrary,
    Script,
    /// Text or bitcode.
    Ir,
}

impl Kind {
    pub fn of(bytes: &[u8]) -> Result<Kind> {
        let foreign =
            |format: &str| Err(error!(WrongTarget, "this is a {format} file, but only ELF objects run on Linux"));
        match bytes {
            [] => Err(error!(InvalidObject, "the input is empty")),
            [0x7f, b'E', b'L', b'F', 2, 1, _, _, _, _, _, _, _, _, _, _, 3, 0, ..] => Ok(Kind::SharedLibrary),
            [0x7f, b'E', b'L', b'F', ..] | [0x7f] | [0x7f, b'E'] | [0x7f, b'E', b'L'] => Ok(Kind::Object),
            [b'!', b'<', ..] => Ok(Kind::Archive),
            [b'B', b'C', 0xc0, 0xde, ..] | [0xde, 0xc0, 0x17, 0x0b, ..] => Ok(Kind::Ir),
            [0xce | 0xcf, 0xfa, 0xed, 0xfe, ..] | [0xca, 0xfe, 0xba, 0xbe, ..] => foreign("Mach-O"),
            [0x64, 0x86 | 0xaa, ..] | [0x4c, 0x01, ..] | [b'M', b'Z', ..] => foreign("COFF"),
            [0, b'a', b's', b'm', ..] => foreign("WebAssembly"),
            // C hosts often count the zero that ends a string.
            [text @ .., _] if text.iter().take(256).any(|&byte| byte == 0) => {
                Err(error!(InvalidObject, "the input is not LLVM IR, an ELF object or an archive"))
            }
            _ if is_script(bytes) => Ok(Kind::Script),
            _ => Ok(Kind::Ir),
        }
    }
}

/// Whether an input would be taken for text IR or bitcode.
pub fn is_ir(bytes: &[u8]) -> bool {
    matches!(Kind::of(bytes), Ok(Kind::Ir))
}
