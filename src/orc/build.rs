//! Compiles the little C++ that LLVM's C API cannot replace.

#[cfg(feature = "llvm")]
#[path = "../compile/llvm/build_cpp.rs"]
mod build_cpp;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "llvm")]
    build_cpp::compile(&["glue.cpp"], "jitney_orc_glue", &[]);
}
