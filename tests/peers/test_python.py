"""The Python package, as `.ci/run` installed it, and its wheel."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pandas
import polars
import pyarrow
import pyarrow.parquet
import pytest
from support import (
    DEMO,
    FIXTURES,
    FLOW,
    FLOW_INPUTS,
    PROGRAM,
    ROOT,
    code_blocks,
    doc_page,
    run,
    truth,
)

import dynoscope

PROFILE = FIXTURES / "flow.preagg"


@pytest.fixture(scope="module")
def flow():
    return dynoscope.analyze(FLOW, PROFILE)


def executed_in(rows):
    return {address: count for address, count in rows if count > 0}


def test_each_library_gets_the_traced_counts(flow):
    instructions = flow["instructions"]
    columns = ["address", "executions"]
    query = "SELECT address, executions FROM instructions"

    for rows in (
        instructions.to_pandas()[columns].itertuples(index=False),
        instructions.to_polars().select(columns).rows(),
        duckdb.sql(query).fetchall(),
        flow.to_duckdb().sql(query).fetchall(),
    ):
        assert executed_in(rows) == truth(FLOW)


def test_numbers_are_not_copied(flow):
    def address_of(column):
        return column.chunk(0).buffers()[1].address

    blocks = flow["blocks"]
    kept = blocks.to_arrow()["address"]

    in_pandas = pyarrow.chunked_array(blocks.to_pandas().address)
    in_polars = blocks.to_polars().to_arrow()["address"]

    assert address_of(in_pandas) == address_of(in_polars) == address_of(kept)


@pytest.mark.parametrize("format", ["parquet", "arrow"])
def test_the_tables_are_those_of_the_command(format, flow, tmp_path):
    run(PROGRAM, "analyze", *FLOW_INPUTS, "--format", format, "-o", tmp_path)

    stored = dynoscope.open(tmp_path)

    assert list(stored) == list(flow) != []
    hottest = [
        one.to_duckdb().sql("FROM hot_loops").fetchall() for one in (stored, flow)
    ]
    assert hottest[0] == hottest[1] != []
    for name, table in flow.items():
        assert stored[name].to_arrow().equals(table.to_arrow()), name


def test_a_folder_from_python_answers_the_command(tmp_path):
    dynoscope.analyze(FLOW, [PROFILE], output=tmp_path, tables="all")

    from_folder = run(PROGRAM, "layout", tmp_path, "--json").stdout

    # In the commands that it advises, a folder names itself as the profile.
    expected = run(PROGRAM, "layout", *FLOW_INPUTS, "--json").stdout
    assert from_folder == expected.replace(str(PROFILE), str(tmp_path))


def test_a_folder_of_the_first_release_opens():
    folder = FIXTURES / "version-1/out"
    files = {path.stem: path for path in folder.glob("*.parquet")}

    tables = dynoscope.open(folder)

    assert set(tables) == set(files)
    for name, path in files.items():
        expected = pyarrow.parquet.read_table(path).to_pylist()
        assert tables[name].to_arrow().to_pylist() == expected
    assert tables.to_duckdb().sql("FROM hot_functions").fetchall() != []


def test_several_folders_give_a_trend(tmp_path):
    for commit, times in [("a", 1), ("b", 1), ("c", 2)]:
        profiles = ["-p", PROFILE] * times
        label = f"--label=commit={commit}"
        run(PROGRAM, "analyze", FLOW, *profiles, label, "-o", tmp_path / commit)
    shutil.copytree(tmp_path / "c", tmp_path / "latest")

    database = dynoscope.open(sorted(tmp_path.iterdir())).to_duckdb()

    trend = database.sql(
        "SELECT labels ->> 'commit', sum(self_cost) "
        "FROM runs JOIN functions USING (run_id) GROUP BY 1 ORDER BY 1"
    )
    once = sum(truth(FLOW).values())
    assert trend.fetchall() == [("a", once), ("b", once), ("c", 2 * once)]


def test_an_open_folder_stays_of_one_run(tmp_path):
    dynoscope.analyze(FLOW, PROFILE, output=tmp_path / "out")
    opened = dynoscope.open(tmp_path / "out")

    dynoscope.analyze(DEMO, f"{DEMO}.preagg", output=tmp_path / "out")

    assert opened["binaries"].to_pandas().path.item() == str(FLOW)


def test_only_the_views_of_a_folders_script_are_run(tmp_path):
    dynoscope.analyze(FLOW, PROFILE, output=tmp_path / "out")
    with (tmp_path / "out/views.sql").open("a") as script:
        script.write(f"COPY (SELECT 1) TO '{tmp_path}/written.csv';")

    database = dynoscope.open(tmp_path / "out").to_duckdb()

    assert database.sql("FROM hot_functions").fetchall() != []
    assert not (tmp_path / "written.csv").exists()


def test_a_plugins_table_is_stored_with_its_types_where_it_was_asked(
    tmp_path, monkeypatch
):
    times = pyarrow.array([86_400], pyarrow.timestamp("s"))

    def wanders_off(tables):
        os.chdir(tmp_path / "elsewhere")
        return {"times": pyarrow.table({"time": times})}

    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path)
    dynoscope.analyze(FLOW, PROFILE, plugins=wanders_off, output="out")

    stored = dynoscope.open(tmp_path / "out")["times"].to_arrow()
    assert stored["time"].combine_chunks() == times


def test_errors_are_the_commands(tmp_path):
    for binary, profile in [(FLOW, tmp_path / "missing"), (DEMO, PROFILE)]:
        said = run(PROGRAM, "stats", binary, "-p", profile, status=1).stderr
        with pytest.raises(dynoscope.Error) as raised:
            dynoscope.analyze(binary, profile)
        assert said.split() == ["error:", *str(raised.value).split()]


def test_other_mistakes_name_their_cause(flow, tmp_path):
    with pytest.raises(dynoscope.Error, match="there is no table `blokcs`"):
        dynoscope.analyze(FLOW, PROFILE, tables="functions, blokcs")
    with pytest.raises(dynoscope.Error, match="list for `profile` is empty"):
        dynoscope.analyze(FLOW, tmp_path.glob("*.data"))
    with pytest.raises(dynoscope.Error, match="list for `pid` is empty"):
        dynoscope.analyze(FLOW, PROFILE, pid=[])
    with pytest.raises(dynoscope.Error, match="name an output folder"):
        dynoscope.open(tmp_path)
    with pytest.raises(KeyError, match="no table `block_layout`"):
        flow["block_layout"]

    dynoscope.analyze(FLOW, PROFILE, output=tmp_path)
    os.truncate(tmp_path / "blocks.parquet", 100)
    with pytest.raises(dynoscope.Error, match="blocks.parquet: this table cannot be"):
        dynoscope.open(tmp_path)["blocks"]


def test_warnings_are_pythons(tmp_path):
    partly_wrong = tmp_path / "profile"
    partly_wrong.write_text(PROFILE.read_text() + "B 1 2 1000000 0\n")

    with pytest.warns(dynoscope.AnalysisWarning) as caught:
        tables = dynoscope.analyze(FLOW, partly_wrong, force=True)

    rows = tables["diagnostics"].to_pandas().query("severity == 'warning'")
    assert {str(warning.message) for warning in caught} == set(rows.message)


def test_plugins_of_each_library_run_in_turn(tmp_path):
    def with_duckdb(tables):
        total = "SELECT sum(executions)::BIGINT AS n FROM instructions"
        return {"first": tables.to_duckdb().sql(total)}

    def with_polars(tables):
        doubled = tables["first"].to_polars().select(polars.col("n") * 2, text="run_id")
        return {"second": doubled}

    def with_pandas(tables):
        [n] = tables["second"].to_pandas().n
        return {"third": pandas.DataFrame({"n": [n + 1], "text": ["é"]})}

    plugins = [with_duckdb, with_polars, with_pandas]
    dynoscope.analyze(FLOW, PROFILE, plugins=plugins, output=tmp_path)

    [row] = pyarrow.parquet.read_table(tmp_path / "third.parquet").to_pylist()
    [binary] = pyarrow.parquet.read_table(tmp_path / "binaries.parquet").to_pylist()
    assert row == {
        "run_id": binary["run_id"],
        "binary_id": binary["binary_id"],
        "n": 2 * sum(truth(FLOW).values()) + 1,
        "text": "é",
    }


ONE_ROW = pyarrow.table({"n": [1]})


@pytest.mark.parametrize(
    ("plugin", "error", "message"),
    [
        (lambda tables: 1 / 0, ZeroDivisionError, "division"),
        (lambda tables: ONE_ROW, dynoscope.Error, "it returned a Table; return {"),
        (lambda tables: {"a": [1]}, dynoscope.Error, "its `a` is a list"),
        (lambda tables: {"blocks": ONE_ROW}, dynoscope.Error, "`blocks` is taken"),
        (lambda tables: {"../a": ONE_ROW}, dynoscope.Error, "`<lambda>`, table `../a`"),
    ],
)
def test_a_failed_plugin_raises_and_writes_nothing(plugin, error, message, tmp_path):
    with pytest.raises(error, match=message):
        dynoscope.analyze(FLOW, PROFILE, plugins=plugin, output=tmp_path / "out")

    assert list(tmp_path.iterdir()) == []


def instructions_in_flow(_):
    functions = dynoscope.analyze(FLOW, PROFILE)["functions"].to_arrow()
    return sum(count or 0 for count in functions["instructions"].to_pylist())


def test_threads_and_forks_can_analyse(flow):
    expected = [sum(truth(FLOW).values())] * 4

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(instructions_in_flow, range(4))) == expected
    with multiprocessing.get_context("fork").Pool(2) as forks:
        assert forks.map_async(instructions_in_flow, range(4)).get(120) == expected


def interrupt_while_it_reads(pipe, *command):
    """Opening a named pipe waits for its reader, so the signal comes mid-analysis."""
    os.mkfifo(pipe)
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    with pipe.open("w"):
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=120)
    return process.returncode, errors


def test_ctrl_c_stops_an_analysis_and_the_command(tmp_path):
    script = "import dynoscope, sys; dynoscope.analyze(*sys.argv[1:])"
    pipe = tmp_path / "first"
    _, errors = interrupt_while_it_reads(pipe, sys.executable, "-c", script, FLOW, pipe)
    assert errors.endswith("KeyboardInterrupt\n")

    pipe = tmp_path / "second"
    command = (sys.executable, "-m", "dynoscope", "stats", FLOW, "-p", pipe)
    assert interrupt_while_it_reads(pipe, *command) == (-signal.SIGINT, "")


def test_an_interrupted_analysis_writes_no_folder_later(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)

    def interrupt():
        writer = pipe.open("w")
        signal.raise_signal(signal.SIGINT)
        return writer

    with ThreadPoolExecutor(1) as thread:
        interrupted = thread.submit(interrupt)
        with pytest.raises(KeyboardInterrupt):
            dynoscope.analyze(FLOW, pipe, output=tmp_path / "out")
    with interrupted.result() as writer:
        writer.write(PROFILE.read_text())
    time.sleep(1)

    assert list(tmp_path.iterdir()) == [pipe]


def test_the_stubs_match_the_module(tmp_path):
    run(sys.executable, "-m", "mypy.stubtest", "dynoscope._native", cwd=tmp_path)


def test_the_manuals_python_runs(tmp_path):
    shutil.copytree(DEMO.parent, tmp_path / "src/demo")
    blocks = code_blocks(doc_page("python"), "python")
    assert len(blocks) == 3

    run(sys.executable, "-c", "".join(blocks), cwd=tmp_path)


def test_the_wheel_alone_runs_demo_and_record(tmp_path):
    run("maturin", "build", "--release", "--out", tmp_path, cwd=ROOT)
    [wheel] = tmp_path.glob("dynoscope-*-cp310-abi3-*.whl")
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    run(tmp_path / "venv/bin/pip", "install", "--no-index", wheel)
    command = tmp_path / "venv/bin/dynoscope"
    # With no locale set, Python sets one for itself.
    bare = {"cwd": tmp_path, "env": {"PATH": "/usr/bin:/bin"}}

    assert run(command, "demo", **bare).stdout == run(PROGRAM, "demo").stdout
    run(command, "no-such-command", status=2, **bare)
    run(command, "stats", FLOW, "-p", "missing", status=1, **bare)

    run(command, "record", "--exact", "-o", "out", "--", FLOW, **bare)
    query = "SELECT sum(hit_count) FROM functions WHERE name = 'main'"
    assert dynoscope.open(tmp_path / "out").to_duckdb().sql(query).fetchall() == [(1,)]

    recorded = run(command, "record", "--exact", "--", "/usr/bin/env", **bare)
    assert "PATH=" in recorded.stdout
    assert "LC_CTYPE" not in recorded.stdout


def test_record_returns_tables_however_the_program_ends(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = ["sh", "-c", "./flow; exit 3"]
    options = {"exact": True, "process": "/flow$", "labels": {"commit": "a=b"}}

    in_memory = dynoscope.record(command, cwd=FIXTURES, **options)
    dynoscope.record(command, cwd=FIXTURES, output="out", **options)

    assert os.listdir() == ["out"]
    for tables in (in_memory, dynoscope.open("out")):
        database = tables.to_duckdb()
        hits = database.sql("SELECT hit_count FROM functions WHERE name = 'main'")
        assert hits.fetchall() == [(1,)]
        endings = database.sql("SELECT DISTINCT exit_status FROM profiles")
        assert endings.fetchall() == [(3,)]


def test_record_raises_the_commands_error():
    with pytest.raises(dynoscope.Error, match="no-such-program: no such program"):
        dynoscope.record(["no-such-program"], exact=True)
    with pytest.raises(TypeError, match="list of words"):
        dynoscope.record("ls -l")
