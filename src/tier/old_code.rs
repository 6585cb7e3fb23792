//! Gives back the code that no slot leads to any more.
//!
//! A thread may still be in it, or have just read its address. So it gets the number of a new *epoch*, and each of the
//! host's *callers* notes the epoch whenever it is outside all JIT code. When all have noted that epoch or a later one,
//! none can be in the code, or get there.
//!
//! Without such word from the host it stays. Looking at the threads' stacks would be a guess: a coroutine, a saved context or
//! a `jmp_buf` can lead back into any code that has ever run, and may be kept anywhere and in any form.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use hashbrown::HashSet;
use slotmap::SlotMap;

use super::module::StubbedModule;
use super::{Runtime, Tiers};
use crate::compile::{Digest, ListedPiece};
use crate::error::Result;
use crate::os::lock;
use crate::session::{ExtensionId, ModuleId, Session};

slotmap::new_key_type! {
    pub struct CodeId;
}

/// A module's extensions.
#[derive(Default)]
pub struct Codes {
    all: SlotMap<CodeId, Code>,
    /// With their epochs, in order.
    old: VecDeque<(u64, CodeId)>,
}

struct Code {
    extension: ExtensionId,
    version: u64,
    /// The slots and the other extensions that lead to it.
    users: usize,
    callees: Vec<CodeId>,
    /// It is waiting to be freed.
    is_old: bool,
    piece: Option<Piece>,
}

/// Code of the optimizer's that any copy of its object could stand in for.
pub struct Piece {
    pub listed: ListedPiece,
    /// The functions that it has, with their addresses.
    pub bodies: Vec<(u32, u64)>,
}

#[derive(Default)]
pub struct Callers {
    epoch: AtomicU64,
    noted: Mutex<Vec<Arc<AtomicU64>>>,
    modules_with_old_code: Mutex<HashSet<u64>>,
}

/// One of the threads that run a session's code.
pub struct Caller {
    tiers: Arc<Tiers>,
    noted: Arc<AtomicU64>,
}

impl Codes {
    /// It calls into `callees` without going through stubs.
    pub fn add(&mut self, extension: ExtensionId, version: u64, callees: Vec<CodeId>, piece: Option<Piece>) -> CodeId {
        for &callee in &callees {
            self.hold(callee);
        }
        self.all.insert(Code { extension, version, users: 0, callees, is_old: false, piece })
    }

    /// Old code that is held again is no longer old.
    pub fn hold(&mut self, code: CodeId) {
        self.all[code].users += 1;
        if std::mem::take(&mut self.all[code].is_old) {
            self.old.retain(|&(_, old)| old != code);
        }
    }

    /// Notes the latest version that code is a part of.
    pub fn set_version(&mut self, code: CodeId, version: u64) {
        self.all[code].version = version;
    }

    /// Each with its version, old ones too.
    pub fn pieces(&self) -> impl Iterator<Item = (CodeId, u64, &Piece)> {
        self.all.iter().filter_map(|(id, code)| Some((id, code.version, code.piece.as_ref()?)))
    }

    /// The code that linking an object again would only repeat, and its bodies.
    pub fn find(&self, digest: Digest, callees: &[CodeId]) -> Option<(CodeId, Vec<(u32, u64)>)> {
        let mut alike = self.pieces().filter(|(_, _, piece)| piece.listed.digest == digest);
        alike.find(|&(id, ..)| self.all[id].callees == callees).map(|(id, _, piece)| (id, piece.bodies.clone()))
    }

    /// False once it has been freed.
    pub fn has(&self, code: CodeId) -> bool {
        self.all.contains_key(code)
    }

    pub fn extension(&self, code: CodeId) -> ExtensionId {
        self.all[code].extension
    }
}

impl StubbedModule {
    /// To be called after the way into the code is gone.
    pub fn let_go(&self, codes: &mut Codes, code: CodeId) {
        codes.all[code].users -= 1;
        if codes.all[code].users == 0 {
            codes.all[code].is_old = true;
            let callers = &self.tiers.callers;
            lock(&callers.modules_with_old_code).insert(self.id);
            codes.old.push_back((callers.begin_epoch(), code));
        }
    }

    /// Frees the old code up to an epoch that is of a version or earlier.
    fn free_old_code(&self, session: &Session, last_epoch: u64, last_version: u64) {
        let mut state = self.state();
        let mut extensions = Vec::new();
        let mut spared = Vec::new();
        let codes = &mut state.codes;
        while let Some(old @ (_, id)) = codes.old.pop_front_if(|(epoch, _)| *epoch <= last_epoch) {
            if codes.all[id].version > last_version {
                spared.push(old);
            } else if let Some(Code { extension, callees, .. }) = codes.all.remove(id) {
                extensions.push(extension);
                for callee in callees {
                    self.let_go(codes, callee);
                }
            }
        }
        for old in spared.into_iter().rev() {
            codes.old.push_front(old);
        }
        if codes.old.is_empty() {
            self.tiers.callers.forget(self.id);
        }
        drop(state);
        if !extensions.is_empty() {
            session.free_extensions(&extensions);
        }
    }
}

impl Callers {
    /// For code that has just become old.
    pub fn begin_epoch(&self) -> u64 {
        self.epoch.fetch_add(1, Ordering::SeqCst) + 1
    }

    pub fn forget(&self, module: u64) {
        lock(&self.modules_with_old_code).remove(&module);
    }
}

impl Runtime {
    /// Frees a module's old code of a version or earlier. No thread may be in it.
    pub fn release_code(&self, module: ModuleId, version: u64) -> Result<()> {
        self.stubbed(module)?.free_old_code(self, u64::MAX, version);
        Ok(())
    }

    /// From now on, old code waits for one more thread.
    pub fn add_caller(&self) -> Caller {
        let callers = &self.tiers.callers;
        let mut all = lock(&callers.noted);
        let noted = Arc::new(AtomicU64::new(callers.epoch.load(Ordering::SeqCst)));
        all.push(noted.clone());
        Caller { tiers: self.tiers.clone(), noted }
    }
}

impl Caller {
    /// Says that its thread is in no JIT code. Unless code has become old since the last time, that takes two loads.
    #[inline]
    pub fn quiesce(&self) {
        let epoch = self.tiers.callers.epoch.load(Ordering::SeqCst);
        if self.noted.load(Ordering::Relaxed) != epoch {
            self.noted.store(epoch, Ordering::SeqCst);
            self.collect();
        }
    }

    fn collect(&self) {
        let Ok(session) = self.tiers.session() else { return };
        let callers = &self.tiers.callers;
        let now = callers.epoch.load(Ordering::SeqCst);
        let passed = lock(&callers.noted).iter().map(|noted| noted.load(Ordering::SeqCst)).fold(now, u64::min);
        let modules: Vec<u64> = lock(&callers.modules_with_old_code).iter().copied().collect();
        for module in modules.into_iter().filter_map(|id| self.tiers.module(id)) {
            module.free_old_code(&session, passed, u64::MAX);
        }
        self.tiers.repls().iter().for_each(|repl| repl.free_old_code(&session, passed));
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        lock(&self.tiers.callers.noted).retain(|noted| !Arc::ptr_eq(noted, &self.noted));
        self.collect();
    }
}
