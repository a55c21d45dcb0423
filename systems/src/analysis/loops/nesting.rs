//! Finds the natural loops of a control-flow graph, and how they nest.
//!
//! An edge is a back edge if its target dominates its source. The target is then the header of a
//! loop, whose body is every block that reaches the back edge without passing the header. Headers
//! are visited innermost first, and each finished loop collapses into its header, so that every
//! block is walked once.

use dynoscope_schemas::Edges;

use super::dominators::Dominators;
use crate::core::adjacency::Adjacency;

pub struct Nesting {
    /// An inner loop comes before the loops around it.
    pub loops: Vec<NaturalLoop>,
    /// For each block, the position of the innermost loop that holds it.
    pub innermost: Vec<Option<u32>>,
}

pub struct NaturalLoop {
    /// The header's position among the function's blocks.
    pub header: usize,
    pub parent: Option<usize>,
    pub depth: u32,
    /// Passes along its back edges.
    pub repeats: i64,
}

impl Nesting {
    pub fn new(block_count: usize, edges: &Edges) -> Self {
        let graph = DominatedGraph::new(block_count, edges);
        let mut nesting = Self {
            loops: Vec::new(),
            innermost: vec![None; block_count],
        };
        let mut collapsed = CollapsedBlocks((0..block_count as u32).collect());
        // The first node stands for the outside, which heads no loop.
        for &block in graph.dominators.order[1..].iter().rev() {
            nesting.add_loop_headed_by(block, &graph, &mut collapsed);
        }
        nesting.count_repeats(edges, &graph.dominators);
        nesting.set_depths();
        nesting
    }

    fn add_loop_headed_by(
        &mut self,
        header: u32,
        graph: &DominatedGraph,
        collapsed: &mut CollapsedBlocks,
    ) {
        let mut pending: Vec<u32> = graph.predecessors_under(header, header).collect();
        if pending.is_empty() {
            return;
        }
        let position = self.loops.len();
        self.loops.push(NaturalLoop {
            header: header as usize,
            parent: None,
            depth: 1,
            repeats: 0,
        });
        self.innermost[header as usize] = Some(position as u32);

        while let Some(block) = pending.pop() {
            let block = collapsed.representative(block);
            if block == header {
                continue;
            }
            match self.innermost[block as usize] {
                Some(inner) => self.loops[inner as usize].parent = Some(position),
                None => self.innermost[block as usize] = Some(position as u32),
            }
            collapsed.collapse(block, header);
            pending.extend(graph.predecessors_under(header, block));
        }
    }

    fn count_repeats(&mut self, edges: &Edges, dominators: &Dominators) {
        for edge in edges.iter() {
            if dominators.dominates(edge.to, edge.from)
                && let Some(position) = self.innermost[edge.to as usize]
            {
                let repeats = &mut self.loops[position as usize].repeats;
                *repeats = repeats.saturating_add(edge.executions);
            }
        }
    }

    fn set_depths(&mut self) {
        for inner in (0..self.loops.len()).rev() {
            if let Some(outer) = self.loops[inner].parent {
                self.loops[inner].depth = self.loops[outer].depth + 1;
            }
        }
    }
}

struct DominatedGraph {
    predecessors: Adjacency,
    dominators: Dominators,
}

impl DominatedGraph {
    fn new(block_count: usize, edges: &Edges) -> Self {
        // One more node stands for the outside. It enters at the first block, and at any that has
        // no predecessor.
        let outside = block_count as u32;
        let node_count = block_count + 1;
        let reversed = |(from, to)| (to, from);
        let inner_edges = edges.iter().map(|edge| (edge.from, edge.to));
        let predecessors = Adjacency::new(node_count, inner_edges.clone().map(reversed));
        let entry_edges = (0..outside)
            .filter(|block| *block == 0 || predecessors.of(*block).is_empty())
            .map(|block| (outside, block));

        let all_edges = inner_edges.chain(entry_edges);
        let dominators = Dominators::new(
            outside,
            &Adjacency::new(node_count, all_edges.clone()),
            &Adjacency::new(node_count, all_edges.map(reversed)),
        );
        Self {
            predecessors,
            dominators,
        }
    }

    /// The predecessors of `block` that `header` dominates.
    fn predecessors_under(&self, header: u32, block: u32) -> impl Iterator<Item = u32> {
        let predecessors = self.predecessors.of(block).iter().copied();
        predecessors.filter(move |predecessor| self.dominators.dominates(header, *predecessor))
    }
}

/// A union-find forest: each block points towards the header of the outermost finished loop that
/// holds it.
struct CollapsedBlocks(Vec<u32>);

impl CollapsedBlocks {
    fn collapse(&mut self, block: u32, header: u32) {
        self.0[block as usize] = header;
    }

    fn representative(&mut self, mut block: u32) -> u32 {
        while self.0[block as usize] != block {
            // Skipping a level each time keeps later paths short.
            let grandparent = self.0[self.0[block as usize] as usize];
            self.0[block as usize] = grandparent;
            block = grandparent;
        }
        block
    }
}
