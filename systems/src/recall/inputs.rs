//! Recalls what the profile was, how well it fit, and how it divided among binaries.

use std::cmp::Reverse;
use std::sync::Arc;

use bevy_ecs::world::World;
use dynoscope_schemas::{Architecture, Counter, ProfileKind};

use super::rows_of;
use super::totals::StoredCounter;
use crate::analysis::inputs::folder::OutputFolder;
use crate::core::Result;
use crate::core::counts::total;
use crate::core::diagnostics::Severity;
use crate::count::{Fit, Quality};
use crate::profile::{Carried, CarriedShares, Profile, Source};
use crate::resolve::records::Inputs;
use crate::resolve::{BoundProfile, Elsewhere, ProfileCosts, Spending};
use crate::tables::stored::RowFilter;
use crate::tables::stored::rows::stored_row;

stored_row! {
    #[derive(Clone)]
    pub struct StoredBinary from "binaries" {
        binary_id: Arc<str>,
        path: Arc<str>,
        architecture: Option<Architecture>,
        analyzed: bool,
        observations: Option<i64>,
        observed_cost: Option<i64>,
        unknown_functions: Option<u32>,
        keeps_relocations: Option<bool>,
    }
}

stored_row! {
    struct StoredProfile from "profiles" {
        path: Arc<str>,
        format: Arc<str>,
        kind: ProfileKind,
        event: Option<Arc<str>>,
        period: Option<i64>,
        weight_read: i64,
        weight_attached: i64,
        attached_share: Option<f64>,
        flow_imbalance: Option<f64>,
        sample_density: Option<f64>,
        has_mispredicts: Option<bool>,
        recorded_on: Option<Arc<str>>,
        carried_exact_share: Option<f64>,
        carried_inferred_share: Option<f64>,
        carried_lost_share: Option<f64>,
        is_carried: Option<bool>,
    }
}

stored_row! {
    struct StoredDiagnostic from "diagnostics" {
        severity: Arc<str>,
        message: Arc<str>,
    }
}

stored_row! {
    pub struct StoredThread from "threads" {
        pid: i64,
        tid: i64,
        name: Option<Arc<str>>,
        samples: i64,
        self_cost: Option<i64>,
    }
}

/// A folder without the table has none.
pub fn threads(folder: &OutputFolder) -> Result<Vec<StoredThread>> {
    if !folder.has_table("threads") {
        return Ok(Vec::new());
    }
    folder.rows(RowFilter::default())
}

/// The warnings that the run gave.
pub fn warnings(folder: &OutputFolder) -> Result<Vec<Arc<str>>> {
    let mut rows: Vec<StoredDiagnostic> = folder.rows(RowFilter::default())?;
    rows.retain(|row| &*row.severity == Severity::Warning.label());
    Ok(rows.into_iter().map(|row| row.message).collect())
}

pub struct StoredInputs {
    binaries: Vec<StoredBinary>,
    /// An index into `binaries`.
    chosen: usize,
    /// As they bear on the chosen binary.
    profiles: Vec<StoredProfile>,
}

impl StoredInputs {
    /// `binary` is an index into [`OutputFolder::binaries`].
    pub fn read(folder: &OutputFolder, binary: usize) -> Result<Self> {
        let binary_id = folder.binaries[binary].id.as_str();
        let binaries: Vec<StoredBinary> = folder.rows(RowFilter::default())?;
        let is_chosen = |row: &StoredBinary| row.analyzed && &*row.binary_id == binary_id;
        let mut inputs = Self {
            chosen: binaries.iter().position(is_chosen).unwrap_or_default(),
            binaries,
            profiles: folder.rows(rows_of(binary_id))?,
        };
        if inputs.binary().observations.is_none() && !inputs.profiles.is_empty() {
            inputs.complete_first_release(&folder.rows(rows_of(binary_id))?);
        }
        Ok(inputs)
    }

    pub fn binary(&self) -> &StoredBinary {
        &self.binaries[self.chosen]
    }

    /// `is_elsewhere` tells the binaries that count as not analysed.
    pub fn world(&self, is_elsewhere: impl Fn(&StoredBinary) -> bool) -> World {
        let mut bound = BoundProfile::without_binaries(self.profile());
        bound.costs = self.costs(is_elsewhere);

        let mut world = World::new();
        world.insert_resource(self.fit());
        world.insert_resource(self.quality(&bound.profile));
        world.insert_resource(Inputs {
            bound: Arc::new(bound),
            binary: 0,
        });
        world
    }

    /// The first release stored less. It took all samples to weigh the same, and did not say where
    /// those of other binaries fell.
    fn complete_first_release(&mut self, counters: &[StoredCounter]) {
        let mispredicts = counters
            .iter()
            .find(|row| row.counter == Counter::Mispredicts);
        self.profiles[0].has_mispredicts = mispredicts.map(|row| row.value > Some(0));
        self.binaries[self.chosen].unknown_functions = mispredicts.map(|row| row.unknown_functions);

        let profile = self.profile();
        if !profile.has_plain_samples() {
            return;
        }
        let with_samples = |binary: &StoredBinary, samples: i64| StoredBinary {
            observations: Some(samples),
            observed_cost: Some(samples.saturating_mul(profile.period().unwrap_or(1))),
            ..binary.clone()
        };
        let attached = total(self.profiles.iter().map(|row| row.weight_attached));
        let read = total(self.profiles.iter().map(|row| row.weight_read));
        self.binaries.push(StoredBinary {
            binary_id: Arc::default(),
            path: Elsewhere::OUTSIDE.into(),
            analyzed: false,
            ..with_samples(self.binary(), read.saturating_sub(attached))
        });
        self.binaries[self.chosen] = with_samples(self.binary(), attached);
    }

    fn profile(&self) -> Profile {
        let Some(first) = self.profiles.first() else {
            return Profile::default();
        };
        Profile {
            sources: self.profiles.iter().map(StoredProfile::source).collect(),
            has_mispredicts: first.has_mispredicts.unwrap_or(false),
            carried: first.carried(),
            ..Profile::default()
        }
    }

    fn quality(&self, profile: &Profile) -> Quality {
        let Some(first) = self.profiles.first() else {
            return Quality::default();
        };
        Quality {
            kind: Some(first.kind),
            flow_imbalance: first.flow_imbalance,
            sample_density: first.sample_density,
            unknown_functions: self.binary().unknown_functions.unwrap_or(0) as usize,
            has_mispredicts: profile.has_mispredicts,
            is_carried: profile.is_carried(),
        }
    }

    fn fit(&self) -> Fit {
        let mut fit = Fit::default();
        for profile in &self.profiles {
            fit.overall.attached.add(profile.weight_attached);
            fit.overall.misfits.add(profile.misfit_weight());
        }
        fit
    }

    fn costs(&self, is_elsewhere: impl Fn(&StoredBinary) -> bool) -> ProfileCosts {
        let mut costs = ProfileCosts {
            by_binary: vec![self.binary().spending()],
            ..ProfileCosts::default()
        };
        for binary in &self.binaries {
            costs.whole.add(binary.spending());
            if is_elsewhere(binary) && binary.spending().observations > 0 {
                costs.elsewhere.push(binary.as_elsewhere());
            }
        }
        costs.elsewhere.sort_by_cached_key(|place| {
            let Spending { cost, observations } = place.spending;
            (Reverse((cost, observations)), place.binary_id.clone())
        });
        costs
    }
}

impl StoredBinary {
    fn spending(&self) -> Spending {
        Spending {
            observations: self.observations.unwrap_or(0),
            cost: self.observed_cost.unwrap_or(0),
        }
    }

    fn as_elsewhere(&self) -> Elsewhere {
        let label = if self.path.is_empty() {
            &self.binary_id
        } else {
            &self.path
        };
        Elsewhere {
            name: Elsewhere::name_of_path(label).to_owned(),
            binary_id: Some(self.binary_id.to_string()),
            spending: self.spending(),
        }
    }
}

impl StoredProfile {
    fn source(&self) -> Source {
        Source {
            path: self.path.to_string(),
            format: self.format.to_string(),
            kind: Some(self.kind),
            event: self.event.as_deref().map(str::to_owned),
            period: self.period,
            is_carried: self.is_carried.unwrap_or(false),
            ..Source::default()
        }
    }

    fn carried(&self) -> Option<Carried> {
        Some(Carried {
            recorded_on: self.recorded_on.as_deref()?.to_owned(),
            profiles: self
                .path
                .split(Carried::PATH_SEPARATOR)
                .map(str::to_owned)
                .collect(),
            shares: CarriedShares {
                exact: self.carried_exact_share?,
                inferred: self.carried_inferred_share?,
                lost: self.carried_lost_share?,
            },
            never_ran: Default::default(),
        })
    }

    /// The weight that was meant for the binary and did not fit.
    fn misfit_weight(&self) -> i64 {
        let attached = self.weight_attached as f64;
        match self.attached_share {
            None => 0,
            Some(0.0) => self.weight_read,
            Some(share) => (attached / share - attached).round() as i64,
        }
    }
}
