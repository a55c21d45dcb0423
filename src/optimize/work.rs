//! Finds which of the build's programs and libraries do the workload's work.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use dynoscope_systems::core::file::Input;
use dynoscope_systems::resolve::{BoundProfile, Spending};
use dynoscope_systems::run::{Request, Run};

use super::inspect;
use crate::render::clean;
use crate::render::number;

/// A run with fewer samples in the build's code is mostly start-up, and too short to sample.
const FEWEST_SAMPLES: i64 = 100;
/// A binary with a smaller share of the build's cost gets no profile.
const LEAST_SHARE: f64 = 0.005;
/// Code from elsewhere is named if it has this share of the run.
const NOTABLE_SHARE: f64 = 0.5;
const TOO_SHORT: &str = "give it more to do, or use --exact, which works however short the run";

#[derive(Default)]
pub struct Work {
    /// The costliest first. Never empty.
    pub binaries: Vec<PathBuf>,
    /// Samples, or counted instructions, in those.
    pub observations: i64,
    /// Names a binary that has most of the cost, and that the build does not make.
    pub remark: Option<String>,
}

impl Work {
    /// `linked` holds `binary` if the build made it anew. A copy of it counts as the same.
    pub fn find(
        recording: &Path,
        binary: &Path,
        linked: &BTreeSet<PathBuf>,
        is_exact: bool,
    ) -> Result<Self> {
        let request = Request {
            profiles: vec![Input::from(recording)],
            ..Request::default()
        };
        // The recording is our own, so it can only fail to open for lack of records.
        let work = match Run::open(&request, &|_| {}) {
            Ok(run) => Self::of(&run.bound, binary, linked)?,
            Err(_) => Self::default(),
        };

        let name = shown(binary);
        let remark = work.remark.as_ref().map(|remark| format!(". {remark}"));
        let remark = remark.unwrap_or_default();
        if is_exact && work.binaries.is_empty() {
            bail!("the workload does not seem to run {name}; have it use that very file{remark}");
        }
        if !is_exact && work.observations < FEWEST_SAMPLES {
            bail!(
                "the workload is too short to sample, or does not run {name}: it gave {} samples \
                 in what the build makes, and {FEWEST_SAMPLES} are needed; {TOO_SHORT}{remark}",
                number(work.observations)
            );
        }
        Ok(work)
    }

    fn of(bound: &BoundProfile, binary: &Path, linked: &BTreeSet<PathBuf>) -> Result<Self> {
        let named = inspect::open(binary)?;
        let mut work = Self::default();
        let mut own = Vec::new();
        let mut own_spending = Spending::default();
        for (recorded, spending) in bound.binaries.iter().zip(&bound.costs.by_binary) {
            let mut path = recorded.path().canonicalize().unwrap_or_default();
            if recorded.id() == named.id() {
                path = binary.to_owned();
            }
            let share = spending.share_of(bound.costs.whole);
            if linked.contains(&path) {
                own.push((path, *spending));
                own_spending.add(*spending);
            } else if share >= NOTABLE_SHARE && spending.observations >= FEWEST_SAMPLES {
                work.remark = Some(format!(
                    "{:.0}% of the run is in {}, which the build did not compile",
                    100.0 * share,
                    shown(recorded.path())
                ));
            }
        }

        own.retain(|(_, spending)| {
            spending.observations > 0 && spending.share_of(own_spending) >= LEAST_SHARE
        });
        own.sort_by_key(|(_, spending)| -spending.observations);
        work.observations = own_spending.observations;
        work.binaries = own.into_iter().map(|(path, _)| path).collect();
        Ok(work)
    }
}

/// From the working folder, if it lies there.
pub fn shown(path: &Path) -> String {
    let working = env::current_dir().unwrap_or_default();
    let relative = path
        .strip_prefix(working)
        .ok()
        .filter(|rest| *rest != Path::new(""));
    clean(&relative.unwrap_or(path).to_string_lossy()).into_owned()
}
