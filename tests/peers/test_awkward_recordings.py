"""Programs and settings that trouble valgrind or perf."""

import os
import re
import signal
import subprocess

import pytest
from support import (
    ANY_STATUS,
    FIXTURES,
    FLOW,
    PROGRAM,
    ROUNDS,
    analyze,
    as_json,
    callgrind,
    dynoscope,
    open_folder,
    rows,
    run,
    single_value,
)

SOURCES = FIXTURES / "awkward"
GATE = ["--fail-above", "instructions=2"]


def build(folder, source, *flags):
    program = folder / "program"
    run("gcc", "-O2", *flags, SOURCES / source, "-o", program)
    return program


def record_exactly(folder, *command, how="--exact", **options):
    return dynoscope("record", how, "-o", folder, "--", *command, **options)


def hits_of(name, folder):
    query = f"SELECT sum(hit_count) FROM functions WHERE name = '{name}'"
    return single_value(open_folder(folder), query)


@pytest.mark.parametrize("mode", [[], ["--exact"], ["--simulate"]])
def test_sigterm_gives_a_result_that_no_gate_passes(mode, tmp_path):
    out = tmp_path / "out"
    work = "i=0; while [ $i -lt 5000 ]; do i=$((i+1)); done"
    script = f"{work}; echo ready; while :; do :; done"
    command = [PROGRAM, "record", *mode, "-o", out, "--", "sh", "-c", script]
    process = subprocess.Popen(command, stdout=subprocess.PIPE)
    process.stdout.readline()

    process.terminate()

    assert process.wait(timeout=60) == 128 + signal.SIGTERM
    assert single_value(open_folder(out), "SELECT count(*) FROM hot_functions") > 0
    assert "signal 15" in dynoscope("diff", out, out, *GATE, status=1).stderr


@pytest.mark.parametrize(
    "command", [["ls", "/"], ["sh", "-c", "echo b a | sort | wc -l"]], ids=" ".join
)
def test_the_gate_passes_two_runs_of_an_ordinary_command(command, tmp_path):
    for name in ("old", "new"):
        assert "warning" not in record_exactly(tmp_path / name, *command).stderr

    dynoscope("diff", tmp_path / "old", tmp_path / "new", *GATE)


def test_the_users_valgrind_settings_change_nothing(tmp_path):
    (tmp_path / ".valgrindrc").write_text("--toggle-collect=nested_loops\n")
    environment = {**os.environ, "VALGRIND_OPTS": "--instr-atstart=no"}

    here = {"cwd": tmp_path, "env": environment}
    record_exactly(tmp_path / "out", FLOW, how="--simulate", **here)

    assert hits_of("count_down", tmp_path / "out") == ROUNDS


def test_an_instruction_that_valgrind_lacks_is_named_in_a_child_too(tmp_path):
    source = 'int main(void) { __asm__("kmovq %rax, %k1"); }'
    program = tmp_path / "program"
    run("gcc", "-xc", "-", "-o", program, input=source)
    out = tmp_path / "out"

    script = f"ulimit -c 0; {program}; true"
    done = record_exactly(out, "sh", "-c", script, how="--simulate")

    assert "valgrind cannot run" in done.stderr
    dynoscope("diff", out, out, *GATE, status=1)


def test_dwarf_5_in_a_library_is_counted_or_named(tmp_path):
    library = tmp_path / "libflow.so"
    sources = [FIXTURES / "flow.c", FIXTURES / "other.c"]
    run("clang-22", "-O2", "-gdwarf-5", "-fPIC", "-shared", *sources, "-o", library)
    run("gcc", library, "-o", tmp_path / "program")

    options = {"how": "--simulate", "status": ANY_STATUS}
    done = record_exactly(tmp_path / "out", tmp_path / "program", **options)

    # Newer versions of valgrind read it.
    if done.returncode == 0:
        assert hits_of("nested_loops", tmp_path / "out") == ROUNDS
    else:
        assert re.search(r"libflow\.so.*-gdwarf-4", done.stderr)


@pytest.mark.parametrize("how", ["--exact", "--simulate"])
def test_a_handler_that_resumes_elsewhere_and_a_spawn(how, tmp_path):
    program = build(tmp_path, "resumes.c")

    done = record_exactly(tmp_path / "out", program, how=how)

    assert "warning" not in done.stderr
    assert done.stdout == "30\n"
    assert hits_of("divide", tmp_path / "out") == 30
    assert hits_of("mend_divisor", tmp_path / "out") == 10


def test_toggled_collection_counts_what_callgrind_collected(tmp_path):
    toggle = "--toggle-collect=run_switch"
    profile = callgrind(FLOW, tmp_path / "callgrind.out", toggle)
    collected = int(re.search(r"^totals: (\d+)", profile.read_text(), re.M)[1])

    database = analyze(tmp_path / "out", "-p", profile)

    total = single_value(database, "SELECT sum(instructions) FROM functions")
    assert total == collected
    state = single_value(database, "SELECT state FROM functions WHERE name = 'recurse'")
    assert state != "never_ran"


def shares_by_perf(recording, event):
    """The share of an event's periods that each of the two phases has."""
    script = run("perf", "script", "-i", recording, "-F", "event,period,ip,sym").stdout
    periods = {"short_phase": 0, "long_phase": 0}
    for period, name in re.findall(rf"(\d+) +{event}\S* +\w+ (\w+_phase)", script):
        periods[name] += int(period)
    return periods


@pytest.mark.parametrize(
    ("flags", "event"),
    [
        (["-e", "cpu-clock:u", "--threads=core", "-z"], "cpu-clock"),
        (["-e", "task-clock/period=300000/u"], "task-clock"),
        (["-e", "{task-clock,cpu-clock}:uS"], "cpu-clock"),
        (["-e", "page-faults:u", "-F", "20000"], "page-faults"),
    ],
    ids=str,
)
def test_self_cost_is_the_sum_of_perfs_periods(flags, event, tmp_path):
    program = build(tmp_path, "phases.c")
    recording = tmp_path / "perf.data"
    run("perf", "record", "-qN", *flags, "-o", recording, program)

    database = analyze(tmp_path / "out", program, "-p", recording, "--event", event)

    query = "SELECT name, self_cost FROM functions WHERE name LIKE '%_phase'"
    theirs = shares_by_perf(recording, event)
    assert theirs["long_phase"] > 0
    assert dict(rows(database, query)) == theirs


def test_a_library_replaced_after_a_recording_without_build_ids(tmp_path):
    library = tmp_path / "libphases.so"
    shared = ["-fPIC", "-shared", SOURCES / "phases.c", "-o"]
    run("gcc", "-O2", *shared, library)
    run("gcc", library, "-o", tmp_path / "program")
    recording = tmp_path / "perf.data"
    flags = ["-qNB", "-e", "cpu-clock:u", "-o", recording]
    run("perf", "record", *flags, tmp_path / "program")
    listed = as_json("functions", library, "-p", recording)
    assert listed["functions"][0]["name"] == "long_phase"

    run("gcc", "-O1", *shared, tmp_path / "rebuilt")
    (tmp_path / "rebuilt").replace(library)
    done = dynoscope("functions", library, "-p", recording, status=ANY_STATUS)

    assert re.search(r"(warning|error).*libphases\.so.*build", done.stderr)
