//! hypre's IJ files. A `|` starts the next part.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    krylith_fuzz::check_parts(bytes.split(|&byte| byte == b'|').take(4), "copy.mtx");
});
