//! Runs the allocator against a model machine, which carries out each move at once.
//!
//! A `Program` asks for registers in the ways that a code generator does. Every value is different, so after each
//! instruction the machine shows whether the variables are where the allocator says that they are.

use std::collections::HashMap;

use fastrand::Rng;

use super::*;
use crate::compile::baseline::lir::Class::{Float, Integer};

/// Few enough that most programs run out.
const INTEGERS: [Register; 4] = [0, 1, 2, 3];
const FLOATS: [Register; 3] = [16, 17, 18];
/// The bytes of the frame that are not the allocator's.
const ALLOCAS: u32 = 20;

#[derive(Clone, Copy, PartialEq, Debug)]
enum Move {
    Copy { to: Register, from: Register },
    Spill(Register),
    Reload(Register),
    ReloadVector(Register, i32),
    Materialize(Register),
}

/// A register or slot that is absent holds rubbish, and reading it fails the test.
#[derive(Default)]
struct Machine {
    registers: HashMap<Register, u64>,
    slots: HashMap<i32, u64>,
    moves: Vec<Move>,
}

impl Moves for Machine {
    const ALLOCATABLE: [u64; 2] = [0b1111, 0b111 << 16];
    const SPARE: Register = 7;

    fn copy(&mut self, to: Register, from: Register) {
        self.registers.insert(to, self.registers[&from]);
        self.moves.push(Move::Copy { to, from });
    }

    fn spill(&mut self, slot: i32, from: Register) {
        self.slots.insert(slot, self.registers[&from]);
        self.moves.push(Move::Spill(from));
    }

    fn reload(&mut self, to: Register, slot: i32) {
        self.registers.insert(to, self.slots[&slot]);
        self.moves.push(Move::Reload(to));
    }

    fn reload_vector(&mut self, to: Register, slot: i32) {
        self.registers.remove(&to);
        self.moves.push(Move::ReloadVector(to, slot));
    }

    fn materialize(&mut self, to: Register, operand: Operand) {
        let Operand::Constant(number) = operand else { panic!("only constants are materialized here") };
        self.registers.insert(to, number);
        self.moves.push(Move::Materialize(to));
    }
}

fn local(last_use: u32) -> Life {
    Life { last_use, ..Life::default() }
}

fn global(last_use: u32) -> Life {
    Life { is_global: true, ..local(last_use) }
}

fn argument(register: Register, value: Operand) -> Argument {
    Argument { register, value, is_vector: false }
}

/// An allocator at position 1, where variable `n` has arrived in register `n` with the value `100 + n`.
fn with_parameters(lives: &[Life]) -> Allocator<Machine> {
    let mut allocator = Allocator::<Machine>::default();
    allocator.begin_function(lives, ALLOCAS, true);
    for register in INTEGERS.into_iter().take(lives.len()) {
        allocator.code.registers.insert(register, 100 + u64::from(register));
        allocator.define(register.into(), register);
    }
    allocator.now = 1;
    allocator
}

#[test]
fn only_a_global_is_stored_when_it_is_defined() {
    let allocator = with_parameters(&[local(5), global(5)]);
    assert_eq!(allocator.code.moves, [Move::Spill(1)]);
    assert_eq!(allocator.code.slots, HashMap::from([(-32, 101)]));
    assert_eq!(allocator.frame_size, 32);
}

#[test]
fn a_variable_that_is_never_used_takes_no_register() {
    let mut allocator = with_parameters(&[local(5), local(0), local(5), local(5)]);
    assert_eq!(allocator.temporary(Integer), 1);
    assert_eq!(allocator.code.moves, []);
}

#[test]
fn an_operand_is_overwritten_only_at_its_last_use() {
    let mut allocator = with_parameters(&[local(1), local(2)]);
    assert_eq!(allocator.take(Operand::Var(0), Integer), 0);
    assert_eq!(allocator.take(Operand::Var(1), Integer), 2);
    assert_eq!(allocator.code.moves, [Move::Copy { to: 2, from: 1 }]);
}

#[test]
fn a_result_takes_the_register_of_an_operand_that_dies() {
    let mut allocator = with_parameters(&[local(2), local(1)]);
    allocator.read(Operand::Var(0), Integer);
    allocator.read(Operand::Var(1), Integer);
    assert_eq!(allocator.result(Integer), 1);
}

#[test]
fn a_read_in_the_other_class_leaves_the_variable_where_it_is() {
    let mut allocator = with_parameters(&[local(2)]);
    assert_eq!(allocator.read(Operand::Var(0), Float), FLOATS[0]);
    assert_eq!(allocator.read_any(Operand::Var(0)), 0);
    assert_eq!(allocator.code.moves, [Move::Copy { to: FLOATS[0], from: 0 }]);
}

#[test]
fn eviction_prefers_what_is_stored_and_then_what_lives_longest() {
    let mut allocator = with_parameters(&[local(7), global(3), local(9), local(8)]);
    allocator.code.moves.clear();
    allocator.read(Operand::Var(3), Integer);
    let evicted = [(); 3].map(|()| allocator.temporary(Integer));
    assert_eq!(evicted, [1, 2, 0]);
    assert_eq!(allocator.code.moves, [Move::Spill(2), Move::Spill(0)]);
}

#[test]
fn a_claim_spills_only_if_no_register_is_free() {
    let mut allocator = with_parameters(&[local(2); 3]);
    allocator.claim(0);
    allocator.claim(1);
    assert_eq!(allocator.code.moves, [Move::Copy { to: 3, from: 0 }, Move::Spill(1)]);
    assert_eq!([0, 1].map(|var| allocator.register_of(Operand::Var(var))), [Some(3), None]);
}

#[test]
fn a_call_stores_only_what_outlives_it() {
    let mut allocator = with_parameters(&[local(1), local(2), global(2)]);
    allocator.code.moves.clear();
    allocator.save_survivors();
    assert_eq!(allocator.code.moves, [Move::Spill(1)]);
}

#[test]
fn a_variable_is_reloaded_once_or_used_from_its_slot_at_the_end() {
    let mut allocator = with_parameters(&[global(1), global(2)]);
    allocator.forget_registers();
    allocator.code.moves.clear();
    assert_eq!([0, 1].map(|var| allocator.slot_to_use(Operand::Var(var))), [Some(-32), None]);
    assert_eq!([1, 1].map(|var| allocator.read(Operand::Var(var), Integer)), [0, 0]);
    assert_eq!(allocator.code.moves, [Move::Reload(0)]);
}

#[test]
fn only_locals_share_a_slot_and_only_if_the_function_allows_it() {
    let slots_of = |first: Life, second: Life, reuses_slots: bool| {
        let mut allocator = Allocator::<Machine>::default();
        allocator.begin_function(&[first, second], 0, reuses_slots);
        allocator.code.registers.insert(0, 100);
        for var in [0, 1] {
            allocator.define(var, 0);
            allocator.save_survivors();
            allocator.now += 1;
            allocator.release(Operand::Var(var));
        }
        allocator.frame_size / 8
    };
    assert_eq!(slots_of(local(1), local(2), true), 1);
    assert_eq!(slots_of(local(1), local(2), false), 2);
    assert_eq!(slots_of(global(1), local(2), true), 2);
    assert_eq!(slots_of(local(1), global(2), true), 2);
}

#[test]
fn arguments_reach_their_registers_from_every_arrangement() {
    for arrangement in 0..4u32.pow(4) {
        let sources = [0, 1, 2, 3].map(|digit| arrangement >> (2 * digit) & 3);
        let mut allocator = with_parameters(&[local(1); 4]);
        let arguments = INTEGERS.into_iter().zip(sources).map(|(register, var)| argument(register, Operand::Var(var)));
        allocator.place_arguments(arguments);
        let placed = INTEGERS.map(|register| allocator.code.registers[&register]);
        assert_eq!(placed, sources.map(|var| 100 + u64::from(var)));
    }
}

#[test]
fn a_cycle_of_arguments_takes_one_more_copy_and_loads_come_last() {
    let mut allocator = with_parameters(&[local(1); 4]);
    let vector = Argument { register: FLOATS[0], value: Operand::Frame(-16), is_vector: true };
    let copies = [(0, 1), (1, 0), (2, 2)].map(|(register, var)| argument(register, Operand::Var(var)));
    allocator.place_arguments([argument(3, Operand::Constant(5)), vector].into_iter().chain(copies));
    let expected = [
        Move::Copy { to: Machine::SPARE, from: 1 },
        Move::Copy { to: 1, from: 0 },
        Move::Copy { to: 0, from: Machine::SPARE },
        Move::Materialize(3),
        Move::ReloadVector(FLOATS[0], -16),
    ];
    assert_eq!(allocator.code.moves, expected);
}

/// The ways in which an instruction uses registers.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// Reads two operands of one class, and then writes a result of any.
    ThreeAddress(Class, Class),
    /// Overwrites the first of two operands.
    TwoAddress(Class),
    /// Writes its result before it reads its one operand.
    EarlyClobber(Class),
    /// Wants the first of two operands in register 0, and overwrites that and register 2, like a division.
    Fixed,
    /// Takes operands in the registers of `ARGUMENTS`, and overwrites every register.
    Call,
    /// Sets a variable of `PHIS`.
    Assign(Var),
    /// Starts a region, which may be entered with anything in the registers.
    Label,
}

const ARGUMENTS: [Register; 6] = [3, 16, 1, 0, 17, 2];
/// The first variables, which the first instructions assign. Any other has the number of the position that defines it.
const PHIS: u32 = 2;

struct Instruction {
    form: Form,
    operands: Vec<Operand>,
}

struct Program {
    instructions: Vec<Instruction>,
    lives: Vec<Life>,
}

impl Program {
    fn random(random: &mut Rng) -> Program {
        let length = random.u32(10..80);
        let mut lives = vec![Life::default(); length as usize];
        let mut instructions = Vec::new();
        let mut defined = Vec::new();
        let mut region_start = 0;
        for phi in 0..PHIS {
            instructions.push(Instruction { form: Form::Assign(phi), operands: vec![Operand::Constant(phi.into())] });
            lives[phi as usize].is_global = true;
            defined.push(phi);
        }
        // How far back operands come from, and so how many variables are live at once.
        let reach = random.usize(2..20);
        for position in PHIS..length {
            let (form, operand_count) = random_form(random);
            let mut operands = Vec::new();
            for _ in 0..operand_count {
                let var = match random.u32(0..10) {
                    0 => {
                        operands.push(Operand::Constant(random.u64(..)));
                        continue;
                    }
                    1 => random.u32(0..PHIS),
                    _ => defined[random.usize(defined.len().saturating_sub(reach)..defined.len())],
                };
                lives[var as usize].last_use = position;
                lives[var as usize].is_global |= var < region_start;
                operands.push(Operand::Var(var));
            }
            match form {
                Form::Label => region_start = position,
                Form::Assign(_) => {}
                _ => defined.push(position),
            }
            instructions.push(Instruction { form, operands });
        }
        Program { instructions, lives }
    }
}

/// With the number of its operands.
fn random_form(random: &mut Rng) -> (Form, usize) {
    let [class, other] = [(); 2].map(|()| if random.u32(0..3) == 0 { Float } else { Integer });
    match random.u32(0..24) {
        0 => (Form::Label, 0),
        1..3 => (Form::Call, random.usize(0..=ARGUMENTS.len())),
        3..5 => (Form::Assign(random.u32(0..PHIS)), 1),
        5..8 => (Form::Fixed, 2),
        8..11 => (Form::EarlyClobber(class), 1),
        11..17 => (Form::TwoAddress(class), 2),
        _ => (Form::ThreeAddress(class, other), 2),
    }
}

/// Where an instruction finds an operand.
#[derive(Clone, Copy)]
enum Source {
    Register(Register),
    Slot(i32),
}

#[derive(Default)]
struct Run {
    allocator: Allocator<Machine>,
    /// What each variable should hold.
    values: HashMap<Var, u64>,
    /// The last variable that was seen in each slot.
    slot_owners: HashMap<i32, Var>,
}

impl Run {
    fn program(&mut self, program: &Program, reuses_slots: bool, random: &mut Rng) {
        self.allocator.code = Machine::default();
        self.values.clear();
        self.slot_owners.clear();
        self.allocator.begin_function(&program.lives, ALLOCAS, reuses_slots);
        for (instruction, position) in program.instructions.iter().zip(0..) {
            self.allocator.now = position;
            if let Some(register) = self.execute(instruction) {
                let value = random.u64(..);
                self.allocator.code.registers.insert(register, value);
                self.allocator.define(position, register);
                self.values.insert(position, value);
            }
            self.check_slots(reuses_slots);
            for &operand in &instruction.operands {
                self.allocator.release(operand);
            }
            self.allocator.end();
            self.check_places();
        }
    }

    /// Checks what the instruction reads, and returns the register for its result.
    fn execute(&mut self, Instruction { form, operands }: &Instruction) -> Option<Register> {
        match *form {
            Form::ThreeAddress(class, result_class) => {
                let sources = [self.source(operands[0], class), self.source(operands[1], class)];
                let result = self.allocator.result(result_class);
                assert!(Allocator::<Machine>::class_of(result) == result_class);
                self.expect(operands, &sources);
                Some(result)
            }
            Form::TwoAddress(class) => {
                let right = self.source(operands[1], class);
                let left = self.allocator.take(operands[0], class);
                assert!(Allocator::<Machine>::class_of(left) == class);
                self.expect(operands, &[Source::Register(left), right]);
                Some(left)
            }
            Form::EarlyClobber(class) => {
                let source = self.source(operands[0], class);
                let result = self.allocator.temporary(class);
                self.allocator.code.registers.remove(&result);
                self.expect(operands, &[source]);
                Some(result)
            }
            Form::Fixed => {
                self.allocator.claim(0);
                self.allocator.claim(2);
                self.allocator.read_into(0, operands[0]);
                let right = self.source(operands[1], Integer);
                self.allocator.code.registers.remove(&2);
                self.expect(operands, &[Source::Register(0), right]);
                Some(0)
            }
            Form::Call => {
                self.allocator.save_survivors();
                let arguments = ARGUMENTS.into_iter().zip(operands).map(|(register, &value)| argument(register, value));
                self.allocator.place_arguments(arguments);
                self.expect(operands, &ARGUMENTS.map(Source::Register));
                self.lose_registers();
                Some(0)
            }
            Form::Assign(phi) => {
                if operands[0] != Operand::Var(phi) {
                    let slot = self.allocator.reassign(phi);
                    let register = self.allocator.read_any(operands[0]);
                    self.expect(operands, &[Source::Register(register)]);
                    self.allocator.code.spill(slot, register);
                    self.values.insert(phi, self.value_of(operands[0]));
                }
                None
            }
            Form::Label => {
                self.lose_registers();
                None
            }
        }
    }

    fn source(&mut self, operand: Operand, class: Class) -> Source {
        if let Some(slot) = self.allocator.slot_to_use(operand) {
            return Source::Slot(slot);
        }
        let register = self.allocator.read(operand, class);
        assert!(Allocator::<Machine>::class_of(register) == class);
        Source::Register(register)
    }

    fn lose_registers(&mut self) {
        self.allocator.code.registers.clear();
        self.allocator.forget_registers();
    }

    fn value_of(&self, operand: Operand) -> u64 {
        match operand {
            Operand::Var(var) => self.values[&var],
            Operand::Constant(number) => number,
            _ => unreachable!("programs have no addresses"),
        }
    }

    fn content_of(&self, source: Source) -> Option<u64> {
        match source {
            Source::Register(register) => self.allocator.code.registers.get(&register).copied(),
            Source::Slot(slot) => self.allocator.code.slots.get(&slot).copied(),
        }
    }

    fn expect(&self, operands: &[Operand], sources: &[Source]) {
        for (&operand, &source) in operands.iter().zip(sources) {
            assert_eq!(self.content_of(source), Some(self.value_of(operand)), "an operand at {}", self.allocator.now);
        }
    }

    /// Every place that a variable is said to be in has its value, and a live variable has a place.
    fn check_places(&self) {
        let now = self.allocator.now;
        for (&var, &value) in &self.values {
            let Place { last_use, is_global, register, slot } = self.allocator.places[var as usize];
            if let Some(register) = register {
                assert!(last_use > now, "variable {var} is dead but has a register at {now}");
                assert_eq!(self.content_of(Source::Register(register)), Some(value), "variable {var} at {now}");
            }
            // A jump back may need a global even after its last use.
            if is_global || slot != 0 || (register.is_none() && last_use > now) {
                assert_eq!(self.content_of(Source::Slot(slot)), Some(value), "variable {var} at {now}");
            }
        }
    }

    /// Slots lie in the frame and below the allocas, and pass only from one local to another.
    fn check_slots(&mut self, reuses_slots: bool) {
        let Allocator { places, frame_size, .. } = &self.allocator;
        let room = -(*frame_size as i32)..=-(ALLOCAS as i32 + 8);
        for (place, var) in places.iter().zip(0..).filter(|(place, _)| place.slot != 0) {
            assert!(place.slot % 8 == 0 && room.contains(&place.slot), "slot {}", place.slot);
            if let Some(earlier) = self.slot_owners.insert(place.slot, var).filter(|&earlier| earlier != var) {
                let may_share = reuses_slots && !place.is_global && !places[earlier as usize].is_global;
                assert!(may_share, "variables {earlier} and {var} share a slot");
            }
        }
    }
}

#[test]
fn random_programs_find_every_value_where_the_allocator_says() {
    // One allocator serves them all, as it does a module's functions.
    let mut run = Run::default();
    let mut random = Rng::with_seed(1);
    let mut reloads = 0;
    for _ in 0..1000 {
        let program = Program::random(&mut random);
        run.program(&program, random.u32(0..4) != 0, &mut random);
        reloads += run.allocator.code.moves.iter().filter(|it| matches!(it, Move::Reload(_))).count();
    }
    assert!(reloads > 1000, "the programs put no pressure on the registers");
}
