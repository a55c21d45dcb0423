//! How to have llvm-bolt apply the plan, and where it will depart from it.

use std::collections::BTreeSet;

use dynoscope_schemas::Address;
use dynoscope_schemas::tables::{DepartureRow, OptionsRow};
use dynoscope_systems::core::Result;
use dynoscope_systems::core::diagnostics::{plural, some_of};

use super::{PromotionPlan, Verdict};
use crate::render::{TextTable, WARNING, clean, number, paint};
use crate::results::{AnalyzedBinary, Results};

pub struct Advice {
    /// Empty if llvm-bolt can apply none of the plan.
    pub arguments: Vec<String>,
    pub caveat: Option<String>,
    /// The sites outside the plan that it will promote.
    pub extra: Vec<Address>,
    /// The sites of the plan that it will not.
    missed: BTreeSet<Address>,
    fewer_indirect_calls: i64,
}

impl Advice {
    /// `None` if its tables were not asked for.
    pub fn read(results: &Results, binary: &AnalyzedBinary) -> Result<Option<Self>> {
        if !results.has::<OptionsRow>() || !results.has::<DepartureRow>() {
            return Ok(None);
        }
        let options: OptionsRow = results.row(binary)?;
        let departures: Vec<DepartureRow> = results.rows(binary)?;
        let sites = |is_promoted: bool| {
            departures
                .iter()
                .filter(move |row| row.promoted == is_promoted)
                .map(|row| row.address)
        };
        Ok(Some(Self {
            arguments: options
                .arguments
                .unwrap_or_default()
                .lines()
                .map(str::to_owned)
                .collect(),
            caveat: options.caveat,
            extra: sites(true).collect(),
            missed: sites(false).collect(),
            fewer_indirect_calls: options.fewer_indirect_calls,
        }))
    }

    /// Why llvm-bolt will not promote a site; `None` if nothing keeps it from doing so.
    pub fn obstacle_to<'r>(&self, verdict: &Verdict<'r>) -> Option<&'r str> {
        let is_missed = self.missed.contains(&verdict.site.address);
        verdict
            .site
            .bolt_obstacle
            .or(is_missed.then_some("BOLT's rules reject it on BOLT's own counts"))
    }
}

pub fn text(plan: &PromotionPlan) -> String {
    if plan.promoted().is_empty() {
        return "\nNothing is worth promoting with these options.\n".to_owned();
    }
    let Some(advice) = &plan.advice else {
        return String::new();
    };

    let mut text = if advice.arguments.is_empty() {
        "\nllvm-bolt can apply none of this plan.\n".to_owned()
    } else {
        commands_to_apply(plan, advice)
    };
    if let Some(caveat) = &advice.caveat {
        text += &format!("{}\n", paint(WARNING, &clean(caveat)));
    }
    text += &blocked_sites(plan, advice);
    text += &extra_sites(plan, advice);
    text
}

fn commands_to_apply(plan: &PromotionPlan, advice: &Advice) -> String {
    let mut text = format!(
        "\nTo apply the plan ({} fewer indirect calls and tail calls by BOLT's count):\n",
        number(advice.fewer_indirect_calls)
    );
    for command in plan.commands.with_arguments(&advice.arguments) {
        text += &format!("  {command}\n");
    }
    text
}

fn blocked_sites(plan: &PromotionPlan, advice: &Advice) -> String {
    let mut rows = Vec::new();
    for verdict in plan.promoted() {
        if let Some(obstacle) = advice.obstacle_to(verdict) {
            rows.push([
                number(verdict.site.promoted_executions),
                plan.functions.place_name(Some(verdict.site.address)),
                obstacle.to_owned(),
            ]);
        }
    }
    if rows.is_empty() {
        return String::new();
    }

    let sites = plural(rows.len(), "site");
    let table = TextTable::new(&["made direct", "<site", "<why"]).with_rows(rows);
    format!("\nllvm-bolt cannot apply {sites}:\n{table}")
}

fn extra_sites(plan: &PromotionPlan, advice: &Advice) -> String {
    if advice.extra.is_empty() {
        return String::new();
    }
    let places: Vec<String> = advice
        .extra
        .iter()
        .map(|address| plan.functions.place_name(Some(*address)))
        .collect();
    format!(
        "\nllvm-bolt will also promote {} outside the plan: {}\n",
        plural(places.len(), "site"),
        clean(&some_of(places.iter()))
    )
}
