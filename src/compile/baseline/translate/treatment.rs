//! What the compiler does about each thing that IR can say beside its instructions.
//!
//! Most such things promise something to an optimizer, but a few change what a program means, and nothing in their form
//! tells which. So each is listed here with its reason, and whatever is not listed is left to LLVM. The attributes that
//! `ir/attributes.rs` drops never come here.
//!
//! Every global also has a linkage, a visibility, an alignment, an address space and perhaps a thread-local model, which
//! `globals.rs` and `data.rs` honour or refuse. `dso_local` and `unnamed_addr` only permit what is never done here.
//! Metadata on instructions may be dropped by definition, and named metadata yields no section that is loaded.

use crate::compile::baseline::target::allows_feature;
use crate::compile::baseline::{Result, refuse};
use crate::error::Quoted;
use crate::link::is_part_of;

/// What a name is the name of.
#[derive(Clone, Copy)]
pub enum Subject {
    /// Of a global, by its keyword.
    Property,
    /// Metadata on a global.
    Attachment,
    VariableAttribute,
    /// Of a function or a call.
    Attribute,
    StringAttribute,
    /// Of a parameter or a result.
    ParameterAttribute,
    ParameterStringAttribute,
    Bundle,
    /// A bundle of `llvm.assume`.
    Assumption,
    ModuleFlag,
    FunctionSection,
    VariableSection,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Treatment {
    Honoured,
    Ignored,
    /// Left to LLVM where it is defined. It makes no difference to code that only refers to it.
    LeftIfDefined,
    Left,
}

/// `value` is that of a string attribute or a COMDAT's kind.
#[rustfmt::skip]
pub fn treatment(subject: Subject, name: &[u8], value: &[u8]) -> Treatment {
    use Subject::*;
    use Treatment::*;
    let ignored_if = |is_harmless| if is_harmless { Ignored } else { LeftIfDefined };
    let has_prefix = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix.as_bytes()));
    let is_in = |families: &[&str]| families.iter().any(|family| is_part_of(name, family.as_bytes()));
    match (subject, name) {
        // Values stay in memory over such a call.
        (Attribute, b"returns_twice") => Honoured,
        // All code has unwind tables, and none uses the red zone.
        (Attribute, b"uwtable" | b"noredzone") => Honoured,
        // It matters only on a local or an `available_externally` function. See `globals.rs`.
        (Attribute, b"alwaysinline") => Honoured,
        // Tiering leaves such a function alone.
        (Attribute, b"optnone") => Honoured,
        // See `protector.rs`.
        (Attribute, b"ssp" | b"sspreq" | b"sspstrong") => Honoured,
        // They change a function's frame, its instructions or its shape.
        (Attribute, b"alignstack" | b"coro_elide_safe" | b"coro_only_destroy_when_complete" | b"fn_ret_thunk_extern"
            | b"hybrid_patchable" | b"jumptable" | b"naked" | b"nocf_check" | b"noimplicitfloat"
            | b"presplitcoroutine" | b"safestack" | b"shadowcallstack" | b"speculative_load_hardening"
            | b"strictfp") => LeftIfDefined,
        (Attribute, _) if has_prefix(&["sanitize_"]) => LeftIfDefined,
        // It changes how arguments are passed.
        (Attribute, b"preallocated") => Left,

        // Every function keeps a frame pointer. See `tail_calls.rs` for the other.
        (StringAttribute, b"frame-pointer" | b"no-frame-pointer-elim" | b"no-frame-pointer-elim-non-leaf"
            | b"disable-tail-calls") => Honoured,
        // Every large frame is probed, inline.
        (StringAttribute, b"probe-stack") if matches!(value, b"inline-asm" | b"__rust_probestack") => Honoured,
        (StringAttribute, b"stack-probe-size") => ignored_if(value == b"4096"),
        // Permissions to leave out work.
        (StringAttribute, b"no-realign-stack" | b"no-stack-arg-probe") => Ignored,
        (StringAttribute, b"zero-call-used-regs") => ignored_if(value == b"skip"),
        // Permissions to be inexact, none of which is used, and what the floating-point environment may be assumed to be.
        (StringAttribute, b"approx-func-fp-math" | b"denormal-fp-math" | b"denormal-fp-math-f32"
            | b"less-precise-fpmad" | b"no-infs-fp-math" | b"no-nans-fp-math" | b"no-signed-zeros-fp-math"
            | b"no-trapping-math" | b"reciprocal-estimates" | b"unsafe-fp-math") => Ignored,
        // The code runs on every CPU of its family, and passes no vector that these would bear on.
        (StringAttribute, b"min-legal-vector-width" | b"prefer-vector-width" | b"target-cpu" | b"tune-cpu") => Ignored,
        (StringAttribute, b"target-features") => ignored_if(value.split(|&it| it == b',').all(allows_feature)),
        (StringAttribute, b"no-jump-tables" | b"use-soft-float") => ignored_if(value == b"false"),
        // For the optimizer. LLVM itself makes nothing of the "readonly" that PostgreSQL writes as a string.
        (StringAttribute, b"alloc-family" | b"alloc-variant-zeroed" | b"fmv-features" | b"modular-format"
            | b"no-inline-line-tables" | b"profile-sample-accurate" | b"readonly"
            | b"sample-profile-suffix-elision-policy" | b"use-sample-profile"
            | b"vector-function-abi-variant") => Ignored,
        (StringAttribute, _) if has_prefix(&["no-builtin", "function-inline-", "call-inline-", "call-threshold-", "_ZGV"]) => Ignored,
        // See `protector.rs`.
        (StringAttribute, b"stack-protector-buffer-size" | b"stackrealign") => Honoured,
        // AArch64's marks for indirect branches, and its signed return addresses.
        (StringAttribute, b"branch-target-enforcement" | b"sign-return-address") => Honoured,
        (StringAttribute, b"sign-return-address-key") => ignored_if(value == b"a_key"),
        // Diagnostics about optimized code, which this is not. The last marks a body that need not be compiled.
        (StringAttribute, b"dontcall-error" | b"dontcall-warn" | b"warn-stack-size" | b"jitney-imported") => Ignored,
        // They change a function's frame, its instructions or its place.
        (StringAttribute, b"fentry-call" | b"function-instrument" | b"implicit-section-name" | b"indirect-tls-seg-refs"
            | b"loader-replaceable" | b"mnop-mcount" | b"mrecord-mcount" | b"no_caller_saved_registers"
            | b"probe-stack" | b"split-stack" | b"thunk" | b"trap-func-name") => LeftIfDefined,
        (StringAttribute, _) if has_prefix(&["instrument-function-", "patchable-function", "xray-"]) => LeftIfDefined,
        // Its caller must save what it would have.
        (StringAttribute, b"no_callee_saved_registers") => Left,

        // See `abi.rs`. The alignment counts only beside `byval`.
        (ParameterAttribute, b"align" | b"alignstack" | b"byval" | b"signext" | b"sret" | b"zeroext") => Honoured,
        // The first only describes an operand. For the other, see `tail_calls.rs`.
        (ParameterAttribute, b"elementtype" | b"returned") => Ignored,
        // They choose another register or place on the stack.
        (ParameterAttribute, b"inalloca" | b"inreg" | b"nest" | b"preallocated" | b"swiftasync"
            | b"swifterror" | b"swiftself") => Left,

        // Promises, whatever their tags.
        (Assumption, _) => Ignored,
        // They add checks, tables or calls to a call, or belong to other targets.
        (Bundle, b"cfguardtarget" | b"clang.arc.attachedcall" | b"convergencectrl" | b"deopt" | b"funclet" | b"gc-live"
            | b"gc-transition" | b"kcfi" | b"preallocated" | b"ptrauth") => Left,

        // The code is position-independent, reaches other modules at any distance, and has under 1 GiB of its own.
        (ModuleFlag, b"Code Model" | b"Large Data Threshold" | b"PIC Level" | b"PIE Level" | b"RtLibUseGOT"
            | b"direct-access-external-data") => Honoured,
        // As the attributes of those names.
        (ModuleFlag, b"frame-pointer" | b"probe-stack" | b"uwtable") => Honoured,
        // A module is left to LLVM if anything wants its debug information.
        (ModuleFlag, b"Debug Info Version" | b"Dwarf Version" | b"DWARF64" | b"debug-info-assignment-tracking") => Ignored,
        // For the optimizer and the system's linker.
        (ModuleFlag, b"CG Profile" | b"EnableSplitLTOUnit" | b"ProfileSummary" | b"ThinLTO" | b"UnifiedLTO"
            | b"Virtual Function Elim" | b"openmp" | b"wchar_size") => Ignored,
        // A front end's notes to itself. Halide's choose its target machine, whose options come here by themselves.
        (ModuleFlag, _) if has_prefix(&["halide_", "julia."]) => Ignored,
        // Permission to leave out an instruction, and what only other targets' code generators read.
        (ModuleFlag, b"SkipRaxSetup" | b"CodeView" | b"MaxTLSAlign" | b"NumRegisterParameters" | b"target-abi") => Ignored,
        // See `protector.rs`. Every return goes back to its call, so a shadow stack asks for nothing.
        (ModuleFlag, b"cf-protection-branch" | b"cf-protection-return") => Honoured,
        (ModuleFlag, _) if has_prefix(&["stack-protector-guard"]) => Honoured,
        // As the attributes of those names. Their values are not kept, and to mark or sign unasked does no harm.
        (ModuleFlag, b"branch-target-enforcement" | b"sign-return-address" | b"sign-return-address-all"
            | b"sign-return-address-with-bkey") => Honoured,
        // On Linux, these only put a note in the object.
        (ModuleFlag, b"guarded-control-stack") | (StringAttribute, b"guarded-control-stack") => Ignored,
        // They change every function's code, or what a call may be bound to.
        (ModuleFlag, b"SemanticInterposition" | b"function_return_thunk_extern" | b"indirect_branch_cs_prefix" | b"kcfi"
            | b"kcfi-offset" | b"override-stack-alignment") => Left,

        // ELF has no other kinds.
        (Property, b"comdat") if matches!(value, b"any" | b"nodeduplicate") => Honoured,
        // They put bytes around a function, need stack maps, or choose a file.
        (Property, b"comdat" | b"gc" | b"partition" | b"prefix" | b"prologue") => LeftIfDefined,

        // Its address is loaded like that of any other symbol.
        (Attachment, b"absolute_symbol") => Honoured,
        // For debuggers, diagnostics, the optimizer and the order of sections.
        (Attachment, b"PGOFuncName" | b"annotation" | b"callback" | b"dbg" | b"prof" | b"section_prefix" | b"srcloc"
            | b"type" | b"vcall_visibility") => Ignored,
        // They add data, or change a section's flags or place.
        (Attachment, b"associated" | b"exclude" | b"func_sanitize" | b"kcfi_type" | b"pcsections") => LeftIfDefined,

        // The section then depends on what kind of data LLVM takes it for.
        (VariableAttribute, b"bss-section" | b"data-section" | b"relro-section" | b"rodata-section") => LeftIfDefined,

        // Names that begin with a dot are the system's, and LLVM gives many of them a type or flags of their own.
        (FunctionSection | VariableSection, _) if !name.starts_with(b".") && !has_prefix(&["__llvm"]) => Honoured,
        (FunctionSection, _) if is_in(&[".text"]) => Honoured,
        (VariableSection, _) if is_in(&[".bss", ".ctors", ".data", ".debug_gdb_scripts", ".dtors", ".fini_array",
            ".init_array", ".preinit_array", ".rodata"]) => Honoured,

        _ => Left,
    }
}

/// Refuses what is left to LLVM.
pub fn check(subject: Subject, name: &[u8], value: &[u8], is_defined: bool) -> Result<()> {
    match treatment(subject, name, value) {
        Treatment::Honoured | Treatment::Ignored => Ok(()),
        Treatment::LeftIfDefined if !is_defined => Ok(()),
        Treatment::LeftIfDefined | Treatment::Left => refuse_named(subject, name),
    }
}

pub fn refuse_named<T>(subject: Subject, name: &[u8]) -> Result<T> {
    let noun = match subject {
        Subject::Property => "property",
        Subject::Attachment => "metadata",
        Subject::Bundle | Subject::Assumption => "operand bundle",
        Subject::ModuleFlag => "module flag",
        Subject::FunctionSection | Subject::VariableSection => "section",
        _ => "attribute",
    };
    refuse(format_args!("the {noun} {}", Quoted(name)))
}
