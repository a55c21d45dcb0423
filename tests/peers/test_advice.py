"""Each planted fault is the first finding, and code that looks like one has none."""

import re
import shutil

import pytest
from support import (
    FIXTURES,
    analyze,
    as_json,
    dynoscope,
    line_marked,
    open_folder,
    rows,
    run,
    trace,
)

CASES = FIXTURES / "advice"
ROUNDS = 200
ARM_GCC = "aarch64-linux-gnu-gcc"
ARM_CLANG = "clang-22 --target=aarch64-linux-gnu -march=armv8.1-a -fuse-ld=lld"
SOURCES = {
    "gcc": "cases.c",
    "clang-22": "cases.c",
    "g++": "cases.cpp",
    "clang++-22": "cases.cpp",
    "rustc": "cases.rs",
}
# These are marked outside their own functions.
MARKED_ELSEWHERE = {
    "bad_stub": ("library.c", "own_function_through_plt"),
    "bad_switch": ("cases.c", "predictable_switch"),
}


def cases_in(source):
    names = re.findall(r"\b((?:bad|fine)_\w+)\(", (CASES / source).read_text())
    return list(dict.fromkeys(names))


def planted(source, case):
    """The kind, the file and the line that a case's comment marks."""
    if case in MARKED_ELSEWHERE:
        source, kind = MARKED_ELSEWHERE[case]
        return kind, source, line_marked(CASES / source, kind)
    lines = (CASES / source).read_text().splitlines()
    start = next(n for n, text in enumerate(lines) if f" {case}(" in text)
    for number, text in enumerate(lines[start:], start + 1):
        if marked := re.search(r"// (\w+_\w+)$", text):
            return marked[1], source, number


def place_of(finding):
    return finding["kind"], finding["file"].split("/")[-1], finding["line"]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    programs = {}

    def build(compiler, *flags):
        if (compiler, flags) in programs:
            return programs[compiler, flags]
        folder = tmp_path_factory.mktemp("advice")
        source = CASES / SOURCES.get(compiler, "cases.c")
        command, others = [*compiler.split(), *flags], []
        if source.suffix == ".c" and "-static" in flags:
            others = [CASES / "elsewhere.c", CASES / "library.c"]
        elif source.suffix == ".c":
            library = folder / "libspaces.so"
            shared = ["-shared", "-fPIC", "-fsemantic-interposition"]
            run(*command, *shared, CASES / "library.c", "-o", library)
            others = [CASES / "elsewhere.c", library]
        run(*command, source, *others, "-o", folder / "program")
        programs[compiler, flags] = folder / "program"
        return folder / "program"

    return build


def optimized(built, compiler):
    return built(compiler, "-O" if compiler == "rustc" else "-O2", "-g")


def findings_of(folder, *command, how=("--exact",)):
    done = dynoscope("record", *how, "-o", "out", "--", *command, cwd=folder)
    findings = as_json("advise", folder / "out")["findings"]
    assert ("What to change" in done.stderr) == bool(findings)
    return findings


def check(findings, source, case):
    if case.startswith("fine"):
        assert findings == []
    else:
        assert [place_of(first) for first in findings[:1]] == [planted(source, case)]


@pytest.mark.parametrize(
    ("compiler", "case"),
    [(tool, case) for tool, source in SOURCES.items() for case in cases_in(source)],
)
def test_an_exact_run_finds_the_fault_and_no_other(compiler, case, built, tmp_path):
    findings = findings_of(tmp_path, optimized(built, compiler), case, ROUNDS)

    check(findings, SOURCES[compiler], case)


# A trace has no stacks, and these programs no shared library. clang loads the elements
# of a floating-point sum as vectors.
ON_AARCH64 = [
    pytest.param(compiler, case, id=f"{compiler.split()[0]} {case}")
    for compiler in (ARM_GCC, ARM_CLANG)
    for case in cases_in("cases.c")
    if not re.search("stub|alloc|argument|copy|writes|chars", case)
    and (compiler, case) != (ARM_CLANG, "bad_sum")
]


@pytest.mark.parametrize(("compiler", "case"), ON_AARCH64)
def test_the_kinds_read_aarch64_too(compiler, case, built, tmp_path):
    program = tmp_path / "program"
    shutil.copy(built(compiler, "-O2", "-g", "-static"), program)
    trace(program, "qemu-aarch64", "-E", f"CASE={case}")

    findings = as_json("advise", program, "-p", f"{program}.preagg")["findings"]

    check(findings, "cases.c", case)


@pytest.mark.parametrize(
    ("compiler", "case", "rounds"),
    [
        ("gcc", "bad_division", 40_000),
        ("gcc", "bad_atomic", 40_000),
        ("gcc", "bad_allocation", 400_000),
        ("g++", "bad_lookup", 40_000),
        ("g++", "bad_endl", 5_000),
        ("rustc", "bad_clone", 80_000),
    ],
)
def test_samples_find_what_they_can_show(compiler, case, rounds, built, tmp_path):
    findings = findings_of(tmp_path, optimized(built, compiler), case, rounds, how=())

    check(findings, SOURCES[compiler], case)
    assert not re.search(r"\d (million|times|calls|throws)", findings[0]["detail"])


@pytest.mark.parametrize("case", ["bad_sum", "bad_small_callee", "bad_pointer"])
def test_samples_give_no_finding_that_rests_on_counts(case, built, tmp_path):
    assert findings_of(tmp_path, optimized(built, "gcc"), case, 100_000, how=()) == []


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [("gcc", []), ("clang-22", ["-g"]), ("clang++-22", ["-g"]), ("rustc", ["-g"])],
)
def test_an_unoptimized_build_stands_alone(compiler, flags, built, tmp_path):
    case = "bad_growth" if "++" in compiler else "bad_division"

    [only] = findings_of(tmp_path, built(compiler, *flags), case, ROUNDS)

    assert only["kind"] == "unoptimized_build"
    assert ("--release" in only["remedy"]) == (compiler == "rustc")
    assert (only["line"] is None) == (flags == [])


def test_the_figures_are_those_of_the_source(built, tmp_path):
    program = optimized(built, "gcc")
    favourite = line_marked(CASES / "cases.c", "the favourite")
    details = {
        # One turn in 64 goes the other way.
        "bad_pointer": "200,000 calls, 98.4% to `next`",
        "bad_switch": f"98.4% to case 12 at line {favourite}",
        "bad_writes": "10,000 calls to `write` make 10,000 system calls",
        "bad_stub": "199,800 calls",
    }
    for case, detail in details.items():
        assert detail in findings_of(tmp_path, program, case, ROUNDS)[0]["detail"]


def test_a_fault_in_a_library_is_no_finding(built, tmp_path):
    program = optimized(built, "gcc")
    dynoscope("record", "--exact", "-o", tmp_path, "--", program, "bad_atomic", ROUNDS)

    others = as_json("advise", tmp_path, "--source", FIXTURES / "planted")

    assert len(rows(open_folder(tmp_path), "FROM findings")) == 1
    assert others["findings"] == []


@pytest.mark.parametrize("compiler", ["gcc", "clang-22"])
def test_a_linear_search_grows_faster_than_its_input(compiler, tmp_path):
    kind, source = "grows_faster_than_its_input", CASES / "search.c"
    run(compiler, "-O2", "-g", source, "-o", tmp_path / "program")
    small, large = tmp_path / "small", tmp_path / "large"

    def grown(*arguments):
        for folder, size in [(small, 1000), (large, 4000)]:
            command = [tmp_path / "program", size, *arguments]
            dynoscope("record", "--exact", "-o", folder, "--", *command)
        findings = as_json("advise", large, "--smaller", small)["findings"]
        return [finding for finding in findings if finding["kind"] == kind]

    assert grown("sort") == []
    [search] = grown()
    assert place_of(search) == (kind, "search.c", line_marked(source, kind))
    assert "power 2.0" in search["detail"]
    refusal = dynoscope("advise", small, "--smaller", large, status=1).stderr
    assert "smaller input" in refusal


@pytest.mark.parametrize("compiler", ["gcc", ARM_CLANG], ids=["x86-64", "aarch64"])
def test_the_marks_of_instructions_agree_with_objdump(compiler, built, tmp_path):
    program = built(compiler, "-O3", "-g", "-static")
    listing = run("llvm-objdump-22", "-d", "--no-show-raw-insn", program).stdout
    lines = re.findall(r"^ +([0-9a-f]+):\s+(.*)$", listing, re.M)
    texts = {int(address, 16): text for address, text in lines}

    database = analyze(tmp_path, program, "--all")

    query = "SELECT address, is_stack, is_locked, vector_bits FROM instructions"
    expectations = [
        (r"^(lock|ldadd|casa|stlxr)", lambda _, locked, __: locked),
        (r"^(mov|add|ldr|str|ldp)\w*\s", lambda _, locked, __: not locked),
        (r"^(mov\w*\s.*\(%rsp\)|push|ld[rp]\s.*\[sp)", lambda stack, *_: stack),
        (r"^(leaq|mov\w*\s.*\(%rdi\)|ldr\s.*\[x1\b)", lambda stack, *_: not stack),
        (r"^v(padd|pcmpeq|movdqu).*%ymm", lambda *marks: marks[2] == 256),
        (r"^(movups|paddd|ldr\s+q|\w+\s+v\d+\.16b)", lambda *marks: marks[2] == 128),
        (r"^(addss|mulsd|movq|fadd\s+s|ldr\s+d)\b", lambda *marks: marks[2] == 0),
    ]
    checked = 0
    for address, *marks in rows(database, query):
        for pattern, holds in expectations:
            if re.search(pattern, texts.get(address, "")):
                assert holds(*marks), texts[address]
                checked += 1
    assert checked > 10_000
