//! The rules for declarations.

use super::operands::check_attributes;
use super::{Verdict, require};
use crate::error::{Code, Error, Named, Result};
use crate::ir::constants::LONGEST_ALIAS_CHAIN;
use crate::ir::print::Printer;
use crate::ir::{
    Body, Constant, Global, GlobalId, GlobalKind, Linkage, Module, Opcode, Slot, Type, TypeKind, Value, Visibility,
    invalid,
};

pub fn check(module: &Module, id: GlobalId) -> Result<()> {
    let global = &module[id];
    if global.name.contains(&0) && global.is_own() && !global.linkage.is_local() {
        return invalid!("the name {} has a zero byte", Named(&global.name));
    }
    let verdict = check_linkage(module, global).and_then(|()| match global.kind {
        GlobalKind::Variable => check_variable(module, global),
        GlobalKind::Function => check_function(module, id),
        GlobalKind::Alias | GlobalKind::IndirectFunction => check_target(module, global),
    });
    verdict.map_err(|rule| {
        let text = Printer::new(module, &Body::default()).excerpt_of_global(id);
        Error::new(Code::InvalidIr, rule).within(Named(&global.name)).showing(text)
    })
}

fn check_linkage(module: &Module, global: &Global) -> Verdict {
    let is_variable = global.kind == GlobalKind::Variable;
    let is_array = matches!(module.types.kind(global.value_type), TypeKind::Array(..));
    match global.linkage {
        Linkage::External => {}
        Linkage::ExternalWeak => require(!global.is_defined, "a definition cannot be extern_weak")?,
        _ if !global.is_defined => return Err("a declaration must be external or extern_weak"),
        Linkage::Appending => require(is_variable && is_array, "only an array can have appending linkage")?,
        Linkage::Common => require(
            is_variable
                && global.initializer.is_some_and(|it| module.is_zero(it))
                && !global.is_constant
                && global.comdat.is_none(),
            "only a variable that is zero, not constant and in no COMDAT can be common",
        )?,
        Linkage::Internal | Linkage::Private => {
            require(global.visibility == Visibility::Default, "a local global must have the default visibility")?;
        }
        _ => {}
    }
    require(global.is_own() || global.comdat.is_none(), "a declaration cannot be in a COMDAT")
}

fn check_variable(module: &Module, variable: &Global) -> Verdict {
    let (types, ty) = (&module.types, variable.value_type);
    let is_storable = types.is_sized(ty) || types.is_aggregate(ty) || *types.kind(ty) == TypeKind::Opaque;
    require(is_storable, "no variable can have this type")?;
    let Some(initializer) = variable.initializer else { return Ok(()) };
    require(module.constant_type(initializer) == ty, "the initializer is not of the variable's type")?;
    require(types.is_sized(ty), "a variable that is defined must have a size")?;
    if matches!(&*variable.name, b"llvm.global_ctors" | b"llvm.global_dtors") {
        let is_entry = |entry| match types.kind(entry) {
            TypeKind::Struct { fields, .. } => {
                matches!(**fields, [Type::I32, Type::POINTER] | [Type::I32, Type::POINTER, Type::POINTER])
            }
            _ => false,
        };
        let is_list = matches!(*types.kind(ty), TypeKind::Array(_, entry) if is_entry(entry));
        require(
            is_list && variable.linkage == Linkage::Appending,
            "this must be an appending array of { i32, ptr, ptr }",
        )?;
    }
    Ok(())
}

fn check_function(module: &Module, id: GlobalId) -> Verdict {
    const FAST: u16 = 8;
    const COLD: u16 = 9;
    let (function, signature) = (&module[id], module.signature(id));
    let is_plain = |&ty: &Type| ty != Type::METADATA && ty != Type::TOKEN;
    if function.has_reserved_name() {
        require(!function.is_defined, "an intrinsic cannot be defined")?;
    } else {
        let are_plain = signature.parameters.iter().chain([&signature.result]).all(is_plain);
        require(are_plain, "only an intrinsic can take or return metadata or a token")?;
    }
    require(
        !(signature.is_variadic && matches!(function.convention, FAST | COLD)),
        "this calling convention does not allow variable arguments",
    )?;
    require(function.is_defined || function.personality.is_none(), "a declaration cannot have a personality")?;
    let personality = function.personality.and_then(Value::as_global);
    require(personality.is_none_or(|id| !module[id].has_reserved_name()), "an intrinsic has no address")?;
    let has_result_pointer =
        (0..2).any(|index| module.attributes.has(function.attributes, Slot::Parameter(index), "sret"));
    require(
        !has_result_pointer || signature.result == Type::VOID,
        "a function with an sret parameter must return void",
    )?;
    check_attributes(module, function.attributes, signature.result, |index| signature.parameters.get(index).copied())
}

/// An alias must lead to a definition, and an `ifunc` to a function that gives an address.
fn check_target(module: &Module, alias: &Global) -> Verdict {
    let mut target = alias.initializer.ok_or("an alias needs a target")?;
    require(module.types.is_pointer(module.constant_type(target)), "the target must be a pointer")?;
    for _ in 0..LONGEST_ALIAS_CHAIN {
        match (target.as_global().map(|id| (id, &module[id])), base_of(module, target)) {
            (Some((_, next)), _) if next.kind == GlobalKind::Alias => {
                let is_replaceable = matches!(next.linkage, Linkage::Weak | Linkage::LinkOnce);
                require(!is_replaceable, "the target cannot be an alias that may be replaced")?;
                target = next.initializer.ok_or("an alias needs a target")?;
            }
            (Some((id, resolver)), _) if alias.kind == GlobalKind::IndirectFunction => {
                let gives_address = module.types.is_pointer(module.signature(id).result);
                let is_resolver = resolver.kind == GlobalKind::Function && resolver.is_own() && gives_address;
                return require(
                    is_resolver,
                    "a resolver must be a function that is defined here and returns a pointer",
                );
            }
            (Some((_, object)), _) => {
                let is_copy = alias.linkage == Linkage::AvailableExternally;
                return require(object.is_own() || is_copy, "an alias must lead to a definition");
            }
            (None, Some(base)) => target = base,
            // The compiler leaves any other expression to LLVM.
            (None, None) => {
                let is_expression = matches!(module.constant(target), Some(Constant::Expression(_)));
                return require(is_expression, "the target must be a global, or an expression of one");
            }
        }
    }
    Err("aliases form a cycle, or too long a chain")
}

fn base_of(module: &Module, pointer: Value) -> Option<Value> {
    let Constant::Expression(expression) = module.constant(pointer)? else { return None };
    let operation = expression.operation();
    let keeps_base = matches!(operation.opcode, Opcode::GetElementPtr | Opcode::BitCast | Opcode::AddrSpaceCast);
    operation.operands.first().copied().filter(|_| keeps_base)
}
