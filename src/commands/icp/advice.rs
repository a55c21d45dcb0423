//! How to have llvm-bolt apply the plan, and where it will depart from it.

use bevy_ecs::world::World;
use dynoscope_systems::analysis::promotion::Plan;
use dynoscope_systems::binary::Binary;
use dynoscope_systems::bolt::icp::Advice;
use dynoscope_systems::core::diagnostics::{plural, some_of};
use dynoscope_systems::profile::Profile;
use dynoscope_systems::resolve::records::Inputs;

use crate::render::{TextTable, WARNING, clean, number, paint, place_name, shell_word};

pub fn text(world: &World, advice: &Advice) -> String {
    let binary = world.resource::<Binary>();
    let plan = world.resource::<Plan>();
    let profile = &world.resource::<Inputs>().bound.profile;

    let mut text = if plan.promoted().is_empty() {
        "\nNothing is worth promoting with these options.\n".to_owned()
    } else if advice.arguments.is_empty() {
        "\nllvm-bolt can apply none of this plan.\n".to_owned()
    } else {
        commands_to_apply(binary, profile, advice)
    };
    if let Some(caveat) = advice.caveat {
        text += &format!("{}\n", paint(WARNING, caveat));
    }
    text += &blocked_sites(binary, plan, advice);
    text += &extra_sites(binary, advice);
    text
}

/// llvm-bolt reads one fdata file, so any other profile is converted first.
fn commands_to_apply(binary: &Binary, profile: &Profile, advice: &Advice) -> String {
    let path = binary.path().to_string_lossy();
    let mut text = format!(
        "\nTo apply the plan ({} fewer indirect calls and tail calls by BOLT's count):\n",
        number(advice.fewer_indirect_calls)
    );

    let fdata = match &profile.sources[..] {
        [source] if source.format == "fdata" => source.path.clone(),
        sources => {
            let converted = format!("{path}.fdata");
            let mut convert = vec!["dynoscope", "convert", &path];
            for source in sources {
                convert.extend(["-p", &source.path]);
            }
            convert.extend(["--to", "fdata", "-o", &converted]);
            text += &command_line(&convert);
            converted
        }
    };

    let rewritten = format!("{path}.bolt");
    let mut rewrite = vec!["llvm-bolt", &path, "-o", &rewritten, "-data", &fdata];
    rewrite.extend(advice.arguments.iter().map(String::as_str));
    text + &command_line(&rewrite)
}

fn command_line(words: &[&str]) -> String {
    let quoted: Vec<String> = words.iter().map(|word| shell_word(word)).collect();
    format!("  {}\n", quoted.join(" "))
}

fn blocked_sites(binary: &Binary, plan: &Plan, advice: &Advice) -> String {
    let mut rows = Vec::new();
    for planned in plan.promoted() {
        if let Some(obstacle) = advice.obstacle_to(planned) {
            rows.push([
                number(planned.decision.saved()),
                place_name(binary, Some(planned.site.address)),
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

fn extra_sites(binary: &Binary, advice: &Advice) -> String {
    if advice.extra.is_empty() {
        return String::new();
    }
    let places: Vec<String> = advice
        .extra
        .iter()
        .map(|address| place_name(binary, Some(*address)))
        .collect();
    format!(
        "\nllvm-bolt will also promote {} outside the plan: {}\n",
        plural(places.len(), "site"),
        clean(&some_of(places.iter()))
    )
}
