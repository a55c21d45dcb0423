//! Functions as a whole: the `functions` table, lists of them, and finding one by name.

mod cost;
mod keys;
mod lists;
mod search;
mod table;

use dynoscope_schemas::View;
use dynoscope_schemas::tables::FunctionRow;

pub use self::cost::FunctionCost;
pub(crate) use self::keys::FunctionKeys;
pub use self::lists::{
    FunctionActivity, FunctionTally, counts_where, executed, hottest, unexecuted,
};
pub use self::search::{NameFilter, find, find_named};
use self::table::write_functions;
use crate::core::Engine;

pub fn plugin(engine: &mut Engine) {
    engine
        .add_table::<FunctionRow>(write_functions)
        .add_view(View::new(
            "hot_functions",
            &["functions", "binaries"],
            include_str!("hot_functions.sql"),
        ));
}
