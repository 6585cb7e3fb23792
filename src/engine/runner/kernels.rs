//! Which functions run, and those that shared libraries register.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use hashbrown::HashSet;

use super::Program;
use crate::compile::is_ir;
use crate::engine::Registry;
use crate::error::{Code, Error, Quoted, Result, error};
use crate::executor::call_with_pointer;
use crate::link::{Symbol, SymbolList};
use crate::memory::Segment;
use crate::session::{Generator, GeneratorRequest, ModuleId, Session, SourceGenerator, Statistic, name_distance};
use crate::tier::Runtime;

pub struct Kernels<'a> {
    session: &'a Session,
    program: &'a Program,
    registry: Option<Arc<Registry>>,
    modules: Vec<ModuleId>,
    cache_hits: u64,
    /// Those that IR exports, and whether each has parameters. An object does not say.
    functions: Vec<(CString, bool)>,
}

impl<'a> Kernels<'a> {
    /// Loads the program's libraries of kernels.
    pub fn new(runtime: &'a Runtime, program: &'a Program) -> Result<Kernels<'a>> {
        let registry = (!program.kernel_libraries.is_empty()).then(|| Registry::new(runtime)).transpose()?;
        if let Some(registry) = &registry {
            runtime.add_generator(runtime.main_library(), Registered(registry.clone()))?;
            for path in &program.kernel_libraries {
                // As for the loader, a name with no slash is searched for, but here the current folder comes first.
                let path = std::fs::canonicalize(path).unwrap_or_else(|_| path.clone());
                let library =
                    registry.add_shared_library(&CString::new(path.as_os_str().as_bytes()).unwrap_or_default())?;
                runtime.add_generator(runtime.main_library(), SourceGenerator(library))?;
                for (_, function) in runtime.find_symbols(library, [c"RegisterKernels"].into_iter())?.iter() {
                    // SAFETY: a function of that name takes a `jitney_registry *`, which is this pointer.
                    unsafe { call_with_pointer(function.location.offset, Arc::as_ptr(registry) as usize) };
                }
            }
        }
        Ok(Kernels { session: runtime, program, registry, modules: Vec::new(), cache_hits: 0, functions: Vec::new() })
    }

    pub fn runs_main(&self) -> bool {
        self.program.functions.is_empty() && !self.program.runs_all_functions
    }

    /// Takes note of a module that was added. One from the cache is parsed only if there is no other way.
    pub fn learn(&mut self, module: ModuleId, bytes: &[u8]) -> Result<()> {
        self.modules.push(module);
        let hits = self.session.statistic(Statistic::CacheHits);
        let was_cached = std::mem::replace(&mut self.cache_hits, hits) != hits;
        let has_names = !self.runs_main() || self.program.init_function.is_some();
        if is_ir(bytes) && (self.program.runs_all_functions || (has_names && !was_cached)) {
            self.functions.extend(self.session.driver().list_functions(bytes)?);
        }
        Ok(())
    }

    /// Forgets the modules, which were removed.
    pub fn forget(&mut self) {
        (self.modules, self.functions) = Default::default();
    }

    /// In the order that they run.
    pub fn chosen(&self) -> Result<Vec<CString>> {
        let Program { init_function, functions, runs_all_functions, .. } = self.program;
        for name in init_function.iter().chain(functions) {
            if name != c"main" && self.functions.iter().any(|it| it.0 == *name && it.1) {
                return Err(error!(InvalidArgument, "the function {} takes arguments", Quoted(name.to_bytes())));
            }
        }
        if let Some(name) = self.find_variable(&init_function.iter().chain(functions).map(CString::as_bytes).collect())
        {
            return Err(error!(InvalidArgument, "{} is not a function", Quoted(&name)));
        }
        let plain = self.functions.iter().filter(|(_, has_parameters)| !has_parameters).map(|(name, _)| name);
        let rest: indexmap::IndexSet<&CString> = plain.filter(|_| *runs_all_functions).collect();
        if *runs_all_functions && rest.is_empty() {
            return Err(error!(InvalidArgument, "no IR exports a function without parameters; an object does not say"));
        }
        let main = self.runs_main().then(|| c"main".to_owned());
        let rest = functions.iter().chain(rest).chain(&main).filter(|&name| Some(name) != init_function.as_ref());
        Ok(init_function.iter().chain(rest).cloned().collect())
    }

    fn find_variable(&self, names: &HashSet<&[u8]>) -> Option<Vec<u8>> {
        let modules = self.modules.iter().filter(|_| !names.is_empty());
        modules.flat_map(|&module| self.session.objects_of(module).unwrap_or_default()).find_map(|object| {
            let is_variable = |it: &Symbol| !it.is_function && it.location.segment != Some(Segment::Code);
            let symbols = self.session.module_symbols(object).ok()?;
            symbols.iter().find(|(name, symbol)| names.contains(name) && is_variable(symbol)).map(|it| it.0.to_vec())
        })
    }

    /// Adds to an error about missing names the registered ones that are near them, which the session does not know.
    pub fn with_suggestions(&self, failure: Error) -> Error {
        let Some(registry) = self.registry.as_ref().filter(|_| failure.code() == Code::SymbolNotFound) else {
            return failure;
        };
        let known = registry.registered_names();
        let suggest = |missing: &Vec<u8>| {
            let near = known.iter().filter_map(|name| Some((name_distance(missing, name.to_bytes())?, name)));
            near.min().map(|(_, name)| format!("did you mean the kernel {}?", Quoted(name.to_bytes())))
        };
        let lines: Vec<String> = failure.symbols().iter().filter_map(suggest).collect();
        lines.into_iter().fold(failure, Error::showing)
    }
}

/// Supplies the names that were registered.
struct Registered(Arc<Registry>);

impl Generator for Registered {
    fn generate(&self, session: &Session, request: &GeneratorRequest) -> Result<()> {
        let mut symbols = SymbolList::default();
        for (name, address) in request.names().filter_map(|name| Some((name, self.0.registered(name)?))) {
            symbols.push(name.to_bytes(), Symbol::absolute(address))?;
        }
        request.answer(session, symbols)
    }
}
