//! MAT-files. The first byte chooses the byte order, and whether the rest is one variable and is compressed.

#![no_main]

use flate2::{Compression, read::ZlibEncoder};
use std::io::Read;

const MATRIX: u32 = 14;
const COMPRESSED: u32 = 15;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&choice, rest)) = bytes.split_first() else { return };
    let big_endian = choice & 1 != 0;
    let word = if big_endian { u32::to_be_bytes } else { u32::to_le_bytes };
    let tagged = |kind: u32, data: &[u8]| [&word(kind)[..], &word(data.len() as u32), data].concat();
    let mut body = if choice & 2 != 0 { tagged(MATRIX, rest) } else { rest.to_vec() };
    if choice & 4 != 0 {
        let mut packed = Vec::new();
        ZlibEncoder::new(&body[..], Compression::fast()).read_to_end(&mut packed).unwrap();
        body = tagged(COMPRESSED, &packed);
    }
    let version = if big_endian { b"\x01\0MI" } else { b"\0\x01IM" };
    krylith_fuzz::check(&[&[b' '; 124][..], version, &body].concat(), "copy.mtx");
});
