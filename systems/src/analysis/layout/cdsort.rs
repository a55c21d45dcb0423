//! Orders functions by cache-directed sort, as llvm-bolt and lld do.
//!
//! Joining two chains gains in two ways. Calls between them get shorter than the size of all the
//! code, and a call of distance `d` scores `d^-0.25`. And in a model of the instruction TLB, a page
//! is evicted if none of the last few calls went to it, so dense chains miss less. The gain is per
//! byte of the smaller chain, so that small functions join their callers first.

use super::chains::{Chains, Gain, Piece, Transfer};

const DISTANCE_EXPONENT: f64 = -0.25;
/// Stands for the distance 0, whose power is infinite.
const LEAST_DISTANCE: f64 = 0.1;
/// The modelled cache has this many pages, of this many bytes.
const CACHE_PAGES: i32 = 16;
const PAGE_SIZE: f64 = 2048.0;
/// What a miss weighs beside distance.
const MISS_WEIGHT: f64 = 0.25;
const MAX_CHAIN_FUNCTIONS: usize = 128;

/// A function's count is how often it was entered. No call is of a function to itself.
pub fn order(mut functions: Vec<Piece>, calls: Vec<Transfer>) -> Vec<usize> {
    let total_size: u64 = functions.iter().map(|function| function.size).sum();
    let total_count: f64 = functions.iter().map(|function| function.count).sum();
    let model = CacheModel {
        total_count: total_count.max(1.0),
        unplaced_nearness: nearness(total_size),
    };
    raise_counts_to_calls(&mut functions, &calls);

    let mut chains = Chains::new(&functions, calls);
    chains.merge_greedily(|chains, host, guest| model.gain_of_appending(chains, host, guest));
    chains.into_densest_first().concat()
}

/// A function that is entered once and calls in a loop is as hot as its calls.
fn raise_counts_to_calls(functions: &mut [Piece], calls: &[Transfer]) {
    let mut made = vec![0.0; functions.len()];
    let mut received = vec![0.0; functions.len()];
    for call in calls {
        made[call.from] += call.count;
        received[call.to] += call.count;
    }
    for (index, function) in functions.iter_mut().enumerate() {
        function.count = function.count.max(made[index]).max(received[index]);
    }
}

struct CacheModel {
    total_count: f64,
    unplaced_nearness: f64,
}

impl CacheModel {
    fn gain_of_appending(&self, chains: &Chains, host: usize, guest: usize) -> Option<Gain> {
        let first = chains.chain(host);
        let second = chains.chain(guest);
        if first.pieces.len() + second.pieces.len() > MAX_CHAIN_FUNCTIONS {
            return None;
        }

        let merge = chains.appending(host, guest);
        let arrangement = chains.arrange(merge);
        let mut nearer = 0.0;
        for call in chains.between(host, guest) {
            let call = &chains.transfers[*call];
            let distance = arrangement.distance(call).unsigned_abs();
            nearer += call.count * (nearness(distance) - self.unplaced_nearness);
        }

        let apart = self.misses(first.count, first.size) + self.misses(second.count, second.size);
        let together = self.misses(first.count + second.count, first.size + second.size);
        let smaller_size = first.size.min(second.size) as f64;
        let amount = (nearer + MISS_WEIGHT * (apart - together)) / smaller_size;
        Some(Gain { merge, amount })
    }

    fn misses(&self, count: f64, size: u64) -> f64 {
        let share_of_a_page = PAGE_SIZE * count / size as f64 / self.total_count;
        count * (1.0 - share_of_a_page).max(0.0).powi(CACHE_PAGES)
    }
}

fn nearness(distance: u64) -> f64 {
    (distance as f64)
        .max(LEAST_DISTANCE)
        .powf(DISTANCE_EXPONENT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_callee_goes_to_the_end_of_its_caller_that_calls_it() {
        let function = |size, count| Piece { size, count };
        let functions = vec![
            function(1000, 1.0),
            function(5000, 1.0),
            function(50, 100.0),
            function(50, 100.0),
        ];
        let call = |offset, to| Transfer {
            from: 0,
            offset,
            to,
            count: 100.0,
        };
        assert_eq!(
            order(functions, vec![call(990, 2), call(10, 3)]),
            [3, 0, 2, 1]
        );
    }
}
