//! What running code tells this layer, and who answers.

use std::sync::Arc;

use super::Tiers;
use super::reexports::REEXPORT;
use super::stubs::{Message, Target, answer_upcalls};
use crate::error::Result;
use crate::executor::DOORBELL_UPCALL;
use crate::os::{background, holding};
use crate::session::Session;

/// A message with this bit asks for the body of a function, by its index. One without says that something is hot.
const FIRST_CALL: u64 = 1 << 62;

/// Where the stub of a function leads that has no body yet.
pub fn first_call_target(module: u64, function: u32) -> Target<'static> {
    Target::Lazy { receiver: module, message: Message::Word(FIRST_CALL + u64::from(function)) }
}

impl Tiers {
    /// Must come before any code can make an upcall.
    pub(super) fn listen(self: &Arc<Self>, session: &Session) -> Result<()> {
        background::prepare();
        let tiers = self.clone();
        answer_upcalls(session, move |module, message| tiers.answer(module, message))
    }

    fn answer(self: &Arc<Self>, module: u64, message: u64) -> u64 {
        if (module, message) == DOORBELL_UPCALL {
            self.answer_doorbell();
            return 0;
        }
        if module >= REEXPORT {
            return self.resolve_reexport(module - REEXPORT, message);
        }
        let Some(module) = self.module(module) else { return 0 };
        holding(module, |module| {
            match message {
                FIRST_CALL.. => return module.first_call((message - FIRST_CALL) as u32),
                _ => self.run_as_task(|session| module.attend(session)),
            }
            0
        })
    }
}
