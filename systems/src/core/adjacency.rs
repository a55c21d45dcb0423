//! A directed graph in two flat arrays, which costs no allocation per node.

/// For each node, the nodes that its edges lead to.
pub struct Adjacency {
    /// Where each node's targets start, and last where they all end.
    starts: Vec<u32>,
    targets: Vec<u32>,
}

impl Adjacency {
    /// Each edge is a source and a target. A node's targets keep their order.
    pub fn new(node_count: usize, edges: impl Iterator<Item = (u32, u32)> + Clone) -> Self {
        let mut starts = vec![0; node_count + 1];
        for (from, _) in edges.clone() {
            starts[from as usize + 1] += 1;
        }
        for node in 0..node_count {
            starts[node + 1] += starts[node];
        }

        let mut targets = vec![0; starts[node_count] as usize];
        let mut next_slots = starts.clone();
        for (from, to) in edges {
            let slot = &mut next_slots[from as usize];
            targets[*slot as usize] = to;
            *slot += 1;
        }
        Self { starts, targets }
    }

    #[inline]
    pub fn of(&self, node: u32) -> &[u32] {
        let start = self.starts[node as usize] as usize;
        let end = self.starts[node as usize + 1] as usize;
        &self.targets[start..end]
    }

    pub fn node_count(&self) -> usize {
        self.starts.len() - 1
    }
}
