//! Serves orders with LLVM, in whichever process, and keeps the modules that it has read for the next ones.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use super::order::{Order, Piece, Settings};
use crate::compile::{CompileOptions, Driver, Split};
use crate::error::{Code, Result};
use crate::os::{Headroom, lock};

/// Modules are kept until their originals come to more than this, or they are more than this many. LLVM's form of one
/// is some ten times as large.
const MOST_BYTES: usize = 64 << 20;
const MOST_MODULES: usize = 64;

pub struct Workbench {
    driver: Driver,
    /// The one that was used last is last.
    modules: VecDeque<Module>,
}

struct Module {
    id: (u64, u64),
    size: usize,
    split: Split,
}

impl Workbench {
    pub fn new(settings: Settings, headroom: Headroom) -> Workbench {
        Workbench { driver: settings.driver(headroom, Arc::default()), modules: VecDeque::new() }
    }

    /// Whether an order for it can do without its original.
    pub fn has(&self, module: (u64, u64)) -> bool {
        self.modules.iter().any(|it| it.id == module)
    }

    pub fn serve(&mut self, order: &Order, is_cancelled: &dyn Fn() -> bool) -> Piece {
        let warnings = Arc::<Mutex<Vec<Vec<u8>>>>::default();
        let collected = warnings.clone();
        let on_warning = Some(Arc::new(move |text: &[u8]| lock(&collected).push(text.to_vec())) as _);
        let object = self.compile(order, &CompileOptions { on_warning, ..order.options.clone() }, is_cancelled);
        let warnings = std::mem::take(&mut *lock(&warnings));
        Piece { object, warnings, nanoseconds: self.driver.timers.take() }
    }

    fn compile(&mut self, order: &Order, options: &CompileOptions, is_cancelled: &dyn Fn() -> bool) -> Result<Vec<u8>> {
        let position = self.modules.iter().position(|it| it.id == order.module);
        let module = match position.and_then(|position| self.modules.remove(position)) {
            Some(module) => module,
            None => {
                self.make_room(order.original.len());
                let split = self.driver.split_original(&order.original, options, false)?;
                Module { id: order.module, size: order.original.len(), split }
            }
        };
        let object = self.driver.compile_request(&module.split, &order.request, options, is_cancelled);
        // A fatal error of LLVM's may have left it in any state.
        if object.as_ref().err().is_none_or(|failure| failure.code() == Code::Unsupported) {
            self.modules.push_back(module);
        }
        object
    }

    fn make_room(&mut self, size: usize) {
        let mut total = size + self.modules.iter().map(|it| it.size).sum::<usize>();
        while (total > MOST_BYTES || self.modules.len() >= MOST_MODULES)
            && let Some(oldest) = self.modules.pop_front()
        {
            total -= oldest.size;
        }
    }
}
