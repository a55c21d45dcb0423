//! Components of a function entity.

use std::ops::Deref;

use bevy_ecs::component::Component;

use crate::{Address, Counters, Members};

/// A function's position among its binary's functions, in address order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionId(pub u32);

impl FunctionId {
    /// For indexing a vector with an element per function.
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

labels! {
    /// What a range of code is.
    #[non_exhaustive]
    pub enum FunctionKind {
        /// An ordinary function.
        Function = "function",
        /// A part that the compiler split off its parent.
        ColdPart = "cold_part",
        /// A PLT stub, or the PLT's shared header.
        PltStub = "plt_stub",
        /// A linker's trampoline for a branch that is out of range.
        Veneer = "veneer",
    }
}

/// A function or a cold part of one.
#[derive(Component, Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Function {
    /// Its position in address order.
    pub id: FunctionId,
    /// Its first byte.
    pub address: Address,
    /// Its length in bytes, without its cold parts.
    pub size: u32,
    /// What it is.
    pub kind: FunctionKind,
    /// The function that holds its blocks and counts: itself, or a cold part's parent.
    pub owner: FunctionId,
}

impl Function {
    /// A function that is its own owner.
    #[doc(hidden)]
    pub const fn new(id: FunctionId, address: Address, size: u32, kind: FunctionKind) -> Self {
        Self {
            id,
            address,
            size,
            kind,
            owner: id,
        }
    }

    /// The address just past it.
    #[inline]
    pub fn end(&self) -> Address {
        self.address + u64::from(self.size)
    }

    /// Whether the address lies in it. Cold parts are ranges of their own.
    #[inline]
    pub fn contains(&self, address: Address) -> bool {
        address - self.address < u64::from(self.size)
    }
}

labels! {
    /// What the profile tells of a function.
    #[non_exhaustive]
    pub enum FunctionState {
        /// Some of it ran.
        Ran = "ran",
        /// The profile is exact, and none of it ran.
        NeverRan = "never_ran",
        /// No sample hit it.
        NotSeen = "not_seen",
        /// There is no profile, or the profile holds nothing from inside it though it may have run.
        Unknown = "unknown",
        /// Its records do not fit its code.
        Stale = "stale",
    }
}

/// How often a function was entered by a call, by a tail call or from outside the binary.
#[derive(Component, Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hits {
    /// The count; `None` where the profile does not tell, as for a function that no sample hit.
    pub count: Option<i64>,
    /// What the profile tells of the function. A cold part has its parent's state.
    pub state: FunctionState,
}

impl Hits {
    #[doc(hidden)]
    pub const fn new(count: Option<i64>, state: FunctionState) -> Self {
        Self { count, state }
    }

    /// Whether the profile shows that it ran, even if not how.
    pub fn has_run(&self) -> bool {
        matches!(self.state, FunctionState::Ran | FunctionState::Stale) || self.count > Some(0)
    }
}

/// A decoded function's block entities, cold parts included. The entry block is first; the rest
/// follow by part and address.
#[derive(Component, Clone, Debug, Default)]
pub struct Blocks(#[doc(hidden)] pub Members);

/// A decoded function's instruction entities, in the order of its blocks.
#[derive(Component, Clone, Debug, Default)]
pub struct Instructions(#[doc(hidden)] pub Members);

impl Deref for Blocks {
    type Target = Members;

    fn deref(&self) -> &Members {
        &self.0
    }
}

impl Deref for Instructions {
    type Target = Members;

    fn deref(&self) -> &Members {
        &self.0
    }
}

/// A decoded function's counters.
#[derive(Component, Clone, Debug, Default)]
pub struct DynoStats {
    is_known: bool,
    /// `None` for all zeros, as most functions have.
    counters: Option<Box<Counters>>,
}

impl DynoStats {
    #[doc(hidden)]
    pub const UNKNOWN: Self = Self {
        is_known: false,
        counters: None,
    };

    #[doc(hidden)]
    pub fn known(counters: Counters) -> Self {
        let counters = if counters == Counters::ZERO {
            None
        } else {
            Some(Box::new(counters))
        };
        Self {
            is_known: true,
            counters,
        }
    }

    /// The counters, or `None` if the function's counts are unknown.
    pub fn get(&self) -> Option<&Counters> {
        if !self.is_known {
            return None;
        }
        Some(self.counters.as_deref().unwrap_or(&Counters::ZERO))
    }
}
