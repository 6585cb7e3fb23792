//! Objects that were compiled before, by a hash of all that they depend on. `docs/engine.md` has the format.
//!
//! Nothing here fails. An entry that cannot be read or checked is a miss, and one that cannot be written is lost.

mod folder;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub use self::folder::Folder;
use super::llvm::{expected_major, llvm_version};
use super::{CompileOptions, CompilerKind, Digest, Target, host_target};
use crate::error::Result;

/// How every entry begins. It ends with the version of the format.
const MAGIC: &[u8; 16] = b"jitney object\0\x01\0";

/// Keeps entries, by names of 64 hexadecimal digits. It may lose or damage them.
pub trait Store: Send + Sync {
    /// The entry that was put under this name.
    fn get(&self, name: &str) -> Option<Vec<u8>>;

    /// Keeps an entry, in place of any earlier one.
    fn put(&self, name: &str, entry: &[u8]);
}

/// A store, and what came of asking it.
pub struct Cache {
    store: Arc<dyn Store>,
    hits: AtomicU64,
    misses: AtomicU64,
}

/// Stands for one compilation.
#[derive(Clone, Copy)]
pub struct Key(blake3::Hash);

/// LLVM's version, and the CPU and the features that it generates code for.
fn generator() -> Result<[Vec<u8>; 3]> {
    let Target { cpu, features, .. } = host_target()?;
    let mut features: Vec<&[u8]> = features.to_bytes().split(|&byte| byte == b',').collect();
    features.sort_unstable();
    Ok([llvm_version()?.to_bytes().into(), cpu.to_bytes().into(), features.join(&b',')])
}

/// What can be told of those without loading LLVM, for a module that it will probably never see.
fn expected_generator() -> [Vec<u8>; 3] {
    let features = crate::os::CPU_FEATURES.iter().filter(|feature| (feature.is_present)());
    let features = features.flat_map(|feature| feature.name.to_bytes_with_nul()).copied().collect();
    [expected_major().unwrap_or(0).to_le_bytes().into(), Vec::new(), features]
}

impl Key {
    /// `ir` is past the transform. The bytes that are hashed must not change for the same options, or entries are lost.
    pub fn new(ir: &[u8], options: &CompileOptions, is_saved: bool, keeps_debug_info: bool) -> Result<Key> {
        let CompileOptions {
            // These go in with their defaults filled in.
            compiler: _,
            level: _,
            allows_fallback: _,
            verifies: _,
            // A module that has one of these is not cached.
            is_lazy: _,
            is_swappable: _,
            is_interposable: _,
            on_optimized: _,
            on_assembly: _,
            on_object: _,
            // This follows from the other arguments.
            debug_info: _,
            // These have no more effect on the object.
            transform: _,
            on_warning: _,
            inline_libraries,
            entries,
            packs_all,
            cpu,
            features,
            machine_cpu,
            names_functions,
            passes,
            codegen_level,
            relocation,
            code_model,
            fuses,
            vector_library,
        } = options;
        let code_generation = [
            codegen_level.map(|level| level as u8),
            relocation.map(|model| model as u8),
            code_model.map(|model| model as u8),
            fuses.map(u8::from),
            vector_library.map(|library| library as u8),
        ];
        let mut circumstances = [is_saved, *names_functions, keeps_debug_info].map(u8::from).to_vec();
        for library in inline_libraries {
            circumstances.extend(library.digest);
        }
        circumstances.extend(machine_cpu.iter().flatten().flat_map(|text| text.as_bytes_with_nul()));
        let starts_without_llvm = options.needs_only_baseline() || options.compiler() == CompilerKind::Tiered;
        let [llvm, host_cpu, host_features] = if starts_without_llvm { expected_generator() } else { generator()? };

        let mut hasher = blake3::Hasher::new();
        let mut add = |field: &[u8]| _ = hasher.update(&(field.len() as u64).to_le_bytes()).update(field);
        add(MAGIC);
        add(env!("CARGO_PKG_VERSION").as_bytes());
        add(&llvm);
        add(crate::os::TRIPLE.to_bytes());
        add(&host_cpu);
        add(&host_features);
        add(&[options.compiler() as u8, options.level() as u8]);
        add(&[passes.is_none(), options.allows_fallback(), options.verifies(), *packs_all].map(u8::from));
        add(&code_generation.map(|choice| choice.unwrap_or(u8::MAX)));
        add(&circumstances);
        for text in [cpu, features, passes] {
            add(text.as_ref().map_or(b"", |text| text.as_bytes_with_nul()));
        }
        add(ir);
        for entry in entries {
            add(entry.as_bytes());
        }
        Ok(Key(hasher.finalize()))
    }

    /// For an object that the host compiles, and knows by a key of its own.
    pub fn foreign(hosts_key: &[u8], version: u64) -> Key {
        let mut hasher = blake3::Hasher::new();
        hasher.update(MAGIC).update(crate::os::TRIPLE.to_bytes_with_nul()).update(&version.to_le_bytes());
        for feature in crate::os::CPU_FEATURES.iter().filter(|feature| (feature.is_present)()) {
            hasher.update(feature.name.to_bytes_with_nul());
        }
        Key(hasher.update(b"\0").update(hosts_key).finalize())
    }

    /// For a piece of a tiered module, by the digest of its object.
    pub fn of_piece(digest: Digest) -> Key {
        Key(blake3::derive_key("jitney piece", &digest).into())
    }

    /// For the list of the pieces that go with a version 1, by the digest of that.
    pub fn of_list(first: Digest) -> Key {
        Key(blake3::derive_key("jitney list of pieces", &first).into())
    }

    /// What follows an entry's header, if the header is right.
    fn object_in(self, mut entry: Vec<u8>) -> Option<Vec<u8>> {
        const HEADER_SIZE: usize = MAGIC.len() + 2 * blake3::OUT_LEN;
        let (header, object) = entry.split_at_checked(HEADER_SIZE)?;
        if header != self.header(object) {
            return None;
        }
        entry.drain(..HEADER_SIZE);
        Some(entry)
    }

    fn header(self, object: &[u8]) -> Vec<u8> {
        [MAGIC.as_slice(), self.0.as_bytes(), blake3::hash(object).as_bytes()].concat()
    }
}

impl Cache {
    /// A cache in a store.
    pub fn new(store: Arc<dyn Store>) -> Cache {
        Cache { store, hits: 0.into(), misses: 0.into() }
    }

    /// The object, if it is there and whole.
    pub fn get(&self, key: Key) -> Option<Vec<u8>> {
        let object = self.get_uncounted(key);
        let count = if object.is_some() { &self.hits } else { &self.misses };
        count.fetch_add(1, Ordering::Relaxed);
        object
    }

    /// The same for an entry that stands for no compilation.
    pub fn get_uncounted(&self, key: Key) -> Option<Vec<u8>> {
        self.store.get(&key.0.to_hex()).and_then(|entry| key.object_in(entry))
    }

    /// Offers the store an object.
    pub fn put(&self, key: Key, object: &[u8]) {
        self.store.put(&key.0.to_hex(), &[&key.header(object), object].concat());
    }

    /// How often an object was found, and how often not.
    pub fn hits_and_misses(&self) -> (u64, u64) {
        (self.hits.load(Ordering::Relaxed), self.misses.load(Ordering::Relaxed))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    /// Each step is spelt out as release 1.0.0 took it, for version 1 of an object that the host knows as "kernel".
    #[test]
    fn a_folder_of_the_first_release_is_hit_and_stays_whole_beside_pieces() {
        let present = crate::os::CPU_FEATURES.iter().filter(|feature| (feature.is_present)());
        let features = Vec::from_iter(present.flat_map(|feature| feature.name.to_bytes_with_nul()).copied());
        let (magic, triple) = (&b"jitney object\0\x01\0"[..], crate::os::TRIPLE.to_bytes_with_nul());
        let key = blake3::hash(&[magic, triple, &1u64.to_le_bytes(), &features, b"\0kernel"].concat());
        let entry = [magic, key.as_bytes(), blake3::hash(b"object").as_bytes(), b"object"].concat();
        let path = std::env::temp_dir().join(format!("jitney-old-cache-{}", std::process::id()));
        let (file, total) = (path.join(format!("{key}.entry")), path.join("jitney-total"));
        let cache = Cache::new(Arc::new(Folder::open(&path, Folder::DEFAULT_CAPACITY).unwrap()));
        for (name, content) in [(&file, &entry[..]), (&total, &4096u64.to_le_bytes())] {
            fs::write(name, content).unwrap();
            fs::set_permissions(name, fs::Permissions::from_mode(0o644)).unwrap();
        }

        cache.put(Key::of_piece([1; _]), b"piece");
        cache.put(Key::of_list([1; _]), b"list");
        assert_eq!(cache.get(Key::foreign(b"kernel", 1)).unwrap(), b"object");
        assert_eq!(cache.get(Key::of_piece([1; _])).unwrap(), b"piece");
        assert_eq!((fs::read(file).unwrap(), fs::read(total).unwrap()), (entry, (3 * 4096u64).to_le_bytes().into()));
        fs::remove_dir_all(path).unwrap();
    }
}
