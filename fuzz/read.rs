#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| spectax::fuzz(&String::from_utf8_lossy(bytes)));
