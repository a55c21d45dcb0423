//! An output folder in place of the inputs. `tests/peers` has real recordings.

use std::fs;

use serde_json::json;

use crate::support::*;

const QUESTIONS: [&str; 12] = [
    "stats {}",
    "stats {} --sort-by loads,calls --ascending --scale 3 --opcodes 1",
    "stats {} --sort-by all --opcodes 3",
    "functions {}",
    "functions {} --filter 'e.*r' --top 3",
    "functions {} --unexecuted",
    "icp {}",
    "icp {} --top 1",
    "tree {} --min-share 0",
    "tree {} --callers",
    "lines {} --top 0",
    "layout {} --top 0",
];

/// Analyses copies of the inputs, and returns the folder and the arguments that name the copies.
fn analyze_copies(
    scratch: &Scratch,
    binary: &str,
    profile: &[u8],
    flags: &str,
) -> (String, String) {
    let binary = scratch.write("inputs/app", bytes(binary));
    let profile = scratch.write("inputs/profile", profile);
    let inputs = format!("{binary} -p {profile} {flags}");
    let out = scratch.path("out");
    succeed(&format!("analyze {inputs} -o {out} --tables all"));
    (out, inputs)
}

/// Asks the inputs each question, removes them, and expects the same of the folder.
#[track_caller]
fn assert_same_answers(binary: &str, profile: &[u8], flags: &str) {
    let scratch = Scratch::new();
    let (out, inputs) = analyze_copies(&scratch, binary, profile, flags);
    let mut questions = QUESTIONS.map(str::to_owned).to_vec();
    for function in json(&format!("functions {inputs}"))["functions"]
        .as_array()
        .unwrap()
    {
        let address = address(&function["address"]);
        questions.push(format!("show {{}} {address:#x}"));
        if function["name"] == "main" {
            questions.push(format!("show {{}} {address:#x} --dot"));
        }
    }
    let as_json: Vec<_> = questions
        .iter()
        .map(|line| format!("{line} --json"))
        .collect();
    questions.extend(as_json);

    let ask = |subject: &str| -> Vec<Finished> {
        questions
            .iter()
            .map(|line| run(&line.replace("{}", subject)))
            .collect()
    };
    let expected = ask(&inputs);
    fs::remove_dir_all(scratch.path("inputs")).unwrap();

    for ((question, expected), got) in questions.iter().zip(expected).zip(ask(&out)) {
        let is_icp = question.starts_with("icp");
        assert!(
            expected.status == Some(0) || is_icp,
            "{question}: {}",
            expected.err
        );
        assert_eq!(got.status, expected.status, "{question}: {}", got.err);
        // A folder names itself in place of the profile, and the folder of the inputs is gone.
        let without_commands = |text: &str| -> Vec<String> {
            let lines = text
                .lines()
                .filter(|line| !line.contains("app.fdata") && !line.contains("app.bolt"));
            lines.map(str::to_owned).collect()
        };
        assert_eq!(
            without_commands(&got.out),
            without_commands(&expected.out),
            "{question}"
        );
    }
}

/// As many plain samples at each instruction as qemu saw it run.
fn samples_of(binary: &str, event: &str) -> Vec<u8> {
    let mut text = format!("E {event}\n");
    for (address, executions) in truth(binary) {
        text += &format!("S {address:x} {executions}\n");
    }
    text.into_bytes()
}

#[test]
fn a_folder_answers_as_an_exact_profile_does() {
    assert_same_answers("flow", &bytes("flow.preagg"), "");
    assert_same_answers("throws", &bytes("throws.fdata"), "");
    assert_same_answers(DEMO, &bytes(&format!("{DEMO}.preagg")), "");
}

#[test]
fn a_folder_answers_for_aarch64_and_without_symbols() {
    assert_same_answers("flow-arm64", &bytes("flow-arm64.preagg"), "");
    assert_same_answers("flow-stripped", &bytes("flow.preagg"), "");
}

#[test]
fn a_folder_answers_as_plain_samples_do() {
    assert_same_answers("flow", &samples_of("flow", "cpu-clock"), "");
    assert_same_answers("flow", &samples_of("flow", "instructions"), "");
}

#[test]
fn a_folder_answers_as_a_carried_profile_and_two_profiles_do() {
    assert_same_answers("flow-stripped", &bytes("flow.preagg"), "--recorded-on flow");
    assert_same_answers("flow", &bytes("flow.preagg"), "-p flow.preagg");
}

#[test]
fn arrow_files_answer_too() {
    let out = Scratch::new();
    succeed(&format!(
        "analyze flow -p flow.preagg -o {} --format arrow",
        out.root()
    ));

    let shown = succeed(&format!("show {} interpret", out.root()));

    assert_eq!(shown.out, succeed("show flow -p flow.preagg interpret").out);
}

#[test]
fn a_flag_that_needs_the_inputs_says_so() {
    for (line, flag) in [
        ("stats version-1/out --bolt", "--bolt"),
        ("stats version-1/out --bolt-gap", "--bolt-gap"),
        ("functions version-1/out --lcov -", "--lcov"),
        ("icp version-1/out --icp-topn 1", "a flag of promotion"),
        ("layout version-1/out --order-file -", "--order-file"),
    ] {
        refused(
            line,
            &[
                "version-1/out",
                &format!("{flag} needs the binary"),
                "-p PROFILE",
            ],
        );
    }
    refused(
        "stats version-1/out --pid 7",
        &["version-1/out", "--pid needs the table `samples`"],
    );
}

#[test]
fn a_table_that_was_not_asked_for_is_named() {
    let scratch = Scratch::new();
    let out = scratch.path("out");
    succeed(&format!("analyze flow -p flow.preagg -o {out}"));
    refused(
        &format!("layout {out}"),
        &["no `layout_gains` table", "--tables all"],
    );
    let icp = succeed(&format!("icp {out}"));
    assert_mentions(&icp.out, &["promote"]);
    assert_mentions(&icp.err, &["`bolt_icp`", "--tables all"]);
    assert_eq!(json(&format!("icp {out}"))["bolt_options"], json!(null));

    succeed(&format!(
        "analyze flow -p flow.preagg -o {out} --tables functions"
    ));
    assert_eq!(
        json(&format!("functions {out}")),
        json("functions flow -p flow.preagg")
    );
    refused(&format!("show {out} leaf"), &["no `code` table"]);
    refused(&format!("tree {out}"), &["no `stacks` table"]);
}

#[test]
fn what_is_no_folder_of_counts_is_refused() {
    let scratch = Scratch::new();
    let out = scratch.path("out");
    refused(
        &format!("stats {}", scratch.root()),
        &["no `binaries` table"],
    );

    succeed(&format!("analyze flow -o {out}"));
    refused(&format!("stats {out}"), &["without a profile", "-p"]);

    succeed(&format!("analyze flow -p flow.preagg -o {out}"));
    let idle = &json(&format!("functions {out} --unexecuted"))["functions"][0];
    refused(
        &format!("show {out} {}", text(&idle["name"])),
        &["holds no code", &format!("give flow -p {out}")],
    );
    refused(
        &format!("stats {out} --binary other"),
        &["no binary `other`", "flow"],
    );

    fs::copy(
        fixture("version-1/out/functions.parquet"),
        format!("{out}/functions.parquet"),
    )
    .unwrap();
    refused(&format!("functions {out}"), &["different runs"]);

    refused("stats version-1/out -p flow.preagg", &["drop -p"]);
    let binary_alone = run("stats flow");
    assert_eq!(binary_alone.status, Some(2));
    assert_mentions(
        &binary_alone.err,
        &["flow is no output folder", "--profile"],
    );
}

#[test]
fn a_folder_of_the_first_release_answers_what_it_holds() {
    let inputs = "version-1/flow -p version-1/out";
    let stats = json("stats version-1/out --sort-by loads --opcodes 2");
    let expected = json(&format!("stats {inputs} --sort-by loads --opcodes 2"));
    for part in ["counters", "functions", "opcodes"] {
        assert_eq!(stats[part], expected[part], "{part}");
    }
    assert_eq!(
        json("icp version-1/out")["after"],
        json(&format!("icp {inputs}"))["after"]
    );

    // It has no inclusive costs, and none is made up.
    let leaf = &json("functions version-1/out --filter '^leaf$'")["functions"][0];
    assert_eq!(int(&leaf["hit_count"]), gcov_calls()["leaf"]);
    assert_eq!(leaf["inclusive_cost"], json!(null));
    refused(
        "show version-1/out leaf",
        &["no `code` table", "analyse again"],
    );
}
