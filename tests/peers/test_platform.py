"""The tables in DuckDB, pandas and Spark; the examples; a plugin crate; and the report in a browser."""

import os
import re
import shutil
import sys

import pandas
import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from support import DEMO, FIXTURES, ROOT, analyze, as_json, dynoscope, open_folder, rows, run, truth

FLOW = (FIXTURES / "flow", "-p", FIXTURES / "flow.preagg")
EXECUTED = "SELECT address, executions FROM instructions WHERE executions > 0"
COOKBOOK = re.findall(
    r"^## ([^\n]*)\n.*?```sql\n(.*?)```.*?```python\n(.*?)```", (ROOT / "docs/cookbook.md").read_text(), re.M | re.S
)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    dynoscope("demo", "-o", folder)
    return folder


def test_duckdb_and_pandas_load_every_table(demo, tmp_path):
    dynoscope("analyze", DEMO, "-p", f"{DEMO}.preagg", "--format=arrow", "-o", tmp_path)
    for table in as_json("schema")["tables"]:
        frame = pandas.read_parquet(demo / f"{table['name']}.parquet")
        columns = [column["name"] for column in table["columns"]]
        assert list(frame.columns) == columns == list(pandas.read_feather(tmp_path / f"{table['name']}.arrow").columns)
        assert len(rows(open_folder(demo), f"FROM {table['name']}")) == len(frame) >= (table["name"] != "diagnostics")


# Expected values follow from shapes.cpp: 200 rounds over 90 circles, 8 squares and 2 triangles.
VIEWS = {
    "hot_functions": ("SELECT demangled, hit_count FROM {} LIMIT 1", ("Circle::area() const", 18_000)),
    "hot_loops": ("SELECT entries, iterations, mean_trip_count FROM {} LIMIT 1", (200, 20_000, 100.0)),
    "conditional_branches": ("SELECT executions, taken FROM {} ORDER BY executions DESC LIMIT 1", (20_000, 19_800)),
    "biased_branches": ("SELECT executions, taken_share FROM {} LIMIT 1", (20_000, 0.99)),
    "most_mispredicted_branches": ("SELECT mispredicts FROM {} WHERE executions = 20000", (200,)),
    "polymorphic_call_sites": ("SELECT targets, executions, top_share FROM {}", (3, 20_000, 0.9)),
    "cold_bytes_in_hot_functions": (
        "SELECT demangled, cold_bytes < size FROM {} LIMIT 1",
        ("total_area(Shape* const*, int)", True),
    ),
    "hot_lines": ("SELECT line FROM {} LIMIT 1", (10,)),
}


def test_every_view_answers_its_question(demo):
    assert re.findall(r"VIEW (\w+) AS", (demo / "views.sql").read_text()) == list(VIEWS)
    for view, (query, expected) in VIEWS.items():
        assert rows(open_folder(demo), query.format(view)) == [expected], view


@pytest.mark.parametrize(("sql", "python"), [recipe[1:] for recipe in COOKBOOK], ids=[recipe[0] for recipe in COOKBOOK])
def test_cookbook_answers_agree(sql, python, demo, monkeypatch):
    monkeypatch.chdir(demo)
    scope = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/cookbook.md").read_text(), re.S)[1] + python, scope)
    assert len(COOKBOOK) == 10
    assert rows(open_folder(demo), sql) == list(scope["answer"].itertuples(index=False, name=None)) != []


def test_the_python_example(tmp_path):
    database = analyze(tmp_path, *FLOW, "--plugin", f"{sys.executable} {ROOT}/examples/mispredicted_branches.py")
    # The tracer mispredicts the inner loop's branch each time that loop starts again: 40 * 3 times.
    query = "SELECT executions, mispredicts FROM mispredicted_branches WHERE name = 'nested_loops' LIMIT 1"
    assert rows(database, query) == [(40 * 3 * 7, 40 * 3)]


def test_the_rust_example(tmp_path):
    run("cargo", "run", "--example", "split_jumps", "--", "analyze", *FLOW, "-o", tmp_path, cwd=ROOT)
    listing = re.findall(
        r"^ *(\w+): ([0-9a-f ]+?) *\t(?:j|call|ret)", run("llvm-objdump-22", "-d", FLOW[0]).stdout, re.M
    )
    split = {int(at, 16) for at, raw in listing if int(at, 16) % 32 + len(raw.split()) >= 32}
    expected = {at: count for at, count in truth("flow").items() if at in split}
    assert dict(rows(open_folder(tmp_path), "SELECT address, executions FROM split_jumps")) == expected != {}


def test_a_plugin_crate_from_the_documented_steps(tmp_path):
    page = (ROOT / "docs/plugins.md").read_text()
    steps, source = (re.search(rf"```{language}\n(.*?)```", page, re.S)[1] for language in ("sh", "rust"))
    run("sh", "-ec", steps.replace("../dynoscope", str(ROOT)), cwd=tmp_path)
    crate = next(tmp_path.iterdir())
    (crate / "src/main.rs").write_text(source)
    # The same versions and settings as the workspace's, so that what it has built is used again.
    shutil.copy(ROOT / "Cargo.lock", crate)
    environment = {"CARGO_TARGET_DIR": str(ROOT / "target"), **os.environ, "CARGO_PROFILE_DEV_DEBUG": "false"}
    run("cargo", "run", "--", "analyze", *FLOW, "-o", "out", cwd=crate, env=environment)
    answer = rows(open_folder(crate / "out"), "SELECT function, taken FROM back_edges WHERE function = 'count_down'")
    assert answer == [("count_down", 40 * 4)]


def test_records_rewritten_by_duckdb_are_a_profile(tmp_path):
    database = analyze(tmp_path / "out", *FLOW)
    key = "binary_id, to_binary_id, kind, from_address::INTEGER AS from_address, to_address::DECIMAL(20) AS to_address"
    twice = "(FROM branch_records UNION ALL FROM branch_records)"
    database.execute(
        f"COPY (SELECT {key}, sum(executions) AS executions FROM {twice} GROUP BY ALL) TO '{tmp_path}/sum.parquet'"
    )
    summed = analyze(tmp_path / "again", FLOW[0], "-p", tmp_path / "sum.parquet")
    assert dict(rows(summed, EXECUTED)) == {at: 2 * count for at, count in truth("flow").items()}


def test_spark_sums_a_hundred_hosts_as_merge_does(tmp_path):
    lines = [line.split() for line in (FIXTURES / "flow.preagg").read_text().splitlines()]
    (tmp_path / "profiles").mkdir()
    for host in range(1, 101):
        profile = tmp_path / f"profiles/{host}"
        profile.write_text("".join(" ".join([*line[:3], str(int(line[3]) * host), *line[4:]]) + "\n" for line in lines))
        dynoscope("analyze", FLOW[0], "-p", profile, "-o", tmp_path / f"hosts/{host}")
    environment = {
        **os.environ,
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_SUBMIT_ARGS": "--master local[2] --conf spark.ui.enabled=false pyspark-shell",
    }
    run(
        sys.executable,
        ROOT / "examples/fleet_sum.py",
        "hosts/*/branch_records.parquet",
        "fleet",
        cwd=tmp_path,
        env=environment,
    )
    dynoscope("merge", tmp_path / "profiles", "-o", tmp_path / "merged")
    fleet, merged = (as_json("stats", FLOW[0], "-p", tmp_path / name)["counters"] for name in ("fleet", "merged"))
    assert fleet == merged and fleet["instructions"] == 5050 * sum(truth("flow").values())


def test_the_report_in_a_browser(tmp_path):
    markup = "<img src=x onerror=alert(1)></script><!--"
    run("objcopy", f"--redefine-sym=run_switch={markup.replace('=', ':')}", FLOW[0], tmp_path / "flow")
    markup = markup.replace("=", ":")
    dynoscope("analyze", tmp_path / "flow", *FLOW[1:], "-o", tmp_path / "out")
    dynoscope("report", tmp_path / "out")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    quiet = [
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]
    for flag in ["--headless", "--disable-gpu", *quiet, *["--no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
        browser.get(f"file://{tmp_path}/out/report.html")

        def names():
            return [cell.text for cell in browser.find_elements(By.CSS_SELECTOR, "#functions td:nth-last-child(2)")]

        assert names()[0] == markup and not browser.find_elements(By.TAG_NAME, "img")
        browser.find_element(By.XPATH, "//table[@id='functions']//th[.='hits']").click()
        assert names()[0] == "leaf"
        browser.find_element(By.ID, "search").send_keys("nested")
        assert names() == ["nested_loops"]
        browser.find_element(By.CSS_SELECTOR, "#functions tbody tr").click()
        assert (
            "840" in browser.find_element(By.ID, "code").text
            and len(browser.find_elements(By.CSS_SELECTOR, "#graph rect")) >= 4
        )
        assert browser.get_log("browser") == []
