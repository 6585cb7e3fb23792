//! Section bounds: `__start_NAME` and `__stop_NAME`.
//!
//! Programs build tables by putting an entry from each file in a section whose name is a C identifier. A system linker
//! joins those sections and defines a symbol at each end. Here every object has memory of its own, so sections that
//! must be joined are *moved* to a block that their link group has in common. A lone section stays where it is.

use hashbrown::HashMap;
use object::LittleEndian as LE;
use object::read::SectionIndex;
use object::read::elf::SectionHeader;

use super::elf::{Elf, damaged};
use super::layout::{Loaded, Role, grow};
use super::symbols::Move;
use super::{Addresses, Location, Object};
use crate::error::{Quoted, Result, error};
use crate::memory::{PerSegment, Segment, Shape};

/// The sections of a link group whose bounds are used. Objects are known by the positions that they came with.
#[derive(Default)]
pub struct Bounds {
    tables: HashMap<Box<[u8]>, Table>,
    /// The memory of the common block.
    shapes: PerSegment<Shape>,
    /// By object. The addresses are not known yet.
    moves: HashMap<usize, Vec<Move>>,
}

struct Table {
    contributors: Vec<usize>,
    /// The object that holds it, or `None` for the common block.
    holder: Option<usize>,
    start: Location,
    size: u64,
}

/// The section that a symbol is a bound of, and whether it is the end.
pub(super) fn bounded_section(symbol: &[u8]) -> Option<(&[u8], bool)> {
    let start = symbol.strip_prefix(b"__start_").map(|name| (name, false));
    start.or_else(|| Some((symbol.strip_prefix(b"__stop_")?, true)))
}

/// A symbol follows a section that moves if it lies in it. That must not part it from its own section.
fn check_outside_symbols(object: &Object, moves: &[Move]) -> Result<()> {
    let addresses = Addresses { moves: moves.to_vec(), ..Addresses::default() };
    let is_moved = |location| addresses.move_of(location).is_some();
    if object.layout.outside_symbols.iter().any(|&(section, symbol)| is_moved(section) || is_moved(symbol)) {
        return Err(error!(
            Unsupported,
            "a symbol lies outside its section, and sections there must be joined for their bounds; join them with `ld -r`"
        ));
    }
    Ok(())
}

impl Bounds {
    /// Joins the sections in the order of `objects`.
    pub fn of(objects: &[(usize, &Object)]) -> Result<Bounds> {
        let imports = objects.iter().flat_map(|(_, object)| object.imports.iter());
        let mut parts: HashMap<&[u8], Vec<(usize, &Loaded, u64)>> =
            imports.filter_map(|(symbol, _)| Some((bounded_section(symbol)?.0, Vec::new()))).collect();
        for &(position, object) in objects {
            let file = Elf::open(&object.bytes)?;
            let may_have_bounds =
                |it: &&Loaded| (it.role == Role::Named || it.segment == Segment::Code) && !it.has_lost;
            for section in object.layout.sections.iter().filter(may_have_bounds) {
                let header = file.sections.section(SectionIndex(section.index as usize)).map_err(damaged)?;
                if let Some(parts) = parts.get_mut(file.section_name(header)?) {
                    parts.push((position, section, header.sh_addralign(LE)));
                }
            }
        }
        let mut bounds = Bounds::default();
        for (name, parts) in parts {
            let (holder, start, size) = match *parts {
                [] => continue,
                [(position, section, _)] => (Some(position), section.location(), section.size),
                _ if parts.iter().any(|(_, section, _)| section.segment == Segment::Code) => {
                    let name = Quoted(name);
                    return Err(error!(Unsupported, "code section {name} has several parts; join them with `ld -r`"));
                }
                _ => bounds.join(&parts)?,
            };
            let contributors = parts.iter().map(|(position, ..)| *position).collect();
            bounds.tables.insert(name.into(), Table { contributors, holder, start, size });
        }
        for moves in bounds.moves.values_mut() {
            moves.sort_by_cached_key(|moved| moved.from);
        }
        for &(position, object) in objects {
            bounds.moves.get(&position).map_or(Ok(()), |moves| check_outside_symbols(object, moves))?;
        }
        Ok(bounds)
    }

    fn join(&mut self, parts: &[(usize, &Loaded, u64)]) -> Result<(Option<usize>, Location, u64)> {
        let segment = parts.iter().fold(Segment::ReadOnly, |segment, (_, section, _)| segment.max(section.segment));
        let shape = &mut self.shapes[segment];
        let start = grow(shape, 0, parts.iter().fold(1, |most, (.., align)| most.max(*align)))?;
        for &(position, section, align) in parts {
            let to = (Location::new(segment, grow(shape, section.size, align)?), 0);
            self.moves.entry(position).or_default().push(Move { from: section.location(), size: section.size, to });
        }
        shape.filled = shape.size;
        Ok((None, Location::new(segment, start), shape.size - start))
    }

    /// If the symbol is one of these bounds: the object that holds it, or `None` for the common block, and its place.
    pub fn find(&self, symbol: &[u8]) -> Option<(Option<usize>, Location)> {
        let (name, is_end) = bounded_section(symbol)?;
        let Table { holder, start, size, .. } = *self.tables.get(name)?;
        Some((holder, Location { offset: start.offset + if is_end { size } else { 0 }, ..start }))
    }

    /// The objects that have entries between a pair of bounds.
    pub fn contributors(&self, symbol: &[u8]) -> &[usize] {
        bounded_section(symbol).and_then(|(name, _)| self.tables.get(name)).map_or(&[], |table| &table.contributors)
    }

    /// The memory of the common block, if there is one.
    pub fn shapes(&self) -> Option<&PerSegment<Shape>> {
        (!self.moves.is_empty()).then_some(&self.shapes)
    }

    /// The objects that have sections in the common block.
    pub fn movers(&self) -> impl Iterator<Item = usize> {
        self.moves.keys().copied()
    }

    /// Tells an object where its moved sections are, once the common block's segments start at `common`.
    pub fn place(&self, position: usize, addresses: &mut Addresses, common: &PerSegment<u64>) {
        addresses.moves = self.moves.get(&position).cloned().unwrap_or_default();
        for Move { to: (place, address), .. } in &mut addresses.moves {
            *address = place.address(common);
        }
    }
}
