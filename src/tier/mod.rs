//! Code that changes while it runs: lazy, swappable and tiered modules, redirectable symbols, and a REPL's library.
//!
//! Each is a `StubbedModule`, whose functions are stubs that jump through *slots*. A new body is compiled on its own,
//! linked as an extension of the module, and put in the function's slot with one store. The body before it is then
//! *old code*, which is freed when the host has shown that no thread is in it.
//!
//! A stub that has no body yet asks for one by an upcall. Hot code only rings the executor's doorbell, and other threads
//! do the rest. The session knows nothing of all this but that a module can be extended.

mod add;
mod cost;
mod counts;
mod directory;
mod first_call;
mod foreign;
mod hooks;
mod module;
mod old_code;
mod optimizer;
mod originals;
mod pieces;
mod placed;
mod plan;
mod queue;
mod reexports;
mod reoptimize;
mod repl;
mod requests;
mod stubs;
mod stuck;
mod swap;
mod upcalls;
mod watch;

use std::ops::Deref;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

pub use self::hooks::{CodeGenerator, Hooks, Revision, RevisionHook};
use self::module::StubbedModule;
pub use self::old_code::Caller;
pub use self::placed::Unplaced;
pub use self::queue::{Task, Work};
pub use self::reexports::Resolver;
pub use self::stuck::StuckFunctions;
use crate::compile::Optimizer;
use crate::error::{Result, catch, error};
use crate::executor::has_room_to_optimize;
use crate::os::{Forks, background, holding, lock};
use crate::session::{ModuleId, Session, SessionOptions};

/// In its object, a stub is named with its function's name and this.
pub const STUB_SUFFIX: &[u8] = b".stub";

/// When and where hot code is optimized.
#[derive(Clone, Copy)]
pub struct TierOptions {
    /// With none, code is optimized when that pays.
    pub thresholds: Option<Thresholds>,
    /// If not, and the host has no queue, the thread that asks does the work.
    pub uses_thread: bool,
    /// Whether LLVM must never run on a thread of ours, where it would take the host's fatal error handler and a signal.
    pub needs_helper: bool,
    /// Whether IR is tiered that names no compiler.
    pub is_default: bool,
    /// Is told the name of the first hot function that is marked `optnone`. It must not call the session.
    pub on_optnone: Option<fn(&[u8])>,
}

impl Default for TierOptions {
    fn default() -> Self {
        TierOptions { thresholds: None, uses_thread: true, needs_helper: false, is_default: true, on_optnone: None }
    }
}

/// Fixed counts that make code hot.
#[derive(Clone, Copy)]
pub struct Thresholds {
    /// Of a function.
    pub calls: u64,
    /// Of a loop.
    pub iterations: u64,
}

impl TierOptions {
    /// The counts at which code first asks to be looked at.
    fn first_rings(&self) -> Thresholds {
        self.thresholds.unwrap_or(Thresholds { calls: 20_000, iterations: 200_000 })
    }
}

/// Something that has happened a number of times.
#[derive(Clone, Copy)]
pub enum Event {
    /// A function was compiled at its first call.
    FirstCall,
    /// A module got a version from the optimizer.
    Reoptimization,
    /// A loop got a continuation.
    LoopReplacement,
}

/// A session with this layer on top.
pub struct Runtime {
    /// Present until the drop.
    session: Option<Arc<Session>>,
    tiers: Arc<Tiers>,
    forks: u32,
}

/// What the modules, tasks and callers of a runtime share. They may outlive its session.
struct Tiers {
    session: Weak<Session>,
    options: TierOptions,
    /// At first that of the options.
    uses_thread: AtomicBool,
    hooks: Mutex<Hooks>,
    modules: Mutex<directory::Directory>,
    last_module: AtomicU64,
    /// Those of the lazy re-exports.
    resolvers: Mutex<Vec<Arc<Resolver>>>,
    /// Their libraries own them.
    repls: Mutex<Vec<Weak<repl::Repl>>>,
    /// Known once a module has needed it.
    doorbell: OnceLock<watch::DoorbellAddresses>,
    queue: queue::Queue,
    optimizer: Optimizer,
    has_helper: OnceLock<bool>,
    unwritten: originals::Unwritten,
    patience: cost::Patience,
    callers: old_code::Callers,
    stuck: Mutex<stuck::Log>,
    is_closing: AtomicBool,
    events: [AtomicU64; Event::LoopReplacement as usize + 1],
}

impl Runtime {
    /// A new session.
    pub fn new(session_options: &SessionOptions, options: TierOptions) -> Result<Runtime> {
        let session =
            Arc::new(Session::new(&SessionOptions { may_use_thread: options.uses_thread, ..session_options.clone() })?);
        let tiers = Arc::new(Tiers {
            session: Arc::downgrade(&session),
            options,
            uses_thread: AtomicBool::new(options.uses_thread),
            hooks: Mutex::default(),
            modules: Mutex::default(),
            last_module: AtomicU64::new(0),
            resolvers: Mutex::default(),
            repls: Mutex::default(),
            doorbell: OnceLock::new(),
            queue: queue::Queue::default(),
            optimizer: Optimizer::new(options.needs_helper),
            has_helper: OnceLock::new(),
            unwritten: originals::Unwritten::default(),
            patience: cost::Patience::default(),
            callers: old_code::Callers::default(),
            stuck: Mutex::default(),
            is_closing: AtomicBool::new(false),
            events: Default::default(),
        });
        // In LLVM's executor, or an old one of Jitney's, hot code could not say so.
        let hears_of_hot_code = session.executor().upcalls().is_some_and(|upcalls| upcalls.notify != 0);
        session.driver().set_tiered_by_default(options.is_default && hears_of_hot_code);
        let layer = tiers.clone();
        session.set_ir_layer(Box::new(move |library, job, when, options| layer.add(library, job, when, options)));
        Ok(Runtime { session: Some(session), tiers, forks: Forks::current().as_child })
    }

    /// Changes the host's callbacks. What `change` returns is dropped with no lock held.
    pub fn change_hooks<T>(&self, change: impl FnOnce(&mut Hooks) -> T) {
        let mut hooks = lock(&self.tiers.hooks);
        let _replaced = change(&mut hooks);
        drop(hooks);
    }

    /// From now on, as if [`TierOptions::uses_thread`] had been false.
    pub fn use_no_thread(&self) {
        self.tiers.uses_thread.store(false, Ordering::Relaxed);
    }

    /// Whether hot code would be optimized, as far as can be told beforehand.
    pub fn can_optimize(&self) -> bool {
        let lacks_helper =
            || self.tiers.options.needs_helper && !*self.tiers.has_helper.get_or_init(Optimizer::has_helper);
        !self.tiers.uses_thread() || (has_room_to_optimize() && !lacks_helper())
    }

    /// The session, for what may outlive it.
    pub fn downgrade(&self) -> Weak<Session> {
        self.tiers.session.clone()
    }

    /// How often something has happened.
    pub fn count_of(&self, event: Event) -> u64 {
        self.tiers.events[event as usize].load(Ordering::Relaxed)
    }

    /// The number that hooks know a module by, and its version.
    pub fn identify(&self, module: ModuleId) -> Result<(u64, u64)> {
        self.stubbed(module).map(|module| (module.id, module.version()))
    }

    /// Ends the work in the background, runs every destructor, and drops the host's callbacks.
    pub fn close(&self) {
        self.tiers.is_closing.store(true, Ordering::SeqCst);
        background::announce();
        if self.is_inherited() && background::may_lack_locks() {
            return;
        }
        // In a forked child, a thread that was holding the session is gone for good.
        let is_idle =
            || if self.is_inherited() { self.tiers.queue.is_idle() } else { self.tiers.session.strong_count() <= 1 };
        background::wait_until(Duration::MAX, is_idle);
        self.tiers.optimizer.close();
        self.wind_down();
        self.change_hooks(std::mem::take);
    }

    /// Whether it was made before a `fork` of which this process is the child.
    fn is_inherited(&self) -> bool {
        Forks::current().as_child != self.forks
    }

    fn stubbed(&self, module: ModuleId) -> Result<Arc<StubbedModule>> {
        let stubbed = self.user_data(module)?.and_then(|data| data.downcast().ok());
        stubbed.ok_or_else(|| error!(InvalidArgument, "the module is not tiered, lazy, swappable or redirectable"))
    }
}

impl Deref for Runtime {
    type Target = Session;

    fn deref(&self) -> &Session {
        self.session.as_deref().unwrap_or_else(|| unreachable!("the session is there until the drop"))
    }
}

impl Drop for Runtime {
    /// A session waits for its handlers' threads when it is dropped, so none of those may be the last to hold it.
    fn drop(&mut self) {
        self.close();
        if self.is_inherited() && (background::may_lack_locks() || self.tiers.session.strong_count() > 1) {
            return std::mem::forget(self.session.take());
        }
        background::wait_until(Duration::MAX, || {
            self.session = self.session.take().and_then(|session| Arc::try_unwrap(session).err());
            self.session.is_none()
        });
    }
}

impl Tiers {
    fn session(&self) -> Result<Arc<Session>> {
        self.session.upgrade().ok_or_else(|| error!(InvalidArgument, "the session has ended"))
    }

    /// For work that JIT code or a queue has asked for. Closing waits until it has ended, in whatever way, and a panic
    /// is an error.
    fn with_session<T>(&self, work: impl FnOnce(&Session) -> Result<T>) -> Result<T> {
        holding(self.session()?, |session| catch(|| work(session)))
    }

    fn uses_thread(&self) -> bool {
        self.uses_thread.load(Ordering::Relaxed)
    }

    fn new_module_id(&self) -> u64 {
        self.last_module.fetch_add(1, Ordering::Relaxed) + 1
    }

    fn module(&self, id: u64) -> Option<Arc<StubbedModule>> {
        lock(&self.modules).get(id)
    }

    fn hooks(&self) -> Hooks {
        lock(&self.hooks).clone()
    }

    fn record(&self, event: Event) {
        self.events[event as usize].fetch_add(1, Ordering::Relaxed);
    }
}
