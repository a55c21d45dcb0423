//! Writes call paths as folded stacks: a line for each path, with `;` between its functions and its
//! self cost at the end.

use std::io::{self, BufWriter, Write};

use super::PendingFile;
use crate::analysis::call_tree::CallTree;
use crate::core::counts::add_to;
use crate::core::path_tree::PathTree;

pub fn contents(tree: &CallTree) -> PendingFile<'_> {
    Box::new(|out| write_paths(&paths_by_name(tree), out))
}

fn paths_by_name(tree: &CallTree) -> PathTree<&str, i64> {
    let mut paths = PathTree::default();
    let mut ends: Vec<Option<u32>> = Vec::with_capacity(tree.nodes().len());
    for node in tree.nodes() {
        let mut end = node.parent.and_then(|parent| ends[parent as usize]);
        for name in tree.names_at(&tree.sites[node.site as usize]) {
            end = Some(paths.child(end, name));
        }
        if let Some(end) = end {
            add_to(paths.value_mut(end), node.self_cost);
        }
        ends.push(end);
    }
    paths
}

fn write_paths(paths: &PathTree<&str, i64>, out: &mut dyn Write) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    let mut names: Vec<String> = Vec::new();
    for id in paths.depth_first(|left, right| left.key.cmp(right.key)) {
        let node = &paths[id as usize];
        names.truncate(node.depth as usize);
        // The format has no escapes, and Rust's `[u8; 4]` would end a frame.
        names.push(node.key.replace(';', ",").replace(char::is_control, " "));
        if node.value > 0 {
            writeln!(out, "{} {}", names.join(";"), node.value)?;
        }
    }
    out.flush()
}
