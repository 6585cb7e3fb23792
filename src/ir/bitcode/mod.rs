//! Reads bitcode, as LLVM 14 to 22 write it.
//!
//! A file is one module or several, and a table of the globals' names. A module is blocks of types, attributes, constants
//! and metadata, a record for each global, and a block for each function's body. Records refer to types, attributes and
//! values by their positions, and values are counted in one sequence: the globals, the module's constants, and within a
//! body its arguments, its constants and its instructions' results.
//!
//! The bodies are only found here. `function.rs` reads one when it is asked for.

mod constants;
mod function;
mod globals;
mod metadata;
mod origin;
mod stream;
mod tables;
mod vetting;

use hashbrown::HashMap;

use self::function::Scratch;
use self::globals::Declarations;
use self::origin::SourceNodes;
use self::stream::{Block, BlockInfo, Entry, Place, damaged, entry, text_of};
use self::vetting::Vetter;
use super::{Attributes, Body, GlobalId, Module, Origin, SourceFile, Type, Value, unknown};
use crate::error::Result;

/// In bits.
const SMALLEST_BLOCK: u64 = 96;
const MAGIC: &[u8] = b"BC\xc0\xde";
const WRAPPER_MAGIC: &[u8] = b"\xde\xc0\x17\x0b";

/// The kinds of block.
mod block {
    pub const INFO: u64 = 0;
    pub const MODULE: u64 = 8;
    pub const ATTRIBUTE_LISTS: u64 = 9;
    pub const ATTRIBUTE_GROUPS: u64 = 10;
    pub const CONSTANTS: u64 = 11;
    pub const FUNCTION: u64 = 12;
    pub const SYMBOLS: u64 = 14;
    pub const METADATA: u64 = 15;
    pub const ATTACHMENTS: u64 = 16;
    pub const TYPES: u64 = 17;
    pub const BUNDLE_TAGS: u64 = 21;
    pub const METADATA_KINDS: u64 = 22;
    pub const STRINGS: u64 = 23;
}

/// Whether some input is bitcode, bare or in a wrapper.
pub fn is_bitcode(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC) || bytes.starts_with(WRAPPER_MAGIC)
}

/// Whether some input is bitcode that ends inside a block, which no reader can make anything of.
pub fn is_cut_short(bytes: &[u8]) -> bool {
    let Ok(bitcode) = unwrap(bytes) else { return false };
    let mut top = Block::top(bitcode);
    while top.bits_left() >= SMALLEST_BLOCK {
        match top.next() {
            Ok(Entry::Block(_)) => {}
            Ok(_) => return false,
            Err(_) => return true,
        }
    }
    false
}

/// What the numbers in one module of a file stand for.
#[derive(Default)]
struct Numbering {
    info: BlockInfo,
    types: Vec<Type>,
    attributes: Vec<Attributes>,
    /// A body adds its own for as long as it is being read.
    values: Vec<Value>,
    bundle_tags: Vec<Box<[u8]>>,
    metadata_kinds: HashMap<u64, Box<[u8]>>,
}

impl Numbering {
    #[inline]
    fn ty(&self, field: u64) -> Result<Type> {
        entry(&self.types, field, "type").copied()
    }

    #[inline]
    fn value(&self, field: u64) -> Result<Value> {
        entry(&self.values, field, "value").copied()
    }

    /// Zero stands for none.
    #[inline]
    fn attributes(&self, field: u64) -> Result<Attributes> {
        field.checked_sub(1).map_or(Ok(Attributes::NONE), |it| entry(&self.attributes, it, "attribute list").copied())
    }
}

/// Where a file's bodies are, and what it takes to read them.
#[derive(Default)]
pub(super) struct Bodies {
    modules: Vec<(Numbering, Option<Vetter>, SourceNodes)>,
    /// By global: which of those has its body, and where.
    places: Vec<Option<(usize, Place)>>,
    scratch: Scratch,
}

impl Bodies {
    pub fn read(&mut self, file: &[u8], module: &mut Module, function: GlobalId, body: &mut Body) -> Result<()> {
        let Some(&Some((part, place))) = self.places.get(function.index()) else {
            return Err(damaged("a body is missing"));
        };
        let (numbering, vetter, _) = &mut self.modules[part];
        let module_values = numbering.values.len();
        let reader = function::Reader::new(numbering, vetter.as_mut(), &mut self.scratch, module, body);
        let result = reader.read(unwrap(file)?, place, function);
        numbering.values.truncate(module_values);
        result
    }

    /// Looks only at the body's constants, which come before its instructions.
    pub fn has_assembly(&self, file: &[u8], function: GlobalId) -> Result<bool> {
        let Some(&Some((part, place))) = self.places.get(function.index()) else { return Ok(false) };
        let (bytes, info) = (unwrap(file)?, &self.modules[part].0.info);
        let mut body = Block::enter(bytes, place, info);
        // The first record says how many blocks there are.
        body.next_record()?;
        let Entry::Block(place @ Place { kind: block::CONSTANTS, .. }) = body.next()? else { return Ok(false) };
        let mut constants = Block::enter(bytes, place, info);
        while let Some(code) = constants.next_record()? {
            if code == constants::code::ASSEMBLY {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn origin(&mut self, file: &[u8], function: GlobalId, body: &Body) -> Option<Origin> {
        let (part, _) = (*self.places.get(function.index())?)?;
        let (numbering, _, nodes) = &mut self.modules[part];
        nodes.origin(unwrap(file).ok()?, numbering, &self.scratch.blocks, body)
    }

    pub fn origin_of_variable(&mut self, file: &[u8], name: &[u8]) -> Option<(SourceFile, u32)> {
        let bytes = unwrap(file).ok()?;
        self.modules.iter_mut().find_map(|(numbering, _, nodes)| nodes.variable(bytes, numbering, name))
    }
}

/// Several modules are joined into one.
pub(super) fn read_module(file: &[u8], module: &mut Module, is_vetted: bool) -> Result<Bodies> {
    let bytes = unwrap(file)?;
    let (mut top, mut bodies, mut waiting) = (Block::top(bytes), Bodies::default(), Vec::new());
    let mut read = |place, names| read_part(bytes, place, names, is_vetted, module, &mut bodies);
    while top.bits_left() >= SMALLEST_BLOCK {
        match top.next()? {
            Entry::Block(place) if place.kind == block::MODULE => waiting.push(place),
            // A table of names serves the modules before it.
            Entry::Block(place) if place.kind == block::STRINGS => {
                let mut strings = Block::enter(bytes, place, &BlockInfo::default());
                strings.next_record()?;
                waiting.drain(..).try_for_each(|place| read(place, strings.blob))?;
            }
            Entry::Block(_) => {}
            // Wrappers and archives pad with zeros.
            Entry::End => break,
            Entry::Record(_) => return Err(damaged("there is a record outside all blocks")),
        }
    }
    // Only bitcode from before LLVM 5 has no such table, and its module says so.
    waiting.into_iter().try_for_each(|place| read(place, &[]))?;
    if bodies.modules.is_empty() { Err(damaged("it has no module")) } else { Ok(bodies) }
}

/// A wrapper has five words: its magic number, a version, the bitcode's offset and size, and a CPU.
fn unwrap(file: &[u8]) -> Result<&[u8]> {
    if file.starts_with(MAGIC) {
        return Ok(file);
    }
    let word = |index: usize| file.chunks_exact(4).nth(index).map(|word| super::little_endian(word) as usize);
    let inner = word(2).zip(word(3)).and_then(|(offset, size)| file.get(offset..)?.get(..size));
    inner.filter(|inner| inner.starts_with(MAGIC)).ok_or_else(|| damaged("its wrapper holds no bitcode"))
}

fn read_part(
    bytes: &[u8],
    place: Place,
    names: &[u8],
    is_vetted: bool,
    module: &mut Module,
    bodies: &mut Bodies,
) -> Result<()> {
    const VERSION: u64 = 1;
    const TRIPLE: u64 = 2;
    const DATA_LAYOUT: u64 = 3;
    const ASSEMBLY: u64 = 4;
    let (mut numbering, mut vetter) = (Numbering::default(), is_vetted.then(Vetter::default));
    let mut declarations = Declarations::new(names, !bodies.modules.is_empty());
    let (mut groups, mut places, mut nodes) = (HashMap::new(), Vec::new(), SourceNodes::default());
    let mut outer = Block::enter(bytes, place, &numbering.info);
    module.types.reopen();
    loop {
        match outer.next()? {
            Entry::Record(VERSION) if outer.fields != [2] => return unknown!("bitcode from before LLVM 5"),
            Entry::Record(VERSION) => {}
            Entry::Record(TRIPLE) => module.triple = String::from_utf8_lossy(&text_of(&outer.fields)).into(),
            Entry::Record(DATA_LAYOUT) => module.data_layout = String::from_utf8_lossy(&text_of(&outer.fields)).into(),
            Entry::Record(ASSEMBLY) => module.has_assembly |= !outer.fields.is_empty(),
            Entry::Record(code) => declarations.read_record(code, &outer.fields, &mut numbering, module)?,
            Entry::Block(place) if place.kind == block::FUNCTION => places.push(place),
            Entry::Block(place) => {
                let mut inner = Block::enter(bytes, place, &numbering.info);
                match place.kind {
                    block::INFO => numbering.info = inner.into_info()?,
                    block::TYPES => tables::read_types(inner, &mut numbering, &mut module.types)?,
                    block::ATTRIBUTE_GROUPS => tables::read_groups(inner, &numbering, module, &mut groups)?,
                    block::ATTRIBUTE_LISTS => tables::read_lists(inner, &mut numbering, module, &groups)?,
                    block::CONSTANTS => constants::read(inner, &mut numbering, module)?,
                    block::METADATA_KINDS => metadata::read_kinds(inner, &mut numbering)?,
                    block::METADATA => {
                        metadata::read_module_level(inner, &numbering, module)?;
                        nodes.unread.extend(module.has_debug_info.then_some(place));
                        if let Some(vetter) = &mut vetter {
                            vetter.read_block(Block::enter(bytes, place, &numbering.info), &numbering, module)?;
                        }
                    }
                    block::SYMBOLS if is_vetted => vetting::read_body_offsets(inner, &numbering, module, &places)?,
                    block::BUNDLE_TAGS => {
                        while inner.next_record()?.is_some() {
                            numbering.bundle_tags.push(text_of(&inner.fields));
                        }
                    }
                    kind if is_vetted => vetting::read_other(inner, kind, numbering.values.len(), 0)?,
                    _ => {}
                }
            }
            Entry::End => break,
        }
    }
    module.lay_out()?;
    let defined = declarations.finish(&numbering, module)?;
    if defined.len() != places.len() {
        return Err(damaged(format_args!("{} functions are defined, and {} have bodies", defined.len(), places.len())));
    }
    if let Some(vetter) = &mut vetter {
        vetter.finish_module(&numbering, module)?;
    }
    bodies.places.resize(module.globals().len(), None);
    for (function, place) in defined.into_iter().zip(places) {
        if let Some(function) = function {
            bodies.places[function.index()] = Some((bodies.modules.len(), place));
        }
    }
    bodies.modules.push((numbering, vetter, nodes));
    Ok(())
}
