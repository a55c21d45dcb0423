//! What a command has at hand, and how it runs the engine on one binary.

use anyhow::Result;
use bevy_ecs::world::World;
use dynoscope_systems::binary::Binary;
use dynoscope_systems::core::{Diagnostics, Engine};
use dynoscope_systems::resolve::records::Inputs;
use dynoscope_systems::run::{Request, Run};

use crate::console::Console;
use crate::extensions::Extensions;

pub struct Invocation<'a> {
    pub console: &'a Console,
    pub extensions: &'a Extensions,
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
}
