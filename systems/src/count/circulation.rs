//! Minimum-cost circulation with convex costs, by capacity scaling (Ahuja, Magnanti and Orlin,
//! chapter 14).
//!
//! # The model
//!
//! Each arc carries a whole flow `x >= 0`, at a cost of `a x - b ln(x + 1/2)`, or else of
//! `a |x - c|`. The task is to find the cheapest flows such that as much leaves each node as enters
//! it.
//!
//! Each arc starts at its own optimum, near `b / a`. That leaves some nodes with an excess and
//! others with a deficit. Flow is then moved from the former to the latter along the cheapest
//! paths, in steps that halve from about the largest flow down to 1. A path may follow an arc,
//! which adds to its flow, or go against it, which takes flow back. Node potentials keep the cost
//! of either from being negative, so Dijkstra's algorithm finds the paths.
//!
//! # An example
//!
//! ```text
//!     ---- 3 x - 900 ln x --->
//!   A                          B
//!     <--- 7 x - 100 ln x ----
//! ```
//!
//! The upper arc starts at 300 and the lower at 14, so B has an excess of 286. Each step from B to
//! A either takes flow back from the upper arc or adds it to the lower, whichever costs less. They
//! meet at about 100, where the sum `10 x - 1000 ln x` is least.

use super::frontier::SearchFrontier;

/// How many arcs the path searches may examine in all: this many, and more for each arc.
const BASE_BUDGET: usize = 20_000_000;
const BUDGET_PER_ARC: usize = 2_000;
/// A reduced cost that is negative by less than this is a rounding error.
const COST_TOLERANCE: f64 = 1e-7;

/// Carrying `x` costs `linear * x`, less a saving that grows ever more slowly.
#[derive(Clone, Copy)]
pub struct ArcCost {
    linear: f64,
    saving: Saving,
}

#[derive(Clone, Copy)]
enum Saving {
    None,
    /// This times `ln(x + 1/2)`.
    Logarithmic(f64),
    /// Twice the linear cost, for each unit up to this many.
    UpTo(i64),
}

impl ArcCost {
    pub const fn linear(linear: f64) -> Self {
        let saving = Saving::None;
        Self { linear, saving }
    }

    /// `rate * x - observed * ln(x + 1/2)`. The rate must be positive.
    pub fn poisson(rate: f64, observed: f64) -> Self {
        if observed == 0.0 {
            return Self::linear(rate);
        }
        Self {
            linear: rate,
            saving: Saving::Logarithmic(observed),
        }
    }

    /// `weight * |x - target|`.
    pub const fn distance_from(target: i64, weight: f64) -> Self {
        Self {
            linear: weight,
            saving: Saving::UpTo(target),
        }
    }

    /// About the cheapest flow for an arc on its own.
    fn optimum(self) -> i64 {
        match self.saving {
            Saving::None => 0,
            Saving::Logarithmic(observed) => (observed / self.linear) as i64,
            Saving::UpTo(target) => target,
        }
    }

    /// By how much the saving lowers the cost of each unit from `flow` to `flow + step`.
    #[inline]
    fn saving_per_unit(self, flow: i64, step: i64) -> f64 {
        let saved = match self.saving {
            Saving::None => return 0.0,
            Saving::Logarithmic(observed) => observed * (step as f64 / (flow as f64 + 0.5)).ln_1p(),
            Saving::UpTo(target) => 2.0 * self.linear * (target - flow).clamp(0, step) as f64,
        };
        saved / step as f64
    }
}

struct NetworkArc {
    from: usize,
    to: usize,
    cost: ArcCost,
    flow: i64,
}

/// A way to move flow: along an arc, or back against it.
#[derive(Clone, Copy, Default)]
struct ResidualArc {
    arc: usize,
    is_forward: bool,
}

impl ResidualArc {
    fn forward(arc: usize) -> Self {
        Self {
            arc,
            is_forward: true,
        }
    }

    fn backward(arc: usize) -> Self {
        Self {
            arc,
            is_forward: false,
        }
    }
}

#[derive(Clone, Default)]
struct NetworkNode {
    leaving: Vec<ResidualArc>,
    /// The flow in, less the flow out.
    excess: i64,
    potential: f64,
    /// The search that last reached it. `distance` and `reached_by` hold for that search alone, so
    /// nothing needs clearing between searches.
    last_search: usize,
    distance: f64,
    reached_by: ResidualArc,
}

pub struct Network {
    arcs: Vec<NetworkArc>,
    nodes: Vec<NetworkNode>,
    /// The number of the current search.
    search: usize,
    /// How many more arcs may be examined. If it runs out, the flows are each near their own
    /// optimum, but are not conserved.
    budget: usize,
}

impl Network {
    pub fn new(nodes: usize) -> Self {
        Self {
            arcs: Vec::new(),
            nodes: vec![NetworkNode::default(); nodes],
            search: 0,
            budget: BASE_BUDGET,
        }
    }

    /// Returns the arc's position in the result of [`Self::solve`].
    pub fn add_arc(&mut self, from: usize, to: usize, cost: ArcCost) -> usize {
        let arc = self.arcs.len();
        self.nodes[from].leaving.push(ResidualArc::forward(arc));
        self.nodes[to].leaving.push(ResidualArc::backward(arc));
        self.arcs.push(NetworkArc {
            from,
            to,
            cost,
            flow: 0,
        });
        self.move_flow(ResidualArc::forward(arc), cost.optimum());
        self.budget += BUDGET_PER_ARC;
        arc
    }

    pub fn arc_count(&self) -> usize {
        self.arcs.len()
    }

    /// The flow on each arc.
    pub fn solve(mut self) -> Vec<i64> {
        let largest_flow = self.arcs.iter().map(|arc| arc.flow).max().unwrap_or(0);
        for power in (0..=largest_flow.max(1).ilog2()).rev() {
            let step = 1 << power;
            self.remove_negative_costs(step);
            self.move_excesses(step);
        }
        self.arcs.into_iter().map(|arc| arc.flow).collect()
    }

    /// Halving the step leaves each arc at most one step from its optimum, so one move is enough.
    fn remove_negative_costs(&mut self, step: i64) {
        for arc in 0..self.arcs.len() {
            for residual in [ResidualArc::forward(arc), ResidualArc::backward(arc)] {
                let cost = self.reduced_cost(residual, step);
                if cost.is_some_and(|cost| cost < -COST_TOLERANCE) {
                    self.move_flow(residual, step);
                }
            }
        }
    }

    /// Moves whole steps from the nodes with an excess to those with a deficit.
    fn move_excesses(&mut self, step: i64) {
        let deficit_in_steps = |node: &NetworkNode| (-node.excess / step).max(0);
        let mut missing_steps: i64 = self.nodes.iter().map(deficit_in_steps).sum();
        for source in 0..self.nodes.len() {
            while missing_steps > 0 && self.nodes[source].excess >= step {
                let Some(sink) = self.find_nearest_deficit(source, step) else {
                    break;
                };
                self.move_along_path(source, sink, step);
                missing_steps -= 1;
            }
        }
    }

    /// Dijkstra's search for the nearest node that lacks a step. Leaves the path to it in
    /// `reached_by`, and updates the potentials so that the path's reduced cost is zero.
    fn find_nearest_deficit(&mut self, source: usize, step: i64) -> Option<usize> {
        self.search += 1;
        self.nodes[source].last_search = self.search;
        self.nodes[source].distance = 0.0;
        let mut frontier = SearchFrontier::default();
        frontier.push(source, 0.0);

        let mut settled = Vec::new();
        while self.budget > 0 {
            let (node, distance) = frontier.pop()?;
            let has_shorter_path = distance > self.nodes[node].distance;
            if has_shorter_path {
                continue;
            }
            if self.nodes[node].excess <= -step {
                self.update_potentials(&settled, distance);
                return Some(node);
            }
            settled.push(node);
            self.relax_arcs(node, distance, step, &mut frontier);
        }
        None
    }

    /// Queues each neighbour to which the path through `node` is the shortest so far.
    #[inline]
    fn relax_arcs(&mut self, node: usize, distance: f64, step: i64, frontier: &mut SearchFrontier) {
        let arc_count = self.nodes[node].leaving.len();
        self.budget = self.budget.saturating_sub(arc_count);
        for index in 0..arc_count {
            let residual = self.nodes[node].leaving[index];
            let Some(cost) = self.reduced_cost(residual, step) else {
                continue;
            };
            // Rounding can leave a reduced cost just below zero.
            let new_distance = if cost > 0.0 {
                distance + cost
            } else {
                distance
            };

            let (_, head) = self.ends(residual);
            let neighbour = &mut self.nodes[head];
            if neighbour.last_search != self.search || new_distance < neighbour.distance {
                neighbour.last_search = self.search;
                neighbour.distance = new_distance;
                neighbour.reached_by = residual;
                frontier.push(head, new_distance);
            }
        }
    }

    fn update_potentials(&mut self, settled: &[usize], sink_distance: f64) {
        for &index in settled {
            let node = &mut self.nodes[index];
            node.potential += node.distance - sink_distance;
        }
    }

    fn move_along_path(&mut self, source: usize, sink: usize, step: i64) {
        let mut node = sink;
        while node != source {
            let residual = self.nodes[node].reached_by;
            self.move_flow(residual, step);
            let (tail, _) = self.ends(residual);
            node = tail;
        }
    }

    fn move_flow(&mut self, residual: ResidualArc, amount: i64) {
        let (tail, head) = self.ends(residual);
        self.arcs[residual.arc].flow += if residual.is_forward { amount } else { -amount };
        self.nodes[tail].excess -= amount;
        self.nodes[head].excess += amount;
    }

    /// The cost per unit of moving a step, adjusted by the potentials of the two ends.
    #[inline]
    fn reduced_cost(&self, residual: ResidualArc, step: i64) -> Option<f64> {
        let (tail, head) = self.ends(residual);
        let cost = self.unit_cost(residual, step)?;
        Some(cost + self.nodes[tail].potential - self.nodes[head].potential)
    }

    /// The cost per unit of moving a step; `None` if there is not that much flow to take back.
    #[inline]
    fn unit_cost(&self, residual: ResidualArc, step: i64) -> Option<f64> {
        let NetworkArc { cost, flow, .. } = self.arcs[residual.arc];
        if residual.is_forward {
            Some(cost.linear - cost.saving_per_unit(flow, step))
        } else if flow >= step {
            Some(cost.saving_per_unit(flow - step, step) - cost.linear)
        } else {
            None
        }
    }

    /// The node that moved flow leaves, and the one that it reaches.
    #[inline]
    fn ends(&self, residual: ResidualArc) -> (usize, usize) {
        let arc = &self.arcs[residual.arc];
        if residual.is_forward {
            (arc.from, arc.to)
        } else {
            (arc.to, arc.from)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cost(linear: f64, logarithmic: f64) -> ArcCost {
        ArcCost::poisson(linear, logarithmic)
    }

    /// The example at the top of this file.
    #[test]
    fn pools_arcs_that_must_carry_the_same_flow() {
        let mut network = Network::new(2);
        network.add_arc(0, 1, cost(3.0, 900.0));
        network.add_arc(1, 0, cost(7.0, 100.0));

        let flows = network.solve();

        assert_eq!(flows[0], flows[1]);
        assert!((99..=100).contains(&flows[0]), "{flows:?}");
    }

    /// With `x = a + b`, the least of `x - 6000 ln x + a - 3000 ln a + b - 1000 ln b` has `a = 3 b`
    /// and `x = 5000`.
    #[test]
    fn splits_flow_between_branches() {
        let mut network = Network::new(2);
        network.add_arc(0, 1, cost(1.0, 6000.0));
        network.add_arc(1, 0, cost(1.0, 3000.0));
        network.add_arc(1, 0, cost(1.0, 1000.0));

        let flows = network.solve();

        assert_eq!(flows[0], flows[1] + flows[2]);
        assert!((flows[1] - 3750).abs() <= 1, "{flows:?}");
        assert!((flows[2] - 1250).abs() <= 1, "{flows:?}");
    }
}
