//! Minimum-cost circulation with convex costs, by capacity scaling (Ahuja, Magnanti and Orlin, chapter 14).

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Carrying `x` costs `price * x - pull * ln(x + 1/2)`, which is least near `pull / price`.
struct Arc {
    from: usize,
    to: usize,
    price: f64,
    pull: f64,
    flow: i64,
}

impl Arc {
    /// The cost per unit of carrying `step` more, or less; `None` if it does not carry that much.
    #[inline]
    fn unit_cost(&self, step: i64, is_forward: bool) -> Option<f64> {
        let lower = if is_forward {
            self.flow
        } else {
            Some(self.flow - step).filter(|rest| *rest >= 0)?
        };
        let gain = if self.pull == 0.0 {
            0.0
        } else {
            self.pull * (step as f64 / (lower as f64 + 0.5)).ln_1p() / step as f64
        };
        Some(if is_forward {
            self.price - gain
        } else {
            gain - self.price
        })
    }

    #[inline]
    fn ends(&self, is_forward: bool) -> (usize, usize) {
        if is_forward {
            (self.from, self.to)
        } else {
            (self.to, self.from)
        }
    }
}

#[derive(Clone, Default)]
struct Node {
    /// Each arc that touches it, and whether it is the arc's source.
    arcs: Vec<(usize, bool)>,
    excess: i64,
    potential: f64,
    /// The search that last reached it, how far away it was, and by which arc.
    search: usize,
    distance: f64,
    reached_by: (usize, bool),
}

pub struct Network {
    arcs: Vec<Arc>,
    nodes: Vec<Node>,
    searches: usize,
    /// Arcs left to examine. If they run out, the flows are near their own optimum but not conserved.
    budget: usize,
}

impl Network {
    pub fn new(nodes: usize) -> Self {
        Self {
            arcs: Vec::new(),
            nodes: vec![Node::default(); nodes],
            searches: 0,
            budget: 20_000_000,
        }
    }

    /// Returns the arc's position in the result. An arc with a pull needs a price.
    pub fn add(&mut self, from: usize, to: usize, price: f64, pull: f64) -> usize {
        let index = self.arcs.len();
        self.nodes[from].arcs.push((index, true));
        self.nodes[to].arcs.push((index, false));
        self.arcs.push(Arc {
            from,
            to,
            price,
            pull,
            flow: 0,
        });
        self.push(
            (index, true),
            if pull > 0.0 { (pull / price) as i64 } else { 0 },
        );
        self.budget += 2_000;
        index
    }

    /// The flow on each arc.
    pub fn solve(mut self) -> Vec<i64> {
        const TOLERANCE: f64 = 1e-7;
        let largest = self
            .arcs
            .iter()
            .map(|arc| arc.flow)
            .max()
            .unwrap_or(0)
            .max(1);
        for step in (0..=largest.ilog2()).rev().map(|power| 1 << power) {
            // Halving the step leaves each arc at most one step from its optimum.
            for way in (0..self.arcs.len()).flat_map(|arc| [(arc, true), (arc, false)]) {
                if self
                    .reduced_cost(way, step)
                    .is_some_and(|cost| cost < -TOLERANCE)
                {
                    self.push(way, step);
                }
            }
            let mut wanted: i64 = self
                .nodes
                .iter()
                .map(|node| (-node.excess / step).max(0))
                .sum();
            for source in 0..self.nodes.len() {
                while wanted > 0 && self.nodes[source].excess >= step && self.send(source, step) {
                    wanted -= 1;
                }
            }
        }
        self.arcs.into_iter().map(|arc| arc.flow).collect()
    }

    #[inline]
    fn reduced_cost(&self, (arc, is_forward): (usize, bool), step: i64) -> Option<f64> {
        let (from, to) = self.arcs[arc].ends(is_forward);
        Some(
            self.arcs[arc].unit_cost(step, is_forward)? + self.nodes[from].potential
                - self.nodes[to].potential,
        )
    }

    fn push(&mut self, (arc, is_forward): (usize, bool), amount: i64) {
        let (from, to) = self.arcs[arc].ends(is_forward);
        self.arcs[arc].flow += if is_forward { amount } else { -amount };
        self.nodes[from].excess -= amount;
        self.nodes[to].excess += amount;
    }

    /// Sends one step along the cheapest path to a node that lacks one. False if there is none.
    fn send(&mut self, source: usize, step: i64) -> bool {
        self.searches += 1;
        (self.nodes[source].search, self.nodes[source].distance) = (self.searches, 0.0);
        // The bits of a float that is not negative order as it does. Among equals, the first found goes first.
        let (mut queue, mut settled, mut found) = (
            BinaryHeap::from([Reverse((0_u64, 0_usize, source))]),
            Vec::new(),
            0,
        );
        while let Some(Reverse((bits, _, node))) = queue.pop().filter(|_| self.budget > 0) {
            let distance = f64::from_bits(bits);
            if distance > self.nodes[node].distance {
                continue;
            }
            if self.nodes[node].excess <= -step {
                settled.into_iter().for_each(|earlier: usize| {
                    self.nodes[earlier].potential += self.nodes[earlier].distance - distance
                });
                let mut at = node;
                while at != source {
                    let way = self.nodes[at].reached_by;
                    self.push(way, step);
                    at = self.arcs[way.0].ends(way.1).0;
                }
                return true;
            }
            settled.push(node);
            self.budget = self.budget.saturating_sub(self.nodes[node].arcs.len());
            for position in 0..self.nodes[node].arcs.len() {
                let way = self.nodes[node].arcs[position];
                let Some(cost) = self.reduced_cost(way, step) else {
                    continue;
                };
                let (further, next) = (
                    if cost > 0.0 {
                        distance + cost
                    } else {
                        distance
                    },
                    self.arcs[way.0].ends(way.1).1,
                );
                let reached = &mut self.nodes[next];
                if reached.search != self.searches || further < reached.distance {
                    (reached.search, reached.distance, reached.reached_by) =
                        (self.searches, further, way);
                    found += 1;
                    queue.push(Reverse((further.to_bits(), found, next)));
                }
            }
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Arcs in a ring carry one flow, and `(3 + 7) x - (900 + 100) ln x` is least at 100.
    #[test]
    fn pools_arcs_that_must_carry_the_same_flow() {
        let mut network = Network::new(2);
        network.add(0, 1, 3.0, 900.0);
        network.add(1, 0, 7.0, 100.0);
        let flows = network.solve();
        assert!(
            flows[0] == flows[1] && (99..=100).contains(&flows[0]),
            "{flows:?}"
        );
    }

    /// With `x = a + b`, the least of `x - 6000 ln x + a - 3000 ln a + b - 1000 ln b` has `a = 3 b` and `x = 5000`.
    #[test]
    fn splits_flow_between_branches() {
        let mut network = Network::new(2);
        network.add(0, 1, 1.0, 6000.0);
        network.add(1, 0, 1.0, 3000.0);
        network.add(1, 0, 1.0, 1000.0);
        let flows = network.solve();
        assert_eq!(flows[0], flows[1] + flows[2]);
        assert!(
            (flows[1] - 3750).abs() <= 1 && (flows[2] - 1250).abs() <= 1,
            "{flows:?}"
        );
    }
}
