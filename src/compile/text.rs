//! What can be told of text IR without LLVM.

use memchr::{memchr, memmem};

/// The deepest that its brackets go. LLVM's parser recurses for each, with no limit of its own.
pub fn nesting_of(mut text: &[u8]) -> u64 {
    let (mut depth, mut deepest) = (0u64, 0);
    while let [first, rest @ ..] = text {
        let skipped = match first {
            b'(' | b'[' | b'{' | b'<' => {
                depth += 1;
                deepest = deepest.max(depth);
                Some(0)
            }
            b')' | b']' | b'}' | b'>' => {
                depth = depth.saturating_sub(1);
                Some(0)
            }
            b'"' => memchr(b'"', rest).map(|end| end + 1),
            b';' => memchr::memchr2(b'\n', b'\r', rest),
            b'/' if rest.starts_with(b"*") => memmem::find(&rest[1..], b"*/").map(|end| end + 3),
            _ => Some(0),
        };
        text = &rest[skipped.unwrap_or(rest.len())..];
    }
    deepest
}

/// Whether text begins as C or C++ does, and IR never.
pub fn is_source_code(text: &[u8]) -> bool {
    #[rustfmt::skip]
    const WORDS: [&str; 23] = [
        "auto", "bool", "char", "class", "const", "double", "enum", "extern", "float", "inline", "int", "long",
        "namespace", "short", "signed", "static", "struct", "template", "typedef", "union", "unsigned", "using", "void",
    ];
    let mut text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii_start();
    while let Some(end) = text.strip_prefix(b"/*").and_then(|comment| memmem::find(comment, b"*/")) {
        text = text[end + 4..].trim_ascii_start();
    }
    let word = text.split(|&byte| !byte.is_ascii_alphanumeric() && byte != b'_').next().unwrap_or_default();
    [&b"#"[..], b"//", b"__"].iter().any(|start| text.starts_with(start))
        || word.ends_with(b"_t")
        || WORDS.iter().any(|known| known.as_bytes() == word)
}
