//! A word of the log. It holds all that the usual run needs, so that reading it looks nothing up.

use std::sync::atomic::{AtomicU32, Ordering};

/// From the lowest: a byte for its instructions, its ending, and the number of its run.
const ENDING_SHIFT: u32 = 8;
const ENDING_MASK: u32 = 7 << ENDING_SHIFT;
const RUN_SHIFT: u32 = 11;

/// In instructions.
pub const LONGEST_RUN: u8 = u8::MAX;
pub const MOST_RUNS: usize = 1 << (32 - RUN_SHIFT);
/// `rcx` before and after.
pub const REPEAT_WORDS: usize = 4;

/// How a run was left. Where calls are followed, the four kinds of transfer that can change the
/// stack are followed in the log by the low half of the stack pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Plain,
    Call,
    Return,
    IndirectJump,
    IndirectCall,
    /// Directly, to what may be another function.
    Jump,
    /// It is followed by [`REPEAT_WORDS`].
    Repeat,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Event(pub(super) u32);

impl Ending {
    pub fn without_paths(self) -> Self {
        match self {
            Self::Call | Self::Return | Self::Jump => Self::Plain,
            other => other,
        }
    }
}

impl Event {
    pub(super) fn new(run: usize, instructions: u8, ending: Ending) -> Self {
        Self((run as u32) << RUN_SHIFT | (ending as u32) << ENDING_SHIFT | u32::from(instructions))
    }

    #[inline(always)]
    pub fn read(word: &AtomicU32) -> Self {
        Self(word.load(Ordering::Relaxed))
    }

    pub fn word(self) -> u32 {
        self.0
    }

    #[inline]
    pub(super) fn run(self) -> usize {
        (self.0 >> RUN_SHIFT) as usize
    }

    #[inline]
    pub fn instructions(self) -> u64 {
        u64::from(self.0 as u8)
    }

    #[inline]
    pub(super) fn is_plain(self) -> bool {
        self.ends_in(Ending::Plain)
    }

    #[inline]
    pub(super) fn ends_in(self, ending: Ending) -> bool {
        self.0 & ENDING_MASK == (ending as u32) << ENDING_SHIFT
    }

    #[inline]
    pub(super) fn ending(self) -> Ending {
        match (self.0 & ENDING_MASK) >> ENDING_SHIFT {
            0 => Ending::Plain,
            1 => Ending::Call,
            2 => Ending::Return,
            3 => Ending::IndirectJump,
            4 => Ending::IndirectCall,
            5 => Ending::Jump,
            _ => Ending::Repeat,
        }
    }
}
