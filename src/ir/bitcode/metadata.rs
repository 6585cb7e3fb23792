//! The little that is wanted of a module's metadata: the names of its flags, whether it has debug information, and which
//! kinds are attached to globals.
//!
//! With debug information, metadata is most of a file. A block of it has its strings first, then its nodes, and last what
//! is wanted here. A large one has an index of the nodes, so that they need not be read.

use self::code::*;
use super::Numbering;
use super::stream::{Block, Cursor, Fields, damaged, entry, text_of};
use crate::error::Result;
use crate::ir::{GlobalId, Module};

/// The kinds of record.
pub mod code {
    pub const VALUE: u64 = 2;
    pub const NODE: u64 = 3;
    pub const NAME: u64 = 4;
    pub const DISTINCT_NODE: u64 = 5;
    pub const KIND: u64 = 6;
    pub const LOCATION: u64 = 7;
    pub const NAMED_NODE: u64 = 10;
    pub const ENUMERATOR: u64 = 14;
    pub const FILE: u64 = 16;
    pub const COMPOSITE_TYPE: u64 = 18;
    pub const SUBPROGRAM: u64 = 21;
    pub const LEXICAL_BLOCK: u64 = 22;
    pub const LEXICAL_BLOCK_FILE: u64 = 23;
    pub const GLOBAL_VARIABLE: u64 = 27;
    pub const EXPRESSION: u64 = 29;
    pub const STRINGS: u64 = 35;
    pub const GLOBAL_ATTACHMENT: u64 = 36;
    pub const INDEX_OFFSET: u64 = 38;
    pub const INDEX: u64 = 39;
    pub const ARGUMENT_LIST: u64 = 46;
}

pub fn read_kinds(mut block: Block, numbering: &mut Numbering) -> Result<()> {
    while block.next_record()?.is_some() {
        let mut fields = Fields(&block.fields);
        numbering.metadata_kinds.insert(fields.next()?, text_of(fields.0));
    }
    Ok(())
}

pub fn read_module_level(mut block: Block, numbering: &Numbering, module: &mut Module) -> Result<()> {
    // Strings and then nodes are numbered in one sequence. Each node is known by where its record is.
    let (mut strings, mut nodes, mut flags) = (Vec::new(), Vec::new(), Vec::new());
    let (mut name, mut first_node) = (Box::default(), 0);
    loop {
        let position = block.cursor.position;
        let Some(code) = block.next_record()? else { break };
        let mut fields = Fields(&block.fields);
        match code {
            STRINGS => strings = split_strings(fields.next()?, fields.next()?, block.blob)?,
            INDEX_OFFSET => {
                let distance = (fields.next()? | fields.next()? << 32).min(block.bits_left());
                first_node = block.cursor.position;
                block.cursor.position += distance;
            }
            INDEX => nodes.extend(fields.0.iter().map(|&distance| {
                first_node = first_node.saturating_add(distance);
                first_node
            })),
            NAME => name = text_of(fields.0),
            NAMED_NODE if *name == *b"llvm.module.flags" => flags = block.fields.clone(),
            NAMED_NODE => module.has_debug_info |= *name == *b"llvm.dbg.cu" && !fields.is_empty(),
            GLOBAL_ATTACHMENT => {
                let global = numbering.value(fields.next()?)?.as_global();
                attach(
                    fields.0,
                    numbering,
                    module,
                    global.ok_or_else(|| damaged("metadata is attached to a constant"))?,
                )?;
            }
            KIND => {}
            _ => nodes.push(position),
        }
    }

    // A flag is a node of three: a behaviour, a name and a value. A node's fields are numbers plus one.
    flags.sort_unstable();
    flags.dedup();
    let end = block.cursor.position;
    for flag in flags {
        block.cursor.position = end.min(*entry(&nodes, flag.wrapping_sub(strings.len() as u64), "metadata node")?);
        let (Some(NODE | DISTINCT_NODE), &[_, name, _]) = (block.next_record()?, block.fields.as_slice()) else {
            return Err(damaged("a module flag is malformed"));
        };
        // Each is taken only once, so that they are no longer than the file.
        let name =
            strings.get_mut(name.wrapping_sub(1) as usize).ok_or_else(|| damaged("a module flag has no name"))?;
        module.add_flag(std::mem::take(name));
    }
    Ok(())
}

/// The blob has their lengths as a bitstream, and from `offset` on their bytes.
pub fn split_strings(count: u64, offset: u64, blob: &[u8]) -> Result<Vec<&[u8]>> {
    let malformed = || damaged("the metadata's strings are malformed");
    let (lengths, mut rest) =
        blob.split_at_checked(offset as usize).filter(|_| count <= 2 * offset).ok_or_else(malformed)?;
    let mut lengths = Cursor::new(lengths, 0);
    (0..count).map(|_| rest.split_off(..lengths.variable(6) as usize).ok_or_else(malformed)).collect()
}

/// The block at the end of a body. A record with an odd number of fields is about an instruction.
pub fn read_attachments(
    mut block: Block,
    numbering: &Numbering,
    module: &mut Module,
    function: GlobalId,
) -> Result<()> {
    if block.next_record()?.is_some() && block.fields.len().is_multiple_of(2) {
        attach(&block.fields, numbering, module, function)?;
    }
    Ok(())
}

/// Each pair is a kind and a node.
fn attach(pairs: &[u64], numbering: &Numbering, module: &mut Module, global: GlobalId) -> Result<()> {
    for kind in pairs.iter().step_by(2) {
        let name = numbering.metadata_kinds.get(kind);
        module[global].attach(name.ok_or_else(|| damaged(format_args!("there is no kind of metadata {kind}")))?);
    }
    Ok(())
}
