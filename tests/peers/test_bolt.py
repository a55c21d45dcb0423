"""Promotion and BOLT's view against llvm-bolt itself."""

import re
import shlex
import shutil

import pytest
from support import DEMO, FIXTURES, analyze, as_json, callgrind, dynoscope, rows, run

LOW = [
    "--icp-calls-total-percent-threshold=1",
    "--icp-jt-total-percent-threshold=1",
    "--icp-jt-remaining-percent-threshold=9",
]


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    """The demo at a fixed address, so that its jump table holds addresses; with an exact profile."""
    folder = tmp_path_factory.mktemp("shapes")
    binary = folder / "shapes"
    run("g++", "-O2", "-fno-pie", "-no-pie", "-fno-rtti", "-Wl,--emit-relocs", f"{DEMO}.cpp", "-o", binary)
    dynoscope(
        "convert", binary, "-p", callgrind(binary, folder / "callgrind.out"), "--to", "fdata", "-o", f"{binary}.fdata"
    )
    return binary


def llvm_bolt(binary, profile, *options):
    return run(
        "llvm-bolt-22", binary, "-o", "/dev/null", "-data", profile, "--dyno-stats", *options, status=None
    ).stdout


def decisions(text):
    """The lines about promotion, without BOLT's internal labels and positions."""
    lines = re.findall(r"^BOLT-INFO: (ICP .*|  \S+, calls = .*)$", text, re.M)
    return [re.sub(r" @ \d+ in [\w.]+|\.L\w+(?=, calls)", "", line) for line in lines]


def indirect_transfers(text):
    return re.findall(r"(\d+) : (indirect calls|taken jump table branches)", text)


def assert_same_promotion(binary, profile, *options):
    theirs = llvm_bolt(binary, profile, "-v=1", "--no-threads", *options)
    ours = dynoscope("icp", binary, "-p", profile, "--bolt", *options).stdout
    assert decisions(ours) == decisions(theirs) != []
    before_and_after = indirect_transfers(ours)
    assert (before_and_after * 2)[:4] == (indirect_transfers(theirs) * 2)[:4]
    return ours


@pytest.mark.parametrize(
    "options",
    [
        ["--icp=all"],
        ["--icp=calls", "--icp-topn=2", *LOW],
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
def test_each_mode_decides_as_llvm_bolt(shapes, options):
    assert_same_promotion(shapes, f"{shapes}.fdata", *options)


def test_memory_records_eliminate_loads_and_choose_indices(shapes, tmp_path):
    branches = shapes.with_suffix(".fdata").read_text()
    call = re.search(r"^1 (_Z10total\S+ \w+) 1 _ZNK6Circle", branches, re.M)[1]
    jump = re.search(r"^1 (_Z9transformil \w+) 1 _Z9transformil \w+ \d+ 3800", branches, re.M)[1]
    table = "JUMP_TABLE/_Z9transformil.0"
    profile = tmp_path / "memory.fdata"
    profile.write_text(f"{branches}4 {jump} 4 {table} 10 90\n4 {jump} 4 {table} 0 10\n4 {call} 4 _ZTV6Circle 10 900\n")
    report = assert_same_promotion(shapes, profile, "--icp=all")
    assert "loads eliminated = 100.0%" in report and "use hot indices = 100.0%" in report


def test_the_predicted_drop_is_what_callgrind_measures_after_llvm_bolt(shapes, tmp_path):
    arguments = ("icp", shapes, "-p", f"{shapes}.fdata")
    plan = as_json(*arguments)
    command = shlex.split(re.search(r"^  llvm-bolt (.*)$", dynoscope(*arguments).stdout, re.M)[1])
    run("llvm-bolt-22", *command)

    def indirect_branches(binary):
        """callgrind's own count, for the whole process."""
        totals = re.search(r"^totals: (.*)$", callgrind(binary, tmp_path / "out").read_text(), re.M)[1]
        return int(totals.split()[3])

    run("llvm-bolt-22", shapes, "-o", tmp_path / "plain", "-data", f"{shapes}.fdata")
    shutil.copy(f"{shapes}.bolt", tmp_path / "fancy")
    predicted = sum(plan["before"][name] - plan["after"][name] for name in ("indirect_calls", "jump_table_branches"))
    assert indirect_branches(tmp_path / "plain") - indirect_branches(tmp_path / "fancy") == predicted == 18_000 + 3_800


def test_a_rewritten_binary_is_analysed_like_any_other(shapes, tmp_path):
    rewritten = tmp_path / "shapes"
    options = ["--icp=calls", "--reorder-blocks=ext-tsp", "--split-functions", "--split-all-cold"]
    run("llvm-bolt-22", shapes, "-o", rewritten, "-data", f"{shapes}.fdata", *options)
    run("python3", FIXTURES / "trace.py", "shapes", shutil.which("qemu-x86_64"), cwd=tmp_path)
    new = analyze(tmp_path / "new", rewritten, "-p", tmp_path / "shapes.preagg")
    executed = sum(int(line.split()[1]) for line in (tmp_path / "shapes.truth").read_text().splitlines())
    assert rows(new, "SELECT sum(executions) FROM instructions") == [(executed,)]
    assert rows(new, "SELECT count(*) > 0 FROM functions WHERE kind = 'cold_part'") == [(True,)]
    assert rows(new, "SELECT binary_id != build_id FROM binaries") == [(True,)]
    analyze(tmp_path / "old", shapes, "-p", f"{shapes}.fdata")
    diff = as_json("diff", tmp_path / "old", tmp_path / "new", "--sort-by=indirect_calls")
    assert [(it["name"], it["change"]) for it in diff["functions"]] == [("total_area(Shape* const*, int)", -18_000)]


@pytest.mark.parametrize("event", ["cycles", "branches", "cpu-clock"])
def test_plain_samples_are_normalised_as_llvm_bolt_does(event, tmp_path):
    lines = map(str.split, (FIXTURES / "flow.truth").read_text().splitlines())
    (tmp_path / "samples").write_text(f"E {event}\n" + "".join(f"S {at} {count}\n" for at, count, _ in lines))
    dynoscope("convert", FIXTURES / "flow", "-p", tmp_path / "samples", "--to", "fdata", "-o", tmp_path / "p.fdata")
    ours = dynoscope("stats", FIXTURES / "flow", "-p", tmp_path / "p.fdata", "--bolt").stdout
    tables = [
        re.findall(r"^ +\d+ : [^(\n]*$", text, re.M)
        for text in (ours, llvm_bolt(FIXTURES / "flow", tmp_path / "p.fdata"))
    ]
    assert tables[0] == tables[1] != []


def test_merge_equals_merge_fdata(tmp_path):
    inputs = [FIXTURES / "flow.fdata", FIXTURES / "flow-arm64.fdata", FIXTURES / "flow.fdata"]
    dynoscope("merge", *inputs, "-o", tmp_path / "sum")
    assert sorted((tmp_path / "sum").read_text().splitlines()) == sorted(
        run("merge-fdata-22", *inputs).stdout.splitlines()
    )


def test_llvm_bolt_reads_merged_yaml(tmp_path):
    dynoscope("merge", FIXTURES / "flow.yaml", FIXTURES / "flow.yaml", "-o", tmp_path / "sum.yaml")
    once, twice = (llvm_bolt(FIXTURES / "flow", profile) for profile in (FIXTURES / "flow.yaml", tmp_path / "sum.yaml"))
    counts = [int(re.search(r"(\d+) : executed instructions", text)[1]) for text in (once, twice)]
    assert counts[1] == 2 * counts[0] > 0
