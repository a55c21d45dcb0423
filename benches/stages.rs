//! The time of each stage, on `$BINARY` and `$PROFILE` or else on a fixture.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use bevy_ecs::world::World;
use criterion::{Criterion, criterion_group, criterion_main};
use dynoscope_systems::analysis::export::{self, Settings};
use dynoscope_systems::analysis::{dyno, promotion};
use dynoscope_systems::binary::{Binary, DebugSearch};
use dynoscope_systems::core::Engine;
use dynoscope_systems::count;
use dynoscope_systems::profile::Profile;
use dynoscope_systems::run::{Request, Run};

#[path = "../src/allocator.rs"]
mod allocator;

#[global_allocator]
static ALLOCATOR: allocator::Allocator = allocator::Allocator;

/// How long one stage takes within a whole run.
fn time_stage(request: &Request, stage: &str, work: impl Fn(&Run) -> Option<World>) -> Duration {
    let starts = Mutex::new(Vec::new());
    let progress = |name| starts.lock().unwrap().push((name, Instant::now()));
    let _world = work(&Run::open(request, &progress).unwrap());
    progress("end");
    let starts = starts.lock().unwrap();
    starts
        .windows(2)
        .filter(|pair| pair[0].0 == stage)
        .map(|pair| pair[1].1 - pair[0].1)
        .sum()
}

fn stages(criterion: &mut Criterion) {
    let input =
        |variable, default: &str| std::env::var(variable).unwrap_or(default.to_owned()).into();
    let (binary, profile) = (
        input("BINARY", "tests/fixtures/flow"),
        input("PROFILE", "tests/fixtures/flow.fdata"),
    );
    let request = Request {
        binary: Some(binary),
        profiles: vec![profile],
        ..Request::default()
    };
    let mut group = criterion.benchmark_group("stage");
    group.sample_size(10);
    group.bench_function("parse", |bencher| {
        bencher.iter_with_large_drop(|| Profile::read(&request.profiles, &request.options).unwrap())
    });
    group.bench_function("symbols", |bencher| {
        bencher.iter_with_large_drop(|| {
            request
                .binary
                .as_ref()
                .map(|it| Binary::open(it, DebugSearch::default()))
        })
    });
    let cases: [(&str, &str, fn(&mut Engine)); 7] = [
        ("spawn functions and records", "load", count::plugin),
        ("decode and spawn blocks", "decode", count::plugin),
        ("attach", "attach", count::plugin),
        ("infer", "infer", count::plugin),
        (
            "infer and spawn instructions",
            "infer",
            count::instructions::plugin,
        ),
        ("dyno stats", "analyze", dyno::plugin),
        ("dyno stats and promotion", "analyze", promotion::plugin),
    ];
    for (name, stage, plugin) in cases {
        let work = |run: &Run| {
            Some(
                run.clone()
                    .analyze(0, |engine| {
                        plugin(engine.insert_resource(promotion::Options::DEFAULT))
                    })
                    .unwrap(),
            )
        };
        group.bench_function(name, |bencher| {
            bencher.iter_custom(|times| (0..times).map(|_| time_stage(&request, stage, work)).sum())
        });
    }
    let export = |run: &Run| {
        let folder = std::env::temp_dir();
        let (settings, mut kept) = (
            Settings {
                parquet: Some(&folder),
                keeps_batches: false,
                icp: &promotion::Options::DEFAULT,
                plugins: &[],
            },
            None,
        );
        export::tables(run, &settings, |world| kept = Some(world)).unwrap();
        kept
    };
    group.bench_function("export", |bencher| {
        bencher.iter_custom(|times| {
            (0..times)
                .map(|_| time_stage(&request, "export", export))
                .sum()
        })
    });
}

criterion_group!(benches, stages);
criterion_main!(benches);
