//! Operations on scalars that have no instruction in the low-level IR, and the little inline assembly that is known here.

use super::Lowering;
use super::encode::{BREAKPOINT, DMB_ISH, DMB_ISHLD, FP, LR, SP, V0, XPACLRI};
use super::machine::Form;
use crate::compile::baseline::lir::{Class, Inst, Operand, Register, Unary};
use crate::compile::baseline::lower::{POINTER, Scalar};
use crate::compile::baseline::target::AssemblyOperand;

pub const FCVT_FROM_HALF: u32 = 0x1ee2_4000;
pub const FCVT_TO_HALF: u32 = 0x1e23_c000;

/// Those of spin locks and barriers. None has an operand.
pub const STATEMENTS: [(&str, u32); 8] = [
    ("nop", 0xd503_201f),
    ("yield", 0xd503_203f),
    ("isb", 0xd503_3fdf),
    ("isb sy", 0xd503_3fdf),
    ("dmb ish", DMB_ISH),
    ("dmb ishld", DMB_ISHLD),
    ("dmb ishst", 0xd503_3abf),
    ("brk #0xf000", BREAKPOINT),
];

/// Those of inline assembly, without its comments that run to the end of a line.
pub fn statements(template: &str) -> impl Iterator<Item = &str> {
    let lines = template.lines().flat_map(|line| line.split("//").take(1));
    lines.flat_map(|line| line.split(';')).map(str::trim).filter(|statement| !statement.is_empty())
}

pub fn fixed_register(code: &str) -> Option<Register> {
    match code.strip_prefix('{')?.strip_suffix('}')?.to_ascii_lowercase().as_str() {
        "fp" => Some(FP),
        "lr" => Some(LR),
        "sp" | "wsp" => Some(SP),
        name => {
            let (kind, number) = name.split_at_checked(1)?;
            let number = number.parse().ok().filter(|&number: &Register| number < 32)?;
            Some(if matches!(kind, "x" | "w" | "r") { number } else { V0 + number })
        }
    }
}

impl Lowering<'_> {
    pub fn assembly(
        &mut self,
        (template, _): (&str, bool),
        operands: &mut [AssemblyOperand],
        clobbers: &[&str],
    ) -> Option<()> {
        if !operands.is_empty() || clobbers.iter().any(|clobber| !matches!(*clobber, "{memory}" | "{cc}")) {
            return None;
        }
        let encode = |statement: &str| {
            let is_it = |known: &str| known.split(' ').eq(statement.split_whitespace());
            STATEMENTS.iter().find(|it| is_it(it.0)).map(|it| it.1.to_le_bytes())
        };
        let code = statements(template).map(encode).collect::<Option<Vec<_>>>()?;
        self.inline(code.as_flattened(), &[], 0);
        Some(())
    }

    pub fn has_unary(&self, _: Unary) -> bool {
        true
    }

    pub fn fuses(&self, scalar: Scalar) -> bool {
        let features = self.function.features.aarch64;
        features.fuses
            && (matches!(scalar, Scalar::Float | Scalar::Double) || (scalar == Scalar::Half && features.has_halves))
    }

    pub fn stack_guard(&mut self) -> Operand {
        let symbol = self.runtime_symbol("__stack_chk_guard");
        self.function.stack_guard = Some(symbol);
        let address = self.define(|to| Inst::FarAddress { to, symbol });
        self.load(POINTER, address).low
    }

    /// Even a function that signs nothing may look at the frame of one that does.
    pub fn plain_return_address(&mut self, saved: Operand) -> Operand {
        self.emit(XPACLRI, Form::OnLink, Class::Integer, &[saved])
    }

    pub fn converts_halves(&self) -> bool {
        true
    }

    pub fn widen_half(&mut self, half: Operand) -> Operand {
        self.emit(FCVT_FROM_HALF, Form::Plain, Class::Float, &[half])
    }

    pub fn narrow_to_half(&mut self, float: Operand) -> Operand {
        let half = self.emit(FCVT_TO_HALF, Form::Plain, Class::Float, &[float]);
        self.mask(half, 16)
    }
}
