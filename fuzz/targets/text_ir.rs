//! The reader of text, the checker, and the baseline compiler on whatever they pass.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if !jitney::ir::is_bitcode(bytes) {
        jitney_fuzz::read_and_compile(bytes);
    }
});
