//! Builds the blocks and edges that a function would have with its promoted sites replaced.

use std::collections::BTreeMap;
use std::ops::Range;

use dynoscope_schemas::{
    Address, BlockCounts, BlockShape, Edge, EdgeKind, Evidence, InstructionMix, Terminator,
};

use super::guards::{PromotedBlock, replacement_blocks};
use super::options::Options;
use super::original::{OriginalBlock, OriginalFunction};
use super::plan::PlannedSite;
use super::site::{Site, SiteKind};
use crate::binary::Binary;
use crate::code::mix_of;

/// A copy of `original` in which the promoted `sites` are replaced.
pub fn rewrite(
    binary: &Binary,
    options: &Options,
    original: &OriginalFunction,
    sites: &[&PlannedSite],
) -> RewrittenFunction {
    let sites = sites
        .iter()
        .filter_map(|planned| Some((original.code.position_of(planned.site.address)?, *planned)))
        .collect();
    let mut rewriter = FunctionRewriter {
        binary,
        options,
        original,
        sites,
        copy: RewrittenFunction::default(),
    };

    let mut expansions = Vec::with_capacity(original.blocks.len());
    for block in 0..original.blocks.len() {
        expansions.push(rewriter.add_block(block));
    }
    for edge in original.edges.iter() {
        rewriter.add_edge(edge, &expansions);
    }

    let mut copy = rewriter.copy;
    copy.edges.sort_by_key(|edge| edge.from);
    copy
}

#[derive(Default)]
pub struct RewrittenFunction {
    pub blocks: Vec<RewrittenBlock>,
    pub edges: Vec<Edge>,
}

pub struct RewrittenBlock {
    pub role: PromotedBlock,
    pub shape: BlockShape,
    pub counts: BlockCounts,
}

impl RewrittenFunction {
    /// Returns the new block's position.
    fn push(&mut self, role: PromotedBlock, shape: BlockShape, counts: BlockCounts) -> usize {
        self.blocks.push(RewrittenBlock {
            role,
            shape,
            counts,
        });
        self.blocks.len() - 1
    }

    fn link(&mut self, from: usize, to: usize, kind: EdgeKind, executions: i64) {
        let mut edge = Edge::new(from as u32, to as u32, kind);
        edge.executions = executions;
        edge.evidence = Evidence::Inferred;
        self.edges.push(edge);
    }
}

/// What became of one block of the original.
struct BlockExpansion {
    /// Its blocks in the copy: control enters the first and leaves the last. Empty if it is left
    /// out.
    blocks: Range<usize>,
    /// The guards of the jump table that ends it, through which control leaves too.
    table_guards: Vec<TableGuard>,
}

struct TableGuard {
    /// Its position among the copy's blocks.
    block: usize,
    /// The position in the function of the instruction that it branches to.
    target: usize,
}

/// The end of an original block that is still to be copied.
struct BlockRemainder {
    /// The block's position in the original.
    block: usize,
    instructions: Range<usize>,
    role: PromotedBlock,
    /// The block's mispredictions, less those of the sites that are replaced so far.
    mispredicts: i64,
}

struct FunctionRewriter<'a> {
    binary: &'a Binary,
    options: &'a Options,
    original: &'a OriginalFunction<'a>,
    /// The promoted sites, by the position of their instruction.
    sites: BTreeMap<usize, &'a PlannedSite>,
    copy: RewrittenFunction,
}

impl FunctionRewriter<'_> {
    fn add_block(&mut self, block: usize) -> BlockExpansion {
        let original = self.original.blocks[block];
        let OriginalBlock { shape, counts, .. } = original;
        let instructions = original.block.instructions();
        let has_site = self.sites.range(instructions).next().is_some();
        let has_step = !self.original.steps.of_block(block).is_empty();
        let is_entry = block == 0;

        let first = self.copy.blocks.len();
        let mut table_guards = Vec::new();
        if has_site || has_step {
            table_guards = self.add_in_parts(block);
        } else if is_entry || counts.executions > 0 || counts.mispredicts > 0 {
            self.copy.push(PromotedBlock::Kept, *shape, *counts);
        }
        BlockExpansion {
            blocks: first..self.copy.blocks.len(),
            table_guards,
        }
    }

    /// Copies a block, cut at its promoted sites and wherever its count changes.
    fn add_in_parts(&mut self, block: usize) -> Vec<TableGuard> {
        let original = self.original.blocks[block];
        let mut remainder = BlockRemainder {
            block,
            instructions: original.block.instructions(),
            role: PromotedBlock::Kept,
            mispredicts: original.counts.mispredicts,
        };

        for position in original.block.instructions() {
            let count_changes = position > remainder.instructions.start
                && self.executions_at(block, position) != self.executions_at(block, position - 1);
            if count_changes {
                self.cut_before(position, &mut remainder);
            }

            let Some(&planned) = self.sites.get(&position) else {
                continue;
            };
            let before_site = self.cut_before(position, &mut remainder);
            self.remove_method_load(before_site, planned);
            let table_guards = self.add_site(planned);
            remainder.mispredicts = (remainder.mispredicts - planned.site.mispredicts()).max(0);

            if planned.site.kind != SiteKind::Call {
                self.end_in_fallback(&remainder);
                return table_guards;
            }
            remainder.instructions.start = position + 1;
            remainder.role = PromotedBlock::Merge;
        }

        self.end_as_original(&remainder);
        Vec::new()
    }

    /// Makes the remainder's instructions before `position` a block that falls through to the
    /// next. Returns that block's position.
    fn cut_before(&mut self, position: usize, remainder: &mut BlockRemainder) -> usize {
        let start = remainder.instructions.start;
        let shape = BlockShape {
            mix: mix_of(self.binary, &self.original.code[start..position]),
            terminator: Terminator::FallThrough,
        };
        let evidence = self.original.blocks[remainder.block].counts.evidence;
        let counts = BlockCounts::whole(self.executions_at(remainder.block, start), evidence);
        let part = self.copy.push(remainder.role, shape, counts);

        let continued = self.executions_at(remainder.block, position);
        self.copy
            .link(part, part + 1, EdgeKind::FallThrough, continued);

        remainder.instructions.start = position;
        remainder.role = PromotedBlock::Kept;
        part
    }

    /// Takes out of the block before a site whatever moves to the fallback along with the site.
    fn remove_method_load(&mut self, before_site: usize, planned: &PlannedSite) {
        let (replaced, _) = planned.site.replaced(&planned.decision);
        let shape = &mut self.copy.blocks[before_site].shape;
        shape.mix = shape.mix + planned.site.mix - replaced.mix;
    }

    /// A jump ends its block, so its fallback, the block added last, takes over what is left of
    /// the block's counts.
    fn end_in_fallback(&mut self, remainder: &BlockRemainder) {
        let original_counts = self.original.blocks[remainder.block].counts;
        let fallback = self.copy.blocks.len() - 1;
        let counts = &mut self.copy.blocks[fallback].counts;
        counts.taken = original_counts.taken.min(counts.executions);
        counts.mispredicts = counts.mispredicts.saturating_add(remainder.mispredicts);
    }

    /// Makes the remainder a block with the original's terminator.
    fn end_as_original(&mut self, remainder: &BlockRemainder) {
        let original = self.original.blocks[remainder.block];
        let instructions = &self.original.code[remainder.instructions.clone()];
        let shape = BlockShape {
            mix: mix_of(self.binary, instructions),
            terminator: original.shape.terminator,
        };

        let mut counts = *original.counts;
        counts.executions = self.executions_at(remainder.block, remainder.instructions.start);
        counts.mispredicts = remainder.mispredicts;
        self.copy.push(remainder.role, shape, counts);
    }

    /// Adds the blocks that replace a site, with the edges among them and to the merge block. A
    /// jump table's guards are returned, since their targets may not be in the copy yet.
    fn add_site(&mut self, planned: &PlannedSite) -> Vec<TableGuard> {
        let PlannedSite { site, decision, .. } = planned;
        let direct_call = |callee| direct_call_mix(self.binary, site, callee);
        let replacements =
            replacement_blocks(self.binary, site, decision, self.options, &direct_call);
        let merge = self.copy.blocks.len() + replacements.len();

        let mut table_guards = Vec::new();
        for replacement in replacements {
            let counts = replacement.counts;
            let block = self.copy.push(replacement.role, replacement.shape, counts);

            if replacement.role == PromotedBlock::Guard {
                let not_taken = counts.executions - counts.taken;
                self.copy
                    .link(block, block + 1, EdgeKind::FallThrough, not_taken);
                if site.kind != SiteKind::JumpTable {
                    // A call's guard skips its direct call.
                    self.copy
                        .link(block, block + 2, EdgeKind::Taken, counts.taken);
                } else if let Some(address) = replacement.target
                    && let Some(target) = self.original.code.position_of(address)
                {
                    table_guards.push(TableGuard { block, target });
                }
            } else if site.kind == SiteKind::Call {
                let kind = match replacement.shape.terminator {
                    Terminator::Jump => EdgeKind::Jump,
                    _ => EdgeKind::FallThrough,
                };
                self.copy.link(block, merge, kind, counts.executions);
            }
        }
        table_guards
    }

    /// Copies an edge. Guards that branch to its target get edges too, and take their counts from
    /// it.
    fn add_edge(&mut self, edge: &Edge, expansions: &[BlockExpansion]) {
        let source = &expansions[edge.from as usize];
        let target = &expansions[edge.to as usize];
        if source.blocks.is_empty() || target.blocks.is_empty() {
            return;
        }
        let from = source.blocks.end - 1;
        let to = target.blocks.start;
        let target_instructions = self.original.blocks[edge.to as usize].block.instructions();

        let mut uncaught = edge.executions;
        for guard in &source.table_guards {
            if guard.target == target_instructions.start && edge.kind != EdgeKind::Exception {
                let caught = self.copy.blocks[guard.block].counts.taken;
                self.copy.link(guard.block, to, EdgeKind::Taken, caught);
                uncaught = (uncaught - caught).max(0);
            }
        }
        self.copy.link(from, to, edge.kind, uncaught);
    }

    /// The count of an instruction of the block, or 0 if it is unknown. The position just past the
    /// block, where an empty merge block starts, counts as its last instruction.
    fn executions_at(&self, block: usize, position: usize) -> i64 {
        let last = self.original.blocks[block].block.instructions().end - 1;
        let executions = self.original.executions_at(block, position.min(last));
        executions.unwrap_or(0)
    }
}

/// What the direct call or jump that replaces the site counts as.
fn direct_call_mix(binary: &Binary, site: &Site, callee: Address) -> InstructionMix {
    let mut mix = InstructionMix {
        instructions: 1,
        ..InstructionMix::default()
    };
    if site.kind == SiteKind::Call {
        // On x86, a call stores its return address.
        mix.stores = site.mix.stores;
        mix.calls = 1;
        mix.plt_calls = u32::from(binary.is_plt(callee));
    }
    mix
}
