//! Functions as a whole: the `functions` table.

mod table;

use dynoscope_schemas::View;

use self::table::{FunctionRow, write_functions};
use crate::core::Engine;

pub fn plugin(engine: &mut Engine) {
    engine
        .add_table::<FunctionRow>(write_functions)
        .add_view(View::new(
            "hot_functions",
            &["functions"],
            include_str!("hot_functions.sql"),
        ));
}
