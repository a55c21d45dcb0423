//! A small map in which each key has one place, and a newcomer takes it.

const FEWEST_ENTRIES: usize = 1 << 8;
const MOST_ENTRIES: usize = 1 << 20;

/// Remembers where calls and jumps have led in the tree, which all lanes share behind a lock.
pub struct CachedSteps {
    entries: Vec<CachedStep>,
    misses: usize,
}

#[derive(Clone, Copy, Default)]
struct CachedStep {
    /// The word of the run that made the step, and what else tells it from that run's others.
    how: u64,
    from: u32,
    to: u32,
}

impl Default for CachedSteps {
    fn default() -> Self {
        Self {
            entries: vec![CachedStep::default(); FEWEST_ENTRIES],
            misses: 0,
        }
    }
}

impl CachedSteps {
    #[inline(always)]
    pub fn lookup(&self) -> Lookup<'_> {
        Lookup(&self.entries)
    }

    pub fn insert(&mut self, from: u32, how: u64, to: u32) {
        self.misses += 1;
        if self.misses > self.entries.len() / 4 && self.entries.len() < MOST_ENTRIES {
            let grown = vec![CachedStep::default(); 4 * self.entries.len()];
            for step in std::mem::replace(&mut self.entries, grown) {
                self.put(step);
            }
            self.misses = 0;
        }
        self.put(CachedStep { how, from, to });
    }

    fn put(&mut self, step: CachedStep) {
        let place = self.lookup().place_of(step.from, step.how);
        self.entries[place] = step;
    }
}

#[derive(Clone, Copy)]
pub struct Lookup<'a>(&'a [CachedStep]);

impl Lookup<'_> {
    #[inline(always)]
    pub fn get(self, from: u32, how: u64) -> Option<u32> {
        let step = self.0.get(self.place_of(from, how))?;
        (step.how == how && step.from == from).then_some(step.to)
    }

    /// The node comes in last, since it is what the step before has just worked out.
    #[inline(always)]
    fn place_of(self, from: u32, how: u64) -> usize {
        const MIXER: u32 = 0x9e37_79b9;

        let mixed = (how as u32 ^ (how >> 32) as u32).wrapping_mul(MIXER) >> 12;
        (mixed ^ from) as usize & self.0.len().wrapping_sub(1)
    }
}
