//! A run as the report reads it, with a number for each function that is listed.

use std::cmp::Reverse;
use std::sync::Arc;

use anyhow::Result;
use dynoscope_schemas::tables::{FrameRow, FunctionRow, LineRow, SourceLineRow, StackRow};
use dynoscope_schemas::{Address, FunctionKind};
use dynoscope_systems::analysis::call_graph;
use rustc_hash::FxHashMap;

use crate::answers::calls::Calls;
use crate::answers::listing::code::Listing;
use crate::answers::own_lines::{LineCosts, OwnLines};
use crate::answers::paths::{CallPaths, PathFunction};
use crate::answers::quality::ProfileQuality;
use crate::answers::spent::Spent;
use crate::results::{Chains, FunctionExt, Functions, Question, Results, RunFacts};

const ROOTS: [&str; 4] = [
    call_graph::PathFunction::QUEUE,
    call_graph::PathFunction::IDLE,
    call_graph::PathFunction::CUT_STACK,
    call_graph::PathFunction::NO_STACK,
];

pub struct Run<'r> {
    pub results: &'r Results,
    pub facts: RunFacts<'r>,
    pub quality: ProfileQuality,
    /// `None` if the folder lacks their tables. The page says so where they would be.
    pub paths: Option<CallPaths<'r>>,
    pub lines: Option<OwnLines<'r>>,
    /// Its lines are positions among those of `lines`, by which the page refers to them too.
    pub chains: Chains<'r>,
    pub calls: Calls<'r>,
    /// The functions of each binary.
    pub binaries: Vec<Functions<'r>>,
    /// The costliest first, each as positions in `binaries` and in its rows. The page refers to one
    /// by its position here.
    listed: Vec<(usize, usize)>,
    numbers: FxHashMap<(usize, Address), usize>,
}

#[derive(Clone, Copy)]
pub struct RunFunction<'a> {
    pub binary: usize,
    pub row: &'a FunctionRow<'a>,
}

impl<'r> Run<'r> {
    pub fn question() -> Question<'static> {
        Listing::add_to(Question::new())
            .reads_part(Functions::with_inclusive_costs().without(Functions::counter_columns()))
            .reads_part(CallPaths::without_payers())
    }

    pub fn read(results: &'r Results) -> Result<Self> {
        let facts = results.facts()?;
        let read_paths_and_calls = || -> Result<_> {
            let read_paths = || results.has::<StackRow>().then(|| CallPaths::read(results));
            let (paths, binaries) = rayon::join(read_paths, || Functions::read_all(results));
            let (paths, binaries) = (paths.transpose()?, binaries?);
            let calls = Calls::read(results, &binaries, paths.as_ref())?;
            Ok((paths, binaries, calls))
        };
        let (of_paths, of_lines) = rayon::join(read_paths_and_calls, || read_lines(results));
        let (paths, binaries, calls) = of_paths?;
        let (costs, chains) = of_lines?;
        let lines = (costs.zip(paths.as_ref()))
            .map(|(costs, paths)| OwnLines::new(costs, paths.costs.clone(), usize::MAX));

        let mut run = Self {
            results,
            quality: ProfileQuality::of(&facts, &results.binaries[0]),
            facts,
            calls,
            paths,
            lines,
            chains,
            binaries,
            listed: Vec::new(),
            numbers: FxHashMap::default(),
        };
        run.number_functions();
        Ok(run)
    }

    pub fn function_count(&self) -> usize {
        self.listed.len()
    }

    pub fn function(&self, number: usize) -> RunFunction<'_> {
        let (binary, position) = self.listed[number];
        RunFunction {
            binary,
            row: &self.binaries[binary].rows[position],
        }
    }

    /// In the order of their numbers.
    pub fn functions(&self) -> impl Iterator<Item = RunFunction<'_>> {
        (0..self.listed.len()).map(|number| self.function(number))
    }

    /// The number of the function that holds an address, if it is listed.
    pub fn function_at(&self, binary: usize, address: Address) -> Option<usize> {
        let part = self.binaries[binary].at(address)?;
        self.numbers.get(&(binary, part.owner())).copied()
    }

    /// The number of a function of the paths, if it is listed.
    pub fn function_of(&self, function: &PathFunction) -> Option<usize> {
        self.numbers
            .get(&(function.binary?, function.address?))
            .copied()
    }

    /// A position in [`RunFacts::binaries`], where those that were not analysed follow the others.
    pub fn place_of(&self, binary_id: &Arc<str>) -> Option<usize> {
        let mut places = self.facts.binaries.iter();
        places.position(|(id, _)| id == binary_id)
    }

    /// As [`Self::place_of`]. A root such as `[waiting for a CPU]` is in no binary.
    pub fn place_of_function(&self, function: &PathFunction) -> Option<usize> {
        let is_code = function.label.is_none_or(|label| !ROOTS.contains(&label));
        self.place_of(&function.binary_id).filter(|_| is_code)
    }

    /// Lists the functions that ran or called or, without a profile, all.
    fn number_functions(&mut self) {
        for (binary, functions) in self.binaries.iter().enumerate() {
            for (position, row) in functions.rows.iter().enumerate() {
                let is_wanted =
                    row.has_run() || row.inclusive_cost > Some(0) || !self.quality.has_profile();
                if is_wanted && row.kind != FunctionKind::ColdPart {
                    self.listed.push((binary, position));
                }
            }
        }

        let row_of = |&(binary, position): &(usize, usize)| &self.binaries[binary].rows[position];
        self.listed
            .sort_by_key(|place| Reverse((row_of(place).self_cost, row_of(place).inclusive_cost)));
        for (number, place) in self.listed.iter().enumerate() {
            self.numbers
                .insert((place.0, row_of(place).address), number);
        }
    }
}

fn read_lines(results: &Results) -> Result<(Option<LineCosts<'_>>, Chains<'_>)> {
    if !results.has::<StackRow>() || !results.has::<SourceLineRow>() {
        return Ok((None, Chains::default()));
    }
    let costs = LineCosts::read(results, Spent::Cost)?;
    let mut chains = Chains::default();
    if results.has::<FrameRow>() && results.has::<LineRow>() {
        let rows = costs.lines.iter().map(|line| (&line.binary_id, &line.row));
        chains = Chains::read(results, rows, |line| costs.lines[line].row.is_own)?;
    }
    Ok((Some(costs), chains))
}
