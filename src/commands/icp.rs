//! `dynoscope icp`.

use anyhow::{Result, bail};
use bevy_ecs::world::World;
use dynoscope_schemas::{Address, ProfileKind};
use dynoscope_systems::analysis::dyno::Totals;
use dynoscope_systems::analysis::promotion::{
    self, Decision, Options, Plan, PlannedSite, Site, SiteKind,
};
use dynoscope_systems::analysis::source;
use dynoscope_systems::binary::Binary;
use dynoscope_systems::bolt;
use dynoscope_systems::bolt::icp::{Advice, BoltSites};
use dynoscope_systems::bolt::view::BoltView;
use dynoscope_systems::core::diagnostics::plural;
use dynoscope_systems::resolve::records::Inputs;
use serde_json::{Value, json};

use crate::cli::Console;
use crate::cli::args::IcpArgs;
use crate::render::quality::ProfileQuality;
use crate::render::{
    FAINT, GOOD, HEADING, Table, WARNING, change, clean, counters_json, number, paint, percent,
    shell_word,
};

/// Targets listed at a site beyond those promoted.
const OTHER_TARGETS: usize = 3;

pub fn run(args: &IcpArgs, console: &Console) -> Result<()> {
    let options = args.icp.options();
    let world = console.analyze(&args.inputs.request(console), |engine, _| {
        engine
            .insert_resource(options.clone())
            .require(bolt::icp::plugin);
        if !args.bolt {
            engine.require(promotion::plugin);
        }
        Ok(())
    })?;
    let sources = if args.bolt || console.json {
        Default::default()
    } else {
        let mut functions: Vec<_> = world
            .resource::<Plan>()
            .sites
            .iter()
            .map(|it| it.site.function)
            .collect();
        functions.sort_unstable();
        functions.dedup();
        world.run_system_cached_with(source::lines_of, functions)?
    };
    let world = &*world;
    let (binary, profile, bolt_sites) = (
        world.resource::<Binary>(),
        &world.resource::<Inputs>().bound.profile,
        world.resource::<BoltSites>(),
    );
    if profile.declared_kind() == Some(ProfileKind::PlainSamples) {
        bail!(
            "{}: it holds plain samples, and promotion needs branch records; record with `perf record -b`, or with `dynoscope record --exact --keep DIR`",
            profile.sources[0].path
        );
    }
    if args.bolt {
        let view = world.resource::<BoltView>();
        if !console.json {
            return console.print(
                &bolt_sites
                    .report(binary, view, &options)
                    .iter()
                    .map(|line| format!("{}\n", clean(line)))
                    .collect::<String>(),
            );
        }
        let (sites, after) = bolt_sites.outcome(binary, view, &options);
        let sites: Value = sites
            .iter()
            .map(|(site, decision)| site_json(binary, site, decision, &options))
            .collect();
        return console.print_json(&json!({"view": "bolt", "sites": sites, "before": counters_json(&view.totals), "after": counters_json(&after)}));
    }
    let plan = world.resource::<Plan>();
    let possible = plan
        .sites
        .iter()
        .filter(|it| it.decision.is_promoted() && it.bolt_obstacle.is_none());
    let advice = bolt_sites.advise(
        binary,
        &possible.map(|it| it.site.address).collect::<Vec<_>>(),
        &options,
    );
    if !console.json {
        return console.print(
            &(sites_text(world, &options, args.top, &sources)
                + &summary_text(world)
                + &advice_text(world, &advice)),
        );
    }
    let site = |it: &PlannedSite| {
        let mut site = site_json(binary, &it.site, &it.decision, &options);
        site["bolt_obstacle"] = json!(obstacle(it, &advice));
        site
    };
    console.print_json(&json!({
        "view": "true",
        "profile": ProfileQuality::of(world),
        "sites": plan.sites.iter().map(site).collect::<Value>(),
        "before": counters_json(world.resource::<Totals>()),
        "after": counters_json(&plan.after),
        "bolt_options": advice.arguments,
        "bolt_caveat": advice.caveat,
        "bolt_extra_sites": advice.extra.iter().map(|address| address.0).collect::<Value>(),
    }))
}

fn obstacle<'a>(planned: &'a PlannedSite, advice: &Advice) -> Option<&'a str> {
    let is_missed = advice.missed.contains(&planned.site.address);
    planned
        .bolt_obstacle
        .as_deref()
        .or(is_missed.then_some("BOLT's rules reject it on BOLT's own counts"))
}

/// A function's name, with the offset if the address is inside it.
fn place(binary: &Binary, address: Option<Address>) -> String {
    match address.map(|address| (address, binary.function_at(address))) {
        None => "[outside the binary]".to_owned(),
        Some((address, None)) => address.to_string(),
        Some((address, Some(function))) if address == function.address => {
            binary.demangled(function.id).into_owned()
        }
        Some((address, Some(function))) => {
            format!(
                "{}+{:#x}",
                binary.demangled(function.id),
                address - function.address
            )
        }
    }
}

fn site_json(binary: &Binary, site: &Site, decision: &Decision, options: &Options) -> Value {
    let targets = decision.targets.iter().enumerate().map(|(rank, target)| {
        json!({
            "address": target.address.map(|address| address.0), "name": place(binary, target.address), "executions": target.count,
            "mispredicts": target.mispredicts, "promoted": rank < decision.promoted, "reason": decision.reason_of(rank).label(),
        })
    });
    json!({
        "address": site.address.0, "function": binary.name(site.function), "kind": site.kind.label(), "executions": site.total(),
        "promoted": decision.is_promoted(), "promoted_executions": decision.saved(), "reason": decision.reason.label(),
        "explanation": decision.explain(site, options), "load_eliminated": decision.eliminates_load, "targets": targets.collect::<Value>(),
    })
}

fn sites_text(
    world: &World,
    options: &Options,
    top: usize,
    sources: &std::collections::BTreeMap<dynoscope_schemas::FunctionId, source::SourceLines>,
) -> String {
    let (binary, sites) = (world.resource::<Binary>(), &world.resource::<Plan>().sites);
    let (promoted, rejected) =
        sites.split_at(sites.partition_point(|it| it.decision.is_promoted()));
    let top = if top == 0 { usize::MAX } else { top };
    let shown: Vec<_> = promoted
        .iter()
        .take(top)
        .chain(rejected.iter().take(top))
        .collect();
    let mut out = ProfileQuality::of(world).describe();
    for PlannedSite {
        site,
        decision,
        bolt_obstacle,
    } in &shown
    {
        let verdict = if decision.is_promoted() {
            paint(GOOD, "promote")
        } else {
            paint(WARNING, "reject ")
        };
        let frame = sources
            .get(&site.function)
            .and_then(|lines| lines.site(site.address));
        let line = frame
            .map(|frame| format!(" at {}:{}", clean(frame.file()), frame.line().unwrap_or(0)))
            .unwrap_or_default();
        let (kind, name) = (
            site.kind.label().replace('_', " "),
            place(binary, Some(site.address)),
        );
        out += &format!(
            "\n{verdict} {kind} in {}{}\n",
            paint(HEADING, &clean(&name)),
            paint(FAINT, &line)
        );
        let load = if decision.eliminates_load {
            "; guards test the vtable"
        } else {
            ""
        };
        out += &format!(
            "        {} transfers; {}{load}\n",
            number(site.total()),
            decision.explain(site, options)
        );
        out.extend(
            bolt_obstacle
                .as_ref()
                .map(|obstacle| format!("        {}\n", paint(FAINT, obstacle))),
        );
        let row = |(rank, target): (usize, &promotion::Target)| {
            let mark = if rank < decision.promoted {
                "     +"
            } else {
                "      "
            }
            .to_owned();
            let missed = format!("{} mispredicted", percent(target.mispredicts, site.total()));
            [
                mark,
                number(target.count),
                percent(target.count, site.total()),
                missed,
                place(binary, target.address),
            ]
        };
        let listed = decision.promoted + OTHER_TARGETS;
        out += &Table::new(&["", "", "", "", "<"])
            .with_rows(decision.targets.iter().enumerate().take(listed).map(row))
            .to_string();
        out.extend((decision.targets.len() > listed).then(|| {
            format!(
                "          and {}\n",
                plural(decision.targets.len() - listed, "other target")
            )
        }));
    }
    out.extend((sites.len() > shown.len()).then(|| {
        format!(
            "\n{} not shown; --top 0 lists all.\n",
            plural(sites.len() - shown.len(), "site")
        )
    }));
    out
}

fn summary_text(world: &World) -> String {
    let (plan, before, mut out) = (
        world.resource::<Plan>(),
        world.resource::<Totals>(),
        String::from("\n"),
    );
    let mut table = Table::new(&[
        "<kind",
        "sites",
        "promoted",
        "transfers",
        "made direct",
        "share",
    ]);
    for kind in [SiteKind::Call, SiteKind::TailCall, SiteKind::JumpTable] {
        let sites: Vec<_> = plan
            .sites
            .iter()
            .filter(|it| it.site.kind == kind)
            .collect();
        let sum = |amount: fn(&PlannedSite) -> i64| {
            sites
                .iter()
                .map(|it| amount(it))
                .fold(0, i64::saturating_add)
        };
        let (promoted, all, saved) = (
            sum(|it| it.decision.is_promoted().into()),
            sum(|it| it.site.total()),
            sum(|it| it.decision.saved()),
        );
        table.row([
            kind.label().replace('_', " "),
            number(sites.len()),
            number(promoted),
            number(all),
            number(saved),
            percent(saved, all),
        ]);
    }
    let rows = before.iter().map(|(counter, old)| {
        [
            counter.label().to_owned(),
            number(old),
            number(plan.after[counter]),
            change(old, plan.after[counter]),
        ]
    });
    out += &format!(
        "{table}\n{}",
        Table::new(&["<counter", "before", "after", "change"]).with_rows(rows)
    );
    out
}

fn advice_text(world: &World, advice: &Advice) -> String {
    let (binary, plan) = (world.resource::<Binary>(), world.resource::<Plan>());
    let promoted = || plan.sites.iter().filter(|it| it.decision.is_promoted());
    let mut out = if promoted().next().is_none() {
        "\nNothing is worth promoting with these options.\n".to_owned()
    } else if advice.arguments.is_empty() {
        "\nllvm-bolt can apply none of this plan.\n".to_owned()
    } else {
        let sources = &world.resource::<Inputs>().bound.profile.sources;
        let (path, is_fdata) = (
            binary.path().to_string_lossy(),
            sources.len() == 1 && sources[0].format == "fdata",
        );
        let profile = if is_fdata {
            sources[0].path.clone()
        } else {
            format!("{path}.fdata")
        };
        let command = |words: Vec<&str>| {
            format!(
                "  {}\n",
                words
                    .into_iter()
                    .map(shell_word)
                    .collect::<Vec<_>>()
                    .join(" ")
            )
        };
        let inputs = sources.iter().flat_map(|source| ["-p", &source.path]);
        let convert = command(
            ["dynoscope", "convert", &path]
                .into_iter()
                .chain(inputs)
                .chain(["--to", "fdata", "-o", &profile])
                .collect(),
        );
        let rewritten = format!("{path}.bolt");
        let rewrite = command(
            ["llvm-bolt", &path, "-o", &rewritten, "-data", &profile]
                .into_iter()
                .chain(advice.arguments.iter().map(String::as_str))
                .collect(),
        );
        let saving = number(advice.fewer_indirect_calls);
        format!(
            "\nTo apply the plan ({saving} fewer indirect calls and tail calls by BOLT's count):\n{}{rewrite}",
            if is_fdata { "" } else { &convert }
        )
    };
    out.extend(advice.caveat.map(|caveat| paint(WARNING, caveat) + "\n"));
    let blocked: Vec<_> = promoted()
        .filter_map(|it| {
            Some([
                number(it.decision.saved()),
                place(binary, Some(it.site.address)),
                obstacle(it, advice)?.to_owned(),
            ])
        })
        .collect();
    if !blocked.is_empty() {
        out += &format!(
            "\nllvm-bolt cannot apply {}:\n{}",
            plural(blocked.len(), "site"),
            Table::new(&["made direct", "<site", "<why"]).with_rows(blocked)
        );
    }
    if !advice.extra.is_empty() {
        let places: Vec<_> = advice
            .extra
            .iter()
            .map(|address| place(binary, Some(*address)))
            .collect();
        let names = dynoscope_systems::core::diagnostics::some_of(places.iter());
        out += &format!(
            "\nllvm-bolt will also promote {} outside the plan: {}\n",
            plural(places.len(), "site"),
            clean(&names)
        );
    }
    out
}
