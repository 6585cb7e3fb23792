//! Variables with their initial content, aliases, and the lists of constructors.

use object::elf::{self, RelocationType, SectionFlags};

use super::Reader;
use super::globals::Access;
use super::llvm::{Value, kind, linkage, opcode, type_kind};
use super::treatment::{self, Subject};
use super::types::{is_packed, scalar_of};
use crate::compile::baseline::lir::Operand;
use crate::compile::baseline::lower::{Scalar, ones};
use crate::compile::baseline::{Result, refuse, target};
use crate::link::builder::{Place, SymbolId};
use crate::link::{AVAILABLE_DATA, is_part_of};

/// Code reaches its module's data with 32 bits.
const MOST_DATA: u64 = 1 << 30;

/// One variable's content.
#[derive(Default)]
pub struct Content {
    bytes: Vec<u8>,
    relocations: Vec<(u64, RelocationType, SymbolId, i64)>,
}

/// A constant that the linker can work out: `plus - minus + number`.
#[derive(Clone, Copy, Default)]
pub struct Sum {
    plus: Option<SymbolId>,
    minus: Option<SymbolId>,
    number: i64,
}

impl Reader {
    /// Comes after the functions, which aliases may refer to.
    pub fn read_data(&mut self) -> Result<()> {
        self.builder.begin_function();
        let module = self.builder.globals.module;
        for variable in module.variables().filter(|variable| variable.has_body()) {
            match variable.name() {
                b"llvm.global_ctors" => self.read_routines(variable.operand(0), ".init_array", elf::SHT_INIT_ARRAY),
                b"llvm.global_dtors" => self.read_routines(variable.operand(0), ".fini_array", elf::SHT_FINI_ARRAY),
                _ if variable.section() == Some(b"llvm.metadata") => Ok(()),
                b"llvm.used" | b"llvm.compiler.used" if variable.linkage() == linkage::APPENDING => Ok(()),
                _ => self.read_variable(variable),
            }
            .map_err(|refusal| refusal.within(variable.name()))?;
        }
        module.aliases().try_for_each(|alias| self.read_alias(alias).map_err(|refusal| refusal.within(alias.name())))
    }

    pub fn read_variable(&mut self, variable: Value) -> Result<()> {
        let (layout, initial) = (self.types.layout, variable.operand(0));
        let size = layout.size_of(variable.value_type());
        let align = u64::from(
            Some(variable.align()).filter(|&it| it != 0).unwrap_or_else(|| layout.preferred_align_of(variable)),
        );
        self.data_size = self.data_size.saturating_add(size).saturating_add(align);
        if self.data_size > MOST_DATA {
            return refuse("over 1 GiB of data");
        }
        scalar_of(variable.its_type())?;
        let (symbol, access) = self.builder.globals.symbol(variable)?;
        self.builder.globals.object[symbol].size = size;
        if variable.linkage() == linkage::COMMON && access != Access::ThreadLocal {
            self.builder.globals.object[symbol].place = Place::Common(align);
            return Ok(());
        }
        let is_constant = variable.is_constant_variable().holds() && access != Access::ThreadLocal;
        let is_zeros =
            !is_constant && variable.section().is_none() && (initial.is_null().holds() || is_undefined(initial));
        let mut content = std::mem::take(&mut self.content);
        content.bytes.clear();
        content.relocations.clear();
        if !is_zeros {
            content.bytes.resize(size as usize, 0);
            self.write_constant(initial, 0, symbol, &mut content)?;
        }
        let (data, zeros, writable) = (elf::SHT_PROGBITS, elf::SHT_NOBITS, elf::SHF_WRITE);
        let own_section = variable.section().filter(|_| variable.has_body());
        own_section.map_or(Ok(()), |name| treatment::check(Subject::VariableSection, name, b"", true))?;
        let (name, kind, flags): (&[u8], _, _) = match own_section {
            Some(_) if variable.comdat().is_some() || access == Access::ThreadLocal => {
                return refuse("a COMDAT or a thread-local in a named section");
            }
            Some(name) if is_part_of(name, b".init_array") => (name, elf::SHT_INIT_ARRAY, writable),
            Some(name) if is_part_of(name, b".fini_array") => (name, elf::SHT_FINI_ARRAY, writable),
            Some(name) if is_part_of(name, b".preinit_array") => (name, elf::SHT_PREINIT_ARRAY, writable),
            Some(name) => {
                (name, data, if is_constant && content.relocations.is_empty() { SectionFlags(0) } else { writable })
            }
            None if !variable.has_body() => (AVAILABLE_DATA, data, SectionFlags(0)),
            None if access == Access::ThreadLocal && is_zeros => (b".tbss", zeros, writable | elf::SHF_TLS),
            None if access == Access::ThreadLocal => (b".tdata", data, writable | elf::SHF_TLS),
            None if is_zeros => (b".bss", zeros, writable),
            None if !is_constant => (b".data", data, writable),
            None if content.relocations.is_empty() => (b".rodata", data, SectionFlags(0)),
            None => (b".data.rel.ro", data, writable),
        };
        let section = self.builder.globals.section(name, kind, flags)?;
        let object = &mut self.builder.globals.object;
        let start =
            if is_zeros { object[section].reserve(size, align) } else { object[section].append(&content.bytes, align) };
        // Distinct variables have distinct addresses, unless they are entries of a table.
        object[section].reserve((size == 0 && variable.section().is_none()).into(), 1);
        for &(offset, kind, symbol, addend) in &content.relocations {
            object[section].relocate(start + offset, kind, symbol, addend);
        }
        object[symbol].place = Place::In(section, start);
        self.content = content;
        Ok(())
    }

    /// Writes at an offset in the variable `owner`.
    fn write_constant(&mut self, constant: Value, offset: u64, owner: SymbolId, content: &mut Content) -> Result<()> {
        let (layout, its_type) = (self.types.layout, constant.its_type());
        let mut write = |bytes: &[u8]| content.bytes[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        match (constant.kind(), its_type.kind()) {
            (kind::ZEROS | kind::NULL | kind::UNDEF | kind::POISON, _) => {}
            (kind::DATA_ARRAY | kind::DATA_VECTOR, _) => write(constant.data()),
            (_, type_kind::VECTOR) if is_packed(its_type)? => return refuse("a constant vector of odd elements"),
            (kind::ARRAY | kind::VECTOR | kind::STRUCT, _) | (kind::INTEGER | kind::FLOAT, type_kind::VECTOR) => {
                let count = if its_type.kind() == type_kind::VECTOR {
                    its_type.vector_length()
                } else {
                    constant.operand_count()
                };
                let step = (its_type.kind() != type_kind::STRUCT).then(|| layout.size_of(its_type.element()));
                for (index, element) in (0..count).filter_map(|index| Some((index, constant.constant_element(index)?)))
                {
                    let inner = step.map_or_else(|| layout.offset_of(its_type, index), |step| step * u64::from(index));
                    self.write_constant(element, offset + inner, owner, content)?;
                }
            }
            (kind::INTEGER | kind::FLOAT, _) => {
                write(&constant.bits().to_le_bytes()[..scalar_of(its_type)?.bits().div_ceil(8).into()]);
            }
            _ => match (self.sum(constant)?, scalar_of(its_type)?) {
                (Sum { plus: None, minus: None, number }, Scalar::Integer(bits @ ..=64)) => {
                    write(&(number as u128 & ones(bits)).to_le_bytes()[..bits.div_ceil(8).into()]);
                }
                (Sum { plus: Some(symbol), minus: None, number }, Scalar::Integer(64)) => {
                    content.relocations.push((offset, target::ABSOLUTE, symbol, number));
                }
                // An entry of a relative table.
                (Sum { plus: Some(symbol), minus, number }, Scalar::Integer(32)) if minus == Some(owner) => {
                    content.relocations.push((offset, target::RELATIVE, symbol, number.wrapping_add_unsigned(offset)));
                }
                _ => return refuse_constant(constant),
            },
        }
        Ok(())
    }

    /// The symbol that a constant is the address of, or `None` if it is null.
    pub(super) fn addressed_symbol(&mut self, constant: Value) -> Result<Option<SymbolId>> {
        match self.sum(constant)? {
            Sum { plus, minus: None, number: 0 } => Ok(plus),
            _ => refuse_constant(constant),
        }
    }

    /// Only the bits that the constant's type has count.
    fn sum(&mut self, constant: Value) -> Result<Sum> {
        let symbol = |symbol| Sum { plus: Some(symbol), ..Sum::default() };
        let bits = |value: Value| scalar_of(value.its_type()).map(Scalar::bits);
        Ok(match constant.kind() {
            kind::NULL | kind::UNDEF | kind::POISON => Sum::default(),
            kind::INTEGER => Sum { number: constant.bits() as i64, ..Sum::default() },
            kind::FUNCTION | kind::VARIABLE | kind::ALIAS | kind::INDIRECT_FUNCTION => {
                symbol(self.builder.globals.symbol(constant)?.0)
            }
            kind::BLOCK_ADDRESS => symbol(self.builder.globals.block(constant.addressed_block())),
            kind::EXPRESSION => match (constant.constant_opcode(), self.sum(constant.operand(0))?) {
                (opcode::BITCAST | opcode::PTR_TO_INT | opcode::INT_TO_PTR | opcode::TRUNC, sum)
                    if bits(constant)? <= bits(constant.operand(0))? =>
                {
                    sum
                }
                (opcode::INT_TO_PTR, sum) if constant.operand(0).kind() == kind::INTEGER => sum,
                (opcode::GEP, sum) => match self.element_address(constant, 0, Operand::Constant(0))? {
                    Operand::Constant(offset) => Sum { number: sum.number.wrapping_add_unsigned(offset), ..sum },
                    _ => return refuse_constant(constant),
                },
                (operation @ (opcode::ADD | opcode::SUB), left) => {
                    let mut right = self.sum(constant.operand(1))?;
                    if operation == opcode::SUB {
                        right = Sum { plus: right.minus, minus: right.plus, number: right.number.wrapping_neg() };
                    }
                    if left.plus.and(right.plus).or(left.minus.and(right.minus)).is_some() {
                        return refuse_constant(constant);
                    }
                    Sum {
                        plus: left.plus.or(right.plus),
                        minus: left.minus.or(right.minus),
                        number: left.number.wrapping_add(right.number),
                    }
                }
                _ => return refuse_constant(constant),
            },
            _ => return refuse_constant(constant),
        })
    }

    /// Each entry is a priority, a function, and perhaps a *key*: a global that the function is for. It runs only if this
    /// module's definition of the key is the one that is used.
    fn read_routines(&mut self, list: Value, name: &str, section_kind: elf::SectionType) -> Result<()> {
        const DEFAULT_PRIORITY: u128 = 65535;
        for entry in (0..list.its_type().array_length()).filter_map(|index| list.constant_element(index)) {
            let Some((priority, function)) = entry.constant_element(0).zip(entry.constant_element(1)) else { continue };
            // A null function ends the list.
            if function.is_null().holds() {
                break;
            }
            let Sum { plus: Some(symbol), minus: None, number } = self.sum(function)? else {
                return refuse_constant(function);
            };
            let is_global = |it: &Value| matches!(it.kind(), kind::FUNCTION..=kind::VARIABLE);
            let key = entry.constant_element(2).map(Value::without_casts).filter(is_global);
            if priority.kind() != kind::INTEGER {
                return refuse_constant(priority);
            } else if key.is_some_and(|key| key.linkage() == linkage::PRIVATE) {
                return refuse("a constructor with a private key");
            } else if key.is_some_and(|key| !key.has_body()) {
                continue;
            }
            let name =
                if priority.bits() == DEFAULT_PRIORITY { name.into() } else { format!("{name}.{}", priority.bits()) };
            let globals = &mut self.builder.globals;
            // A group is known by the name of its key, even a local one.
            let section = match key.filter(|key| !key.name().is_empty()).map(|key| globals.symbol(key)).transpose()? {
                Some((key, _)) => globals.group_section(key, name.as_bytes(), section_kind, elf::SHF_WRITE)?,
                None => globals.section(name.as_bytes(), section_kind, elf::SHF_WRITE)?,
            };
            let section = &mut globals.object[section];
            let offset = section.reserve(8, 8);
            section.relocate(offset, target::ABSOLUTE, symbol, number);
        }
        Ok(())
    }

    /// An indirect function is an alias of its resolver, of another kind.
    fn read_alias(&mut self, alias: Value) -> Result<()> {
        let mut aliased = alias.operand(0);
        while aliased.kind() == kind::ALIAS {
            aliased = aliased.operand(0);
        }
        let (symbol, sum) = (self.builder.globals.symbol(alias)?.0, self.sum(aliased)?);
        let object = &mut self.builder.globals.object;
        let Sum { plus: Some(original), minus: None, number } = sum else { return refuse_constant(aliased) };
        let (Place::In(section, offset), size, kind) =
            (object[original].place, object[original].size, object[original].kind)
        else {
            return refuse_constant(aliased);
        };
        let symbol = &mut object[symbol];
        (symbol.place, symbol.size) =
            (Place::In(section, offset.wrapping_add_signed(number)), size.saturating_sub(number as u64));
        if alias.kind() == kind::ALIAS {
            symbol.kind = kind;
        }
        Ok(())
    }
}

fn is_undefined(constant: Value) -> bool {
    matches!(constant.kind(), kind::UNDEF | kind::POISON)
}

pub fn refuse_constant<T>(constant: Value) -> Result<T> {
    refuse(format_args!("the constant {}", constant.describe()))
}
