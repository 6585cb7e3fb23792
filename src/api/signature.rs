//! Which Rust types can cross into generated code, and which IR types they agree with.
//!
//! IR has no signed or unsigned integers, with one catch: a parameter of under 32 bits that is marked `signext` or `zeroext`
//! relies on its caller to widen it in that way, and Rust widens by the type.

use std::fmt;
use std::ptr::NonNull;

use self::sealed::{Pointer, Returned, Value};

/// The type of a function that can be called or defined: `extern "C" fn(A, B, ...) -> R`, with or without `unsafe`, and with up
/// to twelve arguments. For any other, transmute its [address](crate::Module::address).
pub trait Signature: Copy + Pointer {}

/// A type that can be passed to a function.
///
/// | Rust | IR |
/// |---|---|
/// | `bool` | `i1` |
/// | `i8`, `i16`, `i32`, `i64`, and the unsigned ones | The same width. Under 32 bits, `signext` needs a signed type and `zeroext` an unsigned one |
/// | `isize`, `usize` | `i64` |
/// | `f32`, `f64` | `float`, `double` |
/// | `*const T`, `*mut T`, `NonNull<T>`, `Option<NonNull<T>>`, a [`Signature`] | `ptr` |
pub trait Argument: Value {}

/// A type that a function can return: any [`Argument`], or `()` for `void`.
pub trait Output: Returned {}

/// What the traits do. Nobody else can implement or call these.
mod sealed {
    pub trait Value {
        const SCALAR: super::Scalar;
    }

    pub trait Returned: Value {
        /// What is really in the register.
        type Raw;
        fn from_raw(raw: Self::Raw) -> Self;
    }

    pub trait Pointer {
        const SHAPE: super::Shape;
        fn address(self) -> *const ();
    }
}

/// How Rust passes a type, in IR's words.
pub struct Scalar {
    name: &'static str,
    /// None if it is not widened.
    extension: Option<&'static str>,
}

/// The same for a function.
pub struct Shape {
    result: Scalar,
    parameters: &'static [Scalar],
}

const SIGNED: &str = "signext";
const UNSIGNED: &str = "zeroext";

impl Scalar {
    fn can_be_passed_as(&self, parameter: &str) -> bool {
        match (parameter.split_once(' '), self.extension) {
            (None, _) => parameter == self.name,
            (Some((name, attribute)), Some(extension)) => name == self.name && attribute == extension,
            (Some((name, attribute)), None) => name == self.name && [SIGNED, UNSIGNED].contains(&attribute),
        }
    }

    /// Rust reads only the type's own bits of a result.
    fn can_receive(&self, result: &str) -> bool {
        match result.split_once(' ') {
            Some((SIGNED | UNSIGNED, name)) => name == self.name,
            _ => result == self.name,
        }
    }
}

impl Shape {
    /// Whether it suits a type that `compile/symbol_types.rs` has written, such as `zeroext i8 (i16 signext, ptr)`.
    pub fn can_call(&self, text: &str) -> bool {
        let Some((result, list)) = text.strip_suffix(')').and_then(|text| text.split_once(" (")) else { return false };
        let mut parameters = list.split_terminator(", ");
        self.result.can_receive(result)
            && self.parameters.iter().all(|ours| parameters.next().is_some_and(|its| ours.can_be_passed_as(its)))
            && parameters.next().is_none()
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spell =
            |it: &Scalar| it.extension.map_or(it.name.to_owned(), |extension| format!("{} {extension}", it.name));
        write!(formatter, "{} ({})", self.result.name, Vec::from_iter(self.parameters.iter().map(spell)).join(", "))
    }
}

macro_rules! scalar {
    (<$($generic:ident $(: $bound:ident)?),*> $type:ty, $name:literal, $extension:expr) => {
        impl<$($generic $(: $bound)?),*> Value for $type {
            const SCALAR: Scalar = Scalar { name: $name, extension: $extension };
        }
        impl<$($generic $(: $bound)?),*> Returned for $type {
            type Raw = Self;
            #[inline]
            fn from_raw(raw: Self) -> Self {
                raw
            }
        }
        impl<$($generic $(: $bound)?),*> Argument for $type {}
        impl<$($generic $(: $bound)?),*> Output for $type {}
    };
}
scalar!(<> i8, "i8", Some(SIGNED));
scalar!(<> u8, "i8", Some(UNSIGNED));
scalar!(<> i16, "i16", Some(SIGNED));
scalar!(<> u16, "i16", Some(UNSIGNED));
scalar!(<> i32, "i32", None);
scalar!(<> u32, "i32", None);
scalar!(<> i64, "i64", None);
scalar!(<> u64, "i64", None);
scalar!(<> isize, "i64", None);
scalar!(<> usize, "i64", None);
scalar!(<> f32, "float", None);
scalar!(<> f64, "double", None);
scalar!(<T> *const T, "ptr", None);
scalar!(<T> *mut T, "ptr", None);
scalar!(<T> NonNull<T>, "ptr", None);
scalar!(<T> Option<NonNull<T>>, "ptr", None);
scalar!(<F: Signature> F, "ptr", None);

impl Value for bool {
    const SCALAR: Scalar = Scalar { name: "i1", extension: Some(UNSIGNED) };
}

/// Unless an `i1` is `zeroext`, the rest of its byte may hold anything, which a `bool` must not.
impl Returned for bool {
    type Raw = u8;
    #[inline]
    fn from_raw(raw: u8) -> bool {
        raw & 1 != 0
    }
}

impl Argument for bool {}
impl Output for bool {}

impl Value for () {
    const SCALAR: Scalar = Scalar { name: "void", extension: None };
}

impl Returned for () {
    type Raw = ();
    #[inline]
    fn from_raw((): ()) {}
}

impl Output for () {}

/// Calls a macro for each number of arguments, and passes on an `unsafe`.
macro_rules! for_each_signature {
    ($callback:ident $(, $safety:tt)?) => {
        $callback!([$($safety)?]);
        $callback!([$($safety)?] a: A);
        $callback!([$($safety)?] a: A, b: B);
        $callback!([$($safety)?] a: A, b: B, c: C);
        $callback!([$($safety)?] a: A, b: B, c: C, d: D);
        $callback!([$($safety)?] a: A, b: B, c: C, d: D, e: E);
        $callback!([$($safety)?] a: A, b: B, c: C, d: D, e: E, f: F);
        $callback!([$($safety)?] a: A, b: B, c: C, d: D, e: E, f: F, g: G);
        $callback!([$($safety)?] a: A, b: B, c: C, d: D, e: E, f: F, g: G, h: H);
        $callback!([$($safety)?] a: A, b: B, c: C, d: D, e: E, f: F, g: G, h: H, i: I);
        $callback!([$($safety)?] a: A, b: B, c: C, d: D, e: E, f: F, g: G, h: H, i: I, j: J);
        $callback!([$($safety)?] a: A, b: B, c: C, d: D, e: E, f: F, g: G, h: H, i: I, j: J, k: K);
        $callback!([$($safety)?] a: A, b: B, c: C, d: D, e: E, f: F, g: G, h: H, i: I, j: J, k: K, l: L);
    };
}
pub(super) use for_each_signature;

macro_rules! implement_signature {
    ([$($safety:tt)?] $($name:ident: $type:ident),*) => {
        impl<R: Output, $($type: Argument),*> Pointer for $($safety)? extern "C" fn($($type),*) -> R {
            const SHAPE: Shape = Shape { result: R::SCALAR, parameters: &[$($type::SCALAR),*] };
            fn address(self) -> *const () {
                self as *const ()
            }
        }
        impl<R: Output, $($type: Argument),*> Signature for $($safety)? extern "C" fn($($type),*) -> R {}
    };
}
for_each_signature!(implement_signature);
for_each_signature!(implement_signature, unsafe);
