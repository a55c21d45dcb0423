//! Analyses the build that a profile was recorded on, and carries the profile to the named one.

use std::sync::Arc;

use super::{Progress, Request, binary_engine};
use crate::binary::{Binary, DebugSearch};
use crate::cfg::DecodeOptions;
use crate::core::file::Input;
use crate::core::{Error, Result};
use crate::matching::carry::{self, Builds, OldBuild};
use crate::profile::Profile;
use crate::resolve::BoundProfile;

pub(super) fn carry(
    request: &Request,
    profile: Profile,
    old: &Input,
    new: Binary,
    progress: Progress,
) -> Result<BoundProfile> {
    progress("carry");
    if profile.sources.is_empty() {
        return Err(Error::in_file(
            &old.path,
            "there is no profile of it",
            "give one with -p",
        ));
    }
    let search = DebugSearch {
        file: None,
        sysroot: request.options.sysroot.as_deref(),
    };
    let new_name = new.file_name().into_owned();
    let old = Binary::open(old, search)?.with_served_debug_file();
    let builds = Builds::new(old, new, request.force)?;
    let old = builds.old.clone();
    let mut options = request.options.clone();
    if options.recorded_as.is_none() && !profile.names_file(&old.file_name()) {
        // People put the old build aside under another name, and build the new one in its place.
        options.recorded_as = Some(new_name);
    }
    let bound = BoundProfile::to_binary(profile, old.clone(), &options, request.force)?;
    let bound = Arc::new(bound);

    let mut engine = binary_engine(request, bound.clone(), 0);
    engine
        .insert_resource(DecodeOptions::Profiled)
        .require(carry::plugin);
    let outcome = engine.run(|_| {});
    old.require_unchanged()?;
    let recorded = outcome?.remove_resource::<OldBuild>();

    // The old build's world is gone, and with it the only other owner of the profile.
    match (Arc::into_inner(bound), recorded) {
        (Some(bound), Some(recorded)) => {
            let carried = builds.carry(bound, &recorded);
            rayon::spawn(move || drop(recorded));
            carried
        }
        _ => Err(Error::new("the analysis of the old build did not finish")),
    }
}
