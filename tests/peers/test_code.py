"""Jump tables against the compilers' assembly, lines against llvm-symbolizer, and this machine's own binaries."""

import json
import os
import re
from pathlib import Path

import pytest
from support import DEMO, FIXTURES, analyze, callgrind, dynoscope, rows, run

COMPILERS = [
    ["gcc"],
    ["gcc", "-fno-pie", "-no-pie"],
    ["clang-22"],
    ["clang-22", "-fno-pie", "-no-pie"],
    ["aarch64-linux-gnu-gcc"],
    ["clang-22", "--target=aarch64-linux-gnu"],
]


def listed_targets(assembly, labels):
    """The labels in the tables of an assembly file."""
    code_labels = set(re.findall(r"^(\.L\d+|\.LBB\w+|\.Ltmp\d+):", assembly, re.M))
    entries = re.findall(r"^\s+\.(?:quad|xword|long|word|hword|2byte|4byte|byte)\s+\(?(\.L\w+)", assembly, re.M)
    return {labels[label] for label in entries if label in code_labels}


@pytest.mark.parametrize("level", ["-O1", "-O2", "-O3", "-Os"])
@pytest.mark.parametrize("compiler", COMPILERS, ids=" ".join)
def test_jump_tables_equal_those_in_the_assembly(compiler, level, tmp_path):
    (tmp_path / "effect.c").write_text("int effect(int value) { return value; }\n")
    (tmp_path / "all.c").write_text(f'#include "{FIXTURES}/switches.c"\n#include "{FIXTURES}/flow.c"\n')
    run(*compiler, level, "-fno-asynchronous-unwind-tables", "-S", "all.c", cwd=tmp_path)
    run(
        *compiler,
        "-Wa,-L",
        "-Wl,--discard-none",
        "all.s",
        "effect.c",
        FIXTURES / "other.c",
        "-o",
        "program",
        cwd=tmp_path,
    )
    symbols = re.findall(r"^ *\d+: (\w+) .* (\.L\w+)$", run("readelf", "-sW", tmp_path / "program").stdout, re.M)
    expected = listed_targets((tmp_path / "all.s").read_text(), {name: int(at, 16) for at, name in reversed(symbols)})
    database = analyze(tmp_path / "out", tmp_path / "program")
    ours = {at for (at,) in rows(database, "SELECT to_address FROM edges WHERE kind = 'jump_table'")}
    print(f"{len(expected)} listed, {len(ours)} found, {len(ours - expected)} false")
    # Nothing marks the end of clang's table in `unchecked`, so the next table's first entry can pass for its own.
    assert ours >= expected and len(ours - expected) <= (compiler[0] == "clang-22") and len(expected) > 100


@pytest.mark.parametrize(
    "build",
    [
        ["g++", "-O2", "-gdwarf-4", "-gz", f"{DEMO}.cpp"],
        ["g++", "-O2", "-gdwarf-5", "-pthread", f"{FIXTURES}/process/main.cpp", f"{FIXTURES}/process/library.cpp"],
        ["clang++-22", "-O2", "-gdwarf-5", "-gz=zstd", "-fuse-ld=lld", f"{FIXTURES}/throws.cpp"],
        ["rustc", "-O", "-g", f"{FIXTURES}/panics.rs"],
    ],
    ids=lambda build: " ".join(build[:3]),
)
def test_lines_equal_llvm_symbolizers(build, tmp_path):
    program = tmp_path / "program"
    run(*build, "-o", program)
    run("objcopy", "--strip-debug", program, tmp_path / "bare")
    # Before the debuglink is there, since valgrind cannot read zstd sections.
    profile = callgrind(tmp_path / "bare", tmp_path / "profile")
    run("objcopy", "--add-gnu-debuglink", program, tmp_path / "bare")
    database = analyze(tmp_path / "out", tmp_path / "bare", "-p", profile)
    query = """SELECT i.address, file, coalesce(line, 0), inline_depth FROM instructions i
               LEFT JOIN lines l ON i.address >= l.address AND i.address < l.address + l.size WHERE executions > 0"""
    ours = rows(database, query)
    answers = run(
        "llvm-symbolizer-22", "--output-style=JSON", "-e", program, input="".join(f"{row[0]}\n" for row in ours)
    )
    for (address, file, line, depth), answer in zip(ours, answers.stdout.splitlines(), strict=True):
        frames = json.loads(answer)["Symbol"]
        assert line == frames[0]["Line"], hex(address)
        assert not line or (os.path.normpath(file), depth) == (os.path.normpath(frames[0]["FileName"]), len(frames) - 1)
    assert sum(row[2] > 0 for row in ours) > 20


def test_names_equal_cxxfilts(tmp_path):
    """On the names that clang exports. The rest hold expressions, which the two spell differently."""
    library = next(Path("/usr/lib/llvm-22/lib").glob("libclang-cpp.so*"))
    names = sorted(set(re.findall(r" [TW] (_Z\w+)", run("nm", "-D", library).stdout)))
    code = "".join(f".type {name},@function\n{name}: ret\n.size {name},1\n" for name in names)
    run("gcc", "-shared", "-nostdlib", "-x", "assembler", "-", "-o", tmp_path / "names", input=code)
    ours = dict(rows(analyze(tmp_path / "out", tmp_path / "names"), "SELECT name, demangled FROM functions"))
    theirs = run("c++filt", "-i", input="\n".join(names)).stdout.splitlines()
    equal = sum(ours[name] == spelling for name, spelling in zip(names, theirs, strict=True))
    assert len(names) > 20_000 and equal >= 0.98 * len(names), (equal, len(names))


def test_genhtml_renders_coverage(tmp_path):
    dynoscope("functions", "flow", "-p", "flow.fdata", "--lcov", tmp_path / "flow.info", cwd=FIXTURES)
    summary = run("genhtml", "--branch-coverage", tmp_path / "flow.info", "-o", tmp_path / "html", cwd=FIXTURES).stdout
    # All but `never_called`, of the 16 in flow.c and the 2 in other.c.
    assert "(17 of 18 functions)" in summary and "branches)" in summary and (tmp_path / "html/index.html").exists()


def test_graphviz_draws_a_function():
    graph = dynoscope("show", DEMO, "-p", f"{DEMO}.preagg", "transform", "--dot").stdout
    assert ">3,800<" in run("dot", "-Tsvg", input=graph).stdout


def is_program(path):
    with open(path, "rb") as file:
        header = file.read(20)
    return header[:5] == b"\x7fELF\x02" and header[16] in (2, 3)


def test_this_machines_binaries_are_analysed(tmp_path):
    files = sorted(path for folder in ("/usr/bin", "/usr/lib/x86_64-linux-gnu") for path in Path(folder).iterdir())
    small = [path for path in files if path.is_file() and not path.is_symlink() and path.stat().st_size < 1 << 21]
    programs = [path for path in small if is_program(path)]
    go = Path(run("go", "env", "GOROOT").stdout.strip()) / "bin/gofmt"
    rust = Path(run("rustc", "--print", "sysroot").stdout.strip()) / "bin/cargo-fmt"
    chosen = [
        *programs[:: len(programs) // 200],
        go,
        rust,
        "/usr/lib/x86_64-linux-gnu/libstdc++.so.6",
        "/usr/aarch64-linux-gnu/lib/libc.so.6",
    ]
    for program in chosen:
        summary = json.loads(dynoscope("analyze", program, "--all", "-o", tmp_path / "out", "--json").stdout)
        assert summary["binaries"][0]["functions"] > 0, program
    assert len(chosen) >= 200
