//! Opens the output folder that a command was given in place of its inputs.

use std::path::Path;

use anyhow::{Result, bail};
use bevy_ecs::world::World;
use dynoscope_systems::analysis::inputs::folder::OutputFolder;
use dynoscope_systems::core::diagnostics::some_of;
use dynoscope_systems::recall::{self, Recall};
use dynoscope_systems::resolve::records::Inputs;

use super::invocation::WholeRun;
use crate::args::FolderChoice;
use crate::console::Console;
use crate::render::quality::ProfileQuality;
use crate::render::{clean, shell_word};

/// Repeats the warnings of its run, since they bear on every answer.
pub fn open<'a>(choice: &FolderChoice<'a>, console: &Console) -> Result<OutputFolder<'a>> {
    console.phase("read");
    let folder = OutputFolder::open(choice.path)?;
    if !recall::whole_run(&folder)?
        .resource::<Inputs>()
        .has_profile()
    {
        let path = choice.path.display();
        bail!(
            "{path}: it was written without a profile, so it has no counts; analyse again with -p"
        );
    }
    for warning in recall::warnings(&folder)? {
        console.warn(&warning);
    }
    Ok(folder)
}

/// The whole run with its call tree, and with what `add_more` gives its world.
pub fn recall_whole_run(
    choice: &FolderChoice,
    console: &Console,
    add_more: impl FnOnce(&OutputFolder, &mut World) -> Result<()>,
) -> Result<WholeRun> {
    let folder = open(choice, console)?;
    let mut world = recall::whole_run(&folder)?;
    world.insert_resource(recall::call_tree(&folder)?);
    add_more(&folder, &mut world)?;
    Ok(WholeRun {
        quality: Some(ProfileQuality::of(&world)),
        world: Box::leak(Box::new(world)),
    })
}

/// The binary that `--binary` names, or else the costliest.
pub fn recall_binary<'a>(
    folder: &'a OutputFolder,
    choice: &FolderChoice,
    console: &Console,
) -> Result<Recall<'a>> {
    let index = match choice.binary {
        Some(name) => find_binary(folder, name)?,
        None => {
            say_which(folder, 0, console);
            0
        }
    };
    Ok(Recall::of_binary(folder, index)?)
}

/// Names the binary that was taken, if there was a choice.
pub fn say_which(folder: &OutputFolder, index: usize, console: &Console) {
    let count = folder.binaries.len();
    if count > 1 {
        let name = clean(folder.binaries[index].file_name());
        console.say(&format!(
            "This is {name}, one of {count} binaries; --binary NAME chooses another.\n"
        ));
    }
}

/// For a command that advises others, which name the profile. `record` keeps none unless asked to.
pub fn warn_if_profile_is_gone(recall: &Recall, choice: &FolderChoice, console: &Console) {
    let profile = &recall.world.resource::<Inputs>().bound.profile;
    let mut paths = profile.sources.iter().map(|source| Path::new(&source.path));
    if profile.carried.is_none() && paths.any(|path| !path.exists()) {
        console.warn(&format!(
            "the profile of this run is gone; `dynoscope convert` takes `-p {}` in its place",
            shell_word(&choice.path.to_string_lossy())
        ));
    }
}

fn find_binary(folder: &OutputFolder, name: &str) -> Result<usize> {
    let mut found = Vec::new();
    for (index, binary) in folder.binaries.iter().enumerate() {
        if [binary.file_name(), &binary.path, &binary.id].contains(&name) {
            found.push(index);
        }
    }

    let path = folder.path.display();
    match found[..] {
        [only] => Ok(only),
        [] => {
            let names: Vec<_> = folder
                .binaries
                .iter()
                .map(|binary| binary.file_name())
                .collect();
            let names = names.join(", ");
            bail!("{path}: no binary `{name}` was analysed here; give one of {names}")
        }
        _ => {
            let ids = some_of(found.iter().map(|index| &folder.binaries[*index].id));
            bail!("{path}: several binaries are named `{name}`; give a path, or one of {ids}")
        }
    }
}
