//! The promotion plan: the indirect calls and jump tables with the most to gain, and their targets.

use std::cmp::Reverse;

use anyhow::Result;
use dynoscope_systems::matching::folder::OutputFolder;
use dynoscope_systems::tables::stored::StoredTable;
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde::ser::{SerializeSeq, Serializer};

use super::address::{AddressInBinary, HexAddress, read_addresses};
use super::names::{FunctionNameMap, short_name};

const MAX_SITES: usize = 200;
const MAX_TARGETS_PER_SITE: usize = 5;

#[derive(Serialize)]
pub struct ListedSite {
    function: Option<String>,
    address: HexAddress,
    kind: String,
    executions: Option<i64>,
    /// The executions that promotion would make direct.
    #[serde(rename = "madeDirect")]
    made_direct: Option<i64>,
    explanation: String,
    /// Why BOLT would not promote the site.
    obstacle: Option<String>,
    targets: Option<Vec<ListedTarget>>,
}

#[derive(Clone)]
struct ListedTarget {
    name: String,
    executions: Option<i64>,
    /// 1 if the target is promoted, else 0.
    promoted: Option<i64>,
}

pub fn read_sites(folder: &OutputFolder, names: &FunctionNameMap) -> Result<Vec<ListedSite>> {
    let columns = [
        "address",
        "function_address",
        "kind",
        "executions",
        "promoted_executions",
        "explanation",
        "bolt_obstacle",
    ];
    let table = folder.table("icp_sites", &columns)?;
    let targets_by_site = read_targets(folder, names)?;
    list_sites(folder, &table, names, &targets_by_site)
}

fn list_sites(
    folder: &OutputFolder,
    table: &StoredTable,
    names: &FunctionNameMap,
    targets_by_site: &FxHashMap<AddressInBinary, Vec<ListedTarget>>,
) -> Result<Vec<ListedSite>> {
    let sites = read_addresses(folder, table, "address")?;
    let functions = read_addresses(folder, table, "function_address")?;
    let executions = table.numbers("executions")?;
    let made_direct = table.numbers("promoted_executions")?;
    let kinds = table.texts("kind")?;
    let explanations = table.texts("explanation")?;
    let obstacles = table.texts("bolt_obstacle")?;

    let mut rows: Vec<usize> = (0..table.rows()).collect();
    rows.sort_by_key(|&row| Reverse((made_direct.int(row), executions.int(row))));
    rows.truncate(MAX_SITES);

    Ok(rows
        .into_iter()
        .map(|row| ListedSite {
            function: names.get(&functions[row]).map(|name| short_name(name)),
            address: HexAddress(sites[row].address),
            kind: kinds.text(row).to_owned(),
            executions: executions.int(row),
            made_direct: made_direct.int(row),
            explanation: explanations.text(row).to_owned(),
            obstacle: obstacles.get(row).map(String::from),
            targets: targets_by_site.get(&sites[row]).cloned(),
        })
        .collect())
}

/// The first few targets of each site, in the table's order.
fn read_targets(
    folder: &OutputFolder,
    names: &FunctionNameMap,
) -> Result<FxHashMap<AddressInBinary, Vec<ListedTarget>>> {
    let columns = ["address", "target_address", "executions", "promoted"];
    let table = folder.table("icp_targets", &columns)?;
    let targets = read_addresses(folder, &table, "target_address")?;
    let executions = table.numbers("executions")?;
    let promoted = table.numbers("promoted")?;
    let sites = read_addresses(folder, &table, "address")?;

    let mut targets_by_site: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for (row, site) in sites.into_iter().enumerate() {
        let listed = targets_by_site.entry(site).or_default();
        if listed.len() < MAX_TARGETS_PER_SITE {
            listed.push(ListedTarget {
                name: target_name(targets[row], names),
                executions: executions.int(row),
                promoted: promoted.int(row),
            });
        }
    }
    Ok(targets_by_site)
}

fn target_name(target: AddressInBinary, names: &FunctionNameMap) -> String {
    if let Some(name) = names.get(&target) {
        short_name(name)
    } else if target.address == 0 {
        // A null address reads as 0.
        "[outside the binary]".to_owned()
    } else {
        format!("{:#x}", target.address)
    }
}

impl Serialize for ListedTarget {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut array = serializer.serialize_seq(None)?;
        array.serialize_element(&self.name)?;
        array.serialize_element(&self.executions)?;
        array.serialize_element(&self.promoted)?;
        array.end()
    }
}
