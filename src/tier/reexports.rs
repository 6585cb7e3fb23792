//! Lazy re-exports: stubs that find out at their first call what they stand for.

use std::sync::Arc;

use object::elf;

use super::stubs::{Message, StubWriter, Target};
use super::{Runtime, Tiers};
use crate::error::{Result, error};
use crate::link::{Strength, SymbolList};
use crate::os::{holding, lock};

/// Says where a stub is to go. `Ok` holds for good, and `Err` for this call only.
pub type Resolver = dyn Fn() -> Result<u64, u64> + Send + Sync;

/// A stub's receiver is this and the index of its resolver. No module has such a number.
pub const REEXPORT: u64 = 1 << 63;

impl Runtime {
    /// An object that defines each symbol as a stub, with the resolver that `resolver_for` gives for its name.
    pub fn reexports(&self, symbols: &SymbolList, resolver_for: impl Fn(&[u8]) -> Arc<Resolver>) -> Result<Vec<u8>> {
        let upcalls = self.executor().upcalls().ok_or_else(|| error!(Unsupported, "the executor has no upcalls"))?;
        let mut writer = StubWriter::new(self.arch(), Some(upcalls))?;
        self.tiers.listen(self)?;
        let mut resolvers = lock(&self.tiers.resolvers);
        for (name, symbol) in symbols.iter() {
            let receiver = REEXPORT + resolvers.len() as u64;
            let stub = writer.add(Target::Lazy { receiver, message: Message::AddressOfSlot }, 1);
            resolvers.push(resolver_for(name));
            let output = writer.name_stub(name, stub);
            output.binding = if symbol.strength == Strength::Strong { elf::STB_GLOBAL } else { elf::STB_WEAK };
            output.visibility = if symbol.is_hidden { elf::STV_HIDDEN } else { elf::STV_DEFAULT };
        }
        Ok(writer.finish())
    }
}

impl Tiers {
    /// Answers a stub's first call.
    pub(super) fn resolve_reexport(&self, index: u64, slot: u64) -> u64 {
        let Some(resolver) = lock(&self.resolvers).get(index as usize).cloned() else { return 0 };
        match holding(resolver, |resolver| resolver()) {
            Ok(target) => {
                // SAFETY: the stub that is being called has sent its own slot. If the write fails, it asks again.
                _ = self.with_session(|it| unsafe { it.executor().process().write_pointers(&[(slot, target)]) });
                target
            }
            Err(this_once) => this_once,
        }
    }
}
