//! The calls that one side has sent and awaits.
//!
//! In process, code that calls back into the session does so on the thread that ran it, which is how the session knows
//! not to make a constructor wait for itself. To keep that across the wire, an executor's call names in its sequence
//! number the controller's call that it is *nested* in. To LLVM a sequence number means nothing.

use hashbrown::HashMap;

use super::Frame;
use crate::error::{Error, Result, error};
use crate::os::ThreadId;

/// Set in the sequence number of a nested call, whose other bits are the outer call's.
const NESTED: u64 = 1 << 63;

/// Matches results to calls by sequence number. Its owner provides the lock and wakes the callers.
#[derive(Default)]
pub struct Calls {
    pending: HashMap<u64, Pending>,
    sent: u64,
    /// Why the connection ended. It is the outcome of every call that has no result.
    pub ending: Option<Error>,
}

struct Pending {
    caller: ThreadId,
    result: Option<Vec<u8>>,
}

impl Calls {
    /// The sequence number for a new call. `outer` is that of the peer's call which this thread is running.
    pub fn begin(&mut self, outer: Option<u64>) -> Result<u64> {
        self.ending.clone().map_or(Ok(()), Err)?;
        let nested = outer.map(|outer| outer | NESTED).filter(|nested| !self.pending.contains_key(nested));
        let sequence = nested.unwrap_or(self.sent);
        self.pending.insert(sequence, Pending { caller: ThreadId::current(), result: None });
        self.sent += 1;
        Ok(sequence)
    }

    /// The thread that is waiting for the call which a call of the peer's is nested in.
    pub fn outer_caller(&self, sequence: u64) -> Option<ThreadId> {
        self.pending.get(&sequence.checked_sub(NESTED)?).map(|outer| outer.caller)
    }

    /// Forgets a call that could not be sent.
    pub fn cancel(&mut self, sequence: u64) {
        self.pending.remove(&sequence);
    }

    /// Keeps a result for its caller.
    pub fn deliver(&mut self, frame: Frame) -> Result<()> {
        let slot = self.pending.get_mut(&frame.sequence).map(|it| &mut it.result).filter(|result| result.is_none());
        *slot.ok_or_else(|| error!(Disconnected, "the peer sent a result that no call awaits"))? = Some(frame.payload);
        Ok(())
    }

    /// The outcome of a call, once it has one.
    pub fn take(&mut self, sequence: u64) -> Option<Result<Vec<u8>>> {
        let result = self.pending.get_mut(&sequence).and_then(|it| it.result.take());
        let outcome = match result {
            Some(result) => Ok(result),
            None => Err(self.ending.clone()?),
        };
        self.cancel(sequence);
        Some(outcome)
    }
}
