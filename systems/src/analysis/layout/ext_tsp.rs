//! Orders the blocks of a function by the ext-TSP score, of Newell and Pupyrev's "Improved Basic
//! Block Reordering".
//!
//! Each execution of an edge scores 1 if it falls through, and up to 0.1 if it jumps, the less the
//! further. So with the edges A→B 10 times and A→C 90 times, the order A C B scores about 91, and
//! A B C about 19. The weights and limits are those that llvm-bolt uses.

use super::chains::{Chains, Gain, Merge, Piece, Shape, Transfer};

/// A fall-through from a block with one successor also saves a jump instruction.
const ONLY_SUCCESSOR_WEIGHT: f64 = 1.05;
const JUMP_WEIGHT: f64 = 0.1;
/// The distances, in bytes, at which a jump scores nothing.
const FORWARD_REACH: f64 = 1024.0;
const BACKWARD_REACH: f64 = 640.0;

const MAX_CHAIN_BLOCKS: usize = 512;
/// A chain that is this many times denser than another does not take it in.
const MAX_DENSITY_RATIO: f64 = 100.0;
/// Past either limit, a host is cut only where its guest would fall through. The second keeps the
/// time down in interpreters, where every block leads to every other.
const MAX_FREELY_CUT_BLOCKS: usize = 128;
const MAX_FREELY_CUT_EDGES: usize = 512;

const ENTRY: usize = 0;

/// A block that ran, or the entry.
pub struct FlowBlock {
    pub piece: Piece,
    /// How many blocks follow it, itself and those that never ran included.
    pub successors: usize,
    /// The block that must follow: its only successor, which has no other predecessor.
    pub glued_to: Option<usize>,
}

/// The first block is the entry, and stays first. Each edge leaves at the end of its block.
pub fn order(blocks: &[FlowBlock], edges: Vec<Transfer>) -> Vec<usize> {
    let pieces: Vec<Piece> = blocks.iter().map(|block| block.piece).collect();
    let mut chains = Chains::new(&pieces, edges);
    for (block, flow) in blocks.iter().enumerate() {
        if let Some(next) = flow.glued_to {
            append_if_ends_meet(&mut chains, block, next);
        }
    }

    let scorer = Scorer { blocks };
    chains.merge_greedily(|chains, host, guest| scorer.best_merge(chains, host, guest));

    // The limits on size and density leave some fall-throughs open.
    let mut edges = chains.transfers.clone();
    edges.sort_by(|left, right| right.count.total_cmp(&left.count));
    for edge in edges {
        append_if_ends_meet(&mut chains, edge.from, edge.to);
    }

    let mut ordered = chains.into_densest_first();
    ordered.sort_by_key(|chain| chain[0] != ENTRY);
    ordered.concat()
}

fn append_if_ends_meet(chains: &mut Chains, from: usize, to: usize) {
    let host = chains.chain_of(from);
    let guest = chains.chain_of(to);
    if host != guest
        && to != ENTRY
        && chains.chain(host).pieces.last() == Some(&from)
        && chains.chain(guest).pieces[0] == to
    {
        chains.apply(chains.appending(host, guest));
    }
}

struct Scorer<'a> {
    blocks: &'a [FlowBlock],
}

impl Scorer<'_> {
    fn best_merge(&self, chains: &Chains, host: usize, guest: usize) -> Option<Gain> {
        if !may_merge(chains, host, guest) {
            return None;
        }
        let between = chains.between(host, guest);
        let inner = &chains.chain(host).inner;
        let appending = chains.appending(host, guest);

        let mut best = None;
        if keeps_entry_first(chains, appending) {
            let gain = Gain {
                merge: appending,
                amount: self.score(chains, appending, between),
            };
            gain.replace_if_better(&mut best);
        }

        let mut merges = self.merges_with_cuts(chains, host, guest);
        merges.retain(|merge| keeps_entry_first(chains, *merge));
        if merges.is_empty() {
            return best;
        }
        let inner_before = self.score(chains, appending, inner);
        for merge in merges {
            let after = self.score(chains, merge, between) + self.score(chains, merge, inner);
            let amount = after - inner_before;
            Gain { merge, amount }.replace_if_better(&mut best);
        }
        best
    }

    fn merges_with_cuts(&self, chains: &Chains, host: usize, guest: usize) -> Vec<Merge> {
        let host_blocks = &chains.chain(host).pieces;
        let guest_blocks = &chains.chain(guest).pieces;
        let mut merges = Vec::new();
        let mut add = |cut: usize, shapes: &[Shape]| {
            let is_inside = 0 < cut && cut < host_blocks.len();
            if is_inside && self.blocks[host_blocks[cut - 1]].glued_to.is_none() {
                merges.extend(shapes.iter().map(|&shape| Merge {
                    host,
                    guest,
                    cut,
                    shape,
                }));
            }
        };

        for edge in chains.between(host, guest) {
            let Transfer { from, to, .. } = chains.transfers[*edge];
            if guest_blocks.first() == Some(&to) {
                let shapes = [Shape::HeadGuestTail, Shape::TailHeadGuest];
                add(chains.position_of(from) + 1, &shapes);
            }
            if guest_blocks.last() == Some(&from) {
                let shapes = [Shape::HeadGuestTail, Shape::GuestTailHead];
                add(chains.position_of(to), &shapes);
            }
        }
        for cut in cuts_without_fall_through(chains, host) {
            let every_shape = [
                Shape::HeadGuestTail,
                Shape::GuestTailHead,
                Shape::TailHeadGuest,
            ];
            add(cut, &every_shape);
        }
        merges
    }

    fn score(&self, chains: &Chains, merge: Merge, edges: &[usize]) -> f64 {
        let arrangement = chains.arrange(merge);
        let mut score = 0.0;
        for edge in edges {
            let edge = &chains.transfers[*edge];
            let distance = arrangement.distance(edge);
            score += edge.count * weight(distance, self.blocks[edge.from].successors);
        }
        score
    }
}

fn weight(distance: i64, successors: usize) -> f64 {
    let nearness = |reach: f64| (1.0 - distance.abs() as f64 / reach).max(0.0);
    match distance {
        0 if successors == 1 => ONLY_SUCCESSOR_WEIGHT,
        0 => 1.0,
        1.. => JUMP_WEIGHT * nearness(FORWARD_REACH),
        ..0 => JUMP_WEIGHT * nearness(BACKWARD_REACH),
    }
}

fn may_merge(chains: &Chains, host: usize, guest: usize) -> bool {
    let host = chains.chain(host);
    let guest = chains.chain(guest);
    let ratio = host.density() / guest.density();
    host.pieces.len() + guest.pieces.len() < MAX_CHAIN_BLOCKS
        && ratio.max(ratio.recip()) <= MAX_DENSITY_RATIO
}

fn keeps_entry_first(chains: &Chains, merge: Merge) -> bool {
    let holds_entry = [merge.host, merge.guest].contains(&chains.chain_of(ENTRY));
    !holds_entry || chains.arrange(merge).start_of(ENTRY) == 0
}

fn cuts_without_fall_through(chains: &Chains, host: usize) -> Vec<usize> {
    let host = chains.chain(host);
    if host.pieces.len() > MAX_FREELY_CUT_BLOCKS || host.inner.len() > MAX_FREELY_CUT_EDGES {
        return Vec::new();
    }
    let mut is_fallen_into = [false; MAX_FREELY_CUT_BLOCKS];
    for edge in &host.inner {
        let edge = &chains.transfers[*edge];
        if chains.offset_of(edge.from) + edge.offset == chains.offset_of(edge.to) {
            is_fallen_into[chains.position_of(edge.to)] = true;
        }
    }
    let cuts = 1..host.pieces.len();
    cuts.filter(|cut| !is_fallen_into[*cut]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Blocks of 16 bytes, with edges as (from, to, count).
    fn order_of(counts: &[f64], edges: &[(usize, usize, f64)]) -> Vec<usize> {
        const SIZE: u64 = 16;
        let block = |(index, &count): (usize, &f64)| FlowBlock {
            piece: Piece { size: SIZE, count },
            successors: edges.iter().filter(|edge| edge.0 == index).count(),
            glued_to: None,
        };
        let edge = |&(from, to, count): &(usize, usize, f64)| Transfer {
            from,
            offset: SIZE,
            to,
            count,
        };
        let blocks: Vec<_> = counts.iter().enumerate().map(block).collect();
        order(&blocks, edges.iter().map(edge).collect())
    }

    #[test]
    fn the_likely_side_of_a_diamond_falls_through() {
        let edges = [(0, 1, 10.0), (0, 2, 90.0), (1, 3, 10.0), (2, 3, 90.0)];
        assert_eq!(order_of(&[100.0, 10.0, 90.0, 100.0], &edges), [0, 2, 3, 1]);
    }

    /// In either order 100 executions fall through, but those from the body weigh 1.05.
    #[test]
    fn a_loop_is_rotated_so_that_its_body_needs_no_jump() {
        let edges = [(0, 1, 1.0), (1, 2, 99.0), (2, 1, 99.0), (1, 3, 1.0)];
        assert_eq!(order_of(&[1.0, 100.0, 99.0, 1.0], &edges), [0, 2, 1, 3]);
    }

    #[test]
    fn the_entry_stays_first_though_a_loop_leads_back_to_it() {
        let edges = [(0, 1, 10.0), (1, 0, 1000.0)];
        assert_eq!(order_of(&[1000.0, 1000.0], &edges), [0, 1]);
    }
}
