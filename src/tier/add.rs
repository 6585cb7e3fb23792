//! Adds IR that is to be lazy, tiered or swappable.
//!
//! A module that is only tiered is one object, in which each function is its own stub. In any other, and under a debugger,
//! the stubs are an object apart, and the module is divided by the baseline compiler's plan if it is only lazy, or else split by LLVM.

use std::sync::{Arc, Mutex};

use hashbrown::{HashMap, HashSet};

use super::module::{Body, NewModule, Origin, Stub, Stubs};
use super::optimizer::Tiered;
use super::stubs::{StubWriter, Target};
use super::upcalls::first_call_target;
use super::{Revision, Runtime, Tiers};
use crate::compile::counters::{FirstVersion, Header};
use crate::compile::split::{ANCHOR, BODY_PREFIX, Entry, SplitOptions};
use crate::compile::{CompileOptions, CompilerKind, Job, Original, Prepared, Source, Split, Splittable};
use crate::error::{Result, error};
use crate::executor::Doorbell;
use crate::link::{Strength, Symbol, SymbolList, SymbolState};
use crate::os::lock;
use crate::session::{Compilation, LibraryId, Materialization, Materializer, ModuleId, ModuleOptions, Session};

/// What a module offered to others before it was split.
type Exports<'a> = HashMap<&'a [u8], &'a Symbol>;

/// The variables, and unless the module is lazy the first version of each body.
enum Base {
    Made(SymbolList, FirstVersion),
    Unmade(Job),
}

/// A module on its way into the session.
struct Addition<'a> {
    session: &'a Session,
    id: u64,
    when: Compilation,
    options: ModuleOptions,
    exports: Exports<'a>,
}

impl Runtime {
    /// Ends a materialization with version 1 of a tiered module, as [`crate::compile::Driver::prepare_unchanged`] gives it.
    pub fn deliver_tiered(&self, materialization: Materialization, job: &Job) {
        let deliver = || {
            let new = self.tiers.prepare(self, job, Compilation::Now, &ModuleOptions::default())?;
            let new = new.ok_or_else(|| error!(Internal, "a module that is delivered is not tiered"))?;
            new.deliver(&self.tiers, self, materialization)
        };
        if let Err(failure) = deliver() {
            materialization.deliver(self, Err(failure));
        }
    }
}

impl Tiers {
    /// The session's IR layer. It declines a module that needs no stubs, or is better compiled whole.
    pub(super) fn add(
        self: &Arc<Self>,
        library: LibraryId,
        job: &Job,
        when: Compilation,
        options: &ModuleOptions,
    ) -> Result<Option<ModuleId>> {
        if job.splittable().is_none() || !job.options().wants_stubs() {
            return Ok(None);
        }
        let session = self.session()?;
        let object_size = if let Some(Splittable::Whole(whole)) = job.splittable() { whole.object_size() } else { 0 };
        let new = self.prepare(&session, job, when, options).map_err(|failure| options.blame(failure))?;
        let Some(new) = new else { return Ok(None) };
        let is_unwritten = new.tiered.as_ref().is_some_and(|it| matches!(*lock(&it.original), Original::Module(_)));
        let id = new.id;
        let module = new.insert(self, &session, library)?;
        if is_unwritten {
            self.write_original_later(id, object_size);
        }
        Ok(Some(module))
    }

    fn prepare(
        self: &Arc<Self>,
        session: &Session,
        job: &Job,
        when: Compilation,
        options: &ModuleOptions,
    ) -> Result<Option<NewModule>> {
        let Some(compile) = feasible_options(session, job)? else { return Ok(None) };
        let exported = job.symbols()?;
        let exports: Exports = exported.iter().collect();
        if exports.contains_key(ANCHOR) {
            return Err(error!(InvalidArgument, "an earlier attempt to add this LLVM module has changed it"));
        }
        let is_tiered = compile.compiler() == CompilerKind::Tiered;
        if is_tiered || compile.is_lazy() {
            self.listen(session)?;
        }
        let options = ModuleOptions { compile, ..options.clone() };
        let addition = Addition { session, id: self.new_module_id(), when, options, exports };
        if !is_tiered {
            return addition.finish(job, None);
        }
        let header = self.header(session, addition.id)?;
        let Some(profiler) = self.hooks().profiler else {
            let original = match job.splittable() {
                Some(Splittable::Module(module)) => Original::Bytes(module.lasting_bitcode().into()),
                Some(Splittable::Lazy(lazy)) => Original::Bytes(lazy.bytes().into()),
                Some(Splittable::Whole(whole)) if when == Compilation::OnDemand && self.uses_thread() => {
                    whole.original.clone()
                }
                Some(Splittable::Whole(whole)) => Original::Bytes(whole.original.bytes()),
                None => return Ok(None),
            };
            return addition.finish(job, Some((original, header)));
        };
        // The profiler changes a copy, and says itself when that is hot.
        let profiled = session.driver().module_of(job)?;
        profiled.name_definitions();
        let original = Original::Bytes(profiled.lasting_bitcode().into());
        profiler(&Revision { session, ir: &profiled, unit: addition.id, version: 0, running: None })?;
        let header = Header { call_threshold: Header::NEVER, iteration_threshold: Header::NEVER, ..header };
        match session.driver().prepare(Source::Module(profiled), addition.options.compile.clone())? {
            Prepared::Job(job) if job.options().compiler() == CompilerKind::Tiered => {
                addition.finish(&job, Some((original, header)))
            }
            _ => Ok(None),
        }
    }

    /// What a module's code needs in order to ring.
    pub(super) fn header(self: &Arc<Self>, session: &Session, unit: u64) -> Result<Header> {
        let doorbell = self.doorbell(session)?;
        let (notify, context) =
            session.executor().upcalls().map_or((0, 0), |upcalls| (upcalls.notify, upcalls.context));
        Ok(Header {
            flag: doorbell.map_or(0, |it| it.flags + unit % Doorbell::FLAG_COUNT as u64),
            doorbell: doorbell.map_or(0, |it| it.bell),
            notify,
            context,
            unit,
            call_threshold: self.options.first_rings().calls.min(Header::NEVER),
            iteration_threshold: self.options.first_rings().iterations.min(Header::NEVER),
            ..Header::DETACHED
        })
    }
}

impl Addition<'_> {
    /// A tiered module comes with the IR for its later versions, and the header of its counters.
    fn finish(self, job: &Job, tiered: Option<(Original, Header)>) -> Result<Option<NewModule>> {
        let Some(ir) = job.splittable() else { return Ok(None) };
        let digest = if let Splittable::Whole(whole) = ir { whole.digest } else { None };
        let (mut base, origin) = match ir {
            Splittable::Whole(whole) => (Base::Made(job.symbols()?, whole.take()?), None),
            Splittable::Lazy(lazy) => {
                let (symbols, first) = lazy.take_base()?;
                (Base::Made(symbols, first), Some(Origin::Lazy(lazy.clone())))
            }
            Splittable::Module(module) => {
                let module = if self.when == Compilation::Now { module.private_copy()? } else { module.clone() };
                let split = Split::new(module, &self.split_options())?;
                (self.base_of(&split, tiered.is_some())?, Some(Origin::Split(Box::new(split))))
            }
        };
        let mut counted = None;
        if let (Base::Made(_, first), Some((_, header))) = (&mut base, &tiered) {
            first.attach(*header)?;
            counted = first.counted.take().map(Arc::new);
        }
        let origin = origin.or_else(|| counted.clone().map(Origin::Whole));
        let origin = origin.ok_or_else(|| error!(Internal, "a tiered module has no counters"))?;
        let stubs = origin.entries().map(|entries| self.write_stubs(entries)).transpose()?;
        let (stubs, bodies) = stubs.map_or((None, Vec::new()), |(stubs, bodies)| (Some(stubs), bodies));
        let tiered = tiered.map(|(original, header)| {
            let header = self.options.compile.is_lazy().then(|| header.into());
            Tiered { original: original.into(), digest, header, split: Mutex::default() }
        });
        let base = Some(self.declare(base, origin.entries())?);
        Ok(Some(NewModule { id: self.id, options: self.options, origin, base, stubs, bodies, tiered, counted }))
    }

    fn split_options(&self) -> SplitOptions {
        SplitOptions {
            chooses_stubs: true,
            is_compiled_whole: !self.options.compile.is_lazy(),
            is_swappable: self.options.compile.is_swappable,
            keeps_debug_info: self.session.driver().keeps_debug_info(),
            finds_constants: false,
        }
    }

    fn base_of(&self, split: &Split, is_tiered: bool) -> Result<Base> {
        let (driver, options) = (self.session.driver(), &self.options.compile);
        if is_tiered {
            return driver.count_base(split, options).map(|(symbols, first)| Base::Made(symbols, first));
        }
        Ok(Base::Unmade(driver.first_version(split, options)))
    }

    /// Also gives what each function has at first.
    fn write_stubs(&self, entries: &SymbolList<Entry>) -> Result<(Stubs, Vec<Body>)> {
        let is_lazy = self.options.compile.is_lazy();
        let mut writer = StubWriter::new(self.session.arch(), self.session.executor().upcalls().filter(|_| is_lazy))?;
        // No stub may be called before the base is constructed.
        writer.import(&[BODY_PREFIX, ANCHOR].concat());
        let mut bodies = Vec::new();
        let mut names = SymbolList::<Stub>::default();
        for ((name, entry), index) in entries.iter().zip(0..) {
            let offset = if entry.function != index {
                names[entry.function].offset
            } else if is_lazy && entry.is_copyable {
                bodies.push(Body::Missing);
                writer.add(first_call_target(self.id, index), entry.align)
            } else {
                bodies.push(Body::First);
                writer.add(Target::Symbol(&[BODY_PREFIX, name].concat()), entry.align)
            };
            let export = if entry.is_available { Some(available()) } else { self.exports.get(name).map(|&&it| it) };
            names.push(name, Stub { function: entry.function, offset, export })?;
        }
        Ok((Stubs { writer, names }, bodies))
    }

    /// The base offers what the module did, but for the functions that have stubs apart from it.
    fn declare(&self, base: Base, entries: Option<&SymbolList<Entry>>) -> Result<(SymbolList, Box<dyn Materializer>)> {
        let (defined, exposed, materializer): (_, _, Box<dyn Materializer>) = match base {
            Base::Made(defined, first) => (defined, first.exposed, Box::new(MadeObject(first.object))),
            Base::Unmade(job) => (job.symbols()?, SymbolList::default(), Box::new(job)),
        };
        let stubbed: HashSet<&[u8]> = entries.iter().flat_map(|it| it.iter()).map(|(name, _)| name).collect();
        let mut symbols = SymbolList::default();
        for (name, symbol) in defined.iter() {
            let is_offered = self.exports.contains_key(name) && !stubbed.contains(name);
            let state = if is_offered { SymbolState::Declared } else { SymbolState::Internal };
            symbols.push(name, Symbol { state, ..*symbol })?;
        }
        for (name, symbol) in exposed.iter() {
            symbols.push(name, Symbol { state: SymbolState::Internal, ..*symbol })?;
        }
        symbols.shrink_to_fit();
        Ok((symbols, materializer))
    }
}

struct MadeObject(Vec<u8>);

impl Materializer for MadeObject {
    fn materialize(self: Box<Self>, session: &Session, materialization: Materialization) {
        materialization.deliver(session, session.read_object(|| Ok(self.0.into())));
    }
}

/// The job's options without what the module or the executor rules out, or `None` if no need for stubs is left.
fn feasible_options(session: &Session, job: &Job) -> Result<Option<CompileOptions>> {
    let mut options = job.options().clone();
    if job.has_assembly() {
        if options.is_swappable {
            return Err(error!(Unsupported, "a module with module-level assembly cannot be swappable"));
        }
        return Ok(None);
    }
    if session.executor().upcalls().is_none() {
        (options.is_lazy, options.compiler) = (Some(false), Some(options.compiler().without_tiers()));
    }
    Ok(options.wants_stubs().then_some(options))
}

/// The stub of an `available_externally` function, which is used only if nothing else defines the name.
fn available() -> Symbol {
    Symbol { strength: Strength::Weak, state: SymbolState::Internal, is_function: true, ..Symbol::absolute(0) }
}
