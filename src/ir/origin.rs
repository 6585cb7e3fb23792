//! Where a function's code is in its source files, for a line table.
//!
//! Reading a body notes each instruction's line, and only an opaque handle for its *scope*: the node of metadata that names
//! the file. Those nodes are most of a module that has them, so they are read only when someone asks, after the body.

use std::borrow::Cow;

use hashbrown::HashMap;

use super::Body;

/// A source file. Either name may be empty, and may hold any bytes.
#[allow(missing_docs)]
#[derive(Clone, PartialEq, Eq, Hash, Default, Debug)]
pub struct SourceFile {
    pub directory: Box<[u8]>,
    pub name: Box<[u8]>,
}

/// Where an instruction comes from. For inlined code, that is in the function that was inlined.
#[allow(missing_docs)]
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct SourceLine {
    pub instruction: u32,
    /// An index into [`Origin::files`].
    pub file: u32,
    pub line: u32,
}

/// Where one function comes from.
#[derive(PartialEq, Eq, Debug)]
pub struct Origin {
    /// What the source calls it.
    pub name: Box<[u8]>,
    /// Of its declaration.
    pub line: u32,
    /// Where its body begins, or zero.
    pub scope_line: u32,
    /// The first is the function's own.
    pub files: Vec<SourceFile>,
    /// By instruction.
    pub lines: Vec<SourceLine>,
}

/// What is wanted of a `DISubprogram`.
pub(super) struct Subprogram<'a> {
    pub name: Cow<'a, [u8]>,
    pub line: u32,
    pub scope_line: u32,
}

/// A reader's nodes of debug information, by its handles. Any handle may lead to nothing, or to a node of another class.
pub(super) trait Nodes {
    fn subprogram(&self, handle: u32) -> Option<Subprogram<'_>>;

    /// The handle of a scope's file.
    fn file_of(&self, scope: u32) -> Option<u32>;

    fn file(&self, handle: u32) -> Option<SourceFile>;
}

impl Origin {
    pub(super) fn read(nodes: &impl Nodes, subprogram: u32, body: &Body) -> Option<Origin> {
        let Subprogram { name, line, scope_line } = nodes.subprogram(subprogram)?;
        let (mut files, mut by_file, mut by_scope) = (Vec::new(), HashMap::new(), HashMap::new());
        let mut index_of = |scope: u32| {
            *by_scope.entry(scope).or_insert_with(|| {
                *by_file.entry(nodes.file_of(scope)).or_insert_with_key(|handle| {
                    files.push(handle.and_then(|handle| nodes.file(handle)).unwrap_or_default());
                    files.len() as u32 - 1
                })
            })
        };
        index_of(subprogram);
        let locations = body.locations.iter();
        let lines =
            locations.map(|it| SourceLine { instruction: it.instruction, file: index_of(it.scope), line: it.line });
        let lines = lines.collect();
        Some(Origin { name: name.into(), line, scope_line, files, lines })
    }

    /// That of an instruction. Code that belongs to no line has none.
    pub fn line_of(&self, instruction: u32) -> Option<SourceLine> {
        let position = self.lines.binary_search_by_key(&instruction, |it| it.instruction).ok()?;
        Some(self.lines[position]).filter(|it| it.line != 0)
    }
}
