"""Reading tables from files as people really save them, and writing them."""

from sapwood.files.reading import read_table
from sapwood.files.writing import write_table

__all__ = ["read_table", "write_table"]
