//! The moves that the allocator writes: spills, assignments, and what a call needs before and after it.

use smallvec::SmallVec;

use super::checker::Location;
use super::homes::Save;
use super::{Allocator, Cpu, Place, bit, each};
use crate::compile::baseline::lir::{Argument, Class, Operand, Register, Var};

impl<C: Cpu> Allocator<C> {
    /// For [`super::Inst::Assign`]. If the variable lives in a slot, `store` gets that, and must write the operand to it.
    #[inline]
    pub fn assign(&mut self, to: Var, from: Operand, store: impl FnOnce(&mut Self, i32)) {
        let (Place { home, register, slot, .. }, class) = (self.places[to as usize], self.class_of(to));
        let is_bundled = matches!(from, Operand::Var(from) if slot != 0 && self.places[from as usize].slot == slot);
        match home {
            _ if is_bundled => {
                let location = home.map_or(Location::Slot(slot), Location::Register);
                register.inspect(|&cache| self.unbind(cache));
                self.trace.rename(from, to, location);
            }
            Some(_) => {
                let register = self.take(from, class);
                self.define(to, register);
            }
            None => {
                store(self, slot);
                self.places[to as usize].register.inspect(|&cache| self.unbind(cache));
                self.trace.define(to, Location::Slot(slot));
                // The next use often follows.
                if let Some(source) =
                    self.register_of(from).filter(|&it| self.is_spent(it) && self.is_in_register(from, class))
                {
                    self.unbind(source);
                    self.bind(to, source);
                    self.trace.moved(Location::Register(source), Location::Slot(slot));
                }
            }
        }
    }

    /// Stores the homes that the call will overwrite.
    #[inline]
    pub fn before_call(&mut self) {
        for index in (0..self.homes.saves.len()).rev() {
            let Save { call, var } = self.homes.saves[index];
            match self.places[var as usize] {
                _ if call != self.now => break,
                Place { home: Some(home), is_written_through: false, .. } => self.spill(var, home),
                _ => {}
            }
        }
    }

    #[inline]
    pub fn after_call(&mut self) {
        self.trace.overwrite(!C::PRESERVED);
        self.trace.commit();
        each(self.occupied & !C::PRESERVED).for_each(|register| self.unbind(register));
        while let Some(Save { var, .. }) = self.homes.saves.pop_if(|save| save.call == self.now) {
            self.places[var as usize].home.inspect(|&home| self.reload(home, var));
        }
    }

    /// Puts each argument in its register, as if all at once. It overwrites [`Cpu::SPARES`].
    pub fn place_arguments(&mut self, arguments: impl Iterator<Item = Argument> + Clone) {
        let mut copies = SmallVec::<[(Register, Register, Class); 16]>::new();
        for Argument { register, value, .. } in arguments.clone() {
            if let (Operand::Var(var), Some(source)) = (value, self.register_of(value))
                && source != register
            {
                copies.push((register, source, self.class_of(var)));
            }
        }
        while let Some(&(_, first_source, class)) = copies.first() {
            let sources = copies.iter().fold(0, |set, &(_, from, _)| set | bit(from));
            if let Some(ready) = copies.iter().position(|&(to, ..)| sources & bit(to) == 0) {
                let (to, from, class) = copies.swap_remove(ready);
                self.copy(to, from, class);
            } else {
                // Only cycles are left, and no spare is in one.
                self.copy(C::SPARES[class.bank()], first_source, class);
                copies[0].1 = C::SPARES[class.bank()];
            }
        }
        for Argument { register, value, class } in arguments {
            if self.register_of(value).is_none() {
                self.transfer(register, value, class);
            }
            self.trace.read(value, Location::Register(register));
        }
    }

    /// A variable moves whole. `class` is for any other operand.
    #[inline]
    pub(super) fn transfer(&mut self, to: Register, operand: Operand, class: Class) {
        match (operand, self.register_of(operand)) {
            (_, Some(from)) if from == to => {}
            (Operand::Var(var), Some(from)) => self.copy(to, from, self.class_of(var)),
            (Operand::Var(var), None) => self.reload(to, var),
            _ => {
                self.code.materialize(to, operand, class);
                self.trace.lose(to);
            }
        }
    }

    /// Of a global variable that has just been set.
    pub(super) fn bring_home(&mut self, var: Var, register: Register) {
        let Place { home, is_written_through, .. } = self.places[var as usize];
        if is_written_through {
            self.spill(var, register);
        }
        match home {
            Some(home) if home == register => {}
            Some(home) => {
                self.lock(register);
                self.vacate(home, self.now);
                self.unbind(home);
                self.copy(home, register, self.class_of(var));
            }
            None => self.bind(var, register),
        }
    }

    /// Moves a variable out of a locked register.
    #[inline(never)]
    pub(super) fn relocate(&mut self, register: Register) {
        let var = self.owners[register as usize];
        let (class, busy) = (self.class_of(var), self.busy_before() | self.liveness.busy[self.now as usize]);
        let free =
            C::BANKS[class.bank()] & (!C::PRESERVED | self.homes.preserved) & !(self.locked | self.occupied | busy);
        match each(free & !C::HOMES).chain(each(free)).next() {
            Some(other) if self.places[var as usize].slot == 0 => {
                self.copy(other, register, class);
                self.unbind(register);
                self.bind(var, other);
            }
            _ => self.evict(register),
        }
    }

    pub(super) fn evict(&mut self, register: Register) {
        let var = self.owners[register as usize];
        if self.places[var as usize].slot == 0 {
            self.add_local_slot(var);
            self.spill(var, register);
        }
        self.unbind(register);
    }

    fn add_local_slot(&mut self, var: Var) {
        let (lives, class) = (&self.liveness.lives, self.class_of(var));
        let is_free = |&&mut (old, _): &&mut (Var, i32)| {
            lives[old as usize].last_use < self.now && lives[old as usize].class.size() == class.size()
        };
        let slot = match self.local_slots.iter_mut().find(is_free) {
            Some(entry) => {
                entry.0 = var;
                entry.1
            }
            None => {
                let slot = self.frame.add_slot(class);
                self.local_slots.push((var, slot));
                slot
            }
        };
        self.places[var as usize].slot = slot;
    }

    fn copy(&mut self, to: Register, from: Register, class: Class) {
        self.code.copy(to, from, class);
        self.trace.moved(Location::Register(to), Location::Register(from));
    }

    fn spill(&mut self, var: Var, register: Register) {
        let slot = self.places[var as usize].slot;
        self.code.spill(slot, register, self.class_of(var));
        self.trace.moved(Location::Slot(slot), Location::Register(register));
    }

    /// Only code that never runs can load a variable that has no slot.
    fn reload(&mut self, to: Register, var: Var) {
        let slot = self.places[var as usize].slot;
        self.code.reload(to, slot, self.class_of(var));
        self.trace.moved(Location::Register(to), Location::Slot(slot));
    }
}
