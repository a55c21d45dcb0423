//! Tells whether the rebuild changed what the workload prints or writes, even if parts of that
//! differ from run to run anyway.
//!
//! If every plain run gives the same bytes, so must every rebuilt one. Otherwise an output is cut
//! into *phrases*, each a word with the one before it, wherever it stands. A phrase that is in every
//! run of one build and in no run of the other is a change. Given "pid 7, sum 42" and "pid 9, sum
//! 42" from the plain build, "pid 8, sum 41" is a change, for "sum 41".

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::LazyLock;

use regex::bytes::Regex;
use xxhash_rust::xxh3::{Xxh3, xxh3_64, xxh3_64_with_seed};

use crate::render::shortened;

/// Phrases are taken from this much of each output. The rest counts only if nothing varies.
const HEAD_BYTES: u64 = 1 << 20;
const SHOWN_WIDTH: usize = 200;
/// A change is accepted once chance would make it up less than once in so many comparisons.
const ODDS: f64 = 1e4;
/// A program that seldom prints something else gets this many runs to show that it does so anyway.
const PAIRS_FOR_A_RARE_CHANGE: usize = 30;
/// A faster program rightly reports other times. An output with more than this is about times.
const MOST_MEASUREMENTS: usize = 100;

static MEASUREMENT: LazyLock<Regex> = LazyLock::new(|| {
    let with_unit =
        r"\d+(\.\d+)? ?((n|u|\xc2\xb5|m)?s|[mu]?secs?|(milli|micro)?seconds?|\w*/s(ec)?)\b";
    let with_label = r"\b(time|elapsed|took)\b\W{0,4}\d[\d.:]*";
    let clock = r"\d+:\d\d[:.]\d+";
    Regex::new(&format!("(?i-u){with_unit}|{with_label}|{clock}")).expect("the pattern is valid")
});

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Plain,
    Rebuilt,
}

/// What one run printed on one stream, or left in one file.
#[derive(Clone, Default)]
pub struct Output {
    head: Vec<u8>,
    /// Of all of it, measurements aside.
    digest: u64,
    has_measurements: bool,
}

/// By a name for people, such as "standard output".
#[derive(Default)]
pub struct Outputs(BTreeMap<String, Channel>);

pub struct OutputChange {
    pub description: String,
    /// How many pairs of runs it takes to rule out chance.
    pub pairs_needed: usize,
}

#[derive(Default)]
struct Channel {
    /// For each side, the digest of each run.
    digests: [Vec<u64>; 2],
    first: [Output; 2],
    /// The latest rebuilt output that is not the first plain one.
    deviant: Option<Output>,
    /// For each side, in how many runs each phrase of the two first outputs was.
    runs_with: HashMap<u64, [usize; 2]>,
    /// Outputs that came before both first ones were known.
    uncounted: Vec<(Side, Output)>,
}

impl Output {
    /// A file that is missing is empty.
    pub fn read(path: &Path) -> io::Result<Self> {
        let mut head = Vec::new();
        let mut rest = Xxh3::new();
        if path.is_file() {
            let mut file = File::open(path)?;
            (&mut file).take(HEAD_BYTES).read_to_end(&mut head)?;
            io::copy(&mut file, &mut rest)?;
        }
        Ok(Self::new(head, rest.digest()))
    }

    fn new(mut head: Vec<u8>, rest: u64) -> Self {
        let mut has_measurements = false;
        if MEASUREMENT
            .find_iter(&head)
            .nth(MOST_MEASUREMENTS)
            .is_none()
            && let Cow::Owned(masked) = MEASUREMENT.replace_all(&head, b"(a time)")
        {
            head = masked;
            has_measurements = true;
        }
        let digest = xxh3_64_with_seed(&head, rest);
        Self {
            head,
            digest,
            has_measurements,
        }
    }

    fn lines(&self) -> impl Iterator<Item = &[u8]> {
        self.head.split(|byte| *byte == b'\n')
    }
}

impl Outputs {
    pub fn add(&mut self, side: Side, outputs: Vec<(String, Output)>) {
        for (name, output) in outputs {
            self.0.entry(name).or_default().add(side, output);
        }
    }

    pub fn vary(&self) -> bool {
        self.0.values().any(Channel::varies)
    }

    pub fn hold_measurements(&self) -> bool {
        self.0
            .values()
            .any(|channel| channel.first[0].has_measurements)
    }

    /// The surest one, so far.
    pub fn change(&self) -> Option<OutputChange> {
        let changes = self
            .0
            .iter()
            .filter_map(|(name, channel)| channel.change(name));
        changes.min_by_key(|change| change.pairs_needed)
    }
}

impl Channel {
    fn add(&mut self, side: Side, output: Output) {
        let digests = &mut self.digests[side as usize];
        digests.push(output.digest);
        if digests.len() == 1 {
            self.first[side as usize] = output.clone();
            let phrases = output.lines().flat_map(phrases);
            self.runs_with
                .extend(phrases.map(|phrase| (phrase, [0, 0])));
        }

        self.uncounted.push((side, output));
        if self.digests.iter().any(Vec::is_empty) {
            return;
        }
        for (side, output) in self.uncounted.drain(..) {
            for phrase in output.lines().flat_map(phrases).collect::<HashSet<_>>() {
                if let Some(runs) = self.runs_with.get_mut(&phrase) {
                    runs[side as usize] += 1;
                }
            }
            if side == Side::Rebuilt && output.digest != self.first[Side::Plain as usize].digest {
                self.deviant = Some(output);
            }
        }
    }

    fn varies(&self) -> bool {
        let plain = &self.digests[Side::Plain as usize];
        plain.iter().any(|digest| *digest != plain[0])
    }

    fn change(&self, name: &str) -> Option<OutputChange> {
        let deviant = self.deviant.as_ref()?;
        let [plain, rebuilt] = &self.digests;
        if !self.varies() {
            let is_always = !rebuilt.contains(&plain[0]);
            let mut pairs = self.first[0]
                .lines()
                .map(Some)
                .chain([None])
                .zip(deviant.lines().map(Some).chain([None]));
            let lines = pairs.find(|(before, after)| before != after);
            return Some(OutputChange {
                description: describe(name, lines.map_or([None; 2], Into::into)),
                pairs_needed: if is_always {
                    0
                } else {
                    PAIRS_FOR_A_RARE_CHANGE
                },
            });
        }

        let is_in_runs = |phrase: u64, runs| self.runs_with.get(&phrase) == Some(&runs);
        let own_runs = [[plain.len(), 0], [0, rebuilt.len()]];
        let lines = [0, 1].map(|side| {
            let mut lines = self.first[side].lines();
            lines.find(|line| phrases(line).any(|phrase| is_in_runs(phrase, own_runs[side])))
        });
        // With n pairs, a phrase that comes and goes sorts itself by build about once in 4^n times.
        let steady = [plain.len(), rebuilt.len()];
        let unsteady = self
            .runs_with
            .values()
            .filter(|runs| **runs != steady)
            .count();
        (lines != [None; 2]).then(|| OutputChange {
            description: describe(name, lines),
            pairs_needed: (ODDS * unsteady as f64).log(4.0).ceil() as usize,
        })
    }
}

/// Digits are left out of the earlier word, so that a number which varies hides none after it.
fn phrases(line: &[u8]) -> impl Iterator<Item = u64> {
    let is_separator = |byte: &u8| !byte.is_ascii_alphanumeric() && !b".-".contains(byte);
    let words = line.split(is_separator).filter(|word| !word.is_empty());
    words.scan(0, |earlier, word| {
        let phrase = xxh3_64_with_seed(word, *earlier);
        let has_digit = word.iter().any(u8::is_ascii_digit);
        *earlier = if has_digit {
            earlier.wrapping_add(1)
        } else {
            xxh3_64(word)
        };
        Some(phrase)
    })
}

fn describe(name: &str, lines: [Option<&[u8]>; 2]) -> String {
    let mut text = name.to_owned();
    for (label, line) in ["plain:  ", "rebuilt:"].into_iter().zip(lines) {
        // Binary data would tell the reader nothing.
        if let Some(Ok(line)) = line.map(str::from_utf8) {
            text += &format!("\n{label} {}", shortened(line, SHOWN_WIDTH));
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs both builds in turn as `optimize` does, until chance is ruled out.
    fn change_between(
        plain: impl Fn(u64) -> String,
        rebuilt: impl Fn(u64) -> String,
    ) -> Option<String> {
        let mut outputs = Outputs::default();
        let output = |text: String| vec![("out".to_owned(), Output::new(text.into(), 0))];
        for pair in 0.. {
            outputs.add(Side::Rebuilt, output(rebuilt(2 * pair + 1)));
            outputs.add(Side::Plain, output(plain(2 * pair)));
            let needed = outputs.change().map_or(0, |change| change.pairs_needed);
            if pair as usize + 1 >= needed.max(6) {
                break;
            }
        }
        outputs.change().map(|change| change.description)
    }

    #[test]
    fn a_wrong_answer_is_found_beside_what_varies() {
        let printing =
            |sum: u32| move |run: u64| format!("started\npid {run}: {} {sum}", run * run);
        assert_eq!(change_between(|_| "42".into(), |_| "42".into()), None);
        assert_eq!(change_between(printing(42), printing(42)), None);
        assert_eq!(
            change_between(printing(42), printing(41)).unwrap(),
            "out\nplain:   pid 0: 0 42\nrebuilt: pid 1: 1 41"
        );
    }

    #[test]
    fn the_order_of_lines_counts_only_if_it_is_steady() {
        let threads =
            |run: u64| ["a 1\nb 2", "b 2\na 1"][usize::from(run.is_multiple_of(3))].to_owned();
        assert_eq!(change_between(threads, threads), None);
        assert!(change_between(|_| "a 1\nb 2".into(), |_| "b 2\na 1".into()).is_some());
    }

    #[test]
    fn a_shorter_time_is_no_change() {
        let timed = |time: &'static str| move |_| format!("42 in {time}");
        assert_eq!(change_between(timed("0.3 s"), timed("0.2 s")), None);
        assert_eq!(change_between(timed("time: 3"), timed("time: 2")), None);
        assert!(change_between(timed("3 steps"), timed("2 steps")).is_some());
    }

    #[test]
    fn an_answer_that_is_wrong_now_and_then_is_a_change() {
        let wrong_in = |bad: u64| move |run: u64| if run == bad { "41" } else { "42" }.to_owned();
        assert!(change_between(|_| "42".into(), wrong_in(5)).is_some());
        assert_eq!(change_between(wrong_in(40), wrong_in(5)), None);
    }

    /// Each of 20,000 numbers is in half of the runs. After six pairs, about ten are in all the runs
    /// of one build and none of the other.
    #[test]
    fn chance_makes_no_change_of_random_output() {
        let random = |run: u64| {
            let is_chosen = |number: &u64| xxh3_64_with_seed(&number.to_le_bytes(), run) >> 63 == 0;
            (0..20_000)
                .filter(is_chosen)
                .map(|number| format!("{number}\n"))
                .collect()
        };
        assert_eq!(change_between(random, random), None);
    }
}
