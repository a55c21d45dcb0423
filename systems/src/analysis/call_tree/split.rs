//! Divides amounts that come in among amounts that go out, keeping every sum exact.
//!
//! In proportion alone, each of `n` sources would give a sliver to each of `m` sinks, and a tree of
//! such splits would grow exponentially. So only large parts are proportional. What is left is
//! paired off, the largest first, which takes fewer than `n + m` parts.

use std::cmp::Reverse;

use smallvec::SmallVec;

use crate::core::counts::total;

/// Calls `add` with a source's position, a sink's and an amount. The two lists have the same sum.
pub(super) fn split(
    sources: &[i64],
    sinks: &[i64],
    smallest: i64,
    mut add: impl FnMut(usize, usize, i64),
) {
    if let [mut left] = *sources {
        for (sink, wanted) in sinks.iter().enumerate() {
            let part = left.min(*wanted);
            if part > 0 {
                add(0, sink, part);
                left -= part;
            }
        }
        return;
    }

    let sink_order = largest_first(sinks);
    let whole = i128::from(total(sources.iter().copied())).max(1);
    let source_order = largest_first(sources);
    let mut sources_left = sources.to_vec();
    let mut sinks_left = sinks.to_vec();

    for &source in &source_order {
        for &sink in &sink_order {
            let part = (i128::from(sources[source]) * i128::from(sinks[sink]) / whole) as i64;
            // Sums that have saturated need not agree.
            let part = part.min(sources_left[source]).min(sinks_left[sink]);
            if part < smallest {
                break;
            }
            add(source, sink, part);
            sources_left[source] -= part;
            sinks_left[sink] -= part;
        }
    }

    let mut sink_order = largest_first(&sinks_left).into_iter().peekable();
    for source in largest_first(&sources_left) {
        let mut left = sources_left[source];
        while left > 0
            && let Some(&sink) = sink_order.peek()
        {
            let part = left.min(sinks_left[sink]);
            add(source, sink, part);
            left -= part;
            sinks_left[sink] -= part;
            sink_order.next_if(|_| sinks_left[sink] == 0);
        }
    }
}

/// The positions of the positive amounts.
fn largest_first(amounts: &[i64]) -> SmallVec<[usize; 8]> {
    let mut order: SmallVec<[usize; 8]> = (0..amounts.len())
        .filter(|index| amounts[*index] > 0)
        .collect();
    order.sort_by_key(|index| Reverse(amounts[*index]));
    order
}

#[cfg(test)]
mod tests {
    use super::split;

    fn parts(sources: &[i64], sinks: &[i64], smallest: i64) -> Vec<(usize, usize, i64)> {
        let mut parts = Vec::new();
        split(sources, sinks, smallest, |source, sink, amount| {
            parts.push((source, sink, amount))
        });
        parts
    }

    #[test]
    fn large_parts_are_proportional() {
        let expected = [(0, 0, 60), (0, 1, 15), (1, 0, 20), (1, 1, 5)];
        assert_eq!(parts(&[75, 25], &[80, 20], 1), expected);
    }

    #[test]
    fn small_parts_are_paired_off() {
        let expected = [(0, 0, 75), (1, 0, 5), (1, 1, 20)];
        assert_eq!(parts(&[75, 25], &[80, 20], 100), expected);
    }
}
