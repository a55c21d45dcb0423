//! How two runs differ, and whether a measure grew too much.

mod blind_spots;
mod build;
mod causes;
mod changes;
mod comparison;
mod doubts;
mod edited_lines;
mod findings;
mod functions;
mod gates;
mod json;
mod keys;
mod leading;
mod machine;
mod markdown;
mod measure;
mod noise;
mod paths;
mod routines;
mod scope;
mod sections;
mod short_paths;
mod text;
mod verdict;
mod waiting;
mod wording;

use dynoscope_schemas::tables::FunctionRow;
use dynoscope_systems::tables::Wanted;

pub use self::comparison::{Comparison, FunctionChanges};
pub use self::findings::{DiffFindings, DiffOptions};
pub use self::functions::FunctionPair;
pub use self::gates::Gate;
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
