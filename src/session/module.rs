//! Adding modules, and asking about them.

use std::cell::Cell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::state::{Contents, LibraryId, Members, ModuleId, UnitId};
use super::unit::Stage;
use super::{Materializer, Phase, Session};
use crate::compile::{CompileOptions, Digest, InputKind, Prepared, Source, digest_of, is_bitcode, is_ir};
use crate::error::{Error, Quoted, Result, error};
use crate::limits::Limit;
use crate::link::{Archive, Object, Offer, Symbol, SymbolList};
use crate::memory::Segment;
use crate::os::Buffer;

/// How one module is treated.
#[derive(Clone, Default)]
pub struct ModuleOptions {
    /// For messages.
    pub name: Option<Box<[u8]>>,
    /// Its symbols are found only through the module.
    pub is_private: bool,
    /// Where it is compiled otherwise than the session says.
    pub compile: CompileOptions,
    /// Where the libraries that a linker script names are looked for, before the system's folders.
    pub library_folders: Vec<PathBuf>,

    /// For a module that the host compiles.
    pub cache_key: Option<Box<[u8]>>,
    /// The session fills it in for IR, if a listener needs names.
    pub digest: Option<Digest>,
}

/// When IR is compiled.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Compilation {
    /// When one of its symbols is first needed.
    OnDemand,
    /// Before the call returns. The session keeps no reference to the IR.
    Now,
}

/// A unit before it is in the session.
struct NewUnit {
    symbols: SymbolList,
    stage: Stage,
}

impl Session {
    /// Adds text IR, bitcode, an object or an archive. It is checked now, and compiled and linked when needed.
    pub fn add(&self, library: LibraryId, bytes: &[u8], options: &ModuleOptions) -> Result<ModuleId> {
        self.add_from(library, bytes, None, options)
    }

    /// `folder` is where the files are that the input refers to.
    pub(super) fn add_from(
        &self,
        library: LibraryId,
        bytes: &[u8],
        folder: Option<&Path>,
        options: &ModuleOptions,
    ) -> Result<ModuleId> {
        if is_ir(bytes) {
            return self.add_ir(library, Source::Bytes(bytes), Compilation::OnDemand, options);
        }
        let read = || match self.admit(bytes, 8).and_then(|()| InputKind::of(bytes))? {
            _ if options.compile.is_swappable => Err(error!(InvalidArgument, "only IR can be swappable")),
            InputKind::Archive => {
                let archive = Arc::new(self.read_archive(bytes, folder)?);
                let is_pulled = vec![false; archive.member_count() as usize];
                let options = options.compile.choice_of_compiler_with(CompileOptions::default());
                Ok((Contents::Archive(Box::new(Members { archive, is_pulled, options })), None))
            }
            _ => Ok((Contents::Code, Some(self.read_unit(library, bytes, &options.compile)?))),
        };
        let (contents, unit) = read().map_err(|failure| options.blame(failure))?;
        self.insert(library, options, contents, unit)
    }

    /// Adds IR, which may be parsed already.
    pub fn add_ir(
        &self,
        library: LibraryId,
        ir: Source,
        when: Compilation,
        options: &ModuleOptions,
    ) -> Result<ModuleId> {
        self.add_ir_with(library, ir, when, options, self.compile_options(library, &options.compile))
    }

    pub(super) fn add_ir_with(
        &self,
        library: LibraryId,
        ir: Source,
        when: Compilation,
        options: &ModuleOptions,
        compile: CompileOptions,
    ) -> Result<ModuleId> {
        let digested =
            compile.names_functions.then(|| ModuleOptions { digest: Some(digest_of(&ir.bytes())), ..options.clone() });
        let options = digested.as_ref().unwrap_or(options);
        let prepared = self.driver.prepare(ir, compile).map_err(|failure| options.blame(failure))?;
        if let Some(split) = self.splitter.get()
            && let Prepared::Job(job) = &prepared
            && job.options().wants_stubs()
            && let Some(added) = split(library, job, when, options)?
        {
            return Ok(added);
        }
        let unit = self.ir_unit(prepared, when).map_err(|failure| options.blame(failure))?;
        self.insert(library, options, Contents::Code, Some(unit))
    }

    /// Adds a module whose symbols a source will make, when one of them is needed.
    pub fn add_promised(
        &self,
        library: LibraryId,
        symbols: SymbolList,
        source: Box<dyn Materializer>,
        options: &ModuleOptions,
    ) -> Result<ModuleId> {
        self.insert(library, options, Contents::Code, Some(NewUnit { symbols, stage: Stage::Source(source) }))
    }

    /// Whether a module is still in the session.
    pub fn has_module(&self, module: ModuleId) -> bool {
        self.read().modules.contains_key(module)
    }

    /// What a system linker would take whole of a module: itself or the objects that it lists, but no library.
    pub fn objects_of(&self, module: ModuleId) -> Result<Vec<ModuleId>> {
        let state = self.read();
        let is_object = |&part: &ModuleId| matches!(state.modules[part].contents, Contents::Code);
        Ok(state.with_parts(&[module])?.into_iter().filter(is_object).collect())
    }

    /// What a module defines. Of an archive, only the names in its index are known.
    pub fn module_symbols(&self, module: ModuleId) -> Result<SymbolList> {
        let state = self.read();
        let module = state.module(module)?;
        let Some(members) = module.members() else {
            let units = module.units.iter().filter(|_| !matches!(module.contents, Contents::SharedLibrary { .. }));
            let mut offered =
                units.flat_map(|&unit| state.units[unit].symbols.iter()).filter(|it| it.1.offer != Offer::Internal);
            let mut symbols = SymbolList::default();
            return offered.try_for_each(|(name, symbol)| symbols.push(name, *symbol).map(drop)).map(|()| symbols);
        };
        let mut names: Vec<&[u8]> = members.archive.names().collect();
        names.sort_unstable();
        let mut symbols = SymbolList::default();
        names.into_iter().try_for_each(|name| symbols.push(name, Symbol::absolute(0)).map(drop))?;
        Ok(symbols)
    }

    /// The bytes of code and data that a module has in the executor; zero until it is linked.
    pub fn module_size(&self, module: ModuleId) -> Result<u64> {
        let state = self.read();
        let units = state.with_parts(&[module])?.into_iter().flat_map(|part| &state.modules[part].units);
        let annexes = |&root: &UnitId| {
            let state = &state;
            state.units[root]
                .needs
                .iter()
                .filter(move |&&it| state.units.get(it).and_then(|it| it.parent()) == Some(root))
        };
        let blocks =
            units.flat_map(|unit| annexes(unit).chain([unit])).filter_map(|&unit| state.units[unit].block.as_ref());
        Ok(blocks.flat_map(|block| Segment::ALL.map(|segment| block.size(segment))).sum())
    }

    /// Makes an archive's member a unit, unless another thread has done so or removed the archive.
    pub(super) fn pull_member(&self, module: ModuleId, index: u32) -> Result<Option<UnitId>> {
        let unpulled = |state: &super::State| {
            let module = state.modules.get(module)?;
            let members = module.members().filter(|members| !members.is_pulled[index as usize])?;
            Some((members.archive.clone(), members.options.clone(), module.library, module.name.clone()))
        };
        let Some((archive, options, library, name)) = unpulled(&self.read()) else { return Ok(None) };
        let (member_name, bytes) = archive.member(index);
        let NewUnit { symbols, stage } = self.read_unit(library, bytes, &options).map_err(|failure| {
            let failure = failure.within(format_args!("member {}", Quoted(member_name)));
            ModuleOptions { name, ..ModuleOptions::default() }.blame(failure)
        })?;
        let mut state = self.write();
        unpulled(&state).map(|_| state.insert_unit(module, Some(index), symbols, stage)).transpose()
    }

    fn insert(
        &self,
        library: LibraryId,
        options: &ModuleOptions,
        contents: Contents,
        unit: Option<NewUnit>,
    ) -> Result<ModuleId> {
        let mut state = self.write();
        let module = state.insert_module(library, options.name.clone(), options.is_private, contents)?;
        state.modules[module].digest = options.digest;
        if let Some(NewUnit { symbols, stage }) = unit {
            state.insert_unit(module, None, symbols, stage).inspect_err(|_| drop(state.take_module(module)))?;
        }
        Ok(module)
    }

    /// Reads an archive for a caller that picks the members itself.
    pub fn open_archive(&self, path: &Path) -> Result<Archive> {
        self.read_archive(&self.read_file(path)?, path.parent())
    }

    fn read_archive(&self, bytes: &[u8], folder: Option<&Path>) -> Result<Archive> {
        let total = Cell::new(0);
        let read_member = |name: &[u8]| match folder {
            Some(folder) => self.read_file(&folder.join(OsStr::from_bytes(name))).and_then(|member| {
                total.update(|total| total + member.len() as u64);
                self.limits.check(Limit::ModuleBytes, total.get()).map(|()| member)
            }),
            None => Err(error!(InvalidArgument, "a thin archive refers to other files, so it must be added as a file")),
        };
        // Archives may hold anything beside objects, such as a compiler's metadata.
        let symbols_of = |member: &[u8]| match InputKind::of(member) {
            Ok(InputKind::Object) => self.symbols_of_object(member),
            Ok(InputKind::Ir) if is_bitcode(member) => self.driver.list_symbols(member),
            _ => Ok(SymbolList::default()),
        };
        self.timers.time(Phase::Read, || Archive::read(copy(bytes)?, read_member, symbols_of))
    }

    fn read_unit(&self, library: LibraryId, bytes: &[u8], options: &CompileOptions) -> Result<NewUnit> {
        match InputKind::of(bytes)? {
            InputKind::Object => self.object_unit(|| copy(bytes)),
            InputKind::Ir => {
                let prepared = self.driver.prepare(Source::Bytes(bytes), self.compile_options(library, options))?;
                self.ir_unit(prepared, Compilation::OnDemand)
            }
            InputKind::Archive => Err(error!(Unsupported, "an archive inside an archive is not supported")),
            InputKind::SharedLibrary => Err(error!(
                InvalidObject,
                "this is a shared library; add it as a file, or compile with -c for an object"
            )),
            InputKind::Script => {
                Err(error!(InvalidArgument, "a linker script names other files, so it must be added as a file"))
            }
        }
    }

    /// Checks an object and lays it out, for this session's executor.
    pub fn read_object(&self, bytes: impl FnOnce() -> Result<Buffer>) -> Result<(Object, SymbolList)> {
        let fix_thread_block = |content: &[u8], shape| self.executor.fix_thread_block(content, shape);
        self.timers.time(Phase::Read, || Object::read(bytes()?, &self.limits, &fix_thread_block))
    }

    /// What an object defines.
    pub fn symbols_of_object(&self, bytes: &[u8]) -> Result<SymbolList> {
        Ok(Object::read(copy(bytes)?, &self.limits, &|_, _| None)?.1)
    }

    fn object_unit(&self, bytes: impl FnOnce() -> Result<Buffer>) -> Result<NewUnit> {
        let (object, symbols) = self.read_object(bytes)?;
        Ok(NewUnit { symbols, stage: Stage::Compiled(Box::new(object)) })
    }

    fn ir_unit(&self, prepared: Prepared, when: Compilation) -> Result<NewUnit> {
        let object = match prepared {
            Prepared::Object(object) => object,
            Prepared::Job(job) if when == Compilation::Now || job.has_assembly() => self.driver.run(job)?,
            Prepared::Job(job) => return Ok(NewUnit { symbols: job.symbols()?, stage: Stage::Source(Box::new(job)) }),
        };
        self.object_unit(|| Ok(object.into()))
    }
}

impl ModuleOptions {
    /// Names the module in an error about it.
    pub fn blame(&self, failure: Error) -> Error {
        match &self.name {
            Some(name) => failure.within(format_args!("module {}", Quoted(name))),
            None => failure,
        }
    }
}

fn copy(bytes: &[u8]) -> Result<Buffer> {
    Buffer::copy_of(bytes).map_err(|cause| error!(OutOfMemory, "cannot copy {} bytes of input: {cause}", bytes.len()))
}
