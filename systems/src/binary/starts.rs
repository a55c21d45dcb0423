//! Finds the function before an address in a step or two. Every record asks several times.

use dynoscope_schemas::Address;

pub struct Starts {
    starts: Vec<Address>,
    /// For each equal slice of the address range, how many starts lie before it.
    slices: Vec<u32>,
    slice_bits: u32,
}

impl Starts {
    /// `starts` are sorted.
    pub fn new(starts: Vec<Address>) -> Self {
        let span = starts
            .last()
            .zip(starts.first())
            .map_or(0, |(last, first)| *last - *first);
        let slice_bits = (span / starts.len().max(1) as u64).max(1).ilog2();
        let mut slices = Vec::new();
        for (start, before) in starts.iter().zip(0..) {
            slices.resize(((*start - starts[0]) >> slice_bits) as usize + 1, before);
        }
        slices.push(starts.len() as u32);
        Self {
            starts,
            slices,
            slice_bits,
        }
    }

    /// The position of the last start at or before an address.
    #[inline]
    pub fn last_before(&self, address: Address) -> Option<usize> {
        let slice = (address.0.checked_sub(self.starts.first()?.0)? >> self.slice_bits)
            .min(self.slices.len() as u64 - 2) as usize;
        let (first, end) = (self.slices[slice] as usize, self.slices[slice + 1] as usize);
        (first + self.starts[first..end].partition_point(|start| *start <= address)).checked_sub(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_plain_search() {
        for starts in [&[][..], &[7], &[3, 4, 5, 90, 91, 400]] {
            let index = Starts::new(starts.iter().copied().map(Address).collect());
            for address in (0..600).chain([u64::MAX]) {
                assert_eq!(
                    index.last_before(Address(address)),
                    starts.iter().rposition(|start| *start <= address)
                );
            }
        }
    }
}
