//! Times two builds on the workload, and says how sure the difference is.
//!
//! The runs come in pairs, and the two builds take turns to go first, so a machine whose speed
//! drifts affects both alike. Each pair gives a ratio. The estimate is their median, and its
//! interval that of the sign test, which assumes nothing about the noise.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::target::{SavedBuild, Target};
use super::workload::{Workload, WorkloadRun};

pub const CONFIDENCE: f64 = 0.95;
/// With fewer pairs, not even the extremes make such an interval.
const FEWEST_PAIRS: usize = 6;
const MOST_PAIRS: usize = 100;
const TIME_BUDGET: Duration = Duration::from_secs(20);

pub struct Timing {
    pub pairs: usize,
    /// Medians, in seconds.
    pub before: f64,
    pub after: f64,
    /// The time after as a share of the time before.
    pub ratio: Estimate,
    /// Whether the first build always printed the same, and the second did not print that.
    pub output_differs: bool,
}

#[derive(Debug, PartialEq)]
pub struct Estimate {
    pub median: f64,
    pub low: f64,
    pub high: f64,
}

impl Timing {
    pub fn is_faster(&self) -> bool {
        self.ratio.high < 1.0
    }

    pub fn is_slower(&self) -> bool {
        self.ratio.low > 1.0
    }
}

pub fn compare(
    workload: &Workload,
    target: &Target,
    builds: [&SavedBuild; 2],
    wanted_pairs: Option<u16>,
) -> Result<Timing> {
    let start = Instant::now();
    let wants_more = |pairs: usize| match wanted_pairs {
        Some(wanted) => pairs < wanted.into(),
        None => pairs < FEWEST_PAIRS || (pairs < MOST_PAIRS && start.elapsed() < TIME_BUDGET),
    };

    let mut runs: [Vec<WorkloadRun>; 2] = Default::default();
    while wants_more(runs[0].len()) {
        let first = runs[0].len() % 2;
        for side in [first, 1 - first] {
            target.install(builds[side])?;
            let run = workload
                .run()
                .context("the workload does not always succeed; make it repeatable")?;
            runs[side].push(run);
        }
    }
    let [before, after] = &runs;
    Ok(summarize(before, after))
}

fn summarize(before: &[WorkloadRun], after: &[WorkloadRun]) -> Timing {
    let median_time = |runs: &[WorkloadRun]| {
        Estimate::of(runs.iter().map(|run| run.time.as_secs_f64()).collect()).median
    };
    let outputs = |runs: &[WorkloadRun]| -> BTreeSet<u64> {
        runs.iter().map(|run| run.output_hash).collect()
    };
    let pairs = before.iter().zip(after);
    let ratios = pairs.map(|(before, after)| after.time.div_duration_f64(before.time));
    Timing {
        pairs: before.len(),
        before: median_time(before),
        after: median_time(after),
        ratio: Estimate::of(ratios.collect()),
        output_differs: outputs(before).len() == 1 && outputs(after) != outputs(before),
    }
}

impl Estimate {
    /// Of at least [`FEWEST_PAIRS`] values.
    fn of(mut values: Vec<f64>) -> Self {
        values.sort_by(f64::total_cmp);
        let last = values.len() - 1;
        let outside = values_outside_interval(values.len());
        Self {
            median: values[last / 2].midpoint(values[last - last / 2]),
            low: values[outside],
            high: values[last - outside],
        }
    }
}

/// How many of the sorted values to drop at each end. Each value is below the true median by a coin
/// toss, and the interval misses if no more than that many are.
fn values_outside_interval(count: usize) -> usize {
    let allowed = (1.0 - CONFIDENCE) / 2.0;
    let mut exactly = 0.5_f64.powi(count as i32);
    let mut at_most = exactly;
    let mut outside = 0;
    loop {
        exactly *= (count - outside) as f64 / (outside + 1) as f64;
        at_most += exactly;
        if at_most > allowed {
            return outside;
        }
        outside += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::Estimate;

    fn of_ranks(count: u32) -> (f64, f64, f64) {
        let Estimate { median, low, high } =
            Estimate::of((1..=count).rev().map(f64::from).collect());
        (low, median, high)
    }

    /// Of 10 tosses, at most 1 shows heads 11 times in 1,024, and at most 2 do 56 times, which is
    /// over 2.5%. For 100, the binomial tail is 1.8% at 39 and 2.8% at 40.
    #[test]
    fn the_interval_is_that_of_the_sign_test() {
        assert_eq!(of_ranks(6), (1.0, 3.5, 6.0));
        assert_eq!(of_ranks(10), (2.0, 5.5, 9.0));
        assert_eq!(of_ranks(100), (40.0, 50.5, 61.0));
    }
}
