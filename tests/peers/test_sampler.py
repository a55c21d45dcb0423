"""Our own sampler, against perf and against what programs measure of themselves."""

import math
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

import pytest
from support import (
    FIXTURES,
    NEWER,
    PROGRAM,
    as_json,
    dynoscope,
    open_folder,
    rows,
    run,
    single_value,
)

SOURCES = FIXTURES / "sampled"
BOTH_WAYS = pytest.mark.parametrize("way", [[], ["--ptrace"]], ids=["events", "ptrace"])


def build(folder, source, *flags):
    program = folder / Path(source).stem
    run("gcc", "-O2", "-g", "-pthread", *flags, SOURCES / source, "-o", program)
    return program


def record(folder, *arguments, **options):
    return dynoscope("record", "-o", "out", *arguments, cwd=folder, **options)


def costs_by_function(folder):
    query = "SELECT function, sum(self_cost) FROM stacks GROUP BY 1"
    return Counter(dict(rows(open_folder(folder), query)))


def folded(folder):
    text = dynoscope("convert", "-p", folder, "--to", "folded", "-o", "-").stdout
    lines = (line.rsplit(" ", 1) for line in text.splitlines())
    return Counter({path: int(cost) for path, cost in lines})


def share(paths, pattern):
    matching = (cost for path, cost in paths.items() if re.search(pattern, path))
    return sum(matching) / paths.total()


def line_with(text, source):
    lines = (SOURCES / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


@BOTH_WAYS
def test_shares_by_function_agree_with_perf(way, tmp_path):
    program = build(tmp_path, "shares.c")
    perf = ["perf", "record", "-qN", "-e", "cpu-clock", "-F2000", "-o", "perf.data"]
    run(*perf, program, cwd=tmp_path)
    script = run(
        "perf", "script", "-i", "perf.data", "-F", "ip,sym", cwd=tmp_path
    ).stdout
    theirs = Counter(line.split()[1] for line in script.splitlines())

    record(tmp_path, *way, program)

    ours = costs_by_function(tmp_path / "out")
    names = ["one", "two", "four"]
    our_total, their_total = (
        sum(side[name] for name in names) for side in (ours, theirs)
    )
    query = f"SELECT sum(samples) FROM functions WHERE name IN {tuple(names)}"
    our_samples = single_value(open_folder(tmp_path / "out"), query)
    for name in names:
        expected = theirs[name] / their_total
        # Five standard errors of the difference between two proportions.
        variance = expected * (1 - expected) * (1 / their_total + 1 / our_samples)
        assert ours[name] / our_total == pytest.approx(
            expected, abs=5 * math.sqrt(variance)
        )


@BOTH_WAYS
def test_the_kernels_time_is_charged_to_the_line_that_caused_it(way, tmp_path):
    record(tmp_path, *way, build(tmp_path, "shares.c"))

    database = open_folder(tmp_path / "out")
    [(user, system)] = rows(database, "SELECT user_time, system_time FROM runs")
    copy = line_with("// copy", "shares.c")
    query = f"SELECT own_cost FROM source_lines WHERE is_own AND line = {copy}"
    assert single_value(database, query) == pytest.approx(system, rel=0.25)
    total = single_value(database, "SELECT sum(cost) FROM samples")
    assert total == single_value(database, "SELECT sum(self_cost) FROM stacks")
    assert total == pytest.approx(user + system, rel=0.1)


def test_an_ordinary_user_gets_a_row_for_the_kernel(ordinary_user):
    folder, command = ordinary_user
    program = build(folder, "shares.c")

    done = run(*command, "record", "-o", "out", program, cwd=folder)

    system = single_value(open_folder(folder / "out"), "SELECT system_time FROM runs")
    assert costs_by_function(folder / "out")["[kernel]"] == pytest.approx(
        system, rel=0.1
    )
    assert "record --ptrace" in done.stderr


def test_ptrace_stands_in_where_perf_events_are_refused(ordinary_user):
    folder, command = ordinary_user
    refuser, program = build(folder, "no_perf_events.c"), build(folder, "phases.c")

    done = run(refuser, *command, "record", "-o", "out", program, cwd=folder)
    refused = run(
        refuser,
        *command,
        "record",
        "--event",
        "page-faults",
        program,
        cwd=folder,
        status=1,
    )

    assert "by ptrace, since perf events are refused" in done.stderr
    assert (
        single_value(open_folder(folder / "out"), "SELECT recorder FROM runs")
        == "ptrace"
    )
    assert costs_by_function(folder / "out")["start_up"] > 0
    assert "page-faults needs them" in refused.stderr


def test_no_gate_judges_runs_that_were_sampled_unalike(ordinary_user):
    folder, command = ordinary_user
    program = build(folder, "shares.c")
    run(*command, "record", "-o", "blind", program, cwd=folder)
    dynoscope("record", "-o", "events", program, cwd=folder)
    dynoscope("record", "-o", "stops", "--ptrace", program, cwd=folder)

    for old, cause in [("blind", "leaves out the kernel"), ("stops", "by ptrace")]:
        gate = ["--function", "^main$", "--fail-above", "inclusive_cost=10"]
        done = dynoscope("diff", old, "events", *gate, cwd=folder, status=1)
        assert cause in done.stderr


def test_diff_says_that_waiting_rose(tmp_path):
    for name, seconds in [("old", 0.1), ("new", 1.1)]:
        work = f"i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done; sleep {seconds}"
        dynoscope("record", "-o", tmp_path / name, "--", "sh", "-c", work)

    slower = dynoscope("diff", "old", "new", cwd=tmp_path).stdout
    faster = dynoscope("diff", "new", "old", cwd=tmp_path).stdout

    assert slower.startswith("Slower") and "waited more" in slower
    assert faster.startswith("Faster") and "waited less" in faster


@BOTH_WAYS
def test_a_program_that_ends_at_once_took_some_time(way, tmp_path):
    for _ in range(10):
        record(tmp_path, *way, "true")
        query = "SELECT least(elapsed, user_time + system_time) FROM runs"
        assert single_value(open_folder(tmp_path / "out"), query) > 0


def test_time_in_very_short_processes_is_explained(tmp_path):
    script = "for i in $(seq 500); do /bin/true; done"

    done = record(tmp_path, "--frequency=200", "--", "sh", "-c", script)

    assert "of the time was not sampled" in done.stderr


def test_a_child_that_outlives_the_command_is_mentioned(tmp_path):
    script = "sleep 1 >/dev/null 2>&1 & sleep 0.2"
    assert "runs on" in record(tmp_path, "--", "sh", "-c", script).stderr
    assert "runs on" not in record(tmp_path, "--", "sh", "-c", "sleep 0.2; :").stderr


@pytest.fixture
def ordinary_user():
    """A folder that such a user may write in, and how to run dynoscope as one."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        copy = shutil.copy(PROGRAM, folder)
        user = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
        yield Path(folder), [shutil.which(user[0]), *user[1:], copy]


@BOTH_WAYS
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_waits_are_charged_to_their_lines_and_idle_threads_to_none(
    way, level, tmp_path
):
    done = record(tmp_path, *way, build(tmp_path, "waits.c", level))

    listing = as_json("lines", tmp_path / "out", "--waiting")
    waits = {line["line"]: line["own_wait"] for line in listing["lines"]}
    for name, measured in map(str.split, done.stdout.splitlines()):
        line = line_with(f'TIMED("{name}"', "waits.c")
        assert waits.pop(line) == pytest.approx(int(measured), rel=0.2), name
    # Sixteen threads are idle all the time, and the others wait for 1.5 s together.
    assert sum(waits.values()) < 0.2e9
    assert listing["paths"]["idle_wait"] > 16 * 0.6e9
    assert re.search(r"Ran for.*\n\n +waiting +share +your line", done.stderr)

    tree = as_json("tree", tmp_path / "out", "--waiting")["nodes"]
    names = {node.get("demangled") for node in tree}
    assert {"main", "nap", "contend"} <= names and "in_pool" not in names
    assert "[incomplete stack]" not in names
    idle = dynoscope(
        "tree", tmp_path / "out", "--waiting", "--function", "[idle threads]"
    )
    assert "in_pool" in idle.stdout and "in_event_loop" in idle.stdout
    assert max(map(float, re.findall(r"([\d.]+)%", idle.stdout))) == 100


@BOTH_WAYS
def test_threads_shorter_than_the_time_between_looks_keep_their_waits(way, tmp_path):
    done = record(tmp_path, *way, build(tmp_path, "short_threads.c"))

    lines = as_json("lines", tmp_path / "out", "--waiting")["lines"]
    waits = {line["line"]: line["own_wait"] for line in lines}
    asleep = waits[line_with("usleep(", "short_threads.c")]
    assert asleep == pytest.approx(int(done.stdout), rel=0.35)


@BOTH_WAYS
def test_no_call_is_cut_short_or_fails(way, tmp_path):
    assert record(tmp_path, *way, build(tmp_path, "interruptible.c")).stdout == ""


@BOTH_WAYS
def test_stacks_are_whole_beyond_the_copy(way, tmp_path):
    record(tmp_path, *way, build(tmp_path, "large_frames.c"))

    paths = folded(tmp_path / "out")
    assert share(paths, "^_start;.*main;outer;middle;leaf$") > 0.9
    assert share(paths, "(?<!middle);leaf|(?<!outer);middle(?!;leaf)") < 0.05


@BOTH_WAYS
@pytest.mark.parametrize("go", ["go", NEWER / "go"], ids=["oldest", "newest"])
def test_a_stripped_go_programs_system_stack_leads_back_to_it(go, way, tmp_path):
    environment = {**os.environ, "GOCACHE": str(tmp_path / "cache"), "CGO_ENABLED": "0"}
    environment.pop("GOROOT", None)
    run(
        go,
        "build",
        "-ldflags=-s -w",
        "-o",
        tmp_path / "app",
        SOURCES / "allocates.go",
        env=environment,
    )

    record(tmp_path, *way, "./app")

    paths = folded(tmp_path / "out")
    assert share(paths, r"main\.main;main\.allocate;.*systemstack;.*alloc") > 0.005
    assert share(paths, r"^\[incomplete") < 0.05
    assert share(paths, r"(?<!main\.main);main\.allocate") < 0.01


@pytest.fixture(scope="module")
def phases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("phases")
    record(folder, "--keep", "raw", build(folder, "phases.c"))
    return folder


def busy_functions(*arguments):
    nodes = as_json("tree", *arguments, "--min-share", 10)["nodes"]
    return {node.get("demangled") for node in nodes} & {"start_up", "steady", "helper"}


def test_time_and_threads_narrow_a_folder_and_a_kept_recording(phases):
    query = "SELECT tid FROM threads WHERE tid != pid"
    helper = single_value(open_folder(phases / "out"), query)

    for subject in ([phases / "out"], ["-p", phases / "raw"]):
        assert busy_functions(*subject, "--time", ",0.3") == {"start_up"}
        assert busy_functions(*subject, "--time", "0.5,") == {"steady", "helper"}
        assert busy_functions(*subject, "--tid", helper) == {"helper"}
    assert (
        "no sample has that --time"
        in dynoscope("lines", phases / "out", "--time", "60,", status=1).stderr
    )


def test_a_part_has_the_cost_of_its_rows_of_samples(phases, tmp_path):
    out, window = phases / "out", ["--time", "0.2,0.6"]
    query = "SELECT sum(cost) FROM samples WHERE time >= 0.2e9 AND time < 0.6e9"
    expected = single_value(open_folder(out), query)

    assert as_json("lines", out, *window)["paths"]["total_cost"] == expected
    compared = as_json("diff", out, out, *window)
    assert str(expected) in str(compared)
    assert "start_up" in dynoscope("functions", out, *window).stdout
    assert "start_up" in dynoscope("show", out, "start_up", *window).stdout
    dynoscope("report", out, *window, "-o", tmp_path / "report.html")


def test_time_narrows_a_perf_data_and_samples_without_stacks(tmp_path):
    program = build(tmp_path, "phases.c")
    run(
        "perf",
        "record",
        "-qN",
        "-e",
        "cpu-clock:u",
        "-o",
        "perf.data",
        program,
        cwd=tmp_path,
    )
    record(tmp_path, "--no-stacks", program)

    for subject in (["-p", tmp_path / "perf.data"], [tmp_path / "out"]):
        assert busy_functions(*subject, "--time", ",0.3") == {"start_up"}


def test_a_part_of_a_folder_names_the_binary_that_has_changed(tmp_path):
    record(tmp_path, build(tmp_path, "phases.c"))
    build(tmp_path, "phases.c", "-O0")

    refused = dynoscope("lines", tmp_path / "out", "--time", ",0.3", status=1)

    assert "phases, which has changed" in refused.stderr


@BOTH_WAYS
def test_a_delay_leaves_start_up_out(way, tmp_path):
    record(tmp_path, *way, "--delay", 0.5, build(tmp_path, "phases.c"))

    assert busy_functions(tmp_path / "out") == {"steady", "helper"}
    first = single_value(
        open_folder(tmp_path / "out"), "SELECT min(time) FROM samples WHERE cost > 0"
    )
    assert first >= 0.5e9


def test_page_faults_are_sampled_where_they_happen(tmp_path):
    source = """#include <sys/mman.h>
        int main(void) {
            char *pages = mmap(0, 1 << 29, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            madvise(pages, 1 << 29, MADV_NOHUGEPAGE);
            for (long i = 0; i < 1 << 29; i += 4096) ((volatile char *)pages)[i] = 1;
        }"""
    run("gcc", "-O1", "-xc", "-", "-o", tmp_path / "app", input=source)

    record(tmp_path, "--event", "page-faults", "./app")

    assert costs_by_function(tmp_path / "out")["main"] == pytest.approx(
        (1 << 29) / 4096, rel=0.2
    )


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0]


@BOTH_WAYS
def test_an_attached_process_outlives_a_killed_recorder(way, tmp_path):
    with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as program:
        try:
            for pause in (0.1, 0.15, 0.2, 0.25):
                command = [
                    PROGRAM,
                    "record",
                    *way,
                    "--pid",
                    str(program.pid),
                    "-o",
                    tmp_path / "out",
                ]
                with subprocess.Popen(command, stderr=subprocess.PIPE) as recorder:
                    recorder.stderr.readline()
                    time.sleep(pause)
                    recorder.kill()
                assert state_of(program.pid) == "R"
        finally:
            program.kill()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "sent", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL]
)
def test_no_signal_leaves_the_program_behind(sent, tmp_path):
    command = ["env", "--default-signal", PROGRAM, "record", "-o", tmp_path / "out"]
    script = "echo $$; while :; do :; done"
    with subprocess.Popen(
        [*command, "sh", "-c", script], stdout=subprocess.PIPE
    ) as recorder:
        recorder.stdout.readline()
        time.sleep(0.2)

        recorder.send_signal(sent)

        # The pipe closes once the program has ended too.
        assert recorder.communicate(timeout=30)[0] == b""
    assert (tmp_path / "out").exists() == (sent != signal.SIGKILL)


def test_a_duration_ends_a_program_that_only_sleeps_and_its_children(tmp_path):
    script = "trap '' TERM; sleep 600 & sleep 600"

    done = record(tmp_path, "--duration", 0.3, "sh", "-c", script, timeout=60)

    assert "--duration ended the program" in done.stderr


def test_a_full_disk_says_so(tmp_path):
    (tmp_path / "small").mkdir()
    mount = "mount -t tmpfs -o size=16k none small"
    script = f"{mount} && {PROGRAM} record -o small/out sleep 0.1"

    done = run("unshare", "--mount", "sh", "-c", f"{script}; ls -A small", cwd=tmp_path)

    assert "space" in done.stderr and done.stdout == ""


def test_a_runtime_without_names_is_told_its_flag(tmp_path):
    source = """#include <string.h>
        #include <sys/mman.h>
        int main(void) {
            char *code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            /* dec rdi; jnz back; ret */
            memcpy(code, "\\x48\\xff\\xcf\\x75\\xfb\\xc3", 6);
            ((void (*)(long))code)(500000000);
        }"""
    run("gcc", "-xc", "-", "-o", tmp_path / "node", input=source)

    assert "--perf-basic-prof" in record(tmp_path, "./node").stderr


def test_a_large_binary_with_few_samples_keeps_every_cost(tmp_path):
    (tmp_path / "input.cpp").write_text(
        "#include <regex>\n"
        "bool f(char *s) { return std::regex_match(s, std::regex(s)); }"
    )

    record(tmp_path, "clang++-22", "-O1", "-c", "input.cpp")
    dynoscope(
        "analyze",
        "-p",
        "out",
        "-o",
        "all",
        "--tables",
        "functions,blocks",
        cwd=tmp_path,
    )

    sparse, whole = open_folder(tmp_path / "out"), open_folder(tmp_path / "all")
    seen = """SELECT binary_id, address, key, samples, self_cost, inclusive_cost
        FROM functions WHERE state = 'ran' AND kind = 'function' ORDER BY ALL"""
    assert rows(sparse, seen) == rows(whole, seen)
    blocks = "SELECT count(*) FROM blocks"
    assert single_value(sparse, blocks) < single_value(whole, blocks) / 2
    assert (
        "-p "
        in dynoscope("functions", tmp_path / "out", "--unexecuted", status=1).stderr
    )
    dynoscope("report", tmp_path / "out")
    dynoscope("diff", "out", "out", "--fail-above", "self_cost=5", cwd=tmp_path)
    dynoscope(
        "diff", "out", "out", "--fail-above", "instructions=5", cwd=tmp_path, status=1
    )
