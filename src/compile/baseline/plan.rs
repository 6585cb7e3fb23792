//! How a lazy module is divided into objects, decided without reading any function's body but for inline assembly.
//!
//! The *base* has the variables, and those functions that cannot be compiled apart. Every other function is reached
//! through a stub, and is compiled into an object of its own at its first call. These objects refer to each other by name,
//! so what was local to the module gets a global name, which the session keeps from other modules.
//!
//! A function that the baseline compiler refuses is cut out of the same module by LLVM, in `src/llvm/split/`. So the two
//! must agree on every name, and whatever has a stub there must have one here.

use hashbrown::{HashMap, HashSet};

use super::target::Architecture;
use super::translate::{anonymous_names, is_available, is_optional};
use crate::executor::is_allocation_function;
use crate::ir::{Constant, GlobalId, GlobalKind, Module, Slot, Value};
use crate::link::is_part_of;

/// Where a global's code is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// It has no stub.
    Plain,
    /// Its stub asks for it. An alias of a function that has a stub counts as such too.
    Lazy,
    /// It has a stub, and is in the base, with the variables that hold the addresses of its blocks.
    Labelled,
}

/// See the top of this file.
pub struct Plan {
    /// By global.
    roles: Vec<Role>,
    /// The names that are not the globals' own.
    names: HashMap<GlobalId, Box<[u8]>>,
    /// The functions that have stubs.
    pub functions: Vec<GlobalId>,
    /// Other names for those, each with its function's position among them.
    pub aliases: Vec<(GlobalId, u32)>,
}

impl Plan {
    /// There is none if only the bodies could tell what must stay together.
    pub fn new(module: &Module, names_functions: bool) -> Option<Plan> {
        let pinned = pinned_functions(module)?;
        let mut roles = vec![Role::Plain; module.globals().len()];
        let has_stub = |id: &GlobalId| can_have_stub(module, *id) && !pinned.contains(id);
        let functions = Vec::from_iter(module.globals_of(GlobalKind::Function).filter(has_stub));
        functions.iter().for_each(|function| roles[function.index()] = Role::Lazy);
        for constant in module.constants() {
            if let Constant::BlockAddress(function, _) = constant
                && roles[function.index()] == Role::Lazy
            {
                roles[function.index()] = Role::Labelled;
            }
        }
        let (mut aliases, mut positions) = (Vec::new(), HashMap::new());
        for alias in module.globals_of(GlobalKind::Alias) {
            if positions.is_empty() {
                positions.extend(functions.iter().copied().zip(0..));
            }
            match (module.global_at(module.aliased(alias)), module[alias].is_own()) {
                (Some(function), true) => {
                    if let Some(&position) = positions.get(&function) {
                        aliases.push((alias, position));
                        roles[alias.index()] = Role::Lazy;
                    }
                }
                (None, true) if module.types.signature(module[alias].value_type).is_none() => {}
                _ => return None,
            }
        }
        Some(Plan { roles, names: new_names(module, names_functions), functions, aliases })
    }

    /// Whether all code reaches a global through a stub.
    pub fn has_stub(&self, id: GlobalId) -> bool {
        self.role(id) != Role::Plain
    }

    /// Whether the base defines a global.
    pub fn is_in_base(&self, module: &Module, id: GlobalId) -> bool {
        match self.role(id) {
            Role::Plain => module[id].is_own(),
            Role::Lazy => false,
            Role::Labelled => true,
        }
    }

    /// What the objects call a definition.
    pub fn name<'a>(&'a self, module: &'a Module, id: GlobalId) -> &'a [u8] {
        self.names.get(&id).map_or(module[id].symbol_name(), |name| name)
    }

    /// Reading a body may have declared an intrinsic since.
    fn role(&self, id: GlobalId) -> Role {
        self.roles.get(id.index()).copied().unwrap_or(Role::Plain)
    }
}

/// A stub overwrites a scratch register, lies in a section of its own and has nothing in front of it.
fn can_have_stub(module: &Module, id: GlobalId) -> bool {
    let function = &module[id];
    let has = |keyword| module.attributes.has(function.attributes, Slot::Whole, keyword);
    (function.is_own() || (is_available(module, id) && !is_optional(module, id)))
        && (Architecture::default().convention)(function.convention).is_some()
        && function.section.as_ref().is_none_or(|section| is_part_of(section, b".text"))
        && function.properties.is_empty()
        && ["patchable-function-entry", "patchable-function-prefix", "function-instrument", "implicit-section-name"]
            .iter()
            .all(|key| module.attributes.text(function.attributes, key).is_none())
        && !has("naked")
        && !has("presplitcoroutine")
}

/// An `ifunc`'s resolver must be defined beside it, and a constructor's key beside the constructor. Assembly may call a
/// local function that is marked as used by its plain name, which no stub has.
fn pinned_functions(module: &Module) -> Option<HashSet<GlobalId>> {
    // Only its own object finds a function's stack map.
    let has_stack_map = |id: GlobalId| {
        let families = [&b"llvm.experimental.stackmap"[..], b"llvm.experimental.patchpoint"];
        module[id].properties.contains(&"gc") || families.iter().any(|it| module[id].name.starts_with(it))
    };
    if module.globals_of(GlobalKind::Variable).any(|id| is_section_bound(module, id))
        || module.globals_of(GlobalKind::Function).any(has_stack_map)
        || module.constants().any(|it| matches!(it, Constant::Assembly(assembly) if may_define_symbol(&assembly.text)))
        || has_odd_key(module)
    {
        return None;
    }
    let (mut pinned, list) = (HashSet::from_iter(keys_of_constructors(module)), |name| list(module, name));
    let used = list("llvm.used").iter().chain(list("llvm.compiler.used")).filter_map(|&it| module.global_at(it));
    pinned.extend(used.filter(|&id| module[id].linkage.is_local()));
    pinned
        .extend(module.globals_of(GlobalKind::IndirectFunction).filter_map(|id| module.global_at(module.aliased(id))));
    Some(pinned)
}

/// Other functions could refer to it, before the first call of the one that has the assembly.
fn may_define_symbol(assembly: &[u8]) -> bool {
    let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.".contains(byte);
    assembly.split(|byte| b"\n;".contains(byte)).map(<[u8]>::trim_ascii).any(|statement| {
        let (word, rest) = statement.split_at(statement.iter().take_while(|it| is_in_name(it)).count());
        let is_named = !word.iter().all(u8::is_ascii_digit) && matches!(rest.trim_ascii().first(), Some(b':' | b'='));
        is_named || matches!(word, b".comm" | b".equ" | b".global" | b".globl" | b".set" | b".weak")
    })
}

fn list<'m>(module: &'m Module, name: &str) -> &'m [Value] {
    module.find(name.as_bytes()).and_then(|it| module[it].initializer).map_or(&[], |it| module.members(it))
}

/// The globals that constructors and destructors run only along with.
pub fn keys_of_constructors(module: &Module) -> impl Iterator<Item = GlobalId> {
    let entries = list(module, "llvm.global_ctors").iter().chain(list(module, "llvm.global_dtors"));
    entries.filter_map(|&entry| module.global_at(*module.members(entry).get(2)?))
}

/// Only its own object finds a local key.
pub fn has_odd_key(module: &Module) -> bool {
    keys_of_constructors(module).any(|key| module[key].linkage.is_local() || module[key].kind == GlobalKind::Alias)
}

/// Only what is linked along with a section finds its bounds.
pub fn is_section_bound(module: &Module, id: GlobalId) -> bool {
    !module[id].is_defined && [&b"__start_"[..], b"__stop_"].iter().any(|it| module[id].name.starts_with(it))
}

/// For the definitions whose own names would not do among a module's objects.
pub fn new_names(module: &Module, names_functions: bool) -> HashMap<GlobalId, Box<[u8]>> {
    const KINDS: [GlobalKind; 4] =
        [GlobalKind::Function, GlobalKind::Variable, GlobalKind::Alias, GlobalKind::IndirectFunction];
    let (mut names, mut numbers) = (if names_functions { anonymous_names(module) } else { HashMap::new() }, 0u32..);
    for id in KINDS.into_iter().flat_map(|kind| module.globals_of(kind)).filter(|&id| module[id].is_defined) {
        let (name, is_local) = (module[id].symbol_name(), module[id].linkage.is_local());
        if names.contains_key(&id) {
            continue;
        } else if name.is_empty() || (is_local && (name.starts_with(b".L") || name.contains(&0))) {
            names.insert(id, format!("jitney.unnamed.{}", numbers.next().unwrap_or(0)).into_bytes().into());
        } else if is_local && module.types.signature(module[id].value_type).is_some() && is_allocation_function(name) {
            // Under its own name, it would be taken for the C library's.
            names.insert(id, [name, b".local"].concat().into());
        }
    }
    names
}
