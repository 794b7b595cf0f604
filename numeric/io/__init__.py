"""Reading tables from delimited text, workbooks and Parquet."""

from numeric.errors import TableError
from numeric.io.correlation import Correlation, correlation
from numeric.io.errors import MissingColumnError
from numeric.io.table import Table
lazy from numeric.io.reader import read_table  # imports Arrow

__all__ = ["Correlation", "MissingColumnError", "Table", "TableError", "correlation", "read_table"]
