//! Finds the function before an address in a step or two, since every record asks several times.

use dynoscope_schemas::Address;

/// The start addresses of the functions, in buckets of equal width that hold about one each.
pub struct StartIndex {
    starts: Vec<Address>,
    /// For each bucket, how many starts lie before it. One more entry ends the last bucket.
    bucket_offsets: Vec<u32>,
    /// The base-2 logarithm of a bucket's width in bytes.
    bucket_shift: u32,
}

impl StartIndex {
    /// `starts` must be sorted.
    pub fn new(starts: Vec<Address>) -> Self {
        let lowest = starts.first().copied().unwrap_or_default();
        let highest = starts.last().copied().unwrap_or_default();
        let mean_distance = (highest - lowest) / starts.len().max(1) as u64;
        let bucket_shift = mean_distance.max(1).ilog2();

        let mut bucket_offsets = Vec::new();
        for (index, &start) in starts.iter().enumerate() {
            let bucket = ((start - lowest) >> bucket_shift) as usize;
            bucket_offsets.resize(bucket + 1, index as u32);
        }
        bucket_offsets.push(starts.len() as u32);

        Self {
            starts,
            bucket_offsets,
            bucket_shift,
        }
    }

    /// The index of the last start at or before an address.
    #[inline]
    pub fn last_before(&self, address: Address) -> Option<usize> {
        let lowest = self.starts.first()?;
        let distance = address.0.checked_sub(lowest.0)?;
        let last_bucket = self.bucket_offsets.len() as u64 - 2;
        let bucket = (distance >> self.bucket_shift).min(last_bucket) as usize;

        let first = self.bucket_offsets[bucket] as usize;
        let end = self.bucket_offsets[bucket + 1] as usize;
        let passed = self.starts[first..end].partition_point(|start| *start <= address);
        (first + passed).checked_sub(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_plain_search() {
        let cases: [&[u64]; 3] = [&[], &[7], &[3, 4, 5, 90, 91, 400]];
        for starts in cases {
            let index = StartIndex::new(starts.iter().copied().map(Address).collect());
            for address in (0..600).chain([u64::MAX]) {
                let expected = starts.iter().rposition(|start| *start <= address);
                assert_eq!(index.last_before(Address(address)), expected);
            }
        }
    }
}
