//! Names for function pointers, so that work can be sent to a process where addresses differ.
//!
//! A name is only ever given out if it leads back to its pointer. A JIT function that no lookup finds, such as a static
//! one, is known by its symbol and a digest of its module, so processes that added the same bytes agree on it.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

use hashbrown::HashMap;

use crate::compile::digest_of;
use crate::error::{Code, Quoted, Result, error};
use crate::executor::SymbolSource;
use crate::memory::Segment;
use crate::os::{self, lock};
use crate::session::{Listener, Loaded, SearchOrder, Session};
use crate::tier::{Runtime, STUB_SUFFIX};

/// How a name begins that means nothing in another process.
const LOCAL_PREFIX: &str = "jitney.local.";

/// Maps names to pointers and back, for one session.
pub struct Registry {
    session: Weak<Session>,
    tables: Mutex<Tables>,
}

#[derive(Default)]
struct Tables {
    by_address: BTreeMap<u64, Names>,
    /// The host's names, and the local ones.
    registered: HashMap<CString, u64>,
    /// Several if a module is there twice, or a function has several versions. The first counts.
    by_content: HashMap<CString, Vec<u64>>,
    /// The code of each block, by its start.
    blocks: HashMap<u64, Range<u64>>,
    libraries: Vec<SymbolSource>,
}

#[derive(Clone, Default)]
struct Names {
    registered: Vec<CString>,
    /// Each symbol, with its name by content.
    defined: Vec<(CString, CString)>,
    /// The first by which it was found. An IFUNC's choice, such as `sin`, has no symbol of its own.
    found: Option<CString>,
    local: Option<CString>,
}

impl Registry {
    /// It knows the internal functions of the modules that are added from now on.
    pub fn new(runtime: &Runtime) -> Result<Arc<Registry>> {
        runtime.require_in_process("a registry")?;
        let registry = Arc::new(Registry { session: runtime.downgrade(), tables: Mutex::default() });
        runtime.add_listener(Arc::new(Watcher(Arc::downgrade(&registry))));
        Ok(registry)
    }

    /// Does nothing if the name was registered before.
    pub fn register(&self, name: &CStr, address: u64) -> Result<()> {
        if address == 0 || name.is_empty() || Registry::is_local(name) {
            return Err(error!(InvalidArgument, "{} cannot be registered as {address:#x}", Quoted(name.to_bytes())));
        }
        let mut tables = lock(&self.tables);
        if tables.registered.try_insert(name.into(), address).is_ok() {
            tables.by_address.entry(address).or_default().registered.push(name.into());
        }
        Ok(())
    }

    /// Loads a shared library, to be searched after the earlier ones and before the process.
    pub fn add_shared_library(&self, path: &CStr) -> Result<SymbolSource> {
        let library = SymbolSource::Library(self.session()?.executor().open_library(path)?);
        lock(&self.tables).libraries.push(library);
        Ok(library)
    }

    /// What was registered under a name.
    pub fn registered(&self, name: &CStr) -> Option<u64> {
        lock(&self.tables).registered.get(name).copied()
    }

    /// All the names that were registered.
    pub fn registered_names(&self) -> Vec<CString> {
        lock(&self.tables).registered.keys().cloned().collect()
    }

    /// The pointer of a name. A function of the main library is compiled and linked if need be.
    pub fn find(&self, name: &CStr) -> Result<u64> {
        let address = self.search(name)?;
        if !Registry::is_local(name) {
            lock(&self.tables).by_address.entry(address).or_default().found.get_or_insert_with(|| name.into());
        }
        Ok(address)
    }

    fn search(&self, name: &CStr) -> Result<u64> {
        let session = self.session()?;
        let tables = lock(&self.tables);
        if let Some(address) = tables.registered.get(name).or_else(|| tables.by_content.get(name)?.first()) {
            return Ok(*address);
        }
        let libraries = tables.libraries.clone();
        drop(tables);
        match session.lookup(session.main_library(), name) {
            Err(failure) if failure.code() == Code::SymbolNotFound => {}
            outcome => return outcome,
        }
        for source in libraries.into_iter().chain([SymbolSource::Process]) {
            let found = session.find_symbols(source, [name].into_iter())?;
            if let Some((_, symbol)) = found.iter().find(|(_, symbol)| !symbol.is_thread_local) {
                return Ok(symbol.location.offset);
            }
        }
        let digest = name.to_bytes().rsplit(|&byte| byte == b'.').next().unwrap_or_default();
        let why = if digest.len() == 32 && digest.iter().all(u8::is_ascii_hexdigit) {
            ", whose module must be added from the same bytes, and linked"
        } else if Registry::is_local(name) {
            ", which is another process's or has gone"
        } else {
            ""
        };
        Err(error!(SymbolNotFound, "the registry does not know the name {}{why}", Quoted(name.to_bytes())))
    }

    /// The name of a pointer, which is a local one if nothing knows it.
    pub fn name_of(&self, address: u64) -> Result<CString> {
        if address == 0 {
            return Err(error!(InvalidArgument, "a null pointer has no name"));
        }
        let session = self.session()?;
        let Names { registered, defined, found, .. } =
            lock(&self.tables).by_address.get(&address).cloned().unwrap_or_default();
        let is_exported = |symbol: &&CString| {
            let main = SearchOrder::Library(session.main_library());
            self.registered(symbol).or_else(|| session.ready_address(&main, symbol)) == Some(address)
        };
        let leads_back = |name: &&CString| self.find(name).is_ok_and(|found| found == address);
        let known = (registered.first().or_else(|| defined.iter().map(|(symbol, _)| symbol).find(is_exported)))
            .or_else(|| defined.iter().map(|(_, by_content)| by_content).chain(&found).find(leads_back));
        let dynamic = || os::find_name(address).filter(|name| leads_back(&name));
        Ok(known.cloned().or_else(dynamic).unwrap_or_else(|| self.local_name(address)))
    }

    /// Whether a name was made up for one process alone.
    pub fn is_local(name: &CStr) -> bool {
        name.to_bytes().starts_with(LOCAL_PREFIX.as_bytes())
    }

    /// It is random, so that no other process takes it for one of its own.
    fn local_name(&self, address: u64) -> CString {
        let Tables { by_address, registered, .. } = &mut *lock(&self.tables);
        let make = || {
            let random = RandomState::new().hash_one((std::process::id(), os::now()));
            let name = CString::new(format!("{LOCAL_PREFIX}{random:016x}")).unwrap_or_default();
            registered.insert(name.clone(), address);
            name
        };
        by_address.entry(address).or_default().local.get_or_insert_with(make).clone()
    }

    fn session(&self) -> Result<Arc<Session>> {
        self.session.upgrade().ok_or_else(|| error!(InvalidArgument, "the registry's session has ended"))
    }
}

/// A session keeps its listeners for good, and must not keep the registry.
struct Watcher(Weak<Registry>);

impl Listener for Watcher {
    fn needs_names(&self) -> bool {
        self.0.strong_count() > 0
    }

    fn loaded(&self, _: &Session, loaded: &Loaded) -> Result<()> {
        let Some(registry) = self.0.upgrade() else { return Ok(()) };
        let digest = u128::from_be_bytes(loaded.digest.unwrap_or_else(|| digest_of(loaded.object.bytes())));
        let definitions = loaded.object.definitions(loaded.addresses)?;
        let code = &loaded.segments[Segment::Code];
        let mut tables = lock(&registry.tables);
        let mut counts_by_name = HashMap::new();
        tables.blocks.insert(loaded.block_start(), code.clone());
        for function in definitions.iter().filter(|it| it.is_function && code.contains(&it.addresses.start)) {
            let stubbed = function.name.strip_suffix(STUB_SUFFIX).filter(|_| loaded.has_stubs);
            let symbol = stubbed.unwrap_or(function.name);
            let address = function.addresses.start;
            // Objects that were joined by `ld -r` can have several static functions of one name.
            let earlier = *counts_by_name.entry(symbol).and_modify(|count| *count += 1).or_insert(0);
            let suffix = format!(".{:032x}", digest.wrapping_add(earlier));
            let [symbol, by_content] =
                [b"", suffix.as_bytes()].map(|suffix| CString::new([symbol, suffix].concat()).unwrap_or_default());
            let addresses = tables.by_content.entry(by_content.clone()).or_default();
            addresses.insert(if loaded.has_stubs { 0 } else { addresses.len() }, address);
            tables.by_address.entry(address).or_default().defined.push((symbol, by_content));
        }
        Ok(())
    }

    fn unloaded(&self, block_start: u64) {
        let Some(registry) = self.0.upgrade() else { return };
        let Tables { by_address, registered, by_content, blocks, .. } = &mut *lock(&registry.tables);
        for (address, names) in by_address.extract_if(blocks.remove(&block_start).unwrap_or_default(), |_, _| true) {
            for name in names.registered.iter().chain(&names.local) {
                registered.remove(name);
            }
            for (_, name) in names.defined {
                by_content.entry(name).and_replace_entry_with(|_, mut addresses| {
                    addresses.retain(|&other| other != address);
                    (!addresses.is_empty()).then_some(addresses)
                });
            }
        }
    }
}
