//! Measures how far a function's counts are from conserving flow.

use dynoscope_schemas::{Basis, Flow};

use super::instruction::InstructionCounts;
use super::profile::FunctionProfile;

/// Indexed by `basis as usize`.
pub type BalanceByBasis = [FlowBalance; Basis::ALL.len()];

#[derive(Clone, Copy, Default)]
pub struct FlowBalance {
    /// The flow that appeared from nowhere or vanished.
    pub imbalance: f64,
    /// The recorded flow, against which the imbalance is measured.
    pub taken_branches: f64,
}

impl FlowBalance {
    /// Compares each instruction's executions with the flow into it, and each branch's with the
    /// flow out of it too.
    pub(super) fn measure(profile: &FunctionProfile, instructions: &[InstructionCounts]) -> Self {
        let mut imbalance = 0_i128;
        let mut taken_branches = 0_i128;
        let mut falling_in = 0;
        let code = instructions.iter().zip(profile.code.iter());
        for (position, (counts, instruction)) in code.enumerate() {
            if falling_in == 0 && counts.is_idle() {
                continue;
            }
            let executions = i128::from(counts.executions);
            let inflow = i128::from(counts.branches_in) + i128::from(falling_in);
            let is_excused = inflow < executions && may_lack_arrivals(profile, position);
            if !is_excused {
                imbalance += (inflow - executions).abs();
            }

            if counts.branches_out > 0 {
                let mut outflow = i128::from(counts.branches_out);
                if instruction.flow() == Flow::Conditional {
                    outflow += i128::from(counts.onward);
                }
                imbalance += (executions - outflow).abs();
                taken_branches += i128::from(counts.branches_out);
            }

            falling_in = if profile.code.is_followed(position) {
                counts.onward
            } else {
                0
            };
        }
        Self {
            imbalance: imbalance as f64,
            taken_branches: taken_branches as f64,
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.imbalance += other.imbalance;
        self.taken_branches += other.taken_branches;
    }
}

/// Instrumentation misses some callers, and `.fdata` may miss every arrival at a landing pad.
fn may_lack_arrivals(profile: &FunctionProfile, position: usize) -> bool {
    let mut throws = profile.structure.throws.iter();
    position == 0 || throws.any(|throw| throw.target as usize == position)
}
