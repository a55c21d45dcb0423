//! Maps an address to the position of its instruction. Every record and every jump asks, so the
//! map is a bitmap with ranks and needs no search.

use dynoscope_schemas::{Address, Function, Instruction, Traits};

const CHUNK_BYTES: u64 = u32::BITS as u64;

/// The positions of the instructions in one function or cold part.
#[derive(Clone, Default)]
pub struct Positions {
    start: Address,
    chunks: Box<[CodeChunk]>,
}

/// The instructions that start in [`CHUNK_BYTES`] consecutive bytes.
#[derive(Clone, Copy, Default)]
struct CodeChunk {
    first_position: u32,
    /// A bit for each byte that starts an instruction.
    starts: u32,
}

impl Positions {
    /// The part's instructions are `code[first_position..]`.
    pub fn new(part: &Function, code: &[Instruction], first_position: usize) -> Self {
        let chunk_count = u64::from(part.size).div_ceil(CHUNK_BYTES) as usize;
        let mut chunks = vec![CodeChunk::default(); chunk_count].into_boxed_slice();

        // The loop runs backwards, so that each chunk is left with its lowest position.
        for (position, instruction) in code.iter().enumerate().skip(first_position).rev() {
            let offset = instruction.address() - part.address;
            let chunk = &mut chunks[(offset / CHUNK_BYTES) as usize];
            chunk.first_position = position as u32;
            chunk.starts |= 1 << (offset % CHUNK_BYTES);
        }

        Self {
            start: part.address,
            chunks,
        }
    }

    /// The position in `code` of the instruction that runs when control reaches an address.
    #[inline]
    pub fn find(&self, code: &[Instruction], address: Address) -> Option<usize> {
        if let Some(position) = self.starting_at(address) {
            return Some(position);
        }

        // glibc jumps over a `lock` prefix when there is one thread, which still runs the same
        // instruction.
        let position = self.starting_at(Address(address.0.wrapping_sub(1)))?;
        let instruction = &code[position];
        let skips_prefix = instruction.has(Traits::LOCK_PREFIX) && instruction.size() > 1;
        skips_prefix.then_some(position)
    }

    #[inline]
    fn starting_at(&self, address: Address) -> Option<usize> {
        let offset = address - self.start;
        let chunk = self.chunks.get((offset / CHUNK_BYTES) as usize)?;
        let bit = 1 << (offset % CHUNK_BYTES);
        if chunk.starts & bit == 0 {
            return None;
        }

        let earlier_starts = (chunk.starts & (bit - 1)).count_ones();
        Some((chunk.first_position + earlier_starts) as usize)
    }
}
