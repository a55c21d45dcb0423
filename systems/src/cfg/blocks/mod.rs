//! Cuts one function into basic blocks and joins them with edges.

mod body;
mod edges;
mod unresolved;

use std::ops::Range;

use dynoscope_schemas::{Address, Block, BlockShape, Edges, Flow, Function, Instruction, Traits};

use self::body::FunctionBody;
use super::only_sums::OnlySums;
use crate::binary::Binary;
use crate::code::no_return::NoReturn;
use crate::code::{Code, Extent, Structure, mix_of, terminator_at};

/// A branch into the function that the profile recorded.
pub struct RecordedBranch {
    /// The branch's address, if that is in this binary.
    pub from: Option<Address>,
    pub to: Address,
}

/// One function's instructions and control-flow graph.
#[derive(Default)]
pub struct Graph {
    pub code: Code,
    pub structure: Structure,
    pub blocks: Vec<(Block, BlockShape)>,
    pub edges: Edges,
    /// The function holds marked data, or bytes that did not decode.
    pub has_data: bool,
}

impl Graph {
    fn uncut(binary: &Binary, function: &Function, code: Code, structure: Structure) -> Self {
        Self {
            has_data: has_data(binary, function, &code),
            code,
            structure,
            ..Self::default()
        }
    }

    /// The position of the block that holds the instruction at an address.
    pub fn block_at(&self, address: Address) -> Option<usize> {
        let position = self.code.position_of(address)?;
        let ends_before = |(block, _): &(Block, BlockShape)| block.instructions().end <= position;
        Some(self.blocks.partition_point(ends_before))
    }

    pub fn instructions_of(&self, block: usize) -> &[Instruction] {
        &self.code[self.blocks[block].0.instructions()]
    }
}

/// Decodes a function and builds its graph. Each of the `branches` into it starts a block.
pub fn build(
    binary: &Binary,
    function: &Function,
    branches: &[RecordedBranch],
    no_return: &NoReturn,
) -> Graph {
    let code = Code::decode(binary, function.id);
    let body = whole_body(binary, function, &code, branches, no_return);
    let ranges = body.block_ranges();
    let (blocks, edges) = (
        describe_blocks(&body, &ranges),
        edges::connect(&body, &ranges),
    );
    let structure = body.structure;
    Graph {
        blocks,
        edges,
        ..Graph::uncut(binary, function, code, structure)
    }
}

/// Finds all that counting instructions needs, and cuts no blocks.
pub fn for_sums(
    binary: &Binary,
    function: &Function,
    branches: &[RecordedBranch],
    no_return: &NoReturn,
) -> Graph {
    let code = Code::decode(binary, function.id);
    let structure = whole_body(binary, function, &code, branches, no_return).structure;
    Graph::uncut(binary, function, code, structure)
}

/// As [`for_sums`], from only the extents that branch stacks passed through. `None` if the rest of
/// the function could change what is `wanted`.
pub fn for_sampled_sums(
    binary: &Binary,
    function: &Function,
    extents: &[Extent],
    branches: &[RecordedBranch],
    wanted: OnlySums,
    no_return: &NoReturn,
) -> Option<Graph> {
    let code = Code::decode_only(binary, function.id, extents);
    let is_own = |address: Address| binary.parts(function.id).any(|part| part.contains(address));
    let is_decoded = |address: Address| code.position_of(address).is_some() || !is_own(address);
    let fits =
        |branch: &RecordedBranch| is_decoded(branch.to) && branch.from.is_none_or(is_decoded);
    if has_data(binary, function, &code) || !branches.iter().all(fits) {
        return None;
    }

    // Only its table tells what kind of branch an indirect jump is, and whether one to the start
    // enters the function again.
    let mut body = FunctionBody::analyze(binary, function, &code);
    let is_loop =
        |branch: &RecordedBranch| branch.to == function.address && branch.from.is_some_and(is_own);
    if body.indirect_jumps().next().is_some()
        && (wanted == OnlySums::Counters || branches.iter().any(is_loop))
    {
        return None;
    }
    body.add_recorded_branches(branches);
    body.find_dead_ends(no_return);
    let structure = body.structure;
    Some(Graph {
        code,
        structure,
        ..Graph::default()
    })
}

/// Finds only the instructions and the jump tables.
pub fn for_bolt_view(binary: &Binary, function: &Function) -> Graph {
    let code = Code::decode(binary, function.id);
    let mut structure = Structure::default();
    if (code.iter()).any(|instruction| instruction.flow() == Flow::IndirectJump) {
        let mut body = FunctionBody::analyze(binary, function, &code);
        body.find_jump_tables();
        structure = body.structure;
    }
    Graph {
        code,
        structure,
        ..Graph::default()
    }
}

fn whole_body<'a>(
    binary: &'a Binary,
    function: &'a Function,
    code: &'a Code,
    branches: &[RecordedBranch],
    no_return: &NoReturn,
) -> FunctionBody<'a> {
    let mut body = FunctionBody::analyze(binary, function, code);
    body.find_jump_tables();
    body.add_recorded_branches(branches);
    body.find_dead_ends(no_return);
    body.find_throws_to_handlers();
    body.structure.unresolved_jumps = unresolved::find(&body);
    body
}

fn describe_blocks(body: &FunctionBody, ranges: &[Range<usize>]) -> Vec<(Block, BlockShape)> {
    let FunctionBody {
        binary,
        function,
        code,
        structure,
        ..
    } = body;
    let describe = |range: &Range<usize>| {
        let shape = BlockShape {
            mix: mix_of(binary, &code[range.clone()]),
            terminator: terminator_at(binary, function, code, structure, range.end - 1),
        };
        (Block::new(function.id, code, range.clone()), shape)
    };
    ranges.iter().map(describe).collect()
}

fn has_data(binary: &Binary, function: &Function, code: &Code) -> bool {
    let has_undecoded_bytes = code
        .iter()
        .any(|instruction| instruction.has(Traits::UNDECODED));
    let is_marked = |part: &Function| {
        !binary
            .symbols()
            .data_in(part.address..part.end())
            .is_empty()
    };
    has_undecoded_bytes || binary.parts(function.id).any(is_marked)
}
