"""Races dynoscope against its peers on one binary, and prints time and peak memory as
ratios.

Needs Debian's bolt-22, linux-perf and time. Each peer runs once; dynoscope's figure is
the median of three runs.
"""

import argparse
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from measure import Cost, measure_median, measure_once, print_header, print_row

MERGED_COPIES = 20


def main() -> None:
    arguments = parse_arguments()
    print_header("Command", "Cost", "Peer", "Peer's cost", "Faster", "Smaller")

    with tempfile.TemporaryDirectory() as scratch:
        race = Race(arguments.dynoscope, arguments.binary, scratch)
        if arguments.fdata:
            race.against_llvm_bolt(arguments.fdata)
            race.against_merge_fdata(arguments.fdata)
        if arguments.perf_data:
            race.against_perf2bolt(arguments.perf_data)
            race.against_perf_report(arguments.perf_data)
        if arguments.stacks:
            race.against_perf_report_children(arguments.stacks)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--fdata", help="a profile for llvm-bolt and merge-fdata")
    parser.add_argument(
        "--perf-data",
        help="a recording with branch stacks, for perf2bolt and perf report",
    )
    parser.add_argument(
        "--stacks", help="a --call-graph=dwarf recording, for perf report --children"
    )
    parser.add_argument(
        "--dynoscope", default="dynoscope", help="the release build to time"
    )

    arguments = parser.parse_args()
    if not (arguments.fdata or arguments.perf_data or arguments.stacks):
        parser.error("give some of --fdata, --perf-data and --stacks")
    return arguments


@dataclass
class Race:
    dynoscope: str
    binary: str
    scratch: str

    def against_llvm_bolt(self, fdata: str) -> None:
        """Races `stats` and `analyze`, and then `analyze` with several `--jobs`."""
        flags = ["--dyno-stats", "--relocs=0", "--lite"]
        bolt = measure_once(
            "llvm-bolt-22", self.binary, "-o", os.devnull, "-data", fdata, *flags
        )

        stats = [self.dynoscope, "stats", self.binary, "-p", fdata]
        tables = f"{self.scratch}/tables"
        analyze = [self.dynoscope, "analyze", self.binary, "-p", fdata, "-o", tables]
        report("stats", measure_median(*stats), "llvm-bolt", bolt)
        report("analyze", measure_median(*analyze), "llvm-bolt", bolt)
        few = ["--tables", "functions,calls"]
        report(
            "analyze " + " ".join(few),
            measure_median(*analyze, *few),
            "llvm-bolt",
            bolt,
        )
        report("analyze --all", measure_median(*analyze, "--all"), "llvm-bolt", bolt)

        two_cores = measure_median(*analyze, "-j2")
        one_core = measure_median(*analyze, "-j1")
        report("analyze -j2", two_cores, "`analyze -j1`", one_core)
        many_cores = measure_median(*analyze, "-j32")
        report("analyze -j32", many_cores, "`analyze -j2`", two_cores)

    def against_merge_fdata(self, fdata: str) -> None:
        copies = [fdata] * MERGED_COPIES
        output = f"{self.scratch}/sum.fdata"

        ours = measure_median(self.dynoscope, "merge", *copies, "-o", output)
        theirs = measure_once("merge-fdata-22", *copies, "-o", output)
        report("merge", ours, f"merge-fdata, {MERGED_COPIES} copies", theirs)

    def against_perf2bolt(self, recording: str) -> None:
        inputs = [self.binary, "-p", recording]
        our_output = f"{self.scratch}/ours.fdata"
        their_output = f"{self.scratch}/theirs"

        ours = measure_median(
            self.dynoscope, "convert", *inputs, "--to", "fdata", "-o", our_output
        )
        theirs = measure_once("perf2bolt-22", *inputs, "-o", their_output, "--strict=0")
        report("convert", ours, "perf2bolt", theirs)

    def against_perf_report(self, recording: str) -> None:
        flags = ["--force", "--stdio", "-i", recording, *self.symfs_flags(recording)]

        theirs = measure_once("perf", "report", *flags)
        ours = measure_median(self.dynoscope, "functions", self.binary, "-p", recording)
        report("functions", ours, "perf report", theirs)

    def against_perf_report_children(self, recording: str) -> None:
        """perf is spared inlined frames, which would make it far slower."""
        flags = ["--force", "--stdio", "--children", "--no-inline", "-i", recording]

        theirs = measure_once("perf", "report", *flags)
        ours = measure_median(self.dynoscope, "tree", "-p", recording)
        report("tree", ours, "perf report --children", theirs)

    def symfs_flags(self, recording: str) -> list[str]:
        """Links the binary under a new root if perf needs it, and returns perf's flags.

        perf looks for a binary at its recorded path. If it is not there, perf would
        name nothing and seem fast.
        """
        path = recorded_path(Path(self.binary).name, recording)
        if path is None or path.exists():
            return []

        root = Path(self.scratch, "root")
        link = root / path.relative_to("/")
        link.parent.mkdir(parents=True)
        link.symlink_to(Path(self.binary).resolve())
        return ["--symfs", str(root)]


def recorded_path(file_name: str, recording: str) -> Path | None:
    """The path that a recording gives for the binary with this file name."""
    command = ["perf", "buildid-list", "--force", "-i", recording]
    listing = subprocess.run(command, capture_output=True, text=True).stdout
    for word in listing.split():
        if Path(word).name == file_name:
            return Path(word)
    return None


def report(command: str, ours: Cost, peer: str, theirs: Cost) -> None:
    faster = f"{theirs.seconds / ours.seconds:.1f}x"
    smaller = f"{theirs.mebibytes / ours.mebibytes:.1f}x"
    print_row(f"`{command}`", str(ours), peer, str(theirs), faster, smaller)


if __name__ == "__main__":
    main()
