//! The own lines and the call paths that account for a change in cost.

use std::collections::BTreeMap;
use std::iter;

use dynoscope_systems::core::Result;
use dynoscope_systems::core::counts::add_to;
use dynoscope_systems::core::file::file_name;
use dynoscope_systems::core::path_tree::PathTree;
use rustc_hash::FxHashMap;

use super::build::ProfiledBuild;
use super::comparison::Comparison;
use super::edited_lines::{PairedLine, join_edited};
use super::measure::CountChange;
use super::scope::FunctionId;
use crate::answers::own_lines::source_files;
use crate::answers::paths::OwnLine;
use crate::render::Places;
use crate::results::Results;

/// A line whose own cost changed. It is given as in the new build, if it is there.
pub struct LineChange {
    pub file: String,
    pub line: Option<i64>,
    /// Those two as a table shows them.
    pub(super) place: String,
    pub function: String,
    pub text: Option<String>,
    pub change: CountChange,
    /// The function that holds its code: its own, or one into which that is inlined.
    pub(super) holder: Option<FunctionId>,
}

/// A path whose last function's self cost changed.
pub struct PathChange {
    /// From the root on.
    pub functions: Vec<String>,
    /// Of each of those that has a row.
    pub(super) ids: Vec<Option<FunctionId>>,
    pub change: CountChange,
}

/// A function on a path of either build.
pub struct PathStep<'a> {
    pub depth: u32,
    pub function: &'a str,
    /// In its self cost.
    pub change: CountChange,
}

/// A node of the call trees of both builds.
#[derive(Default)]
struct SharedNode {
    costs: [i64; 2],
    id: Option<FunctionId>,
}

/// What a line is in either build. Its text is its best name, since an edit moves the lines below.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum LineName<'a> {
    Text(&'a str),
    Number(Option<i64>),
}

impl<'a> Comparison<'a> {
    /// The `most` largest changes that are beyond the noise. Empty if either folder has no lines.
    pub fn changed_lines(&self, most: usize) -> Result<Vec<LineChange>> {
        Ok(self.largest_line_changes(self.paired_lines(true)?, most))
    }

    /// Unless it `has_callees`, only the code of the scope itself counts.
    pub(super) fn paired_lines(&self, has_callees: bool) -> Result<Vec<PairedLine<'a>>> {
        let [old, new] = self.builds().map(|build| {
            build
                .paths
                .as_ref()
                .map(|paths| paths.own_costs(has_callees))
                .unwrap_or_default()
        });
        if !self.has_lines() {
            return Ok(Vec::new());
        }
        self.pair_lines([old, new])
    }

    pub(super) fn pair_lines(
        &self,
        [old, new]: [BTreeMap<OwnLine<'a>, i64>; 2],
    ) -> Result<Vec<PairedLine<'a>>> {
        let sources = [
            SourceTexts::read(self.old.results)?,
            SourceTexts::read(self.new.results)?,
        ];

        let mut by_name = BTreeMap::new();
        for (side, costs) in [&old, &new].into_iter().enumerate() {
            for (line, cost) in costs {
                let text = sources[side].text_of(line);
                let name = match text {
                    Some(text) if sources[1 - side].has_file(line.file) => LineName::Text(text),
                    _ => LineName::Number(line.line),
                };
                let key = (file_name(line.file), line.function, name);
                let paired = by_name.entry(key).or_insert(PairedLine {
                    places: [None; 2],
                    shown: (*line, text),
                    costs: [0; 2],
                });
                if paired.places[side].is_none() {
                    paired.places[side] = Some(*line);
                    paired.shown = (*line, text);
                }
                add_to(&mut paired.costs[side], *cost);
            }
        }
        Ok(join_edited(by_name.into_values().collect()))
    }

    pub(super) fn largest_line_changes(
        &self,
        lines: impl IntoIterator<Item = PairedLine<'a>>,
        most: usize,
    ) -> Vec<LineChange> {
        let with_costs = |line: PairedLine<'a>| {
            let costs = line.costs;
            (line, costs)
        };
        let costs = lines.into_iter().map(with_costs);
        self.describe_lines(self.largest_changes(costs, |line| line.shown.0.function, most))
    }

    pub(super) fn describe_lines(
        &self,
        changes: impl IntoIterator<Item = (PairedLine<'a>, CountChange)>,
    ) -> Vec<LineChange> {
        let holders = self.builds().map(|build| {
            build
                .paths
                .as_ref()
                .map(|paths| paths.holders())
                .unwrap_or_default()
        });
        // A file may lie in another folder in each build, and is no namesake of itself.
        let places = self.builds().map(|build| {
            let sites = build.paths.iter().flat_map(|scoped| &scoped.paths.sites);
            Places::among(sites.filter_map(|site| Some(site.payer?.file)))
        });
        let describe = |(paired, change): (PairedLine, _)| {
            let (line, text) = paired.shown;
            let side = usize::from(paired.places[1].is_some());
            LineChange {
                file: line.file.to_owned(),
                line: line.line,
                place: places[side].of(line.file, line.line),
                function: line.function.to_owned(),
                text: text.map(str::to_owned),
                change,
                holder: holders[side]
                    .get(&line)
                    .map(|&position| FunctionId { side, position }),
            }
        };
        changes.into_iter().map(describe).collect()
    }

    /// Whether both runs know some line of the user's own source.
    pub(super) fn has_lines(&self) -> bool {
        self.builds().iter().all(|build| {
            let mut sites = build.paths.iter().flat_map(|scoped| &scoped.paths.sites);
            sites.any(|site| site.payer.is_some())
        })
    }

    /// As [`Self::changed_lines`], for call paths.
    pub fn changed_paths(&self, most: usize) -> Vec<PathChange> {
        let tree = self.paths_of_both();
        let costs = tree.iter().map(|node| node.value.costs).enumerate();
        let largest = self
            .largest_changes(costs, |last| tree[*last].key, most)
            .into_iter();
        let describe = |(last, change): (usize, _)| {
            let upwards =
                iter::successors(Some(&tree[last]), |node| Some(&tree[node.parent? as usize]));
            let mut nodes: Vec<_> = upwards.collect();
            nodes.reverse();
            PathChange {
                functions: nodes.iter().map(|node| node.key.to_owned()).collect(),
                ids: nodes.iter().map(|node| node.value.id).collect(),
                change,
            }
        };
        largest.map(describe).collect()
    }

    /// All paths in depth-first order. Empty if either folder has none.
    pub fn path_steps(&self) -> Vec<PathStep<'_>> {
        let tree = self.paths_of_both();
        let order = tree.depth_first(|left, right| left.key.cmp(right.key));
        let steps = order
            .into_iter()
            .map(|id| &tree[id as usize])
            .map(|node| PathStep {
                depth: node.depth,
                function: node.key,
                change: self.change_in_cost(node.value.costs),
            });
        steps.collect()
    }

    fn paths_of_both(&self) -> PathTree<&str, SharedNode> {
        let mut tree = PathTree::default();
        if self.old.paths.is_some() && self.new.paths.is_some() {
            add_paths(&mut tree, &self.old, 0);
            add_paths(&mut tree, &self.new, 1);
        }
        tree
    }

    fn largest_changes<'n, T>(
        &self,
        costs: impl Iterator<Item = (T, [i64; 2])>,
        function_of: impl Fn(&T) -> &'n str,
        most: usize,
    ) -> Vec<(T, CountChange)> {
        let seen: Vec<_> = costs.filter(|(_, costs)| *costs != [0, 0]).collect();
        let count = seen.len();
        let mut changes: Vec<_> = seen
            .into_iter()
            .map(|(item, costs)| {
                let change = self.one_of(count, function_of(&item), self.change_in_cost(costs));
                (item, change)
            })
            .filter(|(_, change)| change.is_beyond_noise())
            .collect();
        changes
            .sort_by(|(_, left), (_, right)| right.growth().abs().total_cmp(&left.growth().abs()));
        changes.truncate(most);
        changes
    }
}

fn add_paths<'a>(tree: &mut PathTree<&'a str, SharedNode>, build: &'a ProfiledBuild, side: usize) {
    let mut ids: Vec<u32> = Vec::new();
    for step in build.steps() {
        let id = tree.child(step.parent.map(|parent| ids[parent as usize]), step.name);
        ids.push(id);
        let node = tree.value_mut(id);
        add_to(&mut node.costs[side], step.cost);
        node.id = step.position.map(|position| FunctionId { side, position });
    }
}

/// The lines of each own source file that is as it was when the binary was built, by its path.
struct SourceTexts<'r>(FxHashMap<&'r str, Vec<&'r str>>);

impl<'r> SourceTexts<'r> {
    fn read(results: &'r Results) -> Result<Self> {
        let unchanged = source_files(results)?
            .into_iter()
            .filter(|file| !file.is_changed);
        Ok(Self(
            unchanged
                .map(|file| (file.file, file.text.lines().map(str::trim).collect()))
                .collect(),
        ))
    }

    fn text_of(&self, line: &OwnLine) -> Option<&'r str> {
        let index = usize::try_from(line.line?).ok()?.checked_sub(1)?;
        Some(self.0.get(line.file)?.get(index)?)
    }

    /// In whatever folder.
    fn has_file(&self, path: &str) -> bool {
        self.0
            .keys()
            .any(|known| file_name(known) == file_name(path))
    }
}
