"""A plugin that ranks branches by their mispredictions, and writes table `mispredicted_branches`.

dynoscope analyze ./app -p app.fdata --plugin "python3 examples/mispredicted_branches.py"
"""

import json
import sys

import pyarrow as pa
import pyarrow.compute as pc

WANTED = ["edges", "functions"]
IDS = ["run_id", "binary_id"]


def mispredicted_branches(edges: pa.Table, functions: pa.Table) -> pa.Table:
    branches = (
        edges.filter(pc.field("kind") != "exception")
        .group_by([*IDS, "function_address", "from_address"])
        .aggregate([("executions", "sum"), ("mispredicts", "sum")])
        .rename_columns({"from_address": "address", "executions_sum": "executions", "mispredicts_sum": "mispredicts"})
        .filter(pc.field("mispredicts") > 0)
    )
    names = functions.select([*IDS, "address", "name", "demangled"])
    named = branches.join(names, [*IDS, "function_address"], right_keys=[*IDS, "address"])
    share = pc.divide(
        named["mispredicts"].cast(pa.float64(), safe=False), named["executions"].cast(pa.float64(), safe=False)
    )
    order = [("mispredicts", "descending"), ("binary_id", "ascending"), ("address", "ascending")]
    return named.append_column("mispredict_share", share).sort_by(order).combine_chunks()


def main() -> None:
    print(json.dumps({"protocol": 1, "tables": WANTED}), flush=True)
    edges, functions = (pa.ipc.open_stream(sys.stdin.buffer).read_all() for _ in WANTED)
    table = mispredicted_branches(edges, functions)
    table = table.replace_schema_metadata({"dynoscope.table": "mispredicted_branches"})
    with pa.ipc.new_stream(sys.stdout.buffer, table.schema) as writer:
        writer.write_table(table)


if __name__ == "__main__":
    main()
