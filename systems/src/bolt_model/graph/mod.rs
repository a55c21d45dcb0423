//! The control-flow graph that LLVM BOLT would build for a function.
//!
//! BOLT is an optimizer that rewrites linked binaries. Its profiles and statistics are stated in
//! terms of its own basic blocks, so to read or reproduce them we must cut a function exactly where
//! it does. That is not always where dynoscope's own graph is cut.
//!
//! # The model
//!
//! BOLT takes each contiguous *part* of a function as a function in itself. A compiler's `f.cold`
//! thus gets its own graph, and a jump between `f` and `f.cold` counts as a tail call. One part's
//! graph is built in four steps:
//!
//! 1. **Exits** ([`exits`]). Each instruction gets an [`Exit`], which says how it passes control
//!    on. Jumps, returns and traps end a block. Calls do not, even those that never return.
//! 2. **Leaders** ([`leaders`]). An instruction also starts a block if a jump or a jump table leads
//!    to it, if it is an *entry* (code outside the part can go there), or if it is a *landing pad*
//!    (an exception can go there).
//! 3. **Blocks** ([`blocks`]). The code is cut after each exit and before each leader, with one
//!    exception: a direct jump right after a conditional branch stays in the branch's block, unless
//!    the jump is a leader.
//! 4. **Successors** ([`blocks`]). A block lists the blocks that can run next, the taken side
//!    first.
//!
//! Any step can meet an *obstacle* ([`obstacles`]): code that BOLT cannot be sure to have
//! understood, such as a computed goto. BOLT calls such a function *non-simple*, and leaves it out
//! of its optimizations and statistics.
//!
//! # An example
//!
//! ```text
//! index  instruction            exit            block  successors
//!     0  f:      test edi, edi  None            0      3, 1
//!     1          je   empty     Conditional(7)
//!     2          mov  ebx, edi  None            1      2
//!     3  again:  call work      None            2      2, 4
//!     4          dec  ebx       None
//!     5          jne  again     Conditional(3)
//!     6          jmp  done      Jump(8)
//!     7  empty:  jmp  report    TailCall        3      none
//!     8  done:   ret            Stop            4      none
//! ```
//!
//! Block 1 has no branch: it ends only because `again` is a leader. Block 2 runs on through its
//! call, and holds both the `jne` and the `jmp`, so its not-taken successor is `done` rather than
//! the block that follows it. Block 3 jumps to another function, so it has no successor.

mod blocks;
mod build;
mod exits;
mod leaders;
mod obstacles;
mod queries;

use std::ops::Range;

use dynoscope_schemas::{Address, Function, Instruction, Traits};
use smallvec::SmallVec;

pub use self::queries::{is_inlinable, numbered_blocks, promotion_obstacle, table_address};
use super::indirect::BoltJumpTable;
use crate::binary::Binary;
use crate::code::Code;

/// BOLT's graph of one part of a function. Instructions are referred to by their index in `code`.
pub struct BoltGraph<'a> {
    pub binary: &'a Binary,
    pub part: &'a Function,
    /// The instructions of `part`.
    pub code: &'a [Instruction],
    /// The instructions of all the function's parts.
    function_code: &'a Code,
    /// Where `code` starts in `function_code`.
    first_index: usize,
    /// The exit of each instruction.
    pub exits: Vec<Exit>,
    /// The blocks in address order, which is how BOLT numbers them.
    pub blocks: Vec<BoltBlock>,
    /// The block of each instruction.
    block_of: Vec<u32>,
    /// The jump tables that BOLT recognizes, in the order of their jumps.
    pub tables: Vec<BoltJumpTable>,
    /// Why BOLT calls the function non-simple, if it does.
    pub obstacle: Option<&'static str>,
    /// Whether BOLT gets as far as building blocks. If so, perf2bolt lists fall-throughs despite
    /// any obstacle.
    pub has_graph: bool,
}

/// How an instruction passes control on, in BOLT's view.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    /// The instruction ends no block. This includes calls.
    None,
    /// A jump to the address just past the function, which BOLT turns into a nop.
    Erased,
    /// A conditional branch to the instruction with this index.
    Conditional(usize),
    /// A direct jump to the instruction with this index.
    Jump(usize),
    /// A conditional branch out of the part.
    ConditionalTailCall,
    /// A direct or indirect jump out of the part.
    TailCall,
    /// A jump through the table with this index in [`BoltGraph::tables`].
    Table(usize),
    /// An indirect jump whose targets BOLT cannot tell.
    UnknownJump,
    /// A return or a trap.
    Stop,
}

pub struct BoltBlock {
    /// The indices of the block's instructions.
    pub range: Range<usize>,
    /// The taken side of a branch comes first. A jump table's targets are in address order, each
    /// listed once.
    pub successors: SmallVec<[usize; 2]>,
    pub is_entry: bool,
    pub is_landing_pad: bool,
}

impl BoltGraph<'_> {
    /// The index of the instruction that starts at an address of this part.
    pub fn position_of(&self, address: Address) -> Option<usize> {
        if !self.part.contains(address) {
            return None;
        }
        let index_in_function = self.function_code.position_of(address)?;
        index_in_function.checked_sub(self.first_index)
    }

    /// The block that an address lies in. The address may be in the middle of an instruction.
    pub fn block_at(&self, address: Address) -> Option<usize> {
        if !self.part.contains(address) {
            return None;
        }
        let index = self
            .position_of(address)
            .or_else(|| self.index_at_or_before(address))?;
        self.block_of.get(index).map(|block| *block as usize)
    }

    /// The address of a block's first instruction.
    pub fn start_of(&self, block: usize) -> Address {
        self.code[self.blocks[block].range.start].address()
    }

    /// A block's last instruction.
    pub fn last_instruction(&self, block: usize) -> &Instruction {
        &self.code[self.blocks[block].range.end - 1]
    }

    /// The address of a block's last instruction as BOLT has it: BOLT takes a `lock` prefix for a
    /// separate one.
    pub fn last_address_of(&self, block: usize) -> Address {
        let last = self.last_instruction(block);
        let prefix_size = u64::from(last.has(Traits::LOCK_PREFIX));
        last.address() + prefix_size
    }

    /// How a block branches: by its last instruction, or by the conditional branch before a closing
    /// jump.
    pub fn branch_of(&self, block: usize) -> Exit {
        match self.exits[self.blocks[block].range.clone()] {
            [.., conditional @ Exit::Conditional(_), Exit::Jump(_)] => conditional,
            [.., last] => last,
            [] => Exit::None,
        }
    }

    /// The address of the instruction that [`Self::branch_of`] describes.
    fn branch_address(&self, block: usize) -> Address {
        let last = self.blocks[block].range.end - 1;
        let is_before_jump = self.branch_of(block) != self.exits[last];
        self.code[last - usize::from(is_before_jump)].address()
    }

    /// The index of the last instruction that starts at or before an address.
    fn index_at_or_before(&self, address: Address) -> Option<usize> {
        self.code
            .partition_point(|instruction| instruction.address() <= address)
            .checked_sub(1)
    }
}
