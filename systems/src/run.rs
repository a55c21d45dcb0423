//! A run: reads the inputs once, then gives each binary a world of its own.

use std::path::PathBuf;
use std::sync::Arc;

use bevy_ecs::world::World;

use crate::binary::{Binary, DebugSearch};
use crate::cfg::DecodeAll;
use crate::core::file::Input;
use crate::core::{Engine, Error, Result};
use crate::count::Force;
use crate::profile::{Profile, ReadOptions};
use crate::resolve::BoundProfile;
use crate::resolve::records::Inputs;

#[derive(Clone, Default)]
pub struct Request {
    /// With none, every binary that the profile names.
    pub binary: Option<Input>,
    pub profiles: Vec<Input>,
    pub options: ReadOptions,
    pub debug_file: Option<PathBuf>,
    /// Decode every function, not only those with records.
    pub all: bool,
    /// Go on however badly the profile fits.
    pub force: bool,
}

/// Told the name of each phase as it starts.
pub type Progress<'a> = &'a (dyn Fn(&'static str) + Sync);

/// Clones share the inputs. With no other clone left, analysing frees the profile's records once they are entities.
#[derive(Clone)]
pub struct Run<'a> {
    pub bound: Arc<BoundProfile>,
    pub(crate) request: &'a Request,
    pub(crate) progress: Progress<'a>,
}

impl<'a> Run<'a> {
    pub fn open(request: &'a Request, progress: Progress<'a>) -> Result<Self> {
        progress("read");
        let search = DebugSearch {
            file: request.debug_file.as_deref(),
            sysroot: request.options.sysroot.as_deref(),
        };
        let open_binary = || {
            request
                .binary
                .as_ref()
                .map(|input| Binary::open(input, search))
                .transpose()
        };
        let (binary, profile) = rayon::join(open_binary, || {
            Profile::read(&request.profiles, &request.options)
        });
        let bound = match (binary?, profile?) {
            (Some(binary), profile) => {
                BoundProfile::to_binary(profile, binary, &request.options, request.force)?
            }
            (None, profile) if profile.sources.is_empty() => {
                return Err(Error::new(
                    "nothing to analyse; name a binary, a profile, or both",
                ));
            }
            (None, profile) => BoundProfile::to_all(profile, &request.options)?,
        };
        Ok(Self {
            bound: Arc::new(bound),
            request,
            progress,
        })
    }

    /// Runs the plugins that `configure` adds over one of the binaries.
    pub fn analyze(self, binary: usize, configure: impl FnOnce(&mut Engine)) -> Result<World> {
        let mut engine = Engine::new();
        engine
            .insert_resource(self.bound.binaries[binary].clone())
            .insert_resource(Inputs {
                bound: self.bound,
                binary,
            });
        if self.request.all {
            engine.insert_resource(DecodeAll);
        }
        if self.request.force {
            engine.insert_resource(Force);
        }
        configure(&mut engine);
        engine.run(|stage| (self.progress)(stage.label()))
    }
}
