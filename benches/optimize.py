"""Compares `dynoscope optimize` with instrumented PGO and llvm-bolt on real programs.

Every build is trained on one generated input and measured on another. Instructions are
callgrind's total for the process. Needs cargo, g++, valgrind, linux-perf, and Debian's
clang-22, lld-22, llvm-22, libclang-rt-22-dev and bolt-22. It takes about half an hour.
"""

import argparse
import os
import random
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from measure import print_header, print_row
from programs import JSONNET, PULLDOWN_CMARK, SQLITE, Program

CASES = {
    "sqlite-clang": (SQLITE, "clang-22 -fuse-ld=lld"),
    "jsonnet-clang": (JSONNET, "clang++-22 -fuse-ld=lld"),
    "cmark-rustc": (PULLDOWN_CMARK, "rustc"),
    "sqlite-gcc": (SQLITE, "gcc"),
    "jsonnet-gcc": (JSONNET, "g++"),
}
BUILDS = {
    "exact": "`optimize --exact`",
    "sampled": "`optimize`",
    "instrumented": "Instrumented PGO",
    "bolted": "llvm-bolt",
}
BOLT_OPTIONS = (
    "--reorder-blocks=ext-tsp --reorder-functions=cdsort --split-functions"
    " --split-all-cold --split-eh"
)
TIMED_ROUNDS = 41


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--dynoscope", default="dynoscope")
    parser.add_argument("--keep", type=Path, help="build here, and reuse what is here")
    parser.add_argument("--no-timing", action="store_true", help="only build and count")
    arguments = parser.parse_args()

    print_header("Instructions, time", *BUILDS.values())
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.cases:
            folder = (arguments.keep or Path(scratch)).resolve() / name
            case = Case(folder, *CASES[name])
            case.build_all(arguments.dynoscope)
            print_row(name, *case.measure(0 if arguments.no_timing else TIMED_ROUNDS))


class Case:
    def __init__(self, folder: Path, program: Program, compiler: str) -> None:
        self.compiler = compiler
        self.build_command = program.build.replace("{compiler}", compiler)
        self.folder = folder / "sources"
        if not self.folder.exists():
            folder.mkdir(parents=True)
            program.fetch(folder)
        for seed, name in enumerate(("train", "measure")):
            (self.folder / name).write_text(program.make_input(random.Random(seed)))

    def build_all(self, dynoscope: str) -> None:
        steps: dict[str, Callable[[], None]] = {
            "exact": lambda: self.optimize(dynoscope, "exact", "--exact"),
            "sampled": lambda: self.optimize(dynoscope, "sampled"),
            "instrumented": self.build_instrumented,
            "bolted": lambda: self.rewrite_with_bolt(dynoscope),
        }
        for name, step in steps.items():
            if not (self.folder / name).exists():
                step()

    def optimize(self, dynoscope: str, name: str, *options: str) -> None:
        command = [dynoscope, "optimize", "--build", self.build_command, *options]
        command += ["--binary", "app", "--runs", "6", "-o", f"{name}.out"]
        self.run(*command, "--", "./app", "train")
        shutil.copy(self.folder / f"{name}.out/app.before", self.folder / "plain")
        shutil.copy(self.folder / f"{name}.out/app.after", self.folder / name)

    def build_instrumented(self) -> None:
        counts = self.folder / "counts"
        shutil.rmtree(counts, ignore_errors=True)
        option = "-Cprofile" if self.compiler == "rustc" else "-fprofile"
        self.build(f"{option}-generate={counts}")
        self.run("./app", "train")
        if not self.compiler.startswith("g"):
            raw = [str(path) for path in counts.glob("*.profraw")]
            counts /= "merged.profdata"
            self.run("llvm-profdata-22", "merge", *raw, "-o", str(counts))
        self.build(f"{option}-use={counts}")
        shutil.copy(self.folder / "app", self.folder / "instrumented")

    def build(self, flag: str) -> None:
        flags = dict.fromkeys(("CFLAGS", "CXXFLAGS", "RUSTFLAGS"), flag)
        self.run("sh", "-c", self.build_command, **flags)

    def rewrite_with_bolt(self, dynoscope: str) -> None:
        shutil.rmtree(self.folder / "raw", ignore_errors=True)
        self.run(dynoscope, "record", "--exact", "--keep=raw", "./plain", "train")
        self.run(dynoscope, "convert", "plain", "-praw", "--to=fdata", "-oplain.fdata")
        rewrite = f"llvm-bolt-22 plain -o bolted -data plain.fdata {BOLT_OPTIONS}"
        self.run(*rewrite.split())

    def measure(self, rounds: int) -> list[str]:
        """For each build, its instructions and time against the plain one's."""
        seconds: dict[str, list[float]] = {name: [] for name in ("plain", *BUILDS)}
        order = list(seconds)
        for number in range(rounds):
            random.Random(number).shuffle(order)
            for name in order:
                start = time.perf_counter()
                self.run(f"./{name}", "measure")
                seconds[name].append(time.perf_counter() - start)

        plain_instructions = self.instructions("plain")
        cells = []
        for name in BUILDS:
            cell = f"{self.instructions(name) / plain_instructions - 1:+.1%}"
            pairs = zip(seconds["plain"], seconds[name], strict=True)
            ratios = [after / before for before, after in pairs]
            if ratios:
                cell += f", {statistics.median(ratios) - 1:+.0%}"
            cells.append(cell)
        return cells

    def instructions(self, name: str) -> int:
        options = ("--tool=callgrind", "--callgrind-out-file=callgrind.out")
        log = self.run("valgrind", *options, f"./{name}", "measure")
        return int(re.findall(r"Collected : (\d+)", log)[0])

    def run(self, *command: str, **variables: str) -> str:
        """Returns what the command says on standard error."""
        done = subprocess.run(
            command,
            cwd=self.folder,
            env={**os.environ, **variables},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        if done.returncode != 0:
            raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr[-3000:]}")
        return done.stderr


if __name__ == "__main__":
    main()
