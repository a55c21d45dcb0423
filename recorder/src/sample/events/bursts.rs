//! Samples in bursts, for a program whose threads switch very often.
//!
//! The kernel sets the timer again at each switch, which in a virtual machine slows a busy server by
//! a fifth, whatever the period. So the events are on for only one part in several of the time, and
//! each sample stands for that many. The start of a run is sampled whole.

use crate::sample::NANOSECONDS_PER_SECOND;
use crate::sample::watch::Activity;

/// The switches in a second of CPU time that are allowed to set the timer.
const AFFORDABLE_SWITCHES: u64 = 1_000;
const MOST_PARTS: u64 = 25;
/// There is at most one more part for each stretch of this much CPU time.
const CPU_TIME_PER_PART: u64 = 250_000_000;
const BURST: u64 = 20_000_000;

pub struct Bursts {
    /// How many periods a sample of the current burst stands for.
    pub parts: u64,
    is_on: bool,
    since: u64,
    until: u64,
    /// As it stood when the parts were last chosen.
    activity: Activity,
}

impl Bursts {
    pub fn new() -> Self {
        Self {
            parts: 1,
            is_on: true,
            since: 0,
            until: BURST,
            activity: Activity::default(),
        }
    }

    /// Returns whether the events are to be turned on or off, if either.
    pub fn step(&mut self, now: u64, activity: Activity) -> Option<bool> {
        if now < self.until {
            return None;
        }
        let length = now - std::mem::replace(&mut self.since, now);
        if self.is_on && self.parts > 1 {
            // It follows the burst's real length, and varies so as to keep step with nothing.
            let pause = length * (self.parts - 1);
            self.until = now + pause / 2 + fastrand::u64(0..=pause);
            self.is_on = false;
            return Some(false);
        }

        self.choose_parts(activity);
        self.until = now + BURST;
        (!std::mem::replace(&mut self.is_on, true)).then_some(true)
    }

    fn choose_parts(&mut self, activity: Activity) {
        let ran = activity.ran - self.activity.ran;
        if ran >= CPU_TIME_PER_PART {
            let switches = activity.turns - self.activity.turns;
            let wanted = switches * (NANOSECONDS_PER_SECOND / AFFORDABLE_SWITCHES) / ran;
            self.parts = wanted
                .min(activity.ran / CPU_TIME_PER_PART)
                .clamp(1, MOST_PARTS);
            self.activity = activity;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The time that the samples of a minute on one CPU stand for, and the time that was sampled.
    fn simulate(switches_per_millisecond: u64) -> (u64, u64) {
        fastrand::seed(1);
        let mut bursts = Bursts::new();
        let (mut weighted, mut sampled) = (0, 0);
        for millisecond in 0..60_000 {
            let activity = Activity {
                ran: millisecond * 1_000_000,
                turns: millisecond * switches_per_millisecond,
            };
            bursts.step(activity.ran, activity);
            weighted += bursts.parts * u64::from(bursts.is_on);
            sampled += u64::from(bursts.is_on);
        }
        (weighted, sampled)
    }

    #[test]
    fn only_a_program_that_switches_often_is_thinned_and_its_total_stays() {
        assert_eq!(simulate(1), (60_000, 60_000));

        let (weighted, sampled) = simulate(30);
        assert!(weighted.abs_diff(60_000) < 4_000, "{weighted}");
        assert!(sampled < 4_000, "{sampled}");
    }
}
