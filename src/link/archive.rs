//! Static archives: members, and which of them defines a name.

use std::ops::Range;

use hashbrown::HashMap;
use object::read::archive::{ArchiveFile, ArchiveMember};

use super::SymbolList;
use crate::error::{Error, Quoted, Result, error};
use crate::os::Buffer;

/// An archive and its index.
pub struct Archive {
    bytes: Buffer,
    /// In file order.
    members: SymbolList<Content>,
    definers: HashMap<Box<[u8]>, u32>,
}

enum Content {
    Inside(Range<usize>),
    /// A thin archive only names its members' files.
    Outside(Vec<u8>),
}

impl Content {
    fn bytes<'a>(&'a self, archive: &'a [u8]) -> &'a [u8] {
        match self {
            Content::Inside(range) => &archive[range.clone()],
            Content::Outside(bytes) => bytes,
        }
    }
}

impl Archive {
    /// Checks an archive. If it is thin, `read_file` is asked for each member; if it has no index, `symbols_of` is
    /// asked what each defines.
    pub fn read(
        bytes: Buffer,
        read_file: impl Fn(&[u8]) -> Result<Vec<u8>>,
        symbols_of: impl Fn(&[u8]) -> Result<SymbolList>,
    ) -> Result<Archive> {
        let file = ArchiveFile::parse(&*bytes).map_err(damaged)?;
        // Two members may have one name, so each is known by where its header is.
        let header_of = |member: &ArchiveMember| member.header().map(std::ptr::from_ref);
        let mut members = SymbolList::default();
        let mut headers = Vec::new();
        for member in file.members() {
            let member = member.map_err(damaged)?;
            let start = member.file_range().0 as usize;
            let size = member.data(&*bytes).map_err(damaged)?.len();
            let content = if member.is_thin() {
                Content::Outside(read_file(member.name())?)
            } else {
                Content::Inside(start..start + size)
            };
            members.push(member.name(), content)?;
            headers.push(header_of(&member));
        }
        // As with a system linker, the first member to define a name is the one that is pulled.
        let mut definers = HashMap::new();
        match file.symbols().map_err(damaged)? {
            Some(index) => {
                for symbol in index {
                    let symbol = symbol.map_err(damaged)?;
                    let header = header_of(&file.member(symbol.offset()).map_err(damaged)?);
                    let member = headers.binary_search(&header).map_err(|_| damaged("its index names no member"))?;
                    definers.entry(symbol.name().into()).or_insert(member as u32);
                }
            }
            None => {
                for (member, (name, content)) in members.iter().enumerate() {
                    let symbols = symbols_of(content.bytes(&bytes))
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
        (self.members.name(index), self.members[index].bytes(&self.bytes))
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
