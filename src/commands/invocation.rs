//! What a command has at hand, and how it runs the engine.

use anyhow::Result;
use bevy_ecs::world::World;
use dynoscope_systems::binary::Binary;
use dynoscope_systems::core::{Diagnostics, Engine};
use dynoscope_systems::resolve::records::{Inputs, RunInputs};
use dynoscope_systems::run::{Request, Run};

use crate::console::Console;
use crate::extensions::Extensions;
use crate::render::quality::ProfileQuality;

pub struct Invocation<'a> {
    pub console: &'a Console,
    pub extensions: &'a Extensions,
}

pub struct Worlds {
    /// The costliest first. A binary that was named is the only one.
    pub binaries: &'static mut [World],
    pub whole_run: &'static World,
}

/// What spans the binaries of a run.
pub struct WholeRun {
    pub world: &'static World,
    /// That of the costliest binary, which speaks for all.
    pub quality: Option<ProfileQuality>,
}

impl Worlds {
    pub fn into_whole_run(self) -> WholeRun {
        WholeRun {
            world: self.whole_run,
            quality: self.binaries.first().map(ProfileQuality::of),
        }
    }
}

impl Invocation<'_> {
    /// Analyses the request's binary as far as `configure` asks, and prints the warnings.
    ///
    /// The world is never freed: the process is about to end, and freeing millions of entities
    /// would only delay that.
    pub fn analyze(
        &self,
        mut request: Request,
        configure: impl FnOnce(&mut Engine, &Binary) -> Result<()>,
    ) -> Result<&'static mut World> {
        request.options.formats = self.extensions.formats.clone();
        let progress = |phase| self.console.phase(phase);
        let run = Run::open(&request, &progress)?;

        let binary = run.bound.binaries[0].clone();
        let world = run.analyze(0, |engine| configure(engine, &binary))?;

        self.console.phase("write");
        let profile = &world.resource::<Inputs>().bound.profile;
        self.console.warn_of(&profile.diagnostics);
        self.console
            .warn_of(&world.resource::<Diagnostics>().sorted());
        Ok(Box::leak(Box::new(world)))
    }

    /// As [`Self::analyze`], for every binary of the request and then for what spans them.
    pub fn analyze_together(
        &self,
        mut request: Request,
        configure: impl FnMut(&mut Engine, Option<&Binary>) -> Result<()>,
    ) -> Result<Worlds> {
        request.options.formats = self.extensions.formats.clone();
        let progress = |phase| self.console.phase(phase);
        let run = Run::open(&request, &progress)?;

        let mut binaries = Vec::new();
        let whole_run = run.analyze_together(configure, |world| {
            binaries.push(world);
            Ok(())
        })?;

        self.console.phase("write");
        let profile = &whole_run.resource::<RunInputs>().bound.profile;
        self.console.warn_of(&profile.diagnostics);
        for world in binaries.iter().chain([&whole_run]) {
            self.console
                .warn_of(&world.resource::<Diagnostics>().sorted());
        }
        Ok(Worlds {
            binaries: binaries.leak(),
            whole_run: Box::leak(Box::new(whole_run)),
        })
    }
}
