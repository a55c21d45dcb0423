"""Shared by the tests that need other programs. A missing one is a failure, never a skip; `.ci/run` installs them."""

import json
import os
import subprocess
from pathlib import Path

import duckdb

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests/fixtures"
DEMO = ROOT / "src/demo/shapes"
PROGRAM = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve() / "release/dynoscope"


def run(*command, status=0, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace", **options)
    assert status is None or done.returncode == status, f"{command}: {done.stderr[-2000:]}"
    return done


def dynoscope(*arguments, **options):
    return run(PROGRAM, *arguments, **options)


def as_json(*arguments):
    return json.loads(dynoscope(*arguments, "--json").stdout)


def open_folder(folder):
    """As `cd folder && duckdb -init views.sql` does."""
    database = duckdb.connect()
    database.execute(f"SET file_search_path = '{folder}'")
    database.execute((folder / "views.sql").read_text())
    return database


def analyze(folder, *arguments):
    dynoscope("analyze", *arguments, "-o", folder)
    return open_folder(folder)


def rows(database, query):
    return database.sql(query).fetchall()


def callgrind(binary, output, *options):
    flags = ["--tool=callgrind", "--dump-instr=yes", "--collect-jumps=yes", "--branch-sim=yes", *options]
    run("valgrind", *flags, f"--callgrind-out-file={output}", binary)
    return output


def truth(name):
    lines = map(str.split, (FIXTURES / f"{name}.truth").read_text().splitlines())
    return {int(address, 16): int(count) for address, count, _ in lines}
