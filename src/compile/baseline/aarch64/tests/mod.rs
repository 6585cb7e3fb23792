//! Compares every encoding with LLVM's assembler.

mod encoder;
mod selection;

use crate::compile::baseline::llvm_mc;

/// It ends each piece of code, and nothing else here writes it.
const SEPARATOR: (&str, [u8; 4]) = ("hlt #0", [0, 0, 0x40, 0xd4]);

fn run(option: &str, input: String) -> String {
    llvm_mc::run("aarch64", &["-mattr=+lse", option], input)
}

/// Each piece of code as its instructions, with one space between words and a semicolon between instructions.
fn disassemble<'a>(pieces: impl Iterator<Item = &'a [u8]>) -> Vec<String> {
    let line = |piece: &[u8]| String::from_iter(piece.iter().chain(&SEPARATOR.1).map(|it| format!("{it:#x} "))) + "\n";
    let listing = run("-disassemble", pieces.map(line).collect());
    let words = |line: &str| Vec::from_iter(line.split("//").next().unwrap().split_whitespace()).join(" ");
    let lines = Vec::from_iter(listing.lines().map(words).filter(|line| !line.is_empty() && line != ".text"));
    let mut all = Vec::from_iter(lines.split(|line| line == SEPARATOR.0).map(|piece| piece.join("; ")));
    assert_eq!(all.pop(), Some(String::new()));
    all
}

/// LLVM must make exactly that code of each text.
fn assert_same(cases: &[(String, Vec<u8>)]) {
    let listing = run("-show-encoding", cases.iter().map(|it| format!("{}\n{}\n", it.0, SEPARATOR.0)).collect());
    let encodings = listing.lines().filter_map(|line| line.split_once("encoding: [")).map(|(_, bytes)| {
        Vec::from_iter(bytes.trim_end_matches(']').split(',').map(|it| u8::from_str_radix(&it[2..], 16).unwrap()))
    });
    let words = Vec::from_iter(encodings);
    let theirs = Vec::from_iter(words.split(|word| *word == SEPARATOR.1).map(<[_]>::concat));
    assert_eq!(theirs.len(), cases.len() + 1);
    for ((text, ours), theirs) in cases.iter().zip(theirs) {
        assert!(*ours == theirs, "{text} is not {}", disassemble([&ours[..]].into_iter())[0]);
    }
}
