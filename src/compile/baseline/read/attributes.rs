//! Reads the attributes and the calling convention of a function or a call.

use std::rc::Rc;

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::llvm::{Layout, Value};
use super::treatment::{self, Subject, Treatment, refuse_named, treatment};
use crate::compile::baseline::target::{Convention, Passing};
use crate::compile::baseline::{Result, refuse};

/// What the attributes of a function or a call say.
#[derive(Default)]
pub struct Attributes {
    /// The result's, and then those of the parameters, as far as any is not plain.
    passings: SmallVec<[Passing; 2]>,
    pub returns_twice: bool,
    /// One that is [`Treatment::LeftIfDefined`].
    left_if_defined: Option<&'static [u8]>,
}

impl Attributes {
    /// The index is 0 for the result.
    #[inline]
    pub fn passing(&self, index: u32) -> Passing {
        self.passings.get(index as usize).copied().unwrap_or_default()
    }

    /// For those of a call, or of a function that is compiled.
    #[inline]
    pub fn check(&self) -> Result<()> {
        self.left_if_defined.map_or(Ok(()), |name| refuse_named(Subject::Attribute, name))
    }
}

/// LLVM shares equal lists of attributes, so each is read once.
#[derive(Default)]
pub struct AttributeCache(HashMap<usize, Rc<Attributes>>);

impl AttributeCache {
    #[inline]
    pub fn of(&mut self, value: Value, parameters: impl FnOnce() -> u32, layout: Layout) -> Result<Rc<Attributes>> {
        let key = value.attributes_key();
        if let Some(known) = self.0.get(&key) {
            return Ok(known.clone());
        }
        let read = Rc::new(read(value, parameters(), layout)?);
        self.0.insert(key, read.clone());
        Ok(read)
    }
}

#[inline(never)]
fn read(value: Value, parameters: u32, layout: Layout) -> Result<Attributes> {
    let mut attributes = Attributes::default();
    for attribute in value.attributes(u32::MAX) {
        let (name, is_string) = (attribute.name(), attribute.is_text().holds());
        let (subject, text) =
            if is_string { (Subject::StringAttribute, attribute.text()) } else { (Subject::Attribute, &[][..]) };
        match treatment(subject, name, text) {
            Treatment::Honoured => attributes.returns_twice |= name == b"returns_twice",
            Treatment::Ignored => {}
            Treatment::LeftIfDefined => attributes.left_if_defined = Some(name),
            Treatment::Left => return refuse_named(subject, name),
        }
    }
    for index in 0..=parameters {
        let passing = read_passing(value, index, layout)?;
        if passing != Passing::Plain {
            attributes.passings.resize(index as usize, Passing::Plain);
            attributes.passings.push(passing);
        }
    }
    Ok(attributes)
}

fn read_passing(value: Value, index: u32, layout: Layout) -> Result<Passing> {
    let (mut passing, mut align) = (Passing::Plain, None);
    for attribute in value.attributes(index) {
        let (name, is_string) = (attribute.name(), attribute.is_text().holds());
        let subject = if is_string { Subject::ParameterStringAttribute } else { Subject::ParameterAttribute };
        treatment::check(subject, name, b"", true)?;
        match name {
            b"signext" => passing = Passing::SignExtended,
            b"sret" => passing = Passing::ResultPointer,
            b"align" => align = Some(attribute.number()),
            b"byval" => {
                let kind = super::types::sized(attribute.its_type())?;
                passing = Passing::ByValue(layout.size_of(kind), layout.align_of(kind).into());
            }
            // That leaves `zeroext`, and integers are kept zero-extended anyway.
            _ => {}
        }
    }
    if let (Passing::ByValue(_, natural), Some(align)) = (&mut passing, align) {
        *natural = align;
    }
    Ok(passing)
}

/// By LLVM's number.
#[inline]
pub fn convention(number: u32) -> Result<Convention> {
    Convention::numbered(number).map_or_else(|| refuse(format_args!("the calling convention {number}")), Ok)
}
