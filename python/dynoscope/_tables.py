"""Tables, and the ways from them to pandas, Polars and DuckDB.

Those libraries are optional, so each is imported where it is used.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from os import PathLike
from typing import TYPE_CHECKING
from warnings import warn

from . import _native

if TYPE_CHECKING:
    import duckdb
    import pandas
    import polars
    import pyarrow

    Folder = str | PathLike[str]

CREATES_A_VIEW = re.compile(r"(\s|--.*\n)*CREATE OR REPLACE VIEW\s")


class Table:
    """Rows in Arrow's memory. Any library that takes an Arrow stream takes it."""

    def __init__(self, name: str, batches: _native.Batches) -> None:
        self.name = name
        self._batches = batches

    @property
    def columns(self) -> list[str]:
        return self._batches.columns()

    def to_arrow(self) -> pyarrow.Table:
        import pyarrow

        return pyarrow.table(self)

    def to_pandas(self) -> pandas.DataFrame:
        """Columns keep their Arrow types, so a count beside a null stays exact."""
        import pandas

        frame: pandas.DataFrame = self.to_arrow().to_pandas(
            types_mapper=pandas.ArrowDtype
        )
        return frame

    def to_polars(self) -> polars.DataFrame:
        import polars

        return polars.DataFrame(self)

    def __arrow_c_schema__(self) -> object:
        return self._batches.schema_capsule()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """As the interface allows, the caller is left to cast to what it requested."""
        return self._batches.stream_capsule()

    def __len__(self) -> int:
        return self._batches.rows()

    def __repr__(self) -> str:
        columns = ", ".join(self.columns)
        return f"<dynoscope.Table {self.name}: {len(self):,} rows of {columns}>"


class Tables(Mapping[str, Table]):
    """The tables of one or more runs, by name. `dynoscope schema` describes them."""

    def __init__(
        self, names: list[str], read: Callable[[str], _native.Batches], views: str
    ) -> None:
        self._views = views
        self._names = names
        self._table = cache(lambda name: Table(name, read(name)))

    def to_duckdb(self) -> duckdb.DuckDBPyConnection:
        """A new database with every table, and the views that `views.sql` has."""
        import duckdb

        database = duckdb.connect()
        for name, table in self.items():
            database.register(name, table.to_arrow())
        for statement in database.extract_statements(self._views):
            # The folder may be someone else's, and SQL can write files.
            if CREATES_A_VIEW.match(statement.query):
                database.execute(statement)
        return database

    def __getitem__(self, name: str) -> Table:
        if name not in self:
            raise KeyError(
                f"this run has no table `{name}`; it has {', '.join(self)}. "
                'Analyse with tables="all" for every one'
            )
        return self._table(name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"<dynoscope.Tables {', '.join(self)}>"


def open(
    folder: Folder | Iterable[Folder], *more_folders: Folder | Iterable[Folder]
) -> Tables:
    """The tables of output folders. Each is read when it is first asked for.

    With several folders, a table has the rows of all, and `run_id` tells them apart.
    """
    opened = _open_each_run_once([folder, *more_folders])
    if not opened:
        raise _native.Error("no folder was given; check the pattern that lists them")
    if len(opened) == 1:
        return Tables(opened[0].names(), opened[0].table, opened[0].views)

    def read(name: str) -> _native.Batches:
        parts = [one.table(name) for one in opened if name in one.names()]
        if len(parts) < len(opened):
            lacking = [one.run_id for one in opened if name not in one.names()]
            warn(
                f"`{name}` is missing from these runs: {', '.join(lacking)}",
                stacklevel=2,
            )
        return _native.Batches.union(parts)

    names = sorted({name for one in opened for name in one.names()})
    return Tables(names, read, max((one.views for one in opened), key=len))


def _open_each_run_once(
    arguments: list[Folder | Iterable[Folder]],
) -> list[_native.Folder]:
    """A folder that was named twice, or copied, would double every sum."""
    by_run_id: dict[str, _native.Folder] = {}
    for argument in arguments:
        paths = [argument] if isinstance(argument, (str, PathLike)) else argument
        for path in paths:
            folder = _native.Folder(path)
            by_run_id.setdefault(folder.run_id, folder)
    return list(by_run_id.values())
