use std::borrow::Cow;
use std::path::{Path, PathBuf};

/// What a module is made from. Jitney tells the formats apart by their content.
///
/// | From | It may be |
/// |---|---|
/// | A string | Text IR. A string is never taken for a path |
/// | Bytes | Text IR, bitcode, an ELF object or an archive |
/// | A path | A file of any of those, a thin archive, a shared library or a linker script |
/// | An `inkwell::module::Module`, with the feature `inkwell` | Of any LLVM from 14 to 22. It is copied, and stays yours |
pub struct Input<'a>(pub(super) Content<'a>);

pub enum Content<'a> {
    Bytes(Cow<'a, [u8]>),
    File(&'a Path),
}

macro_rules! from_bytes {
    ($($bytes:ty),*) => {$(
        impl<'a> From<&'a $bytes> for Input<'a> {
            fn from(bytes: &'a $bytes) -> Self {
                Input(Content::Bytes(Cow::Borrowed(bytes.as_ref())))
            }
        }
    )*};
}
from_bytes!(str, String, [u8], Vec<u8>);

/// For `include_bytes!`.
impl<'a, const N: usize> From<&'a [u8; N]> for Input<'a> {
    fn from(bytes: &'a [u8; N]) -> Self {
        bytes.as_slice().into()
    }
}

impl From<String> for Input<'_> {
    fn from(text: String) -> Self {
        text.into_bytes().into()
    }
}

impl From<Vec<u8>> for Input<'_> {
    fn from(bytes: Vec<u8>) -> Self {
        Input(Content::Bytes(bytes.into()))
    }
}

impl<'a> From<&'a Path> for Input<'a> {
    fn from(path: &'a Path) -> Self {
        Input(Content::File(path))
    }
}

impl<'a> From<&'a PathBuf> for Input<'a> {
    fn from(path: &'a PathBuf) -> Self {
        path.as_path().into()
    }
}

/// It goes as bitcode, so its LLVM needs no back end.
#[cfg(feature = "inkwell")]
impl From<&inkwell::module::Module<'_>> for Input<'_> {
    fn from(module: &inkwell::module::Module<'_>) -> Self {
        let buffer = module.write_bitcode_to_memory();
        // Bitcode is whole words, and inkwell counts the zero that follows it.
        let bytes = buffer.as_slice();
        bytes[..bytes.len() / 4 * 4].to_vec().into()
    }
}
