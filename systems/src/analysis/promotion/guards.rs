//! The blocks that replace a promoted site, with the site's count split as the profile dictates.

use dynoscope_schemas::{Address, BlockCounts, BlockShape, Evidence, InstructionMix, Terminator};

use super::{Decision, Options, PromotedBlock, Site, SiteKind};
use crate::binary::Binary;

pub struct Piece {
    pub role: PromotedBlock,
    pub shape: BlockShape,
    pub counts: BlockCounts,
    /// Where a jump table's guard branches to.
    pub target: Option<Address>,
}

/// A guard for each target or index, each followed by its direct call if the site is a call; then the fallback.
///
/// `direct_call` says what a call to a callee counts as.
pub fn pieces(
    binary: &Binary,
    site: &Site,
    decision: &Decision,
    options: &Options,
    direct_call: &dyn Fn(Address) -> InstructionMix,
) -> Vec<Piece> {
    let plain = |instructions| InstructionMix {
        instructions,
        ..InstructionMix::default()
    };
    let compares_address = site.kind != SiteKind::JumpTable || !site.compares_index;
    let is_old = options.old_code_sequence && site.kind != SiteKind::JumpTable;
    // A compare and a branch. On AArch64 an address first takes two instructions to build.
    let mut guard = plain(
        2 + if binary.is_x86() {
            u32::from(is_old)
        } else {
            2 * u32::from(compares_address)
        },
    );
    guard.loads = u32::from(compares_address && site.mix.loads > 0 && !decision.eliminates_load);
    let (mut fallback, mut rest) = site.replaced(decision);
    let (total, mut pieces) = (i128::from(site.total()).max(1), Vec::new());
    for (target, address) in decision.targets[..decision.promoted]
        .iter()
        .filter_map(|it| Some((it, it.address?)))
    {
        let guards = target.indices.len().max(1);
        let scale = |count: i64| {
            (i128::from(site.executions) * i128::from(count) / (guards as i128 * total))
                .min(i64::MAX.into()) as i64
        };
        for _ in 0..guards {
            let (matches, mut counts) = (
                scale(target.count).min(rest.executions),
                BlockCounts::whole(rest.executions, Evidence::Inferred),
            );
            counts.mispredicts = scale(target.mispredicts).min(rest.mispredicts);
            (rest.executions, rest.mispredicts) = (
                rest.executions - matches,
                rest.mispredicts - counts.mispredicts,
            );
            let is_table = site.kind == SiteKind::JumpTable;
            counts.taken = if is_table { matches } else { rest.executions };
            let terminator = if is_table && address <= site.address {
                Terminator::BackwardBranch
            } else {
                Terminator::ForwardBranch
            };
            pieces.push(Piece {
                role: PromotedBlock::Guard,
                shape: BlockShape {
                    mix: guard,
                    terminator,
                },
                counts,
                target: is_table.then_some(address),
            });
            let mut call = direct_call(address);
            call.indirect_calls += u32::from(is_old && call.calls > 0);
            let shape = match site.kind {
                SiteKind::JumpTable => continue,
                SiteKind::TailCall => BlockShape {
                    mix: call,
                    terminator: if is_old {
                        Terminator::IndirectTailCall
                    } else {
                        Terminator::TailCall
                    },
                },
                // The first call falls into the code after the site; the others jump back to it.
                SiteKind::Call if pieces.len() == 1 => BlockShape {
                    mix: call,
                    terminator: Terminator::FallThrough,
                },
                SiteKind::Call => BlockShape {
                    mix: call + plain(1),
                    terminator: Terminator::Jump,
                },
            };
            pieces.push(Piece {
                role: PromotedBlock::DirectCall,
                shape,
                counts: BlockCounts::whole(matches, Evidence::Inferred),
                target: None,
            });
        }
    }
    if site.kind == SiteKind::Call {
        fallback = BlockShape {
            mix: fallback.mix + plain(1),
            terminator: Terminator::Jump,
        };
    }
    rest.completions = rest.executions;
    pieces.push(Piece {
        role: PromotedBlock::Fallback,
        shape: fallback,
        counts: rest,
        target: None,
    });
    pieces
}
