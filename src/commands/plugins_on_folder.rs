//! `dynoscope analyze FOLDER --plugin COMMAND`: adds the tables of plugins to an output folder.

use std::path::Path;

use anyhow::{Result, bail};
use dynoscope_systems::analysis::promotion::Options;
use dynoscope_systems::core::diagnostics::plural;
use dynoscope_systems::run::declared_tables;
use dynoscope_systems::tables::external;
use dynoscope_systems::tables::folder::table_files;
use serde_json::json;

use crate::args::{AnalyzeArgs, Subject};
use crate::invocation::Invocation;
use crate::render::{clean, shell_word};
use crate::results::{Question, Results};

pub fn run(folder: &Path, args: &AnalyzeArgs, invocation: &Invocation) -> Result<u8> {
    refuse_other_work(folder, args)?;
    let console = invocation.console;
    let results = Results::open(folder, &Question::new())?;
    let only_binary = match &results.binaries[..] {
        [binary] => Some(&*binary.id),
        _ => None,
    };
    let declared = declared_tables(&invocation.extensions.plugins);
    let reserved: Vec<&str> = declared.iter().map(|table| table.name).collect();
    let before = table_files(folder)?;

    let timeout = args.destination.plugin_timeout();
    let mut has_failed = false;
    for command in &args.destination.plugin {
        if let Err(error) =
            external::run_on_folder(command, timeout, folder, &reserved, only_binary)
        {
            console.error(&error.to_string());
            has_failed = true;
        }
    }

    let mut added: Vec<String> = table_files(folder)?.into_keys().collect();
    added.retain(|name| !before.contains_key(name));
    let path = folder.to_string_lossy();
    if console.json {
        console.print_json(&json!({"output": path, "tables": added}))?;
    } else if !added.is_empty() || !has_failed {
        let count = plural(added.len(), "table");
        console.print(&format!("Added {count} to {}.\n", clean(&path)))?;
    }
    Ok(has_failed.into())
}

/// The folder's own tables stay as they are, so no flag that would change them can be followed.
fn refuse_other_work(folder: &Path, args: &AnalyzeArgs) -> Result<()> {
    let path = folder.to_string_lossy();
    let again = format!("to analyse it again, give it as `-p {}`", shell_word(&path));
    if args.destination.plugin.is_empty() {
        bail!("{path}: this is an output folder; give --plugin to add tables to it or, {again}");
    }
    let Subject::Folder(choice) = args.matching.subject(args.binary.as_ref(), &args.profile)?
    else {
        bail!("{path}: this is no output folder any more; run the command again");
    };

    let mut flags = vec![
        ("--all", args.all),
        ("--time, --pid or --tid", !choice.filter.is_empty()),
        (
            "a flag of promotion",
            args.promotion.options() != Options::DEFAULT,
        ),
    ];
    flags.extend(args.destination.flags_of_making());
    if let Some((flag, _)) = flags.iter().find(|(_, is_given)| *is_given) {
        bail!(
            "{path}: plugins add to this folder as it is, so {flag} has no effect; drop it or, {again}"
        );
    }
    Ok(())
}
