//! What became of a profile that was recorded on another build.

use dynoscope_schemas::FunctionId;
use rustc_hash::FxHashSet;
use serde::Serialize;

pub struct Carried {
    /// The path of that build.
    pub recorded_on: String,
    /// The paths of the profiles, which are now one source.
    pub profiles: Vec<String>,
    pub shares: CarriedShares,
    /// The functions of this build whose counterparts are known not to have run.
    pub(crate) never_ran: FxHashSet<FunctionId>,
}

impl Carried {
    /// What stands between the paths of the profiles, in the path of their one source.
    pub const PATH_SEPARATOR: &str = ", ";
}

/// Shares of what the other build executed, 0 to 1. They add up to 1.
#[derive(Clone, Copy, Default, Serialize)]
pub struct CarriedShares {
    /// In blocks that kept their code and their count.
    pub exact: f64,
    /// In the other blocks of functions that were found again.
    pub inferred: f64,
    /// In functions that were not.
    pub lost: f64,
}
