//! From an address to the position of its instruction, without a search: every record and every jump asks.

use dynoscope_schemas::{Address, Function, Instruction};

const STRETCH: u64 = u32::BITS as u64;

/// Of one function or cold part.
#[derive(Default)]
pub struct Positions {
    start: Address,
    /// For each 32 bytes: the position of its first instruction, and a bit for each byte that starts one.
    stretches: Box<[(u32, u32)]>,
}

impl Positions {
    /// The part's instructions are `code[first..]`.
    pub fn new(part: &Function, code: &[Instruction], first: usize) -> Self {
        let mut stretches =
            vec![(0, 0); u64::from(part.size).div_ceil(STRETCH) as usize].into_boxed_slice();
        for (position, instruction) in code.iter().enumerate().skip(first).rev() {
            let offset = instruction.address() - part.address;
            let stretch = &mut stretches[(offset / STRETCH) as usize];
            *stretch = (position as u32, stretch.1 | 1 << (offset % STRETCH));
        }
        Self {
            start: part.address,
            stretches,
        }
    }

    #[inline]
    pub fn of(&self, address: Address) -> Option<usize> {
        let offset = address - self.start;
        let ((first, starts), bit) = (
            self.stretches.get((offset / STRETCH) as usize)?,
            1 << (offset % STRETCH),
        );
        (starts & bit != 0).then(|| (first + (starts & (bit - 1)).count_ones()) as usize)
    }
}
