//! The nodes that say where code comes from. A node's handle is its number plus one, as in the fields of a record.
//!
//! What only one function uses is in that function's block, and is numbered after the module's nodes.

use std::ops::Range;

use super::metadata::{code, split_strings};
use super::stream::{Block, Fields, Place};
use super::{Numbering, block};
use crate::error::Result;
use crate::ir::origin::{Nodes, Subprogram};
use crate::ir::{Body, Origin, SourceFile};

#[derive(Clone)]
enum Node {
    /// A range of [`SourceNodes::strings`].
    String(Range<usize>),
    File {
        name: u32,
        directory: u32,
    },
    Block {
        file: u32,
    },
    Subprogram {
        name: u32,
        file: u32,
        line: u32,
        scope_line: u32,
    },
    /// A definition that is not `static`.
    Variable {
        symbol: u32,
        file: u32,
        line: u32,
    },
    Other,
}

/// Those of one module of a file.
#[derive(Default)]
pub struct SourceNodes {
    /// The module's blocks of metadata, until they are read.
    pub unread: Vec<Place>,
    nodes: Vec<Node>,
    strings: Vec<u8>,
}

impl SourceNodes {
    /// `blocks` are those within the body.
    pub fn origin(&mut self, bytes: &[u8], numbering: &Numbering, blocks: &[Place], body: &Body) -> Option<Origin> {
        let enter = |place| Block::enter(bytes, place, &numbering.info);
        self.read_module_level(bytes, numbering)?;

        let mut attachments = enter(*blocks.iter().find(|place| place.kind == block::ATTACHMENTS)?);
        attachments.next_record().ok()?.filter(|_| attachments.fields.len().is_multiple_of(2))?;
        let is_debug_info = |kind| numbering.metadata_kinds.get(&kind).is_some_and(|name| **name == *b"dbg");
        let subprogram = attachments.fields.chunks_exact(2).find(|pair| is_debug_info(pair[0]))?[1] as u32;

        let (node_count, string_size) = (self.nodes.len(), self.strings.len());
        let mut own = blocks.iter().filter(|place| place.kind == block::METADATA);
        let read = own.try_for_each(|&place| self.read(enter(place)));
        let origin = read.ok().and_then(|()| Origin::read(self, subprogram.wrapping_add(1), body));
        self.nodes.truncate(node_count);
        self.strings.truncate(string_size);
        origin
    }

    /// The file and the line of an exported variable.
    pub fn variable(&mut self, bytes: &[u8], numbering: &Numbering, name: &[u8]) -> Option<(SourceFile, u32)> {
        self.read_module_level(bytes, numbering)?;
        self.nodes.iter().find_map(|node| match *node {
            Node::Variable { symbol, file, line } if self.string(symbol) == name => Some((self.file(file)?, line)),
            _ => None,
        })
    }

    fn read_module_level(&mut self, bytes: &[u8], numbering: &Numbering) -> Option<()> {
        let mut unread = std::mem::take(&mut self.unread).into_iter();
        unread.try_for_each(|place| self.read(Block::enter(bytes, place, &numbering.info))).ok()
    }

    fn read(&mut self, mut block: Block) -> Result<()> {
        while let Some(code) = block.next_record()? {
            let field = |index: usize| block.fields.get(index).map_or(0, |&field| field as u32);
            self.nodes.push(match code {
                code::FILE => Node::File { name: field(1), directory: field(2) },
                code::LEXICAL_BLOCK | code::LEXICAL_BLOCK_FILE => Node::Block { file: field(2) },
                code::SUBPROGRAM => {
                    Node::Subprogram { name: field(2), file: field(4), line: field(5), scope_line: field(7) }
                }
                code::GLOBAL_VARIABLE if field(7) == 0 && field(8) != 0 => {
                    // It has a linkage name only if that differs.
                    let symbol = if field(3) != 0 { field(3) } else { field(2) };
                    Node::Variable { symbol, file: field(4), line: field(5) }
                }
                code::STRINGS => {
                    let mut fields = Fields(&block.fields);
                    for string in split_strings(fields.next()?, fields.next()?, block.blob)? {
                        self.nodes.push(Node::String(self.strings.len()..self.strings.len() + string.len()));
                        self.strings.extend_from_slice(string);
                    }
                    continue;
                }
                code::NAME
                | code::KIND
                | code::NAMED_NODE
                | code::GLOBAL_ATTACHMENT
                | code::INDEX_OFFSET
                | code::INDEX => continue,
                _ => Node::Other,
            });
        }
        Ok(())
    }

    fn node(&self, handle: u32) -> Node {
        self.nodes.get(handle.wrapping_sub(1) as usize).cloned().unwrap_or(Node::Other)
    }

    fn string(&self, handle: u32) -> &[u8] {
        if let Node::String(range) = self.node(handle) { &self.strings[range] } else { b"" }
    }
}

impl Nodes for SourceNodes {
    fn subprogram(&self, handle: u32) -> Option<Subprogram<'_>> {
        let Node::Subprogram { name, line, scope_line, .. } = self.node(handle) else { return None };
        Some(Subprogram { name: self.string(name).into(), line, scope_line })
    }

    fn file_of(&self, scope: u32) -> Option<u32> {
        let (Node::Block { file } | Node::Subprogram { file, .. }) = self.node(scope) else { return None };
        Some(file)
    }

    fn file(&self, handle: u32) -> Option<SourceFile> {
        let Node::File { name, directory } = self.node(handle) else { return None };
        Some(SourceFile { directory: self.string(directory).into(), name: self.string(name).into() })
    }
}
