//! What a command has at hand, and how it runs the engine.

use anyhow::Result;
use dynoscope_systems::core::{Diagnostics, Engine, Finished};
use dynoscope_systems::resolve::records::Inputs;
use dynoscope_systems::run::{Request, Run};

use crate::console::Console;
use crate::extensions::Extensions;
use crate::results::{Question, Results};

pub struct Invocation<'a> {
    pub console: &'a Console,
    pub extensions: &'a Extensions,
}

impl Invocation<'_> {
    /// Has the engine work out what a question reads.
    pub fn run(&self, request: Request, question: &Question) -> Result<Results> {
        self.with_run(request, |run| Ok(Results::of_run(run, question)?))
    }

    /// For another tool's format: analyses the request's binary as far as `configure` asks, and
    /// prints the warnings.
    ///
    /// The world is never freed: the process is about to end, and freeing millions of entities
    /// would only delay that.
    pub fn analyze(
        &self,
        request: Request,
        configure: impl FnOnce(&mut Engine),
    ) -> Result<&'static Finished> {
        let world = self.with_run(request, |run| Ok(run.analyze(0, configure)?))?;
        self.console
            .warn_of(&world.get::<Inputs>().bound.profile.diagnostics);
        self.console.warn_of(&world.get::<Diagnostics>().sorted());
        Ok(Box::leak(Box::new(world)))
    }

    fn with_run<T>(&self, mut request: Request, work: impl FnOnce(Run) -> Result<T>) -> Result<T> {
        request.options.formats = self.extensions.formats.clone();
        let progress = |phase| self.console.phase(phase);
        let outcome = work(Run::open(&request, &progress)?)?;
        self.console.phase("write");
        Ok(outcome)
    }
}
