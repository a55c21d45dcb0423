//! Finds the code between known functions, and splits it into functions of its own.

use std::iter;
use std::ops::Range;

use dynoscope_schemas::{Address, Architecture, Flow, Instruction, Traits};
use fixedbitset::FixedBitSet;

use super::FunctionFinder;
use super::candidates::FunctionCandidate;
use crate::binary::image::POINTER_SIZE;
use crate::isa;

/// The boundary in bytes that compilers align functions to.
const FUNCTION_ALIGNMENT: u64 = 16;

const PIECE_BYTES: usize = 1 << 14;
const LONGEST_INSTRUCTION: usize = 16;

impl FunctionFinder<'_> {
    /// The gaps between the disjoint candidates in `found`, each from its first instruction that is
    /// not padding.
    pub(super) fn gaps_with_code(
        &self,
        found: &[FunctionCandidate],
        region: &Range<Address>,
    ) -> Vec<Range<Address>> {
        let gap_starts = iter::once(region.start).chain(found.iter().map(FunctionCandidate::end));
        let candidate_starts = found.iter().map(|candidate| candidate.start);
        let gap_ends = candidate_starts.chain([region.end]);

        let mut gaps = Vec::new();
        for (start, end) in gap_starts.zip(gap_ends) {
            let gap = start..end;
            // Reading every function's few bytes of alignment would page in the whole binary.
            if gap.is_empty() || is_alignment(&gap, region) {
                continue;
            }
            if let Some(code_start) = self.skip_padding(gap) {
                gaps.push(code_start..end);
            }
        }
        gaps
    }

    /// The address of the first instruction in a gap that is neither padding nor data.
    fn skip_padding(&self, gap: Range<Address>) -> Option<Address> {
        let is_x86 = self.image.architecture == Architecture::X86_64;
        let isa = isa::of(self.image.architecture);

        let mut address = gap.start;
        while address < gap.end {
            let bytes = self.image.bytes_in(address..gap.end);
            let instruction = isa.decode(bytes, address)?;
            if let Some(data) = self.symbols.data_in(address..address + 1).first() {
                address = data.end;
            } else if is_x86 && bytes[0] == 0 {
                address = address + 1;
            } else if instruction.has(Traits::NOP) || instruction.flow() == Flow::Trap {
                address = instruction.end();
            } else {
                return Some(address);
            }
        }
        None
    }

    /// Splits code that nothing describes at the entry point, the constructors and destructors, and
    /// the targets of its own calls.
    pub(super) fn split_gaps(&self, gaps: &[Range<Address>]) -> Vec<FunctionCandidate> {
        if gaps.is_empty() {
            return Vec::new();
        }

        let starts = self.function_starts_in(gaps);
        let mut candidates = Vec::with_capacity(starts.len());
        for (index, &start) in starts.iter().enumerate() {
            let gap = &gaps[gaps.partition_point(|gap| gap.start <= start) - 1];
            let next_start = starts.get(index + 1).copied().unwrap_or(gap.end);
            candidates.push(FunctionCandidate::unnamed(start..next_start.min(gap.end)));
        }
        candidates
    }

    /// Returns sorted, distinct addresses, which include the start of every gap.
    fn function_starts_in(&self, gaps: &[Range<Address>]) -> Vec<Address> {
        let base = gaps[0].start;
        let span = gaps[gaps.len() - 1].end - base;
        let mut instruction_starts = FixedBitSet::with_capacity(span as usize);
        let mut starts = vec![self.image.entry];
        for gap in gaps {
            self.sweep_in_pieces(gap.clone(), |instruction| {
                instruction_starts.insert((instruction.address() - base) as usize);
                starts.extend(called_function(instruction));
            });
        }

        starts.extend(self.pointers_in_section(".init_array"));
        starts.extend(self.pointers_in_section(".fini_array"));
        starts.retain(|start| instruction_starts.contains((*start - base) as usize));
        starts.extend(gaps.iter().map(|gap| gap.start));
        starts.sort_unstable();
        starts.dedup();
        starts
    }

    /// In a binary without unwind tables, one gap holds all the code.
    fn sweep_in_pieces(&self, mut rest: Range<Address>, mut visit: impl FnMut(&Instruction)) {
        let isa = isa::of(self.image.architecture);
        let mut code = Vec::new();
        while !rest.is_empty() {
            let bytes = self.image.bytes_in(rest.clone());
            let piece = &bytes[..bytes.len().min(PIECE_BYTES + LONGEST_INSTRUCTION)];
            code.clear();
            isa.sweep(piece, rest.start, &mut code);

            // An instruction that the piece cuts short starts the next.
            let whole =
                code.partition_point(|next| next.address() - rest.start < PIECE_BYTES as u64);
            code[..whole].iter().for_each(&mut visit);
            rest.start = code.get(whole).map_or(rest.end, Instruction::address);
        }
    }

    fn pointers_in_section(&self, name: &str) -> Vec<Address> {
        let Some(section) = self.image.section(name) else {
            return Vec::new();
        };
        let slot_size = u64::from(POINTER_SIZE);
        let slot_count = section.in_file.len() as u64 / slot_size;
        (0..slot_count)
            .map(|index| section.address + index * slot_size)
            .filter_map(|slot| self.relocations.slot(self.image, slot)?.address())
            .collect()
    }
}

/// Whether a gap lies between two functions and is no more than it takes to align the second.
fn is_alignment(gap: &Range<Address>, region: &Range<Address>) -> bool {
    let is_between_functions = gap.start != region.start && gap.end != region.end;
    is_between_functions
        && gap.end - gap.start < FUNCTION_ALIGNMENT
        && gap.end.0.is_multiple_of(FUNCTION_ALIGNMENT)
}

/// The target of a direct call. A call to the next instruction only reads the program counter.
fn called_function(instruction: &Instruction) -> Option<Address> {
    if instruction.flow() != Flow::Call {
        return None;
    }
    let target = instruction.target()?;
    (target != instruction.end()).then_some(target)
}
