//! The `show` command: finding a function, and printing it.

use crate::support::{DEMO, Tables, assert_mentions, refused, succeed};

#[test]
fn a_function_is_found_by_any_of_its_names() {
    let mangled = "_Z10total_areaPKP5Shapei";
    let without_parameters = "total_area";
    let substring = "'tal_area(Shape'";
    let address_inside = format!("{:#x}", Tables::of(DEMO, &[]).address(mangled) + 1);

    for name in [mangled, without_parameters, substring, &address_inside] {
        let shown = succeed(&format!("show {DEMO} -p {DEMO}.preagg {name}"));

        // In `shapes.cpp`, `main` calls the function 200 times on 100 shapes, of which 90 are
        // circles. Line 25 is its loop.
        assert_mentions(
            &shown.out,
            &[
                "200 hits",
                "main",
                "shapes.cpp:25",
                "Circle::area() const: 18,000 (90.0%",
                "99.0% taken",
            ],
        );
    }
}

#[test]
fn an_ambiguous_name_is_refused_with_its_matches() {
    refused(
        &format!("show {DEMO} -p {DEMO}.preagg ::area"),
        &["3 functions", "Square::area"],
    );
}

#[test]
fn an_unknown_name_is_refused() {
    refused(
        "show flow -p flow.fdata nothing_like_it",
        &["no function matches"],
    );
}

#[test]
fn a_function_that_never_ran_is_still_disassembled() {
    let shown = succeed("show flow -p flow.fdata never_called");

    assert_mentions(&shown.out, &["never ran", "ret"]);
}

#[test]
fn a_graph_labels_edges_with_their_counts() {
    let graph = succeed("show flow -p flow.fdata count_down --dot");

    // The loop repeats 4 times in each of 40 rounds.
    assert_mentions(&graph.out, &["b0 -> b0 [label=\"160\""]);
}
