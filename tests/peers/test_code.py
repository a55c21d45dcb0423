"""What dynoscope reads from binaries, against compilers, binutils and LLVM's tools."""

import os
import re
from pathlib import Path

import pytest
from support import (
    DEMO,
    DEMO_INPUTS,
    FIXTURES,
    analyze,
    as_json,
    callgrind,
    dynoscope,
    rows,
    run,
    symbolize,
)

COMPILERS = [
    ["gcc"],
    ["gcc", "-fno-pie", "-no-pie"],
    ["clang-22"],
    ["clang-22", "-fno-pie", "-no-pie"],
    ["aarch64-linux-gnu-gcc"],
    ["clang-22", "--target=aarch64-linux-gnu"],
]

CODE_LABEL = re.compile(r"^(\.L\d+|\.LBB\w+|\.Ltmp\d+):", re.M)
DATA_ENTRY = re.compile(
    r"^\s+\.(?:quad|xword|long|word|hword|2byte|4byte|byte)\s+\(?(\.L\w+)", re.M
)


def build_switches(folder, compiler, level):
    """Builds `program` by way of `all.s`, and keeps local labels as symbols."""
    (folder / "effect.c").write_text("int effect(int value) { return value; }\n")
    (folder / "all.c").write_text(
        f'#include "{FIXTURES}/switches.c"\n#include "{FIXTURES}/flow.c"\n'
    )
    run(*compiler, level, "-fno-asynchronous-unwind-tables", "-S", "all.c", cwd=folder)

    keep_labels = ["-Wa,-L", "-Wl,--discard-none"]
    sources = ["all.s", "effect.c", FIXTURES / "other.c"]
    run(*compiler, *keep_labels, *sources, "-o", "program", cwd=folder)


def label_addresses(program):
    """The address of each local label. If several files use a name, the first wins."""
    symbols = run("readelf", "-sW", program).stdout
    addresses = {}
    for address, name in re.findall(r"^ *\d+: (\w+) .* (\.L\w+)$", symbols, re.M):
        addresses.setdefault(name, int(address, 16))
    return addresses


def jump_table_labels(assembly):
    """The labels of code that the data of an assembly file refers to."""
    return set(DATA_ENTRY.findall(assembly)) & set(CODE_LABEL.findall(assembly))


@pytest.mark.parametrize("level", ["-O1", "-O2", "-O3", "-Os"])
@pytest.mark.parametrize("compiler", COMPILERS, ids=" ".join)
def test_jump_tables_equal_those_in_the_assembly(compiler, level, tmp_path):
    build_switches(tmp_path, compiler, level)
    addresses = label_addresses(tmp_path / "program")
    labels = jump_table_labels((tmp_path / "all.s").read_text())
    listed = {addresses[label] for label in labels}

    database = analyze(tmp_path / "out", tmp_path / "program")

    query = "SELECT to_address FROM edges WHERE kind = 'jump_table'"
    found = {address for (address,) in rows(database, query)}
    false_targets = found - listed
    # docs/accuracy.md quotes the sums of these figures.
    print(f"{len(listed)} listed, {len(found)} found, {len(false_targets)} false")

    # Nothing marks the end of clang's table in `unchecked`, so the first entry of the
    # next table can pass for its last.
    allowed_false_targets = 1 if compiler[0] == "clang-22" else 0
    assert len(listed) > 100
    assert found >= listed
    assert len(false_targets) <= allowed_false_targets


LINES_OF_EXECUTED_INSTRUCTIONS = """
    SELECT instructions.address, file, coalesce(line, 0), inline_depth
    FROM instructions LEFT JOIN lines
        ON instructions.address >= lines.address
        AND instructions.address < lines.address + lines.size
    WHERE executions > 0
"""


@pytest.mark.parametrize(
    "build",
    [
        ["g++", "-O2", "-gdwarf-4", "-gz", f"{DEMO}.cpp"],
        [
            "g++",
            "-O2",
            "-gdwarf-5",
            "-pthread",
            f"{FIXTURES}/process/main.cpp",
            f"{FIXTURES}/process/library.cpp",
        ],
        [
            "clang++-22",
            "-O2",
            "-gdwarf-5",
            "-gz=zstd",
            "-fuse-ld=lld",
            f"{FIXTURES}/throws.cpp",
        ],
        ["rustc", "-O", "-g", f"{FIXTURES}/panics.rs"],
    ],
    ids=lambda build: " ".join(build[:3]),
)
def test_lines_equal_llvm_symbolizers(build, tmp_path):
    program = tmp_path / "program"
    stripped = tmp_path / "stripped"
    run(*build, "-o", program)
    run("objcopy", "--strip-debug", program, stripped)
    # The debuglink is added after recording, since valgrind cannot read zstd sections.
    profile = callgrind(stripped, tmp_path / "profile")
    run("objcopy", "--add-gnu-debuglink", program, stripped)

    database = analyze(tmp_path / "out", stripped, "-p", profile)

    ours = rows(database, LINES_OF_EXECUTED_INSTRUCTIONS)
    theirs = symbolize(program, [address for address, *_ in ours])
    instructions_with_lines = 0
    for (address, file, line, inline_depth), frames in zip(ours, theirs, strict=True):
        innermost = frames[0]
        assert line == innermost["Line"], hex(address)
        if line > 0:
            assert os.path.normpath(file) == os.path.normpath(innermost["FileName"])
            assert inline_depth == len(frames) - 1, hex(address)
            instructions_with_lines += 1
    assert instructions_with_lines > 20


def build_library_of_names(names, library):
    """Builds a library that has an empty function for each name."""
    assembly = "".join(
        f".type {name},@function\n{name}: ret\n.size {name},1\n" for name in names
    )
    flags = ["-shared", "-nostdlib", "-x", "assembler"]
    run("gcc", *flags, "-", "-o", library, input=assembly)


def test_names_equal_cxxfilts(tmp_path):
    libclang = next(Path("/usr/lib/llvm-22/lib").glob("libclang-cpp.so*"))
    exports = run("nm", "-D", libclang).stdout
    names = sorted(set(re.findall(r" [TW] (_Z\w+)", exports)))
    build_library_of_names(names, tmp_path / "names")

    database = analyze(tmp_path / "out", tmp_path / "names")

    ours = dict(rows(database, "SELECT name, demangled FROM functions"))
    theirs = run("c++filt", "-i", input="\n".join(names)).stdout.splitlines()
    equal = sum(
        ours[name] == spelling for name, spelling in zip(names, theirs, strict=True)
    )
    assert len(names) > 20_000
    # The names that differ hold expressions, which the two spell differently.
    assert equal >= 0.98 * len(names)


def test_graphviz_draws_a_function():
    graph = dynoscope("show", *DEMO_INPUTS, "transform", "--dot").stdout

    drawing = run("dot", "-Tsvg", input=graph).stdout

    # In shapes.cpp, the switch takes its first case 19 times in each of 200 rounds.
    assert ">3,800<" in drawing


ELF64_MAGIC = b"\x7fELF\x02"
E_TYPE_OFFSET = 16
ET_EXEC = 2
ET_DYN = 3
MAX_PROGRAM_SIZE = 2 << 20
SAMPLE_SIZE = 200


def is_small_program(path):
    """Whether a path is a small 64-bit ELF executable or library, and not a link."""
    if path.is_symlink() or not path.is_file():
        return False
    if path.stat().st_size >= MAX_PROGRAM_SIZE:
        return False
    with open(path, "rb") as file:
        header = file.read(20)
    return header.startswith(ELF64_MAGIC) and header[E_TYPE_OFFSET] in (ET_EXEC, ET_DYN)


def sample_of_system_programs():
    """About SAMPLE_SIZE programs and libraries, evenly spread over their names."""
    paths = [*Path("/usr/bin").iterdir(), *Path("/usr/lib/x86_64-linux-gnu").iterdir()]
    programs = [path for path in sorted(paths) if is_small_program(path)]
    return programs[:: len(programs) // SAMPLE_SIZE]


def test_this_machines_binaries_are_analysed(tmp_path):
    go_root = Path(run("go", "env", "GOROOT").stdout.strip())
    rust_root = Path(run("rustc", "--print", "sysroot").stdout.strip())
    programs = [
        *sample_of_system_programs(),
        go_root / "bin/gofmt",
        rust_root / "bin/cargo-fmt",
        "/usr/lib/x86_64-linux-gnu/libstdc++.so.6",
        "/usr/aarch64-linux-gnu/lib/libc.so.6",
    ]
    assert len(programs) >= SAMPLE_SIZE

    for program in programs:
        summary = as_json("analyze", program, "--all", "-o", tmp_path / "out")
        assert summary["binaries"][0]["functions"] > 0, program
