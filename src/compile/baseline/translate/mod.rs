//! Walks a function's IR once, and has `lower/` write its low-level IR.

mod assembly;
mod atomics;
mod attributes;
mod calls;
mod control;
mod counting;
mod data;
mod frames;
mod globals;
mod instructions;
mod intrinsics;
mod labels;
mod lifetimes;
mod locals;
mod native;
mod probes;
mod protector;
mod shapes;
mod tail_calls;
mod treatment;
mod values;
mod variables;
mod vectors;
mod whereabouts;
mod wide;

use object::elf;

use self::attributes::AttributeCache;
use self::control::Flow;
pub use self::counting::Table;
use self::data::Content;
pub use self::globals::{Globals, anonymous_names, check_properties, is_available, is_optional, text_section};
use self::shapes::Shapes;
use self::treatment::Subject;
use self::vectors::Vectors;
use super::lir::Destination;
use super::lower::Passed;
use super::lower::{Builder, Value};
use super::target::Features;
use super::{DebugInfo, Options, Result, refuse};
use crate::ir::{Body, GlobalId, Module};
use crate::link::AVAILABLE_CODE;

/// The position of a value's first lane in [`Translator::lanes`], or one of [`vectors::FIRST_VECTOR`] and on.
type Lanes = u32;

/// For a local value that has not been reached.
const NO_LANES: Lanes = Lanes::MAX;

/// What lasts from one function to the next: what has been learned of the module.
pub struct Translation<'p> {
    pub globals: Globals<'p>,
    shapes: Shapes,
    attributes: AttributeCache,
}

/// What can last from one module to the next. See [`Translator`].
#[derive(Default)]
pub struct Buffers {
    /// It has the object so far.
    pub builder: Builder,
    content: Content,
    values: Vec<Lanes>,
    lanes: Vec<Value>,
    vectors: Vectors,
    flow: Flow,
    passed: Vec<Passed>,
}

/// Translates one function, or data. The module may grow between two functions, so it is borrowed anew for each.
pub struct Translator<'a, 'p> {
    module: &'a Module,
    body: &'a Body,
    builder: &'a mut Builder,
    globals: &'a mut Globals<'p>,
    shapes: &'a mut Shapes,
    attributes: &'a mut AttributeCache,
    content: &'a mut Content,
    /// By local value.
    values: &'a mut Vec<Lanes>,
    lanes: &'a mut Vec<Value>,
    vectors: &'a mut Vectors,
    flow: &'a mut Flow,
    /// Of one call or return.
    passed: &'a mut Vec<Passed>,
}

impl<'p> Translation<'p> {
    pub fn new(module: &Module, options: Options<'p>) -> Result<Translation<'p>> {
        module.flags.iter().try_for_each(|name| treatment::check(Subject::ModuleFlag, name, b"", true))?;
        if module.has_assembly {
            return refuse("module-level assembly");
        } else if options.debug_info == DebugInfo::Full && module.has_debug_info {
            return refuse("debug information for a debugger");
        }
        Ok(Translation {
            globals: Globals::new(options),
            shapes: Shapes::new(options.target.architecture()),
            attributes: AttributeCache::new(options.target),
        })
    }

    /// Begins a function. For data, any body will do.
    pub fn translator<'a>(
        &'a mut self,
        module: &'a Module,
        body: &'a Body,
        buffers: &'a mut Buffers,
    ) -> Translator<'a, 'p> {
        let (
            Translation { globals, shapes, attributes },
            Buffers { builder, content, values, lanes, vectors, flow, passed },
        ) = (self, buffers);
        builder.begin_function();
        (builder.function.architecture, builder.function.features) =
            (globals.options.target.architecture(), Features::default());
        values.clear();
        lanes.clear();
        vectors.clear();
        Translator { module, body, builder, globals, shapes, attributes, content, values, lanes, vectors, flow, passed }
    }
}

impl Translator<'_, '_> {
    /// Leaves the function in the builder. Marks are for a line table.
    pub fn function(&mut self, id: GlobalId, wants_marks: bool) -> Result<Destination> {
        let (function, object) = (&self.module[id], &mut self.builder.object);
        let (symbol, _) = self.globals.definition(object, self.module, id)?;
        self.builder.function.wants_marks = wants_marks;
        self.builder.function.features = self.attributes.features(self.module, function.attributes);
        self.values.resize(self.body.instructions.len(), NO_LANES);
        self.begin_counting(id)?;
        self.parameters(id)?;
        self.blocks(id)?;
        self.end_counting(id)?;
        if self.always_needs_personality(id) {
            self.use_personality(id)?;
        }
        let name = if self.globals.is_carried_along(self.module, id) {
            Some(AVAILABLE_CODE)
        } else {
            function.section.as_deref()
        };
        name.map_or(Ok(()), |name| treatment::check(Subject::FunctionSection, name, b"", true))?;
        let section = globals::section(
            &mut self.builder.object,
            name.unwrap_or(b".text"),
            elf::SHT_PROGBITS,
            elf::SHF_EXECINSTR,
        )?;
        Ok(Destination { symbol, section, align: function.align_bits.map_or(0, |bits| 1 << bits) })
    }
}
