"""Races `record --exact` against callgrind and `llvm-bolt -instrument`, and prints
wall time over the program's own.

Needs valgrind, Debian's bolt-22 and time. For llvm-bolt, a program must be linked with
`--emit-relocs`. A threaded program is built here, and raced after those that are given.
"""

import argparse
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from measure import measure_median, measure_once, print_header, print_row

THREADED = Path(__file__).with_name("threaded.c")
CALLGRIND = ["valgrind", "--tool=callgrind", "--dump-instr=yes", "--collect-jumps=yes"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commands", nargs="*", help="each as one quoted word")
    parser.add_argument("--dynoscope", default="dynoscope", help="the build to time")
    arguments = parser.parse_args()

    ours = ["`--exact`", "Peak MiB", "`--no-stacks`"]
    print_header("Program", "Seconds alone", *ours, "callgrind", "llvm-bolt")
    with tempfile.TemporaryDirectory() as scratch:
        threaded = f"{scratch}/threaded"
        flags = ["-O2", "-pthread", "-Wl,--emit-relocs"]
        subprocess.run(["cc", *flags, THREADED, "-o", threaded], check=True)
        for command in [*map(shlex.split, arguments.commands), [threaded]]:
            race(arguments.dynoscope, command, scratch)


def race(dynoscope: str, command: list[str], scratch: str) -> None:
    alone = measure_median(*command).seconds
    record = [dynoscope, "record", "--exact", "-o", f"{scratch}/tables"]
    with_stacks = measure_median(*record, "--", *command)
    without = measure_median(*record, "--no-stacks", "--", *command)
    output = f"--callgrind-out-file={scratch}/callgrind.out"
    callgrind = measure_once(*CALLGRIND, output, *command)
    bolt = instrumented_seconds(command, scratch)
    print_row(
        f"`{Path(command[0]).name}`",
        f"{alone:.2f}",
        f"{with_stacks.seconds / alone:.1f}",
        f"{with_stacks.mebibytes:,.0f}",
        f"{without.seconds / alone:.1f}",
        f"{callgrind.seconds / alone:.0f}",
        "fails" if bolt is None else f"{bolt / alone:.1f}",
    )


def instrumented_seconds(command: list[str], scratch: str) -> float | None:
    """The run alone, without the rewriting. None if llvm-bolt fails on the program."""
    program = shutil.which(command[0]) or command[0]
    copy = f"{scratch}/instrumented"
    flags = ["-instrument", f"--instrumentation-file={scratch}/bolt.fdata"]
    for step in (["llvm-bolt-22", program, *flags, "-o", copy], [copy, *command[1:]]):
        if subprocess.run(step, capture_output=True).returncode != 0:
            return None
    return measure_median(copy, *command[1:]).seconds


if __name__ == "__main__":
    main()
