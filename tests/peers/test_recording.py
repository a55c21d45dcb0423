"""Real recordings, against `perf script`, qemu's traces and the programs' sources."""

import os
import re
import signal
import subprocess
from collections import Counter

import pytest
from support import (
    FIXTURES,
    FLOW,
    PROGRAM,
    analyze,
    callgrind,
    convert_to_fdata,
    dynoscope,
    executed,
    open_folder,
    rows,
    run,
    single_value,
    trace,
    truth,
)

SOURCES = FIXTURES / "process"
LLD = ["-fuse-ld=lld", "-B/usr/lib/llvm-22/bin"]
CLOCK = ["-e", "cpu-clock:u"]
TO_PIPE = ["-o", "-"]


def build_process(folder, *flags):
    """Builds a program that forks, execs and starts threads, and its library."""
    library = folder / "libwork.so"
    run("g++", "-O2", "-shared", "-fPIC", SOURCES / "library.cpp", "-o", library)

    program = folder / "main"
    inputs = [SOURCES / "main.cpp", f"-L{folder}", "-lwork", f"-Wl,-rpath,{folder}"]
    run("g++", "-O2", "-pthread", *flags, *inputs, "-o", program)
    return program


def perf_record(program, flags):
    """Records a program, and returns the file or piped output that perf wrote."""
    file = program.with_name("perf.data")
    piped = program.with_name("piped")
    # A later -o among the flags overrides this one.
    command = ["perf", "record", "-qN", "-F4000", "-o", file, *flags, program, "30000"]
    with open(piped, "wb") as pipe:
        subprocess.run(command, stdout=pipe, check=True)
    return piped if flags[-2:] == TO_PIPE else file


def samples_by_perf_script(recording, folder):
    """The samples in binaries under a folder, by function name and binary path."""
    flags = ["-G", "--no-demangle", "-F", "event,ip,sym,dso"]
    script = run("perf", "script", *flags, "-i", recording).stdout
    return Counter(re.findall(rf"cpu-clock\S* +\w+ (\w+) \(({folder}\S+)\)", script))


@pytest.mark.parametrize(
    ("link_flags", "record_flags"),
    [
        (["-fuse-ld=bfd"], CLOCK),
        (["-fuse-ld=bfd", "-no-pie"], [*CLOCK, "-g"]),
        (LLD, [*CLOCK, "-z"]),
        ([*LLD, "-no-pie"], [*CLOCK, "--call-graph=dwarf,512", "--buildid-mmap"]),
        (["-fuse-ld=mold"], ["-e", "{cpu-clock:u,task-clock:u}:S"]),
        (["-Wl,-z,noseparate-code,-z,max-page-size=65536"], [*CLOCK, *TO_PIPE]),
    ],
    ids=" ".join,
)
def test_samples_per_function_equal_perf_scripts(link_flags, record_flags, tmp_path):
    program = build_process(tmp_path, *link_flags)
    recording = perf_record(program, record_flags)

    database = analyze(tmp_path / "out", "-p", recording)

    query = f"""
        SELECT name, path, samples FROM functions JOIN binaries USING (binary_id)
        WHERE samples > 0 AND kind = 'function' AND path LIKE '{tmp_path}%'
    """
    ours = {(name, path): samples for name, path, samples in rows(database, query)}
    assert ours == samples_by_perf_script(recording, tmp_path)
    # Both the program and its library have samples.
    assert len({path for _name, path in ours}) == 2


@pytest.mark.parametrize(
    "options", [[], ["--skip-plt=no"], ["--compress-strings=no", "--compress-pos=no"]]
)
def test_callgrind_equals_the_trace(options, tmp_path):
    profile = callgrind(FLOW, tmp_path / "callgrind.out", *options)

    database = analyze(tmp_path / "out", FLOW, "-p", profile)

    assert executed(database) == truth(FLOW)

    # gcov's counts are of flow.c, and other.c has a namesake of one of its functions.
    query = """
        SELECT name, max(hit_count) FROM functions
        WHERE symbol_file IS DISTINCT FROM 'other.c' GROUP BY name
    """
    hits = dict(rows(database, query))
    for line in (FIXTURES / "flow.gcov").read_text().splitlines():
        name, calls = line.split()
        assert hits[name] == int(calls), name


def total_difference(ours, theirs):
    """The sum over all addresses of how far two sets of counts are apart."""
    addresses = ours.keys() | theirs.keys()
    return sum(
        abs(ours.get(address, 0) - theirs.get(address, 0)) for address in addresses
    )


@pytest.mark.parametrize(
    "build",
    [
        ["gcc", "-O2", "-static"],
        ["gcc", "-O2", "-fcf-protection=full", "-Wl,-z,ibtplt,-z,now"],
        ["gcc", "-Os", "-fno-pie", "-no-pie", "-fno-plt", "-fuse-ld=mold"],
        ["clang-22", "-O0", "-fuse-ld=lld"],
        ["clang-22", "-O3", "-fuse-ld=lld", "-fno-pic", "-no-pie"],
        [
            "aarch64-linux-gnu-gcc",
            "-O3",
            "-static",
            "-march=armv8.5-a+sve",
            "-mbranch-protection=standard",
        ],
    ],
    ids=" ".join,
)
def test_other_builds_equal_their_traces(build, tmp_path):
    program = tmp_path / "flow"
    run(*build, FIXTURES / "flow.c", FIXTURES / "other.c", "-o", program)
    trace(program, "qemu-aarch64" if "aarch64" in build[0] else "qemu-x86_64")
    preagg = tmp_path / "flow.preagg"
    fdata = convert_to_fdata(program, preagg, tmp_path / "flow.fdata")
    # The trace of a static program ends inside `_exit`, in a run that no branch closes.
    tolerance = 20 if "-static" in build else 0

    for profile in (preagg, fdata):
        ours = executed(analyze(tmp_path / "out", program, "-p", profile))

        assert total_difference(ours, truth(program)) <= tolerance, profile


@pytest.mark.parametrize("how", ["--exact", "--simulate"])
def test_exact_recording_follows_threads_forks_and_execs(how, tmp_path):
    program = build_process(tmp_path)
    command = ["sh", "-c", f"{program} 100; exit 7"]

    dynoscope("record", how, "-o", tmp_path / "out", "--", *command, status=7)

    database = open_folder(tmp_path / "out")
    hits = "SELECT hit_count FROM functions WHERE demangled = 'Worker::work(long)'"
    calls_from_other_binaries = """
        SELECT sum(executions) FROM calls
        WHERE callee_name = '_ZN6Worker4workEl' AND callee_binary_id != binary_id
    """
    # The program makes 100 calls before the fork, 100 in each of two threads, 100 in
    # the child, and 10 after the child's exec.
    expected = 100 + 2 * 100 + 100 + 10
    assert single_value(database, hits) == expected
    assert single_value(database, calls_from_other_binaries) == expected


def test_a_stripped_system_program_is_sampled_and_the_next_one_counted(tmp_path):
    (tmp_path / "data").write_text(os.urandom(4 << 20).hex())

    sampled = dynoscope("record", "--", "gzip", "-k", "data", cwd=tmp_path)

    assert "Recording" in sampled.stderr
    assert " samples." in sampled.stderr
    assert sampled.stdout == ""
    assert (tmp_path / "data.gz").exists()
    hottest_binary = """
        SELECT path FROM hot_functions JOIN binaries USING (binary_id)
        ORDER BY instructions DESC LIMIT 1
    """
    database = open_folder(tmp_path / "dynoscope-out")
    assert single_value(database, hottest_binary).endswith("/gzip")

    # The listing shows that recording puts no other file in the working folder.
    counted = dynoscope("record", "--exact", "--", "ls", cwd=tmp_path)

    assert counted.stdout.split() == ["data", "data.gz", "dynoscope-out"]


def busy_loop(iterations):
    """Shell code that uses the CPU for a while, so that there is work to record."""
    return f"i=0; while [ $i -lt {iterations} ]; do i=$((i+1)); done"


def test_the_program_keeps_its_streams_and_exit_status(tmp_path):
    script = f'read word; {busy_loop(50_000)}; echo "$word"; exit 5'

    done = dynoscope(
        "record", "--", "sh", "-c", script, input="hello\n", cwd=tmp_path, status=5
    )

    assert done.stdout == "hello\n"


def restore_default_sigint():
    """A test run in the background ignores SIGINT, and children inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.mark.parametrize("mode", [[], ["--exact"]])
def test_ctrl_c_still_gives_a_result(mode, tmp_path):
    script = f"{busy_loop(5000)}; echo ready; while :; do :; done"
    process = subprocess.Popen(
        [PROGRAM, "record", *mode, "-o", tmp_path / "out", "--", "sh", "-c", script],
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=restore_default_sigint,
    )
    # This waits for `ready`.
    process.stdout.readline()

    os.killpg(process.pid, signal.SIGINT)

    assert process.wait(timeout=60) == 128 + signal.SIGINT
    database = open_folder(tmp_path / "out")
    assert single_value(database, "SELECT count(*) FROM hot_functions") > 0


SIGNALS_AND_DAEMON = """
    #include <signal.h>
    #include <unistd.h>
    void handler(int number) {}
    void later(void) {}
    int main(void) {
        signal(SIGUSR1, handler);
        for (int i = 0; i < 5; i++) raise(SIGUSR1);
        daemon(1, 0);
        usleep(300000);
        later();
    }
"""


@pytest.mark.parametrize("how", ["--exact", "--simulate"])
def test_exact_recording_of_a_signal_handler_and_a_daemon(how, tmp_path):
    program = tmp_path / "main"
    (tmp_path / "main.c").write_text(SIGNALS_AND_DAEMON)
    run("gcc", "main.c", "-o", program, cwd=tmp_path)

    done = dynoscope("record", how, "--keep", "raw", "--", "./main", cwd=tmp_path)

    assert "warning" not in done.stderr
    raw = tmp_path / "raw"
    fdata = convert_to_fdata(program, raw, tmp_path / "main.fdata")
    expected = {"_init": 1, "main": 1, "handler": 5, "later": 1}
    for profile in (raw, fdata):
        database = analyze(tmp_path / "out", program, "-p", profile)
        hits = dict(rows(database, "SELECT name, hit_count FROM functions"))
        assert {name: hits[name] for name in expected} == expected, profile
