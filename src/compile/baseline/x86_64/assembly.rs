//! Gives the operands of inline assembly their registers, and puts their names into its text.
//!
//! Each operand that may be anywhere gets a register of its own, so an output is never written over an input that is
//! still needed. An operand in memory gets one for its address.

use std::fmt::Write;

use super::Lowering;
use super::encode::{R8, R9, R10, R11, RAX, RBP, RCX, RDI, RDX, RSI, RSP, XMM0};
use super::statements::{assemble, register_name, register_named, statements};
use crate::compile::baseline::lir::{Operand, Register};

/// In the order in which they are handed out.
const POOL: [Register; 8] = [RSI, RDI, R8, R9, R10, RCX, RDX, RAX];

/// One operand of inline assembly.
#[derive(Clone, Copy)]
pub struct AssemblyOperand<'a> {
    /// LLVM's constraint, without its marks: `r`, `{ax}`, `imr`, or the number of an output.
    pub code: &'a str,
    /// Of its value, in bytes.
    pub size: u8,
    pub is_output: bool,
    /// It is in memory, and `value` is its address.
    pub is_in_memory: bool,
    /// An output in a register has one only afterwards.
    pub value: Operand,
}

#[derive(Clone, Copy)]
enum Location {
    Register(Register),
    Memory(Register),
    Number(i64),
}

pub fn is_blank(template: &str) -> bool {
    statements(template).is_some_and(|all| all.is_empty())
}

pub fn fixed_register(code: &str) -> Option<Register> {
    let name = code.strip_prefix('{')?.strip_suffix('}')?;
    let vector = ["xmm", "ymm", "zmm"].iter().find_map(|prefix| name.strip_prefix(prefix)?.parse::<u8>().ok());
    vector.filter(|&number| number < 16).map(|number| XMM0 + number).or_else(|| Some(register_named(name)?.0))
}

impl Lowering<'_> {
    pub fn assembly(
        &mut self,
        (template, is_intel): (&str, bool),
        operands: &mut [AssemblyOperand],
        clobbers: &[&str],
    ) -> Option<()> {
        let mut taken = 0u64;
        for &clobber in
            clobbers.iter().filter(|it| !matches!(**it, "{memory}" | "{cc}" | "{flags}" | "{dirflag}" | "{fpsr}"))
        {
            taken |= 1 << fixed_register(clobber)?;
        }
        taken |= operands.iter().filter_map(|it| fixed_register(it.code)).fold(0, |all, register| all | 1 << register);
        let mut locations = Vec::with_capacity(operands.len());
        for operand in operands.iter() {
            locations.push(locate(operand, &locations, &mut taken)?);
        }
        let mut text = expand(template, is_intel, operands, &locations)?;
        let (mut arguments, mut outputs) = (Vec::new(), Vec::new());
        for (index, (operand, &location)) in operands.iter().zip(&locations).enumerate() {
            match location {
                Location::Register(register) if operand.is_output => {
                    outputs.push((index, register));
                    if let Some(condition) = flag_of(operand.code) {
                        let byte = register_name(register, 1)?;
                        write!(text, "\nset{condition} %{byte}").ok()?;
                    }
                }
                Location::Register(register) | Location::Memory(register) => arguments.push((register, operand.value)),
                Location::Number(_) => {}
            }
        }
        let are_usable = are_usable(arguments.iter().map(|it| it.0)) && are_usable(outputs.iter().map(|it| it.1));
        if !are_usable || taken & (1 << RSP | 1 << RBP) != 0 {
            return None;
        }
        self.in_registers(&assemble(&text, is_intel)?, &arguments, taken);
        outputs.iter().for_each(|&(index, register)| operands[index].value = self.result_in(register));
        for flag in operands.iter_mut().filter(|it| flag_of(it.code).is_some()) {
            flag.value = self.mask(flag.value, 8);
        }
        Some(())
    }
}

/// Whether they differ, and leave the allocator %r11 for moving values into place.
fn are_usable(mut registers: impl Iterator<Item = Register>) -> bool {
    registers.try_fold(1u64 << R11, |seen, it| (seen & 1 << it == 0).then_some(seen | 1 << it)).is_some()
}

/// The condition that an output such as `=@ccz` stands for.
fn flag_of(code: &str) -> Option<&str> {
    code.strip_prefix("{@cc")?.strip_suffix('}')
}

fn locate(operand: &AssemblyOperand, earlier: &[Location], taken: &mut u64) -> Option<Location> {
    let (code, allows) = (operand.code, |letters: &str| operand.code.chars().any(|it| letters.contains(it)));
    let mut free = || POOL.into_iter().find(|&it| *taken & 1 << it == 0).inspect(|&it| *taken |= 1 << it);
    if operand.is_in_memory {
        return free().map(Location::Memory);
    } else if let Some(register) = fixed_register(code) {
        return (register < XMM0).then_some(Location::Register(register));
    } else if let Ok(output) = code.parse::<usize>() {
        return earlier.get(output).copied().filter(|it| matches!(it, Location::Register(_)) && !operand.is_output);
    }
    match operand.value {
        _ if flag_of(code).is_some() && operand.is_output => free().map(Location::Register),
        _ if !code.bytes().all(|it| b"rqimnoeIJN".contains(&it)) => None,
        // LLVM would print a constant with its sign, and an instruction may then use more of it than its own size.
        Operand::Constant(number) if allows("ine") && operand.size < 8 && number >> (8 * operand.size - 1) != 0 => None,
        _ if allows("rq") => free().map(Location::Register),
        Operand::Constant(number @ ..0x80) if !operand.is_output && allows("ine") => {
            Some(Location::Number(number as i64))
        }
        _ => None,
    }
}

/// A template has `$0` or `${0:k}` for an operand, `$$` for a dollar, and `$(this$|that$)` for the two syntaxes.
fn expand(template: &str, is_intel: bool, operands: &[AssemblyOperand], locations: &[Location]) -> Option<String> {
    let (mut text, mut rest, mut variant) = (String::new(), template, None);
    loop {
        let is_shown = variant.is_none_or(|variant| variant == usize::from(is_intel));
        let (plain, escape) = rest.split_once('$').map_or((rest, None), |(plain, after)| (plain, Some(after)));
        text.push_str(if is_shown { plain } else { "" });
        let Some(escape) = escape else { return Some(text) };
        let length = match escape.bytes().next()? {
            b'{' => escape.find('}')? + 1,
            b'0'..=b'9' => escape.bytes().take_while(u8::is_ascii_digit).count(),
            _ => 1,
        };
        let word;
        (word, rest) = escape.split_at_checked(length)?;
        match word {
            "(" => variant = Some(0),
            "|" => variant = Some(variant? + 1),
            ")" => variant = None,
            _ if !is_shown => {}
            "$" => text.push('$'),
            _ => {
                let word = word.trim_matches(['{', '}']);
                let (index, modifier) = word.split_once(':').unwrap_or((word, ""));
                let index: usize = index.parse().ok()?;
                let sizes = [("", operands.get(index)?.size), ("b", 1), ("w", 2), ("k", 4), ("q", 8)];
                let size = sizes.iter().find(|it| it.0 == modifier)?.1;
                match locations[index] {
                    Location::Register(register) => write!(text, "%{}", register_name(register, size)?),
                    Location::Memory(register) => write!(text, "(%{})", register_name(register, 8)?),
                    Location::Number(number) => write!(text, "${number}"),
                }
                .ok()?;
            }
        }
    }
}
