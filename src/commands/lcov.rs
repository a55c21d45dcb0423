//! Coverage in lcov's tracefile format.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::io::Write as _;
use std::path::Path;

use anyhow::{Result, bail};
use bevy_ecs::world::World;
use dynoscope_schemas::{
    Block, BlockCounts, BlockShape, Blocks, CountSteps, Function, FunctionState, Hits, Terminator,
};
use dynoscope_systems::analysis::source::{SourceLines, SourceOrigin};
use dynoscope_systems::binary::{Binary, FunctionEntities};
use dynoscope_systems::code::Code;
use dynoscope_systems::core::diagnostics::some_of;
use dynoscope_systems::count::Quality;
use dynoscope_systems::tables::folder::write_file;

use crate::cli::Console;
use crate::render::clean;

#[derive(Default)]
struct FileCoverage {
    /// By name: line and hits.
    functions: BTreeMap<String, (u32, i64)>,
    lines: BTreeMap<u32, i64>,
    /// By line: each conditional branch's taken and not-taken counts.
    branches: BTreeMap<u32, Vec<[i64; 2]>>,
}

pub fn write(
    path: &Path,
    world: &World,
    is_wanted: &dyn Fn(&Function) -> bool,
    console: &Console,
) -> Result<()> {
    let (binary, mut files) = (world.resource::<Binary>(), BTreeMap::new());
    for function in binary
        .functions()
        .iter()
        .filter(|function| is_wanted(function))
    {
        let entity = world.entity(world.resource::<FunctionEntities>().get(function.id));
        if let Some(lines) = entity.get::<SourceLines>() {
            add_function(world, function, lines, &mut files);
        }
    }
    if files.is_empty() {
        bail!(
            "{}: no function has source lines, which coverage needs; build it with -g, or give --debug-file",
            binary.path().display()
        );
    }
    // genhtml stops at a source that it cannot open. If none is here, the file is meant for another machine.
    let absent: Vec<&str> = files
        .keys()
        .copied()
        .filter(|file| !Path::new(file).is_file())
        .collect();
    if !absent.is_empty() && absent.len() < files.len() {
        console.warn(&format!(
            "coverage leaves out sources that are not on this machine: {}",
            some_of(absent.iter())
        ));
        files.retain(|file, _| absent.binary_search(file).is_err());
    }
    if world.resource::<Quality>().is_estimated() {
        console.warn("the profile is sampled, so coverage counts are estimates and 0 means only not seen; `record --exact` counts everything");
    }
    let mut out = String::new();
    files
        .iter()
        .try_for_each(|(file, coverage)| coverage.write(file, &mut out))?;
    Ok(write_file(path, |file| file.write_all(out.as_bytes()))?)
}

/// A line counts as its most executed instruction in each function, summed over functions.
fn add_function<'a>(
    world: &'a World,
    function: &Function,
    lines: &'a SourceLines,
    files: &mut BTreeMap<&'a str, FileCoverage>,
) -> Option<()> {
    let (binary, entity) = (
        world.resource::<Binary>(),
        world.entity(world.resource::<FunctionEntities>().get(function.id)),
    );
    let hits = entity
        .get::<Hits>()
        .filter(|hits| !matches!(hits.state, FunctionState::Unknown | FunctionState::Stale))?;
    let (members, steps, code) = (
        entity.get::<Blocks>()?,
        entity.get::<CountSteps>()?,
        Code::decode(binary, function.id),
    );
    let mut own: BTreeMap<(&str, u32), i64> = BTreeMap::new();
    if let Some((origin, line)) = entity
        .get::<SourceOrigin>()
        .and_then(|origin| Some((origin, origin.line()?)))
    {
        let name = clean(&binary.name(function.id)).replace(',', ";");
        let total = files
            .entry(origin.file())
            .or_default()
            .functions
            .entry(name)
            .or_insert((line, 0));
        total.1 = total.1.saturating_add(hits.count.unwrap_or(0));
    }
    for (number, member) in members.iter().enumerate() {
        let (block, shape, counts) = world
            .entity(member)
            .get_components::<(&Block, &BlockShape, &BlockCounts)>()
            .ok()?;
        for at in block.instructions() {
            let (frames, executions) = (
                lines
                    .at(code[at].address())
                    .map_or(&[][..], |range| &range.frames),
                steps.executions_at(number, counts, at),
            );
            for (frame, line) in frames
                .iter()
                .filter_map(|frame| Some((frame, frame.line()?)))
            {
                own.entry((frame.file(), line))
                    .and_modify(|most| *most = executions.unwrap_or(0).max(*most))
                    .or_insert(executions.unwrap_or(0));
            }
            use Terminator::*;
            let is_branch = at + 1 == block.instructions().end
                && matches!(
                    shape.terminator,
                    ForwardBranch | BackwardBranch | ForwardTailCall | BackwardTailCall
                );
            if let Some((frame, line)) = frames
                .first()
                .filter(|_| is_branch)
                .and_then(|frame| Some((frame, frame.line()?)))
            {
                files
                    .entry(frame.file())
                    .or_default()
                    .branches
                    .entry(line)
                    .or_default()
                    .push([counts.taken, (counts.completions - counts.taken).max(0)]);
            }
        }
    }
    for ((file, line), count) in own {
        let total = files
            .entry(file)
            .or_default()
            .lines
            .entry(line)
            .or_default();
        *total = total.saturating_add(count);
    }
    Some(())
}

impl FileCoverage {
    fn write(&self, file: &str, out: &mut String) -> std::fmt::Result {
        writeln!(out, "TN:\nSF:{}", clean(file))?;
        self.functions
            .iter()
            .try_for_each(|(name, (line, _))| writeln!(out, "FN:{line},{name}"))?;
        self.functions
            .iter()
            .try_for_each(|(name, (_, hits))| writeln!(out, "FNDA:{hits},{name}"))?;
        writeln!(
            out,
            "FNF:{}\nFNH:{}",
            self.functions.len(),
            self.functions
                .values()
                .filter(|(_, hits)| *hits > 0)
                .count()
        )?;
        for (line, branches) in &self.branches {
            for (way, ways) in branches
                .iter()
                .enumerate()
                .flat_map(|(number, ways)| [(2 * number, ways), (2 * number + 1, ways)])
            {
                writeln!(
                    out,
                    "BRDA:{line},0,{way},{}",
                    if *ways == [0, 0] {
                        "-".to_owned()
                    } else {
                        ways[way % 2].to_string()
                    }
                )?;
            }
        }
        let ways = || self.branches.values().flatten().flatten();
        writeln!(
            out,
            "BRF:{}\nBRH:{}",
            ways().count(),
            ways().filter(|count| **count > 0).count()
        )?;
        self.lines
            .iter()
            .try_for_each(|(line, count)| writeln!(out, "DA:{line},{count}"))?;
        writeln!(
            out,
            "LF:{}\nLH:{}\nend_of_record",
            self.lines.len(),
            self.lines.values().filter(|count| **count > 0).count()
        )
    }
}
