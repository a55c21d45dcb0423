"""Shows how time and memory grow with the input: many functions, one huge function, and a longer recording.

usage: scaling.py [BINARY PERF_DATA]      Needs `dynoscope` and a C compiler for x86-64 on PATH.
"""

import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from race import Cost, typical


def function(name: str, body: str) -> str:
    return f".globl {name}\n.type {name},@function\n{name}:\n{body}ret\n.size {name},.-{name}\n"


def many_functions(count: int) -> tuple[str, str]:
    """Assembly and a profile in which every function is entered."""
    code = "".join(function(f"f{n}", "inc %eax\n") for n in range(count)) + function("main", "")
    return code, "".join(f"0 [unknown] 0 1 f{n} 0 0 3\n" for n in range(count))


def many_blocks(count: int) -> tuple[str, str]:
    """Each four-byte step is a two-byte branch over a two-byte instruction: two blocks."""
    steps = range(count // 2)
    profile = "".join(f"1 main {4 * n:x} 1 main {4 * n + 4:x} 0 1\n" for n in steps)
    return function("main", "je 1f\ninc %eax\n1:\n" * len(steps)), "0 [unknown] 0 1 main 0 0 3\n" + profile


def cost_of(folder: Path, code: str, profile: str) -> Cost:
    (folder / "program.s").write_text(code + ".section .note.GNU-stack\n")
    (folder / "profile").write_text(profile)
    subprocess.run(["cc", "program.s", "-o", "program"], cwd=folder, check=True)
    return typical("dynoscope", "analyze", f"{folder}/program", "-p", f"{folder}/profile", "-o", f"{folder}/out")


def repeat_samples(recording: Path, copy: Path, times: int) -> None:
    """Repeats the records, and drops the feature sections that follow them."""
    contents = recording.read_bytes()
    start, size = struct.unpack_from("<QQ", contents, 40)
    with copy.open("wb") as out:
        out.write(contents[:48] + struct.pack("<Q", size * times) + contents[56:72] + bytes(32) + contents[104:start])
        out.writelines([contents[start : start + size]] * times)


def report(what: str, small: Cost, large: Cost) -> None:
    growth = f"{large.seconds / small.seconds:.1f}x | {large.mebibytes / small.mebibytes:.2f}x"
    print(f"| {what} | {large.seconds:.2f} s, {large.mebibytes:,.0f} MiB | {growth} |", flush=True)


def main(arguments: list[str]) -> None:
    print("| Input | Cost | Time over a tenth of it | Memory over a tenth of it |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if arguments:
            convert = ("dynoscope", "convert", arguments[0], "--to", "fdata", "-o", f"{folder}/out.fdata", "-p")
            once = typical(*convert, arguments[1])
            repeat_samples(Path(arguments[1]), folder / "long.data", 10)
            report("the recording ten times over", once, typical(*convert, f"{folder}/long.data"))
        for what, make, count in (
            ("blocks in a function", many_blocks, 100_000),
            ("functions", many_functions, 1_000_000),
        ):
            report(f"{count:,} {what}", cost_of(folder, *make(count // 10)), cost_of(folder, *make(count)))


if __name__ == "__main__":
    main(sys.argv[1:])
