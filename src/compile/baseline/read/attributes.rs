//! Attributes, module flags and calling conventions: those that the compiler obeys, and those that it knows to be free
//! to ignore, because they only promise something or advise an optimizer.

use std::rc::Rc;

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::llvm::{Attribute, Layout, Module, Value};
use crate::compile::baseline::target::{self, Passing};
use crate::compile::baseline::{Result, refuse};
use crate::error::Quoted;

/// What the attributes of a function or a call say.
#[derive(Default)]
pub struct Attributes {
    /// The result's, and then those of the parameters, as far as any is not plain.
    passings: SmallVec<[Passing; 2]>,
    pub returns_twice: bool,
    pub must_be_inlined: bool,
    /// An attribute of the whole. It matters only where the function is defined, or on the call itself.
    unknown: Option<&'static [u8]>,
}

impl Attributes {
    /// The index is 0 for the result.
    #[inline]
    pub fn passing(&self, index: u32) -> Passing {
        self.passings.get(index as usize).copied().unwrap_or_default()
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        self.unknown.map_or(Ok(()), refuse_attribute)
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
        match attribute.name() {
            b"alwaysinline" => attributes.must_be_inlined = true,
            b"returns_twice" => attributes.returns_twice = true,
            name if !is_harmless_on_function(name, attribute) => attributes.unknown = Some(name),
            _ => {}
        }
    }
    for index in 0..=parameters {
        let (mut passing, mut align) = (Passing::Plain, None);
        for attribute in value.attributes(index) {
            match attribute.name() {
                b"signext" => passing = Passing::SignExtended,
                b"sret" => passing = Passing::ResultPointer,
                b"align" => align = Some(attribute.number()),
                b"byval" => {
                    let kind = super::types::sized(attribute.its_type())?;
                    passing = Passing::ByValue(layout.size_of(kind), layout.align_of(kind).into());
                }
                // Integers are kept zero-extended anyway.
                b"zeroext" => {}
                name if is_harmless_on_parameter(name) => {}
                name => return refuse_attribute(name),
            }
        }
        if let (Passing::ByValue(_, natural), Some(align)) = (&mut passing, align) {
            *natural = align;
        }
        if passing != Passing::Plain {
            attributes.passings.resize(index as usize, Passing::Plain);
            attributes.passings.push(passing);
        }
    }
    Ok(attributes)
}

fn refuse_attribute<T>(name: &[u8]) -> Result<T> {
    refuse(format_args!("the attribute {}", Quoted(name)))
}

#[rustfmt::skip]
fn is_harmless_on_parameter(name: &[u8]) -> bool {
    matches!(name,
        b"allocalign" | b"allocptr" | b"captures" | b"dead_on_return" | b"dead_on_unwind" | b"dereferenceable"
        | b"dereferenceable_or_null" | b"elementtype" | b"immarg" | b"initializes" | b"noalias" | b"nocapture"
        | b"noext" | b"nofpclass" | b"nofree" | b"nonnull" | b"noundef" | b"range" | b"readnone" | b"readonly"
        | b"returned" | b"writable" | b"writeonly")
}

#[rustfmt::skip]
fn is_harmless_on_function(name: &[u8], attribute: Attribute) -> bool {
    if !attribute.is_text().holds() {
        return matches!(name,
            b"allockind" | b"allocsize" | b"argmemonly" | b"builtin" | b"cold" | b"convergent"
            | b"disable_sanitizer_instrumentation" | b"hot" | b"inaccessiblemem_or_argmemonly" | b"inaccessiblememonly"
            | b"inlinehint" | b"memory" | b"minsize" | b"mustprogress" | b"nobuiltin" | b"nocallback"
            | b"nocreateundeforpoison" | b"nodivergencesource" | b"noduplicate" | b"nofree" | b"noinline" | b"nomerge"
            | b"nonlazybind" | b"noprofile" | b"norecurse" | b"noredzone" | b"noreturn" | b"nosanitize_bounds"
            | b"nosanitize_coverage" | b"nosync" | b"nounwind" | b"null_pointer_is_valid" | b"optdebug" | b"optnone"
            | b"optsize" | b"readnone" | b"readonly" | b"skipprofile" | b"speculatable" | b"uwtable" | b"willreturn"
            | b"writeonly");
    }
    match name {
        b"target-features" => attribute.text().split(|&byte| byte == b',').all(target::allows_feature),
        b"no-jump-tables" | b"use-soft-float" => attribute.text() == b"false",
        b"probe-stack" => matches!(attribute.text(), b"inline-asm" | b"__rust_probestack"),
        b"alloc-family" | b"alloc-variant-zeroed" | b"approx-func-fp-math" | b"denormal-fp-math"
        | b"denormal-fp-math-f32" | b"disable-tail-calls" | b"frame-pointer" | b"less-precise-fpmad"
        | b"min-legal-vector-width" | b"modular-format" | b"no-infs-fp-math" | b"no-nans-fp-math"
        | b"no-signed-zeros-fp-math" | b"no-trapping-math" | b"prefer-vector-width" | b"readonly" | b"stack-protector-buffer-size"
        | b"target-cpu" | b"tune-cpu" | b"unsafe-fp-math" => true,
        _ => [&b"no-builtin"[..], b"function-inline-", b"call-inline-", b"call-threshold-"].iter().any(|it| name.starts_with(it)),
    }
}

#[rustfmt::skip]
pub fn check_flags(module: Module) -> Result<()> {
    let is_harmless = |name: &&[u8]| matches!(*name,
        b"CG Profile" | b"Code Model" | b"Debug Info Version" | b"Dwarf Version" | b"EnableSplitLTOUnit"
        | b"Large Data Threshold" | b"PIC Level" | b"PIE Level" | b"ProfileSummary" | b"RtLibUseGOT" | b"ThinLTO"
        | b"UnifiedLTO" | b"debug-info-assignment-tracking" | b"direct-access-external-data" | b"frame-pointer"
        | b"openmp" | b"probe-stack" | b"uwtable" | b"wchar_size");
    let unknown = module.flag_names().into_iter().find(|name| !is_harmless(name));
    unknown.map_or(Ok(()), |name| refuse(format_args!("the module flag {}", Quoted(name))))
}

/// `fastcc` is C's convention on this CPU.
#[inline]
pub fn check_convention(number: u32) -> Result<()> {
    const C: u32 = 0;
    const FAST: u32 = 8;
    const SYSTEM_V: u32 = 78;
    if matches!(number, C | FAST | SYSTEM_V) { Ok(()) } else { refuse(format_args!("the calling convention {number}")) }
}
