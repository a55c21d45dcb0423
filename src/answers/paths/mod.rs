//! The call paths of a run, across binaries.

mod costs;
pub mod outline;
pub mod tree;

use std::sync::Arc;

use dynoscope_schemas::Address;
use dynoscope_schemas::tables::StackRow;
use dynoscope_systems::core::Result;
use dynoscope_systems::tables::Wanted;
use rustc_hash::FxHashMap;

pub use self::costs::PathCosts;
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
    pub inlined: &'r str,
    /// `None` also if its columns were left out.
    pub payer: Option<OwnLine<'r>>,
}

pub struct PathFunction<'r> {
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

/// What tells sites apart. Code without an address has only its name.
type SiteKey<'r> = (
    Arc<str>,
    Option<Address>,
    Option<&'r str>,
    Option<OwnLine<'r>>,
);

impl<'r> CallPaths<'r> {
    /// The columns of `stacks`, without the line that pays for each node.
    pub fn without_payers() -> Wanted {
        Wanted::of::<StackRow>().without(["own_file", "own_line", "own_function"])
    }

    pub fn read(results: &'r Results) -> Result<Self> {
        let mut paths = Self {
            nodes: Vec::new(),
            sites: Vec::new(),
            functions: Vec::new(),
            costs: PathCosts::new(&results.facts()?),
        };
        let mut site_numbers: FxHashMap<SiteKey, u32> = FxHashMap::default();
        let mut function_numbers = FxHashMap::default();
        let mut ids = Vec::new();
        results.for_each(|binary_id, row: StackRow<'r>| {
            let payer = row.own_file.map(|file| OwnLine {
                file,
                function: row.own_function.unwrap_or_default(),
                line: row.own_line,
            });
            let key = (
                binary_id.clone(),
                row.address,
                row.address.is_none().then_some(row.function),
                payer,
            );
            let site = *site_numbers.entry(key).or_insert_with(|| {
                let key = (binary_id.clone(), row.function_address, row.label);
                let function = *function_numbers.entry(key).or_insert_with(|| {
                    let binary = results
                        .binary_index(binary_id)
                        .filter(|_| row.label.is_none());
                    paths.functions.push(PathFunction {
                        binary,
                        address: row.function_address,
                        name: row.function,
                        label: row.label,
                    });
                    paths.functions.len() - 1
                });
                paths.sites.push(PathSite {
                    function,
                    address: row.address,
                    inlined: row.inlined.unwrap_or_default(),
                    payer,
                });
                paths.sites.len() as u32 - 1
            });

            paths.costs.add(&row);
            ids.push(row.stack_id);
            let parent = row
                .parent_id
                .map(|parent| parent.try_into().unwrap_or(u32::MAX));
            paths.nodes.push(PathNode {
                parent,
                depth: 0,
                self_cost: row.self_cost,
                inclusive_cost: row.inclusive_cost,
                site,
            });
        })?;

        if paths.put_in_order(&mut ids).is_none() {
            return Err(results.disagreement("`stacks` is not a whole tree"));
        }
        Ok(paths)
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
