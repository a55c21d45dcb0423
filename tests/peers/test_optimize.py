"""`optimize` with each compiler and build system, and with builds that go wrong."""

import json
import os
import re
import shutil
import signal
import subprocess
import time

import pytest
from support import FIXTURES, PROGRAM, code_blocks, doc_page, dynoscope, run

ITEMS = "200000"
WORKLOAD = ("./scan", ITEMS)
CLANG = "clang-22 -fuse-ld=lld -O2 $CFLAGS scan.c $LDFLAGS -o scan"
MAKEFILE = "CC = clang-22\nCFLAGS {} -O2\nscan: scan.o\n"
CMAKE_LISTS = "project(scan C)\nadd_executable(scan scan.c)\n"
CARGO_TOML = """
[package]
name = "scan"
edition = "2024"
[[bin]]
name = "scan"
path = "scan.rs"
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    shutil.copytree(FIXTURES / "optimize", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    for variable in ("CFLAGS", "LDFLAGS", "RUSTFLAGS", "CARGO_TARGET_DIR"):
        monkeypatch.delenv(variable, raising=False)
    return tmp_path


def optimize(build, *options, binary="scan", workload=WORKLOAD, **run_options):
    fixed = ("--build", build, "--binary", binary, "--runs", 6, "--json")
    return dynoscope("optimize", *fixed, *options, "--", *workload, **run_options)


def refused(build, *phrases, workload=WORKLOAD, options=("--exact",)):
    done = optimize(build, *options, workload=workload, status=1)
    for phrase in phrases:
        assert phrase in done.stderr
    assert done.stdout == ""


def instructions(binary):
    options = ("--tool=callgrind", "--callgrind-out-file=callgrind.out")
    log = run("valgrind", *options, binary, ITEMS).stderr
    return int(re.search(r"Collected : (\d+)", log)[1])


def assert_gains(done, binary):
    """The rebuilt program executes less, by our count and by callgrind's."""
    result = json.loads(done.stdout)
    before, after = result["files"]["before"], result["files"]["after"]
    counters = result["counters"]
    saved = counters["before"]["instructions"] - counters["after"]["instructions"]

    assert saved > int(ITEMS) / 2
    assert instructions(before) - instructions(after) == pytest.approx(saved, rel=0.02)
    assert result["is_ordered"]
    assert binary.read_bytes() == read(after if result["is_rebuilt"] else before)
    return result


def read(path):
    with open(path, "rb") as file:
        return file.read()


def test_clang_through_make_and_the_flags_reproduce_it(project):
    (project / "Makefile").write_text(MAKEFILE.format("+="))
    run("make")

    result = assert_gains(optimize("make", "--exact"), project / "scan")

    assert result["compiler"] == "clang"
    run("sh", "-c", f". {result['files']['flags']} && make -B")
    assert read("scan") == read(result["files"]["after"])


def test_a_default_level_that_gives_way_is_put_back(project):
    (project / "Makefile").write_text(MAKEFILE.format("?="))

    done = optimize("make", "--exact")

    assert "-O2 is added" in done.stderr
    assert assert_gains(done, project / "scan")["flags"]["CFLAGS"].startswith("-O2 ")


@pytest.mark.parametrize("compiler", ["gcc", "clang-22"])
def test_cmake_takes_the_flags_and_its_cache_is_restored(project, compiler):
    (project / "CMakeLists.txt").write_text(CMAKE_LISTS)
    settings = (f"-DCMAKE_C_COMPILER={compiler}", "-DCMAKE_C_FLAGS=-O2 -DKEPT='a b'")
    run("cmake", "-B", "build", *settings)
    cache = read("build/CMakeCache.txt")

    options = {"binary": "build/scan", "workload": ("build/scan", ITEMS)}
    done = optimize("cmake --build build", "--exact", **options)

    assert compiler.startswith(assert_gains(done, project / "build/scan")["compiler"])
    flag_lines = rb"^CMAKE_\w+_FLAGS:.*"
    restored = re.findall(flag_lines, read("build/CMakeCache.txt"), re.M)
    assert restored == re.findall(flag_lines, cache, re.M)


def test_cargo(project):
    (project / "Cargo.toml").write_text(CARGO_TOML)
    (project / ".cargo").mkdir()
    (project / ".cargo/config.toml").write_text('build.rustflags = ["-Awarnings"]')
    binary = "target/release/scan"

    options = {"binary": binary, "workload": (binary, ITEMS)}
    done = optimize("cargo build --release", "--exact", **options)

    assert assert_gains(done, project / binary)["compiler"] == "rustc"
    assert "config.toml: cargo ignores its rustflags" in done.stderr


def test_samples_a_folder_with_a_blank_and_input_from_a_file(project):
    (project / "input").write_text("60000000\n")
    workload = ("sh", "-c", "read items && ./scan $items")

    with open("input") as stdin:
        done = optimize(CLANG, "-o", "my results", workload=workload, stdin=stdin)

    result = json.loads(done.stdout)
    assert instructions("my results/scan.after") < instructions(
        "my results/scan.before"
    )
    time_taken = result["time"]
    assert time_taken["ratio_low"] <= time_taken["ratio"] <= time_taken["ratio_high"]
    assert "cannot take this path" in done.stderr


def when_rebuilt(action):
    """A workload that also does something if `scan` is the optimized build."""
    return ("sh", "-c", f"./scan && if grep -q sample-use scan; then {action}; fi")


def assert_plain_build_is_left(build=CLANG):
    left = read("scan")
    run("sh", "-c", build)
    assert left == read("scan")


def test_a_slower_program_is_not_kept():
    done = optimize(CLANG, "--exact", workload=when_rebuilt("sleep 0.3; echo more"))

    assert json.loads(done.stdout)["verdict"] == "slower"
    assert "prints something else" in done.stderr
    assert_plain_build_is_left()


def test_a_workload_that_ends_differently():
    workload = when_rebuilt("echo oops >&2; exit 7")
    refused(CLANG, "ends differently", "status: 7", "oops", workload=workload)
    assert_plain_build_is_left()


def test_a_workload_that_fails():
    refused(CLANG, "the workload fails on the plain build", workload=("false",))
    assert_plain_build_is_left()


def test_a_workload_that_is_too_short():
    refused(CLANG, "too short to sample", "--exact", workload=("./scan",), options=())
    assert_plain_build_is_left()


def test_a_workload_that_runs_something_else():
    refused(CLANG, "does not seem to run scan", workload=("true",))


def test_a_build_that_fails_leaves_what_was_there():
    run("sh", "-c", CLANG)
    refused("rm scan; echo no such rule; exit 2", "fails as it is", "no such rule")
    assert_plain_build_is_left()


def test_a_build_that_fails_with_the_profile():
    build = f'rm -f scan; case "$CFLAGS" in *sample-use*) exit 1;; esac; {CLANG}'
    refused(build, "the build fails with CFLAGS=")
    assert_plain_build_is_left()


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        ("gcc -O2 scan.c -o scan", "left it unchanged"),
        ("gcc -O2 -g -Wl,--build-id=uuid scan.c -o scan", "ignores the flags"),
        (f"test -e scan || {CLANG}", "left it unchanged"),
        (f"{CLANG} -s", "strips it"),
        (f"{CLANG} -O0", "without optimisation"),
        (f"{CLANG} -o other", "no such program"),
    ],
)
def test_a_build_that_cannot_use_a_profile(project, build, cause):
    refused(build, cause)
    assert not (project / "dynoscope-optimized").exists()


def test_the_remedy_for_a_makefile_that_sets_the_flags_works(project):
    (project / "Makefile").write_text(MAKEFILE.format("="))

    message = optimize("make", "--exact", status=1).stderr
    remedy = re.search(r"--build '(.*)'", message)[1]

    assert_gains(optimize(remedy, "--exact"), project / "scan")


def test_sigterm_leaves_the_plain_build(project):
    build = f'if [ "$CFLAGS" ]; then rm scan; touch waiting; sleep 60; fi; {CLANG}'
    command = [PROGRAM, "optimize", "--build", build, "--binary", "scan", *WORKLOAD]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    while not (project / "waiting").exists():
        assert process.poll() is None
        time.sleep(0.01)

    process.send_signal(signal.SIGTERM)

    assert "stopped on request" in process.communicate()[1]
    assert_plain_build_is_left()


def test_the_manuals_steps_run(project):
    environment = {**os.environ, "PATH": f"{PROGRAM.parent}:{os.environ['PATH']}"}
    blocks = code_blocks(doc_page("optimize"), "sh")
    assert len(blocks) >= 3

    for block in blocks:
        run("sh", "-ec", block, env=environment)
