use std::fmt;
use std::sync::Arc;

use super::error::{guard, symbol_name};
use super::input::Content;
use super::signature::Shape;
use super::{Function, Input, Result, Signature};
use crate::compile::Source;
use crate::error::{Named, error};
use crate::session::ModuleId;
use crate::tier::Runtime;

/// Something that was added to a library. Dropping it removes its symbols and frees its code.
///
/// If other modules have been linked against it, all of it stays until the last of them is dropped. So modules may be dropped in
/// any order.
#[must_use = "a module is removed when it is dropped"]
pub struct Module {
    pub(super) runtime: Arc<Runtime>,
    pub(super) id: ModuleId,
}

impl Module {
    /// Finds one of the module's functions, and links what that needs.
    ///
    /// If the module is IR and gives the function another type than `F`, this fails with
    /// [`ErrorKind::InvalidArgument`](crate::ErrorKind::InvalidArgument). An object has no types, so there `F` is taken on trust.
    ///
    /// ```
    /// let module = jitney::Session::new()?.add("define double @half(double %x) { %y = fmul double %x, 0.5  ret double %y }")?;
    /// assert!(module.function::<extern "C" fn(f32) -> f32>("half").is_err());
    /// let half = module.function::<extern "C" fn(f64) -> f64>("half")?;
    /// assert_eq!(unsafe { half.call(5.0) }, 2.5);
    /// # Ok::<(), jitney::Error>(())
    /// ```
    pub fn function<F: Signature>(&self, name: &str) -> Result<Function<'_, F>> {
        self.address_of_function(name, &F::SHAPE).map(Function::new)
    }

    fn address_of_function(&self, name: &str, shape: &Shape) -> Result<*const ()> {
        let address = self.address(name)?;
        guard(|| match self.runtime.symbol_type(self.id, name.as_bytes()) {
            Ok(text) if !shape.can_call(&text) => {
                let name = Named(name.as_bytes());
                Err(error!(InvalidArgument, "{name} has the type '{text}', and cannot be called as '{shape}'"))
            }
            _ => Ok(address),
        })
    }

    /// The address of one of the module's functions or variables, after linking what that needs. It holds until the module is
    /// dropped.
    ///
    /// ```
    /// let module = jitney::Session::new()?.add("@answer = global i32 42")?;
    /// assert_eq!(unsafe { *module.address("answer")?.cast::<i32>() }, 42);
    /// # Ok::<(), jitney::Error>(())
    /// ```
    pub fn address(&self, name: &str) -> Result<*const ()> {
        let address = guard(|| self.runtime.lookup_for_good(self.id, &symbol_name(name)?))?;
        Ok(std::ptr::with_exposed_provenance(address as usize))
    }

    /// Replaces the functions of a [swappable](crate::ModuleOptions::swappable) module with those of the same names and types in
    /// some IR. Other threads may be calling them, and each [`Function`] goes to the new code from its next call on. The module
    /// keeps its variables, and the old code stays until it is dropped.
    pub fn replace<'a>(&self, input: impl Into<Input<'a>>) -> Result<()> {
        self.replace_with(input.into())
    }

    fn replace_with(&self, input: Input) -> Result<()> {
        guard(|| {
            let bytes = match input.0 {
                Content::Bytes(bytes) => bytes,
                Content::File(path) => self.runtime.read_file(path)?.into(),
            };
            self.runtime.replace(self.id, Source::Bytes(&bytes))
        })
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // What cannot be removed now goes with the session.
        _ = guard(|| self.runtime.release(self.id));
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id.fmt(formatter)
    }
}
