//! What `optimize` prints at the end.

use std::path::{Path, PathBuf};

use dynoscope_schemas::Counter;
use dynoscope_systems::binary::Compiler;
use serde_json::{Value, json};

use super::flags::{BuildFlags, RUSTC_BOOTSTRAP};
use super::recording::Counted;
use super::results::ResultFiles;
use super::timing::{CONFIDENCE, Estimate, Timing};
use crate::render::{
    GOOD, TextTable, WARNING, clean, counters_json, number, paint, percent_change,
};

const SHOWN_COUNTERS: [Counter; 8] = [
    Counter::Instructions,
    Counter::Loads,
    Counter::Stores,
    Counter::Branches,
    Counter::BranchesTaken,
    Counter::JumpTableBranches,
    Counter::Calls,
    Counter::IndirectCalls,
];

pub struct Summary {
    pub binary: PathBuf,
    pub compiler: Compiler,
    /// Whether the linker followed the order of functions.
    pub is_ordered: bool,
    pub timing: Timing,
    pub counters: Option<CounterChange>,
    pub files: ResultFiles,
    pub flags: BuildFlags,
}

pub struct CounterChange {
    pub before: Counted,
    pub after: Counted,
}

impl Summary {
    pub fn to_text(&self) -> String {
        let mut text = String::new();
        if let Some(change) = &self.counters {
            text += &format!("\n{}", change.table());
        }
        text + &self.times() + &self.verdict() + &self.what_is_left()
    }

    fn times(&self) -> String {
        let timing = &self.timing;
        let change = |ratio: f64| format!("{:+.1}%", 100.0 * (ratio - 1.0));
        format!(
            "\nMedian time: {} before, {} after\n\
             Change within a pair of runs: {} ({:.0}% confidence interval {} to {}, {} pairs)\n",
            seconds(timing.before),
            seconds(timing.after),
            change(timing.ratio.median),
            100.0 * CONFIDENCE,
            change(timing.ratio.low),
            change(timing.ratio.high),
            timing.pairs,
        )
    }

    fn verdict(&self) -> String {
        let binary = shown(&self.binary);
        if self.timing.is_slower() {
            let verdict = paint(WARNING, "The rebuilt program is slower.");
            return format!("{verdict} {binary} is the plain build.\n");
        }
        let verdict = if self.timing.is_faster() {
            paint(GOOD, "The rebuilt program is faster.")
        } else {
            "No measurable gain.".to_owned()
        };
        format!("{verdict} {binary} is the rebuilt program.\n")
    }

    fn what_is_left(&self) -> String {
        let folder = self.files.flags.parent().unwrap_or(&self.files.flags);
        let mut text = format!(
            "\nBoth binaries and the profile are in {}.\n",
            shown(folder)
        );
        if !self.timing.is_slower() {
            let script = shown(&self.files.flags);
            text += &format!("To keep this, add to your own build, as {script} does:\n");
            for assignment in self.flags.assignments() {
                text += &format!("  {assignment}\n");
            }
        }
        text
    }

    pub fn to_json(&self) -> Value {
        let timing = &self.timing;
        let Estimate { median, low, high } = timing.ratio;
        let verdict = match (timing.is_faster(), timing.is_slower()) {
            (true, _) => "faster",
            (_, true) => "slower",
            _ => "no_measurable_gain",
        };
        let additions = self.flags.additions().into_iter();
        let mut flags: Value = additions.collect();
        if self.compiler == Compiler::Rustc {
            flags[RUSTC_BOOTSTRAP] = json!("1");
        }
        let order = self.files.guidance.order.as_ref();
        json!({
            "binary": self.binary.to_string_lossy(),
            "compiler": self.compiler.name(),
            "verdict": verdict,
            "is_rebuilt": !timing.is_slower(),
            "is_ordered": self.is_ordered,
            "output_differs": timing.output_differs,
            "time": {
                "runs": timing.pairs,
                "seconds_before": timing.before,
                "seconds_after": timing.after,
                "ratio": median,
                "ratio_low": low,
                "ratio_high": high,
                "confidence": CONFIDENCE,
            },
            "counters": self.counters.as_ref().map(CounterChange::to_json),
            "files": {
                "before": self.files.before.to_string_lossy(),
                "after": self.files.after.to_string_lossy(),
                "profile": self.files.guidance.profile.to_string_lossy(),
                "order": order.map(|(_, path)| path.to_string_lossy()),
                "flags": self.files.flags.to_string_lossy(),
            },
            "flags": flags,
        })
    }
}

impl CounterChange {
    fn table(&self) -> TextTable {
        let heading = if self.after.quality.is_estimated() {
            "<in the binary (estimated, as sampled)"
        } else {
            "<in the binary"
        };
        let rows = SHOWN_COUNTERS.map(|counter| {
            let old = self.before.counters[counter];
            let new = self.after.counters[counter];
            let label = counter.label().to_owned();
            [label, number(old), number(new), percent_change(old, new)]
        });
        TextTable::new(&[heading, "before", "after", "change"]).with_rows(rows)
    }

    fn to_json(&self) -> Value {
        let known = |counted: &Counted| counters_json(counted.quality.known(&counted.counters));
        json!({
            "estimated": self.after.quality.is_estimated(),
            "before": known(&self.before),
            "after": known(&self.after),
        })
    }
}

fn seconds(time: f64) -> String {
    if time < 1.0 {
        format!("{:.1} ms", 1e3 * time)
    } else {
        format!("{time:.2} s")
    }
}

fn shown(path: &Path) -> String {
    clean(&path.to_string_lossy()).into_owned()
}
