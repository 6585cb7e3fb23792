//! Version 1 of a tiered module as a *stored object*, which can outlast its session. `docs/engine.md` has the format.
//!
//! Version 1 is an ordinary object already: with its header left blank it counts, and never rings. Two things make it fit
//! for storing. What only its later versions may refer to becomes local, so that any linker can place several. And a last
//! section, which no linker loads, holds what Jitney needs in order to make a tiered module of it again.
//!
//! That section has an envelope which every release can open, with the module's IR. The *description* inside it is of use
//! only to the same *maker*: the same release, LLVM and kind of CPU. Any other compiles the IR again.

mod encoding;

use object::elf;

use super::counters::FirstVersion;
use super::split::STUB_PREFIX;
use super::{CompileOptions, DebugInfo, Digest, llvm};
use crate::error::{Error, Result, error};
use crate::executor::wire::{Bytes, decode, encode};
use crate::link::{Editor, SymbolList, last_section};
use crate::os::CPU_FEATURES;

const SECTION: &[u8] = b".jitney.tiering";
/// How the section begins. It ends with the version of the envelope's format.
const MAGIC: &[u8; 16] = b"jitney tiered\0\x01\0";
/// After that come the hash of the rest of the file, and the file's size.
const HASH: usize = MAGIC.len();
const SIZE: usize = HASH + blake3::OUT_LEN;
const CONTENTS: usize = SIZE + size_of::<u64>();

/// What a stored object says of itself, beside its IR.
pub struct Description {
    #[allow(missing_docs)]
    pub first: FirstVersion,
    /// What other modules can refer to.
    pub exported: SymbolList,
    /// As far as they matter to the later versions.
    pub options: CompileOptions,
}

/// A stored object that is as it was written.
pub struct Stored<'a> {
    file: &'a [u8],
    /// The text or bitcode that its later versions are made from.
    pub original: &'a [u8],
    /// Of the whole file.
    pub digest: Digest,
    description: &'a [u8],
}

/// All that must be the same for version 1 to suit a session, and for its later versions to suit it.
pub fn maker(debug_info: DebugInfo) -> Vec<u8> {
    let features = Vec::from_iter(CPU_FEATURES.iter().map(|feature| (feature.is_present)()));
    let release = (Bytes(env!("CARGO_PKG_VERSION").as_bytes()), encoding::REVISION);
    encode(&(release, llvm::expected_major(), features, debug_info as u8))
}

/// The stored object.
pub fn write(description: Description, original: &[u8], maker: &[u8]) -> Result<Vec<u8>> {
    let Description { first: FirstVersion { object, counted, exposed }, exported, options } = description;
    let mut editor = Editor::new(object)?;
    let local_count = editor.make_local(&exposed.iter().map(|(name, _)| name).collect())?;
    // Only a session can choose between an `available_externally` function and its copy here. Other linkers import it.
    let exchanged = editor.imports_of_own(STUB_PREFIX)?;
    editor.exchange_names(&exchanged)?;
    editor.name_local_symbols()?;
    let description = encode(&((local_count, exchanged), (counted, exposed), exported, options));
    let contents = encode(&(Bytes(maker), Bytes(original), Bytes(&description)));
    let parts = [&MAGIC[..], &[0; CONTENTS - HASH], &contents];
    let start = editor.add_section(SECTION, elf::SHT_PROGBITS, elf::SHF_EXCLUDE, &parts)?;

    let mut file = editor.finish();
    let size = file.len() as u64;
    file[start + SIZE..start + CONTENTS].copy_from_slice(&size.to_le_bytes());
    let hash = hash_of(&file, start);
    file[start + HASH..start + SIZE].copy_from_slice(hash.as_bytes());
    Ok(file)
}

/// Of a file whose section begins at `start`.
fn hash_of(file: &[u8], start: usize) -> blake3::Hash {
    blake3::Hasher::new().update(&file[..start + HASH]).update(&file[start + SIZE..]).finalize()
}

/// Who has made an object, if it looks like a stored one. This is quick, since it checks nothing.
pub fn maker_of(object: &[u8]) -> Option<&[u8]> {
    let section = &object[last_section(object, SECTION)?];
    decode(section.get(CONTENTS..).filter(|_| section.starts_with(MAGIC))?).map(|Bytes(maker)| maker)
}

impl<'a> Stored<'a> {
    /// `None` for an object that can only be run as it is: an ordinary one, one with an envelope of the future, or one that
    /// a tool such as `ld -r` has written anew.
    pub fn open(object: &'a [u8]) -> Result<Option<Stored<'a>>> {
        let Some(place) = last_section(object, SECTION) else { return Ok(None) };
        let section = &object[place.clone()];
        if !section.starts_with(MAGIC) || section.len() < CONTENTS {
            return Ok(None);
        }
        // A host may have padded it.
        let size = decode::<u64>(&section[SIZE..]).and_then(|size| usize::try_from(size).ok());
        let Some(file) = size.filter(|&size| size >= place.end).and_then(|size| object.get(..size)) else {
            return Ok(None);
        };
        if hash_of(file, place.start) != section[HASH..SIZE] {
            return if file.len() == object.len() { Err(damaged()) } else { Ok(None) };
        }
        let (Bytes(_maker), Bytes(original), Bytes(description)) = decode(&section[CONTENTS..]).ok_or_else(damaged)?;
        Ok(Some(Stored { file, original, digest: std::array::from_fn(|index| section[HASH + index]), description }))
    }

    /// What [`write`] was given. Only its maker may ask.
    pub fn describe(&self) -> Result<Description> {
        let (edits, (counted, exposed), exported, options) = decode(self.description).ok_or_else(damaged)?;
        let (local_count, exchanged): (_, Vec<_>) = edits;
        let mut editor = Editor::new(self.file.to_vec())?;
        editor.remove_last_section();
        editor.exchange_names(&exchanged)?;
        editor.make_global(local_count)?;
        Ok(Description { first: FirstVersion { object: editor.finish(), counted, exposed }, exported, options })
    }
}

fn damaged() -> Error {
    error!(InvalidObject, "the object has been damaged since Jitney stored it; compile its module again")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compile::{Driver, DriverOptions, Prepared};
    use crate::limits::Limits;
    use crate::link::builder::ObjectBuilder;
    use crate::os::Headroom;

    fn empty_object_with(original: &[u8], maker: &[u8]) -> Vec<u8> {
        let (first, exported) = (FirstVersion::plain(ObjectBuilder::default().finish()), SymbolList::default());
        write(Description { first, exported, options: CompileOptions::default() }, original, maker).unwrap()
    }

    #[test]
    fn no_change_to_a_byte_goes_unseen() {
        let mut file = empty_object_with(b"IR", b"maker");
        assert_eq!(Stored::open(&[&file[..], b"padding"].concat()).unwrap().unwrap().original, b"IR");
        for at in 0..file.len() {
            file[at] ^= 0x40;
            assert!(!matches!(Stored::open(&file), Ok(Some(_))), "at {at}");
            file[at] ^= 0x40;
            assert!(!matches!(Stored::open(&file[..at]), Ok(Some(_))), "cut at {at}");
        }
    }

    #[test]
    fn what_another_release_stored_is_compiled_again() {
        let driver = Driver::new(DriverOptions {
            cache: None,
            helper: None,
            limits: Limits::default(),
            headroom: Headroom::of_process(),
            may_use_thread: false,
            debug_info: DebugInfo::Ignored,
            timers: Default::default(),
        });
        let file = empty_object_with(b"define void @f() { ret void }", b"0.9.0");
        let Some(Prepared::Job(job)) = driver.restore(&file, CompileOptions::default).unwrap() else { panic!() };
        assert_eq!(job.symbols().unwrap().name(0), b"f");
        let failure = driver.restore(&empty_object_with(b"define", b"0.9.0"), CompileOptions::default).err().unwrap();
        assert!(failure.to_string().contains("stored elsewhere"), "{failure}");
    }
}
