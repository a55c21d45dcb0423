//! What a run was made of: its binaries, its profiles, and what is in doubt.

use dynoscope_schemas::tables::{BinaryRow, DiagnosticRow, ProfileRow};
use dynoscope_schemas::{ProfileKind, Severity};
use dynoscope_systems::core::Result;
use dynoscope_systems::core::counts::total;
use dynoscope_systems::profile::event_name::is_instructions;
use dynoscope_systems::profile::{CostUnit, KERNEL_AS_ROW};
use dynoscope_systems::resolve::{Elsewhere, Spending};

use super::{AnalyzedBinary, Filed, Results};

pub struct RunFacts<'r> {
    /// Those that were analysed come first, in the order of [`Results::binaries`].
    pub binaries: Vec<Filed<BinaryRow<'r>>>,
    /// Each as it bears on each binary. Empty without a profile.
    pub profiles: Vec<Filed<ProfileRow<'r>>>,
    pub diagnostics: Vec<DiagnosticRow<'r>>,
}

impl Results {
    pub fn facts(&self) -> Result<RunFacts<'_>> {
        let diagnostics = self.all()?.into_iter().map(|(_, row)| row);
        let mut facts = RunFacts {
            binaries: self.all()?,
            profiles: self.all()?,
            diagnostics: diagnostics.collect(),
        };
        facts.binaries.sort_by_key(|(_, binary)| !binary.analyzed);

        let lacks_profile = |binary| facts.profiles_of(binary).next().is_none();
        if facts.has_profile() && self.binaries.iter().any(lacks_profile) {
            return Err(self.lacks_binary::<ProfileRow>());
        }
        Ok(facts)
    }
}

impl<'r> RunFacts<'r> {
    pub fn binary(&self, binary: &AnalyzedBinary) -> &BinaryRow<'r> {
        let found = self.binaries.iter().find(|(id, _)| *id == binary.id);
        &found
            .expect("the analysed binaries are rows of this table")
            .1
    }

    pub fn profiles_of(&self, binary: &AnalyzedBinary) -> impl Iterator<Item = &ProfileRow<'r>> {
        let binary_id = binary.id.clone();
        self.profiles
            .iter()
            .filter(move |(id, _)| *id == binary_id)
            .map(|(_, profile)| profile)
    }

    pub fn has_profile(&self) -> bool {
        !self.profiles.is_empty()
    }

    /// As the costliest binary has it. `None` without a profile.
    pub fn kind(&self) -> Option<ProfileKind> {
        self.profiles.first().map(|(_, profile)| profile.kind)
    }

    pub fn has_plain_samples(&self) -> bool {
        self.kind() == Some(ProfileKind::PlainSamples)
    }

    pub fn event(&self) -> Option<&'r str> {
        self.profiles.iter().find_map(|(_, profile)| profile.event)
    }

    /// The period that the counts are in, which is the shortest.
    pub fn period(&self) -> Option<i64> {
        self.profiles
            .iter()
            .filter_map(|(_, profile)| profile.period)
            .min()
    }

    pub fn cost_unit(&self) -> CostUnit {
        if self.has_plain_samples() {
            CostUnit::of_samples(self.event(), self.period())
        } else {
            CostUnit::Instructions
        }
    }

    /// False for samples of time, or of any other event that says nothing of how often code ran.
    pub fn counts_executions(&self) -> bool {
        !self.has_plain_samples() || self.event().is_none_or(is_instructions)
    }

    pub fn has_mispredicts(&self) -> bool {
        self.profiles
            .first()
            .is_some_and(|(_, profile)| profile.has_mispredicts)
    }

    /// Whether any of it was recorded on another build.
    pub fn is_carried(&self) -> bool {
        self.profiles.iter().any(|(_, profile)| profile.is_carried)
    }

    /// All that the profile observed, in any binary.
    pub fn whole_spending(&self) -> Spending {
        let mut whole = Spending::default();
        self.binaries
            .iter()
            .for_each(|(_, binary)| whole.add(spending_in(binary)));
        whole
    }

    /// Without the one observation of each row that stands for time which had no samples.
    pub fn samples_taken(&self) -> i64 {
        let is_row = |path: &str| {
            path == Elsewhere::NOT_SAMPLED
                || (path == Elsewhere::KERNEL && self.has_diagnostic(KERNEL_AS_ROW))
        };
        let sampled = self.binaries.iter().filter(|(_, row)| !is_row(row.path));
        total(sampled.map(|(_, row)| row.observations))
    }

    pub fn kernel_spending(&self) -> Spending {
        let kernel = self
            .binaries
            .iter()
            .find(|(_, binary)| binary.path == Elsewhere::KERNEL);
        kernel
            .map(|(_, binary)| spending_in(binary))
            .unwrap_or_default()
    }

    pub fn has_diagnostic(&self, code: &str) -> bool {
        self.diagnostics.iter().any(|row| row.code == code)
    }

    pub fn warnings(&self) -> impl Iterator<Item = &DiagnosticRow<'r>> {
        self.diagnostics
            .iter()
            .filter(|row| row.severity == Severity::Warning)
    }
}

pub fn spending_in(binary: &BinaryRow) -> Spending {
    Spending {
        observations: binary.observations,
        cost: binary.observed_cost,
    }
}
