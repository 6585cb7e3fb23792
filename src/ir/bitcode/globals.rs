//! The records that declare a module's globals.

use super::Numbering;
use super::stream::{Fields, damaged, entry, text_of};
use crate::error::{Quoted, Result};
use crate::ir::instructions::align_bits;
use crate::ir::module::Comdat;
use crate::ir::{Global, GlobalId, GlobalKind, Linkage, Module, Value, Visibility, unknown};

mod code {
    pub const SECTION_NAME: u64 = 5;
    pub const LIBRARY_NAME: u64 = 6;
    pub const VARIABLE: u64 = 7;
    pub const FUNCTION: u64 = 8;
    pub const COLLECTOR_NAME: u64 = 11;
    pub const COMDAT: u64 = 12;
    pub const SYMBOLS_OFFSET: u64 = 13;
    pub const ALIAS: u64 = 14;
    pub const SOURCE_NAME: u64 = 16;
    pub const HASH: u64 = 17;
    pub const INDIRECT_FUNCTION: u64 = 18;
}

pub struct Declarations<'a> {
    names: &'a [u8],
    /// What their names and sections may yet add up to. Each is a few bits that can stand for a very long text.
    text_left: usize,
    /// An earlier module of the file may have declared the same globals.
    is_joined: bool,
    sections: Vec<Box<[u8]>>,
    comdats: Vec<u32>,
    /// The constants come later, so these are by their numbers.
    initializers: Vec<(GlobalId, u64)>,
    personalities: Vec<(GlobalId, u64)>,
    /// For each body: its function, unless another module's definition of that counts.
    defined: Vec<Option<GlobalId>>,
}

/// A global, and the numbers of its initializer and its personality, plus one.
type Declared = (Global, u64, u64);

impl<'a> Declarations<'a> {
    pub fn new(names: &'a [u8], is_joined: bool) -> Declarations<'a> {
        let (sections, comdats, initializers, personalities, defined) = Default::default();
        let text_left = (16 << 20) + 16 * names.len();
        Declarations { names, text_left, is_joined, sections, comdats, initializers, personalities, defined }
    }

    pub fn read_record(
        &mut self,
        code: u64,
        fields: &[u64],
        numbering: &mut Numbering,
        module: &mut Module,
    ) -> Result<()> {
        let mut fields = Fields(fields);
        let declared = match code {
            code::SECTION_NAME => {
                self.sections.push(text_of(fields.0));
                return Ok(());
            }
            code::VARIABLE => self.read_variable(fields, numbering, module)?,
            code::FUNCTION => self.read_function(fields, numbering, module)?,
            code::COMDAT => {
                let name = self.name(&mut fields)?.into();
                let selection = entry(&Comdat::SELECTIONS, fields.next()?.wrapping_sub(1), "kind of COMDAT")?;
                self.comdats.push(module.comdats.len() as u32);
                module.comdats.push(Comdat { name, selection });
                return Ok(());
            }
            code::ALIAS => self.read_alias(GlobalKind::Alias, fields, numbering, module)?,
            code::INDIRECT_FUNCTION => self.read_alias(GlobalKind::IndirectFunction, fields, numbering, module)?,
            code::LIBRARY_NAME | code::COLLECTOR_NAME | code::SYMBOLS_OFFSET | code::SOURCE_NAME | code::HASH => {
                return Ok(());
            }
            _ => return unknown!("the module record {code}"),
        };
        self.add(declared, module).map(|id| numbering.values.push(Value::global(id)))
    }

    /// Gives the function of each body.
    pub fn finish(self, numbering: &Numbering, module: &mut Module) -> Result<Vec<Option<GlobalId>>> {
        for (global, number) in self.initializers {
            module[global].initializer = Some(numbering.value(number)?);
        }
        for (function, number) in self.personalities {
            module[function].personality = Some(numbering.value(number)?);
        }
        Ok(self.defined)
    }

    fn add(&mut self, (global, initializer, personality): Declared, module: &mut Module) -> Result<GlobalId> {
        let has_body = global.kind == GlobalKind::Function && global.is_defined;
        let earlier = module.find(&global.name).filter(|_| self.is_joined);
        let (id, counts) = match earlier {
            None => (module.add(global)?, true),
            Some(id)
                if global.linkage.is_local()
                    || module[id].linkage.is_local()
                    || (global.is_own() && module[id].is_own()) =>
            {
                return unknown!("a file whose modules each have a {} of their own", Quoted(&global.name));
            }
            Some(id) if global.is_own() || (global.is_defined && !module[id].is_defined) => {
                module[id] = global;
                (id, true)
            }
            Some(id) => (id, false),
        };
        if counts {
            self.initializers.extend(initializer.checked_sub(1).map(|number| (id, number)));
            self.personalities.extend(personality.checked_sub(1).map(|number| (id, number)));
        }
        self.defined.extend(has_body.then_some(counts.then_some(id)));
        Ok(id)
    }

    fn read_variable(&mut self, mut fields: Fields, numbering: &Numbering, module: &mut Module) -> Result<Declared> {
        let (name, value_type, flags) = (self.name(&mut fields)?, numbering.ty(fields.next()?)?, fields.next()?);
        if flags & 2 == 0 {
            return unknown!("a variable that has only the type of its address");
        }
        let mut global = Global::new(name, GlobalKind::Variable, module.types.pointer(flags >> 2)?, value_type);
        let initializer = fields.next()?;
        global.is_constant = flags & 1 != 0;
        global.is_defined = initializer != 0;
        global.linkage = linkage(fields.next()?)?;
        global.align_bits = alignment(fields.next()?)?;
        global.section = self.section(fields.next()?)?;
        let [visibility, thread_local, _unnamed, _external, _dll, comdat, attributes, _local, _, partition] =
            std::array::from_fn(|_| fields.next_or_zero());
        global.is_thread_local = thread_local != 0;
        global.attributes = numbering.attributes(attributes)?;
        self.complete(&mut global, visibility, comdat, partition)?;
        Ok((global, initializer, 0))
    }

    fn read_function(&mut self, mut fields: Fields, numbering: &Numbering, module: &mut Module) -> Result<Declared> {
        let (name, signature) = (self.name(&mut fields)?, numbering.ty(fields.next()?)?);
        if module.types.signature(signature).is_none() {
            return Err(damaged(format_args!("the function {} does not have a function's type", Quoted(name))));
        }
        let [convention, is_declaration, own_linkage, attributes, align, section, visibility, collector] =
            std::array::from_fn(|_| fields.next_or_zero());
        let [_unnamed, prologue, _dll, comdat, prefix, personality, _local, address_space, _, partition] =
            std::array::from_fn(|_| fields.next_or_zero());
        let mut global = Global::new(name, GlobalKind::Function, module.types.pointer(address_space)?, signature);
        global.convention = u16::try_from(convention).map_err(|_| damaged("a calling convention is out of range"))?;
        global.is_defined = is_declaration == 0;
        global.linkage = linkage(own_linkage)?;
        global.attributes = numbering.attributes(attributes)?;
        global.align_bits = alignment(align)?;
        global.section = self.section(section)?;
        let properties = [(collector, "gc"), (prefix, "prefix"), (prologue, "prologue")];
        global.properties.extend(properties.iter().filter(|it| it.0 != 0).map(|it| it.1));
        self.complete(&mut global, visibility, comdat, partition)?;
        Ok((global, 0, personality))
    }

    fn read_alias(
        &mut self,
        kind: GlobalKind,
        mut fields: Fields,
        numbering: &Numbering,
        module: &mut Module,
    ) -> Result<Declared> {
        let (name, value_type) = (self.name(&mut fields)?, numbering.ty(fields.next()?)?);
        let mut global = Global::new(name, kind, module.types.pointer(fields.next()?)?, value_type);
        let target = fields.next()?.saturating_add(1);
        global.is_defined = true;
        global.linkage = linkage(fields.next()?)?;
        let visibility = fields.next_or_zero();
        if kind == GlobalKind::Alias {
            let [_dll, thread_local, _unnamed] = std::array::from_fn(|_| fields.next_or_zero());
            global.is_thread_local = thread_local != 0;
        }
        let [_local, _, partition] = std::array::from_fn(|_| fields.next_or_zero());
        self.complete(&mut global, visibility, 0, partition)?;
        Ok((global, target, 0))
    }

    fn complete(&self, global: &mut Global, visibility: u64, comdat: u64, partition_size: u64) -> Result<()> {
        if !global.linkage.is_local() {
            global.visibility = entry(&Visibility::ALL, visibility, "visibility")?.0;
        }
        global.comdat = comdat.checked_sub(1).map(|it| entry(&self.comdats, it, "COMDAT").copied()).transpose()?;
        global.properties.extend((partition_size != 0).then_some("partition"));
        Ok(())
    }

    fn name(&mut self, fields: &mut Fields) -> Result<&'a [u8]> {
        let (offset, size) = (fields.next()? as usize, fields.next()? as usize);
        let name = self.names.get(offset..).and_then(|rest| rest.get(..size));
        self.spend(name.ok_or_else(|| damaged("a name is outside the table of names"))?.len())?;
        Ok(name.unwrap_or_default())
    }

    fn section(&mut self, field: u64) -> Result<Option<Box<[u8]>>> {
        let Some(index) = field.checked_sub(1) else { return Ok(None) };
        let name = entry(&self.sections, index, "section")?.clone();
        self.spend(name.len()).map(|()| Some(name).filter(|name| !name.is_empty()))
    }

    fn spend(&mut self, size: usize) -> Result<()> {
        let Some(left) = self.text_left.checked_sub(size) else {
            return unknown!("names that are far longer than the file");
        };
        self.text_left = left;
        Ok(())
    }
}

fn linkage(field: u64) -> Result<Linkage> {
    Ok(match field {
        0 => Linkage::External,
        2 => Linkage::Appending,
        3 => Linkage::Internal,
        7 => Linkage::ExternalWeak,
        8 => Linkage::Common,
        9 => Linkage::Private,
        12 => Linkage::AvailableExternally,
        16 => Linkage::Weak,
        17 => Linkage::WeakOdr,
        18 => Linkage::LinkOnce,
        19 => Linkage::LinkOnceOdr,
        _ => return unknown!("the linkage {field}"),
    })
}

/// The field is the logarithm plus one, or zero for none.
#[inline]
pub fn alignment(field: u64) -> Result<Option<u8>> {
    field.checked_sub(1).map(|bits| align_bits(1 << bits.min(63))).transpose()
}
