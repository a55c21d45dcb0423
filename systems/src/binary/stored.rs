//! A binary that is put together from what an output folder keeps of it: its functions and their
//! names. It has no code.

use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use dynoscope_schemas::{Architecture, Function};

use super::cold_parts::ColdPartLink;
use super::discover::{DiscoveredFunctions, NameSource};
use super::image::Image;
use super::relocations::Relocations;
use super::start_index::StartIndex;
use super::symbols::Symbols;
use super::unwind::UnwindTables;
use super::{Binary, LoadedBinary};

pub struct StoredParts<'a> {
    pub path: &'a Path,
    pub id: &'a str,
    pub architecture: Architecture,
    pub keeps_relocations: bool,
    /// In address order, which their ids follow.
    pub functions: &'a [NamedFunction],
}

pub struct NamedFunction {
    pub function: Function,
    pub name: Arc<str>,
    /// Separated by spaces.
    pub aliases: Option<Arc<str>>,
}

impl StoredParts<'_> {
    pub fn assemble(&self) -> Binary {
        let mut discovered = DiscoveredFunctions::default();
        let mut bytes = Vec::new();
        let mut names = Vec::new();
        for named in self.functions {
            discovered.functions.push(named.function);
            discovered
                .names
                .push(NameSource::Symbol(names.len() as u32));
            let aliases = named.aliases.iter().flat_map(|aliases| aliases.split(' '));
            for name in [&*named.name].into_iter().chain(aliases) {
                names.push((named.function.address, append(&mut bytes, name.as_bytes())));
            }
        }
        let image = Arc::new(Image::without_code(self.path, self.architecture, bytes));

        let starts = discovered.functions.iter().map(|function| function.address);
        Binary(Arc::new(LoadedBinary {
            debug: None,
            symbols: Symbols::of_names(&image, names),
            start_index: StartIndex::new(starts.collect()),
            cold_parts: links_of(&discovered.functions),
            discovered,
            relocations: Relocations::default(),
            unwind_tables: UnwindTables::new(&image),
            keeps_relocations: self.keeps_relocations,
            id: OnceLock::from(self.id.to_owned()),
            image,
        }))
    }
}

/// Returns where the new bytes lie.
fn append(bytes: &mut Vec<u8>, more: &[u8]) -> Range<usize> {
    let start = bytes.len();
    bytes.extend_from_slice(more);
    start..bytes.len()
}

fn links_of(functions: &[Function]) -> Vec<ColdPartLink> {
    let mut links = Vec::new();
    for part in functions.iter().filter(|part| part.owner != part.id) {
        links.push(ColdPartLink {
            parent: part.owner,
            part: part.id,
        });
    }
    links.sort_unstable();
    links
}
