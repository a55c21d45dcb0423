//! Gives each function a key: a name that is its alone in its binary, and the same in other builds.
//!
//! | Function | Key |
//! |---|---|
//! | `parse`, or its only clone `parse.isra.0` | `parse` |
//! | A further clone, `parse.part.0` | `parse.part` |
//! | The cold part of `parse` | `parse.cold` |
//! | One of several statics `init` | `init (lexer.c)` |
//! | The second of two that nothing else tells apart | `drop_in_place#2` |

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Function, FunctionId, FunctionKind};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_128;

use super::names::{LastingName, source_file_name};
use crate::analysis::functions::FunctionKeys;
use crate::analysis::source::{SourceOrigin, SourceSystems};
use crate::binary::{Binary, FunctionEntities};
use crate::core::{Engine, Stage};

pub fn plugin(engine: &mut Engine) {
    engine.provides::<FunctionKeys>().add_pass(
        Stage::Analyze,
        KeySystems,
        find_keys.after(SourceSystems),
    );
}

#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct KeySystems;

/// One of the functions that share a stem. They sort so that the one to keep the plain key is first
/// in its file.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Namesake {
    file: String,
    clone_kinds: String,
    id: FunctionId,
}

fn find_keys(
    binary: Res<Binary>,
    entities: Res<FunctionEntities>,
    origins: Query<&SourceOrigin>,
    mut commands: Commands,
) {
    let describe = |id: FunctionId| {
        let name = LastingName::of(&binary, id)?;
        let symbol_file = binary.symbol_file(id);
        let origin = origins.get(entities.get(id)).ok();
        let file = source_file_name(symbol_file.as_deref(), origin.map(|origin| origin.file()));
        let has_file = !name.is_rust && binary.is_local(id);
        Some(Namesake {
            file: if has_file { file } else { "" }.to_owned(),
            clone_kinds: name.clone_kinds,
            id,
        })
    };

    let mut endings = FxHashMap::default();
    for group in groups_of_namesakes(&binary) {
        tell_apart(
            group.into_iter().filter_map(describe).collect(),
            &mut endings,
        );
    }
    let binary = binary.clone();
    commands.insert_resource(FunctionKeys::new(move |id| key_of(&binary, id, &endings)));
}

/// The groups of two or more functions with one stem.
fn groups_of_namesakes(binary: &Binary) -> Vec<Vec<FunctionId>> {
    let hashed = |function: &Function| {
        let name = LastingName::of(binary, function.id)?;
        Some((xxh3_128(name.stem.as_bytes()), function.id))
    };
    let mut stems: Vec<(u128, FunctionId)> = binary
        .functions()
        .par_iter()
        .filter(|function| function.kind != FunctionKind::ColdPart)
        .filter_map(hashed)
        .collect();
    stems.par_sort_unstable();

    let groups = stems.chunk_by(|one, next| one.0 == next.0);
    groups
        .filter(|group| group.len() > 1)
        .map(|group| group.iter().map(|(_, id)| *id).collect())
        .collect()
}

/// Adds to `endings` what each function's key has after the stem.
fn tell_apart(mut namesakes: Vec<Namesake>, endings: &mut FxHashMap<FunctionId, String>) {
    adopt_clones_of_global(&mut namesakes);
    namesakes.sort_unstable();
    let has_several_files = namesakes
        .iter()
        .any(|other| other.file != namesakes[0].file);

    for in_file in namesakes.chunk_by(|one, next| one.file == next.file) {
        let mut taken: FxHashMap<String, usize> = FxHashMap::default();
        for (position, namesake) in in_file.iter().enumerate() {
            let mut ending = String::new();
            if position > 0 {
                ending += &namesake.clone_kinds;
            }
            if has_several_files && !namesake.file.is_empty() {
                ending += &format!(" ({})", namesake.file);
            }
            let uses = taken.entry(ending.clone()).or_default();
            *uses += 1;
            if *uses > 1 {
                ending += &format!("#{uses}");
            }
            endings.insert(namesake.id, ending);
        }
    }
}

/// The clones of a global function are local. They are its own unless their file has a static too.
fn adopt_clones_of_global(namesakes: &mut [Namesake]) {
    let originals = namesakes.iter().filter(|one| one.clone_kinds.is_empty());
    let files_of_originals: Vec<String> = originals.map(|one| one.file.clone()).collect();
    if !files_of_originals.contains(&String::new()) {
        return;
    }
    for clone in namesakes
        .iter_mut()
        .filter(|one| !one.clone_kinds.is_empty())
    {
        if !files_of_originals.contains(&clone.file) {
            clone.file.clear();
        }
    }
}

fn key_of(
    binary: &Binary,
    id: FunctionId,
    endings: &FxHashMap<FunctionId, String>,
) -> Option<String> {
    let owner = binary.function(id).owner;
    let mut key = LastingName::of(binary, owner)?.stem.into_owned();
    if let Some(ending) = endings.get(&owner) {
        key += ending;
    }
    match binary.parts(owner).position(|part| part.id == id)? {
        0 => {}
        1 => key += ".cold",
        number => key += &format!(".cold#{number}"),
    }
    Some(key)
}
