//! A folder imports only from the layers below it, and a few things are kept to the folders that are there for them.

use std::path::{Path, PathBuf};

/// From the top. Those in one row do not import each other.
const LAYERS: &[&[&str]] = &[
    &["bin"],
    &["api", "capi", "orc", "mcjit", "programs", "llvm"],
    &["engine"],
    &["tier"],
    &["session"],
    &["compile"],
    &["ir", "link"],
    &["executor"],
    &["memory", "statistics"],
    &["os"],
    &["limits", "timing"],
    &["error"],
];

fn rust_files(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| rust_files(&entry.expect("a readable folder").path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|it| it == "rs").then(|| path.into())),
    }
}

/// The top modules that some code names, which `super` does when there are enough of it.
fn imports(code: &str, depth: usize) -> Vec<&str> {
    let to_root = "super::".repeat(depth);
    let after = |root: &str| Vec::from_iter(code.match_indices(root).map(|(at, root)| &code[at + root.len()..]));
    let paths = ["crate::", "jitney::", &to_root].into_iter().flat_map(after);
    paths.map(|path| path.split(|it: char| !it.is_alphanumeric() && it != '_').next().unwrap_or_default()).collect()
}

fn row_of(module: &str) -> Option<usize> {
    LAYERS.iter().position(|row| row.contains(&module))
}

#[test]
fn each_layer_keeps_to_those_below() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut faults, mut crossings) = (Vec::new(), 0);
    for file in rust_files(&source).iter().filter(|&file| *file != source.join("lib.rs")) {
        let (path, text) = (file.strip_prefix(&source).unwrap(), std::fs::read_to_string(file).unwrap());
        let code = Vec::from_iter(text.lines().filter(|line| !line.trim_start().starts_with("//"))).join("\n");
        let own = Path::new(path.iter().next().unwrap()).file_stem().unwrap().to_str().unwrap();
        let row = row_of(own).unwrap_or_else(|| panic!("{own} is in no layer"));
        let depth = path.iter().count() - usize::from(path.ends_with("mod.rs"));
        for import in imports(code.split("#[cfg(test)]").next().unwrap(), depth).into_iter().filter(|it| *it != own) {
            crossings += 1;
            // An empty name is a list in braces, which would hide what it imports. The top rows have crates of their own.
            if row_of(import).map_or(import.is_empty() && row > 1, |its| its <= row) {
                faults.push(format!("{} imports from '{import}'", path.display()));
            }
        }
        let is_out_of_place = |word: &str| {
            code.contains(word) && if word == "inkwell" { own != "llvm" && own != "api" } else { own == "link" }
        };
        let misplaced = ["inkwell", "libc::"].into_iter().filter(|word| is_out_of_place(word));
        faults.extend(misplaced.map(|word| format!("{} uses {word}", path.display())));
    }
    assert!(faults.is_empty() && crossings > 300, "of {crossings} imports: {faults:#?}");
}
