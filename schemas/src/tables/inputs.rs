//! Tables about the inputs and what became of them.

use crate::{Address, table};

table! {
    /// A binary that was analysed, or that the profile names and was not.
    pub struct BinaryRow<'a> as "binaries" {
        /// The file that was read, else the path in the profile.
        path: &'a str,
        /// `x86_64` or `aarch64`; null if it was not analysed.
        architecture: Option<&'static str>,
        /// Whether it was analysed.
        analyzed: bool,
        /// The build id in its notes.
        build_id: Option<&'a str>,
        /// Whether it has no symbol table, even in a debug file.
        stripped: Option<bool>,
        /// The separate debug file that was read.
        debug_file: Option<String>,
    }
}

table! {
    /// An input profile, as it bears on one binary.
    pub struct ProfileRow<'a> as "profiles" {
        /// The file or folder.
        path: &'a str,
        /// `fdata`, `preagg`, `yaml`, `perf`, `callgrind`, `branch_records`, or a plugin's name for its own.
        format: &'a str,
        /// `exact`, `branch_samples` or `plain_samples`.
        kind: &'static str,
        /// The sampled event.
        event: Option<&'a str>,
        /// Events between two samples. Counts are never multiplied by it.
        period: Option<i64>,
        /// What one observation counts as in `executions`: 1,000 for a plain sample, else 1.
        scale: i64,
        /// Records in the whole profile; equal perf samples make one.
        records_read: i64,
        /// Those that fit this binary.
        records_attached: i64,
        /// The sum of the counts of all records.
        weight_read: i64,
        /// The sum of the counts of those that fit this binary.
        weight_attached: i64,
        /// Of the weight that is meant for this binary, the share that fits, 0 to 1.
        attached_share: Option<f64>,
        /// The share of flow that appears or vanishes inside functions, 0 to 1, over all profiles.
        flow_imbalance: Option<f64>,
        /// Observations per instruction in the blocks that make up 99% of the work, over all profiles.
        sample_density: Option<f64>,
    }
}

table! {
    /// A summed input record. The table is itself a profile that `-p` reads.
    pub struct BranchRecordRow<'a> as "branch_records" {
        /// `branch`, `run`, `instruction`, `sample` or `memory`.
        kind: &'static str,
        /// Its source or only address, in `binary_id`. Null for a branch from somewhere unknown.
        from_address: Option<Address>,
        /// Its target, a run's last instruction, or the data accessed, in `to_binary_id`.
        to_address: Option<Address>,
        /// How often it was seen.
        executions: i64,
        /// How often it was mispredicted.
        mispredicts: i64,
        /// `attached`, or the bucket that it went to.
        status: &'static str,
        /// The binary of `to_address`.
        to_binary_id: Option<&'a str>,
        /// `exact`, `branch_samples` or `plain_samples`.
        profile_kind: &'static str,
        /// The sampled event.
        event: Option<&'a str>,
        /// Events between two samples.
        period: Option<i64>,
        /// What `from_address` is: `link`, `file_offset` where the binary was not at hand, or `runtime`.
        address_space: &'static str,
        /// The same for `to_address`.
        to_address_space: &'static str,
        /// How counts follow from the records: `flow`, `runs`, `stacks`, `instructions` or `samples`.
        basis: &'static str,
    }
}

table! {
    /// Something that was skipped or is in doubt.
    pub struct DiagnosticRow<'a> as "diagnostics" {
        /// `warning` or `note`.
        severity: &'static str,
        /// A stable name for the cause; for records that were not attached, their `status`.
        code: &'a str,
        /// How many records or functions it concerns.
        records: Option<i64>,
        /// The sum of their counts.
        weight: Option<i64>,
        /// What happened, and what to do.
        message: &'a str,
    }
}
