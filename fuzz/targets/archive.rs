//! Archives, and the linker scripts that stand in for them.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    jitney_fuzz::tolerate(jitney::link::read_script(bytes));
    jitney_fuzz::link(bytes, c"main", drop);
});
