//! Tiered modules that outlast a session: version 1 as a [stored object](crate::compile::stored), and its later pieces.
//!
//! In the cache, version 1 is an entry like any object. Each piece is one too, under its own digest. One more entry, under
//! version 1's digest, lists the pieces that were last in use with it. So a piece can meet no other version 1 than the one
//! that it was made for, and processes that share a folder can only replace each other's lists.

use std::sync::Arc;

use super::tiered::{Original, WholeModule};
use super::{Digest, Driver, Job, Prepared, Purpose, Source, Work};
use crate::compile::cache::Key;
use crate::compile::stored::{self, Description, Stored};
use crate::compile::{CompileOptions, CompilerKind};
use crate::error::Result;
use crate::executor::wire::{Decode, Encode, decode, encode};
use crate::link::Editor;
use crate::timing::Phase;

/// A piece that is in use with some version 1.
#[derive(Clone, Copy)]
pub struct ListedPiece {
    /// Of its object.
    pub digest: Digest,
    /// If it is a continuation: the position of the function in version 1, and the index of the loop in that.
    pub continues: Option<(u32, u32)>,
}

impl Driver {
    /// An object for a host to keep. If the module is tiered, this is version 1, which [`Driver::restore`] makes tiered again.
    pub fn compile_to_store(&self, source: Source, options: CompileOptions) -> Result<Vec<u8>> {
        let options = CompileOptions { is_lazy: Some(false), is_swappable: false, ..options };
        self.object_to_store(self.prepare_for(Purpose::Run, None, source, options)?)
    }

    /// The second half of that.
    pub fn object_to_store(&self, prepared: Prepared) -> Result<Vec<u8>> {
        let object = match prepared {
            Prepared::Object(object) => object,
            Prepared::Job(Job { work: Work::Whole(whole), options, .. }) => self.write_stored(&whole, options)?,
            Prepared::Job(job) => self.run(job)?,
        };
        if stored::maker_of(&object).is_some() {
            return Ok(object);
        }
        let mut editor = Editor::new(object)?;
        editor.name_local_symbols()?;
        Ok(editor.finish())
    }

    /// What adding a stored object comes to, or `None` for any other object. `hosts` gives the options that IR would have.
    pub fn restore(&self, object: &[u8], hosts: impl FnOnce() -> CompileOptions) -> Result<Option<Prepared>> {
        // With a helper, this process is to read no IR.
        if self.helper.is_some() || stored::maker_of(object).is_none() {
            return Ok(None);
        }
        let Some(stored) = self.timers.time(Phase::Read, || Stored::open(object))? else { return Ok(None) };
        let hosts = hosts();
        if self.is_of_another_maker(object) {
            let again = self.prepare(Source::Bytes(stored.original), for_original(hosts));
            return again.map(Some).map_err(|failure| failure.within("the IR of an object that was stored elsewhere"));
        }
        let Description { first, exported, options } = self.timers.time(Phase::Read, || stored.describe())?;
        let CompileOptions { allows_fallback, on_optimized, on_assembly, on_object, on_warning, .. } = hosts;
        let options = for_original(CompileOptions {
            allows_fallback,
            on_optimized,
            on_assembly,
            on_object,
            on_warning,
            ..options
        });
        let digest = (self.cache.is_some() && !options.has_output_hooks()).then_some(stored.digest);
        let whole = WholeModule {
            original: Original::Bytes(stored.original.into()),
            digest,
            exported,
            first: Some(first).into(),
        };
        Ok(Some(Prepared::Job(Job { work: Work::Whole(Arc::new(whole)), options, key: None })))
    }

    /// Puts a job's version 1 in the cache, if it has a key. Its pieces go by that object, so it then takes the job's place.
    pub(super) fn keep_first_version(&self, job: Job) -> Result<Prepared> {
        let Job { work: Work::Whole(whole), options, key: key @ Some(_) } = job else { return Ok(Prepared::Job(job)) };
        let object = self.write_stored(&whole, options)?;
        self.store(key, &object);
        Ok(Prepared::Object(object))
    }

    /// Whether an object is a stored one whose version 1 does not suit this driver.
    pub fn is_of_another_maker(&self, object: &[u8]) -> bool {
        stored::maker_of(object).is_some_and(|maker| maker != stored::maker(self.debug_info))
    }

    fn write_stored(&self, whole: &WholeModule, options: CompileOptions) -> Result<Vec<u8>> {
        let description = Description { first: whole.take()?, exported: whole.exported.clone(), options };
        stored::write(description, &whole.original.bytes(), &stored::maker(self.debug_info))
    }

    /// The pieces that were last in use with a version 1, in the order to add them.
    pub fn listed_pieces(&self, first: Digest) -> Vec<ListedPiece> {
        let list = self.cache.as_ref().and_then(|cache| cache.get_uncounted(Key::of_list(first)));
        list.and_then(|list| decode(&list)).unwrap_or_default()
    }

    /// The object of one of those.
    pub fn find_piece(&self, digest: Digest) -> Option<Vec<u8>> {
        self.find_in_cache(Some(Key::of_piece(digest)))
    }

    /// Puts a new piece in the cache, and then the list that it has joined.
    pub fn keep_piece(&self, first: Digest, digest: Digest, object: &[u8], list: &[ListedPiece]) {
        self.store(Some(Key::of_piece(digest)), object);
        self.store(Some(Key::of_list(first)), &encode(&list));
    }
}

/// A stored object's IR is tiered, and has had the changes that options ask for.
fn for_original(options: CompileOptions) -> CompileOptions {
    let (transform, inline_libraries, entries, packs_all, passes) = Default::default();
    let (compiler, is_lazy) = (Some(CompilerKind::Tiered), Some(false));
    CompileOptions { compiler, is_lazy, transform, inline_libraries, entries, packs_all, passes, ..options }
}

impl Encode for ListedPiece {
    fn encode(&self, output: &mut Vec<u8>) {
        output.extend(self.digest);
        self.continues.encode(output);
    }
}

impl Decode<'_> for ListedPiece {
    fn decode(input: &mut &[u8]) -> Option<Self> {
        let digest = input.split_off(..size_of::<Digest>())?.try_into().ok()?;
        Some(ListedPiece { digest, continues: Decode::decode(input)? })
    }
}
