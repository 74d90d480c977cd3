"""Reading and writing of all tables: cohorts, outcomes, features, formulas and gene expression."""

from radscore.tables.reading import TableSource, parse_table, read_table
from radscore.tables.table import Table
from radscore.tables.writing import write_frame, write_table

__all__ = ["Table", "TableSource", "parse_table", "read_table", "write_frame", "write_table"]
