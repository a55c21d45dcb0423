//! The control-flow graphs as tables: `blocks`, `edges` and `instructions`.

mod blocks;
mod code_lines;
mod edges;
mod instructions;

use dynoscope_schemas::View;
use dynoscope_schemas::tables::{BlockRow, EdgeRow, InstructionRow};

use self::blocks::write_blocks;
use self::edges::write_edges;
use self::instructions::write_instructions;
use crate::core::Engine;

/// What `conditional_branches` reads, and with it the views that build on that one.
const BRANCH_TABLES: &[&str] = &["blocks", "edges", "instructions", "functions"];

pub fn plugin(engine: &mut Engine) {
    code_lines::add_view(engine);
    engine
        .add_table::<BlockRow>(write_blocks)
        .add_table::<EdgeRow>(write_edges)
        .add_table::<InstructionRow>(write_instructions)
        .add_view(View::new(
            "conditional_branches",
            BRANCH_TABLES,
            include_str!("conditional_branches.sql"),
        ))
        .add_view(View::new(
            "biased_branches",
            BRANCH_TABLES,
            include_str!("biased_branches.sql"),
        ))
        .add_view(View::new(
            "most_mispredicted_branches",
            BRANCH_TABLES,
            include_str!("most_mispredicted_branches.sql"),
        ))
        .add_view(View::new(
            "cold_bytes_in_hot_functions",
            &["blocks", "functions"],
            include_str!("cold_bytes_in_hot_functions.sql"),
        ));
}
