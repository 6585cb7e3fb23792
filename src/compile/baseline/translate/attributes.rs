//! What the attributes and the calling convention of a function or a call mean for its code.

use hashbrown::HashMap;

use super::treatment::{self, Subject, Treatment, refuse_named, treatment};
use crate::compile::baseline::lower::{Convention, Passing};
use crate::compile::baseline::target::{Architecture, Features, Target};
use crate::compile::baseline::{Result, refuse};
use crate::ir::{self, Attribute, Module, Slot};

/// What one list says.
#[derive(Clone, Copy, Default)]
pub struct Attributes {
    pub result: Passing,
    /// A run of [`AttributeCache::parameters`].
    first: u32,
    count: u32,
    pub returns_twice: bool,
}

/// Each list is read once.
#[derive(Default)]
pub struct AttributeCache {
    target: Target,
    /// Those of the last function, and of all before it. A module with one list then needs no table.
    last_features: Option<(ir::Attributes, Features)>,
    earlier_features: HashMap<ir::Attributes, Features>,
    /// With each, whether it has one that is [`Treatment::LeftIfDefined`].
    known: HashMap<ir::Attributes, (Attributes, bool)>,
    /// For each list, how its parameters are passed, as far as any is not plain.
    parameters: Vec<Passing>,
}

impl AttributeCache {
    pub fn new(target: Target) -> AttributeCache {
        AttributeCache { target, ..AttributeCache::default() }
    }

    /// What a function's code may use of the CPU.
    pub fn features(&mut self, module: &Module, list: ir::Attributes) -> Features {
        match self.last_features {
            Some((last, features)) if last == list => return features,
            last => self.earlier_features.extend(last),
        }
        let features = self.earlier_features.get(&list).copied().unwrap_or_else(|| self.target.features(module, list));
        self.last_features.insert((list, features)).1
    }

    /// For a function that is only referred to.
    #[inline]
    pub fn of_declaration(&mut self, module: &Module, list: ir::Attributes) -> Result<Attributes> {
        Ok(self.find(module, list)?.0)
    }

    /// For a call, or a function that is compiled.
    #[inline]
    pub fn of(&mut self, module: &Module, list: ir::Attributes) -> Result<Attributes> {
        let (attributes, is_left) = self.find(module, list)?;
        if is_left {
            for (subject, name, value) in module.attributes.of(list, Slot::Whole).iter().map(describe) {
                treatment::check(subject, name, value, true)?;
            }
        }
        Ok(attributes)
    }

    #[inline]
    pub fn parameter(&self, attributes: Attributes, index: usize) -> Passing {
        if index < attributes.count as usize {
            self.parameters[attributes.first as usize + index]
        } else {
            Passing::Plain
        }
    }

    #[inline]
    fn find(&mut self, module: &Module, list: ir::Attributes) -> Result<(Attributes, bool)> {
        if list == ir::Attributes::NONE {
            return Ok(Default::default());
        }
        self.known.get(&list).copied().map_or_else(|| self.read(module, list), Ok)
    }

    #[inline(never)]
    fn read(&mut self, module: &Module, list: ir::Attributes) -> Result<(Attributes, bool)> {
        let (first, mut is_left, cpu) = (self.parameters.len(), false, self.target.architecture());
        let mut read = Attributes { first: first as u32, ..Attributes::default() };
        for (slot, attributes) in module.attributes.slots(list) {
            match slot {
                Slot::Whole => {
                    for (subject, name, value) in attributes.iter().map(describe) {
                        match treatment(subject, name, value) {
                            Treatment::Honoured => read.returns_twice |= name == b"returns_twice",
                            Treatment::Ignored => {}
                            Treatment::LeftIfDefined => is_left = true,
                            Treatment::Left => return refuse_named(subject, name),
                        }
                    }
                }
                Slot::Result => read.result = passing(module, attributes, cpu)?,
                Slot::Parameter(index) => {
                    self.parameters.resize(first + index as usize, Passing::Plain);
                    self.parameters.push(passing(module, attributes, cpu)?);
                    read.count = index + 1;
                }
            }
        }
        self.known.insert(list, (read, is_left));
        Ok((read, is_left))
    }
}

/// One of a function or a call as a whole.
fn describe(attribute: &Attribute) -> (Subject, &[u8], &[u8]) {
    match attribute {
        Attribute::Text(key, value) => (Subject::StringAttribute, key, value),
        _ => (Subject::Attribute, attribute.name(), b""),
    }
}

fn passing(module: &Module, attributes: &[Attribute], cpu: Architecture) -> Result<Passing> {
    let (mut passing, mut align, mut stack_align) = (Passing::Plain, None, None);
    for attribute in attributes {
        let is_string = matches!(attribute, Attribute::Text(..));
        let subject = if is_string { Subject::ParameterStringAttribute } else { Subject::ParameterAttribute };
        treatment::check(subject, attribute.name(), b"", true)?;
        match *attribute {
            Attribute::Flag("signext") => passing = Passing::SignExtended,
            Attribute::Type("sret", _) => passing = Passing::ResultPointer,
            Attribute::Number("align", number) => align = Some(number),
            Attribute::Number("alignstack", _) if !cpu.aligns_arguments => return refuse_named(subject, b"alignstack"),
            Attribute::Number("alignstack", number) => stack_align = Some(number),
            Attribute::Type("byval", ty) => passing = Passing::ByValue(module.types.size(ty), module.types.align(ty)),
            // That leaves `zeroext`, and integers are kept zero-extended anyway.
            _ => {}
        }
    }
    Ok(match (passing, stack_align) {
        (Passing::ByValue(size, natural), _) => Passing::ByValue(size, stack_align.or(align).unwrap_or(natural)),
        (Passing::Plain, Some(align)) => Passing::Aligned(align),
        (_, Some(_)) => return refuse_named(Subject::ParameterAttribute, b"alignstack"),
        (_, None) => passing,
    })
}

/// By LLVM's number.
#[inline]
pub fn convention(cpu: Architecture, number: u16) -> Result<Convention> {
    (cpu.convention)(number).map_or_else(|| refuse(format_args!("the calling convention {number}")), Ok)
}
