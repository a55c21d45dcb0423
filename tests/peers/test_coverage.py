"""Coverage files, against genhtml and the consistency rules of lcov 2."""

from dataclasses import dataclass, field

import pytest
from support import FIXTURES, callgrind, dynoscope, line_marked, run

ORDINARY = FIXTURES / "awkward/ordinary.cpp"
DISCARDING = ["-ffunction-sections", "-Wl,--gc-sections"]


@dataclass
class FileCoverage:
    line_hits: dict = field(default_factory=dict)
    # Functions that start on one line are aliases of one another to lcov.
    hits_by_first_line: dict = field(default_factory=dict)
    branch_hits_by_line: dict = field(default_factory=dict)


def read_coverage(path):
    files = {}
    for record in path.read_text().splitlines():
        tag, _, rest = record.partition(":")
        number, _, name = rest.partition(",")
        if tag == "SF":
            file = files[rest] = FileCoverage()
            first_lines = {}
        elif tag == "FN":
            first_lines[name] = int(number)
            file.hits_by_first_line[int(number)] = 0
        elif tag == "FNDA":
            file.hits_by_first_line[first_lines[name]] += int(number)
        elif tag == "DA":
            file.line_hits[int(number)] = int(name)
        elif tag == "BRDA":
            taken = rest.rpartition(",")[2].replace("-", "0")
            file.branch_hits_by_line.setdefault(int(number), []).append(int(taken))
    return files


def inconsistencies(file):
    """Yields what lcov 2 would refuse. To it, a function ends where the next starts."""
    starts = sorted(file.hits_by_first_line)
    for start, end in zip(starts, [*starts[1:], float("inf")], strict=False):
        hits = [hits for line, hits in file.line_hits.items() if start <= line < end]
        if not hits or any(hits) != bool(file.hits_by_first_line[start]):
            yield f"the function on line {start} and its lines disagree"

    for line, branch_hits in file.branch_hits_by_line.items():
        if line not in file.line_hits or any(branch_hits) != bool(file.line_hits[line]):
            yield f"line {line} and its branches disagree"


@pytest.mark.parametrize(
    "compiler",
    [
        ["g++", "-O0"],
        ["g++", "-O2"],
        ["g++", "-O3", "-fuse-ld=mold"],
        ["clang++-22", "-O2", "-fuse-ld=lld"],
    ],
    ids=" ".join,
)
def test_coverage_of_ordinary_cpp_is_consistent(compiler, tmp_path):
    program = tmp_path / "program"
    run(*compiler, "-gdwarf-4", *DISCARDING, ORDINARY, "-o", program)
    profile = callgrind(program, tmp_path / "callgrind.out")

    dynoscope("functions", program, "-p", profile, "--lcov", tmp_path / "info")

    files = read_coverage(tmp_path / "info")
    found = {path: list(inconsistencies(file)) for path, file in files.items()}
    assert found == {path: [] for path in files}
    line_hits = files[str(ORDINARY)].line_hits
    assert line_hits[line_marked(ORDINARY, "RAN")] >= 50
    assert line_marked(ORDINARY, "DISCARDED") not in line_hits


def test_genhtml_renders_coverage(tmp_path):
    coverage = tmp_path / "flow.info"
    html = tmp_path / "html"
    dynoscope("functions", "flow", "-p", "flow.fdata", "--lcov", coverage, cwd=FIXTURES)

    done = run("genhtml", "--branch-coverage", coverage, "-o", html, cwd=FIXTURES)

    # flow.c has 16 functions and other.c has 2. All but `never_called` ran, and
    # neither did the inlined `atoi`.
    assert "(17 of 19 functions)" in done.stdout
    assert "branches)" in done.stdout
    assert (html / "index.html").exists()
