//! Heat maps: a binary's code cut into cells of equal size, with the instructions executed in each.

use std::collections::BTreeMap;

use anyhow::Result;
use dynoscope_systems::matching::folder::OutputFolder;
use dynoscope_systems::tables::stored::Numbers;
use serde::Serialize;
use serde::ser::{SerializeSeq, Serializer};

use super::address::{AddressInBinary, HexAddress, read_addresses};
use super::names::short_name;

/// A folder lists its hottest binaries first, and this many of them get a map.
const MAX_MAPS: usize = 3;
const MAX_CELLS: u64 = 2048;
const MIN_CELL_BYTES: u64 = 16;

/// Where a function lies. Extents sort by binary, then by address.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct FunctionExtent<'a> {
    pub start: AddressInBinary,
    pub size: u64,
    pub name: &'a str,
}

#[derive(Serialize)]
pub struct HeatMap {
    binary: usize,
    start: HexAddress,
    #[serde(rename = "step")]
    cell_bytes: u64,
    #[serde(rename = "count")]
    cell_count: u64,
    /// Only the cells in which something ran.
    cells: Vec<ListedHeatCell>,
}

struct ListedHeatCell {
    index: u64,
    instructions: f64,
    function_of_peak: String,
}

/// The instructions executed by the blocks that start in one cell.
#[derive(Default)]
struct HeatCell {
    total: f64,
    /// The most that any one block executed.
    peak: f64,
    /// The address of that block.
    address: u64,
}

/// The columns of the `blocks` table that say how much ran where.
struct BlockColumns {
    starts: Vec<AddressInBinary>,
    instruction_counts: Numbers,
    executions: Numbers,
}

pub fn read_heat_maps(
    folder: &OutputFolder,
    mut functions: Vec<FunctionExtent>,
) -> Result<Vec<HeatMap>> {
    let table = folder.table("blocks", &["address", "instruction_count", "executions"])?;
    let blocks = BlockColumns {
        starts: read_addresses(folder, &table, "address")?,
        instruction_counts: table.numbers("instruction_count")?,
        executions: table.numbers("executions")?,
    };

    functions.sort_unstable();
    Ok(functions
        .chunk_by(|left, right| left.start.binary == right.start.binary)
        .take(MAX_MAPS)
        .map(|functions| map_binary(functions, &blocks))
        .collect())
}

/// `functions` are those of one binary, sorted, and there is at least one.
fn map_binary(functions: &[FunctionExtent], blocks: &BlockColumns) -> HeatMap {
    let start = functions[0].start;
    let last = &functions[functions.len() - 1];
    let code_bytes = last.start.address.saturating_add(last.size) - start.address;
    let cell_bytes = code_bytes.div_ceil(MAX_CELLS).max(MIN_CELL_BYTES);

    let cells = blocks
        .sum_by_cell(start, cell_bytes)
        .into_iter()
        .map(|(index, cell)| ListedHeatCell {
            index,
            instructions: cell.total,
            function_of_peak: short_name(function_name_at(functions, cell.address)),
        })
        .collect();

    HeatMap {
        binary: start.binary,
        start: HexAddress(start.address),
        cell_bytes,
        cell_count: code_bytes.div_ceil(cell_bytes),
        cells,
    }
}

/// The name of the last function that starts at or before `address`.
fn function_name_at<'a>(functions: &[FunctionExtent<'a>], address: u64) -> &'a str {
    let next = functions.partition_point(|function| function.start.address <= address);
    functions[next.saturating_sub(1)].name
}

impl BlockColumns {
    /// The cells in which something ran, by their index from `map_start`.
    fn sum_by_cell(&self, map_start: AddressInBinary, cell_bytes: u64) -> BTreeMap<u64, HeatCell> {
        let mut cells: BTreeMap<u64, HeatCell> = BTreeMap::new();
        for (row, block) in self.starts.iter().enumerate() {
            let is_on_map = block.binary == map_start.binary && block.address >= map_start.address;
            if is_on_map && self.executions.int(row) > Some(0) {
                let index = (block.address - map_start.address) / cell_bytes;
                let cell = cells.entry(index).or_default();
                cell.add_block(block.address, self.instructions_executed(row));
            }
        }
        cells
    }

    fn instructions_executed(&self, row: usize) -> f64 {
        self.instruction_counts.amount(row) as f64 * self.executions.amount(row) as f64
    }
}

impl HeatCell {
    fn add_block(&mut self, address: u64, instructions: f64) {
        self.total += instructions;
        if instructions > self.peak {
            self.peak = instructions;
            self.address = address;
        }
    }
}

impl Serialize for ListedHeatCell {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut array = serializer.serialize_seq(None)?;
        array.serialize_element(&self.index)?;
        array.serialize_element(&self.instructions)?;
        array.serialize_element(&self.function_of_peak)?;
        array.end()
    }
}
