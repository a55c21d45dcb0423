"""Where the targets of indirect sites are in the source, and which cases lead there."""

import pytest
from support import FIXTURES, analyze, line_marked, record_exactly, rows, run, trace

CASES = FIXTURES / "cases.c"

TARGETS = """
    SELECT name, t.executions, case_values, t.file, t.line
    FROM icp_targets t
    JOIN icp_sites s USING (address)
    JOIN functions f ON f.address = s.function_address"""

COMPILERS = {
    "gcc": ("gcc",),
    "gcc-fixed": ("gcc", "-no-pie", "-fno-pie"),
    "clang": ("clang-22",),
    "gcc-arm64": ("aarch64-linux-gnu-gcc",),
    "clang-arm64": ("clang-22", "--target=aarch64-linux-gnu", "-fuse-ld=lld"),
}


def cases_that_ran(function, executions):
    """Case `first + i` runs 2 to the power of `i` times."""
    first = int(function.partition("from_")[2].replace("minus_", "-"))
    bits = range(executions.bit_length())
    return ", ".join(str(first + i) for i in bits if executions >> i & 1)


def targets_of(binary, folder, *flags, emulated=False):
    if emulated:
        trace(binary, "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu")
        profile = binary.with_suffix(".preagg")
    else:
        profile = record_exactly(binary, folder)
    return rows(analyze(folder / "out", binary, "-p", profile, *flags), TARGETS)


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("compiler", COMPILERS)
def test_each_target_has_its_cases_and_its_line(tmp_path, compiler, level):
    binary = tmp_path / "cases"
    run(*COMPILERS[compiler], level, "-g", CASES, "-o", binary)

    targets = targets_of(binary, tmp_path, emulated="arm64" in compiler)

    unknown = set()
    for function, executions, values, file, line in targets:
        if function == "main":
            assert (file, line) == (str(CASES), line_marked(CASES, "callee"))
        if values is None:
            unknown.add(function)
        elif function == "on_lines":
            assert values == cases_that_ran("from_20", executions)
            assert (file, line) == (str(CASES), line_marked(CASES, values))
        else:
            assert values == cases_that_ran(function, executions), function
    assert len({function for function, *_ in targets}) >= 13
    # Unoptimised AArch64 code builds 100000 in a register too.
    assert unknown - {"from_100000"} == {"main", "computed_goto", "from_10000000000"}


@pytest.mark.parametrize("flags", [(), ("--icp-jt-targets",)])
def test_a_rust_match_has_its_numbers_or_discriminants(tmp_path, flags):
    binary = tmp_path / "cases"
    run("rustc", "-O", "-g", FIXTURES / "cases.rs", "-o", binary)

    targets = targets_of(binary, tmp_path, *flags)

    matches = [target for target in targets if target[0] in ("from_97", "from_3")]
    assert len(matches) == 10
    for function, executions, values, *_ in matches:
        assert values == cases_that_ran(function, executions), function
