//! Lazy re-exports: stubs that find out at their first call what they stand for.

use std::sync::{Arc, Mutex};

use object::elf;

use super::stubs::{Message, StubWriter, Target, answer_upcalls};
use crate::error::{Result, error};
use crate::link::{Strength, SymbolList};
use crate::os::{holding, lock};
use crate::session::Session;

/// Says where a stub is to go. `Ok` holds for good, and `Err` for this call only.
pub type Resolver = dyn Fn() -> Result<u64, u64> + Send + Sync;

/// The lazy re-exports of one session. They take its upcalls, so it must not be that of a [`super::Runtime`].
#[derive(Default)]
pub struct Reexports {
    /// A stub's receiver is its index here.
    resolvers: Arc<Mutex<Vec<Arc<Resolver>>>>,
}

impl Reexports {
    /// An object that defines each symbol as a stub, with the resolver that `resolver_for` gives for its name.
    pub fn object(
        &self,
        session: &'static Session,
        symbols: &SymbolList,
        resolver_for: impl Fn(&[u8]) -> Arc<Resolver>,
    ) -> Result<Vec<u8>> {
        let upcalls = session.executor().upcalls().ok_or_else(|| error!(Unsupported, "the executor has no upcalls"))?;
        let mut writer = StubWriter::new(Some(upcalls))?;
        let mut resolvers = lock(&self.resolvers);
        if resolvers.is_empty() {
            let all = self.resolvers.clone();
            answer_upcalls(session, move |receiver, slot| resolve(session, &all, receiver, slot))?;
        }
        for (name, symbol) in symbols.iter() {
            let stub =
                writer.add(Target::Lazy { receiver: resolvers.len() as u64, message: Message::AddressOfSlot }, 1);
            resolvers.push(resolver_for(name));
            let output = writer.name_stub(name, stub);
            output.binding = if symbol.strength == Strength::Strong { elf::STB_GLOBAL } else { elf::STB_WEAK };
            output.visibility = if symbol.is_hidden { elf::STV_HIDDEN } else { elf::STV_DEFAULT };
        }
        Ok(writer.finish())
    }
}

fn resolve(session: &Session, resolvers: &Mutex<Vec<Arc<Resolver>>>, receiver: u64, slot: u64) -> u64 {
    let Some(resolver) = lock(resolvers).get(receiver as usize).cloned() else { return 0 };
    match holding(resolver, |resolver| resolver()) {
        Ok(target) => {
            // SAFETY: the stub that is being called has sent its own slot. If the write fails, it asks again.
            _ = unsafe { session.executor().process().write_pointers(&[(slot, target)]) };
            target
        }
        Err(this_once) => this_once,
    }
}
