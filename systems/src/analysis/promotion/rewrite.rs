//! Applies the plan to a twin of each function concerned. The twins are disabled entities, so that the binary
//! as it is stays all that other systems see.

use std::collections::BTreeMap;

use bevy_ecs::entity_disabling::Disabled;
use bevy_ecs::prelude::*;
use dynoscope_schemas::{
    Block, BlockCounts, BlockShape, Blocks, CountSteps, DynoStats, Edge, EdgeKind, Edges, Evidence,
    FunctionId, Instruction, InstructionMix, Instructions, Terminator,
};
use rayon::prelude::*;

use super::{Options, Plan, PlannedSite, SiteKind, pieces};
use crate::analysis::dyno::Totals;
use crate::binary::{Binary, FunctionEntities};
use crate::code::{Code, mix_of};
use crate::core::parallel;

/// A function as it would be after promotion, less the blocks that never ran.
#[derive(Component)]
pub struct Promoted {
    pub original: FunctionId,
}

/// A block of a [`Promoted`] function.
#[derive(Component, Clone, Copy, Debug, PartialEq, Eq)]
pub enum PromotedBlock {
    /// Code of the original.
    Kept,
    Guard,
    DirectCall,
    /// The original indirect transfer, for the targets that no guard catches.
    Fallback,
    /// The code after a promoted call.
    Merge,
}

pub fn spawn_twins(In(twins): In<Vec<(FunctionId, Twin)>>, mut commands: Commands) {
    commands.queue(|world: &mut World| {
        for (original, twin) in twins {
            let sizes = [twin.blocks.len()];
            let blocks = twin
                .blocks
                .into_iter()
                .map(|(role, shape, counts)| (role, shape, counts, Disabled));
            let members = parallel::spawn_families(world, &sizes, blocks).remove(0);
            world.spawn((
                Promoted { original },
                Blocks(members),
                Edges(twin.edges),
                CountSteps::default(),
                Disabled,
            ));
        }
    });
}

pub fn add_up(
    twins: Query<(&Promoted, &DynoStats), Allow<Disabled>>,
    originals: Query<&DynoStats>,
    entities: Res<FunctionEntities>,
    totals: Res<Totals>,
    mut plan: ResMut<Plan>,
) {
    plan.after = totals.0.clone();
    for (twin, stats) in &twins {
        if let (Some(new), Some(old)) = (
            stats.get(),
            originals
                .get(entities.get(twin.original))
                .ok()
                .and_then(DynoStats::get),
        ) {
            plan.after = plan.after.map(|counter, value| {
                value.saturating_add(new[counter].saturating_sub(old[counter]))
            });
        }
    }
}

pub fn build_twins(
    binary: Res<Binary>,
    options: Res<Options>,
    plan: Res<Plan>,
    entities: Res<FunctionEntities>,
    functions: Query<(&Instructions, &Blocks, &Edges, &CountSteps)>,
    instructions: Query<&Instruction>,
    blocks: Query<(&Block, &BlockShape, &BlockCounts)>,
) -> Vec<(FunctionId, Twin)> {
    let mut by_function: BTreeMap<FunctionId, Vec<&PlannedSite>> = BTreeMap::new();
    for planned in plan
        .sites
        .iter()
        .filter(|planned| planned.decision.is_promoted())
    {
        by_function
            .entry(planned.site.function)
            .or_default()
            .push(planned);
    }
    let build = |(id, sites): (FunctionId, Vec<&PlannedSite>)| {
        let (code, members, edges, steps) = functions.get(entities.get(id)).ok()?;
        let code = instructions
            .iter_many(code.iter())
            .matched()
            .copied()
            .collect();
        let code = &Code::from_instructions(&binary, id, code);
        let sites = sites
            .into_iter()
            .filter_map(|planned| Some((code.index_of(planned.site.address)?, planned)))
            .collect();
        let originals: Vec<_> = members
            .iter()
            .filter_map(|entity| blocks.get(entity).ok())
            .collect();
        Some((
            id,
            Builder {
                binary: &binary,
                options: &options,
                code,
                steps,
                sites,
                twin: Twin::default(),
            }
            .build(&originals, edges),
        ))
    };
    by_function.into_par_iter().filter_map(build).collect()
}

#[derive(Default)]
pub struct Twin {
    blocks: Vec<(PromotedBlock, BlockShape, BlockCounts)>,
    edges: Vec<Edge>,
}

impl Twin {
    fn push(&mut self, role: PromotedBlock, shape: BlockShape, counts: BlockCounts) -> usize {
        self.blocks.push((role, shape, counts));
        self.blocks.len() - 1
    }

    fn link(&mut self, from: usize, to: usize, kind: EdgeKind, executions: i64) {
        let mut edge = Edge::new(from as u32, to as u32, kind);
        (edge.executions, edge.evidence) = (executions, Evidence::Inferred);
        self.edges.push(edge);
    }
}

struct Builder<'a> {
    binary: &'a Binary,
    options: &'a Options,
    code: &'a Code,
    steps: &'a CountSteps,
    /// By position in the code.
    sites: BTreeMap<usize, &'a PlannedSite>,
    twin: Twin,
}

/// A guard of a jump table: its block in the twin, and the first instruction of its target.
type TableGuard = (usize, usize);

impl Builder<'_> {
    fn build(mut self, originals: &[(&Block, &BlockShape, &BlockCounts)], edges: &Edges) -> Twin {
        let mut spans = Vec::new();
        for (number, original) in originals.iter().enumerate() {
            let first = self.twin.blocks.len();
            let guards = self.add_block(number, *original);
            spans.push(
                (self.twin.blocks.len() > first)
                    .then(|| (first, self.twin.blocks.len() - 1, guards)),
            );
        }
        for edge in edges.iter() {
            let (Some((_, last, guards)), Some((first, ..))) =
                (&spans[edge.from as usize], &spans[edge.to as usize])
            else {
                continue;
            };
            let (start, mut rest) = (
                originals[edge.to as usize].0.instructions().start,
                edge.executions,
            );
            for (guard, _) in guards
                .iter()
                .filter(|(_, target)| *target == start && edge.kind != EdgeKind::Exception)
            {
                let taken = self.twin.blocks[*guard].2.taken;
                self.twin.link(*guard, *first, EdgeKind::Taken, taken);
                rest = (rest - taken).max(0);
            }
            self.twin.link(*last, *first, edge.kind, rest);
        }
        self.twin.edges.sort_by_key(|edge| edge.from);
        self.twin
    }

    /// Copies one block, cut at its promoted sites and wherever its count changes.
    fn add_block(
        &mut self,
        number: usize,
        (block, shape, counts): (&Block, &BlockShape, &BlockCounts),
    ) -> Vec<TableGuard> {
        let range = block.instructions();
        if self.sites.range(range.clone()).next().is_none()
            && self.steps.of_block(number).is_empty()
        {
            if number == 0 || counts.executions > 0 || counts.mispredicts > 0 {
                self.twin.push(PromotedBlock::Kept, *shape, *counts);
            }
            return Vec::new();
        }
        let count_at = |at: usize| {
            self.steps
                .executions_at(number, counts, at.min(range.end - 1))
                .unwrap_or(0)
        };
        let (mut start, mut role, mut mispredicts) =
            (range.start, PromotedBlock::Kept, counts.mispredicts);
        for at in range.clone() {
            let planned = self.sites.get(&at).copied();
            let is_step = at > start && count_at(at) != count_at(at - 1);
            for is_site in [false, true]
                .into_iter()
                .filter(|is_site| if *is_site { planned.is_some() } else { is_step })
            {
                let mut mix = mix_of(self.binary, &self.code[start..at]);
                if let Some(planned) = planned.filter(|_| is_site) {
                    mix = mix + planned.site.mix - planned.site.replaced(&planned.decision).0.mix;
                }
                let head = BlockShape {
                    mix,
                    terminator: Terminator::FallThrough,
                };
                let head = self.twin.push(
                    role,
                    head,
                    BlockCounts::whole(count_at(start), counts.evidence),
                );
                self.twin
                    .link(head, head + 1, EdgeKind::FallThrough, count_at(at));
                (start, role) = (at, PromotedBlock::Kept);
            }
            let Some(planned) = planned else { continue };
            let guards = self.add_site(planned);
            mispredicts = (mispredicts - planned.site.mispredicts()).max(0);
            if planned.site.kind != SiteKind::Call {
                let fallback = self.twin.blocks.len() - 1;
                let own = &mut self.twin.blocks[fallback].2;
                (own.taken, own.mispredicts) = (
                    counts.taken.min(own.executions),
                    own.mispredicts.saturating_add(mispredicts),
                );
                return guards;
            }
            (start, role) = (at + 1, PromotedBlock::Merge);
        }
        let mut rest = *counts;
        (rest.executions, rest.mispredicts) = (count_at(start), mispredicts);
        self.twin.push(
            role,
            BlockShape {
                mix: mix_of(self.binary, &self.code[start..range.end]),
                ..*shape
            },
            rest,
        );
        Vec::new()
    }

    fn add_site(&mut self, PlannedSite { site, decision, .. }: &PlannedSite) -> Vec<TableGuard> {
        let direct_call = |callee| match site.kind {
            SiteKind::Call => InstructionMix {
                instructions: 1,
                stores: site.mix.stores,
                calls: 1,
                plt_calls: self.binary.is_plt(callee).into(),
                ..InstructionMix::default()
            },
            _ => InstructionMix {
                instructions: 1,
                ..InstructionMix::default()
            },
        };
        let pieces = pieces(self.binary, site, decision, self.options, &direct_call);
        let (merge, mut guards) = (self.twin.blocks.len() + pieces.len(), Vec::new());
        for piece in pieces {
            let (own, counts) = (
                self.twin.push(piece.role, piece.shape, piece.counts),
                piece.counts,
            );
            if piece.role == PromotedBlock::Guard {
                self.twin.link(
                    own,
                    own + 1,
                    EdgeKind::FallThrough,
                    counts.executions - counts.taken,
                );
                match piece.target {
                    Some(target) => {
                        guards.extend(self.code.index_of(target).map(|target| (own, target)))
                    }
                    None => self.twin.link(own, own + 2, EdgeKind::Taken, counts.taken),
                }
            } else if site.kind == SiteKind::Call {
                let kind = if piece.shape.terminator == Terminator::Jump {
                    EdgeKind::Jump
                } else {
                    EdgeKind::FallThrough
                };
                self.twin.link(own, merge, kind, counts.executions);
            }
        }
        guards
    }
}
