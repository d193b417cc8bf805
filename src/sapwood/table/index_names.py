"""What readers call the index that pandas or R saved without a name."""

import re
from collections.abc import Sequence

# By pandas (again after each saving, and with a merge's suffix), Arrow, Dask and polars 1.
_ANYWHERE = re.compile(r"Unnamed: 0(\.\d+)*(_[xy])?|__index_level_\d+__|__null_dask_index__|")
# By Sapwood, polars, readr, DuckDB, Spark and fastexcel. A file with no header has only such names.
_FIRST = re.compile(r"column_[01]|\.\.\.1|column0+|_c0|__UNNAMED__0")
_NUMBERED = re.compile(r"(column_?|\.\.\.|_c|__UNNAMED__)\d+")


def index_positions(names: Sequence[str]) -> list[int]:
    has_header = len(names) > 1 and not _NUMBERED.fullmatch(names[1])
    return [
        position
        for position, name in enumerate(names)
        if _ANYWHERE.fullmatch(name) or (has_header and position == 0 and _FIRST.fullmatch(name))
    ]
