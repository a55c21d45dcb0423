"""An output folder of a real recording answers as the recording does."""

import re
import shutil

import pytest
from support import (
    ANY_STATUS,
    FIXTURES,
    as_json,
    dynoscope,
    open_folder,
    rows,
    run,
)

PLANTED = FIXTURES / "planted"
OF_ONE_BINARY = [
    ("stats", "--sort-by", "loads", "--opcodes", "2"),
    ("functions",),
    ("functions", "--unexecuted"),
    ("icp", "--top", "0"),
    ("layout", "--top", "0"),
]
OF_ALL_BINARIES = [
    ("tree", "--min-share", "0"),
    ("tree", "--callers", "--min-share", "0"),
    ("lines", "--top", "0"),
]


@pytest.fixture(
    scope="module",
    params=[
        ("--exact", 2_000),
        ("--frequency=2000", 300_000),
        ("--no-stacks", 300_000),
    ],
    ids=lambda how: how[0],
)
def recorded(request, tmp_path_factory):
    """A C++ program with threads and libraries, and a recording of it."""
    flag, rounds = request.param
    folder = tmp_path_factory.mktemp("recorded")
    program, raw = folder / "threads", folder / "raw"
    run("g++", "-O2", "-g", "-pthread", PLANTED / "threads.cpp", "-o", program)
    dynoscope("record", flag, "--keep", raw, "-o", folder / "out", program, rounds)
    return program, raw


def without_profile_path(answer):
    """In the commands that it advises, a folder names itself as the profile."""
    return re.sub(r" -p \S+ --to fdata", " --to fdata", answer)


def assert_same_answers(questions, inputs, folder):
    for command, *flags in questions:
        for form in ([], ["--json"]):
            expected = dynoscope(command, *inputs, *flags, *form, status=ANY_STATUS)
            assert expected.returncode == 0 or "plain samples" in expected.stderr
            got = dynoscope(command, folder, *flags, *form, status=expected.returncode)
            texts = [without_profile_path(done.stdout) for done in (got, expected)]
            assert texts[0] == texts[1], (command, flags, form)


def test_one_binary_of_a_recording(recorded, tmp_path):
    program, raw = recorded
    inputs = (program, "-p", raw)
    dynoscope("analyze", *inputs, "--tables", "all", "-o", tmp_path)
    functions = as_json("functions", *inputs)["functions"]
    costliest = sorted(functions, key=lambda row: -(row["self_cost"] or 0))[:4]
    shown = [("show", hex(function["address"])) for function in costliest]

    assert_same_answers(OF_ONE_BINARY + OF_ALL_BINARIES + shown, inputs, tmp_path)


def test_all_binaries_of_a_recording(recorded, tmp_path):
    program, raw = recorded
    dynoscope("analyze", "-p", raw, "--tables", "all", "-o", tmp_path)

    assert_same_answers(OF_ALL_BINARIES, ("-p", raw), tmp_path)

    chosen = as_json("stats", tmp_path, "--binary", program.name)
    assert chosen["counters"] == as_json("stats", program, "-p", raw)["counters"]
    assert "--binary chooses" in dynoscope("stats", tmp_path).stderr
    in_library = dynoscope("show", tmp_path, "malloc")
    assert "This is libc.so.6" in in_library.stderr
    assert (
        "no function matches" in dynoscope("show", tmp_path, "nowhere", status=1).stderr
    )


def test_advice_from_a_recording_that_was_not_kept_names_the_folder(tmp_path):
    flow, out = FIXTURES / "flow", tmp_path / "out"
    dynoscope("record", "--exact", "--tables", "all", "-o", out, flow)

    assert (
        f" -p {out} --to fdata" in dynoscope("layout", out, "--binary", "flow").stdout
    )
    dynoscope("convert", flow, "-p", out, "--to", "fdata", "-o", tmp_path / "fdata")


def test_the_code_table_has_the_bytes_of_the_file(tmp_path):
    flow = FIXTURES / "flow"
    dynoscope("analyze", flow, "-p", f"{flow}.preagg", "-o", tmp_path / "out")
    text = tmp_path / "text"
    run("llvm-objcopy-22", "-O", "binary", "--only-section=.text", flow, text)
    headers = run("llvm-objdump-22", "--section-headers", flow).stdout.splitlines()
    start = next(int(line.split()[3], 16) for line in headers if " .text " in line)

    query = """SELECT address, size, bytes FROM code JOIN functions USING (address)
               WHERE kind = 'function' AND name NOT IN ('_init', '_fini')"""
    stored = rows(open_folder(tmp_path / "out"), query)

    assert len(stored) > 10
    for address, size, code in stored:
        assert code == text.read_bytes()[address - start :][:size]


def test_tables_that_duckdb_wrote_again_in_another_order(tmp_path):
    flow = FIXTURES / "flow"
    first, second = tmp_path / "first", tmp_path / "second"
    dynoscope("analyze", flow, "-p", f"{flow}.preagg", "--tables", "all", "-o", first)
    shutil.copytree(first, second)
    database = open_folder(first)
    for table in first.glob("*.parquet"):
        shuffled = f"FROM '{table}' AS row ORDER BY hash(row)"
        database.execute(f"COPY ({shuffled}) TO '{second / table.name}'")

    questions = [*OF_ONE_BINARY, *OF_ALL_BINARIES, ("show", "interpret")]
    assert_same_answers(questions, (first,), second)


@pytest.mark.parametrize(
    ("table", "change", "question"),
    [
        ("stacks", "WHERE stack_id <> 1", ("tree",)),
        ("blocks", "WHERE loop_depth = 0", ("show", "interpret")),
        ("frames", "WHERE false", ("show", "interpret")),
        ("functions", "WHERE name <> 'interpret'", ("icp",)),
        ("dyno_stats", "WHERE false", ("stats",)),
    ],
)
def test_tables_that_lost_rows_are_refused(table, change, question, tmp_path):
    flow = FIXTURES / "flow"
    first, second = tmp_path / "first", tmp_path / "second"
    dynoscope("analyze", flow, "-p", f"{flow}.preagg", "-o", first)
    shutil.copytree(first, second)
    copy = f"COPY (FROM {table} {change}) TO '{second / table}.parquet'"
    open_folder(first).execute(copy)

    command, *arguments = question
    done = dynoscope(command, second, *arguments, status=1)

    assert f"{second}: its tables do not agree" in done.stderr


TAIL_CALL = """
volatile int sink;
__attribute__((noipa)) void work(int n) { while (n--) sink++; }
__attribute__((noipa)) void wrap(int n) { work(n + 1); }
int main(void) { wrap(100000); return 0; }
"""


def test_a_stripped_tail_call_keeps_its_cost_when_analysed_again(tmp_path):
    program, first, again = tmp_path / "app", tmp_path / "first", tmp_path / "again"
    run("gcc", "-O2", "-s", "-xc", "-", "-o", program, input=TAIL_CALL)
    dynoscope("record", "--exact", "-o", first, "--", program)
    dynoscope("analyze", "-p", first, "-o", again)

    query = "SELECT name FROM functions WHERE inclusive_cost > 400000 ORDER BY name"
    expected = rows(open_folder(first), query)
    # At least the entry point, `main`, `wrap` and `work`.
    assert len(expected) >= 4
    assert rows(open_folder(again), query) == expected
