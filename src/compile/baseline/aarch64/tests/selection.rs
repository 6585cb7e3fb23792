//! What running the code under an emulator cannot show: that atomics have their ordering, and that instructions are folded.

use super::super::encode::Assembler;
use super::super::{Generator, counters};
use super::disassemble;
use crate::compile::baseline::lir::Operand::{self, Constant};
use crate::compile::baseline::lir::Ordering::{self, *};
use crate::compile::baseline::lir::{Binary, Class, Inst, Relation};
use crate::compile::baseline::lower::{Builder, Scalar, Update, ZERO};
use crate::os::Arch;

#[derive(Default)]
struct Cases(Vec<(String, Vec<u8>)>);

impl Cases {
    /// `wanted` lists the mnemonics between the prologue and the end.
    fn add(&mut self, wanted: &str, has_lse: bool, write: impl FnOnce(&mut Builder, [Operand; 3]) -> Operand) {
        const PROLOGUE: usize = 8;
        let (mut builder, mut generator) = (Builder::default(), Generator::default());
        builder.begin_function();
        (builder.function.architecture.0, builder.function.features.aarch64.has_lse) = (Arch::AArch64, has_lse);
        let inputs = [0, 1, 2].map(|register| builder.incoming_as(Class::Integer, register));
        let result = write(&mut builder, inputs);
        builder.push(Inst::Keep(result));
        builder.push(Inst::Trap);
        let code = generator.compile(&mut builder.function).map_err(|it| it.construct).unwrap();
        self.0.push((wanted.into(), code.bytes[PROLOGUE..code.size as usize - 4].into()));
    }

    fn check(&self) {
        for ((wanted, _), listing) in self.0.iter().zip(disassemble(self.0.iter().map(|it| &*it.1))) {
            let mnemonics = Vec::from_iter(listing.split("; ").filter_map(|it| it.split(' ').next()));
            assert_eq!(mnemonics.join(" "), *wanted, "{listing}");
        }
    }
}

#[test]
fn atomics_have_their_ordering() {
    let mut cases = Cases::default();
    let orderings: [(Ordering, _, _); 5] = [
        (Monotonic, "", ""),
        (Acquire, "a", ""),
        (Release, "", "l"),
        (AcquireRelease, "a", "l"),
        (SequentiallyConsistent, "a", "l"),
    ];
    for (bits, s) in [(8, "b"), (16, "h"), (32, ""), (64, "")] {
        let (scalar, size) = (Scalar::Integer(bits), bits / 8);
        for (ordering, a, l) in orderings {
            let (load, store) = (format!("ld{a}xr{s}"), format!("st{l}xr{s}"));
            for (has_lse, exchange, sum, compared) in [
                (true, format!("swp{a}{l}{s}"), format!("ldadd{a}{l}{s}"), format!("mov cas{a}{l}{s} mov")),
                (
                    false,
                    format!("{load} {store} cbnz mov"),
                    format!("{load} add {store} cbnz mov"),
                    format!("{load} cmp b.ne {store} cbnz mov"),
                ),
            ] {
                for (wanted, update) in [(exchange, Update::Exchange), (sum, Update::Arithmetic(Binary::Add))] {
                    cases.add(&wanted, has_lse, |builder, [pointer, value, _]| {
                        builder.update_atomically(update, scalar, ordering, pointer, value.into());
                        ZERO
                    });
                }
                cases.add(&compared, has_lse, |builder, [pointer, expected, value]| {
                    builder.define(|to| Inst::CompareExchange { to, size, ordering, pointer, expected, value })
                });
            }
        }
        cases.add(&format!("ldar{s} stlr{s}"), false, |builder, [from, to, _]| {
            let value = builder.load_acquiring(scalar, from);
            builder.store_releasing(scalar, Release, to, value);
            ZERO
        });
    }
    cases.check();
}

#[test]
fn only_a_fence_that_acquires_lets_stores_pass() {
    let (orderings, mut cases) = ([Acquire, Release, AcquireRelease, SequentiallyConsistent], Cases::default());
    cases.add("", false, |builder, _| {
        orderings.into_iter().for_each(|ordering| builder.push(Inst::Fence(ordering)));
        ZERO
    });
    assert_eq!(disassemble([&*cases.0[0].1].into_iter()), ["dmb ishld; dmb ish; dmb ish; dmb ish"]);
}

#[test]
fn counted_code_acquires_what_other_threads_publish() {
    let accesses = |write: &dyn Fn(&mut Assembler)| {
        let mut code = Assembler::default();
        write(&mut code);
        let listing = disassemble([&*code.bytes].into_iter()).concat();
        Vec::from_iter(listing.split(' ').filter(|word| word.starts_with("ld") || word.starts_with("st"))).join(" ")
    };
    let table = Builder::default().runtime_symbol("table");
    assert_eq!(accesses(&|code| counters::load_slot(code, 16, table, 8)), "ldar");
    // The flag, the doorbell and the sleeper's word. Then the function to notify, and its two arguments.
    assert_eq!(accesses(&counters::ring), "ldar stlrb ldr stlr ldar ldar ldr ldr");
}

#[test]
fn instructions_are_folded_into_their_users() {
    let mut cases = Cases::default();
    for (wanted, operation) in [("madd", Binary::Add), ("msub", Binary::Subtract)] {
        cases.add(wanted, false, |builder, [x, y, z]| {
            let product = builder.binary(Binary::Multiply, true, x, y);
            builder.binary(operation, true, z, product)
        });
    }
    cases.add("eor", false, |builder, [x, y, _]| {
        let shifted = builder.binary(Binary::ShiftRight, true, x, Constant(7));
        builder.binary(Binary::Xor, true, shifted, y)
    });
    cases.add("ldrsh", false, |builder, [base, index, _]| {
        let index = builder.spread_sign(index, 32, true);
        let element = builder.index(base, index, 2);
        let loaded = builder.load(Scalar::Integer(16), element);
        builder.spread_sign(loaded.low, 16, true)
    });
    for (wanted, relation) in
        [("cbz brk", Relation::EQUAL), ("tbnz brk", Relation::LESS), ("cmp b.gt brk", Relation::GREATER)]
    {
        cases.add(wanted, false, |builder, [x, ..]| {
            let (holds, end) = (builder.compare_integers(relation, true, 64, x.into(), ZERO.into()), builder.label());
            builder.branch(holds, true, end);
            builder.push(Inst::Breakpoint);
            builder.place(end);
            ZERO
        });
    }
    cases.check();
}
