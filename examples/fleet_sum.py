"""Sums the `branch_records` tables of many hosts with Spark. `dynoscope -p` reads the result.

spark-submit examples/fleet_sum.py 'hosts/*/branch_records.parquet' fleet
dynoscope analyze ./app -p fleet
"""

import sys

from pyspark.sql import SparkSession
from pyspark.sql import functions as sql

# Everything that tells one record from another. `run_id` and `status` differ by host, and are dropped.
KEY = [
    *("binary_id", "from_address", "address_space", "to_binary_id", "to_address", "to_address_space"),
    *("kind", "basis", "profile_kind", "event", "period"),
]


def main(tables: str, output: str) -> None:
    spark = SparkSession.builder.appName("dynoscope fleet sum").getOrCreate()
    sums = (sql.sum(column).alias(column) for column in ("executions", "mispredicts"))
    spark.read.parquet(tables).groupBy(KEY).agg(*sums).write.parquet(output)
    spark.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
