//! The built-in tables. Columns may be added; none is renamed, retyped or dropped.

mod code;
mod inputs;
mod promotion;

pub use code::{
    BlockRow, CallRow, DisassemblyRow, DynoStatRow, EdgeRow, FunctionRow, InstructionRow,
};
pub use code::{LineRow, LoopRow, OpcodeRow};
pub use inputs::{BinaryRow, BranchRecordRow, DiagnosticRow, ProfileRow};
pub use promotion::{IcpDynoStatRow, IcpSiteRow, IcpTargetRow};

use crate::row::{Declaration, Row};

/// Every built-in table.
pub fn declarations() -> Vec<Declaration> {
    vec![
        BinaryRow::declaration(),
        ProfileRow::declaration(),
        FunctionRow::declaration(),
        BlockRow::declaration(),
        EdgeRow::declaration(),
        InstructionRow::declaration(),
        BranchRecordRow::declaration(),
        CallRow::declaration(),
        DynoStatRow::declaration(),
        LoopRow::declaration(),
        OpcodeRow::declaration(),
        IcpSiteRow::declaration(),
        IcpTargetRow::declaration(),
        IcpDynoStatRow::declaration(),
        LineRow::declaration(),
        DisassemblyRow::declaration(),
        DiagnosticRow::declaration(),
    ]
}
