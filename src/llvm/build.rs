//! Compiles the C++ that LLVM's C API cannot replace.

use std::env;
use std::path::PathBuf;
use std::process::Command;

/// LLVM's headers take most of the time, so these are compiled as one file, in this order.
const SOURCES: &[&str] = &[
    "lto.cpp",
    "read.cpp",
    "tail_calls.cpp",
    "legalize.cpp",
    "cache_order.cpp",
    "cpu.cpp",
    "fusion.cpp",
    "passes.cpp",
    "preemption.cpp",
    "rounding.cpp",
    "identity.cpp",
    "includes.cpp",
    "interrupt.cpp",
    "orc.cpp",
    "target.cpp",
    "split/continuation.cpp",
    "split/copier.cpp",
    "split/copyable.cpp",
    "split/obstacles.cpp",
    "split/part.cpp",
    "split/piece.cpp",
    "split/prepare.cpp",
    "split/profile.cpp",
    "split/reentry.cpp",
    // This one uses what `prepare.cpp` keeps to itself.
    "split/import.cpp",
    // This one uses `cache_order.cpp`.
    "sweep.cpp",
    "mcjit/engine.cpp",
    "lljit.cpp",
];

/// The one source that catches exceptions, which LLVM's own classes are built without.
const FATAL_ERRORS: &str = "fatal.cpp";

const HEADERS: &[&str] = &[
    "../../include/jitney_orc_builder.hpp",
    "../../include/jitney_orc_calls.hpp",
    "../../include/jitney_orc_compiler.hpp",
    "../../include/jitney_orc_layer.hpp",
    "../../include/jitney_orc_members.hpp",
    "../../include/jitney_orc_routines.hpp",
    "../../include/jitney_orc_sections.hpp",
    "available.h",
    "interface.h",
    "lto.h",
    "mcjit/interface.h",
    "mcjit/manager.h",
    "mcjit/run.h",
    "split/split.h",
    "tail_calls.h",
];

fn main() {
    let major = chosen_major();
    println!("cargo::rerun-if-env-changed=JITNEY_LLVM_CONFIG");
    let llvm_config = env::var("JITNEY_LLVM_CONFIG").unwrap_or_else(|_| format!("llvm-config-{major}"));
    let version = ask(&llvm_config, "--version");
    assert!(version.starts_with(&format!("{major}.")), "{llvm_config} is of LLVM {version}, and not of {major}");
    println!("cargo::rustc-env=JITNEY_LLVM_VERSION={version}");

    let include_folder = ask(&llvm_config, "--includedir");
    println!("cargo::rerun-if-changed={include_folder}/llvm/Config/llvm-config.h");
    for file in [SOURCES, HEADERS, &[FATAL_ERRORS]].concat() {
        println!("cargo::rerun-if-changed={file}");
    }

    let whole = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets it")).join("glue.cpp");
    let includes: String = SOURCES.iter().map(|source| format!("#include \"{source}\"\n")).collect();
    std::fs::write(&whole, includes).expect("the build folder is writable");

    let mut build = cc::Build::new();
    build.cpp(true).std("c++17").include(".").flags(["-isystem", &include_folder, "-fvisibility=hidden"]);
    build.warnings_into_errors(env::var_os("CI").is_some());
    build.clone().flags(["-fno-exceptions", "-fno-rtti"]).file(whole).compile("jitney_llvm_glue");
    build.file(FATAL_ERRORS).compile("jitney_llvm_fatal");
}

/// From the feature, such as `llvm22`.
fn chosen_major() -> String {
    let features = env::var("CARGO_CFG_FEATURE").expect("Cargo sets it");
    let majors: Vec<&str> = features.split(',').filter_map(|feature| feature.strip_prefix("llvm")).collect();
    let [major] = majors[..] else { panic!("a back end is for one LLVM, but the features are {features:?}") };
    major.to_owned()
}

fn ask(llvm_config: &str, option: &str) -> String {
    match Command::new(llvm_config).arg(option).output() {
        Ok(output) => String::from_utf8_lossy(&output.stdout).trim().to_owned(),
        Err(cause) => panic!("cannot run {llvm_config} ({cause}): install that LLVM, or set JITNEY_LLVM_CONFIG"),
    }
}
