//! Any input gives a report or an error. Its first byte says how it is wrapped.

#![no_main]

use spanscope_analyzer::receiver::{Encoding, Receiver};
use spanscope_analyzer::{Analysis, Options};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let input = match bytes {
        [b'c', payload @ ..] => as_chunk(payload),
        [b'p', request @ ..] => {
            let mut capture = Vec::new();
            let _ = Receiver::new(&mut capture).unwrap().export(request, Encoding::Protobuf);
            capture
        }
        _ => bytes.to_vec(),
    };
    let mut analysis =
        Analysis::new(Options { all_findings: true, charts: true, ..Options::default() });
    if analysis.read("input", input.as_slice()).is_ok() {
        analysis.finish().unwrap();
    }
});

/// With checksums that hold, which a fuzzer would not find.
fn as_chunk(payload: &[u8]) -> Vec<u8> {
    let frame =
        [*b"\xf5CNK", (payload.len() as u32).to_le_bytes(), crc32fast::hash(payload).to_le_bytes()]
            .concat();
    [&spanscope_format::file_header()[..], &frame, &crc32fast::hash(&frame).to_le_bytes(), payload]
        .concat()
}
