//! What a module will define, told from its declarations alone.

use std::ffi::CString;

use hashbrown::HashSet;

use super::baseline::Plan;
use super::split::{ANCHOR, USES};
use crate::error::Result;
use crate::ir::{GlobalId, GlobalKind, Linkage, Module, Visibility};
use crate::link::{Strength, Symbol, SymbolList};

/// Those that other modules can refer to.
pub fn exported(module: &Module) -> Result<SymbolList> {
    let mut symbols = SymbolList::default();
    for &id in module.globals().iter().filter(|&&id| is_exported(module, id)) {
        symbols.push(module[id].symbol_name(), symbol_of(module, id))?;
    }
    Ok(symbols)
}

/// Those of a lazy module's base.
pub fn of_base(module: &Module, plan: &Plan) -> Result<SymbolList> {
    let mut symbols = SymbolList::default();
    for &id in module.globals().iter().filter(|&&id| plan.is_in_base(module, id) && !module[id].has_reserved_name()) {
        let symbol = symbol_of(module, id);
        let exposed = Symbol { strength: Strength::Strong, is_interchangeable: false, is_hidden: false, ..symbol };
        if module[id].section.as_deref() != Some(b"llvm.metadata") {
            symbols.push(
                plan.name(module, id),
                if is_exported(module, id) && !plan.has_stub(id) { symbol } else { exposed },
            )?;
        }
    }
    symbols.push(ANCHOR, Symbol::absolute(0))?;
    symbols.push(USES, Symbol { is_function: true, ..Symbol::absolute(0) })?;
    Ok(symbols)
}

/// Each exported function, and whether it has parameters. Inline ones, and what an `ifunc` chooses from, are left out.
pub fn functions(module: &Module) -> Vec<(CString, bool)> {
    let stem = |id: GlobalId| module[id].symbol_name().split(|&byte| byte == b'.').next();
    let exported = |kind| module.globals_of(kind).filter(|&id| is_exported(module, id));
    let indirect = HashSet::<_>::from_iter(exported(GlobalKind::IndirectFunction).map(stem));
    let describe = |id: GlobalId| {
        let function = module[id].initializer.map_or(Some(id), |target| target.as_global())?;
        let is_plain = !symbol_of(module, id).is_interchangeable && !indirect.contains(&stem(id));
        let name = CString::new(module[id].symbol_name())
            .ok()
            .filter(|_| is_plain && module[function].kind == GlobalKind::Function)?;
        Some((name, !module.signature(function).parameters.is_empty()))
    };
    exported(GlobalKind::Function).chain(exported(GlobalKind::Alias)).filter_map(describe).collect()
}

pub(super) fn is_exported(module: &Module, id: GlobalId) -> bool {
    let global = &module[id];
    global.is_own() && !global.linkage.is_local() && global.linkage != Linkage::Appending && !global.name.is_empty()
}

fn symbol_of(module: &Module, id: GlobalId) -> Symbol {
    let (global, is_deduplicated) = (&module[id], module.is_deduplicated(id));
    let strength = match global.linkage {
        Linkage::External if !is_deduplicated => Strength::Strong,
        Linkage::Common => Strength::Common,
        _ => Strength::Weak,
    };
    let is_common = strength == Strength::Common;
    Symbol {
        size: if is_common { module.types.size(global.value_type) } else { 0 },
        strength,
        alignment_bits: global.align_bits.filter(|_| is_common).unwrap_or(0),
        is_interchangeable: is_deduplicated || matches!(global.linkage, Linkage::LinkOnceOdr | Linkage::WeakOdr),
        is_hidden: global.visibility == Visibility::Hidden,
        is_thread_local: global.is_thread_local && global.kind == GlobalKind::Variable,
        is_function: module.types.signature(global.value_type).is_some(),
        ..Symbol::absolute(0)
    }
}
