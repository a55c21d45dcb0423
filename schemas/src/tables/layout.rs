//! A better order of code, and what it would save.

use crate::{Address, Counter, table};

table! {
    /// A block of a function that ran, in its proposed place. Written only if `--tables` asks.
    pub struct BlockLayoutRow as "block_layout" {
        /// Where the block is now.
        address: Address,
        /// Its function.
        function_address: Address,
        /// Its place in the function, from 0 for the entry.
        position: i64,
        /// Whether it is to be split off, because it was not seen to run. Such blocks come last.
        cold: bool,
    }
}

table! {
    /// A function or cold part that ran, in its proposed place. Written only if `--tables` asks.
    pub struct FunctionLayoutRow as "function_layout" {
        /// Where it is now.
        address: Address,
        /// Its place in the binary, from 0.
        position: i64,
    }
}

table! {
    /// A counter of the whole binary, before and after layout. Written only if `--tables` asks.
    pub struct LayoutDynoStatRow as "layout_dyno_stats" {
        /// The counter's name. Mispredictions are carried over unchanged.
        counter: Counter,
        /// As in `dyno_stats`. For samples of anything but instructions, a counter that is null there
        /// has no row.
        before: i64,
        /// With the blocks in the order of `block_layout`.
        value: i64,
        /// `value` less `before`.
        change: i64,
        /// Whether its counts come from samples, or from another build.
        estimated: bool,
    }
}

table! {
    /// What layout saves in a function that ran. Written only if `--tables` asks.
    pub struct GainRow as "layout_gains" {
        /// Where the function is now.
        address: Address,
        /// As in `functions`.
        branches_taken_before: i64,
        /// With its blocks in the order of `block_layout`.
        branches_taken: i64,
        /// As in `functions`.
        unconditional_branches_before: i64,
        /// With its blocks in that order.
        unconditional_branches: i64,
        /// The 64-byte lines that hold its blocks that ran.
        cache_lines_before: i64,
        /// With its blocks in that order.
        cache_lines: i64,
        /// The size of its blocks that were not seen to run.
        cold_bytes: i64,
        /// Whether its counts come from samples, or from another build.
        estimated: bool,
    }
}

table! {
    /// The memory that holds a binary's blocks that ran. Written only if `--tables` asks.
    pub struct FootprintRow as "layout_footprint" {
        /// Pages of 4 KiB, as it is.
        pages_before: i64,
        /// With only the functions in order, which a linker can do.
        pages_by_function_order: i64,
        /// With the blocks in order too.
        pages: i64,
        /// Cache lines of 64 bytes, as it is.
        cache_lines_before: i64,
        /// With only the functions in order.
        cache_lines_by_function_order: i64,
        /// With the blocks in order too.
        cache_lines: i64,
    }
}
