"""Go's function table, however the program was linked, against nm."""

import os
import re

import pytest
from support import FIXTURES, NEWER, analyze, rows, run

BOTH_GOS = pytest.mark.parametrize("go", ["go", NEWER / "go"], ids=["oldest", "newest"])
COMPILERS = {"amd64": "gcc", "arm64": "aarch64-linux-gnu-gcc"}
STRIPPERS = {"amd64": "strip", "arm64": "aarch64-linux-gnu-strip"}

TABLE_HEADER = re.compile(rb"[\xf0\xf1]\xff\xff\xff\0\0[\x01\x04]\x08")
START_IN_HEADER = 24


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


def build(go, cache, folder, architecture="amd64", mode="exe", linker="bfd"):
    """Returns a stripped program, and the addresses that nm gave for each name."""
    environment = os.environ | {
        "GOCACHE": str(cache),
        "GOARCH": architecture,
        "CGO_ENABLED": "1",
        "CC": COMPILERS[architecture],
    }
    environment.pop("GOROOT", None)
    flags = "-linkmode=internal"
    if linker:
        flags = f"-extldflags '-fuse-ld={linker} -B/usr/lib/llvm-22/bin'"
    program = folder / "program"
    options = [f"-buildmode={mode}", f"-ldflags={flags}", "-o", program]
    run(go, "build", *options, FIXTURES / "idioms/with_c.go", env=environment)

    symbols = {}
    listed = run("llvm-nm-22", program).stdout
    for address, name in re.findall(r"^(\w+) [tT] (.+?)(?:\.abi0)?$", listed, re.M):
        symbols.setdefault(name, set()).add(int(address, 16))
    run(STRIPPERS[architecture], program)
    return program, symbols


def functions(program):
    database = analyze(program.with_name("out"), program)
    return rows(database, "SELECT name, address FROM functions WHERE kind = 'function'")


def assert_named_as_by_nm(program, symbols):
    named = [(name, at) for name, at in functions(program) if name in symbols]
    assert [name for name, at in named if at not in symbols[name]] == []
    assert {"main.main", "runtime.mallocgc"} <= {name for name, _ in named}
    assert len(named) > 0.9 * len(symbols)


def without_start_in_header(contents):
    start = TABLE_HEADER.search(contents).start() + START_IN_HEADER
    return contents[:start] + bytes(8) + contents[start + 8 :]


@BOTH_GOS
@pytest.mark.parametrize(
    ("architecture", "mode", "linker"),
    [
        ("amd64", "exe", None),
        ("amd64", "exe", "bfd"),
        ("amd64", "pie", "bfd"),
        ("amd64", "pie", "lld"),
        ("amd64", "c-shared", "mold"),
        ("arm64", "c-shared", "bfd"),
    ],
)
def test_functions_keep_their_names(go, architecture, mode, linker, cache, tmp_path):
    assert_named_as_by_nm(*build(go, cache, tmp_path, architecture, mode, linker))


@BOTH_GOS
def test_the_module_is_found_without_section_headers(go, cache, tmp_path):
    program, symbols = build(go, cache, tmp_path)
    contents = bytearray(without_start_in_header(program.read_bytes()))
    contents[0x28:0x30] = bytes(8)  # e_shoff
    contents[0x3C:0x40] = bytes(4)  # e_shnum and e_shstrndx
    program.write_bytes(contents)

    assert_named_as_by_nm(program, symbols)


@BOTH_GOS
def test_no_function_is_named_if_nothing_states_the_start(go, cache, tmp_path):
    program, symbols = build(go, cache, tmp_path)
    [start] = symbols["runtime.text"]
    program.write_bytes(
        program.read_bytes().replace(start.to_bytes(8, "little"), bytes(8))
    )

    assert [name for name, _ in functions(program) if "runtime." in name] == []
