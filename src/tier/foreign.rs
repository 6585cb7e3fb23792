//! Modules that the host compiles itself, with an LLVM of its own or without.
//!
//! Jitney sees only objects, so it can neither cut such a module up nor put counters in it. It asks for all of it at
//! once, and counts calls by leaving the stubs unresolved until the module is hot.

use std::ffi::CString;
use std::sync::{Arc, OnceLock};

use super::add::{FIRST_CALL, finish};
use super::stubs::StubWriter;
use super::unit::{Body, State, Unit};
use super::{Event, Runtime};
use crate::compile::CompilerKind;
use crate::compile::split::BODY_PREFIX;
use crate::error::{Quoted, Result, error};
use crate::link::{Offer, Symbol, SymbolList};
use crate::os::background::run_between_forks;
use crate::os::{ThreadId, finally, holding};
use crate::session::{Annex, LibraryId, Materialization, Materializer, ModuleId, ModuleOptions, Session};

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
        let defined: hashbrown::HashSet<_> = defined.iter().map(|(name, _)| name).collect();
        self.symbols.iter().try_for_each(|(name, symbol)| match defined.contains(name) {
            false if version == 1 => {
                Err(error!(InvalidObject, "the object lacks the declared symbol {}", Quoted(name)))
            }
            true if version > 1 && !symbol.is_function => {
                Err(error!(InvalidObject, "the object defines {} again, but must declare it as external", Quoted(name)))
            }
            _ => Ok(()),
        })
    }
}

struct FirstVersion(Arc<Foreign>);

impl Materializer for FirstVersion {
    fn materialize(self: Box<Self>, session: &Session, materialization: Materialization) {
        session
            .deliver(materialization, self.0.object(session, 1).and_then(|it| session.read_object(|| Ok(it.into()))));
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
        let (mut settings, line) = (options.compile.clone(), self.executor().upcalls());
        if line.is_none() {
            settings.is_lazy = None;
            settings.compiler = None;
        }
        let is_stubbed = |symbol: &Symbol| symbol.is_function && settings.wants_stubs();
        let functions: Vec<_> = foreign.symbols.iter().filter(|(_, symbol)| is_stubbed(symbol)).collect();
        if let Some((name, _)) = foreign.symbols.iter().find(|(_, symbol)| settings.is_lazy() && !symbol.is_function) {
            return Err(options.blame(error!(
                InvalidArgument,
                "{} is not a function, so it cannot be lazy",
                Quoted(name)
            )));
        }
        let mut root = SymbolList::default();
        for (name, symbol) in foreign.symbols.iter() {
            root.push(
                name,
                Symbol { offer: if is_stubbed(symbol) { Offer::Internal } else { Offer::Open }, ..*symbol },
            )?;
        }
        let source: Box<dyn Materializer> = Box::new(FirstVersion(foreign.clone()));
        if functions.is_empty() {
            return self.add_promised(library, root, source, options);
        }

        let (id, mut writer) = (self.tiers.new_unit_id(), StubWriter::new()?);
        let line = line.filter(|_| settings.is_lazy() || settings.compiler() == CompilerKind::Tiered);
        let add_stub = |(&(name, _), index): (&(&[u8], _), u64)| {
            let body = [BODY_PREFIX, name].concat();
            let Some(line) = line else { return writer.add([0], Some(&body), 1) };
            if !settings.is_lazy() {
                // No stub may be called before the root is constructed.
                writer.object.symbol(&body);
            }
            writer.add([line.reenter, line.resolve, line.context, id, FIRST_CALL + index], None, 1)
        };
        let offsets: Vec<u64> = functions.iter().zip(0..).map(add_stub).collect();
        let stubs =
            finish(self, writer, functions.iter().map(|it| it.0).zip(offsets), &functions.iter().copied().collect())?;
        line.map(|_| self.tiers.listen(self)).transpose()?;
        let unit = Unit {
            tiers: self.tiers.clone(),
            id,
            options: ModuleOptions { compile: settings.clone(), ..options.clone() },
            ir: None,
            foreign: Some(foreign.clone()),
            functions: functions.iter().zip(0..).map(|((name, _), index)| ((*name).into(), index)).collect(),
            record_size: if line.is_some() { 8 * 5 } else { 8 },
            place: OnceLock::new(),
            state: State::new(functions.iter().map(|_| if line.is_some() { Body::Missing } else { Body::First })),
        };
        unit.insert(self, library, (!settings.is_lazy()).then_some((root, source)), stubs)
    }
}

impl Unit {
    /// Where a call of an unresolved stub is to go, or zero.
    pub fn answer_foreign_call(self: &Arc<Self>, foreign: &Foreign, function: u32) -> u64 {
        let answer = self.tiers.with_session(|session| {
            let target = self.first_target(session, foreign, function)?;
            let mut state = self.state();
            state.counted_calls += 1;
            let is_tiered = self.compile_options().compiler() == CompilerKind::Tiered;
            if !is_tiered || state.counted_calls >= self.tiers.options.call_threshold {
                drop(state);
                self.resolve_stubs(session)?;
                is_tiered.then(|| self.request_whole(1));
            }
            Ok(target)
        });
        let name = || self.functions.iter().find(|(_, index)| **index == function).map(|(name, _)| name.to_vec());
        answer.unwrap_or_else(|failure| {
            self.fail_call(&CString::new(name().unwrap_or_default()).unwrap_or_default(), failure)
        })
    }

    /// One thread gets version 1 for all the functions that have no body yet.
    fn first_target(&self, session: &Session, foreign: &Foreign, function: u32) -> Result<u64> {
        let mut state = self.await_body(session, function)?;
        match state.functions.get(function as usize).map(|it| it.body) {
            Some(Body::Missing) => {}
            Some(Body::Compiling(_)) | None => return Err(error!(InUse, "it is called in order to produce it")),
            Some(_) => return Ok(state.functions[function as usize].target),
        }
        let (this_thread, all) = (Body::Compiling(ThreadId::current()), 0..state.functions.len());
        state.functions.iter_mut().filter(|it| it.body == Body::Missing).for_each(|it| it.body = this_thread);
        drop(state);
        let link = || holding(self.open_annex(session)?, |annex| self.link_first_version(session, annex, foreign));
        finally(link, || self.end_claim(session, all))?;
        match self.state().functions[function as usize].target {
            0 => Err(error!(InvalidObject, "the object does not define it as a function")),
            target => Ok(target),
        }
    }

    fn link_first_version(&self, session: &Session, annex: &Annex, foreign: &Foreign) -> Result<()> {
        let mut bodies = if self.compile_options().is_lazy() {
            annex.link(foreign.object(session, 1)?, std::iter::empty())?;
            self.tiers.record(Event::FirstCall);
            self.bodies_in(annex)
        } else {
            self.functions
                .iter()
                .map(|(name, &index)| Ok((index, annex.family_address(name)?)))
                .collect::<Result<_>>()?
        };
        let mut state = self.state();
        bodies.retain(|&(index, _)| matches!(state.functions[index as usize].body, Body::Compiling(_)));
        let code = (self.compile_options().is_lazy() && !bodies.is_empty())
            .then(|| state.codes.add(annex.keep(), 1, Vec::new()));
        self.record(&mut state, &bodies, Body::First, code);
        Ok(())
    }

    /// Ends the counting: each stub that has a body now leads straight to it.
    fn resolve_stubs(&self, session: &Session) -> Result<()> {
        let (annex, state) = (self.open_annex(session)?, self.state());
        let targets = state.functions.iter().zip(0..).map(|(function, index)| (index, function.target));
        self.write_slots(&annex, &Vec::from_iter(targets.filter(|(_, target)| *target != 0)))
    }

    /// Asks for the version after this one, and gives its functions their new bodies.
    pub fn recompile_foreign(&self, session: &Session, foreign: &Foreign, version: u64) -> Result<()> {
        let object = foreign.object(session, version + 1)?;
        run_between_forks(|| {
            if self.tiers.is_cancelled() || !session.has_module(self.place()?.1) {
                return Ok(());
            }
            let annex = self.open_annex(session)?;
            annex.link(object, std::iter::empty())?;
            self.install(&annex, Vec::new())
        })
    }
}
