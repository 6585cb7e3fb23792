//! Variables with their initial content, aliases, and the lists of constructors.

use object::elf::{self, RelocationType, SectionFlags};

use super::Translator;
use super::globals::{Access, refuse_section, section};
use super::shapes::{is_packed, scalar_of};
use super::treatment::{self, Subject};
use crate::compile::baseline::lir::{Destination, Inst, Operand};
use crate::compile::baseline::lower::{Scalar, ones};
use crate::compile::baseline::{Result, refuse};
use crate::compile::split::{ANCHOR, USES};
use crate::ir::{Constant, GlobalId, GlobalKind, Linkage, Opcode, Value};
use crate::link::builder::{Place, SymbolId};
use crate::link::{AVAILABLE_DATA, is_part_of};

/// Code reaches its module's data with 32 bits.
pub const MOST_DATA: u64 = 1 << 30;

/// Even a constant of this many zeros is not written out.
const LARGE: u64 = 1 << 16;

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

/// What a global in a constant stands for.
#[derive(Clone, Copy)]
enum Meaning {
    Address,
    Definition,
}

impl Translator<'_, '_> {
    pub fn variable(&mut self, id: GlobalId) -> Result<()> {
        let variable = &self.module[id];
        match (&*variable.name, variable.initializer) {
            (b"llvm.global_ctors", Some(list)) => self.routines(list, ".init_array", elf::SHT_INIT_ARRAY),
            (b"llvm.global_dtors", Some(list)) => self.routines(list, ".fini_array", elf::SHT_FINI_ARRAY),
            _ if variable.section.as_deref() == Some(b"llvm.metadata") => Ok(()),
            (b"llvm.used" | b"llvm.compiler.used", _) if variable.linkage == Linkage::Appending => Ok(()),
            (_, Some(initial)) => self.ordinary_variable(id, initial),
            (_, None) => Ok(()),
        }
    }

    fn ordinary_variable(&mut self, id: GlobalId, initial: Value) -> Result<()> {
        let (module, variable) = (self.module, &self.module[id]);
        let size = module.types.size(variable.value_type);
        let preferred = module.types.preferred_align(variable.value_type).max(if size > 16 { 16 } else { 1 });
        let align = variable.align_bits.map_or(preferred, |bits| 1 << bits);
        self.globals.data_size = self.globals.data_size.saturating_add(size).saturating_add(align);
        if self.globals.data_size > MOST_DATA {
            return refuse("over 1 GiB of data");
        }
        scalar_of(module, variable.pointer_type)?;
        let (symbol, access) = self.globals.definition(&mut self.builder.object, module, id)?;
        self.builder.object[symbol].size = size;
        if variable.linkage == Linkage::Common && access != Access::ThreadLocal {
            self.builder.object[symbol].place = Place::Common(align);
            return Ok(());
        }
        let is_constant = variable.is_constant && access != Access::ThreadLocal;
        let may_be_implied = variable.section.is_none() && (!is_constant || (variable.is_own() && size > LARGE));
        let is_zeros = may_be_implied && (module.is_zero(initial) || module.is_undefined(initial));
        self.content.bytes.clear();
        self.content.relocations.clear();
        if !is_zeros {
            self.content.bytes.resize(size as usize, 0);
            self.write_constant(initial, 0, symbol)?;
        }
        let (data, zeros, writable) = (elf::SHT_PROGBITS, elf::SHT_NOBITS, elf::SHF_WRITE);
        let (content, object) = (&*self.content, &mut self.builder.object);
        let own_section = variable.section.as_deref().filter(|_| variable.is_own());
        own_section.map_or(Ok(()), |name| treatment::check(Subject::VariableSection, name, b"", true))?;
        let (name, kind, flags): (&[u8], _, _) = match own_section {
            Some(_) if variable.comdat.is_some() || access == Access::ThreadLocal => {
                return refuse("a COMDAT or a thread-local in a named section");
            }
            Some(name) if is_part_of(name, b".init_array") => (name, elf::SHT_INIT_ARRAY, writable),
            Some(name) if is_part_of(name, b".fini_array") => (name, elf::SHT_FINI_ARRAY, writable),
            Some(name) if is_part_of(name, b".preinit_array") => (name, elf::SHT_PREINIT_ARRAY, writable),
            Some(name) => {
                (name, data, if is_constant && content.relocations.is_empty() { SectionFlags(0) } else { writable })
            }
            None if !variable.is_own() => (AVAILABLE_DATA, data, SectionFlags(0)),
            None if access == Access::ThreadLocal && is_zeros => (b".tbss", zeros, writable | elf::SHF_TLS),
            None if access == Access::ThreadLocal => (b".tdata", data, writable | elf::SHF_TLS),
            None if is_zeros && is_constant => (b".rodata.zeros", zeros, SectionFlags(0)),
            None if is_zeros => (b".bss", zeros, writable),
            None if !is_constant => (b".data", data, writable),
            None if content.relocations.is_empty() => (b".rodata", data, SectionFlags(0)),
            None => (b".data.rel.ro", data, writable),
        };
        let section = section(object, name, kind, flags)?;
        let start =
            if is_zeros { object[section].reserve(size, align) } else { object[section].append(&content.bytes, align) };
        // Distinct variables have distinct addresses, unless they are entries of a table.
        object[section].reserve((size == 0 && variable.section.is_none()).into(), 1);
        for &(offset, kind, symbol, addend) in &content.relocations {
            object[section].relocate(start + offset, kind, symbol, addend);
        }
        object[symbol].place = Place::In(section, start);
        Ok(())
    }

    /// Writes at an offset in the variable `owner`.
    fn write_constant(&mut self, constant: Value, offset: u64, owner: SymbolId) -> Result<()> {
        let (module, ty) = (self.module, self.module.constant_type(constant));
        let offset_of = |index: usize, member: Value| match module.types.offsets(ty).get(index) {
            Some(inner) => offset + inner,
            None => offset + index as u64 * module.types.size(module.constant_type(member)),
        };
        match module.constant(constant) {
            Some(Constant::Zero | Constant::Undef | Constant::Poison) => {}
            _ if module.types.size(ty) == 0 => {}
            Some(Constant::Data(bytes)) => self.write_bytes(offset, bytes),
            Some(Constant::Expression(cast)) if cast.operation().opcode == Opcode::BitCast => {
                self.write_constant(cast.operation().operands[0], offset, owner)?;
            }
            _ if module.types.lanes(ty).is_some() && is_packed(module, ty)? => {
                self.write_packed(constant, offset)?;
            }
            Some(Constant::Aggregate(members)) => {
                for (index, &member) in members.iter().enumerate() {
                    self.write_constant(member, offset_of(index, member), owner)?;
                }
            }
            Some(&Constant::Splat(element)) => {
                for index in 0..module.types.lanes(ty).unwrap_or(0) {
                    self.write_constant(element, offset_of(index as usize, element), owner)?;
                }
            }
            _ => self.write_scalar(constant, offset, owner)?,
        }
        Ok(())
    }

    fn write_scalar(&mut self, constant: Value, offset: u64, owner: SymbolId) -> Result<()> {
        let (module, ty) = (self.module, self.module.constant_type(constant));
        if let Some(bits) = module.number(constant) {
            self.write_bytes(offset, &bits.to_le_bytes()[..module.types.bits(ty).div_ceil(8) as usize]);
            return Ok(());
        }
        match (self.sum(constant, Meaning::Address)?, scalar_of(module, ty)?) {
            (Sum { plus: None, minus: None, number }, Scalar::Integer(bits @ ..=64)) => {
                self.write_bytes(offset, &(number as u128 & ones(bits)).to_le_bytes()[..bits.div_ceil(8).into()]);
            }
            (Sum { plus: Some(symbol), minus: None, number }, Scalar::Integer(64)) => {
                self.content.relocations.push((offset, self.builder.function.architecture.absolute, symbol, number));
            }
            // An entry of a relative table.
            (Sum { plus: Some(symbol), minus, number }, Scalar::Integer(32)) if minus == Some(owner) => {
                self.content.relocations.push((
                    offset,
                    self.builder.function.architecture.relative,
                    symbol,
                    number.wrapping_add_unsigned(offset),
                ));
            }
            _ => return self.refuse_constant(constant),
        }
        Ok(())
    }

    /// A vector whose elements lie bit against bit.
    fn write_packed(&mut self, vector: Value, offset: u64) -> Result<()> {
        let (module, ty) = (self.module, self.module.constant_type(vector));
        let width = module.types.bits(module.types.scalar(ty));
        for index in 0..u64::from(module.types.lanes(ty).unwrap_or(0)) {
            let element = match module.constant(vector) {
                Some(&Constant::Splat(element)) => element,
                _ => module.members(vector).get(index as usize).copied().unwrap_or(vector),
            };
            let number = module.number(element).map(u128::to_le_bytes);
            let bytes: &[u8] = match (&number, module.constant(element)) {
                (Some(bytes), _) => bytes,
                (_, Some(Constant::Data(bytes))) => bytes,
                (_, Some(Constant::Zero | Constant::Undef | Constant::Poison)) => continue,
                _ => return self.refuse_constant(vector),
            };
            for bit in 0..width {
                let (position, is_set) = (8 * offset + index * width + bit, bytes[bit as usize / 8] >> (bit % 8) & 1);
                self.content.bytes[(position / 8) as usize] |= is_set << (position % 8);
            }
        }
        Ok(())
    }

    fn write_bytes(&mut self, offset: u64, bytes: &[u8]) {
        self.content.bytes[offset as usize..][..bytes.len()].copy_from_slice(bytes);
    }

    /// The symbol that a constant is the address of, or `None` if it is null.
    pub(super) fn addressed_symbol(&mut self, constant: Value) -> Result<Option<SymbolId>> {
        match self.sum(constant, Meaning::Address)? {
            Sum { plus, minus: None, number: 0 } => Ok(plus),
            _ => self.refuse_constant(constant),
        }
    }

    /// Only the bits that the constant's type has count.
    fn sum(&mut self, constant: Value, meaning: Meaning) -> Result<Sum> {
        let (module, object) = (self.module, &mut self.builder.object);
        let symbol = |symbol| Sum { plus: Some(symbol), ..Sum::default() };
        let bits = |value: Value| scalar_of(module, module.constant_type(value)).map(Scalar::bits);
        bits(constant)?;
        let it = match (module.constant(constant), constant.as_global(), meaning) {
            (_, Some(global), Meaning::Address) => return Ok(symbol(self.globals.address(object, module, global)?.0)),
            (_, Some(global), Meaning::Definition) => {
                return Ok(symbol(self.globals.definition(object, module, global)?.0));
            }
            (Some(Constant::Zero | Constant::Undef | Constant::Poison), ..) => return Ok(Sum::default()),
            (Some(&Constant::Number([low, _])), ..) => return Ok(Sum { number: low as i64, ..Sum::default() }),
            (Some(&Constant::BlockAddress(function, block)), ..) => {
                return self.globals.block(object, module, function, block).map(symbol);
            }
            (Some(Constant::Expression(expression)), ..) => expression.operation(),
            _ => return self.refuse_constant(constant),
        };
        let first = it.operands[0];
        Ok(match (it.opcode, self.sum(first, meaning)?) {
            (Opcode::BitCast | Opcode::PtrToInt | Opcode::IntToPtr | Opcode::Trunc, sum)
                if bits(constant)? <= bits(first)? =>
            {
                sum
            }
            (Opcode::IntToPtr, sum) if module.number(first).is_some() => sum,
            (Opcode::GetElementPtr, sum) => match self.element_address(it, 0, Operand::Constant(0))? {
                Operand::Constant(offset) => Sum { number: sum.number.wrapping_add_unsigned(offset), ..sum },
                _ => return self.refuse_constant(constant),
            },
            (Opcode::Add | Opcode::Sub, left) => {
                let mut right = self.sum(it.operands[1], meaning)?;
                if it.opcode == Opcode::Sub {
                    right = Sum { plus: right.minus, minus: right.plus, number: right.number.wrapping_neg() };
                }
                if left.plus.and(right.plus).or(left.minus.and(right.minus)).is_some() {
                    return self.refuse_constant(constant);
                }
                let (plus, minus) = (left.plus.or(right.plus), left.minus.or(right.minus));
                let number = left.number.wrapping_add(right.number);
                match plus.zip(minus).and_then(|(plus, minus)| self.distance(plus, minus)) {
                    Some(distance) => Sum { number: number.wrapping_add(distance), ..Sum::default() },
                    None => Sum { plus, minus, number },
                }
            }
            _ => return self.refuse_constant(constant),
        })
    }

    /// Between two labels in code that has been written. Functions come before variables.
    fn distance(&self, to: SymbolId, from: SymbolId) -> Option<i64> {
        let place = |symbol: SymbolId| {
            let label = &self.builder.object[symbol];
            match label.place {
                Place::In(section, offset) if label.binding == elf::STB_LOCAL => Some((section, offset)),
                _ => None,
            }
        };
        let (to, from) = (place(to)?, place(from)?);
        (to.0 == from.0).then(|| to.1.wrapping_sub(from.1).cast_signed())
    }

    /// Each entry is a priority, a function, and perhaps a *key*: a global that the function is for. It runs only if this
    /// module's definition of the key is the one that is used.
    fn routines(&mut self, list: Value, name: &str, section_kind: elf::SectionType) -> Result<()> {
        const DEFAULT_PRIORITY: u128 = 65535;
        let module = self.module;
        for &entry in module.members(list) {
            // A null function ends the list.
            let (priority, function, key) = match *module.members(entry) {
                [priority, function, ref key @ ..] if !module.is_zero(function) => (priority, function, key.first()),
                _ => break,
            };
            let Sum { plus: Some(symbol), minus: None, number } = self.sum(function, Meaning::Address)? else {
                return self.refuse_constant(function);
            };
            let Some(priority) = module.number(priority) else { return self.refuse_constant(priority) };
            let key = key.and_then(|&key| module.global_at(key));
            if key.is_some_and(|key| module[key].linkage == Linkage::Private) {
                return refuse("a constructor with a private key");
            } else if key.is_some_and(|key| !module[key].is_own()) {
                continue;
            }
            let name = if priority == DEFAULT_PRIORITY { name.into() } else { format!("{name}.{priority}") };
            let (name, object) = (name.as_bytes(), &mut self.builder.object);
            // A group is known by the name of its key, even a local one.
            let section = match key.filter(|&key| !module[key].name.is_empty()) {
                Some(key) => {
                    let (key, _) = self.globals.definition(object, module, key)?;
                    let section = object.group_section(key, name, section_kind, elf::SHF_WRITE | elf::SHF_ALLOC);
                    section.map_or_else(|| refuse_section(name), Ok)?
                }
                None => section(object, name, section_kind, elf::SHF_WRITE)?,
            };
            let offset = object[section].reserve(8, 8);
            object[section].relocate(offset, self.builder.function.architecture.absolute, symbol, number);
        }
        Ok(())
    }

    /// Where an alias points. An indirect function is an alias of its resolver, of another kind.
    pub fn alias_target(&mut self, id: GlobalId) -> Result<Sum> {
        self.sum(self.module.aliased(id), Meaning::Definition)
    }

    /// Comes when its target has a place.
    pub fn alias(&mut self, id: GlobalId, target: Sum) -> Result<()> {
        let (module, object) = (self.module, &mut self.builder.object);
        let (symbol, _) = self.globals.definition(object, module, id)?;
        let Sum { plus: Some(original), minus: None, number } = target else {
            return self.refuse_constant(module.aliased(id));
        };
        let (Place::In(section, offset), size, kind) =
            (object[original].place, object[original].size, object[original].kind)
        else {
            return self.refuse_constant(module.aliased(id));
        };
        let symbol = &mut object[symbol];
        (symbol.place, symbol.size) =
            (Place::In(section, offset.wrapping_add_signed(number)), size.saturating_sub(number as u64));
        if module[id].kind == GlobalKind::Alias {
            symbol.kind = kind;
        }
        Ok(())
    }

    /// What the base of a split module has beyond the module's own: [`ANCHOR`], and [`USES`], which is left in the builder.
    pub fn additions_to_base(&mut self) -> Result<Destination> {
        let (module, object) = (self.module, &mut self.builder.object);
        let (anchor, zeros) = (object.symbol(ANCHOR), section(object, b".bss", elf::SHT_NOBITS, elf::SHF_WRITE)?);
        object[anchor].place = Place::In(zeros, object[zeros].reserve(1, 1));
        (object[anchor].kind, object[anchor].size) = (elf::STT_OBJECT, 1);

        let (symbol, section) =
            (object.symbol(USES), section(object, b".text", elf::SHT_PROGBITS, elf::SHF_EXECINSTR)?);
        object[symbol].kind = elf::STT_FUNC;
        self.builder.enter(&mut [], &[], Default::default(), false)?;
        let entry = self.builder.label();
        self.builder.place(entry);
        for id in module.globals_of(GlobalKind::Variable).filter(|&id| module[id].is_own()) {
            if !matches!(
                module[id].linkage,
                Linkage::External | Linkage::Internal | Linkage::Private | Linkage::Appending
            ) || module[id].comdat.is_some()
            {
                let address = self.globals.address(&mut self.builder.object, module, id).map(|it| self.address(it))?;
                self.builder.push(Inst::Keep(address));
            }
        }
        self.builder.leave(&[])?;
        Ok(Destination { symbol, section, align: 0 })
    }
}
