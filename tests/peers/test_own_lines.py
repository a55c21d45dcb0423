"""Faults planted in programs of each language must be the top line."""

import os
import subprocess

import pytest
from support import (
    FIXTURES,
    as_json,
    dynoscope,
    line_marked,
    open_folder,
    rows,
    run,
    single_value,
)

PLANTED = FIXTURES / "planted"
SAMPLED_ROUNDS = 500_000
EXACT_ROUNDS = 5_000


def build_threads(program):
    source = PLANTED / "threads.cpp"
    run("g++", "-O2", "-g", "-pthread", source, "-o", program)
    return source


def build_with_library(program):
    source = PLANTED / "library.c"
    library = program.with_name("libdigits.so")
    run("gcc", "-O2", "-g", "-fPIC", "-shared", source, "-o", library)
    run("gcc", "-O2", "-g", PLANTED / "program.c", library, "-o", program)
    return source


def build_static_c(program):
    source = PLANTED / "library.c"
    flags = ["-O2", "-gdwarf-4", "-static", "-fuse-ld=lld"]
    run("clang-22", *flags, PLANTED / "program.c", source, "-o", program)
    return source


def build_rust(program):
    source = FIXTURES / "planted_line.rs"
    run("rustc", "-O", "-Cdebuginfo=line-tables-only", source, "-o", program)
    return source


def build_go(program):
    source = PLANTED / "main.go"
    environment = {**os.environ, "GOCACHE": str(program.with_name("cache"))}
    run("go", "build", "-o", program, source, env=environment)
    return source


def record(folder, *arguments):
    """Returns the kept recording, and the summary."""
    raw = folder / "raw"
    done = dynoscope("record", "--keep", raw, "-o", folder / "out", *arguments)
    return raw, done.stderr


@pytest.mark.parametrize(
    ("build", "is_exact"),
    [
        (build_threads, False),
        (build_threads, True),
        (build_with_library, False),
        (build_with_library, True),
        (build_static_c, False),
        (build_rust, False),
        (build_rust, True),
        (build_go, False),
    ],
)
def test_a_planted_fault_is_the_top_line(build, is_exact, tmp_path):
    program = tmp_path / "program"
    source = build(program)
    mode = ["--exact"] if is_exact else []
    rounds = EXACT_ROUNDS if is_exact else SAMPLED_ROUNDS

    raw, summary = record(tmp_path, *mode, "--", program, rounds)

    listed = as_json("lines", "-p", raw, "--top=0")
    top = listed["lines"][0]
    assert (top["file"], top["line"]) == (str(source), line_marked(source, "costly"))
    assert top["own_cost"] > max(
        listed["paths"]["total_cost"] / 2, 2 * top["self_cost"]
    )
    assert all(line["file"].startswith(str(FIXTURES)) for line in listed["lines"])
    assert top["text"].endswith("// costly")
    assert top["text"] in summary


def test_a_callback_is_not_charged_to_the_line_that_led_to_it(tmp_path):
    source = PLANTED / "callbacks.c"
    run("gcc", "-O2", "-g", "-Wl,-z,now", source, "-o", tmp_path / "program")

    raw, _ = record(tmp_path, "--exact", "--", tmp_path / "program")

    lines = {line["line"]: line for line in as_json("lines", "-p", raw)["lines"]}
    far, near, callback = (
        lines[line_marked(source, marker)] for marker in ("far", "near", "callback")
    )
    assert far["own_cost"] == far["inclusive_cost"] > 4000 * 10
    assert near["own_cost"] < 100
    assert near["inclusive_cost"] > callback["own_cost"] > 20_000


def test_a_long_memset_costs_its_passes(tmp_path):
    source = """
        char buffer[100000];
        int main(void) {
            char *start = buffer;
            long size = sizeof buffer;
            __asm__ volatile("rep stosb" : "+D"(start), "+c"(size) :: "memory");
        }
    """
    run("gcc", "-O2", "-xc", "-", "-o", tmp_path / "program", input=source)

    record(tmp_path, "--exact", "--", tmp_path / "program")

    query = """
        SELECT self_cost - instructions, inclusive_cost - self_cost FROM functions
        WHERE name = 'main'
    """
    # The first pass is the instruction itself.
    assert rows(open_folder(tmp_path / "out"), query) == [(100_000 - 1, 0)]


def test_source_says_what_is_own_and_finds_moved_files(tmp_path):
    built = tmp_path / "built/core"
    built.mkdir(parents=True)
    (built / "digits.c").write_bytes((PLANTED / "library.c").read_bytes())
    sources = [built / "digits.c", PLANTED / "program.c"]
    run("gcc", "-O2", "-g", *sources, "-o", tmp_path / "program")
    raw, _ = record(tmp_path, "--exact", "--no-source", "--", tmp_path / "program", 900)
    moved = built.parent.rename(tmp_path / "moved")

    [caller, *_] = as_json("lines", "-p", raw, "--source", PLANTED)["lines"]
    [callee, *_] = as_json("lines", "-p", raw, "--source", moved)["lines"]

    assert caller["spent_in"][0]["demangled"] == "digits_of"
    assert callee["text"].endswith("// costly")
    assert rows(open_folder(tmp_path / "out"), "FROM source_files") == []


def test_source_does_not_claim_a_namesake_in_another_folder(tmp_path):
    sources = []
    for folder, name in [("net", "library.c"), ("db", "program.c")]:
        (tmp_path / "built" / folder).mkdir(parents=True)
        sources.append(tmp_path / "built" / folder / "util.c")
        sources[-1].write_bytes((PLANTED / name).read_bytes())
    run("gcc", "-O2", "-g", *sources, "-o", tmp_path / "program")
    raw, _ = record(tmp_path, "--exact", "--", tmp_path / "program", 900)
    moved = (tmp_path / "built").rename(tmp_path / "moved")

    lines = as_json("lines", "-p", raw, "--source", moved / "net")["lines"]

    assert {line["file"] for line in lines} == {str(sources[0])}


def test_a_file_gets_its_path_only_if_its_own_build_has_a_namesake(tmp_path):
    pairs = "for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) sum += j;"
    once = "for (int i = 0; i < n; i++) sum += i;"

    def recorded(checkout, size):
        root = tmp_path / checkout
        texts = {
            "net/util.c": f"extern volatile long sum; void net(int n) {{ {pairs} }}",
            "db/util.c": f"volatile long sum; void db(int n) {{ {once} }}",
            "main.c": "extern volatile long sum; void net(int), db(int);\n"
            f"void only_in_{checkout}(int n) {{ {once} }}\n"
            f"int main(void) {{ net({size}); db({size}); only_in_{checkout}(99999); }}",
        }
        for name, text in texts.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text + "\n")
        run("gcc", "-O1", "-g", *texts, "-o", "program", cwd=root)
        dynoscope("record", "--exact", "-o", "out", "--", "./program", cwd=root)
        return root / "out"

    old, new = recorded("base", 500), recorded("branch", 2000)

    costliest = f"{tmp_path}/branch/net/util.c:1"
    assert costliest in dynoscope("lines", new, "--top", 1).stdout
    advice = dynoscope("advise", new, "--smaller", old).stdout
    assert costliest in advice
    assert "bsearch" in advice
    changes = dynoscope("diff", old, new).stdout
    assert costliest in changes
    assert changes.count(" main.c:2") == 2


def test_threads_have_their_names_and_add_up(tmp_path):
    source = build_threads(tmp_path / "program")

    record(tmp_path, "--", tmp_path / "program", SAMPLED_ROUNDS)

    database = open_folder(tmp_path / "out")
    lookers = "SELECT count(*) FROM threads WHERE name = 'looker'"
    assert single_value(database, lookers) == 3
    totals = {
        single_value(database, f"SELECT sum(self_cost) FROM {table}")
        for table in ("threads", "stacks", "binaries")
    }
    assert len(totals) == 1
    assert rows(database, "SELECT text FROM source_files") == [(source.read_text(),)]


def test_without_debug_information_there_are_functions_and_advice(tmp_path):
    sources = [PLANTED / "library.c", PLANTED / "program.c"]
    run("gcc", "-O2", *sources, "-o", tmp_path / "program")

    raw, summary = record(tmp_path, "--exact", "--", tmp_path / "program", 900)

    assert "Build with -g" in summary
    assert "digits_of" in dynoscope("lines", "-p", raw, "--top=0").stdout


def test_attaching_leaves_the_process_running(tmp_path):
    source = build_with_library(tmp_path / "program")
    process = subprocess.Popen([tmp_path / "program", str(10**12)])
    try:
        flags = ["--pid", process.pid, "--duration", "0.5", "--frequency", "500"]
        raw, _ = record(tmp_path, *flags)
        assert process.poll() is None
    finally:
        process.kill()

    listed = as_json("lines", "-p", raw)
    assert listed["lines"][0]["line"] == line_marked(source, "costly")
    assert listed["profile"]["period"] == pytest.approx(10**9 / 500, rel=0.1)
    out = tmp_path / "out"
    gate = ("diff", out, out, "--fail-above", "self_cost=1")
    assert "window" in dynoscope(*gate, status=1).stderr
    dynoscope(*gate, "--binary", "program", "--shares")


def test_a_duration_ends_the_program_that_was_started(tmp_path):
    build_with_library(tmp_path / "program")
    flags = ["--duration", "0.5", "--no-stacks"]

    raw, summary = record(tmp_path, *flags, "--", tmp_path / "program", 10**12)

    assert "--duration ended the program" in summary
    assert as_json("tree", "-p", raw)["evidence"] == "estimated"
