//! A run: reads the inputs once, then gives each binary a world of its own.

mod export;
pub mod focus;
mod light_sources;
mod recorded_on;
mod selection;
mod together;

use std::path::PathBuf;
use std::sync::Arc;

pub use self::export::{ExportSettings, Exported};
pub use self::selection::{TableSelection, declared_tables};
use crate::analysis::own_lines::SourceOptions;
use crate::binary::{Binary, DebugSearch};
use crate::cfg::DecodeOptions;
use crate::core::file::Input;
use crate::core::{Engine, Error, Finished, Result};
use crate::count::Force;
use crate::profile::{OwnRecording, Profile, ReadOptions};
use crate::resolve::BoundProfile;
use crate::resolve::records::Inputs;
use crate::{analysis, binary, bolt, cfg, count, matching, resolve};

/// An engine with the built-in plugins. Each runs only if something needs it, and their order is
/// that of `schema`.
fn default_engine() -> Engine {
    let mut engine = Engine::new();
    engine.offer(binary::plugin);
    engine.offer(resolve::records::plugin);
    engine.offer(cfg::plugin);
    engine.offer(count::attach_plugin);
    engine.offer(count::plugin);
    engine.offer(count::instructions::plugin);
    engine.offer(analysis::inputs::plugin);
    engine.offer(analysis::functions::plugin);
    engine.offer(analysis::graph::plugin);
    engine.offer(analysis::records::plugin);
    engine.offer(analysis::calls::plugin);
    engine.offer(analysis::dyno::plugin);
    engine.offer(analysis::loops::plugin);
    engine.offer(analysis::opcodes::plugin);
    engine.offer(analysis::promotion::plugin);
    engine.offer(analysis::source::plugin);
    engine.offer(analysis::cache_misses::plugin);
    engine.offer(analysis::call_graph::plugin);
    engine.offer(analysis::call_tree::plugin);
    engine.offer(analysis::own_lines::plugin);
    engine.offer(analysis::advice::plugin);
    engine.offer(analysis::layout::plugin);
    engine.offer(analysis::disassembly::plugin);
    engine.offer(analysis::coverage::plugin);
    engine.offer(matching::keys::plugin);
    engine.offer(bolt::tables::plugin);
    engine
}

/// The inputs of a run, and how to read them.
#[derive(Clone, Default)]
pub struct Request {
    /// With none, every binary that the profile names.
    pub binary: Option<Input>,
    pub profiles: Vec<Input>,
    /// It stands in place of `profiles`.
    pub recorded: Option<OwnRecording>,
    pub options: ReadOptions,
    pub debug_file: Option<PathBuf>,
    /// The build that the profiles were recorded on, if it is not `binary`.
    pub recorded_on: Option<Input>,
    /// Decode every function, not only those with records.
    pub all: bool,
    /// Go on however badly the profile fits.
    pub force: bool,
    pub sources: SourceOptions,
}

impl Request {
    /// With those of its binaries that are open already.
    fn read_profile(&self) -> Result<(Profile, Vec<Binary>)> {
        match self
            .recorded
            .as_ref()
            .and_then(|recorded| recorded.take(&self.options))
        {
            Some(recorded) => recorded,
            None => Ok((Profile::read(&self.profiles, &self.options)?, Vec::new())),
        }
    }

    fn open_binary(&self) -> Result<Option<Binary>> {
        let Some(input) = &self.binary else {
            return Ok(None);
        };
        let search = DebugSearch {
            file: self.debug_file.as_deref(),
            sysroot: self.options.sysroot.as_deref(),
        };
        Ok(Some(Binary::open(input, search)?.with_served_debug_file()))
    }
}

/// Told the name of each phase as it starts.
pub type Progress<'a> = &'a (dyn Fn(&'static str) + Sync);

/// Clones share the inputs. With no other clone left, analysing frees the profile's records once
/// they are entities.
#[derive(Clone)]
pub struct Run<'a> {
    pub bound: Arc<BoundProfile>,
    request: &'a Request,
    progress: Progress<'a>,
    /// A user's plugin may count on seeing one world at a time.
    takes_turns: bool,
}

impl<'a> Run<'a> {
    /// Reads the binary and the profiles, side by side.
    pub fn open(request: &'a Request, progress: Progress<'a>) -> Result<Self> {
        request.sources.check()?;
        progress("read");
        let (binary, profile) = rayon::join(|| request.open_binary(), || request.read_profile());
        let binary = binary?;
        let (profile, opened) = profile?;
        if let Some(binary) = &binary {
            binary.require_unchanged()?;
        }

        let mut bound = match (binary, &request.recorded_on) {
            (Some(binary), Some(old)) => {
                recorded_on::carry(request, profile, old, binary, progress)?
            }
            (Some(binary), None) => {
                BoundProfile::to_binary(profile, binary, &request.options, request.force)?
            }
            (None, Some(old)) => {
                let cause = "there is no binary to carry its profile to";
                return Err(Error::in_file(&old.path, cause, "name the new build too"));
            }
            (None, None) if profile.sources.is_empty() => {
                return Err(Error::new(
                    "nothing to analyse; name a binary, a profile, or both",
                ));
            }
            (None, None) => BoundProfile::to_mapped_binaries(profile, opened, &request.options)?,
        };
        bound.profile.tally_sources();
        light_sources::judge(request, &mut bound);
        Ok(Self {
            bound: Arc::new(bound),
            request,
            progress,
            takes_turns: false,
        })
    }

    /// Analyses one of the binaries alone, as far as `configure` says that it needs.
    pub fn analyze(self, binary: usize, configure: impl FnOnce(&mut Engine)) -> Result<Finished> {
        let analyzed = self.bound.binaries[binary].clone();
        let mut engine = binary_engine(self.request, self.bound, binary);
        configure(&mut engine);
        let outcome = engine.run(|stage| (self.progress)(stage.label()));

        // A change to the file explains any other failure too.
        analyzed.require_unchanged()?;
        Ok(Finished(outcome?))
    }
}

fn binary_engine(request: &Request, bound: Arc<BoundProfile>, binary: usize) -> Engine {
    let mut engine = default_engine();
    engine
        .insert_resource(bound.binaries[binary].clone())
        .insert_resource(Inputs { bound, binary });
    if request.all {
        engine.insert_resource(DecodeOptions::All);
    }
    if request.force {
        engine.insert_resource(Force);
    }
    engine
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::emit;

    #[test]
    fn no_two_built_in_systems_are_ambiguously_ordered() {
        let mut engine = default_engine();
        engine
            .require(bolt::icp::plugin)
            .require(emit::perf2bolt::plugin)
            .require(emit::preagg::plugin)
            .require(emit::sample_profile::plugin);
        assert_eq!(engine.count_ambiguous_pairs(), 0);
    }
}
