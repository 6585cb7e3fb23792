//! Finished code, for any CPU, and how it gets into an object.

use object::elf::{self, RelocationType};

use super::Result;
use super::catch_tables::CallSite;
use super::flow::Flow;
use super::lir::{Destination, Findings, Function, Var};
use super::target::Architecture;
use super::unwind::UnwindTable;
use crate::compile::counters::{Fragment, FragmentSource, Meaning, REQUEST, Site};
use crate::link::builder::{ObjectBuilder, Place, SectionId, SymbolId};

/// A finished function.
#[derive(Clone, Default)]
pub struct Code {
    pub bytes: Vec<u8>,
    /// Without the tables and constants that follow it.
    pub size: u32,
    pub align: u64,
    pub relocations: Vec<(u32, RelocationType, SymbolId, i64)>,
    /// DWARF's instructions for finding its caller's frame.
    pub unwind_rules: Vec<u8>,
    pub call_sites: Vec<CallSite>,
    /// Where each of [`Function::label_symbols`] is.
    pub labels: Vec<(SymbolId, u32)>,
    /// Offsets, each with the instruction of the IR that the code from there on is for.
    pub rows: Vec<(u32, u32)>,
    /// If it counts: where its slot leads at first.
    pub body: u32,
    pub findings: Option<Findings>,
}

impl Findings {
    /// There are none if the function does not count. `locate` gives a variable's home, as a continuation finds it.
    pub fn of(
        function: &Function,
        flow: &Flow,
        locate: impl Fn(Var) -> Option<(FragmentSource, i64)>,
    ) -> Option<Findings> {
        function.counted?;
        let located = function.tracked.iter().map(|&(fragment, variable)| {
            let home = variable.and_then(|(var, skipped)| locate(var).map(|it| (it.0, it.1 + i64::from(skipped))));
            let (source, number) = home.unwrap_or((fragment.source, fragment.number));
            // A constant has at most a word.
            let bits = if source == FragmentSource::Constant { fragment.bits.min(64) } else { fragment.bits };
            Fragment { source, number, bits, ..fragment }
        });
        // Zero goes without saying, but not that an `alloca` was promoted.
        let is_news =
            |it: &Fragment| (it.meaning, it.source, it.number) != (Meaning::Itself, FragmentSource::Constant, 0);
        let (work_of_call, work_of_iterations) = flow.estimate_work(function);
        let whereabouts = located.filter(is_news).collect();
        Some(Findings { size: function.insts.len() as u32, work_of_call, work_of_iterations, whereabouts })
    }
}

/// The symbols of an object's table of counters, and of the routines that its sites call when they are due.
#[derive(Clone, Copy)]
pub struct Routines {
    pub section: SectionId,
    pub table: SymbolId,
    pub for_calls: SymbolId,
    /// Without and with wide vector registers, once a function wants it.
    pub for_loops: [Option<SymbolId>; 2],
}

fn local_function(object: &mut ObjectBuilder, name: &[u8]) -> SymbolId {
    let symbol = object.symbol(name);
    (object[symbol].binding, object[symbol].kind) = (elf::STB_LOCAL, elf::STT_FUNC);
    symbol
}

impl Routines {
    pub fn new(object: &mut ObjectBuilder, section: SectionId) -> Routines {
        let (table, for_calls) = (object.section_symbol(section), local_function(object, b"jitney.due"));
        Routines { section, table, for_calls, for_loops: [None; 2] }
    }

    pub fn for_loops(&mut self, object: &mut ObjectBuilder, is_wide: bool) -> SymbolId {
        *self.for_loops[usize::from(is_wide)].get_or_insert_with(|| local_function(object, b"jitney.loop_due"))
    }
}

/// Puts functions in one object.
#[derive(Default)]
pub struct CodeWriter {
    unwind_table: UnwindTable,
    /// That of its counters, if it has any.
    pub table: Option<SectionId>,
    /// Of each function that counts, with its position.
    pub findings: Vec<(u32, Findings)>,
}

impl CodeWriter {
    /// Adds the routines that its sites call.
    pub fn add_routines(&mut self, routines: &Routines, section: SectionId, object: &mut ObjectBuilder) -> Result<()> {
        for (symbol, code) in (Architecture(object.arch).routines)(routines, object.symbol(REQUEST)) {
            self.write(&Function::default(), &code, Destination { symbol, section, align: 0 }, object)?;
        }
        Ok(())
    }

    pub fn write(
        &mut self,
        function: &Function,
        code: &Code,
        destination: Destination,
        object: &mut ObjectBuilder,
    ) -> Result<()> {
        let (Destination { symbol, section, align }, cpu) = (destination, Architecture(object.arch));
        let start = object[section].append(&code.bytes, align.max(code.align));
        for &(offset, kind, symbol, addend) in &code.relocations {
            object[section].relocate(start + u64::from(offset), kind, symbol, addend);
        }
        (object[symbol].place, object[symbol].size) = (Place::In(section, start), code.size.into());
        for &(symbol, offset) in &code.labels {
            object[symbol].place = Place::In(section, start + u64::from(offset));
        }
        if let Some((counted, table)) = function.counted.zip(self.table) {
            if counted.is_own_stub {
                let (slot, text) = (counted.site + Site::SLOT, object.section_symbol(section));
                object[table].relocate(slot.into(), cpu.absolute, text, (start + u64::from(code.body)) as i64);
            }
            self.findings.extend(code.findings.clone().map(|findings| (counted.position, findings)));
        }
        let catches = function.catches.personality.map(|personality| {
            function.catches.write(object, &code.call_sites, code.size, cpu.relative).map(|table| (personality, table))
        });
        self.unwind_table.add(object, code, (section, start), catches.transpose()?)
    }
}
