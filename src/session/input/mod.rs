//! Makes modules of bytes and files. Each is checked when it is added, and compiled and linked when it is needed.

mod archive;
mod copies;
mod file;
mod ir;

use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

pub use self::archive::pull_member;
pub use self::copies::Spared;
pub use self::file::find_library;
pub use self::ir::{Compilation, Inputs, IrLayer};
use super::symbols::{Contents, Module};
use super::unit::UnitState;
use super::{LibraryId, Materializer, ModuleId, ModuleOptions, Session};
use crate::compile::{CompileOptions, Driver, InputKind, Source, SymbolTypes};
use crate::error::{Quoted, Result, error};
use crate::limits::Limit;
use crate::link::{Archive, Object, SymbolList};
use crate::os::Buffer;
use crate::timing::Phase;

impl Session {
    /// Adds text IR, bitcode, an object or an archive.
    pub fn add(&self, library: LibraryId, bytes: &[u8], options: &ModuleOptions) -> Result<ModuleId> {
        add_bytes(self, library, bytes, None, options)
    }

    /// Adds a file. The module is named after it, unless the options name it.
    pub fn add_file(&self, library: LibraryId, path: &Path, options: &ModuleOptions) -> Result<ModuleId> {
        self.add_content(library, path, &self.read_file(path)?, options)
    }

    /// The same for a file that has been read.
    pub fn add_content(
        &self,
        library: LibraryId,
        path: &Path,
        bytes: &[u8],
        options: &ModuleOptions,
    ) -> Result<ModuleId> {
        file::add(self, library, path, bytes, options, 0)
    }

    /// Adds IR, which may be parsed already.
    pub fn add_ir(
        &self,
        library: LibraryId,
        source: Source,
        when: Compilation,
        options: &ModuleOptions,
    ) -> Result<ModuleId> {
        ir::add(self, library, source, when, options)
    }

    /// Adds IR as any module. Until it is removed, the IR that is added to the library can inline its functions.
    pub fn add_inlinable(&self, library: LibraryId, bytes: &[u8], options: &ModuleOptions) -> Result<ModuleId> {
        ir::add_inlinable(self, library, bytes, options)
    }

    /// Adds a module whose symbols a materializer will make, when one of them is needed.
    pub fn add_materializer(
        &self,
        library: LibraryId,
        symbols: SymbolList,
        materializer: Box<dyn Materializer>,
        options: &ModuleOptions,
    ) -> Result<ModuleId> {
        NewUnit { symbols, state: UnitState::Declared(materializer) }.insert(self, library, options)
    }

    /// The type that a module's IR gives a symbol which it exports or imports. See [`SymbolTypes::get`].
    pub fn symbol_type(&self, module: ModuleId, name: &[u8]) -> Result<String> {
        self.symbol_types(module)?.get(name).map(str::to_owned)
    }

    /// Those of all its symbols.
    pub fn symbol_types(&self, module: ModuleId) -> Result<Arc<SymbolTypes>> {
        if !self.inputs.keeps_types {
            return Err(error!(
                InvalidArgument,
                "the session keeps no types; see jitney_session_options_set_symbol_types"
            ));
        }
        let types = self.read().symbols.modules.require(module)?.types.clone();
        types.ok_or_else(|| {
            error!(Unsupported, "the module has no types, since it is not IR that Jitney has read itself")
        })
    }

    /// Offers all IR to a layer before it becomes a module. Only the first call counts.
    pub fn set_ir_layer(&self, layer: Box<IrLayer>) {
        self.inputs.set_layer(layer);
    }

    /// What compiles its IR.
    pub fn driver(&self) -> &Driver {
        self.inputs.driver()
    }

    /// Compiles IR whole, to an object that can be saved.
    pub fn compile(&self, source: Source, options: &ModuleOptions) -> Result<Vec<u8>> {
        let compile_options = ir::compile_options(self, self.main_library, &options.compile);
        self.driver().compile(source, compile_options).map_err(|failure| options.blame(failure))
    }

    /// The same for another CPU.
    pub fn cross_compile(&self, arch: crate::os::Arch, ir: &[u8], options: &ModuleOptions) -> Result<Vec<u8>> {
        let compile_options = ir::compile_options(self, self.main_library, &options.compile);
        self.driver().cross_compile(arch, ir, compile_options).map_err(|failure| options.blame(failure))
    }

    /// Compiles IR to an object for a host's cache. Any linker can run it, and if the options make it tiered, it is tiered
    /// again when it is given to [`Session::add`].
    pub fn compile_to_store(&self, source: Source, options: &ModuleOptions) -> Result<Vec<u8>> {
        let compile_options = ir::compile_options(self, self.main_library, &options.compile);
        self.driver().compile_to_store(source, compile_options).map_err(|failure| options.blame(failure))
    }

    /// Checks an object and lays it out, for this session's executor.
    pub fn read_object(&self, bytes: impl FnOnce() -> Result<Buffer>) -> Result<(Box<Object>, SymbolList)> {
        let fix_thread_block = |content: &[u8], shape| self.executor.fix_thread_block(content, shape);
        self.timers.time(Phase::Read, || {
            Object::read(bytes()?, self.arch(), &self.limits, self.loader.supplies_runtime, &fix_thread_block)
        })
    }

    /// What an object defines.
    pub fn symbols_of_object(&self, bytes: &[u8]) -> Result<SymbolList> {
        Ok(Object::read(copy(bytes)?, self.arch(), &self.limits, true, &|_, _| None)?.1)
    }

    /// Reads an archive for a caller that picks the members itself.
    pub fn open_archive(&self, path: &Path) -> Result<Archive> {
        archive::read(self, &self.read_file(path)?, path.parent())
    }

    /// The content of a file, unless that is too large for a module.
    pub fn read_file(&self, path: &Path) -> Result<Vec<u8>> {
        let name = Quoted(path.as_os_str().as_bytes());
        let file = std::fs::File::open(path).map_err(|cause| error!(Io, "cannot read {name}: {cause}"))?;
        let size = file.metadata().map_or(0, |status| status.len());
        self.read_stream(file, size, name)
    }

    /// The same for anything that can be read, and has at least `size` bytes.
    pub fn read_stream(&self, stream: impl Read, size: u64, name: impl std::fmt::Display) -> Result<Vec<u8>> {
        let check = |size| self.limits.check(Limit::ModuleBytes, size).map_err(|failure| failure.within(&name));
        let unreadable = |cause: std::io::Error| error!(Io, "cannot read {name}: {cause}");
        check(size)?;
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(size as usize).map_err(|cause| unreadable(cause.into()))?;
        let one_too_many = self.limits.get(Limit::ModuleBytes).saturating_add(1);
        stream.take(one_too_many).read_to_end(&mut bytes).map_err(unreadable)?;
        check(bytes.len() as u64)?;
        Ok(bytes)
    }
}

/// A unit before it is in the session.
struct NewUnit {
    symbols: SymbolList,
    state: UnitState,
}

impl NewUnit {
    fn read(
        session: &Session,
        library: LibraryId,
        kind: InputKind,
        bytes: &[u8],
        options: &CompileOptions,
    ) -> Result<NewUnit> {
        match kind {
            InputKind::Object => NewUnit::of_object(session, || copy(bytes)),
            InputKind::Ir => {
                let mut options = ir::compile_options(session, library, options);
                // A member has no stubs.
                options.forgo_tiers();
                ir::unit_of(session, session.driver().prepare(Source::Bytes(bytes), options)?, Compilation::OnDemand)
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

    fn of_object(session: &Session, bytes: impl FnOnce() -> Result<Buffer>) -> Result<NewUnit> {
        let (object, symbols) = session.read_object(bytes)?;
        Ok(NewUnit { symbols, state: UnitState::Compiled(object) })
    }

    /// Makes it a module of its own.
    fn insert(self, session: &Session, library: LibraryId, options: &ModuleOptions) -> Result<ModuleId> {
        let module = Module::with_options(library, Contents::Code, options);
        let state = &mut *session.write();
        let (module, _) = state.symbols.insert_with_unit(&mut state.units, module, self.symbols, self.state)?;
        Ok(module)
    }
}

/// `folder` is where the files are that the input refers to.
fn add_bytes(
    session: &Session,
    library: LibraryId,
    bytes: &[u8],
    folder: Option<&Path>,
    options: &ModuleOptions,
) -> Result<ModuleId> {
    let kind = InputKind::of(bytes);
    if matches!(kind, Ok(InputKind::Ir)) {
        return session.add_ir(library, Source::Bytes(bytes), Compilation::OnDemand, options);
    }
    let blame = |failure| options.blame(failure);
    check_size(session, bytes).map_err(blame)?;
    let kind = kind.map_err(blame)?;
    if options.compile.is_swappable {
        return Err(blame(error!(InvalidArgument, "only IR can be swappable")));
    }
    if kind == InputKind::Archive {
        return archive::add(session, library, archive::read(session, bytes, folder).map_err(blame)?, options);
    }
    let hosts = || ir::compile_options(session, library, &options.compile);
    if let Some(prepared) = session.driver().restore(bytes, hosts).map_err(blame)? {
        return ir::add_prepared(session, library, prepared, Compilation::OnDemand, options);
    }
    NewUnit::read(session, library, kind, bytes, &options.compile).map_err(blame)?.insert(session, library, options)
}

fn check_size(session: &Session, bytes: &[u8]) -> Result<()> {
    /// The memory that reading an object may take for each of its bytes.
    const EXPANSION: u64 = 8;
    session.limits.check(Limit::ModuleBytes, bytes.len() as u64)?;
    session.headroom.require(EXPANSION * bytes.len() as u64)
}

fn copy(bytes: &[u8]) -> Result<Buffer> {
    Buffer::copy_of(bytes).map_err(|cause| error!(OutOfMemory, "cannot copy {} bytes of input: {cause}", bytes.len()))
}
