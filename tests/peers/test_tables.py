"""The tables in DuckDB, pandas and Spark."""

import re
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
        expected={"executions": 20_000, "taken": 19_800},
    ),
    ViewCase(
        view="biased_branches",
        expected={"executions": 20_000, "taken_share": 0.99},
    ),
    ViewCase(
        view="most_mispredicted_branches",
        clause="WHERE executions = 20000",
        expected={"mispredicts": 200},
    ),
    ViewCase(
        view="polymorphic_call_sites",
        clause="",
        expected={"targets": 3, "executions": 20_000, "top_share": 0.9},
    ),
    ViewCase(
        view="cold_bytes_in_hot_functions",
        expected={
            "demangled": "total_area(Shape* const*, int)",
            "cold_bytes < size": True,
        },
    ),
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
    assert len(RECIPES) == 13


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
