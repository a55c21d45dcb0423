//! Decides which source files are the user's own, when no folder is named.
//!
//! A file's own place mostly tells. This adds what only the run as a whole can: where Go's library is,
//! and whose the files are that are not on this machine.

use std::collections::BTreeSet;
use std::path::Path;

use crate::analysis::source::files::{CompiledFile, is_installed, is_of_system, is_project};
use crate::binary::Binary;

/// A file with one of these endings is compiled itself, where a header may be anyone's.
const UNIT_ENDINGS: &str = "c cc cpp cxx c++ C cppm cu d f f90 F90 go m ml rs s S swift zig";

/// In a project that is not on this machine, the names of these are all that is left to go by.
const DEPENDENCY_FOLDERS: [&str; 2] = ["/vendor/", "/subprojects/"];

/// A file that one binary of the run has costs in.
pub(super) struct UsedFile<'a> {
    pub binary: usize,
    pub file: &'a CompiledFile,
    /// One of its functions.
    pub function: Option<&'a str>,
}

/// For each of the files.
pub(super) fn guess_own(binaries: &[Binary], files: &[UsedFile]) -> Vec<bool> {
    let of_each = |judge: fn(&Path, Option<&Path>) -> bool| {
        Vec::from_iter(binaries.iter().map(|one| judge(one.path(), one.sysroot())))
    };
    let (is_of_system, is_installed) = (of_each(is_of_system), of_each(is_installed));
    let go_root = files.iter().find_map(go_root_of);
    let may_be_own = |used: &UsedFile| {
        let is_go_library = go_root.is_some_and(|root| used.file.name.starts_with(root));
        !(is_of_system[used.binary] || used.file.is_library || is_go_library)
    };

    let candidates: Vec<&UsedFile> = files.iter().filter(|used| may_be_own(used)).collect();
    let projects = ProjectsHere::of(&candidates);
    let is_own_elsewhere = |used: &UsedFile| {
        projects.could_hold(used) || (projects.roots.is_empty() && !is_installed[used.binary])
    };
    let is_own = |used: &UsedFile| {
        let is_here = !used.file.local.is_empty();
        may_be_own(used)
            && (is_here || (is_own_elsewhere(used) && !is_dependency(used, &candidates)))
    };
    files.iter().map(is_own).collect()
}

/// The user's projects that are on this machine. With any, what was built elsewhere is someone else's.
struct ProjectsHere<'a> {
    roots: BTreeSet<&'a Path>,
    /// The folders of their files, as the compiler named them.
    compiled_folders: BTreeSet<&'a Path>,
    /// Those that were built from them.
    binaries: BTreeSet<usize>,
}

impl<'a> ProjectsHere<'a> {
    fn of(candidates: &[&'a UsedFile]) -> Self {
        let mut folders = BTreeSet::new();
        let mut compiled_folders = BTreeSet::new();
        let mut binaries = BTreeSet::new();
        for used in candidates.iter().filter(|used| is_unit(&used.file.name)) {
            if let Some(local) = used.file.local.first() {
                folders.extend(local.parent());
                compiled_folders.extend(Path::new(&*used.file.name).parent());
                binaries.insert(used.binary);
            }
        }
        let root_of = |folder: &'a Path| {
            let projects = folder.ancestors().filter(|above| is_project(above));
            projects.last().unwrap_or(folder)
        };
        Self {
            roots: folders.into_iter().map(root_of).collect(),
            compiled_folders,
            binaries,
        }
    }

    /// As a project holds a file that has been renamed since the build.
    fn could_hold(&self, used: &UsedFile) -> bool {
        let path = Path::new(&*used.file.name);
        let is_inside = self.roots.iter().any(|root| path.starts_with(root));
        let is_beside = path
            .parent()
            .is_some_and(|folder| self.compiled_folders.contains(folder));
        self.binaries.contains(&used.binary) && (is_inside || is_beside)
    }
}

fn is_unit(name: &str) -> bool {
    let ending = name.rsplit('.').next();
    UNIT_ENDINGS.split(' ').any(|known| Some(known) == ending)
}

/// Whether it is in a folder of dependencies, beside which the binary has other sources.
fn is_dependency(used: &UsedFile, candidates: &[&UsedFile]) -> bool {
    let name = format!("/{}", used.file.name);
    DEPENDENCY_FOLDERS.iter().any(|folder| {
        let Some(start) = name.rfind(folder) else {
            return false;
        };
        let (project, dependencies) = (&name[1..=start], &name[1..start + folder.len()]);
        candidates.iter().any(|other| {
            let name = &other.file.name;
            other.binary == used.binary
                && name.starts_with(project)
                && !name.starts_with(dependencies)
        })
    })
}

fn go_root_of<'a>(used: &UsedFile<'a>) -> Option<&'a str> {
    used.function.filter(|name| name.starts_with("runtime."))?;
    let (folder, _) = used.file.name.rsplit_once('/')?;
    let root = folder.strip_suffix("runtime")?;
    // Some of the runtime's functions are written in other packages.
    (root.ends_with("src/")).then_some(root)
}
