//! The nodes that a search for a shortest path has reached, but not settled.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

/// It gives them by distance, and among equals in the order in which they were found.
#[derive(Default)]
pub struct SearchFrontier {
    farther: BinaryHeap<Reverse<QueuedNode>>,
    pushes: usize,
    /// That of the node that was taken last.
    distance: f64,
    /// Those found at that very distance since. Most arcs cost nothing, and these need no heap.
    as_near: VecDeque<usize>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct QueuedNode {
    /// The bits of a float that is not negative order as the float does.
    distance_bits: u64,
    sequence: usize,
    node: usize,
}

impl SearchFrontier {
    /// `distance` is at least that of the node that was taken last.
    #[inline]
    pub fn push(&mut self, node: usize, distance: f64) {
        if distance == self.distance {
            return self.as_near.push_back(node);
        }
        self.farther.push(Reverse(QueuedNode {
            distance_bits: distance.to_bits(),
            sequence: self.pushes,
            node,
        }));
        self.pushes += 1;
    }

    /// The nearest node, and its distance when it was pushed.
    #[inline]
    pub fn pop(&mut self) -> Option<(usize, f64)> {
        let is_as_near =
            |Reverse(next): &Reverse<QueuedNode>| next.distance_bits == self.distance.to_bits();
        if !self.farther.peek().is_some_and(is_as_near)
            && let Some(node) = self.as_near.pop_front()
        {
            return Some((node, self.distance));
        }
        let Reverse(nearest) = self.farther.pop()?;
        self.distance = f64::from_bits(nearest.distance_bits);
        Some((nearest.node, self.distance))
    }
}
