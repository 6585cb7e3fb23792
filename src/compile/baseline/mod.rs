//! The baseline compiler: IR to an ELF object in a small part of LLVM's time.
//!
//! A function is read, checked and taken through a few short passes before the next is looked at, in buffers that stay in
//! the cache. Each pass takes linear time.
//!
//! 1. `translate/` walks its IR once. With `lower/` it writes a low-level IR (`lir.rs`) whose values all fit a register,
//!    and folds what it can on the way: constants, comparisons into branches, and address arithmetic into accesses.
//! 2. `flow.rs` finds the loops, and guesses how often each block runs.
//! 3. `allocate/` drops what is unused, and gives each long-lived variable a register or a slot.
//! 4. A CPU's folder, behind `target.rs`, selects and encodes the instructions, with registers for the short-lived ones, and lays out the blocks.
//!
//! Whatever is not known here is a [`Refusal`], be it an instruction or something that
//! `translate/treatment.rs` does not list.

mod aarch64;
mod allocate;
mod catch_tables;
mod code;
mod flow;
mod left;
mod lines;
mod lir;
#[cfg(test)]
mod llvm_mc;
mod loops;
mod lower;
mod order;
mod pipeline;
mod plan;
mod selection;
mod target;
mod translate;
mod unwind;
mod x86_64;

use std::fmt::{self, Display};
use std::mem::take;
use std::sync::Mutex;

use hashbrown::HashSet;

pub use self::left::{Left, survey};
use self::lines::LineTable;
use self::lir::Destination;
use self::pipeline::{Job, Pipeline};
pub use self::plan::{Plan, keys_of_constructors};
pub use self::target::Target;
pub use self::translate::is_available;
use self::translate::{Buffers, Table, Translation, Translator, check_properties, text_section};
use super::counters::FirstVersion;
use crate::error::{Error, Named};
use crate::ir::{Body, GlobalId, GlobalKind, Origin, Reader};

/// What the compiler is told beside a module.
#[derive(Clone, Copy, Default)]
pub struct Options<'p> {
    /// The CPU, for functions that do not say it themselves.
    pub target: Target,
    /// What becomes of the module's debug information.
    pub debug_info: DebugInfo,
    /// Whether to leave out the `available_externally` definitions that the code uses, as LLVM's code generator does.
    pub omits_available: bool,
    /// Whether every function gets a symbol, even one that is private or has no name.
    pub names_functions: bool,
    /// Whether it may start a thread for a large module.
    pub may_use_thread: bool,
    /// How much of the module is compiled.
    pub part: Part<'p>,
    /// Makes it version 1 of a tiered module.
    pub counting: Option<Counting<'p>>,
}

/// How an object counts. See `translate/counting.rs`.
#[derive(Clone, Copy)]
pub struct Counting<'p> {
    /// Only a function that has a stub counts.
    pub stubs: Stubs<'p>,
    /// Whether to refuse a function that could never leave version 1.
    pub refuses_untiered: bool,
    /// Whether to count edges and callees too.
    pub has_probes: bool,
}

/// Where the stubs of a tiered module's functions are.
#[derive(Clone, Copy)]
pub enum Stubs<'p> {
    /// Each function is its own, and the object gives later ones a name for all that it defines.
    Own,
    /// In another object, as the part's plan says.
    Planned,
    /// In another object, for the functions of these names. LLVM has split the module.
    Named(&'p dyn Fn(&[u8]) -> bool),
}

/// How much debug information is wanted, of a module that has some.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum DebugInfo {
    /// None.
    #[default]
    Ignored,
    /// Functions and their source lines, which is all that the baseline compiler can write.
    Lines,
    /// Variables and types too, so the module is left to LLVM.
    Full,
}

/// What one object holds.
#[derive(Clone, Copy, Default)]
pub enum Part<'p> {
    /// All of a module.
    #[default]
    Whole,
    /// All of a module, with LLVM's code for some definitions.
    Rest(&'p Left),
    /// All of a lazy module but the functions that are compiled at their first call.
    Base(&'p Plan),
    /// One of those.
    Function(&'p Plan, GlobalId),
}

impl<'p> Part<'p> {
    fn plan(self) -> Option<&'p Plan> {
        match self {
            Part::Whole | Part::Rest(_) => None,
            Part::Base(plan) | Part::Function(plan, _) => Some(plan),
        }
    }
}

/// Why the compiler does not take a module.
pub struct Refusal {
    /// Such as "inline assembly".
    pub construct: String,
    /// The function or variable that has it.
    place: Option<Box<[u8]>>,
    /// If that is one which LLVM might compile apart, how many of the module's own were compiled before it.
    passed: Option<usize>,
}

impl Refusal {
    /// One for a construct that is in no particular place.
    pub fn new(construct: impl Display) -> Box<Refusal> {
        Box::new(Refusal { construct: construct.to_string(), place: None, passed: None })
    }

    /// Whether the rest of the module may yet be taken.
    pub fn is_of_a_definition(&self) -> bool {
        self.passed.is_some()
    }
}

impl Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "the baseline compiler does not take {}", self.construct)?;
        self.place.iter().try_for_each(|place| write!(formatter, ", in {}", Named(place)))
    }
}

/// Why there is no object.
pub enum Failure {
    /// The module may well be valid.
    Refused(Box<Refusal>),
    /// The reader or the checker has failed on a body.
    Unread(Error),
}

impl Failure {
    fn after(mut self, passed: usize) -> Failure {
        if let Failure::Refused(refusal) = &mut self {
            refusal.passed = Some(passed);
        }
        self
    }
}

type Result<T, E = Box<Refusal>> = std::result::Result<T, E>;

#[cold]
fn refuse<T>(construct: impl Display) -> Result<T> {
    Err(Refusal::new(construct))
}

/// Gives the object. Of a whole module, every body has then been read, even one that was not needed.
pub fn compile(reader: &mut Reader, options: Options) -> Result<Vec<u8>, Failure> {
    compile_counting(reader, options).map(|first| first.object)
}

/// The same, with what is known of its counters if the options ask for any.
pub fn compile_counting(reader: &mut Reader, options: Options) -> Result<FirstVersion, Failure> {
    let translation = Translation::new(&reader.module, options).map_err(Failure::Refused)?;
    let mut compiler = Compiler::new(reader, translation);
    // A line table is written while its function's body is at hand, and so rules out the second thread.
    if options.debug_info == DebugInfo::Lines && compiler.reader.module.has_debug_info {
        compiler.lines = Some(Box::default());
    } else if options.may_use_thread {
        compiler.pipeline = Some(Pipeline::default());
    }
    compiler.begin_table(options).map_err(Failure::Refused)?;
    match options.part {
        Part::Function(_, function) => compiler.definition(function).and_then(|()| compiler.wanted(|_| {}))?,
        Part::Whole | Part::Rest(_) | Part::Base(_) => compiler.module(options.part)?,
    }
    compiler.finish()
}

/// All that is used anew for each function.
#[derive(Default)]
struct Workspace {
    body: Body,
    buffers: Buffers,
    generator: target::Generator,
}

/// Allocating one is a tenth of the time for a small module, so a small one is kept for the next. Nobody waits for it.
static SPARE: Mutex<Option<Box<Workspace>>> = Mutex::new(None);

struct Compiler<'r, 's, 'p> {
    reader: &'r mut Reader<'s>,
    translation: Translation<'p>,
    workspace: Box<Workspace>,
    lines: Option<Box<LineTable>>,
    writer: code::CodeWriter,
    pipeline: Option<Pipeline>,
}

impl<'r, 's, 'p> Compiler<'r, 's, 'p> {
    fn new(reader: &'r mut Reader<'s>, translation: Translation<'p>) -> Self {
        let mut workspace = SPARE.try_lock().ok().and_then(|mut spare| spare.take()).unwrap_or_default();
        workspace.buffers.builder.object.arch = translation.globals.options.target.architecture().0;
        Compiler { reader, translation, workspace, lines: None, writer: Default::default(), pipeline: None }
    }

    fn begin_table(&mut self, options: Options<'p>) -> Result<()> {
        let table = Table::new(&mut self.workspace.buffers.builder.object, &self.reader.module, options)?;
        self.writer.table = table.as_ref().map(|table| table.routines.section);
        self.translation.globals.table = table;
        Ok(())
    }

    /// Gives all but the object.
    fn end_table(&mut self) -> Result<FirstVersion> {
        let (buffers, mut first) = (&mut self.workspace.buffers, FirstVersion::plain(Vec::new()));
        if let Some(table) = &mut self.translation.globals.table {
            let object = &mut buffers.builder.object;
            self.writer.add_routines(&table.routines, text_section(object)?, object)?;
            let (counted, exposed) = table.finish(object, take(&mut self.writer.findings));
            (first.counted, first.exposed) = (Some(counted), exposed);
        }
        Ok(first)
    }

    fn finish(mut self) -> Result<FirstVersion, Failure> {
        const SMALL: usize = 1024;
        self.catch_up().map_err(Failure::Refused)?;
        let first = self.end_table().map_err(Failure::Refused)?;
        let Compiler { reader, translation, mut workspace, lines, .. } = self;
        let builder = &mut workspace.buffers.builder;
        let (mut object, runtime) = (take(&mut builder.object), take(&mut builder.runtime));
        let finished = translation.globals.finish(&mut object, &reader.module, runtime.keys().map(String::as_str));
        let finished = finished.and_then(|()| lines.map_or(Ok(()), |lines| lines.finish(&mut object)));
        let object = finished.map(|()| object.finish()).map_err(Failure::Refused)?;
        let longest = builder.function.insts.capacity().max(workspace.body.instructions.capacity());
        if longest <= SMALL
            && object.len() <= 16 * SMALL
            && let Ok(mut spare) = SPARE.try_lock()
        {
            *spare = Some(workspace);
        }
        Ok(FirstVersion { object, ..first })
    }

    fn module(&mut self, part: Part) -> Result<(), Failure> {
        let (module, globals) = (&self.reader.module, &self.translation.globals);
        let defined = |kind| module.globals_of(kind).filter(|&id| globals.defines(module, id));
        let objects = Vec::from_iter(defined(GlobalKind::Function).chain(defined(GlobalKind::Variable)));
        // An alias may be of an indirect function.
        let aliases = Vec::from_iter(defined(GlobalKind::IndirectFunction).chain(defined(GlobalKind::Alias)));
        let is_whole = matches!(part, Part::Whole);
        let is_spare = |&id: &GlobalId| is_whole && module[id].is_defined && !globals.defines(module, id);
        let spare = Vec::from_iter(module.globals_of(GlobalKind::Function).filter(is_spare));

        for (passed, &id) in objects.iter().enumerate() {
            self.definition(id).map_err(|failure| failure.after(passed))?;
        }
        self.catch_up().map_err(Failure::Refused)?;
        if let Part::Base(_) = part {
            let destination = self.translator().additions_to_base().map_err(Failure::Refused)?;
            self.generate(destination, None).map_err(Failure::Refused)?;
        } else if let Part::Rest(left) = part {
            self.absorb(left)?;
        }
        let targets = aliases.iter().map(|&id| self.within(id, |this| this.translator().alias_target(id)));
        let targets = targets.collect::<Result<Vec<_>, _>>()?;
        let mut compiled = HashSet::new();
        self.wanted(|id| _ = compiled.insert(id)).map_err(|failure| failure.after(objects.len()))?;
        self.catch_up().map_err(Failure::Refused)?;
        for (id, target) in aliases.into_iter().zip(targets) {
            self.within(id, |this| this.translator().alias(id, target))?;
        }
        let mut unread = spare.into_iter().filter(|id| !compiled.contains(id));
        unread.try_for_each(|id| self.reader.read_body(id, &mut self.workspace.body).map_err(Failure::Unread))
    }

    /// The definitions that are needed only because others have referred to them.
    fn wanted(&mut self, mut note: impl FnMut(GlobalId)) -> Result<(), Failure> {
        while let Some(id) = self.translation.globals.wanted.pop() {
            self.definition(id)?;
            note(id);
        }
        Ok(())
    }

    /// Of a variable or a function.
    fn definition(&mut self, id: GlobalId) -> Result<(), Failure> {
        if self.reader.module[id].kind == GlobalKind::Variable {
            return self.within(id, |this| this.translator().variable(id));
        }
        self.reader.read_body(id, &mut self.workspace.body).map_err(Failure::Unread)?;
        self.within(id, |this| this.function(id))
    }

    /// Its body has been read.
    fn function(&mut self, id: GlobalId) -> Result<()> {
        let origin = self.lines.as_ref().and_then(|_| self.reader.origin(id, &self.workspace.body));
        let destination = self.translator().function(id, origin.is_some())?;
        self.generate(destination, origin.map(|origin| (id, origin)))
    }

    fn translator(&mut self) -> Translator<'_, 'p> {
        self.translation.translator(&self.reader.module, &self.workspace.body, &mut self.workspace.buffers)
    }

    /// Makes code of the function that is in the builder, now or by the next [`Compiler::catch_up`].
    fn generate(&mut self, destination: Destination, origin: Option<(GlobalId, Origin)>) -> Result<()> {
        let Workspace { buffers: Buffers { builder, .. }, generator, .. } = &mut *self.workspace;
        if let Some(pipeline) = &mut self.pipeline
            && pipeline.takes(&builder.function)
        {
            let done = pipeline.add(&builder.function, destination);
            return self.write(done);
        }
        let code = generator.compile(&mut builder.function)?;
        self.writer.write(&builder.function, code, destination, &mut builder.object)?;
        if let (Some(lines), Some((id, origin))) = (&mut self.lines, origin) {
            lines.add(
                &mut builder.object,
                destination.symbol,
                self.reader.module[id].symbol_name(),
                &origin,
                &code.rows,
            );
        }
        Ok(())
    }

    /// Gives every function so far its place in the object.
    fn catch_up(&mut self) -> Result<()> {
        self.pipeline.as_mut().map(Pipeline::drain).map_or(Ok(()), |done| self.write(done))
    }

    fn write(&mut self, done: pipeline::Done) -> Result<()> {
        done.into_iter().try_for_each(|(Job { function, destination }, code)| {
            self.writer.write(&function, &code?, destination, &mut self.workspace.buffers.builder.object)
        })
    }

    /// Works on a definition, and says that a refusal is there.
    fn within<T>(&mut self, id: GlobalId, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T, Failure> {
        check_properties(&self.reader.module, id, true).and_then(|()| work(self)).map_err(|mut refusal| {
            refusal.place = Some(self.reader.module[id].name.clone());
            Failure::Refused(refusal)
        })
    }
}
