//! The opcodes, their immediates and their addresses.

use std::collections::BTreeSet;

use super::super::access::{Access, LDP, LDP_POP, Place, STP, STP_PUSH, at};
use super::super::atomics::EXCHANGE_PAIR;
use super::super::encode::*;
use super::super::immediates::{bitmask, small_float};
use super::super::sequences::{FCVT_FROM_HALF, FCVT_TO_HALF, STATEMENTS};
use super::super::vectors::{instructions as neon, interleaving};
use super::assert_same;
use crate::compile::baseline::lower::Scalar;

#[derive(Default)]
struct Cases(Vec<(String, Vec<u8>)>);

impl Cases {
    fn add(&mut self, text: impl Into<String>, write: impl FnOnce(&mut Assembler)) {
        let mut code = Assembler::default();
        write(&mut code);
        self.0.push((text.into(), code.bytes));
    }

    fn words(&mut self, words: &[(u32, &str)]) {
        words.iter().for_each(|&(word, text)| self.add(text, |code| code.put(word)));
    }
}

#[test]
fn opcodes() {
    let mut cases = Cases::default();
    #[rustfmt::skip]
    let on_integers = [
        (ADD, "add"), (ADDS, "adds"), (SUB, "sub"), (SUBS, "subs"), (AND, "and"), (ORR, "orr"), (ORN, "orn"), (EOR, "eor"),
        (ANDS, "ands"), (UDIV, "udiv"), (SDIV, "sdiv"), (LSLV, "lsl"),
    ];
    for (wide, r, f) in [(false, 'w', 's'), (true, 'x', 'd')] {
        for (opcode, name) in on_integers {
            cases.add(format!("{name} {r}1, {r}30, {r}17"), |code| code.emit(sized(opcode, wide), 1, 30, 17));
        }
        for (opcode, name) in [(MADD, "madd"), (MSUB, "msub")] {
            cases.add(format!("{name} {r}1, {r}2, {r}3, {r}28"), |it| it.emit_with(sized(opcode, wide), 1, [2, 3], 28));
        }
        for (opcode, name) in [(RBIT, "rbit"), (CLZ, "clz")] {
            cases.add(format!("{name} {r}1, {r}2"), |code| code.emit(sized(opcode, wide), 1, 2, 0));
        }
        for (opcode, name) in [(FADD, "fadd"), (FSUB, "fsub"), (FMUL, "fmul"), (FDIV, "fdiv")] {
            cases
                .add(format!("{name} {f}1, {f}31, {f}16"), |code| code.emit(float(opcode, wide), V0 + 1, V31, V0 + 16));
        }
        for (opcode, name) in [(FABS, "fabs"), (FNEG, "fneg"), (FSQRT, "fsqrt")] {
            cases.add(format!("{name} {f}1, {f}2"), |code| code.emit(float(opcode, wide), V0 + 1, V0 + 2, 0));
        }
        let shifts =
            [(Shift::Left, "lsl"), (Shift::Right, "lsr"), (Shift::SignedRight, "asr"), (Shift::RotateRight, "ror")];
        for ((shift, name), count) in shifts.into_iter().flat_map(|it| (0..32 << u8::from(wide)).map(move |n| (it, n)))
        {
            cases.add(format!("{name} {r}1, {r}2, #{count}"), |code| code.shift_by(shift, wide, 1, 2, count));
            cases.add(format!("eor {r}1, {r}2, {r}3, {name} #{count}"), |code| {
                code.shifted(sized(EOR, wide), 1, 2, (3, shift, count))
            });
        }
    }
    #[rustfmt::skip]
    cases.words(&[
        (SMULH, "smulh x0, x0, x0"), (UMULH, "umulh x0, x0, x0"), (REV_W, "rev w0, w0"), (REV_X, "rev x0, x0"),
        (CSEL, "csel w0, w0, w0, eq"), (CSINC, "csinc w0, w0, w0, eq"), (ADR, "adr x0, #0"),
        (FCMP, "fcmp s0, s0"), (FCMP_ZERO, "fcmp s0, #0.0"), (FCCMP, "fccmp s0, s0, #0, eq"),
        (FCSEL, "fcsel s0, s0, s0, eq"),
        (FCVT_TO_DOUBLE, "fcvt d0, s0"), (FCVT_FROM_DOUBLE, "fcvt s0, d0"), (FCVT_FROM_HALF, "fcvt s0, h0"),
        (FCVT_TO_HALF, "fcvt h0, s0"), (SCVTF, "scvtf s0, x0"), (FCVTZS, "fcvtzs x0, s0"),
        (AND_VECTOR, "and.16b v0, v0, v0"), (ORR_VECTOR, "orr.16b v0, v0, v0"), (EOR_VECTOR, "eor.16b v0, v0, v0"),
        (CNT, "cnt.8b v0, v0"), (ADDV_BYTES, "addv b0, v0.8b"),
        (B, "b #0"), (BL, "bl #0"), (BR, "br x0"), (BLR, "blr x0"), (RET, "ret"), (TRAP, "brk #1"), (SVC, "svc #0"),
        (MRS_THREAD, "mrs x0, tpidr_el0"), (BTI_C, "bti c"), (BTI_J, "bti j"), (PACIASP, "paciasp"), (AUTIASP, "autiasp"),
        (XPACLRI, "xpaclri"),
        (neon::SHL | 9 << 16, "shl.16b v0, v0, #1"), (neon::SSHR | 15 << 16, "sshr.16b v0, v0, #1"),
        (neon::USHR | 127 << 16, "ushr.2d v0, v0, #1"), (neon::SSHLL | 8 << 16, "sxtl v0.8h, v0.8b"),
        (neon::USHLL | 32 << 16, "uxtl v0.2d, v0.2s"), (neon::DUP | 12 << 16, "dup v0.4s, v0.s[1]"),
        (neon::DUP_ONE | 24 << 16, "mov d0, v0.d[1]"), (neon::UMOV | neon::UPPER | 24 << 16, "mov x0, v0.d[1]"),
        (neon::INS_INTEGER | 6 << 16, "mov v0.h[1], w0"), (neon::INS | 12 << 16 | 8 << 11, "mov v0.s[1], v0.s[2]"),
        (neon::FCMGE | neon::FIRST_ONLY, "fcmge s0, s0, s0"), (neon::SQXTN | neon::UPPER, "sqxtn2 v0.16b, v0.8h"),
        (neon::SSRA | 15 << 16, "ssra.16b v0, v0, #1"), (neon::SSRA | neon::UNSIGNED | 33 << 16, "usra.4s v0, v0, #31"),
        (neon::SHRN | 15 << 16, "shrn v0.8b, v0.8h, #1"), (neon::SQSHRN | 16 << 16, "sqshrn v0.4h, v0.4s, #16"),
        (neon::SQSHRUN | neon::UPPER | 63 << 16, "sqshrun2 v0.4s, v0.2d, #1"),
        (neon::SMLAL | neon::UPPER | neon::UNSIGNED, "umlal2 v0.8h, v0.16b, v0.16b"),
    ]);
    cases.words(neon::ALL);
    for (opcode, element, ways, text) in [
        (neon::LD4, Scalar::Double, 2, "ld2 { v4.2d, v5.2d }, [x15]"),
        (neon::ST4, Scalar::Integer(16), 3, "st3 { v4.8h, v5.8h, v6.8h }, [x15]"),
    ] {
        cases.add(text, |code| code.bytes.extend(interleaving::encode(opcode, element, ways, V0 + 4)));
    }
    cases.words(&STATEMENTS.map(|(text, word)| (word, text)));
    cases.add(
        "ldaxp x0, x1, [x6]; cmp x0, x2; ccmp x1, x3, #0, eq; csel x16, x4, x0, eq; csel x17, x5, x1, eq
         stlxp w30, x16, x17, [x6]; cbnz w30, #-24",
        |code| EXCHANGE_PAIR.into_iter().for_each(|word| code.put(word)),
    );
    cases.add("mov x1, x2; fmov x1, d2; fmov d1, x2; mov.16b v1, v2", |code| {
        [(1, 2), (1, V0 + 2), (V0 + 1, 2), (V0 + 1, V0 + 2)].into_iter().for_each(|it| code.copy_register(it.0, it.1))
    });
    assert_same(&cases.0);
}

#[test]
fn every_bitmask_and_no_other_number() {
    let (mut cases, mut masks) = (Cases::default(), BTreeSet::new());
    for size in [2, 4, 8, 16, 32, 64] {
        let repeat = u64::MAX / (u64::MAX >> (64 - size));
        for ones in 1..size {
            masks.extend((0..size).map(|rotation| (((1 << ones) - 1) * repeat).rotate_right(rotation)));
        }
    }
    assert_eq!(masks.len(), 5334);
    for &mask in &masks {
        cases.add(format!("and x1, x2, #{mask:#x}"), |it| {
            it.logic_with(sized(AND, true), 1, 2, bitmask(mask, true).unwrap())
        });
        if mask.rotate_left(32) == mask {
            let mask = mask >> 32;
            cases.add(format!("orr w1, w2, #{mask:#x}"), |it| it.logic_with(ORR, 1, 2, bitmask(mask, false).unwrap()));
        }
        for near in (0..64).map(|bit| mask ^ 1 << bit) {
            assert_eq!(bitmask(near, true).is_some(), masks.contains(&near), "{near:#x}");
        }
    }
    assert_same(&cases.0);
}

#[test]
fn every_small_float_and_no_other() {
    let (mut cases, mut all) = (Cases::default(), BTreeSet::new());
    for (sixteenths, exponent) in (16..32).flat_map(|it| [it, -it]).flat_map(|it| (-3..5).map(move |power| (it, power)))
    {
        let number = f64::from(sixteenths) / 16.0 * 2f64.powi(exponent);
        for (letter, bits) in [('d', number.to_bits()), ('s', (number as f32).to_bits().into())] {
            cases.add(format!("fmov {letter}3, #{number:.8}"), |code| code.load_float(V0 + 3, bits));
            all.insert(bits);
        }
    }
    for near in all.iter().flat_map(|bits| (0..64).map(move |bit| bits ^ 1 << bit)) {
        assert_eq!(small_float(near).is_some(), all.contains(&near), "{near:#x}");
    }
    cases.add("movi.16b v3, #0", |code| code.load_float(V0 + 3, 0));
    cases.add("mov w17, #5; fmov d3, x17", |code| code.load_float(V0 + 3, 5));
    assert_same(&cases.0);
}

#[test]
fn numbers_and_sums() {
    let mut cases = Cases::default();
    for (number, text) in [
        (0, "mov w1, #0"),
        (0xffff_ffff, "mov w1, #-1"),
        (0xffff_1234, "mov w1, #0xffff1234"),
        (0x1234_5678, "mov w1, #0x5678; movk w1, #0x1234, lsl #16"),
        (u64::MAX, "mov x1, #-1"),
        (0x7 << 48, "mov x1, #0x7000000000000"),
        (0x5555_5555_5555_5555, "orr x1, xzr, #0x5555555555555555"),
        (0xffff_1234_ffff_5678, "mov x1, #0xffffffffffff5678; movk x1, #0x1234, lsl #32"),
        (0x0004_0003_0002_0001, "mov x1, #1; movk x1, #2, lsl #16; movk x1, #3, lsl #32; movk x1, #4, lsl #48"),
    ] {
        cases.add(text, |code| code.load_number(1, number));
    }
    for (number, text) in [
        (4095, "add sp, x29, #4095"),
        (-4096, "sub sp, x29, #1, lsl #12"),
        (0xff_ffff, "add x17, x29, #4095, lsl #12; add sp, x17, #4095"),
        (-0x100_0000, "mov w17, #0x1000000; sub sp, x29, x17, uxtx"),
    ] {
        cases.add(text, |code| code.add_number(SP, FP, number));
    }
    assert_same(&cases.0);
}

#[test]
fn accesses() {
    let mut cases = Cases::default();
    #[rustfmt::skip]
    let kinds = [
        (Access::Load, 1, 1, "rb w1"), (Access::Store, 2, 1, "rh w1"), (Access::Load, 4, 1, "r w1"),
        (Access::Store, 8, 1, "r x1"), (Access::LoadSigned, 1, 1, "rsb w1"),
        (Access::LoadSignedWide, 2, 1, "rsh x1"), (Access::LoadSignedWide, 4, 1, "rsw x1"),
        (Access::Store, 1, V0 + 1, "r b1"), (Access::Load, 2, V0 + 1, "r h1"), (Access::Store, 4, V0 + 1, "r s1"),
        (Access::Load, 8, V0 + 1, "r d1"), (Access::Load, 16, V0 + 1, "r q1"), (Access::Store, 16, V0 + 1, "r q1"),
    ];
    for (access, size, register, rest) in kinds {
        let (verb, scale) = (if let Access::Store = access { "st" } else { "ld" }, u8::ilog2(size) as u8);
        let (last, it) = (4095 * i64::from(size), format!("{verb}{rest}"));
        let indexed = |how, count, offset| Place { index: Some((3, how, count)), ..at(2, offset) };
        let mut places = vec![
            (at(SP, last), format!("{it}, [sp, #{last}]")),
            (at(2, -256), format!("{verb}u{rest}, [x2, #-256]")),
            (at(2, -272), format!("sub x17, x2, #1, lsl #12; {it}, [x17, #3824]")),
            (at(2, 0x1_0010), format!("add x17, x2, #16, lsl #12; {it}, [x17, #16]")),
            (indexed(Extension::None, 0, 0), format!("{it}, [x2, x3]")),
            (indexed(Extension::Word, 1, 16), format!("add x16, x2, w3, uxtw #1; {it}, [x16, #16]")),
        ];
        if size > 1 {
            places.push((indexed(Extension::SignedWord, scale, 0), format!("{it}, [x2, w3, sxtw #{scale}]")));
            places.push((at(2, 257), format!("add x17, x2, #257; {it}, [x17]")));
        }
        places.into_iter().for_each(|(place, text)| cases.add(text, |code| code.access(access, size, register, place)));
    }
    for (opcode, offset, text) in [
        (STP, -512, "stp x19, x20, [sp, #-512]"),
        (LDP, 504, "ldp x19, x20, [sp, #504]"),
        (STP_PUSH, -16, "stp x19, x20, [sp, #-16]!"),
        (LDP_POP, 16, "ldp x19, x20, [sp], #16"),
    ] {
        cases.add(text, |code| code.pair(opcode, [19, 20], SP, offset));
    }
    assert_same(&cases.0);
}

#[test]
fn only_neighbours_become_a_pair() {
    let mut cases = Cases::default();
    let indexed = |offset| Place { index: Some((3, Extension::None, 2)), ..at(2, offset) };
    let (load, store) = (Access::Load, Access::Store);
    #[rustfmt::skip]
    let pairs = [
        (load, at(2, -1024), (load, 1, at(2, -1008)), "ldp q0, q1, [x2, #-1024]"),
        (store, at(SP, 1024), (store, 1, at(SP, 1008)), "stp q1, q0, [sp, #1008]"),
        (store, indexed(0), (store, 0, indexed(16)), "add x16, x2, x3, uxtx #2; stp q0, q0, [x16]"),
        (load, indexed(8), (load, 1, indexed(24)), "add x16, x2, x3, uxtx #2; add x16, x16, #8; ldp q0, q1, [x16]"),
        (load, at(2, 1024), (load, 1, at(2, 1040)), "ldr q0, [x2, #1024]; ldr q1, [x2, #1040]"),
        (load, at(2, 0), (load, 0, at(2, 16)), "ldr q0, [x2]; ldr q0, [x2, #16]"),
        (load, at(2, 0), (store, 1, at(2, 16)), "ldr q0, [x2]; str q1, [x2, #16]"),
        (load, at(2, 0), (load, 1, at(3, 16)), "ldr q0, [x2]; ldr q1, [x3, #16]"),
        (load, at(2, 0), (load, 1, at(2, 32)), "ldr q0, [x2]; ldr q1, [x2, #32]"),
    ];
    for (access, place, second, text) in pairs {
        cases.add(text, |code| {
            code.access(access, 16, V0, place);
            code.access(second.0, 16, V0 + second.1, second.2);
        });
    }
    cases.add("cbz x2, #8; ldr q0, [x2]; ldr q1, [x2, #16]; mov x2, x3; ldr q2, [x2, #32]", |code| {
        code.skip_if(Test::zero(2, true), |code| code.load(16, V0, at(2, 0)));
        code.load(16, V0 + 1, at(2, 16));
        code.copy_register(2, 3);
        code.load(16, V0 + 2, at(2, 32));
    });
    assert_same(&cases.0);
}

#[test]
fn branches_reach_as_far_as_they_say() {
    let mut cases = Cases::default();
    for (test, text) in [
        (Test(B), "b"),
        (Test::flags(Condition::GE), "b.ge"),
        (Test::flags(Condition::LS).negated_if(true), "b.hi"),
        (Test::zero(5, false), "cbz w5,"),
        (Test::zero(5, true).negated_if(true), "cbnz x5,"),
        (Test::clear(5, 31), "tbz w5, #31,"),
        (Test::clear(5, 63).negated_if(true), "tbnz x5, #63,"),
    ] {
        let reach = test.reach().cast_signed();
        for distance in [-reach - 4, -reach, reach - 4, reach] {
            let mut code = Assembler::default();
            code.put(test.0);
            assert_eq!(code.aim(0, distance.cast_unsigned()), (-reach..reach).contains(&distance));
            cases.0.extend((-reach..reach).contains(&distance).then(|| (format!("{text} #{distance}"), code.bytes)));
        }
    }
    assert_same(&cases.0);
}
