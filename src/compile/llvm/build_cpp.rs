//! For the build scripts: compiles C++ against the chosen LLVM.

/// LLVM's headers take most of the time, so the sources are compiled as one file, in their order.
pub fn compile(sources: &[&str], library: &str, flags: &[&str]) {
    let major = if cfg!(feature = "llvm14") {
        14
    } else if cfg!(feature = "llvm19") {
        19
    } else {
        22
    };
    let llvm_config = |option: &str| -> String {
        let program = format!("llvm-config-{major}");
        let output = std::process::Command::new(&program).arg(option).output().unwrap_or_else(|error| {
            panic!("cannot run {program} ({error}): install llvm-{major}-dev, or build with --no-default-features")
        });
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    };
    sources.iter().for_each(|source| println!("cargo::rerun-if-changed={source}"));
    println!("cargo::rustc-env=JITNEY_LLVM_VERSION={}", llvm_config("--version"));
    let whole =
        std::path::Path::new(&std::env::var_os("OUT_DIR").expect("Cargo sets it")).join(format!("{library}.cpp"));
    let includes: String = sources.iter().map(|source| format!("#include \"{source}\"\n")).collect();
    std::fs::write(&whole, includes).expect("the build folder is writable");
    cc::Build::new()
        .cpp(true)
        .std("c++17")
        .flags(["-isystem", &llvm_config("--includedir"), "-fno-exceptions", "-fno-rtti", "-fvisibility=hidden"])
        .flags(flags)
        .warnings_into_errors(std::env::var_os("CI").is_some())
        .include(".")
        .file(whole)
        .compile(library);
}
