"""Measures the time and peak memory of a command, for the benchmark scripts."""

import statistics
import subprocess
import sys
import time
from dataclasses import dataclass

RUNS = 3
KIB_PER_MIB = 1024


@dataclass
class Cost:
    seconds: float
    mebibytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.mebibytes:,.0f} MiB"


def measure_once(*command: str) -> Cost:
    # GNU time runs the command, because a child of this process would start with this
    # process's peak memory.
    timed_command = ["/usr/bin/time", "-f", "%M", *command]

    start = time.perf_counter()
    done = subprocess.run(
        timed_command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    seconds = time.perf_counter() - start
    if done.returncode != 0:
        sys.exit(f"failed: {' '.join(command)}")

    peak_kibibytes = int(done.stderr.split()[-1])
    return Cost(seconds=seconds, mebibytes=peak_kibibytes / KIB_PER_MIB)


def measure_median(*command: str) -> Cost:
    costs = [measure_once(*command) for _ in range(RUNS)]
    return Cost(
        seconds=statistics.median(cost.seconds for cost in costs),
        mebibytes=statistics.median(cost.mebibytes for cost in costs),
    )


def print_header(*titles: str) -> None:
    """Starts a Markdown table."""
    print_row(*titles)
    print("|" + "---|" * len(titles))


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
