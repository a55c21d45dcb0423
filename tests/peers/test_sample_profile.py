"""Profiles for compilers: against llvm-profgen, and as clang, rustc and gcc use them.

scan.c calls through a pointer once for each item. All but every hundredth call go to
`common`.
"""

import os
import re
import shutil
from collections import Counter

import pytest
from support import (
    FIXTURES,
    FLOW_INPUTS,
    NEWER,
    convert_to_fdata,
    dynoscope,
    line_marked,
    record_exactly,
    run,
    trace,
)

SCAN = FIXTURES / "optimize/scan.c"
CLANG = ("clang-22", "-O2", "-gdwarf-4", "-fdebug-info-for-profiling", "-fuse-ld=lld")
GCC = ("gcc", "-O2", "-g")
ARM_EMULATOR = ("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu")


def convert(binary, profile, to="llvm-sample"):
    output = binary.with_suffix(f".{to}")
    dynoscope("convert", binary, "-p", profile, "--to", to, "-o", output)
    return output


def normalized(profile):
    """The functions as LLVM prints them, in an order that ties cannot change."""
    text = run("llvm-profdata-22", "merge", "--sample", "--text", profile).stdout
    return sorted(re.split(r"^(?=\S)", text, flags=re.M))


def llvm_profgen(binary):
    runs, branches = Counter(), Counter()
    for line in binary.with_suffix(".preagg").read_text().splitlines():
        kind, source, target, count, *_ = line.split()
        if kind in "Ff":
            runs[f"{source}-{target}"] += int(count)
        elif "X" not in target:
            branches[f"{'1' if 'X' in source else source}->{target}"] += int(count)

    given, output = binary.with_suffix(".in"), binary.with_suffix(".profgen")
    with given.open("w") as file:
        for part in (runs, branches):
            print(
                len(part), *(f"{k}:{n}" for k, n in part.items()), sep="\n", file=file
            )
    options = (f"--unsymbolized-profile={given}", "--use-offset=0", "--format=text")
    run("llvm-profgen-22", f"--binary={binary}", *options, f"--output={output}")
    return output


@pytest.mark.parametrize(
    ("flags", "emulator"),
    [
        ((), ("qemu-x86_64",)),
        (("-O3", "-gdwarf-5", "-flto"), ("qemu-x86_64",)),
        (("--target=aarch64-linux-gnu",), ARM_EMULATOR),
    ],
)
def test_every_number_is_llvm_profgens(tmp_path, flags, emulator):
    binary = tmp_path / "scan"
    run(*CLANG, *flags, SCAN, "-o", binary)
    trace(binary, *emulator)

    ours = normalized(convert(binary, binary.with_suffix(".preagg")))

    assert ours == normalized(llvm_profgen(binary))
    assert "common:990 rare:10" in "".join(ours)


def test_every_exact_format_gives_the_same_profile(tmp_path):
    binary = tmp_path / "scan"
    run(*CLANG, SCAN, "-Wl,--emit-relocs", "-o", binary)
    trace(binary)
    preagg = binary.with_suffix(".preagg")
    fdata = convert_to_fdata(binary, preagg, tmp_path / "scan.fdata")
    yaml = tmp_path / "scan.yaml"
    run("llvm-bolt-22", binary, "-o", tmp_path / "new", "-data", fdata, "-w", yaml)

    def scan_function(profile):
        functions = normalized(convert(binary, profile))
        return next(text for text in functions if text.startswith("scan:"))

    expected = scan_function(preagg)
    for profile in (fdata, yaml, record_exactly(binary, tmp_path)):
        assert scan_function(profile) == expected, profile


def test_clang_promotes_the_call_that_the_profile_names(tmp_path):
    binary = tmp_path / "scan"
    run(*CLANG, SCAN, "-o", binary)
    profile = convert(binary, record_exactly(binary, tmp_path, 100_000))

    options = (f"-fprofile-sample-use={profile}", "-S", "-emit-llvm", "-o", "-")
    code = run(*CLANG[:-1], SCAN, *options).stdout

    assert re.search(r"icmp eq ptr %\w+, @common", code)
    # `rare` gets every hundredth item, and 18 calls for each of 25 multiples of 4,099.
    assert '!"function_entry_count", i64 1450}' in code


def test_clang_takes_a_profile_of_clock_samples(tmp_path):
    binary, raw = tmp_path / "scan", tmp_path / "perf.data"
    run(*CLANG, SCAN, "-o", binary)
    run("perf", "record", "-e", "cpu-clock:u", "-o", raw, binary, 100_000_000)
    profile = convert(binary, raw)

    options = (f"-fprofile-sample-use={profile}", "-Rpass-analysis=sample-profile")
    remarks = run(*CLANG, SCAN, *options, "-o", tmp_path / "new").stderr

    assert re.search(r"scan\.c:\d+:\d+: remark: Applied [1-9]\d+ samples", remarks)
    # Samples name no callee; the direct call's count is inferred.
    assert re.search(r" weigh:[1-9]", profile.read_text())


def test_rustc_promotes_the_call_that_the_profile_names(tmp_path):
    binary = tmp_path / "scan"
    rustc = ("rustc", "-O", "-Cdebuginfo=1", "-Zdebug-info-for-profiling")
    rustc += (SCAN.with_suffix(".rs"),)
    environment = {**os.environ, "RUSTC_BOOTSTRAP": "1"}
    run(*rustc, "-o", binary, env=environment)
    profile = convert(binary, record_exactly(binary, tmp_path, 1_000_000))

    options = (f"-Zprofile-sample-use={profile}", "--emit=llvm-ir")
    run(*rustc, *options, "-o", tmp_path / "scan.ll", env=environment)

    code = (tmp_path / "scan.ll").read_text()
    assert re.search(r"icmp eq ptr %\S+, @\w*scan6common", code)


def test_gcc_reads_the_counts_and_the_call_target(tmp_path):
    binary = tmp_path / "scan"
    run(*GCC, SCAN, "-o", binary)
    profile = convert(binary, record_exactly(binary, tmp_path, 100_000), "gcc-afdo")

    dump = tmp_path / "afdo.txt"
    options = (f"-fauto-profile={profile}", f"-fdump-ipa-afdo-details={dump}")
    run(*GCC, SCAN, *options, "-o", tmp_path / "new")

    text = dump.read_text()
    # gcc is given a hundred times each count.
    assert "[count: 10000000]" in text
    assert "[count: 9900000]" in text
    assert re.search(r"Indirect call -> direct call .* => common", text)


def counts_that_gcc_applies(compiler, sources, folder, *flags):
    """Builds, records and rebuilds. Gives the counts of each function's blocks."""
    binary, build = folder / "app", (compiler, "-O2", "-gdwarf-4", *flags)
    run(*build, *sources, "-o", binary)
    profile = convert(binary, record_exactly(binary, folder), "gcc-afdo")

    counts = {}
    for source in sources:
        dump = folder / "afdo.txt"
        options = (f"-fauto-profile={profile}", f"-fdump-ipa-afdo-details={dump}")
        run(*build, *options, "-c", source, "-o", folder / "app.o")
        text = dump.read_text()
        # gcc 16 tells the count of each statement, and gcc 12 that of each block.
        for count, code in re.findall(r"count (\d+) in stmt: (.*)", text) or re.findall(
            r"\[count: (\d+)\]:\n((?:.+\n)+)", text
        ):
            for variable in re.findall(r"(\w+) =\{v\}", code):
                counts[variable] = int(count) // 100
    return counts


@pytest.mark.parametrize("compiler", ["g++", NEWER / "g++"])
def test_methods_of_internal_linkage_keep_a_profile_each(tmp_path, compiler):
    source = FIXTURES / "profiles/internal.cpp"

    counts = counts_that_gcc_applies(compiler, [source], tmp_path)

    assert (counts["read"], counts["written"]) == (10, 990)


def test_gcc_16_tells_statics_of_one_name_apart_by_their_files(tmp_path):
    sources = [FIXTURES / f"profiles/{name}.c" for name in ("seldom", "often")]

    counts = counts_that_gcc_applies(NEWER / "gcc", sources, tmp_path)

    assert (counts["seldom"], counts["often"]) == (10, 990)


def test_gcc_16_gets_the_turns_of_a_loop_that_it_vectorised(tmp_path):
    source = FIXTURES / "profiles/vectorised.c"
    counts_that_gcc_applies(NEWER / "gcc", [source], tmp_path, "-O3")

    dump = (tmp_path / "afdo.txt").read_text()
    [count] = set(re.findall(r"count (\d+) in stmt: .* \* 3;", dump))
    assert "xmm" in run("objdump", "-d", tmp_path / "app").stdout
    assert int(count) // 100 == pytest.approx(4003, abs=3)


def test_clang_finds_the_counts_of_a_coroutine(tmp_path):
    binary, source = tmp_path / "app", FIXTURES / "profiles/coroutine.cpp"
    build = ("clang++-22", *CLANG[1:], "-std=c++20", "-fno-unroll-loops", source)
    run(*build, "-o", binary)
    profile = convert(binary, record_exactly(binary, tmp_path))

    options = (f"-fprofile-sample-use={profile}", "-Rpass-analysis=sample-profile")
    remarks = run(*build, *options, "-o", binary).stderr

    line = line_marked(source, "9,900 times")
    assert re.search(rf"coroutine.cpp:{line}:\d+: remark: Applied 9900 ", remarks)
    assert re.search(r"^_Z5stepsi:\d+:1$", profile.read_text(), re.M)


@pytest.mark.parametrize("how", [["--exact"], []])
def test_go_inlines_and_devirtualises_by_our_pprof(tmp_path, how):
    shutil.copy(FIXTURES / "profiles/shapes.go", tmp_path)
    settings = {"GOCACHE": str(tmp_path.parent / "go-cache"), "CGO_ENABLED": "0"}
    here = {"cwd": tmp_path, "env": os.environ | settings}
    run(NEWER / "go", "build", "shapes.go", **here)
    rounds = 100_000 if how else 30_000_000
    dynoscope("record", *how, "--keep", "raw", "--", "./shapes", rounds, **here)
    dynoscope("convert", "-p", "raw", "--to", "pprof", "-o", "cpu.pprof", **here)

    options = ("-pgo=cpu.pprof", "-gcflags=-m")
    remarks = run(NEWER / "go", "build", *options, "shapes.go", **here).stderr

    assert "PGO devirtualizing interface call shape.area to (*circle).area" in remarks


def test_gccs_discriminators_are_not_read_as_llvms(tmp_path):
    output = tmp_path / "flow.prof"
    dynoscope("convert", *FLOW_INPUTS, "--to", "llvm-sample", "-o", output)

    keys = re.findall(r"^ +([\d.]+):", output.read_text(), re.M)
    assert keys
    assert not [key for key in keys if "." in key]


@pytest.mark.parametrize(
    ("build", "to", "flag"),
    [
        (("clang-22",), "llvm-sample", "-fdebug-info-for-profiling"),
        (("clang-22", "-gline-tables-only"), "llvm-sample", "-fdebug-info-for-prof"),
        (("gcc",), "gcc-afdo", "-gdwarf-4"),
    ],
)
def test_a_binary_without_the_debug_information_gets_the_flags(
    tmp_path, build, to, flag
):
    binary, output = tmp_path / "scan", tmp_path / "out"
    run(*build, "-O2", SCAN, "-o", binary, cwd=tmp_path)
    trace(binary)

    inputs = (binary, "-p", binary.with_suffix(".preagg"))
    done = dynoscope("convert", *inputs, "--to", to, "-o", output, status=1)

    assert flag in done.stderr
    assert not output.exists()
