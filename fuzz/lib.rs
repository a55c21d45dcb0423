//! Runs a binary and a profile through decoding, inference and the analyses.

use std::env;
use std::sync::Once;

use dynoscope_systems::analysis::{loops, own_lines, promotion};
use dynoscope_systems::binary::Binary;
use dynoscope_systems::bolt;
use dynoscope_systems::core::Finished;
use dynoscope_systems::core::file::{Bytes, Input};
use dynoscope_systems::core::{Engine, Result};
use dynoscope_systems::emit::perf2bolt::{self, Fdata};
use dynoscope_systems::emit::sample_profile::{self, SampleFormat};
use dynoscope_systems::run::{Request, Run};

pub const BINARY: &[u8] = include_bytes!("../tests/fixtures/flow");
pub const PROFILE: &[u8] = include_bytes!("../tests/fixtures/flow.fdata");

/// `start` goes before the profile, so that it reaches one parser.
pub fn analyze(binary: &[u8], start: &[u8], profile: &[u8]) {
    let profile = [start, profile].concat();
    analyze_files(
        in_memory("flow", binary.to_vec()),
        in_memory("profile", profile),
    );
}

pub fn analyze_files(binary: Input, profile: Input) {
    use_one_thread();
    let request = Request {
        binary: Some(binary),
        profiles: vec![profile],
        all: true,
        force: true,
        ..Request::default()
    };

    // An error is a fine outcome. A panic, a hang or running out of memory is a finding.
    let world = Run::open(&request, &|_| {})
        .and_then(|run| run.analyze_together(require_analyses, write_fdata));
    drop(world);
}

fn write_fdata(world: Finished) -> Result<()> {
    let write = world.get::<Fdata>().contents();
    write(&mut std::io::sink()).unwrap();
    Ok(())
}

fn require_analyses(engine: &mut Engine, _: Option<&Binary>) -> Result<()> {
    engine
        .require(own_lines::plugin)
        .require(promotion::plugin)
        .require(loops::plugin)
        .require(bolt::icp::plugin)
        .require(perf2bolt::plugin)
        .insert_resource(SampleFormat::Llvm);
    if env::var_os("FUZZ_INLINE_TREE").is_some() {
        // It fails the run without debug information, which would hide the analyses after it.
        engine.require(sample_profile::plugin);
    }
    Ok(())
}

/// The file name of a table, and its contents.
pub fn split_table(input: &[u8]) -> Option<(&[u8], &[u8])> {
    let end = input.iter().position(|byte| *byte == b'\n')?;
    Some((&input[..end], &input[end + 1..]))
}

pub fn use_one_thread() {
    static POOL: Once = Once::new();
    POOL.call_once(|| {
        rayon::ThreadPoolBuilder::new()
            .num_threads(1)
            .use_current_thread()
            .build_global()
            .unwrap()
    });
}

fn in_memory(name: &str, bytes: Vec<u8>) -> Input {
    Input {
        path: name.into(),
        contents: Some(Bytes::Held(bytes.into())),
    }
}
