//! Has LLVM make the later versions of a tiered module, from its original bytes.

use std::sync::{Arc, Mutex};

use super::module::StubbedModule;
use crate::compile::Split;
use crate::compile::counters::Header;
use crate::compile::request::PieceRequest;
use crate::error::{Result, error};
use crate::os::lock;
use crate::session::Session;

/// What only a tiered module of IR has.
pub struct Tiered {
    /// Text or bitcode.
    pub original: Arc<[u8]>,
    /// For each object of version 1.
    pub header: Header,
    /// LLVM's reading of the original, once this process has needed it.
    pub split: Mutex<Option<Arc<Split>>>,
}

impl StubbedModule {
    pub fn tiered(&self) -> Result<&Tiered> {
        self.tiered.as_ref().ok_or_else(|| error!(InvalidArgument, "Jitney has no IR of the module"))
    }

    /// The object that a request describes.
    pub fn make_piece(&self, session: &Session, request: &PieceRequest) -> Result<Vec<u8>> {
        let split = self.split_original(session)?;
        session.driver().compile_request(&split, request, self.compile_options(), &|| self.tiers.is_cancelled())
    }

    /// Only the module's task calls this.
    pub fn split_original(&self, session: &Session) -> Result<Arc<Split>> {
        let tiered = self.tiered()?;
        if let Some(split) = lock(&tiered.split).clone() {
            return Ok(split);
        }
        let split = Arc::new(session.driver().split_original(&tiered.original, self.compile_options())?);
        Ok(lock(&tiered.split).insert(split).clone())
    }
}
