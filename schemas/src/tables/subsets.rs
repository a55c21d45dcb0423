//! Subsets of tables that questions often need, and that a writer can make without the rest.

use crate::FunctionState;

/// Which rows of a table are in a subset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subset {
    /// Every row.
    All,
    /// Those in which a column holds none of some texts.
    NoneOf(&'static str, &'static [&'static str]),
    /// Of `functions`, the active ones, those that a question is about, and those that their code
    /// names. A reader may get more.
    AroundFocus,
    /// Of `stacks`, the roots and the nodes that have a label.
    RootsAndLabels,
}

impl Subset {
    /// Of `functions`, all but those that never ran or that no sample hit.
    pub const ACTIVE_FUNCTIONS: Self = Self::NoneOf(
        "state",
        &[
            FunctionState::NeverRan.label(),
            FunctionState::NotSeen.label(),
        ],
    );
}
