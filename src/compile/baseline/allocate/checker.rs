//! Proves that the allocator has done its work right, if `JITNEY_CHECK_ALLOCATION` is set. The tests set it.
//!
//! The allocator tells what it moves, and where each instruction is given its operands and leaves its result. The checker
//! runs that trace on names in place of values, along every edge until nothing changes. A location keeps its name at a
//! join only if all edges agree on it. The checker shares nothing with the allocator but the blocks: no range and no home.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use hashbrown::HashMap;

use crate::compile::baseline::flow::Flow;
use crate::compile::baseline::lir::{Operand, Register, Var};

static IS_WANTED: LazyLock<bool> =
    LazyLock::new(|| cfg!(test) || std::env::var_os("JITNEY_CHECK_ALLOCATION").is_some_and(|it| it == "1"));

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Location {
    Register(Register),
    Slot(i32),
}

#[derive(Clone, Copy, Debug)]
enum Event {
    Move {
        to: Location,
        from: Location,
    },
    Read(Var, Location),
    /// Of a mask of registers.
    Overwrite(u64),
    /// Its older copies are then stale.
    Define(Var, Location),
    /// Every copy of the first is now one of the second.
    Rename(Var, Var),
}

impl Event {
    fn written_registers(&self) -> u64 {
        match *self {
            Event::Move { to: Location::Register(register), .. } | Event::Define(_, Location::Register(register)) => {
                1 << register
            }
            Event::Overwrite(registers) => registers,
            _ => 0,
        }
    }
}

/// The variable whose present value each location holds.
type State = HashMap<Location, Var>;

#[derive(Default)]
pub struct Trace {
    is_on: bool,
    events: Vec<Event>,
    /// Where each block's events begin.
    starts: Vec<usize>,
    /// What the current instruction does. That happens after all the moves that prepare for it.
    reads: Vec<Event>,
    overwritten: u64,
}

impl Trace {
    pub fn begin_function(&mut self) {
        self.is_on = *IS_WANTED;
        self.events.clear();
        self.starts.clear();
    }

    #[inline]
    pub fn begin_block(&mut self) {
        if self.is_on {
            self.starts.push(self.events.len());
        }
    }

    #[inline(always)]
    pub fn moved(&mut self, to: Location, from: Location) {
        if self.is_on {
            self.record(Event::Move { to, from });
        }
    }

    /// A register gets something that is not a variable.
    #[inline(always)]
    pub fn lose(&mut self, register: Register) {
        if self.is_on {
            self.record(Event::Overwrite(1 << register));
        }
    }

    #[inline(always)]
    pub fn read(&mut self, operand: Operand, location: Location) {
        if let (true, Operand::Var(var)) = (self.is_on, operand) {
            self.record(Event::Read(var, location));
        }
    }

    #[inline(always)]
    pub fn overwrite(&mut self, registers: u64) {
        self.overwritten |= registers;
    }

    #[inline(always)]
    pub fn define(&mut self, var: Var, location: Location) {
        if self.is_on {
            self.flush();
            self.record(Event::Define(var, location));
        }
    }

    /// An assignment that takes no instruction.
    pub fn rename(&mut self, from: Operand, to: Var, location: Location) {
        if let (true, Operand::Var(from)) = (self.is_on, from) {
            self.events.extend([Event::Read(from, location), Event::Rename(from, to)]);
        }
    }

    /// The instruction has been written.
    #[inline(always)]
    pub fn commit(&mut self) {
        if self.is_on {
            self.flush();
        }
    }

    #[cold]
    fn record(&mut self, event: Event) {
        if let Event::Read(..) = event { &mut self.reads } else { &mut self.events }.push(event);
    }

    #[cold]
    fn flush(&mut self) {
        self.events.append(&mut self.reads);
        self.events.push(Event::Overwrite(std::mem::take(&mut self.overwritten)));
    }

    /// `untouchable` is the registers that the function does not save. A fault here is Jitney's own, so it is a panic and not a reason to fall back.
    #[inline]
    pub fn check(&self, flow: &Flow, untouchable: u64) {
        if self.is_on
            && let Err(fault) = self.verify(flow, untouchable)
        {
            panic!("the register allocator is wrong: {fault}");
        }
    }

    #[cold]
    fn verify(&self, flow: &Flow, untouchable: u64) -> Result<(), String> {
        if let Some(event) = self.events.iter().find(|event| event.written_registers() & untouchable != 0) {
            return Err(format!("{event:?} changes a register that is not saved"));
        }
        let mut entered: Vec<Option<State>> = vec![None; self.starts.len()];
        entered[0] = Some(State::new());
        // Only a variable that is set in several places can have stale copies: any other is unknown on the way in.
        let mut is_reassigned = HashMap::new();
        for event in &self.events {
            if let Event::Define(var, _) | Event::Rename(_, var) = *event {
                is_reassigned.entry(var).and_modify(|it| *it = true).or_insert(false);
            }
        }
        let mut pending = BTreeSet::from([0]);
        while let Some(block) = pending.pop_first() {
            let mut state = entered[block as usize].clone().unwrap_or_default();
            let end = self.starts.get(block as usize + 1).copied().unwrap_or(self.events.len());
            for &event in &self.events[self.starts[block as usize]..end] {
                if let Event::Define(var, _) = event
                    && is_reassigned[&var]
                {
                    state.retain(|_, held| *held != var);
                }
                step(&mut state, event).map_err(|fault| format!("in block {block}, {fault}"))?;
            }
            for next in flow.successors(block) {
                let before = entered[next as usize].as_ref().map(State::len);
                let known = entered[next as usize].get_or_insert_with(|| state.clone());
                known.retain(|location, var| state.get(location) == Some(var));
                pending.extend((before != Some(known.len())).then_some(next));
            }
        }
        Ok(())
    }
}

fn step(state: &mut State, event: Event) -> Result<(), String> {
    match event {
        Event::Move { to, from } => match state.get(&from) {
            Some(&var) => _ = state.insert(to, var),
            None => _ = state.remove(&to),
        },
        Event::Read(var, location) if state.get(&location) != Some(&var) => {
            return Err(format!("variable {var} is read from {location:?}, which holds {:?}", state.get(&location)));
        }
        Event::Read(..) => {}
        Event::Overwrite(registers) => super::each(registers).for_each(|it| _ = state.remove(&Location::Register(it))),
        Event::Define(var, location) => _ = state.insert(location, var),
        Event::Rename(from, to) => {
            state.retain(|_, held| *held != to || from == to);
            state.values_mut().filter(|held| **held == from).for_each(|held| *held = to);
        }
    }
    Ok(())
}
