//! What a module's library has a say in before the module is compiled.
//!
//! The library is shown the module's globals, and answers with the inline functions and their like that it has already.
//! Those become declarations, and their bodies are not even read. The module's bytes keep them, so the optimizer can
//! still inline them later.
//!
//! A REPL's library also has its modules made *interposable*: what they define becomes weak. Every compiler then refers
//! to it by name and assumes nothing about it, so the session can give the name another meaning.

use hashbrown::HashSet;

use super::{CompileOptions, IrModule};
use crate::error::Result;
use crate::ir::{Constant, GlobalId, GlobalKind, Linkage, Module, ReadOptions, Slot};

/// Is shown a module's globals, and gives those of its [`copies`] that are to be left out. It may be asked again.
pub type Review<'a> = Option<&'a dyn Fn(&Module) -> Vec<GlobalId>>;

/// The definitions that any other of their name can stand in for, and that nothing in the module is tied to.
pub fn copies(module: &Module) -> Vec<GlobalId> {
    let is_copy = |&id: &GlobalId| {
        let global = &module[id];
        // Its calls mean this very body.
        let is_always_inlined = || module.attributes.has(global.attributes, Slot::Whole, "alwaysinline");
        let is_available = global.kind == GlobalKind::Function && super::baseline::is_available(module, id);
        (matches!(global.linkage, Linkage::LinkOnceOdr | Linkage::WeakOdr) || (is_available && !is_always_inlined()))
            && matches!(global.kind, GlobalKind::Function | GlobalKind::Variable)
            && global.is_defined
            && global.section.is_none()
    };
    let mut copies = Vec::from_iter(module.globals().iter().copied().filter(is_copy));
    if copies.is_empty() {
        return copies;
    }
    let mut group_sizes = vec![0u32; module.comdats.len()];
    let mut tied = HashSet::<_>::from_iter(super::baseline::keys_of_constructors(module));
    for &id in module.globals() {
        if let Some(group) = module[id].comdat {
            group_sizes[group as usize] += 1;
        }
        if matches!(module[id].kind, GlobalKind::Alias | GlobalKind::IndirectFunction) {
            // There is no telling cheaply what one with an offset points into.
            let Some(target) = module.global_at(module.aliased(id)) else { return Vec::new() };
            tied.insert(target);
        }
    }
    tied.extend(module.constants().filter_map(|constant| match constant {
        Constant::BlockAddress(function, _) => Some(*function),
        _ => None,
    }));
    copies.retain(|id| !tied.contains(id) && module[*id].comdat.is_none_or(|group| group_sizes[group as usize] == 1));
    copies
}

/// Whether a definition is one that a REPL can make again.
pub(super) fn is_redefinable(module: &Module, id: GlobalId) -> bool {
    let global = &module[id];
    global.is_defined && global.linkage == Linkage::External && !module.is_deduplicated(id) && !global.name.is_empty()
}

/// Whether a later definition can take the place of this one for its old users. `preemption.cpp` must agree.
pub(super) fn can_be_replaced(module: &Module, id: GlobalId) -> bool {
    let global = &module[id];
    match global.kind {
        GlobalKind::Function | GlobalKind::Alias => module.types.signature(global.value_type).is_some(),
        GlobalKind::Variable => !global.is_constant && !global.is_thread_local,
        GlobalKind::IndirectFunction => false,
    }
}

/// For a module that goes straight to the baseline compiler.
pub(super) fn apply(review: Review, module: &mut Module, options: &CompileOptions) {
    for id in review.map_or_else(Vec::new, |review| review(module)) {
        let global = &mut module[id];
        (global.is_defined, global.linkage) = (false, Linkage::External);
        (global.initializer, global.personality, global.comdat) = (None, None, None);
    }
    if options.is_interposable {
        for id in module.globals().to_vec() {
            if is_redefinable(module, id) && can_be_replaced(module, id) {
                module[id].linkage = Linkage::Weak;
            }
        }
    }
}

/// The same for one in LLVM's memory, whose functions stay for the inliner. It keeps its variables.
pub(super) fn apply_in_llvm(
    review: Review,
    module: IrModule,
    reading: ReadOptions,
    options: &CompileOptions,
) -> Result<IrModule> {
    let names_of = |module: &Module, ids: Vec<GlobalId>| ids.into_iter().map(|id| module[id].name.clone()).collect();
    let left_out: HashSet<Box<[u8]>> = match review {
        Some(review) => module
            .read(reading, |reader| reader.map(|it| names_of(&it.module, review(&it.module))))
            // What only LLVM can read is compiled whole.
            .unwrap_or_default(),
        None => HashSet::new(),
    };
    if left_out.is_empty() && !options.is_interposable {
        return Ok(module);
    }
    // The host's own module must stay fit to be added again, should this fail.
    let module = module.expendable()?;
    if options.is_interposable {
        module.make_interposable();
    }
    module.keep_only_for_inlining(&left_out);
    Ok(module)
}
