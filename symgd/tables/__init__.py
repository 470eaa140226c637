"""Files, data frames and dicts, turned into the float64 arrays that a model asks for."""

from .files import read_table
from .names import Layout, Request, labels
from .partitioned import is_partitioned, partitions
from .selection import Selection, select
from .table import Table

__all__ = [
    "Layout",
    "Request",
    "Selection",
    "Table",
    "is_partitioned",
    "labels",
    "partitions",
    "read_table",
    "select",
]
