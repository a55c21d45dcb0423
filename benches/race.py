"""Races dynoscope against its peers on one binary, and prints time and peak memory as ratios.

Needs Debian's bolt-22, linux-perf and time. Each peer runs once; dynoscope's figure is the median of three runs.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    mebibytes: float


def measure(*command: str) -> Cost:
    # Through GNU time, because a child of this process would start with our own peak memory.
    start = time.perf_counter()
    done = subprocess.run(["/usr/bin/time", "-f", "%M", *command], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    if done.returncode:
        sys.exit(f"failed: {' '.join(command)}")
    return Cost(time.perf_counter() - start, int(done.stderr.split()[-1]) / 1024)


def typical(*command: str) -> Cost:
    return Cost(*map(statistics.median, zip(*(measure(*command) for _ in range(3)), strict=True)))


def report(name: str, ours: Cost, peer: str, theirs: Cost) -> None:
    costs = [f"{cost.seconds:.2f} s, {cost.mebibytes:,.0f} MiB" for cost in (ours, theirs)]
    ratios = f"{theirs.seconds / ours.seconds:.1f}x | {theirs.mebibytes / ours.mebibytes:.1f}x"
    print(f"| `{name}` | {costs[0]} | {peer} | {costs[1]} | {ratios} |", flush=True)


def race_fdata(program: str, binary: str, fdata: str, out: str) -> None:
    bolt = measure("llvm-bolt-22", binary, "-o", os.devnull, "-data", fdata, "--dyno-stats", "--relocs=0", "--lite")
    report("stats", typical(program, "stats", binary, "-p", fdata), "llvm-bolt", bolt)
    analyze = (program, "analyze", binary, "-p", fdata, "-o", f"{out}/tables")
    report("analyze", typical(*analyze), "llvm-bolt", bolt)
    report("analyze --all", typical(*analyze, "--all"), "llvm-bolt", bolt)
    report("analyze -j2", typical(*analyze, "-j2"), "`analyze -j1`", typical(*analyze, "-j1"))
    copies = [*[fdata] * 20, "-o", f"{out}/sum.fdata"]
    report("merge", typical(program, "merge", *copies), "merge-fdata, 20 copies", measure("merge-fdata-22", *copies))


def where_to_find(binary: str, recording: str, out: str) -> list[str]:
    """perf looks for a binary at its recorded path. If it is not there, perf would name nothing and seem fast."""
    listing = subprocess.run(["perf", "buildid-list", "--force", "-i", recording], capture_output=True, text=True)
    recorded = [Path(word) for word in listing.stdout.split() if Path(word).name == Path(binary).name]
    if not recorded or recorded[0].exists():
        return []
    link = Path(out, "root", recorded[0].relative_to("/"))
    link.parent.mkdir(parents=True)
    link.symlink_to(Path(binary).resolve())
    return ["--symfs", f"{out}/root"]


def race_recording(program: str, binary: str, recording: str, out: str) -> None:
    ours = typical(program, "convert", binary, "-p", recording, "--to", "fdata", "-o", f"{out}/ours.fdata")
    report(
        "convert",
        ours,
        "perf2bolt",
        measure("perf2bolt-22", binary, "-p", recording, "-o", f"{out}/theirs", "--strict=0"),
    )
    perf = measure("perf", "report", "--force", "--stdio", "-i", recording, *where_to_find(binary, recording, out))
    report("functions", typical(program, "functions", binary, "-p", recording), "perf report", perf)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--fdata", help="a profile for llvm-bolt and merge-fdata")
    parser.add_argument("--perf-data", help="a recording with branch stacks, for perf2bolt and perf report")
    parser.add_argument("--dynoscope", default="dynoscope", help="the release build to time")
    arguments = parser.parse_args()
    if not (arguments.fdata or arguments.perf_data):
        parser.error("give --fdata, --perf-data or both")
    print("| Command | Cost | Peer | Peer's cost | Faster | Smaller |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as out:
        if arguments.fdata:
            race_fdata(arguments.dynoscope, arguments.binary, arguments.fdata, out)
        if arguments.perf_data:
            race_recording(arguments.dynoscope, arguments.binary, arguments.perf_data, out)


if __name__ == "__main__":
    main()
