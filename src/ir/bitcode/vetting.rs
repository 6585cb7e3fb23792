//! Looks over what the reader otherwise skips, for bitcode that is to go to LLVM's reader in this process.
//!
//! LLVM takes a reference to metadata on trust: it casts whatever has that number to the class that it expects, and
//! follows chains of scopes to their ends. So each reference is held to its class here, by the table in `ir/metadata/`.
//! Whatever is not as a compiler would write it fails, which for valid bitcode costs only a helper process.

use super::Numbering;
use super::metadata::{code, split_strings};
use super::stream::{Block, Fields, Place, damaged};
use crate::error::Result;
use crate::ir::metadata::{self, Class, Graph, Node, class};
use crate::ir::{Body, GlobalKind, Module, Type, unknown};

/// The metadata of one module of a file, and of the body that is being read.
#[derive(Default)]
pub struct Vetter {
    graph: Graph,
    /// The numbers of values that are used as metadata, with the types that they are said to have.
    values: Vec<(u64, Type)>,
}

impl Vetter {
    /// A block of metadata, of the module or of a body.
    pub fn read_block(&mut self, mut block: Block, numbering: &Numbering, module: &Module) -> Result<()> {
        while let Some(code) = block.next_record()? {
            let mut fields = Fields(&block.fields);
            match code {
                code::STRINGS => {
                    let strings = split_strings(fields.next()?, fields.next()?, block.blob)?;
                    strings.iter().for_each(|_| _ = self.graph.push(Node::leaf(class::STRING)));
                }
                code::VALUE => {
                    let (ty, number) = (numbering.ty(fields.next()?)?, fields.next()?);
                    self.values.push((number, ty));
                    let is_constant = numbering.value(number).is_ok_and(|value| !value.is_local());
                    self.graph.push(Node::leaf(if is_constant { class::CONSTANT } else { class::LOCAL }));
                }
                code::NODE | code::DISTINCT_NODE => {
                    let tuple = self.graph.tuple(fields.0.iter().map(|it| it.checked_sub(1)));
                    self.graph.push(tuple);
                }
                code::ARGUMENT_LIST => {
                    fields.0.iter().for_each(|&it| self.graph.expect(it, class::CONSTANT | class::LOCAL));
                    self.graph.push(Node::leaf(class::ARGUMENT_LIST));
                }
                code::NAMED_NODE => fields.0.iter().for_each(|&it| self.graph.expect(it, class::TUPLE | class::UNIT)),
                code::GLOBAL_ATTACHMENT => {
                    let global = numbering.value(fields.next()?)?.as_global();
                    let is_variable = global.is_some_and(|id| module[id].kind == GlobalKind::Variable);
                    let described = if is_variable { class::GLOBAL_EXPRESSION } else { class::DECLARATION };
                    self.attachments(fields.0, described, numbering)?;
                }
                code::NAME | code::KIND | code::INDEX_OFFSET | code::INDEX => {}
                _ => self.debug_node(code, fields.0)?,
            }
        }
        Ok(())
    }

    fn debug_node(&mut self, code: u64, fields: &[u64]) -> Result<()> {
        // The first field has a bit for `distinct`, and above that a version.
        let version = fields.first().map_or(u64::MAX, |flags| flags >> 1);
        let has_room = |it: &&metadata::Shape| {
            fields.len() <= it.fields.len() + 1 || matches!(code, code::ENUMERATOR | code::EXPRESSION)
        };
        let shape = metadata::SHAPES.iter().find(|it| it.code == code && it.versions.contains(&version));
        let Some(shape) = shape.filter(has_room) else { return unknown!("the metadata record {code}") };
        if code == code::ENUMERATOR && !matches!(fields, [_, 1..=128, _, _, ..]) {
            return unknown!("an enumerator of over 128 bits");
        }
        let sizes_are_nodes = version & if code == code::COMPOSITE_TYPE { 2 } else { 1 } != 0;
        let references = shape.fields.iter().zip(&fields[1..]).map(|((_, field), &number)| match field.classes {
            class::SIZE if !sizes_are_nodes => None,
            // Only this reference is not a number plus one.
            class::LOCAL_SCOPE if code == code::LOCATION => Some(number),
            _ => number.checked_sub(1),
        });
        let node = self.graph.debug_node(shape, fields[0] & 1 != 0, references)?;
        self.graph.push(node);
        Ok(())
    }

    /// After the module's own blocks, and before any body.
    pub fn finish_module(&mut self, numbering: &Numbering, module: &Module) -> Result<()> {
        self.check_values(numbering, module, &Body::default())?;
        self.graph.finish_module()
    }

    pub fn begin_body(&mut self) {
        self.graph.begin_body();
        self.values.clear();
    }

    pub fn finish_body(&mut self, numbering: &Numbering, module: &Module, body: &Body) -> Result<()> {
        self.check_values(numbering, module, body)?;
        self.graph.check()
    }

    fn check_values(&mut self, numbering: &Numbering, module: &Module, body: &Body) -> Result<()> {
        for (number, ty) in self.values.drain(..) {
            if module.type_of(body, numbering.value(number)?) != ty {
                return Err(damaged("a value in metadata has another type than it says"));
            }
        }
        Ok(())
    }

    /// The record of an instruction's line.
    pub fn location(&mut self, fields: &[u64]) -> Result<()> {
        let &[_line, _column, scope @ (1..), inlined_at, ..] = fields else {
            return Err(damaged("a line has no scope"));
        };
        self.graph.expect(scope - 1, class::LOCAL_SCOPE);
        inlined_at.checked_sub(1).into_iter().for_each(|it| self.graph.expect(it, class::LOCATION));
        Ok(())
    }

    /// What tells a debugger where a variable or a label is.
    pub fn debug_record(&mut self, code: u64, fields: &[u64], value_count: usize) -> Result<()> {
        use class::{ASSIGNMENT, EXPRESSION, LABEL, LOCAL_VARIABLE, LOCATION};
        const ASSIGN: u64 = 63;
        const SIMPLE_VALUE: u64 = 64;
        const OF_LABEL: u64 = 65;
        const PLACE: Class = class::CONSTANT | class::LOCAL | class::ARGUMENT_LIST | class::TUPLE;
        let (classes, fields): (&[Class], _) = match (code, fields) {
            (ASSIGN, _) => (&[LOCATION, LOCAL_VARIABLE, EXPRESSION, PLACE, ASSIGNMENT, EXPRESSION, PLACE], fields),
            // The last field is how far back a value is.
            (SIMPLE_VALUE, [rest @ .., distance]) if (1..=value_count as u64).contains(distance) => {
                (&[LOCATION, LOCAL_VARIABLE, EXPRESSION], rest)
            }
            (OF_LABEL, _) => (&[LOCATION, LABEL], fields),
            (SIMPLE_VALUE, _) => (&[], fields),
            _ => (&[LOCATION, LOCAL_VARIABLE, EXPRESSION, PLACE], fields),
        };
        if classes.is_empty() || classes.len() != fields.len() {
            return unknown!("this form of the debug record {code}");
        }
        fields.iter().zip(classes).for_each(|(&number, &classes)| self.graph.expect(number, classes));
        Ok(())
    }

    /// An argument of an intrinsic.
    pub fn argument(&mut self, number: u32, callee: &[u8], position: usize) {
        self.graph.expect(number.into(), metadata::argument_classes(callee, position));
    }

    /// The block at the end of a body. A record with an odd number of fields begins with an instruction's position.
    pub fn read_attachments(&mut self, mut block: Block, numbering: &Numbering, instructions: usize) -> Result<()> {
        while block.next_record()?.is_some() {
            let (position, pairs) = block.fields.split_at(block.fields.len() % 2);
            if position.iter().any(|&it| it >= instructions as u64) {
                return Err(damaged("metadata is attached to no instruction"));
            }
            self.attachments(pairs, if position.is_empty() { class::DEFINITION } else { 0 }, numbering)?;
        }
        Ok(())
    }

    /// `described` is the class of the debug information that their owner can have.
    fn attachments(&mut self, pairs: &[u64], described: Class, numbering: &Numbering) -> Result<()> {
        for pair in pairs.chunks_exact(2) {
            let Some(kind) = numbering.metadata_kinds.get(&pair[0]) else {
                return Err(damaged("metadata is of no kind"));
            };
            self.graph.expect(pair[1], metadata::attachment_classes(kind, described));
        }
        Ok(())
    }
}

/// The module's symbol table, through which LLVM finds the bodies. They are in the order of their functions.
pub fn read_body_offsets(mut block: Block, numbering: &Numbering, module: &Module, bodies: &[Place]) -> Result<()> {
    const FUNCTION_ENTRY: u64 = 3;
    let mut entries = Vec::new();
    while let Some(code) = block.next_record()? {
        let (FUNCTION_ENTRY, &[number, word]) = (code, block.fields.as_slice()) else {
            return unknown!("the symbol record {code}");
        };
        entries.push((number, word));
    }
    entries.sort_by_cached_key(|entry| entry.0);
    let is_function = |number| {
        let global = numbering.value(number).ok().and_then(|value| value.as_global());
        global.is_some_and(|id| module[id].kind == GlobalKind::Function && module[id].is_defined)
    };
    // Offsets count from the start of the module, which in a file of several is not that of the file.
    let distance = |(entry, place): (&(u64, u64), &Place)| place.first_word().wrapping_sub(entry.1);
    let mut distances = entries.iter().zip(bodies).map(distance);
    let are_right = entries.len() == bodies.len()
        && entries.iter().all(|entry| is_function(entry.0))
        && distances.next().is_none_or(|first| distances.all(|it| it == first));
    if are_right { Ok(()) } else { unknown!("a symbol table that does not lead to the bodies") }
}

/// Any other block. LLVM reads it to its end, rather than go by its length.
pub fn read_other(mut block: Block, kind: u64, value_count: usize, block_count: u64) -> Result<()> {
    const USE_LISTS: u64 = 18;
    const OF_BLOCK: u64 = 2;
    while let Some(code) = block.next_record()? {
        // The order of a value's uses ends with the value's number.
        let count = if code == OF_BLOCK { block_count } else { value_count as u64 };
        if kind == USE_LISTS && block.fields.last().is_none_or(|&number| number >= count) {
            return Err(damaged("an order of uses is for no value"));
        }
    }
    Ok(())
}
