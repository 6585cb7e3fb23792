//! Makes an object version 1 of a tiered module: which functions count, and their table. See `compile/counters.rs`.
//!
//! A function counts only if it is known that it can have a second body. Any other would stay slow for good, so it is
//! refused, and LLVM optimizes it from the start.

use std::mem::take;

use hashbrown::HashMap;
use object::elf;

use super::Translator;
use super::globals::{is_optional, section};
use super::treatment::{Subject, Treatment, treatment};
use crate::compile::baseline::code::Routines;
use crate::compile::baseline::lir::{self, Class, Findings, Inst, Operand};
use crate::compile::baseline::plan::{has_odd_key, is_section_bound, new_names};
use crate::compile::baseline::target::Architecture;
use crate::compile::baseline::{Counting, Options, Part, Result, Stubs, refuse};
use crate::compile::counters::{self, Counted, CountedFunction, Header, Loops, MulAdd, Probe, Site, Traits};
use crate::compile::split::USES;
use crate::ir::{GlobalId, GlobalKind, Module, Slot};
use crate::link::builder::{ObjectBuilder, Place, SymbolId};
use crate::link::{Strength, Symbol, SymbolList, is_part_of};

/// Offsets in a table fit an instruction.
const LARGEST_TABLE: u64 = 1 << 30;

/// An object's table, under construction.
pub struct Table<'p> {
    counting: Counting<'p>,
    architecture: Architecture,
    part: Part<'p>,
    pub routines: Routines,
    /// By global, the offset of its site, or zero. Only where functions are their own stubs does a caller need that.
    sites: Vec<u32>,
    /// See [`new_names`].
    names: HashMap<GlobalId, Box<[u8]>>,
    /// The `__start_` and `__stop_` symbols, which only what is linked along with their section finds.
    bounds: Vec<GlobalId>,
    functions: SymbolList<CountedFunction>,
    exposed: SymbolList,
    /// Those of the current function so far.
    loops: Vec<(u32, u32)>,
    pub probes: Vec<Probe>,
}

/// Writes its header.
fn begin_table(object: &mut ObjectBuilder) -> Result<Routines> {
    let section = section(object, counters::TABLE_SECTION, elf::SHT_PROGBITS, elf::SHF_WRITE)?;
    let (start, symbol) = (object[section].append(&Header::DETACHED.to_bytes(), 8), object.symbol(counters::TABLE));
    (object[symbol].place, object[symbol].kind) = (Place::In(section, start), elf::STT_OBJECT);
    Ok(Routines::new(object, section))
}

impl<'p> Table<'p> {
    pub fn new(object: &mut ObjectBuilder, module: &Module, options: Options<'p>) -> Result<Option<Box<Table<'p>>>> {
        let Some(counting) = options.counting else { return Ok(None) };
        let has_own_stubs = matches!(counting.stubs, Stubs::Own);
        if has_own_stubs && has_odd_key(module) {
            let cause = "a constructor whose key is local or an alias";
            return if counting.refuses_untiered { refuse(cause) } else { Ok(None) };
        }
        // A lazy function's object must cost nothing for each global. A module with such bounds has no plan.
        let variables = options.part.plan().is_none().then(|| module.globals_of(GlobalKind::Variable));
        let mut table = Table {
            counting,
            architecture: options.target.architecture(),
            part: options.part,
            routines: begin_table(object)?,
            sites: vec![0; if has_own_stubs { module.globals().len() } else { 0 }],
            names: if has_own_stubs { new_names(module, options.names_functions) } else { HashMap::new() },
            bounds: variables.into_iter().flatten().filter(|&id| is_section_bound(module, id)).collect(),
            functions: SymbolList::default(),
            exposed: SymbolList::default(),
            loops: Vec::new(),
            probes: Vec::new(),
        };
        table.expose(counters::TABLE, Symbol::absolute(0))?;
        table.expose(counters::REQUEST, Symbol { is_function: true, ..Symbol::absolute(0) })?;
        Ok(Some(Box::new(table)))
    }

    pub fn has_own_stubs(&self) -> bool {
        matches!(self.counting.stubs, Stubs::Own)
    }

    pub fn has_probes(&self) -> bool {
        self.counting.has_probes
    }

    /// Told from its declaration, since its callers may come before its body.
    pub fn counts(&self, module: &Module, id: GlobalId) -> bool {
        let function = &module[id];
        if function.kind != GlobalKind::Function || !function.is_defined {
            return false;
        }
        match (self.counting.stubs, self.part) {
            (_, Part::Rest(left)) if left.has(id) => false,
            (Stubs::Own, _) => {
                // A site that is due overwrites registers which some conventions preserve.
                matches!(function.convention, 0 | 8 | 78)
                    && function.properties.is_empty()
                    && function.section.as_ref().is_none_or(|section| is_part_of(section, b".text"))
                    && (function.is_own() || !is_optional(module, id))
            }
            (Stubs::Named(has_stub), _) => has_stub(function.symbol_name()),
            (Stubs::Planned, Part::Base(plan)) => plan.has_stub(id) && plan.is_in_base(module, id),
            (Stubs::Planned, Part::Function(_, only)) => id == only,
            (Stubs::Planned, _) => false,
        }
    }

    /// What later objects call a definition.
    pub fn name<'a>(&'a self, module: &'a Module, id: GlobalId) -> &'a [u8] {
        match self.part.plan() {
            Some(plan) => plan.name(module, id),
            None => self.names.get(&id).map_or(module[id].symbol_name(), |name| name),
        }
    }

    /// Notes a definition that has a global name only for the sake of later objects.
    pub fn expose_definition(&mut self, module: &Module, id: GlobalId) -> Result<()> {
        let symbol = Symbol {
            // A copy of what is said to be elsewhere gives way to that.
            strength: if module[id].is_own() { Strength::Strong } else { Strength::Weak },
            is_function: module.types.signature(module[id].value_type).is_some(),
            is_thread_local: module[id].is_thread_local,
            ..Symbol::absolute(0)
        };
        let name = self.names.get(&id).map_or(module[id].symbol_name(), |name| name);
        self.exposed.push(name, symbol).map(drop).or_else(|failure| refuse(failure.cause()))
    }

    fn expose(&mut self, name: &[u8], symbol: Symbol) -> Result<()> {
        self.exposed.push(name, symbol).map(drop).or_else(|failure| refuse(failure.cause()))
    }

    /// Gives the offset of some zeroed bytes.
    pub fn reserve(&mut self, object: &mut ObjectBuilder, size: u32, align: u32) -> Result<u32> {
        match object[self.routines.section].reserve(size.into(), align.into()) {
            offset @ ..LARGEST_TABLE => Ok(offset as u32),
            _ => refuse("counters of over 1 GiB"),
        }
    }

    /// Gives the offset of a word that holds an address.
    pub fn add_address(&mut self, object: &mut ObjectBuilder, symbol: SymbolId, addend: i64) -> Result<u32> {
        let word = self.reserve(object, 8, 8)?;
        object[self.routines.section].relocate(word.into(), self.architecture.absolute, symbol, addend);
        Ok(word)
    }

    fn site_of(&mut self, object: &mut ObjectBuilder, function: GlobalId) -> Result<u32> {
        if !self.has_own_stubs() {
            return self.reserve(object, Site::SLOT, 8);
        }
        if self.sites[function.index()] == 0 {
            self.sites[function.index()] = self.reserve(object, Site::SLOT + 8, 8)?;
        }
        Ok(self.sites[function.index()])
    }

    /// The slot of a function whose definition here is final. Its stub would only jump through that, so a call can.
    #[inline]
    pub fn slot_of(&mut self, object: &mut ObjectBuilder, module: &Module, id: GlobalId) -> Result<Option<Operand>> {
        if !self.has_own_stubs() || !self.counts(module, id) {
            return Ok(None);
        }
        Ok(Some(Operand::Symbol(self.routines.table, (self.site_of(object, id)? + Site::SLOT) as i32)))
    }

    /// Goes on in a new object, for a survey that keeps no code.
    pub fn restart(&mut self, object: &mut ObjectBuilder) -> Result<()> {
        self.routines = begin_table(object)?;
        Ok(())
    }

    /// `findings` come with their functions' positions.
    pub fn finish(&mut self, object: &ObjectBuilder, findings: Vec<(u32, Findings)>) -> (Counted, SymbolList) {
        for (position, Findings { size, work_of_call, work_of_iterations, whereabouts }) in findings {
            let function = &mut self.functions[position];
            (function.size, function.work) = (size, work_of_call);
            if let Some(loops) = &mut function.loops {
                (loops.work, loops.fragments) = (work_of_iterations, whereabouts);
            }
        }
        self.functions.shrink_to_fit();
        let size = object[self.routines.section].size() as u32;
        (Counted { functions: take(&mut self.functions), size }, take(&mut self.exposed))
    }
}

impl Translator<'_, '_> {
    /// Comes before the function is translated.
    pub(super) fn begin_counting(&mut self, id: GlobalId) -> Result<()> {
        let (module, object) = (self.module, &mut self.builder.object);
        let Some(table) = &mut self.globals.table else { return Ok(()) };
        self.builder.function.table = Some(table.routines.table);
        if table.counts(module, id) {
            table.loops.clear();
            table.probes.clear();
            self.builder.function.counted = Some(lir::Counted {
                position: table.functions.len(),
                site: table.site_of(object, id)?,
                is_own_stub: table.has_own_stubs(),
                when_due: table.routines.for_calls,
                when_loop_is_due: table.routines.for_calls,
                canary: None,
            });
        } else if table.counting.refuses_untiered
            && module[id].is_own()
            && !is_optional(module, id)
            && *module[id].name != *USES
        {
            return refuse("a function that can have only one body");
        }
        Ok(())
    }

    /// At the label of a block that a loop comes back to.
    pub(super) fn count_iterations(&mut self, block: u32) -> Result<()> {
        let (Some(table), Some(_)) = (&mut self.globals.table, self.builder.function.counted) else { return Ok(()) };
        let site = table.reserve(&mut self.builder.object, size_of::<Site>() as u32, 8)?;
        table.loops.push((site, block));
        self.builder.count(block, site);
        self.vectors.forget_ranges();
        Ok(())
    }

    /// Comes after the function is translated.
    pub(super) fn end_counting(&mut self, id: GlobalId) -> Result<()> {
        let (Some(table), Some(mut counted)) = (&mut self.globals.table, self.builder.function.counted) else {
            return Ok(());
        };
        let (module, sites) = (self.module, take(&mut table.loops));
        if table.counting.refuses_untiered {
            self.refuse_if_tied(id)?;
        }
        let mut loops = (!sites.is_empty()).then(|| Box::new(Loops { sites, ..Loops::default() }));
        if let Some(loops) = &mut loops {
            self.track_values(id, loops)?;
            if let Some(Operand::Frame(offset)) = self.builder.entry.canary {
                counted.canary = Some((offset, self.builder.runtime_symbol("__stack_chk_fail")));
            }
        }
        let (function, object) = (&mut self.builder.function, &mut self.builder.object);
        let Some(table) = &mut self.globals.table else { return Ok(()) };
        if loops.is_some() {
            let is_wide = function.features.has_wide_registers()
                && function.variables.iter().any(|it| it.class == Class::WideVector);
            counted.when_loop_is_due = table.routines.for_loops(object, is_wide);
            function.counted = Some(counted);
        }
        // A second body of `main` would nearly always be wasted.
        let is_main = module[id].symbol_name() == b"main";
        let may_lead_back = |inst: &Inst| matches!(*inst, Inst::Call { is_tail, .. } if is_tail || !is_main);
        let traits = Traits {
            is_optnone: module.attributes.has(module[id].attributes, Slot::Whole, "optnone"),
            may_recur: loops.is_some() && function.insts.iter().any(may_lead_back),
            muladd: if function.features.fuses() { MulAdd::Fused } else { MulAdd::Apart },
        };
        let probes = table.has_probes().then(|| table.probes[..].into());
        let entry = CountedFunction { site: counted.site, traits, loops, size: 0, work: 0, probes };
        let name = table.name(module, id).to_vec();
        table.functions.push(&name, entry).map(drop).or_else(|failure| refuse(failure.cause()))
    }

    /// Refuses a body that something is tied to. `src/llvm/split/copyable.cpp` has the last word before any is copied.
    fn refuse_if_tied(&mut self, id: GlobalId) -> Result<()> {
        let is_ignored = |kind: &[u8]| treatment(Subject::Attachment, kind, b"") == Treatment::Ignored;
        if !self.module[id].attachments.iter().all(|kind| is_ignored(kind)) {
            return refuse("a function that can have only one body");
        } else if self.globals.has_labels(id) && self.lets_labels_out() {
            return refuse("a function that stores or passes on the address of a label");
        }
        let bounds = self.globals.table.iter().flat_map(|table| &table.bounds);
        let bounds = Vec::from_iter(bounds.filter_map(|&bound| self.globals.known_address(bound)));
        let is_bound = |inst: &Inst| matches!(inst, Inst::FarAddress { symbol, .. } if bounds.contains(symbol));
        if !bounds.is_empty() && self.builder.function.insts.iter().any(is_bound) {
            return refuse("a function that uses the bounds of a section");
        }
        Ok(())
    }
}
