//! What a run was made of.

use crate::{Architecture, ProfileKind, Severity, table};

table! {
    /// The run: one recording, or one analysis of profiles from elsewhere. Its `binary_id` is that of
    /// the costliest binary.
    pub struct RunRow<'a> as "runs" {
        /// What `--label` gave, as a JSON object of texts. In DuckDB: `labels ->> 'commit'`.
        labels: String,
        /// The command that `record` ran, as a shell would take it.
        command: Option<&'a str>,
        /// When the recording began, in UTC, as in `2027-01-31T09:30:00.000000Z`.
        started: Option<&'a str>,
        /// `dynoscope` or `callgrind` for counts, and `perf_events` or `ptrace` for samples. Null unless
        /// `record` made the one recording that was analysed.
        recorder: Option<&'a str>,
        /// The model of the processor.
        cpu: Option<&'a str>,
        /// The nanoseconds that recording took, with the time that the recorder added.
        elapsed: Option<i64>,
        /// The program's nanoseconds in user mode. Null if they cannot be told from the recorder's, or
        /// only some of the samples were analysed.
        user_time: Option<i64>,
        /// Its nanoseconds in the kernel, likewise.
        system_time: Option<i64>,
        /// The nanoseconds in which none of its threads was on a CPU, likewise.
        waiting_time: Option<i64>,
    }
}

table! {
    /// A binary that was analysed, or that the profile names and was not.
    pub struct BinaryRow<'a> as "binaries" {
        /// The file that was read, else the path in the profile.
        path: &'a str,
        /// `x86_64` or `aarch64`; null if it was not analysed.
        architecture: Option<Architecture>,
        /// Whether it was analysed.
        analyzed: bool,
        /// The build id in its notes.
        build_id: Option<&'a str>,
        /// Whether it has no symbol table, even in a debug file.
        stripped: Option<bool>,
        /// The separate debug file that was read.
        debug_file: Option<String>,
        /// All that was spent in its own code, in `profiles.cost_unit`. Null if the profile cannot
        /// tell.
        self_cost: Option<i64>,
        /// The plain samples, counted instructions or sampled branches that the profile has in it.
        observations: i64,
        /// What those cost, whether or not they fit its code; 0 for branches.
        observed_cost: i64,
        /// As in `dyno_stats`.
        unknown_functions: Option<i64>,
        /// Whether it was linked with `--emit-relocs`, which BOLT needs to move functions.
        keeps_relocations: Option<bool>,
        /// How many functions it has, without cold parts and stubs.
        functions: Option<i64>,
        /// How many of them ran, or were hit by a sample.
        functions_run: Option<i64>,
    }
}

table! {
    /// An input profile, as it bears on one binary.
    pub struct ProfileRow<'a> as "profiles" {
        /// The file or folder.
        path: &'a str,
        /// `fdata`, `preagg`, `yaml`, `perf`, `callgrind`, `branch_records`, `dynoscope`, or a plugin's name for
        /// its own.
        format: &'a str,
        /// `exact`, `branch_samples` or `plain_samples`.
        kind: ProfileKind,
        /// The sampled event.
        event: Option<&'a str>,
        /// Events between two samples, on average. Costs are multiplied by it, and counts never.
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
        /// Observations per instruction in the code that makes up 99% of the work, over all
        /// profiles.
        sample_density: Option<f64>,
        /// What `self_cost` counts: `instructions`, `nanoseconds`, the name of the sampled event,
        /// or `samples` if they have no period.
        cost_unit: String,
        /// Whether mispredictions were recorded. If not they are null, or 0 where a column cannot
        /// be.
        has_mispredicts: bool,
        /// The exit status of the program. Null if a signal ended it, or `record` did not run it.
        exit_status: Option<i64>,
        /// The signal that ended the program.
        signal: Option<i64>,
        /// The build that `--recorded-on` named. The profiles then make one row.
        recorded_on: Option<&'a str>,
        /// Of what that build executed, the share that kept its code and its count, 0 to 1.
        carried_exact_share: Option<f64>,
        /// The share in changed code, whose counts were inferred.
        carried_inferred_share: Option<f64>,
        /// The share in functions that this build lacks.
        carried_lost_share: Option<f64>,
        /// Whether it was recorded on another build, and carried over by this run or an earlier.
        is_carried: bool,
    }
}

table! {
    /// Something that was skipped or is in doubt.
    pub struct DiagnosticRow<'a> as "diagnostics" {
        /// `warning` or `note`.
        severity: Severity,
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
