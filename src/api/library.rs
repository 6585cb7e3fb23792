use std::fmt;
use std::sync::Arc;

use super::error::{guard, symbol_name};
use super::input::Content;
use super::{Input, Module, ModuleOptions, Result, Signature};
use crate::error::error;
use crate::link::{Symbol, SymbolList};
use crate::session::LibraryId;
use crate::tier::Runtime;

/// A namespace of symbols. Its modules see each other's, then those of its link order, and last the process's.
///
/// ```
/// let session = jitney::Session::new()?;
/// let _runtime = session.add("define i32 @base() { ret i32 40 }")?;
///
/// let plugin = session.create_library("plugin")?;
/// plugin.set_link_order(&[session.main_library()])?;
/// let module = plugin.add(
///     "declare i32 @base()
///      define i32 @answer() { %b = call i32 @base()  %a = add i32 %b, 2  ret i32 %a }",
/// )?;
/// let answer = module.function::<extern "C" fn() -> i32>("answer")?;
/// assert_eq!(unsafe { answer.call() }, 42);
/// # Ok::<(), jitney::Error>(())
/// ```
#[derive(Clone)]
pub struct Library {
    pub(super) runtime: Arc<Runtime>,
    pub(super) id: LibraryId,
}

impl Library {
    /// Adds IR, an object or another [`Input`]. It is checked now, and linked when one of its symbols is first needed.
    pub fn add<'a>(&self, input: impl Into<Input<'a>>) -> Result<Module> {
        self.add_with(input, &ModuleOptions::default())
    }

    /// The same with options.
    pub fn add_with<'a>(&self, input: impl Into<Input<'a>>, options: &ModuleOptions) -> Result<Module> {
        self.add_input(input.into(), options)
    }

    /// It is not generic, so that it is compiled once, and in this crate.
    fn add_input(&self, input: Input, options: &ModuleOptions) -> Result<Module> {
        let id = guard(|| match input.0 {
            Content::Bytes(bytes) => self.runtime.add(self.id, &bytes, &options.0),
            Content::File(path) => self.runtime.add_file(self.id, path, &options.0),
        })?;
        Ok(Module { runtime: self.runtime.clone(), id })
    }

    /// Gives one of your functions a name that modules can call it by, for as long as the session lasts.
    ///
    /// ```
    /// extern "C" fn ones(x: u64) -> u32 {
    ///     x.count_ones()
    /// }
    ///
    /// let session = jitney::Session::new()?;
    /// session.define("ones", ones as extern "C" fn(u64) -> u32)?;
    /// let module = session.add(
    ///     "declare i32 @ones(i64)
    ///      define i32 @f() { %n = call i32 @ones(i64 255)  ret i32 %n }",
    /// )?;
    /// assert_eq!(unsafe { module.function::<extern "C" fn() -> u32>("f")?.call() }, 8);
    /// # Ok::<(), jitney::Error>(())
    /// ```
    pub fn define(&self, name: &str, function: impl Signature) -> Result<()> {
        self.define_address(name, function.address())
    }

    /// The same for any address, such as that of a variable, or of a function whose type is no [`Signature`].
    pub fn define_address(&self, name: &str, address: *const ()) -> Result<()> {
        guard(|| {
            let mut symbols = SymbolList::default();
            symbols.push(symbol_name(name)?.as_bytes(), Symbol::absolute(address.expose_provenance() as u64))?;
            self.runtime.define(self.id, symbols).map(drop)
        })
    }

    /// Sets the libraries that are searched, in order, after this one. Their own link orders are not followed.
    pub fn set_link_order(&self, libraries: &[&Library]) -> Result<()> {
        guard(|| {
            if libraries.iter().any(|other| !Arc::ptr_eq(&other.runtime, &self.runtime)) {
                return Err(error!(InvalidArgument, "a library belongs to another session"));
            }
            self.runtime.set_link_order(self.id, libraries.iter().map(|other| other.id).collect())
        })
    }
}

impl fmt::Debug for Library {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id.fmt(formatter)
    }
}
