//! The object's symbols and sections, made as they are first needed.

use std::ffi::CString;

use hashbrown::HashMap;
use object::elf::{self, SectionFlags, SectionType};

use super::llvm::{Block, Module, Value, kind, linkage};
use super::treatment;
use crate::compile::baseline::{Result, refuse, target};
use crate::error::Quoted;
use crate::link::builder::{ObjectBuilder, Place, SectionId, SymbolId};

/// How code gets a global's address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// This module's definition is the one that counts.
    Near,
    Far,
    ThreadLocal,
}

pub struct Globals {
    pub object: ObjectBuilder,
    pub module: Module,
    symbols: HashMap<Value, (SymbolId, Access)>,
    runtime: HashMap<Box<str>, SymbolId>,
    /// One of those that the module defines itself, perhaps by the very operation that is done by calling it.
    pub replaced_function: Option<Value>,
    /// By what each points to.
    pointers: HashMap<SymbolId, SymbolId>,
    /// The blocks whose addresses are taken.
    pub blocks: HashMap<Block, SymbolId>,
    uses_available: bool,
    /// The definitions that are written only because something has referred to them, and that are yet to be.
    pub wanted: Vec<Value>,
}

impl Globals {
    pub fn new(module: Module, uses_available: bool) -> Globals {
        let (object, symbols, runtime, replaced_function, pointers, blocks, wanted) = Default::default();
        Globals { object, module, symbols, runtime, replaced_function, pointers, blocks, uses_available, wanted }
    }

    #[inline]
    pub fn symbol(&mut self, global: Value) -> Result<(SymbolId, Access)> {
        self.symbols.get(&global).copied().map_or_else(|| self.declare(global), Ok)
    }

    #[inline(never)]
    fn declare(&mut self, global: Value) -> Result<(SymbolId, Access)> {
        let (name, what, linkage) = (global.name(), global.kind(), global.linkage());
        let is_available = linkage == linkage::AVAILABLE_EXTERNALLY && self.uses_available && global.is_available();
        let is_inlined = is_available && global.is_always_inlined();
        let is_defined = is_available || global.has_body();
        let mut checked = Ok(());
        global.for_each_property(|subject, name, value| {
            if checked.is_ok() {
                checked = treatment::check(subject, name, value, is_defined);
            }
        });
        checked?;
        let group = matches!(what, kind::FUNCTION | kind::VARIABLE).then(|| global.comdat()).flatten();
        let is_in_group = group.is_some_and(|group| group.is_deduplicated());
        let binding = match linkage {
            linkage::INTERNAL | linkage::PRIVATE => elf::STB_LOCAL,
            _ if name.is_empty() || name.contains(&0) || name.starts_with(b"llvm.") => {
                return refuse(format_args!("a global named {}", Quoted(name)));
            }
            // Its calls mean this body, but its address is that of the definition elsewhere.
            _ if is_inlined && global.has_address_taken() => {
                return refuse("the address of an `available_externally` function that is always inlined");
            }
            _ if is_inlined => elf::STB_LOCAL,
            _ if is_available => elf::STB_WEAK,
            linkage::EXTERNAL if is_in_group => elf::STB_WEAK,
            linkage::EXTERNAL | linkage::AVAILABLE_EXTERNALLY | linkage::COMMON => elf::STB_GLOBAL,
            linkage::LINK_ONCE | linkage::LINK_ONCE_ODR | linkage::WEAK | linkage::WEAK_ODR => elf::STB_WEAK,
            linkage::EXTERNAL_WEAK => elf::STB_WEAK,
            other => return refuse(format_args!("the linkage {other}")),
        };
        let is_final = is_defined && binding != elf::STB_WEAK && linkage != linkage::COMMON;
        let (access, symbol_kind) = match what {
            kind::VARIABLE | kind::ALIAS if global.is_thread_local().holds() => (Access::ThreadLocal, elf::STT_TLS),
            kind::INDIRECT_FUNCTION => (Access::Far, elf::STT_GNU_IFUNC),
            _ if !is_defined => (Access::Far, elf::STT_NOTYPE),
            _ => (
                if is_final { Access::Near } else { Access::Far },
                if what == kind::VARIABLE { elf::STT_OBJECT } else { elf::STT_FUNC },
            ),
        };
        // A leading byte of one tells LLVM not to mangle the rest.
        let name = if linkage == linkage::PRIVATE { b"" } else { name.strip_prefix(b"\x01").unwrap_or(name) };
        let id = self.object.symbol(name);
        let symbol = &mut self.object[id];
        (symbol.binding, symbol.kind) = (binding, symbol_kind);
        symbol.visibility =
            [elf::STV_DEFAULT, elf::STV_HIDDEN, elf::STV_PROTECTED][global.visibility().min(2) as usize];
        self.symbols.insert(global, (id, access));
        let is_optional = is_available || (binding == elf::STB_LOCAL && global.must_be_inlined());
        self.wanted.extend(is_optional.then_some(global));
        Ok((id, access))
    }

    /// A function of the C library or the compiler's, which the module may name too.
    pub fn runtime(&mut self, name: &str) -> SymbolId {
        if let Some(&symbol) = self.runtime.get(name) {
            return symbol;
        }
        let own = CString::new(name).ok().and_then(|name| self.module.function_named(name.as_ptr()));
        let is_local =
            |it: &Value| matches!(it.linkage(), linkage::INTERNAL | linkage::PRIVATE) || it.is_always_inlined();
        let own = own.filter(|function| !is_local(function));
        self.replaced_function = self.replaced_function.or(own.filter(|function| function.has_body()));
        let symbol =
            own.and_then(|it| self.symbol(it).ok()).map_or_else(|| self.object.symbol(name.as_bytes()), |it| it.0);
        self.runtime.insert(name.into(), symbol);
        symbol
    }

    pub fn block(&mut self, block: Block) -> SymbolId {
        *self.blocks.entry(block).or_insert_with(|| local_symbol(&mut self.object))
    }

    /// A constant that points to a symbol, for tables that have room only for a short distance.
    pub fn pointer_to(&mut self, symbol: SymbolId) -> Result<SymbolId> {
        if let Some(&pointer) = self.pointers.get(&symbol) {
            return Ok(pointer);
        }
        let section = self.section(b".data.rel.ro", elf::SHT_PROGBITS, elf::SHF_WRITE)?;
        let (pointer, offset) = (local_symbol(&mut self.object), self.object[section].reserve(8, 8));
        self.object[section].relocate(offset, target::ABSOLUTE, symbol, 0);
        self.object[pointer].place = Place::In(section, offset);
        self.pointers.insert(symbol, pointer);
        Ok(pointer)
    }

    pub fn section(&mut self, name: &[u8], kind: SectionType, flags: SectionFlags) -> Result<SectionId> {
        self.object.section(name, kind, flags | elf::SHF_ALLOC).map_or_else(|| refuse_section(name), Ok)
    }

    /// A section that counts only if this module's definition of `key` does.
    pub fn group_section(
        &mut self,
        key: SymbolId,
        name: &[u8],
        kind: SectionType,
        flags: SectionFlags,
    ) -> Result<SectionId> {
        self.object.group_section(key, name, kind, flags | elf::SHF_ALLOC).map_or_else(|| refuse_section(name), Ok)
    }
}

fn refuse_section<T>(name: &[u8]) -> Result<T> {
    refuse(format_args!("the section {}, with two uses or among too many", Quoted(name)))
}

fn local_symbol(object: &mut ObjectBuilder) -> SymbolId {
    let symbol = object.symbol(b"");
    object[symbol].binding = elf::STB_LOCAL;
    symbol
}
