"""Shows how time and memory grow with each dimension of the input.

Needs `dynoscope`, GNU time and a C compiler for x86-64 on PATH, and the duckdb package.
"""

import argparse
import struct
import tempfile
from collections.abc import Callable
from pathlib import Path

import growing_inputs
from measure import Cost, measure_median, print_header, print_row

# Each input is compared with one that is this many times smaller.
GROWTH = 10

MakeInput = Callable[[Path, int], list[str]]
LARGE_INPUTS: list[tuple[MakeInput, int, str]] = [
    (growing_inputs.functions, 1_000_000, "functions"),
    (growing_inputs.blocks, 100_000, "blocks in a function"),
    (growing_inputs.jump_targets, 100_000, "targets of a jump"),
    (growing_inputs.computed_gotos, 4_000_000, "edges of computed gotos, sampled"),
    (growing_inputs.binaries, 1_000, "binaries"),
    (growing_inputs.threads, 100_000, "threads"),
    (growing_inputs.stacks, 300_000, "distinct stacks"),
    (growing_inputs.profiles, 10_000, "profiles"),
    (growing_inputs.table_rows, 6_000_000, "rows of `branch_records`"),
    (growing_inputs.dwarf_units, 2_000, "units of DWARF"),
]

# These are fields of the header of a perf.data file.
DATA_OFFSET_AND_SIZE = slice(40, 56)
FEATURE_BITS = slice(72, 104)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [make.__name__ for make, _, _ in LARGE_INPUTS]
    parser.add_argument("--only", nargs="*", choices=names, default=names)
    parser.add_argument("--recording", nargs=2, metavar=("BINARY", "PERF_DATA"))
    arguments = parser.parse_args()

    print_header("Input", "Cost", "Time over a tenth's", "Memory over a tenth's")
    for make, size, unit in LARGE_INPUTS:
        if make.__name__ in arguments.only:
            small = cost_of_analyze(make, size // GROWTH)
            report(f"{size:,} {unit}", small, cost_of_analyze(make, size))
    if arguments.recording:
        with tempfile.TemporaryDirectory() as folder:
            scale_recording(Path(folder), *arguments.recording)


def cost_of_analyze(make: MakeInput, size: int) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        inputs = make(Path(folder), size)
        return measure_median("dynoscope", "analyze", *inputs, "-o", f"{folder}/out")


def scale_recording(folder: Path, binary: str, recording: str) -> None:
    output = f"{folder}/out.fdata"
    convert = ["dynoscope", "convert", binary, "--to", "fdata", "-o", output]
    small = measure_median(*convert, "-p", recording)

    long_recording = folder / "long.data"
    repeat_records(Path(recording), long_recording, times=GROWTH)
    large = measure_median(*convert, "-p", str(long_recording))

    report("the recording ten times over", small, large)


def repeat_records(recording: Path, copy: Path, times: int) -> None:
    """Copies a recording with its records repeated, and no feature sections."""
    contents = recording.read_bytes()
    start, size = struct.unpack("<QQ", contents[DATA_OFFSET_AND_SIZE])
    records = contents[start : start + size]

    head = bytearray(contents[:start])
    head[DATA_OFFSET_AND_SIZE] = struct.pack("<QQ", start, size * times)
    head[FEATURE_BITS] = bytes(len(head[FEATURE_BITS]))

    with copy.open("wb") as file:
        file.write(head)
        for _ in range(times):
            file.write(records)


def report(description: str, small: Cost, large: Cost) -> None:
    time_growth = f"{large.seconds / small.seconds:.1f}x"
    memory_growth = f"{large.mebibytes / small.mebibytes:.2f}x"
    print_row(description, str(large), time_growth, memory_growth)


if __name__ == "__main__":
    main()
