//! Each instruction of the low-level IR and each row of a table becomes the instruction that it is meant to.
//!
//! These compile a small function, and look for the mnemonic among what LLVM makes of its code.

use super::super::encode::{RCX, RDI, RDX, RSI, XMM0};
use super::super::intrinsics::table::ROWS;
use super::super::intrinsics::{Intrinsic, Kind, Way};
use super::super::machine::Form;
use super::super::vectors::instructions::{ALL, Instruction};
use super::super::{Features, Generator};
use super::{INTEL, disassemble, disassemble_as};
use crate::compile::baseline::lir::Operand::{self, Constant};
use crate::compile::baseline::lir::{Address, Binary, Class, Domain, Inst, Relation, Unary};
use crate::compile::baseline::lower::{Builder, Scalar, Value};
use crate::compile::baseline::x86_64::Lowering;

/// What a function begins with.
struct Inputs {
    integers: [Operand; 4],
    vectors: [Operand; 3],
}

#[derive(Default)]
struct Cases {
    /// The starts of instructions that each must have, and its code.
    all: Vec<(String, Vec<u8>)>,
}

impl Cases {
    /// `wanted` lists mnemonics, each perhaps with a colon and a text that its operands must have.
    fn add(
        &mut self,
        wanted: &str,
        features: Features,
        class: Class,
        write: impl FnOnce(&mut Builder, Inputs) -> Operand,
    ) {
        let (mut builder, mut generator) = (Builder::default(), Generator::default());
        builder.begin_function();
        (builder.function.architecture.0, builder.function.features.x86_64) = (crate::os::Arch::X86_64, features);
        let integers = [RDI, RSI, RDX, RCX].map(|register| builder.incoming_as(Class::Integer, register));
        let vectors = [1, 2, 3].map(|number| builder.incoming_as(class, XMM0 + number));
        let result = write(&mut builder, Inputs { integers, vectors });
        builder.push(Inst::Keep(result));
        builder.push(Inst::Trap);
        generator.compile(&mut builder.function).map_err(|it| it.construct).unwrap();
        self.all.push((wanted.into(), generator.draft.code.bytes[..generator.draft.code.size as usize].into()));
    }

    fn scalar(&mut self, wanted: &str, features: Features, write: impl FnOnce(&mut Builder, Inputs) -> Operand) {
        self.add(wanted, features, Class::Float, write);
    }

    fn check(&self) {
        let listings = disassemble(self.all.iter().map(|it| &*it.1));
        assert_eq!(listings.len(), self.all.len());
        for ((wanted, _), listing) in self.all.iter().zip(listings) {
            for (mnemonic, operand) in wanted.split(' ').map(|it| it.split_once(':').unwrap_or((it, ""))) {
                let is_it = |line: &String| line.split(' ').any(|word| word == mnemonic) && line.contains(operand);
                assert!(listing.iter().any(is_it), "there is no {wanted} in {listing:#?}");
            }
        }
    }
}

#[test]
fn binary_operations() {
    use Binary::*;
    let mut cases = Cases::default();
    #[rustfmt::skip]
    let on_integers = [
        (Add, "add"), (Subtract, "sub"), (Multiply, "imul"), (MultiplyHigh, "mul"), (SignedMultiplyHigh, "imul"),
        (Divide, "div"), (Remainder, "div"), (SignedDivide, "idiv"), (SignedRemainder, "idiv"), (And, "and"), (Or, "or"),
        (Xor, "xor"), (ShiftLeft, "shl"), (ShiftRight, "shr"), (SignedShiftRight, "sar"), (RotateLeft, "rol"),
    ];
    #[rustfmt::skip]
    let on_floats = [
        (FloatAdd, "add"), (FloatSubtract, "sub"), (FloatMultiply, "mul"), (FloatDivide, "div"), (FloatLesser, "min"),
        (FloatGreater, "max"),
    ];
    for (wide, suffix, float_suffix) in [(false, "l", "ss"), (true, "q", "sd")] {
        let define = |builder: &mut Builder, operation, class, left, right| {
            builder.define_as(class, 64, |to| Inst::Binary { operation, wide, to, left, right })
        };
        for (operation, mnemonic) in on_integers {
            for constant in [None, Some(Constant(23))] {
                cases.scalar(
                    &[mnemonic, suffix].concat(),
                    Features::NONE,
                    |builder, Inputs { integers: [x, y, ..], .. }| {
                        define(builder, operation, Class::Integer, x, constant.unwrap_or(y))
                    },
                );
            }
            if matches!(operation, ShiftLeft | ShiftRight | SignedShiftRight) {
                cases.scalar(
                    &[mnemonic, "x", suffix].concat(),
                    Features::BMI2,
                    |builder, Inputs { integers: [x, y, ..], .. }| define(builder, operation, Class::Integer, x, y),
                );
            }
        }
        for (features, v) in [(Features::NONE, ""), (Features::AVX, "v")] {
            let on_bits = [(And, "and"), (Or, "or"), (Xor, "xor")].map(|it| (it, "ps"));
            for ((operation, mnemonic), suffix) in on_floats.map(|it| (it, float_suffix)).into_iter().chain(on_bits) {
                cases.scalar(
                    &[v, mnemonic, suffix].concat(),
                    features,
                    |builder, Inputs { vectors: [x, y, _], .. }| define(builder, operation, Class::Float, x, y),
                );
            }
        }
    }
    cases.check();
}

#[test]
fn unary_operations() {
    use Class::{Float, Integer};
    use Unary::*;
    let mut cases = Cases::default();
    #[rustfmt::skip]
    let all = [
        (ZeroExtend(8), Integer, Integer, ["movzbl"; 2]), (ZeroExtend(16), Integer, Integer, ["movzwl"; 2]),
        (ZeroExtend(32), Integer, Integer, ["movl"; 2]), (SignExtend(8), Integer, Integer, ["movsbl", "movsbq"]),
        (SignExtend(16), Integer, Integer, ["movswl", "movswq"]), (SignExtend(32), Integer, Integer, ["movslq"; 2]),
        (SwapBytes, Integer, Integer, ["bswapl", "bswapq"]), (HighestBit, Integer, Integer, ["bsrl", "bsrq"]),
        (LowestBit, Integer, Integer, ["tzcntl", "tzcntq"]), (TrailingZeros, Integer, Integer, ["tzcntl", "tzcntq"]),
        (LeadingZeros, Integer, Integer, ["lzcntl", "lzcntq"]), (CountOnes, Integer, Integer, ["popcntl", "popcntq"]),
        (SquareRoot, Float, Float, ["sqrtss", "sqrtsd"]), (ResizeFloat, Float, Float, ["cvtsd2ss", "cvtss2sd"]),
        (IntegerToFloat, Integer, Float, ["cvtsi2ss:%rdi", "cvtsi2sd:%rdi"]),
        (FloatToInteger, Float, Integer, ["cvttss2si:%r", "cvttsd2si:%r"]),
    ];
    for (operation, source, class, mnemonics) in all {
        for (wide, features) in
            [false, true].into_iter().flat_map(|wide| [(wide, Features::NONE), (wide, Features::AVX)])
        {
            let v = if features == Features::AVX && source.max(class) == Float { "v" } else { "" };
            cases.scalar(&[v, mnemonics[usize::from(wide)]].concat(), features, |builder, inputs| {
                let from = if source == Integer { inputs.integers[0] } else { inputs.vectors[0] };
                builder.define_as(class, 64, |to| Inst::Unary { operation, wide, to, from })
            });
        }
    }
    cases.check();
}

#[test]
fn conditions_atomics_and_the_x87() {
    let (mut cases, base) = (Cases::default(), Features::NONE);
    #[rustfmt::skip]
    let comparisons = [
        (Relation::EQUAL, Domain::Unsigned, "cmpq sete"), (Relation::LESS, Domain::Unsigned, "cmpq setb"),
        (Relation::GREATER, Domain::Unsigned, "cmpq seta"), (Relation::LESS, Domain::Signed, "cmpq setl"),
        (Relation::GREATER, Domain::Signed, "cmpq setg"), (Relation::DIFFERENT, Domain::CommonBits, "testq setne"),
        (Relation::UNORDERED, Domain::Float, "ucomisd setp"), (Relation::EQUAL, Domain::Float, "jnp testq:%rsp sete"),
    ];
    for (relation, domain, wanted) in comparisons {
        cases.scalar(wanted, base, |builder, Inputs { integers: [left, right, ..], .. }| {
            builder.push(Inst::Compare { relation, domain, wide: true, left, right });
            builder.define(|to| Inst::Flag { to })
        });
    }
    for (size, suffix) in [(1, "b"), (2, "w"), (4, "l"), (8, "q")] {
        let wanted = format!("lock xchg{suffix} xadd{suffix} cmpxchg{suffix} mfence int3 ud2");
        cases.scalar(&wanted, base, |builder, Inputs { integers: [pointer, value, expected, _], .. }| {
            let ordering = crate::ir::Ordering::SequentiallyConsistent;
            builder.define(|to| Inst::Exchange { to, size, ordering, pointer, value });
            builder.define(|to| Inst::FetchAdd { to, size, ordering, pointer, value });
            [Inst::Fence(ordering), Inst::Breakpoint].into_iter().for_each(|inst| builder.push(inst));
            builder.define(|to| Inst::CompareExchange { to, size, ordering, pointer, expected, value })
        });
    }
    // AT&T's syntax has "r" on the subtraction and the division that are not reversed.
    let wanted = "fldt fstpt faddp fsubrp fmulp fdivrp fsqrt flds fstps fldl fstpl fildll fistpll fnstcw fldcw fucompi";
    cases.scalar(wanted, base, |builder, Inputs { integers: [low, high, ..], .. }| {
        let mut value = Value { low, high };
        for operation in [Binary::FloatAdd, Binary::FloatSubtract, Binary::FloatMultiply, Binary::FloatDivide] {
            value = builder.extended_arithmetic(operation, value, value);
        }
        for other in [Scalar::Float, Scalar::Double, Scalar::Integer(64)] {
            value = builder.convert_extended(value, Scalar::Extended, other);
            value = builder.convert_extended(value, other, Scalar::Extended);
        }
        let root = builder.extended_square_root(value);
        builder.compare_floats(Relation::LESS, Scalar::Extended, root, value)
    });
    cases.check();
}

#[test]
fn every_intrinsic() {
    let mut cases = Cases::default();
    for (row, is_long) in ROWS.iter().flat_map(|row| [(row, false), (row, true)]) {
        let intrinsic = Intrinsic { row, is_long };
        if row.names[usize::from(is_long)].is_empty() || row.mnemonic.is_empty() {
            continue;
        }
        for features in [intrinsic.features(), intrinsic.features() | Features::AVX] {
            let kinds = || intrinsic.results().chain(intrinsic.parameters());
            let is_vex = kinds().any(|it| matches!(it, Kind::Vector(..))) || row.mnemonic.ends_with("mxcsr");
            let v = if is_vex && features.has(Features::AVX) && !row.mnemonic.starts_with('v') { "v" } else { "" };
            let mnemonic = match (row.way, row.mnemonic.split_at_checked(3)) {
                // With the immediate below.
                (Way::Predicate(_), Some((start, end))) => [start, "le", end].concat(),
                _ => row.mnemonic.into(),
            };
            let class = if is_long { Class::WideVector } else { Class::Vector };
            cases.add(
                &[v, &mnemonic, if is_long { ":%ymm" } else { "" }].concat(),
                features,
                class,
                |builder, inputs| {
                    let (mut integers, mut vectors) = (inputs.integers.into_iter(), inputs.vectors.into_iter());
                    let arguments = intrinsic.parameters().map(|kind| match kind {
                        Kind::Vector(..) => vectors.next().unwrap(),
                        Kind::Immediate(_) => Constant(2),
                        _ => integers.next().unwrap(),
                    });
                    builder.cpu_intrinsic(intrinsic, &Vec::from_iter(arguments)).unwrap()[0]
                },
            );
        }
    }
    cases.check();
}

#[test]
fn every_instruction_on_vectors() {
    let mut cases = Cases::default();
    for &(name, Instruction { encoding, features }) in ALL {
        let (mnemonic, form) = (name.split('_').next().unwrap().to_lowercase(), encoding.form());
        // With the immediate below.
        let mnemonic = mnemonic.strip_prefix("cmp").map_or(mnemonic.clone(), |end| ["cmple", end].concat());
        let is_long = encoding == encoding.long();
        // With VEX, a blend has another opcode.
        let has_vex_form = form != Form::Blend || features.has(Features::AVX);
        for features in [features, features | Features::AVX].into_iter().take(1 + usize::from(has_vex_form)) {
            let v = if features.has(Features::AVX) && !mnemonic.starts_with('v') { "v" } else { "" };
            let class = if is_long { Class::WideVector } else { Class::Vector };
            let wanted = [v, &mnemonic, if is_long { ":%ymm" } else { "" }].concat();
            cases.add(&wanted, features, class, |builder, Inputs { integers: [base, ..], vectors }| {
                let Operand::Var(index) = vectors[2] else { unreachable!() };
                let address = Address { base, index: (form == Form::Gather).then_some((index, 2)), displacement: 8 };
                match form {
                    Form::MaskedLoad => Lowering::on(builder).emit_at(encoding, Some(class), address, &vectors[..1]),
                    Form::MaskedStore => Lowering::on(builder).emit_at(encoding, None, address, &vectors[..2]),
                    Form::Gather => Lowering::on(builder).emit_at(encoding, Some(class), address, &vectors[..2]),
                    _ => Lowering::on(builder).emit(encoding, class, &vectors[..operand_count(form)], 2),
                }
            });
        }
    }
    cases.check();
}

fn operand_count(form: Form) -> usize {
    match form {
        Form::Unary | Form::Shift | Form::Extract => 1,
        Form::Binary | Form::Commutative => 2,
        _ => 3,
    }
}

/// It might fault on the bytes beyond.
#[test]
fn no_instruction_reads_more_than_the_load_that_it_stands_for() {
    const SIZES: [(u8, &str); 6] =
        [(1, "byte"), (2, "word"), (4, "dword"), (8, "qword"), (16, "xmmword"), (32, "ymmword")];
    let of_intrinsics = ROWS.iter().filter_map(|row| match row.way {
        Way::Direct(encoding) | Way::Reversed(encoding) | Way::Counted(encoding) => {
            Some(if row.names[1].is_empty() { encoding } else { encoding.long() })
        }
        _ => None,
    });
    let encodings = ALL.iter().map(|it| it.1.encoding).chain(of_intrinsics);
    let mut cases = Cases::default();
    for encoding in
        encodings.filter(|it| matches!(it.form(), Form::Unary | Form::Binary | Form::Commutative | Form::Fused))
    {
        for (size, word) in SIZES {
            cases.add(
                word,
                Features::AVX2,
                Class::Vector,
                |builder, Inputs { integers: [pointer, ..], mut vectors }| {
                    let class = [Class::Integer, Class::Vector, Class::WideVector][usize::from(size / 16)];
                    let count = operand_count(encoding.form());
                    vectors[count - 1] = builder.load_piece(pointer, 0, size, class);
                    Lowering::on(builder).emit(encoding, Class::Vector, &vectors[..count], 2)
                },
            );
        }
    }
    let size_of = |word: &str| SIZES.iter().find(|it| it.1 == word).unwrap().0;
    for ((loaded, _), listing) in cases.all.iter().zip(disassemble_as(INTEL, cases.all.iter().map(|it| &*it.1))) {
        let read = listing.iter().find_map(|line| line.split_once(" ptr [rdi]")?.0.rsplit(' ').next());
        assert!(size_of(read.unwrap()) <= size_of(loaded), "a load of a {loaded} became {listing:#?}");
    }
}
