//! Reads pprof's samples, after `profile.proto` and protobuf's encoding guide.

use std::io::Read;

use flate2::read::GzDecoder;

use super::fixtures::bytes;

const PROFILE_SAMPLE: u64 = 2;
const SAMPLE_VALUE: u64 = 2;

/// The sum of the first value of every sample.
pub fn pprof_total(path: &str) -> i64 {
    let mut profile = Vec::new();
    GzDecoder::new(&bytes(path)[..])
        .read_to_end(&mut profile)
        .unwrap();

    let mut total = 0;
    for sample in delimited_fields(&profile, PROFILE_SAMPLE) {
        let mut packed_values = delimited_fields(sample, SAMPLE_VALUE)[0];
        total += varint(&mut packed_values) as i64;
    }
    total
}

fn delimited_fields(mut message: &[u8], number: u64) -> Vec<&[u8]> {
    const LENGTH_DELIMITED: u64 = 2;

    let mut found = Vec::new();
    while !message.is_empty() {
        let tag = varint(&mut message);
        let length_or_value = varint(&mut message);
        if tag & 7 == LENGTH_DELIMITED {
            let field = message.split_off(..length_or_value as usize).unwrap();
            if tag >> 3 == number {
                found.push(field);
            }
        }
    }
    found
}

fn varint(bytes: &mut &[u8]) -> u64 {
    let mut value = 0;
    let mut shift = 0;
    loop {
        let byte = *bytes.split_off_first().unwrap();
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return value;
        }
        shift += 7;
    }
}
