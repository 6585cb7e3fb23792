//! The calls that one side has sent and awaits.

use hashbrown::HashMap;

use super::Frame;
use crate::error::{Error, Result, error};

/// Matches results to calls by sequence number. Its owner provides the lock and wakes the callers.
#[derive(Default)]
pub struct Calls {
    results: HashMap<u64, Option<Vec<u8>>>,
    sent: u64,
    /// Why the connection ended. It is the outcome of every call that has no result.
    pub ending: Option<Error>,
}

impl Calls {
    /// The sequence number for a new call.
    pub fn begin(&mut self) -> Result<u64> {
        self.ending.clone().map_or(Ok(()), Err)?;
        self.results.insert(self.sent, None);
        self.sent += 1;
        Ok(self.sent - 1)
    }

    /// Forgets a call that could not be sent.
    pub fn cancel(&mut self, sequence: u64) {
        self.results.remove(&sequence);
    }

    /// Keeps a result for its caller.
    pub fn deliver(&mut self, frame: Frame) -> Result<()> {
        let slot = self.results.get_mut(&frame.sequence).filter(|result| result.is_none());
        *slot.ok_or_else(|| error!(Disconnected, "the peer sent a result that no call awaits"))? = Some(frame.payload);
        Ok(())
    }

    /// The outcome of a call, once it has one.
    pub fn take(&mut self, sequence: u64) -> Option<Result<Vec<u8>>> {
        let result = self.results.get_mut(&sequence).and_then(Option::take);
        result.map(Ok).or_else(|| self.ending.clone().map(Err)).inspect(|_| self.cancel(sequence))
    }
}
