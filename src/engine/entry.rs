//! One module, ready to be called through a packed entry point.

use std::ffi::{CStr, CString};

use indexmap::IndexMap;

use crate::compile::{IrModule, Source, is_ir, packed_name};
use crate::error::{Code, Quoted, Result, error};
use crate::link::{Symbol, SymbolList};
use crate::session::{Compilation, ModuleId, ModuleOptions, Session};

/// How an engine is made, apart from its session.
#[derive(Clone, Default)]
pub struct EngineOptions {
    /// Addresses for names that the module does not define.
    pub bindings: IndexMap<CString, u64>,
    /// Whether IR is compiled whole, and its object kept.
    pub keeps_object: bool,
}

/// What an engine is made from.
pub enum EngineInput<'a> {
    /// IR or an object.
    Bytes(&'a [u8]),
    /// The same in a file.
    File(&'a std::path::Path),
    /// The engine keeps no reference to it.
    Module(IrModule),
}

/// A module that is linked, in a session of its own.
pub struct Engine {
    /// In the main library.
    pub module: ModuleId,
    /// The packed entry point, if one was named.
    pub entry: Option<u64>,
    /// What was compiled or given, if it was to be kept.
    pub object: Option<Vec<u8>>,
}

impl Engine {
    /// Compiles and links the input in a new session, and runs its constructors.
    pub fn new(
        session: &Session,
        input: EngineInput,
        entry: Option<&CStr>,
        options: &EngineOptions,
        mut module_options: ModuleOptions,
    ) -> Result<Engine> {
        session.require_in_process("an engine")?;
        module_options.compile.entries.extend(entry.map(CString::from));
        let library = session.main_library();
        let add = |bytes: &[u8]| session.add(library, bytes, &module_options);
        let add_ir = |ir: Source<'_>, when| {
            if !options.keeps_object {
                return Ok((session.add_ir(library, ir, when, &module_options)?, None));
            }
            let object = session.compile(ir, &module_options)?;
            Ok((add(&object)?, Some(object)))
        };
        let add_bytes = |bytes: &[u8]| -> Result<_> {
            if is_ir(bytes) {
                return add_ir(Source::Bytes(bytes), Compilation::OnDemand);
            }
            Ok((add(bytes)?, options.keeps_object.then(|| bytes.to_vec())))
        };
        let (module, object) = match input {
            EngineInput::Module(module) => add_ir(Source::Module(module), Compilation::Now)?,
            EngineInput::Bytes(bytes) => add_bytes(bytes)?,
            EngineInput::File(path) => add_bytes(&session.read_file(path)?)?,
        };
        let mut bindings = SymbolList::default();
        for (name, &address) in options.bindings.iter().filter(|(name, _)| !session.defines(library, name)) {
            bindings.push(name.to_bytes(), Symbol::absolute(address))?;
        }
        session.define(library, bindings)?;
        let entry = entry.map(|function| lookup_packed(session, module, function)).transpose()?;
        session.link_module(module)?;
        Ok(Engine { module, entry, object })
    }
}

/// The packed entry point of one of a module's functions.
pub fn lookup_packed(session: &Session, module: ModuleId, function: &CStr) -> Result<u64> {
    session.lookup_in_module(module, &packed_name(function)).map_err(|failure| match failure.code() {
        Code::SymbolNotFound => {
            error!(SymbolNotFound, "the module was compiled with no entry point for {}", Quoted(function.to_bytes()))
        }
        _ => failure,
    })
}
