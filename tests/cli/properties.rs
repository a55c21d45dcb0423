//! What must hold for any input. Seeds are fixed, so that a failure repeats.

use bevy_ecs::entity_disabling::Disabled;
use bevy_ecs::prelude::*;
use dynoscope::{Analysis, BlockCounts, Blocks, Dynoscope, Edges};
use dynoscope_systems::analysis::promotion::{self, Promoted, PromotedBlock};
use dynoscope_systems::run::{Request, Run};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use crate::promotion::{DEMO, call_profile};
use crate::support::*;

fn config(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 50,
        ..ProptestConfig::default()
    }
}

/// A fixture's profile with each line's count replaced; lines with 0 drop out.
fn recounted(name: &str, counts: &[u32]) -> String {
    let line = |(line, count): (&str, &u32)| {
        let mut fields: Vec<String> = line.split(' ').map(str::to_owned).collect();
        let at = if name.ends_with("fdata") { 7 } else { 3 };
        fields[at] = count.to_string();
        fields.join(" ") + "\n"
    };
    read(name)
        .lines()
        .zip(counts.iter().cycle())
        .map(line)
        .collect()
}

/// Each promoted function's blocks must be entered and left as often as they run. Returns how many guards there are.
fn assert_promotion_conserves_flow(
    binary: &str,
    profile: &str,
    options: &promotion::Options,
) -> usize {
    let request = Request {
        binary: Some(fixture(binary).into()),
        profiles: vec![fixture(profile).into()],
        ..Request::default()
    };
    let run = Run::open(&request, &|_| {}).unwrap();
    let mut world = run
        .analyze(0, |engine| {
            engine
                .insert_resource(options.clone())
                .require(promotion::plugin);
            Ok(())
        })
        .unwrap();
    for (members, edges) in world
        .query_filtered::<(&Blocks, &Edges), (With<Promoted>, Allow<Disabled>)>()
        .iter(&world)
    {
        for (counts, index) in members
            .iter()
            .map(|block| world.get::<BlockCounts>(block).unwrap())
            .zip(0..)
        {
            let entering: i64 = edges
                .iter()
                .filter(|edge| edge.to == index)
                .map(|edge| edge.executions)
                .sum();
            let leaving = edges.leaving(index as usize);
            assert!(
                index == 0 || entering == counts.executions,
                "block {index} of {edges:?}"
            );
            assert!(
                leaving.is_empty()
                    || leaving.iter().map(|edge| edge.executions).sum::<i64>()
                        == counts.completions,
                "block {index} of {edges:?}"
            );
        }
    }
    world
        .query_filtered::<&PromotedBlock, Allow<Disabled>>()
        .iter(&world)
        .filter(|role| **role == PromotedBlock::Guard)
        .count()
}

proptest! {
    #![proptest_config(config(24))]

    #[test]
    fn promotion_conserves_flow(targets in vec((1..1000_i64, 0..50_i64), 1..=5), outside in 0..500_i64, top_n in 0..4_u32, by_target: bool) {
        let options = promotion::Options {
            top_n,
            jump_tables_by_target: by_target,
            calls_total_threshold: 0,
            calls_remaining_threshold: 0,
            jump_tables_total_threshold: 0,
            jump_tables_remaining_threshold: 0,
            top_callsites: 0,
            ..promotion::Options::DEFAULT
        };
        let scratch = Scratch::new();
        let expected = if top_n == 0 { targets.len() } else { targets.len().min(top_n as usize) };
        prop_assert_eq!(assert_promotion_conserves_flow("flow", &call_profile(&scratch, &targets, outside), &options), expected);
        for binary in ["flow", "flow-arm64", DEMO] {
            let guards = assert_promotion_conserves_flow(binary, &format!("{binary}.preagg"), &options);
            prop_assert!(guards > 1);
        }
    }

    #[test]
    fn converting_and_reading_back_keeps_the_counts(counts in vec(1..9999_u32, 7..40)) {
        let scratch = Scratch::new();
        for format in ["fdata", "preagg"] {
            let original = scratch.write("original", recounted(&format!("flow.{format}"), &counts));
            succeed(&format!("convert flow -p {original} --to {format} -o {}", scratch.path("copy")));
            prop_assert_eq!(Tables::of("flow", &[&scratch.path("copy")]).executed(), Tables::of("flow", &[&original]).executed());
        }
    }

    #[test]
    fn merging_in_any_order_gives_the_sum(counts in vec(vec(0..9999_u32, 11), 3), order in Just(vec![0, 1, 2]).prop_shuffle()) {
        let scratch = Scratch::new();
        let parts: Vec<String> = order.iter().map(|at| scratch.write(&at.to_string(), recounted("flow.fdata", &counts[*at]))).collect();
        let total: Vec<u32> = (0..11).map(|line| counts.iter().map(|part| part[line]).sum()).collect();
        succeed(&format!("merge {} -o {}", parts.join(" "), scratch.path("merged")));
        let without_mispredicts = |text: String| {
            let mut lines: Vec<_> = text.lines().map(|line| line.split(' ').enumerate().filter(|(at, _)| *at != 6).map(|it| it.1).collect::<Vec<_>>().join(" ")).collect();
            lines.sort();
            lines
        };
        prop_assert_eq!(without_mispredicts(read(&scratch.path("merged"))), without_mispredicts(recounted("flow.fdata", &total)));
        succeed(&format!("merge {} -o {}", ["0", "1", "2"].map(|name| scratch.path(name)).join(" "), scratch.path("ordered")));
        prop_assert_eq!(read(&scratch.path("merged")), read(&scratch.path("ordered")));
    }

    #[test]
    fn every_record_is_attached_or_in_a_bucket(strays in vec((0x1000..0x1800_u32, 0x1000..0x1800_u32, 1..99_i64), 0..30)) {
        let lines: String = strays.iter().map(|(from, to, count)| format!("B {from:x} {to:x} {count} 0\nF {from:x} {to:x} {count}\nB X:1 X:2 1 0\n")).collect();
        let text = read("flow.preagg") + &lines;
        let weight: i64 = text.lines().map(|line| line.split(' ').nth(3).unwrap().parse::<i64>().unwrap()).sum();
        let tables = Tables::of("flow", &[&Scratch::new().write("p", text)]);
        let sum = |table, column: &str| tables.rows(table).iter().map(|row| int(&row[column])).sum::<i64>();
        prop_assert_eq!([sum("profiles", "weight_read"), sum("branch_records", "executions")], [weight, weight]);
        prop_assert_eq!(sum("profiles", "weight_attached") + sum("diagnostics", "weight"), weight);
        prop_assert_eq!(sum("functions", "instructions"), sum("instructions", "executions"));
        prop_assert_eq!(&tables.rows("dyno_stats")[0]["value"], sum("opcodes", "executions"));
    }
}

proptest! {
    #![proptest_config(config(300))]

    /// Overflow checks are on in tests, so this also finds arithmetic that would wrap.
    #[test]
    fn damage_gives_a_result_or_an_error_that_names_a_file(case: Index, changes in vec(any::<(Index, u8)>(), 1..12), cut in prop::option::weighted(0.2, any::<Index>())) {
        let pairs = [["flow", "flow.fdata"], ["flow-arm64", "flow-arm64.preagg"], ["throws", "throws.preagg"], ["flow", "flow.yaml"]];
        let (scratch, case) = (Scratch::new(), case.index(2 * pairs.len()));
        let mut contents = pairs[case / 2].map(bytes);
        let damaged = &mut contents[case % 2];
        changes.iter().for_each(|(at, byte)| *at.get_mut(damaged) = *byte);
        damaged.truncate(cut.map_or(usize::MAX, |cut| cut.index(damaged.len())));
        let analysis = Analysis::new().binary(scratch.write("binary", &contents[0])).profile(scratch.write("profile", &contents[1]));
        match Dynoscope::new().analyze(analysis.all_functions()) {
            Ok(tables) => prop_assert!(tables["functions"][0].num_rows() > 0),
            Err(error) => prop_assert!(error.to_string().starts_with(&scratch.path("")), "{}", error),
        }
    }
}
