//! What samples weigh, and what they cannot tell.

use serde_json::Value;

use super::writer::{BASE, Branch, Event, Mapping, PerfWriter, RECORD_LOST_SAMPLES, words};
use super::{address_of, recording_of_flow};
use crate::support::{SAMPLE_SCALE, Scratch, Tables, assert_mentions, int, json, succeed};

const KERNEL: u64 = 0xffff_ffff_8100_0000;
const OUTSIDE: u64 = 0x7f00_0000_0000;

const WITH_STACKS: Event = Event {
    branch_sample_type: 1 << 3,
    ..Event::CYCLES
};

/// Of 10,000 cycles, one sample in `leaf` has 7,000, three in `recurse` 1,000 together, and one in
/// the kernel 2,000. The mean period is 2,000.
fn uneven_samples(scratch: &Scratch) -> String {
    let leaf = BASE + address_of("leaf");
    let recurse = BASE + address_of("recurse");
    let mut recording = recording_of_flow(&[Event::CYCLES]);
    for (address, period) in [
        (leaf, 7000),
        (recurse, 1),
        (recurse, 99),
        (recurse, 900),
        (KERNEL, 2000),
    ] {
        recording.period = period;
        recording.sample(address);
    }
    scratch.write("perf.data", recording.bytes())
}

/// A stack in which `leaf`, a four-byte `lea` and a `ret`, runs once. The newest branch is first.
fn call_of_leaf() -> [Branch; 2] {
    let leaf = BASE + address_of("leaf");
    [Branch::new(leaf + 4, OUTSIDE), Branch::new(OUTSIDE, leaf)]
}

#[test]
fn a_sample_weighs_its_period_also_after_a_trip_through_tables() {
    let scratch = Scratch::new();
    let profile = uneven_samples(&scratch);
    let merged = scratch.path("merged.parquet");
    succeed(&format!("merge {profile} -o {merged}"));

    for input in [&profile, &merged] {
        let tables = Tables::of("flow", &[input]);
        let leaf = tables.function("leaf");
        assert_eq!(leaf["self_cost"], 7000);
        assert_eq!(leaf["samples"], 1);
        assert_eq!(leaf["instructions"], 7000 * SAMPLE_SCALE / 2000);
        assert_eq!(leaf["hit_count"], Value::Null);
        assert_eq!(leaf["mispredicts"], Value::Null);
        assert_eq!(tables.function("recurse")["self_cost"], 1000);

        let profile = &tables.rows("profiles")[0];
        assert_eq!(profile["cost_unit"], "cycles");
        assert_eq!(profile["weight_read"], 5);
        assert_eq!(profile["has_mispredicts"], false);
        assert_eq!(
            tables.rows_where("binaries", "path", "[kernel]")[0]["self_cost"],
            2000
        );
    }
}

#[test]
fn text_shows_cycles_as_shares_of_the_whole_and_no_counts() {
    let scratch = Scratch::new();
    let inputs = format!("flow -p {}", uneven_samples(&scratch));
    let out = scratch.path("out");

    for command in [
        format!("analyze {inputs} -o {out}"),
        format!("stats {inputs}"),
        format!("functions {inputs}"),
        format!("show {inputs} leaf"),
    ] {
        let printed = succeed(&command).out;
        assert_mentions(&printed, &["7,000", "70.0%", "cycles"]);
        assert!(command.starts_with("show") || printed.contains("kernel"));
        for count in ["instructions", "hits", "calls"] {
            assert!(!printed.contains(count), "{command}: {printed}");
        }
    }
    assert!(
        !succeed(&format!("diff {out} {out}"))
            .out
            .contains("instructions")
    );
}

#[test]
fn branch_stacks_of_unlike_periods_add_up_without_rounding_away() {
    let scratch = Scratch::new();
    let [frequent, rare] = [1000, 1400].map(|period| {
        let mut recording = recording_of_flow(&[Event {
            period,
            ..WITH_STACKS
        }]);
        // Each caller makes a record of its own, with a count of 1.
        for caller in 0..100 {
            let call = Branch::new(OUTSIDE + caller, BASE + address_of("leaf"));
            recording.sample_with_branches(OUTSIDE, &[call]);
        }
        scratch.write(&format!("{period}.data"), recording.bytes())
    });

    let tables = Tables::of("flow", &[&frequent, &rare]);

    assert_eq!(tables.function("leaf")["hit_count"], 100 + 140);
}

#[test]
fn a_branch_stack_weighs_its_period() {
    let scratch = Scratch::new();
    let mut recording = recording_of_flow(&[WITH_STACKS]);
    recording.period = 900;
    recording.sample_with_branches(OUTSIDE, &call_of_leaf());
    for _ in 0..3 {
        recording.period = 100;
        recording.sample_with_branches(OUTSIDE, &[Branch::new(OUTSIDE, OUTSIDE + 8)]);
    }

    let tables = Tables::of("flow", &[&scratch.write("perf.data", recording.bytes())]);

    // The mean period is 300.
    assert_eq!(tables.function("leaf")["hit_count"], 900 / 300);
}

#[test]
fn a_run_goes_on_across_a_branch_on_the_wrong_path() {
    let scratch = Scratch::new();
    let [ret, call] = call_of_leaf();
    let speculative = Branch::new(OUTSIDE, BASE + address_of("recurse")).on_wrong_path();
    let mut recording = recording_of_flow(&[WITH_STACKS]);
    recording.sample_with_branches(OUTSIDE, &[ret, speculative, call]);

    let tables = Tables::of("flow", &[&scratch.write("perf.data", recording.bytes())]);

    assert_eq!(tables.function("leaf")["instructions"], 2);
    assert_eq!(tables.function("recurse")["state"], "not_seen");
    // No entry says how it was predicted.
    assert_eq!(tables.function("leaf")["mispredicts"], Value::Null);
}

#[test]
fn cycles_are_preferred_to_an_event_with_more_samples() {
    let scratch = Scratch::new();
    let mut recording = PerfWriter::new(&[Event::CACHE_MISSES, Event::CYCLES, Event::CYCLES]);
    recording.map(Mapping::of("/opt/flow"));
    for event in [0, 0, 0, 1, 2] {
        recording.sample_of_event(event, BASE + address_of("leaf"));
    }
    let profile = scratch.write("perf.data", recording.bytes());

    let listed = json(&format!("functions flow -p {profile}"));

    assert_eq!(listed["profile"]["event"], "cycles");
    // The two events that count the same cycles are not added.
    assert_eq!(int(&listed["functions"][0]["samples"]), 1);
    assert_mentions(
        &succeed(&format!("stats flow -p {profile}")).err,
        &["using event cycles"],
    );
}

#[test]
fn lost_samples_are_reported_with_their_share() {
    let scratch = Scratch::new();
    let mut recording = recording_of_flow(&[Event::CYCLES]);
    recording.sample(BASE + address_of("leaf"));
    recording.record(RECORD_LOST_SAMPLES, &words(&[3]));
    let profile = scratch.write("perf.data", recording.bytes());

    let stats = succeed(&format!("stats flow -p {profile}"));

    assert_mentions(&stats.err, &["lost 3 samples", "75.0%"]);
}
