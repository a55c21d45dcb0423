//! perf.data of the kinds that need hardware or luck to record, so the tests write it themselves.
//!
//! `tests/peers` compares real recordings with `perf script`.

mod costs;
mod mappings;
mod noise;
mod stacks;
mod sums;
mod writer;

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::{
    SAMPLE_SCALE, Scratch, Tables, assert_mentions, fixture, int, items, json, refused, succeed,
    text,
};
use writer::{
    BASE, Branch, Event, Mapping, PerfWriter, RECORD_AUXTRACE, RECORD_COMPRESSED,
    RECORD_COMPRESSED2, SAMPLE_BRANCH_ANY, words,
};

const FLOW_PATH: &str = "/opt/flow";

/// The link-time address of a function of `flow`.
fn address_of(function: &str) -> u64 {
    Tables::of("flow", &[]).address(function)
}

/// A recording of these events that starts by mapping `flow` at `BASE`.
fn recording_of_flow(events: &[Event]) -> PerfWriter {
    let mut recording = PerfWriter::new(events);
    recording.map(Mapping::of(FLOW_PATH));
    recording
}

/// A recording with one mapping, and one sample where that mapping would have `leaf`.
fn one_sample_in_leaf(mapping: Mapping) -> PerfWriter {
    let mut recording = PerfWriter::new(&[Event::CYCLES]);
    recording.map(mapping);
    recording.sample(mapping.base + address_of("leaf"));
    recording
}

/// Runs `stats` with `flags` on a recording, and returns the samples that it attributes to `leaf`
/// and to `recurse`. A function without samples is left out.
fn attributed_samples(recording: &PerfWriter, flags: &str) -> BTreeMap<&'static str, i64> {
    let scratch = Scratch::new();
    let profile = scratch.write("perf.data", recording.bytes());

    let stats = json(&format!(
        "stats flow -p {profile} --sort-by instructions {flags}"
    ));

    ["leaf", "recurse"]
        .into_iter()
        .map(|name| (name, samples_in(items(&stats["functions"]), name)))
        .filter(|(_, samples)| *samples != 0)
        .collect()
}

/// Rounds a function's estimated instructions to the number of samples that they stand for.
fn samples_in(functions: &[Value], name: &str) -> i64 {
    let Some(function) = functions.iter().find(|function| function["name"] == name) else {
        return 0;
    };
    let instructions = int(&function["counters"]["instructions"]);
    (instructions + SAMPLE_SCALE / 2) / SAMPLE_SCALE
}

#[test]
fn mappings_follow_forks_execs_and_time() {
    const UNKNOWN_RECORD: u32 = 200;

    let leaf = address_of("leaf");
    let recurse = address_of("recurse");
    let mut recording = PerfWriter::new(&[Event::CYCLES]);

    // This sample comes first in the file, but after its mapping in time.
    recording.time = 20;
    recording.sample(BASE + leaf);
    recording.time = 10;
    recording.map(Mapping::of(FLOW_PATH));

    // A child inherits the mapping.
    recording.time = 30;
    recording.fork(2);
    recording.sample(BASE + leaf);

    // After an exec the old mapping is gone, and the new one is elsewhere.
    let base = BASE + 0x70_0000;
    recording.exec();
    recording.sample(BASE + leaf);
    recording.map(Mapping {
        base,
        ..Mapping::of(FLOW_PATH)
    });
    recording.tid = 3;
    recording.sample(base + recurse);

    // The parent maps another library over `flow`, as `dlclose` and then `dlopen` would.
    recording.switch_to_process(1);
    recording.map(Mapping::of("/opt/other.so"));
    recording.sample(BASE + leaf);
    recording.record(UNKNOWN_RECORD, &[0; 16]);

    let everything = attributed_samples(&recording, "");
    let child = attributed_samples(&recording, "--pid 2");
    let childs_thread = attributed_samples(&recording, "--tid 3");

    assert_eq!(everything, [("leaf", 2), ("recurse", 1)].into());
    assert_eq!(child, [("leaf", 1), ("recurse", 1)].into());
    assert_eq!(childs_thread, [("recurse", 1)].into());
}

#[test]
fn code_moved_to_anonymous_memory_is_still_attributed() {
    let mut recording = recording_of_flow(&[Event::CYCLES]);
    recording.map(Mapping::of("//anon"));
    recording.sample(BASE + address_of("leaf"));

    assert_eq!(attributed_samples(&recording, ""), [("leaf", 1)].into());
}

fn build_id_of_flow() -> Vec<u8> {
    let tables = Tables::of("flow", &[]);
    let digits = tables.build_id();
    (0..digits.len())
        .step_by(2)
        .map(|start| u8::from_str_radix(&digits[start..start + 2], 16).unwrap())
        .collect()
}

#[test]
fn a_binary_is_matched_by_its_build_id_under_any_name() {
    let recording = one_sample_in_leaf(Mapping {
        build_id: &build_id_of_flow(),
        ..Mapping::of("/opt/renamed")
    });

    assert_eq!(attributed_samples(&recording, ""), [("leaf", 1)].into());
}

#[test]
fn a_binary_without_a_build_id_is_matched_by_the_name_given() {
    let recording = one_sample_in_leaf(Mapping::of("/opt/renamed"));

    let samples = attributed_samples(&recording, "--recorded-as renamed");

    assert_eq!(samples, [("leaf", 1)].into());
}

#[test]
fn another_build_is_refused_with_both_build_ids() {
    let scratch = Scratch::new();
    let recording = one_sample_in_leaf(Mapping {
        build_id: &[0xab; 8],
        ..Mapping::of(FLOW_PATH)
    });
    let profile = scratch.write("perf.data", recording.bytes());

    refused(
        &format!("stats flow -p {profile}"),
        &["abababababababab", Tables::of("flow", &[]).build_id()],
    );
}

#[test]
fn a_recording_of_another_program_is_refused_with_its_path() {
    let scratch = Scratch::new();
    let recording = one_sample_in_leaf(Mapping::of("/opt/server"));
    let profile = scratch.write("perf.data", recording.bytes());

    refused(
        &format!("stats flow -p {profile}"),
        &["no samples in flow", "/opt/server"],
    );
}

#[test]
fn a_missing_binary_keeps_its_records_and_is_found_under_a_sysroot() {
    let scratch = Scratch::new();
    let out = scratch.path("out");
    let recording = one_sample_in_leaf(Mapping {
        build_id: &build_id_of_flow(),
        ..Mapping::of(FLOW_PATH)
    });
    let profile = scratch.write("perf.data", recording.bytes());

    let missing = succeed(&format!("analyze -p {profile} -o {out}"));
    assert_mentions(&missing.err, &[FLOW_PATH, "--sysroot"]);

    let from_records = Tables::of("flow", &[&out]);
    assert_eq!(from_records.function("leaf")["samples"], 1);

    let found = json(&format!("analyze -p {profile} --sysroot . -o {out}"));
    assert_eq!(found["binaries"][0]["functions_run"], 1);
}

#[test]
fn a_file_that_is_found_but_does_not_fit_is_left_out() {
    let scratch = Scratch::new();
    let out = scratch.path("out");
    let inside_an_instruction = address_of("leaf") + 1;
    let mut recording = PerfWriter::new(&[Event::CYCLES]);
    recording.map(Mapping::of(fixture("flow").to_str().unwrap()));
    recording.sample(BASE + inside_an_instruction);
    let profile = scratch.write("perf.data", recording.bytes());

    let finished = succeed(&format!("analyze -p {profile} -o {out}"));

    let printed = finished.err + &finished.out;
    assert_mentions(
        &printed,
        &["not the build that ran", "No binary was analysed"],
    );
}

#[test]
fn unlike_events_stay_apart_and_core_types_add_up() {
    const BIG_CORE_PMU: u64 = 4;
    const SMALL_CORE_PMU: u64 = 8;

    let leaf = BASE + address_of("leaf");
    let recurse = BASE + address_of("recurse");
    let mut recording = recording_of_flow(&[
        Event::CYCLES.on_pmu(BIG_CORE_PMU),
        Event::CYCLES.on_pmu(SMALL_CORE_PMU),
        Event::INSTRUCTIONS,
    ]);
    recording.sample_of_event(0, leaf);
    recording.sample_of_event(1, leaf);
    recording.sample_of_event(2, recurse);

    let cycles = attributed_samples(&recording, "");
    let instructions = attributed_samples(&recording, "--event instructions");

    assert_eq!(cycles, [("leaf", 2)].into());
    assert_eq!(instructions, [("recurse", 1)].into());
}

#[test]
fn unlike_periods_are_rescaled_to_the_shortest() {
    let scratch = Scratch::new();
    let leaf = BASE + address_of("leaf");
    let [frequent, rare] = [1000, 3000].map(|period| {
        let mut recording = recording_of_flow(&[Event {
            period,
            ..Event::CYCLES
        }]);
        recording.sample(leaf);
        scratch.write(&format!("{period}.data"), recording.bytes())
    });

    let tables = Tables::of("flow", &[&frequent, &rare]);

    assert_eq!(tables.function("leaf")["samples"], 2);
    assert_eq!(tables.function("leaf")["self_cost"], 1000 + 3000);
    assert_eq!(
        tables.function("leaf")["instructions"],
        (1 + 3) * SAMPLE_SCALE
    );
    assert_eq!(tables.rows("diagnostics")[0]["code"], "rescaled");
}

#[test]
fn branch_stacks_give_runs_and_odd_entries_go_to_buckets() {
    const KERNEL: u64 = 0xffff_ffff_8100_0000;
    const OUTSIDE: u64 = 0x7f00_0000_0000;

    let scratch = Scratch::new();
    // `leaf` is a four-byte `lea` and a `ret`.
    let lea = address_of("leaf");
    let ret = lea + 4;
    let return_from_leaf = Branch::new(BASE + ret, OUTSIDE);
    let mut recording = recording_of_flow(&[Event {
        branch_sample_type: SAMPLE_BRANCH_ANY,
        ..Event::BRANCHES
    }]);

    // The first run has an interrupt inside it.
    let return_from_interrupt = Branch::new(KERNEL, BASE + ret);
    let call = Branch::new(OUTSIDE, BASE + lea).mispredicted();
    recording.sample_with_branches(OUTSIDE, &[return_from_leaf, return_from_interrupt, call]);

    // The second run would have to go backwards.
    let jump_past_leaf = Branch::new(OUTSIDE, BASE + lea + 0x10);
    recording.sample_with_branches(OUTSIDE, &[return_from_leaf, jump_past_leaf]);
    let profile = scratch.write("perf.data", recording.bytes());

    let tables = Tables::of("flow", &[&profile]);

    let records = tables.rows("branch_records");
    let statuses: Vec<&str> = records.iter().map(|row| text(&row["status"])).collect();
    assert_eq!(tables.executed(), [(lea, 1), (ret, 1)].into());
    assert!(statuses.contains(&"kernel"), "{statuses:?}");
    assert!(statuses.contains(&"impossible_run"), "{statuses:?}");
    assert_eq!(tables.rows("profiles")[0]["kind"], "branch_samples");
}

#[test]
fn call_stack_mode_is_never_read_as_edges() {
    const SAMPLE_BRANCH_CALL_STACK: u64 = 1 << 11;

    let scratch = Scratch::new();
    let mut recording = recording_of_flow(&[Event {
        branch_sample_type: SAMPLE_BRANCH_CALL_STACK,
        ..Event::CYCLES
    }]);
    let call = Branch::new(BASE, BASE + address_of("recurse"));
    recording.sample_with_branches(BASE + address_of("leaf"), &[call]);
    let profile = scratch.write("perf.data", recording.bytes());

    let samples = attributed_samples(&recording, "");
    let stats = succeed(&format!("stats flow -p {profile} --verbose"));

    assert_eq!(samples, [("leaf", 1)].into());
    assert_mentions(&stats.out, &["plain samples"]);
}

#[test]
fn both_kinds_of_compressed_record_are_read() {
    const PADDING: [u8; 5] = [0; 5];

    let mut records = PerfWriter::without_header();
    records.map(Mapping::of(FLOW_PATH));
    records.sample(BASE + address_of("leaf"));
    // The cut falls inside the first record.
    let (head, tail) = records.bytes().split_at(30);
    let head = zstd::encode_all(head, 1).unwrap();
    let tail = zstd::encode_all(tail, 1).unwrap();

    // The second kind starts with the length of its data, so that padding can follow.
    let mut sized_tail = words(&[tail.len() as u64]);
    sized_tail.extend(tail);
    sized_tail.extend(PADDING);
    let mut recording = PerfWriter::new(&[Event::CYCLES]);
    recording.record(RECORD_COMPRESSED, &head);
    recording.record(RECORD_COMPRESSED2, &sized_tail);

    assert_eq!(attributed_samples(&recording, ""), [("leaf", 1)].into());
}

#[test]
fn a_cut_recording_is_read_up_to_its_last_whole_record() {
    let scratch = Scratch::new();
    let leaf = BASE + address_of("leaf");
    let mut recording = recording_of_flow(&[Event::CYCLES]);
    recording.sample(leaf);
    recording.sample(leaf);
    let whole = recording.bytes();
    let profile = scratch.write("cut", &whole[..whole.len() - 3]);

    let tables = Tables::of("flow", &[&profile]);

    assert_eq!(tables.function("leaf")["samples"], 1);
    assert_eq!(tables.rows("diagnostics")[0]["code"], "cut_short");
}

#[test]
fn a_hardware_trace_is_refused_with_a_way_to_decode_it() {
    const TRACE: [u8; 16] = [0xff; 16];

    let scratch = Scratch::new();
    let mut recording = PerfWriter::new(&[Event::CYCLES]);
    // The record starts with the size of the trace data that follows it.
    recording.record(RECORD_AUXTRACE, &words(&[TRACE.len() as u64, 0, 0, 0, 0]));
    recording.append(&TRACE);
    let profile = scratch.write("trace", recording.bytes());

    refused(
        &format!("stats flow -p {profile}"),
        &["perf inject --itrace"],
    );
}
