//! Sets what Cargo's own links need: the shared library's name, the programs' exports, and that no back end is linked in.

fn main() {
    println!("cargo::rerun-if-changed=src/compile/llvm/unlinked.c");
    cc::Build::new().file("src/compile/llvm/unlinked.c").compile("jitney_unlinked");
    // Cargo gives these two to the shared libraries of a package's users as well, which must keep their own names.
    if option_env!("CARGO_PRIMARY_PACKAGE").is_some() {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libjitney.so.{}", env!("CARGO_PKG_VERSION_MAJOR"));
    }
    // Threads that have used a thread-local of JIT code call into the library when they end.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    // Kernels and their libraries call the C API of the program that runs them.
    println!("cargo::rustc-link-arg-bin=jitney=-Wl,--export-dynamic-symbol=jitney_*");
    // The stand-ins for `new` and `delete` must be exported even where no library on the link line has them.
    println!("cargo::rustc-link-arg-bins=-Wl,--export-dynamic-symbol=_Zn[wa]m*,--export-dynamic-symbol=_Zd[la]Pv*");
}
