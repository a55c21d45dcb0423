//! What reaches a terminal or a browser: escaped names, colour and shell completions.

use crate::support::{
    Scratch, assert_mentions, command, read, renamed, report_data, run_command, succeed,
};

const ESCAPE: char = '\x1b';

/// This name would clear a terminal, break a line, end a quoted string and close an HTML tag.
const HOSTILE_NAME: &str = "\x1b[2J\n\"</b>";

#[test]
fn names_from_the_binary_stay_text() {
    let scratch = Scratch::new();
    let binary = scratch.write("flow", renamed("flow", "run_switch", HOSTILE_NAME));
    let inputs = format!("{binary} -p flow.preagg");
    let out = scratch.path("out");

    for line in [
        format!("functions {inputs}"),
        format!("stats {inputs} --sort-by calls --opcodes 1 --bolt-gap"),
        format!("icp {inputs}"),
        format!("icp {inputs} --bolt"),
        format!("show {inputs} 2J"),
        format!("show {inputs} 2J --dot"),
        format!("analyze {inputs} -o {out}"),
    ] {
        let finished = succeed(&line);
        assert!(!finished.out.contains("[2J\n"), "{line}");
        assert!(!finished.out.contains(ESCAPE), "{line}");
        assert!(!finished.err.contains(ESCAPE), "{line}");
    }

    let graph = succeed(&format!("show {inputs} 2J --dot"));
    assert_mentions(&graph.out, &[r#"label="\\u{1b}[2J\\n\"</b>";"#]);

    succeed(&format!("report {out}"));
    let page = read(&format!("{out}/report.html"));
    assert!(!page.contains("</b>"));
    assert_mentions(&page, &[r#"[2J\n"&lt;"#]);
    assert_mentions(&report_data(&page), &["</b>"]);
}

/// Whether the demo writes colour to a pipe when only these variables are set, each to 1.
fn has_colour_with(variables: &[&str]) -> bool {
    let mut demo = command("demo");
    demo.env_clear();
    for variable in variables {
        demo.env(variable, "1");
    }
    run_command(&mut demo).out.contains(ESCAPE)
}

#[test]
fn colour_is_for_terminals_and_honours_no_color() {
    assert!(!has_colour_with(&[]));
    assert!(has_colour_with(&["CLICOLOR_FORCE"]));
    assert!(!has_colour_with(&["CLICOLOR_FORCE", "NO_COLOR"]));
}

#[test]
fn completions_hold_the_flags() {
    let script = succeed("completions bash");

    assert_mentions(&script.out, &["--fail-above"]);
}
