//! Says how to get names for generated code that has none.

use crate::binary::Binary;
use crate::core::Diagnostic;
use crate::core::counts::total;
use crate::profile::model::paths::StackTree;

const NOTABLE_SHARE: f64 = 0.02;

/// How a runtime's file name starts, and how to have it write a perf map.
const RUNTIMES: [(&str, &str); 14] = [
    (
        "node",
        "run node with --perf-basic-prof --interpreted-frames-native-stack",
    ),
    (
        "libnode",
        "run node with --perf-basic-prof --interpreted-frames-native-stack",
    ),
    ("deno", "run deno with --v8-flags=--perf-basic-prof"),
    (
        "libjvm",
        "run java with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit -XX:+PreserveFramePointer",
    ),
    ("libcoreclr", "set DOTNET_PerfMapEnabled=1"),
    ("mono", "run mono with --jitmap"),
    ("beam", "run erl with +JPperf map"),
    ("ruby", "run ruby with --yjit-perf"),
    ("libruby", "run ruby with --yjit-perf"),
    ("opcache", "run php with -d opcache.jit_debug=16"),
    ("luajit", "build LuaJIT with -DLUAJIT_USE_PERFTOOLS"),
    ("libluajit", "build LuaJIT with -DLUAJIT_USE_PERFTOOLS"),
    ("wasmtime", "run wasmtime with --profile=perfmap"),
    ("qemu-", "run qemu with -perfmap"),
];

pub fn warning(stacks: &StackTree, generated_space: u32, files: &[Binary]) -> Option<Diagnostic> {
    let mut whole = 0.0;
    let mut unnamed = 0.0;
    for node in stacks.iter() {
        let cost = total(node.value.iter().map(|(_, cost)| cost)) as f64;
        whole += cost;
        if node.key.location.space == generated_space && node.key.label.is_none() {
            unnamed += cost;
        }
    }
    if unnamed <= NOTABLE_SHARE * whole {
        return None;
    }

    let has_run = |start: &str| files.iter().any(|file| file.file_name().starts_with(start));
    let known = RUNTIMES.iter().find(|(start, _)| has_run(start));
    let remedy = known.map_or("have its runtime write /tmp/perf-PID.map", |(_, remedy)| {
        remedy
    });
    let percent = 100.0 * unnamed / whole;
    let message =
        format!("{percent:.1}% of the cost is in generated code that has no names; {remedy}");
    Some(Diagnostic::warning("unnamed_code", message))
}
