"""Inputs that are read in parts, and samples that speak across calls."""

import duckdb
import pytest
from support import (
    FLOW,
    FLOW_INPUTS,
    analyze,
    as_json,
    dynoscope,
    function_addresses,
    rows,
    run,
    single_value,
    truth,
)


def assemble(folder, functions):
    """Links functions, given by name and body, with `_start` first."""
    lines = [".globl _start"]
    for name, body in functions.items():
        lines += [f".type {name},@function", f"{name}:", body, f".size {name},.-{name}"]
    (folder / "program.s").write_text("\n".join(lines) + "\n")
    run("gcc", "-nostdlib", "-static", "program.s", "-o", "program", cwd=folder)
    return folder / "program"


def test_code_without_symbols_or_unwind_tables_is_split_at_its_calls(tmp_path):
    # These take 100 KB, and a ten-byte instruction lies across nearly any cut.
    body = "movabs $0xe8e8e8e8e8e8e8e8,%rax\n" * 10 + "ret\nint3\nint3\nint3"
    callees = {f"f{number}": body for number in range(1000)}
    calls = "".join(f"call {name}\n" for name in callees)
    program = assemble(tmp_path, {"_start": calls + "ud2", **callees})
    addresses = function_addresses(program)
    expected = [addresses[name] for name in ("_start", *callees)]
    run("strip", program)

    database = analyze(tmp_path / "out", program)

    found = rows(database, "SELECT address FROM functions ORDER BY 1")
    assert [address for (address,) in found] == expected
    padding = """
        SELECT instruction_count, count(*) FROM blocks
        WHERE terminator = 'dead_end' AND address != function_address GROUP BY 1
    """
    assert rows(database, padding) == [(3, 1000)]


@pytest.fixture
def records_of_flow(tmp_path):
    dynoscope("analyze", *FLOW_INPUTS, "-o", tmp_path / "out")
    return f"'{tmp_path}/out/branch_records.parquet'"


def test_a_long_table_adds_up_whole(records_of_flow, tmp_path):
    hosts = 10_000
    table = tmp_path / "fleet.parquet"
    repeated = f"SELECT r.* FROM {records_of_flow} r, range({hosts}) ORDER BY range"
    duckdb.sql(f"COPY ({repeated}) TO '{table}'")
    assert single_value(duckdb, f"SELECT count(*) FROM '{table}'") > 1 << 20

    counters = as_json("stats", FLOW, "-p", table)["counters"]

    assert counters["instructions"] == hosts * sum(truth(FLOW).values())


def test_a_bad_row_late_in_a_table_has_its_number(tmp_path):
    table = tmp_path / "fleet.parquet"
    made_up = """
        SELECT if(range = 69999, 'bogus', 'sample') AS kind,
            1 AS from_address, 1 AS to_address, 1 AS executions FROM range(80000)
    """
    duckdb.sql(f"COPY ({made_up}) TO '{table}'")

    refused = dynoscope("stats", FLOW, "-p", table, status=1)

    assert "row 70000: column `kind`" in refused.stderr


WORK = "inc %eax\n" * 10
BRANCH_TO_CALLS = {
    "_start": f"{WORK}je 1f\nnop\ncall busy\nret\n1: call idle\nret",
    "busy": f"{WORK}ret",
    "idle": f"{WORK}ret",
}


def analyze_samples(folder, samples):
    program = assemble(folder, BRANCH_TO_CALLS)
    lines = [f"1 {name} 0 {count}\n" for name, count in samples.items()]
    (folder / "samples").write_text("no_lbr instructions\n" + "".join(lines))
    return analyze(folder / "out", program, "-p", folder / "samples")


def test_a_callees_samples_tell_which_way_its_caller_went(tmp_path):
    # By the caller's samples alone, the way to `idle` is shorter and so likelier.
    database = analyze_samples(tmp_path, {"_start": 3, "busy": 3})

    calls = dict(rows(database, "SELECT callee_name, executions FROM calls"))
    assert calls["busy"] > 2 * calls["idle"]
    idle = "SELECT state, hit_count, instructions FROM functions WHERE name = 'idle'"
    assert rows(database, idle) == [("not_seen", None, None)]


def test_a_rare_known_caller_does_not_overrule_many_samples(tmp_path):
    database = analyze_samples(tmp_path, {"_start": 1, "busy": 5000})

    instructions = dict(rows(database, "SELECT name, instructions FROM functions"))
    # A sample stands for 1,000 instructions.
    assert instructions["busy"] == pytest.approx(5_000_000, rel=0.01)
    assert instructions["_start"] < 10_000
