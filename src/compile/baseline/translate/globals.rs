//! The object's symbols and sections, made as they are first needed.
//!
//! An `available_externally` definition is a copy of one that is said to be elsewhere, and often is nowhere. So an object
//! that refers to one *carries it along*, for the linker to use if it finds no other; see `link/available.rs`.

use hashbrown::{HashMap, HashSet};
use object::elf::{self, SectionFlags, SectionType};

use super::Table;
use super::treatment::{self, Subject};
use crate::compile::baseline::lir::Operand;
use crate::compile::baseline::{Options, Part, Result, refuse};
use crate::compile::split::STUB_PREFIX;
use crate::error::Quoted;
use crate::executor::is_allocation_function;
use crate::ir::{Constant, GlobalId, GlobalKind, Linkage, Module, Slot, Value, Visibility};
use crate::link::builder::{ObjectBuilder, Place, SectionId, SymbolId};

/// How code gets a global's address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// This object's definition is the one that counts.
    Near,
    Far,
    ThreadLocal,
}

/// What a global is named for. A function that has a stub, or that may be preempted, has two symbols.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Purpose {
    Definition,
    Address,
    Call,
}

pub struct Globals<'p> {
    pub options: Options<'p>,
    symbols: HashMap<(GlobalId, Purpose), (SymbolId, Access)>,
    /// By what each points to.
    pointers: HashMap<SymbolId, SymbolId>,
    /// The blocks whose addresses are taken.
    blocks: HashMap<(GlobalId, u32), SymbolId>,
    /// The functions that those are in.
    labelled: HashSet<GlobalId>,
    /// Of version 1 of a tiered module.
    pub table: Option<Box<Table<'p>>>,
    anonymous: Option<HashMap<GlobalId, Box<[u8]>>>,
    /// The definitions that are written only because something has referred to them, and that are yet to be.
    pub wanted: Vec<GlobalId>,
    /// Of all variables so far.
    pub data_size: u64,
}

impl<'p> Globals<'p> {
    pub fn new(options: Options<'p>) -> Globals<'p> {
        let (symbols, pointers, blocks, labelled, wanted) = Default::default();
        Globals { options, symbols, pointers, blocks, labelled, table: None, anonymous: None, wanted, data_size: 0 }
    }

    #[inline]
    pub fn address(&mut self, object: &mut ObjectBuilder, module: &Module, id: GlobalId) -> Result<(SymbolId, Access)> {
        self.symbol(object, module, id, Purpose::Address)
    }

    /// If anything has taken it.
    pub fn known_address(&self, id: GlobalId) -> Option<SymbolId> {
        self.symbols.get(&(id, Purpose::Address)).map(|&(symbol, _)| symbol)
    }

    /// A function's symbol, or if that is allowed and it has one, its slot.
    #[inline]
    pub fn callee(
        &mut self,
        object: &mut ObjectBuilder,
        module: &Module,
        id: GlobalId,
        may_be_slot: bool,
    ) -> Result<Operand> {
        let (symbol, access) = self.symbol(object, module, id, Purpose::Call)?;
        let slot = match &mut self.table {
            Some(table) if may_be_slot && access == Access::Near => table.slot_of(object, module, id)?,
            _ => None,
        };
        Ok(slot.unwrap_or(Operand::Symbol(symbol, 0)))
    }

    /// Whether the address of one of its blocks has been taken so far.
    pub fn has_labels(&self, function: GlobalId) -> bool {
        self.labelled.contains(&function)
    }

    /// Whether it is a function that is its own stub, which later objects refer to.
    fn is_own_stub(&self, module: &Module, id: GlobalId) -> bool {
        self.table.as_ref().is_some_and(|table| table.has_own_stubs() && table.counts(module, id))
    }

    /// The symbol of the global itself, and not of what stands in for it.
    pub fn definition(
        &mut self,
        object: &mut ObjectBuilder,
        module: &Module,
        id: GlobalId,
    ) -> Result<(SymbolId, Access)> {
        self.symbol(object, module, id, Purpose::Definition)
    }

    /// Whether the object defines a global even if nothing refers to it.
    pub fn defines(&self, module: &Module, id: GlobalId) -> bool {
        match self.options.part {
            Part::Whole => module[id].is_own() && !is_optional(module, id),
            Part::Rest(left) => module[id].is_own() && !is_optional(module, id) && !left.has(id),
            Part::Base(plan) => plan.is_in_base(module, id),
            Part::Function(_, function) => id == function,
        }
    }

    /// Whether the code could not reach all of the variables, whichever compiler wrote them.
    pub fn has_too_much_data(&self, module: &Module) -> bool {
        let variables = module.globals_of(GlobalKind::Variable).filter(|&id| module[id].is_own());
        variables.map(|id| module.types.size(module[id].value_type)).fold(0, u64::saturating_add)
            > super::data::MOST_DATA
    }

    pub fn is_carried_along(&self, module: &Module, id: GlobalId) -> bool {
        !module[id].is_own() && !self.defines(module, id) && !self.is_own_stub(module, id)
    }

    #[inline]
    fn symbol(
        &mut self,
        object: &mut ObjectBuilder,
        module: &Module,
        id: GlobalId,
        purpose: Purpose,
    ) -> Result<(SymbolId, Access)> {
        self.symbols.get(&(id, purpose)).copied().map_or_else(|| self.make_symbol(object, module, id, purpose), Ok)
    }

    #[inline(never)]
    fn make_symbol(
        &mut self,
        object: &mut ObjectBuilder,
        module: &Module,
        id: GlobalId,
        purpose: Purpose,
    ) -> Result<(SymbolId, Access)> {
        let stubbed = self.options.part.plan().filter(|plan| plan.has_stub(id));
        let made = match (purpose, stubbed) {
            (Purpose::Definition, _) => self.declare(object, module, id)?,
            _ if can_be_preempted(module, id) => (object.symbol(&module[id].name), Access::Far),
            (Purpose::Call, _)
                if is_optional(module, id) && stubbed.is_none_or(|plan| !plan.is_in_base(module, id)) =>
            {
                self.definition(object, module, id)?
            }
            (_, Some(plan)) => (object.symbol(&[STUB_PREFIX, plan.name(module, id)].concat()), Access::Far),
            // The session chooses between the definition elsewhere and this copy, once for all versions.
            _ if is_available(module, id) && self.may_copy(module, id) && self.is_own_stub(module, id) => {
                self.definition(object, module, id)?;
                (object.symbol(&[STUB_PREFIX, module[id].symbol_name()].concat()), Access::Far)
            }
            // Its calls mean this body, but its address is that of the definition elsewhere.
            (Purpose::Address, _) if !module[id].is_own() && is_optional(module, id) && self.may_copy(module, id) => {
                return refuse("the address of an `available_externally` function that is always inlined");
            }
            _ => self.definition(object, module, id)?,
        };
        self.symbols.insert((id, purpose), made);
        Ok(made)
    }

    /// Whether the object gets a definition of its own if it refers to the global.
    pub fn may_copy(&self, module: &Module, id: GlobalId) -> bool {
        if matches!(self.options.part, Part::Rest(left) if left.has(id)) {
            false
        } else if module[id].is_own() {
            is_optional(module, id)
        } else {
            !self.options.omits_available && is_available(module, id)
        }
    }

    fn declare(&mut self, object: &mut ObjectBuilder, module: &Module, id: GlobalId) -> Result<(SymbolId, Access)> {
        let (global, plan, is_planned) = (&module[id], self.options.part.plan(), self.defines(module, id));
        let is_in_base = plan.is_some_and(|plan| plan.is_in_base(module, id));
        let is_copy = !is_planned && !is_in_base && self.may_copy(module, id);
        let is_defined = is_planned || is_copy;
        check_properties(module, id, false)?;
        // The objects of a split module reach each other's definitions by name.
        let mut shared_name = plan.filter(|_| global.is_defined && !is_copy).map(|plan| plan.name(module, id));
        // No other module can refer to a definition that has no name, whatever its linkage.
        let is_unnamed = global.name.is_empty() && global.is_own() && global.linkage != Linkage::Common;
        let is_local = global.linkage.is_local() || is_unnamed;
        let mut is_exposed = plan.is_some_and(|plan| is_local || plan.has_stub(id) || !is_defined);
        // So do the later versions of a tiered one. What LLVM has put in a group would have to compete for its name.
        let is_grouped = global.comdat.is_some() && matches!(self.options.part, Part::Rest(left) if left.has(id));
        let is_lasting = global.is_own() && !is_optional(module, id) && !is_grouped;
        let is_shared = if is_copy { self.is_own_stub(module, id) } else { is_lasting };
        if let Some(table) = self.table.as_mut().filter(|it| it.has_own_stubs() && is_shared && (is_local || is_copy)) {
            table.expose_definition(module, id)?;
            (shared_name, is_exposed) = (Some(table.name(module, id)), true);
        }
        let binding = match global.linkage {
            _ if shared_name.is_some() && is_exposed => elf::STB_GLOBAL,
            Linkage::Internal | Linkage::Private => elf::STB_LOCAL,
            _ if is_unnamed => elf::STB_LOCAL,
            _ if global.name.is_empty() || global.name.contains(&0) || global.has_reserved_name() => {
                return refuse(format_args!("a global named {}", Quoted(&global.name)));
            }
            _ if is_copy && is_optional(module, id) => elf::STB_LOCAL,
            _ if is_copy => elf::STB_WEAK,
            Linkage::External if module.is_deduplicated(id) => elf::STB_WEAK,
            Linkage::External | Linkage::AvailableExternally | Linkage::Common => elf::STB_GLOBAL,
            Linkage::LinkOnce | Linkage::LinkOnceOdr | Linkage::Weak | Linkage::WeakOdr | Linkage::ExternalWeak => {
                elf::STB_WEAK
            }
            Linkage::Appending => return refuse("the linkage appending"),
        };
        let is_final = is_defined && binding != elf::STB_WEAK && global.linkage != Linkage::Common;
        let (access, kind) = match global.kind {
            _ if global.is_thread_local => (Access::ThreadLocal, elf::STT_TLS),
            _ if !is_defined => (Access::Far, elf::STT_NOTYPE),
            GlobalKind::IndirectFunction => (Access::Far, elf::STT_GNU_IFUNC),
            kind => (
                if is_final { Access::Near } else { Access::Far },
                if kind == GlobalKind::Variable { elf::STT_OBJECT } else { elf::STT_FUNC },
            ),
        };
        let is_named = self.options.names_functions && global.kind == GlobalKind::Function;
        let symbol = match shared_name {
            Some(name) => object.symbol(name),
            None if is_named && global.name.is_empty() => object
                .symbol(self.anonymous.get_or_insert_with(|| anonymous_names(module)).get(&id).map_or(&[], |it| it)),
            None if global.name.contains(&0) || (global.linkage == Linkage::Private && !is_named) => object.symbol(b""),
            None => object.symbol(global.symbol_name()),
        };
        (object[symbol].binding, object[symbol].kind) = (binding, kind);
        object[symbol].visibility = match global.visibility {
            _ if global.is_defined && is_exposed => elf::STV_DEFAULT,
            Visibility::Default => elf::STV_DEFAULT,
            Visibility::Hidden => elf::STV_HIDDEN,
            Visibility::Protected => elf::STV_PROTECTED,
        };
        self.wanted.extend(is_copy.then_some(id));
        Ok((symbol, access))
    }

    /// The symbol of a block whose address is taken.
    pub fn block(
        &mut self,
        object: &mut ObjectBuilder,
        module: &Module,
        function: GlobalId,
        block: u32,
    ) -> Result<SymbolId> {
        self.definition(object, module, function)?;
        if self.options.part.plan().is_some() && !self.defines(module, function) {
            return refuse("the address of a block in a function that is compiled apart");
        }
        self.labelled.insert(function);
        Ok(*self.blocks.entry((function, block)).or_insert_with(|| local_symbol(object)))
    }

    /// A constant that points to a symbol, for tables that have room only for a short distance.
    pub fn pointer_to(&mut self, object: &mut ObjectBuilder, symbol: SymbolId) -> Result<SymbolId> {
        if let Some(&pointer) = self.pointers.get(&symbol) {
            return Ok(pointer);
        }
        let section = section(object, b".data.rel.ro", elf::SHT_PROGBITS, elf::SHF_WRITE)?;
        let (pointer, offset) = (local_symbol(object), object[section].reserve(8, 8));
        object[section].relocate(offset, self.options.target.architecture().absolute, symbol, 0);
        object[pointer].place = Place::In(section, offset);
        self.pointers.insert(symbol, pointer);
        Ok(pointer)
    }

    /// `runtime` is the functions of the C library and the compiler's that the code calls of its own accord.
    pub fn finish<'n>(
        &self,
        object: &mut ObjectBuilder,
        module: &Module,
        runtime: impl Iterator<Item = &'n str>,
    ) -> Result<()> {
        // It may be defined by the very operation that is done by calling it.
        let is_replaced = |&id: &GlobalId| {
            let is_exposed = self.options.part.plan().is_some() || self.table.is_some();
            self.defines(module, id) && (is_exposed || !module[id].linkage.is_local())
        };
        if let Some(id) = runtime.filter_map(|name| module.find(name.as_bytes())).filter(is_replaced).min() {
            return refuse(format_args!("a definition of {}, which its own code calls", Quoted(&module[id].name)));
        }
        // Nothing can jump to a block that no `indirectbr` lists, so any address will do for it.
        let text = object.section(b".text", elf::SHT_PROGBITS, elf::SHF_ALLOC | elf::SHF_EXECINSTR);
        for (&symbol, text) in self.blocks.values().zip(text.into_iter().cycle()) {
            if let Place::Undefined = object[symbol].place {
                object[symbol].place = Place::In(text, 0);
            }
        }
        Ok(())
    }
}

/// The names that functions which have none are given on request, as under LLVM.
pub fn anonymous_names(module: &Module) -> HashMap<GlobalId, Box<[u8]>> {
    let functions = module.globals_of(GlobalKind::Function).filter(|&id| module[id].is_defined).zip(0..);
    let unnamed = functions.filter(|&(id, _)| module[id].name.is_empty() && module[id].linkage.is_local());
    unnamed.map(|(id, index): (_, u32)| (id, format!("anonymous.{index}").into_bytes().into())).collect()
}

/// Whether a copy is carried along. One of a table of addresses, such as a vtable, would need what the code does not.
pub fn is_available(module: &Module, id: GlobalId) -> bool {
    let global = &module[id];
    match (global.linkage, global.kind, global.initializer) {
        // The library that it was imported from does define it.
        (Linkage::AvailableExternally, GlobalKind::Function, _) => {
            module.attributes.text(global.attributes, "jitney-imported").is_none()
        }
        (Linkage::AvailableExternally, GlobalKind::Variable, Some(initializer)) => {
            let is_small = module.types.size(global.value_type) <= super::data::MOST_DATA;
            global.is_constant && !global.is_thread_local && is_small && !has_address(module, initializer)
        }
        _ => false,
    }
}

/// Whether a function is one that LLVM would inline everywhere and then drop. It is compiled only where it is referred to:
/// if its calls are dead, it may name what does not exist.
pub fn is_optional(module: &Module, id: GlobalId) -> bool {
    let global = &module[id];
    (global.linkage.is_local() || global.linkage == Linkage::AvailableExternally)
        && global.kind == GlobalKind::Function
        && module.attributes.has(global.attributes, Slot::Whole, "alwaysinline")
        && (global.is_own() || is_available(module, id))
}

fn has_address(module: &Module, constant: Value) -> bool {
    match module.constant(constant) {
        _ if module.types.size(module.constant_type(constant)) == 0 => false,
        Some(Constant::Aggregate(members)) => members.iter().any(|&member| has_address(module, member)),
        Some(&Constant::Splat(element)) => has_address(module, element),
        Some(Constant::Expression(expression)) => {
            expression.operation().operands.iter().any(|&it| has_address(module, it))
        }
        Some(Constant::BlockAddress(..) | Constant::Equivalent(..)) | None => true,
        Some(_) => false,
    }
}

/// The process's allocation functions prevail over a module's own, so the module calls those by name.
fn can_be_preempted(module: &Module, id: GlobalId) -> bool {
    let global = &module[id];
    let is_private =
        global.linkage.is_local() || (global.visibility == Visibility::Hidden && global.linkage == Linkage::External);
    global.is_own()
        && !is_private
        && module.types.signature(global.value_type).is_some()
        && is_allocation_function(&global.name)
}

/// Bitcode tells a function's metadata only with its body.
pub fn check_properties(module: &Module, id: GlobalId, is_defined: bool) -> Result<()> {
    let (global, check) =
        (&module[id], |subject, name: &[u8], value: &[u8]| treatment::check(subject, name, value, is_defined));
    global.properties.iter().try_for_each(|name| check(Subject::Property, name.as_bytes(), b""))?;
    global.attachments.iter().try_for_each(|kind| check(Subject::Attachment, kind, b""))?;
    if let Some(comdat) = global.comdat {
        check(Subject::Property, b"comdat", module.comdats[comdat as usize].selection.as_bytes())?;
    }
    let mut attributes =
        module.attributes.of(global.attributes, Slot::Whole).iter().filter(|_| global.kind == GlobalKind::Variable);
    attributes.try_for_each(|attribute| check(Subject::VariableAttribute, attribute.name(), b""))
}

pub fn section(object: &mut ObjectBuilder, name: &[u8], kind: SectionType, flags: SectionFlags) -> Result<SectionId> {
    let section = if name.contains(&0) { None } else { object.section(name, kind, flags | elf::SHF_ALLOC) };
    section.map_or_else(|| refuse_section(name), Ok)
}

pub fn text_section(object: &mut ObjectBuilder) -> Result<SectionId> {
    section(object, b".text", elf::SHT_PROGBITS, elf::SHF_EXECINSTR)
}

pub fn refuse_section<T>(name: &[u8]) -> Result<T> {
    refuse(format_args!("the section {}, with two uses or among too many", Quoted(name)))
}

fn local_symbol(object: &mut ObjectBuilder) -> SymbolId {
    let symbol = object.symbol(b"");
    object[symbol].binding = elf::STB_LOCAL;
    symbol
}
