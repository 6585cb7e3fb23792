//! Register allocation, one instruction at a time as code is written.
//!
//! A global variable is stored to its slot as soon as it is defined, so its register is only a cache, and a region
//! begins with none. A local one is stored only if its register is wanted, or a call comes while it lives.
//!
//! The code generator asks for an instruction's operands, which locks their registers, writes the instruction, defines
//! its result, and calls [`Allocator::end`]. Nothing that the allocator writes changes the condition.

use super::lir::{Argument, Class, Life, Operand, Register, Var};

/// How a CPU moves 64 bits.
pub trait Moves {
    /// By class, the registers that may be handed out. Calls overwrite them all.
    const ALLOCATABLE: [u64; 2];
    /// One that is not, and that none of these methods uses for itself.
    const SPARE: Register;

    fn copy(&mut self, to: Register, from: Register);
    fn spill(&mut self, slot: i32, from: Register);
    fn reload(&mut self, to: Register, slot: i32);
    fn reload_vector(&mut self, to: Register, slot: i32);
    /// For any operand but a variable.
    fn materialize(&mut self, to: Register, operand: Operand);
}

#[derive(Clone, Copy)]
struct Place {
    last_use: u32,
    is_global: bool,
    register: Option<Register>,
    /// Zero until it is stored.
    slot: i32,
}

pub struct Allocator<M> {
    pub code: M,
    /// The position of the current instruction.
    pub now: u32,
    pub frame_size: u64,
    places: Vec<Place>,
    /// Valid for the registers in `occupied`.
    owners: [Var; 64],
    occupied: u64,
    locked: u64,
    free_slots: Vec<i32>,
    reuses_slots: bool,
}

impl<M: Default> Default for Allocator<M> {
    fn default() -> Self {
        let (code, now, frame_size, places, occupied, locked, free_slots, reuses_slots) = Default::default();
        Allocator { code, now, frame_size, places, owners: [0; 64], occupied, locked, free_slots, reuses_slots }
    }
}

fn bit(register: Register) -> u64 {
    1 << register
}

fn each(mut set: u64) -> impl Iterator<Item = Register> {
    std::iter::from_fn(move || {
        let register = (set != 0).then(|| set.trailing_zeros() as Register)?;
        set &= set - 1;
        Some(register)
    })
}

impl<M: Moves> Allocator<M> {
    pub fn begin_function(&mut self, lives: &[Life], frame_size: u32, reuses_slots: bool) {
        self.places.clear();
        let place = |&Life { last_use, is_global, .. }| Place { last_use, is_global, register: None, slot: 0 };
        self.places.extend(lives.iter().map(place));
        self.free_slots.clear();
        (self.frame_size, self.reuses_slots) = (u64::from(frame_size).next_multiple_of(8), reuses_slots);
        (self.occupied, self.locked) = (0, 0);
    }

    pub fn class_of(register: Register) -> Class {
        if M::ALLOCATABLE[Class::Float as usize] & bit(register) != 0 { Class::Float } else { Class::Integer }
    }

    /// The register that an operand is in, if any.
    #[inline]
    pub fn register_of(&self, operand: Operand) -> Option<Register> {
        if let Operand::Var(var) = operand { self.places[var as usize].register } else { None }
    }

    /// The slot of an operand that is in no register, and that this instruction is the last to use.
    #[inline]
    pub fn slot_to_use(&self, operand: Operand) -> Option<i32> {
        let Operand::Var(var) = operand else { return None };
        let place = self.places[var as usize];
        (place.register.is_none() && place.last_use == self.now && place.slot != 0).then_some(place.slot)
    }

    /// Whether [`Allocator::take`] would need no copy.
    pub fn dies_in_register(&self, operand: Operand) -> bool {
        self.register_of(operand).is_some_and(|register| self.owner(register).last_use == self.now)
    }

    /// A register with the operand, which must stay as it is.
    #[inline]
    pub fn read(&mut self, operand: Operand, class: Class) -> Register {
        match self.register_of(operand) {
            Some(register) if Self::class_of(register) == class => self.lock(register),
            elsewhere => {
                let register = self.fetch(operand, class);
                if let (Operand::Var(var), None) = (operand, elsewhere) {
                    self.bind(var, register);
                }
                register
            }
        }
    }

    /// The same in whichever class it is in already.
    #[inline]
    pub fn read_any(&mut self, operand: Operand) -> Register {
        self.read(operand, self.register_of(operand).map_or(Class::Integer, Self::class_of))
    }

    /// A register with the operand, which may be overwritten once the other operands are read.
    #[inline]
    pub fn take(&mut self, operand: Operand, class: Class) -> Register {
        match self.register_of(operand) {
            Some(register) if Self::class_of(register) == class && self.dies_in_register(operand) => {
                self.lock(register)
            }
            _ => self.fetch(operand, class),
        }
    }

    fn fetch(&mut self, operand: Operand, class: Class) -> Register {
        self.register_of(operand).map(|source| self.lock(source));
        let register = self.temporary(class);
        self.read_into(register, operand);
        register
    }

    /// Puts an operand in a register that the caller holds.
    pub fn read_into(&mut self, to: Register, operand: Operand) {
        match (operand, self.register_of(operand)) {
            (_, Some(from)) => self.code.copy(to, from),
            (Operand::Var(var), None) => {
                let slot = self.slot_of(var);
                self.code.reload(to, slot);
            }
            _ => self.code.materialize(to, operand),
        }
    }

    /// A register with nothing in it.
    #[inline]
    pub fn temporary(&mut self, class: Class) -> Register {
        let candidates = M::ALLOCATABLE[class as usize] & !self.locked;
        let register = each(candidates & !self.occupied).next().unwrap_or_else(|| self.evict(candidates));
        self.lock(register)
    }

    /// A register for a result that is written after all operands are read, and so may be one of theirs.
    #[inline]
    pub fn result(&mut self, class: Class) -> Register {
        let operands = self.locked & M::ALLOCATABLE[class as usize];
        let is_spent = |&it: &Register| self.occupied & bit(it) == 0 || self.owner(it).last_use == self.now;
        each(operands).find(is_spent).unwrap_or_else(|| self.temporary(class))
    }

    /// Empties one register for an instruction that needs just that. It must come before the operands are read.
    pub fn claim(&mut self, register: Register) {
        self.lock(register);
        if self.occupied & bit(register) != 0 {
            let (var, class) = (self.owners[register as usize], Self::class_of(register));
            match each(M::ALLOCATABLE[class as usize] & !self.locked & !self.occupied).next() {
                Some(other) => {
                    self.code.copy(other, register);
                    self.unbind(register);
                    self.bind(var, other);
                }
                None => _ = self.evict(bit(register)),
            }
        }
    }

    /// Records that a register now has a new variable.
    #[inline]
    pub fn define(&mut self, var: Var, register: Register) {
        self.unbind(register);
        if self.places[var as usize].last_use != 0 {
            self.bind(var, register);
            if self.places[var as usize].is_global {
                self.store(register);
            }
        }
    }

    /// The slot to write a new value of a global variable to.
    pub fn reassign(&mut self, var: Var) -> i32 {
        self.places[var as usize].register.inspect(|&register| self.unbind(register));
        self.slot_of(var)
    }

    /// To be called for each operand when its instruction is written.
    #[inline]
    pub fn release(&mut self, operand: Operand) {
        if let Operand::Var(var) = operand
            && let Place { last_use, is_global, register, slot } = self.places[var as usize]
            && last_use == self.now
        {
            register.inspect(|&register| self.unbind(register));
            if slot != 0 && !is_global && self.reuses_slots {
                self.free_slots.push(std::mem::take(&mut self.places[var as usize].slot));
            }
        }
    }

    #[inline]
    pub fn end(&mut self) {
        self.locked = 0;
    }

    /// At the start of a region, or after a call.
    pub fn forget_registers(&mut self) {
        each(self.occupied).for_each(|register| self.unbind(register));
    }

    /// Stores what lives on after this instruction, which overwrites every register.
    pub fn save_survivors(&mut self) {
        for register in each(self.occupied) {
            if self.owner(register).last_use > self.now {
                self.store(register);
            }
        }
    }

    /// Puts each argument in its register, as if all at once.
    pub fn place_arguments(&mut self, arguments: impl Iterator<Item = Argument> + Clone) {
        let mut copies = smallvec::SmallVec::<[(Register, Register); 16]>::new();
        let copy_for = |argument: Argument| Some((argument.register, self.register_of(argument.value)?));
        copies.extend(arguments.clone().filter_map(copy_for).filter(|(to, from)| to != from));
        while let Some(&(_, first_source)) = copies.first() {
            let sources = copies.iter().fold(0, |set, &(_, from)| set | bit(from));
            match copies.iter().position(|&(to, _)| sources & bit(to) == 0) {
                Some(ready) => {
                    let (to, from) = copies.swap_remove(ready);
                    self.code.copy(to, from);
                }
                // Only cycles are left.
                None => {
                    self.code.copy(M::SPARE, first_source);
                    copies.iter_mut().filter(|(_, from)| *from == first_source).for_each(|(_, from)| *from = M::SPARE);
                }
            }
        }
        for Argument { register, value, is_vector } in arguments {
            match value {
                Operand::Frame(slot) if is_vector => self.code.reload_vector(register, slot),
                _ if self.register_of(value).is_none() => self.read_into(register, value),
                _ => {}
            }
        }
    }

    fn owner(&self, register: Register) -> &Place {
        &self.places[self.owners[register as usize] as usize]
    }

    fn lock(&mut self, register: Register) -> Register {
        self.locked |= bit(register);
        register
    }

    fn bind(&mut self, var: Var, register: Register) {
        (self.owners[register as usize], self.places[var as usize].register) = (var, Some(register));
        self.occupied |= bit(register);
    }

    fn unbind(&mut self, register: Register) {
        if self.occupied & bit(register) != 0 {
            self.places[self.owners[register as usize] as usize].register = None;
            self.occupied &= !bit(register);
        }
    }

    /// Prefers what is stored already, and then what lives longest. No instruction locks a whole class.
    #[inline(never)]
    fn evict(&mut self, candidates: u64) -> Register {
        let register = each(candidates).max_by_key(|&it| (self.owner(it).slot != 0, self.owner(it).last_use));
        let register = register.unwrap_or_else(|| unreachable!("every register is locked"));
        self.store(register);
        self.unbind(register);
        register
    }

    fn store(&mut self, register: Register) {
        if self.owner(register).slot == 0 {
            let slot = self.slot_of(self.owners[register as usize]);
            self.code.spill(slot, register);
        }
    }

    fn slot_of(&mut self, var: Var) -> i32 {
        let place = &mut self.places[var as usize];
        if place.slot == 0 {
            // A global's slot is in use at any point of a loop, so it shares with nothing.
            place.slot = self.free_slots.pop_if(|_| !place.is_global).unwrap_or_else(|| {
                self.frame_size += 8;
                (self.frame_size as i32).wrapping_neg()
            });
        }
        place.slot
    }
}

#[cfg(test)]
mod tests;
