//! Static archives: members, and which of them defines a name.

use std::ops::Range;

use hashbrown::HashMap;
use object::read::archive::ArchiveFile;

use super::SymbolList;
use crate::error::{Error, Quoted, Result, error};
use crate::os::Buffer;

/// An archive and its index.
pub struct Archive {
    bytes: Buffer,
    /// Where each member's content is, in file order.
    members: SymbolList<Range<usize>>,
    definers: HashMap<Box<[u8]>, u32>,
}

impl Archive {
    /// Checks an archive. If it has no index, `symbols_of` is asked what each member defines.
    pub fn read(bytes: Buffer, symbols_of: impl Fn(&[u8]) -> Result<SymbolList>) -> Result<Archive> {
        let file = ArchiveFile::parse(&*bytes).map_err(damaged)?;
        if file.is_thin() {
            return Err(error!(Unsupported, "thin archives are not supported"));
        }
        let mut members = SymbolList::default();
        let mut starts = Vec::new();
        for member in file.members() {
            let member = member.map_err(damaged)?;
            let (start, size) = (member.file_range().0, member.data(&*bytes).map_err(damaged)?.len());
            members.push(member.name(), start as usize..start as usize + size)?;
            starts.push(start);
        }
        // As with a system linker, the first member to define a name is the one that is pulled.
        let mut definers = HashMap::new();
        match file.symbols().map_err(damaged)? {
            Some(index) => {
                for symbol in index {
                    let symbol = symbol.map_err(damaged)?;
                    let start = file.member(symbol.offset()).map_err(damaged)?.file_range().0;
                    let member = starts.binary_search(&start).map_err(|_| damaged("its index names no member"))?;
                    definers.entry(symbol.name().into()).or_insert(member as u32);
                }
            }
            None => {
                for (member, (name, content)) in members.iter().enumerate() {
                    let symbols = symbols_of(&bytes[content.clone()])
                        .map_err(|error| error.within(format_args!("member {}", Quoted(name))))?;
                    for (name, _) in symbols.iter() {
                        definers.entry(name.into()).or_insert(member as u32);
                    }
                }
            }
        }
        Ok(Archive { bytes, members, definers })
    }

    /// The number of members.
    pub fn member_count(&self) -> u32 {
        self.members.len()
    }

    /// A member's name and content.
    pub fn member(&self, index: u32) -> (&[u8], &[u8]) {
        (self.members.name(index), &self.bytes[self.members[index].clone()])
    }

    /// The member that defines a name.
    pub fn definer(&self, name: &[u8]) -> Option<u32> {
        self.definers.get(name).copied()
    }

    /// Every name in the index, in no particular order.
    pub fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.definers.keys().map(|name| &**name)
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    error!(InvalidObject, "truncated or damaged archive: {cause}")
}
