//! gcc's AutoFDO format, which `-fauto-profile` reads. Numbers are little-endian.
//!
//! After a header come sections, each with a tag, a length that gcc ignores, and a count: the
//! names, the functions, and an empty list of modules. A gcc reads one version only. Version 3 puts
//! a summary first, and adds a source file to each name and a time stamp to each function.

use std::collections::BTreeSet;
use std::io::{self, Write};

use super::dialect::FIRST_GCC_WITH_VERSION_3;
use super::model::{Body, LineKey, SampleProfile};
use crate::core::counts::{add_to, total};

const MAGIC: u32 = u32::from_be_bytes(*b"gcda");
const SUMMARY_TAG: u32 = 0xa800_0000;
const NAMES_TAG: u32 = 0xaa00_0000;
const FUNCTIONS_TAG: u32 = 0xac00_0000;
const MODULES_TAG: u32 = 0xae00_0000;
/// The kind of histogram that lists the targets of an indirect call.
const INDIRECT_CALL_TARGETS: u32 = 7;
const NO_FILE: u32 = u32::MAX;
/// The summary says how hot a line must be to lie in each of these shares of all counts, in
/// millionths. gcc takes its threshold for hot code from them.
const CUTOFFS: [u32; 8] = [
    100_000, 500_000, 800_000, 900_000, 950_000, 990_000, 999_000, 999_999,
];
/// gcc 12's vectoriser divides by counts, and crashes on one that is or rounds to 0. So all counts
/// are multiplied by this, and 0 is written as 1.
const SCALE: i64 = 100;

pub fn write(profile: &SampleProfile, out: &mut dyn Write) -> io::Result<()> {
    let mut encoder = Encoder {
        profile,
        names: all_names(profile),
        is_version_3: profile.gcc_version >= Some(FIRST_GCC_WITH_VERSION_3),
        bytes: Vec::new(),
    };
    encoder.header();
    if encoder.is_version_3 {
        encoder.summary();
    }
    encoder.name_table();
    encoder.functions();
    encoder.section(MODULES_TAG, 0);
    out.write_all(&encoder.bytes)
}

fn scaled(count: i64) -> i64 {
    count.saturating_mul(SCALE).max(1)
}

/// Sorted. The first is empty, as gcc requires.
fn all_names(profile: &SampleProfile) -> Vec<&str> {
    let mut names = BTreeSet::from([""]);
    names.extend(profile.functions.keys().map(|name| &**name));
    for body in &profile.bodies {
        names.extend(body.inlined.keys().map(|(_, name)| &**name));
        for line in body.lines.values() {
            names.extend(line.callees.keys().map(|name| &**name));
        }
    }
    names.into_iter().collect()
}

struct Encoder<'a> {
    profile: &'a SampleProfile,
    names: Vec<&'a str>,
    is_version_3: bool,
    bytes: Vec<u8>,
}

impl Encoder<'_> {
    fn header(&mut self) {
        self.word(MAGIC);
        self.word(if self.is_version_3 { 3 } else { 2 });
        self.word(0);
    }

    fn summary(&mut self) {
        let bodies = &self.profile.bodies;
        let lines = bodies.iter().flat_map(|body| body.lines.values());
        let mut counts: Vec<i64> = lines.map(|line| scaled(line.count)).collect();
        counts.sort_unstable_by(|left, right| right.cmp(left));
        let sum = total(counts.iter().copied());

        self.word(SUMMARY_TAG);
        self.counter(sum);
        self.counter(counts.first().copied().unwrap_or(0));
        self.counter(
            bodies
                .iter()
                .map(|body| scaled(body.entries))
                .max()
                .unwrap_or(0),
        );
        self.counter(counts.len() as i64);
        self.counter(self.profile.functions.len() as i64);
        self.counter(CUTOFFS.len() as i64);

        let mut covered = 0;
        let mut hot_lines = 0;
        for cutoff in CUTOFFS {
            let wanted = sum as f64 * f64::from(cutoff) / 1e6;
            while (covered as f64) < wanted && hot_lines < counts.len() {
                add_to(&mut covered, counts[hot_lines]);
                hot_lines += 1;
            }
            self.word(cutoff);
            self.counter(counts[..hot_lines].last().copied().unwrap_or(0));
            self.counter(hot_lines as i64);
        }
    }

    fn name_table(&mut self) {
        let files = &self.profile.files;
        let listed_files = Vec::from_iter(BTreeSet::from_iter(files.values()));
        if self.is_version_3 {
            self.section(NAMES_TAG, listed_files.len());
            for file in &listed_files {
                self.text(file);
            }
            self.word(self.names.len() as u32);
        } else {
            self.section(NAMES_TAG, self.names.len());
        }
        for name in self.names.clone() {
            self.text(name);
            if self.is_version_3 {
                let position = files
                    .get(name)
                    .and_then(|file| listed_files.binary_search(&file).ok());
                self.word(position.map_or(NO_FILE, |position| position as u32));
            }
        }
    }

    fn functions(&mut self) {
        let profile = self.profile;
        self.section(FUNCTIONS_TAG, profile.functions.len());
        for (name, body) in &profile.functions {
            let body = &profile.bodies[*body];
            self.counter(scaled(body.entries));
            if self.is_version_3 {
                let unknown_time = 0;
                self.counter(unknown_time);
            }
            self.body(name, body);
        }
    }

    fn body(&mut self, name: &str, body: &Body) {
        self.word(self.index_of(name));
        self.word(body.lines.len() as u32);
        self.word(body.inlined.len() as u32);
        for (key, line) in &body.lines {
            self.line_key(*key);
            self.word(line.callees.len() as u32);
            self.counter(scaled(line.count));
            for (callee, count) in &line.callees {
                self.word(INDIRECT_CALL_TARGETS);
                self.counter(self.index_of(callee).into());
                self.counter(scaled(*count));
            }
        }
        for ((key, callee), inlined) in &body.inlined {
            self.line_key(*key);
            self.body(callee, &self.profile.bodies[*inlined]);
        }
    }

    fn index_of(&self, name: &str) -> u32 {
        self.names.partition_point(|listed| *listed < name) as u32
    }

    fn section(&mut self, tag: u32, count: usize) {
        self.word(tag);
        self.word(0);
        self.word(count as u32);
    }

    fn line_key(&mut self, key: LineKey) {
        self.word(u32::from(key.offset) << 16 | u32::from(key.discriminator));
    }

    fn text(&mut self, text: &str) {
        self.word(text.len() as u32 + 1);
        self.bytes.extend(text.as_bytes());
        self.bytes.push(0);
    }

    fn word(&mut self, value: u32) {
        self.bytes.extend(value.to_le_bytes());
    }

    fn counter(&mut self, value: i64) {
        self.bytes.extend(value.to_le_bytes());
    }
}
