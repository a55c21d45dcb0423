//! The instructions, blocks and edges of the hottest functions.

use anyhow::Result;
use dynoscope_systems::matching::folder::OutputFolder;
use dynoscope_systems::tables::stored::{Numbers, StoredTable, Texts};
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde::ser::{SerializeSeq, Serializer};

use super::address::{AddressInBinary, HexAddress, read_addresses};
use super::names::{FunctionNameMap, source_label};
use crate::render::shortened;

/// The page has room for this many instructions, in all functions together.
const MAX_INSTRUCTIONS: usize = 60_000;
/// The length to which a function's name is shortened in an instruction's operand.
const MAX_OPERAND_NAME_LENGTH: usize = 80;

/// Each function's code, by the function's address.
pub type CodeByFunction = FxHashMap<AddressInBinary, ListedCode>;

#[derive(Default, Serialize)]
pub struct ListedCode {
    instructions: Vec<ListedInstruction>,
    blocks: Vec<ListedBlock>,
    /// Only the edges that were taken.
    edges: Vec<ListedEdge>,
}

struct ListedInstruction {
    address: HexAddress,
    text: String,
    executions: Option<i64>,
    source: Option<String>,
}

/// The addresses of a block's first and last instructions.
struct ListedBlock {
    first: HexAddress,
    last: HexAddress,
}

/// An edge from the last instruction of one block to the first of another.
struct ListedEdge {
    from: HexAddress,
    to: HexAddress,
    executions: i64,
}

/// The `lines` table, by the address at which each row starts.
struct SourceLabels<'a> {
    files: Texts<'a>,
    lines: Numbers,
    row_by_address: FxHashMap<AddressInBinary, usize>,
}

/// Reads the code of the functions that were disassembled, for as many as the page has room for.
pub fn read_code(
    folder: &OutputFolder,
    hottest_first: impl Iterator<Item = AddressInBinary>,
    names: &FunctionNameMap,
) -> Result<CodeByFunction> {
    let mut code = read_instructions(folder, hottest_first, names)?;
    add_blocks(folder, &mut code)?;
    add_edges(folder, &mut code)?;
    Ok(code)
}

fn read_instructions(
    folder: &OutputFolder,
    hottest_first: impl Iterator<Item = AddressInBinary>,
    names: &FunctionNameMap,
) -> Result<CodeByFunction> {
    let columns = ["address", "function_address", "text", "executions"];
    let table = folder.table("disassembly", &columns)?;
    let addresses = table.numbers("address")?;
    let texts = table.texts("text")?;
    let executions = table.numbers("executions")?;
    let rows_by_function = group_by_function(folder, &table)?;

    let line_table = folder.table("lines", &["address", "file", "line"])?;
    let sources = SourceLabels::read(folder, &line_table)?;

    let mut code = CodeByFunction::default();
    let mut room = MAX_INSTRUCTIONS;
    for function in hottest_first {
        // A function that does not fit is skipped, since a colder and smaller one still may.
        let Some(rows) = rows_by_function
            .get(&function)
            .filter(|rows| rows.len() <= room)
        else {
            continue;
        };
        room -= rows.len();

        let binary = function.binary;
        let mut listed = ListedCode::default();
        for &row in rows {
            let address = addresses.address(row);
            listed.instructions.push(ListedInstruction {
                address: HexAddress(address),
                text: with_target_name(texts.text(row), binary, names),
                executions: executions.int(row),
                source: sources.starting_at(AddressInBinary { binary, address }),
            });
        }
        code.insert(function, listed);
    }
    Ok(code)
}

fn group_by_function(
    folder: &OutputFolder,
    table: &StoredTable,
) -> Result<FxHashMap<AddressInBinary, Vec<usize>>> {
    let functions = read_addresses(folder, table, "function_address")?;
    let mut rows_by_function: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for (row, function) in functions.into_iter().enumerate() {
        rows_by_function.entry(function).or_default().push(row);
    }
    Ok(rows_by_function)
}

/// Appends `<name>` to an instruction whose last operand is the address of a function.
fn with_target_name(text: &str, binary: usize, names: &FunctionNameMap) -> String {
    if let Some((_, digits)) = text.rsplit_once(" 0x")
        && let Ok(address) = u64::from_str_radix(digits, 16)
        && let Some(name) = names.get(&AddressInBinary { binary, address })
    {
        format!("{text} <{}>", shortened(name, MAX_OPERAND_NAME_LENGTH))
    } else {
        text.to_owned()
    }
}

fn add_blocks(folder: &OutputFolder, code: &mut CodeByFunction) -> Result<()> {
    let table = folder.table("blocks", &["address", "function_address", "last_address"])?;
    let first_addresses = table.numbers("address")?;
    let last_addresses = table.numbers("last_address")?;
    let functions = read_addresses(folder, &table, "function_address")?;

    for (row, function) in functions.iter().enumerate() {
        if let Some(listed) = code.get_mut(function) {
            listed.blocks.push(ListedBlock {
                first: HexAddress(first_addresses.address(row)),
                last: HexAddress(last_addresses.address(row)),
            });
        }
    }
    Ok(())
}

fn add_edges(folder: &OutputFolder, code: &mut CodeByFunction) -> Result<()> {
    let columns = [
        "from_address",
        "to_address",
        "function_address",
        "executions",
    ];
    let table = folder.table("edges", &columns)?;
    let from_addresses = table.numbers("from_address")?;
    let to_addresses = table.numbers("to_address")?;
    let executions = table.numbers("executions")?;
    let functions = read_addresses(folder, &table, "function_address")?;

    for (row, function) in functions.iter().enumerate() {
        if let Some(listed) = code.get_mut(function)
            && let Some(executions) = executions.int(row)
            && executions > 0
        {
            listed.edges.push(ListedEdge {
                from: HexAddress(from_addresses.address(row)),
                to: HexAddress(to_addresses.address(row)),
                executions,
            });
        }
    }
    Ok(())
}

impl<'a> SourceLabels<'a> {
    fn read(folder: &OutputFolder, table: &'a StoredTable) -> Result<Self> {
        let files = table.texts("file")?;
        let lines = table.numbers("line")?;
        let row_by_address = read_addresses(folder, table, "address")?
            .into_iter()
            .enumerate()
            .map(|(row, address)| (address, row))
            .collect();
        Ok(Self {
            files,
            lines,
            row_by_address,
        })
    }

    /// Only the first instruction in a line's range of addresses gets a label.
    fn starting_at(&self, address: AddressInBinary) -> Option<String> {
        let row = *self.row_by_address.get(&address)?;
        Some(source_label(self.files.text(row), self.lines.int(row)?))
    }
}

impl Serialize for ListedInstruction {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut array = serializer.serialize_seq(None)?;
        array.serialize_element(&self.address)?;
        array.serialize_element(&self.text)?;
        array.serialize_element(&self.executions)?;
        array.serialize_element(&self.source)?;
        array.end()
    }
}

impl Serialize for ListedBlock {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        [&self.first, &self.last].serialize(serializer)
    }
}

impl Serialize for ListedEdge {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut array = serializer.serialize_seq(None)?;
        array.serialize_element(&self.from)?;
        array.serialize_element(&self.to)?;
        array.serialize_element(&self.executions)?;
        array.end()
    }
}
