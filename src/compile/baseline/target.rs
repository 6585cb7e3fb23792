//! All that the compiler asks of a CPU. No other file outside a CPU's own folder names one.
//!
//! The architecture is a value, which comes with the [`Target`] and which each function of the low-level IR carries.

use object::elf::RelocationType;

use super::lir::{Address, Binary, Class, Function, Operand, Register, Unary};
use super::lower::vectors::{Format, Packed, Pattern, Sign};
use super::lower::{Builder, CallStyle, Convention, Passed, Scalar, Value};
pub use super::x86_64::assembly::AssemblyOperand;
pub use super::x86_64::intrinsics::{Intrinsic, Kind};
pub use super::x86_64::{Code, CodeWriter, Entry, Features, Routines, Target};
use super::{Result, x86_64};
use crate::os::with_default_floats;

#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub enum Architecture {
    #[default]
    X86_64,
}

/// What needs no function at hand.
pub struct Description {
    /// The relocations for a pointer, for a 32-bit offset and for a 32-bit distance.
    pub absolute: RelocationType,
    pub absolute_32: RelocationType,
    pub relative: RelocationType,
    /// Where the return address lies, from the frame pointer.
    pub return_address: i32,
    pub va_list_size: u64,
    /// The class of the registers that long vectors are split into.
    pub widest_vector: fn(Features) -> Class,
    /// By LLVM's number.
    pub convention: fn(u16) -> Option<Convention>,
    /// Whether a function may be compiled with one of its `target-features`, such as `+avx2` or `-sse2`.
    pub allows_feature: fn(&[u8]) -> bool,
    /// By what follows "llvm." in its name.
    pub intrinsic: fn(&[u8]) -> Option<Intrinsic>,
    /// The name of the one that `llvm.readcyclecounter` stands for.
    pub cycle_counter: &'static [u8],
    /// The register that a constraint of inline assembly names.
    pub fixed_register: fn(&str) -> Option<Register>,
    /// Whether inline assembly has no instruction.
    pub is_blank: fn(&str) -> bool,
}

impl std::ops::Deref for Architecture {
    type Target = Description;

    #[inline]
    fn deref(&self) -> &'static Description {
        match self {
            Architecture::X86_64 => &x86_64::DESCRIPTION,
        }
    }
}

/// Makes code of the low-level IR, and keeps its buffers for the next function.
#[derive(Default)]
pub struct Generator {
    x86_64: x86_64::Generator,
}

impl Generator {
    pub fn compile(&mut self, function: &mut Function) -> Result<&Code> {
        // Frequencies are floats, and the thread may be a program's, with traps enabled or flags that it will test.
        with_default_floats(|| match function.architecture {
            Architecture::X86_64 => self.x86_64.compile(function),
        })
    }
}

impl Builder {
    pub fn widest_vector(&self) -> Class {
        (self.function.architecture.widest_vector)(self.function.features)
    }
}

/// Gives the builder methods that each CPU's `Lowering` has.
macro_rules! lowered_by_each_cpu {
    ($($(#[$doc:meta])* fn $name:ident(&mut self $(, $parameter:ident: $ty:ty)*) $(-> $result:ty)?;)*) => {
        impl Builder {$(
            $(#[$doc])*
            #[inline]
            pub fn $name(&mut self $(, $parameter: $ty)*) $(-> $result)? {
                match self.function.architecture {
                    Architecture::X86_64 => x86_64::Lowering(self).$name($($parameter),*),
                }
            }
        )*}
    };
}

lowered_by_each_cpu! {
    // The calling convention.

    /// Fills in the values of a function's parameters.
    fn enter(
        &mut self, parameters: &mut [Passed], results: &[Passed], convention: Convention, is_variadic: bool
    ) -> Result<()>;
    /// Fills in the values of the results, which have that size and alignment in memory. What follows a jump never runs.
    fn call(
        &mut self, callee: Operand, arguments: &[Passed], results: (&mut [Passed], u64, u64), style: CallStyle
    ) -> Result<()>;
    fn leave(&mut self, results: &[Passed]) -> Result<()>;
    /// The exception and the selector that a landing pad is entered with.
    fn land(&mut self) -> [Operand; 2];
    fn start_variadic(&mut self, list: Operand) -> Result<()>;
    fn next_variadic(&mut self, list: Operand, scalar: Scalar) -> Result<Value>;

    // Inline assembly and intrinsics.

    /// Fills in the values of the outputs, with anything above their sizes. `None` leaves the assembly to LLVM.
    /// The template comes with whether it is in Intel's syntax.
    fn assembly(&mut self, template: (&str, bool), operands: &mut [AssemblyOperand], clobbers: &[&str]) -> Option<()>;
    /// Gives as many results as the intrinsic has, or `None` if no instruction has its immediate.
    fn cpu_intrinsic(&mut self, intrinsic: Intrinsic, arguments: &[Operand]) -> Option<[Operand; 2]>;

    // Scalars that not every CPU has instructions for.

    fn has_unary(&mut self, operation: Unary) -> bool;
    /// Whether `llvm.fmuladd` rounds once.
    fn fuses(&mut self, scalar: Scalar) -> bool;
    /// The secret of the stack protector, where glibc and musl keep it.
    fn stack_guard(&mut self) -> Operand;
    /// Whether the next two are possible.
    fn converts_halves(&mut self) -> bool;
    fn widen_half(&mut self, half: Operand) -> Operand;
    fn narrow_to_half(&mut self, float: Operand) -> Operand;
    /// Whether the next two are possible. They want 16 aligned bytes.
    fn has_atomic_pairs(&mut self) -> bool;
    /// Gives the old value.
    fn compare_exchange_pair(&mut self, pointer: Operand, expected: Value, new: Value) -> Value;
    /// It may have to write what it finds.
    fn load_pair_atomically(&mut self, pointer: Operand) -> Value;

    // Vectors.

    /// An operand whose low 16 bytes are the half with this index.
    fn half(&mut self, whole: Operand, index: usize) -> Operand;
    /// From the low 16 bytes of each.
    fn join_halves(&mut self, low: Operand, high: Operand) -> Operand;
    /// The element that begins at a byte of a register.
    fn native_element(&mut self, element: Scalar, whole: Operand, at: usize) -> Operand;
    /// A register that begins with a scalar.
    fn native_vector_of(&mut self, element: Scalar, value: Operand) -> Operand;
    /// Replaces the element that begins at a byte of a register.
    fn native_insertion(&mut self, format: Format, whole: Operand, at: usize, value: Operand) -> Operand;
    fn has_native(&mut self, operation: Packed, format: Format) -> bool;
    /// Adds the instruction for an operation, if there is one.
    fn native(&mut self, operation: Packed, format: Format, operands: &[Operand]) -> Option<Operand>;
    /// The two operands that an operand has just been made of, if it was by this operation's instruction.
    fn native_operands(&mut self, operation: Packed, format: Format, operand: Operand) -> Option<[Operand; 2]>;
    fn has_native_conversion(&mut self, from: Scalar, to: Scalar, sign: Sign) -> bool;
    /// The larger elements fill a register of the class, and the others begin one. Floats count as signed. One that is too
    /// large for an integer gives the least.
    fn native_conversion(&mut self, from: Format, to: Scalar, sign: Sign, operand: Operand) -> Option<Operand>;
    /// Puts the signed elements of two registers into one, in half their width. They saturate to the range of that `sign`.
    fn native_narrowing(&mut self, from: Format, sign: Sign, operands: [Operand; 2]) -> Option<Operand>;
    /// An integer with a bit for each element's sign.
    fn native_signs(&mut self, format: Format, operand: Operand) -> Option<Operand>;
    /// Whether the two functions that follow may be used.
    fn has_masked_accesses(&mut self, element: Scalar) -> bool;
    /// The elements outside the mask are zero.
    fn native_masked_load(&mut self, format: Format, address: Address, mask: Operand) -> Operand;
    fn native_masked_store(&mut self, format: Format, address: Address, mask: Operand, value: Operand);
    fn has_gather(&mut self, element: Scalar) -> bool;
    /// The address's index is a register of signed integers of 32 or 64 bits. Those or the elements, whichever are larger,
    /// fill a register of the class. The elements outside the mask are those of `kept`.
    fn native_gather(
        &mut self, format: Format, index_bits: u8, address: Address, mask_and_kept: [Operand; 2]
    ) -> Operand;
    fn native_shuffle(&mut self, pattern: &Pattern) -> Operand;

    // `long double`.

    fn extended_arithmetic(&mut self, operation: Binary, left: Value, right: Value) -> Value;
    fn extended_square_root(&mut self, value: Value) -> Value;
    /// An integer here is signed and has 64 bits.
    fn convert_extended(&mut self, value: Value, from: Scalar, to: Scalar) -> Value;
}
