//! Names the shared library and compiles the little C++ that LLVM's C API cannot replace.

#[cfg(feature = "llvm")]
#[path = "src/compile/llvm/build_cpp.rs"]
mod build_cpp;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libjitney.so.{}", env!("CARGO_PKG_VERSION_MAJOR"));
    // Threads that have used a thread-local of JIT code call into the library when they end.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    // Kernels and their libraries call the C API of the program that runs them.
    println!("cargo::rustc-link-arg-bin=jitney=-Wl,--export-dynamic-symbol=jitney_*");
    // The stand-ins for `new` and `delete` must be exported even where no library on the link line has them.
    println!("cargo::rustc-link-arg-bins=-Wl,--export-dynamic-symbol=_Zn[wa]m*,--export-dynamic-symbol=_Zd[la]Pv*");
    println!("cargo::rerun-if-changed=src/compile/llvm/split/split.h");
    println!("cargo::rerun-if-changed=src/compile/llvm/available.h");
    println!("cargo::rerun-if-changed=src/compile/llvm/lto.h");
    println!("cargo::rerun-if-changed=src/compile/llvm/tail_calls.h");
    #[cfg(feature = "llvm")]
    build_cpp::compile(
        &[
            "src/compile/llvm/lto.cpp",
            "src/compile/llvm/read.cpp",
            "src/compile/llvm/tail_calls.cpp",
            "src/compile/llvm/legalize.cpp",
            "src/compile/llvm/cache_order.cpp",
            "src/compile/llvm/cpu.cpp",
            "src/compile/llvm/fusion.cpp",
            "src/compile/llvm/passes.cpp",
            "src/compile/llvm/preemption.cpp",
            "src/compile/llvm/identity.cpp",
            "src/compile/llvm/includes.cpp",
            "src/compile/llvm/interrupt.cpp",
            "src/compile/llvm/split/continuation.cpp",
            "src/compile/llvm/split/counters.cpp",
            "src/compile/llvm/split/labels.cpp",
            "src/compile/llvm/split/piece.cpp",
            "src/compile/llvm/split/prepare.cpp",
            // This one uses what `prepare.cpp` keeps to itself.
            "src/compile/llvm/split/import.cpp",
            "src/compile/baseline/read/inspect.cpp",
        ],
        "jitney_llvm",
        &[],
    );
    #[cfg(feature = "llvm")]
    build_cpp::compile(&["src/compile/llvm/fatal.cpp"], "jitney_llvm_fatal", &["-fexceptions", "-frtti"]);
}
