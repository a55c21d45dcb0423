//! A timeline as it is stored in a table's metadata. It can have millions of entries, and readers of
//! Parquet limit the size of a footer, so they are compressed.

use std::io::{BufReader, BufWriter, Read};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::core::limits;
use crate::profile::model::timeline::{Entry, Spot};

/// The time since the entry before, the process, the thread, the kind of spot and its number, the
/// samples and the amount.
type Row = (i64, u32, u32, u8, u32, u32, i64);

#[derive(Default)]
pub struct StoredEntries(pub Vec<Entry>);

impl Serialize for StoredEntries {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut latest = 0;
        let rows = self.0.iter().map(|entry| -> Row {
            let step = entry
                .time
                .wrapping_sub(std::mem::replace(&mut latest, entry.time));
            let (kind, number) = match entry.spot {
                Spot::Stack(number) => (0, number),
                Spot::Wait(number) => (1, number),
                Spot::Alone(number) => (2, number),
            };
            let (pid, tid) = entry.thread;
            (
                step as i64,
                pid,
                tid,
                kind,
                number,
                entry.samples,
                entry.amount,
            )
        });
        let compress = || -> std::io::Result<Vec<u8>> {
            let mut out = BufWriter::new(zstd::Encoder::new(Vec::new(), 0)?);
            serde_json::Serializer::new(&mut out).collect_seq(rows)?;
            out.into_inner()?.finish()
        };
        serializer.serialize_str(&BASE64_STANDARD.encode(compress().map_err(ser::Error::custom)?))
    }
}

impl<'de> Deserialize<'de> for StoredEntries {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let compressed = BASE64_STANDARD
            .decode(String::deserialize(deserializer)?)
            .map_err(de::Error::custom)?;
        let expanded = zstd::Decoder::new(&compressed[..]).map_err(de::Error::custom)?;
        let expanded = BufReader::new(expanded.take(limits::expansion(compressed.len())));
        let rows: Vec<Row> = serde_json::from_reader(expanded).map_err(de::Error::custom)?;

        let mut time = 0_u64;
        let entries = rows
            .into_iter()
            .map(|(step, pid, tid, kind, number, samples, amount)| {
                time = time.wrapping_add_signed(step);
                let spot = match kind {
                    0 => Spot::Stack(number),
                    1 => Spot::Wait(number),
                    _ => Spot::Alone(number),
                };
                Entry {
                    time,
                    thread: (pid, tid),
                    spot,
                    samples,
                    amount,
                }
            });
        Ok(Self(entries.collect()))
    }
}
