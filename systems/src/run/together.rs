//! Takes the worlds of all binaries, and that of the whole run, through their stages side by side.

use std::sync::Mutex;

use bevy_ecs::world::World;
use rayon::prelude::*;

use super::{Run, binary_engine, default_engine};
use crate::binary::Binary;
use crate::core::diagnostics::lock;
use crate::core::{Engine, Finished, Result, Stage, parallel};
use crate::resolve::records::{Inputs, RunInputs};

impl Run<'_> {
    /// Analyses every binary, and what spans them. Returns the world of the whole run.
    ///
    /// `configure` gets each binary's engine, and last the run's, which has no binary. Each
    /// binary's finished world is handed to `on_finished`.
    pub fn analyze_together(
        self,
        mut configure: impl FnMut(&mut Engine, Option<&Binary>) -> Result<()>,
        mut on_finished: impl FnMut(Finished) -> Result<()>,
    ) -> Result<Finished> {
        let on_start = |stage: Stage| (self.progress)(stage.label());
        let binaries = self.bound.binaries.clone();

        let new_engine = |index| binary_engine(self.request, self.bound.clone(), index);
        let (mut engines, mut whole): (Vec<Engine>, Engine) = rayon::join(
            || {
                (0..binaries.len())
                    .into_par_iter()
                    .map(new_engine)
                    .collect()
            },
            default_engine,
        );
        for (engine, binary) in engines.iter_mut().zip(&binaries) {
            configure(engine, Some(binary))?;
        }
        whole.insert_resource(self.request.sources.clone());
        configure(&mut whole, None)?;

        // A lone world can free the profile's records, once nothing else holds it.
        let bound = self.bound;
        if engines.len() != 1 || !bound.profile.paths.stacks.is_empty() {
            whole.insert_resource(RunInputs { bound });
        } else {
            drop(bound);
        }
        let (analyzed, started) = parallel::side_by_side(
            || run_until_export(&mut engines, &binaries, self.takes_turns, on_start),
            || whole.start_run(),
        );
        analyzed.and(started)?;

        (self.progress)("paths");
        if let [engine] = &mut engines[..] {
            let bound = engine.world_mut().resource::<Inputs>().bound.clone();
            whole.insert_resource(RunInputs { bound });
        }
        whole.join_binaries(&mut engines)?;

        let run_world = export_and_finish(&mut engines, whole, self.takes_turns, on_start);
        // A change to a file explains any other failure too.
        binaries.iter().try_for_each(Binary::require_unchanged)?;
        let run_world = run_world?;
        for engine in engines {
            on_finished(Finished(engine.into_world()))?;
        }
        Ok(Finished(run_world))
    }
}

/// A small binary keeps one core busy at most, so the others are analysed beside the costliest.
fn run_until_export(
    engines: &mut [Engine],
    binaries: &[Binary],
    takes_turns: bool,
    on_start: impl Fn(Stage),
) -> Result<()> {
    let run = |engine: &mut Engine, binary: &Binary, on_start: &dyn Fn(Stage)| {
        let outcome = engine.run_until_export(on_start);
        binary.require_unchanged()?;
        outcome
    };
    let mut worlds = engines.iter_mut().zip(binaries);
    if takes_turns || binaries.len() < 2 {
        return worlds.try_for_each(|(engine, binary)| run(engine, binary, &on_start));
    }

    let worlds = Mutex::new(worlds.enumerate());
    let take_turns = |on_start: &dyn Fn(Stage)| {
        let next = std::iter::from_fn(|| lock(&worlds).next());
        Vec::from_iter(
            next.map(|(position, (engine, binary))| (position, run(engine, binary, on_start))),
        )
    };
    let (mut outcomes, others) =
        parallel::side_by_side(|| take_turns(&on_start), || take_turns(&|_| {}));
    outcomes.extend(others);
    outcomes.sort_by_key(|(position, _)| *position);
    outcomes.into_iter().try_for_each(|(_, outcome)| outcome)
}

/// The whole run is analysed while the costliest binary exports, and that one's late systems run
/// while the others do. Exports never overlap, so that rows are in the order of the binaries.
fn export_and_finish(
    engines: &mut [Engine],
    mut whole: Engine,
    takes_turns: bool,
    on_start: impl Fn(Stage),
) -> Result<World> {
    let export = |engines: &mut [Engine]| {
        engines
            .iter_mut()
            .try_for_each(|engine| engine.export(&on_start))
    };
    let run_late = |engines: &mut [Engine]| engines.iter_mut().try_for_each(Engine::run_late);
    let leading = if takes_turns {
        engines.len()
    } else {
        engines.len().min(1)
    };

    let (exported, analyzed) =
        parallel::side_by_side(|| export(&mut engines[..leading]), || whole.analyze_run());
    exported.and(analyzed)?;
    whole.share_analyses(engines);

    let (first, others) = engines.split_at_mut(leading);
    let (exported, finished) = parallel::side_by_side(|| export(others), || run_late(first));
    exported.and(finished)?;
    run_late(others)?;
    whole.finish_run()
}
