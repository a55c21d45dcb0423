//! Counts indirect transfers by the runs before and after them.

use rustc_hash::FxHashMap;

use super::event::Event;
use super::runs::RunTable;

const RECENT_PAIRS: usize = 1 << 12;

pub struct IndirectCounts {
    /// Each pair has one place here, and a newcomer moves the old count to `earlier`.
    recent: Box<[Pair; RECENT_PAIRS]>,
    earlier: FxHashMap<u64, u64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    OwnFunction,
    Anywhere,
}

#[derive(Clone, Copy, Default)]
struct Pair {
    /// The two words.
    key: u64,
    count: u32,
    stays_in_function: bool,
}

impl IndirectCounts {
    pub fn new() -> Self {
        Self {
            recent: Box::new([Pair::default(); RECENT_PAIRS]),
            earlier: FxHashMap::default(),
        }
    }

    /// Returns whether it stays in its function. `None` if there are no such runs.
    #[inline(always)]
    pub fn add(&mut self, from: Event, to: Event, weight: u32, table: &RunTable) -> Option<bool> {
        let (key, place) = key_and_place(from, to);
        let pair = &self.recent[place];
        if pair.key != key || pair.count == u32::MAX {
            self.replace(place, key, table)?;
        }
        let pair = &mut self.recent[place];
        pair.count += weight;
        Some(pair.stays_in_function)
    }

    /// Counts it only if it is a recent one, of this reach.
    #[inline(always)]
    pub fn add_if_known(&mut self, from: Event, to: Event, weight: u32, reach: Reach) -> bool {
        let (key, place) = key_and_place(from, to);
        let pair = &mut self.recent[place];
        let has_reach = pair.stays_in_function || reach == Reach::Anywhere;
        let is_known = pair.key == key && has_reach && pair.count < u32::MAX;
        if is_known {
            pair.count += weight;
        }
        is_known
    }

    #[cold]
    fn replace(&mut self, place: usize, key: u64, table: &RunTable) -> Option<()> {
        let [from, to] =
            runs_of(key).map(|run| Some(table.function_of(table.runs.get(run)?).entry));
        let stays_in_function = from? == to?;
        let old = std::mem::replace(
            &mut self.recent[place],
            Pair {
                key,
                count: 0,
                stays_in_function,
            },
        );
        if old.count > 0 {
            *self.earlier.entry(old.key).or_default() += u64::from(old.count);
        }
        Some(())
    }

    /// The two runs, and a count. A pair can come twice.
    pub fn iter(&self) -> impl Iterator<Item = ([usize; 2], u64)> {
        let recent = self
            .recent
            .iter()
            .map(|pair| (pair.key, u64::from(pair.count)));
        let all = recent.chain(self.earlier.iter().map(|(key, count)| (*key, *count)));
        all.filter(|(_, count)| *count > 0)
            .map(|(key, count)| (runs_of(key), count))
    }
}

fn runs_of(key: u64) -> [usize; 2] {
    [key as u32, (key >> 32) as u32].map(|word| Event(word).run())
}

#[inline(always)]
fn key_and_place(from: Event, to: Event) -> (u64, usize) {
    const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;

    let key = u64::from(to.word()) << 32 | u64::from(from.word());
    (
        key,
        (key.wrapping_mul(MIXER) >> (64 - RECENT_PAIRS.ilog2())) as usize,
    )
}
