//! All that the compiler asks of a CPU. No other file outside a CPU's own folder names one.
//!
//! The architecture is a value, which comes with the [`Target`] and which each function of the low-level IR carries.

use std::ffi::CStr;

use object::elf::{RelocationType, SectionType};

use super::code::{Code, Routines};
use super::lir::{Address, Binary, Class, Function, Operand, Ordering, Register, Unary};
use super::lower::vectors::{Format, Packed, Pattern, Pieces, Sign, Vector};
use super::lower::{Builder, CallStyle, Convention, Passed, Scalar, Value};
pub use super::x86_64::assembly::AssemblyOperand;
pub use super::x86_64::intrinsics::{Intrinsic, Kind};
use super::{Result, aarch64, x86_64};
use crate::ir::{Attributes, Module};
use crate::link::builder::SymbolId;
use crate::os::{Arch, with_default_floats};

/// An instruction set, as the way to its [`Description`]. The default is this machine's.
#[derive(Clone, Copy)]
pub struct Architecture(pub Arch);

impl Default for Architecture {
    fn default() -> Self {
        Architecture(Arch::HOST)
    }
}

/// What a module is compiled for. The default is this machine.
#[derive(Clone, Copy)]
pub enum Target {
    X86_64(x86_64::Target),
    AArch64(aarch64::Target),
}

impl Default for Target {
    fn default() -> Self {
        match Arch::HOST {
            Arch::X86_64 => Target::X86_64(Default::default()),
            Arch::AArch64 => Target::AArch64(Default::default()),
        }
    }
}

impl Target {
    /// With a choice of CPU or of features, or neither. There is none if only LLVM may know a name.
    pub fn chosen(arch: Arch, cpu: Option<&CStr>, changes: Option<&CStr>) -> Option<Target> {
        match arch {
            Arch::X86_64 => x86_64::Target::chosen(cpu, changes).map(Target::X86_64),
            Arch::AArch64 => aarch64::Target::chosen(cpu, changes).map(Target::AArch64),
        }
    }

    pub fn architecture(&self) -> Architecture {
        Architecture(match self {
            Target::X86_64(_) => Arch::X86_64,
            Target::AArch64(_) => Arch::AArch64,
        })
    }

    /// With a host's target machine in place of this one.
    pub fn on_machine(self, cpu: &[u8], changes: &[u8]) -> Target {
        match self {
            Target::X86_64(it) => Target::X86_64(it.on_machine(cpu, changes)),
            Target::AArch64(it) => Target::AArch64(it.on_machine(cpu, changes)),
        }
    }

    /// Makes `llvm.fmuladd` a product and a sum on any CPU.
    pub fn forbid_fusion(&mut self) {
        match self {
            Target::X86_64(it) => it.never_fuses = true,
            Target::AArch64(it) => it.never_fuses = true,
        }
    }

    /// Names the version of the LLVM whose code this code may call.
    pub fn follow_llvm(&mut self, major: Option<u32>) {
        if let Target::X86_64(it) = self {
            it.llvm_major = major;
        }
    }

    /// Those of a function with these attributes.
    pub fn features(&self, module: &Module, list: Attributes) -> Features {
        match self {
            Target::X86_64(it) => Features { x86_64: it.features(module, list), ..Features::default() },
            Target::AArch64(it) => Features { aarch64: it.features(module, list), ..Features::default() },
        }
    }

    /// What a module's code may use unasked, by the names that a saved object lists.
    pub fn needed_features(&self, module: &Module) -> Vec<&'static CStr> {
        match self {
            Target::X86_64(it) => it.needed_features(module),
            Target::AArch64(it) => it.needed_features(module),
        }
    }
}

/// What a function's code may use. It has nothing of any CPU but its own.
#[derive(Clone, Copy, Default)]
pub struct Features {
    pub x86_64: x86_64::Features,
    pub aarch64: aarch64::Features,
}

impl Features {
    /// Whether `llvm.fmuladd` on a `float` or a `double` rounds once.
    pub fn fuses(self) -> bool {
        self.x86_64.has(x86_64::Features::FUSED_MULADD) || self.aarch64.fuses
    }

    /// Whether any register can hold a [`Class::WideVector`].
    pub fn has_wide_registers(self) -> bool {
        self.x86_64.has(x86_64::Features::AVX)
    }

    pub fn marks_branch_targets(self) -> bool {
        self.aarch64.marks_branch_targets
    }

    pub fn offers(self, intrinsic: Intrinsic) -> bool {
        self.x86_64.has(intrinsic.features())
    }
}

/// Whether a function may be compiled with one of its `target-features`, such as `+avx2` or `-sse2`. No name is harmless
/// on one CPU and harmful on another.
pub fn allows_feature(feature: &[u8]) -> bool {
    x86_64::allows_feature(feature) && aarch64::allows_feature(feature)
}

/// What a function's later instructions need to know of its entry.
#[derive(Clone, Copy, Default)]
pub struct Entry {
    pub x86_64: x86_64::Entry,
    pub aarch64: aarch64::Entry,
    /// Where its frame has the stack protector's canary.
    pub canary: Option<Operand>,
}

impl Entry {
    /// Whether it has an `sret` parameter, or returns what registers cannot hold.
    pub fn has_result_pointer(&self) -> bool {
        self.x86_64.has_result_pointer() || self.aarch64.has_result_pointer()
    }
}

/// Each of an object's routines, by its symbol.
pub type RoutineCode = Vec<(SymbolId, Code)>;

/// What needs no function at hand.
pub struct Description {
    /// The relocations for a pointer, for a 32-bit offset and for a 32-bit distance.
    pub absolute: RelocationType,
    pub absolute_32: RelocationType,
    pub relative: RelocationType,
    /// The type of `.eh_frame`, DWARF's number for the return address, and its rules for a function's first instruction.
    pub unwind_section: SectionType,
    pub return_column: u8,
    pub rules_on_entry: &'static [u8],
    /// Writes those that an object's counters call. The symbol is that of [`crate::compile::counters::REQUEST`].
    pub routines: fn(&Routines, SymbolId) -> RoutineCode,
    /// Whether an address can have both an index and a displacement.
    pub has_indexed_offsets: bool,
    /// How many vectors one access can take from memory or put there, with their elements in turn.
    pub most_interleaved: usize,
    /// Whether it has `x86_fp80`.
    pub has_extended: bool,
    /// What the names of the C library's functions for `fp128` end in.
    pub quadruple_suffix: &'static str,
    /// Whether LLVM rounds an integer to `bfloat` once, and not by way of a `float`.
    pub rounds_to_brain_once: bool,
    /// Whether a parameter may have `alignstack`.
    pub aligns_arguments: bool,
    /// Where the return address lies, from the frame pointer.
    pub return_address: i32,
    pub va_list_size: u64,
    /// The class of the registers that long vectors are split into.
    pub widest_vector: fn(Features) -> Class,
    /// By LLVM's number.
    pub convention: fn(u16) -> Option<Convention>,
    /// By what follows "llvm." in its name.
    pub intrinsic: fn(&[u8]) -> Option<Intrinsic>,
    /// The name of the one that `llvm.readcyclecounter` stands for.
    pub cycle_counter: Option<&'static [u8]>,
    /// The register that a constraint of inline assembly names.
    pub fixed_register: fn(&str) -> Option<Register>,
    /// Whether inline assembly has no instruction.
    pub is_blank: fn(&str) -> bool,
}

impl std::ops::Deref for Architecture {
    type Target = Description;

    #[inline]
    fn deref(&self) -> &'static Description {
        match self.0 {
            Arch::X86_64 => &x86_64::DESCRIPTION,
            Arch::AArch64 => &aarch64::DESCRIPTION,
        }
    }
}

/// Makes code of the low-level IR, and keeps its buffers for the next function.
#[derive(Default)]
pub struct Generator {
    x86_64: x86_64::Generator,
    aarch64: aarch64::Generator,
}

impl Generator {
    pub fn compile(&mut self, function: &mut Function) -> Result<&Code> {
        // Frequencies are floats, and the thread may be a program's, with traps enabled or flags that it will test.
        with_default_floats(|| match function.architecture.0 {
            Arch::X86_64 => self.x86_64.compile(function),
            Arch::AArch64 => self.aarch64.compile(function),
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
                match self.function.architecture.0 {
                    Arch::X86_64 => x86_64::Lowering::on(self).$name($($parameter),*),
                    Arch::AArch64 => aarch64::Lowering::on(self).$name($($parameter),*),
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

    // Inline assembly.

    /// Fills in the values of the outputs, with anything above their sizes. `None` leaves the assembly to LLVM.
    /// The template comes with whether it is in Intel's syntax.
    fn assembly(&mut self, template: (&str, bool), operands: &mut [AssemblyOperand], clobbers: &[&str]) -> Option<()>;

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
    /// One that a frame has saved, without any signature.
    fn plain_return_address(&mut self, saved: Operand) -> Operand;
    /// These two are for 1, 2, 4 or 8 aligned bytes.
    fn load_acquiring(&mut self, scalar: Scalar, pointer: Operand) -> Value;
    fn store_releasing(&mut self, scalar: Scalar, ordering: Ordering, pointer: Operand, value: Value);
    /// Whether the next two are possible. They want 16 aligned bytes.
    fn has_atomic_pairs(&mut self) -> bool;
    /// Gives the old value.
    fn compare_exchange_pair(&mut self, pointer: Operand, expected: Value, new: Value) -> Value;
    /// It may have to write what it finds.
    fn load_pair_atomically(&mut self, pointer: Operand) -> Value;

    // Vectors.

    /// An operand whose low 16 bytes are the half with this index.
    fn half(&mut self, whole: Operand, index: usize) -> Operand;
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
    /// If the CPU has instructions for it. Between floats, the sign is `Signed`. Where there is no conversion to unsigned
    /// integers, one that is too large for a signed integer gives the least.
    fn convert_natively(&mut self, vector: &Vector, to: Scalar, sign: Sign) -> Option<Vector>;
    /// Puts the signed elements of two registers into one, in half their width. They saturate to the range of that `sign`.
    fn native_narrowing(&mut self, from: Format, sign: Sign, operands: [Operand; 2]) -> Option<Operand>;
    /// An integer with a bit for each element's sign.
    fn native_signs(&mut self, format: Format, operand: Operand) -> Option<Operand>;
    /// Whether `native_masked_load` and `native_masked_store` may be used.
    fn has_masked_accesses(&mut self, element: Scalar) -> bool;
    fn has_gather(&mut self, element: Scalar) -> bool;
    fn native_shuffle(&mut self, pattern: &Pattern) -> Operand;
}

/// The same for methods that are called only where the CPU has said that it has what they need.
macro_rules! lowered_by {
    ($cpu:ident, $arch:ident: $($(#[$doc:meta])* fn $name:ident(&mut self $(, $parameter:ident: $ty:ty)*) $(-> $result:ty)?;)*) => {
        impl Builder {$(
            $(#[$doc])*
            #[inline]
            pub fn $name(&mut self $(, $parameter: $ty)*) $(-> $result)? {
                assert!(self.function.architecture.0 == Arch::$arch);
                $cpu::Lowering::on(self).$name($($parameter),*)
            }
        )*}
    };
}

lowered_by! {
    aarch64, AArch64:

    /// Fills so many registers of 16 bytes, of which the first gets the first element in memory, the second the next, and so on.
    fn load_interleaved(&mut self, element: Scalar, ways: usize, pointer: Operand) -> Pieces;
    /// The reverse.
    fn store_interleaved(&mut self, element: Scalar, registers: &[Operand], pointer: Operand);
}

lowered_by! {
    x86_64, X86_64:

    /// Gives as many results as the intrinsic has, or `None` if no instruction has its immediate.
    fn cpu_intrinsic(&mut self, intrinsic: Intrinsic, arguments: &[Operand]) -> Option<[Operand; 2]>;
    /// From the low 16 bytes of each.
    fn join_halves(&mut self, low: Operand, high: Operand) -> Operand;
    /// A step of `convert_natively`. The larger elements fill a register of the class, and the others begin one.
    fn native_conversion(&mut self, from: Format, to: Scalar, sign: Sign, operand: Operand) -> Option<Operand>;
    /// The elements outside the mask are zero.
    fn native_masked_load(&mut self, format: Format, address: Address, mask: Operand) -> Operand;
    fn native_masked_store(&mut self, format: Format, address: Address, mask: Operand, value: Operand);
    /// The address's index is a register of signed integers of 32 or 64 bits. Those or the elements, whichever are larger,
    /// fill a register of the class. The elements outside the mask are those of `kept`.
    fn native_gather(
        &mut self, format: Format, index_bits: u8, address: Address, mask_and_kept: [Operand; 2]
    ) -> Operand;

    // `long double`.

    fn extended_arithmetic(&mut self, operation: Binary, left: Value, right: Value) -> Value;
    fn extended_square_root(&mut self, value: Value) -> Value;
    /// An integer here is signed and has 64 bits.
    fn convert_extended(&mut self, value: Value, from: Scalar, to: Scalar) -> Value;
}
