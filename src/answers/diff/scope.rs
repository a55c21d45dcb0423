//! The part of a run that a comparison is about, and the functions of a run that are in it.

use std::borrow::Cow;

use anyhow::Result;
use dynoscope_schemas::tables::FunctionRow;
use dynoscope_schemas::{Address, FunctionKind};
use dynoscope_systems::binary::{bare_name, is_rust_symbol};
use dynoscope_systems::core::Error;
use dynoscope_systems::core::counts::total;
use dynoscope_systems::core::diagnostics::some_of;
use dynoscope_systems::matching::names::{source_file_name, without_clone_suffixes};
use rayon::prelude::*;
use regex::Regex;

use crate::answers::finding;
use crate::results::{Functions, Results};

#[derive(Clone, Default)]
pub struct Scope {
    /// Of a mangled or demangled name.
    pub function: Option<Regex>,
    /// As `Results::binary_named` takes it.
    pub binary: Option<String>,
    pub divisor: Divisor,
}

/// What makes runs of unlike length comparable.
#[derive(Clone, Default)]
pub enum Divisor {
    #[default]
    None,
    /// The calls of the function of this name.
    Calls(String),
    WholeRun,
}

impl Scope {
    pub fn is_whole_run(&self) -> bool {
        self.function.is_none() && self.binary.is_none()
    }

    /// Whether the total is the whole run's share of the whole run, which cannot change.
    pub(super) fn is_share_of_itself(&self) -> bool {
        self.is_whole_run() && matches!(self.divisor, Divisor::WholeRun)
    }

    /// Whether the pattern, if there is one, matches a demangled name.
    pub(super) fn has_name(&self, name: &str) -> bool {
        self.function
            .as_ref()
            .is_none_or(|pattern| pattern.is_match(name) || pattern.is_match(bare_name(name)))
    }

    fn has_symbol_of(&self, function: &FunctionRow) -> bool {
        let aliases = function
            .aliases
            .iter()
            .flat_map(|aliases| aliases.split(' '));
        let mut symbols = aliases.chain([&*function.name]).map(without_clone_suffixes);
        self.function
            .as_ref()
            .is_some_and(|pattern| symbols.any(|symbol| pattern.is_match(&symbol)))
    }
}

/// A row of `functions` that is no cold part.
pub(super) struct ComparedFunction<'a> {
    pub row: &'a FunctionRow<'a>,
    /// A position in [`Results::binaries`].
    pub binary: usize,
    /// The stem of its key, demangled: its name without the suffixes of clones.
    pub name: Cow<'a, str>,
    /// The source file that its key has if it shares its name, or else empty.
    pub file: &'a str,
    pub is_in_scope: bool,
}

/// Finds a [`ComparedFunction`] of either run.
#[derive(Clone, Copy)]
pub(super) struct FunctionId {
    /// 0 for the old run, and 1 for the new.
    pub side: usize,
    /// In [`ComparedFunctions::all`].
    pub position: usize,
}

pub(super) struct ComparedFunctions<'a> {
    /// By binary and address.
    pub all: Vec<ComparedFunction<'a>>,
    /// The only binary of the scope, if it names one.
    pub binary: Option<usize>,
    tables: &'a [Functions<'a>],
}

impl<'a> ComparedFunctions<'a> {
    pub fn new(results: &Results, tables: &'a [Functions<'a>], scope: &Scope) -> Result<Self> {
        let named = scope
            .binary
            .as_ref()
            .map(|name| results.binary_named(name))
            .transpose()?;
        let only_binary = named.and_then(|binary| results.binary_index(&binary.id));

        let mut all = Vec::new();
        for (binary, functions) in tables.iter().enumerate() {
            let whole = functions
                .rows
                .par_iter()
                .filter(|row| row.kind != FunctionKind::ColdPart);
            all.par_extend(whole.map(|row| {
                let name = without_clone_suffixes(&row.demangled);
                let is_named = scope.has_name(&name) || scope.has_symbol_of(row);
                // Rust's names hold their modules, and its symbol tables number the units of code.
                let file = if is_rust_symbol(&row.name) {
                    ""
                } else {
                    source_file_name(row.symbol_file.as_deref(), row.file)
                };
                ComparedFunction {
                    row,
                    binary,
                    name,
                    file,
                    is_in_scope: is_named && only_binary.is_none_or(|only| only == binary),
                }
            }));
        }
        Ok(Self {
            all,
            binary: only_binary,
            tables,
        })
    }

    pub fn in_scope(&self) -> impl Iterator<Item = &ComparedFunction<'a>> {
        self.all.iter().filter(|function| function.is_in_scope)
    }

    pub fn position_at(&self, binary: usize, address: Address) -> Option<usize> {
        self.all
            .binary_search_by_key(&(binary, address), |function| {
                (function.binary, function.row.address)
            })
            .ok()
    }

    /// The function that a text means with its clones, and how often it was called.
    pub fn called(
        &self,
        text: &str,
        results: &Results,
    ) -> Result<(Vec<&ComparedFunction<'a>>, i64)> {
        let error =
            |cause: String, remedy| Err(Error::in_file(results.origin(), cause, remedy).into());
        let Some((_, mut found)) = finding::in_tables(self.tables, text) else {
            return error(
                format!("it has no function `{text}`"),
                "give --per the name of one that is not inlined",
            );
        };
        finding::prefer(&mut found, |one| {
            results.binary_index(&one.functions.binary.id) == self.binary
        });
        let mut families: Vec<(usize, &str)> = Vec::new();
        for one in found {
            let binary = results.binary_index(&one.functions.binary.id);
            let position = binary.and_then(|binary| self.position_at(binary, one.row.address));
            families.extend(
                position.map(|position| (self.all[position].binary, &*self.all[position].name)),
            );
        }
        families.sort_unstable();

        let is_member = |function: &&ComparedFunction| {
            families
                .binary_search(&(function.binary, &function.name))
                .is_ok()
        };
        let called: Vec<&ComparedFunction> = self
            .all
            .iter()
            .filter(|function| function.row.hit_count > Some(0))
            .filter(is_member)
            .collect();
        let describe = |function: &&ComparedFunction| {
            format!(
                "{} [{}]",
                function.name,
                results.binaries[function.binary].file_name()
            )
        };
        let mut distinct: Vec<String> = called.iter().map(describe).collect();
        distinct.sort_unstable();
        distinct.dedup();
        if distinct.len() > 1 {
            let cause = format!(
                "`{text}` names several functions: {}",
                some_of(distinct.iter())
            );
            return error(cause, "give --per one of them in full, or another function");
        }
        if called.is_empty() {
            let remedy = "name a function that ran, and use `record --exact`: samples of time count no calls";
            return error(format!("it counts no call of `{text}`"), remedy);
        }

        // A `.part` is only the tail of a function whose head may be inlined.
        let calls_of = |is_split_off: bool| {
            let clones = called
                .iter()
                .filter(|one| one.row.name.contains(".part.") == is_split_off);
            total(clones.filter_map(|function| function.row.hit_count))
        };
        let calls = calls_of(false);
        if calls < calls_of(true) {
            let cause = format!("the start of `{text}` is inlined, so its calls cannot be counted");
            return error(
                cause,
                "give --per another function, or mark this one noinline",
            );
        }
        Ok((called, calls))
    }
}
