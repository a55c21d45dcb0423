//! Orders pieces of code by merging chains of them, the most gainful merge first.
//!
//! Each piece starts as a chain of its own. Two chains can merge if control passes between them.
//! The *guest* is appended to the *host*, or the host is cut into a *head* and a *tail*, and the
//! three are put in one of the [`Shape`]s. What a merge gains is for the caller to say.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::mem;

use rustc_hash::FxHashMap;

/// A smaller gain is a rounding error.
const LEAST_GAIN: f64 = 1e-8;

/// A block or a function.
#[derive(Clone, Copy)]
pub struct Piece {
    /// In bytes, and at least 1.
    pub size: u64,
    pub count: f64,
}

/// Control passing from one piece to the start of another.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub from: usize,
    /// Where in `from` it leaves, in bytes.
    pub offset: u64,
    pub to: usize,
    pub count: f64,
}

#[derive(Default)]
pub struct Chain {
    /// Empty once it has merged into another.
    pub pieces: Vec<usize>,
    pub size: u64,
    pub count: f64,
    /// The transfers that stay inside it.
    pub inner: Vec<usize>,
    /// The transfers to and from each other chain.
    neighbours: FxHashMap<usize, Vec<usize>>,
    /// Counts its merges, which outdate the candidates from before.
    version: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    HeadGuestTail,
    GuestTailHead,
    TailHeadGuest,
}

#[derive(Clone, Copy)]
pub struct Merge {
    pub host: usize,
    pub guest: usize,
    /// How many of the host's pieces are its head.
    pub cut: usize,
    pub shape: Shape,
}

/// Where a merge would put its three stretches.
pub struct Arrangement<'a> {
    chains: &'a Chains,
    guest: usize,
    head_size: u64,
    head_start: u64,
    tail_start: u64,
    guest_start: u64,
}

pub struct Chains {
    pub transfers: Vec<Transfer>,
    chains: Vec<Chain>,
    pieces: Vec<PlacedPiece>,
}

struct PlacedPiece {
    size: u64,
    chain: usize,
    /// From the start of its chain.
    offset: u64,
}

impl Chain {
    pub fn density(&self) -> f64 {
        self.count / self.size as f64
    }
}

impl Chains {
    pub fn new(pieces: &[Piece], transfers: Vec<Transfer>) -> Self {
        let mut chains = Vec::with_capacity(pieces.len());
        let mut placed = Vec::with_capacity(pieces.len());
        for (index, &Piece { size, count }) in pieces.iter().enumerate() {
            chains.push(Chain {
                pieces: vec![index],
                size,
                count,
                ..Chain::default()
            });
            placed.push(PlacedPiece {
                size,
                chain: index,
                offset: 0,
            });
        }
        for (index, &Transfer { from, to, .. }) in transfers.iter().enumerate() {
            if from != to {
                chains[from].neighbours.entry(to).or_default().push(index);
                chains[to].neighbours.entry(from).or_default().push(index);
            }
        }
        Self {
            transfers,
            chains,
            pieces: placed,
        }
    }

    pub fn chain(&self, chain: usize) -> &Chain {
        &self.chains[chain]
    }

    pub fn chain_of(&self, piece: usize) -> usize {
        self.pieces[piece].chain
    }

    /// The bytes before a piece in its chain.
    pub fn offset_of(&self, piece: usize) -> u64 {
        self.pieces[piece].offset
    }

    /// How many pieces come before this one in its chain.
    pub fn position_of(&self, piece: usize) -> usize {
        let members = &self.chains[self.chain_of(piece)].pieces;
        members.partition_point(|member| self.offset_of(*member) < self.offset_of(piece))
    }

    /// The transfers between two chains, in either direction.
    pub fn between(&self, one: usize, other: usize) -> &[usize] {
        let transfers = self.chains[one].neighbours.get(&other);
        transfers.map_or(&[], Vec::as_slice)
    }

    /// The merge that puts the guest after the whole host.
    pub fn appending(&self, host: usize, guest: usize) -> Merge {
        Merge {
            host,
            guest,
            cut: self.chains[host].pieces.len(),
            shape: Shape::HeadGuestTail,
        }
    }

    pub fn arrange(&self, merge: Merge) -> Arrangement<'_> {
        let host = &self.chains[merge.host];
        let guest_size = self.chains[merge.guest].size;
        let first_of_tail = host.pieces.get(merge.cut);
        let head_size = first_of_tail.map_or(host.size, |piece| self.offset_of(*piece));
        let tail_size = host.size - head_size;

        let (head_start, tail_start, guest_start) = match merge.shape {
            Shape::HeadGuestTail => (0, head_size + guest_size, head_size),
            Shape::GuestTailHead => (guest_size + tail_size, guest_size, 0),
            Shape::TailHeadGuest => (tail_size, 0, host.size),
        };
        Arrangement {
            chains: self,
            guest: merge.guest,
            head_size,
            head_start,
            tail_start,
            guest_start,
        }
    }

    /// Merges until nothing gains. `best_merge` judges a host and a guest.
    pub fn merge_greedily(&mut self, best_merge: impl Fn(&Self, usize, usize) -> Option<Gain>) {
        let mut candidates = BinaryHeap::new();
        for (one, chain) in self.chains.iter().enumerate() {
            let others = chain.neighbours.keys().filter(|other| one < **other);
            candidates.extend(others.filter_map(|other| self.candidate(one, *other, &best_merge)));
        }

        while let Some(candidate) = candidates.pop() {
            let merge = candidate.gain.merge;
            if candidate.versions != self.versions_of(merge) {
                continue;
            }
            self.apply(merge);
            for other in self.chains[merge.host].neighbours.keys() {
                candidates.extend(self.candidate(merge.host, *other, &best_merge));
            }
        }
    }

    /// Of two merges that gain the same, the one that keeps the original order wins.
    fn candidate(
        &self,
        one: usize,
        other: usize,
        best_merge: impl Fn(&Self, usize, usize) -> Option<Gain>,
    ) -> Option<Candidate> {
        let mut pair = [one, other];
        pair.sort_by_key(|chain| self.chains[*chain].pieces[0]);
        let [earlier, later] = pair;

        let mut best = None;
        for (host, guest) in [(earlier, later), (later, earlier)] {
            if let Some(gain) = best_merge(self, host, guest) {
                gain.replace_if_better(&mut best);
            }
        }
        best.map(|gain| Candidate {
            gain,
            first_pieces: pair.map(|chain| self.chains[chain].pieces[0]),
            versions: self.versions_of(gain.merge),
        })
    }

    fn versions_of(&self, merge: Merge) -> [u32; 2] {
        [merge.host, merge.guest].map(|chain| self.chains[chain].version)
    }

    pub fn apply(&mut self, merge: Merge) {
        let guest = mem::take(&mut self.chains[merge.guest]);
        self.chains[merge.guest].version = guest.version + 1;
        self.splice_pieces(merge, &guest.pieces);

        let host = &mut self.chains[merge.host];
        host.size += guest.size;
        host.count += guest.count;
        host.version += 1;
        host.inner.extend(guest.inner);
        let between = host.neighbours.remove(&merge.guest);
        host.inner.extend(between.into_iter().flatten());

        for (other, transfers) in guest.neighbours {
            if other != merge.host {
                self.chains[other].neighbours.remove(&merge.guest);
                for (chain, neighbour) in [(other, merge.host), (merge.host, other)] {
                    let neighbours = &mut self.chains[chain].neighbours;
                    neighbours.entry(neighbour).or_default().extend(&transfers);
                }
            }
        }
    }

    fn splice_pieces(&mut self, merge: Merge, guest: &[usize]) {
        let pieces = &mut self.chains[merge.host].pieces;
        let (guest_position, first_moved) = match merge.shape {
            Shape::HeadGuestTail => (merge.cut, merge.cut),
            Shape::GuestTailHead => (0, 0),
            Shape::TailHeadGuest => (pieces.len(), 0),
        };
        if merge.shape != Shape::HeadGuestTail {
            pieces.rotate_left(merge.cut);
        }
        pieces.splice(guest_position..guest_position, guest.iter().copied());

        let last_kept = pieces[..first_moved].last().map(|last| &self.pieces[*last]);
        let mut offset = last_kept.map_or(0, |last| last.offset + last.size);
        for piece in &pieces[first_moved..] {
            let placed = &mut self.pieces[*piece];
            placed.chain = merge.host;
            placed.offset = offset;
            offset += placed.size;
        }
    }

    /// The chains, the densest first.
    pub fn into_densest_first(self) -> Vec<Vec<usize>> {
        let mut chains = self.chains;
        chains.retain(|chain| !chain.pieces.is_empty());
        chains.sort_by(|left, right| {
            let by_density = right.density().total_cmp(&left.density());
            by_density.then(left.pieces[0].cmp(&right.pieces[0]))
        });
        chains.into_iter().map(|chain| chain.pieces).collect()
    }
}

impl Arrangement<'_> {
    pub fn start_of(&self, piece: usize) -> u64 {
        let PlacedPiece { chain, offset, .. } = self.chains.pieces[piece];
        if chain == self.guest {
            self.guest_start + offset
        } else if offset < self.head_size {
            self.head_start + offset
        } else {
            self.tail_start + offset - self.head_size
        }
    }

    /// The bytes from where a transfer leaves to where it arrives; negative if it goes back.
    pub fn distance(&self, transfer: &Transfer) -> i64 {
        self.start_of(transfer.to) as i64 - (self.start_of(transfer.from) + transfer.offset) as i64
    }
}

/// A merge, and what it gains.
#[derive(Clone, Copy)]
pub struct Gain {
    pub merge: Merge,
    pub amount: f64,
}

impl Gain {
    pub fn replace_if_better(self, best: &mut Option<Self>) {
        if self.amount > best.map_or(0.0, |best| best.amount) + LEAST_GAIN {
            *best = Some(self);
        }
    }
}

/// Ordered by gain, and then by who comes first in the original.
struct Candidate {
    gain: Gain,
    first_pieces: [usize; 2],
    versions: [u32; 2],
}

impl Ord for Candidate {
    fn cmp(&self, other: &Self) -> Ordering {
        let by_gain = self.gain.amount.total_cmp(&other.gain.amount);
        by_gain.then(Reverse(self.first_pieces).cmp(&Reverse(other.first_pieces)))
    }
}

impl PartialOrd for Candidate {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Candidate {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Candidate {}
