//! Has LLVM make the later versions of a tiered module, from its original bytes.
//!
//! That is the session's [`crate::compile::Optimizer`]'s work, which a task can walk away from. Only where the host has
//! asked for no thread, or is to be called in the midst of it, does the task's own thread do it.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::CodeGenerator;
use super::module::StubbedModule;
use crate::compile::counters::Header;
use crate::compile::request::PieceRequest;
use crate::compile::split::Role;
use crate::compile::{CompileOptions, Digest, Driver, IrModule, Order, Original, Split, llvm};
use crate::error::{Result, error};
use crate::os::background::{admitting_forks, run_in_hosts_llvm};
use crate::os::{freeze, lock};
use crate::session::Session;
use crate::statistics::{self, Figure};

/// What only a tiered module of IR has.
pub struct Tiered {
    /// See `originals.rs`.
    pub original: Mutex<Original>,
    /// Of version 1 as a stored object, if its pieces go in the cache.
    pub digest: Option<Digest>,
    /// For the objects of version 1 that are yet to be made.
    pub header: Option<Box<Header>>,
    /// LLVM's reading of the original, once a task's own thread has needed it.
    pub split: Mutex<Option<Arc<Split>>>,
}

impl StubbedModule {
    pub fn tiered(&self) -> Result<&Tiered> {
        self.tiered.as_ref().ok_or_else(|| error!(InvalidArgument, "Jitney has no IR of the module"))
    }

    /// The object that a request describes.
    pub fn make_piece(&self, session: &Session, request: PieceRequest) -> Result<Vec<u8>> {
        if let Some(generate) = self.tiers.hooks().code_generator {
            return self.make_hosts_piece(&*generate, &request);
        }
        let (driver, options) = (session.driver(), self.compile_options());
        if !self.tiers.uses_thread() || options.shows_llvms_work() {
            let split = self.split_original(session)?;
            let compile = || driver.compile_request(&split, &request, options, &|| self.tiers.is_cancelled());
            return llvm::in_background(compile).inspect(|_| statistics::add(Figure::Pieces, 1));
        }
        let order = Order {
            module: self.tiers.optimizer.identify(self.id),
            original: self.original()?,
            options: options.clone(),
            request,
        };
        self.tiers.optimizer.compile(driver, order, &|| !self.is_live(session))
    }

    /// The same, but `revise` changes the IR in place of LLVM's passes.
    pub fn make_revised_piece(
        &self,
        session: &Session,
        request: PieceRequest,
        revise: impl FnOnce(&IrModule) -> Result<()>,
    ) -> Result<Vec<u8>> {
        let original = self.original()?;
        let (split, ir) = self.run_llvm(session, move |driver, options, _| {
            let split = driver.split_original(&original, options, true)?;
            driver.copy_requested(&split, &request, options).map(|ir| (split, ir))
        })?;
        admitting_forks(|| freeze::allowing(|| revise(&ir)))?;
        self.run_llvm(session, move |driver, options, is_cancelled| {
            driver.verify(&ir, options)?;
            driver.compile_piece(&split, &ir, None, options, is_cancelled)
        })
    }

    fn make_hosts_piece(&self, generate: &CodeGenerator, request: &PieceRequest) -> Result<Vec<u8>> {
        if request.continuation.is_some() {
            return Err(error!(Unsupported, "only a back end can move a loop"));
        }
        let hot = request.functions.iter().filter(|it| matches!(it.role, Role::Hot | Role::Root));
        let (names, original, start) = (Vec::from_iter(hot.map(|it| &*it.name)), self.original()?, Instant::now());
        let object = run_in_hosts_llvm(|| generate(&original, &names))
            .ok_or_else(|| error!(InUse, "the process is exiting"))??;
        statistics::add(Figure::Pieces, 1);
        statistics::add(Figure::OptimizerNanoseconds, start.elapsed().as_nanos() as u64);
        Ok(object)
    }

    fn run_llvm<T: Send + 'static>(
        &self,
        session: &Session,
        work: impl FnOnce(&Driver, &CompileOptions, &dyn Fn() -> bool) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (driver, options) = (session.driver(), self.compile_options());
        if !self.tiers.uses_thread() || options.calls_host() {
            return llvm::in_background(|| work(driver, options, &|| self.tiers.is_cancelled()));
        }
        let options = options.without_callbacks();
        driver
            .run_detached(&|| !self.is_live(session), move |driver, is_cancelled| work(driver, &options, is_cancelled))
    }

    /// Only the module's task calls this.
    fn split_original(&self, session: &Session) -> Result<Arc<Split>> {
        let tiered = self.tiered()?;
        if let Some(split) = lock(&tiered.split).clone() {
            return Ok(split);
        }
        let split = Arc::new(session.driver().split_original(&self.original()?, self.compile_options(), false)?);
        Ok(lock(&tiered.split).insert(split).clone())
    }
}
