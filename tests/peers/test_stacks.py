"""Call stacks and inclusive costs, against perf, callgrind, pprof and flamegraph.pl."""

import re
import struct
from collections import Counter

import duckdb
import pytest
from support import (
    FIXTURES,
    FLOW,
    analyze,
    as_json,
    callgrind,
    dynoscope,
    rows,
    run,
)

SOURCES = FIXTURES / "stacks"
FLAMEGRAPH = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"
PERIOD = 500_000


def record_paths(folder, compiler, *flags):
    program = folder / "program"
    run(*compiler, "-O2", "-g", SOURCES / "paths.c", "-o", program)
    recording = folder / "perf.data"
    # At some addresses, perf 6.1 cannot unwind the C library.
    perf = ["setarch", "--addr-no-randomize", "perf", "record", "-qN", "-c", PERIOD]
    run(*perf, *flags, "-o", recording, program)
    return recording


def folded(*inputs):
    text = dynoscope("convert", *inputs, "--to=folded", "-o-").stdout
    paths = (line.rpartition(" ") for line in text.splitlines())
    return {path: int(cost) for path, _, cost in paths}


def inclusive_costs(database):
    query = "SELECT name, inclusive_cost FROM functions WHERE inclusive_cost > 0"
    return dict(rows(database, query))


@pytest.mark.parametrize(
    ("compiler", "method"),
    [
        (["gcc"], "dwarf,16384"),
        (["clang-22", "-fuse-ld=lld", "-static"], "dwarf,16384"),
        (["gcc", "-fno-omit-frame-pointer"], "fp"),
    ],
    ids=str,
)
def test_inclusive_costs_equal_perfs(compiler, method, tmp_path):
    flags = ["-e", "cpu-clock:u", "-m8M", f"--call-graph={method}"]
    recording = record_paths(tmp_path, compiler, *flags)
    script = ["perf", "script", "-i", recording, "--no-inline", "-F", "ip,sym"]
    theirs = Counter()
    for sample in run(*script).stdout.split("\n\n"):
        theirs.update(dict.fromkeys(sample.split()[1::2], PERIOD))

    ours = inclusive_costs(analyze(tmp_path / "out", "-p", recording))

    assert theirs["descend"] > 0
    for name in ("descend", "spin"):
        assert ours[name] == theirs[name], name


def test_unwinding_crosses_signal_frames_and_the_vdso(tmp_path):
    flags = ["-e", "cpu-clock:u", "-m8M", "--call-graph=dwarf,16384"]
    paths = folded("-p", record_paths(tmp_path, ["gcc"], *flags))

    for inner, outer in [("handler", "raise"), ("[vdso]", "main;read_clock")]:
        costs = {path: cost for path, cost in paths.items() if inner in path}
        whole = [cost for path, cost in costs.items() if outer in path]
        assert sum(whole) > 0.95 * sum(costs.values()) > 0, inner


def test_a_short_copy_of_the_stack_goes_under_a_named_root(tmp_path):
    flags = ["-e", "cpu-clock:u", "--call-graph=dwarf,512"]
    recording = record_paths(tmp_path, ["gcc"], *flags)

    recursive = [path for path in folded("-p", recording) if "descend;descend" in path]

    assert {path.split(";")[0] for path in recursive} == {"[incomplete stack]"}
    summary = dynoscope("analyze", "-p", recording, "-o", tmp_path / "out").stdout
    assert re.search(r"The callers of \d+\.\d% .*dynoscope record", summary)


def test_the_kernel_is_one_named_node(tmp_path):
    recording = tmp_path / "perf.data"
    flags = ["-e", "cpu-clock", "-c", PERIOD, "--call-graph=dwarf", "-o", recording]
    run("perf", "record", "-qN", *flags, "head", "-c20M", "/dev/urandom")
    script = run("perf", "script", "-G", "-i", recording, "-F", "ip,sym").stdout
    [(name, samples)] = Counter(script.split()[1::2]).most_common(1)

    paths = folded("-p", recording)

    hottest = [
        cost for path, cost in paths.items() if path.endswith(f"{name} [kernel]")
    ]
    assert sum(hottest) == samples * PERIOD
    assert max(path.count("[kernel]") for path in paths) == 1


def perf_record_of(kind, body):
    body += bytes(-len(body) % 8)
    return struct.pack("<IHH", kind, 2, 8 + len(body)) + body


def aarch64_recording(program, registers, stacks):
    """A perf.data in pipe mode, of a static program, with a sample for each stack."""
    ip, tid, user_registers, user_stack = 1, 2, 1 << 12, 1 << 13
    attribute = struct.pack(
        "<IIQQQ", 1, 128, 0, 1, ip | tid | user_registers | user_stack
    )
    attribute = attribute.ljust(80, b"\0") + struct.pack("<Q", (1 << 33) - 1)
    mapping = struct.pack("<IIQQQ", 1, 1, 0x400000, program.stat().st_size, 0)

    records = [
        perf_record_of(64, attribute.ljust(128, b"\0")),
        perf_record_of(1, mapping + bytes(program) + b"\0"),
    ]
    for stack in stacks:
        size = struct.pack("<Q", len(stack))
        head = registers[-8:] + struct.pack("<IIQ", 1, 1, 2)
        records.append(perf_record_of(9, head + registers + size + stack + size))
    return b"PERFILE2" + struct.pack("<Q", 16) + b"".join(records)


@pytest.mark.parametrize(
    "flag", ["-fomit-frame-pointer", "-mbranch-protection=standard"]
)
def test_aarch64_stacks_are_unwound_however_damaged(flag, tmp_path):
    program = tmp_path / "program"
    compiler = ["aarch64-linux-gnu-gcc", "-O2", "-static", flag]
    run(*compiler, SOURCES / "snapshot.c", "-o", program)
    run("sh", "-c", "qemu-aarch64 ./program > snapshot", cwd=tmp_path)
    snapshot = (tmp_path / "snapshot").read_bytes()
    registers, stack = snapshot[: 33 * 8], snapshot[33 * 8 :]
    recording = tmp_path / "perf.data"

    recording.write_bytes(aarch64_recording(program, registers, [stack]))
    [path] = folded(program, "-p", recording)

    assert path.startswith("_start;")
    assert path.endswith(";main;with_variable_frame;faulting;handler;snapshot")

    # The last is a frame record that points to itself, over and over.
    looping = (registers[29 * 8 : 30 * 8] + registers[-8:]) * 2000
    damaged = [stack[:16], stack[::-1], b"\xff" * len(stack), looping]
    recording.write_bytes(aarch64_recording(program, registers, damaged))
    paths = folded(program, "-p", recording)

    assert sum(paths.values()) == len(damaged)
    assert all(path.startswith("[incomplete stack];") for path in paths)


def test_inclusive_costs_equal_callgrinds(tmp_path):
    profile = callgrind(FLOW, tmp_path / "callgrind.out")
    flags = ["--inclusive=yes", "--threshold=100", "--auto=no"]
    listing = run("callgrind_annotate", *flags, profile).stdout
    pattern = rf"^ *([\d,]+) .*:(\w+) \[{FLOW}\]$"
    found = re.findall(pattern, listing, re.M)
    theirs = {name: int(cost.replace(",", "")) for cost, name in found}

    ours = inclusive_costs(analyze(tmp_path / "out", "-p", profile))

    for name in ("recurse", "tail_caller", "apply", "run_switch", "interpret"):
        assert ours[name] == theirs[name], name


@pytest.mark.parametrize("options", [[], ["--separate-callers=3"]], ids=str)
def test_each_way_into_a_recursion_keeps_its_measured_cost(options, tmp_path):
    run("gcc", "-O1", SOURCES / "mutual.c", "-o", tmp_path / "program")
    profile = callgrind(tmp_path / "program", tmp_path / "callgrind.out", *options)

    nodes = as_json("tree", "-p", profile, "--function=main")["nodes"]

    measured = inclusive_costs(analyze(tmp_path / "out", "-p", profile))
    in_tree = {node.get("demangled"): node["inclusive_cost"] for node in nodes}
    for name in ("from_even", "from_odd"):
        assert in_tree[name] == measured[name], name
    assert measured["from_even"] == pytest.approx(2 * measured["from_odd"], rel=0.01)


def test_functions_of_one_name_stay_apart():
    inputs = [FLOW, "-p", FIXTURES / "flow.fdata"]

    done = dynoscope("tree", *inputs, "--function=helper", status=1)

    assert len(re.findall(r"helper \[0x\w+\]", done.stderr)) == 2


@pytest.fixture(scope="module")
def ordinary(tmp_path_factory):
    """An exact recording of C++, in several binaries and with much inlining."""
    folder = tmp_path_factory.mktemp("ordinary")
    source = FIXTURES / "awkward/ordinary.cpp"
    run("g++", "-O2", "-g", source, "-o", folder / "program")
    return callgrind(folder / "program", folder / "callgrind.out")


def test_pprof_gives_our_figures(ordinary, tmp_path):
    output = tmp_path / "profile.pb.gz"
    dynoscope("convert", "-p", ordinary, "--to=pprof", "-o", output)

    top = run("go", "tool", "pprof", "-top", "-nodefraction=0", output).stdout

    pattern = r"^ *(\d+) +\S+% +\S+% +(\d+) +\S+% +(.*?)(?: \(\S*inline\))?$"
    found = re.findall(pattern, top, re.M)
    theirs = {name: (int(flat), int(whole)) for flat, whole, name in found}
    own, inclusive = Counter(), Counter()
    for path, cost in folded("-p", ordinary).items():
        own[path.split(";")[-1]] += cost
        inclusive.update(dict.fromkeys(path.split(";"), cost))
    assert theirs == {name: (own[name], cost) for name, cost in inclusive.items()}
    assert "(inline)" in top
    total = as_json("tree", "-p", ordinary)["paths"]["total_cost"]
    assert f"of {total} total" in top


def test_flamegraph_draws_folded_stacks(ordinary):
    stacks = dynoscope("convert", "-p", ordinary, "--to=folded", "-o-").stdout

    drawn = run("perl", FLAMEGRAPH, input=stacks)

    total = as_json("tree", "-p", ordinary)["paths"]["total_cost"]
    assert drawn.stderr == ""
    assert f"all ({total:,} samples" in drawn.stdout
    assert "main (" in drawn.stdout


@pytest.mark.parametrize(
    "flags", [[], ["-fPIC", "-fno-plt", "-Wl,--no-relax"]], ids=str
)
def test_a_byte_before_a_call_is_not_taken_for_its_prefix(flags, tmp_path):
    prefixes = [0x2E, 0x3E, 0x48, 0x66, 0x67, 0xF2]
    calls = "".join(f'asm volatile("test ${byte}, %al"); spin();' for byte in prefixes)
    source, program = tmp_path / "calls.c", tmp_path / "calls"
    source.write_text(
        "void spin(void) { for (volatile int n = 0; n < 10000000; n++); }"
        f"int main(void) {{ {calls} }}"
    )
    run(
        "gcc",
        "-O1",
        "-fno-inline",
        "-fno-ipa-pure-const",
        *flags,
        source,
        "-o",
        program,
    )
    listing = run("objdump", "--disassemble=main", program).stdout
    expected = {int(at, 16) for at in re.findall(r"^ *(\w+):.*\tcall", listing, re.M)}

    dynoscope("record", "-o", tmp_path / "out", "--", program)

    query = (
        f"SELECT address FROM '{tmp_path}/out/stacks.parquet' WHERE function = 'main'"
    )
    sites = duckdb.sql(f"{query} AND self_cost = 0").fetchall()
    assert len(expected) == len(prefixes)
    assert {address for (address,) in sites} == expected
