"""The Spark examples, in local mode."""

import runpy
import sys
from collections import Counter

import duckdb
from support import (
    FIXTURES,
    FLOW,
    ROOT,
    analyze,
    as_json,
    dynoscope,
    rows,
    run,
    truth,
    with_local_spark,
)


def scaled_profile(factor):
    """The text of flow.preagg with each count multiplied."""
    lines = []
    for line in (FIXTURES / "flow.preagg").read_text().splitlines():
        kind, start, end, count, *mispredicts = line.split()
        fields = [kind, start, end, str(int(count) * factor), *mispredicts]
        lines.append(" ".join(fields) + "\n")
    return "".join(lines)


def run_with_local_spark(script, *arguments, cwd):
    run(sys.executable, script, *arguments, cwd=cwd, env=with_local_spark())


def test_spark_sums_a_hundred_hosts_as_merge_does(tmp_path):
    hosts = range(1, 101)
    (tmp_path / "profiles").mkdir()
    for host in hosts:
        profile = tmp_path / f"profiles/{host}"
        profile.write_text(scaled_profile(factor=host))
        dynoscope("analyze", FLOW, "-p", profile, "-o", tmp_path / f"hosts/{host}")

    script = ROOT / "examples/fleet_sum.py"
    tables = "hosts/*/branch_records.parquet"
    run_with_local_spark(script, tables, "fleet", cwd=tmp_path)
    dynoscope("merge", tmp_path / "profiles", "-o", tmp_path / "merged")

    by_spark = as_json("stats", FLOW, "-p", tmp_path / "fleet")["counters"]
    by_merge = as_json("stats", FLOW, "-p", tmp_path / "merged")["counters"]
    assert by_spark == by_merge
    assert by_spark["instructions"] == sum(hosts) * sum(truth(FLOW).values())


def test_the_sum_keeps_every_column_that_describes_a_record(tmp_path):
    dynoscope("analyze", FLOW, "-p", FIXTURES / "flow.preagg", "-o", tmp_path)
    columns = duckdb.read_parquet(str(tmp_path / "branch_records.parquet")).columns

    script = runpy.run_path(ROOT / "examples/fleet_sum.py")

    kept = {*script["KEY_COLUMNS"], *script["COUNT_COLUMNS"]}
    assert set(columns) - kept == {"run_id", "status"}


def record_hosts(folder, count):
    """Stacks of two programs, each run with its own random addresses."""
    folder.mkdir()
    programs = [folder.parent / "paths", folder.parent / "paths-static"]
    for program, flags in zip(programs, ([], ["-static"]), strict=True):
        run("gcc", "-O2", "-g", *flags, FIXTURES / "stacks/paths.c", "-o", program)

    recordings = [folder / f"host {host}.data" for host in range(count)]
    for host, recording in enumerate(recordings):
        perf = ["perf", "record", "-qN", "-e", "cpu-clock:u", "-c", 4_000_000]
        run(*perf, "--call-graph=dwarf,4096", "-o", recording, programs[host % 2])
    return recordings


def costs_by_path(database, table, node_id, parent_id):
    """Self and inclusive costs, by the places on the way from the root."""
    query = f"""
        SELECT {node_id}, {parent_id}, self_cost, inclusive_cost,
            CASE WHEN address IS NOT NULL THEN binary_id END, address::UBIGINT, label
        FROM {table}
    """
    nodes = {row[0]: row for row in rows(database, query)}

    def path_to(node):
        return () if node is None else (*path_to(nodes[node][1]), nodes[node][4:])

    costs = Counter()
    for node, _parent, self_cost, inclusive_cost, *_ in nodes.values():
        costs[path_to(node), "self"] += self_cost
        costs[path_to(node), "inclusive"] += inclusive_cost
    return costs


def self_costs(program, profile):
    """Summed records have no stacks, so only these can agree with a merge's."""
    listed = as_json("functions", program, "-p", profile)["functions"]
    return {row["address"]: row["self_cost"] for row in listed if row["self_cost"]}


def test_spark_goes_from_raw_recordings_to_sums(tmp_path):
    damaged, *good = record_hosts(tmp_path / "recordings", 20)
    damaged.write_bytes(damaged.read_bytes()[:60])

    script = ROOT / "examples/fleet.py"
    run_with_local_spark(script, "recordings", "fleet", cwd=tmp_path)

    def summed(table):
        return f"'{tmp_path}/fleet/{table}/*.parquet'"

    spark = duckdb.connect()
    errors = dict(rows(spark, f"SELECT recording, error FROM {summed('recordings')}"))
    assert errors.pop(str(damaged)).startswith(f"{damaged}: ")
    assert errors == dict.fromkeys(map(str, good))

    damaged.unlink()
    merged = tmp_path / "merged.parquet"
    dynoscope("merge", tmp_path / "recordings", "-o", merged)
    by_spark = tmp_path / "by-spark.parquet"
    dynoscope("merge", tmp_path / "fleet/branch_records", "-o", by_spark)
    sums = "SELECT binary_id, sum(executions) FROM '{}' GROUP BY 1 ORDER BY 1"
    assert rows(spark, sums.format(by_spark)) == rows(spark, sums.format(merged))
    for program in (tmp_path / "paths", tmp_path / "paths-static"):
        ours = self_costs(program, tmp_path / "fleet/branch_records")
        assert ours == self_costs(program, merged) != {}

    whole = analyze(tmp_path / "whole", "-p", tmp_path / "recordings")
    expected = costs_by_path(whole, "stacks", "stack_id", "parent_id")
    assert max(len(path) for path, _ in expected) > 4
    assert (
        costs_by_path(spark, summed("stacks"), "path_id", "parent_path_id") == expected
    )
