//! The `functions` command: its list, and its coverage file.

use crate::support::{
    DEMO, ROUNDS, Scratch, assert_mentions, gcov_calls, int, json, names, read, refused, succeed,
};

/// `shapes.cpp` makes 200 rounds over 90 circles, 8 squares and 2 triangles.
#[test]
fn functions_are_demangled_sorted_and_filtered() {
    let listing = succeed(&format!(
        "functions {DEMO} -p {DEMO}.preagg --filter ::area"
    ));

    let rows = listing.out.lines().skip(1).map(|row| {
        let cells: Vec<&str> = row.split_whitespace().collect();
        let [hits, _self_cost, _inclusive_cost, ref name @ ..] = cells[..] else {
            panic!("{row}");
        };
        format!("{hits}  {}", name.join(" "))
    });
    assert_eq!(
        rows.take(3).collect::<Vec<_>>(),
        [
            "18,000  Circle::area() const",
            "1,600  Square::area() const",
            "400  Triangle::area() const"
        ]
    );
}

#[test]
fn unexecuted_functions_are_listed() {
    let listing = json("functions flow -p flow.fdata --unexecuted");

    assert_eq!(names(&listing["functions"]), ["never_called"]);
    assert_eq!(
        int(&listing["functions_run"]) + 1,
        int(&listing["functions_total"])
    );
}

/// The number of the first line of `flow.c` that holds `code`.
fn line_number_of(code: &str) -> usize {
    let index = read("flow.c").lines().position(|line| line.contains(code));
    index.unwrap() + 1
}

#[test]
fn coverage_has_gcovs_function_counts() {
    let scratch = Scratch::new();
    let lcov_file = scratch.path("info");

    succeed(&format!("functions flow -p flow.fdata --lcov {lcov_file}"));

    let coverage = read(&lcov_file);
    for (name, calls) in gcov_calls() {
        assert_mentions(&coverage, &[&format!("FNDA:{calls},{name}\n")]);
    }

    // Each round runs the innermost loop 3 * 7 times, and takes the countdown's branch 4 times.
    let inner_loop = line_number_of("do sink = j;");
    let never_called = line_number_of("int never_called");
    let countdown = line_number_of("--*counter");
    assert_mentions(
        &coverage,
        &[
            &format!("DA:{inner_loop},{}\n", ROUNDS * 3 * 7),
            &format!("DA:{never_called},0\n"),
            &format!("BRDA:{countdown},0,0,{}\n", ROUNDS * 4),
        ],
    );
}

#[test]
fn coverage_needs_debug_information() {
    let scratch = Scratch::new();
    let lcov_file = scratch.path("none");

    refused(
        &format!("functions flow-stripped -p flow.preagg --lcov {lcov_file}"),
        &["-g"],
    );
}
