//! What an executor announces before anything can be looked up: the addresses of its services, and named values.

use std::ffi::{CStr, CString};
use std::sync::Arc;

use indexmap::IndexMap;

use super::wire::{Bytes, Decode, Encode};
use crate::error::{Error, Quoted, Result, error};

/// State behind some bootstrap symbols.
pub trait Service: Send + Sync {
    /// Undoes what a controller left behind.
    fn shut_down(&self) -> Result<()>;
}

/// Symbols and values, each in the order that they were added.
#[derive(Clone, Default)]
pub struct Bootstrap {
    symbols: IndexMap<CString, u64>,
    values: IndexMap<CString, Vec<u8>>,
    /// Kept alive for the symbols that point into them.
    services: Vec<Arc<dyn Service>>,
}

impl Bootstrap {
    /// Every symbol.
    pub fn symbols(&self) -> &IndexMap<CString, u64> {
        &self.symbols
    }

    /// Every value.
    pub fn values(&self) -> &IndexMap<CString, Vec<u8>> {
        &self.values
    }

    /// The address of a symbol that must be there.
    pub fn address(&self, name: impl AsRef<[u8]>) -> Result<u64> {
        let name = name.as_ref();
        let found = CString::new(name).ok().and_then(|name| self.symbols.get(&name).copied());
        found.ok_or_else(|| error!(SymbolNotFound, "there is no bootstrap symbol {}", Quoted(name)))
    }

    /// Adds symbols with new names: all of them, or none.
    pub fn add_symbols(&mut self, symbols: &[(impl AsRef<[u8]>, u64)]) -> Result<()> {
        if let Some((name, _)) = symbols.iter().find(|(name, _)| self.address(name).is_ok()) {
            return Err(error!(DuplicateSymbol, "duplicate bootstrap symbol {}", Quoted(name.as_ref())));
        }
        self.symbols
            .extend(symbols.iter().filter_map(|(name, address)| Some((CString::new(name.as_ref()).ok()?, *address))));
        Ok(())
    }

    /// Adds a value with a new name.
    pub fn add_value(&mut self, name: &CStr, value: &[u8]) -> Result<()> {
        if self.values.contains_key(name) {
            return Err(error!(DuplicateSymbol, "duplicate bootstrap value {}", Quoted(name.to_bytes())));
        }
        self.values.insert(name.into(), value.to_vec());
        Ok(())
    }

    /// Adds a service's address as `instance`, with its functions.
    pub fn add_service<S: Service + 'static>(
        &mut self,
        instance: &str,
        service: Arc<S>,
        functions: &[(&str, u64)],
    ) -> Result<()> {
        self.add_symbols(&[&[(instance, Arc::as_ptr(&service) as u64)], functions].concat())?;
        self.services.push(service);
        Ok(())
    }

    /// Shuts every service down, the last added first.
    pub fn shut_down(&self) -> Result<()> {
        Error::join(self.services.iter().rev().map(|service| service.shut_down()))
    }
}

impl Encode for Bootstrap {
    fn encode(&self, output: &mut Vec<u8>) {
        let values: Vec<_> = self.values.iter().map(|(name, value)| (name, Bytes(value))).collect();
        (values, Vec::from_iter(&self.symbols)).encode(output);
    }
}

impl Decode<'_> for Bootstrap {
    fn decode(input: &mut &[u8]) -> Option<Self> {
        let values = Vec::<(CString, Bytes)>::decode(input)?;
        let symbols = Vec::<(CString, u64)>::decode(input)?;
        let values = values.into_iter().map(|(name, value)| (name, value.0.to_vec())).collect();
        Some(Bootstrap { symbols: symbols.into_iter().collect(), values, services: Vec::new() })
    }
}
