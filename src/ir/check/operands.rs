//! The rules for one instruction or constant expression by itself: mostly, the types of its operands.

use super::{OLD_INTRINSIC, Verdict, require};
use crate::ir::instructions::{FIRST_INTEGER_PREDICATE, FLOAT_PREDICATES, INTEGER_PREDICATES, UPDATES};
use crate::ir::{
    Attribute, Attributes, Body, Constant, Module, Opcode, Operation, Ordering, Slot, Type, TypeKind, Types, Value,
    intrinsics,
};

/// Only a host that changes an instruction in LLVM's memory can bring this about.
const WRONG_RESULT: &str = "the result's type does not follow from the operands";

#[inline(always)]
pub fn check(module: &Module, body: &Body, it: Operation) -> Verdict {
    let (types, type_of) = (&module.types, |value| module.type_of(body, value));
    match (it.opcode, it.operands) {
        (Opcode::Load, &[pointer]) => check_access(types, it, type_of(pointer), it.ty),
        (Opcode::Store, &[value, pointer]) => check_access(types, it, type_of(pointer), type_of(value)),
        (Opcode::Br, [_]) | (Opcode::Unreachable | Opcode::Ret | Opcode::Resume | Opcode::Argument, _) => Ok(()),
        (Opcode::Br, &[condition, _, _]) => require(type_of(condition) == Type::I1, "a condition must be an i1"),
        (Opcode::GetElementPtr, &[base, ref indices @ ..]) => check_element_pointer(module, body, it, base, indices),
        (Opcode::Call | Opcode::Invoke | Opcode::CallBr, _) => check_call(module, body, it),
        (Opcode::Alloca, &[count]) => {
            require(types.is_sized(it.named_type), "an alloca needs a type that has a size")?;
            require(types.is_integer(type_of(count)), "an alloca's count must be an integer")
        }
        (Opcode::ICmp, &[x, y]) => {
            let (scalar, predicate) = (types.scalar(type_of(x)), it.variant.wrapping_sub(FIRST_INTEGER_PREDICATE));
            require(usize::from(predicate) < INTEGER_PREDICATES.len(), "icmp has no such predicate")?;
            require(type_of(x) == type_of(y), "the operands must have one type")?;
            require(types.lanes(it.ty) == types.lanes(type_of(x)), WRONG_RESULT)?;
            require(types.is_integer(scalar) || types.is_pointer(scalar), "icmp compares integers or pointers")
        }
        (opcode, &[x, y]) if opcode.is_integer_arithmetic() => {
            require(type_of(x) == it.ty && type_of(y) == it.ty, "the operands must have one type")?;
            require(types.is_integer(types.scalar(it.ty)), "this instruction works on integers")
        }
        (opcode, &[x]) if opcode.is_cast() => {
            require(is_valid_cast(types, opcode, type_of(x), it.ty), "this cast cannot go between these types")
        }
        _ => check_rare(module, body, it),
    }
}

#[inline(never)]
fn check_rare(module: &Module, body: &Body, it: Operation) -> Verdict {
    let (types, type_of) = (&module.types, |value| module.type_of(body, value));
    let are_all = |values: &[Value], ty| values.iter().all(|&value| type_of(value) == ty);
    let are_floats = |ty| require(types.is_float(types.scalar(ty)), "this instruction works on floats");
    match (it.opcode, it.values()) {
        (opcode, values) if opcode.is_float_arithmetic() || opcode == Opcode::FNeg => {
            require(are_all(values, it.ty), "the operands must have one type")?;
            are_floats(it.ty)
        }
        (Opcode::FCmp, &[x, y]) => {
            require(usize::from(it.variant) < FLOAT_PREDICATES.len(), "fcmp has no such predicate")?;
            require(type_of(x) == type_of(y), "the operands must have one type")?;
            require(types.lanes(it.ty) == types.lanes(type_of(x)), WRONG_RESULT)?;
            are_floats(type_of(x))
        }
        (Opcode::Phi, values) => {
            require(is_value_type(types, it.ty), "no phi can have this type")?;
            require(are_all(values, it.ty), "a phi's values must have its type")
        }
        (Opcode::Freeze, &[x]) => {
            require(type_of(x) == it.ty && is_value_type(types, it.ty), "a value of this type cannot be frozen")
        }
        (Opcode::Select, &[condition, x, y]) => {
            let (condition, lanes) = (types.scalar(type_of(condition)), types.lanes(type_of(condition)));
            require(are_all(&[x, y], it.ty) && is_value_type(types, it.ty), "the choices must be values of one type")?;
            require(
                condition == Type::I1 && (lanes.is_none() || lanes == types.lanes(it.ty)),
                "a condition must be an i1, or one for each element",
            )
        }
        (Opcode::Switch, &[value, ref cases @ ..]) => {
            let ty = type_of(value);
            let is_number = |&case: &Value| {
                matches!(module.constant(case), Some(Constant::Number(_) | Constant::Data(_) | Constant::Zero))
            };
            require(types.is_integer(ty) && are_all(cases, ty), "a switch and its cases must be of one integer type")?;
            require(cases.iter().all(is_number), "a case must be a constant integer")?;
            let mut sorted: Vec<u32> = cases.iter().map(|case| case.index()).collect();
            sorted.sort_unstable();
            require(sorted.windows(2).all(|pair| pair[0] != pair[1]), "a switch has a case twice")
        }
        (Opcode::IndirectBr, &[address]) => {
            require(types.is_pointer(type_of(address)), "the address must be a pointer")
        }
        (Opcode::VaArg, &[list]) => require(
            types.is_pointer(type_of(list)) && is_value_type(types, it.ty),
            "va_arg takes a pointer and gives a value",
        ),
        (Opcode::LandingPad, clauses) => {
            let is_clause = |&clause: &Value| {
                let ty = type_of(clause);
                !clause.is_local() && (types.is_pointer(ty) || matches!(types.kind(ty), TypeKind::Array(..)))
            };
            require(it.variant != 0 || !clauses.is_empty(), "a landingpad must clean up or have a clause")?;
            require(clauses.iter().all(is_clause), "a clause must be a constant pointer, or a constant array of them")?;
            // They arrive in two registers. LLVM's verifier allows any type, and its code generator then crashes.
            let is_word = |&ty: &Type| types.is_pointer(ty) || (types.is_integer(ty) && types.bits(ty) <= 64);
            let has_two_words = match types.kind(it.ty) {
                TypeKind::Struct { fields, .. } => fields.len() == 2 && fields.iter().all(is_word),
                TypeKind::Array(2, element) => is_word(element),
                _ => it.ty == Type::TOKEN,
            };
            require(
                has_two_words,
                "a landingpad does not have two integers or pointers, for the exception and the selector",
            )
        }
        (Opcode::Fence, []) => require(it.ordering >= Ordering::Acquire, "a fence must at least acquire or release"),
        (Opcode::CmpXchg, &[pointer, expected, new]) => {
            let (ty, on_failure) = (type_of(new), Ordering::numbered(it.variant.into()).unwrap_or(Ordering::NotAtomic));
            require(type_of(expected) == ty, "the operands must have one type")?;
            require(types.is_integer(ty) || types.is_pointer(ty), "cmpxchg works on an integer or a pointer")?;
            require(
                matches!(on_failure, Ordering::Monotonic | Ordering::Acquire | Ordering::SequentiallyConsistent),
                "a cmpxchg that fails cannot have this ordering",
            )?;
            check_access(types, it, type_of(pointer), ty)
        }
        (Opcode::AtomicRmw, &[pointer, operand]) => {
            let ty = type_of(operand);
            let fits = match UPDATES.get(usize::from(it.variant)) {
                Some(&"xchg") => types.lanes(ty).is_none(),
                Some(name) if name.starts_with('f') => types.is_float(types.scalar(ty)),
                Some(_) => types.is_integer(ty),
                None => false,
            };
            require(fits, "this operation of atomicrmw does not work on this type")?;
            check_access(types, it, type_of(pointer), ty)
        }
        (Opcode::ExtractValue, &[whole, ref indices @ ..]) => {
            require(module.indexed_type(type_of(whole), indices).is_ok_and(|member| member == it.ty), WRONG_RESULT)
        }
        (Opcode::InsertValue, &[whole, part, ref indices @ ..]) => require(
            type_of(whole) == it.ty && module.indexed_type(it.ty, indices).is_ok_and(|member| member == type_of(part)),
            "the value is not of the type that the indices lead to",
        ),
        (Opcode::ExtractElement, &[vector, index]) => require(
            types.lanes(type_of(vector)).is_some()
                && types.scalar(type_of(vector)) == it.ty
                && types.is_integer(type_of(index)),
            "extractelement takes a vector and an integer",
        ),
        (Opcode::InsertElement, &[vector, element, index]) => require(
            type_of(vector) == it.ty
                && types.lanes(it.ty).is_some()
                && types.scalar(it.ty) == type_of(element)
                && types.is_integer(type_of(index)),
            "insertelement takes a vector, an element for it and an integer",
        ),
        (Opcode::ShuffleVector, &[x, y, mask]) => {
            let length = types.lanes(type_of(x)).filter(|_| type_of(x) == type_of(y));
            require(types.scalar(type_of(x)) == types.scalar(it.ty), WRONG_RESULT)?;
            let sources = 2 * u128::from(length.ok_or("shufflevector takes two vectors of one type")?);
            let is_source = |&it: &Value| module.is_undefined(it) || module.number(it).is_some_and(|it| it < sources);
            let is_mask = match module.constant(mask) {
                Some(Constant::Zero | Constant::Undef | Constant::Poison) => true,
                Some(Constant::Splat(element)) => is_source(element),
                Some(Constant::Aggregate(elements)) => elements.iter().all(is_source),
                Some(Constant::Data(bytes)) => bytes.chunks(4).all(|it| crate::ir::little_endian(it) < sources),
                _ => false,
            };
            require(
                is_mask && types.scalar(type_of(mask)) == Type::I32,
                "a mask must be constant i32s that are in range",
            )
        }
        _ => Err("this instruction has the wrong number of operands"),
    }
}

fn is_value_type(types: &Types, ty: Type) -> bool {
    types.is_sized(ty) || types.is_aggregate(ty) || *types.kind(ty) == TypeKind::Opaque
}

#[inline(always)]
fn check_access(types: &Types, it: Operation, pointer: Type, accessed: Type) -> Verdict {
    require(types.is_pointer(pointer), "an address must be a pointer")?;
    require(types.is_sized(accessed), "only a type that has a size can be in memory")?;
    let is_allowed = match (it.opcode, it.ordering) {
        (Opcode::Load | Opcode::Store, Ordering::NotAtomic) => return Ok(()),
        (Opcode::Load, ordering) => !matches!(ordering, Ordering::Release | Ordering::AcquireRelease),
        (Opcode::Store, ordering) => !matches!(ordering, Ordering::Acquire | Ordering::AcquireRelease),
        (_, ordering) => ordering >= Ordering::Monotonic,
    };
    require(is_allowed, "this access cannot have this ordering")?;
    let bits = types.bits(accessed);
    require(
        bits >= 8 && bits.is_power_of_two(),
        "an atomic access must be of a power of two bytes, and not an aggregate",
    )
}

#[inline]
fn is_valid_cast(types: &Types, opcode: Opcode, from: Type, to: Type) -> bool {
    use TypeKind::{Float, Integer, Pointer};
    let are_as_long = types.lanes(from) == types.lanes(to);
    match (opcode, types.kind(types.scalar(from)), types.kind(types.scalar(to))) {
        (Opcode::BitCast, Pointer(a), Pointer(b)) => {
            a == b && types.lanes(from).unwrap_or(1) == types.lanes(to).unwrap_or(1)
        }
        (Opcode::BitCast, Integer(_) | Float(_), Integer(_) | Float(_)) => types.bits(from) == types.bits(to),
        (Opcode::Trunc, Integer(a), Integer(b)) => are_as_long && a > b,
        (Opcode::ZExt | Opcode::SExt, Integer(a), Integer(b)) => are_as_long && a < b,
        (Opcode::FpTrunc, Float(a), Float(b)) => are_as_long && a.bits() > b.bits(),
        (Opcode::FpExt, Float(a), Float(b)) => are_as_long && a.bits() < b.bits(),
        (Opcode::AddrSpaceCast, Pointer(a), Pointer(b)) => are_as_long && a != b,
        (Opcode::PtrToAddr, Pointer(_), Integer(_)) => are_as_long && types.bits(from) == types.bits(to),
        (Opcode::FpToUi | Opcode::FpToSi, Float(_), Integer(_))
        | (Opcode::UiToFp | Opcode::SiToFp, Integer(_), Float(_))
        | (Opcode::PtrToInt, Pointer(_), Integer(_))
        | (Opcode::IntToPtr, Integer(_), Pointer(_)) => are_as_long,
        _ => false,
    }
}

#[inline(never)]
fn check_element_pointer(module: &Module, body: &Body, it: Operation, base: Value, indices: &[Value]) -> Verdict {
    let (types, mut indexed) = (&module.types, it.named_type);
    require(types.is_pointer(types.scalar(module.type_of(body, base))), "the base must be a pointer")?;
    let base_lanes = types.lanes(module.type_of(body, base));
    require(base_lanes.is_none() || base_lanes == types.lanes(it.ty), WRONG_RESULT)?;
    require(types.is_sized(indexed), "getelementptr needs a type that has a size")?;
    for (position, &index) in indices.iter().enumerate() {
        let ty = module.type_of(body, index);
        require(types.is_integer(types.scalar(ty)), "an index must be an integer")?;
        require(
            types.lanes(ty).is_none() || types.lanes(ty) == types.lanes(it.ty),
            "the vectors must have one length",
        )?;
        indexed = match *types.kind(indexed) {
            _ if position == 0 => indexed,
            TypeKind::Array(_, element) | TypeKind::Vector(_, element) => element,
            TypeKind::Struct { .. } => {
                let field = match module.constant(index) {
                    Some(Constant::Zero | Constant::Splat(_)) => module.vector_element(index, 0),
                    _ => module.number(index),
                };
                let field = field.filter(|_| types.scalar(ty) == Type::I32);
                field
                    .and_then(|field| types.member(indexed, field as u64))
                    .ok_or("no field has this index as an i32")?
            }
            _ => return Err("there are more indices than the type has levels"),
        };
    }
    Ok(())
}

#[inline(never)]
fn check_call(module: &Module, body: &Body, it: Operation) -> Verdict {
    let (types, type_of) = (&module.types, |value| module.type_of(body, value));
    let signature = types.signature(it.named_type).ok_or("a call needs the type of a function")?;
    let (callee, arguments) = (it.operands[0], it.arguments());
    require(signature.result == it.ty, WRONG_RESULT)?;
    require(types.is_pointer(type_of(callee)), "a callee must be a pointer")?;
    let (fixed, more) =
        arguments.split_at_checked(signature.parameters.len()).ok_or("the call has too few arguments")?;
    require(more.is_empty() || signature.is_variadic, "the call has too many arguments")?;
    let fit = fixed.iter().zip(&signature.parameters).all(|(&argument, &ty)| type_of(argument) == ty);
    require(fit, "an argument is not of its parameter's type")?;
    match callee.as_global().map(|id| &module[id]).filter(|callee| callee.has_reserved_name()) {
        Some(function) => {
            require(function.value_type == it.named_type, "an intrinsic must be called with its own signature")?;
            if function.intrinsic.is_none()
                && let Some(known) = intrinsics::named(&function.name)
            {
                return Err(if known.had_other_parameters() {
                    OLD_INTRINSIC
                } else {
                    "this intrinsic has another signature"
                });
            }
            if let (Some("threadlocal.address"), [variable]) = (function.intrinsic.map(|it| it.name), arguments) {
                let is_ordinary = variable.as_global().is_some_and(|id| !module[id].is_thread_local);
                require(!is_ordinary, "this intrinsic takes a thread-local")?;
            }
            let immediates = function.intrinsic.and_then(|it| arguments.get(it.immediates(arguments.len())));
            let are_numbers = immediates.unwrap_or_default().iter().all(|&it| module.number(it).is_some());
            require(are_numbers, "this intrinsic needs a constant number where it is given something else")?;
        }
        None => {
            let is_plain = |ty| ty != Type::METADATA && ty != Type::TOKEN;
            let are_plain = is_plain(it.ty) && arguments.iter().all(|&argument| is_plain(type_of(argument)));
            require(are_plain, "only an intrinsic can take or return metadata or a token")?;
        }
    }
    if it.attributes == Attributes::NONE {
        return Ok(());
    }
    check_attributes(module, it.attributes, it.ty, |index| arguments.get(index).copied().map(type_of))
}

/// Those that say how a value is passed.
pub fn check_attributes(
    module: &Module,
    list: Attributes,
    result: Type,
    parameter: impl Fn(usize) -> Option<Type>,
) -> Verdict {
    let (types, mut has_result_pointer) = (&module.types, false);
    for (slot, attributes) in module.attributes.slots(list) {
        let ty = match slot {
            Slot::Whole => continue,
            Slot::Result => result,
            Slot::Parameter(index) => {
                parameter(index as usize).ok_or("there are attributes for too many parameters")?
            }
        };
        let (mut extensions, mut copies) = (0, 0);
        for attribute in attributes {
            match *attribute {
                Attribute::Flag("signext" | "zeroext") => {
                    extensions += 1;
                    require(types.is_integer(types.scalar(ty)), "only an integer can be signext or zeroext")?;
                }
                Attribute::Flag("returned") => {
                    let fits = ty == result || (types.lanes(ty).is_some() && types.bits(ty) == types.bits(result));
                    require(fits && slot != Slot::Result, "only a parameter of the result's type can be returned")?;
                }
                Attribute::Number("align", align) => {
                    require(types.is_pointer(types.scalar(ty)), "only a pointer can have an alignment")?;
                    require(align.is_power_of_two() && align <= 1 << 32, "an alignment must be a power of two")?;
                }
                Attribute::Type(name @ ("byval" | "sret"), pointee) => {
                    copies += 1;
                    require(
                        types.is_pointer(ty) && slot != Slot::Result,
                        "only a pointer parameter can be byval or sret",
                    )?;
                    require(types.is_sized(pointee), "byval and sret need a type that has a size")?;
                    require(name == "sret" || types.size(pointee) < 1 << 32, "a byval argument is too large")?;
                    if name == "sret" {
                        let is_first = !std::mem::replace(&mut has_result_pointer, true);
                        require(
                            is_first && slot <= Slot::Parameter(1),
                            "only the first or second parameter can be sret",
                        )?;
                    }
                }
                _ => {}
            }
        }
        require(extensions <= 1 && copies <= 1, "these attributes exclude each other")?;
    }
    Ok(())
}
