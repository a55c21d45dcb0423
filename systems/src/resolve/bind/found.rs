//! Binds a profile to every binary that it names and that can be found.

use rayon::prelude::*;

use super::same_build::require_fit;
use super::{BoundProfile, RecordedObject, recorded_objects};
use crate::binary::{Binary, DebugSearch};
use crate::core::diagnostics::some_of;
use crate::core::{Diagnostic, Error, Result};
use crate::profile::model::Object;
use crate::profile::object_files::find_image;
use crate::profile::{Profile, ReadOptions};

/// The result of trying to open the file behind an object.
struct OpenAttempt {
    space: u32,
    label: String,
    binary: Result<Binary>,
}

struct UnusableObject {
    label: String,
    error: Error,
}

impl BoundProfile {
    /// Binds a profile to the files that it names. Those that cannot be used get a warning.
    pub(crate) fn to_mapped_binaries(
        profile: Profile,
        opened: Vec<Binary>,
        options: &ReadOptions,
    ) -> Result<Self> {
        let objects = recorded_objects(&profile);
        if objects.is_empty() && !profile.records.is_empty() {
            return Err(no_objects_error(&profile));
        }
        let attempts: Vec<OpenAttempt> = objects
            .par_iter()
            .filter(|recorded| recorded.object.is_file())
            .map(|recorded| OpenAttempt {
                space: recorded.space,
                label: recorded.object.label().to_owned(),
                binary: match opened
                    .iter()
                    .find(|binary| Some(binary.id()) == recorded.object.id.as_deref())
                {
                    Some(binary) => Ok(binary.clone()),
                    None => open_binary(recorded, &profile, options),
                }
                .map(Binary::with_served_debug_file),
            })
            .collect();
        drop(opened);

        let mut bound = Self::without_binaries(profile);
        let mut unusable = Vec::new();
        for attempt in attempts {
            match attempt.binary {
                Ok(binary) => bound.add_binary(attempt.space, binary),
                Err(error) => {
                    let object = bound.profile.spaces.as_object(attempt.space);
                    bound.missing.extend(object.map(Object::binary_id));
                    unusable.push(UnusableObject {
                        label: attempt.label,
                        error,
                    });
                }
            }
        }

        bound.warn_of_unusable(&unusable);
        bound.translate_records();
        Ok(bound)
    }

    /// Makes a binary the owner of a space. Several spaces can be one build under different paths.
    fn add_binary(&mut self, space: u32, binary: Binary) {
        let known_index = self
            .binaries
            .iter()
            .position(|known| known.id() == binary.id());
        self.owners[space as usize] = Some(known_index.unwrap_or(self.binaries.len()));
        if known_index.is_none() {
            self.binaries.push(binary);
        }
    }

    fn warn_of_unusable(&mut self, unusable: &[UnusableObject]) {
        let Some(first) = unusable.first() else {
            return;
        };
        let message = format!(
            "only branch_records covers {}, which could not be used. {}",
            some_of(unusable.iter().map(|object| &object.label)),
            first.error
        );
        let warning = Diagnostic::warning("binary_not_found", message).about(unusable.len(), None);
        self.profile.diagnostics.push(warning);
    }
}

pub(super) fn open_binary(
    recorded: &RecordedObject,
    profile: &Profile,
    options: &ReadOptions,
) -> Result<Binary> {
    let search = DebugSearch {
        file: None,
        sysroot: options.sysroot.as_deref(),
    };
    let binary = Binary::from_image(find_image(recorded.object, options)?, search)?;
    require_fit(&binary, profile, recorded.space, recorded.object)?;
    Ok(binary)
}

fn no_objects_error(profile: &Profile) -> Error {
    let source = &profile.sources[0];
    let format = &source.format;
    Error::in_file(
        &source.path,
        format_args!("a profile in {format} format does not say which binary it is of"),
        "name the binary: dynoscope analyze BINARY -p PROFILE",
    )
}
