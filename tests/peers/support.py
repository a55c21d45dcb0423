"""Helpers for the tests that need other programs.

A missing program is a failure, never a skip. `.ci/run` installs them all.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests/fixtures"
FLOW = FIXTURES / "flow"
FLOW_INPUTS = (FLOW, "-p", FIXTURES / "flow.preagg")
DEMO = ROOT / "src/demo/shapes"
DEMO_INPUTS = (DEMO, "-p", f"{DEMO}.preagg")

TARGET_FOLDER = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
PROGRAM = TARGET_FOLDER / "release/dynoscope"

# Newer compilers than Debian's, which `.ci/run` installs from conda-forge.
NEWER = TARGET_FOLDER / "compilers/bin"

# How often the main loop of flow.c ran when it was traced.
ROUNDS = 40

ANY_STATUS = None


def run(*command, status=0, **options):
    """Runs a command, checks its exit status, and returns its output as text."""
    arguments = [str(word) for word in command]
    done = subprocess.run(
        arguments, capture_output=True, text=True, errors="replace", **options
    )
    if status is not ANY_STATUS:
        assert done.returncode == status, f"{command}: {done.stderr[-2000:]}"
    return done


def dynoscope(*arguments, **options):
    return run(PROGRAM, *arguments, **options)


def as_json(*arguments):
    return json.loads(dynoscope(*arguments, "--json").stdout)


def convert_to_fdata(binary, profile, output):
    dynoscope("convert", binary, "-p", profile, "--to", "fdata", "-o", output)
    return output


def open_folder(folder):
    """Opens an output folder as `duckdb -init folder/views.sql` does."""
    database = duckdb.connect()
    database.execute((folder / "views.sql").read_text())
    return database


def analyze(folder, *arguments):
    """Runs `analyze` into a folder, and opens it in DuckDB."""
    dynoscope("analyze", *arguments, "-o", folder)
    return open_folder(folder)


def rows(database, query):
    return database.sql(query).fetchall()


def single_value(database, query):
    """The answer to a query, which must be one row of one column."""
    [(value,)] = rows(database, query)
    return value


def executed(database):
    """Executions by address, of the instructions that ran."""
    query = "SELECT address, executions FROM instructions WHERE executions > 0"
    return dict(rows(database, query))


def callgrind(binary, output, *options):
    """Records a program with callgrind, and returns the profile's path."""
    run(
        "valgrind",
        "--tool=callgrind",
        "--dump-instr=yes",
        "--collect-jumps=yes",
        "--branch-sim=yes",
        *options,
        f"--callgrind-out-file={output}",
        binary,
    )
    return output


def trace(binary, emulator="qemu-x86_64", *options):
    """Traces a program under qemu. Writes a .truth and a .preagg file beside it."""
    tracer = FIXTURES / "trace.py"
    emulator = shutil.which(emulator)
    run("python3", tracer, binary.name, emulator, *options, cwd=binary.parent)


def with_local_spark():
    """The environment in which Spark runs in this process's Python, on loopback."""
    options = "--master local[2] --conf spark.ui.enabled=false"
    return {
        **os.environ,
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
        "PYSPARK_SUBMIT_ARGS": f"{options} pyspark-shell",
    }


def truth(binary):
    """How often qemu saw each instruction of a traced program execute, by address."""
    executions = {}
    for line in Path(f"{binary}.truth").read_text().splitlines():
        address, count, _taken = line.split()
        executions[int(address, 16)] = int(count)
    return executions


def line_marked(source, marker):
    lines = source.read_text().splitlines()
    return next(n for n, text in enumerate(lines, 1) if text.endswith(f"// {marker}"))


def doc_page(name):
    return (ROOT / f"docs/{name}.md").read_text()


def code_blocks(markdown, language):
    return re.findall(rf"```{language}\n(.*?)```", markdown, re.S)


def function_addresses(binary):
    """By symbol, as nm lists them."""
    listed = map(str.split, run("llvm-nm-22", binary).stdout.splitlines())
    return {row[2]: int(row[0], 16) for row in listed if row[1] in ("t", "T")}


def record_exactly(binary, folder, *arguments, how="--exact", flags=()):
    """Records a program with `record --exact`, and returns the raw recording."""
    raw = folder / f"{binary.name}.raw"
    options = (how, *flags, "--keep", raw, "-o", folder / f"{binary.name}.tables")
    dynoscope("record", *options, "--", binary, *arguments)
    return raw


def symbolize(program, addresses, *flags):
    """llvm-symbolizer's frames for each address, with the innermost frame first."""
    questions = "".join(f"{address}\n" for address in addresses)
    command = ["llvm-symbolizer-22", "--output-style=JSON", *flags, "-e", program]
    answers = run(*command, input=questions)
    return [json.loads(answer)["Symbol"] for answer in answers.stdout.splitlines()]
