"""`record`, which runs a command and returns its tables."""

import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from os import fspath

from . import _native
from ._analysis import Path, as_list, chosen
from ._tables import Tables, open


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
    frequency: int | None = None,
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
