//! Cuts one function into basic blocks and joins them with edges.

mod body;
mod edges;
mod reached;
mod terminator;

use std::ops::Range;

use dynoscope_schemas::{Address, Block, BlockShape, Edges, Flow, Function, Instruction, Traits};

use self::body::FunctionBody;
use self::reached::reached_blocks;
use self::terminator::TerminatorClassifier;
use crate::binary::Binary;
use crate::code::no_return::NoReturn;
use crate::code::{Code, Structure, mix_of};

/// A branch into the function that the profile recorded.
pub struct RecordedBranch {
    /// The branch's address, if that is in this binary.
    pub from: Option<Address>,
    pub to: Address,
}

/// What the profile says of the function.
#[derive(Default)]
pub struct Recorded {
    /// The branches into it, each of which starts a block.
    pub branches: Vec<RecordedBranch>,
    /// Where its records start and end, if only the blocks that they reach are wanted.
    pub addresses: Option<Vec<Address>>,
}

/// One function's instructions and control-flow graph.
pub struct Graph {
    pub code: Code,
    pub structure: Structure,
    pub blocks: Vec<(Block, BlockShape)>,
    pub edges: Edges,
    /// The function holds marked data, or bytes that did not decode.
    pub has_data: bool,
}

impl Graph {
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

/// Decodes a function and builds its graph.
pub fn build(
    binary: &Binary,
    function: &Function,
    recorded: &Recorded,
    no_return: &NoReturn,
) -> Graph {
    let code = Code::decode(binary, function.id);
    let mut body = FunctionBody::analyze(binary, function, &code);
    body.add_recorded_branches(&recorded.branches);
    body.find_dead_ends(no_return);
    body.find_throws_to_handlers();

    let mut ranges = body.block_ranges();
    let terminators = TerminatorClassifier::new(&body, &ranges);
    if let Some(addresses) = &recorded.addresses {
        ranges = reached_blocks(&ranges, &code, &body.structure, addresses);
    }
    let edges = edges::connect(&body, &ranges);
    let blocks = describe_blocks(&body, &ranges, &terminators);

    Graph {
        structure: body.structure,
        has_data: has_data(binary, function, &code),
        code,
        blocks,
        edges,
    }
}

/// Finds only the instructions and the jump tables.
pub fn without_blocks(binary: &Binary, function: &Function) -> Graph {
    let code = Code::decode(binary, function.id);
    let has_indirect_jump = code
        .iter()
        .any(|instruction| instruction.flow() == Flow::IndirectJump);
    let structure = if has_indirect_jump {
        FunctionBody::analyze(binary, function, &code).structure
    } else {
        Structure::default()
    };

    Graph {
        code,
        structure,
        blocks: Vec::new(),
        edges: Edges::default(),
        has_data: false,
    }
}

fn describe_blocks(
    body: &FunctionBody,
    ranges: &[Range<usize>],
    terminators: &TerminatorClassifier,
) -> Vec<(Block, BlockShape)> {
    let mut blocks = Vec::with_capacity(ranges.len());
    for range in ranges {
        let block = Block::new(body.function.id, body.code, range.clone());
        let shape = BlockShape {
            mix: mix_of(body.binary, &body.code[range.clone()]),
            terminator: terminators.classify(range),
        };
        blocks.push((block, shape));
    }
    blocks
}

fn has_data(binary: &Binary, function: &Function, code: &Code) -> bool {
    let has_undecoded_bytes = code
        .iter()
        .any(|instruction| instruction.has(Traits::UNDECODED));
    let addresses = function.address..function.end();
    has_undecoded_bytes || !binary.symbols().data_in(addresses).is_empty()
}
