//! Objects that were compiled before, by a hash of all that they depend on. `docs/engine.md` has the format.
//!
//! Nothing here fails. An entry that cannot be read or checked is a miss, and one that cannot be written is lost.

mod folder;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub use self::folder::Folder;
use super::llvm::llvm_version;
use super::{Recipe, Settings, Target, host_target};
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

impl Key {
    /// `ir` is past the recipe's transform. `circumstances` are whatever else the caller's output depends on.
    pub fn new(ir: &[u8], settings: Settings, recipe: &Recipe, circumstances: &[u8]) -> Result<Key> {
        let Settings { compiler, level, runs_passes, allows_fallback, verifies, is_lazy: _, is_swappable: _ } =
            settings;
        let Recipe { transform: _, entries, packs_all, cpu, features, passes, controls } = recipe;
        let Target { cpu: host_cpu, features: host_features, .. } = host_target()?;
        let mut host_features: Vec<&[u8]> = host_features.to_bytes().split(|&byte| byte == b',').collect();
        host_features.sort_unstable();

        let mut hasher = blake3::Hasher::new();
        let mut add = |field: &[u8]| _ = hasher.update(&(field.len() as u64).to_le_bytes()).update(field);
        add(MAGIC);
        add(env!("CARGO_PKG_VERSION").as_bytes());
        add(llvm_version()?.to_bytes());
        add(crate::os::TRIPLE.to_bytes());
        add(host_cpu.to_bytes());
        add(&host_features.join(&b','));
        add(&[compiler as u8, level as u8]);
        add(&[runs_passes, allows_fallback, verifies, *packs_all].map(u8::from));
        add(&controls.as_bytes());
        add(circumstances);
        for text in [cpu, features, passes] {
            add(text.as_ref().map_or(b"", |text| text.as_bytes_with_nul()));
        }
        add(ir);
        entries.iter().for_each(|entry| add(entry.as_bytes()));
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
        let object = self.store.get(&key.0.to_hex()).and_then(|mut entry| {
            let (header, object) = entry.split_at_checked(MAGIC.len() + 2 * blake3::OUT_LEN)?;
            let size = (header == key.header(object)).then_some(header.len())?;
            entry.drain(..size);
            Some(entry)
        });
        (if object.is_some() { &self.hits } else { &self.misses }).fetch_add(1, Ordering::Relaxed);
        object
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
