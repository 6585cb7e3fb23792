//! Assembles the few instructions that the inline assembly of common headers has.
//!
//! None of them branches or names a symbol, so their code is a plain string of bytes. Any other text gives `None`, and is
//! left to LLVM's assembler, which also words the errors.

use super::encode::{Assembler, Place, op, sized};
use crate::compile::baseline::lir::Register;

/// For each size in bytes, the general registers in the order of their numbers.
#[rustfmt::skip]
const NAMES: [(u8, [&str; 16]); 4] = [
    (1, ["al", "cl", "dl", "bl", "spl", "bpl", "sil", "dil", "r8b", "r9b", "r10b", "r11b", "r12b", "r13b", "r14b", "r15b"]),
    (2, ["ax", "cx", "dx", "bx", "sp", "bp", "si", "di", "r8w", "r9w", "r10w", "r11w", "r12w", "r13w", "r14w", "r15w"]),
    (4, ["eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi", "r8d", "r9d", "r10d", "r11d", "r12d", "r13d", "r14d", "r15d"]),
    (8, ["rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15"]),
];

/// What operands an instruction takes. An opcode is that for over a byte, and a second number is its extension.
#[derive(Clone, Copy)]
pub(super) enum Form {
    Plain(&'static [u8]),
    /// Applies to the next instruction, on this line or another.
    Prefix(u8),
    /// From a register to a register or memory.
    Update(u32),
    /// From a signed byte to a register or memory.
    Immediate(u32, u8),
    /// The register is part of the opcode.
    Swap,
    /// Sets a byte by a condition.
    Set(u8),
    OnMemory(u32, u8),
}

#[rustfmt::skip]
pub(super) const STATEMENTS: &[(&str, Form)] = {
    use Form::*;
    &[
        ("lock", Prefix(0xf0)), ("rep", Prefix(0xf3)),
        ("nop", Plain(&[0x90])), ("pause", Plain(&[0xf3, 0x90])), ("int3", Plain(&[0xcc])), ("ud2", Plain(&[0x0f, 0x0b])),
        ("lfence", Plain(&[0x0f, 0xae, 0xe8])), ("mfence", Plain(&[0x0f, 0xae, 0xf0])), ("sfence", Plain(&[0x0f, 0xae, 0xf8])),
        ("cpuid", Plain(&[0x0f, 0xa2])), ("xgetbv", Plain(&[0x0f, 0x01, 0xd0])),
        ("rdtsc", Plain(&[0x0f, 0x31])), ("rdtscp", Plain(&[0x0f, 0x01, 0xf9])),
        ("mov", Update(0x89)), ("add", Update(0x01)), ("or", Update(0x09)),
        ("xchg", Update(0x87)), ("xadd", Update(0x0fc1)), ("cmpxchg", Update(0x0fb1)),
        ("add", Immediate(0x83, 0)), ("or", Immediate(0x83, 1)),
        ("rol", Immediate(0xc1, 0)), ("ror", Immediate(0xc1, 1)), ("shl", Immediate(0xc1, 4)),
        ("bswap", Swap),
        ("setc", Set(2)), ("setb", Set(2)), ("setz", Set(4)), ("sete", Set(4)), ("setnz", Set(5)), ("setne", Set(5)),
        ("fldcw", OnMemory(0xd9, 5)), ("fnstcw", OnMemory(0xd9, 7)),
        ("ldmxcsr", OnMemory(0x0fae, 2)), ("stmxcsr", OnMemory(0x0fae, 3)), ("clflush", OnMemory(0x0fae, 7)),
        ("prefetchnta", OnMemory(0x0f18, 0)), ("prefetcht0", OnMemory(0x0f18, 1)),
    ]
};

#[derive(Clone, Copy)]
enum Argument {
    /// With its size.
    Register(Register, u8),
    Memory(Register, i32),
    Number(i64),
}

pub fn register_name(register: Register, size: u8) -> Option<&'static str> {
    NAMES.iter().find(|it| it.0 == size)?.1.get(usize::from(register)).copied()
}

/// A general register, and its size.
pub fn register_named(name: &str) -> Option<(Register, u8)> {
    NAMES.iter().find_map(|(size, names)| Some((names.iter().position(|&it| it == name)? as Register, *size)))
}

/// The statements of a text, without comments. There is none if a comment does not end.
pub fn statements(text: &str) -> Option<Vec<String>> {
    let (mut bare, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("/*") {
        bare.push_str(before);
        rest = after.split_once("*/")?.1;
    }
    bare.push_str(rest);
    let parts = bare.lines().flat_map(|line| line.split('#').take(1)).flat_map(|line| line.split(';'));
    Some(parts.map(|part| part.trim().to_ascii_lowercase()).filter(|part| !part.is_empty()).collect())
}

/// Intel's syntax differs here only in the order of the operands, and in its bare registers.
pub fn assemble(text: &str, is_intel: bool) -> Option<Vec<u8>> {
    let mut code = Assembler::default();
    statements(text)?.iter().try_for_each(|statement| code.statement(statement, is_intel))?;
    Some(code.bytes)
}

impl Assembler {
    fn statement(&mut self, mut text: &str, is_intel: bool) -> Option<()> {
        let (mut word, mut rest) = split_word(text);
        while let Some((_, Form::Prefix(prefix))) = STATEMENTS.iter().find(|it| it.0 == word) {
            self.put(&[*prefix]);
            text = rest;
            (word, rest) = split_word(text);
        }
        let fields = rest.split(',').map(str::trim).filter(|_| !rest.is_empty());
        match (word, rest) {
            ("", _) => return Some(()),
            // It only pads with instructions that do nothing.
            (".p2align" | ".align" | ".balign", _) => return number(rest).map(drop),
            (".byte", _) => {
                return { fields }.try_for_each(|it| u8::try_from(number(it)?).ok().map(|it| self.put(&[it])));
            }
            ("int", "$3") => return self.statement("int3", is_intel),
            _ => {}
        }
        let mut arguments = fields.map(|field| argument(field, is_intel)).collect::<Option<Vec<_>>>()?;
        if is_intel {
            arguments.reverse();
        }
        STATEMENTS.iter().find_map(|&(mnemonic, form)| {
            let suffix = match word.strip_prefix(mnemonic)? {
                "" => None,
                letter => Some(1 << ["b", "w", "l", "q"].iter().position(|&it| it == letter)?),
            };
            self.instruction(form, suffix, &arguments)
        })
    }

    /// Writes nothing if the arguments do not fit the form.
    fn instruction(&mut self, form: Form, suffix: Option<u8>, arguments: &[Argument]) -> Option<()> {
        use Argument::*;
        let registers = arguments.iter().filter_map(|it| if let Register(_, size) = *it { Some(size) } else { None });
        let mut sizes = suffix.into_iter().chain(registers);
        let size = sizes.next();
        if sizes.any(|other| Some(other) != size) {
            return None;
        }
        match (form, arguments, size) {
            (Form::Plain(code), [], None) => self.put(code),
            (Form::Update(code), &[Register(from, _), to], Some(size)) => {
                self.emit(sized(code, size), from, place(to)?)
            }
            (Form::Update(code @ (0x01 | 0x09 | 0x87 | 0x89)), &[from, Register(to, _)], Some(size)) => {
                // This bit of the opcode turns the operands round. An exchange has it already.
                self.emit(sized(code | 2, size), to, place(from)?);
            }
            (Form::Immediate(code, extension), &[Number(number @ -128..128), to], Some(size @ 2..)) => {
                self.emit_with(sized(code, size), extension, place(to)?, number as i32, 1);
            }
            (Form::Swap, &[Register(register, _)], Some(size @ 4..)) => {
                let rex = u8::from(size == 8) << 3 | register >> 3;
                self.put(&[0x40 | rex, 0x0f, 0xc8 | register & 7][usize::from(rex == 0)..]);
            }
            (Form::Set(condition), &[to], None | Some(1)) => {
                self.emit(op(0x0f90 | u32::from(condition), false).on_bytes(), 0, place(to)?);
            }
            (Form::OnMemory(code, extension), &[memory @ Memory(..)], None) => {
                self.emit(op(code, false), extension, place(memory)?);
            }
            _ => return None,
        }
        Some(())
    }
}

fn split_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

fn argument(text: &str, is_intel: bool) -> Option<Argument> {
    let register = |text: &str| register_named(text.strip_prefix('%').or(is_intel.then_some(text))?);
    if let Some(digits) = text.strip_prefix('$') {
        return number(digits).map(Argument::Number);
    }
    let Some((displacement, base)) = text.strip_suffix(')').and_then(|it| it.split_once('(')) else {
        return register(text).map(|(register, size)| Argument::Register(register, size));
    };
    let displacement = if displacement.is_empty() { 0 } else { number(displacement)?.try_into().ok()? };
    register(base).filter(|it| it.1 == 8).map(|(base, _)| Argument::Memory(base, displacement))
}

fn place(argument: Argument) -> Option<Place> {
    match argument {
        Argument::Register(register, _) => Some(Place::Register(register)),
        Argument::Memory(base, displacement) => Some(Place::Memory(base, None, displacement)),
        Argument::Number(_) => None,
    }
}

fn number(text: &str) -> Option<i64> {
    match text.strip_prefix("0x") {
        Some(digits) => i64::from_str_radix(digits, 16).ok(),
        // With a zero in front it would be octal.
        None => text.parse().ok().filter(|number: &i64| number.to_string() == text),
    }
}
