//! Counts for each instruction of one function, from its records of one basis.

use dynoscope_schemas::{Basis, BranchRecord, Flow, FunctionId, RecordKind};

use super::fit::RecordedKinds;
use crate::binary::Binary;
use crate::code::{Code, Structure};
use crate::resolve::attachment::{Attachment, BranchRole};

/// What is known of one instruction.
#[derive(Clone, Copy, Default)]
pub struct Cell {
    /// Taken branches to it, returns from a call before it aside.
    pub arrived: i64,
    /// Taken branches from it.
    pub left: i64,
    /// For a call, the returns that were recorded.
    returned: i64,
    /// Recorded fall-throughs from it; with runs, the runs that end at it.
    passed: i64,
    /// Runs that start at it.
    started: i64,
    pub executions: i64,
    /// How often the next instruction followed; for a call, how often it returned.
    pub onward: i64,
    /// `executions` was worked out from later instructions.
    has_executions: bool,
    /// So was `onward`. For a call without it, we assume that it returned.
    pub has_onward: bool,
    /// A call that some record shows going to this binary's own code, whose returns `.fdata` leaves out.
    calls_inside: bool,
}

impl Cell {
    pub fn add(&mut self, other: &Self) {
        for (sum, more) in [
            (&mut self.arrived, other.arrived),
            (&mut self.left, other.left),
            (&mut self.executions, other.executions),
            (&mut self.onward, other.onward),
        ] {
            increase(sum, more);
        }
    }

    /// Whether a record states its executions or fall-throughs.
    pub fn is_stated(&self) -> bool {
        self.left > 0 || self.passed > 0
    }

    pub fn lists_fall_through(&self) -> bool {
        self.passed > 0
    }
}

#[inline]
pub fn increase(sum: &mut i64, more: i64) {
    *sum = sum.saturating_add(more);
}

/// Flow that appeared or vanished, and all the flow that was recorded.
#[derive(Clone, Copy, Default)]
pub struct Balance {
    pub stray: f64,
    pub total: f64,
}

pub struct Counter<'a> {
    pub binary: &'a Binary,
    pub function: FunctionId,
    pub code: &'a Code,
    pub structure: &'a Structure,
    pub records: &'a [(&'a BranchRecord, &'a Attachment)],
    pub recorded_kinds: RecordedKinds,
    pub is_sampled: bool,
    /// No record starts in this function, so the absence of one proves nothing.
    pub is_silent: bool,
    /// Calls known not to have returned, by position and sorted.
    pub lost_calls: &'a [(u32, i64)],
}

impl Counter<'_> {
    /// `cells` must hold a default cell per instruction.
    pub fn count(&self, basis: Basis, cells: &mut [Cell]) -> Balance {
        self.observe(basis, cells);
        match basis {
            _ if self.is_silent => self.flow_forwards(cells),
            Basis::Flow => {
                self.flow_backwards(cells);
                self.flow_forwards(cells);
            }
            Basis::Instructions => self.follow_counts(cells),
            _ => self.follow_runs(basis, cells),
        }
        self.balance(cells)
    }

    fn observe(&self, basis: Basis, cells: &mut [Cell]) {
        for &(record, attachment) in self
            .records
            .iter()
            .filter(|(record, _)| record.basis == basis)
        {
            let (from, to) = (
                attachment.source_in(self.function),
                attachment.target_in(self.function),
            );
            match (record.kind, from) {
                (RecordKind::Instruction, Some(at)) => {
                    increase(&mut cells[at].executions, record.count)
                }
                (RecordKind::Run, _) if from.or(to).is_some() => {
                    increase(&mut cells[from.unwrap_or(0)].started, record.count);
                    increase(
                        &mut cells[0].arrived,
                        if from.is_none() { record.count } else { 0 },
                    );
                    to.into_iter()
                        .for_each(|last| increase(&mut cells[last].passed, record.count));
                }
                (RecordKind::Branch, Some(from)) if attachment.role == BranchRole::FallThrough => {
                    increase(
                        &mut cells[from].passed,
                        if basis == Basis::Flow {
                            record.count
                        } else {
                            0
                        },
                    );
                }
                (RecordKind::Branch, _) => {
                    if let Some(from) = from {
                        increase(&mut cells[from].left, record.count);
                        cells[from].calls_inside |= record
                            .to
                            .here()
                            .is_some_and(|callee| !self.binary.is_plt(callee));
                    }
                    match to {
                        Some(to) if self.is_return(attachment, to) => {
                            increase(&mut cells[to - 1].returned, record.count)
                        }
                        Some(to) => increase(&mut cells[to].arrived, record.count),
                        None => {}
                    }
                }
                _ => {}
            }
        }
    }

    fn is_return(&self, attachment: &Attachment, to: usize) -> bool {
        matches!(attachment.role, BranchRole::Return | BranchRole::None)
            && to > 0
            && self.code[to - 1].flow().is_call()
            && self.code.is_followed(to - 1)
            && !self.is_dead_end(to - 1)
    }

    fn is_dead_end(&self, call: usize) -> bool {
        self.structure
            .dead_ends
            .binary_search(&(call as u32))
            .is_ok()
    }

    /// A call or jump that ran has a record, so each anchors the straight code before it. Going this way needs
    /// no assumption about entries or returns, which `.fdata` records only in part.
    fn flow_backwards(&self, cells: &mut [Cell]) {
        for part in self.code.parts() {
            let lists_fall_throughs = cells[part.clone()].iter().any(Cell::lists_fall_through);
            let mut needed: Option<i64> = None;
            for index in part.rev() {
                let (cell, flow) = (&mut cells[index], self.code[index].flow());
                needed = needed.filter(|_| self.code.is_followed(index));
                let (executions, onward) = match flow {
                    Flow::Call | Flow::IndirectCall if self.is_dead_end(index) => (
                        self.recorded_kinds.lists_calls.then_some(cell.left),
                        Some(0),
                    ),
                    Flow::Call | Flow::IndirectCall if self.recorded_kinds.lists_calls => {
                        (Some(cell.left), needed)
                    }
                    Flow::Jump | Flow::IndirectJump => (Some(cell.left), Some(0)),
                    Flow::Return => (
                        self.recorded_kinds.lists_returns.then_some(cell.left),
                        Some(0),
                    ),
                    Flow::Trap => (None, Some(0)),
                    Flow::SystemCall => (None, needed),
                    _ => {
                        // perf2bolt lists no step from a `jcc` to the `jmp` after it.
                        let would_be_listed = lists_fall_throughs
                            && flow == Flow::Conditional
                            && self
                                .code
                                .get(index + 1)
                                .is_some_and(|next| next.flow() != Flow::Jump);
                        let onward = match cell.passed > 0 {
                            true if self.is_sampled => Some(cell.passed),
                            true => Some(cell.passed.max(needed.unwrap_or(0))),
                            false if self.is_sampled && would_be_listed => Some(0),
                            false => needed,
                        };
                        (
                            onward.map(|onward| onward.saturating_add(cell.left)),
                            onward,
                        )
                    }
                };
                (cell.has_executions, cell.executions) =
                    (executions.is_some(), executions.unwrap_or(0));
                (cell.has_onward, cell.onward) = (onward.is_some(), onward.unwrap_or(0));
                needed = executions.map(|executions| (executions - cell.arrived).max(0));
            }
        }
    }

    /// Fills in the rest: what arrives at an instruction, less what branches away, falls through.
    fn flow_forwards(&self, cells: &mut [Cell]) {
        let mut falling = 0;
        for (index, (cell, instruction)) in cells.iter_mut().zip(self.code.iter()).enumerate() {
            if !cell.has_executions {
                cell.executions = cell.arrived.saturating_add(falling).max(cell.left);
            }
            if !cell.has_onward && instruction.flow().is_call() {
                let all_are_listed =
                    self.recorded_kinds.lists_returns || (cell.returned > 0 && !cell.calls_inside);
                let lost = self
                    .lost_calls
                    .binary_search_by_key(&(index as u32), |(call, _)| *call)
                    .map_or(0, |at| self.lost_calls[at].1);
                cell.onward = if all_are_listed {
                    cell.returned
                } else {
                    (cell.executions - lost).max(cell.returned)
                };
                cell.has_onward = all_are_listed;
            } else if !cell.has_onward && instruction.flow().continues() {
                cell.onward = cell.executions - cell.left;
            }
            falling = if self.code.is_followed(index) {
                cell.onward
            } else {
                0
            };
        }
    }

    fn follow_runs(&self, basis: Basis, cells: &mut [Cell]) {
        let mut running = 0_i128;
        let clamp = |count: i128| count.clamp(0, i64::MAX.into()) as i64;
        for index in 0..cells.len() {
            // Runs made from a profile without returns resume after a call with no branch to show it.
            let lacks_returns = basis == Basis::Runs
                && self.code[index].flow().is_call()
                && !self.is_dead_end(index);
            let resumed = |next: &Cell| {
                next.started
                    .min(cells[index].returned)
                    .max(if lacks_returns {
                        next.started - next.arrived
                    } else {
                        0
                    })
            };
            let resumed = cells.get(index + 1).map_or(0, resumed);
            let cell = &mut cells[index];
            running += i128::from(cell.started);
            cell.executions = clamp(running);
            let runs_on = self.code[index].flow().continues();
            running = if runs_on {
                (running - i128::from(cell.passed)).max(0)
            } else {
                0
            };
            (cell.onward, cell.has_onward) = (clamp(running).saturating_add(resumed), true);
            running = if self.code.is_followed(index) {
                running
            } else {
                0
            };
        }
    }

    fn follow_counts(&self, cells: &mut [Cell]) {
        for index in 0..cells.len() {
            let needed = cells
                .get(index + 1)
                .map_or(0, |next| next.executions - next.arrived);
            let cell = &mut cells[index];
            cell.has_onward = true;
            cell.onward = match self.code[index].flow() {
                flow if flow.is_call() => {
                    if self.is_dead_end(index) {
                        0
                    } else {
                        needed.max(0)
                    }
                }
                // Without a record of its jumps, the next instruction still bounds how often it fell through.
                Flow::Conditional if cell.left == 0 => cell.executions.min(needed).max(0),
                flow if flow.continues() => (cell.executions - cell.left).max(0),
                _ => 0,
            };
        }
    }

    fn balance(&self, cells: &[Cell]) -> Balance {
        let (mut stray, mut total, mut falling) = (0_i128, 0_i128, 0);
        for (index, (cell, instruction)) in cells.iter().zip(self.code.iter()).enumerate() {
            let surplus =
                i128::from(cell.arrived) + i128::from(falling) - i128::from(cell.executions);
            // Instrumentation misses some callers, and every arrival at a landing pad.
            let may_lack_arrivals = || {
                index == 0
                    || self
                        .structure
                        .landing_pads
                        .iter()
                        .any(|(_, pad)| *pad as usize == index)
            };
            stray += if surplus < 0 && may_lack_arrivals() {
                0
            } else {
                surplus.abs()
            };
            if cell.left > 0 {
                let stays = if instruction.flow() == Flow::Conditional {
                    cell.onward
                } else {
                    0
                };
                stray +=
                    (i128::from(cell.executions) - i128::from(stays) - i128::from(cell.left)).abs();
                total += i128::from(cell.left);
            }
            falling = if self.code.is_followed(index) {
                cell.onward
            } else {
                0
            };
        }
        Balance {
            stray: stray as f64,
            total: total as f64,
        }
    }
}
