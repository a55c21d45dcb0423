//! Which indirect calls and jump tables to promote, and what that buys.

mod advice;
pub mod bolt_view;
mod sites;
mod totals;
mod verdict;

use anyhow::{Result, bail};
use dynoscope_schemas::Counters;
use dynoscope_schemas::tables::{
    DepartureRow, DynoStatRow, IcpDynoStatRow, IcpSiteRow, IcpTargetRow, OptionsRow, Subset,
};
use dynoscope_systems::run::focus;
use dynoscope_systems::tables::Wanted;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use self::advice::Advice;
pub use self::verdict::{Verdict, verdicts};
use super::naming::CodeNames;
use super::quality::{Figures, ProfileQuality};
use super::{Answer, BoltCommands, counters_after_promotion};
use crate::render::counters_json;
use crate::results::{AnalyzedBinary, Functions, Question, Results, RunFacts};

pub struct PromotionPlan<'r> {
    /// The promoted ones first.
    sites: Vec<Verdict<'r>>,
    before: Counters,
    after: Counters,
    /// `None` from a folder without its tables.
    advice: Option<Advice<'r>>,
    commands: BoltCommands,
    functions: Functions<'r>,
    profile: ProfileQuality,
    top: usize,
}

/// With `lines_of`, only so many promoted sites and rejected sites get their source lines.
pub fn question(lines_of: Option<usize>) -> Question<'static> {
    let question = Question::new()
        .reads::<DynoStatRow>()
        .reads_part(Wanted::of::<IcpTargetRow>().without(["file", "line"]))
        .reads::<IcpDynoStatRow>()
        .reads::<OptionsRow>()
        .reads::<DepartureRow>()
        .reads_part(Functions::with_names().only(Subset::ACTIVE_FUNCTIONS));
    match lines_of {
        Some(top) => question
            .reads::<IcpSiteRow>()
            .configures(move |engine, _| focus::on_first_sites(engine, top)),
        None => question.reads::<IcpSiteRow>(),
    }
}

pub fn refuse_plain_samples(results: &Results, facts: &RunFacts) -> Result<()> {
    if facts.has_plain_samples() {
        let folder = results.folder().map(|folder| folder.to_string_lossy());
        bail!(
            "{}: it holds plain samples, and promotion needs branch records; \
             record with `perf record -b`, or with `dynoscope record --exact --keep DIR`",
            folder.as_deref().unwrap_or(facts.profiles[0].1.path)
        );
    }
    Ok(())
}

impl<'r> PromotionPlan<'r> {
    pub fn of(
        results: &'r Results,
        binary: &'r AnalyzedBinary,
        top: usize,
        reading_flags: &[String],
    ) -> Result<Self> {
        let facts = results.facts()?;
        let functions = Functions::read(results, binary)?;
        let sites = verdicts(results, binary)?;
        for verdict in &sites {
            functions.named_in(results, "icp_sites", verdict.site.function_address)?;
        }
        Ok(Self {
            advice: Advice::read(results, binary, &sites)?,
            sites,
            before: super::totals(results, binary)?,
            after: counters_after_promotion(results, binary)?,
            commands: BoltCommands::new(results, &facts, binary, reading_flags),
            functions,
            profile: ProfileQuality::of_binary_alone(&facts, binary),
            top,
        })
    }

    pub fn has_advice(&self) -> bool {
        self.advice.is_some()
    }

    fn promoted(&self) -> &[Verdict<'r>] {
        &self.sites[..self.sites.partition_point(|verdict| verdict.site.promoted)]
    }

    /// Those of all the code that the text speaks of.
    fn names(&self) -> CodeNames<'_> {
        let sites = self
            .shown()
            .chain(self.promoted())
            .map(|verdict| verdict.site.address);
        let targets = self.shown().flat_map(sites::listed_targets);
        let targets = targets.filter_map(|target| target.target_address);
        let extra = self
            .advice
            .iter()
            .flat_map(|advice| advice.extra.iter().copied());
        CodeNames::of(&self.functions, sites.chain(targets).chain(extra))
    }

    /// The first `top` promoted sites and the first `top` rejected ones.
    fn shown(&self) -> impl Iterator<Item = &Verdict<'r>> {
        let (promoted, rejected) = self.sites.split_at(self.promoted().len());
        promoted
            .iter()
            .take(self.top)
            .chain(rejected.iter().take(self.top))
    }
}

impl Answer for PromotionPlan<'_> {
    fn to_text(&self) -> String {
        let names = self.names();
        let text = sites::text(self, &names) + &totals::text(self) + &advice::text(self, &names);
        text.trim_start_matches('\n').to_owned()
    }

    fn caveats(&self) -> Vec<String> {
        self.profile.caveats_of_binary(Figures::Counts)
    }

    fn details(&self) -> String {
        self.profile.describe()
    }
}

impl Serialize for PromotionPlan<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let advice = self.advice.as_ref();
        let mut sites = Vec::new();
        for verdict in &self.sites {
            let mut site = verdict.to_json(&self.functions, self.profile.has_mispredicts);
            site["bolt_obstacle"] = json!(advice.map_or(verdict.site.bolt_obstacle, |advice| {
                advice.obstacle_to(verdict)
            }));
            site["bolt_promoted_executions"] =
                json!(advice.map(|advice| advice.made_direct(verdict)));
            sites.push(site);
        }
        let extra_sites =
            advice.map(|advice| Value::from_iter(advice.extra.iter().map(|site| site.0)));

        json!({
            "view": "true",
            "profile": self.profile,
            "sites": sites,
            "before": counters_json(self.profile.known(&self.before)),
            "after": counters_json(self.profile.known(&self.after)),
            "bolt_options": advice.map(|advice| &advice.arguments),
            "bolt_commands": advice.filter(|advice| !advice.arguments.is_empty()).map(|advice| self.commands.with_arguments(&advice.arguments)),
            "bolt_caveat": advice.map(|advice| &advice.caveat),
            "bolt_extra_sites": extra_sites,
        })
        .serialize(serializer)
    }
}
