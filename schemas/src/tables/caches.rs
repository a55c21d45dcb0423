//! What a simulated cache missed.

use crate::{Address, table};

table! {
    /// An instruction that missed callgrind's simulated cache. Empty unless that was on, as it is
    /// with `record --simulate`.
    pub struct CacheMissRow<'a> as "cache_misses" {
        /// The instruction.
        address: Address,
        /// Its function.
        function_address: Address,
        /// The source file of the line that a person would look at.
        file: Option<&'a str>,
        /// That line.
        line: Option<i64>,
        /// Its fetches, reads and writes that missed the first level.
        l1_misses: i64,
        /// Those that missed the last level too.
        cache_misses: i64,
    }
}
