//! One object, from before it is linked until its tracker is removed.
//!
//! ORC links cycles by having each object announce its addresses before it asks for those of its imports. So Jitney's link
//! has two steps here, with ORC's lookup between them. An object for the host's layer gets a table of addresses instead,
//! which that layer fills in as it relocates.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use super::Jit;
use super::placed::Placed;
use crate::compile::counters::FirstVersion;
use crate::compile::{CompileOptions, Prepared};
use crate::error::{Result, error};
use crate::executor::Helpers;
use crate::link::{ADDRESS_TABLE_MAGIC, Addresses, Editor, Import, Object, Placement, Strength, SymbolList};
use crate::memory::{PerSegment, Window};
use crate::os;
use crate::tier::Unplaced;

pub struct Unit {
    placed: Arc<Placed>,
    /// Until it is linked.
    pending: Option<Box<Pending>>,
}

enum Pending {
    Here {
        object: Box<Object>,
        defined: SymbolList,
        unplaced: Option<Unplaced>,
    },
    /// The table is this far from the anchor, and has the addresses of these names.
    Elsewhere {
        distance: u64,
        names: SymbolList<()>,
        unplaced: Unplaced,
    },
}

/// What ORC has to know of a name.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Use {
    Definition,
    Import,
    WeakImport,
}

impl Jit {
    /// Version 1, if the object is a stored one that suits this JIT.
    fn restore(&self, object: &[u8]) -> Result<Option<(FirstVersion, Unplaced)>> {
        let driver = self.runtime.driver();
        if driver.is_of_another_maker(object) {
            return Ok(None);
        }
        match driver.restore(object, CompileOptions::default)? {
            Some(Prepared::Job(job)) => self.runtime.part_with_first_version(&job).map(Some),
            _ => Ok(None),
        }
    }
}

/// ORC has made the object responsible for its weak definitions, so those need no lookup.
fn is_looked_up(import: &Import) -> bool {
    import.is_used && !import.has_own_copy
}

impl Unit {
    /// Gives an object its memory, and shows `visit` its definitions and imports. `None` if it is for the host's layer.
    pub(super) fn lay_out(
        jit: &Arc<Jit>,
        bytes: &[u8],
        mut visit: impl FnMut(Use, &[u8], u64),
    ) -> Result<Option<Unit>> {
        let (first, unplaced) = match jit.restore(bytes)? {
            Some((first, unplaced)) => (first, Some(unplaced)),
            None => (FirstVersion::plain(bytes.to_vec()), None),
        };
        let (object, defined) = jit.runtime.read_object(|| Ok(first.object.into()))?;
        if !object.needs_only_addresses() {
            return Ok(None);
        }
        let block = jit.runtime.executor().allocate(object.shapes(), Window::ANYWHERE, jit.runtime.pages())?;
        let exposed = HashSet::<&[u8]>::from_iter(first.exposed.iter().map(|(name, _)| name));
        for (name, symbol) in defined.iter().filter(|(name, _)| !exposed.contains(name)) {
            visit(Use::Definition, name, symbol.location.address(&block.starts()));
        }
        for (name, import) in object.imports().iter().filter(|(_, import)| is_looked_up(import)) {
            visit(if import.is_weak { Use::WeakImport } else { Use::Import }, name, 0);
        }
        let weak = defined.iter().filter(|(_, it)| it.strength == Strength::Weak && it.location.segment.is_some());
        let offered = weak.map(|(_, symbol)| symbol.location.address(&block.starts())).collect();
        let pending = Some(Box::new(Pending::Here { object, defined, unplaced }));
        Ok(Some(Unit { placed: Placed::new(jit, Some(block), offered), pending }))
    }

    /// The second step. `found` has an address for each import that was shown.
    pub(super) fn link(&mut self, found: &[u64]) -> Result<()> {
        let (Some(Pending::Here { object, defined, unplaced }), Some(block)) =
            (self.pending.take().map(|it| *it), &self.placed.block)
        else {
            return Err(error!(Internal, "an object is linked that was not laid out"));
        };
        let (runtime, addresses) = (&self.placed.jit.runtime, Addresses::from(block.starts()));
        self.placed.keep_definers(found);
        let own: HashMap<&[u8], u64> = defined.iter().map(|(name, it)| (name, addresses.of(it.location))).collect();
        let mut found = found.iter();
        let mut address_of = |name, import| if is_looked_up(import) { found.next() } else { own.get(name) }.copied();
        let imports = Vec::from_iter(object.imports().iter().map(|(name, it)| address_of(name, it).unwrap_or(0)));
        let placement = Placement { addresses: &addresses, imports: &imports, helpers: Helpers::default() };
        // Constructors are the platform's business.
        let mut write = |buffers: PerSegment<&mut [u8]>| object.emit(&placement, buffers).map(drop);
        // SAFETY: the block was allocated for these shapes, and the object has been taken.
        unsafe { runtime.executor().load(block, object.shapes(), object.unwind_table(&addresses.starts), &mut write) }?;
        runtime.announce_outsider(&object, &addresses, block)?;

        let Some(unplaced) = unplaced else { return Ok(()) };
        let imported = object.imports().iter().zip(imports).filter(|((_, import), _)| is_looked_up(import));
        let all = own.into_iter().chain(imported.map(|((name, _), address)| (name, address)));
        // SAFETY: it has just been linked so, and the drop disowns it before it frees the block.
        _ = self.placed.module.set(unsafe { runtime.adopt(unplaced, all) }?);
        Ok(())
    }

    /// Gives the object for the host's layer to link in place of this one, which defines `anchor`. `None` if it is not tiered.
    pub(super) fn hand_over(jit: &Arc<Jit>, bytes: &[u8], anchor: &[u8]) -> Result<Option<(Unit, Vec<u8>)>> {
        let Some((first, unplaced)) = jit.restore(bytes)? else { return Ok(None) };
        let exposed = first.exposed.iter().map(|(name, _)| name).collect();
        let mut editor = Editor::new(first.object)?;
        editor.make_local(&exposed)?;
        let (distance, names) = editor.add_address_table(anchor, &exposed)?;
        let pending = Some(Box::new(Pending::Elsewhere { distance, names, unplaced }));
        Ok(Some((Unit { placed: Placed::new(jit, None, Vec::new()), pending }, editor.finish())))
    }

    /// Follows [`Unit::hand_over`].
    ///
    /// # Safety
    /// The host's layer has linked the object with its anchor there, and keeps it until the unit is dropped.
    pub(super) unsafe fn adopt(&mut self, anchor: u64) -> Result<()> {
        let Some(Pending::Elsewhere { distance, names, unplaced }) = self.pending.take().map(|it| *it) else {
            return Err(error!(Internal, "an object is adopted that was not handed over"));
        };
        let table = anchor.wrapping_add(distance);
        // Where a sandbox does not let us look, we trust.
        if os::peek(table).is_ok_and(|found| found != Some(*ADDRESS_TABLE_MAGIC)) {
            return Err(error!(Unsupported, "an object that the host has rearranged"));
        }
        let words = (table + ADDRESS_TABLE_MAGIC.len() as u64) as *const u64;
        // SAFETY: the table has a word for each name.
        let address_at = |index| unsafe { words.add(index).read_unaligned() };
        let addresses = names.iter().enumerate().map(|(index, (name, ()))| (name, address_at(index)));
        // SAFETY: the caller's promise.
        _ = self.placed.module.set(unsafe { self.placed.jit.runtime.adopt(unplaced, addresses) }?);
        Ok(())
    }
}
