//! The dyno stats counters.

use std::iter::Sum;
use std::ops::{AddAssign, Index};

labels! {
    /// A dyno stats counter.
    #[non_exhaustive]
    pub enum Counter {
        /// Machine instructions; one counts once with its prefixes, however often `rep` repeats it.
        Instructions = "instructions",
        /// Instructions that read data from memory, the stack included.
        Loads = "loads",
        /// Instructions that write data to memory, the stack included.
        Stores = "stores",
        /// Conditional branches to a higher address.
        ForwardBranches = "forward_branches",
        /// Forward branches that were taken.
        ForwardBranchesTaken = "forward_branches_taken",
        /// Conditional branches to their own or a lower address.
        BackwardBranches = "backward_branches",
        /// Backward branches that were taken.
        BackwardBranchesTaken = "backward_branches_taken",
        /// Forward plus backward branches.
        ConditionalBranches = "conditional_branches",
        /// Conditional branches that were taken.
        ConditionalBranchesTaken = "conditional_branches_taken",
        /// Conditional branches that fell through.
        ConditionalBranchesNotTaken = "conditional_branches_not_taken",
        /// Direct jumps that stay in their function or its cold parts.
        UnconditionalBranches = "unconditional_branches",
        /// Conditional plus unconditional branches.
        Branches = "branches",
        /// Taken conditional branches plus unconditional ones.
        BranchesTaken = "branches_taken",
        /// Jumps within a function through a recovered table: switches and computed gotos.
        JumpTableBranches = "jump_table_branches",
        /// Indirect jumps within a function whose table was not recovered.
        UnknownIndirectBranches = "unknown_indirect_branches",
        /// Call instructions.
        Calls = "calls",
        /// Call instructions whose target is in a register or in memory.
        IndirectCalls = "indirect_calls",
        /// Call instructions whose fixed target is a PLT stub.
        PltCalls = "plt_calls",
        /// Jumps of any kind into another function, except those of PLT stubs and veneers.
        TailCalls = "tail_calls",
        /// Tail calls whose target is in a register or in memory.
        IndirectTailCalls = "indirect_tail_calls",
        /// Passes through a linker's veneer.
        VeneerCalls = "veneer_calls",
        /// Return instructions.
        Returns = "returns",
        /// Mispredicted branches, calls and returns, as far as the profile records them.
        Mispredicts = "mispredicts",
    }
}

/// A value for every [`Counter`]. Sums stop at `i64::MAX` and never wrap.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counters([i64; Counter::ALL.len()]);

impl Counters {
    #[doc(hidden)]
    pub const ZERO: Self = Self([0; Counter::ALL.len()]);

    /// Every counter with its value.
    pub fn iter(&self) -> impl Iterator<Item = (Counter, i64)> + '_ {
        Counter::ALL.iter().copied().zip(self.0)
    }

    #[doc(hidden)]
    #[inline]
    pub fn add(&mut self, counter: Counter, amount: i64) {
        self.0[counter as usize] = self[counter].saturating_add(amount);
    }

    /// The counters with each value replaced by what `change` makes of it.
    #[doc(hidden)]
    pub fn map(&self, change: impl Fn(Counter, i64) -> i64) -> Self {
        Self(std::array::from_fn(|index| {
            change(Counter::ALL[index], self.0[index])
        }))
    }
}

impl Index<Counter> for Counters {
    type Output = i64;

    #[inline]
    fn index(&self, counter: Counter) -> &i64 {
        &self.0[counter as usize]
    }
}

impl AddAssign<&Self> for Counters {
    fn add_assign(&mut self, other: &Self) {
        for (counter, value) in other.iter() {
            self.add(counter, value);
        }
    }
}

impl<'a> Sum<&'a Self> for Counters {
    fn sum<I: Iterator<Item = &'a Self>>(parts: I) -> Self {
        let mut total = Self::default();
        for part in parts {
            total += part;
        }
        total
    }
}

/// Counters as they are reported: mispredicts are unknown unless the profile records them.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct KnownCounters<'a> {
    pub counters: &'a Counters,
    pub has_mispredicts: bool,
    /// Whether 0 is a count. From samples of time it only says that none fell there.
    pub has_zeros: bool,
}

impl KnownCounters<'_> {
    #[inline]
    pub fn get(self, counter: Counter) -> Option<i64> {
        let is_known = counter != Counter::Mispredicts || self.has_mispredicts;
        let count = self.counters[counter];
        (is_known && (count != 0 || self.has_zeros)).then_some(count)
    }

    pub fn iter(self) -> impl Iterator<Item = (Counter, Option<i64>)> {
        Counter::ALL
            .iter()
            .map(move |&counter| (counter, self.get(counter)))
    }
}

/// [`KnownCounters`] as a field of a row, with a column for each counter.
#[doc(hidden)]
pub struct CounterColumns {
    /// `None` if all are 0, as they are for most functions.
    counters: Option<Box<Counters>>,
    has_mispredicts: bool,
    has_zeros: bool,
}

impl CounterColumns {
    pub fn known(&self) -> KnownCounters<'_> {
        KnownCounters {
            counters: self.counters.as_deref().unwrap_or(&Counters::ZERO),
            has_mispredicts: self.has_mispredicts,
            has_zeros: self.has_zeros,
        }
    }
}

impl From<KnownCounters<'_>> for CounterColumns {
    fn from(known: KnownCounters) -> Self {
        Self {
            counters: (*known.counters != Counters::ZERO).then(|| Box::new(known.counters.clone())),
            has_mispredicts: known.has_mispredicts,
            has_zeros: known.has_zeros,
        }
    }
}
