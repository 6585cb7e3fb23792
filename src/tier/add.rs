//! Splits IR that is to be lazy, tiered or swappable, and adds it with a stub for each function.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use super::module::{Body, NewModule, Origin, SplitIr, Stub};
use super::stubs::{StubWriter, Target};
use super::upcalls::first_call_target;
use super::{Revision, Tiers};
use crate::compile::split::{ANCHOR, BODY_PREFIX, Entry, SplitOptions, Upcall};
use crate::compile::{CompileOptions, CompilerKind, IrModule, Job, Split, Splittable};
use crate::error::{Result, error};
use crate::link::{Strength, Symbol, SymbolList, SymbolState};
use crate::session::{Compilation, LibraryId, Materializer, ModuleId, ModuleOptions, Session};

/// What a module offered to others before it was split.
type Exports<'a> = HashMap<&'a [u8], &'a Symbol>;

impl Tiers {
    /// The session's IR layer. It declines a module that needs no stubs, or is better compiled whole.
    pub(super) fn add(
        self: &Arc<Self>,
        library: LibraryId,
        job: &Job,
        when: Compilation,
        options: &ModuleOptions,
    ) -> Result<Option<ModuleId>> {
        let Some(ir) = job.splittable().filter(|_| job.options().wants_stubs()) else { return Ok(None) };
        let session = self.session()?;
        let blame = |failure| options.blame(failure);
        let Some(compile) = feasible_options(&session, job).map_err(blame)? else { return Ok(None) };
        let makes_upcalls = compile.is_lazy() || compile.compiler() == CompilerKind::Tiered;
        let options = ModuleOptions { compile, ..options.clone() };
        let new = self.prepare(&session, job, ir, when, options).map_err(blame)?;
        if makes_upcalls {
            self.listen(&session)?;
        }
        new.insert(self, &session, library).map(Some)
    }

    fn prepare(
        self: &Arc<Self>,
        session: &Session,
        job: &Job,
        ir: Splittable,
        when: Compilation,
        options: ModuleOptions,
    ) -> Result<NewModule> {
        let exports = job.symbols()?;
        let exports: Exports = exports.iter().collect();
        if exports.contains_key(ANCHOR) {
            return Err(error!(InvalidArgument, "an earlier attempt to add this LLVM module has changed it"));
        }
        let id = self.new_module_id();
        let (base, origin) = match ir {
            Splittable::Module(module) => {
                let module = if when == Compilation::Now { module.private_copy()? } else { module.clone() };
                let ir = self.split(session, module, id, &options.compile)?;
                (session.driver().first_version(&ir.first, &options.compile), Origin::Ir(ir))
            }
            Splittable::Lazy(lazy) => (lazy.base(&options.compile)?, Origin::Lazy(lazy.clone())),
        };
        let entries = origin.entries().ok_or_else(|| error!(Internal, "a split module has no entries"))?;
        let base = base_of(base, entries, &exports)?;

        let is_lazy = options.compile.is_lazy();
        let mut writer = StubWriter::new(session.executor().upcalls().filter(|_| is_lazy))?;
        // No stub may be called before the base is constructed.
        writer.import(&[BODY_PREFIX, ANCHOR].concat());
        let mut bodies = Vec::new();
        let mut stubs = SymbolList::<Stub>::default();
        for ((name, entry), index) in entries.iter().zip(0..) {
            let offset = if entry.function != index {
                stubs[entry.function].offset
            } else if is_lazy && entry.is_copyable {
                bodies.push(Body::Missing);
                writer.add(first_call_target(id, index), entry.align)
            } else {
                bodies.push(Body::First);
                writer.add(Target::Symbol(&[BODY_PREFIX, name].concat()), entry.align)
            };
            let export = if entry.is_available { Some(available()) } else { exports.get(name).map(|&&it| it) };
            stubs.push(name, Stub { function: entry.function, offset, export })?;
        }
        Ok(NewModule { id, options, origin, base: Some(base), writer, bodies, stubs })
    }

    fn split(
        self: &Arc<Self>,
        session: &Session,
        module: IrModule,
        id: u64,
        compile: &CompileOptions,
    ) -> Result<SplitIr> {
        let upcall = match session.executor().upcalls() {
            Some(upcalls) => Upcall { function: upcalls.notify, context: upcalls.context, unit: id },
            None => Upcall::default(),
        };
        let doorbell = if compile.compiler() == CompilerKind::Tiered { self.doorbell(session)? } else { 0 };
        let when_hot = match session.executor().upcalls() {
            Some(upcalls) if doorbell != 0 => Upcall { function: upcalls.ring, context: doorbell, unit: id },
            _ => upcall,
        };
        let options = SplitOptions {
            is_compiled_whole: !compile.is_lazy(),
            is_swappable: compile.is_swappable,
            keeps_debug_info: session.driver().keeps_debug_info(),
            has_counters: compile.compiler() == CompilerKind::Tiered,
            call_threshold: self.options.call_threshold,
            iteration_threshold: self.options.iteration_threshold,
            upcall: when_hot,
        };
        let Some(profiler) = self.hooks().profiler.filter(|_| options.has_counters) else {
            return Ok(SplitIr { first: Split::new(module, &options)?, original: None, upcall });
        };
        // The profiler changes a copy, and says itself when that is hot.
        module.name_definitions();
        let profiled = module.private_copy()?;
        profiler(&Revision { session, ir: &profiled, upcall, version: 0, running: None })?;
        session.driver().verify(&profiled, compile)?;
        let never_hot = SplitOptions { call_threshold: u64::MAX, iteration_threshold: u64::MAX, ..options };
        let only_copied = SplitOptions { is_compiled_whole: false, has_counters: false, ..options };
        let first = Split::new(profiled, &never_hot)?;
        Ok(SplitIr { first, original: Some(Split::new(module, &only_copied)?), upcall })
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
    let has_upcalls = session.executor().upcalls().is_some();
    options.is_lazy = Some(options.is_lazy() && has_upcalls);
    if options.compiler() == CompilerKind::Tiered
        && (!has_upcalls || matches!(job.splittable(), Some(Splittable::Module(it)) if it.lets_labels_out()))
    {
        options.compiler = Some(CompilerKind::Llvm);
    }
    Ok(options.wants_stubs().then_some(options))
}

/// The variables, and unless the module is lazy the first version of each body.
fn base_of(job: Job, entries: &SymbolList<Entry>, exports: &Exports) -> Result<(SymbolList, Box<dyn Materializer>)> {
    let stubbed: HashSet<&[u8]> = entries.iter().map(|(name, _)| name).collect();
    let mut symbols = SymbolList::default();
    for (name, symbol) in job.symbols()?.iter() {
        let is_offered = exports.contains_key(name) && !stubbed.contains(name);
        symbols.push(
            name,
            Symbol { state: if is_offered { SymbolState::Declared } else { SymbolState::Internal }, ..*symbol },
        )?;
    }
    Ok((symbols, Box::new(job)))
}

/// The stub of an `available_externally` function, which is used only if nothing else defines the name.
fn available() -> Symbol {
    Symbol { strength: Strength::Weak, state: SymbolState::Internal, is_function: true, ..Symbol::absolute(0) }
}
