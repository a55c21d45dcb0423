//! The source files that results name: their text as it was stored, or else as it is on disk.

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

use super::Results;

pub struct Sources<'r> {
    results: &'r Results,
    /// In the order of [`Results::binaries`].
    binaries: Vec<BuiltBinary>,
    stored: FxHashMap<(Arc<str>, &'r str), SourceFileRow<'r>>,
    checksums: FxHashMap<(Arc<str>, &'r str), Option<[u8; 16]>>,
    folders: SourceFolders,
    pub reader: SourceReader,
}

struct BuiltBinary {
    files: CompiledFiles,
    is_of_system: bool,
    /// When it was built at the latest.
    built: Option<SystemTime>,
}

impl<'r> Sources<'r> {
    /// `folders` are those of `--source`.
    pub fn new(results: &'r Results, folders: &[PathBuf]) -> Result<Self> {
        let stored = results.all_if_there::<SourceFileRow>()?.into_iter();
        let compiled = results.all_if_there::<CompiledFileRow>()?;
        let checksums = compiled.iter().map(|(id, row)| {
            let md5 = row
                .md5
                .as_ref()
                .and_then(|hex| u128::from_str_radix(hex, 16).ok());
            ((id.clone(), row.file), md5.map(u128::to_be_bytes))
        });

        // The binary at that path may have been built again since the folder was written.
        let written = results
            .folder()
            .and_then(|folder| modified(&folder.join("binaries.parquet")));
        let binaries = results.binaries.iter().map(|binary| {
            let path = Path::new(&binary.path);
            BuiltBinary {
                files: CompiledFiles::of(path),
                is_of_system: is_of_system(path, None),
                built: modified(path).into_iter().chain(written).min(),
            }
        });
        Ok(Self {
            results,
            binaries: binaries.collect(),
            stored: stored.map(|(id, row)| ((id, row.file), row)).collect(),
            checksums: checksums.collect(),
            folders: SourceFolders::new(folders, compiled.iter().map(|(_, row)| row.file)),
            reader: SourceReader::within(folders),
        })
    }

    pub fn is_in_folders(&self, binary_id: &Arc<str>, name: &'r str) -> bool {
        let examined = self.examine(binary_id, name);
        examined.is_some_and(|(binary, file)| self.folders.hold(&file, binary.is_of_system))
    }

    pub fn text(&mut self, binary_id: &Arc<str>, name: &'r str) -> Option<CompiledText> {
        let stored = self.stored.get(&(binary_id.clone(), name));
        if let Some(stored) = stored.filter(|stored| !stored.text.is_empty()) {
            return Some(stored_text(stored));
        }
        let stored = stored.map(stored_text);
        let (binary, file) = self.examine(binary_id, name)?;
        let (candidates, built) = (
            self.folders.locate(&file, binary.is_of_system),
            binary.built,
        );
        self.reader.read(&candidates, file.md5, built).or(stored)
    }

    fn examine(&self, binary_id: &Arc<str>, name: &'r str) -> Option<(&BuiltBinary, CompiledFile)> {
        let binary = &self.binaries[self.results.binary_index(binary_id)?];
        let md5 = self.checksums.get(&(binary_id.clone(), name)).copied();
        Some((
            binary,
            binary.files.examine(&path_of_name(name), md5.flatten()),
        ))
    }
}

pub(super) fn stored_text(file: &SourceFileRow) -> CompiledText {
    CompiledText {
        text: file.text.to_owned(),
        is_changed: file.is_changed,
    }
}
