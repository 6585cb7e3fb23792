//! What a module defines, read without compiling it, and the changes that go by that.

use std::ffi::CString;

use hashbrown::HashSet;
use indexmap::IndexMap;

use super::interface::{Binding, Callback, Definition, DefinitionKind, Packing};
use super::{IrModule, backend};
use crate::compile::packed_name;
use crate::error::{Quoted, Result, error};
use crate::executor::is_allocation_function;
use crate::link::{Strength, Symbol, SymbolList};

/// The name by which other modules know a definition, if they do.
fn exported_name<'a>(definition: &Definition<'a>) -> Option<&'a [u8]> {
    let name = definition.name.get();
    // A leading byte of one tells LLVM not to mangle the rest.
    (definition.binding != Binding::Local && !name.is_empty()).then(|| name.strip_prefix(b"\x01").unwrap_or(name))
}

fn exported_function_name(definition: &Definition) -> Option<CString> {
    CString::new(exported_name(definition).filter(|_| definition.kind == DefinitionKind::Function)?).ok()
}

fn symbol_of(definition: &Definition) -> Symbol {
    Symbol {
        size: definition.size,
        strength: match definition.binding {
            Binding::Local | Binding::Strong => Strength::Strong,
            Binding::Weak => Strength::Weak,
            Binding::Common => Strength::Common,
        },
        alignment_bits: definition.alignment.max(1).ilog2() as u8,
        is_interchangeable: definition.is_interchangeable,
        is_hidden: definition.is_hidden,
        is_thread_local: definition.is_thread_local,
        is_function: definition.is_code,
        ..Symbol::absolute(0)
    }
}

impl IrModule {
    /// Gives `work` all the definitions, with the module locked. A name lasts until its definition is changed.
    fn with_definitions<T>(&self, work: impl FnOnce(&[Definition]) -> T) -> T {
        self.with_raw(|module| {
            let mut definitions = Vec::new();
            // SAFETY: the module is live and locked.
            unsafe { (backend().for_each_definition)(module, Callback::new(&mut |it| definitions.push(it))) };
            work(&definitions)
        })
    }

    /// What it will define, apart from what its assembly does.
    pub fn symbols(&self) -> Result<SymbolList> {
        self.with_definitions(|definitions| {
            let mut symbols = SymbolList::default();
            for definition in definitions {
                let Some(name) = exported_name(definition) else { continue };
                if name.contains(&0) {
                    return Err(error!(InvalidIr, "the name {} has a zero byte", Quoted(name)));
                }
                symbols.push(name, symbol_of(definition))?;
            }
            Ok(symbols)
        })
    }

    /// Each exported function, and whether it has parameters. Inline ones, and what an IFUNC chooses from, are left out.
    pub fn functions(&self) -> Vec<(CString, bool)> {
        let stem = |name: &[u8]| name.split(|&byte| byte == b'.').next().map(Vec::from);
        self.with_definitions(|definitions| {
            let indirect = definitions.iter().filter(|it| it.kind == DefinitionKind::IndirectFunction);
            let indirect: HashSet<_> = indirect.filter_map(exported_name).map(stem).collect();
            let plain = definitions.iter().filter(|it| !it.is_interchangeable);
            let named = plain.filter_map(|it| Some((exported_function_name(it)?, it.has_parameters)));
            named.filter(|(name, _)| !indirect.contains(&stem(name.as_bytes()))).collect()
        })
    }

    /// Sees to it that each function gets a symbol, even one that is private or has no name.
    pub fn name_functions(&self) {
        // SAFETY: the module is live and locked.
        self.with_raw(|module| unsafe { (backend().name_functions)(module) });
    }

    /// Drops its debug information.
    pub fn strip_debug_info(&self) {
        // SAFETY: the module is locked.
        self.with_raw(|module| unsafe { (backend().strip_debug_info)(module) });
    }

    /// Has the module call the allocation functions that it defines by name, and assume nothing of their bodies, so that
    /// the process's can preempt them.
    pub fn allow_preemption(&self) {
        self.with_definitions(|definitions| {
            let own = definitions.iter().filter(|it| is_allocation_function(it.name.get()));
            for value in Vec::from_iter(own.map(|it| it.value)) {
                // SAFETY: it is a global of this module, which is locked.
                unsafe { (backend().allow_preemption)(value) };
            }
        });
    }

    /// Makes weak what a REPL may define again.
    pub fn make_interposable(&self) {
        // SAFETY: the module is live and locked.
        self.with_raw(|module| unsafe { (backend().make_interposable)(module) });
    }

    /// Has it define the functions of some names no more, though it may inline them.
    pub fn keep_only_for_inlining(&self, names: &HashSet<Box<[u8]>>) {
        self.with_definitions(|definitions| {
            for definition in definitions.iter().filter(|it| names.contains(it.name.get())) {
                // SAFETY: it is a global of this module, which is locked.
                unsafe { (backend().keep_only_for_inlining)(definition.value) };
            }
        });
    }

    /// Adds a packed entry point for each of the named functions, and with `all` for every other that is exported and
    /// can have one.
    pub fn add_packed_entries(&self, names: &[CString], all: bool) -> Result<()> {
        self.with_definitions(|definitions| {
            let exported: IndexMap<_, _> =
                definitions.iter().filter_map(|it| Some((exported_function_name(it)?, it.value))).collect();
            // SAFETY: it gets only functions of this module, which is locked.
            let packing = |function| unsafe { (backend().check_packing)(function) };
            for name in names {
                let quoted = Quoted(name.to_bytes());
                let missing = || error!(SymbolNotFound, "the entry point {quoted} is not an exported function");
                let obstacle = match packing(*exported.get(name).ok_or_else(missing)?) {
                    Packing::Possible => continue,
                    Packing::Variadic => "is variadic",
                    Packing::NotInMemory => "takes what cannot be kept in memory",
                };
                return Err(error!(InvalidArgument, "the entry point {quoted} {obstacle}"));
            }
            let names: HashSet<_> = names.iter().collect();
            for (name, &function) in &exported {
                if !(names.contains(name) || (all && packing(function) == Packing::Possible)) {
                    continue;
                }
                let entry = packed_name(name);
                // SAFETY: the module is locked, and the function is one of its own that can have an entry point.
                if !unsafe { (backend().add_packed_entry)(self.raw(), function, entry.as_ptr()) } {
                    return Err(error!(
                        DuplicateSymbol,
                        "the module has the name {} already",
                        Quoted(entry.to_bytes())
                    ));
                }
            }
            Ok(())
        })
    }
}
