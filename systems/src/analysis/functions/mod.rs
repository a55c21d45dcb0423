//! Functions as a whole: what each costs, and the `functions` table.

mod cost;
mod keys;
mod table;

use dynoscope_schemas::View;
use dynoscope_schemas::tables::FunctionRow;

use self::cost::FunctionCost;
pub(crate) use self::keys::FunctionKeys;
use self::table::write_functions;
use crate::analysis::call_graph::InclusiveCosts;
use crate::analysis::source::SourceOrigin;
use crate::core::Engine;

pub fn plugin(engine: &mut Engine) {
    engine
        .add_table::<FunctionRow>(write_functions)
        .reads_only_for::<SourceOrigin>(&["file", "line"])
        .reads_only_for::<InclusiveCosts>(&["inclusive_cost", "inclusive_evidence"])
        .reads_only_for::<FunctionKeys>(&["key"])
        .add_view(View::new(
            "hot_functions",
            &["functions", "binaries"],
            include_str!("hot_functions.sql"),
        ));
}
