//! Random functions with loops, calls and more variables than registers. Every test build runs the checker on them.

use super::checker::{Location, Trace};
use super::{Allocator, Cpu, Flow};
use crate::compile::baseline::lir::Operand::{Constant, Var};
use crate::compile::baseline::lir::{Argument, Binary, Class, Function, Inst, Operand, Register, Relation, run};
use crate::compile::baseline::lower::Builder;

/// Six registers in each bank, of which three can be homes and one of those is preserved. It only counts its moves.
#[derive(Default)]
struct SmallCpu {
    copies: u32,
    accesses: u32,
}

const DIVIDENDS: Register = 3;

impl Cpu for SmallCpu {
    const BANKS: [u64; 2] = [0o77, 0o7700];
    const HOMES: u64 = 0o7070;
    const PRESERVED: u64 = 0o4040;
    const SPARES: [Register; 2] = [2, 8];

    fn clobbers(&self, inst: &Inst) -> u64 {
        u64::from(matches!(inst, Inst::Binary { operation: Binary::Divide, .. })) << DIVIDENDS
    }

    fn copy(&mut self, _: Register, _: Register, _: Class) {
        self.copies += 1;
    }

    fn spill(&mut self, _: i32, _: Register, _: Class) {
        self.accesses += 1;
    }

    fn reload(&mut self, _: Register, _: i32, _: Class) {
        self.accesses += 1;
    }

    fn materialize(&mut self, _: Register, _: Operand, _: Class) {}
}

/// Asks for registers as a code generator would.
fn allocate(function: &mut Function) -> Allocator<SmallCpu> {
    let (mut flow, mut it) = (Flow::default(), Allocator::<SmallCpu>::default());
    flow.analyse(function);
    it.begin_function(function, &flow);
    for block in &flow.blocks {
        it.begin_block();
        for position in block.positions.clone().filter(|&position| position > 0) {
            let inst = function.insts[position as usize];
            it.begin(position, inst.result());
            let register = match inst {
                Inst::Incoming { register, .. } => Some(register),
                Inst::Copy { to, from } => Some(it.take(from, it.class_of(to))),
                Inst::Binary { operation: Binary::Divide, left, right, .. } => {
                    it.claim(DIVIDENDS);
                    it.read_into(DIVIDENDS, left, Class::Integer);
                    it.read(right, Class::Integer);
                    Some(DIVIDENDS)
                }
                Inst::Binary { to, left, right, wide, .. } => {
                    let class = it.class_of(to);
                    it.read_slot(right, 8).is_none().then(|| it.read(right, class));
                    (!wide).then(|| it.read(left, class));
                    Some(if wide { it.take(left, class) } else { it.result(class) })
                }
                _ => {
                    without_result(&mut it, function, inst);
                    None
                }
            };
            inst.result().zip(register).inspect(|&(to, register)| it.define(to, register));
            it.end();
        }
    }
    it.end_function(&flow);
    it
}

fn without_result(it: &mut Allocator<SmallCpu>, function: &Function, inst: Inst) {
    match inst {
        Inst::Label(_) => it.forget_registers(),
        Inst::Assign { to, from } => it.assign(to, from, |it, _| {
            it.read(from, it.class_of(to));
            it.code.accesses += 1;
        }),
        Inst::Compare { left, right, .. } => _ = [left, right].map(|operand| it.read(operand, Class::Integer)),
        Inst::Call { first, count, .. } => {
            it.before_call();
            it.place_arguments(function.arguments[run(first, count)].iter().copied());
            it.after_call();
        }
        Inst::Return { first, count } => it.place_arguments(function.arguments[run(first, count)].iter().copied()),
        _ => {}
    }
}

fn begin() -> Builder {
    let mut builder = Builder::default();
    builder.begin_function();
    builder
}

fn arguments(builder: &mut Builder, values: &[Operand]) -> (u32, u8) {
    let (all, registers) = (&mut builder.function.arguments, [0, 3, 4, 1, 6]);
    all.extend(values.iter().zip(registers).map(|(&value, register)| Argument::scalar(register, value)));
    ((all.len() - values.len()) as u32, values.len() as u8)
}

fn call(builder: &mut Builder, values: &[Operand]) -> Operand {
    let (first, count) = arguments(builder, values);
    builder.push(Inst::Call { callee: Constant(0), first, count, is_tail: false, unwind: None });
    builder.incoming_as(Class::Integer, 0)
}

fn leave(builder: &mut Builder, values: &[Operand]) {
    let (first, count) = arguments(builder, values);
    builder.push(Inst::Return { first, count });
}

fn branch_if_less(builder: &mut Builder, left: Operand, right: Operand, target: u32) {
    let holds = builder.compare_integers(Relation::LESS, false, 64, left.into(), right.into());
    builder.branch(holds, true, target);
}

/// Blocks that jump to any other. What the entry defines can be used anywhere, and the rest in its own block.
fn random_function(random: &mut fastrand::Rng) -> Function {
    let mut builder = begin();
    let mut shared = vec![builder.incoming_as(Class::Integer, 3), builder.incoming_as(Class::Integer, 4)];
    let classes = [Class::Integer, Class::Integer, Class::Float];
    let assigned = Vec::from_iter((0..random.usize(1..8)).map(|_| builder.variable(classes[random.usize(..3)], 64)));
    assigned.iter().for_each(|&to| builder.push(Inst::Assign { to, from: Constant(1) }));
    let labels = Vec::from_iter((0..random.usize(1..12)).map(|_| builder.label()));
    for (index, &label) in labels.iter().enumerate() {
        builder.place(label);
        let mut values = shared.clone();
        for _ in 0..random.usize(..24) {
            let [x, y, z] = [0; 3].map(|_| values[random.usize(..values.len()).max(random.usize(..values.len()))]);
            let variable = assigned[random.usize(..assigned.len())];
            match random.u8(..12) {
                0..3 => values.push(builder.copy(Var(variable))),
                3..5 => builder.push(Inst::Assign { to: variable, from: x }),
                5 => values.push(call(&mut builder, &[x, y, z, x, y][..random.usize(..=5)])),
                6 => values.push(builder.binary(Binary::Divide, true, x, y)),
                7 => values.push(builder.binary(Binary::FloatAdd, random.bool(), x, y)),
                8 if index > 0 => branch_if_less(&mut builder, x, y, labels[random.usize(1..labels.len())]),
                _ => values.push(builder.binary(Binary::Subtract, random.bool(), x, y)),
            }
        }
        if index == 0 {
            shared = values;
        } else if index + 1 == labels.len() {
            shared = values.split_off(values.len().saturating_sub(5));
        }
    }
    leave(&mut builder, &shared[shared.len().saturating_sub(5)..]);
    builder.function
}

#[test]
fn random_functions_pass_the_checker() {
    let mut random = fastrand::Rng::with_seed(7);
    let (mut accesses, mut preserving) = (0, 0);
    for round in 0..3000 {
        let mut function = random_function(&mut random);
        function.can_return_twice = round % 16 == 0;
        let allocator = allocate(&mut function);
        assert!(allocator.homes.preserved == 0 || !function.can_return_twice);
        accesses += allocator.code.accesses;
        preserving += u32::from(allocator.homes.preserved != 0);
    }
    assert!(accesses > 10_000 && preserving > 1000, "there was too little pressure: {accesses}, {preserving}");
}

/// `for (i = 0; i < limit; i++) body(i)`, with `limit` as the parameter.
fn counting_loop(body: impl FnOnce(&mut Builder, Operand)) -> Function {
    let mut builder = begin();
    let (limit, counter, start) = (builder.incoming_as(Class::Integer, 3), builder.phi(), builder.label());
    builder.push(Inst::Assign { to: counter, from: Constant(0) });
    builder.place(start);
    body(&mut builder, limit);
    let new = builder.binary(Binary::Add, true, Var(counter), Constant(1));
    builder.push(Inst::Assign { to: counter, from: new });
    branch_if_less(&mut builder, Var(counter), limit, start);
    leave(&mut builder, &[]);
    builder.function
}

#[test]
fn a_plain_loop_needs_no_move() {
    let allocator = allocate(&mut counting_loop(|_, _| {}));
    assert_eq!((allocator.code.copies, allocator.code.accesses, allocator.frame.size), (0, 0, 0));
}

#[test]
fn a_rare_call_has_the_registers_saved_around_it() {
    let allocator = allocate(&mut counting_loop(|builder, limit| {
        let (holds, end) =
            (builder.compare_integers(Relation::LESS, false, 64, limit.into(), Constant(9).into()), builder.label());
        builder.branch_with_chance(holds, true, 255, end);
        call(builder, &[]);
        builder.place(end);
    }));
    assert_eq!((allocator.code.accesses, allocator.homes.preserved), (4, 0));
}

#[test]
fn values_that_live_one_after_another_share_a_slot() {
    let mut builder = begin();
    for _ in 0..100 {
        let values = [0; 4].map(|_| call(&mut builder, &[]));
        call(&mut builder, &values);
    }
    leave(&mut builder, &[]);
    assert_eq!(allocate(&mut builder.function).frame.size, 16);
}

#[test]
#[should_panic(expected = "variable 0 is read from Register(1), which holds None")]
fn the_checker_sees_what_a_back_edge_has_overwritten() {
    let (function, mut flow, mut trace) = (counting_loop(|_, _| {}), Flow::default(), Trace::default());
    flow.analyse(&function);
    trace.begin_function();
    trace.begin_block();
    trace.define(0, Location::Register(1));
    trace.begin_block();
    trace.read(Var(0), Location::Register(1));
    trace.overwrite(1 << 1);
    trace.commit();
    trace.begin_block();
    trace.check(&flow, 0);
}
