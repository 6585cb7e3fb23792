//! Inline assembly.

use super::{Lanes, Translator};
use crate::compile::baseline::{Result, refuse};
use crate::ir::{Assembly, Operation, Type};

impl Translator<'_, '_> {
    pub(super) fn inline_assembly(&mut self, it: Operation, assembly: &Assembly) -> Result<Lanes> {
        // Nothing is ever moved or kept across a barrier.
        if is_barrier(assembly) && it.ty == Type::VOID { Ok(0) } else { refuse("inline assembly") }
    }
}

/// Whether inline assembly only stands in the optimizer's way. Even with no text it can copy: an input that is tied to an
/// output reaches that, unless both are the same memory.
fn is_barrier(assembly: &Assembly) -> bool {
    let copies = |constraint: &[u8]| match constraint {
        [b'=', ..] => !matches!(constraint, b"=*m" | b"=*&m"),
        [b'~', ..] => false,
        _ => !constraint.contains(&b'{') && constraint.iter().any(u8::is_ascii_digit),
    };
    assembly.text.trim_ascii().is_empty() && !assembly.constraints.split(|&byte| byte == b',').any(copies)
}
