"""The example plugins, and a plugin crate that is built as the manual says."""

import json
import os
import re
import shlex
import shutil
import sys

import pyarrow.feather
import pytest
from support import (
    DEMO_INPUTS,
    FIXTURES,
    FLOW,
    FLOW_INPUTS,
    ROOT,
    ROUNDS,
    analyze,
    as_json,
    code_blocks,
    doc_page,
    dynoscope,
    executed,
    open_folder,
    record_exactly,
    rows,
    run,
    truth,
)


def test_the_python_example(tmp_path):
    plugin = f"{sys.executable} {ROOT}/examples/mispredicted_branches.py"

    database = analyze(tmp_path, *FLOW_INPUTS, "--plugin", plugin)

    query = """
        SELECT executions, mispredicts FROM mispredicted_branches
        WHERE name = 'nested_loops' LIMIT 1
    """
    [(executions, mispredicts)] = rows(database, query)
    # Each round calls nested_loops(3, 7). The tracer mispredicts the inner loop's
    # branch each time that loop starts again.
    assert executions == ROUNDS * 3 * 7
    assert mispredicts == ROUNDS * 3


# Returns a table with the number of rows of the one that it is sent.
COUNTER = """
import json, sys
import pyarrow as pa
wanted, *names = sys.argv[1:]
print(json.dumps({"protocol": 1, "tables": [wanted]}), flush=True)
count = pa.ipc.open_stream(sys.stdin.buffer).read_all().num_rows
for name in names:
    table = pa.table({"count": [count]}, metadata={"dynoscope.table": name})
    with pa.ipc.new_stream(sys.stdout.buffer, table.schema) as writer:
        writer.write_table(table)
"""


def counter(wanted, *names):
    return "--plugin", shlex.join([sys.executable, "-c", COUNTER, wanted, *names])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_plugin_adds_to_a_folder_whose_binary_is_gone(tmp_path):
    plugin = f"{sys.executable} {ROOT}/examples/mispredicted_branches.py"
    binary, folder = shutil.copy(FLOW, tmp_path), tmp_path / "out"
    dynoscope("analyze", binary, *FLOW_INPUTS[1:], "-o", folder)
    os.remove(binary)
    (folder / "notes.txt").write_text("mine")
    before = contents(folder)

    later = counter("mispredicted_branches", "counted")
    answer = as_json("analyze", folder, "--plugin", plugin, *later)

    assert answer["tables"] == ["counted", "mispredicted_branches"]
    after = contents(folder)
    assert set(before.pop("views.sql").splitlines()) < set(
        after["views.sql"].splitlines()
    )
    assert before.items() <= after.items()
    fresh = analyze(tmp_path / "fresh", *FLOW_INPUTS, "--plugin", plugin, *later)
    for table in answer["tables"]:
        query = f"SELECT * EXCLUDE (run_id) FROM {table} SEMI JOIN runs USING (run_id)"
        assert rows(open_folder(folder), query) == rows(fresh, query) != []


@pytest.mark.parametrize("release", ["version-1/out", "b385c17/exact"])
def test_a_plugin_adds_to_a_folder_of_an_earlier_release(
    release, tmp_path, monkeypatch
):
    folder = shutil.copytree(FIXTURES / release, tmp_path / "out")
    monkeypatch.chdir(folder)

    dynoscope("analyze", ".", *counter("edges", "counted"))

    database = open_folder(folder)
    counted = rows(database, "SELECT count FROM counted")
    assert counted == rows(database, "SELECT count(*) FROM edges")


def test_a_plugins_table_has_the_format_of_the_folder(tmp_path):
    dynoscope("analyze", *FLOW_INPUTS, "--format=arrow", "-o", tmp_path)

    dynoscope("analyze", tmp_path, *counter("edges", "counted"))

    [count] = pyarrow.feather.read_table(tmp_path / "counted.arrow")["count"]
    assert count.as_py() == len(pyarrow.feather.read_table(tmp_path / "edges.arrow"))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (counter("edges", "fine", "edges"), "`edges` is taken"),
        (counter("edges", "fine", "block_layout"), "`block_layout` is taken"),
        (counter("edges", "fine", "hot_loops"), "has a view `hot_loops`"),
        (counter("edges", "fine", "mine"), "delete it first"),
        (counter("block_layout", "fine"), "left out"),
        (("--plugin", "false"), "it failed"),
        ((*counter("edges", "fine"), "--tables=edges"), "--tables has no effect"),
        ((), "give --plugin"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refused_plugin_leaves_the_folder_as_it_was(flags, cause, tmp_path):
    dynoscope("analyze", *FLOW_INPUTS, "-o", tmp_path)
    (tmp_path / "mine.parquet").write_text("mine")
    before = contents(tmp_path)

    done = dynoscope("analyze", tmp_path, *flags, status=1)

    assert cause in done.stderr
    assert contents(tmp_path) == before


def split_jump_addresses(binary):
    """By llvm-objdump, the jumps that cross or end on a 32-byte boundary."""
    listing = run("llvm-objdump-22", "-d", binary).stdout
    jumps = re.findall(r"^ *(\w+): ([0-9a-f ]+?) *\t(?:j|call|ret)", listing, re.M)
    addresses = set()
    for digits, encoding in jumps:
        address = int(digits, 16)
        size = len(encoding.split())
        if address % 32 + size >= 32:
            addresses.add(address)
    return addresses


def test_the_rust_example(tmp_path):
    traced = truth(FLOW)
    split_and_executed = split_jump_addresses(FLOW) & traced.keys()
    expected = {address: traced[address] for address in split_and_executed}
    assert expected != {}

    example = ["cargo", "run", "--example", "split_jumps", "--"]
    run(*example, "analyze", *FLOW_INPUTS, "-o", tmp_path, cwd=ROOT)

    query = "SELECT address, executions FROM split_jumps"
    assert dict(rows(open_folder(tmp_path), query)) == expected


def run_calls_in_loops(*arguments):
    return run(
        "cargo", "run", "--example", "calls_in_loops", "--", *arguments, cwd=ROOT
    )


def demo_line(text):
    """The number of the one line of the demo's source that holds a text."""
    lines = (ROOT / "src/demo/shapes.cpp").read_text().splitlines()
    [number] = [number for number, line in enumerate(lines, 1) if text in line]
    return number


def test_a_plugin_joins_calls_loops_and_lines(tmp_path):
    run_calls_in_loops(
        "analyze", *DEMO_INPUTS, "--tables=calls_in_loops", "-o", tmp_path
    )

    query = "SELECT callee, line, loop_iterations, executions FROM calls_in_loops"
    # 200 rounds of 100 shapes (90 circles, 8 squares, 2 triangles) and 24 steps.
    area = demo_line("->area()")
    assert rows(open_folder(tmp_path), query) == [
        ("Circle::area() const", area, 200 * 100, 200 * 90),
        ("transform(int, long)", demo_line("= transform("), 200 * 24, 200 * 24),
        ("Square::area() const", area, 200 * 100, 200 * 8),
        ("Triangle::area() const", area, 200 * 100, 200 * 2),
        ("total_area(Shape* const*, int)", demo_line("+= total_area("), 200, 200),
    ]


def test_a_plugins_table_is_in_the_schema():
    schema = json.loads(run_calls_in_loops("schema", "--json").stdout)

    assert schema["tables"][-1]["name"] == "calls_in_loops"


def create_documented_crate(folder):
    """Follows the steps of docs/plugins.md in an empty folder. Returns the crate."""
    page = doc_page("plugins")
    steps = code_blocks(page, "sh")[0].replace("../dynoscope", str(ROOT))
    run("sh", "-ec", steps, cwd=folder)

    crate = next(folder.iterdir())
    (crate / "src/main.rs").write_text(code_blocks(page, "rust")[0])
    return crate


def analyze_with_crate(crate, **options):
    # With the workspace's versions and settings, cargo reuses what it has built.
    shutil.copy(ROOT / "Cargo.lock", crate)
    environment = {**os.environ, "CARGO_PROFILE_DEV_DEBUG": "false"}
    environment.setdefault("CARGO_TARGET_DIR", str(ROOT / "target"))

    arguments = ["analyze", *FLOW_INPUTS, "-o", "out"]
    return run("cargo", "run", "--", *arguments, cwd=crate, env=environment, **options)


PANICKING_PLUGIN = """
use dynoscope::prelude::*;

fn give_up() {
    panic!("out of ideas");
}

fn plugin(engine: &mut Engine) {
    engine.add_systems(Stage::Export, give_up);
}

fn main() -> std::process::ExitCode {
    Dynoscope::new().plugin(plugin).main()
}
"""


def test_a_plugin_that_panics_costs_no_built_in_table(tmp_path):
    crate = create_documented_crate(tmp_path)
    (crate / "src/main.rs").write_text(PANICKING_PLUGIN)

    done = analyze_with_crate(crate, status=1)

    assert "out of ideas" in done.stderr
    assert executed(open_folder(crate / "out")) == truth(FLOW)


def test_a_plugin_crate_from_the_documented_steps(tmp_path):
    crate = create_documented_crate(tmp_path)

    analyze_with_crate(crate)

    query = "SELECT function, taken FROM back_edges WHERE function = 'count_down'"
    # Each round counts down from 5, which takes the back edge 4 times.
    assert rows(open_folder(crate / "out"), query) == [("count_down", ROUNDS * 4)]


CHANGING_DICTIONARIES = """
import sys, pyarrow as pa
print('{"protocol": 1, "tables": []}', flush=True)
sys.stdin.buffer.read()
batches = [pa.record_batch({"word": pa.array([w]).dictionary_encode()}) for w in "abc"]
schema = batches[0].schema.with_metadata({"dynoscope.table": "words"})
with pa.ipc.new_stream(sys.stdout.buffer, schema) as stream:
    for batch in batches:
        stream.write_batch(batch)
"""


def test_a_plugins_dictionaries_may_change_between_batches(tmp_path):
    script = tmp_path / "plugin.py"
    script.write_text(CHANGING_DICTIONARIES)
    flags = ["--format=arrow", "--plugin", f"{sys.executable} {script}"]

    dynoscope("analyze", *FLOW_INPUTS, *flags, "-o", tmp_path / "out")

    words = pyarrow.feather.read_table(tmp_path / "out/words.arrow")
    assert words["word"].to_pylist() == ["a", "b", "c"]


def test_a_plugin_adds_a_kind_of_finding(tmp_path):
    source = tmp_path / "roots.c"
    source.write_text(
        """volatile double x, sink;
        int main(void) { for (int i = 0; i < 50000; i++) sink = __builtin_sqrt(x); }"""
    )
    run("gcc", "-O2", "-g", "-fno-math-errno", source, "-o", tmp_path / "roots")
    raw = record_exactly(tmp_path / "roots", tmp_path)
    example = ["cargo", "run", "--example", "square_roots", "--"]

    advice = run(*example, "advise", "-p", raw, "--json", cwd=ROOT).stdout
    run(*example, "analyze", "-p", raw, "-o", tmp_path / "out", cwd=ROOT)

    [finding] = json.loads(advice)["findings"]
    assert (finding["kind"], finding["line"]) == ("square_root_in_loop", 2)
    assert "50,000 square roots" in dynoscope("advise", tmp_path / "out").stdout
    [shown] = code_blocks(doc_page("plugins"), "rs")
    assert shown in (ROOT / "examples/square_roots.rs").read_text()
