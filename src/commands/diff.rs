//! `dynoscope diff`: prints how two output folders differ, and fails if a measure grew too much.

use std::io::{self, IsTerminal, Write};
use std::path::Path;

use anyhow::{Result, bail};

use crate::answers::diff::{self, Comparison, DiffFindings, DiffOptions, Scope};
use crate::args::DiffArgs;
use crate::console::Console;
use crate::output_file::{is_standard_output, write_file};
use crate::render::{WARNING, clean, paint, wrapped};
use crate::report::{Change, make_page};
use crate::results::{Functions, Results};

/// The exit status when a `--fail-above` limit was exceeded.
const GATE_TRIPPED: u8 = 3;
const WARNING_LABEL: &str = "warning:";

pub fn run(args: &DiffArgs, console: &Console) -> Result<u8> {
    let scope = args.scope();
    let old = Results::open_part(&args.old_dir, &args.filter(), &diff::question())?;
    let new = Results::open_part(&args.new_dir, &args.filter(), &diff::question())?;
    let (old_functions, new_functions) =
        rayon::join(|| Functions::read_all(&old), || Functions::read_all(&new));
    let functions = [old_functions?, new_functions?];
    let comparison = Comparison::new([&old, &new], &functions, &scope)?;
    let options = DiffOptions {
        gates: &args.fail_above,
        sort_by: args.sort_by,
        top: args.top,
        is_json: console.json,
        is_verbose: console.verbose,
    };
    let findings = DiffFindings::of(comparison, options)?;

    if args.html.as_deref().is_some_and(is_standard_output) {
        // The page is all that standard output holds.
    } else if args.markdown {
        console.print(&findings.to_markdown())?;
    } else {
        console.answer(&findings)?;
    }
    for caveat in findings.caveats() {
        let message = fitted(&format!("{WARNING_LABEL} {}", clean(caveat)));
        console.say(&message.replacen(WARNING_LABEL, &paint(WARNING, WARNING_LABEL), 1));
    }
    if let Some(path) = &args.html {
        let all_functions = Scope {
            function: None,
            ..scope.clone()
        };
        let of_all = scope
            .function
            .as_ref()
            .map(|_| Comparison::new([&old, &new], &functions, &all_functions));
        write_page(&findings, of_all.transpose()?.as_ref(), args, path, console)?;
    }

    if !findings.doubts.is_empty() {
        let causes = findings.doubts.iter().map(|doubt| fitted(&clean(doubt)));
        bail!(
            "the gate cannot judge these runs; mend each cause, and record again:\n{}",
            causes.collect::<String>().trim_end()
        );
    }
    Ok(if findings.tripped_gates.is_empty() {
        0
    } else {
        GATE_TRIPPED
    })
}

/// A message for standard error. In a log it stays on one line, where it can be searched for.
fn fitted(message: &str) -> String {
    if io::stderr().is_terminal() {
        // The console indents the causes of an error by as much.
        wrapped(message, "  ").trim_start().replace("\n  ", "\n")
    } else {
        format!("{message}\n")
    }
}

fn write_page(
    findings: &DiffFindings,
    of_all_functions: Option<&Comparison>,
    args: &DiffArgs,
    path: &Path,
    console: &Console,
) -> Result<()> {
    let change = Change {
        findings,
        of_all_functions,
        baseline: args.old_dir.to_string_lossy().into_owned(),
    };

    let page = make_page(&args.new_dir, &args.filter(), Some(&change), args.max_size)?;
    write_file(path, |file| file.write_all(page.html.as_bytes()))?;
    if !is_standard_output(path) {
        console.say(&page.announcement(path));
    }
    Ok(())
}
