//! Code that outlives its engine.
//!
//! A host may destroy an engine and keep its memory, as Mesa does with every shader. The code goes on running, so its
//! counters and its optimized versions have to stay. MCJIT has no call that says when the host frees that memory at
//! last.
//!
//! So each module in the host's memory holds a *lease*: a random number among its constants. While that can be read,
//! the code may run. Once it is unmapped or overwritten, the code is gone too. The leases are looked at whenever an
//! engine comes or goes, so what Jitney holds is freed later than the host's part, and never earlier.

use std::collections::VecDeque;
use std::sync::Mutex;

use jitney::error::{Error, Result, error};
use jitney::os::{self, lock};
use jitney::session::LibraryId;

pub struct Lease {
    pub address: u64,
    token: [u8; Lease::SIZE as usize],
}

/// What is left of an engine.
pub struct Tenant {
    pub libraries: Vec<LibraryId>,
    pub leases: Vec<Lease>,
}

/// In the order that they are looked at.
static TENANTS: Mutex<VecDeque<Tenant>> = Mutex::new(VecDeque::new());

impl Lease {
    pub const SIZE: u64 = 16;

    /// # Safety
    /// That many bytes at the address are writable, and used for nothing else.
    pub unsafe fn write(address: u64) -> Result<Lease> {
        let random = os::random_bytes().map_err(|cause| error!(Io, "there are no random numbers: {cause}"))?;
        let token = std::array::from_fn(|index| random[index]);
        // SAFETY: the caller's promise.
        unsafe { (address as *mut [u8; Lease::SIZE as usize]).write(token) };
        Ok(Lease { address, token })
    }

    /// Where a sandbox does not let us look, it holds for good.
    fn holds(&self) -> bool {
        os::peek(self.address).map_or(true, |found| found == Some(self.token))
    }
}

impl Tenant {
    /// Frees it now, or when its last lease has ended.
    pub fn release(self) -> Result<()> {
        if self.leases.is_empty() {
            return self.evict();
        }
        // Most managers go with their engine.
        lock(&TENANTS).push_front(self);
        Ok(())
    }

    fn evict(self) -> Result<()> {
        let session = crate::runtime()?;
        Error::join(self.libraries.into_iter().map(|library| session.remove_library(library).map(drop)))
    }
}

/// Frees the tenants whose leases have ended. It stops after a few that are alive, so an engine costs the same however
/// many those are. That is more than an engine adds, so the dead stay in proportion to them.
pub fn collect() -> Result<()> {
    const SURVIVORS: usize = 4;
    let mut survivors = 0;
    while survivors < SURVIVORS {
        let Some(mut tenant) = lock(&TENANTS).pop_front() else { break };
        while tenant.leases.pop_if(|lease| !lease.holds()).is_some() {}
        if tenant.leases.is_empty() {
            tenant.evict()?;
        } else {
            lock(&TENANTS).push_back(tenant);
            survivors += 1;
        }
    }
    Ok(())
}
