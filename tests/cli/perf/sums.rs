//! `stats` and `functions` build no blocks, and from branch stacks decode only part of the code. They
//! must say what an output folder does, for which everything is worked out.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::writer::{BASE, Branch, Event, Mapping, PerfWriter, SAMPLE_BRANCH_ANY};
use crate::properties::config;
use crate::support::{Scratch, TakenBranch, json, read, succeed, taken_branches};

proptest! {
    #![proptest_config(config(32))]

    #[test]
    fn sums_of_branch_stacks_are_those_of_the_whole_analysis(
        binary in select(&["flow", "throws"][..]),
        walks in vec(vec(any::<Index>(), 2..12), 4..25),
        slips in vec((any::<Index>(), 1..40_u64), 0..3),
    ) {
        assert_same_sums(binary, branch_stacks(binary, &walks, &slips));
    }

    #[test]
    fn sums_of_part_of_a_trace_are_those_of_the_whole_analysis(
        binary in select(&["flow", "flow-arm64", "throws"][..]),
        format in select(&["fdata", "preagg"][..]),
        is_kept in vec(proptest::bool::weighted(0.7), 61),
    ) {
        let trace = read(&format!("{binary}.{format}"));
        let lines = trace.split_inclusive('\n').zip(is_kept.iter().cycle());
        let kept: String = lines.filter_map(|(line, is_kept)| is_kept.then_some(line)).collect();
        assert_same_sums(binary, kept.into());
    }
}

/// A stack for each walk along the branches that qemu saw. A slip moves one target by some bytes, as
/// in a profile of another build.
fn branch_stacks(binary: &str, walks: &[Vec<Index>], slips: &[(Index, u64)]) -> Vec<u8> {
    let mut branches = taken_branches(binary);
    let runs = straight_runs(binary);
    let stacks: Vec<Vec<usize>> = walks
        .iter()
        .map(|walk| follow(walk, &branches, &runs))
        .collect();
    for (which, bytes) in slips {
        branches[*which.get(&stacks.concat())].to += bytes;
    }

    let mut recording = PerfWriter::new(&[Event {
        branch_sample_type: SAMPLE_BRANCH_ANY,
        ..Event::BRANCHES
    }]);
    recording.map(Mapping::of(&format!("/opt/{binary}")));
    for stack in stacks {
        let entry_of = |position: &usize| {
            let TakenBranch { from, to, .. } = branches[*position];
            let entry = Branch::new(BASE + from, BASE + to);
            if position.is_multiple_of(3) {
                entry.mispredicted()
            } else {
                entry
            }
        };
        let newest_first: Vec<Branch> = stack.iter().rev().map(entry_of).collect();
        recording.sample_with_branches(BASE + branches[stack[stack.len() - 1]].to, &newest_first);
    }
    recording.bytes().to_vec()
}

/// Positions among the branches, each of which a run joins to the next.
fn follow(walk: &[Index], branches: &[TakenBranch], runs: &[(u64, u64)]) -> Vec<usize> {
    let mut stack = vec![walk[0].index(branches.len())];
    for choice in &walk[1..] {
        let start = branches[stack[stack.len() - 1]].to;
        let can_follow = |next: &usize| runs.contains(&(start, branches[*next].from));
        let candidates: Vec<usize> = (0..branches.len()).filter(can_follow).collect();
        if candidates.is_empty() {
            break;
        }
        stack.push(*choice.get(&candidates));
    }
    stack
}

fn straight_runs(binary: &str) -> Vec<(u64, u64)> {
    let run_of = |line: &str| {
        let mut addresses = line.strip_prefix("F ")?.split(' ');
        let mut next = || u64::from_str_radix(addresses.next()?, 16).ok();
        Some((next()?, next()?))
    };
    read(&format!("{binary}.preagg"))
        .lines()
        .filter_map(run_of)
        .collect()
}

fn assert_same_sums(binary: &str, profile: Vec<u8>) {
    let scratch = Scratch::new();
    let inputs = format!("{binary} -p {} --force", scratch.write("profile", profile));
    let folder = scratch.path("out");
    succeed(&format!("analyze {inputs} -o {folder}"));

    for question in ["stats --sort-by instructions --top 0", "functions"] {
        let [of_sums, of_whole] = [&inputs, &folder].map(|subject| format!("{question} {subject}"));
        assert_eq!(json(&of_sums), json(&of_whole), "{of_sums}");
        assert_eq!(succeed(&of_sums).out, succeed(&of_whole).out, "{of_sums}");
    }
}
