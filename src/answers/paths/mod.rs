//! The call paths of a run, across binaries.

mod costs;
pub mod flames;
pub mod outline;
pub mod scope;
mod start_up;
pub mod tree;

use std::hash::Hash;
use std::sync::Arc;

use dynoscope_schemas::Address;
use dynoscope_schemas::tables::StackRow;
use dynoscope_systems::analysis::call_graph;
use dynoscope_systems::core::Result;
use dynoscope_systems::tables::Wanted;
use rustc_hash::FxHashMap;

pub use self::costs::PathCosts;
use super::naming::FunctionKeys;
use super::spent::Spent;
use crate::results::Results;

pub struct CallPaths<'r> {
    /// In depth-first order, with the costliest of siblings first.
    pub nodes: Vec<PathNode>,
    pub sites: Vec<PathSite<'r>>,
    pub functions: Vec<PathFunction<'r>>,
    pub costs: PathCosts,
}

/// A call, or code that cost something itself, on one path.
pub struct PathNode {
    pub parent: Option<u32>,
    pub depth: u32,
    pub self_cost: i64,
    pub inclusive_cost: i64,
    /// A position in [`CallPaths::sites`].
    pub site: u32,
}

/// An address, as it is reached under one line of the user's own.
pub struct PathSite<'r> {
    /// A position in [`CallPaths::functions`].
    pub function: usize,
    pub address: Option<Address>,
    /// The functions that are inlined there, the outermost first, a line each.
    pub inlined: Option<&'r str>,
    /// `None` also if its columns were left out.
    pub payer: Option<OwnLine<'r>>,
}

pub struct PathFunction<'r> {
    pub binary_id: Arc<str>,
    /// A position in [`Results::binaries`], if it has a row in `functions`.
    pub binary: Option<usize>,
    pub address: Option<Address>,
    /// Demangled, and with its binary or address if it is shared.
    pub name: &'r str,
    /// Present if it has no row in `functions`.
    pub label: Option<&'r str>,
}

/// A line of the user's own source.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OwnLine<'r> {
    pub file: &'r str,
    pub function: &'r str,
    pub line: Option<i64>,
}

/// The functions on the paths, by the names that they have there.
pub struct KeysByName<'a>(FxHashMap<&'a str, FunctionKeys<'a>>);

impl<'a> KeysByName<'a> {
    pub fn of<'b>(&'b self, name: &'b str) -> FunctionKeys<'b> {
        let called = self.0.get(name).cloned();
        called.unwrap_or_else(|| FunctionKeys::named(name))
    }
}

/// Gives a number to each function and site when a row first names it.
#[derive(Default)]
struct Numbering<'r> {
    binaries: FxHashMap<Arc<str>, u32>,
    functions: FxHashMap<(u32, Option<Address>, Option<&'r str>), u32>,
    payers: FxHashMap<Option<OwnLine<'r>>, u32>,
    /// By function, payer and address.
    sites: FxHashMap<(u32, u32, Option<Address>), u32>,
}

impl<'r> CallPaths<'r> {
    /// The columns of `stacks`, without the line that pays for each node.
    pub fn without_payers() -> Wanted {
        Wanted::of::<StackRow>().without(["own_file", "own_line", "own_function"])
    }

    pub fn read(results: &'r Results) -> Result<Self> {
        Self::read_with(results, Spent::Cost)
    }

    /// The costs of the nodes are what was `spent`.
    pub fn read_with(results: &'r Results, spent: Spent) -> Result<Self> {
        let mut paths = Self {
            nodes: Vec::new(),
            sites: Vec::new(),
            functions: Vec::new(),
            costs: PathCosts::new(&results.facts()?, spent),
        };
        let mut numbering = Numbering::default();
        let mut ids = Vec::new();
        results.for_each(|binary_id, row: StackRow<'r>| {
            let function = numbering.function(&mut paths.functions, results, binary_id, &row);
            let site = numbering.site(&mut paths.sites, function, &row);
            paths.costs.add(&row);
            ids.push(row.stack_id);
            let parent = row
                .parent_id
                .map(|parent| parent.try_into().unwrap_or(u32::MAX));
            paths.nodes.push(PathNode {
                parent,
                depth: 0,
                self_cost: spent.in_node(&row),
                inclusive_cost: spent.below_node(&row),
                site,
            });
        })?;

        paths.costs.require_spent(results)?;
        if paths.put_in_order(&mut ids).is_none() {
            return Err(results.disagreement("`stacks` is not a whole tree"));
        }
        Ok(paths)
    }

    /// Takes the waits of idle threads out.
    pub fn leave_out_idle(&mut self) {
        let mut is_idle = false;
        for node in &mut self.nodes {
            if node.parent.is_none() {
                let function = self.sites[node.site as usize].function;
                is_idle = self.functions[function].label == Some(call_graph::PathFunction::IDLE);
            }
            if is_idle {
                (node.self_cost, node.inclusive_cost) = (0, 0);
            }
        }
    }

    /// Moves each node to the position of its id, and gives it its depth. `None` if the nodes make
    /// no tree.
    fn put_in_order(&mut self, ids: &mut [i64]) -> Option<()> {
        for position in 0..ids.len() {
            while ids[position] != position as i64 {
                let home = usize::try_from(ids[position]).ok()?;
                if *ids.get(home)? == home as i64 {
                    return None;
                }
                ids.swap(position, home);
                self.nodes.swap(position, home);
            }
            if let Some(parent) = self.nodes[position].parent {
                self.nodes[position].depth = self.nodes[..position].get(parent as usize)?.depth + 1;
            }
        }
        Some(())
    }

    pub fn keys_by_name(&self, results: &Results) -> KeysByName<'r> {
        let keys = self.functions.iter().map(|function| {
            let binary = function.binary.map(|binary| &results.binaries[binary]);
            let keys = FunctionKeys {
                binary_id: binary.map(|binary| binary.id.to_string()),
                function_address: binary.and(function.address).map(|address| address.0),
                ..FunctionKeys::named(function.name)
            };
            (function.name, keys)
        });
        KeysByName(keys.collect())
    }

    pub fn site_of(&self, node: &PathNode) -> &PathSite<'r> {
        &self.sites[node.site as usize]
    }

    pub fn function_of(&self, node: &PathNode) -> &PathFunction<'r> {
        &self.functions[self.site_of(node).function]
    }

    pub fn parent_of(&self, node: &PathNode) -> Option<&PathNode> {
        Some(&self.nodes[node.parent? as usize])
    }
}

impl<'r> Numbering<'r> {
    fn function(
        &mut self,
        functions: &mut Vec<PathFunction<'r>>,
        results: &Results,
        binary_id: &Arc<str>,
        row: &StackRow<'r>,
    ) -> u32 {
        let binary = number_of(&mut self.binaries, binary_id);
        let key = (binary, row.function_address, row.label);
        let number = number_of(&mut self.functions, &key);
        if number as usize == functions.len() {
            functions.push(PathFunction {
                binary_id: binary_id.clone(),
                binary: results
                    .binary_index(binary_id)
                    .filter(|_| row.label.is_none()),
                address: row.function_address,
                name: row.function,
                label: row.label,
            });
        }
        number
    }

    fn site(&mut self, sites: &mut Vec<PathSite<'r>>, function: u32, row: &StackRow<'r>) -> u32 {
        let payer = row.own_file.map(|file| OwnLine {
            file,
            function: row.own_function.unwrap_or_default(),
            line: row.own_line,
        });
        let key = (function, number_of(&mut self.payers, &payer), row.address);
        let number = number_of(&mut self.sites, &key);
        if number as usize == sites.len() {
            sites.push(PathSite {
                function: function as usize,
                address: row.address,
                inlined: row.inlined,
                payer,
            });
        }
        number
    }
}

/// A new key gets the next number.
fn number_of<Key: Clone + Eq + Hash>(numbers: &mut FxHashMap<Key, u32>, key: &Key) -> u32 {
    if let Some(number) = numbers.get(key) {
        return *number;
    }
    let number = numbers.len() as u32;
    numbers.insert(key.clone(), number);
    number
}
