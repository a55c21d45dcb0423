//! One function as annotated code, as a graph for Graphviz, or as JSON.

mod annotation;
pub mod code;
mod dot;
mod json;
mod source_text;
mod text;

use std::cmp::Reverse;
use std::collections::BTreeSet;

use anyhow::{Result, bail};
use dynoscope_schemas::tables::{
    CallRow, CodeRow, CompiledFileRow, DynoStatRow, FunctionRow, Subset,
};
use dynoscope_schemas::{Address, Counter};
use dynoscope_systems::core::Error;
use dynoscope_systems::run::focus;

use self::code::{Frame, ListedBlock, ListedInstruction, Listing};
pub use self::dot::graph;
pub use self::source_text::SourceText;
pub use self::text::AnnotatedCode;
use super::finding::{self, Found};
use super::naming::CodeNames;
use super::quality::ProfileQuality;
use super::totals;
use crate::render::{cost_text, number_or_unknown, shell_word, short_name};
use crate::results::{Filed, FunctionExt, Functions, Question, Results};

pub struct ShownFunction<'a> {
    functions: &'a Functions<'a>,
    function: &'a FunctionRow<'a>,
    quality: ProfileQuality,
    executed_in_binary: i64,
    listing: Listing<'a>,
    /// The calls to it that ran, the most frequent first.
    callers: Vec<CallRow<'a>>,
    /// Its own, and those of its callers and callees.
    names: CodeNames<'a>,
}

pub fn question(text: &str) -> Question<'_> {
    let question = Question::new()
        .reads::<DynoStatRow>()
        .reads::<CompiledFileRow>()
        .reads_part(Functions::with_inclusive_costs().only(Subset::AroundFocus));
    Listing::add_to(question).configures(move |engine, binary| {
        let found = finding::in_binary(binary, text);
        focus::on_functions(
            engine,
            found.map(|(_, functions)| functions).unwrap_or_default(),
        );
    })
}

/// The function that a text means, in the costliest of the binaries that have one.
pub fn choose<'a, 'r>(
    results: &Results,
    binaries: &'a [Functions<'r>],
    text: &str,
) -> Result<Found<'a, 'r>> {
    let Some((_, mut found)) = finding::in_tables(binaries, text) else {
        bail!(
            "{}: no function matches `{text}`; `dynoscope functions` lists them. If it was \
             inlined, `dynoscope lines --function {}` shows its lines",
            results.origin().display(),
            shell_word(text)
        );
    };
    let binary = found[0].functions.binary;
    found.retain(|other| other.functions.binary.id == binary.id);
    match found[..] {
        [only] => Ok(only),
        _ => Err(finding::ambiguity(
            text,
            found
                .iter()
                .map(|Found { row, .. }| (Some(row.address), row.plain_name())),
        )),
    }
}

impl<'a> ShownFunction<'a> {
    /// The source files of its code.
    pub fn files(&self) -> BTreeSet<Filed<&'a str>> {
        let files = self.listing.files();
        files
            .map(|file| (self.functions.binary.id.clone(), file))
            .collect()
    }

    pub fn of(
        results: &'a Results,
        Found {
            functions,
            row: function,
        }: Found<'a, 'a>,
    ) -> Result<Self> {
        results.require::<CodeRow>()?;
        let binary = functions.binary;
        let facts = results.facts()?;
        let address = function.address;
        let Some(listing) = Listing::read(results, &facts, functions, &[address])?.remove(&address)
        else {
            let reason = if function.has_run() {
                "had too few samples to be decoded"
            } else {
                "was not seen to run"
            };
            let cause = format!(
                "it holds no code of `{}`, which {reason}",
                short_name(&function.plain_name())
            );
            let remedy = format!("give {} -p {}", binary.path, results.origin().display());
            return Err(Error::in_file(results.origin(), cause, remedy).into());
        };

        let entry = address.0..address.0.saturating_add(1);
        let mut callers: Vec<CallRow> = results.rows_within(binary, "callee_address", &[entry])?;
        callers
            .retain(|call| call.callee_binary_id == Some(&binary.id) && call.executions > Some(0));
        callers.sort_by_key(|call| (Reverse(call.executions), call.address));

        let callees = listing
            .calls
            .iter()
            .filter(|call| call.callee_binary_id == Some(&binary.id));
        let shown = listing.blocks.iter().flat_map(|block| &block.instructions);
        let named = (callers.iter().map(|call| call.address))
            .chain(callees.filter_map(|call| call.callee_address))
            .chain(shown.filter_map(|shown| shown.decoded.as_ref()?.target()))
            .chain([address]);
        Ok(Self {
            names: CodeNames::of(functions, named),
            functions,
            function,
            quality: ProfileQuality::of_binary_alone(&facts, binary),
            executed_in_binary: totals(results, binary)?[Counter::Instructions],
            listing,
            callers,
        })
    }

    fn short_name(&self) -> String {
        self.names.function(Some(self.function.address))
    }

    /// The instructions that it executed.
    fn executed(&self) -> Option<i64> {
        Some(self.function.counts()?[Counter::Instructions])
    }

    /// What is shown beside an instruction: its cost if the profile tells no counts.
    fn weight_of(&self, shown: &ListedInstruction) -> Option<i64> {
        if self.quality.counts_executions {
            return shown.executions;
        }
        Some(self.listing.samples_in(shown.address..=shown.address).cost)
    }

    /// As [`Self::weight_of`], for a whole block.
    fn weight_of_block(&self, block: &ListedBlock) -> Option<i64> {
        if self.quality.counts_executions {
            return block.row.executions;
        }
        let costs = block
            .instructions
            .iter()
            .filter_map(|shown| self.weight_of(shown));
        Some(costs.fold(0, i64::saturating_add))
    }

    fn weight_text(&self, weight: Option<i64>) -> String {
        match (self.quality.instead_of_counts(), weight) {
            (Some(_), Some(0)) => String::new(),
            (Some(columns), Some(cost)) => cost_text(cost, &columns.unit),
            _ => number_or_unknown(weight),
        }
    }

    /// The innermost source line of an instruction.
    fn frame_at(&self, address: Address) -> Option<Frame<'a>> {
        self.listing
            .frames_at(address)
            .first()
            .copied()
            .filter(|frame| frame.line.is_some())
    }

    /// The weight that stands for full heat: that of the hottest block, but at least 1.
    fn full_heat(&self) -> i64 {
        let weights = self
            .listing
            .blocks
            .iter()
            .filter_map(|block| self.weight_of_block(block));
        weights.fold(1, i64::max)
    }

    /// Where a call goes, if that is in this binary.
    fn callee_of(&self, call: &CallRow) -> Option<Address> {
        call.callee_address
            .filter(|_| call.callee_binary_id == Some(&self.functions.binary.id))
    }
}
