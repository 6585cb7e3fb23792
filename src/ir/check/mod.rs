//! The checker, which stands in for LLVM's verifier.
//!
//! It holds IR to every rule that code depends on, so that the compiler can take those for granted. It says nothing
//! about what the readers drop, such as metadata.
//!
//! `globals.rs` has the rules for declarations, `operands.rs` those for one instruction by itself, and `flow.rs` those
//! that need the control flow graph.

mod dominators;
mod flow;
mod globals;
mod operands;

use self::flow::Flow;
use super::print::Printer;
use super::{Body, Constant, GlobalId, Module, Value};
use crate::error::{Code, Error, Result};

/// The rule that is broken.
type Verdict = Result<(), &'static str>;

/// In place of a rule: LLVM may be able to bring the call up to date.
const OLD_INTRINSIC: &str = "an intrinsic with parameters that it no longer has";

#[inline]
fn require(holds: bool, rule: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(rule) }
}

/// Checks one module.
#[derive(Default)]
pub(super) struct Checker {
    /// How many have been checked. Reading a body adds more.
    globals: usize,
    constants: usize,
    flow: Flow,
}

impl Checker {
    /// Checks whatever the module has gained since the last time.
    pub fn check_module(&mut self, module: &Module) -> Result<()> {
        let no_body = Body::default();
        while let Some((_, constant)) = module.constants.get_index(self.constants) {
            if let Constant::Expression(expression) = constant
                && let Err(rule) = operands::check(module, &no_body, expression.operation())
            {
                let value = Value::constant(self.constants as u32);
                let text = Printer::new(module, &no_body).excerpt_of_value(value);
                return Err(Error::new(Code::InvalidIr, rule).showing(text));
            }
            self.constants += 1;
        }
        while let Some(&global) = module.globals().get(self.globals) {
            globals::check(module, global)?;
            self.globals += 1;
        }
        Ok(())
    }

    /// Gives the first instruction that breaks a rule, and an error that has no place yet.
    pub fn find_fault(&mut self, module: &Module, function: GlobalId, body: &Body) -> Option<(u32, Error)> {
        let (instruction, rule) = self.flow.check(module, function, body).err()?;
        Some((instruction, Error::new(if rule == OLD_INTRINSIC { Code::Unsupported } else { Code::InvalidIr }, rule)))
    }
}
