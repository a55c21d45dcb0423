//! BOLT's view: the numbers that LLVM BOLT would print for the same binary and profile.
//!
//! BOLT is an optimizer that rewrites a linked binary, guided by a profile. It reports *dyno
//! stats*: how many instructions, branches, calls, loads and stores ran. People compare with those
//! numbers and scripts read them, so this layer reproduces them, as of BOLT 22, without BOLT.
//!
//! They are not what the CPU did. BOLT needs counts only to guide its rewriting, so it skips the
//! code that it will not rewrite, and repairs gaps in a profile by rules of thumb. The rest of
//! dynoscope accounts for every execution. [`view`] lists the differences. Where a rule here looks
//! wrong, it is BOLT's rule, and matching BOLT is the point.
//!
//! # The steps
//!
//! Each function or cold part is taken on its own, with the blocks that
//! `bolt_model` cuts. Nothing here reads dynoscope's own blocks or counts.
//!
//! | Module | Gives |
//! |---|---|
//! | `recorded` | The records that BOLT would get to see |
//! | `transfers`, `fall_throughs` | From those, the branch lines of BOLT's profile, `.fdata` |
//! | `counts` | From those lines, or from plain samples, a count for each block and edge |
//! | `profiled` | All of the above, for each part that has a profile |
//! | `mix`, `counters` | What each instruction and block adds to the dyno stats |
//! | [`view`] | The dyno stats of each part and of the binary, as a resource |
//! | [`gap`] | The functions that ran, and that BOLT counts nothing of |
//! | [`icp`] | The indirect calls and jumps that BOLT would promote to direct ones |
//! | `tables` | What llvm-bolt would make of our plans, for an output folder |
//! | [`text`] | The lines of BOLT's log |

mod counters;
mod counts;
mod fall_throughs;
pub mod gap;
pub mod icp;
mod mix;
mod profiled;
pub(crate) mod recorded;
pub(crate) mod tables;
pub mod text;
pub(crate) mod transfers;
pub mod view;
