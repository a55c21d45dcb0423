//! Puts the nodes of the call tree in their order, and makes one of all that are at the same site on
//! the same path.

use std::cmp::Reverse;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{CallNode, ThreadCost};
use crate::analysis::call_graph::Site;
use crate::core::counts::{add_to, total};
use crate::profile::ThreadId;

/// A part of what a node cost, or waited for.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub site: Site,
    pub cost: i64,
    pub wait: i64,
    pub kind: PieceKind,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum PieceKind {
    /// It is spent further in, by the pieces of this callee.
    Call(u32),
    /// With the thread, if that is known.
    Own(Option<ThreadId>),
    /// All the wait of one stack of the timeline, which may be 0.
    Stack(u32),
}

#[derive(Default)]
pub(super) struct Assembled {
    pub nodes: Vec<CallNode>,
    /// What [`CallNode::site`] is an index into.
    pub sites: Vec<Site>,
    pub thread_costs: Vec<ThreadCost>,
    /// By stack of the timeline.
    pub stack_nodes: Vec<Option<u32>>,
}

/// A node that is still to be added.
struct Pending {
    parent: Option<u32>,
    site: Site,
    cost: i64,
    wait: i64,
    pieces: Range<usize>,
    /// The end of the pieces that it and its siblings need.
    first_free: usize,
}

#[derive(Default)]
struct Assembler {
    tree: Assembled,
    site_numbers: FxHashMap<Site, u32>,
    /// Those of the children of each node on the current path.
    pieces: Vec<Piece>,
    /// The next node is the last.
    pending: Vec<Pending>,
}

/// `add_pieces` appends those of a callee.
pub(super) fn assemble(
    roots: Vec<Piece>,
    stack_count: usize,
    add_pieces: impl Fn(u32, &mut Vec<Piece>),
) -> Assembled {
    let mut assembler = Assembler {
        pieces: roots,
        ..Assembler::default()
    };
    assembler.tree.stack_nodes = vec![None; stack_count];
    assembler.queue_children(None, 0);

    while let Some(node) = assembler.pending.pop() {
        assembler.pieces.truncate(node.first_free);
        let position = assembler.add(&node);
        for piece in node.pieces {
            if let PieceKind::Call(callee) = assembler.pieces[piece].kind {
                add_pieces(callee, &mut assembler.pieces);
            }
        }
        assembler.queue_children(Some(position), node.first_free);
    }
    assembler.tree
}

impl Assembler {
    /// They are made of the pieces from `first_piece` on.
    fn queue_children(&mut self, parent: Option<u32>, first_piece: usize) {
        self.pieces[first_piece..].sort_unstable_by_key(|piece| (piece.site, piece.kind));
        let first_child = self.pending.len();
        let mut start = first_piece;
        for pieces in self.pieces[first_piece..].chunk_by(|one, next| one.site == next.site) {
            let child = Pending {
                parent,
                site: pieces[0].site,
                cost: total(pieces.iter().map(|piece| piece.cost)),
                wait: total(pieces.iter().map(|piece| piece.wait)),
                pieces: start..start + pieces.len(),
                first_free: self.pieces.len(),
            };
            start += pieces.len();
            if child.cost > 0 || child.wait > 0 {
                self.pending.push(child);
            }
        }
        self.pending[first_child..]
            .sort_unstable_by_key(|child| (child.cost, child.wait, Reverse(child.site)));
    }

    /// Returns its position.
    fn add(&mut self, pending: &Pending) -> u32 {
        let tree = &mut self.tree;
        let position = tree.nodes.len() as u32;
        let site = *self.site_numbers.entry(pending.site).or_insert_with(|| {
            tree.sites.push(pending.site);
            tree.sites.len() as u32 - 1
        });
        let mut node = CallNode {
            parent: pending.parent,
            depth: (pending.parent).map_or(0, |parent| tree.nodes[parent as usize].depth + 1),
            self_cost: 0,
            inclusive_cost: pending.cost,
            self_wait: 0,
            inclusive_wait: pending.wait,
            is_apportioned: false,
            site,
        };

        for pieces in
            self.pieces[pending.pieces.clone()].chunk_by(|one, next| one.kind == next.kind)
        {
            let cost = total(pieces.iter().map(|piece| piece.cost));
            match pieces[0].kind {
                PieceKind::Call(_) => {}
                PieceKind::Own(thread) => {
                    add_to(&mut node.self_cost, cost);
                    tree.thread_costs.extend(thread.map(|thread| ThreadCost {
                        node: position,
                        thread,
                        cost,
                    }));
                }
                PieceKind::Stack(stack) => {
                    add_to(&mut node.self_wait, pieces[0].wait);
                    tree.stack_nodes[stack as usize] = Some(position);
                }
            }
        }
        tree.nodes.push(node);
        position
    }
}
