//! The keys by which JSON names a function: those of the new run, or of the old if it is gone.

use dynoscope_systems::matching::names::without_clone_suffixes;
use rustc_hash::FxHashMap;

use super::causes::LineChange;
use super::comparison::Comparison;
use super::scope::{ComparedFunction, FunctionId};
use crate::answers::naming::FunctionKeys;
use crate::results::AnalyzedBinary;

pub(super) struct KeyFinder<'a> {
    comparison: &'a Comparison<'a>,
    /// The positions of the new run's functions, by name and file.
    new_functions: FxHashMap<(&'a str, &'a str), Vec<usize>>,
}

impl<'a> KeyFinder<'a> {
    pub fn new(comparison: &'a Comparison<'a>) -> Self {
        let mut new_functions: FxHashMap<_, Vec<usize>> = FxHashMap::default();
        for (position, function) in comparison.new.functions.all.iter().enumerate() {
            let key = (&*function.name, function.file);
            new_functions.entry(key).or_default().push(position);
        }
        Self {
            comparison,
            new_functions,
        }
    }

    pub fn of_function<'n>(&self, name: &'n str, id: Option<FunctionId>) -> FunctionKeys<'n> {
        let Some(id) = id else {
            return FunctionKeys::named(name);
        };
        let (binary, function) = self.get(self.newest(id));
        FunctionKeys::of(binary, function.row)
    }

    /// Inlined code has the binary of its holder, and no address.
    pub fn of_line<'n>(&self, line: &'n LineChange) -> FunctionKeys<'n> {
        let named = FunctionKeys::named(&line.function);
        let Some(holder) = line.holder else {
            return named;
        };
        let (binary, function) = self.get(self.newest(holder));
        if function.name == without_clone_suffixes(&line.function) {
            return FunctionKeys::of(binary, function.row);
        }
        FunctionKeys {
            binary_id: Some(binary.id.to_string()),
            ..named
        }
    }

    /// A line or a path can be gone while its function is still there.
    fn newest(&self, id: FunctionId) -> FunctionId {
        if id.side == 1 {
            return id;
        }
        let (binary, function) = self.get(id);
        let mut new_binaries = self.comparison.new.results.binaries.iter();
        let is_renamed = new_binaries.all(|new| new.file_name() != binary.file_name());
        let is_in_same_binary = |new: &FunctionId| {
            let name = self.get(*new).0.file_name();
            let mut old_binaries = self.comparison.old.results.binaries.iter();
            name == binary.file_name()
                || (is_renamed && old_binaries.all(|old| old.file_name() != name))
        };
        let namesakes = self.new_functions.get(&(&*function.name, function.file));
        let namesakes = namesakes.into_iter().flatten();
        namesakes
            .map(|&position| FunctionId { side: 1, position })
            .find(is_in_same_binary)
            .unwrap_or(id)
    }

    fn get(&self, id: FunctionId) -> (&'a AnalyzedBinary, &'a ComparedFunction<'a>) {
        let build = self.comparison.builds()[id.side];
        let function = &build.functions.all[id.position];
        (&build.results.binaries[function.binary], function)
    }
}
