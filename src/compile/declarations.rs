//! What a REPL must know of a module's names in order to tell whether one definition can stand in for another.

use std::fmt::Write;

use super::review::{can_be_replaced, is_redefinable};
use crate::ir::{Attribute, GlobalId, GlobalKind, Linkage, Module, Slot, Type, TypeKind};

/// A name that a module defines and a later one may define again, or one that it only refers to.
#[allow(missing_docs)]
pub struct Declaration {
    pub name: Box<[u8]>,
    pub is_definition: bool,
    /// It is a weak reference.
    pub is_optional: bool,
    pub shape: Shape,
}

/// All that the users of a name rely on. Types are spelled out, since two modules may give one name to different ones.
#[derive(Clone, PartialEq, Eq, Debug)]
pub enum Shape {
    /// With its signature.
    Function(String),
    /// Data, or an IFUNC.
    Variable {
        /// In bytes, or zero if that is not known.
        size: u64,
        /// Its alignment and its scalars in order, if its value can be replaced by copying that of another.
        layout: Option<String>,
    },
}

impl Shape {
    /// Whether code that has declared this can use a definition.
    pub fn accepts(&self, definition: &Shape) -> bool {
        match (self, definition) {
            // That is C's `int f()`.
            (Shape::Function(own), Shape::Function(its)) => {
                own == its
                    || own.strip_suffix("...)").is_some_and(|start| start.ends_with('(') && its.starts_with(start))
            }
            (Shape::Variable { size: own, .. }, Shape::Variable { size: its, .. }) => own == its || *own == 0,
            (Shape::Function(_), Shape::Variable { size, .. }) => *size == 0,
            (Shape::Variable { .. }, Shape::Function(_)) => false,
        }
    }
}

impl std::fmt::Display for Shape {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Shape::Function(signature) => write!(formatter, "the function `{signature}`"),
            Shape::Variable { size, .. } => write!(formatter, "a variable of {size} bytes"),
        }
    }
}

/// Those of a module that is yet to be made interposable.
pub fn declarations(module: &Module) -> Vec<Declaration> {
    let has_routines = module.find(b"llvm.global_ctors").or(module.find(b"llvm.global_dtors")).is_some();
    let declare = |&id: &GlobalId| {
        let (global, is_definition) = (&module[id], is_redefinable(module, id));
        if global.has_reserved_name() || (global.is_own() && !is_definition) {
            return None;
        }
        let shape = if global.kind != GlobalKind::Variable && can_be_replaced(module, id) {
            Shape::Function(signature(module, id))
        } else {
            let layout = || format!("{:?} {}", global.align_bits, spell(module, global.value_type));
            // A constructor would run on the old object, and a destructor twice.
            let may_be_constructed = has_routines && has_struct(module, global.value_type);
            let is_replaceable = is_definition && can_be_replaced(module, id) && !may_be_constructed;
            Shape::Variable { size: module.types.size(global.value_type), layout: is_replaceable.then(layout) }
        };
        let is_optional = global.linkage == Linkage::ExternalWeak;
        Some(Declaration { name: global.symbol_name().into(), is_definition, is_optional, shape })
    };
    module.globals().iter().filter_map(declare).collect()
}

/// Whether a definition is an inline function or its like, or a table such as a vtable that may lead to one. Unlike a
/// variable it has no state, so a module can do with a copy of its own.
pub fn is_shared_code(module: &Module, id: GlobalId) -> bool {
    let global = &module[id];
    matches!(global.linkage, Linkage::LinkOnceOdr | Linkage::WeakOdr)
        && (module.types.signature(global.value_type).is_some()
            || (global.is_constant && spell(module, global.value_type).contains("ptr")))
}

fn has_struct(module: &Module, ty: Type) -> bool {
    match *module.types.kind(ty) {
        TypeKind::Array(_, element) => has_struct(module, element),
        _ => module.types.is_aggregate(ty),
    }
}

/// Such as `i32 (ptr, double)`.
fn signature(module: &Module, id: GlobalId) -> String {
    let is_alias = module[id].kind == GlobalKind::Alias;
    let function = &module[is_alias.then(|| module.global_at(module.aliased(id))).flatten().unwrap_or(id)];
    let signature = module.signature(id);
    let parameter = |(&ty, index): (&Type, u32)| {
        let mut text = spell(module, ty);
        for attribute in module.attributes.of(function.attributes, Slot::Parameter(index)) {
            if let &Attribute::Type(keyword @ ("byval" | "sret"), pointee) = attribute {
                _ = write!(text, " {keyword}({} bytes)", module.types.size(pointee));
            }
        }
        text
    };
    let parameters = signature.parameters.iter().zip(0..).map(parameter);
    let parameters = Vec::from_iter(parameters.chain(signature.is_variadic.then(|| "...".to_owned())));
    let convention = if function.convention == 0 { String::new() } else { format!("cc{} ", function.convention) };
    format!("{convention}{} ({})", spell(module, signature.result), parameters.join(", "))
}

/// A compiler groups a variable's scalars as its initial value suits, so only their order counts.
fn spell(module: &Module, ty: Type) -> String {
    if !module.types.is_aggregate(ty) {
        return module.show_type(ty);
    }
    // A few lines of IR can describe more members than there is time to visit. Its size then tells the rest apart.
    let (mut runs, mut budget) = (Runs::new(), 4096);
    add_scalars(module, ty, &mut runs, &mut budget);
    show(&runs)
}

/// Types, each with how often it repeats.
type Runs = Vec<(String, u64)>;

fn show(runs: &Runs) -> String {
    let show_run = |(text, count): &(String, u64)| if *count == 1 { text.clone() } else { format!("{count} x {text}") };
    format!("{{{}}}", Vec::from_iter(runs.iter().map(show_run)).join(", "))
}

fn add_scalars(module: &Module, ty: Type, runs: &mut Runs, budget: &mut u32) {
    let Some(rest) = budget.checked_sub(1) else { return };
    *budget = rest;
    let (text, count) = match *module.types.kind(ty) {
        TypeKind::Struct { ref fields, .. } => {
            return fields.iter().for_each(|&field| add_scalars(module, field, runs, budget));
        }
        TypeKind::Array(length, element) => {
            let mut inner = Runs::new();
            add_scalars(module, element, &mut inner, budget);
            match &inner[..] {
                [(text, count)] => (text.clone(), count.saturating_mul(length)),
                _ => (show(&inner), length),
            }
        }
        _ => (module.show_type(ty), 1),
    };
    match runs.last_mut() {
        Some((last, total)) if *last == text => *total = total.saturating_add(count),
        _ => runs.push((text, count)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::{ReadOptions, Reader};

    fn shape(text: &str) -> Shape {
        let reader = Reader::from_bytes(text.as_bytes().into(), ReadOptions::default()).unwrap();
        declarations(&reader.module).remove(0).shape
    }

    #[test]
    fn only_the_order_of_a_variables_scalars_counts() {
        let array = shape("@a = global [6 x i32] zeroinitializer");
        assert_eq!(array, shape("@a = global <{ i32, [5 x i32] }> zeroinitializer"));
        assert_eq!(array, shape("%pair = type { i32, i32 }\n@a = global [3 x %pair] zeroinitializer"));
        assert_ne!(array, shape("@a = global [6 x float] zeroinitializer"));
        assert_ne!(array, shape("@a = constant [6 x i32] zeroinitializer"));
    }

    #[test]
    fn a_signature_goes_by_what_is_passed() {
        let by_value = |body| shape(&format!("%s = type {{ {body} }}\ndeclare void @f(ptr byval(%s))"));
        assert_ne!(by_value("i64, i64, i64"), by_value("i64, i64, i64, i64"));
        let function = shape("declare i32 @f(i32, ...)");
        assert_eq!(function.to_string(), "the function `i32 (i32, ...)`");
        assert!(shape("declare i32 @f(...)").accepts(&function));
        assert!(!shape("declare i64 @f(...)").accepts(&function));
        assert!(!function.accepts(&shape("declare i32 @f(i32, i32)")));
    }
}
