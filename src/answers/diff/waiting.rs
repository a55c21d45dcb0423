//! A change in the time that the program waited, which no cost takes in.

use std::collections::BTreeMap;

use dynoscope_systems::core::Result;
use dynoscope_systems::core::counts::add_to;

use super::build::ProfiledBuild;
use super::causes::LineChange;
use super::comparison::Comparison;
use super::measure::CountChange;
use super::scope::Divisor;
use crate::answers::paths::{CallPaths, OwnLine};
use crate::answers::spent::Spent;

/// A change counts from this many nanoseconds on, and from one part in so many of the longer run.
const NOTABLE_WAIT: i64 = 50_000_000;
const NOTABLE_PARTS_OF_TIME: i64 = 10;

pub(super) struct WaitChange {
    pub elapsed: CountChange,
    /// The time in which no thread was on a CPU.
    pub waiting: CountChange,
    /// Summed over threads, the largest first.
    pub lines: Vec<LineChange>,
}

/// What a run's threads waited for, other than a CPU.
struct Waits<'r> {
    blocked: i64,
    by_line: BTreeMap<OwnLine<'r>, i64>,
}

impl Comparison<'_> {
    /// `None` unless the whole runs' waiting differs notably, and not because the machine was busy.
    pub(super) fn wait_change(&self) -> Result<Option<WaitChange>> {
        let is_whole = self.scope.is_whole_run() && matches!(self.scope.divisor, Divisor::None);
        let Some((old, new)) = self.old.times.zip(self.new.times).filter(|_| is_whole) else {
            return Ok(None);
        };
        let least = NOTABLE_WAIT.max(old.elapsed.max(new.elapsed) / NOTABLE_PARTS_OF_TIME);
        let waiting = measured(old.waiting_time, new.waiting_time);
        if waiting.difference().saturating_abs() <= least {
            return Ok(None);
        }

        let mut lines = Vec::new();
        if let (Some(old), Some(new)) = (Waits::of(&self.old)?, Waits::of(&self.new)?) {
            let blocked = measured(old.blocked, new.blocked);
            if blocked.growth() / waiting.growth() < 0.5 {
                return Ok(None);
            }
            let paired = self.pair_lines([old.by_line, new.by_line])?.into_iter();
            let changes = paired.map(|line| (measured(line.costs[0], line.costs[1]), line));
            let notable = changes.filter(|(change, _)| change.growth().abs() > least as f64);
            lines = self.describe_lines(notable.map(|(change, line)| (line, change)));
            lines.sort_by_key(|line| -line.change.difference().saturating_abs());
        }
        Ok(Some(WaitChange {
            elapsed: measured(old.elapsed, new.elapsed),
            waiting,
            lines,
        }))
    }
}

impl WaitChange {
    /// Whether it, and not the time on the CPU, made the run longer or shorter.
    pub fn is_decisive(&self) -> bool {
        let share = self.waiting.growth() / self.elapsed.growth();
        (0.5..=2.0).contains(&share)
    }
}

impl<'r> Waits<'r> {
    /// `None` if they were not recorded.
    fn of(build: &ProfiledBuild<'r>) -> Result<Option<Self>> {
        let costs = build.paths.as_ref().map(|scoped| &scoped.paths.costs);
        let Some((costs, total)) = costs.zip(costs.and_then(|costs| costs.total_wait)) else {
            return Ok(None);
        };
        let mut paths = CallPaths::read_with(build.results, Spent::Wait)?;
        paths.leave_out_idle();
        let mut by_line = BTreeMap::new();
        for node in paths.nodes.iter().filter(|node| node.self_cost > 0) {
            if let Some(line) = paths.site_of(node).payer {
                add_to(by_line.entry(line).or_default(), node.self_cost);
            }
        }
        Ok(Some(Self {
            blocked: total.saturating_sub(costs.queue_wait),
            by_line,
        }))
    }
}

fn measured(old: i64, new: i64) -> CountChange {
    CountChange {
        old,
        new,
        divisors: None,
        noise: None,
    }
}
