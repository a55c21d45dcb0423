//! What `optimize` prints at the end.

use std::path::PathBuf;

use dynoscope_schemas::Counter;
use serde_json::{Value, json};

use super::flags::Guide;
use super::keep::Keeping;
use super::recording::Counted;
use super::results::ResultFolder;
use super::timing::{CONFIDENCE, Estimate, Times, Timing, Verdict};
use super::work::shown;
use crate::render::{GOOD, TextTable, WARNING, counters_json, number, paint, percent_change};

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
    /// The binaries that the profile is of, the costliest first.
    pub profiled: Vec<PathBuf>,
    /// With the paths of the results, and with an order only if the linker followed it.
    pub guide: Guide,
    pub timing: Timing,
    pub output_varies: bool,
    pub reports_times: bool,
    /// The user's own build uses the profile of an earlier run.
    pub had_profile: bool,
    pub counters: Option<CounterChange>,
    pub results: ResultFolder,
    pub keeping: Keeping,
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

    pub fn is_rebuilt(&self) -> bool {
        self.timing.verdict() != Verdict::Slower
    }

    fn times(&self) -> String {
        let change = |ratio: f64| format!("{:+.1}%", 100.0 * (ratio - 1.0));
        let row = |label: &str, times: &Times| {
            let Estimate { median, low, high } = times.ratio;
            let interval = format!("{} to {}", change(low), change(high));
            [
                label.to_owned(),
                seconds(times.before),
                seconds(times.after),
                change(median),
                interval,
            ]
        };
        let runs = format!("<median of {} pairs", self.timing.pairs);
        let interval = format!("<{:.0}% confidence", 100.0 * CONFIDENCE);
        let table = TextTable::new(&[&runs, "before", "after", "change in a pair", &interval])
            .with_rows([
                row("wall time", &self.timing.wall),
                row("CPU time", &self.timing.cpu),
            ]);

        let mut text = format!("\n{table}\n");
        if self.output_varies {
            text +=
                "The workload's output varies from run to run. What does not vary is unchanged.\n";
        } else if self.reports_times {
            text += "The workload's output is unchanged, but the times in it were not compared.\n";
        }
        if self.had_profile {
            text += "Your build uses an earlier profile, so that is what the new one is compared with.\n";
        }
        text
    }

    fn verdict(&self) -> String {
        let verdict = match self.timing.verdict() {
            Verdict::Slower => {
                let verdict = paint(WARNING, "The rebuilt program is slower.");
                return format!("{verdict} Your build is left as it was.\n");
            }
            Verdict::Faster if self.timing.wall.ratio.high >= 1.0 => {
                let saved = 100.0 * (1.0 - self.timing.cpu.ratio.median);
                format!(
                    "The rebuilt program takes {saved:.1}% less CPU time. Wall time shows no gain."
                )
            }
            Verdict::Faster => paint(GOOD, "The rebuilt program is faster."),
            Verdict::NoMeasurableGain => "No measurable gain.".to_owned(),
        };
        let names: Vec<String> = self.profiled.iter().map(|path| shown(path)).collect();
        format!(
            "{verdict} Now built with the profile: {}\n",
            names.join(", ")
        )
    }

    fn what_is_left(&self) -> String {
        let folder = shown(&self.results.folder);
        if !self.is_rebuilt() {
            return format!("\nBoth builds' binaries are in {folder}.\n");
        }
        let mut text = format!("\nBoth builds' binaries and the profile are in {folder}.\n");
        text += if self.keeping.needs_optimize {
            "No variable reaches this build's compiler, so later builds will lack the profile. \
             After a change, run:\n"
        } else {
            "To keep using the profile in later builds:\n"
        };
        for command in &self.keeping.commands {
            text += &format!("  {command}\n");
        }
        text
    }

    pub fn to_json(&self) -> Value {
        let verdict = match self.timing.verdict() {
            Verdict::Faster => "faster",
            Verdict::Slower => "slower",
            Verdict::NoMeasurableGain => "no_measurable_gain",
        };
        let profiled = self.profiled.iter().map(|path| path.to_string_lossy());
        let order = self.guide.order.as_ref();
        json!({
            "binary": self.binary.to_string_lossy(),
            "profiled": profiled.collect::<Value>(),
            "compiler": self.guide.compiler.name(),
            "verdict": verdict,
            "is_rebuilt": self.is_rebuilt(),
            "is_ordered": order.is_some(),
            // A rebuild that changes it is an error.
            "output_differs": false,
            "output_varies": self.output_varies,
            "time": self.times_json(&self.timing.wall),
            "cpu_time": self.times_json(&self.timing.cpu),
            "counters": self.counters.as_ref().map(CounterChange::to_json),
            "files": {
                "before": self.results.file("before").to_string_lossy(),
                "after": self.results.file("after").to_string_lossy(),
                "profile": self.guide.profile.to_string_lossy(),
                "order": order.map(|(_, path)| path.to_string_lossy()),
                "flags": self.keeping.script.to_string_lossy(),
            },
            "flags": self.keeping.variables.iter().cloned().collect::<Value>(),
            "keep": self.is_rebuilt().then_some(&self.keeping.commands),
        })
    }

    fn times_json(&self, times: &Times) -> Value {
        json!({
            "runs": self.timing.pairs,
            "seconds_before": times.before,
            "seconds_after": times.after,
            "ratio": times.ratio.median,
            "ratio_low": times.ratio.low,
            "ratio_high": times.ratio.high,
            "confidence": CONFIDENCE,
        })
    }
}

impl CounterChange {
    fn table(&self) -> TextTable {
        let heading = if self.after.quality.is_estimated() {
            "<in your code (estimated, as sampled)"
        } else {
            "<in your code"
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
