//! Gives each function a key: a name that is its alone in its binary, and the same in other builds.
//!
//! | Function | Key |
//! |---|---|
//! | `parse`, or its only clone `parse.isra.0` | `parse` |
//! | A further clone, `parse.part.0` | `parse.part` |
//! | The cold part of `parse` | `parse.cold` |
//! | One of several statics `init` | `init (lexer.c)` |
//! | One of the copies of a Rust generic, by the hash in its symbol | `drop_in_place#9f3c2a71` |
//! | One of two functions that only their order tells apart | none |

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Function, FunctionId, FunctionKind};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_128;

use super::names::{LastingName, source_file_name, without_clone_suffixes};
use crate::analysis::functions::FunctionKeys;
use crate::analysis::source::SourceOrigin;
use crate::binary::{Binary, FunctionEntities};
use crate::core::{Engine, Stage};

pub fn plugin(engine: &mut Engine) {
    engine
        .provides::<FunctionKeys>()
        .add_pass(Stage::Analyze, KeySystems, find_keys);
}

#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct KeySystems;

/// One of the functions that share a stem. They sort so that the one to keep the plain key is first
/// in its file.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Namesake {
    file: String,
    clone_kinds: String,
    /// Its symbol without the suffixes of clones, hashed.
    symbol_hash: u32,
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
            symbol_hash: xxh3_128(without_clone_suffixes(&binary.name(id)).as_bytes()) as u32,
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

/// Adds to `endings` what each function's key has after the stem, or `None` if no ending would mean
/// the same function in another build.
fn tell_apart(mut namesakes: Vec<Namesake>, endings: &mut FxHashMap<FunctionId, Option<String>>) {
    adopt_clones_of_global(&mut namesakes);
    namesakes.sort_unstable();
    let has_several_files = namesakes
        .iter()
        .any(|other| other.file != namesakes[0].file);

    for in_file in namesakes.chunk_by(|one, next| one.file == next.file) {
        let file = &in_file[0].file;
        let file_ending = if has_several_files && !file.is_empty() {
            format!(" ({file})")
        } else {
            String::new()
        };
        let mut by_symbol: FxHashMap<u32, Vec<&Namesake>> = FxHashMap::default();
        for namesake in in_file {
            by_symbol
                .entry(namesake.symbol_hash)
                .or_default()
                .push(namesake);
        }

        for (hash, family) in &by_symbol {
            let hash_ending = if by_symbol.len() > 1 {
                format!("#{hash:08x}")
            } else {
                String::new()
            };
            add_clones(family, &(hash_ending + &file_ending), endings);
        }
    }
}

/// `family` shares a file and a symbol, but for the suffixes of clones.
fn add_clones(
    family: &[&Namesake],
    shared: &str,
    endings: &mut FxHashMap<FunctionId, Option<String>>,
) {
    let is_one_function = family
        .iter()
        .filter(|one| one.clone_kinds.is_empty())
        .count()
        <= 1;
    let mut taken: FxHashMap<&str, usize> = FxHashMap::default();
    for (position, namesake) in family.iter().enumerate() {
        let kinds = if position > 0 {
            &namesake.clone_kinds
        } else {
            ""
        };
        let mut ending = format!("{kinds}{shared}");
        let uses = taken.entry(kinds).or_default();
        *uses += 1;
        if *uses > 1 {
            ending += &format!("#{uses}");
        }
        endings.insert(namesake.id, is_one_function.then_some(ending));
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
    endings: &FxHashMap<FunctionId, Option<String>>,
) -> Option<String> {
    let owner = binary.function(id).owner;
    let mut key = LastingName::of(binary, owner)?.stem.into_owned();
    if let Some(ending) = endings.get(&owner) {
        key += ending.as_ref()?;
    }
    match binary.parts(owner).position(|part| part.id == id)? {
        0 => {}
        1 => key += ".cold",
        number => key += &format!(".cold#{number}"),
    }
    Some(key)
}
