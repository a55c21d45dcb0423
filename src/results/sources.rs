//! The source files that results name: their text as it was stored, or else as it is on disk.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use dynoscope_schemas::tables::{CompiledFileRow, SourceFileRow};
use dynoscope_systems::analysis::own_lines::text::{CompiledText, modified};
use dynoscope_systems::analysis::own_lines::{SourceFolders, SourceReader};
use dynoscope_systems::analysis::source::files::{
    CompiledFile, CompiledFiles, is_of_system, path_of_name,
};
use dynoscope_systems::core::Result;
use rustc_hash::FxHashMap;

use super::{Filed, Results};

pub struct Sources<'r> {
    binaries: FxHashMap<Arc<str>, BinarySources<'r>>,
    pub reader: SourceReader,
}

#[derive(Default)]
struct BinarySources<'r> {
    files: FxHashMap<&'r str, CompiledFile>,
    stored: FxHashMap<&'r str, SourceFileRow<'r>>,
    folders: SourceFolders,
    /// When it was built at the latest.
    built: Option<SystemTime>,
}

impl<'r> Sources<'r> {
    /// For these files of these binaries. `folders` are those of `--source`.
    pub fn new(
        results: &'r Results,
        files: &BTreeSet<Filed<&'r str>>,
        folders: &[PathBuf],
    ) -> Result<Self> {
        let mut checksums = FxHashMap::default();
        for (id, row) in results.all_if_there::<CompiledFileRow>()? {
            let md5 = row.md5.and_then(|hex| u128::from_str_radix(&hex, 16).ok());
            checksums.insert((id, row.file), md5.map(u128::to_be_bytes));
        }
        // The binary at its path may have been built again since the folder was written.
        let table = results
            .folder()
            .map(|folder| folder.join("binaries.parquet"));
        let written = table.and_then(|table| modified(&table));

        let mut binaries = FxHashMap::default();
        for binary in &results.binaries {
            let path = Path::new(&binary.path);
            let compiled = CompiledFiles::of(path);
            let mut sources = BinarySources {
                built: modified(path).into_iter().chain(written).min(),
                ..BinarySources::default()
            };
            for key @ (_, name) in files.iter().filter(|(id, _)| *id == binary.id) {
                let md5 = checksums.get(key).copied().flatten();
                sources
                    .files
                    .insert(name, compiled.examine(&path_of_name(name), md5));
            }
            let examined = Vec::from_iter(sources.files.values());
            sources.folders = SourceFolders::new(folders, &examined, is_of_system(path, None));
            binaries.insert(binary.id.clone(), sources);
        }
        for (id, row) in results.all_if_there::<SourceFileRow>()? {
            binaries.entry(id).or_default().stored.insert(row.file, row);
        }
        Ok(Self {
            binaries,
            reader: SourceReader::within(folders),
        })
    }

    pub fn is_in_folders(&self, binary_id: &str, name: &str) -> bool {
        self.binaries.get(binary_id).is_some_and(|binary| {
            let file = binary.files.get(name);
            file.is_some_and(|file| binary.folders.hold(file))
        })
    }

    pub fn text(&mut self, binary_id: &str, name: &str) -> Option<CompiledText> {
        let binary = self.binaries.get(binary_id)?;
        let stored = binary.stored.get(name).map(stored_text);
        if stored
            .as_ref()
            .is_some_and(|stored| !stored.text.is_empty())
        {
            return stored;
        }
        let file = binary.files.get(name)?;
        let candidates = binary.folders.locate(file);
        self.reader.read(file, &candidates, binary.built).or(stored)
    }
}

pub(super) fn stored_text(file: &SourceFileRow) -> CompiledText {
    CompiledText {
        text: file.text.to_owned(),
        is_changed: file.is_changed,
    }
}
