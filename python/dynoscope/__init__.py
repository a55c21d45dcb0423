"""Which of your lines pay, and what the CPU executed, as Arrow tables.

>>> tables = dynoscope.analyze("./app", "perf.data")
>>> tables["functions"].to_pandas()
"""

from ._analysis import AnalysisWarning, Plugin, analyze
from ._native import VERSION, Error
from ._record import record
from ._tables import Table, Tables, open

__version__ = VERSION
__all__ = [
    "AnalysisWarning",
    "Error",
    "Plugin",
    "Table",
    "Tables",
    "analyze",
    "open",
    "record",
]
