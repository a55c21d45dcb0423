//! The commands that people read: `functions`, `show`, `diff`, `report` and coverage.

use crate::promotion::DEMO;
use crate::support::*;

#[test]
fn functions_are_demangled_sorted_and_filtered() {
    let listed = succeed(&format!(
        "functions {DEMO} -p {DEMO}.preagg --filter ::area"
    ))
    .out;
    let rows: Vec<_> = listed.lines().skip(1).take(3).map(str::trim).collect();
    assert_eq!(
        rows,
        [
            "18,000  Circle::area() const",
            "1,600  Square::area() const",
            "400  Triangle::area() const"
        ]
    );
    let unexecuted = json("functions flow -p flow.fdata --unexecuted");
    assert_eq!(
        unexecuted["functions"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| &it["name"])
            .collect::<Vec<_>>(),
        ["never_called"]
    );
    assert_eq!(
        int(&unexecuted["functions_run"]) + 1,
        int(&unexecuted["functions_total"])
    );
}

#[test]
fn show_finds_a_function_by_any_of_its_names() {
    let address = format!(
        "{:#x}",
        Tables::of(DEMO, &[]).address("_Z10total_areaPKP5Shapei") + 1
    );
    for name in [
        "_Z10total_areaPKP5Shapei",
        "total_area",
        "'tal_area(Shape'",
        &address,
    ] {
        assert_mentions(
            &succeed(&format!("show {DEMO} -p {DEMO}.preagg {name}")).out,
            &[
                "200 hits",
                "main",
                "shapes.cpp:25",
                "Circle::area() const: 18,000 (90.0%",
                "99.0% taken",
            ],
        );
    }
    refused(
        &format!("show {DEMO} -p {DEMO}.preagg ::area"),
        &["3 functions", "Square::area"],
    );
    refused(
        "show flow -p flow.fdata nothing_like_it",
        &["no function matches"],
    );
    assert_mentions(
        &succeed("show flow -p flow.fdata never_called").out,
        &["never ran", "ret"],
    );
    assert_mentions(
        &succeed("show flow -p flow.fdata count_down --dot").out,
        &["b0 -> b0 [label=\"160\""],
    );
}

#[test]
fn a_slower_function_trips_the_gate_and_heads_the_diff() {
    let (scratch, tables) = (Scratch::new(), Tables::of("flow", &["flow.fdata"]));
    let (old, new) = (scratch.path("old"), scratch.path("new"));
    // 1,000 more turns of `count_down`, and another function under a compiler's suffix.
    let back_edge = read("flow.fdata")
        .lines()
        .find(|line| line.starts_with("1 count_down") && line.ends_with(" 160"))
        .unwrap()
        .replace(" 160", " 1000");
    let [before, after] = ["nested.isra.0", "nested.part.1"]
        .map(|name| scratch.write(name, renamed("flow", "nested_loops", &name[1..])));
    succeed(&format!(
        "analyze {before} -p {} -o {old}",
        scratch.write(
            "a",
            read("flow.fdata").replace("nested_loops", "ested.isra.0")
        )
    ));
    succeed(&format!(
        "analyze {after} -p {} -o {new}",
        scratch.write(
            "b",
            read("flow.fdata").replace("nested_loops", "ested.part.1") + &back_edge
        )
    ));
    let diff = json(&format!("diff {old} {new}"));
    let added = 1000 * int(&tables.within("blocks", "count_down")[0]["instruction_count"]);
    assert!(
        diff["counters"]["instructions"]["change"] == added
            && diff["functions"][0]["change"] == added
    );
    assert_eq!(
        diff["functions"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| &it["name"])
            .collect::<Vec<_>>(),
        ["count_down"]
    );
    assert_eq!([&diff["added"], &diff["gone"]], [&serde_json::json!([]); 2]);
    let gated = run(&format!(
        "diff {old} {new} --fail-above instructions=2 --markdown"
    ));
    assert_eq!(gated.status, Some(3));
    assert_mentions(&gated.out, &["Gate tripped", "| count\\_down |"]);
    succeed(&format!("diff {new} {old} --fail-above instructions=2"));
    succeed(&format!(
        "analyze flow -p {} -o {new}",
        scratch.write("samples", "no_lbr\n1 leaf 0 5\n")
    ));
    assert_mentions(
        &succeed(&format!("diff {old} {new}")).err,
        &["not comparable"],
    );
}

#[test]
fn coverage_has_gcovs_function_counts() {
    let scratch = Scratch::new();
    succeed(&format!(
        "functions flow -p flow.fdata --lcov {}",
        scratch.path("info")
    ));
    let (coverage, source) = (read(&scratch.path("info")), read("flow.c"));
    for (name, calls) in read("flow.gcov")
        .lines()
        .map(|line| line.split_once(' ').unwrap())
    {
        assert_mentions(&coverage, &[&format!("FNDA:{calls},{name}\n")]);
    }
    let line_of = |text| source.lines().position(|line| line.contains(text)).unwrap() + 1;
    assert_mentions(
        &coverage,
        &[
            &format!("DA:{},840\n", line_of("do sink = j;")),
            &format!("DA:{},0\n", line_of("int never_called")),
        ],
    );
    assert_mentions(
        &coverage,
        &[&format!("BRDA:{},0,0,160\n", line_of("--*counter"))],
    );
    refused(
        &format!(
            "functions flow-stripped -p flow.preagg --lcov {}",
            scratch.path("none")
        ),
        &["-g"],
    );
}

#[test]
fn names_from_the_binary_stay_text() {
    let scratch = Scratch::new();
    let binary = scratch.write("flow", renamed("flow", "run_switch", "\x1b[2J\n\"</b>"));
    let (inputs, out) = (format!("{binary} -p flow.preagg"), scratch.path("out"));
    let commands = [
        "functions",
        "stats --sort-by calls --opcodes 1 --bolt-gap",
        "icp",
        "icp --bolt",
        "show 2J",
        "show 2J --dot",
        &format!("analyze -o {out}"),
    ];
    for command in commands {
        let (verb, rest) = command.split_once(' ').unwrap_or((command, ""));
        let ran = succeed(&format!("{verb} {inputs} {rest}"));
        assert!(
            !ran.out.contains("[2J\n") && !ran.out.contains('\x1b') && !ran.err.contains('\x1b'),
            "{command}"
        );
    }
    assert_mentions(
        &succeed(&format!("show {inputs} 2J --dot")).out,
        &[r#"label="\\u{1b}[2J\\n\"</b>";"#],
    );
    succeed(&format!("report {out}"));
    assert!(read(&format!("{out}/report.html")).contains("\\u003c/b>"));
}

#[test]
fn colour_is_for_terminals_and_honours_no_color() {
    let has_colour = |variables: &[(&str, &str)]| {
        command("demo")
            .env_clear()
            .envs(variables.iter().copied())
            .output()
            .unwrap()
            .stdout
            .contains(&0x1b)
    };
    assert_eq!(
        [
            has_colour(&[]),
            has_colour(&[("CLICOLOR_FORCE", "1")]),
            has_colour(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")])
        ],
        [false, true, false]
    );
    assert_mentions(&succeed("completions bash").out, &["--fail-above"]);
}
