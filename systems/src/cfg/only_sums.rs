//! What a run that wants only sums tells the decoder.

use bevy_ecs::prelude::*;

/// Says that the run wants only each function's sums. Those follow from the counts of instructions,
/// so its functions get no blocks and no edges.
///
/// Estimates from plain samples need both, so it is not for them.
#[derive(Resource, Clone, Copy, PartialEq)]
pub enum OnlySums {
    /// Hits and instructions. The other dyno stats then mean nothing.
    Costs,
    Counters,
}
