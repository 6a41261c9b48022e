//! ONNX models.

#![no_main]

use bytes::Bytes;
use libfuzzer_sys::fuzz_target;
use opscope_import::{Options, read};

fuzz_target!(|data: &[u8]| {
    // Formats are told apart by content, so the input follows an IR version and a producer's name.
    let _ = read(Bytes::from([b"\x08\x0a\x12\x00", data].concat()), &Options::default());
});
