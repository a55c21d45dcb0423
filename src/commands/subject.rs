//! Gets the results that a command is about, and the binary among them.

use anyhow::{Result, bail};
use dynoscope_systems::core::diagnostics::some_of;

use crate::args::Subject;
use crate::console::Console;
use crate::invocation::Invocation;
use crate::render::paragraph;
use crate::results::{AnalyzedBinary, Question, Results};

/// Prints the warnings of the run, also from a folder, since they bear on every answer.
pub fn results_of(
    subject: &Subject,
    question: &Question,
    invocation: &Invocation,
) -> Result<Results> {
    let results = match subject {
        Subject::Inputs(request) => invocation.run((**request).clone(), question)?,
        Subject::Folder(folder) => {
            invocation.console.phase("read");
            Results::open_part(folder.path, &folder.filter, question)?
        }
    };

    let facts = results.facts()?;
    if !facts.has_profile() {
        let path = results.origin();
        bail!(
            "{}: it was written without a profile, so it has no counts; analyse again with -p",
            path.display()
        );
    }
    facts
        .warnings()
        .for_each(|warning| invocation.console.warn(warning.message));
    Ok(results)
}

/// The binary that `--binary` names, or else the costliest.
pub fn chosen_binary<'r>(
    results: &'r Results,
    subject: &Subject,
    console: &Console,
) -> Result<&'r AnalyzedBinary> {
    if let Some(name) = subject.binary_name() {
        return Ok(results.binary_named(name)?);
    }
    say_which(results, &results.binaries[0], console);
    Ok(&results.binaries[0])
}

/// Names the binary that was taken, if there was a choice.
pub fn say_which(results: &Results, binary: &AnalyzedBinary, console: &Console) {
    let count = results.binaries.len();
    if count > 1 {
        let others = results
            .binaries
            .iter()
            .filter(|other| other.id != binary.id);
        let others = some_of(Vec::from_iter(others.map(AnalyzedBinary::file_name)).iter());
        let name = binary.file_name();
        console.say(&paragraph(&format!(
            "This is {name}, one of {count} binaries. --binary chooses another: {others}"
        )));
    }
}
