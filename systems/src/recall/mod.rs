//! Recalls the results of a run from its output folder, with the inputs gone.
//!
//! What comes back has the types that the analyses made, so a command prints either in one way.
//! Each part reads only its own tables, and fails if the folder lacks one.

mod calls;
mod functions;
mod inputs;
mod layout;
mod listing;
mod opcodes;
mod paths;
mod promotion;
mod totals;

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use bevy_ecs::world::World;
use dynoscope_schemas::{Address, FunctionId};

pub use self::calls::StoredCall;
use self::inputs::{StoredBinary, StoredInputs};
pub use self::inputs::{StoredThread, threads, warnings};
pub use self::paths::{add_thread_costs, call_tree, line_costs, source_files};
use crate::analysis::inputs::folder::OutputFolder;
use crate::binary::{Binary, NamedFunction};
use crate::core::{Error, Result};
use crate::resolve::records::{Inputs, RunInputs};
use crate::tables::stored::RowFilter;
use crate::tables::stored::rows::StoredRow;

/// One binary of an output folder.
pub struct Recall<'a> {
    /// It starts with the [`Binary`], and with what the profile was and how well it fit.
    pub world: World,
    folder: &'a OutputFolder<'a>,
    stored: StoredBinary,
    functions: Vec<NamedFunction>,
}

impl<'a> Recall<'a> {
    /// `binary` is an index into [`OutputFolder::binaries`]. The others count as not analysed.
    pub fn of_binary(folder: &'a OutputFolder<'a>, binary: usize) -> Result<Self> {
        let inputs = StoredInputs::read(folder, binary)?;
        let mut recall = Self {
            world: inputs.world(|other| other.binary_id != inputs.binary().binary_id),
            folder,
            stored: inputs.binary().clone(),
            functions: Vec::new(),
        };
        recall.functions = recall.read_functions()?;
        recall.insert_binary()?;
        Ok(recall)
    }

    pub fn binary(&self) -> &Binary {
        self.world.resource()
    }

    pub fn has_table(&self, name: &str) -> bool {
        self.folder.has_table(name)
    }

    /// This binary's rows of a table.
    fn rows<Row: StoredRow>(&self) -> Result<Vec<Row>> {
        self.folder.rows(self.own_rows())
    }

    /// Those of them that have an address in one of the ranges, which are sorted.
    fn rows_within<Row: StoredRow>(&self, column: &str, ranges: &[Range<u64>]) -> Result<Vec<Row>> {
        self.folder.rows(RowFilter {
            number: Some((column, ranges)),
            ..self.own_rows()
        })
    }

    fn own_rows(&self) -> RowFilter<'_> {
        rows_of(&self.stored.binary_id)
    }

    /// The function that starts at an address which `table` gives.
    fn function_at(&self, address: Address, table: &str) -> Result<FunctionId> {
        let starts_there = |named: &NamedFunction| named.function.address.cmp(&address);
        let index = self.functions.binary_search_by(starts_there);
        let index = index.map_err(|_| {
            self.disagreement(format_args!(
                "`{table}` has a function that `functions` lacks"
            ))
        })?;
        Ok(self.functions[index].function.id)
    }

    fn disagreement(&self, how: impl Display) -> Error {
        disagreement(self.folder, how)
    }
}

/// A world for the whole run. As after an analysis, the costliest binary speaks for all.
pub fn whole_run(folder: &OutputFolder) -> Result<World> {
    let mut world = StoredInputs::read(folder, 0)?.world(|other| !other.analyzed);
    let bound = Arc::clone(&world.resource::<Inputs>().bound);
    world.insert_resource(RunInputs { bound });
    Ok(world)
}

fn rows_of(binary_id: &str) -> RowFilter<'_> {
    RowFilter {
        text: Some(("binary_id", binary_id)),
        number: None,
    }
}

/// The error for a folder whose tables were changed so that they no longer fit together.
fn disagreement(folder: &OutputFolder, how: impl Display) -> Error {
    let cause = format_args!("its tables do not agree: {how}");
    Error::in_file(folder.path, cause, "analyse again")
}
