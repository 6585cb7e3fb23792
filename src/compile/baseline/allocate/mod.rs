//! Register allocation, in linear time and for any CPU.
//!
//! It has two levels. Before any code is written, `liveness.rs`, `ranges.rs` and `homes.rs` give each variable that
//! crosses a join or a call one home for all its life. So every edge finds things where it left them, and no code is ever
//! needed to reconcile two blocks. Then, as code is written, this file hands out the registers that are nobody's home at
//! that point: to short-lived variables, and as caches for those whose home is a slot.
//!
//! For each instruction the code generator calls [`Allocator::begin`], asks for the operands, which locks their
//! registers, writes the instruction, defines its result, and calls [`Allocator::end`]. Nothing that the allocator writes
//! changes the condition. `checker.rs` can follow all that, and prove that each instruction gets the right values.

mod checker;
mod homes;
mod liveness;
mod moves;
mod ranges;
#[cfg(test)]
mod tests;

use self::checker::{Location, Trace};
use self::homes::Homes;
use self::liveness::{Hint, Liveness};
use super::flow::Flow;
use super::lir::{Class, Function, Inst, Operand, Register, Var};

/// A CPU's registers, as masks, and how it moves values.
pub trait Cpu {
    /// By [`Class::bank`], those that may be handed out.
    const BANKS: [u64; 2];
    /// Those that may be homes. As many must be left as any one instruction locks, which is one for each
    /// operand and temporary, and one for a result that cannot take an operand's place.
    const HOMES: u64;
    /// Those that a function leaves as it found them.
    const PRESERVED: u64;
    /// One in each bank that is never a home, an argument or a result.
    const SPARES: [Register; 2];

    /// Those that it claims for an instruction that is not a call.
    fn clobbers(&self, inst: &Inst) -> u64;
    fn copy(&mut self, to: Register, from: Register, class: Class);
    fn spill(&mut self, slot: i32, from: Register, class: Class);
    fn reload(&mut self, to: Register, slot: i32, class: Class);
    /// For any operand but a variable.
    fn materialize(&mut self, to: Register, operand: Operand, class: Class);
}

/// Where a variable is.
#[derive(Clone, Copy, Default)]
struct Place {
    home: Option<Register>,
    /// Its home if it has one, and else where it is for now.
    register: Option<Register>,
    /// It is stored whenever it is set.
    is_written_through: bool,
    /// Zero if it has none.
    slot: i32,
}

/// Where a variable is at every label that it lives over.
#[derive(Clone, Copy)]
pub enum Home {
    Register(Register),
    Slot(i32),
}

/// Hands out room in the frame, whose size is the bytes below the frame pointer.
#[derive(Default)]
pub struct Slots {
    pub size: u64,
}

impl Slots {
    fn add_slot(&mut self, class: Class) -> i32 {
        self.size = (self.size + u64::from(class.size())).next_multiple_of(class.size().min(16).into());
        (self.size as i32).wrapping_neg()
    }
}

pub struct Allocator<C> {
    pub code: C,
    pub frame: Slots,
    liveness: Liveness,
    homes: Homes,
    places: Vec<Place>,
    /// The position of the current instruction, and what it defines.
    now: u32,
    defining: Option<Var>,
    /// The variables that are in registers other than homes. It is valid for those in `occupied`.
    owners: [Var; 64],
    occupied: u64,
    locked: u64,
    /// The slots of local variables, each with the last that has had it.
    local_slots: Vec<(Var, i32)>,
    can_return_twice: bool,
    trace: Trace,
}

impl<C: Default> Default for Allocator<C> {
    fn default() -> Self {
        let (code, frame, liveness, homes, places, local_slots, trace) = Default::default();
        let (now, defining, occupied, locked, can_return_twice) = Default::default();
        let owners = [0; 64];
        Allocator {
            code,
            frame,
            liveness,
            homes,
            places,
            now,
            defining,
            owners,
            occupied,
            locked,
            local_slots,
            can_return_twice,
            trace,
        }
    }
}

fn bit(register: Register) -> u64 {
    1 << register
}

/// The registers of a mask.
pub fn each(mut set: u64) -> impl Iterator<Item = Register> {
    std::iter::from_fn(move || {
        let register = (set != 0).then(|| set.trailing_zeros() as Register)?;
        set &= set - 1;
        Some(register)
    })
}

impl<C: Cpu> Allocator<C> {
    /// Drops the function's unused instructions, and gives out the homes.
    pub fn begin_function(&mut self, function: &mut Function, flow: &Flow) {
        self.liveness.analyse(function, flow, |inst| self.code.clobbers(inst) & C::HOMES);
        self.places.clear();
        self.places.resize(function.variables.len(), Place::default());
        self.frame.size = function.frame_size.into();
        self.homes.assign::<C>(function, flow, &mut self.liveness, &mut self.places, &mut self.frame);
        self.local_slots.clear();
        (self.occupied, self.locked, self.can_return_twice) = (0, 0, function.can_return_twice);
        self.trace.begin_function();
    }

    /// Gives the registers that the function has to preserve.
    pub fn end_function(&mut self, flow: &Flow) -> u64 {
        self.trace.check(flow, C::PRESERVED & !self.homes.preserved);
        self.homes.preserved
    }

    /// Each block comes in turn.
    pub fn begin_block(&mut self) {
        self.trace.begin_block();
    }

    /// At a label that is jumped to, only homes count.
    pub fn forget_registers(&mut self) {
        each(self.occupied).for_each(|register| self.unbind(register));
    }

    #[inline(always)]
    pub fn begin(&mut self, position: u32, defining: Option<Var>) {
        (self.now, self.defining) = (position, defining);
    }

    #[inline(always)]
    pub fn end(&mut self) {
        self.trace.commit();
        for register in each(std::mem::take(&mut self.locked) & self.occupied) {
            if self.last_use(register) <= self.now {
                self.unbind(register);
            }
        }
    }

    #[inline]
    pub fn class_of(&self, var: Var) -> Class {
        self.liveness.lives[var as usize].class
    }

    /// A local variable has none. Continuations count on there being just one.
    pub fn home_of(&self, var: Var) -> Option<Home> {
        let Place { home, slot, .. } = self.places[var as usize];
        let in_frame = (slot != 0 && self.liveness.lives[var as usize].is_global).then_some(Home::Slot(slot));
        home.map(Home::Register).or(in_frame)
    }

    /// The position of a local variable's use, if it has just one.
    #[inline]
    pub fn only_use(&self, var: Var) -> Option<u32> {
        let life = &self.liveness.lives[var as usize];
        (!life.has_several_uses && !life.is_global).then_some(life.last_use)
    }

    /// Whether an operand is in a register that will do for a class.
    #[inline]
    pub fn is_in_register(&self, operand: Operand, class: Class) -> bool {
        self.register_of(operand).is_some_and(|register| C::BANKS[class.bank()] & bit(register) != 0)
    }

    /// Whether [`Allocator::take`] would give the operand's own register.
    #[inline]
    pub fn can_overwrite(&self, operand: Operand) -> bool {
        self.register_of(operand)
            .is_some_and(|it| self.home_of_result().map_or_else(|| self.is_spent(it), |home| home == it))
    }

    /// For an instruction that reads `size` bytes from memory as well as from a register: the operand's slot, if it is
    /// only there.
    #[inline]
    pub fn read_slot(&mut self, operand: Operand, size: u8) -> Option<i32> {
        let Operand::Var(var) = operand else { return None };
        let Place { register: None, slot: slot @ ..0, .. } = self.places[var as usize] else { return None };
        (self.class_of(var).size() >= size).then(|| self.trace.read(operand, Location::Slot(slot))).map(|()| slot)
    }

    /// A register with the operand, which must stay as it is.
    #[inline(always)]
    pub fn read(&mut self, operand: Operand, class: Class) -> Register {
        let register = match self.register_of(operand) {
            Some(register) if C::BANKS[class.bank()] & bit(register) != 0 => self.lock(register),
            _ => self.fetch(operand, class),
        };
        self.trace.read(operand, Location::Register(register));
        register
    }

    /// A register with the operand, for an instruction to overwrite with its result. The other operands come first.
    #[inline]
    pub fn take(&mut self, operand: Operand, class: Class) -> Register {
        let (bank, source) = (C::BANKS[class.bank()], self.register_of(operand));
        let home = self.home_of_result().filter(|&home| bank & bit(home) != 0);
        let register = match (home, source) {
            (Some(home), _) if source == Some(home) || self.locked & bit(home) == 0 => {
                self.locked |= source.map_or(0, bit);
                self.vacate(home, self.now)
            }
            (_, Some(source)) if bank & bit(source) != 0 && self.is_spent(source) => self.lock(source),
            // The other operands and this one have all the registers, so it makes do with a slot from here on.
            (_, Some(source)) if self.is_last_register(source, class) => {
                self.evict(source);
                self.lock(source)
            }
            _ => {
                self.locked |= source.map_or(0, bit);
                self.choose_for_result(class, self.locked | self.busy_before())
            }
        };
        self.read_into(register, operand, class);
        self.trace.overwrite(bit(register));
        register
    }

    /// A register for a result that is written after all operands are read, and so may be one of theirs.
    #[inline(always)]
    pub fn result(&mut self, class: Class) -> Register {
        let register = match self.home_of_result() {
            Some(home) if C::BANKS[class.bank()] & bit(home) != 0 => self.vacate(home, self.now),
            _ => self.choose_for_result(class, 0),
        };
        self.trace.overwrite(bit(register));
        register
    }

    /// A register with nothing in it.
    pub fn temporary(&mut self, class: Class) -> Register {
        let register = self.choose(class, self.locked | self.busy_before(), self.now, 0);
        self.trace.overwrite(bit(register));
        register
    }

    /// Empties a register that is no home, or that [`Cpu::clobbers`] lists. It must come before the operands are read.
    pub fn claim(&mut self, register: Register) {
        self.claim_after(register, self.now - 1);
    }

    /// The same for an instruction whose operands are all read by [`Allocator::place_arguments`], so that one may stay there.
    pub fn claim_like_call(&mut self, register: Register) {
        self.claim_after(register, self.now);
    }

    fn claim_after(&mut self, register: Register, position: u32) {
        self.homes.preserved |= bit(register) & C::PRESERVED;
        self.vacate(register, position);
        self.trace.overwrite(bit(register));
    }

    /// Puts an operand in a register that the caller holds.
    #[inline]
    pub fn read_into(&mut self, to: Register, operand: Operand, class: Class) {
        self.transfer(to, operand, class);
        self.trace.read(operand, Location::Register(to));
    }

    /// Records that a register now has a new value of a variable.
    #[inline(always)]
    pub fn define(&mut self, var: Var, register: Register) {
        self.trace.define(var, Location::Register(register));
        self.unbind(register);
        let life = &self.liveness.lives[var as usize];
        if life.is_global {
            self.bring_home(var, register);
        } else if life.last_use != 0 {
            self.bind(var, register);
        }
    }

    #[inline]
    fn register_of(&self, operand: Operand) -> Option<Register> {
        if let Operand::Var(var) = operand { self.places[var as usize].register } else { None }
    }

    #[inline]
    fn home_of_result(&self) -> Option<Register> {
        self.defining.and_then(|var| self.places[var as usize].home)
    }

    /// The homes that are in use as the instruction begins, among them those of operands that end here.
    #[inline]
    fn busy_before(&self) -> u64 {
        self.liveness.busy[self.now as usize - 1]
    }

    /// Of an occupied register.
    #[inline]
    fn last_use(&self, register: Register) -> u32 {
        self.liveness.lives[self.owners[register as usize] as usize].last_use
    }

    /// Whether nothing needs a register's value after this instruction.
    #[inline]
    fn is_spent(&self, register: Register) -> bool {
        if self.occupied & bit(register) != 0 {
            self.last_use(register) <= self.now
        } else {
            self.liveness.busy[self.now as usize] & bit(register) == 0
        }
    }

    /// Whether an operand's register is the only one of a class that is neither locked nor a home.
    fn is_last_register(&self, register: Register, class: Class) -> bool {
        let taken = self.locked | self.busy_before() | self.liveness.busy[self.now as usize];
        C::BANKS[class.bank()] & (!C::PRESERVED | self.homes.preserved) & !taken == bit(register)
    }

    /// Whether an occupied register can have a result at no cost. An operand's can once the instruction has read it.
    #[inline]
    fn is_reusable(&self, register: Register) -> bool {
        if self.locked & bit(register) != 0 {
            return self.last_use(register) <= self.now;
        }
        self.last_use(register) < self.now || self.places[self.owners[register as usize] as usize].slot != 0
    }

    #[inline]
    fn lock(&mut self, register: Register) -> Register {
        self.locked |= bit(register);
        register
    }

    #[inline]
    fn bind(&mut self, var: Var, register: Register) {
        (self.owners[register as usize], self.places[var as usize].register) = (var, Some(register));
        self.occupied |= bit(register);
    }

    #[inline]
    fn unbind(&mut self, register: Register) {
        if self.occupied & bit(register) != 0 {
            self.places[self.owners[register as usize] as usize].register = None;
            self.occupied &= !bit(register);
        }
    }

    /// Copies an operand to a new register, which goes on to cache it if it is in no other.
    #[inline(never)]
    fn fetch(&mut self, operand: Operand, class: Class) -> Register {
        let source = self.register_of(operand).map(|source| self.lock(source));
        let register = self.choose(class, self.locked | self.busy_before(), self.now, 0);
        self.transfer(register, operand, class);
        if let (Operand::Var(var), None) = (operand, source)
            && self.class_of(var).bank() == class.bank()
        {
            self.bind(var, register);
        }
        register
    }

    /// With nothing `excluded`, it may give the register of an operand that ends here.
    #[inline]
    fn choose_for_result(&mut self, class: Class, excluded: u64) -> Register {
        let (mut until, mut hinted) = (self.now, 0);
        if let Some(var) = self.defining
            && let life = &self.liveness.lives[var as usize]
            && !life.is_global
        {
            until = life.last_use;
            hinted = match life.hint {
                Hint::None => 0,
                Hint::Register(register) => bit(register),
                Hint::Like(other) => self.places[other as usize].home.map_or(0, bit),
            };
        }
        self.choose(class, excluded, until, hinted)
    }

    /// Locks a register that is nobody's home after this instruction, and if possible not before `until`.
    #[inline]
    fn choose(&mut self, class: Class, excluded: u64, until: u32, hinted: u64) -> Register {
        let (busy, now) = (&self.liveness.busy, self.now as usize);
        let usable = C::BANKS[class.bank()] & (!C::PRESERVED | self.homes.preserved) & !excluded & !busy[now];
        let lasting = busy.get(now + 1..until as usize).unwrap_or_default().iter().fold(usable, |left, it| left & !it);
        let reusable = each(self.occupied & (self.locked | hinted)).filter(|&it| self.is_reusable(it));
        let free = reusable.fold(!self.occupied, |set, it| set | bit(it));
        let best = lasting & free;
        let register = match [best & hinted, best & !C::HOMES, best].into_iter().find(|&it| it != 0) {
            Some(choices) => choices.trailing_zeros() as Register,
            None => self.make_room(class, excluded | busy[now], usable, free),
        };
        // An operand stays bound until it has been read, in case it is asked for twice.
        if self.locked & bit(register) == 0 {
            self.unbind(register);
        }
        self.lock(register)
    }

    /// When no register is free for long enough.
    #[inline(never)]
    fn make_room(&mut self, class: Class, excluded: u64, usable: u64, free: u64) -> Register {
        let victims = usable & self.occupied & !self.locked;
        let unused = C::BANKS[class.bank()] & C::PRESERVED & !self.homes.preserved & !excluded;
        if let Some(register) = each(victims).find(|&it| self.is_reusable(it)).or(each(usable & free).next()) {
            return register;
        } else if let Some(register) = each(unused).next().filter(|_| !self.can_return_twice) {
            self.homes.preserved |= bit(register);
            return register;
        }
        // For a result, even an operand's register will do once that is stored.
        let register =
            each(if victims != 0 { victims } else { usable & self.occupied }).max_by_key(|&it| self.last_use(it));
        let register = register.unwrap_or_else(|| unreachable!("every register is locked"));
        self.evict(register);
        register
    }

    /// Locks a register, and moves out of it whatever is used after a position.
    #[inline]
    fn vacate(&mut self, register: Register, position: u32) -> Register {
        self.lock(register);
        if self.occupied & bit(register) != 0 && self.last_use(register) > position {
            self.relocate(register);
        }
        register
    }
}
