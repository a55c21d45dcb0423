//! The files that a run has costs in: which are the user's own, and the text of those.

use std::path::Path;

use rustc_hash::FxHashMap;

use super::folders::SourceFolders;
use super::ownership::{UsedFile, guess_own};
use super::text::{CompiledText, modified};
use super::{SourceFile, SourceOptions, SourceReader};
use crate::analysis::call_tree::CallTree;
use crate::analysis::source::files::is_of_system;
use crate::binary::Binary;

pub(super) struct RunFiles<'a> {
    binaries: &'a [Binary],
    options: &'a SourceOptions,
    /// By binary.
    folders: Vec<SourceFolders>,
    /// By binary, and then by name.
    own: Vec<UsedFile<'a>>,
}

impl<'a> RunFiles<'a> {
    pub fn of(tree: &'a CallTree, binaries: &'a [Binary], options: &'a SourceOptions) -> Self {
        let files = used_files(tree);
        let folders_of = |(index, binary): (usize, &Binary)| {
            if options.folders.is_empty() {
                return SourceFolders::default();
            }
            let used = files.iter().filter(|used| used.binary == index);
            let used = Vec::from_iter(used.map(|used| used.file));
            let is_of_system = is_of_system(binary.path(), binary.sysroot());
            SourceFolders::new(&options.folders, &used, is_of_system)
        };
        let folders: Vec<_> = binaries.iter().enumerate().map(folders_of).collect();

        let is_own: Vec<bool> = if let Some(stored) = &options.stored {
            let is_own = |used: &UsedFile| stored.contains_key(&*used.file.name);
            files.iter().map(is_own).collect()
        } else if options.folders.is_empty() {
            guess_own(binaries, &files)
        } else {
            let is_own = |used: &UsedFile| folders[used.binary].hold(used.file);
            files.iter().map(is_own).collect()
        };
        let own = files.into_iter().zip(is_own).filter(|(_, is_own)| *is_own);
        Self {
            binaries,
            options,
            folders,
            own: own.map(|(used, _)| used).collect(),
        }
    }

    pub fn is_own(&self, binary: usize, file: &str) -> bool {
        let position = self
            .own
            .binary_search_by_key(&(binary, file), |used| (used.binary, &used.file.name));
        position.is_ok()
    }

    pub fn read_own(&self, reader: &mut SourceReader) -> Vec<SourceFile> {
        let read = |used: &UsedFile| {
            Some(SourceFile {
                binary_id: self.binaries[used.binary].id().into(),
                name: used.file.name.clone(),
                contents: self.read(used, reader)?,
            })
        };
        self.own.iter().filter_map(read).collect()
    }

    fn read(&self, used: &UsedFile, reader: &mut SourceReader) -> Option<CompiledText> {
        let file = used.file;
        if let Some(stored) = &self.options.stored {
            return stored.get(&*file.name)?.clone();
        }
        if let Some((name, text)) = self.options.built_in {
            return Path::new(&*file.name)
                .ends_with(name)
                .then(|| CompiledText {
                    text: text.to_owned(),
                    is_changed: false,
                });
        }
        let built = modified(self.binaries[used.binary].path());
        reader.read(file, &self.folders[used.binary].locate(file), built)
    }
}

/// By binary, and then by name.
fn used_files(tree: &CallTree) -> Vec<UsedFile<'_>> {
    let mut by_name = FxHashMap::default();
    for site in &tree.sites {
        let Some(binary) = tree.functions[site.site.function].analyzed else {
            continue;
        };
        for frame in site.frames() {
            by_name.entry((binary, frame.file())).or_insert(UsedFile {
                binary,
                file: frame.compiled_file(),
                function: frame.function(),
            });
        }
    }
    let mut files: Vec<UsedFile> = by_name.into_values().collect();
    files.sort_unstable_by_key(|used| (used.binary, &used.file.name));
    files
}
