"""`record`, which runs a command and returns its tables."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from os.path import abspath, exists, join

from . import _native
from ._analysis import Path, as_list, chosen
from ._tables import Tables
from ._tables import open as open_folder


def record(
    command: Sequence[Path],
    *,
    output: Path | None = None,
    exact: bool = False,
    simulate: bool = False,
    only: str | None = None,
    process: str | None = None,
    clean_env: bool = False,
    no_stacks: bool = False,
    duration: float | None = None,
    delay: float | None = None,
    frequency: int | None = None,
    event: str | None = None,
    ptrace: bool = False,
    keep: Path | None = None,
    labels: Mapping[str, str] | None = None,
    tables: str | Iterable[str] | None = None,
    source: Path | Iterable[Path] | None = None,
    no_source: bool = False,
    sysroot: Path | None = None,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> Tables:
    """Makes the tables of `dynoscope record`, whose flags these arguments are.

    The command has this process's standard streams, and `cwd` and `env` are as in
    `subprocess`. How it ended is in `profiles`. If it cannot be recorded, this raises
    `Error`.
    """
    if isinstance(command, str | bytes):
        raise TypeError('the command is a list of words, as in ["./app", "input"]')
    switches = {
        "--exact": exact,
        "--simulate": simulate,
        "--ptrace": ptrace,
        "--clean-env": clean_env,
        "--no-stacks": no_stacks,
        "--no-source": no_source,
    }
    settings = {
        "--only": as_list(only),
        "--process": as_list(process),
        "--duration": as_list(duration),
        "--delay": as_list(delay),
        "--event": as_list(event),
        "--frequency": as_list(frequency),
        "--tables": chosen(tables, "tables"),
        "--label": [f"{key}={value}" for key, value in (labels or {}).items()],
        # The command may run in another folder.
        "--keep": [abspath(path) for path in as_list(keep)],
        "--source": [abspath(path) for path in as_list(source)],
        "--sysroot": [abspath(path) for path in as_list(sysroot)],
    }
    flags = [flag for flag, is_on in switches.items() if is_on]
    for flag, values in settings.items():
        flags += [f"{flag}={value}" for value in values]

    with tempfile.TemporaryDirectory() as scratch:
        folder = join(scratch, "tables") if output is None else abspath(output)
        summary = join(scratch, "summary.json")
        flags += [f"--output={folder}", f"--summary={summary}", "--json"]
        # The recorder takes signals and waits for children, so it gets its own process.
        recorder = [sys.executable, "-m", "dynoscope", "record", *flags, "--"]
        subprocess.run([*recorder, *command], cwd=cwd, env=env)
        require_success(summary)

        made = open_folder(folder)
        if output is None:
            # Each table is read now, while its file is there.
            list(made.values())
        return made


def require_success(summary: str) -> None:
    """The exit status cannot tell, since it is the recorded program's."""
    if not exists(summary):
        raise _native.Error("`record` did not finish; standard error has the cause")
    with open(summary, encoding="utf-8") as file:
        error = json.load(file).get("error")
    if error is not None:
        raise _native.Error(error)
