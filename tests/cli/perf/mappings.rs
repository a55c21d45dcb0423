//! Mappings that name no file on disk, and files that are known only by name.

use super::writer::{BASE, Event, Mapping, PerfWriter};
use super::{FLOW_PATH, address_of, attributed_samples, build_id_of_flow, one_sample_in_leaf};
use crate::support::{Scratch, assert_mentions, succeed};

#[test]
fn generated_code_where_a_library_was_is_not_that_library() {
    let leaf = BASE + address_of("leaf");
    let mut recording = PerfWriter::new(&[Event::CYCLES]);
    recording.map(Mapping {
        base: BASE + 0x100_0000,
        ..Mapping::of("/opt/host")
    });
    recording.map(Mapping::of(FLOW_PATH));
    recording.sample(leaf);
    recording.map(Mapping::of("//anon"));
    recording.sample(leaf);

    assert_eq!(attributed_samples(&recording, ""), [("leaf", 1)].into());
}

#[test]
fn deleted_and_in_memory_files_are_matched_by_name() {
    for path in ["/opt/flow (deleted)", "/memfd:flow (deleted)"] {
        let recording = one_sample_in_leaf(Mapping::of(path));
        assert_eq!(attributed_samples(&recording, ""), [("leaf", 1)].into());
    }
}

#[test]
fn only_a_match_without_a_build_id_is_warned_of() {
    let scratch = Scratch::new();
    let warnings = |build_id: &[u8]| {
        let recording = one_sample_in_leaf(Mapping {
            build_id,
            ..Mapping::of(FLOW_PATH)
        });
        let profile = scratch.write("perf.data", recording.bytes());
        succeed(&format!("stats flow -p {profile}")).err
    };

    assert_mentions(&warnings(&[]), &["by name alone"]);
    assert_eq!(warnings(&build_id_of_flow()), "");
}
