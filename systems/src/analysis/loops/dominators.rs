//! Dominators, by the semi-NCA algorithm of Georgiadis, without recursion: a function can have a million blocks.

const NONE: u32 = u32::MAX;

/// For each node, the nodes that its edges lead to.
pub struct Adjacency {
    starts: Vec<u32>,
    targets: Vec<u32>,
}

impl Adjacency {
    pub fn new(nodes: usize, edges: impl Iterator<Item = (u32, u32)> + Clone) -> Self {
        let mut starts = vec![0; nodes + 2];
        edges
            .clone()
            .for_each(|(from, _)| starts[from as usize + 2] += 1);
        (2..starts.len()).for_each(|node| starts[node] += starts[node - 1]);
        let mut targets = vec![0; starts[nodes + 1] as usize];
        for (from, to) in edges {
            targets[starts[from as usize + 1] as usize] = to;
            starts[from as usize + 1] += 1;
        }
        Self { starts, targets }
    }

    #[inline]
    pub fn of(&self, node: u32) -> &[u32] {
        &self.targets[self.starts[node as usize] as usize..self.starts[node as usize + 1] as usize]
    }

    fn len(&self) -> usize {
        self.starts.len() - 2
    }
}

pub struct Dominators {
    /// The reachable nodes in depth-first order, so that a node comes after its dominators.
    pub order: Vec<u32>,
    /// By node: the range that its subtree takes in a walk of the dominator tree. Empty if unreachable.
    spans: Vec<(u32, u32)>,
}

impl Dominators {
    pub fn new(root: u32, successors: &Adjacency, predecessors: &Adjacency) -> Self {
        let (mut number, mut order, mut parent) =
            (vec![NONE; successors.len()], Vec::new(), Vec::new());
        let mut pending = vec![(root, 0)];
        while let Some((node, from)) = pending.pop() {
            if number[node as usize] == NONE {
                number[node as usize] = order.len() as u32;
                pending.extend(successors.of(node).iter().map(|next| (*next, order.len())));
                order.push(node);
                parent.push(from);
            }
        }
        // From here on nodes go by their depth-first number. `least` is the least semidominator on the way to `ancestor`.
        let (mut ancestor, mut semi): (_, Vec<usize>) =
            (parent.clone(), (0..order.len()).collect());
        let (mut least, mut path) = (semi.clone(), Vec::new());
        for node in (1..order.len()).rev() {
            let reachable = predecessors
                .of(order[node])
                .iter()
                .map(|it| number[*it as usize])
                .filter(|it| *it != NONE);
            for source in reachable.map(|source| source as usize) {
                path.extend(
                    std::iter::successors(Some(source), |at| Some(ancestor[*at]))
                        .take_while(|at| ancestor[*at] > node),
                );
                for at in path.drain(..).rev() {
                    (least[at], ancestor[at]) =
                        (least[at].min(least[ancestor[at]]), ancestor[ancestor[at]]);
                }
                semi[node] = semi[node].min(least[source]);
            }
            least[node] = semi[node];
        }
        let mut immediate = parent;
        for node in 1..order.len() {
            while immediate[node] > semi[node] {
                immediate[node] = immediate[immediate[node]];
            }
        }
        let mut sizes = vec![1; order.len()];
        (1..order.len())
            .rev()
            .for_each(|node| sizes[immediate[node]] += sizes[node]);
        let (mut spans, mut next_free) =
            (vec![(NONE, NONE); successors.len()], vec![1; order.len()]);
        spans[root as usize] = (0, sizes[0]);
        for node in 1..order.len() {
            let start = next_free[immediate[node]];
            next_free[immediate[node]] += sizes[node];
            (spans[order[node] as usize], next_free[node]) =
                ((start, start + sizes[node]), start + 1);
        }
        Self { order, spans }
    }

    #[inline]
    pub fn dominates(&self, above: u32, below: u32) -> bool {
        let (start, end) = self.spans[above as usize];
        (start..end).contains(&self.spans[below as usize].0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// By definition: `above` dominates a reachable node that cannot be reached without it.
    #[test]
    fn agrees_with_the_definition_on_random_graphs() {
        const NODES: u32 = 9;
        let mut seed = 1_u64;
        let mut random = || {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (seed >> 33) as u32 % NODES
        };
        for _ in 0..500 {
            let edges: Vec<(u32, u32)> = (0..15).map(|_| (random(), random())).collect();
            let reachable_without = |removed: u32| {
                let mut reached = vec![false; NODES as usize];
                reached[0] = removed != 0;
                for (from, to) in edges.iter().cycle().take(edges.len() * NODES as usize) {
                    reached[*to as usize] |= reached[*from as usize] && *to != removed;
                }
                reached
            };
            let successors = Adjacency::new(NODES as usize, edges.iter().copied());
            let predecessors =
                Adjacency::new(NODES as usize, edges.iter().map(|(from, to)| (*to, *from)));
            let (dominators, reachable) = (
                Dominators::new(0, &successors, &predecessors),
                reachable_without(NODES),
            );
            for (above, below) in
                (0..NODES).flat_map(|above| (0..NODES as usize).map(move |below| (above, below)))
            {
                let expected = reachable[below] && !reachable_without(above)[below];
                assert_eq!(
                    dominators.dominates(above, below as u32),
                    expected,
                    "{above} over {below} in {edges:?}"
                );
            }
        }
    }
}
