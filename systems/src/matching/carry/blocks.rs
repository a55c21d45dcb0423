//! Matches the blocks of a function that has changed.
//!
//! Two blocks are alike if they share features, and a rare feature weighs more. Matching starts at
//! the pairs that are far more alike than either is to any other block. Each match then speaks for
//! its neighbours, so that blocks which all look the same are told apart by where they lie. The
//! best candidate is always taken next.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use dynoscope_schemas::{Address, Flow, Instruction};
use rustc_hash::FxHashMap;

use super::describer::Describer;
use super::features::{Features, shared};
use super::old::OldFunction;
use super::places::{FunctionPlaces, Place};
use super::shape;
use crate::cfg::Graph;

/// A feature of more blocks than this suggests no pairs by itself.
const MOST_BLOCKS_OF_RARE_FEATURE: usize = 12;
/// Neighbours are not tried all against all where there are more pairs, as after a `switch`.
const MOST_NEIGHBOUR_PAIRS: usize = 100;
/// The weight of a feature that only one build has. It says more of the edit than of the block.
const ONE_SIDED_WEIGHT: f64 = 1.0;
/// How much of a rival's likeness counts against a pair, and how much its neighbours count for it.
const RIVAL_WEIGHT: f64 = 0.6;
const NEIGHBOUR_WEIGHT: f64 = 0.6;
const LEAST_SCORE: f64 = 0.25;

pub struct MatchedBlocks {
    pub places: FunctionPlaces,
    /// How alike the blocks are to their closest ones, weighted by what they executed; 0 to 1.
    pub likeness: f64,
}

pub fn match_blocks(
    old_side: &Describer,
    old: &OldFunction,
    new_side: &Describer,
    new: &Graph,
) -> MatchedBlocks {
    let mut matcher = BlockMatcher::new(
        BlockSet::of(old_side, &old.graph),
        BlockSet::of(new_side, new),
    );
    matcher.propose_by_features();
    matcher.propose(0, 0);
    matcher.accept_best_first();

    let mut places = Vec::with_capacity(old.graph.code.len());
    let mut near = 0;
    for (block, state) in matcher.old.blocks.iter().enumerate() {
        let closest = state.closest.map(|(_, closest)| closest);
        near = state.partner.or(closest).unwrap_or(near);
        let old_code = old.graph.instructions_of(block);
        let new_code = new.instructions_of(near);
        let is_same = || {
            shape::of_block(old_side.binary, old_code) == shape::of_block(new_side.binary, new_code)
        };
        let is_unchanged = state.partner.is_some() && is_same();
        let confidence = state
            .partner
            .map_or(0.0, |new| matcher.confidence(block, new));
        for (index, instruction) in old_code.iter().enumerate() {
            places.push(Place {
                old: instruction.address(),
                new: align(old_code, index, new_code),
                confidence: confidence as f32,
                is_anchor: state.partner.is_some() && index == 0,
                is_unchanged,
            });
        }
    }
    MatchedBlocks {
        likeness: matcher.weighted_likeness(old),
        places: FunctionPlaces {
            places,
            is_copy: false,
        },
    }
}

/// The instruction of a new block that stands for the one at `index` of an old block. Calls and
/// branches go to the same one of their kind, and the others to about the same position.
fn align(old: &[Instruction], index: usize, new: &[Instruction]) -> Address {
    let flow = old[index].flow();
    if flow != Flow::Next {
        let earlier = old[..index].iter().filter(|one| one.flow() == flow).count();
        if let Some(same) = new.iter().filter(|one| one.flow() == flow).nth(earlier) {
            return same.address();
        }
    }
    new[index * new.len() / old.len()].address()
}

/// The blocks of one build.
struct BlockSet {
    blocks: Vec<BlockState>,
}

#[derive(Default)]
struct BlockState {
    features: Features,
    weight: f64,
    /// Its successors, and its predecessors.
    neighbours: [Vec<usize>; 2],
    /// The most alike block of the other build, with that likeness.
    closest: Option<(f64, usize)>,
    second_likeness: f64,
    partner: Option<usize>,
}

impl BlockSet {
    fn of(describer: &Describer, graph: &Graph) -> Self {
        let describe = |block| BlockState {
            features: describer.block(graph.instructions_of(block), &graph.code),
            ..BlockState::default()
        };
        let mut blocks: Vec<BlockState> = (0..graph.blocks.len()).map(describe).collect();
        for edge in graph.edges.iter() {
            let to = past_jumps(graph, &blocks, edge.to as usize);
            let from = edge.from as usize;
            if !blocks[from].features.is_empty() {
                blocks[from].neighbours[0].push(to);
                blocks[to].neighbours[1].push(from);
            }
        }
        Self { blocks }
    }
}

/// A block with nothing but a jump or padding is an accident of layout, so edges lead through it.
fn past_jumps(graph: &Graph, blocks: &[BlockState], mut block: usize) -> usize {
    const MOST_JUMPS: usize = 3;
    for _ in 0..MOST_JUMPS {
        match graph.edges.leaving(block) {
            [only] if blocks[block].features.is_empty() => block = only.to as usize,
            _ => break,
        }
    }
    block
}

impl BlockState {
    fn note_likeness(&mut self, likeness: f64, other: usize) {
        match self.closest {
            Some((best, _)) if best >= likeness => {
                self.second_likeness = self.second_likeness.max(likeness);
            }
            previous => {
                self.second_likeness = previous.map_or(0.0, |(best, _)| best);
                self.closest = Some((likeness, other));
            }
        }
    }

    /// The likeness of the most alike block besides `other`.
    fn rival_likeness(&self, other: usize) -> f64 {
        match self.closest {
            Some((best, closest)) if closest != other => best,
            _ => self.second_likeness,
        }
    }
}

/// The blocks that have one feature.
#[derive(Default)]
struct Holders {
    olds: Vec<usize>,
    news: Vec<usize>,
    weight: f64,
}

struct BlockMatcher {
    old: BlockSet,
    new: BlockSet,
    holders: FxHashMap<u64, Holders>,
    /// The bits of a score that is not negative order as the score does. Ties go to the first.
    candidates: BinaryHeap<(u64, Reverse<(usize, usize)>)>,
}

impl BlockMatcher {
    fn new(mut old: BlockSet, mut new: BlockSet) -> Self {
        let mut holders: FxHashMap<u64, Holders> = FxHashMap::default();
        for (index, block) in old.blocks.iter().enumerate() {
            for feature in &block.features {
                holders.entry(*feature).or_default().olds.push(index);
            }
        }
        for (index, block) in new.blocks.iter().enumerate() {
            for feature in &block.features {
                holders.entry(*feature).or_default().news.push(index);
            }
        }

        let block_count = (old.blocks.len() + new.blocks.len()) as f64;
        for Holders { olds, news, weight } in holders.values_mut() {
            *weight = if olds.is_empty() || news.is_empty() {
                ONE_SIDED_WEIGHT
            } else {
                (block_count / (olds.len() + news.len()) as f64).ln_1p()
            };
        }
        for block in old.blocks.iter_mut().chain(&mut new.blocks) {
            block.weight = block.features.iter().map(|one| holders[one].weight).sum();
        }
        Self {
            old,
            new,
            holders,
            candidates: BinaryHeap::new(),
        }
    }

    fn propose_by_features(&mut self) {
        let mut pairs = Vec::new();
        for Holders { olds, news, .. } in self.holders.values() {
            if olds.len().max(news.len()) <= MOST_BLOCKS_OF_RARE_FEATURE {
                pairs.extend(all_pairs(olds, news));
            }
        }
        pairs.sort_unstable();
        pairs.dedup();

        for &(old, new) in &pairs {
            let likeness = self.likeness(old, new);
            self.old.blocks[old].note_likeness(likeness, new);
            self.new.blocks[new].note_likeness(likeness, old);
        }
        for (old, new) in pairs {
            self.propose(old, new);
        }
    }

    fn propose(&mut self, old: usize, new: usize) {
        if self.are_free(old, new) {
            let score = self.score(old, new);
            if score >= LEAST_SCORE {
                self.candidates.push((score.to_bits(), Reverse((old, new))));
            }
        }
    }

    fn accept_best_first(&mut self) {
        while let Some((_, Reverse((old, new)))) = self.candidates.pop() {
            if !self.are_free(old, new) {
                continue;
            }
            self.old.blocks[old].partner = Some(new);
            self.new.blocks[new].partner = Some(old);

            for direction in 0..2 {
                let olds = &self.old.blocks[old].neighbours[direction];
                let news = &self.new.blocks[new].neighbours[direction];
                if olds.len() * news.len() <= MOST_NEIGHBOUR_PAIRS {
                    for (old, new) in Vec::from_iter(all_pairs(olds, news)) {
                        self.propose(old, new);
                    }
                }
            }
        }
    }

    fn are_free(&self, old: usize, new: usize) -> bool {
        self.old.blocks[old].partner.is_none() && self.new.blocks[new].partner.is_none()
    }

    fn score(&self, old: usize, new: usize) -> f64 {
        let old_rival = self.old.blocks[old].rival_likeness(new);
        let new_rival = self.new.blocks[new].rival_likeness(old);
        self.likeness(old, new) - RIVAL_WEIGHT * old_rival.max(new_rival)
            + NEIGHBOUR_WEIGHT * self.support(old, new)
    }

    /// Of a pair that was matched, now that all its neighbours are.
    fn confidence(&self, old: usize, new: usize) -> f64 {
        self.likeness(old, new).midpoint(self.support(old, new))
    }

    fn likeness(&self, old: usize, new: usize) -> f64 {
        let old = &self.old.blocks[old];
        let new = &self.new.blocks[new];
        let common = shared(&old.features, &new.features);
        let weight: f64 = common.map(|feature| self.holders[&feature].weight).sum();
        2.0 * weight / (old.weight + new.weight).max(f64::MIN_POSITIVE)
    }

    /// The share of their neighbours that are matched with each other, 0 to 1. The two entries
    /// have the callers in common.
    fn support(&self, old: usize, new: usize) -> f64 {
        if (old, new) == (0, 0) {
            return 1.0;
        }
        let mut support = 0.0;
        for direction in 0..2 {
            let olds = &self.old.blocks[old].neighbours[direction];
            let news = &self.new.blocks[new].neighbours[direction];
            if olds.len() * news.len() <= MOST_NEIGHBOUR_PAIRS {
                let partners = olds.iter().filter_map(|one| self.old.blocks[*one].partner);
                let agreeing = partners.filter(|partner| news.contains(partner)).count();
                support += agreeing as f64 / (olds.len() + news.len()).max(1) as f64;
            }
        }
        support.min(1.0)
    }

    /// A function that executed nothing of its own is judged by all its blocks alike.
    fn weighted_likeness(&self, function: &OldFunction) -> f64 {
        let mut alike = 0.0;
        let mut whole = 0.0;
        for (index, block) in self.old.blocks.iter().enumerate() {
            let executions = function.block_counts[index].executions as f64;
            let weight = (executions + 1e-3) * block.features.len() as f64;
            let to_partner = block.partner.map_or(0.0, |new| self.likeness(index, new));
            let to_closest = block.closest.map_or(0.0, |(likeness, _)| likeness);
            alike += weight * to_partner.max(to_closest);
            whole += weight;
        }
        alike / whole.max(f64::MIN_POSITIVE)
    }
}

fn all_pairs<'a>(
    olds: &'a [usize],
    news: &'a [usize],
) -> impl Iterator<Item = (usize, usize)> + 'a {
    olds.iter()
        .flat_map(|old| news.iter().map(move |new| (*old, *new)))
}
