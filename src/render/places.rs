//! Names lines by their file's name. Files that share a name get their whole paths.

use dynoscope_systems::core::file::file_name;
use rustc_hash::{FxHashMap, FxHashSet};

pub struct Places {
    shared_names: FxHashSet<String>,
}

impl Places {
    /// `paths` are all that one run knows, whether or not they are listed.
    pub fn among<'a>(paths: impl IntoIterator<Item = &'a str>) -> Self {
        let mut first_paths = FxHashMap::default();
        let mut shared_names = FxHashSet::default();
        for path in paths {
            let name = file_name(path);
            if *first_paths.entry(name).or_insert(path) != path {
                shared_names.insert(name);
            }
        }
        Self {
            shared_names: shared_names.into_iter().map(str::to_owned).collect(),
        }
    }

    pub fn of(&self, path: &str, line: Option<i64>) -> String {
        let name = file_name(path);
        let file = if self.shared_names.contains(name) {
            path
        } else {
            name
        };
        match line {
            Some(number) => format!("{file}:{number}"),
            None => format!("{file}:?"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_files_that_share_a_name_get_their_paths() {
        let places = Places::among(["/a/io.c", "/a/main.c", "/b/io.c", "/a/main.c", "/a/io.c"]);
        assert_eq!(places.of("/a/main.c", Some(3)), "main.c:3");
        assert_eq!(places.of("/a/io.c", Some(7)), "/a/io.c:7");
        assert_eq!(places.of("/b/io.c", None), "/b/io.c:?");
    }
}
