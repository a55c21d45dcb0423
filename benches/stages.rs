//! The time of each stage, on `$BINARY` and `$PROFILE` or else on a fixture.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use bevy_ecs::prelude::Component;
use criterion::{Bencher, Criterion, criterion_group, criterion_main};
use dynoscope::{Hits, Instructions, Totals};
use dynoscope_systems::analysis::promotion::{self, Plan};
use dynoscope_systems::binary::{Binary, DebugSearch};
use dynoscope_systems::core::Finished;
use dynoscope_systems::core::file::Input;
use dynoscope_systems::profile::Profile;
use dynoscope_systems::run::{ExportSettings, Request, Run, TableSelection};

#[global_allocator]
static ALLOCATOR: dynoscope::Allocator = dynoscope::Allocator;

/// One stage of a run.
struct StageCase {
    name: &'static str,
    stage: &'static str,
    work: fn(Run) -> Finished,
}

const CASES: [StageCase; 8] = [
    StageCase {
        name: "spawn functions and records",
        stage: "load",
        work: analyze_for::<Hits>,
    },
    StageCase {
        name: "decode and spawn blocks",
        stage: "decode",
        work: analyze_for::<Hits>,
    },
    StageCase {
        name: "attach",
        stage: "attach",
        work: analyze_for::<Hits>,
    },
    StageCase {
        name: "infer",
        stage: "infer",
        work: analyze_for::<Hits>,
    },
    StageCase {
        name: "infer and spawn instructions",
        stage: "infer",
        work: analyze_for::<Instructions>,
    },
    StageCase {
        name: "dyno stats",
        stage: "analyze",
        work: analyze_for::<Totals>,
    },
    StageCase {
        name: "dyno stats and promotion",
        stage: "analyze",
        work: analyze_for::<Plan>,
    },
    StageCase {
        name: "export",
        stage: "export",
        work: export_every_table,
    },
];

fn stages(criterion: &mut Criterion) {
    let binary = input("BINARY", "tests/fixtures/flow");
    let request = Request {
        binary: Some(binary.clone()),
        profiles: vec![input("PROFILE", "tests/fixtures/flow.fdata")],
        ..Request::default()
    };

    let mut group = criterion.benchmark_group("stage");
    group.sample_size(10);
    group.bench_function("parse", |bencher| {
        bencher.iter_with_large_drop(|| Profile::read(&request.profiles, &request.options).unwrap())
    });
    group.bench_function("symbols", |bencher| {
        bencher.iter_with_large_drop(|| Binary::open(&binary, DebugSearch::default()).unwrap())
    });
    for case in &CASES {
        group.bench_function(case.name, |bencher: &mut Bencher| {
            bencher.iter_custom(|times| (0..times).map(|_| time_stage(&request, case)).sum())
        });
    }
}

fn input(variable: &str, default: &str) -> Input {
    std::env::var(variable).unwrap_or(default.to_owned()).into()
}

/// How long one stage takes within a whole run.
fn time_stage(request: &Request, case: &StageCase) -> Duration {
    let starts = Mutex::new(Vec::new());
    let progress = |phase| starts.lock().unwrap().push((phase, Instant::now()));
    let world = (case.work)(Run::open(request, &progress).unwrap());
    progress("end");
    drop(world);

    let starts = starts.into_inner().unwrap();
    let position = starts
        .iter()
        .position(|(phase, _)| *phase == case.stage)
        .unwrap();
    let (_, start) = starts[position];
    let (_, end) = starts[position + 1];
    end - start
}

fn analyze_for<Needed: Component>(run: Run) -> Finished {
    let world = run.analyze(0, |engine| {
        engine.needs::<Needed>();
    });
    world.unwrap()
}

fn export_every_table(run: Run) -> Finished {
    let settings = ExportSettings {
        tables: &TableSelection::default(),
        parquet: Some(&std::env::temp_dir()),
        keeps_batches: false,
        icp: &promotion::Options::DEFAULT,
        plugins: &[],
        kept: &[],
        configure: None,
    };
    let mut finished = None;
    run.export(&settings, |world| finished = Some(world))
        .unwrap();
    finished.unwrap()
}

criterion_group!(benches, stages);
criterion_main!(benches);
