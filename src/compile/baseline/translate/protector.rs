//! Hardening: the stack protector, and what else attributes and module flags ask of a function's entry.
//!
//! A protected function copies a secret of its thread's, the *canary*, to the top of its frame, and compares the two before
//! it leaves. An array that overflows must pass the copy to reach the return address.
//!
//! LLVM protects a function with `sspreq` always, one with `ssp` if it has a large array of characters or an `alloca` of
//! unknown size, and one with `sspstrong` if it has any array or lets the address of any `alloca` escape.

use super::Translator;
use super::frames::Derived;
use super::intrinsics::is_marker;
use crate::compile::baseline::lir::{Domain, Inst, Relation};
use crate::compile::baseline::lower::POINTER;
use crate::compile::baseline::{Result, refuse};
use crate::ir::{self, Attribute, GlobalId, Opcode, Operation, Slot, Type, TypeKind};

/// A type of more parts than this is taken to hold an array.
const MOST_PARTS: u32 = 256;

impl Translator<'_, '_> {
    /// Comes after the parameters have been read, and before any `alloca` has its place.
    pub(super) fn protect_frame(&mut self, function: GlobalId) -> Result<()> {
        let (module, mut is_protected) = (self.module, false);
        self.builder.function.marks_branch_targets = module.flags.contains(&b"cf-protection-branch"[..])
            || self.builder.function.features.marks_branch_targets();
        for attribute in module.attributes.of(module[function].attributes, Slot::Whole) {
            match attribute {
                Attribute::Flag("sspreq") => is_protected = true,
                Attribute::Flag("sspstrong") => is_protected |= self.has_exposed_alloca(),
                Attribute::Flag("ssp") => is_protected |= self.has_buffer(function),
                Attribute::Text(key, _) if **key == *b"stackrealign" => self.realign_stack()?,
                _ => {}
            }
        }
        if !is_protected {
            return Ok(());
        } else if module.flags.iter().any(|name| name.starts_with(b"stack-protector-guard")) {
            return refuse("a stack protector whose guard is not the C library's");
        }
        let (place, secret) = (self.builder.allocate(8, 8)?, self.builder.stack_guard());
        self.builder.store(POINTER, place, secret.into());
        self.builder.entry.canary = Some(place);
        Ok(())
    }

    /// Comes before a return, and before a call that may become a jump.
    #[inline]
    pub(super) fn check_canary(&mut self) {
        let builder = &mut *self.builder;
        let Some(place) = builder.entry.canary else { return };
        let (secret, copy, intact) = (builder.stack_guard(), builder.load(POINTER, place).low, builder.label());
        let is_intact = builder.compare(Relation::EQUAL, Domain::Unsigned, true, secret, copy);
        builder.branch_with_chance(is_intact, true, u8::MAX, intact);
        builder.call_runtime("__stack_chk_fail", &[], POINTER);
        builder.push(Inst::Trap);
        builder.place(intact);
    }

    /// The function may be entered with a stack that is aligned only to 8 bytes. Its calls get a better one, but its own
    /// frame stays where it is.
    fn realign_stack(&mut self) -> Result<()> {
        let needs_more = |it: Operation| match it.opcode {
            Opcode::Alloca => it.align() > 8,
            _ => self.module.types.align(it.ty) > 8 || self.module.types.lanes(it.ty).is_some(),
        };
        if self.operations().any(needs_more) {
            return refuse("the attribute 'stackrealign' on a function that has aligned data");
        }
        self.builder.function.outgoing_align = self.builder.function.outgoing_align.max(32);
        Ok(())
    }

    fn operations(&self) -> impl Iterator<Item = Operation<'_>> {
        (0..self.body.instructions.len() as u32).map(|position| self.body.operation(position))
    }

    fn allocas(&self) -> impl Iterator<Item = Operation<'_>> {
        self.operations().filter(|it| it.opcode == Opcode::Alloca)
    }

    fn has_buffer(&self, function: GlobalId) -> bool {
        let least = self.module.attributes.text(self.module[function].attributes, "stack-protector-buffer-size");
        let least = least.and_then(|it| str::from_utf8(it).ok()?.parse().ok()).unwrap_or(8);
        self.allocas().any(|it| match self.module.number(it.operands[0]) {
            Some(1) => self.holds_array(it.named_type, |length, element| element == Type::I8 && length >= least),
            count => count.is_none_or(|count| count >= least.into()),
        })
    }

    fn has_exposed_alloca(&self) -> bool {
        let is_array = |it: Operation| {
            self.module.number(it.operands[0]) != Some(1) || self.holds_array(it.named_type, |_, _| true)
        };
        self.allocas().next().is_some() && (self.allocas().any(is_array) || self.has_escape())
    }

    /// Whether a type is an array of some kind, or a struct with one.
    fn holds_array(&self, ty: Type, counts: impl Fn(u64, Type) -> bool) -> bool {
        let mut pending = smallvec::SmallVec::<[Type; 16]>::from_elem(ty, 1);
        for _ in 0..MOST_PARTS {
            match pending.pop().map(|ty| self.module.types.kind(ty)) {
                None => return false,
                Some(&TypeKind::Array(length, element)) if counts(length, element) => return true,
                Some(TypeKind::Struct { fields, .. }) => {
                    pending.extend(fields.iter().copied().take(MOST_PARTS as usize))
                }
                Some(_) => {}
            }
        }
        true
    }

    /// Whether any `alloca` is used other than by accesses that are known to lie within it. LLVM looks through phis and
    /// selects too.
    fn has_escape(&self) -> bool {
        self.operations().zip(0..).any(|(it, position)| {
            let accessed = match it.opcode {
                Opcode::Load => Some((0, it.ty)),
                Opcode::Store => Some((1, self.type_of(it.operands[0]))),
                Opcode::GetElementPtr | Opcode::BitCast if self.room_at(ir::Value::local(position)).is_some() => {
                    return false;
                }
                Opcode::Call if self.is_marker_call(it) => return false,
                _ => None,
            };
            it.operands.iter().enumerate().any(|(index, &operand)| {
                self.room_at(operand).is_some_and(|room| {
                    accessed.is_none_or(|(pointer, ty)| index != pointer || self.module.types.size(ty) > room)
                })
            })
        })
    }

    fn is_marker_call(&self, call: Operation) -> bool {
        call.operands[0]
            .as_global()
            .and_then(|callee| self.module[callee].intrinsic)
            .is_some_and(|it| is_marker(it.name))
    }

    /// The bytes from a pointer to the end of its `alloca`, if it is known to come from one.
    #[inline]
    fn room_at(&self, value: ir::Value) -> Option<u64> {
        if !value.is_local() || self.type_of(value) != Type::POINTER {
            return None;
        }
        let Derived { base, offset } = self.derivation(value);
        let size = self.size_of_object(base).filter(|_| base.is_local())?;
        Some(u64::try_from(offset).map_or(0, |offset| size.saturating_sub(offset)))
    }
}
