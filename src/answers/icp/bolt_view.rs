//! `icp --bolt`: the decisions and the text of llvm-bolt.

use anyhow::Result;
use dynoscope_schemas::KnownCounters;
use dynoscope_systems::analysis::promotion::{Options, site_row, target_rows};
use dynoscope_systems::binary::Binary;
use dynoscope_systems::bolt;
use dynoscope_systems::bolt::icp::BoltSites;
use dynoscope_systems::bolt::view::BoltView;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::verdict::Verdict;
use crate::answers::Answer;
use crate::render::{clean_lines, counters_json};
use crate::results::{Functions, Question, Results};

pub struct BoltPlan<'r> {
    binary: &'r Binary,
    view: &'r BoltView,
    sites: &'r BoltSites,
    functions: Functions<'r>,
    options: &'r Options,
}

pub fn question() -> Question<'static> {
    Question::new()
        .reads_part(Functions::with_names())
        .configures(|engine, _| _ = engine.require(bolt::icp::plugin))
}

impl<'r> BoltPlan<'r> {
    /// The results must be fresh, since no table has BOLT's counts.
    pub fn of(results: &'r Results, options: &'r Options) -> Result<Self> {
        let world = &results.products[0];
        let functions = Functions::read(results, &results.binaries[0])?;
        Ok(Self {
            binary: world.get(),
            view: world.get(),
            sites: world.get(),
            functions,
            options,
        })
    }
}

impl Answer for BoltPlan<'_> {
    fn to_text(&self) -> String {
        clean_lines(&self.sites.report(self.binary, self.view, self.options))
    }
}

impl Serialize for BoltPlan<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (decided, after) = self.sites.outcome(self.binary, self.view, self.options);
        // BOLT takes mispredictions that were not recorded for none.
        let has_mispredicts = true;
        let all_of = |counters| {
            counters_json(KnownCounters {
                counters,
                has_mispredicts,
                has_zeros: true,
            })
        };

        let verdicts = decided.iter().map(|(site, decision)| Verdict {
            site: site_row(self.binary, site, decision, self.options),
            targets: target_rows(self.binary, site, decision),
        });
        let sites: Value = verdicts
            .map(|verdict| verdict.to_json(&self.functions, has_mispredicts))
            .collect();
        json!({"view": "bolt", "sites": sites, "before": all_of(&self.view.totals), "after": all_of(&after)}).serialize(serializer)
    }
}
