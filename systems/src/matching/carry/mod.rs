//! Carries a profile from the build that it was recorded on, the *old* one, to a *new* one.
//!
//! 1. The old build is analysed as usual, and `old` gathers its counts.
//! 2. `pairing` finds each function again: by name, else by its code and its callers.
//! 3. Each old instruction gets a place in the new function (`places`). If the code is the same,
//!    that is plain. If BOLT made the old build from the new, its note tells (`translated`).
//!    Otherwise `blocks` matches blocks by their `features` and their neighbours.
//! 4. Samples and call paths simply move to those places. Counts are copied if the code is the same
//!    (`copy`), and else inferred from the flow that departs least from the old one (`flow`).
//!
//! The result enters the new build's world as ordinary records (`records`).

mod blocks;
mod copy;
mod describer;
mod features;
mod flow;
mod old;
mod pairing;
mod places;
mod records;
mod shape;
mod translated;

use std::collections::BTreeMap;

use dynoscope_schemas::{FunctionId, FunctionKind, ProfileKind};
use rayon::iter::Either;
use rayon::prelude::*;

use self::describer::{Describer, Side};
use self::old::OldFunction;
pub use self::old::{OldBuild, plugin};
use self::pairing::Pairing;
use self::places::{FunctionPlaces, Places};
use self::records::RecordWriter;
use self::translated::Translator;
use crate::binary::Binary;
use crate::cfg::{Graph, build_graph};
use crate::code::no_return::NoReturn;
use crate::core::{Diagnostic, Error, Result, parallel};
use crate::profile::{Carried, CarriedShares, Profile, Record, Source};
use crate::resolve::translation::Translation;
use crate::resolve::{BoundProfile, LEAST_FIT, Replacement};

/// A function whose blocks are less alike than this, by their weight, only shares its name. One
/// without branches says too little to judge by.
const LEAST_LIKENESS: f64 = 0.3;

const BATCH_FUNCTIONS: usize = 64;

/// What can be told of two builds before the profile is read.
pub struct Builds {
    pub old: Binary,
    new: Binary,
    /// Present if BOLT made the old build from the new.
    translation: Option<Translation>,
    /// Carry whatever matches, however little.
    force: bool,
}

/// A new function, and the old ones that it takes its counts from.
struct Job<'a> {
    graph: Graph,
    /// Several only if BOLT split it in a way that its symbols do not show.
    olds: Vec<&'a OldFunction>,
}

impl Builds {
    pub fn new(old: Binary, new: Binary, force: bool) -> Result<Self> {
        if old.architecture() != new.architecture() {
            let cause = format!(
                "it is for {} and {} is for {}, so 0.0% of its profile can be matched",
                old.architecture().label(),
                new.path().display(),
                new.architecture().label()
            );
            let remedy = "record a build for the same architecture";
            return Err(Error::in_file(old.path(), cause, remedy));
        }
        let translation = translated::note_between(&old, &new)?;
        Ok(Self {
            old,
            new,
            translation,
            force,
        })
    }

    /// `bound` is bound to the old build, and `recorded` is what its analysis found.
    pub fn carry(&self, mut bound: BoundProfile, recorded: &OldBuild) -> Result<BoundProfile> {
        let pairing = Pairing::find(&self.old, &self.new, &recorded.functions);
        let translator = self.translation.as_ref().map(|translation| Translator {
            translation,
            old: &self.old,
            new: &self.new,
            pairing: &pairing,
        });
        let jobs = self.jobs(recorded, &pairing, translator.as_ref());
        let (placed, places) = (self.place(&jobs, &pairing, translator.as_ref()).into_iter())
            .map(|(job, places)| ((job, places.is_copy), places.places))
            .unzip();
        self.old.image().release_all();
        self.new.image().release_all();
        let places = Places::join(places);

        let writer = RecordWriter {
            recorded,
            pairing: &pairing,
            places: &places,
            old: &self.old,
            new: &self.new,
        };
        let (records, shares) = write_records(&writer, placed);
        drop(jobs);
        self.require_enough(shares)?;

        let never_ran = recorded
            .never_ran
            .iter()
            .filter_map(|id| pairing.new_of(*id));
        let carried = Carried {
            recorded_on: self.old.path().display().to_string(),
            profiles: Vec::new(),
            shares,
            never_ran: never_ran.collect(),
        };
        mark_as_carried(&mut bound.profile, recorded, carried);
        bound.profile.diagnostics.extend(self.unlike_cold_parts());
        Ok(bound.rebind(Replacement {
            binary: self.new.clone(),
            records,
            lost_samples: writer.lost_samples(),
            translate: &|address| writer.translate(address),
        }))
    }

    fn jobs<'a>(
        &self,
        recorded: &'a OldBuild,
        pairing: &Pairing,
        translator: Option<&Translator>,
    ) -> Vec<Job<'a>> {
        let mut by_function: BTreeMap<FunctionId, Vec<&OldFunction>> = BTreeMap::new();
        for old in &recorded.functions {
            let original = translator.and_then(|translator| translator.original_of(old.id));
            if let Some(id) = original.or(pairing.new_of(old.id)) {
                by_function.entry(id).or_default().push(old);
            }
        }

        let no_return = NoReturn::new(&self.new);
        let decode = |(id, olds)| Job {
            graph: build_graph(&self.new, self.new.function(id), &[], &no_return),
            olds,
        };
        let mut jobs: Vec<Job> = by_function.into_par_iter().map(decode).collect();
        jobs.retain(|job| !job.graph.code.is_empty());
        jobs
    }

    /// Leaves out the functions that turn out to be different ones.
    fn place<'a>(
        &self,
        jobs: &'a [Job<'a>],
        pairing: &Pairing,
        translator: Option<&Translator>,
    ) -> Vec<(&'a Job<'a>, FunctionPlaces)> {
        let (mut placed, changed): (Vec<_>, Vec<&Job>) = jobs.par_iter().partition_map(|job| {
            let same = match job.olds[..] {
                [old] => copy::places_if_same(&self.old, old, &self.new, &job.graph),
                _ => None,
            };
            match same.or_else(|| translator?.places(&job.olds, &job.graph)) {
                Some(places) => Either::Left((job, places)),
                None => Either::Right(job),
            }
        });

        let old_code = changed.iter().map(|job| &job.olds[0].graph.code);
        let new_code = changed.iter().map(|job| &job.graph.code);
        let old_side = Describer::with_sources(&self.old, Side::Old, pairing, old_code);
        let new_side = Describer::with_sources(&self.new, Side::New, pairing, new_code);
        placed.par_extend(changed.par_iter().filter_map(|job| {
            let old = job.olds[0];
            let matched = blocks::match_blocks(&old_side, old, &new_side, &job.graph);
            let is_same_function = matched.likeness >= LEAST_LIKENESS || old.graph.edges.is_empty();
            (is_same_function || self.force).then_some((*job, matched.places))
        }));
        placed
    }

    /// Without symbols, a cold part passes for a function of its own.
    fn unlike_cold_parts(&self) -> Option<Diagnostic> {
        let (stripped, other) = match (self.old.is_stripped(), self.new.is_stripped()) {
            (true, false) => (&self.old, &self.new),
            (false, true) => (&self.new, &self.old),
            _ => return None,
        };
        let mut functions = other.functions().iter();
        functions.any(|one| one.kind == FunctionKind::ColdPart).then(|| {
            let message = format!(
                "{} is stripped and {} is not, so their cold parts, which hold exception handlers, \
                 cannot be matched; give both their symbols, or neither",
                stripped.path().display(),
                other.path().display()
            );
            Diagnostic::warning("unmatched_cold_parts", message)
        })
    }

    fn require_enough(&self, shares: CarriedShares) -> Result<()> {
        let matched = 1.0 - shares.lost;
        if matched >= LEAST_FIT || (self.force && matched > 0.0) {
            return Ok(());
        }
        let cause = format!(
            "only {:.1}% of its profile matches code in {}, so it is probably another program",
            100.0 * matched,
            self.new.path().display()
        );
        let remedy = "name an earlier build of this one; --force carries whatever does match";
        Err(Error::in_file(self.old.path(), cause, remedy))
    }
}

/// `placed` says of each job whether its function is a copy.
fn write_records(writer: &RecordWriter, placed: Vec<(&Job, bool)>) -> (Vec<Record>, CarriedShares) {
    let has_samples = writer.recorded.kind == ProfileKind::PlainSamples;
    let carry_function = |&(job, is_copy): &(&Job, bool)| {
        if has_samples {
            return (Vec::new(), writer.weight_kept(&job.olds, None));
        }
        let counts = if is_copy {
            copy::counts(job.olds[0], &job.graph, writer)
        } else {
            flow::counts(&job.olds, &job.graph, writer)
        };
        let kept = writer.weight_kept(&job.olds, Some((&job.graph, &counts)));
        (writer.of_counts(&job.graph, counts), kept)
    };
    let mut records = Vec::new();
    let mut exact = 0.0;
    parallel::pipeline(
        placed.chunks(BATCH_FUNCTIONS),
        |batch| Vec::from_iter(batch.iter().map(carry_function)),
        |batch| {
            for (of_function, kept) in batch {
                records.extend(of_function);
                exact += kept;
            }
        },
    );
    records.extend(writer.moved_records());

    let whole: f64 = writer
        .recorded
        .functions
        .iter()
        .map(OldFunction::weight)
        .sum();
    let olds = placed.iter().flat_map(|(job, _)| &job.olds);
    let matched: f64 = olds.map(|old| old.weight()).sum();
    // A program can spend all its time in libraries, and then only its call paths are carried.
    let shares = if whole == 0.0 {
        CarriedShares {
            inferred: 1.0,
            ..CarriedShares::default()
        }
    } else {
        CarriedShares {
            exact: exact / whole,
            inferred: (matched - exact).max(0.0) / whole,
            lost: (whole - matched).max(0.0) / whole,
        }
    };
    (records, shares)
}

/// The new records cannot be told apart by source, so the sources become one.
fn mark_as_carried(profile: &mut Profile, recorded: &OldBuild, mut carried: Carried) {
    carried.profiles = profile
        .sources
        .iter()
        .map(|source| source.path.clone())
        .collect();
    carried.profiles.dedup();
    let first = profile.sources.first().cloned().unwrap_or_default();
    profile.sources = vec![Source {
        path: carried.profiles.join(Carried::PATH_SEPARATOR),
        kind: Some(recorded.kind),
        event: profile.event().map(str::to_owned),
        period: profile.period(),
        is_bolted: false,
        is_carried: true,
        ..first
    }];
    profile
        .diagnostics
        .extend(recorded.warnings.iter().cloned());
    profile.carried = Some(carried);
}
