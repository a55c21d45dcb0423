"""The tables in DuckDB, pandas and Spark."""

import re
from collections import Counter
from typing import NamedTuple

import duckdb
import pandas
import pyarrow.feather
import pyarrow.parquet
import pytest
from support import (
    DEMO_INPUTS,
    FLOW,
    FLOW_INPUTS,
    analyze,
    as_json,
    code_blocks,
    doc_page,
    dynoscope,
    executed,
    open_folder,
    rows,
    run,
    symbolize,
    trace,
    truth,
)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The output folder of the demo, with its tables as Parquet."""
    folder = tmp_path_factory.mktemp("demo")
    dynoscope("demo", "-o", folder)
    return folder


# The demo has no warnings, samples or simulated cache, and llvm-bolt follows its plan.
EMPTY_IN_DEMO = {
    "cache_misses",
    "diagnostics",
    "samples",
    "threads",
    "thread_stacks",
    "bolt_icp_departures",
}


def test_duckdb_and_pandas_load_every_table(tmp_path):
    demo, arrow = tmp_path / "parquet", tmp_path / "arrow"
    database = analyze(demo, *DEMO_INPUTS, "--tables=all")
    dynoscope("analyze", *DEMO_INPUTS, "--tables=all", "--format=arrow", "-o", arrow)

    for table in as_json("schema")["tables"]:
        name = table["name"]
        columns = [column["name"] for column in table["columns"]]

        from_parquet = pandas.read_parquet(demo / f"{name}.parquet")
        from_arrow = pandas.read_feather(arrow / f"{name}.arrow")
        from_duckdb = rows(database, f"FROM {name}")

        assert list(from_parquet.columns) == columns, name
        assert list(from_arrow.columns) == columns, name
        assert len(from_duckdb) == len(from_parquet), name
        if name not in EMPTY_IN_DEMO:
            assert len(from_parquet) > 0, name


def test_the_views_of_a_moved_folder_work_from_inside_it(tmp_path, monkeypatch):
    dynoscope("demo", "-o", tmp_path / "it's here")
    expected = rows(open_folder(tmp_path / "it's here"), "FROM hot_functions")
    moved = (tmp_path / "it's here").rename(tmp_path / "moved")
    dynoscope("analyze", FLOW, "-o", tmp_path / "it's here")

    with pytest.raises(duckdb.Error, match="this folder has moved"):
        open_folder(moved)
    monkeypatch.chdir(moved)
    assert rows(open_folder(moved), "FROM hot_functions") == expected != []


class ViewCase(NamedTuple):
    view: str
    # The one row that the query gives, by the column or expression to select.
    expected: dict
    clause: str = "LIMIT 1"


# The expected values follow from shapes.cpp, which makes 200 rounds over 90 circles,
# 8 squares and 2 triangles. Line 10 is the body of `Circle::area`.
VIEW_CASES = [
    ViewCase(
        view="hot_functions",
        expected={"demangled": "Circle::area() const", "hit_count": 18_000},
    ),
    ViewCase(
        view="hot_loops",
        expected={"entries": 200, "iterations": 20_000, "mean_trip_count": 100.0},
    ),
    ViewCase(
        view="conditional_branches",
        clause="ORDER BY executions DESC LIMIT 1",
        expected={"executions": 20_000, "taken": 19_800, "line": 25},
    ),
    ViewCase(
        view="biased_branches",
        expected={"executions": 20_000, "taken_share": 0.99, "is_own": True},
    ),
    ViewCase(
        view="most_mispredicted_branches",
        clause="WHERE executions = 20000",
        expected={"mispredicts": 200, "parse_filename(file)": "shapes.cpp"},
    ),
    ViewCase(
        view="polymorphic_call_sites",
        clause="",
        expected={"targets": 3, "executions": 20_000, "top_share": 0.9, "line": 25},
    ),
    ViewCase(
        view="cold_bytes_in_hot_functions",
        expected={
            "demangled": "total_area(Shape* const*, int)",
            "cold_bytes < size": True,
        },
    ),
    ViewCase(
        view="hot_calls",
        expected={"callee_demangled": "Circle::area() const", "line": 25},
    ),
    ViewCase(
        view="code_lines",
        clause="ORDER BY line LIMIT 1",
        expected={"line": 10, "is_own": True},
    ),
    ViewCase(view="inlined_functions", clause="", expected={"count(*)": 0}),
    ViewCase(view="hot_lines", expected={"line": 10}),
]


def test_every_view_has_a_case(demo):
    views = re.findall(r"VIEW (\w+) AS", (demo / "views.sql").read_text())

    in_test_exact = ["cache_misses_by_function", "cache_misses_by_line"]
    assert sorted(views) == sorted([case.view for case in VIEW_CASES] + in_test_exact)


@pytest.mark.parametrize("case", VIEW_CASES, ids=lambda case: case.view)
def test_a_view_answers_its_question(case, demo):
    columns = ", ".join(case.expected)

    answer = rows(open_folder(demo), f"SELECT {columns} FROM {case.view} {case.clause}")

    assert answer == [tuple(case.expected.values())]


@pytest.mark.parametrize(("more", "line"), [("", None), (",lines", 25)])
def test_views_outlast_the_tables_that_give_their_lines(more, line, tmp_path):
    tables = f"--tables=functions,blocks,edges,instructions,calls{more}"

    database = analyze(tmp_path, *DEMO_INPUTS, tables)

    for view in ("biased_branches", "polymorphic_call_sites"):
        query = f"SELECT executions, is_own, line FROM {view} LIMIT 1"
        assert rows(database, query) == [(20_000, None, line)]


COUNTS = """#include <algorithm>
int values[300];
static int scrambled(int i) { return i * 7919 % 1009; }
int main() {
  for (int i = 0; i < 300; i++) values[i] = scrambled(i);
  return std::count(values, values + 300, values[7]) != 1;
}
"""


def test_inlined_code_is_charged_as_llvm_symbolizer_places_it(tmp_path):
    source, binary = tmp_path / "inlined.cpp", tmp_path / "inlined"
    source.write_text(COUNTS)
    run("g++", "-O1", "-g", source, "-o", binary)
    trace(binary)
    traced = truth(binary)
    self_costs, total_costs = Counter(), Counter()
    for count, frames in zip(traced.values(), symbolize(binary, traced), strict=True):
        inlined = [frame["FunctionName"] for frame in frames[:-1]]
        self_costs.update(dict.fromkeys(inlined[:1], count))
        total_costs.update(dict.fromkeys(inlined, count))

    database = analyze(tmp_path / "out", binary, "-p", f"{binary}.preagg")

    costs = rows(database, "SELECT self_cost, total_cost FROM inlined_functions")
    assert len(costs) >= 3
    assert sorted(costs) == sorted((self_costs[f], n) for f, n in total_costs.items())
    own = "SELECT function, line FROM inlined_functions WHERE file LIKE '%.cpp'"
    [(function, line)] = rows(database, own)
    assert (function.partition("(")[0], line) == ("scrambled", 3)
    # The loop of std::count is in a header, and belongs to the line that calls it.
    in_loops = "SELECT DISTINCT file, line FROM biased_branches WHERE executions > 9"
    assert sorted(rows(database, in_loops)) == [(str(source), 5), (str(source), 6)]


def test_every_instruction_that_ran_has_its_text_on_request(demo, tmp_path):
    database = analyze(tmp_path, *FLOW_INPUTS, "--tables=executed_instructions")

    listed = rows(
        database, "SELECT address, executions, text FROM executed_instructions"
    )

    assert {address: count for address, count, _ in listed} == truth(FLOW)
    objdump = run("llvm-objdump-22", "-d", "--no-show-raw-insn", FLOW).stdout
    returns = {int(at, 16) for at in re.findall(r"(\w+):\s+retq", objdump)}
    ours = {address for address, _, text in listed if text == "ret"}
    assert ours == returns & truth(FLOW).keys()
    assert not (demo / "executed_instructions.parquet").exists()


def test_views_tell_no_bias_or_cold_bytes_from_samples_of_time(tmp_path):
    traced = truth(FLOW)
    hottest = [at for at, count in traced.items() if 2 * count > max(traced.values())]
    profile = tmp_path / "samples"
    profile.write_text("E cpu-clock\n" + "".join(f"S {at:x} 300\n" for at in hottest))

    database = analyze(tmp_path / "out", FLOW, "-p", profile)

    def distinct(columns, view):
        return rows(database, f"SELECT DISTINCT {columns} FROM {view}")

    unknown = [(None, None, True)]
    assert distinct("entries, mean_trip_count, estimated", "hot_loops") == unknown
    assert distinct("taken, taken_share, estimated", "conditional_branches") == unknown
    assert distinct("address", "biased_branches") == []
    assert distinct("address", "cold_bytes_in_hot_functions") == []


class Recipe(NamedTuple):
    title: str
    sql: str
    python: str


COOKBOOK = doc_page("cookbook")
RECIPE_PATTERN = re.compile(
    r"^## ([^\n]*)\n.*?```sql\n(.*?)```.*?```python\n(.*?)```", re.M | re.S
)
RECIPES = [Recipe(*parts) for parts in RECIPE_PATTERN.findall(COOKBOOK)]


def test_every_cookbook_recipe_is_found():
    assert len(RECIPES) == 14


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.title)
def test_cookbook_answers_agree(recipe, demo, monkeypatch):
    monkeypatch.chdir(demo)
    preamble = code_blocks(COOKBOOK, "python")[0]

    variables = {}
    exec(preamble + recipe.python, variables)
    from_pandas = list(variables["answer"].itertuples(index=False, name=None))
    from_sql = rows(open_folder(demo), recipe.sql)

    assert from_sql != []
    assert from_sql == from_pandas


def test_records_rewritten_by_duckdb_are_a_profile(tmp_path):
    profile = tmp_path / "sum.parquet"
    # The query counts each record twice, drops most columns and changes three types.
    analyze(tmp_path / "out", *FLOW_INPUTS).execute(f"""
        COPY (
            SELECT binary_id, to_binary_id, kind,
                from_address::INTEGER AS from_address,
                to_address::DECIMAL(20) AS to_address,
                sum(executions) AS executions
            FROM (FROM branch_records UNION ALL FROM branch_records)
            GROUP BY ALL
        ) TO '{profile}'
    """)

    database = analyze(tmp_path / "again", FLOW, "-p", profile)

    doubled = {address: 2 * count for address, count in truth(FLOW).items()}
    assert executed(database) == doubled


def write_partitions(table, path):
    pyarrow.parquet.write_to_dataset(table, path, ["kind", "binary_id", "event"])


def write_dictionaries(table, path):
    columns = [
        column.dictionary_encode() if column.type == pyarrow.string() else column
        for column in table.columns
    ]
    encoded = pyarrow.table(columns, table.column_names)
    pyarrow.feather.write_feather(encoded, path, compression="zstd", chunksize=7)


def write_brotli(table, path):
    pyarrow.parquet.write_table(table, path, compression="brotli", row_group_size=7)


@pytest.mark.parametrize("write", [write_partitions, write_dictionaries, write_brotli])
def test_records_rewritten_by_pyarrow_are_a_profile(write, tmp_path):
    analyze(tmp_path / "out", *FLOW_INPUTS)
    table = pyarrow.parquet.read_table(tmp_path / "out/branch_records.parquet")
    write(table, tmp_path / "rewritten")

    database = analyze(tmp_path / "again", FLOW, "-p", tmp_path / "rewritten")

    assert executed(database) == truth(FLOW)
