"""Inputs that grow in one dimension each.

A function that is named after a dimension makes an input of a given size in an empty
folder, and returns the arguments that `dynoscope analyze` needs for it.
"""

import random
import shutil
import subprocess
from pathlib import Path

import duckdb
import perf_data

LOAD_ADDRESS = 0x7000_0000_0000
# Of a function in `callers_library`: its size, and where its call returns to.
CALLER_BYTES = 16
RETURN_OFFSET = 2


def functions(folder: Path, count: int) -> list[str]:
    names = [f"f{number}" for number in range(count)]
    assembly = "".join(function(name, "inc %eax\n") for name in names)
    return with_fdata(folder, assembly + function("main", ""), list(map(entry, names)))


def blocks(folder: Path, count: int) -> list[str]:
    # A step is a two-byte branch over a two-byte instruction, which makes two blocks.
    steps = count // 2
    taken = [branch(4 * step, 4 * step + 4) for step in range(steps)]
    assembly = function("main", "je 1f\ninc %eax\n1:\n" * steps)
    return with_fdata(folder, assembly, [entry("main", 1), *taken])


def jump_targets(folder: Path, count: int) -> list[str]:
    # The dispatch takes 20 bytes with its jump at 13, and each case three.
    dispatch = f"cmp ${count - 1},%edi\n{{disp32}} ja 2f\nnop\njmp *table(,%rdi,8)\n"
    cases = "".join(f".Lcase{case}: inc %eax\nret\n" for case in range(count))
    table = "".join(f".quad .Lcase{case}\n" for case in range(count))
    assembly = function("main", dispatch + cases + "2:\n")
    taken = [branch(13, 20 + 3 * case) for case in range(count)]
    lines = [entry("main", count), *taken]
    return with_fdata(folder, f"{assembly}.section .rodata\ntable:\n{table}", lines)


def computed_gotos(folder: Path, edges: int) -> list[str]:
    """Plain samples of an interpreter whose every handler can jump to every other."""
    count = round(edges**0.5)
    # A handler takes 12 bytes.
    handler = "nop\nmov (%rsi),%edi\ninc %esi\njmp *table(,%rdi,8)\n"
    handlers = "".join(f".Lcase{case}: {handler}" for case in range(count))
    table = "".join(f".quad .Lcase{case}\n" for case in range(count))
    assembly = function("main", handlers)
    samples = [f"1 main {12 * case:x} {1 + case % 50}\n" for case in range(count)]
    lines = ["no_lbr instructions\n", *samples]
    return with_fdata(folder, f"{assembly}.section .rodata\ntable:\n{table}", lines)


def profiles(folder: Path, count: int) -> list[str]:
    program, _, profile = functions(folder, 1_000)
    (folder / "hosts").mkdir()
    for host in range(count):
        shutil.copy(profile, folder / "hosts" / str(host))
    return [program, "-p", str(folder / "hosts")]


def table_rows(folder: Path, count: int) -> list[str]:
    """One `branch_records` table, in which hosts repeat the same records."""
    distinct = 100_000
    inputs = functions(folder, distinct)
    run(
        folder, "dynoscope", "analyze", *inputs, "--tables", "branch_records", "-o", "o"
    )
    table = folder / "o/branch_records.parquet"
    rows = f"SELECT r.* FROM '{table}' r, range({count // distinct})"
    duckdb.sql(f"COPY ({rows}) TO '{folder}/fleet.parquet'")
    return [inputs[0], "-p", f"{folder}/fleet.parquet"]


def binaries(folder: Path, count: int) -> list[str]:
    library, [address, *_] = callers_library(folder, 100)
    records = []
    for number in range(count):
        # Without a build id, other bytes make it another binary.
        copy = folder / f"lib{number}.so"
        copy.write_bytes(library.read_bytes() + str(number).encode())
        offset = number << 24
        records.append(perf_data.mapping(str(copy), LOAD_ADDRESS + offset, 1 << 24))
        records.append(perf_data.sample([address + offset]))
    return with_recording(folder, records)


def threads(folder: Path, count: int) -> list[str]:
    """They all run the same ten stacks."""
    library, addresses = callers_library(folder, 100)
    stacks = random_stacks(addresses, 10)
    records = [perf_data.mapping(str(library), LOAD_ADDRESS, 1 << 24)]
    for thread in range(count):
        records += [perf_data.sample(stack, thread) for stack in stacks]
    return with_recording(folder, records)


def stacks(folder: Path, count: int) -> list[str]:
    library, addresses = callers_library(folder, 1_000)
    records = [perf_data.mapping(str(library), LOAD_ADDRESS, 1 << 24)]
    records += map(perf_data.sample, random_stacks(addresses, count))
    return with_recording(folder, records)


def dwarf_units(folder: Path, count: int) -> list[str]:
    """Each unit has 100 functions, with three levels of inlined calls in each."""
    source = "static volatile int sink;\n"
    source += "static inline void g0(int x) { if (x & 1) sink = x; }\n"
    for level in (1, 2):
        inner = f"g{level - 1}"
        source += (
            f"static inline void g{level}(int x) {{ {inner}(x); {inner}(x / 3); }}\n"
        )
    source += "".join(f"void f{n}(int x) {{ g2(x + {n}); }}\n" for n in range(100))
    (folder / "unit.c").write_text(source)
    run(folder, "cc", "-O2", "-g", "-c", "unit.c")

    objects = [f"u{unit}.o" for unit in range(count)]
    for unit, name in enumerate(objects):
        run(folder, "objcopy", f"--prefix-symbols=u{unit}", "unit.o", name)
    run(folder, "cc", "-shared", *objects, "-o", "program")
    return [str(folder / "program")]


def callers_library(folder: Path, count: int) -> tuple[Path, list[int]]:
    """A library of functions that each make one call, and their loaded addresses."""
    names = [f"f{number}" for number in range(count)]
    aligned = f".balign {CALLER_BYTES}\n"
    assembly = "".join(aligned + function(name, "call *%rax\n") for name in names)
    library = link(folder, assembly, "-shared", "-Wl,--build-id=none")

    symbols = [line.split() for line in run(folder, "nm", str(library)).splitlines()]
    first = next(int(words[0], 16) for words in symbols if words[-1] == names[0])
    return library, [LOAD_ADDRESS + first + CALLER_BYTES * n for n in range(count)]


def random_stacks(addresses: list[int], count: int) -> list[list[int]]:
    """Of 20 frames. The outer ten are shared."""
    choice = random.Random(1)
    returns = [address + RETURN_OFFSET for address in addresses]
    return [choice.sample(returns[10:], 10) + returns[:10] for _ in range(count)]


def function(name: str, body: str) -> str:
    start = f".globl {name}\n.type {name},@function\n{name}:\n"
    return f"{start}{body}ret\n.size {name},.-{name}\n"


def entry(name: str, count: int = 3) -> str:
    return f"0 [unknown] 0 1 {name} 0 0 {count}\n"


def branch(source: int, target: int) -> str:
    return f"1 main {source:x} 1 main {target:x} 0 1\n"


def with_fdata(folder: Path, assembly: str, lines: list[str]) -> list[str]:
    (folder / "profile").write_text("".join(lines))
    return [str(link(folder, assembly, "-no-pie")), "-p", str(folder / "profile")]


def with_recording(folder: Path, records: list[bytes]) -> list[str]:
    (folder / "perf.data").write_bytes(perf_data.start() + b"".join(records))
    return ["-p", str(folder / "perf.data")]


def link(folder: Path, assembly: str, *flags: str) -> Path:
    (folder / "program.s").write_text(assembly + ".section .note.GNU-stack\n")
    run(folder, "cc", *flags, "program.s", "-o", "program")
    return folder / "program"


def run(folder: Path, *command: str) -> str:
    return subprocess.check_output(command, cwd=folder, text=True)
