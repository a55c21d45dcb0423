//! Looks many functions up in the DWARF, on every core.

use std::error::Error;
use std::sync::Mutex;

use dynoscope_schemas::{Function, FunctionId, Instruction};
use rayon::prelude::*;

use super::dwarf::{Resolver, Sections};
use super::lines::{LineRange, SourceLines, SourceOrigin};
use super::unit_choice::UnwantedUnits;
use crate::binary::Binary;
use crate::core::diagnostics::lock;
use crate::core::{Diagnostic, Diagnostics};

/// Neighbouring functions share a compilation unit, which each core parses for itself. So cores
/// take this many at once.
const FUNCTIONS_PER_CHUNK: usize = 256;

pub struct FunctionSource {
    pub function: FunctionId,
    pub origin: Option<SourceOrigin>,
    pub lines: Option<SourceLines>,
}

/// The source of those functions that the DWARF covers. One for which `code_of` gives nothing gets
/// only its origin.
pub fn look_up(
    binary: &Binary,
    functions: &[FunctionId],
    code_of: impl Fn(FunctionId) -> Option<Vec<Instruction>> + Sync,
    diagnostics: &Diagnostics,
) -> Vec<FunctionSource> {
    let image = binary.debug_image();
    if !image.has_dwarf() || functions.is_empty() {
        return Vec::new();
    }
    let found = read_dwarf(binary, functions, code_of);
    image.release_all();
    found.unwrap_or_else(|cause| {
        let message = format!(
            "{}: its debug information cannot be read ({cause}), so there are no source lines",
            image.path.display()
        );
        diagnostics.add(Diagnostic::warning("bad_debug_info", message));
        Vec::new()
    })
}

fn read_dwarf(
    binary: &Binary,
    functions: &[FunctionId],
    code_of: impl Fn(FunctionId) -> Option<Vec<Instruction>> + Sync,
) -> Result<Vec<FunctionSource>, Box<dyn Error>> {
    let sections = Sections::load(binary.debug_image())?;
    let mut unwanted = UnwantedUnits::default();
    if functions.len() < binary.functions().len() {
        let parts = functions.iter().flat_map(|id| binary.parts(*id));
        unwanted =
            UnwantedUnits::find(&sections.dwarf(), &parts.map(|part| part.address).collect());
    }
    let chunks = functions.chunks(FUNCTIONS_PER_CHUNK);
    let workers = rayon::current_num_threads().min(chunks.len());
    let chunks = Mutex::new(chunks);
    let take_chunk = || lock(&chunks).next();

    let work = |_| {
        let mut resolver = Resolver::new(&sections, &unwanted)?;
        let mut found = Vec::new();
        while let Some(chunk) = take_chunk() {
            for id in chunk {
                let function = binary.function(*id);
                if resolver.covers(function.address..function.end()) {
                    found.push(source_of(function, code_of(*id), &mut resolver));
                }
            }
        }
        Ok(found)
    };
    let by_worker: gimli::Result<Vec<_>> = (0..workers).into_par_iter().map(work).collect();

    let mut found: Vec<FunctionSource> = by_worker?.into_iter().flatten().collect();
    found.sort_unstable_by_key(|source| source.function);
    Ok(found)
}

fn source_of(
    function: &Function,
    code: Option<Vec<Instruction>>,
    resolver: &mut Resolver,
) -> FunctionSource {
    let outermost = resolver.frames(function.address).last().cloned();
    FunctionSource {
        function: function.id,
        origin: outermost.map(SourceOrigin),
        lines: code.map(|code| line_ranges(&code, resolver)),
    }
}

fn line_ranges(code: &[Instruction], resolver: &mut Resolver) -> SourceLines {
    let mut ranges: Vec<LineRange> = Vec::new();
    for instruction in code {
        let address = instruction.address();
        let size = u64::from(instruction.size());
        let frames = resolver.frames(address);
        if let Some(last) = ranges.last_mut()
            && last.address + last.size == address
            && *last.frames == *frames
        {
            last.size += size;
        } else if !frames.is_empty() {
            ranges.push(LineRange {
                address,
                size,
                frames: frames.into(),
            });
        }
    }
    // A cold part may lie before its parent.
    ranges.sort_by_key(|range| range.address);
    SourceLines(ranges.into())
}
