//! Tiered modules whose version 1 is linked outside the session, as by one of ORC's object layers.
//!
//! Later versions need only addresses: those of version 1's counters, of its definitions, and of whatever its imports were
//! bound to. So the session gets a base that has no memory, and one absolute symbol for each of those.

use std::mem::offset_of;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::Runtime;
use super::module::{NewModule, Origin};
use super::optimizer::Tiered;
use crate::compile::counters::{Counted, FirstVersion, Header, TABLE};
use crate::compile::{CompileOptions, Digest, Job, Original, Splittable};
use crate::error::{Result, error};
use crate::link::{Symbol, SymbolList, SymbolState};
use crate::session::{Materialization, Materializer, ModuleId, ModuleOptions, Session};

/// What is kept of a module while its version 1 is being linked.
pub struct Unplaced {
    header: Header,
    counted: Arc<Counted>,
    original: Original,
    digest: Option<Digest>,
    options: CompileOptions,
}

struct AlreadyPlaced;

impl Materializer for AlreadyPlaced {
    fn materialize(self: Box<Self>, session: &Session, materialization: Materialization) {
        // It fails only if the module has been removed.
        materialization.complete(session, std::iter::empty()).ok();
    }
}

impl Runtime {
    /// Takes version 1 out of a tiered module's job. That counts, but does not ring until it is adopted, so it holds no
    /// address of this process.
    pub fn part_with_first_version(&self, job: &Job) -> Result<(FirstVersion, Unplaced)> {
        let is_not_tiered = || error!(InvalidArgument, "the module is not tiered");
        let Some(Splittable::Whole(whole)) = job.splittable() else { return Err(is_not_tiered()) };
        self.tiers.listen(self)?;
        let header @ Header { call_threshold, iteration_threshold, .. } =
            self.tiers.header(self, self.tiers.new_module_id())?;
        let mut first = whole.take()?;
        first.attach(Header { call_threshold, iteration_threshold, ..Header::DETACHED })?;
        let counted = first.counted.take().ok_or_else(is_not_tiered)?.into();
        let (original, options) = (whole.original.clone(), job.options().clone());
        Ok((first, Unplaced { header, counted, original, digest: whole.digest, options }))
    }

    /// Has a module's hot code optimized from now on.
    ///
    /// # Safety
    /// Its version 1 is linked with these addresses, and stays mapped until [`Runtime::disown`] has returned.
    pub unsafe fn adopt<'a>(
        &self,
        unplaced: Unplaced,
        addresses: impl Iterator<Item = (&'a [u8], u64)>,
    ) -> Result<ModuleId> {
        let Unplaced { header, counted, original, digest, options } = unplaced;
        let (mut symbols, mut table) = (SymbolList::default(), None);
        for (name, address) in addresses {
            symbols.push(name, Symbol { state: SymbolState::Internal, ..Symbol::absolute(address) })?;
            table = table.or((name == TABLE).then_some(address));
        }
        symbols.shrink_to_fit();
        let table = table.ok_or_else(|| error!(Internal, "an object lacks its counters"))?;
        let new = NewModule {
            id: header.unit,
            options: ModuleOptions { compile: options, ..ModuleOptions::default() },
            origin: Origin::Whole(counted.clone()),
            base: Some((symbols, Box::new(AlreadyPlaced))),
            stubs: None,
            bodies: Vec::new(),
            tiered: Some(Tiered { original: original.into(), digest, header: None, split: Mutex::default() }),
            counted: Some(counted),
        };
        let module = new.insert(&self.tiers, self, self.main_library())?;
        // The code may be running, so the words that make it ring come after those that it rings with.
        let words = [
            (offset_of!(Header, unit), header.unit),
            (offset_of!(Header, context), header.context),
            (offset_of!(Header, doorbell), header.doorbell),
            (offset_of!(Header, flag), header.flag),
            (offset_of!(Header, notify), header.notify),
        ];
        let connect = || {
            self.link_module(module)?;
            self.stubbed(module)?.restore_pieces(self);
            // SAFETY: those are words of the header, by the caller's promise.
            unsafe { self.executor().process().write_pointers(&words.map(|(at, word)| (table + at as u64, word))) }
        };
        connect().map(|()| module).inspect_err(|_| _ = self.disown(module))
    }

    /// Frees the later versions of an adopted module, and ends their compilation. Nothing touches version 1 afterwards.
    pub fn disown(&self, module: ModuleId) -> Result<()> {
        let stubbed = self.stubbed(module)?;
        self.remove_modules(&[module])?;
        // A thread that reads the counters or links a piece holds the base meanwhile.
        while stubbed.extend(self).is_ok() {
            std::thread::sleep(Duration::from_micros(50));
        }
        Ok(())
    }
}
