"""Promotion, BOLT's view and merging, against llvm-bolt and merge-fdata themselves."""

import json
import re
import shlex
import shutil
from collections import Counter

import pytest
from support import (
    ANY_STATUS,
    DEMO,
    FIXTURES,
    FLOW,
    analyze,
    as_json,
    callgrind,
    convert_to_fdata,
    dynoscope,
    record_exactly,
    run,
    single_value,
    trace,
    truth,
)

# In shapes.cpp, these are the counts of the virtual call's and the switch's top target.
CALLS_TO_CIRCLE = 18_000
JUMPS_TO_FIRST_CASE = 3_800

LOW_THRESHOLDS = [
    "--icp-calls-total-percent-threshold=1",
    "--icp-jt-total-percent-threshold=1",
    "--icp-jt-remaining-percent-threshold=9",
]


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    """The demo, linked at a fixed address so that its jump table holds addresses."""
    binary = tmp_path_factory.mktemp("shapes") / "shapes"
    flags = ["-O2", "-fno-pie", "-no-pie", "-fno-rtti", "-Wl,--emit-relocs"]
    run("g++", *flags, f"{DEMO}.cpp", "-o", binary)
    return binary


@pytest.fixture(scope="module")
def shapes_profile(shapes):
    """An exact profile of `shapes`, as an .fdata file."""
    recording = callgrind(shapes, shapes.parent / "callgrind.out")
    return convert_to_fdata(shapes, recording, shapes.with_suffix(".fdata"))


def llvm_bolt_report(binary, profile, *options):
    """What llvm-bolt prints with --dyno-stats, whether or not it then succeeds."""
    arguments = [binary, "-o", "/dev/null", "-data", profile, "--dyno-stats", *options]
    return run("llvm-bolt-22", *arguments, status=ANY_STATUS).stdout


def decisions(report):
    """The lines about promotion, without BOLT's internal labels and positions."""
    lines = re.findall(r"^BOLT-INFO: (ICP .*|  \S+, calls = .*)$", report, re.M)
    return [re.sub(r" @ \d+ in [\w.]+|\.L\w+(?=, calls)", "", line) for line in lines]


def indirect_transfers(report):
    """The counts of indirect calls and table jumps, before and then after promotion."""
    counts = re.findall(r"(\d+) : (indirect calls|taken jump table branches)", report)
    before = counts[:2]
    # A report with only one table of counters says that nothing changed.
    after = counts[2:4] or before
    return before + after


def assert_same_promotion(binary, profile, *options):
    """Compares `icp --bolt` with llvm-bolt, and returns our report."""
    theirs = llvm_bolt_report(binary, profile, "-v=1", "--no-threads", *options)
    ours = dynoscope("icp", binary, "-p", profile, "--bolt", *options).stdout

    assert decisions(theirs) != []
    assert decisions(ours) == decisions(theirs)
    assert indirect_transfers(ours) == indirect_transfers(theirs)
    return ours


@pytest.mark.parametrize(
    "options",
    [
        ["--icp=all"],
        ["--icp=calls", "--icp-topn=2", *LOW_THRESHOLDS],
        ["--icp=jump-tables"],
        ["--icp=jump-tables", "--icp-jt-targets"],
        ["--icp=all", "--icp-use-mp", "--icp-mp-threshold=2", "--icp-jt-targets"],
        ["--icp=all", "--icp-use-mp"],
        ["--icp=all", "--icp-mp-threshold=60"],
        ["--icp=all", "--icp-top-callsites=0", "--execution-count-threshold=5000"],
        ["--icp=calls", "--icp-inline"],
        ["--icp=all", "--icp-funcs=_Z9transformil"],
    ],
    ids=" ".join,
)
def test_each_mode_decides_as_llvm_bolt(shapes, shapes_profile, options):
    assert_same_promotion(shapes, shapes_profile, *options)


def test_memory_records_eliminate_loads_and_choose_indices(
    shapes, shapes_profile, tmp_path
):
    branches = shapes_profile.read_text()
    call_pattern = r"^1 (_Z10total\S+ \w+) 1 _ZNK6Circle"
    jump_pattern = (
        rf"^1 (_Z9transformil \w+) 1 _Z9transformil \w+ \d+ {JUMPS_TO_FIRST_CASE}"
    )
    call_site = re.search(call_pattern, branches, re.M)[1]
    jump_site = re.search(jump_pattern, branches, re.M)[1]
    table = "JUMP_TABLE/_Z9transformil.0"
    memory_records = (
        f"4 {jump_site} 4 {table} 10 90\n"
        f"4 {jump_site} 4 {table} 0 10\n"
        f"4 {call_site} 4 _ZTV6Circle 10 900\n"
    )
    profile = tmp_path / "memory.fdata"
    profile.write_text(branches + memory_records)

    report = assert_same_promotion(shapes, profile, "--icp=all")

    assert "loads eliminated = 100.0%" in report
    assert "use hot indices = 100.0%" in report


def measure_indirect_branches(binary):
    """Callgrind's count of the indirect branches of the whole process."""
    profile = callgrind(binary, binary.with_suffix(".callgrind")).read_text()
    events = re.search(r"^events: (.*)$", profile, re.M)[1].split()
    totals = re.search(r"^totals: (.*)$", profile, re.M)[1].split()
    return int(totals[events.index("Bi")])


def test_the_predicted_drop_is_what_callgrind_measures_after_llvm_bolt(
    shapes, shapes_profile, tmp_path
):
    plan = as_json("icp", shapes, "-p", shapes_profile)
    predicted = sum(
        plan["before"][counter] - plan["after"][counter]
        for counter in ("indirect_calls", "jump_table_branches")
    )

    # The two names are equally long, so that both processes start up alike.
    plain = tmp_path / "plain"
    promoted = tmp_path / "fancy"
    report = dynoscope("icp", shapes, "-p", shapes_profile).stdout
    suggested_arguments = re.search(r"^  llvm-bolt (.*)$", report, re.M)[1]
    run("llvm-bolt-22", *shlex.split(suggested_arguments))
    shutil.copy(f"{shapes}.bolt", promoted)
    run("llvm-bolt-22", shapes, "-o", plain, "-data", shapes_profile)
    measured = measure_indirect_branches(plain) - measure_indirect_branches(promoted)

    assert predicted == measured
    assert predicted == CALLS_TO_CIRCLE + JUMPS_TO_FIRST_CASE


def transfers_by_function(plan, key="executions"):
    transfers = Counter()
    for site in plan["sites"]:
        transfers[site["function"]] += site[key]
    return transfers


FIXED = "-fno-pie -no-pie"


@pytest.mark.parametrize("options", [(), ("--icp-jt-targets",)], ids=" ".join)
@pytest.mark.parametrize(
    "build",
    [
        f"gcc -O2 {FIXED} -Wl,--emit-relocs",
        f"gcc -O0 {FIXED} -Wl,--emit-relocs",
        f"clang-22 -O2 {FIXED} -Wl,--emit-relocs",
        f"clang-22 -O2 {FIXED}",
        "gcc -O2 -no-pie -Wl,--emit-relocs",
        "gcc -O2 -Wl,--emit-relocs",
    ],
)
def test_each_kind_of_site_is_as_direct_after_llvm_bolt_as_predicted(
    build, options, tmp_path
):
    binary, rewritten = tmp_path / "sites", tmp_path / "rewritten"
    run(*build.split(), FIXTURES / "sites.c", "-o", binary)
    recording = record_exactly(binary, tmp_path)
    profile = convert_to_fdata(binary, recording, tmp_path / "sites.fdata")

    plan = as_json("icp", binary, "-p", profile, *options)
    run(
        "llvm-bolt-22", binary, "-o", rewritten, "-data", profile, *plan["bolt_options"]
    )
    after = as_json("icp", rewritten, "-p", record_exactly(rewritten, tmp_path))

    measured = transfers_by_function(plan) - transfers_by_function(after)
    assert +transfers_by_function(plan, "bolt_promoted_executions") == measured
    for site in plan["sites"]:
        if site["promoted"] and not plan["bolt_caveat"]:
            is_missed = measured[site["function"]] == 0
            assert (site["bolt_obstacle"] is not None) == is_missed, site


def test_a_table_that_is_read_before_its_jump_fails_as_in_llvm_bolt(tmp_path):
    binary = tmp_path / "sites"
    run("gcc", "-O0", *FIXED.split(), FIXTURES / "sites.c", "-o", binary)
    recording = record_exactly(binary, tmp_path)
    profile = convert_to_fdata(binary, recording, tmp_path / "sites.fdata")

    options = ("--icp=jump-tables", "--icp-top-callsites=0")
    report = assert_same_promotion(binary, profile, *options)

    assert "unable to generate promoted call code" in report


def test_a_rewritten_binary_is_analysed_like_any_other(
    shapes, shapes_profile, tmp_path
):
    rewritten = tmp_path / "shapes"
    options = [
        "--icp=calls",
        "--reorder-blocks=ext-tsp",
        "--split-functions",
        "--split-all-cold",
    ]
    run("llvm-bolt-22", shapes, "-o", rewritten, "-data", shapes_profile, *options)
    trace(rewritten)

    analyze(tmp_path / "old", shapes, "-p", shapes_profile)
    new = analyze(tmp_path / "new", rewritten, "-p", f"{rewritten}.preagg")
    diff = as_json(
        "diff", tmp_path / "old", tmp_path / "new", "--sort-by=indirect_calls"
    )

    executions = single_value(new, "SELECT sum(executions) FROM instructions")
    cold_parts = "SELECT count(*) FROM functions WHERE kind = 'cold_part'"
    assert executions == sum(truth(rewritten).values())
    assert single_value(new, cold_parts) > 0
    assert single_value(new, "SELECT binary_id != build_id FROM binaries") is True

    [changed] = diff["functions"]
    assert changed["name"] == "total_area(Shape* const*, int)"
    assert changed["change"] == -CALLS_TO_CIRCLE


def counter_lines(report):
    """The lines of the first table of counters. Later tables add a change in ()."""
    return re.findall(r"^ +\d+ : [^(\n]*$", report, re.M)


@pytest.mark.parametrize("event", ["cycles", "branches", "cpu-clock"])
def test_plain_samples_are_normalised_as_llvm_bolt_does(event, tmp_path):
    lines = [f"S {address:x} {count}\n" for address, count in truth(FLOW).items()]
    samples = tmp_path / "samples"
    samples.write_text(f"E {event}\n" + "".join(lines))
    profile = convert_to_fdata(FLOW, samples, tmp_path / "samples.fdata")

    ours = dynoscope("stats", FLOW, "-p", profile, "--bolt").stdout
    theirs = llvm_bolt_report(FLOW, profile)

    assert counter_lines(theirs) != []
    assert counter_lines(ours) == counter_lines(theirs)


def test_merge_equals_merge_fdata(tmp_path):
    names = ["flow.fdata", "flow-arm64.fdata", "flow.fdata"]
    inputs = [FIXTURES / name for name in names]

    dynoscope("merge", *inputs, "-o", tmp_path / "sum")
    ours = (tmp_path / "sum").read_text()
    theirs = run("merge-fdata-22", *inputs).stdout

    assert sorted(ours.splitlines()) == sorted(theirs.splitlines())


def instructions_by_llvm_bolt(profile):
    report = llvm_bolt_report(FLOW, profile)
    return int(re.search(r"(\d+) : executed instructions", report)[1])


def test_llvm_bolt_reads_merged_yaml(tmp_path):
    profile = FIXTURES / "flow.yaml"
    merged = tmp_path / "sum.yaml"

    dynoscope("merge", profile, profile, "-o", merged)

    once = instructions_by_llvm_bolt(profile)
    assert once > 0
    assert instructions_by_llvm_bolt(merged) == 2 * once


def test_yaml_that_llvm_bolt_writes_attaches_whole_from_a_pipe(
    shapes, shapes_profile, tmp_path
):
    yaml = tmp_path / "shapes.yaml"
    llvm_bolt_report(shapes, shapes_profile, "-w", yaml)

    piped = dynoscope("stats", shapes, "-p", "-", "--json", input=yaml.read_text())

    ours = json.loads(piped.stdout)
    direct = as_json("stats", shapes, "-p", shapes_profile)
    assert ours["profile"]["attached_share"] == 1
    for counter in ("jump_table_branches", "conditional_branches_taken"):
        assert ours["counters"][counter] == direct["counters"][counter], counter
