"""`optimize` with each compiler, with libraries, and with builds that go wrong."""

import json
import os
import shutil

import pytest
from optimizing import (
    CARGO_TOML,
    CLANG,
    ITEMS,
    RESULTS,
    WORKLOAD,
    faster,
    instructions,
    optimize,
    read,
    shell,
    when_optimized,
    write,
)
from support import FIXTURES, NEWER, PROGRAM, code_blocks, doc_page, run

pytestmark = pytest.mark.usefixtures("scan_project")

GCC = "gcc -O2 scan.c -o scan"
# Plays a rustc that knows one option by another name, and the other as stable.
NEWER_RUSTC = """#!/usr/bin/env bash
if [ "$1" = -Zhelp ]; then
  "$REAL" "$1" | sed 's/debug-info-for/debuginfo-for/; /sample-use/d'
  exit
fi
case "$*" in *debug-info-for* | *-Zprofile-sample-use*) exit 1 ;; esac
set -- "${@/debuginfo-for/debug-info-for}"
exec "$REAL" "${@/-Cprofile-sample-use/-Zprofile-sample-use}"
"""


def refused(build, *phrases, workload=WORKLOAD, options=("--exact",)):
    done = optimize(build, *options, workload=workload, status=1)
    for phrase in phrases:
        assert phrase in done.stderr
    assert done.stdout == ""
    assert not os.path.exists(RESULTS)


def assert_gains(result):
    """The rebuilt program executes less, by our count and by callgrind's."""
    before, after = result["files"]["before"], result["files"]["after"]
    counters = result["counters"]
    saved = counters["before"]["instructions"] - counters["after"]["instructions"]

    assert saved > int(ITEMS) / 2
    assert instructions(before) - instructions(after) == pytest.approx(saved, rel=0.02)
    assert read(result["binary"]) == read(after if result["is_rebuilt"] else before)


@pytest.mark.parametrize(
    ("build", "compiler"),
    [
        (CLANG, "clang"),
        (GCC, "gcc"),
        (f"{NEWER}/{GCC}", "gcc"),
        ("ccache gcc -O2 -c scan.c && gcc scan.o -o scan", "gcc"),
        ("clang-22 -O2 -Wall -Werror -c -- scan.c && clang-22 scan.o -o scan", "clang"),
        ("echo '-O2 scan.c -o scan' >flags && gcc @flags", "gcc"),
        ("clang-22 -O2 $(seq -f -DUNUSED_%g 20000) scan.c -o scan", "clang"),
        ("rustc -O scan.rs", "rustc"),
    ],
)
def test_each_way_to_call_a_compiler_gains(build, compiler):
    result = faster(build)

    assert_gains(result)
    assert result["compiler"] == compiler
    assert result["is_ordered"]


def test_a_rustc_with_renamed_options(monkeypatch):
    monkeypatch.setenv("REAL", shutil.which("rustc"))
    write({"bin/rustc": NEWER_RUSTC})

    result = faster("bin/rustc -O scan.rs")

    assert_gains(result)
    assert "-Zdebuginfo-for-profiling -Cprofile-sample" in result["flags"]["RUSTFLAGS"]


@pytest.mark.parametrize("stripping", [" -s", " -Wl,-O1,-s", " && strip scan"])
def test_a_build_that_strips_gains_and_still_strips(stripping):
    assert_gains(faster(GCC + stripping))
    assert "no symbols" in run("nm", "scan").stderr


def test_a_cargo_profile_that_strips_still_does():
    write({"Cargo.toml": CARGO_TOML + "[profile.release]\nstrip = true\n"})
    assert_gains(faster("cargo build --release", binary="target/release/scan"))
    assert "no symbols" in run("nm", "target/release/scan").stderr


def test_samples_a_folder_with_a_blank_and_input_from_a_file():
    write({"input": "60000000\n"})
    workload = ("sh", "-c", "read items && ./scan $items")

    with open("input") as stdin:
        done = optimize(CLANG, "-o", "my results", workload=workload, stdin=stdin)

    result = json.loads(done.stdout)
    assert instructions("my results/scan.after") < instructions(
        "my results/scan.before"
    )
    for times in (result["time"], result["cpu_time"]):
        assert times["ratio_low"] <= times["ratio"] <= times["ratio_high"]


def test_a_library_of_the_same_build_gets_the_profile():
    write({"main.c": "int run(int, char **); int main(int n, char **w) { run(n, w); }"})
    library = (
        "clang-22 -O2 -fPIC -shared -Dmain=run -Wl,-Bsymbolic scan.c -o libscan.so"
    )
    build = f"{library} && gcc -O2 main.c ./libscan.so -o scan"
    shell(build)
    before = instructions("./scan")

    result = faster(build, watched="libscan.so")

    assert result["profiled"] == [os.path.abspath("libscan.so")]
    assert result["compiler"] == "clang"
    assert before - instructions("./scan") > int(ITEMS) / 2


def test_a_library_from_elsewhere_is_named():
    write({"main.c": "int run(int, char **); int main(int n, char **w) { run(n, w); }"})
    shell("gcc -O2 -fPIC -shared -Dmain=run scan.c -o libscan.so")

    refused(
        "gcc -O2 main.c ./libscan.so -o scan",
        "of the run is in libscan.so, which the build did not compile",
        workload=("./scan", "50000000"),
        options=(),
    )


def test_clang_keeps_statics_of_one_name_apart():
    shell(f"cp {FIXTURES}/profiles/seldom.c {FIXTURES}/profiles/often.c .")
    shell("sed -i 's/noipa/noinline/; s/often = i/often = i * i/' seldom.c often.c")

    result = faster("clang-22 -O2 seldom.c often.c -o scan")

    lines = read(result["files"]["profile"]).splitlines()
    assert len([line for line in lines if line.startswith(b"_ZL4note")]) == 2


@pytest.mark.parametrize(
    "linker",
    [
        '#!/bin/sh\ncase "$*" in *--script=*) exit 1 ;; esac; exec /usr/bin/ld "$@"',
        '#!/bin/sh\nexec mold "$@"',
    ],
)
def test_it_goes_on_without_an_order_that_the_linker_cannot_take(linker):
    write({"bin/ld": linker})

    result = faster(f"{GCC} -Bbin")

    assert_gains(result)
    assert not result["is_ordered"]
    assert "LDFLAGS" not in result["flags"]


def test_the_users_own_order_stays():
    write({"mine.order": "never_called\nmain\n"})

    faster(f"{CLANG} -ffunction-sections -Wl,--symbol-ordering-file=mine.order")

    names = run("nm", "--numeric-sort", "scan").stdout
    assert names.index("never_called") < names.index(" main") < names.index(" T scan")


@pytest.mark.parametrize(
    ("changed", "usual", "place"),
    [
        ("echo $$ 41", "echo $$ 42", "standard output"),
        ("echo 41 >&2", "echo 42 >&2", "standard error"),
        ("echo 41 >answer", "echo 42 >answer", "/answer"),
    ],
)
def test_other_output_is_refused(changed, usual, place):
    refused(GCC, "other output", place, " 41", workload=when_optimized(changed, usual))


def test_output_that_varies_anyway_is_no_change():
    workload = ("sh", "-c", f"./scan {ITEMS}; date +%s.%N; mktemp -u; seq 9 | shuf")

    result = json.loads(optimize(GCC, "--exact", workload=workload).stdout)

    assert result["output_varies"]


def test_a_workload_that_ends_differently():
    workload = when_optimized("echo oops >&2; exit 7")
    refused(CLANG, "ends differently", "status: 7", "oops", workload=workload)


def test_a_workload_that_fails():
    refused(CLANG, "the workload fails on the plain build", workload=("false",))


def test_a_workload_that_is_too_short():
    refused(CLANG, "too short to sample", "--exact", workload=("./scan",), options=())


def test_a_workload_that_runs_something_else():
    refused(CLANG, "does not seem to run scan", workload=("true",))


def test_a_build_that_fails_leaves_what_was_there():
    shell(CLANG)
    earlier = read("scan")

    refused("rm scan; echo no such rule; exit 2", "fails as it is", "no such rule")

    assert read("scan") == earlier


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (f"test -e scan || {CLANG}", "did not compile it again"),
        (f"{CLANG} -O0", "without optimisation"),
        ("gcc scan.c -o scan", "without optimisation"),
        ("rustc scan.rs", "without optimisation"),
        (f"{CLANG} -o other", "no such program"),
        ("gcc -O2 scan.c -o full && strip full -o scan", "strips it"),
    ],
)
def test_a_build_that_cannot_use_a_profile(build, cause):
    refused(build, cause)


def test_the_manuals_steps_run():
    environment = {**os.environ, "PATH": f"{PROGRAM.parent}:{os.environ['PATH']}"}
    blocks = code_blocks(doc_page("optimize"), "sh")
    assert len(blocks) >= 3

    for block in blocks:
        shell(block, env=environment)
