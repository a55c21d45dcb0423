"""Sums the `branch_records` tables of many hosts with Spark.

`dynoscope -p` reads the result:

    spark-submit examples/fleet_sum.py 'hosts/*/branch_records.parquet' fleet
    dynoscope analyze ./app -p fleet
"""

import sys

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

# These columns tell one record from another. `run_id` and `status` differ by host, and
# are dropped.
KEY_COLUMNS = [
    "binary_id",
    "from_address",
    "address_space",
    "to_binary_id",
    "to_address",
    "to_address_space",
    "kind",
    "basis",
    "profile_kind",
    "event",
    "period",
    "sample_weight",
    "has_mispredicts",
    "is_bolted",
    "is_carried",
]
COUNT_COLUMNS = ["executions", "mispredicts", "repetitions"]


def sum_records(records: DataFrame) -> DataFrame:
    # Tables that an older dynoscope wrote lack the last few columns.
    keys = [column for column in KEY_COLUMNS if column in records.columns]
    counts = [column for column in COUNT_COLUMNS if column in records.columns]
    sums = [sql.sum(column).alias(column) for column in counts]
    return records.groupBy(keys).agg(*sums)


def main(tables: str, output: str) -> None:
    spark = SparkSession.builder.appName("dynoscope fleet sum").getOrCreate()
    records = spark.read.option("mergeSchema", "true").parquet(tables)
    sum_records(records).write.parquet(output)
    spark.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
