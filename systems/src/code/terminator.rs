//! Tells how a block that ends with a certain instruction ends.

use dynoscope_schemas::{Flow, Function, FunctionKind, Instruction, Terminator};

use super::{Code, Structure};
use crate::binary::Binary;

#[inline]
pub fn terminator_at(
    binary: &Binary,
    function: &Function,
    code: &Code,
    structure: &Structure,
    position: usize,
) -> Terminator {
    let instruction = &code[position];
    let stays = || stays_in_function(binary, function, instruction);
    match (instruction.flow(), function.kind) {
        (Flow::Jump | Flow::IndirectJump, FunctionKind::PltStub) => Terminator::StubJump,
        (Flow::Jump | Flow::IndirectJump, FunctionKind::Veneer) => Terminator::VeneerJump,
        (Flow::Conditional, _) => of_conditional(instruction, stays()),
        (Flow::Jump, _) if stays() => Terminator::Jump,
        (Flow::Jump, _) => Terminator::TailCall,
        (Flow::IndirectJump, _) if !structure.tables_of(position).is_empty() => {
            Terminator::JumpTable
        }
        (Flow::IndirectJump, _) if structure.is_unresolved(position) => Terminator::UnresolvedJump,
        (Flow::IndirectJump, _) => Terminator::IndirectTailCall,
        (Flow::Return, _) => Terminator::Return,
        (Flow::Trap, _) => Terminator::DeadEnd,
        (Flow::Call | Flow::IndirectCall, _) if structure.is_dead_end(position) => {
            Terminator::DeadEnd
        }
        _ => Terminator::FallThrough,
    }
}

#[inline]
fn of_conditional(branch: &Instruction, stays: bool) -> Terminator {
    let is_forward = branch.target() > Some(branch.address());
    match (stays, is_forward) {
        (true, true) => Terminator::ForwardBranch,
        (true, false) => Terminator::BackwardBranch,
        (false, true) => Terminator::ForwardTailCall,
        (false, false) => Terminator::BackwardTailCall,
    }
}

/// Whether a direct branch leads into the function or one of its cold parts.
#[inline]
fn stays_in_function(binary: &Binary, function: &Function, branch: &Instruction) -> bool {
    let Some(target) = branch.target() else {
        return false;
    };
    // Most branches stay in the function itself, which saves looking up its parts.
    function.contains(target) || binary.parts(function.id).any(|part| part.contains(target))
}
