"""Gates with a scope, and recordings that repeat. In gate.c, `parse` is 5% of the run,
and -DSLOWER adds 3% to it."""

import json
import os
import re
import shutil
import textwrap

import numpy
import pytest
from support import (
    FIXTURES,
    FLOW,
    PROGRAM,
    ROOT,
    analyze,
    dynoscope,
    line_marked,
    open_folder,
    rows,
    run,
    single_value,
)

SOURCE = FIXTURES / "gate.c"
TRIPPED = 3
UNCHANGED_RUNS = 20


def build(folder, *flags):
    folder.mkdir(exist_ok=True)
    run("gcc", "-O2", "-g", *flags, SOURCE, "-o", folder / "gate")
    return folder


def record(folder, output, *options, command=("./gate", 200), **run_options):
    options = ("--exact", "--clean-env", *options, "-o", output)
    dynoscope("record", *options, "--", *command, cwd=folder, **run_options)
    return output


def diff(*arguments, status=0):
    return json.loads(dynoscope("diff", *arguments, "--json", status=status).stdout)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    old = record(build(folder / "base"), folder / "old")
    return old, record(build(folder / "slower", "-DSLOWER"), folder / "new")


def test_an_exact_gate_trips_on_one_function_and_names_the_line(runs):
    gate = ("--fail-above", "inclusive_cost=2")
    diff(*runs, *gate)

    result = diff(*runs, "--function", "^parse$", *gate, status=TRIPPED)

    cost = result["costs"]["inclusive_cost"]
    whole = diff(*runs)["costs"]["self_cost"]
    assert 0.04 < cost["old"] / whole["old"] < 0.06
    assert 0.025 < cost["change"] / cost["old"] < 0.04
    assert cost["change"] == whole["change"]
    assert result["paths"][0]["functions"][-2:] == ["parse", "spin"]
    assert sum(line["change"] for line in result["lines"]) == cost["change"]
    assert line_marked(SOURCE, "slower") in [line["line"] for line in result["lines"]]


def test_unchanged_runs_count_the_same_from_any_folder_and_shell(runs, tmp_path):
    old, _ = runs
    for number in range(UNCHANGED_RUNS):
        folder = tmp_path / ("deep" * (number + 1))
        shutil.copytree(old.parent / "base", folder)
        environment = {**os.environ, "NOISE": "x" * 37 * number, f"VAR{number}": ""}
        new = record(folder, tmp_path / "new", env=environment)

        scoped = ("--function", "^parse$", "--fail-above", "inclusive_cost=0")
        assert diff(old, new, *scoped)["costs"]["self_cost"]["change"] == 0
        assert diff(old, new)["counters"]["instructions"]["change"] == 0


def test_the_environment_changes_the_counts_of_a_plain_recording(runs, tmp_path):
    totals = set()
    for variables in ({}, {f"VAR{number}": "" for number in range(9)}):
        options = {"cwd": runs[0].parent / "base", "env": {**os.environ, **variables}}
        dynoscope("record", "--exact", "-o", tmp_path, "./gate", **options)
        query = "SELECT sum(self_cost) FROM binaries"
        totals.add(single_value(open_folder(tmp_path), query))
    assert len(totals) == 2


def test_per_call_and_shares_compare_runs_of_unlike_length(runs, tmp_path):
    old, _ = runs
    longer = record(old.parent / "base", tmp_path / "longer", command=("./gate", 400))
    scoped = (old, longer, "--function", "^parse$", "--fail-above")

    diff(*scoped, "self_cost=50", status=TRIPPED)
    per_call = diff(*scoped, "self_cost=0", "--per", "parse")["costs"]["self_cost"]
    share = diff(*scoped, "self_cost=5", "--shares")["costs"]["self_cost"]

    query = "SELECT self_cost FROM functions WHERE name = 'parse'"
    cost = single_value(open_folder(old), query)
    assert per_call["old"] == per_call["new"] == cost / 200
    assert share["old"] == cost / diff(old, old)["costs"]["self_cost"]["old"]


def test_functions_that_call_each_other_count_once(runs):
    old, _ = runs
    query = "SELECT inclusive_cost FROM functions WHERE name = 'main'"

    result = diff(old, old, "--binary", "gate", "--function", "^(main|parse|fib)$")

    expected = single_value(open_folder(old), query)
    assert result["costs"]["inclusive_cost"]["old"] == pytest.approx(expected, abs=5)


@pytest.mark.parametrize(
    ("scope", "cause"),
    [
        (("--function", "nothing_so_named"), "no function in the scope matches"),
        (("--binary", "libnone.so"), "give one of gate"),
        (("--binary", "libc.so.6", "--function", "^fib$"), "no function in the scope"),
        (("--function", "^strverscmp$|^__strverscmp$"), "nothing in the scope is seen"),
        (("--per", "nothing_so_named"), "no function `nothing_so_named`"),
        (("--per", "pars"), "`pars` names several functions"),
    ],
)
def test_an_empty_scope_is_an_error(runs, scope, cause):
    assert cause in dynoscope("diff", *runs, *scope, status=1).stderr


def sampled(folder, seed, slowdown, samples=2_000_000):
    """Poisson samples of `flow`, with 5% of them in `leaf` before it slows down."""
    means = {"leaf": 0.05 * (1 + slowdown), "main": 0.6, "nested_loops": 0.35}
    random = numpy.random.default_rng(seed)
    lines = [
        f"1 {name} 0 {random.poisson(samples * mean)}" for name, mean in means.items()
    ]
    profile = folder / f"{seed}.fdata"
    profile.write_text("\n".join(["no_lbr cpu-clock", *lines, ""]))
    analyze(folder / str(seed), FLOW, "-p", profile)
    return folder / str(seed)


def test_a_sampled_gate_trips_only_beyond_the_noise(tmp_path):
    old = sampled(tmp_path, 0, 0)
    gate = ("--function", "^leaf$", "--fail-above", "self_cost=0")

    slower = diff(old, sampled(tmp_path, 1, 0.03), *gate, status=TRIPPED)
    unchanged = [
        diff(old, sampled(tmp_path, 2 + seed, 0), *gate)["costs"]["self_cost"]
        for seed in range(UNCHANGED_RUNS)
    ]

    # Three standard errors of the difference between two counts of 100,000.
    assert slower["costs"]["self_cost"]["noise"] == pytest.approx(1342, rel=0.02)
    assert any(cost["change"] > 0 for cost in unchanged)


def test_too_few_samples_for_the_limit_get_a_warning(tmp_path):
    few = [sampled(tmp_path, seed, 0.03 * seed, samples=2000) for seed in (0, 1)]

    result = diff(*few, "--function", "^leaf$", "--fail-above", "self_cost=1")

    assert "the noise in self_cost is" in result["warnings"][0]


@pytest.mark.parametrize(("function", "others"), [("parse", {"spin"}), ("fib", set())])
def test_only_counts_what_a_whole_run_charges_to_the_function(
    runs, tmp_path, function, others
):
    _, whole = runs
    only = record(whole.parent / "slower", tmp_path / "only", "--only", function)

    query = f"SELECT inclusive_cost, hit_count FROM functions WHERE name = '{function}'"
    [(cost, calls)] = rows(open_folder(whole), query)
    ran = "SELECT name, self_cost FROM functions WHERE self_cost > 0"
    counted = dict(rows(open_folder(only), ran))
    assert counted.keys() == {function, *others}
    assert sum(counted.values()) == cost
    assert rows(open_folder(only), query) == [(cost, calls)]


def test_only_a_function_that_never_runs_is_an_error(runs, tmp_path):
    options = ("--exact", "--only", "absent", "-o", tmp_path / "out", "./gate")
    done = dynoscope("record", *options, cwd=runs[0].parent / "base", status=1)
    assert "has a function `absent`" in done.stderr


GH_STAND_IN = """#!/bin/sh
[ "$2" = --paginate ] && exec cat "$RUNNER_TEMP/comments"
{ echo "$4 $5"; cat "${7#body=@}"; } >"$RUNNER_TEMP/request"
"""


def test_the_workflow_comments_and_fails(tmp_path):
    workflow = (ROOT / "examples/ci/dynoscope.yml").read_text()
    settings = dict(re.findall(r"^  ([A-Z]+): (.*)", workflow, re.M))
    pattern = r"- name: (\w+)\n(?:.*\n)*? +run: \|\n((?:(?: {10}.*)?\n)+)"
    steps = dict(re.findall(pattern, workflow))

    repository = tmp_path / "repository"
    git = (
        "git",
        "-C",
        repository,
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@test",
    )
    run("git", "init", repository)
    for first_line in ("", "#define SLOWER\n"):
        (repository / "gate.c").write_text(first_line + SOURCE.read_text())
        run(*git, "add", "gate.c")
        run(*git, "commit", "--message", "Change")
    (tmp_path / "gh").write_text(GH_STAND_IN)
    (tmp_path / "gh").chmod(0o755)
    environment = settings | {
        "PATH": f"{tmp_path}:{PROGRAM.parent}:{os.environ['PATH']}",
        "RUNNER_TEMP": str(tmp_path),
        "GITHUB_STEP_SUMMARY": str(tmp_path / "summary"),
        "GITHUB_REPOSITORY": "team/app",
        "GITHUB_WORKFLOW": "dynoscope",
        "GITHUB_JOB": "compare",
        "NUMBER": "7",
    }

    def run_step(name, status=0):
        script = textwrap.dedent(steps[name])
        run("bash", "-ec", script, cwd=repository, env=environment, status=status)

    def comment_among(*pages):
        (tmp_path / "comments").write_text("".join(map(json.dumps, pages)))
        run_step("Compare", TRIPPED)
        run_step("Comment")
        return (tmp_path / "request").read_text().split("\n", 1)

    def by(login, number, body):
        return {"user": {"login": login}, "id": number, "body": body}

    run_step("Record")
    other_workflow = by("github-actions[bot]", 13, "Coverage fell")
    request, comment = comment_among([other_workflow])
    assert request == "POST repos/team/app/issues/7/comments"
    assert comment.startswith("**Gate tripped")
    assert "spin" in comment

    own = by("github-actions[bot]", 11, comment)
    quote = by("reader", 12, comment)
    request, _ = comment_among([own, quote], [other_workflow])
    assert request == "PATCH repos/team/app/issues/comments/11"


def test_a_gate_does_not_judge_a_part_against_the_whole(runs, tmp_path):
    old, _ = runs
    only = record(old.parent / "base", tmp_path / "only", "--only", "parse")

    done = dynoscope("diff", old, only, "--fail-above", "instructions=5", status=1)

    assert "the whole run, and the new one only `parse`" in done.stderr


def test_cpp_functions_go_by_their_bare_names_and_clones_by_their_own(tmp_path):
    source = tmp_path / "names.cpp"
    source.write_text("""
        volatile long sink;
        template <class T> __attribute__((noinline)) static T twice(T n, int unused) {
          for (T i = 0; i < n; i++) sink += 2;
          return n;
        }
        int main(int c, char **) { for (int i = 0; i < 7; i++) twice<int>(i + c, 3); }
    """)
    run("g++", "-O2", source, "-o", tmp_path / "names")
    assert "clone" in run("nm", "-C", tmp_path / "names").stdout
    name = "twice<int>"

    out = record(tmp_path, tmp_path / "out", "--only", name, command=("./names",))
    cost = diff(out, out, "--function", f"^{name}$", "--per", name)["costs"][
        "self_cost"
    ]

    assert cost["old"] == diff(out, out)["costs"]["self_cost"]["old"] / 7
