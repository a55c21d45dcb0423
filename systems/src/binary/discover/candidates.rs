//! Possible functions, and how overlaps between them are settled.

use std::ops::Range;

use dynoscope_schemas::Address;

/// The size of a candidate that reaches to the next one, as for an ELF symbol without a size.
pub const UNKNOWN_SIZE: u64 = 0;

pub struct FunctionCandidate {
    pub start: Address,
    /// This may be [`UNKNOWN_SIZE`] until [`make_disjoint`] has run.
    pub size: u64,
    pub name: NameSource,
}

/// Where a function's name comes from.
pub enum NameSource {
    /// An index into the symbols in address order.
    Symbol(u32),
    /// A name made for a PLT stub.
    Synthetic(Box<str>),
    Unnamed,
}

impl FunctionCandidate {
    pub fn unnamed(range: Range<Address>) -> Self {
        Self {
            start: range.start,
            size: range.end - range.start,
            name: NameSource::Unnamed,
        }
    }

    pub fn end(&self) -> Address {
        self.start + self.size
    }

    /// `later` must not start before this candidate.
    fn encloses(&self, later: &Self) -> bool {
        let offset = later.start - self.start;
        offset.saturating_add(later.size.max(1)) <= self.size
    }
}

/// Sorts the candidates and gives each its final size.
///
/// Of several with one start, the first is kept. One that lies wholly inside another is only a
/// secondary entry point, and is dropped.
pub fn make_disjoint(
    mut candidates: Vec<FunctionCandidate>,
    region_end: Address,
) -> Vec<FunctionCandidate> {
    candidates.sort_by_key(|candidate| candidate.start);
    candidates.dedup_by(|later, earlier| {
        let is_same_start = later.start == earlier.start;
        if is_same_start && earlier.size == UNKNOWN_SIZE {
            earlier.size = later.size;
        }
        is_same_start || earlier.encloses(later)
    });

    let mut next_start = region_end;
    for candidate in candidates.iter_mut().rev() {
        let room = next_start - candidate.start;
        if candidate.size == UNKNOWN_SIZE || candidate.size > room {
            candidate.size = room;
        }
        next_start = candidate.start;
    }
    candidates
}
