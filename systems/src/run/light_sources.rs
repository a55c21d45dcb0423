//! Keeps a sampled profile from hiding in a sum with a far heavier exact one.
//!
//! BOLT's formats do not say which kind they are, so that is told from how well the sum conserves
//! flow. A light source hardly disturbs the sum, and so is judged alone first.

use std::sync::Arc;

use dynoscope_schemas::ProfileKind;

use super::{Request, binary_engine};
use crate::binary::Binary;
use crate::count::Quality;
use crate::resolve::BoundProfile;

/// A source is light if the heaviest weighs this many times as much.
const LIGHTNESS: i64 = 10;

/// Declares each light source that is sampled as such.
pub(super) fn judge(request: &Request, bound: &mut BoundProfile) {
    let [binary] = &bound.binaries[..] else {
        return;
    };
    let heaviest = bound
        .profile
        .sources
        .iter()
        .map(|source| source.weight)
        .max()
        .unwrap_or(0);
    for index in 0..bound.profile.sources.len() {
        let source = &bound.profile.sources[index];
        if source.kind.is_none()
            && source.weight < heaviest / LIGHTNESS
            && is_sampled(request, bound, index, binary)
        {
            bound.profile.sources[index].kind = Some(ProfileKind::BranchSamples);
        }
    }
}

/// What goes wrong here goes wrong again with the sum, and is reported then.
fn is_sampled(request: &Request, bound: &BoundProfile, source: usize, binary: &Binary) -> bool {
    let profile = bound.profile.of_one_source(source);
    let Ok(alone) =
        BoundProfile::to_binary(profile, binary.clone(), &request.options, request.force)
    else {
        return false;
    };
    let mut engine = binary_engine(request, Arc::new(alone), 0);
    engine.needs::<Quality>();
    engine
        .run(|_| {})
        .is_ok_and(|world| world.resource::<Quality>().kind == Some(ProfileKind::BranchSamples))
}
