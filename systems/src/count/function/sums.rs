//! Adds up a function's dyno stats from the counts of its instructions, with no need for blocks.

use dynoscope_schemas::{BlockCounts, BlockShape, Counter, Counters, Evidence, Flow, RecordKind};
use rustc_hash::FxHashMap;

use super::instruction::{InstructionCounts, increase};
use super::profile::FunctionProfile;
use super::spans::Span;
use crate::code::{mix_of, terminator_at};
use crate::count::dyno_rules::{add_block, with_totals};

pub fn add_up(
    profile: &FunctionProfile,
    instructions: &[InstructionCounts],
    spans: &[Span],
) -> Counters {
    let FunctionProfile {
        binary,
        code,
        structure,
        ..
    } = profile;
    let function = binary.function(profile.function);
    let mut counters = Counters::default();

    let mut tail_calls_by_jump = FxHashMap::default();
    for (record, attachment) in profile.records {
        if matches!(record.kind, RecordKind::Branch | RecordKind::Instruction)
            && let Some(source) = attachment.source_in(profile.function)
        {
            counters.add(Counter::Mispredicts, record.mispredicts);
            if profile.is_indirect_tail_call(source, attachment) {
                increase(tail_calls_by_jump.entry(source).or_default(), record.count);
            }
        }
    }

    // Each piece of a span, up to a branch, counts as a block would.
    for span in spans {
        let mut end = span.positions().start;
        let in_span = &code[span.positions()];
        for piece in in_span.split_inclusive(|instruction| instruction.flow().ends_block()) {
            end += piece.len();
            let last = end - 1;
            let shape = BlockShape {
                mix: mix_of(binary, piece),
                terminator: terminator_at(binary, function, code, structure, last),
            };
            let mut counts = BlockCounts::whole(span.executions, Evidence::Inferred);
            counts.taken = match code[last].flow() {
                Flow::Conditional => instructions[last].times_taken(),
                Flow::IndirectJump => tail_calls_by_jump.get(&last).copied().unwrap_or(0),
                _ => 0,
            };
            add_block(&mut counters, &shape, &counts, &[]);
        }
    }
    with_totals(counters)
}
