//! What an exact recording found.

/// Beyond this many, a new path keeps the calls that it shares with an earlier one, and its last
/// function.
pub const MOST_PATHS: usize = 1_000_000;

/// Something that code was executed from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Object {
    /// As the host numbered it. Its places are offsets in the file.
    File(usize),
    /// What the kernel names in brackets, or a file that was deleted. Its places are offsets too.
    Named(String),
    /// What a process made as it ran. Its places are addresses.
    Generated { pid: u32 },
}

/// An offset in an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place(u64);

#[derive(Default)]
pub struct Counts {
    pub objects: Vec<Object>,
    /// Sorted.
    pub instructions: Vec<Executed>,
    /// The taken jumps and calls, sorted. Returns are left out, unless they serve as jumps.
    pub branches: Vec<Branch>,
    /// A caller comes before its callees.
    pub paths: Vec<CallPath>,
    /// Whether there were more than [`MOST_PATHS`].
    pub has_too_many_paths: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Executed {
    pub place: Place,
    pub executions: u64,
    /// Its further passes under `rep`.
    pub repetitions: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Branch {
    /// [`Place::NOWHERE`] for the start of a program, of a signal handler or of the scope.
    pub from: Place,
    /// [`Place::NOWHERE`] if it leaves the scope.
    pub to: Place,
    pub count: u64,
}

/// A function, as it was reached by one chain of calls.
#[derive(Clone, Copy, Debug)]
pub struct CallPath {
    /// A position in [`Counts::paths`].
    pub caller: Option<u32>,
    /// The call in the caller.
    pub site: Place,
    /// Its first instruction. [`Place::NOWHERE`] stands for callers that are not known.
    pub function: Place,
    /// The instructions that it executed itself, with their repetitions.
    pub cost: u64,
}

impl Place {
    pub const NOWHERE: Self = Self(u64::MAX);

    /// Enough for any address of a program that does not ask for five levels of page tables.
    const OFFSET_BITS: u32 = 47;
    pub(crate) const MOST_OBJECTS: usize = (1 << (64 - Self::OFFSET_BITS)) - 1;

    pub(crate) fn new(object: usize, offset: u64) -> Self {
        Self((object as u64) << Self::OFFSET_BITS | offset & ((1 << Self::OFFSET_BITS) - 1))
    }

    /// A position in [`Counts::objects`].
    pub fn object(self) -> Option<usize> {
        (self != Self::NOWHERE).then_some((self.0 >> Self::OFFSET_BITS) as usize)
    }

    pub fn offset(self) -> u64 {
        self.0 & ((1 << Self::OFFSET_BITS) - 1)
    }

    pub(crate) fn after(self, bytes: u64) -> Self {
        Self(self.0.saturating_add(bytes))
    }
}

impl Counts {
    /// An exception or a `longjmp` leaves the scope by a jump, to code that is not counted.
    pub(crate) fn forget_targets_outside_scope(&mut self) {
        for branch in &mut self.branches {
            if self
                .instructions
                .binary_search_by_key(&branch.to, |executed| executed.place)
                .is_err()
            {
                branch.to = Place::NOWHERE;
            }
        }
        self.sum();
    }

    /// Sorts the instructions and branches, and adds up those of one place.
    pub(crate) fn sum(&mut self) {
        self.instructions.sort_by_key(|executed| executed.place);
        self.instructions.dedup_by(|later, earlier| {
            let is_same = later.place == earlier.place;
            if is_same {
                earlier.executions += later.executions;
                earlier.repetitions += later.repetitions;
            }
            is_same
        });
        self.branches.sort_by_key(|branch| (branch.from, branch.to));
        self.branches.dedup_by(|later, earlier| {
            let is_same = (later.from, later.to) == (earlier.from, earlier.to);
            if is_same {
                earlier.count += later.count;
            }
            is_same
        });
    }
}
