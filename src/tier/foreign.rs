//! Modules that the host compiles itself, with an LLVM of its own or without.
//!
//! Jitney sees only objects, so it can neither cut such a module up nor put counters in it. It asks for all of it at
//! once, and counts calls by leaving the stubs unresolved until the module is hot.

use std::sync::Arc;

use hashbrown::HashSet;

use super::module::{Body, NewModule, Origin, Stub, StubbedModule, Stubs};
use super::stubs::{StubWriter, Target};
use super::upcalls::first_call_target;
use super::{Event, Runtime};
use crate::compile::CompilerKind;
use crate::compile::split::BODY_PREFIX;
use crate::error::{Quoted, Result, error};
use crate::link::{Symbol, SymbolList, SymbolState};
use crate::os::background::run_in_llvm;
use crate::os::holding;
use crate::session::{Extension, LibraryId, Materialization, Materializer, ModuleId, ModuleOptions, Session};

/// Unless the host has set a threshold. Nothing is known of what its compiler costs.
const HOT_CALLS: u64 = 2_000;

/// Gives the object of a version, counting from 1.
pub type ForeignCompiler = dyn Fn(u64) -> Result<Vec<u8>> + Send + Sync;

/// What the host has said of such a module.
pub struct Foreign {
    compiler: Box<ForeignCompiler>,
    cache_key: Option<Box<[u8]>>,
    symbols: SymbolList,
}

impl Foreign {
    fn object(&self, session: &Session, version: u64) -> Result<Vec<u8>> {
        let check = |object: &[u8]| self.check(&session.symbols_of_object(object)?, version);
        session.driver().compile_foreign(self.cache_key.as_deref(), version, || (self.compiler)(version), check)
    }

    fn check(&self, defined: &SymbolList, version: u64) -> Result<()> {
        let defined: HashSet<&[u8]> = defined.iter().map(|(name, _)| name).collect();
        for (name, symbol) in self.symbols.iter() {
            let is_defined = defined.contains(name);
            let name = Quoted(name);
            if version == 1 && !is_defined {
                return Err(error!(InvalidObject, "the object lacks the declared symbol {name}"));
            }
            if version > 1 && is_defined && !symbol.is_function {
                return Err(error!(InvalidObject, "the object defines {name} again, but must declare it as external"));
            }
        }
        Ok(())
    }
}

struct FirstVersion(Arc<Foreign>);

impl Materializer for FirstVersion {
    fn materialize(self: Box<Self>, session: &Session, materialization: Materialization) {
        let object = self.0.object(session, 1).and_then(|bytes| session.read_object(|| Ok(bytes.into())));
        materialization.deliver(session, object);
    }
}

impl Runtime {
    /// Adds a module that will define `symbols`. Only its own options make it lazy, tiered or swappable.
    pub fn add_foreign(
        &self,
        library: LibraryId,
        symbols: SymbolList,
        compiler: Box<ForeignCompiler>,
        options: &ModuleOptions,
    ) -> Result<ModuleId> {
        let foreign = Arc::new(Foreign { compiler, cache_key: options.cache_key.clone(), symbols });
        let mut options = options.clone();
        if self.executor().upcalls().is_none() {
            options.compile.is_lazy = None;
            options.compile.compiler = None;
        }
        let is_lazy = options.compile.is_lazy();
        let makes_upcalls = is_lazy || options.compile.compiler() == CompilerKind::Tiered;

        let id = self.tiers.new_module_id();
        let mut writer =
            StubWriter::new(self.executor().process().arch(), self.executor().upcalls().filter(|_| makes_upcalls))?;
        let mut base_symbols = SymbolList::default();
        let mut stubs = SymbolList::default();
        for (name, symbol) in foreign.symbols.iter() {
            if is_lazy && !symbol.is_function {
                let failure = error!(InvalidArgument, "{} is not a function, so it cannot be lazy", Quoted(name));
                return Err(options.blame(failure));
            }
            if !symbol.is_function || !options.compile.wants_stubs() {
                base_symbols.push(name, Symbol { state: SymbolState::Declared, ..*symbol })?;
                continue;
            }
            base_symbols.push(name, Symbol { state: SymbolState::Internal, ..*symbol })?;
            let body = [BODY_PREFIX, name].concat();
            if !is_lazy {
                // No stub may be called before the base is constructed.
                writer.import(&body);
            }
            let function = stubs.len();
            let target = if makes_upcalls { first_call_target(id, function) } else { Target::Symbol(&body) };
            stubs.push(name, Stub { function, offset: writer.add(target, 1), export: Some(*symbol) })?;
        }

        let first_version: Box<dyn Materializer> = Box::new(FirstVersion(foreign.clone()));
        if stubs.is_empty() {
            return self.add_materializer(library, base_symbols, first_version, &options);
        }
        if makes_upcalls {
            self.tiers.listen(self)?;
        }
        let base = (!is_lazy).then_some((base_symbols, first_version));
        let bodies = vec![if makes_upcalls { Body::Missing } else { Body::First }; stubs.len() as usize];
        let (origin, stubs) = (Origin::Foreign(foreign), Some(Stubs { writer, names: stubs }));
        let new = NewModule { id, options, origin, base, stubs, bodies, tiered: None, counted: None };
        new.insert(&self.tiers, self, library)
    }
}

impl StubbedModule {
    /// Gives version 1 to the functions that this thread has claimed. Their slots stay as they are.
    pub fn link_foreign_bodies(&self, session: &Session, foreign: &Foreign) -> Result<()> {
        let is_lazy = self.compile_options().is_lazy();
        holding(self.extend(session)?, |extension| {
            let mut bodies = if is_lazy {
                extension.link(foreign.object(session, 1)?, &[])?;
                self.tiers.record(Event::FirstCall);
                self.bodies_in(extension)
            } else {
                self.bodies_in_base(extension)?
            };
            let mut state = self.state();
            bodies.retain(|&(index, _)| matches!(state.functions[index as usize].body, Body::Compiling(_)));
            let code = (is_lazy && !bodies.is_empty()).then(|| state.codes.add(extension.keep(), 1, Vec::new(), None));
            self.record(&mut state, &bodies, Body::First, code);
            Ok(())
        })
    }

    fn bodies_in_base(&self, extension: &Extension) -> Result<Vec<(u32, u64)>> {
        self.functions().iter().map(|(name, &index)| Ok((index, extension.address_in_module(name)?))).collect()
    }

    /// For a call that came through an unresolved stub. A module that is not tiered has nothing to count for.
    pub fn count_foreign_call(self: &Arc<Self>, session: &Session) -> Result<()> {
        if self.compile_options().compiler() != CompilerKind::Tiered {
            return self.resolve_stubs(session);
        }
        let mut state = self.state();
        state.counted_calls += 1;
        if state.counted_calls >= self.tiers.options.thresholds.map_or(HOT_CALLS, |it| it.calls) {
            drop(state);
            self.resolve_stubs(session)?;
            self.request_whole(1);
        }
        Ok(())
    }

    /// Ends the counting: each stub that has a body now leads straight to it.
    fn resolve_stubs(&self, session: &Session) -> Result<()> {
        let extension = self.extend(session)?;
        let state = self.state();
        let targets = state.functions.iter().zip(0..).map(|(function, index)| (index, function.target));
        self.write_slots(&extension, &Vec::from_iter(targets.filter(|(_, target)| *target != 0)))
    }

    /// Asks for the version after this one, and gives its functions their new bodies.
    pub fn recompile_foreign(&self, session: &Session, foreign: &Foreign, version: u64) -> Result<()> {
        // The host may well be using an LLVM of its own.
        let Some(object) = run_in_llvm(|| foreign.object(session, version + 1)).transpose()? else { return Ok(()) };
        if !self.is_live(session) {
            return Ok(());
        }
        let extension = self.extend(session)?;
        extension.link(object, &[])?;
        if self.install(&extension, Vec::new(), None)? {
            self.tiers.record(Event::Reoptimization);
        }
        Ok(())
    }
}
