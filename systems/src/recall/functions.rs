//! Recalls a binary's functions: their names, and their counts and costs.

use std::path::Path;
use std::sync::Arc;

use dynoscope_schemas::{
    Address, Counter, Counters, DynoStats, Evidence, Function, FunctionId, FunctionKind,
    FunctionState, Hits,
};

use super::Recall;
use crate::analysis::call_graph::{GraphOrigin, InclusiveCosts};
use crate::binary::{FunctionEntities, NamedFunction, StoredParts};
use crate::core::Result;
use crate::count::FunctionFit;
use crate::resolve::records::Inputs;
use crate::tables::stored::rows::{StoredRow, stored_row};

stored_row! {
    struct StoredFunction from "functions" {
        address: Address,
        size: u32,
        name: Arc<str>,
        aliases: Option<Arc<str>>,
        kind: FunctionKind,
        parent_address: Option<Address>,
    }
}

stored_row! {
    struct StoredActivity from "functions" {
        address: Address,
        state: FunctionState,
        hit_count: Option<i64>,
        samples: Option<i64>,
        instructions: Option<i64>,
        self_cost: Option<i64>,
        inclusive_cost: Option<i64>,
        inclusive_evidence: Option<Evidence>,
    }
}

impl Recall<'_> {
    pub(super) fn read_functions(&self) -> Result<Vec<NamedFunction>> {
        let mut rows: Vec<StoredFunction> = self.rows()?;
        rows.sort_by_key(|row| row.address);
        if rows
            .windows(2)
            .any(|pair| pair[0].address == pair[1].address)
        {
            return Err(self.disagreement("`functions` has two rows for one address"));
        }

        let mut functions = Vec::with_capacity(rows.len());
        for (index, row) in (0..).zip(&rows) {
            let mut function = Function::new(FunctionId(index), row.address, row.size, row.kind);
            if let Some(parent) = row.parent_address {
                let parent = rows.binary_search_by_key(&parent, |row| row.address);
                let parent = parent.map_err(|_| self.disagreement("a cold part has no parent"))?;
                function.owner = FunctionId(parent as u32);
            }
            functions.push(NamedFunction {
                function,
                name: row.name.clone(),
                aliases: row.aliases.clone(),
            });
        }
        Ok(functions)
    }

    pub(super) fn insert_binary(&mut self) -> Result<()> {
        let Some(architecture) = self.stored.architecture else {
            return Err(self.disagreement("an analysed binary has no architecture"));
        };
        let parts = StoredParts {
            path: Path::new(&*self.stored.path),
            id: &self.stored.binary_id,
            architecture,
            keeps_relocations: self.stored.keeps_relocations.unwrap_or(false),
            functions: &self.functions,
        };
        self.world.insert_resource(parts.assemble());
        Ok(())
    }

    /// Gives the world an entity for each function, with its counts, and the [`InclusiveCosts`].
    pub fn add_functions(&mut self) -> Result<()> {
        let labels = Counter::ALL.iter().map(|counter| counter.label());
        let columns: Vec<&str> = labels
            .chain(StoredActivity::COLUMNS.iter().copied())
            .collect();
        let table = self
            .folder
            .table_where("functions", &columns, self.own_rows())?;
        let mut stats = vec![Counters::default(); table.rows()];
        for counter in Counter::ALL {
            let values = table.numbers(counter.label())?;
            for (row, counters) in stats.iter_mut().enumerate() {
                counters.add(*counter, values.int(row).unwrap_or(0));
            }
        }
        let mut rows: Vec<_> = StoredActivity::read(&table)?
            .into_iter()
            .zip(stats)
            .collect();
        rows.sort_by_key(|(row, _)| row.address);

        let inclusive = inclusive_costs(rows.iter().map(|(row, _)| row));
        self.world.insert_resource(inclusive);
        let period = self.world.resource::<Inputs>().bound.profile.period();
        let bundles = self
            .functions
            .iter()
            .zip(rows)
            .map(|(named, (row, counters))| {
                let hits = Hits::new(row.hit_count, row.state);
                (named.function, hits, row.stats(counters), row.fit(period))
            });
        let entities = self.world.spawn_batch(bundles).collect();
        self.world.insert_resource(FunctionEntities(entities));
        Ok(())
    }
}

/// The rows are in address order. A folder of the first release has no inclusive costs.
fn inclusive_costs<'a>(rows: impl Iterator<Item = &'a StoredActivity> + Clone) -> InclusiveCosts {
    let evidence = rows.clone().find_map(|row| row.inclusive_evidence);
    // Only samples without stacks leave an inclusive cost unknown beside a self cost.
    let is_unknown = |row: &StoredActivity| row.self_cost.is_some() && row.inclusive_cost.is_none();
    let origin = if rows.clone().any(is_unknown) {
        GraphOrigin::SamplesAlone
    } else {
        GraphOrigin::Counts
    };
    let costs = (0..)
        .zip(rows)
        .filter_map(|(id, row)| Some((FunctionId(id), row.inclusive_cost?)));
    InclusiveCosts::of_functions(costs, origin, evidence.unwrap_or(Evidence::Unknown))
}

impl StoredActivity {
    /// A function that never ran has zeros in the table, though it was not decoded.
    fn stats(&self, counters: Counters) -> DynoStats {
        if self.instructions.is_some() && self.state != FunctionState::NeverRan {
            DynoStats::known(counters)
        } else {
            DynoStats::UNKNOWN
        }
    }

    /// In a folder of the first release, every sample costs one period.
    fn fit(&self, period: Option<i64>) -> FunctionFit {
        let samples = self.samples.unwrap_or(0);
        let mut fit = FunctionFit {
            samples,
            ..FunctionFit::default()
        };
        if self.samples.is_some() {
            fit.sampled_cost = self
                .self_cost
                .unwrap_or(samples.saturating_mul(period.unwrap_or(1)));
        } else if let Some((cost, instructions)) = self.self_cost.zip(self.instructions) {
            fit.repetitions = cost.saturating_sub(instructions);
        }
        fit
    }
}
