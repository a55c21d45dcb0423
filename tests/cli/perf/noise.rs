//! The noise that `diff` allows where a count rests on fewer samples than it seems to.

use super::writer::{BASE, Branch, Event, Mapping, PerfWriter};
use super::{address_of, recording_of_flow};
use crate::support::{Scratch, assert_mentions, json, succeed};

const OUTSIDE: u64 = 0x7f00_0000_0000;

fn analyze(scratch: &Scratch, name: &str, recording: &PerfWriter) -> String {
    let profile = scratch.write(&format!("{name}.data"), recording.bytes());
    let folder = scratch.path(name);
    succeed(&format!("analyze flow -p {profile} -o {folder}"));
    folder
}

#[test]
fn time_that_was_not_sampled_has_the_noise_of_the_whole_run() {
    let scratch = Scratch::new();
    let leaf = address_of("leaf");
    let [old, little, much] = [0, 50, 500].map(|missed| {
        let mut recording = recording_of_flow(&[Event::CYCLES]);
        recording.map(Mapping {
            base: OUTSIDE,
            ..Mapping::of("[not sampled]")
        });
        (0..1000).for_each(|_| recording.sample(BASE + leaf));
        (0..missed).for_each(|_| recording.sample(OUTSIDE + leaf));
        analyze(&scratch, &format!("missed-{missed}"), &recording)
    });
    let printed = |new: &str| succeed(&format!("diff {old} {new} --verbose")).out;

    // 50 is seven of its own standard errors, but the whole run's noise is 3 √2050 = 136.
    assert!(!printed(&little).contains("[not sampled]"));
    assert_mentions(&printed(&much), &["Slower", "[not sampled]"]);
}

#[test]
fn a_rare_event_in_branch_stacks_has_the_noise_of_its_own_count() {
    let scratch = Scratch::new();
    let leaf = BASE + address_of("leaf");
    let [old, new] = [4, 9].map(|mispredicts| {
        let mut recording = recording_of_flow(&[Event {
            branch_sample_type: 1 << 3,
            ..Event::CYCLES
        }]);
        for number in 0..2000 {
            let mut back = Branch::new(leaf + 4, OUTSIDE);
            if number < mispredicts {
                back = back.mispredicted();
            }
            recording.sample_with_branches(OUTSIDE, &[back, Branch::new(OUTSIDE, leaf)]);
        }
        analyze(&scratch, &format!("wrong-{mispredicts}"), &recording)
    });

    let diff = json(&format!("diff {old} {new} --fail-above mispredicts=1"));

    // The variance of a difference of Poisson counts is their sum.
    let noise = diff["verdict"]["noise"].as_f64().unwrap();
    assert_eq!(diff["verdict"]["change"], 5);
    assert!((noise - 3.0 * 13_f64.sqrt()).abs() < 1e-9, "{noise}");
}
