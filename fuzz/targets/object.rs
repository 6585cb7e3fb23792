#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| jitney_fuzz::link(bytes, c"main", drop));
