"""`record --exact` and `--simulate`, against traces and what programs do alone."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import (
    ANY_STATUS,
    FIXTURES,
    FLOW,
    NEWER,
    PROGRAM,
    analyze,
    code_blocks,
    doc_page,
    dynoscope,
    executed,
    line_marked,
    open_folder,
    rows,
    run,
    single_value,
    truth,
)

SOURCES = FIXTURES / "exact"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def build(source, *flags, compiler="gcc"):
    run(compiler, "-O2", "-g", "-pthread", *flags, SOURCES / source, "-o", "program")


def record(*words, **options):
    return dynoscope("record", "--exact", "-o", "out", *words, **options)


def hits(name):
    query = f"SELECT sum(hit_count) FROM functions WHERE name = '{name}'"
    return single_value(open_folder(Path("out")), query)


@pytest.mark.parametrize("options", [[], ["--no-stacks"]])
def test_counts_equal_qemus_trace_also_from_the_kept_recording(options, tmp_path):
    record(*options, "--keep", "raw", "--", FLOW)

    assert executed(analyze(tmp_path / "again", FLOW, "-p", "raw")) == truth(FLOW)
    query = """
        SELECT sum(instructions), count(mispredicts) FROM functions
        WHERE binary_id IN (SELECT binary_id FROM binaries WHERE path LIKE '%/flow')
    """
    total = sum(truth(FLOW).values())
    assert rows(open_folder(tmp_path / "out"), query) == [(total, 0)]


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        ("gs", "the gs register"),
        ("legacy", "32-bit"),
        ("seccomp", "seccomp filter"),
        ("ptrace", "uses ptrace"),
        ("addresses", "0x550000000000"),
    ],
)
def test_what_cannot_be_counted_runs_on_and_is_refused(action, cause):
    build("refused.c")
    alone = run("./program", action, status=ANY_STATUS)

    done = record("./program", action, status=1)

    assert done.stdout == alone.stdout
    assert re.search(f"error: .*program cannot be counted: .*{cause}", done.stderr)
    assert "--simulate" in done.stderr
    assert not os.path.exists("out")


def test_a_refused_ptrace_names_the_way_out():
    build("refused.c")

    command = [PROGRAM, "record", "--exact", "true"]
    done = run("./program", "forbid-ptrace", *command, status=1)

    assert re.search("ptrace is refused.*--simulate", done.stderr)


def test_only_takes_in_the_threads_and_children_of_the_function():
    build("scope.c")

    record("--only", "wanted", "./program")

    assert hits("leaf") == 10 + 200 + 3000


def test_only_finds_a_function_in_a_library_of_a_child():
    build("scope.c")

    record("--only", "qsort", "--", "sh", "-c", "./program; true")

    assert hits("leaf") == hits("compare") == 1


def test_only_a_function_that_throws_can_be_gated():
    build("throws.cpp", compiler="g++")

    assert "warning" not in record("--only", "fail", "./program").stderr

    assert hits("_Z4faili") == 40
    dynoscope("diff", "out", "out", "--fail-above", "instructions=0")


def test_a_gate_does_not_compare_recorded_callers_with_estimated_ones():
    record(FLOW)
    dynoscope("record", "--exact", "--no-stacks", "-o", "flat", FLOW)
    gate = ("diff", "flat", "out", "--function", "^run_switch$", "--fail-above")

    assert "estimate" in dynoscope(*gate, "inclusive_cost=5", status=1).stderr
    dynoscope(*gate, "self_cost=0")


def test_process_counts_only_the_programs_that_match():
    record("--process", "/flow$", "--", "sh", "-c", f"{FLOW} | cat; {FLOW}")

    paths = rows(open_folder(Path("out")), "SELECT path FROM binaries")
    assert not [path for (path,) in paths if re.search("/(cat|dash|bash)$", path)]
    assert hits("main") == 2
    assert re.search(
        "these ran: .*/true", record("--process", "x{9}", "true", status=1).stderr
    )


def test_the_manuals_recipes_count_only_the_tests():
    [recipes] = code_blocks(doc_page("ci"), "console")
    ctest, cargo = (line.removeprefix("$ ") for line in recipes.splitlines())
    environment = os.environ | {"PATH": f"{PROGRAM.parent}:{os.environ['PATH']}"}
    environment.pop("CARGO_TARGET_DIR", None)
    Path("CMakeLists.txt").write_text(
        f"project(p C)\nenable_testing()\nadd_executable(p {SOURCES}/scope.c)\n"
        "add_test(one p)\nadd_test(two p)\n"
    )
    run("sh", "-c", "cmake -B build && make -C build")
    run("cargo", "init", "--lib", "--name", "sums", "--vcs", "none")

    run("sh", "-c", ctest, env=environment)
    assert hits("wanted") == hits("main") == 2

    run("sh", "-c", cargo, env=environment)
    query = "SELECT path FROM binaries WHERE path NOT LIKE '%.so%' AND path LIKE '/%'"
    [(path,)] = rows(open_folder(Path("out")), query)
    assert "/deps/sums-" in path


def test_what_ran_before_a_sigkill_is_counted():
    build("ends.c")

    record("./program", "killed", status=128 + signal.SIGKILL)

    assert hits("leaf") == 1000


def test_a_child_with_no_stack_dies_as_it_does_alone():
    build("ends.c")
    alone = run("./program", "stackless", status=ANY_STATUS)

    record("./program", "stackless", status=alone.returncode)

    assert alone.returncode in (signal.SIGSEGV, signal.SIGBUS)


def is_alive(pid):
    try:
        return ") Z" not in Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


def start_recording(*words):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [PROGRAM, "record", "--exact", "-o", "out", *words], **pipes
    )


def test_the_program_dies_with_the_recorder():
    build("ends.c")
    recorder = start_recording("./program", "daemon")
    daemon = int(recorder.stdout.readline())

    recorder.kill()
    recorder.wait()

    deadline = time.monotonic() + 30
    while is_alive(daemon):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_daemon_is_waited_for_until_the_recorder_is_stopped():
    build("ends.c")
    recorder = start_recording("./program", "daemon")
    daemon = int(recorder.stdout.readline())
    assert "waiting for program" in recorder.stderr.readline()

    recorder.terminate()
    recorder.wait(timeout=60)

    assert is_alive(daemon)
    os.kill(daemon, signal.SIGKILL)
    assert hits("leaf") == 1000


def test_rewritten_code_runs_rightly_and_is_named():
    build("rewrites.c")

    os.mkdir("tmp")

    done = record("--sysroot", ".", "./program")

    assert int(done.stdout) == sum(range(100))
    # Each of the 100 calls executes a `mov` and a `ret`.
    tree = dynoscope("tree", "out", "--function", "generated_answer").stdout
    assert re.search(r"\b200\b.*generated_answer", tree)


def test_java_starts():
    """It turns alignment checks on in generated code, and faults there on purpose."""
    command = ("java", "-XX:-UsePerfData", "--version")

    done = record("--no-stacks", "--tables", "binaries", "--", *command)

    assert done.stdout == run(*command).stdout


@pytest.mark.parametrize("sanitizer", ["address", "thread", "memory"])
def test_sanitized_builds_run(sanitizer):
    build("scope.c", f"-fsanitize={sanitizer}", compiler="clang-22")

    record("./program")

    assert hits("wanted") == 1


def test_clean_env_fixes_random_bytes_and_keeps_the_folder(tmp_path):
    script = "import os; print(os.urandom(9), open('/dev/urandom', 'rb').read(9))"
    script += "; print(hash('a'), os.environ['PWD'])"
    command = (
        "--no-stacks",
        "--tables",
        "binaries",
        "--",
        sys.executable,
        "-c",
        script,
    )

    first, second = (record("--clean-env", *command).stdout for _ in range(2))

    assert first == second != record(*command).stdout
    assert first.split()[-1] == str(tmp_path)


def test_go_runs_as_it_comes_and_keeps_its_callers_when_a_stack_grows(tmp_path):
    cache = {"GOCACHE": str(tmp_path.parent / "go-cache"), "CGO_ENABLED": "0"}
    run(NEWER / "go", "build", SOURCES / "grows.go", env=os.environ | cache)

    done = record("./grows")

    assert done.stderr.startswith("50005000")
    query = "SELECT self_cost, inclusive_cost FROM functions WHERE name = 'main.{}'"
    database = open_folder(tmp_path / "out")
    [(in_depth, _)] = rows(database, query.format("depth"))
    [(_, under_main)] = rows(database, query.format("main"))
    assert under_main > in_depth > 10_000


def test_simulation_finds_the_line_that_misses_and_a_gate_trips_on_it():
    build("strides.c")
    for folder, stride in (("old", 1), ("new", 64)):
        done = dynoscope("record", "--simulate", "-o", folder, "./program", stride)

    line = line_marked(SOURCES / "strides.c", "misses")
    assert re.search(rf"strides.c:{line} +walk", done.stderr)
    query = "SELECT line, l1_misses FROM cache_misses_by_line ORDER BY 2 DESC LIMIT 1"
    # Each of the 100,000 reads is from a new line of the cache.
    assert rows(open_folder(Path("new")), query) == [(line, 100_000)]
    query = "SELECT demangled FROM cache_misses_by_function LIMIT 1"
    assert rows(open_folder(Path("new")), query) == [("walk",)]
    scope = ("diff", "old", "new", "--function", "^walk$", "--fail-above")
    dynoscope(*scope, "instructions=0")
    dynoscope(*scope, "l1_misses=100", status=3)


def test_unlike_recorders_are_judged_only_where_the_same_routines_ran():
    build("strides.c")
    dynoscope("record", "--simulate", "-o", "old", "./program", 1)
    # As another processor would, this has the C library pick its plainest routines.
    plain = "glibc.cpu.hwcaps=-AVX2,-AVX512VL,-AVX_Fast_Unaligned_Load"
    record("./program", 1, env=os.environ | {"GLIBC_TUNABLES": plain})
    gate = ("diff", "old", "out", "--json", "--fail-above")

    whole = dynoscope(*gate, "instructions=1000", status=1)
    dynoscope(*gate, "instructions=0", "--function", "^walk$")

    assert "unlike recorders" in " ".join(json.loads(whole.stdout)["not_judged"])


def test_a_library_function_that_runs_on_through_padding_is_counted():
    build("fortified.c", "-D_FORTIFY_SOURCE=2")

    record("./program", 100)

    database = open_folder(Path("out"))
    assert rows(database, "SELECT name FROM functions WHERE state = 'stale'") == []
    query = "SELECT max(hit_count) FROM functions WHERE name LIKE '%mem%_chk_%'"
    assert single_value(database, query) == 700
