//! A run as the report reads it, with a number for each function that is listed.

use std::cmp::Reverse;

use anyhow::Result;
use dynoscope_schemas::tables::{FunctionRow, SourceLineRow, StackRow, ThreadStackRow};
use dynoscope_schemas::{Address, FunctionKind};
use rustc_hash::FxHashMap;

use crate::answers::listing::code::Listing;
use crate::answers::own_lines::{LineCosts, OwnLines};
use crate::answers::paths::{CallPaths, PathNode};
use crate::answers::quality::ProfileQuality;
use crate::answers::spent::Spent;
use crate::results::{FunctionExt, Functions, Question, Results, RunFacts};

pub struct Run<'r> {
    pub results: &'r Results,
    pub facts: RunFacts<'r>,
    pub quality: ProfileQuality,
    /// `None` if the folder lacks their tables. The page says so where they would be.
    pub paths: Option<CallPaths<'r>>,
    pub lines: Option<OwnLines<'r>>,
    pub thread_costs: Vec<ThreadStackRow>,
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
        let paths = results
            .has::<StackRow>()
            .then(|| CallPaths::read(results))
            .transpose()?;
        let mut lines = None;
        let mut thread_costs = Vec::new();
        if let Some(paths) = &paths {
            if results.has::<SourceLineRow>() {
                lines = Some(OwnLines::new(
                    LineCosts::read(results, Spent::Cost)?,
                    paths.costs.clone(),
                    usize::MAX,
                ));
            }
            thread_costs.extend(
                results
                    .all_if_there::<ThreadStackRow>()?
                    .into_iter()
                    .map(|(_, row)| row),
            );
            if thread_costs
                .iter()
                .any(|row| row.stack_id as usize >= paths.nodes.len())
            {
                return Err(results
                    .disagreement("`stacks` lacks a node of `thread_stacks`")
                    .into());
            }
        }

        let mut run = Self {
            results,
            quality: ProfileQuality::of(&facts, &results.binaries[0]),
            facts,
            paths,
            lines,
            thread_costs,
            binaries: Functions::read_all(results)?,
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

    /// The number of a node's function, if it is listed.
    pub fn function_of(&self, paths: &CallPaths, node: &PathNode) -> Option<usize> {
        let function = paths.function_of(node);
        self.numbers
            .get(&(function.binary?, function.address?))
            .copied()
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
