"""A plugin that ranks branches by their mispredictions.

It writes the table `mispredicted_branches`:

    dynoscope analyze ./app -p app.fdata \\
        --plugin "python3 examples/mispredicted_branches.py"
"""

import json
import sys

import pyarrow as pa
import pyarrow.compute as pc

# An address means something only within one binary of one run.
ID_COLUMNS = ["run_id", "binary_id"]


def main() -> None:
    # dynoscope sends the tables in the order in which this line asks for them.
    print(json.dumps({"protocol": 1, "tables": ["edges", "functions"]}), flush=True)
    edges = read_table()
    functions = read_table()

    branches = mispredicted_branches(edges)
    branches = with_function_names(branches, functions)
    branches = with_mispredict_share(branches)
    ranked = branches.sort_by(
        [
            ("mispredicts", "descending"),
            ("binary_id", "ascending"),
            ("address", "ascending"),
        ]
    )

    write_table("mispredicted_branches", ranked)


def read_table() -> pa.Table:
    return pa.ipc.open_stream(sys.stdin.buffer).read_all()


def write_table(name: str, table: pa.Table) -> None:
    table = table.combine_chunks().replace_schema_metadata({"dynoscope.table": name})
    with pa.ipc.new_stream(sys.stdout.buffer, table.schema) as writer:
        writer.write_table(table)


def mispredicted_branches(edges: pa.Table) -> pa.Table:
    """Sums the edges of each branch, and keeps the branches that mispredicted."""
    sums = (
        edges.filter(pc.field("kind") != "exception")
        .group_by([*ID_COLUMNS, "function_address", "from_address"])
        .aggregate([("executions", "sum"), ("mispredicts", "sum")])
    )
    branches = sums.rename_columns(
        {
            "from_address": "address",
            "executions_sum": "executions",
            "mispredicts_sum": "mispredicts",
        }
    )
    return branches.filter(pc.field("mispredicts") > 0)


def with_function_names(branches: pa.Table, functions: pa.Table) -> pa.Table:
    names = functions.select([*ID_COLUMNS, "address", "name", "demangled"])
    return branches.join(
        names,
        keys=[*ID_COLUMNS, "function_address"],
        right_keys=[*ID_COLUMNS, "address"],
    )


def with_mispredict_share(branches: pa.Table) -> pa.Table:
    # A safe cast would refuse a count that is too large for a float to hold exactly.
    mispredicts = branches["mispredicts"].cast(pa.float64(), safe=False)
    executions = branches["executions"].cast(pa.float64(), safe=False)
    share = pc.divide(mispredicts, executions)
    return branches.append_column("mispredict_share", share)


if __name__ == "__main__":
    main()
