//! The stages of a run.

/// The stages of a run, in order. Each starts when the one before has finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Function and branch record entities are spawned.
    Load,
    /// Functions are decoded; block entities and edges appear.
    Decode,
    /// Each record is checked against the code.
    Attach,
    /// Blocks, edges and functions get their counts; instruction entities are spawned with theirs.
    Infer,
    /// Dyno stats, calls, loops, source lines and promotion are worked out.
    Analyze,
    /// Tables are written.
    Export,
}

impl Stage {
    pub(super) const ALL: [Self; 6] = [
        Self::Load,
        Self::Decode,
        Self::Attach,
        Self::Infer,
        Self::Analyze,
        Self::Export,
    ];

    #[doc(hidden)]
    pub const fn label(self) -> &'static str {
        match self {
            Self::Load => "load",
            Self::Decode => "decode",
            Self::Attach => "attach",
            Self::Infer => "infer",
            Self::Analyze => "analyze",
            Self::Export => "export",
        }
    }
}
