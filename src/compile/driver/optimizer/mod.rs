//! Makes the later versions of tiered modules where that cannot hurt the program.
//!
//! LLVM may crash, run out of memory or take minutes, and cannot be interrupted. So whoever wants a piece hands an
//! *order* to a *worker* and waits, and may walk away at any time. A worker is a thread that owns all that it uses. It
//! passes its orders on to a helper process (`helper.rs`), and only if none can be started serves them itself. When it
//! has been idle for a while it ends, and with it the helper and all that LLVM held.
//!
//! Each thread that is waiting has a worker of its own, up to a limit for the process (`pool.rs`).

mod errand;
mod helper;
mod order;
mod pool;
mod workbench;

use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, sync_channel};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use self::errand::{Errand, unwanted};
pub use self::helper::serve_as_optimizer;
pub use self::order::Order;
use self::order::{Piece, Settings};
use self::pool::{Seat, Worker};
use self::workbench::Workbench;
use super::Driver;
use crate::compile::llvm;
use crate::error::{Result, catch, error};
use crate::os::{self, Headroom, background, bystanders, lock};
use crate::statistics::{self, Figure};

/// Starting afresh means loading LLVM and reading the module again, and hot code tends to come in bursts.
const IDLE_TIME: Duration = Duration::from_secs(2);

/// A session's way to the workers.
pub struct Optimizer {
    /// No other in the process has had it.
    number: u64,
    needs_helper: bool,
    /// Those of the workers that it has walked away from.
    abandoned: Mutex<Vec<Weak<()>>>,
}

struct Assignment {
    order: Box<Order>,
    errand: Arc<Errand<Piece>>,
}

impl Optimizer {
    /// With `needs_helper`, an order fails where a worker would have to serve it itself.
    pub fn new(needs_helper: bool) -> Optimizer {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        Optimizer { number: COUNT.fetch_add(1, Ordering::Relaxed), needs_helper, abandoned: Mutex::default() }
    }

    /// What tells a module from those of every session.
    pub fn identify(&self, module: u64) -> (u64, u64) {
        (self.number, module)
    }

    /// Whether a helper could be started, as far as can be told without trying. It too is for a call of the host's.
    pub fn has_helper() -> bool {
        helper::Launch::get().is_some() && os::allows_hidden_children()
    }

    /// Notes what starting a helper will need. It is for a call of the host's: other threads must not read the
    /// environment, which the program may be changing.
    pub fn prepare() {
        helper::Launch::get();
    }

    /// The object for an order. This returns soon after `is_cancelled` says so, whatever LLVM is doing.
    pub fn compile(&self, driver: &Driver, mut order: Order, is_cancelled: &dyn Fn() -> bool) -> Result<Vec<u8>> {
        // A worker may outlive the session, so it gets nothing of the host's.
        let options = std::mem::take(&mut order.options);
        order.options = options.without_callbacks();
        let Piece { object, warnings, nanoseconds } = self.have_served(Settings::of(driver), order, is_cancelled)?;
        driver.timers.add(nanoseconds);
        statistics::add(Figure::Pieces, object.is_ok().into());
        statistics::add(Figure::OptimizerNanoseconds, nanoseconds.iter().sum());
        background::admitting_forks(|| {
            options.on_warning.iter().for_each(|hook| warnings.iter().for_each(|warning| hook(warning)));
            object.inspect(|object| options.on_object.iter().for_each(|hook| hook(object)))
        })
    }

    /// Ends the workers that it had last, and gives them a moment to go. Nobody may be waiting for one.
    pub fn close(&self) {
        let mut lives = std::mem::take(&mut *lock(&self.abandoned));
        lives.extend(pool::dismiss(self.number).into_iter().map(|worker| worker.life));
        background::wait_until(background::GRACE, || lives.iter().all(|life| life.strong_count() == 0));
    }

    fn have_served(&self, settings: Settings, order: Order, is_cancelled: &dyn Fn() -> bool) -> Result<Piece> {
        let seat = background::wait_for(|| if is_cancelled() { Some(Err(unwanted())) } else { Seat::take().map(Ok) })?;
        let errand = Arc::new(Errand::default());
        let worker = self.assign(&seat, settings, Assignment { order: order.into(), errand: errand.clone() })?;
        let piece = errand.wait(is_cancelled);
        if piece.is_ok() {
            seat.leave(worker);
        } else {
            let mut abandoned = lock(&self.abandoned);
            abandoned.retain(|life| life.strong_count() > 0);
            abandoned.push(worker.life);
        }
        piece
    }

    /// Gives the worker that has taken it. The channel holds nothing, so one that is just ending cannot lose it.
    fn assign(&self, seat: &Seat, settings: Settings, mut assignment: Assignment) -> Result<Worker> {
        let (user, needs_helper) = (self.number, self.needs_helper);
        while let Some(worker) = seat.hire(user, |it| (it.settings, it.needs_helper) == (settings, needs_helper)) {
            match background::admitting_forks(|| worker.inbox.send(assignment)) {
                Ok(()) => return Ok(Worker { user, ..worker }),
                Err(refused) => assignment = refused.0,
            }
        }
        let ((inbox, later), alive) = (sync_channel(0), Arc::new(()));
        let life = Arc::downgrade(&alive);
        start(move || {
            work(settings, needs_helper, Inbox { first: Some(assignment), later });
            drop(alive);
        })?;
        Ok(Worker { inbox, life, settings, needs_helper, user })
    }
}

/// A worker's assignments, until it has been idle for long or is dismissed.
struct Inbox {
    first: Option<Assignment>,
    later: Receiver<Assignment>,
}

impl Iterator for Inbox {
    type Item = Assignment;

    fn next(&mut self) -> Option<Assignment> {
        self.first.take().or_else(|| self.later.recv_timeout(IDLE_TIME).ok())
    }
}

impl Drop for Assignment {
    /// Nobody is left waiting, however a worker ends.
    fn drop(&mut self) {
        self.errand.deliver(|| Err(error!(Internal, "the optimizer has dropped an order")));
    }
}

/// A worker's life.
fn work(settings: Settings, needs_helper: bool, mut inbox: Inbox) {
    if helper::pass_on(settings, &mut inbox) {
        return;
    }
    if needs_helper {
        let failure = || Err(error!(Io, "the optimizer's process cannot be started"));
        return inbox.for_each(|assignment| assignment.errand.deliver(failure));
    }
    let mut workbench = Workbench::new(settings, Headroom::of_process());
    for assignment in inbox {
        let Assignment { order, errand } = &assignment;
        let outcome = catch(|| llvm::in_background(|| Ok(workbench.serve(order, &|| errand.is_abandoned()))));
        errand.deliver(|| outcome);
    }
    // Not even freeing LLVM's objects is safe once the process is exiting.
    let workbench = ManuallyDrop::new(workbench);
    llvm::in_background(|| {
        drop(ManuallyDrop::into_inner(workbench));
        Ok(())
    })
    .ok();
    os::trim_heap();
}

impl Driver {
    /// Runs `work` on a thread and with a driver of its own, for LLVM's work on what cannot leave this process. This too
    /// returns soon after `is_cancelled` says so.
    pub fn run_detached<T: Send + 'static>(
        &self,
        is_cancelled: &dyn Fn() -> bool,
        work: impl FnOnce(&Driver, &dyn Fn() -> bool) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let errand = Arc::new(Errand::default());
        let (its_errand, settings, timers) = (errand.clone(), Settings::of(self), self.timers.clone());
        start(move || {
            let run = || work(&settings.driver(Headroom::of_process(), timers), &|| its_errand.is_abandoned());
            let outcome = catch(|| llvm::in_background(run));
            its_errand.deliver(|| outcome);
        })?;
        errand.wait(is_cancelled)
    }
}

fn start(work: impl FnOnce() + Send + 'static) -> Result<()> {
    bystanders::spawn(work)
        .map(drop)
        .map_err(|cause| error!(OutOfMemory, "cannot start the optimizer's thread: {cause}"))
}
