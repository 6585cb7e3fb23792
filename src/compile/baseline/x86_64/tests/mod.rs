//! Compares every encoding with LLVM's assembler.

mod encoder;
mod selection;

/// It ends each piece of code, and nothing else here writes it.
const SEPARATOR: (&str, u8) = ("hlt", 0xf4);

const INTEL: &str = "-output-asm-variant=1";

fn llvm_mc(options: &[&str], input: String) -> String {
    crate::compile::baseline::llvm_mc::run("x86_64", options, input)
}

/// The instructions of each piece of code, with one space between words.
fn disassemble<'a>(pieces: impl Iterator<Item = &'a [u8]>) -> Vec<Vec<String>> {
    disassemble_as("-output-asm-variant=0", pieces)
}

fn disassemble_as<'a>(syntax: &str, pieces: impl Iterator<Item = &'a [u8]>) -> Vec<Vec<String>> {
    let line =
        |piece: &[u8]| String::from_iter(piece.iter().chain([&SEPARATOR.1]).map(|it| format!("{it:#x} "))) + "\n";
    let listing = llvm_mc(&["-disassemble", syntax], pieces.map(line).collect());
    let words = |line: &str| Vec::from_iter(line.split('#').next().unwrap().split_whitespace()).join(" ");
    let lines = Vec::from_iter(listing.lines().map(words).filter(|line| !line.is_empty() && line != ".text"));
    let mut all = Vec::from_iter(lines.split(|line| line == SEPARATOR.0).map(<[_]>::to_vec));
    assert_eq!(all.pop(), Some(Vec::new()));
    all
}

fn assemble<'a>(texts: impl Iterator<Item = &'a str>) -> Vec<Vec<u8>> {
    let listing = llvm_mc(&["-show-encoding"], texts.map(|text| format!("{text}\n{}\n", SEPARATOR.0)).collect());
    let (mut all, mut code) = (Vec::new(), Vec::new());
    for (text, bytes) in listing.lines().filter_map(|line| line.split_once("encoding: [")) {
        if text.trim_start().starts_with(SEPARATOR.0) {
            all.push(std::mem::take(&mut code));
        } else {
            code.extend(bytes.trim_end_matches(']').split(',').map(|it| u8::from_str_radix(&it[2..], 16).unwrap()));
        }
    }
    all
}

/// Each text and its code must be the same instructions. Some have several encodings, so both are disassembled.
fn assert_same(cases: &[(String, Vec<u8>)]) {
    let theirs = assemble(cases.iter().map(|it| it.0.as_str()));
    let (wanted, got) = (disassemble(theirs.iter().map(Vec::as_slice)), disassemble(cases.iter().map(|it| &*it.1)));
    for (((text, code), wanted), got) in cases.iter().zip(&wanted).zip(&got) {
        assert_eq!(got, wanted, "{text} is not {code:02x?}");
    }
    assert!(!cases.is_empty() && [wanted.len(), got.len()] == [cases.len(); 2]);
}
