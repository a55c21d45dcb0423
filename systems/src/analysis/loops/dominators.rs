//! Dominators, by the semi-NCA algorithm of Georgiadis, without recursion: a function can have a
//! million blocks.
//!
//! One node dominates another if every path from the root to the other passes through it. The steps
//! below name nodes by their depth-first number, in which the root is 0 and a node comes after all
//! of its dominators.

use std::ops::Range;

use crate::core::adjacency::Adjacency;

const UNREACHABLE: u32 = u32::MAX;

pub struct Dominators {
    /// The reachable nodes in depth-first order.
    pub order: Vec<u32>,
    /// For each node, the range that its subtree takes in a walk of the dominator tree. Empty if it
    /// is unreachable.
    subtrees: Vec<Range<u32>>,
}

impl Dominators {
    pub fn new(root: u32, successors: &Adjacency, predecessors: &Adjacency) -> Self {
        let tree = DepthFirstTree::new(root, successors);
        let semidominators = semidominators(&tree, predecessors);
        let immediate = immediate_dominators(tree.parents, &semidominators);

        let mut subtrees = vec![UNREACHABLE..UNREACHABLE; successors.node_count()];
        for (node, range) in tree.order.iter().zip(subtree_ranges(&immediate)) {
            subtrees[*node as usize] = range;
        }
        Self {
            order: tree.order,
            subtrees,
        }
    }

    #[inline]
    pub fn dominates(&self, above: u32, below: u32) -> bool {
        self.subtrees[above as usize].contains(&self.subtrees[below as usize].start)
    }
}

struct DepthFirstTree {
    /// For each node, its depth-first number.
    numbers: Vec<u32>,
    /// For each number, its node.
    order: Vec<u32>,
    /// For each number, its parent's.
    parents: Vec<usize>,
}

impl DepthFirstTree {
    fn new(root: u32, successors: &Adjacency) -> Self {
        let mut tree = Self {
            numbers: vec![UNREACHABLE; successors.node_count()],
            order: Vec::new(),
            parents: Vec::new(),
        };
        let mut pending = vec![(root, 0)];
        while let Some((node, parent)) = pending.pop() {
            if tree.numbers[node as usize] != UNREACHABLE {
                continue;
            }
            let number = tree.order.len();
            tree.numbers[node as usize] = number as u32;
            tree.order.push(node);
            tree.parents.push(parent);
            pending.extend(successors.of(node).iter().map(|next| (*next, number)));
        }
        tree
    }
}

/// For each node, the earliest node from which a path leads to it through later nodes alone.
fn semidominators(tree: &DepthFirstTree, predecessors: &Adjacency) -> Vec<usize> {
    let mut semidominators: Vec<usize> = (0..tree.order.len()).collect();
    // Paths up the tree are compressed as they are walked. `least` is the least semidominator on
    // the way to `ancestors`.
    let mut ancestors = tree.parents.clone();
    let mut least = semidominators.clone();
    let mut path = Vec::new();

    for node in (1..tree.order.len()).rev() {
        for predecessor in predecessors.of(tree.order[node]) {
            let source = tree.numbers[*predecessor as usize];
            if source == UNREACHABLE {
                continue;
            }
            let mut step = source as usize;
            while ancestors[step] > node {
                path.push(step);
                step = ancestors[step];
            }
            while let Some(step) = path.pop() {
                least[step] = least[step].min(least[ancestors[step]]);
                ancestors[step] = ancestors[ancestors[step]];
            }
            semidominators[node] = semidominators[node].min(least[source as usize]);
        }
        least[node] = semidominators[node];
    }
    semidominators
}

/// A node's immediate dominator is the nearest common ancestor of its parent and its semidominator.
fn immediate_dominators(parents: Vec<usize>, semidominators: &[usize]) -> Vec<usize> {
    let mut immediate = parents;
    for node in 1..immediate.len() {
        while immediate[node] > semidominators[node] {
            immediate[node] = immediate[immediate[node]];
        }
    }
    immediate
}

/// Numbers the dominator tree in preorder, so that dominance is a test of two ranges.
fn subtree_ranges(immediate: &[usize]) -> Vec<Range<u32>> {
    let mut sizes = vec![1; immediate.len()];
    for node in (1..immediate.len()).rev() {
        sizes[immediate[node]] += sizes[node];
    }

    let mut ranges = Vec::with_capacity(immediate.len());
    ranges.push(0..sizes[0]);
    let mut next_child_start = vec![1; immediate.len()];
    for node in 1..immediate.len() {
        let start = next_child_start[immediate[node]];
        next_child_start[immediate[node]] += sizes[node];
        next_child_start[node] = start + 1;
        ranges.push(start..start + sizes[node]);
    }
    ranges
}

#[cfg(test)]
mod tests {
    use super::*;

    const NODES: u32 = 9;
    const EDGES: usize = 15;

    /// Which nodes a path from node 0 reaches, perhaps with one node taken out.
    fn reachable(edges: &[(u32, u32)], removed: Option<u32>) -> Vec<bool> {
        let mut is_reached = vec![false; NODES as usize];
        is_reached[0] = removed != Some(0);
        for _ in 0..NODES {
            for &(from, to) in edges {
                if is_reached[from as usize] && removed != Some(to) {
                    is_reached[to as usize] = true;
                }
            }
        }
        is_reached
    }

    /// By definition, `above` dominates a reachable node that cannot be reached without it.
    #[test]
    fn agrees_with_the_definition_on_random_graphs() {
        let mut seed = 1_u64;
        let mut random_node = || {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (seed >> 33) as u32 % NODES
        };
        for _ in 0..500 {
            let edges: Vec<_> = (0..EDGES).map(|_| (random_node(), random_node())).collect();
            let successors = Adjacency::new(NODES as usize, edges.iter().copied());
            let reversed = edges.iter().map(|&(from, to)| (to, from));
            let predecessors = Adjacency::new(NODES as usize, reversed);

            let dominators = Dominators::new(0, &successors, &predecessors);

            let with_all = reachable(&edges, None);
            for above in 0..NODES {
                let without_above = reachable(&edges, Some(above));
                for below in 0..NODES {
                    assert_eq!(
                        dominators.dominates(above, below),
                        with_all[below as usize] && !without_above[below as usize],
                        "{above} over {below} in {edges:?}"
                    );
                }
            }
        }
    }
}
