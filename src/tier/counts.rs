//! Reads and writes the counters of a tiered module; see `compile/counters.rs`.
//!
//! Each object of version 1 has a table, so a lazy module gets one more with each first call. Such a table goes with its
//! code, and is therefore touched only with the module's state locked.

use std::hash::BuildHasher;
use std::mem::offset_of;
use std::sync::{Arc, LazyLock};

use foldhash::quality::FixedState;
use hashbrown::HashMap;

use super::module::{Origin, State, StubbedModule};
use super::old_code::CodeId;
use crate::compile::counters::{Count, Counted, Header, Loops, Site, TABLE, Traits, word_at};
use crate::compile::split::STUB_PREFIX;
use crate::error::Result;
use crate::session::Extension;

/// A seed, with which the optimizer gets nonsense for a profile. That must never change a result.
static RANDOM_PROFILE: LazyLock<Option<u64>> =
    LazyLock::new(|| std::env::var("JITNEY_RANDOM_PROFILE").ok()?.parse().ok());

/// What is known of a module's counters.
#[derive(Default)]
pub struct Counters {
    tables: Vec<Table>,
    /// By function, as last read. Empty until then.
    pub profiles: Vec<Profile>,
}

struct Table {
    counted: Arc<Counted>,
    /// The extension that it is in, with its address. `None` for the base's.
    place: Option<(CodeId, u64)>,
    /// What each site had been granted when it was last looked at, in the order of `counted`.
    seen: Vec<u64>,
}

/// What version 1 of a function has shown.
#[derive(Clone, Copy, Default)]
pub struct Profile {
    pub calls: u64,
    /// Of all its loops.
    pub iterations: u64,
    /// A guess at the instructions that it has run, and how many it has.
    pub work: u64,
    pub size: u32,
    /// `None` if it has no version that counts.
    pub traits: Option<Traits>,
}

/// Names a site.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct SiteId {
    /// By the module's index.
    pub function: u32,
    /// `None` for the function's entry.
    pub loop_index: Option<u32>,
    table: u32,
    /// Of the function, in its table.
    position: u32,
    offset: u32,
}

/// What has happened since the counters were last looked at.
#[derive(Default)]
pub struct News {
    /// The sites that have rung. Of a function's loops, an outer or earlier one comes first.
    pub rung: Vec<SiteId>,
    /// A version that code has asked to be replaced.
    pub requested: Option<u64>,
}

impl Profile {
    /// Whether a new body would be entered. Each call that moves to a continuation leaves its frame and its registers on
    /// the stack, so a recursion or a chain of jumps must not come back to the old body.
    pub fn is_called_again(&self) -> bool {
        self.calls > 1 || self.traits.is_some_and(|it| it.may_recur)
    }

    pub fn is_optnone(&self) -> bool {
        self.traits.is_some_and(|it| it.is_optnone)
    }

    /// Without what it had counted at an earlier time.
    pub fn since(self, earlier: Profile) -> Profile {
        Profile {
            calls: self.calls.saturating_sub(earlier.calls),
            iterations: self.iterations.saturating_sub(earlier.iterations),
            work: self.work.saturating_sub(earlier.work),
            ..self
        }
    }
}

impl Counters {
    /// That of all the functions.
    pub fn work(&self) -> u64 {
        self.profiles.iter().map(|profile| profile.work).fold(0, u64::saturating_add)
    }

    pub fn add(&mut self, counted: Arc<Counted>, place: Option<(CodeId, u64)>) {
        self.tables.reserve_exact(usize::from(self.tables.is_empty()));
        self.tables.push(Table { counted, place, seen: Vec::new() });
    }

    /// A loop of a module that is one object.
    pub fn loop_site(&self, function: u32, index: u32) -> Option<SiteId> {
        let (_, counted) = self.tables.first()?.counted.functions.iter().nth(function as usize)?;
        let &(offset, _) = counted.loops.as_ref()?.sites.get(index as usize)?;
        Some(SiteId { function, loop_index: Some(index), table: 0, position: function, offset })
    }

    /// Those of the function that a site is in.
    pub fn loops(&self, site: SiteId) -> Option<&Loops> {
        self.tables[site.table as usize].counted.functions[site.position].loops.as_deref()
    }
}

impl State {
    /// `None` if the table has been freed.
    fn address_of_table(&self, extension: &Extension, table: u32) -> Result<Option<u64>> {
        match self.counters.tables[table as usize].place {
            None => extension.address_in_module(TABLE).map(Some),
            Some((code, address)) => Ok(self.codes.has(code).then_some(address)),
        }
    }

    fn copy_table(&self, extension: &Extension, table: u32) -> Result<Option<Vec<u8>>> {
        let Some(address) = self.address_of_table(extension, table)? else { return Ok(None) };
        let (size, mut bytes) = (self.counters.tables[table as usize].counted.size, Vec::new());
        // SAFETY: that is the table. The extension keeps the base mapped, and the state any other code.
        unsafe { extension.process().read_memory(address..address + u64::from(size), &mut |part| bytes.extend(part))? };
        Ok(Some(bytes))
    }

    /// Makes a loop leave for an address at its next iteration, or if a thread races with this, soon after.
    pub fn set_continuation(&self, extension: &Extension, site: SiteId, address: u64) -> Result<()> {
        self.write_site(extension, site, &[(offset_of!(Site, continuation), address), (offset_of!(Site, left), 0)])
    }

    /// Keeps a site from ringing again. It must have no continuation.
    pub fn mute(&self, extension: &Extension, site: SiteId) -> Result<()> {
        self.write_site(extension, site, &[(offset_of!(Site, continuation), Site::MUTED)])
    }

    fn write_site(&self, extension: &Extension, site: SiteId, words: &[(usize, u64)]) -> Result<()> {
        let Some(table) = self.address_of_table(extension, site.table)? else { return Ok(()) };
        let words = words.iter().map(|&(offset, word)| (table + u64::from(site.offset) + offset as u64, word));
        // SAFETY: those are the site's words. The extension keeps the base mapped, and the state any other code.
        unsafe { extension.process().write_pointers(&Vec::from_iter(words)) }
    }
}

impl StubbedModule {
    /// Brings the profiles up to date. The news is of the functions that are accepted, and the rest keep theirs for later.
    pub fn read_counters(
        &self,
        state: &mut State,
        extension: &Extension,
        accepts: impl Fn(u32) -> bool,
    ) -> Result<News> {
        let mut news = News::default();
        state.counters.profiles.resize(state.functions.len(), Profile::default());
        for table in 0..state.counters.tables.len() as u32 {
            let Some(bytes) = state.copy_table(extension, table)? else { continue };
            self.read_table(&mut state.counters, table, &bytes, &accepts, &mut news.rung);
            let [requested, served] = [offset_of!(Header, requested), offset_of!(Header, served)];
            if word_at(&bytes, requested) > word_at(&bytes, served) {
                news.requested = Some(word_at(&bytes, requested));
            }
        }
        Ok(news)
    }

    /// By function, what its probes have counted. The profiles must be up to date.
    pub fn read_probes(&self, state: &State, extension: &Extension) -> Result<Vec<Vec<Count>>> {
        let prefix = if matches!(self.origin, Origin::Whole(_)) { &[] } else { STUB_PREFIX };
        let called = state.counters.profiles.iter().zip(0..).filter(|(profile, _)| profile.calls > 0);
        let address_of = |function| extension.address_in_module(&[prefix, self.name_of(function)].concat()).ok();
        let callees: HashMap<_, _> = called.filter_map(|(_, it)| Some((address_of(it)?, it))).collect();
        let mut counts = vec![Vec::new(); state.functions.len()];
        for (table, index) in state.counters.tables.iter().zip(0..) {
            let Some(bytes) = state.copy_table(extension, index)? else { continue };
            for (name, counted) in table.counted.functions.iter() {
                if let Some(&function) = self.functions().get(name) {
                    counts[function as usize] = counted.counts(&bytes, |address| callees.get(&address).copied());
                }
            }
        }
        RANDOM_PROFILE.inspect(|&seed| scramble(&mut counts, seed));
        Ok(counts)
    }

    /// Tells the code that it need not ring for a request again. Only the base gets those.
    pub fn acknowledge(&self, extension: &Extension, version: u64) -> Result<()> {
        let served = extension.address_in_module(TABLE)? + offset_of!(Header, served) as u64;
        // SAFETY: that is a word of the header, and the extension keeps it mapped.
        unsafe { extension.process().write_pointers(&[(served, version)]) }
    }

    fn read_table(
        &self,
        counters: &mut Counters,
        table: u32,
        bytes: &[u8],
        accepts: impl Fn(u32) -> bool,
        rung: &mut Vec<SiteId>,
    ) {
        let Table { counted, seen, .. } = &mut counters.tables[table as usize];
        let thresholds = [offset_of!(Header, call_threshold), offset_of!(Header, iteration_threshold)];
        let mut next = 0;
        for ((name, counted), position) in counted.functions.iter().zip(0..) {
            let Some(&function) = self.functions().get(name) else { continue };
            let mut profile = Profile { traits: Some(counted.traits), size: counted.size, ..Profile::default() };
            let loops = counted.loops.iter().flat_map(|loops| &loops.sites).zip(0..);
            for (offset, loop_index) in
                [(counted.site, None)].into_iter().chain(loops.map(|(it, index)| (it.0, Some(index))))
            {
                let site = Site::read(bytes, offset);
                let total = if loop_index.is_some() { &mut profile.iterations } else { &mut profile.calls };
                *total = total.saturating_add(site.count());
                profile.work = profile.work.saturating_add(site.count().saturating_mul(counted.work_of(loop_index)));
                seen.resize(seen.len().max(next + 1), 0);
                let is_hot = site.count() >= word_at(bytes, thresholds[usize::from(loop_index.is_some())]);
                if accepts(function)
                    && std::mem::replace(&mut seen[next], site.granted) != site.granted
                    && is_hot
                    && site.continuation == 0
                {
                    rung.push(SiteId { function, loop_index, table, position, offset });
                }
                next += 1;
            }
            counters.profiles[function as usize] = profile;
        }
    }
}

fn scramble(counts: &mut [Vec<Count>], seed: u64) {
    let functions = counts.len() as u64;
    for (count, position) in counts.iter_mut().flatten().zip(0u64..) {
        let random = FixedState::with_seed(seed).hash_one(position);
        count.count = [0, random >> 60, random >> 44, random][random as usize % 4];
        count.callee = ((random >> 8) % functions) as u32;
    }
}
