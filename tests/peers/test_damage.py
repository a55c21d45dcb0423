"""Seeded cuts and byte changes of the fixtures, each under a cap of 2 GB and 10 s."""

import random
import subprocess
from concurrent.futures import ThreadPoolExecutor

from support import FIXTURES, PROGRAM, callgrind, dynoscope, run

CASES = 2000


def damaged(contents, chance):
    if chance.random() < 0.2:
        return contents[: chance.randrange(len(contents))]
    changed = bytearray(contents)
    # Headers come first and tables of contents last, and damage matters most there.
    start, end = chance.choice([(0, 1), (0, 1), (0, 0.03), (0.9, 1)])
    for _ in range(chance.choice([1, 2, 8, 40])):
        changed[int(chance.uniform(start, end) * (len(changed) - 1))] = chance.choice(
            [0, 0xFF, 0x7F, chance.randrange(256)]
        )
    return changed


def test_damage_gives_a_result_or_an_error(tmp_path):
    flow = FIXTURES / "flow"
    for name, options in (("perf.data", []), ("packed.data", ["-z"])):
        run("perf", "record", "-qN", "-e", "cpu-clock:u", *options, "-o", tmp_path / name, flow, "200000")
    for kind in ("parquet", "arrow"):
        dynoscope("analyze", flow, "-p", f"{flow}.preagg", "--format", kind, "-o", tmp_path / kind)
    profiles = [
        f"{flow}.fdata",
        f"{flow}.preagg",
        f"{flow}.yaml",
        callgrind(flow, tmp_path / "callgrind.out"),
        tmp_path / "perf.data",
    ]
    profiles += [
        tmp_path / "packed.data",
        tmp_path / "parquet/branch_records.parquet",
        tmp_path / "arrow/branch_records.arrow",
    ]
    pairs = [(flow, profile, 1) for profile in profiles] + [(FIXTURES / "flow-stripped", f"{flow}.preagg", 0)]
    pairs += [
        (FIXTURES / name, FIXTURES / f"{name}.{kind}", 0)
        for name in ("flow", "flow-arm64", "throws")
        for kind in ("fdata", "preagg")
    ]

    def attempt(seed):
        chance, (*files, victim) = random.Random(seed), pairs[seed % len(pairs)]
        with open(files[victim], "rb") as original:
            files[victim] = tmp_path / str(seed)
            files[victim].write_bytes(damaged(original.read(), chance))
        out = tmp_path / f"out{seed}"
        verb = chance.choice(
            [["analyze", "--all", "-o", out], ["stats", "--bolt"], ["icp"], ["convert", "--to=fdata", "-o", out]]
        )
        command = ["prlimit", "--as=2000000000", PROGRAM, *verb, files[0], "-p", files[1], "-j2", "--force"]
        done = subprocess.run(command, capture_output=True, timeout=10)
        assert done.returncode in (0, 1) and b"panicked" not in done.stderr, (seed, verb, done.stderr[-600:])
        return done.returncode

    with ThreadPoolExecutor(2) as pool:
        statuses = list(pool.map(attempt, range(CASES)))
    assert min(statuses.count(0), statuses.count(1)) > CASES / 10
