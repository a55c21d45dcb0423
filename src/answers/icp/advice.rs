//! How to have llvm-bolt apply the plan, and where it will depart from it.

use std::collections::{BTreeMap, BTreeSet};

use dynoscope_schemas::Address;
use dynoscope_schemas::tables::{DepartureRow, OptionsRow};
use dynoscope_systems::core::Result;
use dynoscope_systems::core::counts::total;
use dynoscope_systems::core::diagnostics::{plural, some_of};

use super::{PromotionPlan, Verdict};
use crate::answers::naming::CodeNames;
use crate::render::{TextTable, WARNING, clean, number, paint};
use crate::results::{AnalyzedBinary, Results};

pub struct Advice<'r> {
    /// Empty if llvm-bolt can apply none of the plan.
    pub arguments: Vec<String>,
    pub caveat: Option<String>,
    /// The sites outside the plan that it will promote.
    pub extra: Vec<Address>,
    departures: BTreeMap<Address, DepartureRow<'r>>,
    fewer_indirect_calls: i64,
}

impl<'r> Advice<'r> {
    /// `None` if its tables were not asked for.
    pub fn read(
        results: &'r Results,
        binary: &AnalyzedBinary,
        sites: &[Verdict],
    ) -> Result<Option<Self>> {
        if !results.has::<OptionsRow>() || !results.has::<DepartureRow>() {
            return Ok(None);
        }
        let options: OptionsRow = results.row(binary)?;
        let departures: Vec<DepartureRow> = results.rows(binary)?;
        let planned = sites.iter().filter(|verdict| verdict.site.promoted);
        let planned: BTreeSet<Address> = planned.map(|verdict| verdict.site.address).collect();
        let departed = departures.iter().map(|row| row.address);
        Ok(Some(Self {
            arguments: options
                .arguments
                .unwrap_or_default()
                .lines()
                .map(str::to_owned)
                .collect(),
            caveat: options.caveat,
            extra: departed.filter(|site| !planned.contains(site)).collect(),
            departures: departures
                .into_iter()
                .map(|row| (row.address, row))
                .collect(),
            fewer_indirect_calls: options.fewer_indirect_calls,
        }))
    }

    /// Why llvm-bolt will not promote a site; `None` if nothing keeps it from doing so.
    pub fn obstacle_to(&self, verdict: &Verdict<'r>) -> Option<&'r str> {
        let departure = self.departures.get(&verdict.site.address);
        let missed = departure.filter(|row| !row.promoted).map(reason_of);
        verdict.site.bolt_obstacle.or(missed)
    }

    /// The transfers at a site that are direct in the program that llvm-bolt writes.
    pub fn made_direct(&self, verdict: &Verdict<'r>) -> i64 {
        if self.caveat.is_some() || self.obstacle_to(verdict).is_some() {
            return 0;
        }
        let departure = self.departures.get(&verdict.site.address);
        departure
            .and_then(|row| row.promoted_executions)
            .unwrap_or(verdict.site.promoted_executions)
    }
}

fn reason_of<'r>(departure: &DepartureRow<'r>) -> &'r str {
    departure
        .reason
        .unwrap_or("BOLT's rules reject it on BOLT's own counts")
}

pub fn text(plan: &PromotionPlan, names: &CodeNames) -> String {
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
    text += &blocked_sites(plan, advice, names);
    text += &altered_sites(plan, advice, names);
    text += &extra_sites(advice, names);
    text
}

fn commands_to_apply(plan: &PromotionPlan, advice: &Advice) -> String {
    let by_bolt = total(plan.sites.iter().map(|verdict| advice.made_direct(verdict)));
    let planned = total(
        plan.sites
            .iter()
            .map(|verdict| verdict.site.promoted_executions),
    );
    let mut text = format!(
        "\nllvm-bolt makes {} transfers direct, where the plan has {}.\n",
        number(by_bolt),
        number(planned)
    );
    text += &format!(
        "To apply the plan ({} fewer indirect calls and tail calls by BOLT's count):\n",
        number(advice.fewer_indirect_calls)
    );
    for command in plan.commands.with_arguments(&advice.arguments) {
        text += &format!("  {command}\n");
    }
    text
}

fn blocked_sites(plan: &PromotionPlan, advice: &Advice, names: &CodeNames) -> String {
    let mut rows = Vec::new();
    for verdict in plan.promoted() {
        if let Some(obstacle) = advice.obstacle_to(verdict) {
            rows.push([
                number(verdict.site.promoted_executions),
                names.place(Some(verdict.site.address)),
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

fn altered_sites(plan: &PromotionPlan, advice: &Advice, names: &CodeNames) -> String {
    let mut rows = Vec::new();
    for verdict in plan.promoted() {
        let departure = advice.departures.get(&verdict.site.address);
        if let Some(departure) = departure.filter(|row| row.promoted) {
            rows.push([
                number(advice.made_direct(verdict)),
                number(verdict.site.promoted_executions),
                names.place(Some(verdict.site.address)),
                reason_of(departure).to_owned(),
            ]);
        }
    }
    if rows.is_empty() {
        return String::new();
    }

    let sites = plural(rows.len(), "site");
    let table = TextTable::new(&["made direct", "planned", "<site", "<why"]).with_rows(rows);
    format!("\nllvm-bolt promotes other targets at {sites}:\n{table}")
}

fn extra_sites(advice: &Advice, names: &CodeNames) -> String {
    if advice.extra.is_empty() {
        return String::new();
    }
    let places: Vec<String> = advice
        .extra
        .iter()
        .map(|address| names.place(Some(*address)))
        .collect();
    format!(
        "\nllvm-bolt will also promote {} outside the plan: {}\n",
        plural(places.len(), "site"),
        clean(&some_of(places.iter()))
    )
}
