//! What the built-in analyses work out, for plugins to read.
//!
//! Whatever is named here is released, and keeps working in every later version.

/// Kinds of finding, which [`Engine::add_advice`](crate::Engine::add_advice) adds.
pub mod advice {
    pub use dynoscope_systems::analysis::advice::{
        Adviser, Finding, Language, Step, Suspect, Toolchain, Work,
    };
}

/// Each call site with each of its targets.
pub mod calls {
    pub use dynoscope_systems::analysis::calls::{Call, CallKind, CallSystems, Calls};
}

/// What spans the binaries of a run: call paths, and the cost of each source line.
pub mod call_paths {
    pub use dynoscope_systems::analysis::call_graph::InclusiveCosts;
    pub use dynoscope_systems::analysis::call_tree::{CallNode, CallTree, Payers};
    pub use dynoscope_systems::analysis::own_lines::{LineCost, LineCosts};
    pub use dynoscope_systems::core::Gathered;
}

/// The parts that counts are made of, and what the counts are worth.
pub mod counts {
    pub use dynoscope_schemas::{
        BlockShape, CountStep, CountSteps, InstructionMix, ProfileKind, Terminator,
    };
    pub use dynoscope_systems::analysis::block_costs::BlockCosts;
    pub use dynoscope_systems::analysis::dyno::DynoSystems;
    pub use dynoscope_systems::count::instructions::InstructionSystems;
    pub use dynoscope_systems::count::{CountSystems, CountedCode, DecodedCode, Quality};
}

/// Functions and blocks as they are found in the binary.
pub mod decoding {
    pub use dynoscope_systems::binary::FunctionSystems;
    pub use dynoscope_systems::cfg::DecodeSystems;
}

/// A better order of blocks and of functions.
pub mod layout {
    pub use dynoscope_systems::analysis::layout::{BlockLayout, FunctionLayout, LayoutSystems};
}

/// Natural loops, their nesting, and how often they turned.
pub mod loops {
    pub use dynoscope_systems::analysis::loops::{Loop, LoopSystems, Loops};
}

/// How often each opcode ran, and where most.
pub mod opcodes {
    pub use dynoscope_systems::analysis::opcodes::{Histogram, Opcode, OpcodePlace, OpcodeSystems};
}

/// Which indirect calls and jumps are worth making direct.
pub mod promotion {
    pub use dynoscope_systems::analysis::promotion::{
        Decision, Plan, PlannedSite, PromotionSystems, Reason, Site, SiteKind, Target,
    };
}

/// What became of the profile's records.
pub mod records {
    pub use dynoscope_schemas::RecordStatus;
    pub use dynoscope_systems::count::{AttachSystems, Fit, FunctionFit, RecordFit, Tally};
    pub use dynoscope_systems::resolve::attachment::{Attachment, BranchRole};
    pub use dynoscope_systems::resolve::records::{FunctionRecords, RecordSystems};
}

/// Source lines and inline chains.
pub mod source {
    pub use dynoscope_systems::analysis::source::{
        LineRange, SourceFrame, SourceLines, SourceOrigin, SourceSystems,
    };
}

/// The row of each built-in table.
pub use dynoscope_schemas::tables;
