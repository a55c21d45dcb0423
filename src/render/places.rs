//! Names lines by their file's name. Files that share a name get their whole paths.

use dynoscope_systems::core::file::file_name;
use rustc_hash::FxHashMap;

pub struct Places<'r> {
    /// `None` for a name that is shared.
    paths_by_name: FxHashMap<&'r str, Option<&'r str>>,
}

impl<'r> Places<'r> {
    pub fn among(paths: impl IntoIterator<Item = &'r str>) -> Self {
        let mut paths_by_name = FxHashMap::default();
        for path in paths {
            let known = paths_by_name.entry(file_name(path)).or_insert(Some(path));
            known.take_if(|known| *known != path);
        }
        Self { paths_by_name }
    }

    pub fn of(&self, path: &str, line: Option<i64>) -> String {
        let name = file_name(path);
        let is_unique = self.paths_by_name.get(name) == Some(&Some(path));
        let file = if is_unique { name } else { path };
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
