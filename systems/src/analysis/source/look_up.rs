//! Looks many functions up in the DWARF, on every core.

use std::ops::Range;
use std::sync::Arc;

use dynoscope_schemas::{Address, Function, FunctionId, Instruction};
use rayon::prelude::*;

use super::dwarf::{self, Gap, Sharing};
use super::files::CompiledFile;
use super::frames::{FrameMaker, PlacedFunction, SharedNames};
use super::lines::{CompiledBy, LineRange, SourceLines, SourceOrigin};
use crate::binary::Binary;
use crate::binary::debug_file::{Absence, DebugRole};

/// Neighbouring functions inline the same code, whose names a core looks up once for this many.
const FUNCTIONS_PER_CHUNK: usize = 256;

#[derive(Default)]
pub struct Found {
    pub functions: Vec<FunctionSource>,
    pub files: Vec<Arc<CompiledFile>>,
    pub gaps: Vec<Gap>,
}

pub struct FunctionSource {
    pub function: FunctionId,
    pub origin: Option<SourceOrigin>,
    pub lines: Option<(SourceLines, CompiledBy)>,
}

/// The source of those functions that the DWARF covers. They are in address order, and one for which
/// `code_of` gives nothing gets only its origin.
pub fn look_up(
    binary: &Binary,
    functions: &[FunctionId],
    code_of: impl Fn(FunctionId) -> Option<Vec<Instruction>> + Sync,
) -> Found {
    let image = binary.debug_image();
    if !image.has_dwarf() || functions.is_empty() {
        return Found::default();
    }
    let extent = |id: &FunctionId| binary.function(*id).address..binary.function(*id).end();
    let wanted: Vec<Range<Address>> = functions.iter().map(extent).collect();

    let shared = SharedNames::of(binary);
    let reading = dwarf::read_units(binary, &wanted, Sharing::First, |code, positions| {
        let unit = CompiledBy(code.entries.producer().unwrap_or_default().into());
        let of_chunk = |chunk: &[usize]| {
            let mut maker = FrameMaker::new(&shared, code);
            let ids = chunk.iter().map(|at| functions[*at]);
            Vec::from_iter(
                ids.map(|id| source_of(binary.function(id), code_of(id), &unit, &mut maker)),
            )
        };
        let chunks = positions.par_chunks(FUNCTIONS_PER_CHUNK);
        chunks.flat_map_iter(of_chunk).collect::<Vec<_>>()
    });
    image.release_all();

    let mut found = Found {
        files: shared.files.into_list(),
        ..Found::default()
    };
    match reading {
        Ok(reading) => {
            found.functions = reading.units.into_iter().flatten().collect();
            found.gaps = reading.gaps;
        }
        Err(error) => found.gaps.push(Gap {
            missing: DebugRole::Main.missing(&image.path, Absence::Damaged(error.to_string())),
            code: wanted,
        }),
    }
    found
        .functions
        .sort_unstable_by_key(|source| source.function);
    found
}

fn source_of(
    function: &Function,
    code: Option<Vec<Instruction>>,
    unit: &CompiledBy,
    maker: &mut FrameMaker,
) -> FunctionSource {
    let instructions = code.iter().flatten();
    let mut sized: Vec<(Address, u8)> = instructions
        .map(|one| (one.address(), one.size()))
        .collect();
    // A cold part may lie before its parent. The entry has no size unless it is among the code.
    sized.sort_unstable();
    let entry = sized.partition_point(|(address, _)| *address < function.address);
    if sized
        .get(entry)
        .is_none_or(|(at, _)| *at != function.address)
    {
        sized.insert(entry, (function.address, 0));
    }
    let addresses: Vec<Address> = sized.iter().map(|(address, _)| *address).collect();
    let placed = maker.place(function, &addresses);

    let ranges = line_ranges(&sized, &placed, maker);
    let origin = maker.frames(&placed, entry).pop();
    let is_covered = origin.is_some() || !ranges.is_empty();
    FunctionSource {
        function: function.id,
        origin: origin.map(SourceOrigin),
        lines: (code.is_some() && is_covered).then(|| (SourceLines(ranges.into()), unit.clone())),
    }
}

fn line_ranges(
    sized: &[(Address, u8)],
    placed: &PlacedFunction,
    maker: &mut FrameMaker,
) -> Vec<LineRange> {
    let mut ranges: Vec<LineRange> = Vec::new();
    for (position, &(address, size)) in sized.iter().enumerate().filter(|(_, (_, size))| *size > 0)
    {
        let size = u64::from(size);
        let mut adjoining = ranges
            .last_mut()
            .filter(|last| last.address + last.size == address);
        if let Some(last) = &mut adjoining
            && placed.is_same_place(position - 1, position)
        {
            last.size += size;
            continue;
        }

        let frames = maker.frames(placed, position).into_boxed_slice();
        if let Some(last) = adjoining.filter(|last| last.frames == frames) {
            last.size += size;
        } else if !frames.is_empty() {
            ranges.push(LineRange {
                address,
                size,
                frames,
            });
        }
    }
    ranges
}
