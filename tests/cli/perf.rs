//! perf.data of the kinds that need hardware or luck to record, written here after `linux/perf_event.h`.
//! `tests/peers` compares real recordings with `perf script`.

use dynoscope::{Analysis, Dynoscope};

use crate::support::*;

const BASE: u64 = 0x5500_0000_0000;
const KERNEL: u64 = 0xffff_ffff_8100_0000;
const ANY_BRANCH: u64 = 1 << 3;

/// A recording in pipe mode. Samples hold identifier, ip, pid and tid, time, and a branch stack if their event has one.
pub struct Recording(pub Vec<u8>);

fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

impl Recording {
    /// Each event is a hardware `config`, a period and a branch filter. Its id is its position plus 1.
    pub fn new(events: &[(u64, u64, u64)]) -> Self {
        let mut recording = Self([&b"PERFILE2"[..], &words(&[16])].concat());
        for (&(config, period, filter), id) in events.iter().zip(1..) {
            let sample_type = 1 << 16 | 0b111 | u64::from(filter != 0) << 11;
            // Longer than today's attribute, with `sample_id_all` set.
            let attribute = [
                &[
                    200 << 32,
                    config,
                    period,
                    sample_type,
                    0,
                    1 << 18,
                    0,
                    0,
                    0,
                    filter,
                ][..],
                &[0; 15],
                &[id],
            ]
            .concat();
            recording.record(64, 0, &words(&attribute));
        }
        recording
    }

    fn record(&mut self, kind: u32, misc: u16, body: &[u8]) -> &mut Self {
        self.0.extend(
            [
                &kind.to_le_bytes()[..],
                &misc.to_le_bytes(),
                &(body.len() as u16 + 8).to_le_bytes(),
                body,
            ]
            .concat(),
        );
        self
    }

    fn side_band(
        &mut self,
        kind: u32,
        misc: u16,
        (pid, time): (u64, u64),
        body: &[u8],
    ) -> &mut Self {
        let padding = vec![0; 8 - body.len() % 8];
        self.record(
            kind,
            misc,
            &[body, &padding, &words(&[pid << 32 | pid, time, 1])].concat(),
        )
    }

    /// Maps the page of `flow` that holds its code, which starts at offset and address 0x1000.
    pub fn map(&mut self, (pid, time): (u64, u64), base: u64, path: &str, id: &[u8]) -> &mut Self {
        let identity = [&[id.len() as u8, 0, 0, 0], id, &vec![0; 28 - id.len()]].concat();
        let body = [
            &words(&[pid << 32 | pid, base + 0x1000, 0x1000, 0x1000]),
            &identity,
            path.as_bytes(),
        ]
        .concat();
        self.side_band(10, u16::from(!id.is_empty()) << 14, (pid, time), &body)
    }

    fn sample(&mut self, event: u64, (pid, tid, time): (u64, u64, u64), ip: u64) -> &mut Self {
        self.record(9, 2, &words(&[event, ip, tid << 32 | pid, time]))
    }

    /// The newest branch first.
    pub fn stack(&mut self, ip: u64, branches: &[[u64; 3]]) -> &mut Self {
        self.record(
            9,
            2,
            &words(
                &[
                    &[1, ip, 1 << 32 | 1, 9, branches.len() as u64],
                    branches.as_flattened(),
                ]
                .concat(),
            ),
        )
    }
}

const CYCLES: (u64, u64, u64) = (0, 1000, 0);

fn addresses() -> (u64, u64) {
    let tables = Tables::of("flow", &[]);
    (tables.address("leaf"), tables.address("recurse"))
}

/// Samples in `leaf` and in `recurse`.
fn samples(recording: &Recording, flags: &str) -> [i64; 2] {
    let scratch = Scratch::new();
    let stats = json(&format!(
        "stats flow -p {} --sort-by instructions {flags}",
        scratch.write("perf.data", &recording.0)
    ));
    let of = |name: &str| {
        stats["functions"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == name)
            .map_or(0, |it| int(&it["counters"]["instructions"]))
    };
    ["leaf", "recurse"].map(|name| (of(name) + 500) / 1000)
}

#[test]
fn mappings_follow_forks_execs_and_time() {
    let ((leaf, recurse), other_base) = (addresses(), BASE + 0x70_0000);
    let mut recording = Recording::new(&[CYCLES]);
    // This sample comes first in the file, but after its mapping in time.
    recording
        .sample(1, (1, 1, 20), BASE + leaf)
        .map((1, 10), BASE, "/opt/flow", &[]);
    recording
        .side_band(7, 0, (2, 30), &words(&[1 << 32 | 2, 1 << 32 | 2, 30]))
        .sample(1, (2, 2, 31), BASE + leaf);
    // After an exec the old mapping is gone, and the new one is elsewhere.
    recording
        .side_band(3, 1 << 13, (2, 40), &words(&[2 << 32 | 2]))
        .sample(1, (2, 2, 41), BASE + leaf);
    recording.map((2, 42), other_base, "/opt/flow", &[]).sample(
        1,
        (2, 3, 43),
        other_base + recurse,
    );
    // dlclose, then dlopen of another library at the same place.
    recording
        .map((1, 50), BASE, "/opt/other.so", &[])
        .sample(1, (1, 1, 51), BASE + leaf)
        .record(200, 0, &[0; 16]);
    assert_eq!(samples(&recording, ""), [2, 1]);
    assert_eq!(samples(&recording, "--pid 2"), [1, 1]);
    assert_eq!(samples(&recording, "--tid 3"), [0, 1]);
}

#[test]
fn code_moved_to_anonymous_memory_is_still_attributed() {
    let mut recording = Recording::new(&[CYCLES]);
    recording
        .map((1, 1), BASE, "/opt/flow", &[])
        .map((1, 2), BASE, "//anon", &[])
        .sample(1, (1, 1, 3), BASE + addresses().0);
    assert_eq!(samples(&recording, ""), [1, 0]);
}

#[test]
fn binaries_are_matched_by_build_id_then_by_name() {
    let (scratch, tables, leaf) = (Scratch::new(), Tables::of("flow", &[]), addresses().0);
    let id = tables.rows("binaries")[0]["build_id"].as_str().unwrap();
    let id_bytes: Vec<u8> = (0..20).map(|at| hex(&id[2 * at..][..2]) as u8).collect();
    let recording = |path, id: &[u8]| {
        Recording(
            Recording::new(&[CYCLES])
                .map((1, 1), BASE, path, id)
                .sample(1, (1, 1, 2), BASE + leaf)
                .0
                .clone(),
        )
    };
    assert_eq!(samples(&recording("/opt/renamed", &id_bytes), ""), [1, 0]);
    assert_eq!(
        samples(&recording("/opt/renamed", &[]), "--recorded-as renamed"),
        [1, 0]
    );
    refused(
        &format!(
            "stats flow -p {}",
            scratch.write("a", recording("/opt/flow", &[0xab; 8]).0)
        ),
        &["abababababababab", id],
    );
    refused(
        &format!(
            "stats flow -p {}",
            scratch.write("b", recording("/opt/server", &[]).0)
        ),
        &["no samples in flow", "/opt/server"],
    );

    // With no binary named, one that is missing still gets its records, and they are a profile.
    let profile = scratch.write("c", recording("/opt/flow", &id_bytes).0);
    assert_mentions(
        &succeed(&format!("analyze -p {profile} -o {}", scratch.path("out"))).err,
        &["/opt/flow", "--sysroot"],
    );
    assert_eq!(
        Tables::of("flow", &[&scratch.path("out")]).function("leaf")["samples"],
        1
    );
    assert_eq!(
        json(&format!(
            "analyze -p {profile} --sysroot . -o {}",
            scratch.path("out")
        ))["binaries"][0]["functions_run"],
        1
    );
}

#[test]
fn a_file_that_is_found_but_does_not_fit_is_left_out() {
    let (scratch, mut recording) = (Scratch::new(), Recording::new(&[CYCLES]));
    recording
        .map((1, 1), BASE, fixture("flow").to_str().unwrap(), &[])
        .sample(1, (1, 1, 2), BASE + addresses().0 + 1);
    let ran = succeed(&format!(
        "analyze -p {} -o {}",
        scratch.write("p", &recording.0),
        scratch.path("out")
    ));
    assert_mentions(
        &(ran.err + &ran.out),
        &["not the build that ran", "No binary was analysed"],
    );
}

#[test]
fn unlike_events_stay_apart_and_core_types_add_up() {
    let (leaf, recurse) = addresses();
    let mut recording = Recording::new(&[(4 << 32, 1000, 0), (8 << 32, 1000, 0), (1, 1000, 0)]);
    recording
        .map((1, 1), BASE, "/opt/flow", &[])
        .sample(1, (1, 1, 2), BASE + leaf)
        .sample(2, (1, 1, 3), BASE + leaf)
        .sample(3, (1, 1, 4), BASE + recurse);
    assert_eq!(samples(&recording, ""), [2, 0]);
    assert_eq!(samples(&recording, "--event instructions"), [0, 1]);
}

#[test]
fn unlike_periods_are_rescaled_to_the_shortest() {
    let (scratch, leaf) = (Scratch::new(), addresses().0);
    let [fast, slow] = [1000, 3000].map(|period| {
        scratch.write(
            &period.to_string(),
            &Recording::new(&[(0, period, 0)])
                .map((1, 1), BASE, "/opt/flow", &[])
                .sample(1, (1, 1, 2), BASE + leaf)
                .0,
        )
    });
    let tables = Tables::of("flow", &[&fast, &slow]);
    assert!(
        tables.function("leaf")["samples"] == 1 + 3
            && tables.rows("diagnostics")[0]["code"] == "rescaled"
    );
}

#[test]
fn branch_stacks_give_runs_and_odd_entries_go_to_buckets() {
    let (scratch, (leaf, _)) = (Scratch::new(), addresses());
    let (start, ret, outside) = (BASE + leaf, BASE + leaf + 4, 0x7f00_0000_0000);
    let mut recording = Recording::new(&[(4, 1000, ANY_BRANCH)]);
    recording.map((1, 1), BASE, "/opt/flow", &[]);
    // An interrupt inside the run, then a run that would have to go backwards.
    recording.stack(
        outside,
        &[[ret, outside, 0], [KERNEL, ret, 0], [outside, start, 1]],
    );
    recording.stack(
        outside,
        &[[ret, outside, 0], [outside, BASE + addresses().0 + 0x10, 0]],
    );
    let tables = Tables::of("flow", &[&scratch.write("perf.data", &recording.0)]);
    assert_eq!(tables.executed(), [(leaf, 1), (leaf + 4, 1)].into());
    let statuses: Vec<_> = tables
        .rows("branch_records")
        .iter()
        .map(|row| row["status"].as_str().unwrap())
        .collect();
    assert!(
        statuses.contains(&"kernel") && statuses.contains(&"impossible_run"),
        "{statuses:?}"
    );
    assert_eq!(tables.rows("profiles")[0]["kind"], "branch_samples");
}

#[test]
fn call_stack_mode_is_never_read_as_edges() {
    let (scratch, (leaf, recurse)) = (Scratch::new(), addresses());
    let mut recording = Recording::new(&[(0, 1000, 1 << 11)]);
    recording
        .map((1, 1), BASE, "/opt/flow", &[])
        .stack(BASE + leaf, &[[BASE, BASE + recurse, 0]]);
    assert_eq!(samples(&recording, ""), [1, 0]);
    assert_mentions(
        &succeed(&format!(
            "stats flow -p {}",
            scratch.write("p", &recording.0)
        ))
        .err,
        &["call-stack mode"],
    );
}

#[test]
fn both_kinds_of_compressed_record_are_read() {
    let mut plain = Recording(Vec::new());
    plain
        .map((1, 1), BASE, "/opt/flow", &[])
        .sample(1, (1, 1, 2), BASE + addresses().0);
    // The cut falls inside a record.
    let [first, second] =
        [&plain.0[..30], &plain.0[30..]].map(|part| zstd::encode_all(part, 1).unwrap());
    let mut recording = Recording::new(&[CYCLES]);
    recording.record(81, 0, &first).record(
        83,
        0,
        &[words(&[second.len() as u64]), second, vec![0; 5]].concat(),
    );
    assert_eq!(samples(&recording, ""), [1, 0]);
}

#[test]
fn a_cut_recording_is_read_and_a_trace_is_explained() {
    let (scratch, leaf) = (Scratch::new(), addresses().0);
    let mut recording = Recording::new(&[CYCLES]);
    recording
        .map((1, 1), BASE, "/opt/flow", &[])
        .sample(1, (1, 1, 2), BASE + leaf)
        .sample(1, (1, 1, 3), BASE + leaf);
    let analysis = Analysis::new()
        .binary(fixture("flow"))
        .profile(scratch.write("cut", &recording.0[..recording.0.len() - 3]));
    let tables = Tables::with(&Dynoscope::new(), analysis);
    assert!(
        tables.function("leaf")["samples"] == 1
            && tables.rows("diagnostics")[0]["code"] == "cut_short"
    );
    let mut trace = Recording::new(&[CYCLES]);
    trace
        .record(71, 0, &words(&[16, 0, 0, 0, 0]))
        .0
        .extend([0xff; 16]);
    refused(
        &format!("stats flow -p {}", scratch.write("trace", &trace.0)),
        &["perf inject --itrace"],
    );
}
