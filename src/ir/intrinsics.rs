//! The intrinsics that Jitney knows, and what each must be declared as.
//!
//! The compiler takes no others, so it never meets one with operands that it does not expect.

use std::ops::Range;

use super::types::{Signature, Type, TypeKind, Types};

/// A function whose name begins with "llvm.".
pub struct Intrinsic {
    /// Without "llvm.", and without the types that end an overloaded one's name.
    pub name: &'static str,
    family: Family,
}

/// Intrinsics that have the same signatures. A number is how many parameters they have.
#[derive(Clone, Copy)]
enum Family {
    /// `void (metadata, ...)`.
    Debug(usize),
    /// `void ()`.
    Nothing,
    /// `void (ptr, ...)`.
    OnPointers(usize),
    /// `T (T, ...)`, for an integer or a vector of them.
    Integers(usize),
    /// `T (T, ...)`, for a float or a vector of them.
    Floats(usize),
    /// `T (T, i1)`.
    IntegersWithFlag,
    /// `{T, i1} (T, T)`.
    Overflowing,
    /// From floats to as many integers.
    Rounding,
    ReduceIntegers,
    ReduceFloats,
    /// `E (E, <N x E>)`.
    ReduceFloatsInOrder,
    /// `V (P, <N x i1>, V)` and `void (V, P, <N x i1>)`, where `P` is one pointer or as many as `V` has elements. Before
    /// LLVM 22, some have an alignment after it.
    MaskedLoad,
    MaskedStore,
    /// `ptr (i32)`.
    Frame,
    /// Its signature is in [`Intrinsic::accepts`], under its name.
    Other,
}

macro_rules! table {
    ($($family:expr => $($name:literal)+,)*) => {
        fn find(name: &[u8]) -> Option<&'static Intrinsic> {
            use Family::*;
            $($(if name == $name.as_bytes() { return Some(&Intrinsic { name: $name, family: $family }); })+)*
            None
        }
    };
}

table! {
    Debug(1) => "dbg.label" "experimental.noalias.scope.decl",
    Debug(3) => "dbg.declare" "dbg.value",
    Debug(6) => "dbg.assign",
    Nothing => "donothing" "sideeffect" "trap" "debugtrap",
    OnPointers(1) => "va_start" "va_end" "stackrestore",
    OnPointers(2) => "va_copy",
    Integers(1) => "ctpop" "bswap" "bitreverse",
    Integers(2) => "smin" "smax" "umin" "umax" "expect" "sadd.sat" "uadd.sat" "ssub.sat" "usub.sat" "sshl.sat" "ushl.sat",
    Integers(3) => "fshl" "fshr",
    IntegersWithFlag => "abs" "ctlz" "cttz",
    Overflowing => "sadd.with.overflow" "uadd.with.overflow" "ssub.with.overflow" "usub.with.overflow"
        "smul.with.overflow" "umul.with.overflow",
    Floats(1) => "fabs" "sqrt" "floor" "ceil" "trunc" "round" "roundeven" "rint" "nearbyint" "sin" "cos" "tan" "asin"
        "acos" "atan" "sinh" "cosh" "tanh" "exp" "exp2" "exp10" "log" "log2" "log10" "arithmetic.fence",
    Floats(2) => "copysign" "pow" "atan2" "minnum" "maxnum" "minimum" "maximum" "minimumnum" "maximumnum",
    Floats(3) => "fma" "fmuladd",
    Rounding => "fptosi.sat" "fptoui.sat" "lround" "llround" "lrint" "llrint",
    ReduceIntegers => "vector.reduce.add" "vector.reduce.mul" "vector.reduce.and" "vector.reduce.or" "vector.reduce.xor"
        "vector.reduce.smin" "vector.reduce.smax" "vector.reduce.umin" "vector.reduce.umax",
    ReduceFloats => "vector.reduce.fmin" "vector.reduce.fmax" "vector.reduce.fminimum" "vector.reduce.fmaximum",
    ReduceFloatsInOrder => "vector.reduce.fadd" "vector.reduce.fmul",
    MaskedLoad => "masked.load" "masked.gather" "masked.expandload",
    MaskedStore => "masked.store" "masked.scatter" "masked.compressstore",
    Frame => "frameaddress" "returnaddress",
    Other => "lifetime.start" "lifetime.end" "memcpy" "memmove" "memset" "assume" "prefetch" "invariant.start"
        "invariant.end" "var.annotation" "ptr.annotation" "annotation" "fake.use" "ubsantrap" "expect.with.probability"
        "threadlocal.address" "launder.invariant.group" "strip.invariant.group" "ssa.copy" "is.constant" "objectsize"
        "eh.typeid.for" "stacksave" "addressofreturnaddress" "load.relative" "ptrmask" "scmp" "ucmp" "is.fpclass" "powi"
        "ldexp" "modf" "frexp" "sincos" "memcpy.inline" "memset.inline",
}

/// The intrinsic that a function of this name is.
pub(super) fn named(name: &[u8]) -> Option<&'static Intrinsic> {
    name.starts_with(b"llvm.").then(|| find(&without_types(name)[b"llvm.".len()..])).flatten()
}

/// An intrinsic's name without the types that end an overloaded one's.
pub fn without_types(name: &[u8]) -> &[u8] {
    let begins_type = |rest: &[u8]| {
        let after_letters = [&b"i"[..], b"f", b"p", b"v", b"a", b"bf", b"ppcf"].map(|it| rest.strip_prefix(it));
        after_letters.into_iter().flatten().any(|it| it.first().is_some_and(u8::is_ascii_digit))
            || rest.starts_with(b"s_")
            || rest.starts_with(b"sl_")
    };
    let end = memchr::memchr_iter(b'.', name).skip(1).find(|&dot| begins_type(&name[dot + 1..]));
    &name[..end.unwrap_or(name.len())]
}

impl Intrinsic {
    /// The positions of the arguments that must be constant numbers.
    pub(super) fn immediates(&self, parameter_count: usize) -> Range<usize> {
        match (self.family, self.name) {
            (Family::IntegersWithFlag, _) | (_, "is.fpclass" | "invariant.end") => 1..2,
            (Family::Frame, _) | (_, "ubsantrap" | "invariant.start") => 0..1,
            (_, "lifetime.start" | "lifetime.end") => 0..parameter_count.saturating_sub(1),
            (_, "memcpy" | "memmove" | "memset" | "memcpy.inline" | "memset.inline") => 3..4,
            (_, "objectsize" | "prefetch") => 1..4,
            (_, "expect.with.probability") => 2..3,
            _ => 0..0,
        }
    }

    /// Whether older versions of LLVM gave it other parameters.
    pub(super) fn had_other_parameters(&self) -> bool {
        let changed = ["ctlz", "cttz", "dbg.value", "memcpy", "memmove", "memset", "objectsize", "prefetch", "ptrmask"];
        changed.contains(&self.name) || self.name.ends_with("annotation")
    }

    /// Whether any version of LLVM from 14 on declares it so.
    pub(super) fn accepts(&self, types: &Types, signature: &Signature) -> bool {
        const VOID: Type = Type::VOID;
        const I1: Type = Type::I1;
        const I32: Type = Type::I32;
        const I64: Type = Type::I64;
        let (result, parameters) = (signature.result, &*signature.parameters);
        let (pointer, integer) = (|ty| types.is_pointer(ty), |ty| types.is_integer(ty));
        let integers = |ty| types.is_integer(types.scalar(ty));
        let floats = |ty| types.is_float(types.scalar(ty));
        let as_long = |a, b| types.lanes(a) == types.lanes(b);
        let truths = |ty, like| types.scalar(ty) == I1 && as_long(ty, like);
        let are_all =
            |count, test: &dyn Fn(Type) -> bool| parameters.len() == count && parameters.iter().all(|&it| test(it));
        let pair = match types.kind(result) {
            TypeKind::Struct { fields, is_packed: false } => <[Type; 2]>::try_from(&**fields).ok(),
            _ => None,
        };
        let is_element_of = |vector| types.lanes(vector).is_some() && types.scalar(vector) == result;
        let is_masked = |vector, place, align: &[Type], mask| {
            let is_scattered = matches!(self.name, "masked.gather" | "masked.scatter");
            let may_have_align = !matches!(self.name, "masked.expandload" | "masked.compressstore");
            types.lanes(vector).is_some()
                && truths(mask, vector)
                && (if is_scattered { pointer(types.scalar(place)) && as_long(place, vector) } else { pointer(place) })
                && (align.is_empty() || (may_have_align && align == [I32]))
        };
        if signature.is_variadic || self.name == "fake.use" {
            return signature.is_variadic && self.name == "fake.use" && result == VOID && parameters.is_empty();
        }
        match (self.family, self.name, parameters) {
            (Family::Debug(count), ..) => result == VOID && are_all(count, &|it| it == Type::METADATA),
            (Family::Nothing, _, []) => result == VOID,
            (Family::OnPointers(count), ..) => result == VOID && are_all(count, &pointer),
            (_, "bswap", _) if !types.bits(types.scalar(result)).is_multiple_of(16) => false,
            (Family::Integers(count), ..) => integers(result) && are_all(count, &|it| it == result),
            (Family::Floats(count), ..) => floats(result) && are_all(count, &|it| it == result),
            (Family::IntegersWithFlag, _, &[x, I1]) => integers(x) && result == x,
            (Family::Overflowing, _, &[x, y]) => {
                integers(x) && x == y && pair.is_some_and(|[sum, flag]| sum == x && truths(flag, x))
            }
            (Family::Rounding, _, &[x]) => floats(x) && integers(result) && as_long(x, result),
            (Family::ReduceIntegers, _, &[x]) => integers(x) && is_element_of(x),
            (Family::ReduceFloats, _, &[x]) => floats(x) && is_element_of(x),
            (Family::ReduceFloatsInOrder, _, &[start, x]) => floats(x) && is_element_of(x) && start == result,
            (Family::MaskedLoad, _, &[place, ref align @ .., mask, x]) => {
                result == x && is_masked(x, place, align, mask)
            }
            (Family::MaskedStore, _, &[x, place, ref align @ .., mask]) => {
                result == VOID && is_masked(x, place, align, mask)
            }
            (Family::Frame, _, [I32]) | (_, "stacksave" | "addressofreturnaddress", []) => pointer(result),
            (_, "lifetime.start" | "lifetime.end", &[x] | &[I64, x]) | (_, "prefetch", &[x, I32, I32, I32]) => {
                result == VOID && pointer(x)
            }
            (_, "memcpy" | "memmove" | "memcpy.inline", &[to, from, size, I1]) => {
                result == VOID && pointer(to) && pointer(from) && integer(size)
            }
            (_, "memset" | "memset.inline", &[to, Type::I8, size, I1]) => {
                result == VOID && pointer(to) && integer(size)
            }
            (_, "assume", [I1]) | (_, "ubsantrap", [Type::I8]) => result == VOID,
            (_, "invariant.start", &[I64, x]) => pointer(result) && pointer(x),
            (_, "invariant.end", &[start, I64, x]) => result == VOID && pointer(start) && pointer(x),
            (_, "var.annotation", &[x, _, _, I32, _]) => result == VOID && pointer(x),
            (_, "ptr.annotation", &[x, _, _, I32, _]) => result == x && pointer(x),
            (_, "annotation", &[x, _, _, I32]) => result == x && integer(x),
            (_, "expect.with.probability", &[x, y, chance]) => {
                integers(x) && [x, y] == [result; 2] && types.is_float(chance) && types.bits(chance) == 64
            }
            (_, "threadlocal.address" | "launder.invariant.group" | "strip.invariant.group", &[x]) => {
                pointer(x) && result == x
            }
            (_, "ssa.copy", &[x]) => result == x,
            (_, "is.constant", [_]) => result == I1,
            (_, "objectsize", &[x, I1, I1, I1]) => pointer(x) && integer(result),
            (_, "eh.typeid.for", &[x]) => pointer(x) && result == I32,
            (_, "load.relative", &[table, offset]) => pointer(result) && pointer(table) && integer(offset),
            (_, "ptrmask", &[x, mask]) => {
                pointer(types.scalar(x)) && result == x && types.scalar(mask) == I64 && as_long(x, mask)
            }
            (_, "scmp" | "ucmp", &[x, y]) => {
                integers(x) && x == y && integers(result) && types.scalar(result) != I1 && as_long(x, result)
            }
            (_, "is.fpclass", &[x, I32]) => floats(x) && truths(result, x),
            (_, "powi", &[x, power]) => {
                floats(x) && result == x && integers(power) && (integer(power) || as_long(x, power))
            }
            (_, "ldexp", &[x, power]) => floats(x) && result == x && integers(power) && as_long(x, power),
            (_, "modf" | "sincos", &[x]) => floats(x) && pair == Some([x; 2]),
            (_, "frexp", &[x]) => {
                floats(x) && pair.is_some_and(|[fraction, power]| fraction == x && integers(power) && as_long(x, power))
            }
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_is_cut_where_its_types_begin() {
        let name_of = |name: &str| super::named(name.as_bytes()).map(|it| it.name);
        assert_eq!(name_of("llvm.memcpy.p0i8.p0i8.i64"), Some("memcpy"));
        assert_eq!(name_of("llvm.expect.with.probability.i64"), Some("expect.with.probability"));
        assert_eq!(name_of("llvm.ssa.copy.s_struct.pairs"), Some("ssa.copy"));
        assert_eq!(name_of("llvm.trap"), Some("trap"));
        assert_eq!(name_of("llvm.memcpy.element.unordered.atomic.p0.p0.i32"), None);
        assert_eq!(name_of("memcpy"), None);
    }
}
