"""Shows how time and memory grow with the input.

The inputs are a longer recording, one huge function, and many functions.

usage: scaling.py [BINARY PERF_DATA]

Needs `dynoscope` and a C compiler for x86-64 on PATH.
"""

import struct
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from measure import Cost, measure_median, print_header, print_row

# Each input is compared with one that is this many times smaller.
GROWTH = 10
BLOCKS = 100_000
FUNCTIONS = 1_000_000

# These are fields of the header of a perf.data file.
DATA_OFFSET_AND_SIZE = slice(40, 56)
FEATURE_BITS = slice(72, 104)


@dataclass
class ProfiledProgram:
    assembly: str
    fdata: str


def main(arguments: list[str]) -> None:
    print_header(
        "Input", "Cost", "Time over a tenth of it", "Memory over a tenth of it"
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if arguments:
            scale_recording(folder, binary=arguments[0], recording=arguments[1])

        small = cost_of_analyze(folder, many_blocks(BLOCKS // GROWTH))
        large = cost_of_analyze(folder, many_blocks(BLOCKS))
        report(f"{BLOCKS:,} blocks in a function", small, large)

        small = cost_of_analyze(folder, many_functions(FUNCTIONS // GROWTH))
        large = cost_of_analyze(folder, many_functions(FUNCTIONS))
        report(f"{FUNCTIONS:,} functions", small, large)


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


def many_blocks(count: int) -> ProfiledProgram:
    """One function of `count` blocks, with a profile in which every branch is taken."""
    # A step is a two-byte branch over a two-byte instruction, which makes two blocks.
    step = "je 1f\ninc %eax\n1:\n"
    step_size = 4
    step_count = count // 2

    lines = [entry_line("main")]
    for offset in range(0, step_count * step_size, step_size):
        lines.append(f"1 main {offset:x} 1 main {offset + step_size:x} 0 1\n")
    assembly = function_assembly("main", step * step_count)
    return ProfiledProgram(assembly, fdata="".join(lines))


def many_functions(count: int) -> ProfiledProgram:
    """`count` tiny functions, with a profile in which every one is entered."""
    names = [f"f{number}" for number in range(count)]
    assembly = "".join(function_assembly(name, "inc %eax\n") for name in names)
    assembly += function_assembly("main", "")
    return ProfiledProgram(assembly, fdata="".join(entry_line(name) for name in names))


def function_assembly(name: str, body: str) -> str:
    return (
        f".globl {name}\n"
        f".type {name},@function\n"
        f"{name}:\n"
        f"{body}ret\n"
        f".size {name},.-{name}\n"
    )


def entry_line(function: str) -> str:
    """A line of .fdata that enters a function three times from outside the binary."""
    return f"0 [unknown] 0 1 {function} 0 0 3\n"


def cost_of_analyze(folder: Path, program: ProfiledProgram) -> Cost:
    (folder / "program.s").write_text(program.assembly + ".section .note.GNU-stack\n")
    (folder / "profile").write_text(program.fdata)
    subprocess.run(["cc", "program.s", "-o", "program"], cwd=folder, check=True)

    inputs = [f"{folder}/program", "-p", f"{folder}/profile"]
    return measure_median("dynoscope", "analyze", *inputs, "-o", f"{folder}/out")


def report(description: str, small: Cost, large: Cost) -> None:
    time_growth = f"{large.seconds / small.seconds:.1f}x"
    memory_growth = f"{large.mebibytes / small.mebibytes:.2f}x"
    print_row(description, str(large), time_growth, memory_growth)


if __name__ == "__main__":
    main(sys.argv[1:])
