"""Seeded cuts and byte changes of the fixtures, each under a cap of 2 GB and 10 s."""

import random
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from support import FIXTURES, FLOW, FLOW_INPUTS, PROGRAM, callgrind, dynoscope, run

CASES = 2000
MAX_BYTES = 2_000_000_000
MAX_SECONDS = 10
SUCCEEDED = 0
REFUSED = 1

# These are parts of a file, as fractions of its length. Headers come first and tables
# of contents last, and damage matters most there.
WHOLE_FILE = (0, 1)
HEAD = (0, 0.03)
TAIL = (0.9, 1)


@dataclass
class Inputs:
    binary: Path
    profile: Path
    damage_binary: bool


def test_damage_gives_a_result_or_an_error(tmp_path):
    all_inputs = [
        *inputs_with_profile_to_damage(tmp_path),
        *inputs_with_binary_to_damage(),
    ]

    with ThreadPoolExecutor(max_workers=2) as pool:
        statuses = list(pool.map(partial(run_case, all_inputs, tmp_path), range(CASES)))

    # If either outcome were rare, the damage would be too light or too heavy to test.
    assert statuses.count(SUCCEEDED) > CASES / 10
    assert statuses.count(REFUSED) > CASES / 10


def inputs_with_profile_to_damage(folder):
    """`flow` with a profile of each format."""
    profiles = [
        FIXTURES / "flow.fdata",
        FIXTURES / "flow.preagg",
        FIXTURES / "flow.yaml",
        callgrind(FLOW, folder / "callgrind.out"),
        perf_record(folder / "perf.data"),
        perf_record(folder / "compressed.data", "-z"),
        export_records(folder, "parquet"),
        export_records(folder, "arrow"),
    ]
    return [Inputs(FLOW, profile, damage_binary=False) for profile in profiles]


def inputs_with_binary_to_damage():
    stripped = FIXTURES / "flow-stripped"
    all_inputs = [Inputs(stripped, FIXTURES / "flow.preagg", damage_binary=True)]
    for name in ("flow", "flow-arm64", "throws"):
        for extension in ("fdata", "preagg"):
            profile = FIXTURES / f"{name}.{extension}"
            all_inputs.append(Inputs(FIXTURES / name, profile, damage_binary=True))
    return all_inputs


def perf_record(output, *options):
    rounds = 200_000
    flags = ["-qN", "-e", "cpu-clock:u", *options]
    run("perf", "record", *flags, "-o", output, FLOW, rounds)
    return output


def export_records(folder, table_format):
    output = folder / table_format
    dynoscope("analyze", *FLOW_INPUTS, "--format", table_format, "-o", output)
    return output / f"branch_records.{table_format}"


def run_case(all_inputs, folder, seed):
    """Damages one input, runs a command on it, and returns the exit status."""
    rng = random.Random(seed)
    inputs = all_inputs[seed % len(all_inputs)]
    copy = folder / str(seed)
    if inputs.damage_binary:
        copy.write_bytes(damaged(inputs.binary.read_bytes(), rng))
        files = [copy, "-p", inputs.profile]
    else:
        copy.write_bytes(damaged(inputs.profile.read_bytes(), rng))
        files = [inputs.binary, "-p", copy]

    output = folder / f"out{seed}"
    subcommand = rng.choice(
        [
            ["analyze", "--all", "-o", output],
            ["stats", "--bolt"],
            ["icp"],
            ["convert", "--to=fdata", "-o", output],
        ]
    )
    capped_program = ["prlimit", f"--as={MAX_BYTES}", PROGRAM]
    command = [*capped_program, *subcommand, *files, "-j2", "--force"]
    done = subprocess.run(command, capture_output=True, timeout=MAX_SECONDS)

    context = f"seed {seed}, {subcommand}: {done.stderr[-600:]}"
    assert done.returncode in (SUCCEEDED, REFUSED), context
    assert b"panicked" not in done.stderr, context
    return done.returncode


def damaged(contents, rng):
    """The contents cut short, or with some bytes changed."""
    if rng.random() < 0.2:
        return contents[: rng.randrange(len(contents))]

    changed = bytearray(contents)
    start, end = rng.choice([WHOLE_FILE, WHOLE_FILE, HEAD, TAIL])
    change_count = rng.choice([1, 2, 8, 40])
    for _ in range(change_count):
        value = rng.choice([0, 0xFF, 0x7F, rng.randrange(256)])
        position = int(rng.uniform(start, end) * (len(changed) - 1))
        changed[position] = value
    return changed
