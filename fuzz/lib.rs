//! Runs a binary and a profile from memory through decoding, inference, promotion and BOLT's view.

use std::sync::Once;

use dynoscope_systems::analysis::promotion;
use dynoscope_systems::core::file::Input;
use dynoscope_systems::run::{Request, Run};
use dynoscope_systems::{bolt, cfg};

pub const BINARY: &[u8] = include_bytes!("../tests/fixtures/flow");
pub const PROFILE: &[u8] = include_bytes!("../tests/fixtures/flow.fdata");

/// `start` goes before the profile, so that it reaches one parser.
pub fn analyze(binary: &[u8], start: &[u8], profile: &[u8]) {
    static POOL: Once = Once::new();
    POOL.call_once(|| {
        rayon::ThreadPoolBuilder::new()
            .num_threads(1)
            .use_current_thread()
            .build_global()
            .unwrap()
    });
    let input = |name: &str, bytes: Vec<u8>| Input {
        path: name.into(),
        contents: Some(bytes.into()),
    };
    let (binary, profiles) = (
        Some(input("flow", binary.to_vec())),
        vec![input("profile", [start, profile].concat())],
    );
    let request = Request {
        binary,
        profiles,
        all: true,
        force: true,
        ..Request::default()
    };
    // An error is a fine outcome. A panic, a hang or running out of memory is a finding.
    let world = Run::open(&request, &|_| {}).and_then(|run| {
        run.analyze(0, |engine| {
            engine
                .insert_resource(promotion::Options::DEFAULT)
                .require(promotion::plugin)
                .require(dynoscope_systems::analysis::loops::plugin);
            engine
                .require(bolt::icp::plugin)
                .require(dynoscope_systems::emit::perf2bolt::plugin);
        })
    });
    if let Ok(world) = world {
        dynoscope_systems::emit::perf2bolt::contents(&world)(&mut std::io::sink()).unwrap();
    }
}
