//! How two runs differ, and whether a measure grew too much.

mod blind_spots;
mod build;
mod causes;
mod comparison;
mod doubts;
mod findings;
mod functions;
mod json;
mod machine;
mod measure;
mod paths;
mod routines;
mod scope;
mod text;

use dynoscope_schemas::tables::FunctionRow;
use dynoscope_systems::tables::Wanted;

pub use self::comparison::Comparison;
pub use self::findings::{DiffFindings, Gate};
pub use self::functions::FunctionPair;
pub use self::measure::{CountChange, Measure};
pub use self::scope::{Divisor, Scope};
use crate::results::Question;

pub fn question() -> Question<'static> {
    Question::new().reads_part(Wanted::of::<FunctionRow>().without([
        "key",
        "line",
        "profile_fit",
        "inclusive_evidence",
    ]))
}
