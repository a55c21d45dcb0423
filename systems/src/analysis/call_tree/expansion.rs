//! What turning the call graph into a tree needs to know, in either way.

use super::SiteSource;
use super::lines::{BinaryLines, FunctionLines};
use crate::analysis::call_graph::{CallGraph, Site};

pub(super) struct Expansion<'a> {
    pub graph: &'a CallGraph,
    pub lines: &'a [BinaryLines],
    /// Whether the graph has the cost of each instruction, and not only of each function.
    pub has_instruction_costs: bool,
    pub smallest_part: i64,
}

impl Expansion<'_> {
    pub fn lines_of(&self, function: usize) -> Option<&FunctionLines> {
        let function = &self.graph.functions[function];
        let (_, code) = function.code.as_ref()?;
        self.lines.get(function.analyzed?)?.0.get(&code.id)
    }

    pub fn source_of(&self, site: Site) -> SiteSource {
        let range = self.lines_of(site.function).and_then(|function| {
            let position = function.lines.position_of(site.address?)?;
            Some((function.lines.clone(), position))
        });
        SiteSource { site, range }
    }
}
