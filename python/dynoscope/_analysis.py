"""`analyze`, and Python functions as its plugins."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from os.path import abspath
from typing import Any, Protocol

from . import _native
from ._tables import Tables

Path = str | PathLike[str]


class ArrowStream(Protocol):
    """A table of pyarrow, pandas or Polars, a DuckDB relation, or the like."""

    def __arrow_c_stream__(self, requested_schema: None = None, /) -> object: ...


Plugin = Callable[[Tables], Mapping[str, ArrowStream]]
"""Gets the tables so far, and returns new ones by name."""


class AnalysisWarning(UserWarning):
    """Results may be incomplete or wrong. It is also a row of `diagnostics`."""


def analyze(
    binary: Path | None = None,
    profile: Path | Iterable[Path] | None = None,
    *,
    output: Path | None = None,
    tables: str | Iterable[str] | None = None,
    plugins: Plugin | Iterable[Plugin] | None = None,
    all_functions: bool = False,
    source: Path | Iterable[Path] | None = None,
    no_source: bool = False,
    debug_file: Path | None = None,
    sysroot: Path | None = None,
    recorded_as: str | None = None,
    recorded_on: Path | None = None,
    force: bool = False,
    event: str | None = None,
    pid: int | Iterable[int] | None = None,
    tid: int | Iterable[int] | None = None,
    time: tuple[float | None, float | None] | None = None,
) -> Tables:
    """Makes the tables of `dynoscope analyze`, whose flags these arguments are.

    Without `binary`, every binary that the profiles name is analysed. Nothing is
    written without `output`, or if a plugin raises. Bad input raises `Error`.
    """
    if binary is None and (debug_file is not None or recorded_as is not None):
        raise TypeError("debug_file and recorded_as need a binary")
    analysis = _native.Analysis(
        {
            "binary": binary,
            "profiles": chosen(profile, "profile"),
            # A plugin or another thread may change the current folder meanwhile.
            "output": None if output is None else abspath(output),
            "tables": [
                name for names in chosen(tables, "tables") for name in names.split(",")
            ],
            "all_functions": all_functions,
            "sources": as_list(source),
            "no_source": no_source,
            "debug_file": debug_file,
            "sysroot": sysroot,
            "recorded_as": recorded_as,
            "recorded_on": recorded_on,
            "force": force,
            "event": event,
            "pids": chosen(pid, "pid"),
            "tids": chosen(tid, "tid"),
            "time": None if time is None else in_nanoseconds(*time),
        }
    )
    for message in analysis.warnings:
        warnings.warn(message, AnalysisWarning, stacklevel=2)
    for plugin in as_list(plugins):
        run_plugin(plugin, analysis)

    made = tables_of(analysis)
    analysis.publish()
    return made


def in_nanoseconds(start: float | None, end: float | None) -> tuple[int, int]:
    """A stretch of time in seconds, of which either end may be open."""
    first = round((start or 0) * 1e9)
    last = 2**64 - 1 if end is None else round(end * 1e9)
    if not 0 <= first < last:
        raise _native.Error("`time` is (start, end) in seconds, with the start first")
    return first, last


def as_list(given: object) -> list[Any]:
    """For an argument that takes one value, several, or None."""
    if given is None:
        return []
    if isinstance(given, Iterable) and not isinstance(given, str | bytes):
        return list(given)
    return [given]


def chosen(given: object, argument: str) -> list[Any]:
    """An empty list, as from a search that found nothing, must not pass for None."""
    values = as_list(given)
    if given is not None and not values:
        raise _native.Error(f"the list for `{argument}` is empty; pass None instead")
    return values


def tables_of(analysis: _native.Analysis) -> Tables:
    held = {name: analysis.table(name) for name in analysis.names()}
    return Tables(list(held), lambda name: held[name].batches(), analysis.views)


def run_plugin(plugin: Plugin, analysis: _native.Analysis) -> None:
    label = f"plugin `{getattr(plugin, '__name__', plugin)}`"
    returned = plugin(tables_of(analysis))
    if not isinstance(returned, Mapping):
        raise _native.Error(
            f"{label}: it returned a {type(returned).__name__}; "
            'return {"name": table}, or {} for no table'
        )

    for name, table in returned.items():
        if not hasattr(table, "__arrow_c_stream__"):
            raise _native.Error(
                f"{label}: its `{name}` is a {type(table).__name__}; "
                "return a table of pyarrow, pandas, Polars or DuckDB"
            )
        try:
            analysis.add(name, _native.Batches(table.__arrow_c_stream__()))
        except _native.Error as error:
            raise _native.Error(f"{label}, table `{name}`: {error}") from None
