"""Real recordings against `perf script`, callgrind's own figures, and what a program's source dictates."""

import os
import re
import signal
import subprocess
from collections import Counter

import pytest
from support import FIXTURES, PROGRAM, analyze, callgrind, dynoscope, open_folder, rows, run, truth

SOURCES = FIXTURES / "process"


def build_process(folder, *flags):
    run("g++", "-O2", "-shared", "-fPIC", SOURCES / "library.cpp", "-o", folder / "libwork.so")
    run(
        "g++",
        "-O2",
        "-pthread",
        *flags,
        SOURCES / "main.cpp",
        f"-L{folder}",
        "-lwork",
        f"-Wl,-rpath,{folder}",
        "-o",
        folder / "main",
    )
    return folder / "main"


@pytest.mark.parametrize(
    ("link", "record"),
    [
        (["-fuse-ld=bfd"], []),
        (["-fuse-ld=bfd", "-no-pie"], ["-g"]),
        (["-fuse-ld=lld", "-B/usr/lib/llvm-22/bin"], ["-z"]),
        (["-fuse-ld=lld", "-B/usr/lib/llvm-22/bin", "-no-pie"], ["--call-graph=dwarf,512", "--buildid-mmap"]),
        (["-fuse-ld=mold"], ["-e", "{cpu-clock:u,task-clock:u}:S"]),
        (["-Wl,-z,noseparate-code,-z,max-page-size=65536"], ["-o", "-"]),
    ],
    ids=lambda flags: " ".join(flags),
)
def test_samples_per_function_equal_perf_scripts(link, record, tmp_path):
    program, data = build_process(tmp_path, *link), tmp_path / "perf.data"
    event = [] if "-e" in record else ["-e", "cpu-clock:u"]
    with open(tmp_path / "piped", "wb") as pipe:
        subprocess.run(
            ["perf", "record", "-qN", "-F4000", *event, "-o", data, *record, program, "30000"], stdout=pipe, check=True
        )
    data = tmp_path / "piped" if "-" in record else data
    script = run("perf", "script", "-G", "--no-demangle", "-F", "event,ip,sym,dso", "-i", data).stdout
    expected = Counter(re.findall(rf"cpu-clock\S* +\w+ (\w+) \(({tmp_path}\S+)\)", script))
    query = f"""SELECT name, path, samples FROM functions JOIN binaries USING (binary_id)
                WHERE samples > 0 AND kind = 'function' AND path LIKE '{tmp_path}%'"""
    ours = {(name, path): samples for name, path, samples in rows(analyze(tmp_path / "out", "-p", data), query)}
    assert ours == expected and len({path for _, path in ours}) == 2


@pytest.mark.parametrize("options", [[], ["--skip-plt=no"], ["--compress-strings=no", "--compress-pos=no"]])
def test_callgrind_equals_the_trace(options, tmp_path):
    profile = callgrind(FIXTURES / "flow", tmp_path / "callgrind.out", *options)
    database = analyze(tmp_path / "out", FIXTURES / "flow", "-p", profile)
    assert dict(rows(database, "SELECT address, executions FROM instructions WHERE executions > 0")) == truth("flow")
    hits = dict(
        rows(
            database,
            "SELECT name, max(hit_count) FROM functions WHERE symbol_file IS DISTINCT FROM 'other.c' GROUP BY 1",
        )
    )
    assert all(
        hits[name] == int(calls) for name, calls in map(str.split, (FIXTURES / "flow.gcov").read_text().splitlines())
    )


@pytest.mark.parametrize(
    "flags",
    [
        ["gcc", "-O2", "-static"],
        ["gcc", "-O2", "-fcf-protection=full", "-Wl,-z,ibtplt,-z,now"],
        ["gcc", "-Os", "-fno-pie", "-no-pie", "-fno-plt", "-fuse-ld=mold"],
        ["clang-22", "-O0", "-fuse-ld=lld"],
        ["clang-22", "-O3", "-fuse-ld=lld", "-fno-pic", "-no-pie"],
        ["aarch64-linux-gnu-gcc", "-O3", "-static", "-march=armv8.5-a+sve", "-mbranch-protection=standard"],
    ],
    ids=" ".join,
)
def test_other_builds_equal_their_traces(flags, tmp_path):
    run(*flags, FIXTURES / "flow.c", FIXTURES / "other.c", "-o", tmp_path / "flow")
    run(
        "python3",
        FIXTURES / "trace.py",
        "flow",
        "/usr/bin/qemu-aarch64" if "aarch64" in flags[0] else "/usr/bin/qemu-x86_64",
        cwd=tmp_path,
    )
    expected = {
        int(at, 16): int(count) for at, count, _ in map(str.split, (tmp_path / "flow.truth").read_text().splitlines())
    }
    dynoscope(
        "convert", tmp_path / "flow", "-p", tmp_path / "flow.preagg", "--to", "fdata", "-o", tmp_path / "flow.fdata"
    )
    for profile in ("flow.preagg", "flow.fdata"):
        database = analyze(tmp_path / "out", tmp_path / "flow", "-p", tmp_path / profile)
        ours = dict(rows(database, "SELECT address, executions FROM instructions WHERE executions > 0"))
        error = sum(abs(ours.get(at, 0) - expected.get(at, 0)) for at in ours.keys() | expected.keys())
        # The trace of a static program ends in the middle of `_exit`, with a run that no branch closes.
        assert error <= (20 if "-static" in flags else 0), profile


def test_exact_recording_follows_threads_forks_and_execs(tmp_path):
    program = build_process(tmp_path)
    dynoscope("record", "--exact", "-o", tmp_path / "out", "--", "sh", "-c", f"{program} 100; exit 7", status=7)
    database = open_folder(tmp_path / "out")
    # 100 before the fork, 100 in each of two threads, 100 in the child, and 10 after the child's exec.
    assert rows(database, "SELECT hit_count FROM functions WHERE demangled = 'Worker::work(long)'") == [(410,)]
    calls = (
        "SELECT sum(executions) FROM calls WHERE callee_name = '_ZN6Worker4workEl' AND callee_binary_id != binary_id"
    )
    assert rows(database, calls) == [(410,)]


def test_stripped_system_programs_and_their_streams(tmp_path):
    (tmp_path / "data").write_bytes(os.urandom(1 << 22).hex().encode())
    done = dynoscope("record", "--", "gzip", "-k", "data", cwd=tmp_path)
    assert (
        "Recording" in done.stderr
        and "estimate" in done.stderr
        and done.stdout == ""
        and (tmp_path / "data.gz").exists()
    )
    hottest = "SELECT path FROM hot_functions JOIN binaries USING (binary_id) ORDER BY instructions DESC LIMIT 1"
    assert rows(open_folder(tmp_path / "dynoscope-out"), hottest)[0][0].endswith("/gzip")
    assert dynoscope("record", "--exact", "--", "ls", cwd=tmp_path).stdout.split() == [
        "data",
        "data.gz",
        "dynoscope-out",
    ]
    loop = 'read word; i=0; while [ $i -lt 50000 ]; do i=$((i+1)); done; echo "$word"; exit 5'
    assert dynoscope("record", "--", "sh", "-c", loop, input="hello\n", cwd=tmp_path, status=5).stdout == "hello\n"


@pytest.mark.parametrize("mode", [[], ["--exact"]])
def test_ctrl_c_still_gives_a_result(mode, tmp_path):
    loop = "i=0; while [ $i -lt 5000 ]; do i=$((i+1)); done; echo ready; while :; do :; done"
    command = [PROGRAM, "record", *mode, "-o", tmp_path / "out", "--", "sh", "-c", loop]
    process = subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    process.stdout.readline()
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait(60) == 128 + signal.SIGINT
    assert rows(open_folder(tmp_path / "out"), "SELECT count(*) > 0 FROM hot_functions") == [(True,)]


def test_exact_recording_of_a_signal_handler_and_a_daemon(tmp_path):
    (tmp_path / "main.c").write_text("""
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
        }""")
    run("gcc", "main.c", "-o", "main", cwd=tmp_path)
    assert "warning" not in dynoscope("record", "--exact", "--keep", "raw", "--", "./main", cwd=tmp_path).stderr
    dynoscope("convert", "main", "-p", "raw", "--to", "fdata", "-o", "main.fdata", cwd=tmp_path)
    for profile in ("raw", "main.fdata"):
        database = analyze(tmp_path / "out", tmp_path / "main", "-p", tmp_path / profile)
        hits = dict(rows(database, "SELECT name, hit_count FROM functions"))
        assert [hits[name] for name in ("_init", "main", "handler", "later")] == [1, 1, 5, 1], profile
