//! The forms of `encode.rs` with all registers and ways to address memory, and the fixed code that is written with it.

use super::super::Features;
use super::super::encode::{Arithmetic, Assembler, Condition, LEA, POP, PUSH, Place, RAX, RSP, XMM0, op, sized, sse};
use super::super::sequences::{EXCHANGE_PAIR, LOAD_GUARD, LOAD_PAIR};
use super::super::statements::{self, Form, STATEMENTS, register_name};
use super::assert_same;
use crate::compile::baseline::lir::{Class, Register};

const SIZES: [(u8, char); 4] = [(1, 'b'), (2, 'w'), (4, 'l'), (8, 'q')];

#[derive(Default)]
struct Cases {
    features: Features,
    all: Vec<(String, Vec<u8>)>,
}

impl Cases {
    fn add(&mut self, text: String, write: impl FnOnce(&mut Assembler)) {
        let mut code = Assembler::default();
        code.features = self.features;
        write(&mut code);
        self.all.push((text, code.bytes));
    }
}

fn name(register: Register, size: u8) -> String {
    match register.checked_sub(XMM0) {
        Some(number) => format!("%{}mm{number}", if size == 32 { 'y' } else { 'x' }),
        None => format!("%{}", register_name(register, size).unwrap()),
    }
}

fn spell(place: Place, size: u8) -> String {
    match place {
        Place::Register(register) => name(register, size),
        Place::Memory(base, None, displacement) => format!("{displacement}({})", name(base, 8)),
        Place::Memory(base, Some((index, scale)), displacement) => {
            format!("{displacement}({},{},{})", name(base, 8), name(index, 8), 1 << scale)
        }
        _ => "0(%rip)".into(),
    }
}

/// Every base with every index, scale and size of displacement.
fn all_addresses(indices: impl Iterator<Item = Register> + Clone) -> impl Iterator<Item = Place> {
    let indices = indices.flat_map(|index| (0..4).map(move |scale| Some((index, scale)))).chain([None]);
    (0..16).flat_map(move |base| {
        indices.clone().flat_map(move |index| [0, 127, -128, 128, i32::MIN].map(|it| Place::Memory(base, index, it)))
    })
}

/// One for each way that memory bears on the prefixes.
fn some_addresses() -> [Place; 5] {
    let indexed = |base, index| Place::Memory(base, Some((index, 1)), -9);
    [Place::Memory(RSP, None, 0), Place::Memory(13, None, 0), indexed(1, 12), indexed(12, 5), Place::Pool(0)]
}

fn places(first: Register) -> impl Iterator<Item = Place> {
    (first..first + 16).map(Place::Register).chain(some_addresses())
}

fn pairs(first: Register, other: Register) -> impl Iterator<Item = (Register, Place)> {
    (first..first + 16).flat_map(move |register| places(other).map(move |place| (register, place)))
}

#[test]
fn every_address() {
    let mut cases = Cases::default();
    for (place, register) in all_addresses((0..16).filter(|&it| it != RSP)).zip((0..16).cycle()) {
        let (text, vector) = (spell(place, 8), XMM0 + register);
        cases.add(format!("lea {text}, {}", name(register, 8)), |code| code.emit(LEA, register, place));
        cases.add(format!("vmovups {text}, {}", name(vector, 32)), |code| code.load(32, vector, place));
    }
    // A gather's index is a vector, and its three registers differ.
    for place in all_addresses(XMM0..XMM0 + 16) {
        if let Place::Memory(_, Some((index, _)), _) = place {
            let (to, mask) = (index ^ 9, index ^ 2);
            cases.add(format!("vpgatherdd {}, {}, {}", name(mask, 16), spell(place, 8), name(to, 16)), |code| {
                code.emit_vex(op(0x0f3890, false).with_prefix(0x66), false, to, mask, place, None);
            });
        }
    }
    assert_same(&cases.all);
}

#[test]
fn general_registers_at_every_size() {
    use Arithmetic::*;
    let mut cases = Cases::default();
    for (size, suffix) in SIZES {
        for (register, place) in pairs(RAX, RAX) {
            let (own, other) = (name(register, size), spell(place, size));
            cases.add(format!("mov {own}, {other}"), |code| code.store(size, place, register));
            cases.add(format!("xadd {own}, {other}"), |code| code.emit(sized(0x0fc1, size), register, place));
            let load = if size < 4 { format!("movz{suffix}l") } else { "mov".into() };
            cases.add(format!("{load} {other}, {}", name(register, size.max(4))), |code| {
                code.load(size, register, place)
            });
        }
        for (place, number) in places(RAX).flat_map(|place| [0, -128, 127, 128, -30000].map(|it| (place, it))) {
            let (other, number) = (spell(place, size), if size == 1 { (number as i8).into() } else { number });
            cases.add(format!("mov{suffix} ${number}, {other}"), |code| code.store_immediate(size, place, number));
            for (operation, word) in
                [(Add, "add"), (Or, "or"), (And, "and"), (Subtract, "sub"), (Xor, "xor"), (Compare, "cmp")]
            {
                cases.add(format!("{word}{suffix} ${number}, {other}"), |code| {
                    code.arithmetic_immediate(operation, size, place, number)
                });
                if size >= 4 && number == 0 {
                    cases.add(format!("{word} {other}, {}", name(9, size)), |code| {
                        code.arithmetic(operation, size == 8, 9, place)
                    });
                }
            }
        }
    }
    for register in 0..16 {
        let (long, quad) = (name(register, 4), name(register, 8));
        cases.add(format!("push {quad}"), |code| code.in_opcode(PUSH, register));
        cases.add(format!("pop {quad}"), |code| code.in_opcode(POP, register));
        cases.add(format!("xor {long}, {long}"), |code| code.load_number(register, 0));
        cases.add(format!("mov $0xffffffff, {long}"), |code| code.load_number(register, 0xffff_ffff));
        for number in [-1i64, 1 << 32, -(1 << 31) - 1] {
            cases.add(format!("mov ${number}, {quad}"), |code| code.load_number(register, number as u64));
        }
    }
    assert_same(&cases.all);
}

#[test]
fn vector_registers_with_and_without_vex() {
    let mut cases = Cases::default();
    for (features, v) in [(Features::NONE, ""), (Features::AVX, "v")] {
        cases.features = features;
        for (to, from) in (0..32).flat_map(|to| (0..32).map(move |from| (to, from))) {
            let mnemonic = match (to >= XMM0, from >= XMM0) {
                (false, false) => "mov".into(),
                (true, true) => format!("{v}movaps"),
                _ => format!("{v}movq"),
            };
            cases.add(format!("{mnemonic} {}, {}", name(from, 8), name(to, 8)), |code| {
                code.copy_register(to, from, Class::Vector)
            });
        }
        for (register, place) in pairs(XMM0, XMM0) {
            let (own, other) = (name(register, 16), spell(place, 16));
            let source = if v.is_empty() { String::new() } else { format!("{own}, ") };
            cases.add(format!("{v}addsd {other}, {source}{own}"), |code| {
                code.emit_sse(sse(0x0f58, true), register, register, place)
            });
            for (size, mnemonic) in [(4, "movss"), (8, "movsd"), (16, "movups")] {
                if !matches!(place, Place::Register(_)) {
                    cases.add(format!("{v}{mnemonic} {other}, {own}"), |code| code.load(size, register, place));
                    cases.add(format!("{v}{mnemonic} {own}, {other}"), |code| code.store(size, place, register));
                }
            }
        }
    }
    // Each escape and each prefix, with and without the bit W and an immediate.
    let forms = [
        ("andnps", op(0x0f55, false), None),
        ("haddps", op(0x0f7c, false).with_prefix(0xf2), None),
        ("pshufb", op(0x0f3800, false).with_prefix(0x66), None),
        ("psllvq", op(0x0f3847, true).with_prefix(0x66), None),
        ("palignr $200,", op(0x0f3a0f, false).with_prefix(0x66), Some(200)),
    ];
    for (register, place) in pairs(XMM0, XMM0) {
        for (mnemonic, opcode, immediate) in forms {
            if mnemonic != "psllvq" {
                cases.add(format!("{mnemonic} {}, {}", spell(place, 16), name(register, 16)), |code| {
                    code.emit_with(opcode, register, place, immediate.unwrap_or(0).into(), immediate.is_some().into());
                });
            }
            for (source, size) in (XMM0..XMM0 + 16).zip([16, 32, 32].into_iter().cycle()) {
                let operands = [spell(place, size), name(source, size), name(register, size)].join(", ");
                cases.add(format!("v{mnemonic} {operands}"), |code| {
                    code.emit_vex(opcode, size == 32, register, source, place, immediate)
                });
            }
        }
        cases.add(format!("vmovshdup {}, {}", spell(place, 32), name(register, 32)), |code| {
            code.emit_vex(op(0x0f16, false).with_prefix(0xf3), true, register, 0, place, None);
        });
    }
    assert_same(&cases.all);
}

#[test]
fn the_upper_halves_of_512_bits() {
    let mut cases = Cases::default();
    for number in 0..8 {
        let (whole, slot) = (format!("%zmm{number}"), -4100);
        cases.add(format!("vextractf64x4 $1, {whole}, {slot}(%rbp)"), |code| code.move_upper_half(number, slot, true));
        cases.add(format!("vinsertf64x4 $1, {slot}(%rbp), {whole}, {whole}"), |code| {
            code.move_upper_half(number, slot, false)
        });
    }
    assert_same(&cases.all);
}

#[test]
fn conditions() {
    let mut cases = Cases::default();
    let all = [
        (Condition::BELOW, "b"),
        (Condition::EQUAL, "e"),
        (Condition::NOT_ABOVE, "na"),
        (Condition::PARITY, "p"),
        (Condition::LESS, "l"),
        (Condition::NOT_GREATER, "ng"),
        (Condition::LESS.negated_if(true), "nl"),
    ];
    for (Condition(code), suffix) in all {
        let opcode = op(0x0f90 | u32::from(code), false).on_bytes();
        cases.add(format!("set{suffix} %sil"), |code| code.emit(opcode, 0, Place::Register(6)));
    }
    assert_same(&cases.all);
}

#[test]
fn sequences_and_the_statements_of_inline_assembly() {
    let mut texts =
        vec!["lock xaddl %eax, (%rbx)".into(), "lock\norq $0, -64(%rsp)".into(), "rep; nop".into(), "int $3".into()];
    for &(mnemonic, form) in STATEMENTS {
        for ((size, suffix), register) in SIZES.into_iter().flat_map(|size| (1..16).map(move |it| (size, it))) {
            let (own, memory) = (name(register, size), format!("-8({})", name(register, 8)));
            texts.extend(match form {
                Form::Plain(_) => vec![mnemonic.into()],
                Form::Update(0x0100..) => {
                    vec![format!("{mnemonic} {own}, {memory}"), format!("{mnemonic} {own}, {own}")]
                }
                Form::Update(_) => {
                    vec![format!("{mnemonic} {own}, {memory}"), format!("{mnemonic}{suffix} {memory}, {own}")]
                }
                Form::Immediate(..) if size > 1 => {
                    vec![format!("{mnemonic} $13, {own}"), format!("{mnemonic}{suffix} $2, {memory}")]
                }
                Form::Swap if size >= 4 => vec![format!("{mnemonic} {own}")],
                Form::Set(_) if size == 1 => vec![format!("{mnemonic} {own}"), format!("{mnemonic} {memory}")],
                Form::OnMemory(..) => vec![format!("{mnemonic} {memory}")],
                _ => Vec::new(),
            });
        }
    }
    let statements = texts.into_iter().map(|text| (statements::assemble(&text, false).expect(&text), text));
    let sequences = [LOAD_GUARD, EXCHANGE_PAIR, LOAD_PAIR].map(|it| (it.text.into(), it.code.into()));
    assert_same(&Vec::from_iter(statements.map(|(code, text)| (text, code)).chain(sequences)));
}
