//! Finds the lines that were edited where they stand, so that each shows once, with its net change.

use std::collections::BTreeMap;

use dynoscope_systems::core::file::file_name;
use rustc_hash::FxHashMap;

use crate::answers::paths::OwnLine;

/// A line of one function, in both builds.
pub(super) struct PairedLine<'a> {
    /// `None` in a build in which it cost nothing.
    pub places: [Option<OwnLine<'a>>; 2],
    /// As in the new build, if it is there.
    pub shown: (OwnLine<'a>, Option<&'a str>),
    pub costs: [i64; 2],
}

/// Joins a line that only the old build has to the one that only the new build has in its place.
/// That place has moved as far as the nearest line above that both builds have.
pub(super) fn join_edited(mut lines: Vec<PairedLine<'_>>) -> Vec<PairedLine<'_>> {
    let mut shifts: FxHashMap<&str, BTreeMap<i64, i64>> = FxHashMap::default();
    let mut new_by_place = FxHashMap::default();
    for (position, paired) in lines.iter().enumerate() {
        match paired.places.map(|place| place.and_then(numbered)) {
            [Some((file, _, old)), Some((_, _, new))] => {
                shifts.entry(file).or_default().insert(old, new - old);
            }
            [None, Some(place)] => _ = new_by_place.insert(place, position),
            _ => {}
        }
    }

    for position in 0..lines.len() {
        let [Some(old), None] = lines[position].places else {
            continue;
        };
        let Some((file, function, number)) = numbered(old) else {
            continue;
        };
        let above = (shifts.get(file)).and_then(|shifts| shifts.range(..number).next_back());
        let moved = number + above.map_or(0, |(_, shift)| *shift);
        if let Some(new) = new_by_place.remove(&(file, function, moved)) {
            lines[new].places[0] = lines[position].places[0].take();
            lines[new].costs[0] = lines[position].costs[0];
        }
    }
    lines.retain(|paired| paired.places != [None, None]);
    lines
}

fn numbered(place: OwnLine<'_>) -> Option<(&str, &str, i64)> {
    Some((file_name(place.file), place.function, place.line?))
}
