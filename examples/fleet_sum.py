"""Sums the `branch_records` tables of many hosts with Spark.

`dynoscope -p` reads the result:

    spark-submit examples/fleet_sum.py 'hosts/*/branch_records.parquet' fleet
    dynoscope analyze ./app -p fleet
"""

import sys

from pyspark.sql import SparkSession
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
]


def main(tables: str, output: str) -> None:
    spark = SparkSession.builder.appName("dynoscope fleet sum").getOrCreate()

    records = spark.read.parquet(tables)
    sums = records.groupBy(KEY_COLUMNS).agg(
        sql.sum("executions").alias("executions"),
        sql.sum("mispredicts").alias("mispredicts"),
    )
    sums.write.parquet(output)

    spark.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
