//! Answers the session's doorbell, which hot code rings; see `executor/doorbell.rs`.
//!
//! A forked child has no watcher. Starting one there unasked would break a child that counts on being alone, as one that
//! calls `unshare` does. So its code stays as it is until it adds a tiered module or waits for tasks.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;
use std::sync::{Arc, OnceLock, Weak};

use super::module::StubbedModule;
use super::stuck::Obstacle;
use super::{Runtime, Tiers};
use crate::compile::Optimizer;
use crate::compile::counters::word_at;
use crate::error::Result;
use crate::executor::{Doorbell, program};
use crate::os::{self, background, lock};
use crate::session::Session;

/// In the executor.
#[derive(Clone, Copy)]
pub struct DoorbellAddresses {
    pub bell: u64,
    pub flags: u64,
}

impl Tiers {
    /// The doorbell, which is watched from now on. `None` if hot code is to make an upcall instead.
    /// [`Tiers::listen`] must come first.
    pub(super) fn doorbell(self: &Arc<Self>, session: &Session) -> Result<Option<DoorbellAddresses>> {
        if !self.uses_thread() {
            return Ok(None);
        }
        Optimizer::prepare();
        let Some(address) = session.executor().watch()? else { return Ok(None) };
        if let Some(&known) = self.doorbell.get() {
            return Ok(Some(known));
        }
        let (word, mut bytes) = (address + Doorbell::BELL, Vec::new());
        // SAFETY: the executor keeps its doorbell.
        unsafe { session.executor().process().read_memory(word..word + 8, &mut |part| bytes.extend(part)) }?;
        let addresses = DoorbellAddresses { bell: word_at(&bytes, 0), flags: address + Doorbell::FLAGS };
        Ok(Some(*self.doorbell.get_or_init(|| addresses)))
    }

    /// Gives a task to each module that has rung and has work.
    pub(super) fn answer_doorbell(self: &Arc<Self>) {
        let Some(&doorbell) = self.doorbell.get() else { return };
        self.run_as_task(|session| {
            // It fails only if the executor is gone.
            for module in self.take_flags(session, doorbell).unwrap_or_default() {
                module.attend(session);
            }
        });
    }

    /// Enters the functions that have rung in vain in the log.
    pub(super) fn note_unanswered(&self) {
        let Some((&doorbell, session)) = self.doorbell.get().zip(self.session().ok()) else { return };
        for module in self.take_flags(&session, doorbell).unwrap_or_default() {
            let Ok(extension) = module.extend(&session) else { continue };
            let state = &mut *module.state();
            for site in module.read_counters(state, &extension, |_| true).unwrap_or_default().rung {
                module.note_stuck(site.function, Obstacle::Memory);
            }
        }
    }

    /// Clears the flags that are set, and gives the modules that share them.
    fn take_flags(&self, session: &Session, doorbell: DoorbellAddresses) -> Result<Vec<Arc<StubbedModule>>> {
        let process = session.executor().process();
        let flags = doorbell.flags;
        let mut set = Vec::new();
        let mut receive = |bytes: &[u8]| set.extend((0..).zip(bytes).filter(|(_, flag)| **flag != 0).map(|(at, _)| at));
        // SAFETY: the executor keeps its doorbell.
        unsafe {
            process.read_memory(flags..flags + Doorbell::FLAG_COUNT as u64, &mut receive)?;
            set.iter().try_for_each(|flag| process.write_memory(flags + flag, &[0]))?;
        }
        // A ring may have come just before its flag was cleared. What it was about must not have been read earlier.
        fence(SeqCst);
        let modules = lock(&self.modules);
        Ok(set.into_iter().flat_map(|flag| modules.with_flag(flag)).collect())
    }

    /// For a forked child.
    pub(super) fn resume_watching(&self, session: &Session) {
        if self.doorbell.get().is_some() && !background::may_lack_locks() {
            // Without a thread the code only stays as it is.
            session.executor().watch().ok();
        }
    }
}

impl Runtime {
    /// Gives every forked child a watcher at once. It is for the one session of a program that never calls Jitney.
    pub fn follow_forks(&self) {
        static FOLLOWED: OnceLock<Weak<Tiers>> = OnceLock::new();
        extern "C" fn in_child() {
            program::as_jitney(|| {
                if let Some(tiers) = FOLLOWED.get().and_then(Weak::upgrade)
                    && let Ok(session) = tiers.session()
                {
                    tiers.resume_watching(&session);
                }
            });
        }
        FOLLOWED.get_or_init(|| {
            background::prepare();
            os::in_forked_children(in_child);
            Arc::downgrade(&self.tiers)
        });
    }
}
