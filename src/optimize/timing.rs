//! Times two builds on the workload, and says how sure the difference is.
//!
//! The runs come in pairs, and the two builds take turns to go first, so a machine whose speed
//! drifts affects both alike. Each pair gives a ratio. The estimate is their median, and its
//! interval that of the sign test, which assumes nothing about the noise.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::outputs::{Outputs, Side};
use super::variant::Variant;
use super::workload::{Footprint, Workload, WorkloadRun};

pub const CONFIDENCE: f64 = 0.95;
/// With fewer pairs, not even the extremes make such an interval.
const FEWEST_PAIRS: usize = 6;
const MOST_PAIRS: usize = 100;
const TIME_BUDGET: Duration = Duration::from_secs(20);
/// The kernel reports CPU time in microseconds, and a ratio must not divide by 0.
const SHORTEST_TIME: Duration = Duration::from_micros(1);

pub struct Race<'a> {
    pub workload: &'a Workload<'a>,
    pub footprint: &'a Footprint,
    /// The plain build, and the rebuilt one.
    pub variants: [&'a Variant; 2],
    pub outputs: Outputs,
}

pub struct Timing {
    pub pairs: usize,
    pub wall: Times,
    pub cpu: Times,
}

pub struct Times {
    /// Medians, in seconds.
    pub before: f64,
    pub after: f64,
    /// The time after as a share of the time before.
    pub ratio: Estimate,
}

#[derive(Debug, PartialEq)]
pub struct Estimate {
    pub median: f64,
    pub low: f64,
    pub high: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Faster,
    Slower,
    NoMeasurableGain,
}

impl Race<'_> {
    /// Goes on past the wanted pairs for as long as a change in the output could be chance.
    pub fn run(&mut self, wanted_pairs: Option<u16>) -> Result<Timing> {
        let start = Instant::now();
        let wants_more = |pairs: usize| match wanted_pairs {
            Some(wanted) => pairs < wanted.into(),
            None => pairs < FEWEST_PAIRS || (pairs < MOST_PAIRS && start.elapsed() < TIME_BUDGET),
        };

        let mut runs: [Vec<WorkloadRun>; 2] = Default::default();
        loop {
            let pairs = runs[0].len();
            let goes_on = match self.outputs.change().filter(|_| pairs >= FEWEST_PAIRS) {
                Some(change) => pairs < change.pairs_needed,
                None => wants_more(pairs),
            };
            // A date in the output may just have moved on, which one more plain run shows.
            if !goes_on && self.outputs.change().is_some() {
                self.run_once(Side::Plain)?;
            }
            if !goes_on {
                break;
            }
            let mut sides = [Side::Rebuilt, Side::Plain];
            sides.rotate_left(pairs % 2);
            for side in sides {
                runs[side as usize].push(self.run_once(side)?);
            }
        }
        Ok(Timing {
            pairs: runs[0].len(),
            wall: Times::of(&runs, |run| run.time),
            cpu: Times::of(&runs, |run| run.cpu_time),
        })
    }

    fn run_once(&mut self, side: Side) -> Result<WorkloadRun> {
        self.variants[side as usize].install()?;
        let run = self.workload.run().context(match side {
            Side::Plain => "the workload does not always succeed; make it repeatable",
            Side::Rebuilt => {
                "the workload ends differently after the rebuild, so the build is left as it was; \
                 check that it can be repeated, and look for undefined behaviour with \
                 -fsanitize=undefined,address"
            }
        })?;
        self.outputs
            .add(side, self.workload.outputs(self.footprint)?);
        Ok(run)
    }
}

impl Timing {
    /// Other programs add noise to the wall time, and far less to the CPU time. So that decides
    /// where the wall time cannot.
    pub fn verdict(&self) -> Verdict {
        match self.wall.ratio.verdict() {
            Verdict::NoMeasurableGain => self.cpu.ratio.verdict(),
            clear => clear,
        }
    }
}

impl Times {
    fn of(runs: &[Vec<WorkloadRun>; 2], time_of: fn(&WorkloadRun) -> Duration) -> Self {
        let [before, after]: [Vec<f64>; 2] = runs.each_ref().map(|runs| {
            let times = runs.iter().map(|run| time_of(run).max(SHORTEST_TIME));
            times.map(|time| time.as_secs_f64()).collect()
        });
        let ratios = before
            .iter()
            .zip(&after)
            .map(|(before, after)| after / before);
        Self {
            ratio: Estimate::of(ratios.collect()),
            before: Estimate::of(before).median,
            after: Estimate::of(after).median,
        }
    }
}

impl Estimate {
    fn verdict(&self) -> Verdict {
        if self.high < 1.0 {
            Verdict::Faster
        } else if self.low > 1.0 {
            Verdict::Slower
        } else {
            Verdict::NoMeasurableGain
        }
    }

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
    use super::*;

    /// Each list has the times of the rebuilt program, in percent of the plain one's.
    fn verdict(wall: [u64; 6], cpu: [u64; 6]) -> Verdict {
        let run = |(wall, cpu)| WorkloadRun {
            time: Duration::from_millis(wall),
            cpu_time: Duration::from_millis(cpu),
        };
        let runs = [
            [(100, 100); 6].map(run).into(),
            wall.into_iter().zip(cpu).map(run).collect(),
        ];
        let timing = Timing {
            pairs: 6,
            wall: Times::of(&runs, |run| run.time),
            cpu: Times::of(&runs, |run| run.cpu_time),
        };
        timing.verdict()
    }

    #[test]
    fn cpu_time_decides_where_the_wall_time_is_noise() {
        let noise = [70, 130, 94, 150, 60, 101];
        assert_eq!(verdict(noise, [94; 6]), Verdict::Faster);
        assert_eq!(verdict(noise, [106; 6]), Verdict::Slower);
        assert_eq!(verdict(noise, noise), Verdict::NoMeasurableGain);
        assert_eq!(verdict([120; 6], [94; 6]), Verdict::Slower);
    }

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
