//! Binds a profile to the one binary that the user named.

use std::path::{Path, PathBuf};

use dynoscope_schemas::{Address, AddressSpace};
use rayon::prelude::*;

use super::found::open_binary;
use super::{BoundProfile, RecordedObject, recorded_objects};
use crate::binary::Binary;
use crate::core::diagnostics::some_of;
use crate::core::{Error, Result};
use crate::profile::model::{Location, Object, Space};
use crate::profile::object_files::has_id;
use crate::profile::{Profile, ReadOptions};

/// The index of the only binary.
const NAMED_BINARY: usize = 0;

impl BoundProfile {
    /// Binds a profile to `binary`. With `force`, an object of the same name is accepted even if it
    /// is another build.
    pub(crate) fn to_binary(
        mut profile: Profile,
        binary: Binary,
        options: &ReadOptions,
        force: bool,
    ) -> Result<Self> {
        claim_copied_code(&mut profile, &binary);
        let objects = recorded_objects(&profile);
        let matcher = ObjectMatcher::new(&binary, &objects, options, force);
        let owners: Vec<Option<usize>> = profile
            .spaces
            .all()
            .iter()
            .map(|space| matcher.owns(space).then_some(NAMED_BINARY))
            .collect();
        if !objects.is_empty() && !has_owned_record(&profile, &owners) {
            return Err(matcher.mismatch_error(&profile, &objects));
        }

        let mut bound = Self {
            binaries: vec![binary],
            is_named: true,
            owners,
            ..Self::without_binaries(profile)
        };
        bound.open_libraries(options);
        bound.translate_records();
        Ok(bound)
    }

    fn open_libraries(&mut self, options: &ReadOptions) {
        if !self.profile.paths.has_callers() {
            return;
        }
        self.libraries = recorded_objects(&self.profile)
            .par_iter()
            .filter(|recorded| recorded.object.is_file() && self.owner(recorded.space).is_none())
            .filter_map(|recorded| {
                let library = open_binary(recorded, &self.profile, options).ok()?;
                Some((recorded.space, library))
            })
            .collect();
    }
}

/// A program may have moved all of its code to anonymous memory before perf attached, so that no
/// mapping names its file. With fixed addresses, those addresses still tell.
fn claim_copied_code(profile: &mut Profile, binary: &Binary) {
    let is_anonymous =
        |space: &Space| matches!(space, Space::Object(object) if object.path == Object::ANONYMOUS);
    let Some(anonymous) = profile.spaces.all().iter().position(is_anonymous) else {
        return;
    };
    if binary.image().is_position_independent {
        return;
    }

    let claim = |location: Location| {
        let is_own = location.space as usize == anonymous
            && binary.function_at(Address(location.offset)).is_some();
        if is_own {
            Location::link(location.offset)
        } else {
            location
        }
    };
    for record in &mut profile.records {
        record.relocate(claim);
    }
    profile.paths.relocate(claim);
}

fn has_owned_record(profile: &Profile, owners: &[Option<usize>]) -> bool {
    let is_owned = |location: Location| owners[location.space as usize].is_some();
    profile
        .records
        .iter()
        .any(|record| is_owned(record.from) || is_owned(record.to))
        || profile.paths.stack_locations().any(is_owned)
}

/// Tells which of a profile's objects are the named binary: by build id if one was recorded, and
/// otherwise by name.
struct ObjectMatcher<'a> {
    binary: &'a Binary,
    canonical_path: PathBuf,
    /// Whether the profile has records at `canonical_path`. Files of the same name elsewhere are
    /// then other programs.
    is_path_recorded: bool,
    recorded_as: Option<&'a Path>,
    force: bool,
}

impl<'a> ObjectMatcher<'a> {
    fn new(
        binary: &'a Binary,
        objects: &[RecordedObject],
        options: &'a ReadOptions,
        force: bool,
    ) -> Self {
        let canonical_path = binary.path().canonicalize().unwrap_or_default();
        let is_path_recorded = objects
            .iter()
            .any(|recorded| Path::new(&recorded.object.path) == canonical_path);
        Self {
            binary,
            canonical_path,
            is_path_recorded,
            recorded_as: options.recorded_as.as_deref().map(Path::new),
            force,
        }
    }

    fn owns(&self, space: &Space) -> bool {
        match space {
            Space::Outside => false,
            Space::Object(object) => self.is_binary(object),
            // These spaces do not say which binary they are of.
            Space::Link | Space::Symbol(_) | Space::Blocks { .. } | Space::BlockEnds(_) => true,
        }
    }

    fn is_binary(&self, object: &Object) -> bool {
        if let Some(id) = &object.id {
            return has_id(self.binary.image(), id) || (self.force && self.has_same_name(object));
        }
        let is_another_file =
            self.is_path_recorded && Path::new(&object.path) != self.canonical_path;
        self.has_same_name(object) && !is_another_file
    }

    /// Whether an object is a file with one of the binary's names, in whatever folder.
    fn has_same_name(&self, object: &Object) -> bool {
        if object.addresses == AddressSpace::Runtime {
            return false;
        }
        let path = object
            .path
            .strip_prefix(Object::IN_MEMORY_PREFIX)
            .unwrap_or(&object.path);
        let Some(name) = Path::new(path).file_name() else {
            return false;
        };

        let has_name = |path: &Path| path.file_name() == Some(name);
        self.recorded_as.is_some_and(has_name)
            || has_name(self.binary.path())
            || has_name(&self.canonical_path)
    }

    /// Explains why the profile has no record in the binary.
    fn mismatch_error(&self, profile: &Profile, objects: &[RecordedObject]) -> Error {
        let profile_path = &profile.sources[0].path;
        let path = self.binary.path().display();
        let id = self.binary.id();

        let same_name = objects
            .iter()
            .find(|recorded| self.has_same_name(recorded.object));
        if let Some(recorded) = same_name
            && let Some(recorded_id) = &recorded.object.id
        {
            return Error::in_file(
                profile_path,
                format_args!("it was recorded on build {recorded_id}, but {path} is build {id}"),
                "name the binary that was recorded, carry the profile over with \
                 --recorded-on THAT_BINARY, or use --force",
            );
        }

        let labels = some_of(objects.iter().map(|recorded| recorded.object.label()));
        Error::in_file(
            profile_path,
            format_args!("it has no samples in {path} (id {id}), only in {labels}"),
            "name one of those, give the name it had then with --recorded-as, or carry the \
             profile over with --recorded-on THAT_BINARY",
        )
    }
}
