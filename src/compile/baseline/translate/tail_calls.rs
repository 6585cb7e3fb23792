//! Finds the `tail` calls that can be jumps.
//!
//! `tail` only says that the callee needs nothing of its caller's frame. An optimizing code generator makes such a call a
//! jump if its function does nothing afterwards but return the result, and programs count on that: a state machine of
//! functions runs in constant stack. So unoptimized code must make the same jumps.
//!
//! The optimizer leaves a function one `ret`, so the way from a call to it may lead through branches and phis.
//! `src/llvm/tail_calls.cpp` has the same rules, for what LLVM compiles without optimization.

use smallvec::{SmallVec, smallvec};

use super::Translator;
use crate::ir::{GlobalId, Opcode, Operation, Slot, Type, Value};

/// It also ends the search in an empty loop.
const MOST_BLOCKS: usize = 8;
/// Any number of calls can lead to one long block.
const MOST_STEPS: usize = 1024;

/// What runs between a call and its function's return.
struct WayOut<'t, 'a, 'p> {
    translator: &'t Translator<'a, 'p>,
    call: u32,
    /// The first is the call's.
    blocks: SmallVec<[u32; MOST_BLOCKS]>,
}

impl Translator<'_, '_> {
    /// Of a `tail` call in the current block.
    pub(super) fn can_be_jump(&self, caller: GlobalId, call: u32) -> bool {
        let (attributes, own) = (&self.module.attributes, self.module[caller].attributes);
        let mut way = WayOut { translator: self, call, blocks: smallvec![self.flow.current] };
        let Some(exit) = way.follow() else { return false };
        // A caller that promises to extend its result needs the same promise of the callee.
        let keeps = |extension| {
            !attributes.has(own, Slot::Result, extension)
                || (way.call_has(Slot::Result, extension)
                    && self.body.operation(call).ty == self.module.signature(caller).result)
        };
        attributes.text(own, "disable-tail-calls") != Some(b"true")
            && attributes.text(own, "stackrealign").is_none()
            && exit.operands.iter().all(|&result| keeps("zeroext") && keeps("signext") && way.is_left_by_call(result))
    }
}

impl<'a> WayOut<'_, 'a, '_> {
    /// Gives the `ret`, if nothing happens on the way to it.
    fn follow(&mut self) -> Option<Operation<'a>> {
        let (body, mut next) = (self.translator.body, self.call + 1);
        for _ in 0..MOST_STEPS {
            let it = body.operation(next);
            match (it.opcode, it.operands) {
                (Opcode::Ret, _) => return Some(it),
                (Opcode::Br, &[target]) if self.blocks.len() < MOST_BLOCKS => {
                    self.blocks.push(target.index());
                    next = body.block(target.index()).start;
                }
                _ if self.does_nothing(it) => next += 1,
                _ => break,
            }
        }
        None
    }

    /// Even a pure call ends the way, so a long run of them is not searched once for each.
    fn does_nothing(&self, it: Operation) -> bool {
        match it.opcode {
            Opcode::Call => {
                let intrinsic = it.operands[0].as_global().and_then(|callee| self.translator.module[callee].intrinsic);
                intrinsic.is_some_and(|intrinsic| it.ty != Type::VOID || super::intrinsics::is_marker(intrinsic.name))
            }
            Opcode::Alloca | Opcode::Load | Opcode::Store | Opcode::Fence | Opcode::CmpXchg | Opcode::AtomicRmw => {
                false
            }
            opcode => !opcode.is_terminator() && opcode != Opcode::VaArg,
        }
    }

    /// Whether the call, or the function that it names, has an attribute.
    fn call_has(&self, slot: Slot, keyword: &str) -> bool {
        let (module, call) = (self.translator.module, self.translator.body.operation(self.call));
        let callee =
            call.operands[0].as_global().map(|callee| &module[callee]).filter(|it| it.value_type == call.named_type);
        [Some(call.attributes), callee.map(|it| it.attributes)]
            .into_iter()
            .flatten()
            .any(|list| module.attributes.has(list, slot, keyword))
    }

    /// What a value is on this way.
    fn through_phis(&self, mut value: Value) -> Value {
        for edge in self.blocks.windows(2).rev() {
            value = self.translator.flow.incoming(edge[0], edge[1], value).unwrap_or(value);
        }
        value
    }

    fn instruction(&self, value: Value) -> Option<Operation<'a>> {
        value.is_local().then(|| self.translator.body.operation(value.index()))
    }

    /// Whether the registers hold this value when the callee returns.
    fn is_left_by_call(&self, mut value: Value) -> bool {
        let (module, call) = (self.translator.module, self.translator.body.operation(self.call));
        let mut arguments = call.arguments().iter().zip(0..);
        let returned = arguments.find(|&(_, index)| self.call_has(Slot::Parameter(index), "returned")).map(|it| *it.0);
        loop {
            value = self.through_phis(value);
            if value == Value::local(self.call) || module.is_undefined(value) || Some(value) == returned {
                return true;
            }
            match self.instruction(value) {
                Some(step)
                    if step.opcode == Opcode::InsertValue && step.ty == call.ty && self.inserts_own_part(step) =>
                {
                    value = step.operands[0]
                }
                Some(step) if self.keeps_registers(step) => value = step.operands[0],
                _ => return false,
            }
        }
    }

    fn inserts_own_part(&self, insertion: Operation) -> bool {
        let part = self.through_phis(insertion.operands[1]);
        self.translator.module.is_undefined(part)
            || self.instruction(part).is_some_and(|extraction| {
                extraction.opcode == Opcode::ExtractValue
                    && extraction.operands[1..] == insertion.operands[2..]
                    && self.through_phis(extraction.operands[0]) == Value::local(self.call)
            })
    }

    /// Whether its result is the start of its first operand, in the same registers.
    fn keeps_registers(&self, it: Operation) -> bool {
        let (module, types) = (self.translator.module, &self.translator.module.types);
        let Some((&first, indices)) = it.operands.split_first() else { return false };
        let (from, are_zero) = (self.translator.type_of(first), || indices.iter().all(|&index| module.is_zero(index)));
        match it.opcode {
            Opcode::Trunc | Opcode::PtrToInt => types.is_integer(it.ty) && types.bits(it.ty) <= 64,
            Opcode::IntToPtr => from == Type::I64,
            Opcode::BitCast => types.is_pointer(it.ty) || (types.lanes(it.ty).is_some() && types.lanes(from).is_some()),
            Opcode::GetElementPtr => types.is_pointer(it.ty) && are_zero(),
            Opcode::ExtractValue => are_zero(),
            _ => false,
        }
    }
}
