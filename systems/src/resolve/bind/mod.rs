//! Decides which binary each object of a profile is, and turns its file offsets into link-time addresses.

use std::path::Path;

use dynoscope_schemas::{AddressSpace, Endpoint, FileOffset};
use rayon::prelude::*;

use super::callgrind;
use super::locate::{find, has_id, require_fit};
use crate::binary::{Binary, DebugSearch, Image};
use crate::core::diagnostics::some_of;
use crate::core::{Diagnostic, Error, Result};
use crate::profile::model::{Location, Object, Space};
use crate::profile::{Profile, ReadOptions};

/// A profile and the binaries that it is analysed against.
pub struct BoundProfile {
    pub profile: Profile,
    /// The heaviest first.
    pub binaries: Vec<Binary>,
    /// The user named the binary, so a poor fit is an error. One that was only found is left out instead.
    pub(crate) is_named: bool,
    /// For each space, the binary whose link-time addresses its offsets now are.
    owners: Vec<Option<usize>>,
}

impl BoundProfile {
    pub(crate) fn without_binaries(profile: Profile) -> Self {
        Self {
            owners: vec![None; profile.spaces.all().len()],
            profile,
            binaries: Vec::new(),
            is_named: false,
        }
    }

    /// Against the one binary that the user named.
    pub(crate) fn to_binary(
        profile: Profile,
        binary: Binary,
        options: &ReadOptions,
        force: bool,
    ) -> Result<Self> {
        let mut bound = Self::without_binaries(profile);
        let real_path = binary.path().canonicalize().unwrap_or_default();
        let names = [
            options.recorded_as.as_deref().map(Path::new),
            Some(binary.path()),
            Some(&real_path),
        ];
        let is_namesake = |object: &Object| {
            let name = Path::new(&object.path).file_name();
            object.addresses != AddressSpace::Runtime
                && name.is_some()
                && names.iter().flatten().any(|it| it.file_name() == name)
        };
        let objects = heaviest_objects(&bound.profile);
        let has_exact_path = objects
            .iter()
            .any(|(_, object)| Path::new(&object.path) == real_path);
        let is_ours = |object: &Object| match &object.id {
            Some(id) if has_id(binary.image(), id) => true,
            Some(_) => force && is_namesake(object),
            None => {
                is_namesake(object) && (!has_exact_path || Path::new(&object.path) == real_path)
            }
        };
        for (space, owner) in bound.profile.spaces.all().iter().zip(&mut bound.owners) {
            *owner = match space {
                Space::Outside => None,
                Space::Object(object) => is_ours(object).then_some(0),
                _ => Some(0),
            };
        }
        let is_owned = |location: Location| bound.owners[location.space as usize].is_some();
        if !objects.is_empty()
            && !bound
                .profile
                .records
                .iter()
                .any(|it| is_owned(it.from) || is_owned(it.to))
        {
            let (profile, path) = (&bound.profile.sources[0].path, binary.path().display());
            return Err(
                match objects
                    .iter()
                    .find(|(_, object)| is_namesake(object))
                    .and_then(|(_, it)| it.id.as_ref())
                {
                    Some(id) => Error::in_file(
                        profile,
                        format_args!(
                            "it was recorded on build {id}, but {path} is build {}",
                            binary.id()
                        ),
                        "name the binary that was recorded, or use --force",
                    ),
                    None => Error::in_file(
                        profile,
                        format_args!(
                            "it has no samples in {path} (id {}), only in {}",
                            binary.id(),
                            some_of(objects.iter().map(|(_, object)| object.label()))
                        ),
                        "name one of those, or give the name it had then with --recorded-as",
                    ),
                },
            );
        }
        (bound.binaries, bound.is_named) = (vec![binary], true);
        bound.translate();
        Ok(bound)
    }

    /// Against every binary that the profile names and that can be found.
    pub(crate) fn to_all(profile: Profile, options: &ReadOptions) -> Result<Self> {
        let mut bound = Self::without_binaries(profile);
        let objects = heaviest_objects(&bound.profile);
        if objects.is_empty() {
            let source = &bound.profile.sources[0];
            let cause = format!(
                "a profile in {} format does not say which binary it is of",
                source.format
            );
            return Err(Error::in_file(
                &source.path,
                cause,
                "name the binary: dynoscope analyze BINARY -p PROFILE",
            ));
        }
        let search = DebugSearch {
            file: None,
            sysroot: options.sysroot.as_deref(),
        };
        let open = |space, object: &Object| {
            let binary = Binary::from_image(find(object, options)?, search)?;
            require_fit(&binary, &bound.profile, space, object).map(|()| binary)
        };
        let files = objects
            .par_iter()
            .filter(|(_, it)| it.addresses != AddressSpace::Runtime && !it.path.starts_with('['));
        let opened: Vec<_> = files
            .map(|(space, object)| (*space, *object, open(*space, object)))
            .collect();
        let mut missing = Vec::new();
        for (space, object, binary) in opened {
            match binary {
                Ok(binary) => {
                    let known = bound
                        .binaries
                        .iter()
                        .position(|known| known.id() == binary.id());
                    bound.owners[space as usize] = Some(known.unwrap_or(bound.binaries.len()));
                    bound.binaries.extend(known.is_none().then_some(binary));
                }
                Err(error) => missing.push((object.label().to_owned(), error)),
            }
        }
        if let Some((_, first)) = missing.first() {
            let message = format!(
                "only branch_records covers {}, which could not be used. {first}",
                some_of(missing.iter().map(|it| &it.0))
            );
            bound
                .profile
                .diagnostics
                .push(Diagnostic::warning("binary_not_found", message).about(missing.len(), None));
        }
        bound.translate();
        Ok(bound)
    }

    #[inline]
    pub(crate) fn owner(&self, space: u32) -> Option<usize> {
        self.owners[space as usize]
    }

    pub(crate) fn is_kernel(&self, end: Endpoint) -> bool {
        let Endpoint::Other { space, .. } = end else {
            return false;
        };
        self.profile
            .spaces
            .as_object(space)
            .is_some_and(|object| object.path == Object::KERNEL)
    }

    /// The `binary_id` of a space and what its offsets are; `None` if it is no binary.
    pub(crate) fn identity(&self, space: u32) -> Option<(String, AddressSpace)> {
        match self.owner(space) {
            Some(owner) => Some((self.binaries[owner].id().to_owned(), AddressSpace::Link)),
            None => self
                .profile
                .spaces
                .as_object(space)
                .map(|object| (object.binary_id(), object.addresses)),
        }
    }

    fn translate(&mut self) {
        let image_of = |(space, owner): (&Space, &Option<usize>)| match space {
            Space::Object(object) if object.addresses == AddressSpace::FileOffset => {
                Some(self.binaries[(*owner)?].image())
            }
            _ => None,
        };
        let images: Vec<Option<&Image>> = self
            .profile
            .spaces
            .all()
            .iter()
            .zip(&self.owners)
            .map(image_of)
            .collect();
        let to_link = |location: Location| match images[location.space as usize] {
            Some(image) => Location {
                offset: image
                    .link_address(FileOffset(location.offset))
                    .map_or(u64::MAX, |it| it.0),
                ..location
            },
            None => location,
        };
        if images.iter().any(Option::is_some) {
            self.profile
                .records
                .par_iter_mut()
                .for_each(|record| record.relocate(to_link));
        }
        callgrind::restore(&mut self.profile, &self.binaries, &self.owners);
    }
}

/// The objects that have records, with their spaces.
fn heaviest_objects(profile: &Profile) -> Vec<(u32, &Object)> {
    if !profile
        .spaces
        .all()
        .iter()
        .any(|space| matches!(space, Space::Object(_)))
    {
        return Vec::new();
    }
    let mut weights = vec![None; profile.spaces.all().len()];
    for record in &profile.records {
        weights[record.to.space as usize].get_or_insert(0);
        let weight: &mut i64 = weights[record.from.space as usize].get_or_insert(0);
        *weight = weight.saturating_add(record.count);
    }
    let used = (0..weights.len() as u32).filter(|space| weights[*space as usize].is_some());
    let mut objects: Vec<_> = used
        .filter_map(|space| Some((space, profile.spaces.as_object(space)?)))
        .collect();
    objects.sort_by_key(|(space, object)| (std::cmp::Reverse(weights[*space as usize]), *object));
    objects
}
