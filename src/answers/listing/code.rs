//! The code of functions, with its counts, calls, lines and samples.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::iter;
use std::ops::{Range, RangeBounds};

use dynoscope_schemas::read::ReadRow;
use dynoscope_schemas::tables::{
    BlockRow, BranchRecordRow, CallRow, CodeRow, DisassemblyRow, EdgeRow, FrameRow, InstructionRow,
    LineRow,
};
use dynoscope_schemas::{Address, EdgeKind, Instruction, RecordKind, RecordStatus};
use dynoscope_systems::core::Result;
use dynoscope_systems::isa::{self, Isa};
use dynoscope_systems::resolve::Spending;
use dynoscope_systems::tables::Wanted;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::results::{FunctionExt, Functions, Question, Results, RunFacts};

pub struct Listing<'r> {
    /// The function's own come first, and then those of its cold parts.
    pub blocks: Vec<ListedBlock>,
    /// The calls that it makes, in address order.
    pub calls: Vec<CallRow<'r>>,
    /// In address order. Empty without debug information.
    ranges: Vec<ListedRange<'r>>,
    /// The plain samples at each address that has any.
    samples: BTreeMap<Address, Spending>,
}

pub struct ListedBlock {
    pub row: BlockRow,
    pub instructions: Vec<ListedInstruction>,
    pub edges: Vec<ListedEdge>,
}

pub struct ListedEdge {
    pub row: EdgeRow,
    /// The position of its target among the blocks.
    pub to: usize,
}

pub struct ListedInstruction {
    pub address: Address,
    pub size: i64,
    pub text: String,
    pub executions: Option<i64>,
    /// `None` if only its text was stored.
    pub decoded: Option<Instruction>,
}

struct ListedRange<'r> {
    extent: Range<u64>,
    /// The innermost first.
    frames: Vec<Frame<'r>>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Frame<'r> {
    pub function: Option<&'r str>,
    pub file: &'r str,
    pub line: Option<i64>,
}

/// The rows of one function and its cold parts, in address order.
#[derive(Default)]
struct FunctionRows<'r> {
    code: Vec<CodeRow<'r>>,
    /// They stand in where there is no `code` table.
    texts: Vec<DisassemblyRow>,
    blocks: Vec<BlockRow>,
    instructions: Vec<InstructionRow<'r>>,
    edges: Vec<EdgeRow>,
    calls: Vec<CallRow<'r>>,
    ranges: Vec<LineRow<'r>>,
    frames: Vec<FrameRow<'r>>,
    records: Vec<BranchRecordRow<'r>>,
}

type ByFunction<'r> = BTreeMap<Address, FunctionRows<'r>>;

/// Reads the rows that lie in some functions and cold parts.
struct PartReader<'a, 'r> {
    results: &'r Results,
    functions: &'a Functions<'r>,
    parts: Vec<Range<u64>>,
}

/// What one table lacks of another.
type Disagreement = &'static str;

impl<'r> Listing<'r> {
    /// That of each frame.
    pub fn files(&self) -> impl Iterator<Item = &'r str> {
        let frames = self.ranges.iter().flat_map(|range| &range.frames);
        frames.map(|frame| frame.file)
    }

    pub fn add_to(question: Question) -> Question {
        question
            .reads::<CodeRow>()
            .reads::<BlockRow>()
            .reads::<EdgeRow>()
            .reads::<FrameRow>()
            .reads::<BranchRecordRow>()
            .reads_part(Wanted::columns_of::<InstructionRow>(&[
                "address",
                "block_address",
                "function_address",
                "size",
                "executions",
            ]))
            .reads_part(Wanted::of::<CallRow>().without(["callee_name", "callee_demangled"]))
            .reads_part(Wanted::of::<LineRow>().without(["inline_chain"]))
    }

    /// Those of the functions at these addresses whose code the tables hold.
    pub fn read(
        results: &'r Results,
        facts: &RunFacts,
        functions: &Functions<'r>,
        wanted: &[Address],
    ) -> Result<BTreeMap<Address, Self>> {
        if wanted.is_empty() {
            return Ok(BTreeMap::new());
        }
        let Some(architecture) = facts.binary(functions.binary).architecture else {
            return Err(
                results.disagreement("an analysed binary of `binaries` has no architecture")
            );
        };
        let mut by_function: ByFunction = wanted
            .iter()
            .map(|address| (*address, FunctionRows::default()))
            .collect();
        let parts = functions
            .rows
            .iter()
            .filter(|part| by_function.contains_key(&part.owner()));
        let reader = PartReader {
            results,
            functions,
            parts: parts.map(FunctionExt::extent).collect(),
        };
        let has_code = results.has::<CodeRow>();
        // The instructions take about as long to read as all else.
        let (instructions, others) = rayon::join(
            || reader.read("address", |row: &InstructionRow| row.address),
            || reader.add_all_but_instructions(has_code, facts, &mut by_function),
        );
        others?;
        hand_out(instructions?, &mut by_function, |rows| {
            &mut rows.instructions
        });

        let with_code = by_function
            .into_par_iter()
            .filter(|(_, rows)| rows.has_code());
        let listings = with_code.map(|(address, rows)| {
            Ok((
                address,
                rows.assemble(address, isa::of(architecture), has_code)?,
            ))
        });
        listings
            .collect::<Result<_, Disagreement>>()
            .map_err(|how| results.disagreement(how))
    }

    /// The inline chain of an instruction, the innermost frame first.
    pub fn frames_at(&self, address: Address) -> &[Frame<'r>] {
        let following = self
            .ranges
            .partition_point(|range| range.extent.start <= address.0);
        let range = self.ranges[..following]
            .last()
            .filter(|range| range.extent.contains(&address.0));
        range.map_or(&[], |range| &range.frames)
    }

    /// The calls that one instruction makes.
    pub fn calls_at(&self, address: Address) -> &[CallRow<'r>] {
        let later = &self.calls[self.calls.partition_point(|call| call.address < address)..];
        &later[..later.partition_point(|call| call.address == address)]
    }

    /// The plain samples on a range of addresses.
    pub fn samples_in(&self, addresses: impl RangeBounds<Address>) -> Spending {
        let mut total = Spending::default();
        self.samples
            .range(addresses)
            .for_each(|(_, spending)| total.add(*spending));
        total
    }
}

impl<'r> PartReader<'_, 'r> {
    fn add_all_but_instructions(
        &self,
        has_code: bool,
        facts: &RunFacts,
        to: &mut ByFunction<'r>,
    ) -> Result<()> {
        if has_code {
            let code = self.read("address", |row: &CodeRow| row.address)?;
            hand_out(code, to, |rows| &mut rows.code);
            let frames = self.read("address", |row: &FrameRow| row.address)?;
            hand_out(frames, to, |rows| &mut rows.frames);
        } else {
            let texts = self.read("address", |row: &DisassemblyRow| row.address)?;
            hand_out(texts, to, |rows| &mut rows.texts);
        }
        let blocks = self.read("address", |row: &BlockRow| row.address)?;
        hand_out(blocks, to, |rows| &mut rows.blocks);
        let edges = self.read("from_address", |row: &EdgeRow| row.from_address)?;
        hand_out(edges, to, |rows| &mut rows.edges);
        let calls = self.read("address", |row: &CallRow| row.address)?;
        hand_out(calls, to, |rows| &mut rows.calls);
        let ranges = self.read("address", |row: &LineRow| row.address)?;
        hand_out(ranges, to, |rows| &mut rows.ranges);
        if facts.has_plain_samples() {
            let address_of = |row: &BranchRecordRow| row.from_address.unwrap_or_default();
            hand_out(self.read("from_address", address_of)?, to, |rows| {
                &mut rows.records
            });
        }
        Ok(())
    }

    /// A table's rows in address order, grouped by the function that holds them.
    fn read<R: ReadRow<'r>>(
        &self,
        column: &str,
        address_of: impl Fn(&R) -> Address,
    ) -> Result<Vec<(Address, Vec<R>)>> {
        let mut rows: Vec<R> =
            (self.results).rows_within(self.functions.binary, column, &self.parts)?;
        rows.sort_by_key(&address_of);

        let mut groups = Vec::new();
        let mut rest = rows.into_iter().peekable();
        while let Some(first) = rest.next() {
            if let Some(part) = self.functions.at(address_of(&first)) {
                let is_in_part = |row: &R| part.extent().contains(&address_of(row).0);
                let mut group = vec![first];
                group.extend(iter::from_fn(|| rest.next_if(is_in_part)));
                groups.push((part.owner(), group));
            }
        }
        Ok(groups)
    }
}

fn hand_out<'r, R>(
    groups: Vec<(Address, Vec<R>)>,
    by_function: &mut ByFunction<'r>,
    list_of: impl for<'a> Fn(&'a mut FunctionRows<'r>) -> &'a mut Vec<R>,
) {
    for (function, group) in groups {
        if let Some(rows) = by_function.get_mut(&function) {
            list_of(rows).extend(group);
        }
    }
}

impl<'r> FunctionRows<'r> {
    fn has_code(&self) -> bool {
        !self.blocks.is_empty() && (!self.code.is_empty() || !self.texts.is_empty())
    }

    fn assemble(
        mut self,
        entry: Address,
        isa: &dyn Isa,
        has_frames: bool,
    ) -> Result<Listing<'r>, Disagreement> {
        Ok(Listing {
            blocks: self.take_blocks(entry, isa)?,
            ranges: self.take_ranges(has_frames)?,
            samples: samples_of(&self.records),
            calls: self.calls,
        })
    }

    fn take_blocks(
        &mut self,
        entry: Address,
        isa: &dyn Isa,
    ) -> Result<Vec<ListedBlock>, Disagreement> {
        let own_part = self.code.iter().find(|part| part.address == entry);
        let own_size = own_part.map_or(u64::MAX, |part| part.bytes.len() as u64);
        self.blocks
            .sort_by_key(|row| row.address < entry || row.address - entry >= own_size);

        // A block is found by its first instruction and by its last.
        let mut positions: FxHashMap<Address, usize> = FxHashMap::default();
        let mut blocks = Vec::new();
        for (position, row) in self.blocks.drain(..).enumerate() {
            positions.extend([(row.address, position), (row.last_address, position)]);
            blocks.push(ListedBlock {
                row,
                instructions: Vec::new(),
                edges: Vec::new(),
            });
        }
        let position_of = |address| {
            positions
                .get(&address)
                .copied()
                .ok_or("`blocks` lacks a block")
        };

        for row in &self.instructions {
            let listed = self
                .list(row, isa)
                .ok_or("`code` lacks an instruction of `instructions`")?;
            blocks[position_of(row.block_address)?]
                .instructions
                .push(listed);
        }
        for row in self.edges.drain(..) {
            let to = position_of(row.to_address)?;
            blocks[position_of(row.from_address)?]
                .edges
                .push(ListedEdge { row, to });
        }
        for block in &mut blocks {
            block.edges.sort_by_key(ListedEdge::rank);
        }
        Ok(blocks)
    }

    fn list(&self, row: &InstructionRow, isa: &dyn Isa) -> Option<ListedInstruction> {
        let mut decoded = Vec::new();
        let text = match self.code.iter().rfind(|part| part.address <= row.address) {
            Some(part) => {
                let bytes = part.bytes.get((row.address - part.address) as usize..)?;
                isa.sweep(bytes.get(..row.size as usize)?, row.address, &mut decoded);
                isa.text(bytes, row.address)
            }
            None => {
                let position = self
                    .texts
                    .binary_search_by_key(&row.address, |text| text.address);
                self.texts[position.ok()?].text.clone()
            }
        };
        Some(ListedInstruction {
            address: row.address,
            size: row.size,
            text,
            executions: row.executions,
            decoded: decoded.first().copied(),
        })
    }

    /// Without frames, each range has only its innermost line.
    fn take_ranges(&mut self, has_frames: bool) -> Result<Vec<ListedRange<'r>>, Disagreement> {
        self.frames.sort_by_key(|row| Reverse(row.depth));
        let mut chains: FxHashMap<Address, Vec<Frame>> = FxHashMap::default();
        for row in &self.frames {
            chains.entry(row.address).or_default().push(Frame {
                function: row.function,
                file: row.file,
                line: row.line,
            });
        }

        let mut ranges = Vec::with_capacity(self.ranges.len());
        for row in &self.ranges {
            let frames = if has_frames {
                chains
                    .remove(&row.address)
                    .ok_or("`frames` lacks a range of `lines`")?
            } else {
                vec![Frame {
                    function: None,
                    file: row.file,
                    line: row.line,
                }]
            };
            ranges.push(ListedRange {
                extent: row.address.0..row.address.0.saturating_add_signed(row.size),
                frames,
            });
        }
        Ok(ranges)
    }
}

impl ListedEdge {
    /// A block's branch comes first, then the next block, and then the others.
    fn rank(&self) -> (u8, usize) {
        let class = match self.row.kind {
            EdgeKind::Taken | EdgeKind::Jump => 0,
            EdgeKind::FallThrough => 1,
            _ => 2,
        };
        (class, self.to)
    }
}

fn samples_of(records: &[BranchRecordRow]) -> BTreeMap<Address, Spending> {
    let mut samples: BTreeMap<Address, Spending> = BTreeMap::new();
    for row in records {
        if let (RecordKind::Sample, RecordStatus::Attached, Some(address)) =
            (row.kind, row.status, row.from_address)
        {
            let plain_cost = row.executions.saturating_mul(row.period.unwrap_or(1));
            let weighted = |weight: f64| (plain_cost as f64 * weight).round() as i64;
            let cost = row.sample_weight.map_or(plain_cost, weighted);
            samples.entry(address).or_default().add(Spending {
                observations: row.executions,
                cost,
            });
        }
    }
    samples
}
