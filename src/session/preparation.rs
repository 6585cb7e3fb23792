//! From IR as a host gives it to what a compiler gets, unless the cache has the object already.

use std::borrow::Cow;

use super::compilation::IrSource;
use super::materialization::{Materialization, Materializer};
use super::{LibraryId, ModuleOptions, Phase, Session};
use crate::compile::cache::Key;
use crate::compile::{CompilerKind, Helper, IrModule, OptimizationLevel, Recipe, Settings};
use crate::error::Result;
use crate::limits::Limit;
use crate::link::{SymbolList, with_cpu_note};
use crate::os::require_cpu_features;

/// IR, parsed or not.
#[derive(Clone)]
pub enum Ir<'a> {
    /// Text or bitcode.
    Bytes(&'a [u8]),
    /// It is changed in place.
    Module(IrModule),
}

/// A hash of a module as it was given, which is the same in every process.
pub type Digest = [u8; 16];

/// The digest of some bytes.
pub fn digest_of(bytes: &[u8]) -> Digest {
    let hash = blake3::hash(bytes);
    std::array::from_fn(|index| hash.as_bytes()[index])
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Run,
    Save,
}

pub(super) enum Prepared {
    Cached(Vec<u8>),
    Source(KeyedSource),
}

/// Valid IR, and where in the cache its object goes.
pub(super) struct KeyedSource {
    pub source: IrSource,
    key: Option<Key>,
}

impl Ir<'_> {
    pub(super) fn bytes(&self) -> Cow<'_, [u8]> {
        match self {
            Ir::Bytes(bytes) => Cow::Borrowed(bytes),
            Ir::Module(module) => module.bitcode().into(),
        }
    }
}

impl KeyedSource {
    pub fn compile(self, session: &Session) -> Result<Vec<u8>> {
        self.source.compile(session).inspect(|object| session.remember(self.key, object))
    }
}

impl Materializer for KeyedSource {
    fn materialize(self: Box<Self>, session: &Session, materialization: Materialization) {
        session
            .deliver(materialization, self.compile(session).and_then(|bytes| session.read_object(|| Ok(bytes.into()))));
    }
}

impl Session {
    /// Compiles IR whole, to an object that lists the CPU features it needs. What would be tiered is LLVM's.
    pub fn compile(&self, ir: Ir, options: &ModuleOptions) -> Result<Vec<u8>> {
        let settings = self.settings_of(options);
        let compiler = if settings.compiler == CompilerKind::Tiered { CompilerKind::Llvm } else { settings.compiler };
        let settings = Settings { compiler, is_lazy: false, is_swappable: false, ..settings };
        let compile = || match self.prepare(self.main_library, ir, settings, &self.recipe_of(options), Purpose::Save)? {
            Prepared::Cached(object) => Ok(object),
            Prepared::Source(KeyedSource { source, key }) => {
                let features = source.module.needed_features()?;
                with_cpu_note(source.compile(self)?, &features).inspect(|object| self.remember(key, object))
            }
        };
        let check = |object: Vec<u8>| self.limits.check(Limit::ModuleBytes, object.len() as u64).map(|()| object);
        compile().and_then(check).map_err(|failure| options.blame(failure))
    }

    /// The object that the host's compiler gives, unless the cache has it. It is kept only if `check` accepts its symbols.
    pub fn compile_foreign(
        &self,
        (key, version): (Option<&[u8]>, u64),
        compile: impl FnOnce() -> Result<Vec<u8>>,
        check: impl Fn(&SymbolList) -> Result<()>,
    ) -> Result<Vec<u8>> {
        let key = key.filter(|_| self.cache.is_some()).map(|key| Key::foreign(key, version));
        let checked = |object: Vec<u8>| check(&self.symbols_of_object(&object)?).map(|()| object);
        self.recall(key).and_then(|object| checked(object).ok()).map_or_else(
            || checked(self.clocks.time(Phase::GenerateCode, compile)?).inspect(|object| self.remember(key, object)),
            Ok,
        )
    }

    pub(super) fn recipe_of<'a>(&self, options: &'a ModuleOptions) -> Cow<'a, Recipe> {
        let own = &options.recipe;
        self.recipe.as_ref().map_or(Cow::Borrowed(own), |defaults| Cow::Owned(own.clone().or(defaults)))
    }

    pub(super) fn settings_of(&self, options: &ModuleOptions) -> Settings {
        self.settings.with(options.settings)
    }

    pub(super) fn prepare(
        &self,
        library: LibraryId,
        mut ir: Ir,
        settings: Settings,
        recipe: &Recipe,
        purpose: Purpose,
    ) -> Result<Prepared> {
        if let Some(helper) = &self.helper {
            return self.compile_in(helper, &ir.bytes(), settings, recipe).map(Prepared::Cached);
        }
        let settings = Settings { runs_passes: settings.runs_passes && recipe.passes.is_none(), ..settings };
        // No key can cover a callback, so the key is of what it makes.
        if let Some(transform) = &recipe.transform {
            let module = self.valid_module(ir, settings)?;
            transform(&module)?;
            ir = Ir::Module(module);
        }
        let names_functions = purpose == Purpose::Save || self.names_functions();
        let inlines = settings.compiler != CompilerKind::Baseline || recipe.passes.is_some();
        let runtimes = if inlines { self.runtimes_of(library) } else { Vec::new() };
        // Code with stubs holds addresses of this process, and needs its IR for the later versions.
        let is_cached = self.cache.is_some() && !settings.wants_stubs() && !recipe.controls.are_watched();
        let circumstances = || {
            let flags = [purpose == Purpose::Save, names_functions, self.is_debugged()].map(u8::from);
            Vec::from_iter(flags.into_iter().chain(runtimes.iter().flat_map(|runtime| runtime.digest)))
        };
        let key = is_cached.then(|| Key::new(&ir.bytes(), settings, recipe, &circumstances())).transpose()?;
        if let Some(object) = self.recall(key) {
            return Ok(Prepared::Cached(object));
        }

        let (module, mut controls) = (self.valid_module(ir, settings)?, recipe.controls.clone());
        let module = if recipe.passes.is_some() || !runtimes.is_empty() { module.expendable()? } else { module };
        if settings.wants_stubs() {
            (controls.relocation, controls.code_model) = (None, None);
        }
        // A later runtime may call an earlier one.
        runtimes
            .iter()
            .rev()
            .try_for_each(|it| self.clocks.time(Phase::Optimize, || it.bodies.import_into(&module)))?;
        module.allow_preemption();
        controls.fuses.inspect(|&is_allowed| module.set_fusion(is_allowed));
        if recipe.packs_all || !recipe.entries.is_empty() {
            module.add_packed_entries(&recipe.entries, recipe.packs_all)?;
        }
        let key = key.filter(|_| !module.includes_files());
        if recipe.chooses_cpu() || purpose == Purpose::Save {
            module.choose_cpu(recipe.cpu.as_deref(), recipe.features.as_deref())?;
        }
        if recipe.chooses_cpu() && purpose == Purpose::Run {
            require_cpu_features(module.needed_features()?.iter().map(|name| name.to_bytes()))?;
        }
        if names_functions {
            module.name_functions();
        }
        if let Some(passes) = &recipe.passes {
            let run = || self.compiler.run_passes(&module, settings.level, &passes.to_string_lossy(), &controls);
            self.clocks.time(Phase::Optimize, run).map_err(|failure| failure.within("the pass pipeline"))?;
        }
        Ok(Prepared::Source(KeyedSource { source: IrSource { module, settings, controls, is_shared: false }, key }))
    }

    /// Nothing is cached: only the helper knows its version, and whether the IR takes in other files.
    fn compile_in(&self, helper: &Helper, ir: &[u8], settings: Settings, recipe: &Recipe) -> Result<Vec<u8>> {
        self.admit(ir, 1)?;
        // The baseline compiler would drop debug information.
        let needs_llvm = settings.compiler == CompilerKind::Baseline && self.is_debugged();
        let settings = if needs_llvm {
            Settings { compiler: CompilerKind::Llvm, level: OptimizationLevel::O0, ..settings }
        } else {
            settings
        };
        self.clocks.time(Phase::GenerateCode, || helper.compile(ir, settings, recipe, &self.limits))
    }

    pub(super) fn valid_module(&self, ir: Ir, settings: Settings) -> Result<IrModule> {
        let module = match ir {
            Ir::Bytes(bytes) => self.parse(bytes)?,
            Ir::Module(module) => module,
        };
        self.verify(&module, settings).map(|()| module)
    }

    /// Whether a listener has to know every function by a name.
    pub(super) fn names_functions(&self) -> bool {
        self.read().listeners.iter().any(|listener| listener.needs_names())
    }

    fn recall(&self, key: Option<Key>) -> Option<Vec<u8>> {
        self.cache.as_ref().zip(key).and_then(|(cache, key)| self.clocks.time(Phase::Read, || cache.get(key)))
    }

    fn remember(&self, key: Option<Key>, object: &[u8]) {
        self.cache.as_ref().zip(key).inspect(|(cache, key)| cache.put(*key, object));
    }
}
