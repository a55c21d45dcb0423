"""Layout: each linker follows our order, and llvm-bolt saves what we predict."""

import pytest
from support import (
    FIXTURES,
    PROGRAM,
    analyze,
    as_json,
    dynoscope,
    function_addresses,
    record_exactly,
    rows,
    run,
    trace,
    truth,
)

FLOW_SOURCES = (FIXTURES / "flow.c", FIXTURES / "other.c")
SCAN = FIXTURES / "optimize/scan.c"


def proposed_order(folder, binary, profile):
    tables = ("--tables", "functions,function_layout")
    database = analyze(folder / "tables", binary, "-p", profile, *tables)
    query = """
        SELECT name FROM function_layout JOIN functions USING (address)
        ORDER BY position"""
    return [name for (name,) in rows(database, query)]


def order_in(binary, names):
    addresses = function_addresses(binary)
    return sorted(names, key=addresses.__getitem__)


@pytest.mark.parametrize(
    ("compiler", "sources"),
    [
        (("clang-22", "-fuse-ld=lld"), (SCAN,)),
        (("gcc",), (SCAN,)),
        # With constructors under two names, and cold parts that run.
        (("g++",), (FIXTURES / "throws.cpp",)),
        (("g++", "-fuse-ld=lld", "-B/usr/lib/llvm-22/bin"), (FIXTURES / "throws.cpp",)),
    ],
)
def test_the_binarys_linker_produces_our_order(tmp_path, compiler, sources):
    binary, relinked = tmp_path / "app", tmp_path / "relinked"
    build = (*compiler, "-O2", "-ffunction-sections", *sources)
    run(*build, "-o", binary)
    trace(binary)
    profile = binary.with_suffix(".preagg")

    result = as_json(
        "layout", binary, "-p", profile, "--order-file", tmp_path / "order"
    )
    run(*build, *result["apply"]["linker_flags"], "-o", relinked)

    # The C library's start-up code has no section of its own.
    run(*build, "-c", "-o", tmp_path / "own.o")
    own = function_addresses(tmp_path / "own.o")
    order = [name for name in proposed_order(tmp_path, binary, profile) if name in own]
    assert len(order) >= 4
    assert order_in(binary, order) != order
    assert order_in(relinked, order) == order
    assert run(relinked).stdout == run(binary).stdout


def test_llvm_bolt_produces_our_order_by_the_printed_commands(tmp_path):
    binary = tmp_path / "my app"
    run("gcc", "-O2", "-Wl,--emit-relocs", *FLOW_SOURCES, "-o", binary)
    raw = record_exactly(binary, tmp_path)

    options = ("--order-file", tmp_path / "order", "--for", "bolt")
    result = as_json("layout", binary, "-p", raw, *options)
    for command in result["apply"]["bolt_commands"]:
        run(
            "/bin/sh",
            "-c",
            command,
            env={"PATH": f"{PROGRAM.parent}:/usr/lib/llvm-22/bin"},
        )

    # BOLT moves neither what it cannot follow nor, by symbol, one of two namesakes.
    order = proposed_order(tmp_path, binary, raw)
    moved = function_addresses(f"{binary}.bolt")
    original = function_addresses(binary)
    order = [n for n in order if order.count(n) == 1 and moved[n] != original[n]]
    assert len(order) >= 10
    assert order_in(f"{binary}.bolt", order) == order


def test_the_prediction_is_what_llvm_bolts_program_executes(tmp_path):
    binary, rewritten = tmp_path / "scan", tmp_path / "rewritten"
    run("gcc", "-O1", "-fno-reorder-blocks", "-Wl,--emit-relocs", SCAN, "-o", binary)
    raw = record_exactly(binary, tmp_path, 100_000)
    fdata = tmp_path / "scan.fdata"
    dynoscope("convert", binary, "-p", raw, "--to", "fdata", "-o", fdata)
    options = ("-data", fdata, "--reorder-blocks=ext-tsp")
    run("llvm-bolt-22", binary, "-o", rewritten, *options)

    predicted = as_json("layout", binary, "-p", raw)
    recording = record_exactly(rewritten, tmp_path, 100_000)
    measured = as_json("stats", rewritten, "-p", recording)["counters"]

    taken = predicted["after"]["branches_taken"]
    assert taken < 0.7 * predicted["before"]["branches_taken"]
    assert taken == pytest.approx(measured["branches_taken"], rel=0.01)


# Without relocations, a function needs padding to grow into.
@pytest.mark.parametrize("room", ["-falign-functions=256", "-Wl,--emit-relocs"])
def test_the_headline_is_what_the_printed_commands_achieve(tmp_path, room):
    binary = tmp_path / "interpreter"
    source = FIXTURES / "interpreter.c"
    run("gcc", "-O1", "-fno-reorder-blocks", room, source, "-o", binary)
    raw = record_exactly(binary, tmp_path)

    predicted = as_json("layout", binary, "-p", raw)
    printed = dynoscope("layout", binary, "-p", raw).stdout
    tools = {"PATH": f"{PROGRAM.parent}:/usr/lib/llvm-22/bin"}
    for command in predicted["apply"]["bolt_commands"]:
        run("/bin/sh", "-c", command, env=tools)
    rewritten = binary.with_suffix(".bolt")
    recording = record_exactly(rewritten, tmp_path)
    measured = as_json("stats", rewritten, "-p", recording)["counters"]

    taken = measured["branches_taken"]
    headline = next(line for line in printed.splitlines() if "taken branches" in line)
    assert f"{predicted['after_bolt']['branches_taken']:,}" in headline
    assert ("outgrows its place" in printed) == ("relocs" not in room)
    assert predicted["after"]["branches_taken"] < 0.8 * taken
    assert taken < 0.8 * predicted["before"]["branches_taken"]
    for counter, value in predicted["after_bolt"].items():
        assert value == pytest.approx(measured[counter], rel=0.01, abs=50), counter


def test_hot_lines_are_those_that_the_trace_touches(tmp_path):
    binary = tmp_path / "scan"
    run("aarch64-linux-gnu-gcc", "-O2", SCAN, "-o", binary)
    trace(binary, "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu")
    database = analyze(tmp_path / "out", binary, "-p", binary.with_suffix(".preagg"))
    stubs = rows(database, "SELECT address, size FROM functions WHERE kind='plt_stub'")

    result = as_json("layout", binary, "-p", binary.with_suffix(".preagg"))

    # No instruction of AArch64 lies across two lines.
    lines = {
        address // 64
        for address in truth(binary)
        if not any(0 <= address - start < size for start, size in stubs)
    }
    assert result["footprint"]["before"]["cache_lines"] == len(lines)


@pytest.mark.parametrize("reader", ["lld", "ld", "bolt"])
def test_a_symbol_cannot_become_a_command_of_the_order_file(tmp_path, reader):
    binary = tmp_path / "scan"
    run("gcc", "-O2", SCAN, "-o", binary)
    run("llvm-objcopy-22", '--redefine-sym=rare=x") } INPUT(y', binary)
    trace(binary)

    inputs = (binary, "-p", binary.with_suffix(".preagg"))
    done = dynoscope("layout", *inputs, "--order-file", "-", "--for", reader)

    assert "common" in done.stdout
    assert "INPUT" not in done.stdout
    assert "leaves out 1 function" in done.stderr
