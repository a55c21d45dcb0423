"""Goes from a folder of raw recordings to a fleet's summed tables, with Spark.

    spark-submit examples/fleet.py recordings fleet

Every executor needs the dynoscope package, pyarrow, and both folders at the same paths.
It finds the binaries at their recorded paths, or under --sysroot. The output has:

    recordings       a row for each recording, with its error or its warnings
    branch_records   the summed records, which `dynoscope -p` reads
    stacks           the summed call tree, a row for each path
    each/            the output folder of each recording
"""

import argparse
import hashlib
import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from fleet_sum import sum_records
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

import dynoscope

# With its parent, these tell a node of the call tree from any other, in any run.
NODE_COLUMNS = ["binary_id", "address", "function_address", "label"]


class Outcome(NamedTuple):
    recording: str
    folder: str | None
    error: str | None
    warnings: list[str]


OUTCOME_SCHEMA = "recording string, folder string, error string, warnings array<string>"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--sysroot", type=Path)
    arguments = parser.parse_args()

    recordings = sorted(
        path for path in arguments.recordings.absolute().rglob("*") if path.is_file()
    )
    if not recordings:
        parser.error(f"{arguments.recordings} is no folder with recordings in it")
    output = arguments.output.absolute()
    if output.exists():
        parser.error(f"{output} exists; remove it, or name another folder")
    sysroot = arguments.sysroot and arguments.sysroot.absolute()

    spark = SparkSession.builder.appName("dynoscope fleet").getOrCreate()
    jobs = spark.sparkContext.parallelize(enumerate(recordings), len(recordings))
    outcomes = jobs.map(partial(analyze, output=output, sysroot=sysroot)).collect()
    outcome_table = spark.createDataFrame(outcomes, OUTCOME_SCHEMA)
    outcome_table.write.parquet(f"{output}/recordings")

    folders = [outcome.folder for outcome in outcomes if outcome.folder]
    if not folders:
        raise SystemExit(f"No recording could be read. The first: {outcomes[0].error}")

    def read(table: str) -> DataFrame:
        return spark.read.parquet(*(f"{folder}/{table}.parquet" for folder in folders))

    sum_records(read("branch_records")).write.parquet(f"{output}/branch_records")
    sum_paths(read("paths")).write.parquet(f"{output}/stacks")
    print(f"Summed {len(folders)} of {len(recordings)} recordings into {output}.")
    spark.stop()


def analyze(job: tuple[int, Path], output: Path, sysroot: Path | None) -> Outcome:
    """Runs on an executor."""
    number, recording = job
    folder = output / "each" / str(number)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", dynoscope.AnalysisWarning)
        try:
            dynoscope.analyze(
                profile=recording,
                sysroot=sysroot,
                tables=["branch_records", "stacks"],
                plugins=name_paths,
                output=folder,
            )
        except dynoscope.Error as error:
            return Outcome(str(recording), None, str(error), [])
    messages = [str(warning.message) for warning in caught]
    return Outcome(str(recording), str(folder), None, messages)


def name_paths(tables: dynoscope.Tables) -> dict[str, pa.Table]:
    """A plugin that gives each node an id which, unlike `stack_id`, spans runs."""
    stacks = tables["stacks"].to_arrow().sort_by("stack_id")
    path_ids: dict[int, str] = {}
    binary_ids, parent_ids = [], []
    for node in stacks.select(["stack_id", "parent_id", *NODE_COLUMNS]).to_pylist():
        # What is in no binary, such as `[kernel]`, is filed under the run's costliest.
        if node["address"] is None:
            node["binary_id"] = None
        parent = path_ids.get(node["parent_id"])
        path = repr([parent, *(node[column] for column in NODE_COLUMNS)])
        path_ids[node["stack_id"]] = hashlib.sha256(path.encode()).hexdigest()[:32]
        binary_ids.append(node["binary_id"])
        parent_ids.append(parent)

    unit = tables["profiles"].to_arrow()["cost_unit"][0].as_py()
    added = {
        "path_id": list(path_ids.values()),
        "parent_path_id": parent_ids,
        "binary_id": binary_ids,
        "cost_unit": [unit] * len(stacks),
    }
    paths = stacks.drop_columns(["stack_id", "parent_id", "binary_id"])
    for name, values in added.items():
        paths = paths.append_column(name, pa.array(values, pa.string()))
    return {"paths": paths}


def sum_paths(paths: DataFrame) -> DataFrame:
    """Unlike units, and recorded and estimated paths, stay apart."""
    keys = ["path_id", "parent_path_id", *NODE_COLUMNS, "cost_unit", "evidence"]
    return paths.groupBy(keys).agg(
        sql.max("function").alias("function"),
        sql.max("inlined").alias("inlined"),
        sql.sum("self_cost").alias("self_cost"),
        sql.sum("inclusive_cost").alias("inclusive_cost"),
    )


if __name__ == "__main__":
    main()
