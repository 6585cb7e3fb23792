//! From an address to its symbol and module. Local symbols take memory to keep, so a session does so only if asked.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::{Listener, Loaded};
use crate::error::{Result, error};
use crate::link::SymbolList;
use crate::os::lock;
use crate::session::{LibraryId, ModuleId, Session};

/// What is at an address.
#[allow(missing_docs)]
pub struct AddressInfo {
    /// The function or variable around it, if there is one.
    pub symbol: Option<CString>,
    /// From the symbol, or else from the start of the module's code, constants or data.
    pub offset: u64,
    pub library: LibraryId,
    pub module: ModuleId,
    pub module_name: Option<Vec<u8>>,
}

/// The end and the object of each range of addresses, by its start.
#[derive(Default)]
pub struct AddressIndex(Mutex<BTreeMap<u64, (u64, Arc<Indexed>)>>);

struct Indexed {
    library: LibraryId,
    module: ModuleId,
    name: Option<Vec<u8>>,
    /// Its segments, and the symbols of any section that was moved out of them.
    ranges: Vec<Range<u64>>,
    /// By address.
    symbols: SymbolList<Range<u64>>,
}

impl Listener for AddressIndex {
    fn loaded(&self, _: &Session, loaded: &Loaded) -> Result<()> {
        let mut definitions = loaded.object.definitions(loaded.addresses)?;
        definitions.retain(|definition| !definition.addresses.is_empty());
        // Of aliases the last is found, and global symbols come after local ones.
        definitions.sort_by_cached_key(|definition| definition.addresses.start);
        let segments = &loaded.segments.0;
        let mut symbols = SymbolList::default();
        let mut ranges = segments.to_vec();
        for definition in definitions {
            let is_moved = !segments.iter().any(|segment| segment.contains(&definition.addresses.start));
            if is_moved {
                ranges.push(definition.addresses.clone());
            }
            symbols.push(definition.name, definition.addresses)?;
        }
        ranges.retain(|range| !range.is_empty());
        let Loaded { library, module, .. } = *loaded;
        let indexed = Arc::new(Indexed { library, module, name: loaded.name.clone(), ranges, symbols });
        lock(&self.0).extend(indexed.ranges.iter().map(|range| (range.start, (range.end, indexed.clone()))));
        Ok(())
    }

    fn unloaded(&self, block_start: u64) {
        let mut index = lock(&self.0);
        if let Some((_, indexed)) = index.remove(&block_start) {
            for range in &indexed.ranges {
                index.remove(&range.start);
            }
        }
    }
}

impl AddressIndex {
    /// What is at an address, of all that was loaded since this began to listen.
    pub fn describe(&self, address: u64) -> Result<AddressInfo> {
        let index = lock(&self.0);
        let (start, indexed) = match index.range(..=address).next_back() {
            Some((start, (end, indexed))) if address < *end => (start, indexed),
            _ => return Err(error!(SymbolNotFound, "no module of the session holds the address {address:#x}")),
        };
        let Indexed { library, module, ref symbols, .. } = **indexed;
        let symbol = symbols.partition_point(|symbol| symbol.start <= address).checked_sub(1);
        let symbol = symbol.filter(|&symbol| symbols[symbol].contains(&address));
        Ok(AddressInfo {
            symbol: symbol.map(|symbol| symbols.c_name(symbol).into()),
            offset: address - symbol.map_or(*start, |symbol| symbols[symbol].start),
            library,
            module,
            module_name: indexed.name.clone(),
        })
    }
}
